"""What has happened in an episode, kept as it came and put into the page's terms only when a page asks."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.cost import cost
from offramp.model.episode import NOBODY
from offramp.model.kinds import KINDS
from offramp.model.mobility import period_at
from offramp.runs.phases import phases
from offramp.wire.v1.base_station_pb2 import Health, JournalEntry, LostTasks, Placement, SubtaskRecord, TaskRecord
from offramp_testbed.play.live_episode import LiveEpisode, figures_of

MOST_NEWS = 20_000
_DIGITS = 6

Twin = Callable[[], NDArray[np.float64] | None]
"""The twin's row of TASK_FIGURES for each task, if the run has a twin."""

# A task's id stands for its graph, and comes before any other news of it.
News = str | Placement | TaskRecord | LostTasks | Health


class Playback:
    """`policies` has the name of each RV's."""

    def __init__(self, live: LiveEpisode, twin: Twin, policies: Mapping[str, str]) -> None:
        self.live = live
        self._twin = twin
        self.policies = policies
        self.news_count = 0
        self._news = deque[News](maxlen=MOST_NEWS)
        self._mentioned = set[str]()

    def take_entry(self, entry: JournalEntry) -> None:
        kind = entry.WhichOneof("entry")
        if kind == "task":
            self.live.enter(entry.task)
            self._add_about(entry.task)
        elif kind == "submitted":
            self.live.submit(entry.submitted)
        elif kind in ("lost", "health"):
            self.live.write_off(entry.lost.tasks)
            self._add(getattr(entry, kind))

    def take_placements(self, placements: Iterable[Placement]) -> None:
        for placement in placements:
            if placement.task in self.live.task_rows and placement.subtask.server in self.live.world.directory.places:
                self._add_about(placement)

    def _add_about(self, news: Placement | TaskRecord) -> None:
        if news.task not in self._mentioned:
            self._mentioned.add(news.task)
            self._add(news.task)
        self._add(news)

    def _add(self, news: News) -> None:
        self._news.append(news)
        self.news_count += 1

    def news_since(self, count: int) -> dict[str, Any]:
        outcome = self.live.outcome()
        has_network = bool(self.live.world.resolved.scenario.network)
        told = defaultdict[str, list[Any]](list)
        figures = outcome.figures()
        twin = self._twin()
        for news in itertools.islice(self._news, max(len(self._news) - (self.news_count - count), 0), None):
            match news:
                case str():
                    told["tasks"].append(self._task(news))
                case Placement():
                    told["placements"].append([news.task, news.position, self._subtask(news.subtask)])
                case TaskRecord():
                    row = self.live.task_rows[news.task]
                    told["finished"].append(
                        {
                            "task": news.task,
                            "subtasks": list(map(self._subtask, news.subtasks)),
                            "figures": _numbers(figures[row].tolist()),
                            "twin": None if twin is None else _numbers(twin[row].tolist()),
                            "latencies_ms": _numbers(news.decision_latency_ms),
                            "round_trips_ms": _numbers(1000 * one.round_trip_s for one in news.subtasks if has_network),
                            **({"refusals": dict(news.refusals)} if news.refusals else {}),
                            **({"fallbacks": news.fallbacks} if news.fallbacks else {}),
                        }
                    )
                case LostTasks():
                    told["lost"] += news.tasks
                    told["lost_tasks"] += [self._slot_and_class(self.live.task_rows[task]) for task in news.tasks]
                case Health():
                    told["health"].append({"service": news.service, "up": news.up, "at_s": news.at_s})
        unfinished, overdue = self.live.unfinished(outcome, self.live.last_finish_s)
        overdue_tasks = list(map(self._slot_and_class, np.flatnonzero(overdue).tolist()))
        return {**told, "unfinished": int(unfinished.sum()), "overdue_tasks": overdue_tasks}

    def _slot_and_class(self, row: int) -> dict[str, Any]:
        world = self.live.world
        task = self.live.tasks[row]
        name = "" if task.task_class == NOBODY else world.class_names[task.task_class]
        whose = {"vehicle": task.vehicle, "policy": self.policies[world.resolved.vehicle_ids[task.vehicle]]}
        release_s = max(task.release_s, 0.0)  # A user's task may have waited for its episode to begin.
        return {"slot": period_at(release_s, world.resolved.scenario.slot_s), "class": name, **whose}

    def _task(self, name: str) -> dict[str, Any]:
        world = self.live.world
        episode = self.live.episode
        task = self.live.tasks[self.live.task_rows[name]]
        parts = episode.subtasks[task.first_subtask : task.first_subtask + task.subtask_count]
        spans = zip(parts["first_edge"].tolist(), parts["edge_count"].tolist(), strict=True)
        return {
            "id": name,
            **self._slot_and_class(self.live.task_rows[name]),
            "priority": task.priority,
            "release_s": task.release_s,
            "deadline_s": task.deadline_s,
            "names": [world.subtask_id(task, position) for position in range(task.subtask_count)],
            "successors": [episode.edges["successor"][first : first + count].tolist() for first, count in spans],
            "order": parts["topological"].tolist(),
        }

    def _subtask(self, record: SubtaskRecord) -> dict[str, Any]:
        kind = KINDS[self.live.world.directory.places[record.server][0]].name
        ends_s = [[name, *_numbers([to_s])] for name, _, to_s in phases(figures_of(record) | {"kind": kind})]
        constants = self.live.episode.constants
        estimates = [
            [one.server, *_numbers([cost(constants, one.delay_s, one.energy_j), one.delay_s, one.energy_j])]
            for one in record.promises
        ]
        return {
            "server": record.server,
            "decided_s": round(record.decided_s, _DIGITS),
            "phases": ends_s,
            "promises": estimates,
            "round_trip_s": _numbers([record.round_trip_s])[0],
        }


def _numbers(values: Iterable[float]) -> list[float | None]:
    """JSON has no infinity."""
    return [round(float(value), _DIGITS) if math.isfinite(value) else None for value in values]
