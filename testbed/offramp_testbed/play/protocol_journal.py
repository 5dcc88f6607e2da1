"""A protocol run's journal, so that its replay shows what a live run's does: estimates, round trips and outages."""

import math
from collections.abc import Iterable, Iterator

from offramp.episodes import World
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.wire.v1.base_station_pb2 import Health, JournalEntry, TaskRecord


def append_episode(folder: RunFolder, world: World, number: int, records: Iterable[TaskRecord]) -> None:
    """Add an episode of the protocol engine to the folder's journal."""
    journal = Journal(folder.journal_file, JournalEntry)
    journal.append(started={"episode": number})
    for change in _health_changes(world):
        journal.append(health=change)
    for record in records:
        journal.append(task=record)


def _health_changes(world: World) -> Iterator[Health]:
    """Yield each service's ups and downs. Faults may overlap, and it is up only while none is open."""
    open_faults = dict.fromkeys(("bs", *world.directory.wired_ids), 0)
    yield from (Health(service=name, up=True) for name in open_faults)
    faults = [one for one in world.resolved.scenario.faults if one.stop in open_faults]
    ends = [(one.until_s, True, one.stop) for one in faults if one.until_s < math.inf]
    for at_s, is_end, name in sorted([(one.at_s, False, one.stop) for one in faults] + ends):
        was_up = not open_faults[name]
        open_faults[name] += -1 if is_end else 1
        if was_up or not open_faults[name]:
            yield Health(service=name, up=is_end, at_s=at_s)
