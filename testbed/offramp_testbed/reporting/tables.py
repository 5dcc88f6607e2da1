"""Tables as text, and the columns that several kinds of run share. The terminal, LaTeX and HTML all show these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from offramp.model.kinds import KINDS_BY_NAME
from offramp_testbed.reporting.failures import CAUSES, any_failed, failure_rate
from offramp_testbed.reporting.words import label

Summary = Mapping[str, Any]
ByName = Mapping[str, Summary]

PLUS_MINUS = " ± "
MARGIN = "± reaches the farther end of the 95% interval"
_COMPLETED = "completed"
MEAN_COLUMNS = {
    "mean_cost": ("cost", ".4f"),
    "mean_delay_s": ("delay s", ".4f"),
    "mean_energy_j": ("energy J", ".4f"),
    "deadline_miss_rate": ("missed", ".1%"),
    "completion_rate": (_COMPLETED, ".1%"),
}
"""The heading and the format of each of a summary's means."""

_COUNTS = {"ended": "tasks", "failed": "failed"}
_ARMS_NOTE = "The arms share servers, so they affect each other, and their RVs differ."


class Table(NamedTuple):
    """A table whose text is not escaped yet.

    `numeric` says of each column whether it holds numbers, and `note` how to read them. A cell of numbers may end in
    PLUS_MINUS and its margin. A row that is part of the one above is indented. `bold` has the row and the column
    of each cell whose number LaTeX sets in bold.
    """

    title: str
    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    numeric: tuple[bool, ...]
    note: str = ""
    bold: frozenset[tuple[int, int]] = frozenset()


class TableColumn(NamedTuple):
    heading: str
    cells: list[str]
    is_numeric: bool = True


def make_table(title: str, *columns: TableColumn, note: str = "") -> Table:
    """Return a table of the columns, without those that are empty."""
    shown = [columns[0], *(column for column in columns[1:] if any(column.cells))]
    headings, cells, numeric = zip(*shown, strict=True)
    return Table(title, headings, tuple(zip(*cells, strict=True)), numeric, note)


def text_column(heading: str, cells: Iterable[str]) -> TableColumn:
    return TableColumn(heading, list(cells), is_numeric=False)


def number_column(heading: str, values: Iterable[float | None], form: str) -> TableColumn:
    return TableColumn(heading, [number_cell(value, form) for value in values])


def number_cell(value: float | None, form: str, ci95: Sequence[float] | None = None) -> str:
    """Return the value in that format, with the margin of its interval if it has one."""
    if value is None:
        return ""
    if not ci95:
        return f"{value:{form}}"
    margin = max(value - ci95[0], ci95[1] - value)
    return f"{value:{form}}{PLUS_MINUS}{margin:{form}}"


def policy_column(rows: ByName) -> TableColumn:
    return text_column("policy", map(label, rows))


def mean_columns(rows: ByName) -> list[TableColumn]:
    """Return a column for each of the means. Only a comparison's have intervals."""
    columns = []
    for key, (heading, form) in MEAN_COLUMNS.items():
        if key == "completion_rate" and not any_failed(rows.values()):
            continue
        interval_key = f"{key.removeprefix('mean_')}_ci95"
        cells = [number_cell(own[key], form, own.get(interval_key)) for own in rows.values()]
        columns.append(TableColumn(heading, cells))
    return columns


def place_columns(rows: ByName) -> list[TableColumn]:
    """Return a column for each kind of place in the scenario, with its share of the subtasks."""
    columns = []
    for kind in next(iter(rows.values()))["place_kinds"]:
        cells = [number_cell(own["places"][kind], ".1%", own.get("places_ci95", {}).get(kind)) for own in rows.values()]
        columns.append(TableColumn(KINDS_BY_NAME[kind].label, cells))
    return columns


def means_table(rows: ByName, *, is_narrow: bool = False) -> Table:
    """Return the main table of a run. A narrow one leaves the completed tasks to the table of failures."""
    means = [column for column in mean_columns(rows) if not (is_narrow and column.heading == _COMPLETED)]
    title = "Means for a task, and the share of subtasks in each kind of place"
    return make_table(title, policy_column(rows), *means, *place_columns(rows))


def _with_classes(rows: ByName) -> tuple[list[str], list[Summary]]:
    """Return the labels and the figures of each policy, followed by its classes'."""
    names = []
    parts = []
    for policy, summary in rows.items():
        names += [label(policy), *(f"  {name}" for name in summary["classes"])]
        parts += [summary, *summary["classes"].values()]
    return names, parts


def failure_tables(rows: ByName) -> list[Table]:
    """Return the table of the failed tasks of each policy and class, with the causes that occurred, if any did."""
    if not any_failed(rows.values()):
        return []
    names, parts = _with_classes(rows)
    counts = (number_column(heading, (own[key] for own in parts), ",") for key, heading in _COUNTS.items())
    causes = (
        number_column(cause.label, (own["failures"].get(reason, 0) for own in parts), ",")
        for reason, cause in CAUSES.items()
        if any(reason in own["failures"] for own in parts)
    )
    rates = [number_cell(own["completion_rate"], ".1%", own.get("completion_rate_ci95")) for own in parts]
    columns = text_column("failures", names), *counts, *causes, TableColumn(_COMPLETED, rates)
    return [make_table("Tasks that failed, by cause", *columns)]


def delay_tables(rows: ByName) -> list[Table]:
    """Return the table of the delay's percentiles for each policy and class, if the run has any."""
    first = next(iter(rows.values()))
    if not first["delay_percentiles_s"]:
        return []
    names, parts = _with_classes(rows)
    columns = [
        number_column(f"{name} s", (own["delay_percentiles_s"][name] for own in parts), ".4f")
        for name in first["delay_percentiles_s"]
    ]
    if first["classes"]:
        columns.append(number_column("tasks", (own["ended"] for own in parts), ","))
        for key in ("mean_cost", "deadline_miss_rate"):
            heading, form = MEAN_COLUMNS[key]
            columns.append(number_column(heading, (own[key] for own in parts), form))
    heading = "delay, by class" if first["classes"] else "delay"
    return [make_table("Percentiles of a task's delay", text_column(heading, names), *columns)]


def arm_tables(summary: Summary, title: str = "Each policy's part of the fleet") -> list[Table]:
    """Return the table of a fleet's arms, if its RVs have had different policies."""
    arms = summary.get("policies", {})
    if len(arms) < 2:
        return []
    vehicles = number_column("RVs", (len(own["vehicles"]) for own in arms.values()), ",")
    tasks = number_column("tasks", (own["ended"] for own in arms.values()), ",")
    cost, *other_means = mean_columns(arms)
    twin = number_column("twin", ((own.get("simulated") or {}).get("mean_cost") for own in arms.values()), ".4f")
    note = " ".join([_ARMS_NOTE, *_cheaper_but_failing(arms)])
    return [make_table(title, text_column("arm", arms), vehicles, tasks, cost, twin, *other_means, note=note)]


def _cheaper_but_failing(arms: ByName) -> Iterator[str]:
    """Yield a warning if the cheapest arm is not the one that completes most. Arms have no paired test."""
    played = [name for name, own in arms.items() if own["ended"]]
    if not played:
        return
    cheapest = min(played, key=lambda name: arms[name]["mean_cost"])
    safest = max(played, key=lambda name: arms[name]["completion_rate"])
    if arms[cheapest]["completion_rate"] < arms[safest]["completion_rate"]:
        yield (
            f"{cheapest} cost least, but its tasks failed more often: {failure_rate(arms[cheapest]):.1%} of them, "
            f"against {failure_rate(arms[safest]):.1%} under {safest}."
        )


def cheapest_first(comparison: Summary) -> dict[str, Summary]:
    """Return a comparison's policies in the order of their mean costs."""
    return dict(sorted(comparison["policies"].items(), key=lambda item: item[1]["mean_cost"]))


def has_cost_ratios(rows: ByName) -> bool:
    """Return whether a comparison can be told in ratios of cost. If any cost is not positive, it takes differences."""
    return all(
        all(one["relative_cost"] is not None for one in (own, *own.get("seeds", ())))
        and (own["relative_cost_ci95"] or not own["cost_difference_ci95"])
        for own in rows.values()
    )
