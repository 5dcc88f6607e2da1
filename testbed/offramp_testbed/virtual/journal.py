"""A protocol run's journal, so that its replay shows what a live run's does: promises, round trips and outages."""

import math
from collections.abc import Iterable

from offramp.episodes import World
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.wire.v1.base_station_pb2 import Health, JournalEntry, TaskRecord


def append_episode(folder: RunFolder, world: World, number: int, records: Iterable[TaskRecord]) -> None:
    journal, services = Journal(folder.journal_file, JournalEntry), ["bs", *world.directory.wired_ids]
    changes = [(0.0, name, True) for name in services]
    for fault in (one for one in world.resolved.scenario.faults if one.stop in services):
        back_s = math.inf if fault.for_s is None else fault.at_s + fault.for_s
        changes += [(fault.at_s, fault.stop, False), (back_s, fault.stop, True)]
    journal.append(started={"episode": number})
    for at_s, name, is_up in sorted(changes, key=lambda change: change[0]):
        if at_s < math.inf:
            journal.append(health=Health(service=name, up=is_up, at_s=at_s))
    for record in records:
        journal.append(task=record)
