import shlex
from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS
from offramp_testbed.cli import labelled, options
from offramp_testbed.cli.progress import episode_progress
from offramp_testbed.reporting import terminal
from offramp_testbed.run_kinds.comparison import ComparisonKind
from offramp_testbed.studies import comparison


def compare(
    scenario: options.Scenario = None,
    policies: labelled.Policies = None,
    share: options.Share = None,
    others: options.Others = None,
    episodes: options.Episodes = DEFAULT_COMPARED_EPISODES,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    rules: options.Rules = None,
    engine: options.Engine = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a run folder, with tables and figures.")
    ] = None,
    replays: options.Replays = DEFAULT_REPLAYS,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    sources = labelled.parse_policies(policies or comparison.SHIPPED)
    with episode_progress("comparing", episodes) as on_episode:
        result = comparison.compare(
            scenario,
            sources,
            episodes,
            seed,
            overrides=overrides or (),
            rules=rules,
            engine=engine,
            share=share,
            others=others,
            out=out,
            replays=replays,
            workers=workers,
            on_episode=on_episode,
        )
    terminal.note_inputs(result["inputs"])
    terminal.note_ignored(result)
    terminal.note_faster_engine(result, engine)
    options.print_result(result, ComparisonKind().print, as_json)
    if as_json:
        return
    name, first = next(iter(result["policies"].items()))
    worst = first["worst_task"]
    if worst and others is None:
        reference = result["reference"]
        checkpoints = [seed["checkpoint"] for seed in first.get("seeds", ())]
        at = checkpoints.index(worst["checkpoint"]) if checkpoints else 0
        source = sources[name][at] if isinstance(sources, dict) else name
        words = ["offramp", "gantt"]
        if scenario:
            words.append(str(scenario))
        words += ["--policy", source, "--policy", reference]
        words += [f"--set={item}" for item in overrides or ()]
        if rules:
            words.append(f"--rules={rules}")
        if seed:
            words.append(f"--seed={seed}")
        if engine:
            words.append(f"--engine={engine}")
        words += ["--episode", str(worst["episode"]), "--task", worst["task"]]
        terminal.out.print(f"The task on which {name} lost most to {reference}:\n  {shlex.join(words)}")
    terminal.print_folder(out)
