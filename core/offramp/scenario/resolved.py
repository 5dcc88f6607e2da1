"""A scenario with its trace read, its members named, and the checks that span several keys made."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.inputs.graphs.graph import predecessors_first
from offramp.inputs.links import LinkTrace, read_link_trace
from offramp.inputs.opening import check_limit, errors_in
from offramp.inputs.trace import Trace
from offramp.inputs.traces import read_trace
from offramp.model.kinds import CLOUD, PLACE_WORDS
from offramp.pipelines.pipeline import Pipeline
from offramp.scenario import rsus
from offramp.scenario.idle_keys import idle_keys
from offramp.scenario.schema import (
    MAX_CLASSES,
    MAX_SLOTS,
    NO_ARRIVALS,
    DrawnRsus,
    DrawnTasks,
    ListedTask,
    Mobility,
    Scenario,
    member_ids,
    refuse_repeats,
)
from offramp.scenario.size_limits import Room, Timing, room_for, timing_of
from offramp.scenario.streams import Stream, streams_of
from offramp.scenario.values import mean_of
from offramp.scenario.workloads import Workload, with_files_listed

DEFAULT_SLOTS = 10
MAX_EPISODE_SUBTASKS = 5_000_000
MAX_EPISODE_PAIRS = 200_000_000

_SET_BY_TRACE = {"count", "speed_mps"}
_VEHICLE_KEYS = ("request_vehicles", "service_vehicles")


@dataclass(frozen=True)
class ResolvedScenario:
    """`vehicle_ids` are the RVs and then the SVs, or a trace's vehicles in order of appearance.

    In `scenario`, a site list has become listed RSUs, and patterns the files that they match. `service_ids` is None
    where each episode draws the roles. Listed tasks have no `streams`. `link_traces` are by kind of link.
    """

    scenario: Scenario
    slots: int
    trace: Trace | None
    rsu_ids: list[str]
    vehicle_ids: list[str]
    service_ids: frozenset[str] | None
    streams: Sequence[Stream] = ()
    link_traces: Mapping[str, LinkTrace] = dataclasses.field(default_factory=dict)

    @property
    def workloads(self) -> list[Workload]:
        return [workload for stream in self.streams for workload in stream.workloads]

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        """By the name of their class, which is empty where there are no classes."""
        return {stream.name or "": one.pipeline for stream in self.streams for one in stream.workloads if one.pipeline}

    @property
    def releases_nothing(self) -> bool:
        """Whether its only tasks are those that programs submit."""
        return bool(self.streams) and all(stream.keys.arrivals == NO_ARRIVALS for stream in self.streams)

    @property
    def request_ids(self) -> dict[str, int]:
        """The vehicles that may be RVs, with their rows."""
        return {name: row for row, name in enumerate(self.vehicle_ids) if name not in (self.service_ids or ())}

    @property
    def class_names(self) -> list[str]:
        tasks = self.scenario.tasks
        names = [one.class_name for one in tasks] if isinstance(tasks, list) else [one.name for one in self.streams]
        return [name for name in dict.fromkeys(names) if name]

    @functools.cached_property
    def place_words(self) -> dict[str, int]:
        """Without a cloud, its name is free for a member."""
        return {word: kind for word, kind in PLACE_WORDS.items() if kind != CLOUD or self.scenario.cloud}

    @property
    def usual_round_trip_s(self) -> float:
        """Over the radio and one wired link, and back."""
        drawn_s = sum(mean_of(link.delay_s) + link.loss * link.retry_s for link in self.scenario.links.values())
        return 2.0 * drawn_s + sum(trace.median_round_trip_s for trace in self.link_traces.values())

    @property
    def beyond_model(self) -> str:
        """In words, what it has that the model engine leaves out."""
        return " and ".join(f"`{key}`" for key in ("network", "faults") if getattr(self.scenario, key))

    def keys(self) -> dict[str, Any]:
        """Every key with its value, as a file that loads to this setting from any folder."""
        keys = self.scenario.model_dump(mode="json", exclude_none=True, by_alias=True)
        keys["slots"] = self.slots
        if self.scenario.mobility:
            keys["mobility"]["trace"] = str(self.scenario.mobility.trace.resolve())
            del keys["road"]
            for kind in _VEHICLE_KEYS:
                keys[kind] = {key: value for key, value in keys[kind].items() if key not in _SET_BY_TRACE}
        for name, link in self.scenario.links.items():
            keys["network"][name] |= {"trace": str(link.trace.resolve())} if link.trace else {}
        if isinstance(tasks := self.scenario.tasks, DrawnTasks) and tasks.classes:  # They go on inheriting the rest.
            own = {name: one.model_dump(mode="json", exclude_unset=True) for name, one in tasks.classes.items()}
            keys["tasks"]["classes"] = own
        return keys

    def inputs(self) -> dict[str, Any]:
        """What was found in the files that the scenario names, what was assumed, and which keys are idle."""
        graphs = [workload.facts() for workload in self.workloads if not workload.pipeline]
        found = {"trace": self.trace and self.trace.facts, "graphs": graphs, "idle_keys": self.idle_keys()}
        found["pipelines"] = [pipeline.facts() for pipeline in dict.fromkeys(self.pipelines.values())]
        found["links"] = {name: trace.facts for name, trace in self.link_traces.items()}
        return {key: value for key, value in found.items() if value}

    def idle_keys(self) -> list[str]:
        """A sentence for each key that was given and cannot matter."""
        return idle_keys(self.scenario, self.streams)

    def lifetimes_s(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """When each vehicle enters and leaves, as far as its releases go."""
        if self.trace:
            return self.trace.lifetimes_s()
        return np.zeros(len(self.vehicle_ids)), np.full(len(self.vehicle_ids), self.slots * self.scenario.slot_s)

    def timing(self, stream: Stream) -> Timing:
        if stream.keys.arrivals == NO_ARRIVALS:
            return Timing(self.scenario.slot_s, 0.0, 0, 0.0)
        return timing_of(stream.keys, self.scenario.slot_s, self.slots)

    @functools.cached_property
    def rooms(self) -> list[Room]:
        """For each stream."""
        rows = list(self.request_ids.values())
        enters_s, leaves_s = (times_s[rows] for times_s in self.lifetimes_s())
        return [room_for(stream, self.timing(stream), enters_s, leaves_s) for stream in self.streams]


def resolve(scenario: Scenario, streams: Sequence[Stream] = ()) -> ResolvedScenario:
    """Streams whose task graphs have been read already can be given."""
    if isinstance(scenario.tasks, DrawnTasks) and not streams:
        tasks = with_files_listed(scenario.tasks)
        scenario, streams = scenario.model_copy(update={"tasks": tasks}), streams_of(tasks)
    trace = trace_of(scenario)
    is_site_list = isinstance(scenario.rsus, Path)
    scenario = rsus.with_sites_listed(scenario, trace)
    rsu_ids = rsus.rsu_ids(scenario)
    if isinstance(scenario.rsus, list):
        rsus.check_near_traffic(scenario, trace, rsus.rsu_positions_m(scenario, trace), is_site_list=is_site_list)
    if scenario.mobility and trace:
        resolved = _on_trace(scenario, scenario.mobility, trace, rsu_ids)
    else:
        rv_ids, sv_ids = member_ids(scenario.request_vehicles, "rv"), member_ids(scenario.service_vehicles, "sv")
        slots = scenario.slots or DEFAULT_SLOTS
        resolved = ResolvedScenario(scenario, slots, None, rsu_ids, rv_ids + sv_ids, frozenset(sv_ids))
    refuse_repeats(rsu_ids + resolved.vehicle_ids, "RSUs or vehicles")
    if reserved := {*resolved.place_words, "bs"}.intersection(name.lower() for name in rsu_ids + resolved.vehicle_ids):
        raise InputError(f"an RSU or vehicle cannot have the id `{reserved.pop()}`, which has a meaning of its own")
    stoppable = {"bs", *rsu_ids, *resolved.vehicle_ids, *([] if scenario.cloud is None else ["cloud"])}
    for name in sorted({fault.stop for fault in scenario.faults} - stoppable):
        raise InputError(f"`faults` stops `{name}`; write bs, or the id of an RSU, a vehicle or the cloud")
    if isinstance(scenario.tasks, list):
        _check_listed_tasks(scenario.tasks, resolved)
    else:
        resolved = dataclasses.replace(resolved, streams=streams)
        _refuse_huge_episode(resolved)
    return dataclasses.replace(resolved, link_traces=_read_link_traces(scenario))


def _read_link_traces(scenario: Scenario) -> dict[str, LinkTrace]:
    traces = {}
    for name, link in scenario.links.items():
        if link.trace:
            with errors_in(f"`network.{name}.trace`"):
                traces[name] = read_link_trace(link.trace, link, f"network.{name}")
    return traces


def last_release_s(scenario: Scenario) -> float:
    """Infinite if a trace is to say how many slots there are."""
    if scenario.slots is None:
        return math.inf
    if isinstance(scenario.tasks, list):
        return max(scenario.slots * scenario.slot_s, *(task.release_s for task in scenario.tasks))
    sections = (scenario.tasks, *(scenario.tasks.classes or {}).values())
    return scenario.slots * scenario.slot_s + max(keys.release_jitter_s for keys in sections)


def trace_of(scenario: Scenario) -> Trace | None:
    """Return the part of its trace that an episode needs, with a survey of the whole if RSUs are to be placed."""
    if scenario.mobility is None:
        return None
    given = sorted({"road"} & scenario.model_fields_set)
    for kind in _VEHICLE_KEYS:
        if isinstance(vehicles := getattr(scenario, kind), list):
            raise InputError(f"`{kind}` cannot be a list with `mobility`, whose trace gives the vehicles")
        given += [f"{kind}.{key}" for key in sorted(_SET_BY_TRACE & vehicles.model_fields_set)]
    if given:
        raise InputError(f"`{given[0]}` has no effect with `mobility`, whose trace gives it; remove it")
    places_rsus = isinstance(scenario.rsus, DrawnRsus) and scenario.rsus.placed_by == "trace"
    with errors_in("`mobility.trace`"):
        return read_trace(scenario.mobility, last_release_s(scenario), survey=places_rsus)


def _on_trace(scenario: Scenario, mobility: Mobility, trace: Trace, rsu_ids: list[str]) -> ResolvedScenario:
    slots = scenario.slots or max(1, math.ceil(trace.lifetimes_s()[1].max() / scenario.slot_s - 1e-9))
    if slots > MAX_SLOTS:
        raise InputError(f"the trace lasts {slots:,} slots, over the limit of {MAX_SLOTS:,}; set `slots`")
    for name in sorted(set(mobility.service_ids or ()) - set(trace.ids) if trace.facts["is_whole"] else ()):
        raise InputError(f"`mobility.service_ids` names `{name}`, which is not in {mobility.trace}")
    service_ids = None if mobility.service_ids is None else frozenset(mobility.service_ids).intersection(trace.ids)
    return ResolvedScenario(scenario, slots, trace, rsu_ids, trace.ids, service_ids)


def _refuse_huge_episode(resolved: ResolvedScenario) -> None:
    rate = "`tasks.rate_hz`, " * any(stream.keys.rate_hz is not None for stream in resolved.streams)
    remedy = f"subtasks in an episode; lower `slots`, {rate}`request_vehicles.count` or `tasks.subtasks`"
    check_limit(sum(room.subtasks for room in resolved.rooms), MAX_EPISODE_SUBTASKS, remedy)
    check_limit(sum(room.pairs for room in resolved.rooms), MAX_EPISODE_PAIRS, f"pairs of {remedy}")


def _check_listed_tasks(tasks: Sequence[ListedTask], resolved: ResolvedScenario) -> None:
    if resolved.service_ids is None:
        raise InputError("listed `tasks` on a trace need fixed roles; set `mobility.service_ids`")
    refuse_repeats((task.id for task in tasks), "tasks")
    check_limit(len(resolved.class_names), MAX_CLASSES, "classes of task")
    request_ids, servers = resolved.request_ids, {*resolved.rsu_ids, *resolved.service_ids}
    for task in tasks:
        if task.vehicle not in request_ids:
            raise InputError(f"task `{task.id}`: `vehicle` is `{task.vehicle}`, which is no request vehicle")
        check_graph(task)
        for subtask in task.subtasks:
            place = subtask.place
            if place and place.lower() not in resolved.place_words and place not in servers:
                remedy = "write local, mec, cloud, or the id of an RSU or a service vehicle"
                if place.lower() == "cloud":
                    remedy = "the scenario has none, so add `cloud: {}`"
                raise InputError(f"task `{task.id}`, subtask `{subtask.id}`: `place` is `{place}`; {remedy}")


def _lists_predecessors_first(task: ListedTask) -> bool:
    """With no id twice. Most tasks do, and then their graph has no fault."""
    listed: set[str] = set()
    for subtask in task.subtasks:
        if not listed.issuperset(subtask.after):
            return False
        listed.add(subtask.id)
    return len(listed) == len(task.subtasks)


def check_graph(task: ListedTask) -> None:
    if _lists_predecessors_first(task):
        return
    refuse_repeats(ids := [subtask.id for subtask in task.subtasks], f"subtasks of task `{task.id}`")
    known = set(ids)
    for subtask in task.subtasks:
        for name in sorted(set(subtask.after) - known):
            raise InputError(
                f"task `{task.id}`, subtask `{subtask.id}`: `after` names `{name}`, which is not in this task"
            )
    before = {subtask.id: subtask.after for subtask in task.subtasks}
    predecessors_first(before, f"task `{task.id}`", "; remove one of these from `after`")
