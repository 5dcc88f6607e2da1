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
from offramp.inputs.links import LinkTrace, read_link_trace
from offramp.inputs.maps import CityMap
from offramp.inputs.maps.source import MAP_FILES
from offramp.inputs.opening import check_limit, errors_in
from offramp.inputs.trace import Trace
from offramp.inputs.wall_grid import NO_WALLS, WallGrid
from offramp.model.kinds import CLOUD, PLACE_WORDS
from offramp.pipelines.pipeline import Pipeline
from offramp.rules import Rules
from offramp.scenario import rsus
from offramp.scenario.actions import check_actions, check_decisions_coincide
from offramp.scenario.background import check_background
from offramp.scenario.city import check_traffic_on_map, map_of
from offramp.scenario.idle_keys import idle_keys
from offramp.scenario.listed_graphs import check_graph
from offramp.scenario.rates import MeasuredRates, radio_links
from offramp.scenario.sampling import Sampling, given_count, is_sampled
from offramp.scenario.schema import (
    COMPUTERS,
    MAX_ATTRIBUTES,
    MAX_CLASSES,
    MAX_RSUS_WITH_WIRE_QUEUES,
    MAX_SLOTS,
    NO_ARRIVALS,
    DrawnTasks,
    ListedTask,
    Mobility,
    Scenario,
    member_ids,
    refuse_repeats,
)
from offramp.scenario.size_limits import TableSizes, Timing, table_sizes_for, timing_of
from offramp.scenario.streams import Stream, streams_of
from offramp.scenario.traffic import DEFAULT_SLOTS, VEHICLE_KEYS, slots_given, trace_of
from offramp.scenario.values import mean_of
from offramp.scenario.workloads import Workload, with_files_listed

MAX_EPISODE_SUBTASKS = 5_000_000
MAX_EPISODE_PAIRS = 200_000_000
MAX_EPISODE_ATTRIBUTES = 20_000_000


@dataclass(frozen=True)
class ResolvedScenario:
    """A scenario that is ready to be played.

    `vehicle_ids` are the RVs and then the SVs, or a trace's vehicles in order of appearance. `service_ids` is None
    where each episode draws the roles. Listed tasks have no `streams`. `link_traces` are by kind of link.
    It has `rates` if any RSU's link follows a trace, and a `sampling` if each episode draws its vehicles from `trace`.
    In `scenario`, a site list has become listed RSUs, and patterns the files that they match. `rules` are the
    user's own, which no key names.
    """

    scenario: Scenario
    slots: int
    trace: Trace | None
    rsu_ids: list[str]
    vehicle_ids: list[str]
    service_ids: frozenset[str] | None
    streams: Sequence[Stream] = ()
    link_traces: Mapping[str, LinkTrace] = dataclasses.field(default_factory=dict)
    rules: Rules | None = None
    rates: MeasuredRates | None = None
    city_map: CityMap | None = None
    sampling: Sampling | None = None

    @functools.cached_property
    def rsu_sites_m(self) -> NDArray[np.float64]:
        """A row of x and y for each RSU."""
        return rsus.rsu_positions_m(self.scenario, self.trace, self.city_map)

    @property
    def wall_grid(self) -> WallGrid:
        """The walls that hide links. Only 3GPP's urban channel knows of any."""
        return self.city_map.wall_grid if self.city_map and self.scenario.radio.model == "3gpp-urban" else NO_WALLS

    @property
    def workloads(self) -> list[Workload]:
        return [workload for stream in self.streams for workload in stream.workloads]

    @property
    def pipelines(self) -> dict[str, Pipeline]:
        """The pipelines by the name of their class, which is empty where there are no classes."""
        pipelines = {}
        for stream in self.streams:
            for workload in stream.workloads:
                if workload.pipeline:
                    pipelines[stream.name or ""] = workload.pipeline
        return pipelines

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
    def attribute_names(self) -> list[str]:
        """The names of the users' own numbers, sorted. They are the columns of an episode's `attributes`."""
        scenario = self.scenario
        tasks = scenario.tasks if isinstance(scenario.tasks, list) else [stream.keys for stream in self.streams]
        members = [member for kind in COMPUTERS for member in scenario.members(kind)]
        return sorted({name for one in (*tasks, *members) for name in one.attributes or ()})

    @functools.cached_property
    def place_words(self) -> dict[str, int]:
        """The words that name a kind of place. Without a cloud, its name is free for a member."""
        return {word: kind for word, kind in PLACE_WORDS.items() if kind != CLOUD or self.scenario.cloud}

    @property
    def duration_s(self) -> float:
        """How long tasks are released for: all the slots, or up to a listed task that comes later."""
        tasks = self.scenario.tasks
        releases_s = [task.release_s for task in tasks] if isinstance(tasks, list) else []
        return max([self.slots * self.scenario.slot_s, *releases_s])

    @property
    def usual_round_trip_s(self) -> float:
        """The usual time over the radio and one wired link, and back."""
        drawn_s = sum(mean_of(link.delay_s) + link.loss * link.retry_s for link in self.scenario.links.values())
        return 2.0 * drawn_s + sum(trace.median_round_trip_s for trace in self.link_traces.values())

    @property
    def custom_queues(self) -> list[str]:
        """The keys of the kinds of computer of which any has `discipline: custom`."""
        return [kind for kind in COMPUTERS if any(one.discipline == "custom" for one in self.scenario.members(kind))]

    def with_rules(self, rules: Rules | None) -> "ResolvedScenario":
        """Return the scenario as it is played under those rules. Raise InputError if it needs one that they lack."""
        if self.custom_queues and not (rules and "queue_key" in rules.functions):
            remedy = f"add one to {rules.name}" if rules else "give its file with --rules, or in Python `rules=`"
            kind = self.custom_queues[0]
            raise InputError(f"`{kind}` has `discipline: custom`, which needs a rule `queue_key(job)`; {remedy}")
        if rules:  # One that cannot be compiled is refused before anything is written.
            rules.addresses(self.attribute_names, compiles=True)
        return dataclasses.replace(self, rules=rules)

    def check_joint_policy(self, name: str) -> None:
        """Raise InputError if a joint policy would never get two decisions together."""
        check_decisions_coincide(self.scenario, self.streams, name)

    def keys(self) -> dict[str, Any]:
        """Return every key with its value, as a file that loads to this setting from any folder."""
        scenario = self.scenario
        keys = scenario.model_dump(mode="json", exclude_none=True, by_alias=True)
        keys["slots"] = self.slots
        if scenario.mobility:
            keys["mobility"]["trace"] = str(scenario.mobility.trace.resolve())
            del keys["road"]
            for kind in VEHICLE_KEYS:
                del keys[kind]["speed_mps"]
                if given_count(getattr(scenario, kind)) is None:
                    del keys[kind]["count"]
        for key in set(MAP_FILES).intersection(keys.get("map", ())):
            keys["map"][key] = str(Path(keys["map"][key]).resolve())
        for name, link in scenario.links.items():
            if link.trace:
                keys["network"][name]["trace"] = str(link.trace.resolve())
        for section in radio_links(keys):
            if "trace" in section:
                section["trace"] = str(Path(section["trace"]).resolve())
        if isinstance(scenario.tasks, DrawnTasks) and scenario.tasks.classes:
            # A class gets only its own keys, so that it goes on inheriting the rest.
            keys["tasks"]["classes"] = {
                name: own.model_dump(mode="json", exclude_unset=True) for name, own in scenario.tasks.classes.items()
            }
        return keys

    def inputs(self) -> dict[str, Any]:
        """Return what was found in the files that the scenario names, what was assumed, and which keys are idle."""
        found = {
            "trace": self.trace and self.trace.facts,
            "sampling": self.sampling and self.sampling.facts,
            "map": self.city_map and self.city_map.facts,
            "graphs": [workload.facts() for workload in self.workloads if not workload.pipeline],
            "idle_keys": self.idle_keys(),
            "pipelines": [pipeline.facts() for pipeline in dict.fromkeys(self.pipelines.values())],
            "links": {name: trace.facts for name, trace in self.link_traces.items()},
            "rates": self.rates and [trace.facts for trace in self.rates.traces],
        }
        return {key: value for key, value in found.items() if value}

    def idle_keys(self) -> list[str]:
        """Return a sentence for each key that was given and cannot matter."""
        return idle_keys(self.scenario, self.streams)

    def lifetimes_s(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the times at which the vehicles enter and leave, between which they release tasks."""
        if self.trace and not self.sampling:
            return self.trace.lifetimes_s()
        return np.zeros(len(self.vehicle_ids)), np.full(len(self.vehicle_ids), self.slots * self.scenario.slot_s)

    def timing(self, stream: Stream) -> Timing:
        """Return when a stream releases its tasks."""
        if stream.keys.arrivals == NO_ARRIVALS:
            return Timing(self.scenario.slot_s, 0.0, 0, 0.0)
        return timing_of(stream.keys, self.scenario.slot_s, self.slots)

    @functools.cached_property
    def most_subtasks(self) -> int:
        """The most subtasks that one episode can have."""
        tasks = self.scenario.tasks
        if isinstance(tasks, list):
            return sum(len(task.subtasks) for task in tasks)
        return sum(sizes.subtasks for sizes in self.table_sizes)

    @functools.cached_property
    def table_sizes(self) -> list[TableSizes]:
        """The rows that each stream can need in one episode."""
        rows = list(self.request_ids.values())
        enters_s, leaves_s = (times_s[rows] for times_s in self.lifetimes_s())
        return [table_sizes_for(stream, self.timing(stream), enters_s, leaves_s) for stream in self.streams]


def resolve(scenario: Scenario, streams: Sequence[Stream] = ()) -> ResolvedScenario:
    """Read the scenario's files, name its members, and check it.

    Give `streams` if its graphs have been read already.
    """
    if isinstance(scenario.tasks, DrawnTasks) and not streams:
        tasks = with_files_listed(scenario.tasks)
        scenario = scenario.model_copy(update={"tasks": tasks})
        streams = streams_of(tasks)

    city_map = map_of(scenario)
    trace = trace_of(scenario, city_map)
    if city_map:
        check_traffic_on_map(scenario, trace, city_map)
    is_site_list = isinstance(scenario.rsus, Path)
    scenario = rsus.with_sites_listed(scenario, trace)
    rsu_ids = rsus.rsu_ids(scenario)
    if scenario.backhaul.channels != "unlimited" and len(rsu_ids) > MAX_RSUS_WITH_WIRE_QUEUES:
        raise InputError(
            f"`backhaul.channels` gives each pair of RSUs a queue, so it takes at most {MAX_RSUS_WITH_WIRE_QUEUES} "
            f"RSUs, and there are {len(rsu_ids):,}; make it unlimited, or keep fewer RSUs"
        )
    rsus.check_near_traffic(scenario, trace, city_map, is_site_list=is_site_list)

    if scenario.mobility and trace:
        resolved = _on_trace(scenario, scenario.mobility, trace, rsu_ids)
    else:
        resolved = _on_road(scenario, rsu_ids)
    _check_member_ids(resolved)

    if isinstance(scenario.tasks, list):
        _check_listed_tasks(scenario.tasks, resolved)
    else:
        resolved = dataclasses.replace(resolved, streams=streams)
        _refuse_huge_episode(resolved)
    _refuse_many_attributes(resolved)
    check_actions(scenario)
    check_background(scenario, resolved.duration_s)
    rates = MeasuredRates(scenario)
    link_traces = _read_link_traces(scenario)
    return dataclasses.replace(
        resolved, link_traces=link_traces, rates=rates if rates.traces else None, city_map=city_map
    )


def _check_member_ids(resolved: ResolvedScenario) -> None:
    """Raise InputError for an id that is repeated or reserved, and for a fault that stops an unknown member."""
    ids = resolved.rsu_ids + resolved.vehicle_ids
    refuse_repeats(ids, "RSUs or vehicles")
    reserved = {*resolved.place_words, "bs"}.intersection(name.lower() for name in ids)
    if reserved:
        raise InputError(f"an RSU or vehicle cannot have the id `{reserved.pop()}`, which has a meaning of its own")

    stoppable = {"bs", *ids}
    if resolved.scenario.cloud is not None:
        stoppable.add("cloud")
    unknown = {fault.stop for fault in resolved.scenario.faults} - stoppable
    if unknown:
        raise InputError(f"`faults` stops `{min(unknown)}`; write bs, or the id of an RSU, a vehicle or the cloud")


def _read_link_traces(scenario: Scenario) -> dict[str, LinkTrace]:
    traces = {}
    for name, link in scenario.links.items():
        if link.trace:
            with errors_in(f"`network.{name}.trace`"):
                traces[name] = read_link_trace(link.trace, link, f"network.{name}")
    return traces


def _on_road(scenario: Scenario, rsu_ids: list[str]) -> ResolvedScenario:
    """Return the scenario with the vehicles that it draws or lists."""
    rv_ids = member_ids(scenario.request_vehicles, "rv")
    sv_ids = member_ids(scenario.service_vehicles, "sv")
    slots = scenario.slots or DEFAULT_SLOTS
    return ResolvedScenario(scenario, slots, None, rsu_ids, rv_ids + sv_ids, frozenset(sv_ids))


def _on_trace(scenario: Scenario, mobility: Mobility, trace: Trace, rsu_ids: list[str]) -> ResolvedScenario:
    """Return the scenario with a trace's vehicles. Unless it has `slots`, it lasts until the last of them leaves."""
    slots = slots_given(scenario)
    if not slots:
        _, leaves_s = trace.lifetimes_s()
        slots = max(1, math.ceil(leaves_s.max() / scenario.slot_s - 1e-9))
    if slots > MAX_SLOTS:
        raise InputError(f"the trace lasts {slots:,} slots, over the limit of {MAX_SLOTS:,}; set `slots`")

    service_ids = None
    if mobility.service_ids is not None:
        service_ids = frozenset(mobility.service_ids).intersection(trace.ids)
        missing = set(mobility.service_ids) - service_ids
        if missing and trace.facts["is_whole"]:
            raise InputError(f"`mobility.service_ids` names `{min(missing)}`, which is not in {mobility.trace}")
    if not is_sampled(scenario):
        return ResolvedScenario(scenario, slots, trace, rsu_ids, trace.ids, service_ids)
    sampling = Sampling(scenario, mobility, trace, slots * scenario.slot_s)
    rv_ids = [f"rv-{number}" for number in range(sampling.rv_count)]
    sv_ids = [f"sv-{number}" for number in range(sampling.sv_count)]
    return ResolvedScenario(scenario, slots, trace, rsu_ids, rv_ids + sv_ids, frozenset(sv_ids), sampling=sampling)


def _refuse_huge_episode(resolved: ResolvedScenario) -> None:
    has_rate = any(stream.keys.rate_hz is not None for stream in resolved.streams)
    rate = "`tasks.rate_hz`, " if has_rate else ""
    remedy = f"subtasks in an episode; lower `slots`, {rate}`request_vehicles.count` or `tasks.subtasks`"
    check_limit(sum(sizes.subtasks for sizes in resolved.table_sizes), MAX_EPISODE_SUBTASKS, remedy)
    check_limit(sum(sizes.pairs for sizes in resolved.table_sizes), MAX_EPISODE_PAIRS, f"pairs of {remedy}")


def _refuse_many_attributes(resolved: ResolvedScenario) -> None:
    names = len(resolved.attribute_names)
    check_limit(names, MAX_ATTRIBUTES, "names of attributes")
    values = names * sum(sizes.tasks for sizes in resolved.table_sizes)
    check_limit(values, MAX_EPISODE_ATTRIBUTES, "values of attributes in an episode; keep fewer names or tasks")


def _check_listed_tasks(tasks: Sequence[ListedTask], resolved: ResolvedScenario) -> None:
    if resolved.service_ids is None:
        raise InputError("listed `tasks` on a trace need fixed roles; set `mobility.service_ids`")
    refuse_repeats((task.id for task in tasks), "tasks")
    check_limit(len(resolved.class_names), MAX_CLASSES, "classes of task")
    request_ids = resolved.request_ids
    servers = {*resolved.rsu_ids, *resolved.service_ids}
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
