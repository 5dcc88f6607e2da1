"""An RV's failed tasks, from the instant of the failure until they are on record.

The RV's clock decides: the task ends at once, and leaves the RV's own computer and radio. Each server that has
something of it gets a Cancel, and answers with how far it had got. The record waits for that, but not for ever.
"""

import math
from dataclasses import dataclass, field

from offramp.model.episode import task_due_s
from offramp.model.failures import condemn
from offramp.model.jit import as_compiled
from offramp.model.subtasks import end_upload
from offramp.model.tasks import fail_task
from offramp.model.work import IN_FLIGHT, RvState
from offramp.protocol.messages import Answer, Message
from offramp.wire.v1.offloading_pb2 import Cancel, Cancelled, Downloaded, Hop, Refused, Result, Uploaded
from offramp_vehicle.decider import Decider
from offramp_vehicle.dispatcher import Dispatcher
from offramp_vehicle.offloads import Offload, Offloads
from offramp_vehicle.recorder import TaskRecorder
from offramp_vehicle.states import NOT_UPLOADED, OFFLOADING, Event, Offloading


@dataclass
class _Attempt:
    """An offload that was in `state` when its task failed, with what has been heard of it since."""

    offload: Offload
    state: Offloading
    upload_s: float = 0.0
    part_left: float = 0.0


@dataclass
class _Failed:
    """The task in that row, whose record waits until `until_s` for those of the `told` servers that are `awaited`."""

    task: int
    failed_s: float
    until_s: float
    attempts: dict[int, _Attempt] = field(default_factory=dict)
    told: set[str] = field(default_factory=set)
    awaited: set[str] = field(default_factory=set)


class Failures:
    """`open` has the failed tasks that are not on record yet, oldest first, by their ids."""

    def __init__(
        self, decider: Decider, rv_state: RvState, offloads: Offloads, dispatcher: Dispatcher, recorder: TaskRecorder
    ) -> None:
        self._world = decider.world
        self._work = decider.work
        self._rv_state = rv_state
        self._name = decider.world.vehicle_ids[rv_state.vehicle]
        self._offloads = offloads
        self._dispatcher = dispatcher
        self._recorder = recorder
        self.open: dict[str, _Failed] = {}
        self._by_number: dict[int, _Failed] = {}
        self.due_s = math.inf

    def condemn(self, at: int, failure: int, now_s: float) -> None:
        """Have the task in that row fail at the RV's next look, unless it has been dropped by now."""
        task = self._world.tables.tasks[at]
        if not (task.drops and task_due_s(task) < now_s):
            condemn(self._work, self._rv_state, at, failure, now_s)

    def fail_first(self, now_s: float, until_s: float) -> list[Message]:
        """End the first task of the queue `failing`. Return its Cancels or, if no server has anything, its record."""
        task = int(self._rv_state.failing)
        failed = _Failed(task, float(self._work.failing[task].failed_s), until_s)
        for offload in self._offloads.latest.pop(task, {}).values():
            is_over = offload.state in (Offloading.FETCHED, Offloading.WITHDRAWN)
            if not is_over and self._work.progress[offload.request.row].state == IN_FLIGHT:
                failed.attempts[offload.request.number] = _Attempt(offload, offload.state)
                self._by_number[offload.request.number] = failed
                if offload.state in OFFLOADING:
                    self._offloads.move(offload, Event.FAILED, now_s)
        self._recorder.note_failure(task)
        with as_compiled():
            fail_task(self._world.tables, self._work, self._rv_state)
        self.open[self._world.task_ids[task]] = failed
        self.due_s = min(self.due_s, until_s)
        servers = {server for attempt in failed.attempts.values() for server in self._servers_of(attempt.offload)}
        return self._cancel(failed, servers) or self._close(failed)

    def take_late_answer(self, answer: Answer, now_s: float) -> list[Message]:
        """Take in an answer that crossed its task's Cancel. It may be from an RSU that a result was handed to."""
        failed = self._by_number.get(answer.number)
        if not failed:
            return []
        attempt = failed.attempts[answer.number]
        offload = attempt.offload
        if isinstance(answer, Downloaded) and not offload.hops:
            offload.hops.append(answer.hop)
        elif isinstance(answer, Refused):
            self._note_upload(attempt, answer.upload_s, now_s)
        elif isinstance(answer, Uploaded | Result):
            self._note_upload(attempt, answer.timing.upload_s, now_s)
            if answer.timing.compute_end_s:
                offload.timing = answer.timing
        return self._cancel(failed, {answer.sender} & self._world.wired_rows.keys())

    def take_cancelled(self, cancelled: Cancelled, now_s: float) -> list[Message]:
        """Take in a server's answer. Return the task's record if that was the last."""
        failed = self.open.get(cancelled.task)
        if not failed or cancelled.sender not in failed.awaited:
            return []
        failed.awaited.remove(cancelled.sender)
        for withdrawal in cancelled.withdrawals:
            if attempt := failed.attempts.get(withdrawal.number):
                attempt.part_left = max(attempt.part_left, withdrawal.part_left)
                if withdrawal.HasField("hop"):
                    attempt.offload.hops.append(withdrawal.hop)
                if withdrawal.HasField("timing"):
                    attempt.offload.timing = withdrawal.timing
                    self._note_upload(attempt, withdrawal.timing.upload_s, now_s)
        return [] if failed.awaited else self._close(failed)

    def give_up_overdue(self, now_s: float) -> list[Message]:
        """Return the records that wait no longer."""
        overdue = [failed for failed in self.open.values() if failed.until_s <= now_s]
        return [message for failed in overdue for message in self._close(failed)]

    def _servers_of(self, offload: Offload) -> set[str]:
        route = offload.request.route
        nodes = {leg.target for leg in (*route.uploads, *route.far_wires)} | {leg.source for leg in route.far_wires}
        return {self._world.node_ids[node] for node in nodes} | (offload.servers & self._world.wired_rows.keys())

    def _cancel(self, failed: _Failed, servers: set[str]) -> list[Message]:
        """Return a Cancel for each of those servers that has had none."""
        untold = servers - failed.told
        failed.told |= untold
        failed.awaited |= untold
        world = self._world
        task = world.task_ids[failed.task]
        return [Cancel(episode=world.episode, sender=self._name, receiver=name, task=task) for name in sorted(untold)]

    def _note_upload(self, attempt: _Attempt, upload_s: float, now_s: float) -> None:
        if upload_s:
            attempt.upload_s = upload_s
            attempt.offload.uploaded_s = min(attempt.offload.uploaded_s, now_s)

    def _close(self, failed: _Failed) -> list[Message]:
        """Return a task's record, and the Frees for the servers that hold its outputs and have not been told."""
        del self.open[self._world.task_ids[failed.task]]
        self.due_s = min((other.until_s for other in self.open.values()), default=math.inf)
        for number, attempt in failed.attempts.items():
            del self._by_number[number]
            self._settle(failed, attempt)
        frees = [free for free in self._dispatcher.frees(failed.task) if free.receiver not in failed.told]
        return [self._recorder.failed_task(failed.task), *frees]

    def _settle(self, failed: _Failed, attempt: _Attempt) -> None:
        """Write into a withdrawn subtask's row what it had used when its task failed."""
        offload = attempt.offload
        request = offload.request
        route = request.route
        progress = self._work.progress[request.row]
        offload.hops = self._hops_until_failure(failed, attempt)
        for hop in offload.hops:
            took_s = hop.end_s - hop.start_s
            if hop.sender == self._name and attempt.state in NOT_UPLOADED:
                end_upload(self._work, self._rv_state, request.row, route.uploads[0].tx_power_w, took_s)
            elif route.fetch and hop.sender == self._world.node_ids[route.fetch.source]:
                progress.fetch_s = took_s
            elif hop.receiver == self._name:
                progress.download_s = took_s
        if timing := offload.timing:
            is_paid = attempt.state is Offloading.BACK
            self._offloads.charge_server(offload, (0.0 if is_paid else 1.0) - attempt.part_left)
            progress.joined_s = timing.joined_s
            progress.compute_start_s = timing.compute_start_s
            progress.compute_end_s = timing.compute_end_s
        self._recorder.note_arrival(offload, failed.failed_s)

    def _hops_until_failure(self, failed: _Failed, attempt: _Attempt) -> list[Hop]:
        """Return an attempt's radio legs in order. No server says when an upload began that has ended."""
        offload = attempt.offload
        hops = offload.hops
        if offload.sent_s < math.inf and not any(hop.sender == self._name for hop in hops):
            hops = [*hops, self._likely_upload(failed, attempt)]
        for hop in hops:
            hop.waited_s = max(hop.waited_s - max(hop.start_s - failed.failed_s, 0.0), 0.0)
            hop.start_s = min(hop.start_s, failed.failed_s)
            hop.end_s = min(hop.end_s, failed.failed_s)
        return sorted(hops, key=lambda hop: hop.start_s)

    def _likely_upload(self, failed: _Failed, attempt: _Attempt) -> Hop:
        offload = attempt.offload
        upload = offload.request.route.uploads[0]
        hop = Hop(sender=self._name, receiver=self._world.node_ids[upload.target])
        hop.start_s = hop.end_s = offload.sent_s
        if offload.uploaded_s < math.inf:
            upload_s = attempt.upload_s or self._work.progress[offload.request.row].upload_s
            hop.start_s = max(min(offload.uploaded_s, failed.failed_s) - upload_s, offload.sent_s)
            hop.end_s = hop.start_s + upload_s
            hop.waited_s = hop.start_s - offload.sent_s
        elif attempt.state is Offloading.UPLOADING:  # Its server has gone silent. An upload that began is paid for.
            hop.end_s += self._world.abandoned_upload_s(upload, max(failed.failed_s - offload.sent_s, 0.0))
        return hop
