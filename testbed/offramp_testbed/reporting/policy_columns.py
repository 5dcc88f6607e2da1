"""A table as papers have it: a column for each policy, and the best of each row in bold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from offramp_testbed.reporting.failures import any_failed
from offramp_testbed.reporting.tables import MARGIN, PLUS_MINUS, ByName, Summary, Table, number_cell
from offramp_testbed.reporting.view import METRICS, Metric, View, not_measured

_BOLD = "Bold marks the best value of a row, whose lead may be within noise."
_OVERLOADED = "†"


class Score(NamedTuple):
    value: float
    ci95: Sequence[float] | None = None
    is_overloaded: bool = False


class ScoreRow(NamedTuple):
    """The cells that name a row, and each policy's score in it."""

    names: Sequence[str]
    metric: Metric
    scores: Mapping[str, Score]


def score_of(own: Summary, metric: str) -> Score:
    """Return a metric from one policy's summary. Raise InputError if the run has not measured it."""
    key = METRICS[metric].key
    value = (own.get("delay_percentiles_s") or {}).get("p99") if metric == "p99" else own.get(key)
    if value is None:
        raise not_measured(metric)
    return Score(value, own.get(f"{key.removeprefix('mean_')}_ci95"), bool(own["overloaded"]))


def metrics_table(title: str, policies: ByName, view: View) -> Table:
    """Return a table with a row for each metric."""
    usual = ["cost", "delay", "energy", "missed", *["completed"] * any_failed(policies.values())]
    rows = [
        ScoreRow([view.metric_label(one)], METRICS[one], {name: score_of(own, one) for name, own in policies.items()})
        for one in view.metric or usual
    ]
    return scores_table(title, ["Metric"], rows, view)


def scores_table(title: str, headings: Sequence[str], rows: Sequence[ScoreRow], view: View) -> Table:
    """Return the rows under those headings and the chosen policies'. A policy with no score has an empty cell."""
    policies = list(view.among({name: None for row in rows for name in row.scores}))
    lines = []
    bold = set()
    for at, row in enumerate(rows):
        scores = view.among(row.scores)
        cells = (_cell(scores[name], row.metric) if name in scores else "" for name in policies)
        lines.append((*row.names, *cells))
        bold |= {(at, len(headings) + policies.index(name)) for name in _best(scores, row.metric)}
    text = " ".join(cell for line in lines for cell in line[len(headings) :])
    notes = {_BOLD: bold, f"{MARGIN}.": PLUS_MINUS in text, f"{_OVERLOADED} is overloaded.": _OVERLOADED in text}
    note = " ".join(sentence for sentence, applies in notes.items() if applies)
    numeric = (False,) * len(headings) + (True,) * len(policies)
    return Table(title, (*headings, *map(view.policy_label, policies)), tuple(lines), numeric, note, frozenset(bold))


def _cell(score: Score, metric: Metric) -> str:
    return number_cell(score.value, metric.form, score.ci95) + _OVERLOADED * score.is_overloaded


def _best(scores: Mapping[str, Score], metric: Metric) -> list[str]:
    """Return the policies that read the same as the best. If all do, none is the best."""
    values = [score.value for score in scores.values()]
    best = max(values, default=0) if metric.is_more_better else min(values, default=0)
    names = [name for name, score in scores.items() if f"{score.value:{metric.form}}" == f"{best:{metric.form}}"]
    return names if len(names) < len(scores) else []
