"""Runs a joint policy on each round of due decisions, without any I/O.

The decisions of a round are all opened at one time, over the same loads: the newest that any of their outlooks has.
"""

from collections.abc import Sequence

import numpy as np
from google.protobuf.message import DecodeError

from offramp.errors import InputError
from offramp.model.action import ACTION_FIELDS, Action
from offramp.model.episode import NOBODY
from offramp.model.kinds import SV
from offramp.model.mobility import period_at
from offramp.model.tables import records_of
from offramp.model.view import View
from offramp.model.work import DONE, UNDECIDED, rewind_task
from offramp.policies.decision import Decision
from offramp.policies.policy import Indices, Policy
from offramp.protocol.briefing import ShardWorld
from offramp.protocol.checks import (
    BadMessage,
    check_due_decision,
    check_known,
    check_outlook,
    check_submission,
    check_sv_status,
)
from offramp.protocol.messages import Message
from offramp.protocol.shares import take_shares
from offramp.runtime.member import Member
from offramp.runtime.views.kernels import write_rsu
from offramp.runtime.views.loads import as_of_rsu
from offramp.runtime.views.opener import ViewOpener
from offramp.runtime.views.user_tasks import write_task
from offramp.wire.v1.base_station_pb2 import Submission
from offramp.wire.v1.offloading_pb2 import Choice, DueDecision, Outlook, Settings, SvStatus
from offramp_bs.rounds import Rounds


class Scheduler:
    """Takes RVs' due decisions, and returns the policy's choices for each round.

    Its `world` is briefed like the only RV shard. To the policy it is the `OpenDecisions` of the round in hand.
    """

    def __init__(self, world: ShardWorld, policy: Policy, host_s: float = 0.0) -> None:
        self._world = world
        self._policy = policy
        self.rounds = Rounds(world, host_s)
        self._opener = ViewOpener(world, 1)
        self.observations = self._opener.observations
        self._task_rows = {name: row for row, name in enumerate(world.task_ids[: world.briefed_tasks])}
        self._granted: dict[str, tuple[int, str]] = {}  # The last slot in which it gave each SV away, and to whom.
        self._open: list[tuple[DueDecision, View]] = []

    def take(self, now_s: float, decision: DueDecision) -> None:
        """Check a decision, and keep it for its round."""
        self._check(now_s, decision)
        self.rounds.add(now_s, decision)

    def decide(self, now_s: float) -> list[Message]:
        """Return the choices of the rounds that have closed."""
        decisions = self.rounds.take_closed(now_s)
        choices = {decision.request.sender: _answer(decision) for decision in decisions}
        self._open_all(now_s, decisions)
        if self._open:
            actions = records_of(Action, self._policy.choose(self, np.arange(len(self._open))))
            for (decision, view), action in zip(self._open, actions, strict=True):
                self._fill_in(now_s, choices[decision.request.sender], view, action)
        return list(choices.values())

    def vehicles(self, rows: Indices) -> list[str]:
        return [self._open[row][0].request.sender for row in rows]

    def describe(self, row: int) -> Decision:
        return self._opener.describer.describe(self._open[row][1])

    def _check(self, now_s: float, decision: DueDecision) -> None:
        world = self._world
        request = decision.request
        check_known(decision.sender, world.rsu_rows, "RSU")
        check_due_decision(world, decision, now_s)
        check_outlook(world, decision.outlook)
        for status in decision.outlook.service_vehicles:
            check_sv_status(world, status, now_s)
        if decision.submission:
            submission = _submission_of(decision)
            check_submission(world.directory, world.class_names, world.attribute_names, submission)
            owner, subtask_count = submission.sender, len(submission.subtasks)
        else:
            check_known(request.task, self._task_rows, "task")
            task = world.tables.tasks[self._task_rows[request.task]]
            owner, subtask_count = world.vehicle_ids[task.vehicle], task.subtask_count
        if owner != request.sender or len(decision.subtasks) != subtask_count or decision.position >= subtask_count:
            raise BadMessage(f"task `{request.task[:200]}` has another vehicle, or another number of subtasks")

    def _open_all(self, now_s: float, decisions: Sequence[DueDecision]) -> None:
        """Open the decisions. One is left out, and so stays local, if its RV has left all coverage since it asked."""
        world = self._world
        opener = self._opener
        outlooks = self._note_loads(now_s, decisions)
        svs = self._newest_statuses(decisions)
        spare_slots = list(range(len(world.task_ids) - world.briefed_tasks))
        self._open = []
        for decision in decisions:
            request = decision.request
            rv = world.rv_rows[request.sender]
            _, nearest = world.nearest_and_covering(world.where(rv, now_s))
            subtask = self._write_progress(decision, spare_slots)
            if NOBODY in (nearest, subtask):
                continue
            self._write_own_computer(rv, decision)
            own = decision.outlook
            newest = outlooks.get(world.rsu_ids[nearest]) or as_of_rsu(own, world.rsu_ids[nearest])
            rsu = opener.read_rsu(newest, decision.round_trip_s, decision.radio_wait_s)
            rsu = rsu._replace(other_rvs=own.other_rvs, others_subtasks=own.others_subtasks)
            readings = opener.read_vehicles(own, request.last_choices, svs, set(decision.refused_by))
            view = opener.views[request.sender]
            opener.open(opener.rv_states[rv], view, subtask, now_s, rsu, readings, 0)
            self._open.append((decision, view))

    def _note_loads(self, now_s: float, decisions: Sequence[DueDecision]) -> dict[str, Outlook]:
        """Write the wired servers' loads. Return the newest outlook of each RSU that has sent one."""
        world = self._world
        opener = self._opener
        in_order = [one.outlook for one in sorted(decisions, key=lambda one: one.passage.sent_s)]
        outlooks = {outlook.sender: outlook for outlook in in_order}
        if world.shares_loads:
            others = {load.sender: load for one in in_order for load in one.servers if load.sender not in outlooks}
            opener.loads.note_others(outlooks.values(), others.values(), now_s, closes_silent=True)
        for outlook in outlooks.values():
            opener.loads.note_links(outlook)
            write_rsu(world.tables, opener.work, opener.read_rsu(outlook))
        return outlooks

    def _newest_statuses(self, decisions: Sequence[DueDecision]) -> dict[str, SvStatus]:
        """Return the newest status of each SV, with any lease that the BS has given away since."""
        told = [status for one in decisions for status in (*one.outlook.service_vehicles, *one.heard)]
        newest = {status.sender: status for status in sorted(told, key=lambda status: status.motion.at_s)}
        for name, status in newest.items():
            slot, holder = self._granted.get(name, (NOBODY, ""))
            if slot > status.lease_slot:
                status.lease_slot = slot
                status.holder = holder
                status.spent_j = 0.0
        return newest

    def _write_progress(self, decision: DueDecision, spare_slots: list[int]) -> int:
        """Write how far a decision's task has got. Return its subtask's row, or NOBODY if there is no room for it."""
        world = self._world
        work = self._opener.work
        if not decision.submission:
            task = self._task_rows[decision.request.task]
        elif not spare_slots:
            return NOBODY
        else:
            try:
                task = write_task(world, spare_slots.pop(), _submission_of(decision))
            except InputError:  # Its own RV would not have taken it.
                return NOBODY
            rewind_task(world.tables, work, task)
            self._opener.describer.forget(task)
        first: int = world.tables.tasks["first_subtask"].item(task)
        progress = work.progress[first : first + len(decision.subtasks)]
        holders = [world.directory.places[subtask.holder] for subtask in decision.subtasks]
        progress["state"] = [DONE if subtask.is_decided else UNDECIDED for subtask in decision.subtasks]
        progress["lost_results"] = [subtask.lost_results for subtask in decision.subtasks]
        progress["kind"], progress["server"] = zip(*holders, strict=True)
        return first + decision.position

    def _write_own_computer(self, rv: int, decision: DueDecision) -> None:
        own = self._opener.work.resources[rv]
        own.jobs = decision.jobs
        own.empty_s = decision.free_s
        own.incoming = decision.incoming
        own.incoming_cycles = decision.incoming_cycles
        take_shares(decision.shares, own)

    def _fill_in(self, now_s: float, choice: Choice, view: View, action: Action) -> None:
        world = self._world
        place = view.places[action.place]
        choice.server = world.directory.server_id(place.kind, place.server)
        choice.settings.CopyFrom(Settings(**{name: getattr(action, name) for name in ACTION_FIELDS}))
        slot = period_at(now_s, world.constants.slot_s)
        if place.kind == SV and slot > self._granted.get(choice.server, (NOBODY, ""))[0]:
            self._granted[choice.server] = slot, choice.vehicle


def _submission_of(decision: DueDecision) -> Submission:
    try:
        return Submission.FromString(decision.submission)
    except DecodeError:
        raise BadMessage("a due decision's submission cannot be read") from None


def _answer(decision: DueDecision) -> Choice:
    """Return the choice of the local place."""
    request = decision.request
    return Choice(
        episode=decision.episode,
        sender="bs",
        receiver=decision.sender,
        vehicle=request.sender,
        number=request.number,
        task=request.task,
    )


class SchedulingStation:
    """The BS as a member under a joint policy: its aggregator, and beside that the scheduler."""

    def __init__(self, aggregator: Member, scheduler: Scheduler) -> None:
        self.aggregator = aggregator
        self.scheduler = scheduler

    @property
    def due_s(self) -> float:
        return min(self.aggregator.due_s, self.scheduler.rounds.due_s)

    def wake(self, now_s: float) -> list[Message]:
        if self.scheduler.rounds.due_s <= now_s:
            return self.scheduler.decide(now_s)
        return self.aggregator.wake(now_s)

    def receive(self, now_s: float, message: Message) -> list[Message]:
        if not isinstance(message, DueDecision):
            return self.aggregator.receive(now_s, message)
        self.scheduler.take(now_s, message)
        return []
