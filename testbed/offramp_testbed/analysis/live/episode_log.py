"""What has happened in a live episode, in the order in which it was heard. The dashboard and the replay show it."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from offramp.wire.v1.base_station_pb2 import Health, JournalEntry, LostTasks, Placement, TaskRecord
from offramp_testbed.play.live_episode import LiveEpisode

MOST_EVENTS = 20_000

TwinFigures = Callable[[], NDArray[np.float64] | None]
"""Gives the twin's row of TASK_FIGURES for each task, if the run has a twin."""

Event = str | Placement | TaskRecord | LostTasks | Health
"""A task's id stands for its graph, and comes before any other event of that task."""


class EpisodeLog:
    """Enters a journal's entries into the episode, and keeps the latest as events.

    `policies` has the name of each RV's policy. `event_count` also counts the events that are no longer kept.
    """

    def __init__(self, live: LiveEpisode, twin_figures: TwinFigures, policies: Mapping[str, str]) -> None:
        self.live = live
        self.twin_figures = twin_figures
        self.policies = policies
        self.event_count = 0
        self._events = deque[Event](maxlen=MOST_EVENTS)
        self._introduced = set[str]()

    def add_entry(self, entry: JournalEntry) -> None:
        match entry.WhichOneof("entry"):
            case "task":
                self.live.enter(entry.task)
                self._add_of_task(entry.task)
            case "submitted":
                self.live.submit(entry.submitted)
            case "lost":
                self.live.write_off(entry.lost.tasks)
                self._add(entry.lost)
            case "health":
                self._add(entry.health)

    def add_placements(self, placements: Iterable[Placement]) -> None:
        """Add the subtasks under way that RVs have told of, except any that this episode does not know."""
        for placement in placements:
            if placement.task in self.live.task_rows and placement.subtask.server in self.live.world.directory.places:
                self._add_of_task(placement)

    def events_since(self, count: int) -> Iterator[Event]:
        """Return the events after the first `count`, as far as they are still kept."""
        dropped = self.event_count - len(self._events)
        return itertools.islice(self._events, max(count - dropped, 0), None)

    def _add_of_task(self, event: Placement | TaskRecord) -> None:
        if event.task not in self._introduced:
            self._introduced.add(event.task)
            self._add(event.task)
        self._add(event)

    def _add(self, event: Event) -> None:
        self._events.append(event)
        self.event_count += 1
