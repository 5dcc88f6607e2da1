"""The figures of many episodes, in memory that does not grow with their number.

The process that plays an episode reduces it to `EpisodeFigures`: its `sums`, its `delay_parts`, its `actions`, its
delays for `percentiles` and what `backlog` needs. `Totals` merges those in the episodes' order, and gives the summary.
`arms` does so for each policy of a mixed fleet, and `intervals` gives the 95% intervals over the episodes.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.kinds import KINDS_BY_NAME
from offramp.results import Outcome, Row
from offramp.scenario import ResolvedScenario
from offramp.summary.actions import action_figures, action_sums
from offramp.summary.backlog import Backlog, stays_of
from offramp.summary.delay_parts import SPANS, delay_parts_s, spans_by_class
from offramp.summary.percentiles import Percentiles
from offramp.summary.sums import MEANS, REASONS, SUMS, sums_by_class

_TABULATED_FOR_A_CLASS = (
    "finished",
    "mean_cost",
    "mean_delay_s",
    "mean_energy_j",
    "deadline_miss_rate",
    "failed",
    "completion_rate",
)


class RefusalCounts:
    """Counts the refusals and fallbacks in RVs' task records."""

    def __init__(self) -> None:
        self._fallbacks = 0
        self._refusals = Counter[str]()

    def add(self, record: Any) -> None:
        self._fallbacks += record.fallbacks
        self._refusals.update(record.refusals)

    def merge(self, other: "RefusalCounts") -> None:
        self._fallbacks += other._fallbacks
        self._refusals.update(other._refusals)

    def summary(self) -> dict[str, Any]:
        refusals = {"refusals": self._refusals.total(), "refusals_by_reason": dict(self._refusals)}
        return {"fallbacks": self._fallbacks} | refusals


class EpisodeFigures(NamedTuple):
    """All that `Totals` needs of an episode. It is small, so the process that played the episode can send it."""

    sums: NDArray[np.float64]
    spans_s: NDArray[np.float64]
    delays_s: NDArray[np.float64]
    deadlines_s: NDArray[np.float64]
    classes: NDArray[np.int64] | None
    stays: NDArray[np.float64]
    released: int
    refusal_counts: RefusalCounts | None
    actions: NDArray[np.float64] | None

    @classmethod
    def of(cls, outcome: Outcome, only: NDArray[np.bool_] | None = None) -> "EpisodeFigures":
        """Return the figures of the ended tasks, or of `only` those marked. The backlog is always that of all."""
        chosen = outcome.ended if only is None else only
        records = outcome.records or ()
        refusal_counts = RefusalCounts()
        classes = outcome.tasks["task_class"][chosen] if outcome.world.class_names else None
        for record in records:
            refusal_counts.add(record)
        sums = sums_by_class(outcome, chosen)
        spans_s = spans_by_class(outcome, chosen)
        delays_s = outcome.delay_s[chosen]
        deadlines_s = outcome.tasks["deadline_s"][chosen]
        stays = stays_of(outcome)
        refusals = refusal_counts if records else None
        actions = action_sums(outcome, chosen)
        return cls(sums, spans_s, delays_s, deadlines_s, classes, stays, len(records), refusals, actions)


class _Delays:
    """Some tasks' delays, with the shortest and the longest of their deadlines."""

    def __init__(self) -> None:
        self._percentiles = Percentiles()
        self._shortest_s = math.inf
        self._longest_s = -math.inf

    def add(self, delays_s: NDArray[np.float64], deadlines_s: NDArray[np.float64]) -> None:
        self._percentiles.add(delays_s)
        if len(deadlines_s):
            self._shortest_s = min(self._shortest_s, deadlines_s.item(deadlines_s.argmin()))
            self._longest_s = max(self._longest_s, deadlines_s.item(deadlines_s.argmax()))

    def summary(self) -> dict[str, Any]:
        return {
            "delay_percentiles_s": self._percentiles.summary(),
            "delay_quantiles_s": self._percentiles.curve(),
            "deadline_range_s": [end if math.isfinite(end) else None for end in (self._shortest_s, self._longest_s)],
        }


class Totals:
    """Running figures of all tasks, and of each class."""

    def __init__(self, resolved: ResolvedScenario | None = None) -> None:
        self.backlog = Backlog()
        self.refusal_counts = RefusalCounts()
        self._released = 0
        self._resolved = resolved
        self._sums = np.zeros((1, len(SUMS)))
        self._spans_s = np.zeros((1, len(SPANS)))
        self._actions: NDArray[np.float64] | None = None
        self._delays = _Delays()
        self._class_delays = defaultdict[int, _Delays](_Delays)

    def __getitem__(self, name: str) -> float:
        return float(self._sums[:, SUMS.index(name)].sum())

    @property
    def ended(self) -> int:
        return int(self["ended"])

    def add(self, outcome: Outcome, only: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
        """Count the ended tasks, or `only` those marked, and return their SUMS."""
        self._resolved = outcome.world.resolved
        figures = EpisodeFigures.of(outcome, only)
        self.merge(figures)
        return np.asarray(figures.sums.sum(axis=0))

    def merge(self, figures: EpisodeFigures) -> None:
        """Add an episode. The totals' last digits depend on the order of the episodes."""
        self._sums = self._sums + figures.sums
        self._spans_s = self._spans_s + figures.spans_s
        self._delays.add(figures.delays_s, figures.deadlines_s)
        if figures.classes is not None:
            for row in np.flatnonzero(figures.sums[:-1, 0]).tolist():
                own = np.flatnonzero(figures.classes == row)
                self._class_delays[row].add(figures.delays_s[own], figures.deadlines_s[own])
        if figures.actions is not None:
            self._actions = figures.actions if self._actions is None else self._actions + figures.actions
        self.backlog.add(figures.stays)
        self._released += figures.released
        if figures.refusal_counts:
            self.refusal_counts.merge(figures.refusal_counts)

    def summary(self) -> dict[str, Any]:
        """Return the figures of all tasks, with each class's under `classes`."""
        class_names = self._resolved.class_names if self._resolved else ()
        summary = self._figures(self._sums.sum(axis=0), self._spans_s.sum(axis=0), self._delays)
        summary["classes"] = {
            name: self._figures(self._sums[at], self._spans_s[at], self._class_delays[at])
            for at, name in enumerate(class_names)
        }
        summary["place_kinds"] = place_kinds(self._resolved) if self._resolved else []
        summary["actions"] = {}
        if self._resolved and self._actions is not None:
            summary["actions"] = action_figures(self._resolved, self._actions)
        summary["overloaded"] = self.backlog.grows()
        summary["fallbacks"] = int(self["fallbacks"])
        if self._released:
            summary |= self._live_counts()
        return summary

    def _live_counts(self) -> dict[str, Any]:
        """Return a live run's counts for the protocol engine, where no process dies and every episode ends."""
        return {"released": self._released, "lost": 0, "unfinished": 0, "restarts": 0} | self.refusal_counts.summary()

    @staticmethod
    def _figures(sums: NDArray[np.float64], spans_s: NDArray[np.float64], delays: _Delays) -> dict[str, Any]:
        """Return the figures of some tasks. Means and percentiles over no task at all are None."""
        total = dict(zip(SUMS, sums.tolist(), strict=True))
        ended = int(total["ended"])
        failures = {reason: int(total[reason]) for reason in REASONS if total[reason]}
        decisions = int(sum(total[kind] for kind in KINDS_BY_NAME))
        return {key: total[column] / ended if ended else None for key, column in MEANS.items()} | {
            "ended": ended,
            "finished": int(total["completed"]),
            "failed": sum(failures.values()),
            "failures": failures,
            "decisions": decisions,
            "lost_results": int(total["lost_results"]),
            "places": {kind: total[kind] / max(decisions, 1) for kind in KINDS_BY_NAME},
            **delays.summary(),
            "delay_parts_s": delay_parts_s(spans_s, total["delay_s"], ended),
        }


def place_kinds(resolved: ResolvedScenario) -> list[str]:
    """Return the kinds of place that the scenario has."""
    lacks = {"sv": resolved.service_ids == frozenset(), "cloud": not resolved.scenario.cloud}
    return [kind for kind in KINDS_BY_NAME if not lacks.get(kind)]


def refuse_no_arrivals(resolved: ResolvedScenario) -> None:
    if resolved.releases_nothing:
        raise InputError("with `tasks.arrivals: none` there is nothing to play: programs submit tasks to `offramp up`")


def no_task_error() -> InputError:
    return InputError(
        "no task is released in these episodes; raise `slots`, `tasks.rate_hz` or `tasks.probability`, "
        "or lower `mobility.service_share`"
    )


def flat(summary: Mapping[str, Any]) -> Row:
    """Return a summary as a row of a table, with columns for places, percentiles, failures, actions and classes."""
    row = {key: value for key, value in summary.items() if not isinstance(value, dict | list)}
    row |= {f"{kind}_share": share for kind, share in summary["places"].items()} | _percentile_columns(summary)
    if "failures" in summary:
        row |= {f"failures.{reason}": summary["failures"].get(reason, 0) for reason in REASONS}
    for field, use in summary.get("actions", {}).items():
        row |= {f"actions.{field}.{key}": use[key] for key in ("lowered_rate", "mean", "mean_share")}
    for name, own in summary.get("classes", {}).items():
        columns = {key: own[key] for key in _TABULATED_FOR_A_CLASS} | _percentile_columns(own)
        row |= {f"classes.{name}.{key}": value for key, value in columns.items()}
    return row


def _percentile_columns(summary: Mapping[str, Any]) -> Row:
    return {f"delay_{name}_s": value for name, value in summary.get("delay_percentiles_s", {}).items()}
