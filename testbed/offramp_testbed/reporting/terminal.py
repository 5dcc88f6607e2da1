"""Prints for people: tables on standard output, and notes on standard error."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from rich import box
from rich.table import Table

from offramp.defaults import PROTOCOL
from offramp.pipelines.pipeline import TensorSpec
from offramp.progress import PlainConsole, notes
from offramp.scenario.workloads import UPLOADED
from offramp_testbed.reporting import narrative, tables
from offramp_testbed.reporting.actions import action_tables
from offramp_testbed.reporting.words import counted

out = PlainConsole()


def print_sentences(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        out.print(sentence)


def print_folder(folder: object) -> None:
    """Print where the run folder is, if there is one."""
    if folder:
        out.print(f"Run folder: {folder}")


def note_inputs(inputs: Mapping[str, Any]) -> None:
    """Note in brief what was made of the scenario's files."""
    trace = inputs.get("trace")
    if trace:
        notes.print(f"Trace: {trace['format']}, {counted(trace['vehicles'], 'vehicle')}. {' '.join(trace['assumed'])}")
    for name, link in inputs.get("links", {}).items():
        found = f"{counted(link['samples'], 'round trip')}, of {link['round_trip_ms']['p50']:g} ms at the median"
        notes.print(f"Trace of the {name} links: {found}. {' '.join(link['assumed'])}")
    for rates in inputs.get("rates", ())[:2]:
        found = f"{rates['rate_bps']['mean'] / 1e6:,.4g} Mbit/s on average, over {rates['duration_s']:,.6g} s"
        notes.print(f"Trace of the RSUs' {rates['link']}: {found}. {' '.join(rates['assumed'])}")
    for (kind, sizes), count in Counter((one["format"], one["sizes"]) for one in inputs.get("graphs", ())).items():
        notes.print(f"Task graphs: {counted(count, 'file')} of {kind}, with sizes {sizes}.")
    if any(UPLOADED in one["assumed"] for one in inputs.get("graphs", ())):
        notes.print(UPLOADED)
    for pipeline in inputs.get("pipelines", ()):
        notes.print(f"Pipeline: {pipeline['name']}, in {counted(len(pipeline['stages']), 'stage')}.")
    for sentence in inputs.get("idle_keys", ()):
        notes.print(sentence)


def note_ignored(facts: Mapping[str, Any], who: str = "This") -> None:
    """Note what the engine leaves out of the scenario, if anything."""
    left_out = narrative.ignored_keys(facts)
    if left_out:
        notes.print(f"{who} runs on the model engine, which leaves out the scenario's {left_out}.")


def note_faster_engine(facts: Mapping[str, Any], asked: str | None) -> None:
    """Tell a user who got the protocol engine by default that the model would play the network too."""
    if asked is None and facts["engine"] == PROTOCOL:
        notes.print("This ran on the protocol engine. `--engine model` is far faster, and leaves out only `faults`.")


def new_table(first: str, *headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def print_table(table: tables.Table) -> None:
    """Print a table. A margin goes under its figure, since a terminal is narrow."""
    shown = new_table(*table.headings)
    for column, is_numeric in zip(shown.columns, table.numeric, strict=True):
        column.justify = "right" if is_numeric else "left"
        column.no_wrap = is_numeric
    for row in table.rows:
        cells = zip(row, table.numeric, strict=True)
        parts = [cell.partition(tables.PLUS_MINUS) if is_numeric else (cell, "", "") for cell, is_numeric in cells]
        shown.add_row(*(figure for figure, _, _ in parts))
        if any(margin for _, _, margin in parts):
            shown.add_row(*(margin and f"±{margin}" for _, _, margin in parts), style="dim")
    out.print(shown, soft_wrap=False)


def print_means(rows: tables.ByName) -> None:
    """Print the means of each policy, and then its delays, its classes, its failures and its actions."""
    print_table(tables.means_table(rows, is_narrow=True))
    for table in (*tables.delay_tables(rows), *tables.failure_tables(rows)):
        out.print()
        print_table(table)
    for table in action_tables(rows):
        out.print()
        print_table(table)
        out.print(table.note)


def print_overload(rows: Mapping[str, Mapping[str, Any]]) -> None:
    print_sentences(f"Note: {note}" for note in narrative.overload_notes(rows))


def print_arms(summary: Mapping[str, Any]) -> None:
    """Print the rollouts, and the policies side by side if the RVs have had several."""
    if summary.get("rollouts"):
        out.print()
    print_sentences(narrative.rollouts_in_words(summary))
    for table in tables.arm_tables(summary):
        out.print()
        print_table(table)
        out.print(table.note)
        if summary.get("rollouts"):
            out.print("An RV counts under each policy that it has had, for those episodes.")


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
