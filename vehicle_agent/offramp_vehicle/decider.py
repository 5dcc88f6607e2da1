"""From an RSU's outlook to an action, for the RVs of a process."""

import itertools
from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from offramp.model.action import CLOSED, Action
from offramp.model.deciding import PolicySpec
from offramp.model.episode import NOBODY
from offramp.model.plain_policies import SCRIPTED
from offramp.model.tables import Table, record_at, records_of, table_of
from offramp.model.view import LOCAL_PLACE, Place, View, is_covered
from offramp.model.work import RvState
from offramp.policies.decision import Decision
from offramp.policies.policy import Indices, Policy
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.messages import motion_message
from offramp.runtime.executor import StageExecutor, real_backlog
from offramp.runtime.views.kernels import RsuReading, SvReading
from offramp.runtime.views.opener import ViewOpener
from offramp.wire.v1.offloading_pb2 import OffloadingRequest, Outlook, SvStatus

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
    """Serves all the RVs of a process: `request`, then `observe`, then `choose`, unless the policy `is_joint`.

    Those that were observed together are its `OpenDecisions`. An actor takes them at well under half the cost each.
    In a run with a pipeline, `real` is the executor of the stages that stay on these RVs.
    """

    def __init__(self, world: ShardWorld, policy: Policy, first_number: int = 1) -> None:
        self.world = world
        self._policy = policy
        self.is_joint = policy.is_joint
        self.real: StageExecutor | None = None
        self.ask_ahead_s = 0.0
        self.numbers = itertools.count(first_number)

        self.opener = opener = ViewOpener(world, _MOST_AT_ONCE)
        self.work = opener.work
        self.rv_states = opener.rv_states
        self.observations = opener.observations
        # After a restart, these are on record already, or given up as lost.
        settled = np.flatnonzero([name in world.settled_tasks for name in world.task_ids])
        self.work.tasks["done"][settled] = world.tables.tasks["subtask_count"][settled]

        self._plain_rules = opener.specs["plain_rule"]
        self._layouts = opener.specs["layout"]
        self._met = {name for name in world.members if world.vehicles[world.rv_rows[name]].task_count}
        rvs = [name for name in world.members if name in self._met]
        opener.specs[[world.rv_rows[name] for name in rvs]] = table_of(PolicySpec, [policy.spec(name) for name in rvs])

        self._unchosen: list[Opened] = []
        self._choose_first = policy.first_row_chooser(self)

    def meet(self, name: str, task: int) -> None:
        """Prepare for a user's task, in a row that may have been another's, on an RV that may have had none."""
        self.opener.describer.forget(task)
        if name not in self._met:
            row = self.world.rv_rows[name]
            self.opener.specs[row : row + 1] = table_of(PolicySpec, [self._policy.spec(name)])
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
        subtask: int = NOBODY,
    ) -> Opened:
        """Open an RV's decision from an outlook, with what SVs have told it themselves, and those that refused it.

        Without a `subtask`, it is on the one that is due.
        """
        name = outlook.receiver
        opener = self.opener
        if name in [one.vehicle for one in self._unchosen]:  # Its view is about to be written anew.
            self._choose_all()
        svs = opener.read_vehicles(outlook, last_choices, heard, refused)
        rsu = opener.read_rsu(outlook, round_trip_s, radio_wait_s)
        if self.world.links_queue:
            opener.loads.note_links(outlook)
        if self.world.shares_loads:
            # A silent server is closed, but to a script, which may fall back, and to the BS, which may know better.
            closes_silent = subtask == NOBODY and not self._is_scripted(name)
            opener.loads.note_others([outlook], outlook.servers, now_s, closes_silent=closes_silent)
        if not self.real:
            return self._open(name, rv_state, subtask, now_s, rsu, svs)

        # The RV's own computer shows its real queue, if that is the longer one.
        own = self.work.resources[rv_state.vehicle]
        timers = own.jobs, own.empty_s, own.held_shares
        if backlog := real_backlog(self.real, own, now_s, self.world.time_scale):
            own.jobs, own.empty_s, own.held_shares = backlog.jobs, backlog.free_s, 0.0
        try:
            return self._open(name, rv_state, subtask, now_s, rsu, svs)
        finally:
            own.jobs, own.empty_s, own.held_shares = timers  # The timers go on by these.

    def choose(self, opened: Opened) -> Action:
        """Return a decision's action. If the policy must be asked, it is asked for all that wait."""
        if not opened.action:
            self._choose_all()
        assert opened.action
        return opened.action

    def vehicles(self, rows: Indices) -> list[str]:
        return [self._unchosen[row].vehicle for row in rows]

    def describe(self, row: int) -> Decision:
        return self.opener.describer.describe(self._unchosen[row].view)

    def _open(
        self, name: str, rv_state: RvState, subtask: int, now_s: float, rsu: RsuReading, svs: Table[SvReading]
    ) -> Opened:
        """List a decision's places, and settle its action, unless a network or the BS is to."""
        opener = self.opener
        view = opener.views[name]
        subtask, place_count, place = opener.open(rv_state, view, subtask, now_s, rsu, svs, len(self._unchosen))
        opened = Opened(name, subtask, view, records_of(Place, view.places[:place_count]))
        if not place_count or (self.is_joint and is_covered(view)):
            return opened
        if place != CLOSED:
            opened.action = record_at(Action, opener.plain_action, 0)
        elif self.is_joint or self._may_leave_script(name, rv_state):
            opened.action = Action(LOCAL_PLACE)
            opened.is_fallback = True
        else:
            self._unchosen.append(opened)
            reads_loads = self._layouts.item(rv_state.vehicle) == NOBODY  # The next outlook will replace them.
            if reads_loads or len(self._unchosen) == _MOST_AT_ONCE:
                self._choose_all()
        return opened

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
