import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_POLICY, DEFAULT_REPLAYS
from offramp.episodes import World
from offramp.errors import InputError
from offramp.policies import check_scripts
from offramp.rules import load_rules
from offramp.runs.folder import RunFolder
from offramp.runs.study import load_study
from offramp.scenario import ResolvedScenario
from offramp_testbed.analysis import schedules
from offramp_testbed.cli import options
from offramp_testbed.figures.gantt import draw_gantt
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.play.engines import engine_facts, engine_for, play
from offramp_testbed.play.policies import load_side_by_side
from offramp_testbed.reporting import terminal
from offramp_testbed.reporting.words import label
from offramp_testbed.run_kinds.registry import kind_of_run


def gantt(
    source: Annotated[
        Path | None, typer.Argument(metavar="SCENARIO|DIR", help="A scenario to play, or a run folder to draw from.")
    ] = None,
    policies: options.Policies = None,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Draw this task, such as t3-rv-0.")] = None,
    slot: Annotated[int | None, typer.Option(min=0, metavar="N", help="Draw this slot's tasks.")] = None,
    from_s: Annotated[
        float | None, typer.Option("--from", min=0, metavar="S", help="Draw the tasks released from this time on.")
    ] = None,
    until_s: Annotated[
        float | None, typer.Option("--until", min=0, metavar="S", help="Draw the tasks released before this time.")
    ] = None,
    episode: Annotated[int, typer.Option(min=0, max=10**9, metavar="N", help="Draw from this episode.")] = 0,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    rules: options.Rules = None,
    engine: options.Engine = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file.")] = Path("gantt.png"),
    force: options.Force = False,
    replays: options.Replays = DEFAULT_REPLAYS,
) -> None:
    has_times = from_s is not None or until_s is not None
    if sum((bool(task), slot is not None, has_times)) > 1:
        raise InputError("give only one of --task, --slot, and --from with --until")
    options.check_new_file(out, options.PICTURES, force=force)
    if source and source.is_dir():
        if policies or overrides or seed or engine:
            raise InputError("a run folder has its own policy, scenario, engine and seed; leave them out")
        folder = RunFolder(source)
        complete_from_journal(folder, load_rules(rules))
        if not kind_of_run(folder).has_road:
            raise InputError(f"{folder.path} has no subtasks; give a folder of `simulate` or `up`")
        sources = iter([schedules.source_of_run(folder, episode)])
        slot_s = folder.slot_s()
    else:
        resolved = load_study(source, overrides or (), rules)
        sources = played_sources(resolved, policies or [DEFAULT_POLICY], seed, episode, replays, engine)
        slot_s = resolved.scenario.slot_s
    choice = None
    if task:
        choice = schedules.one_task(task)
    elif slot is not None:
        choice = schedules.in_slot(slot, slot_s)
    elif has_times:
        choice = schedules.released(from_s or 0.0, math.inf if until_s is None else until_s)
    draw_gantt(*schedules.part_of(sources, choice, episode, slot_s), out)
    print(f"Wrote {out}.")


def played_sources(
    resolved: ResolvedScenario, policies: list[str], seed: int, episode: int, replays: int, engine: str | None
) -> Iterator[schedules.Source]:
    """Play the episode under one policy after another, as the sources are asked for."""
    for name, (policy,) in load_side_by_side(policies, replays).items():
        check_scripts(policy, resolved)
        used_engine = engine_for(resolved, engine, policy)
        terminal.note_ignored(engine_facts(resolved, used_engine))
        title = label(name)
        if used_engine != engine_for(resolved, engine):
            title += ", model engine"
        outcomes = play(World(resolved, seed), policy, [episode], engine, logs_hops=True)
        yield schedules.source_of_outcome(title, next(outcomes))
        del outcomes  # Its episode's memory is free before the next is played.
