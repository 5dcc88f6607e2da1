from typing import Annotated

import typer

from offramp.defaults import DEFAULT_SUITE_EPISODES
from offramp.progress import progress_bar
from offramp.scenario.shipped import SUITE_VERSION, suite_listing
from offramp_testbed.cli import labelled, options
from offramp_testbed.reporting import terminal
from offramp_testbed.run_kinds.suite import SuiteKind, print_listing
from offramp_testbed.studies import suite as study


def suite(
    policies: labelled.Policies = None,
    episodes: options.Episodes = DEFAULT_SUITE_EPISODES,
    seed: options.Seed = 0,
    rules: options.Rules = None,
    out: options.StudyFolder = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
    lists: Annotated[bool, typer.Option("--list", help="Name the scenarios and their files, and play none.")] = False,
) -> None:
    options.refuse_both(list=lists, policy=policies)
    options.refuse_both(list=lists, out=out)
    if lists:
        options.print_result({"suite_version": SUITE_VERSION, "scenarios": suite_listing()}, print_listing, as_json)
        return
    with progress_bar() as bar:
        row = bar.add_task("playing the suite", total=100)
        result = study.suite(
            labelled.parse_policies(policies or study.SHIPPED),
            episodes,
            seed,
            rules=rules,
            out=out,
            workers=workers,
            on_progress=lambda share: bar.advance(row, 100 * share),
        )
    options.print_result(result, SuiteKind().print, as_json)
    if not as_json:
        terminal.print_folder(out)
