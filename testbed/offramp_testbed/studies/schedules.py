"""An episode's schedules, played or from a run folder, and the part of them that a Gantt chart shows."""

import contextlib
import math
from collections.abc import Callable, Sequence

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.model.mobility import period_at
from offramp.policies import check_script
from offramp.runs.folder import RunFolder
from offramp.runs.rows import RowMaker
from offramp.scenario import ResolvedScenario
from offramp_testbed.figures.lanes import Row, Schedule
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.reporting.computers import Cores, cores_by_id
from offramp_testbed.reporting.terminal import label, note_ignored
from offramp_testbed.studies.comparison import load_side_by_side
from offramp_testbed.studies.engines import engine_facts, engine_for, play

_LEGIBLE_TASKS = 40

Schedules = dict[str, Schedule]
Choice = tuple[str, Callable[[Row], bool]]
"""Some tasks in words, and the test for them."""


def schedules_of_run(folder: RunFolder, episode: int) -> Schedules:
    complete_from_journal(folder)
    manifest, rows = folder.manifest(), folder.read_rows(episode)
    return {f"{manifest.get('policy')}, {manifest['mode']}": Schedule(*rows, _cores_in(folder, episode))}


def _cores_in(folder: RunFolder, episode: int) -> dict[str, Cores]:
    with contextlib.suppress(InputError):  # Such as a trace that has moved. The rows still stand.
        world = World(folder.resolved(), folder.manifest().get("seed", 0))
        return cores_by_id(world, episode_at(world.draw([episode]), 0))
    return {}


def played_schedules(
    resolved: ResolvedScenario, policies: list[str], seed: int, episode: int, replays: int, engine: str | None
) -> Schedules:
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


def part_of(schedules: Schedules, choice: Choice | None, episode: int, slot_s: float) -> tuple[Schedules, str]:
    """With its title. With no choice, it is the first few tasks."""
    tasks = next(iter(schedules.values())).tasks
    what, keeps = choice or _first_few(tasks, slot_s)
    chosen = {name: schedule.only(keeps) for name, schedule in schedules.items()}
    if not all(schedule.tasks for schedule in chosen.values()):
        ids = [row["task"] for row in tasks]
        known = f"its tasks are {', '.join(ids[:3])}, …" if ids else "it has no finished task at all"
        raise InputError(f"episode {episode} has nothing to draw for {what}; {known}")
    return chosen, f"{what} of episode {episode}"


def one_task(task: str) -> Choice:
    return f"task {task}", lambda row: row["task"] == task


def in_slot(slot: int, slot_s: float) -> Choice:
    return f"slot {slot}", lambda row: period_at(row["release_s"], slot_s) == slot


def released(from_s: float, until_s: float) -> Choice:
    end = f"{until_s:.4g} s" if until_s < math.inf else "the end"
    return f"{from_s:.4g} s to {end}", lambda row: from_s <= row["release_s"] < until_s


def _first_few(tasks: Sequence[Row], slot_s: float) -> Choice:
    """The first slot that has tasks or, where RVs release many in a slot, as much of it as can be read."""
    slot = min((period_at(row["release_s"], slot_s) for row in tasks), default=0)
    what, keeps = in_slot(slot, slot_s)
    tasks = sorted(filter(keeps, tasks), key=lambda row: row["release_s"])
    most = max(_LEGIBLE_TASKS, len({row["vehicle"] for row in tasks}))
    if len(tasks) > most and tasks[most]["release_s"] > tasks[0]["release_s"]:
        return released(slot * slot_s, tasks[most]["release_s"])
    return what, keeps
