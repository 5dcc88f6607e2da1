"""What `offramp compare` shows."""

import functools
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from offramp.policies import HINDSIGHT
from offramp_testbed.analysis.verdicts import FAILS_MORE
from offramp_testbed.play.policies import TUNED
from offramp_testbed.reporting.actions import action_tables
from offramp_testbed.reporting.failures import any_failed, failure_rate
from offramp_testbed.reporting.frames import frame_by_policy, frame_of, with_bounds
from offramp_testbed.reporting.methods import methods_among, seed_rows, seed_tables, seeds_note, spread_column
from offramp_testbed.reporting.narrative import WHY_TUNED, Narrative, means_in_words, overload_notes, warnings_of
from offramp_testbed.reporting.policy_columns import metrics_table
from offramp_testbed.reporting.tables import (
    MARGIN,
    ByName,
    Summary,
    Table,
    TableColumn,
    arm_tables,
    cheapest_first,
    delay_tables,
    failure_tables,
    has_cost_ratios,
    make_table,
    mean_columns,
    number_column,
    place_columns,
    policy_column,
    text_column,
)
from offramp_testbed.reporting.terminal import out, print_arms, print_means, print_sentences, print_table
from offramp_testbed.reporting.view import View
from offramp_testbed.reporting.words import counted, percent_change
from offramp_testbed.run_kinds.base import ALL_CHOICES, Drawing, FrameMakers, RunKind, policy_figures

if TYPE_CHECKING:
    import pandas as pd


_RATIOS = "ratios"
_DIFFERENCES = "differences"


class ComparisonKind(RunKind):
    mode = "comparison"
    noun = "comparison"
    frame_hints = MappingProxyType({"episodes": "`compare` by_episode=True or out=DIR"})

    def narrative(self, summary: Summary) -> Narrative:
        remarks = [f"Each policy played the same {counted(summary['episodes'], 'episode')}."]
        remarks += [*_how_judged(summary), *_near_ties(summary)]
        if "others" in summary:
            remarks.append(f"Where a row is a whole fleet, the RVs without its policy have {summary['others']}.")
        return Narrative(_finding(summary), [*warnings_of(summary), *_overload_of_some(summary)], remarks)

    def tables(self, summary: Summary) -> list[Table]:
        rows = cheapest_first(summary)
        episodes = counted(summary["episodes"], "episode")
        margins = main_note = ""
        if any(own["cost_ci95"] for own in rows.values()):
            margins = f"{MARGIN} over {episodes}."
            main_note = f"{margins} All policies played the same ones, so {_measure(rows)} and verdicts are paired."
        main_note = " ".join(filter(None, (main_note, *_how_judged(summary))))
        names = policy_column(rows)
        ratios = _paired_columns(summary["reference"], rows, _measure(rows))
        _, key, form = _paired_cost(summary["reference"], _measure(rows))
        spread = spread_column(rows, key, form)
        tables = [
            make_table(
                f"Means for a task, over {episodes}", names, *mean_columns(rows), *ratios, spread, note=main_note
            ),
            *delay_tables(rows),
            *failure_tables(rows),
            make_table("Share of subtasks in each kind of place", names, *place_columns(rows), note=margins),
            *action_tables(rows),
            *_seed_tables(summary),
        ]
        for name, own in rows.items():
            tables += arm_tables(own, f"The fleet of the row {name}, by policy")
        return tables

    def policy_names(self, summary: Summary) -> list[str]:
        return list(summary["policies"])

    def policy_table(self, summary: Summary, view: View) -> Table:
        title = f"Means for a task, over {counted(summary['episodes'], 'episode')}"
        return metrics_table(title, cheapest_first(summary), view)

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        return frame_by_policy(summary["policies"])

    def more_frames(self, summary: Summary) -> FrameMakers:
        frames: FrameMakers = {"differences": lambda: frame_of(map(with_bounds, summary["differences"]))}
        if methods_among(summary["policies"]):
            frames["seeds"] = lambda: frame_of(seed_rows(summary["policies"]))
        return frames

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        from offramp_testbed.figures.comparison import comparison_figure  # noqa: PLC0415

        caption = (
            f"How each policy differs from {summary['reference']} on the same episodes, with paired 95% intervals and "
            "a verdict."
        )
        main = Drawing(caption, functools.partial(comparison_figure, summary), ALL_CHOICES)
        return {"comparison": main} | policy_figures(cheapest_first(summary))

    def print(self, summary: Summary) -> None:
        policies = cheapest_first(summary)
        print_means(policies)
        for name, own in policies.items():
            if "policies" in own:
                out.print(f"\nThe row {name} is a whole fleet, in which the rest have {summary['others']}:")
                print_arms(own)
        for table in _seed_tables(summary):
            out.print()
            print_table(table)
        _print_verdicts(summary)
        out.print()
        print_sentences((*_how_judged(summary), *_near_ties(summary)))
        messages = (finding["message"] for finding in summary["findings"])
        print_sentences(f"Note: {note}" for note in (*messages, *_overload_of_some(summary)))


def _measure(rows: ByName) -> str:
    return _RATIOS if has_cost_ratios(rows) else _DIFFERENCES


def _paired_cost(reference: str, measure: str) -> tuple[str, str, str]:
    """Return the heading, the key and the format of a cost against the reference's."""
    if measure == _RATIOS:
        return f"cost over {reference}'s", "relative_cost", ".3f"
    return f"cost minus {reference}'s", "cost_difference", "+.4f"


def _seed_tables(summary: Summary) -> list[Table]:
    rows = cheapest_first(summary)
    return seed_tables(rows, *_paired_cost(summary["reference"], _measure(rows)))


def _how_judged(summary: Summary) -> Iterator[str]:
    """Yield a sentence on the methods' seeds if there are any, and one on the reference unless it is the usual one."""
    seeds = {name: len(own["seeds"]) for name, own in methods_among(summary["policies"]).items()}
    if seeds:
        yield seeds_note(seeds)
    if summary["reference"] == TUNED:
        yield WHY_TUNED


def _paired_columns(reference: str, rows: ByName, measure: str) -> list[TableColumn]:
    """Return the columns of each cost against the reference's, with its interval and the verdict."""
    heading, key, form = _paired_cost(reference, measure)
    intervals = []
    verdicts = []
    for name, own in rows.items():
        is_rival = name != reference
        ci95 = own[f"{key}_ci95"]
        intervals.append(f"{ci95[0]:{form}} to {ci95[1]:{form}}" if is_rival and ci95 else "")
        verdicts.append(own["verdict"] if is_rival else "")
    return [
        number_column(heading, (own[key] for own in rows.values()), form),
        TableColumn("95% interval", intervals),
        text_column("verdict", verdicts),
    ]


def _print_verdicts(summary: Summary) -> None:
    """Print each rival's cost against the reference's, if the episodes allow a verdict."""
    reference = summary["reference"]
    policies = cheapest_first(summary)
    measure = _measure(policies)
    is_one_case = summary["episodes_differ_in"] == []
    has_intervals = any(own["relative_cost_ci95"] or own["cost_difference_ci95"] for own in policies.values())
    rivals = {name: own for name, own in policies.items() if name != reference}
    if not rivals or not (has_intervals or is_one_case):
        return
    out.print()
    if not is_one_case:
        out.print(f"{MARGIN} over {summary['episodes']:,} episodes. All policies")
        out.print(f"played the same ones, so their {measure} are known far better than that:\n")
    print_table(make_table("Verdicts", policy_column(rivals), *_paired_columns(reference, rivals, measure)))


def _near_ties(summary: Summary) -> Iterator[str]:
    for pair in summary["differences"]:
        if pair["within_noise"] and pair["ci95"] and summary["reference"] not in (pair["policy"], pair["against"]):
            how = "give identical costs" if pair["ci95"] == [0, 0] else "differ only within noise"
            yield f"{pair['policy']} and {pair['against']} {how}."


def _overload_of_some(summary: Summary) -> Iterator[str]:
    """Yield a note on the policies that are overloaded, unless a finding says that all are."""
    if not any(finding["kind"] == "overloaded" for finding in summary["findings"]):
        yield from overload_notes(cheapest_first(summary))


def _finding(summary: Summary) -> str:
    """Return how the cheapest rival does against the reference. `hindsight` is none, as no RV could follow it."""
    reference = summary["reference"]
    rows = cheapest_first(summary)
    name = next((one for one in rows if one not in (reference, HINDSIGHT)), None)
    if name is None:
        return means_in_words({**rows[reference], "policy": reference})
    own = rows[name]
    verdict = rows[name]["verdict"]
    if verdict == "identical":
        return f"No policy costs less than {reference}, and {name} costs exactly the same."
    change, span = _change_in_words(own, _measure(rows))
    missed = (
        f"It misses {own['deadline_miss_rate']:.1%} of the deadlines, and {reference} "
        f"{rows[reference]['deadline_miss_rate']:.1%}."
    )
    if any_failed((own, rows[reference])):
        missed += f" Of their tasks, {failure_rate(own):.1%} and {failure_rate(rows[reference]):.1%} fail."
    if verdict == "within noise":
        return f"No policy is clearly cheaper than {reference}: {name} costs {change}{span}, within noise. {missed}"
    if own["cost_difference"] > 0:
        return f"No policy costs less than {reference}. The nearest, {name}, costs {change}{span}. {missed}"
    proviso = verdict.removeprefix("cheaper").removeprefix("better")
    if verdict != FAILS_MORE:
        proviso = proviso.replace("but", "but is")
    return f"{name} has the lowest cost, {change} than {reference}{span}{proviso}. {missed}"


def _change_in_words(own: Summary, measure: str) -> tuple[str, str]:
    """Return how much more or less it costs than the reference, and the interval of that in brackets."""
    if measure == _RATIOS:
        ci95 = own["relative_cost_ci95"]
        return percent_change(own["relative_cost"]), f" (95% interval: {_percent_changes(*ci95)})" if ci95 else ""
    difference = own["cost_difference"]
    ci95 = own["cost_difference_ci95"]
    span = f" (95% interval of the difference: {ci95[0]:+.4f} to {ci95[1]:+.4f})" if ci95 else ""
    return f"{abs(difference):.4f} {'less' if difference < 0 else 'more'}", span


def _percent_changes(low: float, high: float) -> str:
    """Return an interval of ratios, for example as `5.0% to 15.0% less`."""
    if low < 1 <= high:
        return f"{percent_change(low)} to {percent_change(high)}"
    if high < 1:
        return f"{1 - high:.1%} to {percent_change(low)}"
    return f"{low - 1:.1%} to {percent_change(high)}"
