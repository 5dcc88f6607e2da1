"""What a user asks of a figure or a table: its metrics, its policies, its baseline and its labels."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from offramp.errors import InputError
from offramp_testbed.reporting.words import label

Item = TypeVar("Item")


class Metric(NamedTuple):
    """A figure of merit. `key` is its name in a sweep's rows, and `form` its format in a table."""

    key: str
    words: str
    unit: str = ""
    form: str = ".4f"
    is_more_better: bool = False

    @property
    def is_share(self) -> bool:
        return self.form.endswith("%")


METRICS = {
    "cost": Metric("mean_cost", "mean task cost"),
    "delay": Metric("mean_delay_s", "mean task delay", "s"),
    "p99": Metric("delay_p99_s", "99th percentile of delay", "s"),
    "energy": Metric("mean_energy_j", "mean task energy", "J"),
    "missed": Metric("deadline_miss_rate", "missed deadlines", form=".1%"),
    "completed": Metric("completion_rate", "completed tasks", form=".1%", is_more_better=True),
}


@dataclass(frozen=True)
class View:
    """The choices of `Result.plot` and `Result.latex`. One that is empty is left to the figure or the table."""

    metric: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()
    baseline: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)

    def given(self) -> list[str]:
        """Return the names of the choices that were made."""
        return [name for name, value in vars(self).items() if value]

    def check(self, policies: Collection[str], keys: Collection[str]) -> None:
        """Raise InputError unless it names only those policies and varied keys, and tells the policies apart."""
        for name in self.metric:
            chosen("metric", name, METRICS)
        for name in filter(None, (*self.policies, self.baseline)):
            chosen("policy", name, dict.fromkeys(policies))
        for name in self.labels:
            chosen("policy, metric or varied key", name, dict.fromkeys([*policies, *METRICS, *keys]))
        shown = [self.policy_label(name) for name in self.among(dict.fromkeys(policies))]
        for words in shown:
            if shown.count(words) > 1:
                raise InputError(f"`labels` gives two policies the name `{words}`")

    def among(self, by_policy: Mapping[str, Item]) -> dict[str, Item]:
        """Return the chosen policies in their order, or all if none were chosen."""
        return {name: by_policy[name] for name in self.policies or by_policy if name in by_policy}

    def one_metric(self) -> str:
        """Return the metric of a table whose rows are points or scenarios."""
        if len(self.metric) > 1:
            raise InputError("this table has room for one `metric`; make a table for each")
        return self.metric[0] if self.metric else "cost"

    def policy_label(self, name: str) -> str:
        return self.labels.get(name, label(name))

    def metric_label(self, name: str) -> str:
        """Return, for example, `Mean task delay (s)`."""
        metric = METRICS[name]
        return with_unit(self.labels.get(name, metric.words.capitalize()), metric.unit)


WHOLE = View()


def view_of(
    metric: str | Iterable[str] | None,
    policies: str | Iterable[str] | None,
    baseline: str | None,
    labels: Mapping[str, str] | None,
) -> View:
    """Return the view for a user's arguments. A metric may also go by its key, such as `mean_cost`."""
    if not isinstance(labels, Mapping | None):
        raise InputError(f'`labels` is a dictionary, such as {{"coop": "Ours"}}; got {labels!r:.80}')
    by_key = {one.key: name for name, one in METRICS.items()}
    metrics = tuple(by_key.get(name, name) for name in _names(metric))
    words = {by_key.get(name, name): str(text) for name, text in (labels or {}).items()}
    return View(metrics, _names(policies), str(baseline or ""), words)


def _names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    if given is None:
        return ()
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return tuple(dict.fromkeys(map(str, several)))


def with_unit(words: str, unit: str) -> str:
    return f"{words} ({unit})" if unit else words


def chosen(what: str, name: str | None, choices: Mapping[str, Item]) -> Item:
    """Return the choice of that name, or the first if there is no name. Raise InputError if it is not there."""
    if not choices:
        raise InputError(f"this result has no {what}")
    if name is not None and name not in choices:
        hint = "".join(f"; did you mean `{one}`?" for one in difflib.get_close_matches(str(name), choices, n=1))
        raise InputError(f"this result has no {what} `{name}`{hint or '.'} It has {', '.join(choices)}")
    return choices[next(iter(choices)) if name is None else name]


def not_measured(metric: str) -> InputError:
    return InputError(f"this result has not measured `{metric}`")
