"""What `offramp suite` shows."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offramp_testbed.analysis.suite import has_ratios, rivals_of, suite_rows, suite_seed_rows
from offramp_testbed.analysis.verdicts import FAILS_MORE
from offramp_testbed.play.policies import GREEDY, TUNED
from offramp_testbed.reporting.frames import frame_of
from offramp_testbed.reporting.methods import methods_among, seeds_note, spread_cell
from offramp_testbed.reporting.narrative import OVERLOADED, Narrative
from offramp_testbed.reporting.policy_columns import ScoreRow, score_of, scores_table
from offramp_testbed.reporting.tables import (
    MARGIN,
    PLUS_MINUS,
    Summary,
    Table,
    TableColumn,
    make_table,
    number_cell,
    number_column,
    text_column,
)
from offramp_testbed.reporting.terminal import new_table, out, print_sentences, print_table
from offramp_testbed.reporting.view import METRICS, View
from offramp_testbed.reporting.words import count_verdicts, counted, label, listed, percent_change
from offramp_testbed.run_kinds.base import OF_POLICIES, Drawing, FrameMakers, RunKind

if TYPE_CHECKING:
    import pandas as pd


_POLICIES_A_TABLE = 2
_LONGEST_HEADING = 12


_OVERALL = {"geometric mean": "geometric_mean", "worst": "worst"}


class SuiteKind(RunKind):
    mode = "suite"
    noun = "suite"

    def narrative(self, summary: Summary) -> Narrative:
        reference = summary["reference"]
        policies = summary["policies"]
        rivals = sorted(rivals_of(summary))
        if has_ratios(summary):
            rivals.sort(key=lambda name: policies[name]["geometric_mean"])
        sentences = [_rival_in_words(name, policies[name], reference) for name in rivals]
        finding, *remarks = sentences or ["Only the baselines were played."]
        warnings = list(_if_unusual(summary))
        overloaded = [
            scenario
            for scenario in policies[reference]["details"]
            if any(own["details"][scenario]["overloaded"] for own in policies.values())
        ]
        if overloaded:
            warnings.append(f"Under some policy, {listed(overloaded)} can be overloaded: {OVERLOADED}.")
        return Narrative(finding, warnings, [*remarks, *_how_judged(summary)])

    def tables(self, summary: Summary) -> list[Table]:
        reference = summary["reference"]
        policies = summary["policies"]
        scenarios = list(policies[reference]["details"])
        costs = []
        for name in _shown_policies(summary):
            cells = [_cost_cell(summary, details) for details in policies[name]["details"].values()]
            cells += (f"{policies[name][key]:.3f}" for key in _overall(summary).values())
            costs.append(TableColumn(label(name), cells))
        title = _title(summary, _measure(summary))
        note = " ".join([f"{MARGIN}, {_marks_in_words(summary)}", *_how_judged(summary)])
        return [
            make_table(title, text_column("scenario", [*scenarios, *_overall(summary)]), *costs, note=note),
            _shares_table(summary, "Missed deadlines", "deadline_miss_rate"),
            *_completion_tables(summary),
            *_seed_tables(summary),
        ]

    def policy_names(self, summary: Summary) -> list[str]:
        return list(summary["policies"])

    def policy_table(self, summary: Summary, view: View) -> Table:
        policies = summary["policies"]
        metric = view.one_metric()
        rows = []
        for scenario in policies[summary["reference"]]["details"]:
            scores = {name: score_of(own["details"][scenario], metric) for name, own in policies.items()}
            rows.append(ScoreRow([scenario], METRICS[metric], scores))
        return scores_table(_title(summary, view.metric_label(metric)), ["Scenario"], rows, view)

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        return frame_of(suite_rows(summary))

    def more_frames(self, summary: Summary) -> FrameMakers:
        return {"seeds": lambda: frame_of(suite_seed_rows(summary))} if methods_among(summary["policies"]) else {}

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        from offramp_testbed.figures.suite import suite_figure  # noqa: PLC0415

        caption = (
            f"Each policy's mean task cost against {summary['reference']}'s in each scenario of the suite, and its "
            "missed deadlines."
        )
        return {"suite": Drawing(caption, functools.partial(suite_figure, summary), OF_POLICIES)}

    def print(self, summary: Summary) -> None:
        episodes = counted(summary["episodes"], "episode")
        out.print(f"Suite version {summary['suite_version']}: {episodes}, seed {summary['seed']}.")
        print_sentences(_if_unusual(summary))
        out.print(f"{_measure(summary)}, and missed deadlines. {MARGIN}.")
        names = _shown_policies(summary)
        for first in range(0, len(names), _POLICIES_A_TABLE):
            _print_policies(summary, names[first : first + _POLICIES_A_TABLE])
        for table in (*_completion_tables(summary), *_seed_tables(summary)):
            out.print(f"\n{table.title}:")
            print_table(table)
        out.print(f"\n{_marks_in_words(summary)} --list says what each is.")
        print_sentences(_how_judged(summary))


def print_listing(listing: Mapping[str, Any]) -> None:
    """Print the suite's scenarios, for `offramp suite --list`."""
    table = new_table("scenario")
    table.columns[0].no_wrap = True
    table.add_column("about")
    for name, facts in listing["scenarios"].items():
        table.add_row(name, facts["about"])
    out.print(table, soft_wrap=False)
    out.print(f"\nThe files of version {listing['suite_version']} are in {Path(facts['file']).parent}")
    out.print("Any command takes one as suite:NAME, for example: offramp compare suite:crowd")


def _title(summary: Summary, subject: str) -> str:
    title = f"{subject} in suite version {summary['suite_version']}"
    if not summary["is_standard"]:
        title += f", with {counted(summary['episodes'], 'episode')}, seed {summary['seed']}"
    if "rules" in summary:
        title += ", under rules of your own"
    return title


def _shown_policies(summary: Summary) -> list[str]:
    """Return the reference's rivals, or `greedy` if it has none."""
    return rivals_of(summary) or [GREEDY]


def _how_judged(summary: Summary) -> Iterator[str]:
    """Yield a sentence on the methods' seeds if there are any, and one on the reference unless it is `greedy`."""
    seeds = {name: len(own["seeds"]) for name, own in methods_among(summary["policies"]).items()}
    if seeds:
        yield seeds_note(seeds)
    if summary["reference"] == TUNED:
        details = summary["policies"][TUNED]["details"]
        with_actions = [f"`{scenario}`" for scenario, own in details.items() if own["reference"] == TUNED]
        yield f"{TUNED} is {GREEDY} in every scenario but {listed(with_actions)}, where it also uses the actions."


def _seed_tables(summary: Summary) -> list[Table]:
    """Return the table of each method's cheapest and dearest seed in each scenario, if there is a method."""
    methods = methods_among(summary["policies"])
    key = "relative_cost" if has_ratios(summary) else "cost_difference"
    columns = []
    for name, own in methods.items():
        cells = [spread_cell([seed[key] for seed in one["seeds"]], ".3f") for one in own["details"].values()]
        cells += (spread_cell([seed[total] for seed in own["seeds"]], ".3f") for total in _overall(summary).values())
        columns.append(TableColumn(name, cells))
    scenarios = text_column("scenario", [*summary["policies"][summary["reference"]]["details"], *_overall(summary)])
    return (
        [make_table(f"{_measure(summary)}, as the range of the training seeds", scenarios, *columns)] if methods else []
    )


def _measure(summary: Summary) -> str:
    return f"Cost {'over' if has_ratios(summary) else 'minus'} {summary['reference']}'s"


def _overall(summary: Summary) -> Mapping[str, str]:
    """Return the rows that sum the scenarios up. Differences in cost have none, as each scenario has its own scale."""
    return _OVERALL if has_ratios(summary) else {}


def _all_details(summary: Summary) -> list[Summary]:
    return [details for own in summary["policies"].values() for details in own["details"].values()]


def _marks_in_words(summary: Summary) -> str:
    fails_more = any(details["verdict"] == FAILS_MORE for details in _all_details(summary))
    failing = f" * is {FAILS_MORE}." if fails_more else ""
    return f"~ is within noise of {summary['reference']}, and ! is overloaded.{failing}"


def _shares_table(summary: Summary, title: str, key: str) -> Table:
    policies = summary["policies"]
    columns = (
        number_column(label(name), (one[key] for one in own["details"].values()), ".1%")
        for name, own in policies.items()
    )
    return make_table(title, text_column("scenario", policies[summary["reference"]]["details"]), *columns)


def _completion_tables(summary: Summary) -> list[Table]:
    if all(details["completion_rate"] == 1 for details in _all_details(summary)):
        return []
    return [_shares_table(summary, "Tasks that did not fail", "completion_rate")]


def _if_unusual(summary: Summary) -> Iterator[str]:
    if "rules" in summary:
        yield "The suite was played under rules of your own, so these figures do not compare with published ones."
    elif not summary["is_standard"]:
        yield "The episodes or the seed are not the defaults, so these figures do not compare with published ones."


def _rival_in_words(name: str, own: Summary, reference: str) -> str:
    verdicts = count_verdicts((one["verdict"] for one in own["details"].values()), "in", "scenario")
    if own["geometric_mean"] is None:
        return f"Against {reference}, {label(name)} is {verdicts}. Not all costs are positive, so they have no ratios."
    worst = max(own["scenarios"], key=own["scenarios"].get)
    return (
        f"{label(name)} costs {percent_change(own['geometric_mean'])} than {reference}, as a geometric mean over the "
        f"suite. It is {verdicts}. Its worst is `{worst}`, where it costs {percent_change(own['worst'])}."
    )


def _cost_cell(summary: Summary, details: Summary) -> str:
    """Return the cost against the reference's, marked with *, ! or ~ before its margin."""
    mark = ""
    if details["verdict"] == FAILS_MORE:
        mark = "*"
    elif details["overloaded"]:
        mark = "!"
    elif details["verdict"] == "within noise":
        mark = "~"
    key = "relative_cost" if has_ratios(summary) else "cost_difference"
    cell = number_cell(details[key], ".3f", details[f"{key}_ci95"])
    ratio, plus_minus, margin = cell.partition(PLUS_MINUS)
    return f"{ratio}{mark}{plus_minus}{margin}"


def _print_policies(summary: Summary, names: list[str]) -> None:
    """Print a table with three columns for each of these policies."""
    reference = summary["reference"]
    policies = [summary["policies"][name] for name in names]
    headings = (heading for name in names for heading in (label(name)[-_LONGEST_HEADING:], "±", "missed"))
    table = new_table("scenario", *headings, f"{reference}\nmissed")
    for scenario, own in summary["policies"][reference]["details"].items():
        cells = (cell for policy in policies for cell in _terminal_cells(summary, policy["details"][scenario]))
        table.add_row(scenario, *cells, f"{own['deadline_miss_rate']:.1%}")
    table.add_section()
    for title, key in _overall(summary).items():
        table.add_row(title, *(cell for policy in policies for cell in (f"{policy[key]:.3f} ", "", "")))
    if any(len(name) > _LONGEST_HEADING for name in names):
        out.print(f"\n{' and '.join(names)}:")
    out.print("", table, soft_wrap=False)


def _terminal_cells(summary: Summary, details: Summary) -> tuple[str, str, str]:
    ratio, _, margin = _cost_cell(summary, details).partition(PLUS_MINUS)
    if ratio[-1].isdigit():  # The digits line up, with or without a mark.
        ratio += " "
    return ratio, margin, f"{details['deadline_miss_rate']:.1%}"
