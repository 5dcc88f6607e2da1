"""An episode's schedules, played or from a run folder, and the part of them that a Gantt chart shows."""

import contextlib
import copy
import functools
import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.model.episode import Episode
from offramp.model.mobility import period_at
from offramp.results import Outcome, Row
from offramp.runs.columns import as_dictionaries, as_list
from offramp.runs.folder import RunFolder
from offramp.runs.phases import Phase, hop_phase
from offramp.runs.rows import RowMaker
from offramp_testbed.analysis.computers import Cores, cores_by_id
from offramp_testbed.analysis.coverage import Span, uncovered_spans

MAX_SUBTASKS_DRAWN = 5_000

_LEGIBLE_TASKS = 40
_IDS_SHOWN = 3

Choice = tuple[str, Callable[[Row], bool]]
"""Some tasks in words, and the test for them."""


Uncovered = Callable[[str, float, float], list[Span]]


def _always_covered(vehicle: str, from_s: float, to_s: float) -> list[Span]:
    return []


@dataclass(frozen=True)
class Schedule:
    """Rows of tasks.csv and subtasks.csv, and the servers' cores where they are known. Subtasks have their `hops`.

    `uncovered` gives the parts of a time in which no RSU covers the RV with that id.
    """

    tasks: Sequence[Mapping[str, Any]]
    subtasks: Sequence[Mapping[str, Any]]
    cores: Mapping[str, Cores] = field(default_factory=dict)
    uncovered: Uncovered = _always_covered


class Source(NamedTuple):
    """An episode under one policy. It may have millions of rows, so they are made as they are read.

    `subtasks` and `hops` give those of the tasks with some ids.
    """

    name: str
    tasks: Callable[[], Iterator[Row]]
    subtasks: Callable[[Set[str]], Iterator[Row]]
    hops: Callable[[Set[str]], Iterator[Row]]
    cores: dict[str, Cores]
    uncovered: Uncovered


def source_of_run(folder: RunFolder, episode: int) -> Source:
    """Return an episode from the folder of a run on the road."""
    manifest = folder.manifest()
    cores, uncovered = _setting_in(folder, episode)
    return Source(
        name=f"{manifest.get('policy')}, {manifest['mode']}",
        tasks=functools.partial(folder.rows, folder.tasks_file, episode),
        subtasks=functools.partial(folder.rows, folder.subtasks_file, episode),
        hops=functools.partial(folder.hops, episode),
        cores=cores,
        uncovered=uncovered,
    )


def _setting_in(folder: RunFolder, episode: int) -> tuple[dict[str, Cores], Uncovered]:
    with contextlib.suppress(InputError):  # Such as a trace that has moved. The rows still stand.
        world = World(folder.resolved(), folder.manifest().get("seed", 0))
        return _setting_of(world, episode_at(world.draw([episode]), 0))
    return {}, _always_covered


def _setting_of(world: World, episode: Episode) -> tuple[dict[str, Cores], Uncovered]:
    """Return the servers' cores and the RVs' coverage. They keep none of the episode's tasks in memory."""
    rows = world.resolved.request_ids
    of_tasks = {
        name: getattr(episode, name)[:0].copy() for name in ("tasks", "subtasks", "edges", "flows", "attributes")
    }
    road = episode._replace(rsus=copy.copy(episode.rsus), vehicles=copy.copy(episode.vehicles), **of_tasks)
    return cores_by_id(world, episode), lambda vehicle, from_s, to_s: uncovered_spans(road, rows[vehicle], from_s, to_s)


def source_of_outcome(name: str, outcome: Outcome) -> Source:
    """Return an episode that has just been played."""
    maker = RowMaker(outcome.world)

    def tasks() -> Iterator[Row]:
        for piece in maker.pieces(outcome):
            yield from as_dictionaries(piece.tasks)

    def rows(table: str, ids: Set[str]) -> Iterator[Row]:
        for piece in maker.pieces(outcome):
            if not ids.isdisjoint(as_list(piece.tasks["task"])):
                yield from (row for row in as_dictionaries(getattr(piece, table)) if row["task"] in ids)

    cores, uncovered = _setting_of(outcome.world, outcome.episode)
    return Source(name, tasks, functools.partial(rows, "subtasks"), functools.partial(rows, "hops"), cores, uncovered)


def part_of(
    sources: Iterable[Source], choice: Choice | None, episode: int, slot_s: float
) -> tuple[dict[str, Schedule], str]:
    """Return the chosen tasks' schedule from each source, and a title. With no choice, they are the first few tasks."""
    schedules = {}
    subtasks_left = MAX_SUBTASKS_DRAWN
    for source in sources:
        choice = choice or _first_few(source.tasks(), slot_s)
        schedules[source.name] = _chosen(source, choice, episode, subtasks_left)
        subtasks_left -= len(schedules[source.name].subtasks)
        del source  # Its episode's memory is free before the next is played.
    assert choice, "there is a source"
    return schedules, f"{choice[0]} of episode {episode}"


def _chosen(source: Source, choice: Choice, episode: int, most_subtasks: int) -> Schedule:
    what, keeps = choice
    tasks = _at_most(most_subtasks, filter(keeps, source.tasks()), what)
    if not tasks:
        ids = [row["task"] for row in itertools.islice(source.tasks(), _IDS_SHOWN)]
        known = f"its tasks are {', '.join(ids)}, …" if ids else "it has no task on record at all"
        raise InputError(f"episode {episode} has nothing to draw for {what}; {known}")
    vehicles = {task["task"]: task["vehicle"] for task in tasks}
    subtasks = _at_most(most_subtasks, source.subtasks(vehicles.keys()), what)
    hops = defaultdict[tuple[str, str], list[Phase]](list)
    for hop in source.hops(vehicles.keys()):
        is_to_rv = hop["receiver"] == vehicles[hop["task"]]
        hops[hop["task"], hop["subtask"]].append(hop_phase(is_to_rv, hop["start_s"], hop["end_s"]))
    subtasks = [row | {"hops": hops[row["task"], row["subtask"]]} for row in subtasks]
    return Schedule(tasks, subtasks, source.cores, source.uncovered)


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
