"""An episode's schedules, played or from a run folder, and the part of them that a Gantt chart shows."""

import contextlib
import functools
import heapq
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Set
from typing import NamedTuple

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.model.mobility import period_at
from offramp.policies import check_script
from offramp.results import Outcome
from offramp.runs.columns import as_dictionaries, as_list
from offramp.runs.folder import RunFolder
from offramp.runs.rows import RowMaker
from offramp.scenario import ResolvedScenario
from offramp_testbed.analysis.computers import Cores, cores_by_id
from offramp_testbed.figures.lanes import Row, Schedule
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.play.engines import engine_facts, engine_for, play
from offramp_testbed.reporting.terminal import label, note_ignored
from offramp_testbed.studies.comparison import load_side_by_side

MAX_SUBTASKS_DRAWN = 5_000

_LEGIBLE_TASKS = 40
_IDS_TOLD = 3

Choice = tuple[str, Callable[[Row], bool]]
"""Some tasks in words, and the test for them."""


class Source(NamedTuple):
    """An episode under one policy. It may have millions of rows, so they are made as they are read.

    `subtasks` gives those of the tasks with some ids.
    """

    name: str
    tasks: Callable[[], Iterator[Row]]
    subtasks: Callable[[Set[str]], Iterator[Row]]
    cores: dict[str, Cores]


def source_of_run(folder: RunFolder, episode: int) -> Source:
    complete_from_journal(folder)
    manifest = folder.manifest()
    if manifest.get("mode") not in ("live", "simulated"):
        raise InputError(f"{folder.path} has no subtasks; give a folder of `simulate` or `up`")
    return Source(
        name=f"{manifest.get('policy')}, {manifest['mode']}",
        tasks=functools.partial(folder.rows, folder.tasks_file, episode),
        subtasks=functools.partial(folder.rows, folder.subtasks_file, episode),
        cores=_cores_in(folder, episode),
    )


def _cores_in(folder: RunFolder, episode: int) -> dict[str, Cores]:
    with contextlib.suppress(InputError):  # Such as a trace that has moved. The rows still stand.
        world = World(folder.resolved(), folder.manifest().get("seed", 0))
        return cores_by_id(world, episode_at(world.draw([episode]), 0))
    return {}


def played_sources(
    resolved: ResolvedScenario, policies: list[str], seed: int, episode: int, replays: int, engine: str | None
) -> Iterator[Source]:
    """Play the episode under each policy in turn, as the sources are asked for."""
    for name, policy in load_side_by_side(policies, replays).items():
        check_script(policy.name, resolved)
        used = engine_for(resolved, engine, policy)
        note_ignored(engine_facts(resolved, used))
        title = label(name) + ", model engine" * (used != engine_for(resolved, engine))
        yield _source_of_outcome(title, next(play(World(resolved, seed), policy, [episode], engine)))


def _source_of_outcome(name: str, outcome: Outcome) -> Source:
    maker = RowMaker(outcome.world)

    def tasks() -> Iterator[Row]:
        for piece in maker.pieces(outcome):
            yield from as_dictionaries(piece.tasks)

    def subtasks(ids: Set[str]) -> Iterator[Row]:
        for piece in maker.pieces(outcome):
            if not ids.isdisjoint(as_list(piece.tasks["task"])):
                yield from (row for row in as_dictionaries(piece.subtasks) if row["task"] in ids)

    return Source(name, tasks, subtasks, cores_by_id(outcome.world, outcome.episode))


def part_of(
    sources: Iterable[Source], choice: Choice | None, episode: int, slot_s: float
) -> tuple[dict[str, Schedule], str]:
    """Return the chosen tasks' schedule from each source, and a title. With no choice, they are the first few tasks."""
    schedules = {}
    room = MAX_SUBTASKS_DRAWN
    for source in sources:
        choice = choice or _first_few(source.tasks(), slot_s)
        schedules[source.name] = _chosen(source, choice, episode, room)
        room -= len(schedules[source.name].subtasks)
        del source  # Its episode's memory is free before the next is played.
    assert choice, "there is a source"
    return schedules, f"{choice[0]} of episode {episode}"


def _chosen(source: Source, choice: Choice, episode: int, most_subtasks: int) -> Schedule:
    what, keeps = choice
    tasks = _at_most(most_subtasks, filter(keeps, source.tasks()), what)
    if not tasks:
        ids = [row["task"] for row in itertools.islice(source.tasks(), _IDS_TOLD)]
        known = f"its tasks are {', '.join(ids)}, …" if ids else "it has no finished task at all"
        raise InputError(f"episode {episode} has nothing to draw for {what}; {known}")
    subtasks = _at_most(most_subtasks, source.subtasks({task["task"] for task in tasks}), what)
    return Schedule(tasks, subtasks, source.cores)


def _at_most(count: int, rows: Iterable[Row], what: str) -> list[Row]:
    kept = list(itertools.islice(rows, count + 1))
    if len(kept) > count:
        raise InputError(
            f"a chart holds {MAX_SUBTASKS_DRAWN:,} subtasks, and {what} has more; "
            "draw one --task, or a shorter time with --from and --until"
        )
    return kept


def one_task(task: str) -> Choice:
    return f"task {task}", lambda row: row["task"] == task


def in_slot(slot: int, slot_s: float) -> Choice:
    return f"slot {slot}", lambda row: period_at(row["release_s"], slot_s) == slot


def released(from_s: float, until_s: float) -> Choice:
    end = f"{until_s:.4g} s" if until_s < math.inf else "the end"
    return f"{from_s:.4g} s to {end}", lambda row: from_s <= row["release_s"] < until_s


def _first_few(every_task: Iterable[Row], slot_s: float) -> Choice:
    """Choose the first slot that has tasks or, where RVs release many in a slot, as much of it as can be read."""
    earliest = heapq.nsmallest(MAX_SUBTASKS_DRAWN + 1, every_task, key=lambda row: row["release_s"])
    slot = period_at(earliest[0]["release_s"], slot_s) if earliest else 0
    what, keeps = in_slot(slot, slot_s)
    tasks = list(filter(keeps, earliest))
    most = max(_LEGIBLE_TASKS, len({row["vehicle"] for row in tasks}))
    if len(tasks) > most and tasks[most]["release_s"] > tasks[0]["release_s"]:
        return released(slot * slot_s, tasks[most]["release_s"])
    return what, keeps
