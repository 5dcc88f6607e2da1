"""Lays out a Gantt chart: which subtask goes into which lane, under which heading."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from offramp.model.kinds import KINDS, KINDS_BY_NAME, LOCAL
from offramp.runs.phases import Phase, phases, rest_phases
from offramp_testbed.analysis.computers import Cores
from offramp_testbed.analysis.schedules import Schedule
from offramp_testbed.reporting.actions import amount_in_words, rest_in_words, settings_in_words
from offramp_testbed.reporting.words import counted

_FULL_LANES = 6
_THIN_LANE = 0.2
_LONGEST_NAME = 30
_SHARING = {"shared": "sharing", "reserved": "shares of"}

Row = Mapping[str, Any]


class Bar(NamedTuple):
    """A subtask, or one part of a split. `settings` is what its action set, and `brief` may stand for `text`."""

    task: str
    kind: str
    text: str
    phases: list[Phase]
    settings: str = ""
    brief: str = ""


class Group(NamedTuple):
    """Some lanes under one heading. It marks the releases, the missed deadlines and the failures of its `tasks`.

    It shows when no RSU covers its `vehicle`, if it has one. Its `note` stands to its right.
    """

    heading: str
    lanes: list[list[Bar]]
    tasks: Sequence[Row] = ()
    vehicle: str = ""
    note: str = ""

    @property
    def height(self) -> float:
        """Its height in full lanes. Many lanes are drawn thinner."""
        return min(len(self.lanes), _FULL_LANES + _THIN_LANE * (len(self.lanes) - _FULL_LANES))


def groups_of(schedule: Schedule) -> list[Group]:
    """Return the chart's groups: one for each subtask of a single task, or else for each RV's class and each server."""
    rows = sorted(schedule.subtasks, key=lambda row: math.inf if row["state"] == "skipped" else row["decided_s"])
    if len(schedule.tasks) == 1:
        return [group for row in rows for group in _subtask_groups(row, schedule.tasks[0]["vehicle"])]
    owners = {task["task"]: (task["vehicle"], task["class"]) for task in schedule.tasks}
    tasks = defaultdict(list)
    by_owner = defaultdict[tuple[str, str], list[Bar]](list)
    by_server = defaultdict(list)
    for task in schedule.tasks:
        tasks[owners[task["task"]]].append(task)
    for row in rows:
        bar, *rest = _bars_of(row)
        owner = owners[row["task"]]
        by_owner[owner] += [bar, *rest]
        if row["server"]:
            computing = [phase for phase in bar.phases if phase.name == "computing"]
            server = list(KINDS_BY_NAME).index(row["kind"]), row["server"]
            by_server[server].append(Bar(row["task"], row["kind"], _name_of(owner), computing))
    vehicles = {name: at for at, name in enumerate(dict.fromkeys(vehicle for vehicle, _ in tasks))}
    in_order = sorted(tasks, key=lambda owner: (vehicles[owner[0]], owner[1]))
    return [
        *(Group(_name_of(owner), _in_lanes(by_owner[owner]), tasks[owner], owner[0]) for owner in in_order),
        *(_server_group(name, bars, schedule.cores.get(name)) for (_, name), bars in sorted(by_server.items())),
    ]


def _bars_of(subtask: Row) -> list[Bar]:
    """Return a subtask's bar, and if it was split, one for its rest."""
    task = subtask["task"]
    bar = Bar(task, subtask["kind"], subtask["server"], phases(subtask), settings_in_words(subtask))
    if not subtask.get("fraction"):
        return [bar]
    fraction = amount_in_words("fraction", subtask["fraction"])
    away = bar._replace(text=f"{fraction} on {bar.text}", brief=fraction)
    return [away, Bar(task, KINDS[LOCAL].name, "rest", rest_phases(subtask), rest_in_words(subtask))]


def _subtask_groups(subtask: Row, vehicle: str) -> list[Group]:
    """Return a group for each of a subtask's bars. What would be written on a bar is in its heading and its note."""
    groups = []
    for bar in _bars_of(subtask):
        place = "skipped" if subtask["state"] == "skipped" else _short(bar.text) or "local"
        lanes = _in_lanes([bar._replace(text="", settings="")])
        groups.append(Group(f"{_short(subtask['subtask'])}: {place}", lanes, vehicle=vehicle, note=bar.settings))
    return groups


def _short(name: str) -> str:
    return name[:_LONGEST_NAME]


def _name_of(owner: tuple[str, str]) -> str:
    return " ".join(map(_short, owner)).strip()


def _server_group(name: str, bars: list[Bar], cores: Cores | None) -> Group:
    """Return a server's lanes. The model does not number cores, so a lane is whichever was free."""
    if not cores:
        return Group(f"{_short(name)} CPU", _in_lanes(bars))
    if cores.discipline in _SHARING:
        return Group(f"{_short(name)}, {_SHARING[cores.discipline]} {counted(cores.number, 'core')}", _in_lanes(bars))
    lanes = _in_lanes(bars, cores.number)
    heading = _short(name)
    heading += f", {len(lanes)} of {cores.number:,} cores" if cores.number > 1 else " CPU"
    if cores.discipline != "fifo":
        heading += f", by {cores.discipline}"
    return Group(heading, lanes)


def _in_lanes(bars: list[Bar], most: float = math.inf) -> list[list[Bar]]:
    """Put each bar into the first free lane. If all of the `most` are busy, it shares the one that is free first."""
    lanes: list[list[Bar]] = [[]]
    free = [0]
    busy = list[tuple[float, int]]()
    for bar in sorted((bar for bar in bars if bar.phases), key=lambda bar: bar.phases[0].from_s):
        while busy and (busy[0][0] <= bar.phases[0].from_s + 1e-9 or len(busy) >= most):
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(lanes))
            lanes.append([])
        lane = heapq.heappop(free)
        lanes[lane].append(bar)
        heapq.heappush(busy, (bar.phases[-1].to_s, lane))
    return lanes
