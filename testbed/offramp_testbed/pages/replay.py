"""A run's first episodes, as the page replays them. No code of the run's, a policy or rules, is ever loaded."""

import functools
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.defaults import PROTOCOL
from offramp.episodes import World
from offramp.model.action import ACTION_FIELDS, DEFAULT
from offramp.model.failures import FAILURES
from offramp.policies.mix import layers_in
from offramp.results import SUBTASK_FIGURES, SUBTASK_STATES, TASK_FIGURES, Row
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.runs.phases import REST_TIMES
from offramp.scenario import ResolvedScenario
from offramp.text import folder_hider
from offramp.wire.v1.base_station_pb2 import EpisodeStart, JournalEntry, SubtaskRecord, TaskRecord
from offramp_testbed.analysis.live.arms import LiveArms
from offramp_testbed.analysis.live.episode_log import MOST_EVENTS, EpisodeLog
from offramp_testbed.pages.playback import playback_since
from offramp_testbed.pages.scenery import frames, scenery
from offramp_testbed.play.live_episode import LiveEpisode
from offramp_testbed.run_kinds.registry import kind_of_run

MOST_SUBTASKS = 20_000
MOST_EPISODES = 10

_SHORTEST_FRAME_S = 0.25
_MOST_POSITIONS = 100_000
_HOP_COLUMNS = ("sender", "receiver", "start_s", "end_s")


class _Recorded(NamedTuple):
    """A task's record, with the position of each of its subtasks by id."""

    record: TaskRecord
    positions: dict[str, int]


def replay(folder: RunFolder, resolved: ResolvedScenario | None = None) -> dict[str, Any]:
    """Return the `episodes` that fit into a page. `is_cut` says that the run went on beyond them."""
    manifest = folder.manifest()
    world = World(resolved or folder.resolved(), manifest["seed"])
    has_journal = kind_of_run(folder).is_live or manifest["engine"] == PROTOCOL
    entries = Journal(folder.journal_file, JournalEntry).new_entries() if has_journal else _as_journal(folder)
    arms = LiveArms(folder, world.resolved, layers_in({"policy": ""} | manifest))
    logs: list[EpisodeLog] = []
    subtasks = 0
    is_cut = False
    for entry in entries:
        kind = entry.WhichOneof("entry")
        is_full = subtasks >= MOST_SUBTASKS or bool(logs and logs[-1].event_count >= MOST_EVENTS - 1)
        if (kind in ("started", "task") and is_full) or (kind == "started" and len(logs) == MOST_EPISODES):
            is_cut = True
            break
        if kind == "started":
            live = LiveEpisode(world, entry.started.episode)
            policies = arms.begin_episode(live.number).names
            logs.append(EpisodeLog(live, functools.partial(_twin, folder, live), policies))
        elif kind == "rollout":
            arms.rollouts.append(entry.rollout)
        elif logs:
            logs[-1].add_entry(entry)
            subtasks += len(entry.task.subtasks)
    hide_folders = folder_hider({name for log in logs for name in log.policies.values()})
    for log in logs:
        log.policies = {vehicle: hide_folders(name) for vehicle, name in log.policies.items()}
    episodes = list(map(_episode, logs))
    if "rules" in manifest:
        for episode in episodes:
            _take_recorded_costs(folder, episode)
    return {"episodes": episodes, "is_cut": is_cut}


def _take_recorded_costs(folder: RunFolder, episode: dict[str, Any]) -> None:
    """Give the tasks the costs in their rows, since only the run's own rules could work those out again."""
    finished = {one["task"]: one["figures"] for one in episode.get("finished", ())}
    rows = folder.rows(folder.tasks_file, episode["episode"], finished) if folder.tasks_file.exists() else ()
    costs = {row["task"]: row["cost"] for row in rows}
    for task, figures in finished.items():
        figures[TASK_FIGURES.index("cost")] = costs.get(task)


def _episode(log: EpisodeLog) -> dict[str, Any]:
    live = log.live
    end_s = live.last_finish_s
    frame_s = max(end_s * len(live.episode.vehicles) / _MOST_POSITIONS, _SHORTEST_FRAME_S)
    return {
        "episode": live.number,
        "end_s": end_s,
        "scenery": scenery(live, frame_s),
        "frames": frames(live.episode, range(math.ceil(end_s / frame_s) + 1), frame_s),
        **playback_since(log, 0),
    }


def _as_journal(folder: RunFolder) -> Iterator[JournalEntry]:
    """Yield a simulated run's tasks in the order in which they ended: of each episode, more than a page holds."""
    for episode, tasks in itertools.groupby(folder.rows(folder.tasks_file), lambda row: row["episode"]):
        yield JournalEntry(started=EpisodeStart(episode=episode))
        ends = ((task["release_s"] + task["delay_s"], task["task"], task["failure"]) for task in tasks)
        failures = {name: failure for _, name, failure in heapq.nsmallest(MOST_SUBTASKS + 1, ends)}
        records = _first_ended(folder.rows(folder.subtasks_file, episode, failures))
        for hop in folder.hops(episode, records):
            record, positions = records[hop["task"]]
            record.subtasks[positions[hop["subtask"]]].hops.add(**{key: hop[key] for key in _HOP_COLUMNS})
        for record, _ in records.values():
            record.failed_by = TaskRecord.Failure.values()[FAILURES.index(failures[record.task])]
            yield JournalEntry(task=record)


def _subtask_record(row: Row) -> SubtaskRecord:
    times: Row = {key: math.inf if row[key] is None else row[key] for key in (*SUBTASK_FIGURES, "link_wait_s")}
    state = SubtaskRecord.State.values()[SUBTASK_STATES.index(row["state"])]
    record = SubtaskRecord(server=row["server"], state=state, **times)
    if "fraction" in row:  # Only where the scenario has actions.
        for name in ACTION_FIELDS:
            setattr(record.settings, name, row[name] or DEFAULT)
        for name in REST_TIMES:
            setattr(record, name, math.inf if row[name] is None else row[name])
    return record


def _first_ended(subtasks: Iterable[Row]) -> dict[str, _Recorded]:
    """Return the tasks that ended first by id, enough for two pages. No more are held at any time."""
    latest_first: list[tuple[float, int, _Recorded]] = []
    held_subtasks = 0
    for at, (task, rows) in enumerate(itertools.groupby(subtasks, lambda row: row["task"])):
        record = TaskRecord(task=task)
        positions = dict[str, int]()
        for row in rows:
            positions[row["subtask"]] = len(record.subtasks)
            record.subtasks.append(_subtask_record(row))
        finish_s = max(one.finish_s for one in record.subtasks)
        heapq.heappush(latest_first, (-finish_s, -at, _Recorded(record, positions)))
        held_subtasks += len(record.subtasks)
        while held_subtasks - len(latest_first[0][2].positions) >= 2 * MOST_SUBTASKS:
            held_subtasks -= len(heapq.heappop(latest_first)[2].positions)
    return {one.record.task: one for _, _, one in sorted(latest_first, reverse=True)}


def _twin(folder: RunFolder, live: LiveEpisode) -> NDArray[np.float64] | None:
    """Return the twin's TASK_FIGURES for each of the episode's tasks, or None if it has no twin."""
    if not folder.twin_file.exists():
        return None
    figures = np.full((len(live.task_rows), len(TASK_FIGURES)), np.nan)
    for row in folder.rows(folder.twin_file, live.number, live.task_rows):
        row["failed"] = bool(row["failure"])
        figures[live.task_rows[row["task"]]] = [row[key] for key in TASK_FIGURES]
    return None if np.isnan(figures).all() else figures
