"""From an RSU's outlook to an action, by the same compiled rules as in the simulator."""

import itertools
from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from offramp.model.action import CLOSED, Action
from offramp.model.deciding import PolicySpec
from offramp.model.heft.plan import shared_plan
from offramp.model.observation import new_observations
from offramp.model.plain_policies import SCRIPTED
from offramp.model.tables import Table, new_table, record_at, records_of, table_of
from offramp.model.view import LOCAL_PLACE, Place, View, new_views, view_at
from offramp.model.work import RvState
from offramp.policies.decision import Decision
from offramp.policies.describer import Describer
from offramp.policies.policy import Indices, Policy
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import motion_message
from offramp.runtime.executor import StageExecutor, real_backlog
from offramp.wire.v1.offloading_pb2 import OffloadingRequest, Outlook, SvStatus
from offramp_vehicle.kernels import RsuReading, SvReading, open_local_view, open_view, rewind
from offramp_vehicle.outlooks import Loads
from offramp_vehicle.sv_readings import SvReadings
from offramp_vehicle.work_tables import new_work

_MOST_AT_ONCE = 16
_ROUND_TRIPS_AHEAD = 1.5
_SMOOTHING = 0.1


@dataclass
class Opened:
    """An observed decision. Its `view` holds until its RV's next. It has no `action` until it is chosen.

    It has no `places` if its task is to fail as out of range.
    """

    vehicle: str
    subtask: int
    view: View
    places: list[Place]
    action: Action | None = None
    is_fallback: bool = False


class Decider:
    """Serves all the RVs of a process: `request`, then `observe`, then `choose`.

    Those that were observed together are its `OpenDecisions`. An actor takes them at well under half the cost each.
    In a run with a pipeline, `real` is the executor of the stages that stay on these RVs.
    """

    def __init__(self, world: ShardWorld, policy: Policy, first_number: int = 1) -> None:
        self.world = world
        self._policy = policy
        self.real: StageExecutor | None = None
        self.ask_ahead_s = 0.0
        self.numbers = itertools.count(first_number)

        tables = world.tables
        self.work = new_work(tables)
        self.rv_states = new_table(RvState, len(world.vehicles))
        self.rv_states["vehicle"] = np.arange(len(world.vehicles))
        rewind(tables, self.work, self.rv_states)
        # After a restart, these are on record already, or given up as lost.
        settled = np.flatnonzero([name in world.settled_tasks for name in world.task_ids])
        self.work.tasks["done"][settled] = tables.tasks["subtask_count"][settled]

        views = new_views(len(world.members) + 1, len(world.rsus), len(world.sv_rows), len(tables.flows))
        self.views = {name: view_at(views, row) for row, name in enumerate(world.members)}
        self._spare_view = view_at(views, len(world.members))
        self._history_bytes = views.history.data.cast("B")
        self._sv_readings = SvReadings(world)
        self._loads = Loads(world, self.work)
        self.observations = new_observations(_MOST_AT_ONCE)

        self._specs = new_table(PolicySpec, len(world.vehicles))
        self._plain_rules = self._specs["plain_rule"]
        self._met = {name for name in world.members if world.vehicles[world.rv_rows[name]].task_count}
        rvs = [name for name in world.members if name in self._met]
        self._specs[[world.rv_rows[name] for name in rvs]] = table_of(PolicySpec, [policy.spec(name) for name in rvs])

        self._describer = Describer(
            world.episode,
            tables,
            self.work,
            world.directory,
            world.task_names,
            world.class_names,
            world.attribute_names,
        )
        self._plain_action = new_table(Action, 1)
        self._unchosen: list[Opened] = []
        self._choose_first = policy.first_row_chooser(self)

    def meet(self, name: str, task: int) -> None:
        """Prepare for a user's task, in a row that may have been another's, on an RV that may have had none."""
        self._describer.forget(task)
        if name not in self._met:
            row = self.world.rv_rows[name]
            self._specs[row : row + 1] = table_of(PolicySpec, [self._policy.spec(name)])
            self._met.add(name)

    def request(self, name: str, now_s: float, last_choices: bytes) -> OffloadingRequest:
        """Return an RV's request to the RSU that is nearest at that time."""
        world = self.world
        here = world.where(world.rv_rows[name], now_s)
        return OffloadingRequest(
            episode=world.episode,
            sender=name,
            receiver=world.rsu_ids[world.rsu_to_ask(here)],
            number=next(self.numbers),
            motion=motion_message(here, now_s),
            last_choices=last_choices,
        )

    def note_round_trip(self, took_s: float) -> None:
        """Adjust `ask_ahead_s`, so that most answers are there in time, and RVs ask no earlier than that needs."""
        ahead_s = min(_ROUND_TRIPS_AHEAD * took_s, self.world.result_lead_s)
        self.ask_ahead_s += _SMOOTHING * (ahead_s - self.ask_ahead_s)

    def due_subtask(self, rv_state: RvState, now_s: float) -> int:
        """Return the subtask that is due, with no server in view."""
        no_svs = self._sv_readings.of([], {}, ())
        subtask, _, _ = self._open(rv_state, self._spare_view, now_s, RsuReading(), no_svs)
        return subtask

    def local_view(self, subtask: int, rsu: int, now_s: float) -> View:
        """Return a view for running that subtask on its RV. It holds until the next call."""
        open_local_view(self.world.tables, self.work, self._spare_view, subtask, rsu, float(now_s))
        return self._spare_view

    def observe(
        self,
        rv_state: RvState,
        now_s: float,
        outlook: Outlook,
        last_choices: bytes,
        heard: Mapping[str, SvStatus],
        refused: Container[str],
        round_trip_s: float = 0.0,
        radio_wait_s: float = 0.0,
    ) -> Opened:
        """Open an RV's decision from an outlook, with what SVs have told it themselves, and those that refused it."""
        name = outlook.receiver
        if name in [one.vehicle for one in self._unchosen]:  # Its view is about to be written anew.
            self._choose_all()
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
            radio_wait_s=float(radio_wait_s),
        )
        if self.world.links_queue:
            self._loads.note_links(outlook)
        if self.world.shares_loads:  # A silent server is closed, but to a script, which may fall back.
            self._loads.note_others(outlook, now_s, closes_silent=not self._is_scripted(name))
        view = self.views[name]
        subtask, place_count, place = self._open_with_real_backlog(rv_state, view, now_s, rsu, svs)
        opened = Opened(name, subtask, view, records_of(Place, view.places[:place_count]))
        if not place_count:
            return opened
        if place != CLOSED:
            opened.action = record_at(Action, self._plain_action, 0)
        elif self._may_leave_script(name, rv_state):
            opened.action = Action(LOCAL_PLACE)
            opened.is_fallback = True
        else:
            self._unchosen.append(opened)
            if len(self._unchosen) == _MOST_AT_ONCE:
                self._choose_all()
        return opened

    def choose(self, opened: Opened) -> Action:
        """Return a decision's action. If the policy must be asked, it is asked for all that wait."""
        if not opened.action:
            self._choose_all()
        assert opened.action
        return opened.action

    def vehicles(self, rows: Indices) -> list[str]:
        return [self._unchosen[row].vehicle for row in rows]

    def describe(self, row: int) -> Decision:
        return self._describer.describe(self._unchosen[row].view)

    def _choose_all(self) -> None:
        if len(self._unchosen) == 1:
            with self._policy.running():
                actions = [self._choose_first()]
        else:
            actions = records_of(Action, self._policy.choose(self, np.arange(len(self._unchosen))))
        for opened, action in zip(self._unchosen, actions, strict=True):
            opened.action = action
        self._unchosen = []

    def _may_leave_script(self, name: str, rv_state: RvState) -> bool:
        """Return whether a script's closed place is excused: by a fault, by a link, or as it is a user's task."""
        world = self.world
        return self._is_scripted(name) and bool(world.faults or world.network or rv_state.task >= world.briefed_tasks)

    def _is_scripted(self, name: str) -> bool:
        return bool(self._plain_rules.item(self.world.rv_rows[name]) == SCRIPTED)

    def _open_with_real_backlog(
        self, rv_state: RvState, view: View, now_s: float, rsu: RsuReading, svs: Table[SvReading]
    ) -> tuple[int, int, int]:
        """Open a decision, in which the RV's own computer shows its real queue if that is the longer one."""
        if not self.real:
            return self._open(rv_state, view, now_s, rsu, svs)
        own = self.work.resources[rv_state.vehicle]
        timers = own.jobs, own.empty_s
        own.jobs, own.empty_s = real_backlog(self.real, own, now_s, self.world.time_scale) or timers
        try:
            return self._open(rv_state, view, now_s, rsu, svs)
        finally:
            own.jobs, own.empty_s = timers  # The timers go on by these.

    def _open(
        self, rv_state: RvState, view: View, now_s: float, rsu: RsuReading, svs: Table[SvReading]
    ) -> tuple[int, int, int]:
        row = len(self._unchosen)
        tables = self.world.tables
        return open_view(
            tables,
            self.work,
            rv_state,
            view,
            float(now_s),
            rsu,
            self.world.rsus_by_x,
            self.world.longest_range_m,
            svs,
            self._specs,
            shared_plan(),
            self.observations,
            row,
            self._plain_action,
        )
