import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from offramp.defaults import DEFAULT_POLICY, DEFAULT_REPLAYS
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.model.mobility import period_at
from offramp.policies import check_script
from offramp.runs.folder import RunFolder
from offramp.runs.rows import RowMaker
from offramp.scenario import ResolvedScenario, load_scenario
from offramp_testbed.cli import options
from offramp_testbed.figures.gantt import draw_gantt
from offramp_testbed.figures.lanes import Row, Schedule
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.reporting.computers import Cores, cores_by_id
from offramp_testbed.reporting.terminal import label, note_ignored
from offramp_testbed.studies.comparison import load_side_by_side
from offramp_testbed.studies.engines import engine_facts, engine_for, play

_LEGIBLE_TASKS = 40


def gantt(
    source: Annotated[
        Path | None, typer.Argument(metavar="[SCENARIO|DIR]", help="A scenario to play, or a run folder to draw from.")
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
    episode: Annotated[int, typer.Option(min=0, max=10**9, metavar="N")] = 0,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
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
        complete_from_journal(folder := RunFolder(source))
        manifest, rows, slot_s = folder.manifest(), folder.read_rows(episode), folder.slot_s()
        schedules = {f"{manifest.get('policy')}, {manifest['mode']}": Schedule(*rows, _cores_in(folder, episode))}
    else:
        resolved = load_scenario(source, overrides or ())
        schedules = _play(resolved, policies or [DEFAULT_POLICY], seed, episode, replays, engine)
        slot_s = resolved.scenario.slot_s
    tasks = next(iter(schedules.values())).tasks
    if task:
        what, keeps = f"task {task}", lambda row: row["task"] == task
    elif slot is not None:
        what, keeps = _in_slot(slot, slot_s)
    elif from_s is None and until_s is None:
        what, keeps = _first_few(tasks, slot_s)
    else:
        what, keeps = _released(from_s or 0.0, math.inf if until_s is None else until_s)
    chosen = {name: schedule.only(keeps) for name, schedule in schedules.items()}
    if not all(schedule.tasks for schedule in chosen.values()):
        ids = [row["task"] for row in tasks]
        known = f"its tasks are {', '.join(ids[:3])}, …" if ids else "it has no finished task at all"
        raise InputError(f"episode {episode} has nothing to draw for {what}; {known}")
    draw_gantt(chosen, f"{what} of episode {episode}", out)
    print(f"Wrote {out}.")


def _in_slot(slot: int, slot_s: float) -> tuple[str, Callable[[Row], bool]]:
    return f"slot {slot}", lambda row: period_at(row["release_s"], slot_s) == slot


def _released(from_s: float, until_s: float) -> tuple[str, Callable[[Row], bool]]:
    end = f"{until_s:.4g} s" if until_s < math.inf else "the end"
    return f"{from_s:.4g} s to {end}", lambda row: from_s <= row["release_s"] < until_s


def _first_few(tasks: Sequence[Row], slot_s: float) -> tuple[str, Callable[[Row], bool]]:
    """The first slot that has tasks or, where RVs release many in a slot, as much of it as can be read."""
    slot = min((period_at(row["release_s"], slot_s) for row in tasks), default=0)
    what, keeps = _in_slot(slot, slot_s)
    tasks = sorted(filter(keeps, tasks), key=lambda row: row["release_s"])
    most = max(_LEGIBLE_TASKS, len({row["vehicle"] for row in tasks}))
    if len(tasks) > most and tasks[most]["release_s"] > tasks[0]["release_s"]:
        return _released(slot * slot_s, tasks[most]["release_s"])
    return what, keeps


def _cores_in(folder: RunFolder, episode: int) -> dict[str, Cores]:
    with contextlib.suppress(InputError):  # Such as a trace that has moved. The rows still stand.
        world = World(folder.resolved(), folder.manifest().get("seed", 0))
        return cores_by_id(world, episode_at(world.draw([episode]), 0))
    return {}


def _play(
    resolved: ResolvedScenario, policies: list[str], seed: int, episode: int, replays: int, engine: str | None
) -> dict[str, Schedule]:
    schedules = {}
    for name, policy in load_side_by_side(policies, replays).items():
        check_script(policy.name, resolved)
        outcome = next(play(World(resolved, seed), policy, [episode], engine))
        used = engine_for(resolved, engine, policy)
        note_ignored(engine_facts(resolved, used))
        cores = cores_by_id(outcome.world, outcome.episode)
        schedules[label(name) + ", model engine" * (used != engine_for(resolved, engine))] = Schedule(
            *RowMaker(outcome.world).rows(outcome), cores
        )
    return schedules
