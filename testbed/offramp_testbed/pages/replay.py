"""A run's first episodes, as the page replays them. It needs no policy, so no code of the run's is ever loaded."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.defaults import PROTOCOL
from offramp.episodes import World
from offramp.policies.mix import layers_in
from offramp.results import SUBTASK_FIGURES, TASK_FIGURES
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.scenario import ResolvedScenario
from offramp.text import folder_hider
from offramp.wire.v1.base_station_pb2 import EpisodeStart, JournalEntry, TaskRecord
from offramp_testbed.observe.arms import LiveArms
from offramp_testbed.observe.live_episode import LiveEpisode
from offramp_testbed.pages.playback import MOST_NEWS, Playback
from offramp_testbed.pages.scenery import frames, scenery

MOST_SUBTASKS = 20_000
MOST_EPISODES = 10

_SHORTEST_FRAME_S = 0.25
_MOST_POSITIONS = 100_000


def replay(folder: RunFolder, resolved: ResolvedScenario | None = None) -> dict[str, Any]:
    """`is_cut` says that the run went on beyond what the page holds."""
    manifest = folder.manifest()
    world = World(resolved or folder.resolved(), manifest["seed"])
    journal = Journal(folder.journal_file, JournalEntry)
    entries = (
        journal.new_entries()
        if manifest["mode"] == "live" or manifest.get("engine") == PROTOCOL
        else _as_journal(folder)
    )
    playbacks, subtasks, is_cut = list[Playback](), 0, False
    arms = LiveArms(folder, world.resolved, layers_in({"policy": ""} | manifest))
    for entry in entries:
        is_full = subtasks >= MOST_SUBTASKS or bool(playbacks and playbacks[-1].news_count >= MOST_NEWS - 1)
        if entry.HasField("started"):
            is_full = is_full or len(playbacks) == MOST_EPISODES
        if is_cut := is_full and (entry.HasField("started") or entry.HasField("task")):
            break
        if entry.HasField("started"):
            live = LiveEpisode(world, entry.started.episode)
            playbacks.append(
                Playback(live, functools.partial(_twin, folder, live), arms.begin_episode(live.number).names)
            )
        elif entry.HasField("rollout"):
            arms.rollouts.append(entry.rollout)
        elif playbacks:
            playbacks[-1].take_entry(entry)
            subtasks += len(entry.task.subtasks)
    hide = folder_hider({name for playback in playbacks for name in playback.policies.values()})
    for playback in playbacks:
        playback.policies = {vehicle: hide(name) for vehicle, name in playback.policies.items()}
    return {"episodes": list(map(_episode, playbacks)), "is_cut": is_cut}


def _episode(playback: Playback) -> dict[str, Any]:
    live, end_s = playback.live, playback.live.last_finish_s
    frame_s = max(end_s * len(live.episode.vehicles) / _MOST_POSITIONS, _SHORTEST_FRAME_S)
    told = {"episode": live.number, "end_s": end_s, "scenery": scenery(live, frame_s)}
    return (
        told | {"frames": frames(live.episode, range(math.ceil(end_s / frame_s) + 1), frame_s)} | playback.news_since(0)
    )


def _as_journal(folder: RunFolder) -> Iterator[JournalEntry]:
    """A simulated run's tasks, in the order in which they finished."""
    for episode, rows in folder.rows_by_episode(folder.subtasks_file):
        yield JournalEntry(started=EpisodeStart(episode=episode))
        records = []
        for task, subtasks in itertools.groupby(rows, lambda row: row["task"]):
            records.append(TaskRecord(task=task))
            for row in subtasks:
                records[-1].subtasks.add(**{key: row[key] for key in ("server", *SUBTASK_FIGURES)})
        for record in sorted(records, key=lambda record: max(one.finish_s for one in record.subtasks)):
            yield JournalEntry(task=record)


def _twin(folder: RunFolder, live: LiveEpisode) -> NDArray[np.float64] | None:
    for episode, rows in folder.rows_by_episode(folder.twin_file) if folder.twin_file.exists() else ():
        if episode == live.number:
            by_task = {row["task"]: [row[key] for key in TASK_FIGURES] for row in rows}
            unplayed = [math.nan] * len(TASK_FIGURES)  # The twin of a run that was stopped ends soon after it.
            return np.array([by_task.get(name, unplayed) for name in live.task_rows], np.float64)
    return None
