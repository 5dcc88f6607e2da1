"""What `offramp sweep` shows."""

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from offramp.policies import HINDSIGHT
from offramp_testbed.analysis.seeds import POOLED, Estimate, checkpoint_costs, over_seeds
from offramp_testbed.play.policies import TUNED
from offramp_testbed.reporting.failures import CAUSES, any_failed
from offramp_testbed.reporting.frames import frame_of
from offramp_testbed.reporting.key_words import key_words
from offramp_testbed.reporting.methods import seeds_note, spread_cell
from offramp_testbed.reporting.narrative import OVERLOADED, WHY_TUNED, Narrative, warnings_of
from offramp_testbed.reporting.policy_columns import Score, ScoreRow, scores_table
from offramp_testbed.reporting.tables import (
    MARGIN,
    MEAN_COLUMNS,
    PLUS_MINUS,
    Summary,
    Table,
    TableColumn,
    make_table,
    number_cell,
    number_column,
    text_column,
)
from offramp_testbed.reporting.terminal import out, print_sentences, print_table
from offramp_testbed.reporting.view import METRICS, View, not_measured
from offramp_testbed.reporting.words import count_verdicts, counted, label, listed
from offramp_testbed.run_kinds.base import ALL_CHOICES, Drawing, RunKind

if TYPE_CHECKING:
    import pandas as pd


_NO_VERDICTS = "This sweep has no paired verdicts, so a lead may be within noise."

_COLUMNS = MEAN_COLUMNS | {"delay_p99_s": ("p99 s", ".4f")}


class SweepKind(RunKind):
    mode = "sweep"
    noun = "sweep"

    def narrative(self, summary: Summary) -> Narrative:
        rows = summary["rows"]
        warnings = warnings_of(summary)
        if any(row["overloaded"] for row in rows):
            warnings.append(f"Where a row is marked as overloaded, {OVERLOADED}.")
        if not rows:
            return Narrative("No job of this sweep has finished.", warnings)
        keys = list(summary["varied"])
        return Narrative(
            _finding(rows, keys), warnings, [*_verdicts(rows, keys, summary["reference"]), *_how_judged(summary)]
        )

    def tables(self, summary: Summary) -> list[Table]:
        """Return a table of costs, one of delays and one of any failures, with a row for each point and policy."""
        rows = summary["rows"]
        if not rows:
            return []
        keys = list(summary["varied"])
        reference = summary["reference"]
        by = [*keys, "policy"]
        groups = {tuple(row[key] for key in by): row for row in rows}
        overloaded = {tuple(row[key] for key in by) for row in rows if row["overloaded"]}

        words = {key: key_words(key, values) for key, values in summary["varied"].items()}
        names = [
            text_column(own.heading, (own.values[row[key]] for row in groups.values())) for key, own in words.items()
        ]
        names.append(text_column("policy", (label(row["policy"]) for row in groups.values())))
        cost = _mean_column(rows, by, "mean_cost")
        missed = _mean_column(rows, by, "deadline_miss_rate")
        paired = TableColumn(f"minus {reference}'s", [_difference_cell(row) for row in groups.values()])
        verdicts = text_column("verdict", (row["overall_verdict"] or "" for row in groups.values()))
        load = text_column("load", ("overloaded" if group in overloaded else "" for group in groups))
        measured = [key for key in ("mean_delay_s", "delay_p99_s", "mean_energy_j") if rows[0][key] is not None]
        delays = [_mean_column(rows, by, key) for key in measured]

        seeds = counted(len({row["seed"] for row in rows}), "seed")
        margins = ""
        if any(PLUS_MINUS in cell for cell in cost.cells):
            margins = f"{MARGIN}, over {_samples(rows, seeds)}."
        note = margins
        if any(paired.cells):
            note += f" The cost minus {reference}'s is paired on the same episodes, and has its own 95% interval."
        note = " ".join([note, *_how_judged(summary)])
        by_checkpoint = checkpoint_costs(rows, by)
        spread = TableColumn("range of seeds", [spread_cell(by_checkpoint.get(group, ()), ".4f") for group in groups])
        main = cost, spread, paired, verdicts, missed, load
        tables = [
            make_table(f"Means for a task, over {seeds}", *names, *main, note=note.strip()),
            make_table(f"A task's delay and energy, over {seeds}", *names, *delays, note=margins),
        ]
        if any_failed(rows):
            failures = *_failure_columns(rows, by), _mean_column(rows, by, "completion_rate")
            tables.append(make_table(f"Tasks that failed, by cause, in {seeds}", *names, *failures, note=margins))
        return tables

    def policy_names(self, summary: Summary) -> list[str]:
        return list(dict.fromkeys(row["policy"] for row in summary["rows"]))

    def policy_table(self, summary: Summary, view: View) -> Table:
        rows = summary["rows"]
        name = view.one_metric()
        metric = METRICS[name]
        if not rows or rows[0][metric.key] is None:
            raise not_measured(name)
        words = {key: key_words(key, values, view) for key, values in summary["varied"].items()}
        by = [*words, "policy"]
        overloaded = {tuple(row[key] for key in by) for row in rows if row["overloaded"]}
        scores = defaultdict[tuple[str, ...], dict[str, Score]](dict)  # By point and policy.
        for group, (mean, low, high) in over_seeds(rows, by, metric.key).items():
            *values, policy = map(str, group)
            point = tuple(own.values[value] for own, value in zip(words.values(), values, strict=True))
            scores[point][policy] = Score(
                mean, None if low is None or high is None else (low, high), group in overloaded
            )
        title = f"{view.metric_label(name)}, over {counted(len({row['seed'] for row in rows}), 'seed')}"
        by_point = [ScoreRow(point, metric, own) for point, own in scores.items()]
        return scores_table(title, [own.heading for own in words.values()], by_point, view)

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        return frame_of(summary["rows"], numeric=summary["varied"])

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        from offramp_testbed.figures.sweep import sweep_delays_figure, sweep_figure  # noqa: PLC0415

        if not summary["rows"]:
            return {}
        shown = "Cost and completed tasks" if any_failed(summary["rows"]) else "Cost and missed deadlines"
        return {
            "sweep": Drawing(
                f"{shown} at each value of the key, and the paired verdicts if {summary['reference']} was played.",
                functools.partial(sweep_figure, summary),
                ALL_CHOICES,
            ),
            "sweep-delays": Drawing(
                "Delay and energy at each value of the key, as means over the seeds.",
                functools.partial(sweep_delays_figure, summary),
                ALL_CHOICES,
            ),
        }

    def print(self, summary: Summary) -> None:
        if not summary["rows"]:
            return
        tables = self.tables(summary)
        for table in tables:
            print_table(_with_names_joined(table, len(summary["varied"]) + 1))
            out.print()
        if tables[0].note:
            out.print(tables[0].note)
        if any(row["overloaded"] for row in summary["rows"]):
            out.print(f"Where it is overloaded, with any seed, {OVERLOADED}.")
        print_sentences(summary["caveats"])
        folder = Path(summary["out"])
        out.print(f"\nThe table is {folder / 'sweep.csv'}, and the figure {folder / 'sweep.png'}.")


def lacks_reference(policies: Iterable[str], reference: str) -> bool:
    return reference not in map(str.lower, policies)


def no_reference(reference: str) -> str:
    return f"{_NO_VERDICTS} To get them, add `{reference}` to its policies."


def _how_judged(summary: Summary) -> Iterator[str]:
    """Yield a sentence on the methods' seeds if there are any, and one on the reference unless it is the usual one."""
    seeds = {str(name): len(costs) for (name,), costs in checkpoint_costs(summary["rows"], ["policy"]).items()}
    if seeds:
        yield seeds_note(seeds)
    if summary["reference"] == TUNED and any(row["overall_verdict"] for row in summary["rows"]):
        yield WHY_TUNED


def _mean_column(rows: Sequence[Summary], by: Sequence[str], key: str) -> TableColumn:
    heading, form = _COLUMNS[key]
    return TableColumn(heading, [_estimate_cell(mean, form) for mean in over_seeds(rows, by, key).values()])


def _failure_columns(rows: Sequence[Summary], by: Sequence[str]) -> Iterator[TableColumn]:
    """Yield the counts of tasks, of those that failed and of each cause that occurred, summed over the seeds."""
    causes = {f"failures.{reason}": cause.label for reason, cause in CAUSES.items()}
    for column, heading in ({"ended": "tasks", "failed": "failed"} | causes).items():
        counts = Counter[tuple[Hashable, ...]]()
        for row in rows:
            counts[tuple(row[key] for key in by)] += row[column]
        if counts.total():
            yield number_column(heading, counts.values(), ",")


def _difference_cell(row: Summary) -> str:
    difference = Estimate(row["overall_cost_difference"], row["overall_difference_low"], row["overall_difference_high"])
    return _estimate_cell(difference, ".4f")


def _estimate_cell(estimate: Estimate, form: str) -> str:
    mean, low, high = estimate
    return number_cell(mean, form, None if low is None or high is None else (low, high))


def _samples(rows: Sequence[Summary], seeds: str) -> str:
    """Return what the intervals are over, in words."""
    if any(row["held_out"] is not None for row in rows):
        return f"the episodes of {seeds}, or for a learner over its trainings"
    if all(row[POOLED["mean_cost"]] is not None for row in rows):
        return f"the episodes of {seeds}"
    return seeds


def _with_names_joined(table: Table, names: int) -> Table:
    """Join the first columns into one, which folds better in a terminal than several."""
    headings, *rows = ((", ".join(row[:names]), *row[names:]) for row in (table.headings, *table.rows))
    return table._replace(headings=headings, rows=tuple(rows), numeric=table.numeric[names - 1 :])


def _finding(rows: Sequence[Summary], keys: Sequence[str]) -> str:
    """Return which policy is cheapest at how many points, and how far that cost ranges."""
    has_only_hindsight = all(row["policy"] == HINDSIGHT for row in rows)
    costs = defaultdict[tuple[Hashable, ...], dict[str, float]](dict)  # By point and policy.
    for (*values, policy), cost in over_seeds(rows, [*keys, "policy"], "mean_cost").items():
        if policy != HINDSIGHT or has_only_hindsight:
            costs[tuple(values)][str(policy)] = cost.mean
    least = {point: min(own.values()) for point, own in costs.items()}
    wins = Counter(listed([name for name in own if own[name] == least[point]]) for point, own in costs.items())

    def cost_at(point: tuple[Hashable, ...]) -> str:
        where = ", ".join(f"{key} = {value}" for key, value in zip(keys, point, strict=True))
        return f"{least[point]:.4f} at {where}"

    cheapest = min(least, key=least.__getitem__)
    dearest = max(least, key=least.__getitem__)
    span = f"is {cost_at(cheapest)}" if cheapest == dearest else f"goes from {cost_at(cheapest)} to {cost_at(dearest)}"
    (winner, most), *rest = wins.most_common()
    if len({name for own in costs.values() for name in own}) == 1:
        return f"The mean cost under {winner} {span}."
    where = f"{most} of {counted(len(costs), 'point')}" if rest else "every point"
    others = "".join(f"; {names} at {count}" for names, count in rest)
    return f"The mean cost is lowest under {winner} at {where}{others}. That lowest cost {span}."


def _verdicts(rows: Sequence[Summary], keys: Sequence[str], reference: str) -> Iterator[str]:
    by_policy = defaultdict[str, dict[tuple[str, ...], str]](dict)
    for row in rows:
        if row["overall_verdict"]:
            by_policy[row["policy"]][tuple(row[key] for key in keys)] = row["overall_verdict"]
    for name, verdicts in by_policy.items():
        counts = count_verdicts(verdicts.values(), "at", "point")
        yield f"Against {reference} on the same episodes, {label(name)} is {counts}."
    names = {row["policy"] for row in rows}
    if lacks_reference(names, reference):
        yield no_reference(reference)
    elif not by_policy and len(names) > 1:
        yield _NO_VERDICTS
