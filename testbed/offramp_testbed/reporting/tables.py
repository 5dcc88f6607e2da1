"""A result's tables, as text. The terminal, a notebook, LaTeX and a run's page all show these."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from offramp.defaults import PROTOCOL
from offramp.model.kinds import KINDS_BY_NAME
from offramp.summary import shown_kinds
from offramp_testbed.analysis.seeds import POOLED, Estimate, over_seeds

Summary = Mapping[str, Any]
ByName = Mapping[str, Summary]

PLUS_MINUS = " ± "
MARGIN = "± reaches the farther end of the 95% interval"
ARMS_SHARE = "The arms share servers, so they affect each other, and their RVs differ."
_MEANS = {
    "mean_cost": ("cost", ".4f"),
    "mean_delay_s": ("delay s", ".4f"),
    "mean_energy_j": ("energy J", ".4f"),
    "deadline_miss_rate": ("missed", ".1%"),
}


class Table(NamedTuple):
    """`numeric` says of each column whether it holds numbers, and `note` how to read them. No text is escaped yet.

    A cell of numbers may end in PLUS_MINUS and its margin. A row that is part of the one above is indented.
    """

    title: str
    headings: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    numeric: tuple[bool, ...]
    note: str = ""


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    is_numeric: bool = True


def _table(title: str, *columns: _Column, note: str = "") -> Table:
    """A column with nothing in it is left out."""
    shown = [columns[0], *(column for column in columns[1:] if any(column.cells))]
    headings, cells, numeric = zip(*shown, strict=True)
    return Table(title, headings, tuple(zip(*cells, strict=True)), numeric, note)


def _words(heading: str, cells: Iterable[str]) -> _Column:
    return _Column(heading, list(cells), is_numeric=False)


def _numbers(heading: str, values: Iterable[float | None], form: str) -> _Column:
    return _Column(heading, [_cell(value, form) for value in values])


def _cell(value: float | None, form: str, ci95: Sequence[float] | None = None) -> str:
    if value is None:
        return ""
    margin = f"{PLUS_MINUS}{max(value - ci95[0], ci95[1] - value):{form}}" if ci95 else ""
    return f"{value:{form}}{margin}"


def label(policy: str) -> str:
    return "hindsight (best found)" if policy == "hindsight" else policy


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def fleet_label(summary: Summary) -> str:
    is_one = list(summary.get("policies", [summary["policy"]])) == [summary["policy"]]
    return summary["policy"] if is_one else "whole fleet"


def _policies(rows: ByName) -> _Column:
    return _words("policy", map(label, rows))


def _means(rows: ByName) -> list[_Column]:
    return [
        _Column(heading, [_cell(own[key], form, own.get(f"{key.removeprefix('mean_')}_ci95")) for own in rows.values()])
        for key, (heading, form) in _MEANS.items()
    ]


def _shares(rows: ByName) -> list[_Column]:
    return [
        _Column(
            KINDS_BY_NAME[kind].label,
            [_cell(own["places"].get(kind), ".1%", own.get("places_ci95", {}).get(kind)) for own in rows.values()],
        )
        for kind in shown_kinds(next(iter(rows.values())))
    ]


def _ratios(reference: str, rows: ByName) -> list[_Column]:
    shown = [{} if name == reference else own for name, own in rows.items()]
    spans = (own.get("relative_cost_ci95") for own in shown)
    return [
        _numbers(f"cost over {reference}'s", (own["relative_cost"] for own in rows.values()), ".3f"),
        _Column("95% interval", ["{:.3f} to {:.3f}".format(*span) if span else "" for span in spans]),
        _words("verdict", (own.get("verdict", "") for own in shown)),
    ]


def means_table(rows: ByName) -> Table:
    title = "Means for a task, and the share of subtasks in each kind of place"
    return _table(title, _policies(rows), *_means(rows), *_shares(rows))


def delay_tables(rows: ByName) -> list[Table]:
    """None for a run of release 0.1.0, which kept no percentiles."""
    first = next(iter(rows.values()))
    if "delay_percentiles_s" not in first:
        return []
    names = []
    parts = []
    for policy, summary in rows.items():
        names += [label(policy), *(f"  {name}" for name in summary["classes"])]
        parts += [summary, *summary["classes"].values()]
    columns = [
        _numbers(f"{name} s", (own["delay_percentiles_s"][name] for own in parts), ".4f")
        for name in first["delay_percentiles_s"]
    ]
    if first["classes"]:
        more = {"finished": ("tasks", ","), **{key: _MEANS[key] for key in ("mean_cost", "deadline_miss_rate")}}
        columns += [_numbers(heading, (own[key] for own in parts), form) for key, (heading, form) in more.items()]
    heading = "delay, by class" if first["classes"] else "delay"
    return [_table("Percentiles of a task's delay", _words(heading, names), *columns)]


def arm_tables(summary: Summary, title: str = "Each policy's part of the fleet") -> list[Table]:
    """One, where the RVs have had different policies."""
    arms = summary.get("policies", {})
    if len(arms) < 2:
        return []
    cost, *other_means = _means(arms)
    counts = (
        _numbers("RVs", (len(own["vehicles"]) for own in arms.values()), ","),
        _numbers("tasks", (own["finished"] for own in arms.values()), ","),
    )
    twin = _numbers("twin", ((own.get("simulated") or {}).get("mean_cost") for own in arms.values()), ".4f")
    return [_table(title, _words("arm", arms), *counts, cost, twin, *other_means, note=ARMS_SHARE)]


def live_rows(summary: Summary) -> ByName:
    """The run, and what was simulated beside it."""
    policy = fleet_label(summary)
    twin = summary["simulated"]
    plain = {f"{name}, simulated": row for name, row in summary["baselines"].items() if name != policy}
    has_network = bool(twin) and twin.get("engine") == PROTOCOL
    twins = {f"{policy}, simulated": twin, f"{policy}, ideal": has_network and summary["ideal"]}
    return {f"{policy}, live": summary, **{name: row for name, row in twins.items() if row}, **plain}


def _of_one_run(summary: Summary, rows: ByName) -> list[Table]:
    return [means_table(rows), *delay_tables(rows), *arm_tables(summary)]


def cheapest_first(comparison: Summary) -> dict[str, Summary]:
    return dict(sorted(comparison["policies"].items(), key=lambda item: item[1]["mean_cost"]))


def ratio_table(reference: str, rows: ByName) -> Table:
    return _table(f"Cost over {reference}'s", _policies(rows), *_ratios(reference, rows))


def _of_comparison(result: Summary) -> list[Table]:
    rows = cheapest_first(result)
    episodes = counted(result["episodes"], "episode")
    has_intervals = any(own["cost_ci95"] for own in rows.values())
    margins = f"{MARGIN} over {episodes}." * has_intervals
    paired = " All policies played the same ones, so ratios and verdicts are paired." * has_intervals
    columns = *_means(rows), *_ratios(result["reference"], rows)
    return [
        _table(f"Means for a task, over {episodes}", _policies(rows), *columns, note=margins + paired),
        *delay_tables(rows),
        _table("Share of subtasks in each kind of place", _policies(rows), *_shares(rows), note=margins),
        *(one for name, own in rows.items() for one in arm_tables(own, f"The fleet of the row {name}, by policy")),
    ]


def suite_ratio(details: Summary) -> str:
    mark = "!" if details["overloaded"] else "~" if details["verdict"] == "within noise" else ""
    ratio, plus_minus, margin = _cell(details["relative_cost"], ".3f", details["relative_cost_ci95"]).partition(
        PLUS_MINUS
    )
    return f"{ratio}{mark}{plus_minus}{margin}"


def _of_suite(result: Summary) -> list[Table]:
    reference = result["reference"]
    policies = result["policies"]
    scenarios = list(policies[reference]["details"])
    overall = {"geometric mean": "geometric_mean", "worst": "worst"}
    costs = (
        _Column(
            label(name), [*map(suite_ratio, own["details"].values()), *(f"{own[key]:.3f}" for key in overall.values())]
        )
        for name, own in policies.items()
        if name != reference or len(policies) == 1
    )
    misses = (
        _numbers(label(name), (one["deadline_miss_rate"] for one in own["details"].values()), ".1%")
        for name, own in policies.items()
    )
    title = f"Cost over {reference}'s in suite version {result['suite_version']}"
    title += "" if result["is_standard"] else f", with {counted(result['episodes'], 'episode')}, seed {result['seed']}"
    note = f"{MARGIN}, ~ is within noise of {reference}, and ! is overloaded."
    return [
        _table(title, _words("scenario", [*scenarios, *overall]), *costs, note=note),
        _table("Missed deadlines", _words("scenario", scenarios), *misses),
    ]


def sweep_tables(rows: Sequence[Summary], keys: Collection[str]) -> list[Table]:
    """Each has a row for each point and policy."""
    by = [*keys, "policy"]
    forms = _MEANS | {"delay_p99_s": ("p99 s", ".4f")}
    cells = {tuple(row[key] for key in by): row for row in rows}
    names = [_words(key, (str(cell[at]) for cell in cells)) for at, key in enumerate(keys)]
    names.append(_words("policy", (label(cell[-1]) for cell in cells)))

    def means(*wanted: str) -> Iterator[_Column]:
        for key in (key for key in wanted if key in rows[0]):
            heading, form = forms[key]
            yield _Column(heading, [_estimated(one, form) for one in over_seeds(rows, by, key).values()])

    cost, missed = means("mean_cost", "deadline_miss_rate")
    columns = "overall_cost_difference", "overall_difference_low", "overall_difference_high"
    gaps = (Estimate(*(row.get(column) for column in columns)) for row in cells.values())  # type: ignore[arg-type]
    paired = _Column("minus greedy's", [_estimated(gap, ".4f") for gap in gaps])
    verdicts = _words("verdict", (row.get("overall_verdict") or "" for row in cells.values()))
    overloaded = {tuple(row[key] for key in by) for row in rows if row.get("overloaded")}
    marks = _words("load", ("overloaded" * (cell in overloaded) for cell in cells))
    seeds = counted(len({row["seed"] for row in rows}), "seed")
    is_by_seeds = any(row.get(POOLED["mean_cost"]) is None for row in rows)
    of_learners = ", or for a learner over its trainings" * any(row.get("held_out") is not None for row in rows)
    samples = f"the episodes of {seeds}{of_learners}" if of_learners or not is_by_seeds else seeds
    margins = f"{MARGIN}, over {samples}." * any(PLUS_MINUS in cell for cell in cost.cells)
    pairs = "The cost minus greedy's is paired on the same episodes, and has its own 95% interval." * any(paired.cells)
    main = (cost, paired, verdicts, missed, marks)
    delays = means("mean_delay_s", "delay_p99_s", "mean_energy_j")
    return [
        _table(f"Means for a task, over {seeds}", *names, *main, note=f"{margins} {pairs}".strip()),
        _table(f"A task's delay and energy, over {seeds}", *names, *delays, note=margins),
    ]


def _estimated(one: Estimate, form: str) -> str:
    return _cell(one.mean, form, None if one.low is None or one.high is None else (one.low, one.high))


def varied_keys(rows: Sequence[Summary]) -> list[str]:
    columns = list(rows[0])  # They come first, in every release.
    return columns[: columns.index("policy")]


def _of_sweep(summary: Summary) -> list[Table]:
    rows = summary["rows"]
    return sweep_tables(rows, varied_keys(rows)) if rows else []


def validation_table(summary: Summary) -> Table:
    rows = summary["validations"]
    headings = {"mean_cost": "validation cost", "relative_cost": "over greedy's"}
    headings["mean_reward"] = "reward"
    figures = (_numbers(heading, (one[key] for one in rows), ".4f") for key, heading in headings.items())
    return _table("Validations", _words("update", (str(one["updates"]) for one in rows)), *figures)


def claim_table(claims: Sequence[Summary]) -> Table:
    names = _words("claim", (f"{one['where']}: {one['claim']}" for one in claims))
    return _table(
        "The papers' claims", names, *(_words(key, (one[key] for one in claims)) for key in ("measured", "verdict"))
    )


def latency_table(result: Summary) -> Table:
    rows: list[tuple[str, ...]] = []
    for name, trial in ((result["policy"], result), ("baseline", result["baseline"])):
        percentiles = (f"{value:.2f}" for value in trial["latency_ms"].values())
        rows.append((name, *percentiles, f"{trial['achieved_rate']:,.0f}", f"{trial['errors']:,}"))
        for stage, latency_ms in trial["stages_ms"].items():
            rows.append((f"  {stage}", *(f"{value:.2f}" for value in latency_ms.values()), "", ""))
    headings = "latency", "p50 ms", "p99 ms", "p99.9 ms", "per second", "errors"
    return Table("Latency of a decision", headings, tuple(rows), (False, *[True] * 5))


def scheduler_table(schedulers: ByName) -> Table:
    return _table(
        "A cell's schedulers",
        _words("scheduler", schedulers),
        _numbers("energy mJ", (one["energy_j"] * 1000 for one in schedulers.values()), ".4g"),
        _numbers("over the optimum", (one["gap"] for one in schedulers.values()), "z,.1%"),
        _numbers("of the way from minimum", (one["way_closed"] for one in schedulers.values()), "z,.1%"),
    )


def _of_live_cell(summary: Summary) -> list[Table]:
    columns = (
        _numbers("mJ a slot", [summary["slot_energy_j"] * 1000], ".4g"),
        _numbers("over the optimum", [summary["gap"]], "z,.1%"),
        _numbers("missed", [summary["deadline_miss_rate"]], ".1%"),
        _numbers("tasks", [summary["finished"]], ","),
    )
    return [_table("A live cell", _words("scheduler", [summary["scheduler"]]), *columns)]


_TABLES: dict[str, Callable[[Summary], list[Table]]] = {
    "simulated": lambda summary: _of_one_run(summary, {fleet_label(summary): summary}),
    "live": lambda summary: _of_one_run(summary, live_rows(summary)) if summary["finished"] else [],
    "comparison": _of_comparison,
    "suite": _of_suite,
    "sweep": _of_sweep,
    "training": lambda summary: [validation_table(summary)],
    "reproduction": lambda summary: [claim_table(summary["claims"])],
    "loadtest": lambda summary: [latency_table(summary)],
    "cell": lambda summary: _of_live_cell(summary) if summary["finished"] else [],
    "cell training": lambda summary: [scheduler_table(summary["schedulers"])] if "schedulers" in summary else [],
}


def tables_of(mode: str, summary: Summary) -> list[Table]:
    """The main one first. `mode` is as in run.json. A run in which nothing finished has none."""
    return _TABLES[mode](summary)
