"""Asks the policy where a stage should run. It estimates nothing itself: the model's rules do, from measurements."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offramp.errors import InputError
from offramp.model.action import CLOSED, Action
from offramp.model.deciding import PolicySpec, compile_policies
from offramp.model.episode import NOBODY
from offramp.model.heft.plan import shared_plan
from offramp.model.kinds import LOCAL, MEC
from offramp.model.resource import Load
from offramp.model.tables import table_of
from offramp.model.view import LOCAL_PLACE
from offramp.policies.policy import PlainPolicy, Policy
from offramp.runtime.telemetry import Recurring
from offramp.serving.specs import StageSpec
from offramp_vehicle.serving.placing_kernel import PlaceReading, RequestReading, open_stage
from offramp_vehicle.serving.placing_tables import NOMINAL_HZ, Costs, PlacingTables

_LEAST_RUN_S = 1e-6
_NEVER_S = 3600.0
_TABLES_KEPT = 64

log = logging.getLogger(__name__)


class Question(NamedTuple):
    """A request's stage at `position`, with what is known of its others. Times count from the vehicle's start.

    `local_s` has each stage's time on the vehicle, and `sizes` each tensor's bytes. An earlier stage's outputs are
    with one of the `holders`, which is a position among the servers or NOBODY. The vehicle has no `local` load if it
    does not hold the model.
    """

    number: int
    stages: tuple[StageSpec, ...]
    position: int
    now_s: float
    release_s: float
    deadline_s: float
    priority: float
    open_requests: int
    local_s: Sequence[float]
    sizes: Mapping[str, int]
    holders: Sequence[int]
    local: Load | None
    is_local_full: bool


class ServerReading(NamedTuple):
    """A server, where the stage takes `run_s`. Its `place` is filled but for its speed."""

    id: str
    run_s: float
    place: PlaceReading


class Placer:
    """Opens each stage's decision in the model's tables, and has the policy choose.

    It runs the model's rules as plain Python until `use_compiled_rules`.
    """

    def __init__(self, vehicle_id: str, policy: Policy, costs: Costs) -> None:
        self._vehicle_id = vehicle_id
        self._costs = costs
        self._open_stage: Callable[..., int] = _open_stage_uncompiled
        self._last_kind = LOCAL
        self._failures = Recurring()
        self.use_policy(policy)

    def use_policy(self, policy: Policy) -> None:
        self.policy = policy.for_fleet([self._vehicle_id])
        self._spec = table_of(PolicySpec, [self.policy.spec(self._vehicle_id)])[0]
        self._tables_for = functools.lru_cache(_TABLES_KEPT)(self._new_tables)

    def use_compiled_rules(self) -> None:
        """Compile the rules or load them, which takes seconds. Decisions may go on in another thread meanwhile."""
        toy = Placer(self._vehicle_id, PlainPolicy("greedy"), self._costs)
        toy._open_stage = open_stage
        question = Question(
            number=0,
            stages=(StageSpec("s", (), ()),),
            position=0,
            now_s=0.0,
            release_s=0.0,
            deadline_s=1.0,
            priority=0.0,
            open_requests=1,
            local_s=[1.0],
            sizes={},
            holders=[],
            local=Load(),
            is_local_full=False,
        )
        place = PlaceReading(cpu_hz=0.0, cores=1, jobs=0, empty_s=0.0, is_full=False, uplink_bps=1.0, downlink_bps=1.0)
        toy.choose(question, [ServerReading("rsu", 1.0, place)])
        tables, _ = toy._tables_for(question.stages, ("rsu",))
        compile_policies(tables.episode, tables.work, tables.rv_state, tables.view)
        self._open_stage = open_stage

    def _new_tables(
        self, stages: tuple[StageSpec, ...], server_ids: tuple[str, ...]
    ) -> tuple[PlacingTables, Callable[[], Action]]:
        tables = PlacingTables(self._vehicle_id, self._costs, stages, server_ids)
        return tables, self.policy.first_row_chooser(tables)

    def choose(self, question: Question, servers: Sequence[ServerReading]) -> tuple[int, float]:
        """Return the position of the chosen server or NOBODY for the vehicle, and the delay that is expected there."""
        tables, ask_policy = self._tables_for(question.stages, tuple(server.id for server in servers))
        self._fill(tables, question, servers)
        request = RequestReading(
            question.number,
            question.position,
            question.now_s,
            question.release_s,
            question.deadline_s,
            question.priority,
            question.open_requests,
            self._last_kind,
        )
        model = tables.episode, tables.work, tables.rv_state, tables.view
        place = self._open_stage(
            *model, request, tables.stages, tables.places, self._spec, shared_plan(), tables.observations
        )
        if place == CLOSED:
            tables.request_id = str(question.number)
            place = self._ask(ask_policy)
        if place == LOCAL_PLACE and not question.local:  # It cannot run here, so it goes to the quickest server.
            place = 1 + int(tables.expected_delays_s[1 : 1 + len(servers)].argmin())
        self._last_kind = LOCAL if place == LOCAL_PLACE else MEC
        return NOBODY if place == LOCAL_PLACE else place - 1, tables.expected_delays_s.item(place)

    def _ask(self, ask_policy: Callable[[], Action]) -> int:
        """Return the policy's place. If it fails, the request must not: it stays on the vehicle."""
        try:
            with self.policy.running():
                return ask_policy().place
        except InputError as error:
            if self._failures.add():
                log.error(
                    "the policy has failed %d times, and those stages stay local: %s", self._failures.count, error
                )
            return LOCAL_PLACE

    @staticmethod
    def _fill(tables: PlacingTables, question: Question, servers: Sequence[ServerReading]) -> None:
        sizes = question.sizes
        cycles = [NOMINAL_HZ * max(local_s, _LEAST_RUN_S) for local_s in question.local_s]
        for row, stage in enumerate(question.stages):
            input_bytes = sum(sizes.get(name, 0) for name in tables.own_inputs[row])
            output_bytes = sum(sizes.get(name, 0) for name in stage.outputs)
            holder = question.holders[row] if row < question.position else NOBODY
            tables.stages[row] = cycles[row], input_bytes, output_bytes, holder
        for row, names in enumerate(tables.flow_tensors):
            tables.flow_bytes[row] = max(sum(sizes.get(name, 0) for name in names), 1)
        local = question.local or Load(jobs=1, empty_s=question.now_s + _NEVER_S)
        is_full = question.is_local_full or not question.local
        tables.places[0] = PlaceReading(NOMINAL_HZ, local.units, local.jobs, local.empty_s, is_full)
        for row, server in enumerate(servers, 1):
            cpu_hz = cycles[question.position] / max(server.run_s, _LEAST_RUN_S)
            tables.places[row] = cpu_hz, *server.place[1:]


def _open_stage_uncompiled(*arguments: Any) -> int:
    with np.errstate(all="ignore"):  # Compiled code warns of nothing either.
        return int(open_stage.__wrapped__(*arguments))  # type: ignore[attr-defined]


def fill_cache() -> None:
    """Compile the rules into Numba's cache."""
    Placer("vehicle", PlainPolicy("greedy"), Costs()).use_compiled_rules()
