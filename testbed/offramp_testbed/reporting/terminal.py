"""What people read: tables on standard output, progress and notes on standard error."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table

from offramp.pipelines.pipeline import TensorSpec
from offramp.progress import PlainConsole
from offramp.progress import notes as notes
from offramp.progress import progress_bar as progress_bar
from offramp.scenario.workloads import UPLOADED
from offramp_testbed.reporting import narrative as account
from offramp_testbed.reporting import tables
from offramp_testbed.reporting.tables import counted as counted
from offramp_testbed.reporting.tables import fleet_label as fleet_label
from offramp_testbed.reporting.tables import label as label

out = PlainConsole()


def print_sentences(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        out.print(sentence)


def print_folder(result: Mapping[str, Any]) -> None:
    if "out" in result:
        out.print(f"Run folder: {result['out']}")


def note_inputs(inputs: Mapping[str, Any]) -> None:
    """In brief, what was made of the scenario's files."""
    trace = inputs.get("trace")
    if trace:
        notes.print(f"Trace: {trace['format']}, {counted(trace['vehicles'], 'vehicle')}. {' '.join(trace['assumed'])}")
    for name, link in inputs.get("links", {}).items():
        found = f"{counted(link['samples'], 'round trip')}, of {link['round_trip_ms']['p50']:g} ms at the median"
        notes.print(f"Trace of the {name} links: {found}. {' '.join(link['assumed'])}")
    for (kind, sizes), count in Counter((one["format"], one["sizes"]) for one in inputs.get("graphs", ())).items():
        notes.print(f"Task graphs: {counted(count, 'file')} of {kind}, with sizes {sizes}.")
    if any(UPLOADED in one["assumed"] for one in inputs.get("graphs", ())):
        notes.print(UPLOADED)
    for pipeline in inputs.get("pipelines", ()):
        notes.print(f"Pipeline: {pipeline['name']}, in {counted(len(pipeline['stages']), 'stage')}.")
    for sentence in inputs.get("idle_keys", ()):
        notes.print(sentence)


def note_ignored(facts: Mapping[str, Any], who: str = "This") -> None:
    left_out = account.ignored_keys(facts)
    if left_out:
        notes.print(f"{who} runs on the model engine, which leaves out the scenario's {left_out}.")


def new_table(first: str, *headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def print_table(table: tables.Table) -> None:
    """Half an interval goes under its figure, since a terminal is narrow."""
    shown = new_table(*table.headings)
    for column, is_numeric in zip(shown.columns, table.numeric, strict=True):
        column.justify = "right" if is_numeric else "left"
    for row in table.rows:
        cells = zip(row, table.numeric, strict=True)
        parts = [cell.partition(tables.PLUS_MINUS) if is_numeric else (cell, "", "") for cell, is_numeric in cells]
        shown.add_row(*(figure for figure, _, _ in parts))
        if any(half for _, _, half in parts):
            shown.add_row(*(half and f"±{half}" for _, _, half in parts), style="dim")
    out.print(shown, soft_wrap=False)


def print_figures(rows: tables.ByName) -> None:
    """The means of each policy, and then its delays and its classes."""
    print_table(tables.means_table(rows))
    for table in tables.delay_tables(rows):
        out.print()
        print_table(table)


def print_overload(rows: Mapping[str, Mapping[str, Any]]) -> None:
    print_sentences(f"Note: {note}" for note in account.overload(rows))


def print_arms(summary: Mapping[str, Any]) -> None:
    """Where the RVs have had different policies, those side by side."""
    if summary.get("rollouts"):
        out.print()
    print_sentences(account.rollouts(summary))
    for table in tables.arm_tables(summary):
        out.print()
        print_table(table)
        out.print(table.note)
        if summary.get("rollouts"):
            out.print("An RV counts under each policy that it has had, for those episodes.")


def print_simulation(summary: Mapping[str, Any]) -> None:
    print_figures({fleet_label(summary): summary})
    print_arms(summary)
    print_sentences(["", *account.simulation_remarks(summary)])
    print_overload({fleet_label(summary): summary})
    print_sentences(account.stopped_early(summary))


def print_tasks(tasks: Mapping[str, Mapping[str, Any]]) -> None:
    lines = []
    for name, task in tasks.items():
        places = " ".join(f"{subtask}:{row['place']}" for subtask, row in task["subtasks"].items())
        missed = ", missed" if task["missed"] else ""
        lines.append(
            f"{name}: cost {task['cost']:.4f}, {task['delay_s']:.4f} s, {task['energy_j']:.4f} J{missed}; {places}"
        )
    out.print("\n".join(lines))


def print_comparison(result: Mapping[str, Any]) -> None:
    policies = tables.cheapest_first(result)
    print_figures(policies)
    for name, summary in policies.items():
        if "policies" in summary:
            out.print(f"\nThe row {name} is a whole fleet, in which the rest have {result['others']}:")
            print_arms(summary)
    is_one_case = result.get("episodes_differ_in") == []
    has_intervals = any(own["relative_cost_ci95"] for own in policies.values())
    rated = {
        name: own
        for name, own in policies.items()
        if (has_intervals or is_one_case) and own["relative_cost"] is not None
        if name != result["reference"]
    }
    if rated:
        out.print()
        if not is_one_case:
            out.print(f"{tables.MARGIN} over {result['episodes']:,} episodes. All policies")
            out.print("played the same ones, so their ratios are known far better than that:\n")
        print_table(tables.ratio_table(result["reference"], rated))
    out.print()
    print_sentences(account.near_ties(result))
    messages = (finding["message"] for finding in result["findings"])
    print_sentences(f"Note: {note}" for note in (*messages, *account.overload_of_some(result)))


def print_sweep(rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> None:
    main, delays = tables.sweep_tables(rows, keys)
    names = len(keys) + 1
    for table in (main, delays):
        # One column of names folds better than several.
        headings, *joined = ((", ".join(row[:names]), *row[names:]) for row in (table.headings, *table.rows))
        print_table(table._replace(headings=headings, rows=tuple(joined), numeric=table.numeric[names - 1 :]))
        out.print()
    if main.note:
        out.print(main.note)
    if any(row.get("overloaded") for row in rows):
        out.print(f"Where it is overloaded, with any seed, {account.OVERLOADED}.")


def print_claims(claims: Sequence[Mapping[str, Any]]) -> None:
    print_table(tables.claim_table(claims))


def print_pipeline(facts: Mapping[str, Any]) -> None:
    table = new_table("stage", "ms", "share", "Mcycles", "takes kB", "from", "gives kB")
    total_s = sum(stage["run_s"] for stage in facts["stages"])
    for stage in facts["stages"]:
        sources = ({"input": stage["input_bytes"]} if stage["input_bytes"] else {}) | stage["after"]
        work = f"{stage['run_s'] * 1e3:.2f}", f"{stage['run_s'] / (total_s or 1):.0%}", f"{stage['cycles'] / 1e6:,.1f}"
        taken, given = (f"{size / 1e3:,.1f}" for size in (sum(sources.values()), stage["output_bytes"]))
        table.add_row(stage["id"], *work, taken, ", ".join(sources), given)
    out.print(table, soft_wrap=False)
    inputs = ", ".join(f"{name} ({TensorSpec(**spec)})" for name, spec in facts["inputs"].items())
    out.print(f"\n{facts['name']} takes {inputs}, and gives {', '.join(facts['outputs'])}.")
    whole = f", and the whole model {facts['whole_run_s'] * 1e3:.2f} ms" if "whole_run_s" in facts else ""
    out.print(f"The stages take {total_s * 1e3:.2f} ms{whole}.")
    out.print(f"On the sample, their outputs differ from the whole model's by {facts['max_abs_difference']:.2g}.")
    for sentence in facts.get("assumed", ()):
        out.print(sentence)
    out.print(f"Use it with --set {shlex.quote('tasks.pipeline=' + facts['folder'])}")


def print_load_test(result: Mapping[str, Any]) -> None:
    print_table(tables.latency_table(result))
    out.print()
    told = account.ACCOUNTS["loadtest"](result)
    print_sentences([told.finding, *told.remarks, *told.warnings])
    print_folder(result)
