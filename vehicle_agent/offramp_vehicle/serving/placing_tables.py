"""The model's tables for one served model and one list of servers. `placing_kernel` fills them for each decision."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.defaults import DEFAULT_HOST_HZ
from offramp.inputs.wall_grid import NO_WALLS
from offramp.model.episode import Background, Constants, Edge, Episode, Flow, Rsu, Sample, Subtask, Task, Vehicle
from offramp.model.kinds import Directory
from offramp.model.observation import new_observations
from offramp.model.randomness import identity
from offramp.model.resource import DEADLINE
from offramp.model.tables import Key, new_table, table_of
from offramp.model.view import new_views, view_at
from offramp.model.work import RvState, rewind_network, rewind_vehicle
from offramp.policies.decision import Decision
from offramp.policies.describer import Describer
from offramp.policies.policy import Indices
from offramp.runtime.views.work_tables import new_work
from offramp.serving.specs import StageSpec
from offramp.task_rows import SUBMITTED, append_flows, append_graph
from offramp_vehicle.serving.placing_kernel import TASK, VEHICLE, PlaceReading, StageReading

NOMINAL_HZ = DEFAULT_HOST_HZ
"""The vehicle's speed, by which its measured seconds become cycles."""


class Costs(NamedTuple):
    """What the vehicle draws for each busy core, and while it sends."""

    delay_weight: float = 1.0
    compute_w: float = 0.0
    radio_w: float = 0.0


def _row(record: type[Any], **given: Any) -> Any:
    """Return a record with those fields. Any other that has no default is 0."""
    required = [one.name for one in dataclasses.fields(record) if one.default is dataclasses.MISSING]
    return record(**dict.fromkeys(required, 0) | given)


def _constants(costs: Costs) -> Constants:
    constants: Constants = _row(
        Constants,
        parallel=True,
        concurrent=True,
        immediate=True,
        any_access=True,
        delay_weight=costs.delay_weight,
        capacitance=costs.compute_w / NOMINAL_HZ**3,
        slot_s=1.0,
        # Every rate is measured, so the signal only has to be a number.
        noise_w=1.0,
        min_distance_m=1.0,
        v2i_gain_at_1m=1.0,
    )
    return constants


class PlacingTables:
    """An episode of one vehicle, whose one task has the model's stages as subtasks.

    It is also the `OpenDecisions` of its one decision. `flow_tensors` has the names of what each flow carries.
    """

    def __init__(self, vehicle_id: str, costs: Costs, stages: Sequence[StageSpec], server_ids: Sequence[str]) -> None:
        self._vehicle_id = vehicle_id
        self.request_id = ""
        subtasks, edges, flows = self._graph_of(stages)
        constants = _constants(costs)
        key = Key(identity(vehicle_id))
        vehicle = _row(Vehicle, key=key, cpu_hz=NOMINAL_HZ, tx_power_w=costs.radio_w, energy_limit_j=math.inf)
        vehicle = dataclasses.replace(vehicle, task_count=1, discipline=DEADLINE, cores=1)
        rsus = [_row(Rsu, key=Key(identity(name)), discipline=DEADLINE) for name in server_ids]
        self.episode = Episode(
            constants=table_of(Constants, [constants])[0],
            rsus=table_of(Rsu, rsus),
            vehicles=table_of(Vehicle, [vehicle]),
            samples=new_table(Sample, 0),
            tasks=table_of(Task, [_row(Task, graph=SUBMITTED, subtask_count=len(stages), drops=True)]),
            subtasks=table_of(Subtask, subtasks),
            edges=table_of(Edge, edges),
            flows=table_of(Flow, flows),
            steps=(1 - np.eye(len(rsus))).astype(np.uint16),
            background=new_table(Background, 0),
            background_choices=np.zeros(0),
            attributes=np.zeros((1 + len(rsus) + 1 + 1, 0)),
            throughput=np.zeros((0, 2)),
            walls=NO_WALLS.walls,
            first_walls=NO_WALLS.first_walls,
        )
        self.flow_bytes = self.episode.flows["bytes"]
        self.work = new_work(self.episode)
        self.rv_state = new_table(RvState, 1)[VEHICLE]
        rewind_network(self.episode, self.work)
        rewind_vehicle(self.episode, self.work, self.rv_state)
        self.view = view_at(new_views(1, len(rsus), 0, len(flows)), 0)
        self.expected_delays_s = self.view.places["expected_delay_s"]
        self.stages = new_table(StageReading, len(stages))
        self.places = new_table(PlaceReading, 1 + len(rsus))
        self.observations = new_observations(1)
        stage_ids = [stage.id for stage in stages]
        directory = Directory(server_ids, [vehicle_id], has_cloud=False)
        self._describer = Describer(
            0, self.episode, self.work, directory, lambda _: (self.request_id, stage_ids), (), ()
        )

    def _graph_of(self, stages: Sequence[StageSpec]) -> tuple[list[Subtask], list[Edge], list[Flow]]:
        """Return the task's rows, and note which tensors are the model's inputs and which each flow carries."""
        producers = {name: stage.id for stage in stages for name in stage.outputs}
        sources: dict[str, dict[str, list[str]]] = {stage.id: {} for stage in stages}
        self.own_inputs: list[list[str]] = []
        earlier = set[str]()
        for stage in stages:
            self.own_inputs.append([name for name in stage.inputs if name not in earlier])
            for name in earlier.intersection(stage.inputs):
                sources[stage.id].setdefault(producers[name], []).append(name)
            earlier.update(stage.outputs)
        self.flow_tensors = [names for by_source in sources.values() for names in by_source.values()]
        subtasks: list[Subtask] = []
        edges: list[Edge] = []
        flows: list[Flow] = []
        append_graph({name: list(before) for name, before in sources.items()}, list(sources), 0.0, subtasks, edges)
        append_flows(subtasks, {name: dict.fromkeys(before, 1.0) for name, before in sources.items()}, flows)
        return subtasks, edges, flows

    def vehicles(self, rows: Indices) -> list[str]:
        return [self._vehicle_id] * len(rows)

    def describe(self, row: int) -> Decision:
        self._describer.forget(TASK)
        return self._describer.describe(self.view)
