"""One RV, without any I/O. `states.py` has its states.

For each decision it asks its nearest RSU, chooses from the outlook, and sends the subtask off. Where it knows when a
decision will be due, it asks about a round trip ahead. Over a network it goes by the latest outlook (`link.py`).

It never waits for ever: whatever a server has not answered in time, the RV runs itself, as a *fallback*. If it cannot
fetch the inputs for that, it runs their subtasks again too.
"""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from offramp.model.data import is_wired
from offramp.model.episode import NOBODY, Subtask
from offramp.model.jit import as_compiled
from offramp.model.kinds import LOCAL, SV
from offramp.model.mobility import coast, distance_m
from offramp.model.radio import alone_s, result_from_sv, v2v_rate_bps
from offramp.model.tables import record_at
from offramp.model.tasks import remember_choice
from offramp.model.view import LAST_CHOICES
from offramp.model.work import DONE, is_ready
from offramp.protocol.checks import BadMessage, check_answer, check_known, check_outlook
from offramp.protocol.messages import Answer, Message, motion_of, reason_of
from offramp.wire.v1.offloading_pb2 import (
    Accepted,
    Downloaded,
    Holding,
    OffloadingRequest,
    Outlook,
    Refused,
    Result,
    SvStatus,
    Uploaded,
)
from offramp_vehicle import kernels
from offramp_vehicle.decider import Decider, Opened
from offramp_vehicle.dispatcher import Dispatcher
from offramp_vehicle.kernels import Inputs
from offramp_vehicle.link import Link
from offramp_vehicle.recorder import TaskRecorder
from offramp_vehicle.states import DECIDING, HOLDING_RADIO, OFFLOADING, Deciding, Event, Offloading

# An RSU that has stopped answering is still asked, but gets only this share of the usual patience.
_PATIENCE_WHEN_SILENT = 0.1
_EVENTS = {
    Accepted: Event.ACCEPTED,
    Refused: Event.REFUSED,
    Uploaded: Event.UPLOADED,
    Downloaded: Event.DOWNLOADED,
    Result: Event.RESULT,
}


@dataclass
class _Decision:
    """What is known of the latest. `deadline_s` is the outlook's, and then the choice's.

    Its latency counts from `due_s`, and the wait for it, with the network's part and any refusals, from `first_due_s`.
    """

    request: OffloadingRequest
    asked_s: float = 0.0
    deadline_s: float = math.inf
    due_s: float = math.inf
    first_due_s: float = math.inf
    outlook: Outlook = field(default_factory=Outlook)


@dataclass
class _Offload:
    decision: _Decision
    subtask: int
    kind: int
    server: int
    inputs: Inputs
    rate_bps: float
    deadline_s: float
    state: Offloading


class RequestVehicle:
    def __init__(self, decider: Decider, name: str) -> None:
        self._decider, self._world, self.name = decider, decider.world, name
        self._row, self._progress = self._world.rv_rows[name], decider.work.progress
        self.recorder, self._dispatcher = TaskRecorder(self._world, decider.work, name), Dispatcher(decider, name)
        self._rv_state = decider.rv_states[self._row]
        self._model = self._world.tables, decider.work, self._rv_state
        self._look_s, self._may_be_due, self._tasks_done = 0.0, False, 0

        self.state, self._decision = Deciding.IDLE, _Decision(OffloadingRequest())
        self._opened: Opened
        self._offloads, self._fallbacks = dict[int, _Offload](), set[int]()
        self._deadlines: list[tuple[float, int]] = []  # A heap, with entries that have been put off since.
        self._last_choices = np.zeros(LAST_CHOICES, np.int8)
        self._heard: dict[str, SvStatus] = {}
        self._refused_by, self._silent_rsu = set[str](), ""
        network, key = self._world.network, self._world.vehicles[self._row].key
        self._link = Link(name, key / 2**64, network.wired_slack_s) if network else None
        self._asks = not network or network.ask_first
        self._round_trip_s = 0.0
        self.started: list[int] | None = None  # For whoever does the real work: the subtasks that it has started.

    @property
    def due_s(self) -> float:
        due_s = min(self._look_s, self._ask_ahead_s() if self.state is Deciding.IDLE else self._decision.deadline_s)
        return min(due_s, self._next_deadline()[0], self._link.poll_s if self._link else math.inf)

    def wake(self, now_s: float) -> list[Message]:
        if self._link and self._link.poll_s <= now_s:
            poll = self._request(now_s, undecided := int(self._rv_state.undecided))
            self._link.note_poll(poll.number, now_s, is_busy=undecided > 0)
            return [poll]
        since_s, messages = min(self._look_s, now_s), list[Message]()
        if self._happens(Event.CHOICE):
            # It stays due, and is carried out at a time that includes what the choosing took.
            self._decider.choose(self._opened)
            return []
        if self._happens(Event.DISPATCH):
            since_s, messages = now_s, self._dispatch(now_s)
        elif self._decision.deadline_s <= now_s and self._happens(Event.OVERDUE):
            since_s, self._silent_rsu = now_s, self._decision.request.receiver
            self._fallbacks.add(self._decider.due_subtask(self._rv_state, now_s))
        while (deadline := self._next_deadline())[0] <= now_s:
            offload = self._offloads[deadline[1]]
            self._happens_to(deadline[1], Event.OVERDUE)
            self._give_up(offload)
        return messages + self._proceed(now_s, since_s)

    def receive(self, now_s: float, message: Message) -> list[Message]:
        if isinstance(message, Outlook):
            check_outlook(self._world, message)
            self._take_outlook(now_s, message)
            return []
        if isinstance(message, Holding):
            check_known(message.sender, self._world.wired_rows, "RSU or cloud")
            return self._dispatcher.answer_holder(message)
        if not isinstance(message, Answer):
            raise BadMessage(f"an RV takes no {type(message).__name__}")
        check_answer(self._world, message, now_s)
        if self._link and isinstance(message, Result) and message.HasField("outlook"):
            self._link.take_outlook(now_s, message.outlook)
        if isinstance(message, Refused | Uploaded) and message.HasField("status"):
            self._heard[message.sender] = message.status
        if offload := self._offloads.get(message.number):  # Otherwise it was given up on.
            frees_radio = offload.state in HOLDING_RADIO and self._world.constants.parallel
            upload_s = message.timing.upload_s if isinstance(message, Uploaded | Result) else 0.0
            if self._happens_to(message.number, _EVENTS[type(message)], upload_s) or isinstance(message, Accepted):
                return self._take_answer(now_s, offload, message, frees_radio)
        return []

    def take_task(self, now_s: float, row: int) -> None:
        """Release a user's task, which has been written into the tables. Nothing is decided before time 0."""
        self._decider.meet(self.name, row)
        kernels.submit(*self._model, row, now_s)
        self._look_s = min(self._look_s, max(now_s, 0.0))

    def expect_no_word_before(self, number: int, until_s: float) -> None:
        """Give an offload's server that long, if it has accepted. It cannot go on without what the RV still owes it."""
        offload = self._offloads.get(number)
        if offload and offload.state in (Offloading.UPLOADING, Offloading.COMPUTING):
            offload.deadline_s = max(offload.deadline_s, until_s + self._world.patience_s)

    def subtask_of(self, number: int) -> int:
        return self._offloads[number].subtask

    def _happens(self, event: Event) -> bool:
        """Whether the decision's state takes the event."""
        if state := DECIDING[self.state].get(event):
            self.state = state
        return bool(state)

    def _happens_to(self, number: int, event: Event, upload_s: float = 0.0) -> bool:
        """The same for an offload, with what follows from leaving one state and entering the next."""
        offload = self._offloads[number]
        if not (state := OFFLOADING[before := offload.state].get(event)):
            return False
        offload.state, is_withdrawn = state, state is Offloading.WITHDRAWN
        if before is Offloading.SENT and not is_withdrawn:
            self._note_choice(offload.kind)
        if before in HOLDING_RADIO and state not in HOLDING_RADIO:
            if is_withdrawn and before is Offloading.UPLOADING:  # An upload that began is paid for.
                upload_s = alone_s(offload.inputs.uploaded_bytes(offload.kind), offload.rate_bps)
            kernels.free_radio(*self._model, offload.subtask, upload_s)
        if is_withdrawn:
            kernels.withdraw(*self._model, offload.subtask)
        if state not in OFFLOADING:
            del self._offloads[number]
        return True

    def _next_deadline(self) -> tuple[float, int]:
        """The earliest of any offload, with its number."""
        while self._deadlines:
            deadline_s, number = self._deadlines[0]
            if not (offload := self._offloads.get(number)):
                heapq.heappop(self._deadlines)
            elif offload.deadline_s > deadline_s:
                heapq.heapreplace(self._deadlines, (offload.deadline_s, number))
            else:
                return deadline_s, number
        return math.inf, NOBODY

    def _ask_ahead_s(self) -> float:
        return self._look_s - self._decider.ask_ahead_s if self._may_be_due and not self._link else math.inf

    def _patience_s(self, now_s: float, rsu: str | None = None) -> float:
        """For a first answer by way of that RSU, or else for a further one."""
        slack_s, patience_s = self._link.slack_s(now_s) if self._link else 0.0, self._world.patience_s
        is_silent = rsu == self._silent_rsu or (
            rsu and self._link and self._link.silence_s(now_s) > patience_s + slack_s
        )
        return patience_s * (_PATIENCE_WHEN_SILENT if is_silent else 1) + slack_s

    def _proceed(self, now_s: float, since_s: float) -> list[Message]:
        """Report the tasks that have finished, and see to a decision that has been due since `since_s`, or soon is."""
        messages = self._fall_back(now_s) if self._fallbacks else []
        is_due, self._look_s, tasks_done, self._may_be_due = kernels.look_at_tasks(*self._model, now_s)
        if self._fallbacks and any(is_ready(*self._model[:2], row) for row in self._fallbacks):
            return messages + self._proceed(now_s, since_s)
        if tasks_done > self._tasks_done:
            for task, record in self.recorder.finished_tasks(tasks_done - self._tasks_done):
                messages += [record, *self._dispatcher.frees(task)]
            self._tasks_done = tasks_done
        if not is_due and (self._decision.request.motion.at_s <= now_s or self.state is Deciding.ASKING):
            self._happens(Event.NOT_DUE)
        was_idle = self.state is Deciding.IDLE
        if is_due and self._knows_enough(now_s) and self._happens(Event.KNOWN):
            self._decision = _Decision(OffloadingRequest(), due_s=since_s, first_due_s=since_s)
            self._observe(now_s)
        elif (is_due or self._ask_ahead_s() <= now_s) and self._happens(Event.DUE if is_due else Event.SOON_DUE):
            if was_idle:
                messages.append(self._ask(now_s, now_s if is_due else self._look_s))
            self._decision.due_s = since_s
            self._decision.first_due_s = min(self._decision.first_due_s, since_s if is_due else math.inf)
            self._observe(now_s)
        return messages

    def _knows_enough(self, now_s: float) -> bool:
        return bool(self._link and not self._asks and not self._link.is_worth_asking(now_s))

    def _request(self, for_s: float, subtasks_left: int) -> OffloadingRequest:
        request = self._decider.request(self.name, for_s, self._last_choices.tobytes())
        request.holders.extend(self._dispatcher.holders)
        request.subtasks_left = subtasks_left
        return request

    def _ask(self, now_s: float, for_s: float) -> OffloadingRequest:
        world, task, undecided = self._world, self._rv_state.task, int(self._rv_state.undecided)
        if task == NOBODY and not undecided:  # It asks ahead of a release.
            task = world.vehicles[self._row].first_task + self._rv_state.next_task
            undecided = world.tables.tasks["subtask_count"].item(task)
        request = self._request(for_s, max(undecided - 1, 0))
        request.task = world.task_ids[task]
        self._decision = _Decision(request, asked_s=now_s, deadline_s=for_s + self._patience_s(now_s, request.receiver))
        return request

    def _take_outlook(self, now_s: float, outlook: Outlook) -> None:
        if outlook.sender == self._silent_rsu:
            self._silent_rsu = ""
        if self._link:
            self._link.take_outlook(now_s, outlook)
        if self._decision.request.number == outlook.number and self._happens(Event.OUTLOOK):
            self._round_trip_s = now_s - self._decision.asked_s
            self._decider.note_round_trip(self._round_trip_s)
            if self._link:  # That wait was the network's doing, and is no part of a decision's latency.
                self._decision.due_s = now_s
            self._decision.outlook = outlook
            self._observe(now_s)

    def _observe(self, now_s: float) -> None:
        if self.state is Deciding.CHOOSING:
            if link := self._link:
                self._round_trip_s = link.round_trip_s(now_s)
                if not self._asks:
                    self._decision.outlook = link.outlook_at(self._world.rsu_ids[self._nearest_rsu(now_s)])
            knowledge = self._last_choices.tobytes(), self._heard, self._refused_by, self._round_trip_s * bool(link)
            self._opened = self._decider.observe(self._rv_state, now_s, self._decision.outlook, *knowledge)
            self._decision.deadline_s = now_s

    def _dispatch(self, now_s: float) -> list[Message]:
        world, row, place = self._world, self._opened.subtask, self._decider.choose(self._opened)
        latency_ms = max(now_s - self._decision.due_s, 0) * world.time_scale * 1000
        via = world.rsu_rows[self._decision.outlook.sender]
        if (messages := self._start(now_s, row, (place.kind, place.server, via), place.rate_bps)) is None:
            return []
        self.recorder.record_of(row).decision_latency_ms.append(latency_ms)
        self.recorder.record_of(row).fallbacks += self._opened.is_fallback
        self.recorder.note_decision(row, self._opened.places, self._round_trip_s, now_s - self._decision.first_due_s)
        return messages

    def _start(self, now_s: float, row: int, place: tuple[int, int, int], rate_bps: float) -> list[Message] | None:
        """At a kind, a server and a nearest RSU. None if the subtask is not ready, since an input has been lost."""
        was_ready, near_bytes, far_bytes = kernels.start(*self._model, row, *place, now_s)
        if not was_ready:
            return None
        world, (kind, server, via) = self._world, place
        self._fallbacks.discard(row)
        if self.started is not None:
            self.started.append(row)
        if kind == LOCAL:
            self._note_choice(LOCAL)
            if not far_bytes:
                return []
        flows = range(world.tables.subtasks["flow_count"].item(row) if far_bytes else 0)
        far = [flow for at in flows if (flow := kernels.flow(*self._model[:2], row, at))[2] != NOBODY]
        inputs, number = Inputs(near_bytes, far_bytes, far), next(self._decider.numbers)
        state = Offloading.FETCHING if kind == LOCAL else Offloading.CLAIMING if kind == SV and far else Offloading.SENT
        deadline_s = now_s + self._patience_s(now_s, world.rsu_ids[via])
        self._offloads[number] = _Offload(self._decision, row, kind, server, inputs, rate_bps, deadline_s, state)
        heapq.heappush(self._deadlines, (deadline_s, number))
        return self._dispatcher.messages(row, number, inputs, rate_bps, (now_s, deadline_s))

    def _take_answer(self, now_s: float, offload: _Offload, message: Answer, frees_radio: bool) -> list[Message]:
        row = offload.subtask
        word_s = message.next_word_s if isinstance(message, Accepted) else now_s
        word_s = message.timing.compute_end_s if isinstance(message, Uploaded) else word_s
        offload.deadline_s = max(offload.deadline_s, max(word_s, now_s) + self._patience_s(now_s))
        match message:
            case Refused():
                self._take_refusal(offload, message)
                return self._proceed(now_s, now_s)
            case Downloaded():
                self._progress["fetch_s"][row] = message.download_s
                if offload.kind == SV:
                    return [self._upload_fetched(now_s, offload, message.number)]
                kernels.take_inputs(*self._model, row, now_s)
                self.recorder.note_arrival(row, offload.inputs)
                return self._proceed(now_s, now_s)
            case Uploaded():
                if message.timing.compute_end_s:
                    self._progress["joined_s"][row] = message.timing.joined_s
                    self._progress["compute_start_s"][row] = message.timing.compute_start_s
                self.recorder.note_change(row)
                return self._proceed(now_s, now_s) if frees_radio else []
            case Result():
                back_s = self._take_result(now_s, offload, message)
                if self.started is not None and now_s > back_s:  # That wait was for real work, and not for a decision.
                    self.recorder.record_of(row).overrun_s += now_s - back_s
                    back_s = now_s
                self._look_s = min(self._look_s, now_s if frees_radio else back_s)
        return []

    def _take_refusal(self, offload: _Offload, refused: Refused) -> None:
        self.recorder.record_of(offload.subtask).refusals[reason_of(refused)] += 1
        if refused.reason == Refused.REASON_OUTPUT_LOST:
            self._fallbacks.add(offload.subtask)
            lost_by = self._world.wired_rows.get(refused.sender)
            self._redo(source for source, _, holder in offload.inputs.far if holder == lost_by)
        elif refused.reason == Refused.REASON_STAGE_FAILED:
            self._give_up(offload)
        elif refused.sender in self._world.sv_rows and self._happens(Event.REFUSED):
            self._refused_by.add(refused.sender)
            before = offload.decision
            self._decision = _Decision(before.request, first_due_s=before.first_due_s, outlook=before.outlook)
        else:
            self._give_up(offload)

    def _upload_fetched(self, now_s: float, offload: _Offload, number: int) -> Message:
        """The rate is that of now, where the SV has got to."""
        world, sv = self._world, self._world.vehicle_ids[offload.server]
        seen = next(one.motion for one in offload.decision.outlook.service_vehicles if one.sender == sv)
        there, rv = coast(motion_of(seen), now_s - seen.at_s), world.vehicles[self._row]
        away_m = distance_m(world.where(self._row, now_s), there.x_m, there.y_m)
        link = rv.key, world.vehicles[offload.server].key, away_m, world.tables.subtasks["key"].item(offload.subtask)
        with as_compiled():
            offload.rate_bps = float(v2v_rate_bps(world.constants, rv.tx_power_w, *link, now_s))
        return self._dispatcher.execute(
            offload.subtask, number, offload.inputs, offload.rate_bps, (now_s, offload.deadline_s)
        )

    def _take_result(self, now_s: float, offload: _Offload, result: Result) -> float:
        """Return when the model has it back."""
        world, timing, is_lost, back_s = self._world, result.timing, False, result.back_s
        if offload.kind == SV:
            rv, here = world.vehicles[self._row].key, world.where(self._row, back_s)
            sv, subtask = world.vehicles[offload.server], record_at(Subtask, world.tables.subtasks, offload.subtask)
            with as_compiled():
                is_lost, timing.download_s = result_from_sv(
                    world.constants, rv, here, sv, motion_of(result.motion), subtask, back_s
                )
            back_s += timing.download_s
        back_s += result.passage.delay_s
        times_s = timing.joined_s, timing.compute_start_s, timing.compute_end_s, timing.download_s
        kernels.take_result(*self._model[1:], offload.subtask, times_s, is_lost, max(now_s, back_s))
        self.recorder.note_arrival(offload.subtask, offload.inputs, timing.wire_s)
        return back_s

    def _nearest_rsu(self, now_s: float) -> int:
        return self._world.nearest_rsu(self._world.where(self._row, now_s))

    def _note_choice(self, kind: int) -> None:
        remember_choice(self._last_choices, kind)
        self._refused_by.clear()

    def _give_up(self, offload: _Offload) -> None:
        self._fallbacks.add(offload.subtask)
        if offload.kind == LOCAL:
            self._redo(source for source, _, _ in offload.inputs.far)

    def _redo(self, sources: Iterable[int]) -> None:
        """They are run again on the RV itself, so no server can lose them twice."""
        for source in sources:
            if self._progress[source].state == DONE and is_wired(self._progress[source].kind):
                kernels.redo(*self._model, source)
                self._fallbacks.add(source)

    def _fall_back(self, now_s: float) -> list[Message]:
        """With those that are ready."""
        via, messages = self._nearest_rsu(now_s), list[Message]()
        for row in sorted(self._fallbacks):
            if (sent := self._start(now_s, row, (LOCAL, NOBODY, via), 0.0)) is not None:
                self.recorder.record_of(row).fallbacks += 1
                self.recorder.note_decision(row, [], self._link.round_trip_s(now_s) if self._link else 0.0)
                messages += sent
        return messages
