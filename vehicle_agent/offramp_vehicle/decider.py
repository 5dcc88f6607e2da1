"""From an RSU's outlook to a place, by the same compiled rules as in the simulator."""

import functools
import itertools
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

import numpy as np

from offramp.model.deciding import PolicySpec
from offramp.model.observation import CLOSED, new_observations
from offramp.model.ordering import Entry
from offramp.model.plain_policies import SCRIPTED
from offramp.model.resource import Computer
from offramp.model.tables import Table, new_table, records_of, table_of
from offramp.model.view import LOCAL_PLACE, Place, new_views, view_at
from offramp.model.work import Progress, RvState, TaskState, Work
from offramp.policies.decision import Decision
from offramp.policies.describer import Describer
from offramp.policies.onnx import OnnxPolicy
from offramp.policies.policy import Indices, Policy
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import motion_message
from offramp.wire.v1.offloading_pb2 import OffloadingRequest, Outlook, SvStatus
from offramp_vehicle.kernels import RsuReading, SvReading, open_view, rewind
from offramp_vehicle.sv_readings import SvReadings

_MOST_AT_ONCE = 16
_ROUND_TRIPS_AHEAD, _SMOOTHING = 1.5, 0.1


@dataclass
class Opened:
    """A decision that has been observed. Its `choice` is CLOSED until the policy has been asked."""

    vehicle: str
    subtask: int
    places: list[Place]
    choice: int
    is_fallback: bool = False


class Decider:
    """Serves all the RVs of a process: `request`, then `observe`, then `choose`.

    Those that were observed together are its `OpenDecisions`. An actor takes them at well under half the cost each.
    """

    def __init__(self, world: ShardWorld, policy: Policy, first_number: int = 1) -> None:
        self.world, self._policy = world, policy
        self.ask_ahead_s, self.numbers = 0.0, itertools.count(first_number)
        tables, servers = world.tables, len(world.sv_rows)
        subtasks, nodes = len(tables.subtasks), len(world.vehicles) + len(world.rsus) + 1
        states = new_table(Progress, subtasks), new_table(Entry, subtasks), new_table(TaskState, len(tables.tasks))
        self.work, self.rv_states = Work(*states, new_table(Computer, nodes)), new_table(RvState, len(world.vehicles))
        self.rv_states["vehicle"] = np.arange(len(world.vehicles))
        rewind(tables, self.work, self.rv_states)
        # After a restart, these are on record already, or given up as lost.
        settled = np.flatnonzero([name in world.settled_tasks for name in world.task_ids])
        self.work.tasks["done"][settled] = tables.tasks["subtask_count"][settled]
        views, self.observations = new_views(_MOST_AT_ONCE, len(world.rsus), servers), new_observations(_MOST_AT_ONCE)
        self._views = [view_at(views, row) for row in range(_MOST_AT_ONCE)]
        self._history_bytes, self._sv_readings = views.history.data.cast("B"), SvReadings(world)
        self._policy_specs = new_table(PolicySpec, len(world.vehicles))
        self._plain_rules = self._policy_specs["plain_rule"]
        rvs = [world.rv_rows[name] for name in world.members if world.vehicles[world.rv_rows[name]].task_count]
        self._policy_specs[rvs] = table_of(PolicySpec, [policy.spec(world.vehicle_ids[row]) for row in rvs])
        self._met = {world.vehicle_ids[row] for row in rvs}
        names = world.directory, world.task_names, world.class_names
        self._describer = Describer(world.episode, world.tables, self.work, *names)
        self._unchosen: list[Opened] = []
        self._choose_first: Callable[[], int] | None = None
        if isinstance(policy, OnnxPolicy):  # Most decisions come alone, and their actor can read the row where it is.
            shapes = policy.layout.shapes.items()
            first_row = {name: getattr(self.observations, name)[:1, : shape[0]] for name, shape in shapes}
            self._choose_first = functools.partial(policy.choose_one, first_row)

    def meet(self, name: str, task: int) -> None:
        """A user's task, in a row that may have been another's, on an RV that may have had none of its own."""
        self._describer.forget(task)
        if name not in self._met:
            row = self.world.rv_rows[name]
            self._policy_specs[row : row + 1] = table_of(PolicySpec, [self._policy.spec(name)])
            self._met.add(name)

    def request(self, name: str, now_s: float, last_choices: bytes) -> OffloadingRequest:
        world = self.world
        here = world.where(world.rv_rows[name], now_s)
        return OffloadingRequest(
            episode=world.episode,
            sender=name,
            receiver=world.rsu_ids[world.nearest_rsu(here)],
            number=next(self.numbers),
            motion=motion_message(here, now_s),
            last_choices=last_choices,
        )

    def note_round_trip(self, took_s: float) -> None:
        """RVs ask far enough ahead of a decision for most answers to be there in time, and no further."""
        ahead_s = min(_ROUND_TRIPS_AHEAD * took_s, self.world.result_lead_s)
        self.ask_ahead_s += _SMOOTHING * (ahead_s - self.ask_ahead_s)

    def due_subtask(self, rv_state: RvState, now_s: float) -> int:
        """Open the decision with no server in view."""
        return self._open(rv_state, now_s, RsuReading(), self._sv_readings.of([], {}, ()))[0]

    def observe(
        self,
        rv_state: RvState,
        now_s: float,
        outlook: Outlook,
        last_choices: bytes,
        heard: Mapping[str, SvStatus],
        refused: Container[str],
        round_trip_s: float = 0.0,
    ) -> Opened:
        svs = self._sv_readings.of(outlook.service_vehicles[:], heard, refused)
        self._history_bytes[:] = (last_choices + outlook.neighbour_choices).ljust(len(self._history_bytes), b"\0")
        rsu = RsuReading(
            row=self.world.rsu_rows[outlook.sender],
            empty_s=outlook.free_s,
            jobs=outlook.jobs,
            incoming=outlook.incoming,
            incoming_cycles=outlook.uploading_cycles,
            uploads=outlook.uploads,
            downloads=outlook.downloads,
            round_trip_s=float(round_trip_s),
            other_rvs=outlook.other_rvs,
            others_subtasks=outlook.others_subtasks,
        )
        if self.world.shares_loads:
            self._note_loads(outlook)
        subtask, place_count, choice = self._open(rv_state, now_s, rsu, svs)
        places = records_of(Place, self._views[len(self._unchosen)].places[:place_count])
        opened = Opened(vehicle=outlook.receiver, subtask=subtask, places=places, choice=choice)
        if choice == CLOSED and self._may_leave_script(outlook.receiver, rv_state):
            opened.choice, opened.is_fallback = LOCAL_PLACE, True
        elif choice == CLOSED:
            self._unchosen.append(opened)
            if len(self._unchosen) == _MOST_AT_ONCE:
                self.choose(opened)
        return opened

    def _may_leave_script(self, name: str, rv_state: RvState) -> bool:
        """A closed place is the script's mistake, unless a fault or a link may be the cause, or it is a user's task."""
        world = self.world
        return self._is_scripted(name) and bool(world.faults or world.network or rv_state.task >= world.briefed_tasks)

    def _is_scripted(self, name: str) -> bool:
        return bool(self._plain_rules.item(self.world.rv_rows[name]) == SCRIPTED)

    def choose(self, opened: Opened) -> Place:
        if opened.choice == CLOSED:
            for one, choice in zip(self._unchosen, self._choices(), strict=True):
                one.choice = choice
            self._unchosen = []
        return opened.places[opened.choice]

    def _choices(self) -> list[int]:
        if len(self._unchosen) == 1 and self._choose_first:
            return [self.observations.place.item(0, self._choose_first())]
        choices: list[int] = self._policy.choose(self, np.arange(len(self._unchosen))).tolist()
        return choices

    def vehicles(self, rows: Indices) -> list[str]:
        return [self._unchosen[row].vehicle for row in rows]

    def describe(self, row: int) -> Decision:
        return self._describer.describe(self._views[row])

    def _note_loads(self, outlook: Outlook) -> None:
        """A server that has gone silent is closed. A script has no other choice, so it tries, and may fall back."""
        loads = self.work.computers[len(self.world.vehicles) :]
        loads["is_silent"] = not self._is_scripted(outlook.receiver)
        loads["incoming"], is_silent, jobs, empty_s = 0, loads["is_silent"], loads["jobs"], loads["empty_s"]
        for load in outlook.servers:
            row = self.world.wired_rows[load.sender]
            is_silent[row], jobs[row], empty_s[row] = False, load.jobs, load.free_s

    def _open(self, rv_state: RvState, now_s: float, rsu: RsuReading, svs: Table[SvReading]) -> tuple[int, int, int]:
        row, model = len(self._unchosen), (self.world.tables, self.work, rv_state)
        return open_view(*model, self._views[row], float(now_s), rsu, svs, self._policy_specs, self.observations, row)
