"""A shard's share of an episode: packed into a briefing by the BS, and unpacked by the shard."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from offramp.model.broadcasts import hears_of_other_servers
from offramp.model.coverage import covers, nearest_covering, rsus_around
from offramp.model.episode import (
    NOBODY,
    UNLIMITED,
    Background,
    Constants,
    Edge,
    Episode,
    Flow,
    Rsu,
    Sample,
    Subtask,
    Task,
    Vehicle,
    Wall,
    task_due_s,
)
from offramp.model.jit import as_compiled
from offramp.model.kinds import Directory
from offramp.model.legs import UPLINK, Leg, seconds_of
from offramp.model.mobility import Motion, motion_at
from offramp.model.nodes import node_count, wire_channels, wired_server
from offramp.model.ordering import Entry, nearest_rsu, sorted_by_x
from offramp.model.polling import ANSWER_TIMEOUT_S, RESULT_LEAD_S
from offramp.model.randomness import USER_RULE, uniform
from offramp.model.resource import SHARED
from offramp.model.tables import (
    Key,
    Table,
    child_rows,
    new_table,
    record_at,
    records_of,
    table_of,
    table_of_columns,
    take_children,
)
from offramp.model.user_rules import Computation
from offramp.model.wires import next_in_reach, wire_s
from offramp.protocol.network import Network
from offramp.protocol.regions import stretch
from offramp.rules import Rules
from offramp.wire.v1 import episode_pb2
from offramp.wire.v1.base_station_pb2 import Submission
from offramp.wire.v1.episode_pb2 import Briefing, Fault
from offramp.wire.v1.offloading_pb2 import Execute

if TYPE_CHECKING:
    from offramp.episodes import World

SHARD_KINDS = ("rsu", "cloud", "rv", "sv")
WIRED_SHARDS = SHARD_KINDS[:2]
GUEST = "guest"


# How many users' tasks a process of RVs has rows for, and what each may be.
MOST_SUBMITTED_TASKS = 256
MOST_SUBMITTED_SUBTASKS = 64
MOST_SUBMITTED_EDGES = 512
MOST_SUBMITTED_BYTES = 1e10
MOST_SUBMITTED_CYCLES = 1e14

_SENT_CONSTANTS = [field.name for field in episode_pb2.Constants.DESCRIPTOR.fields]


def member_rows(episode: Episode, kind: str, shard: int, shards: int) -> NDArray[np.int64]:
    """Return the rows of the wired servers or vehicles that a shard plays."""
    if kind == "rsu":
        return stretch(episode.rsus, shard, shards)
    if kind == "cloud":
        return (len(episode.rsus) + np.arange(int(episode.constants.has_cloud)))[shard::shards]
    return np.flatnonzero(episode.vehicles["serves"] == (kind == "sv"))[shard::shards]


def member_ids(world: "World", episode: Episode, kind: str, shard: int, shards: int) -> list[str]:
    ids = world.directory.wired_ids if kind in WIRED_SHARDS else world.directory.vehicle_ids
    return [ids[row] for row in member_rows(episode, kind, shard, shards)]


def brief(world: "World", number: int, episode: Episode, kind: str, shard: int, shards: int) -> Briefing:
    """Return a shard's briefing, with everything but the clock."""
    rows = member_rows(episode, kind, shard, shards)
    resolved = world.resolved
    vehicles = episode.vehicles[np.arange(len(episode.vehicles))]
    is_own = np.isin(np.arange(len(vehicles)), rows) & (kind not in WIRED_SHARDS)
    vehicles["sample_count"] *= ~vehicles["serves"] if kind in WIRED_SHARDS else is_own
    vehicles["task_count"] *= is_own
    samples = take_children(episode.samples, vehicles, "first_sample", "sample_count")
    nodes = node_count(episode)
    attribute_rows = np.append(np.arange(nodes), nodes + child_rows(vehicles["first_task"], vehicles["task_count"]))
    tasks = take_children(episode.tasks, vehicles, "first_task", "task_count")
    subtasks = take_children(episode.subtasks, tasks, "first_subtask", "subtask_count")
    edges = take_children(episode.edges, subtasks, "first_edge", "edge_count")
    flows = take_children(episode.flows, subtasks, "first_flow", "flow_count")
    own_tasks = records_of(Task, tasks)
    return Briefing(
        episode=number,
        members=member_ids(world, episode, kind, shard, shards),
        constants=episode_pb2.Constants(**{name: getattr(world.plain_constants, name) for name in _SENT_CONSTANTS}),
        rsu_ids=resolved.rsu_ids,
        rsus=_fields(Rsu, episode.rsus),
        rsu_steps=episode.steps.astype("<u2").tobytes(),
        vehicle_ids=resolved.vehicle_ids,
        vehicles=_fields(Vehicle, vehicles),
        samples=_fields(Sample, samples),
        task_ids=map(world.task_id, own_tasks),
        tasks=_fields(Task, tasks),
        subtask_ids=(world.subtask_id(task, at) for task in own_tasks for at in range(task.subtask_count)),
        subtasks=_fields(Subtask, subtasks),
        edges=_fields(Edge, edges),
        flows=_fields(Flow, flows),
        class_names=world.class_names,
        attribute_names=world.attribute_names,
        attributes=episode.attributes[attribute_rows].ravel().tolist(),
        backgrounds=[] if kind == "rv" else map(_background_message, _fields(Background, episode.background)),
        background_choices=episode.background_choices.tolist(),
        throughput=episode.throughput.astype("<f8").tobytes(),
        walls=structured_to_unstructured(np.asarray(episode.walls), np.dtype("<f8")).tobytes(),
        first_walls=episode.first_walls.astype("<i4").tobytes(),
        faults=[Fault(member=one.stop, from_s=one.at_s, until_s=one.until_s) for one in resolved.scenario.faults],
        network=world.network(number),
        most_input_bytes=max(_most_bytes(episode), MOST_SUBMITTED_BYTES),
        slots_end_s=resolved.slots * resolved.scenario.slot_s,
        has_flows=bool(episode.subtasks["flow_count"].any() or resolved.pipelines or resolved.releases_nothing),
        most_cycles=episode.subtasks["cycles"].max(initial=MOST_SUBMITTED_CYCLES),
    )


def _most_bytes(episode: Episode) -> float:
    subtasks = episode.subtasks
    largest = max(subtasks["output_bytes"].max(initial=0), episode.flows["bytes"].max(initial=0))
    rounding = 1 + 1e-9 * (largest > 0)
    return float(rounding * np.max(subtasks["input_bytes"] + subtasks["flow_count"] * largest, initial=largest))


def _fields(record: Any, table: Table[Any]) -> Sequence[Any]:
    names = [field.name for field in dataclasses.fields(record)]
    return [dict(zip(names, values, strict=True)) for values in table.tolist()]


def _background_message(fields: dict[str, Any]) -> episode_pb2.Background:
    key = fields.pop("key")
    rate_hz = fields.pop("rate_hz")
    return episode_pb2.Background(cycles=episode_pb2.Law(**fields), key=key, rate_hz=rate_hz)


def _background_of(message: episode_pb2.Background) -> Background:
    law = {field.name: getattr(message.cycles, field.name) for field in episode_pb2.Law.DESCRIPTOR.fields}
    return Background(**law, key=Key(message.key), rate_hz=message.rate_hz)


def _attributes_of(briefing: Briefing, spare_tasks: int) -> NDArray[np.float64]:
    rows = len(briefing.vehicles) + len(briefing.rsus) + 1 + len(briefing.tasks) + spare_tasks
    attributes = np.full((rows, len(briefing.attribute_names)), np.nan)
    attributes.flat[: len(briefing.attributes)] = briefing.attributes[:]
    return attributes


def _walls_of(briefing: Briefing) -> Table[Wall]:
    return table_of_columns(Wall, np.frombuffer(briefing.walls, "<f8").reshape(-1, 4))


def _with_spare_rows(record: type[Any], rows: Sequence[Any], spare: int) -> Table[Any]:
    table = new_table(record, len(rows) + spare)
    table[: len(rows)] = table_of(record, list(rows))
    return table


class _Samples:
    """A trace's rows as dataclasses, made as they are read. A list of them all could be very large."""

    def __init__(self, table: Table[Sample]) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, row: int) -> Sample:
        return record_at(Sample, self._table, row)


class ShardWorld:
    """`tables` is for compiled code. The lists hold the same rows for ordinary Python.

    With `spare_tasks`, the tables have rows for so many users' tasks after the `briefed_tasks`. The user's
    `rules` come from this host's own files, and all run as Python, so that no compiler holds an episode's start up.
    """

    def __init__(self, briefing: Briefing, spare_tasks: int = 0, rules: Rules | None = None) -> None:
        self.episode = briefing.episode
        self.members = list(briefing.members)
        self.origin_s = briefing.origin_s
        self.time_scale = briefing.time_scale
        self.faults = list(briefing.faults)
        self.settled_tasks = set(briefing.settled_tasks)
        self.most_input_bytes = briefing.most_input_bytes
        self.most_cycles = briefing.most_cycles
        self.result_lead_s = RESULT_LEAD_S / briefing.time_scale
        self.patience_s = ANSWER_TIMEOUT_S / briefing.time_scale
        self._rules = rules  # It keeps their addresses good.
        addresses = rules.addresses(briefing.attribute_names, compiles=False) if rules else {}
        self.constants = Constants(**{name: getattr(briefing.constants, name) for name in _SENT_CONSTANTS}, **addresses)
        self.attribute_names = list(briefing.attribute_names)
        self.tables = Episode(
            table_of(Constants, [self.constants])[0],
            table_of(Rsu, list(briefing.rsus)),
            table_of(Vehicle, list(briefing.vehicles)),
            table_of(Sample, list(briefing.samples)),
            _with_spare_rows(Task, briefing.tasks, spare_tasks),
            _with_spare_rows(Subtask, briefing.subtasks, spare_tasks * MOST_SUBMITTED_SUBTASKS),
            _with_spare_rows(Edge, briefing.edges, spare_tasks * MOST_SUBMITTED_EDGES),
            _with_spare_rows(Flow, briefing.flows, spare_tasks * MOST_SUBMITTED_EDGES),
            np.frombuffer(briefing.rsu_steps, "<u2").astype(np.uint16).reshape(-1, len(briefing.rsus)),
            table_of(Background, list(map(_background_of, briefing.backgrounds))),
            np.array(briefing.background_choices, np.float64),
            _attributes_of(briefing, spare_tasks),
            np.frombuffer(briefing.throughput, "<f8").astype(np.float64).reshape(-1, 2),
            _walls_of(briefing),
            np.frombuffer(briefing.first_walls, "<i4").astype(np.int32),
        )
        self.rsus = records_of(Rsu, self.tables.rsus)
        self.vehicles = records_of(Vehicle, self.tables.vehicles)
        self.plain_tables = self.tables._replace(constants=self.constants, rsus=self.rsus, vehicles=self.vehicles)  # type: ignore[arg-type]
        self._in_reach: dict[int, list[int]] = {}
        self.rsu_ids = list(briefing.rsu_ids)
        self.vehicle_ids = list(briefing.vehicle_ids)
        self.directory = Directory(self.rsu_ids, self.vehicle_ids, self.constants.has_cloud)
        self.wired_rows = {name: row for row, name in enumerate(self.directory.wired_ids)}
        self.node_ids = self.directory.node_ids
        self.member_ids = {"bs", *self.node_ids}
        self.has_flows = briefing.has_flows
        constants = self.constants
        self.shares_loads = hears_of_other_servers(constants, self.has_flows)
        self.links_queue = any(
            rsu.uplink_discipline != SHARED or rsu.downlink_discipline != SHARED for rsu in self.rsus
        )
        self.wires_queue = min(constants.backhaul_channels, constants.cloud_channels) < UNLIMITED
        self.briefed_tasks = len(briefing.tasks)
        self.submissions: dict[int, Submission] = {}  # Of users' tasks, by their rows.
        self.slots_end_s = briefing.slots_end_s
        self.task_ids = [*briefing.task_ids, *[""] * spare_tasks]
        self.subtask_ids = [*briefing.subtask_ids, *[""] * spare_tasks * MOST_SUBMITTED_SUBTASKS]
        self.class_names = list(briefing.class_names)
        self.longest_id_bytes = max(len(name.encode()) for name in self.rsu_ids + self.vehicle_ids)
        self.rsu_rows = {name: row for row, name in enumerate(self.rsu_ids)}
        self.rv_rows = {name: row for row, name in enumerate(self.vehicle_ids) if not self.vehicles[row].serves}
        self.sv_rows = {name: row for row, name in enumerate(self.vehicle_ids) if self.vehicles[row].serves}
        self.network = Network(briefing.network, self.rv_rows, self.sv_rows) if briefing.HasField("network") else None
        self._samples = _Samples(self.tables.samples)
        self.rsus_by_x = sorted_by_x(self.tables.rsus)
        self.longest_range_m = max((rsu.range_m for rsu in self.rsus), default=0.0)
        self._rsus_by_x = records_of(Entry, self.rsus_by_x)

    def task_names(self, row: int) -> tuple[str, list[str]]:
        task = record_at(Task, self.tables.tasks, row)
        return self.task_ids[row], self.subtask_ids[task.first_subtask : task.first_subtask + task.subtask_count]

    def task_due_s(self, row: int) -> float:
        """Return when the task in that row is due."""
        return task_due_s(record_at(Task, self.tables.tasks, row))

    def computation(self, execute: Execute, cpu_hz: float) -> Computation:
        """Return an Execute's subtask, as it would run on its receiver at that speed."""
        own = self.tables.attributes[self.directory.nodes[execute.receiver]]
        constants = self.constants
        if not (
            constants.run_rule or constants.compute_energy_rule or constants.queue_key_rule or constants.admits_rule
        ):
            return Computation(execute.cycles, cpu_hz, False, False, 0.0, own, own)  # Only rules read the rest.
        with as_compiled():
            random = float(uniform(np.uint64(execute.key), USER_RULE))
        attributes = np.array(execute.attributes) if execute.attributes else np.full(len(own), np.nan)
        return Computation(execute.cycles, cpu_hz, False, False, random, attributes, own)

    def abandoned_upload_s(self, upload: Leg, elapsed_s: float) -> float:
        """Return the seconds that an upload costs if its server fell silent, and it was given up after so long.

        That is all of it. With a trace only its expected seconds are known, which in an outage may be hours.
        """
        is_traced = upload.medium == UPLINK and self.rsus[wired_server(self.plain_tables, upload.target)].uplink_rows
        return elapsed_s if is_traced else seconds_of(upload)

    def where(self, vehicle: int, time_s: float) -> Motion:
        return motion_at(self.constants, self.vehicles[vehicle], self._samples, time_s)

    def wire_s(self, one: int, other: int, size_bytes: float) -> float:
        """Return the time that the bytes take between two wired servers, given by their rows."""
        return wire_s(self.plain_tables, one, other, size_bytes)

    def wire_channels(self, sender: str, receiver: str) -> int:
        """Return the channels of the wire between two wired servers, given by their ids."""
        return wire_channels(self.plain_tables, self.wired_rows[sender], self.wired_rows[receiver])

    def rsus_in_reach(self, rsu: int) -> list[int]:
        """Return the rows of the RSUs that an RV may choose if that one is its nearest, itself included."""
        if rsu not in self._in_reach:
            rows = [NOBODY]
            while (row := next_in_reach(self.plain_tables, rsu, rows[-1])) < len(self.rsus):
                rows.append(row)
            self._in_reach[rsu] = rows[1:]
        return self._in_reach[rsu]

    def nearest_rsu(self, motion: Motion) -> int:
        """Return the nearest of all RSUs, whether or not it covers that point."""
        return nearest_rsu(self.rsus, self._rsus_by_x, motion)

    def nearest_and_covering(self, motion: Motion) -> tuple[int, int]:
        """Return the nearest of all RSUs, and the nearest that covers that point or else NOBODY."""
        nearest = nearest_rsu(self.rsus, self._rsus_by_x, motion)
        return nearest, nearest_covering(self.rsus, self._rsus_by_x, self.longest_range_m, nearest, motion)

    def rsu_to_ask(self, motion: Motion) -> int:
        """Return the nearest RSU that covers an RV, or else the nearest of all."""
        nearest, covering = self.nearest_and_covering(motion)
        return nearest if covering == NOBODY else covering

    def covering_rsus(self, motion: Motion) -> list[int]:
        first, end = rsus_around(self._rsus_by_x, self.longest_range_m, motion)
        return [entry.index for entry in self._rsus_by_x[first:end] if covers(self.rsus[entry.index], motion)]
