"""One RV, without any I/O: it looks at its tasks, carries out its decisions, and takes the servers' answers.

It never waits for ever: whatever a server has not answered in time, the RV runs itself, as a *fallback*. If it cannot
fetch the inputs for that, it runs their subtasks again too.
"""

import math

from offramp.model.action import DEFAULT, Action
from offramp.model.failures import OUT_OF_RANGE, REJECTED
from offramp.model.kinds import LOCAL
from offramp.model.legs import Leg
from offramp.model.tables import records_of
from offramp.model.view import LOCAL_PLACE, View, is_covered
from offramp.protocol.checks import BadMessage, check_answer, check_cancelled, check_choice, check_known, check_outlook
from offramp.protocol.messages import Answer, Message, reason_of
from offramp.wire.v1.offloading_pb2 import (
    Accepted,
    Cancelled,
    Choice,
    Downloaded,
    Holding,
    Outlook,
    Refused,
    Result,
    Uploaded,
)
from offramp_vehicle import kernels
from offramp_vehicle.decider import Decider
from offramp_vehicle.decisions import Decisions
from offramp_vehicle.dispatcher import Dispatcher, Request
from offramp_vehicle.failures import Failures
from offramp_vehicle.fallbacks import Fallbacks
from offramp_vehicle.offloads import Offload, Offloads
from offramp_vehicle.radio import Radio
from offramp_vehicle.recorder import TaskRecorder
from offramp_vehicle.route import LiveRoute
from offramp_vehicle.states import AWAITING_ANSWER, IGNORED, NOT_UPLOADED, OFFLOADING, Deciding, Event, Offloading

_EVENTS = {
    Accepted: Event.ACCEPTED,
    Refused: Event.REFUSED,
    Uploaded: Event.UPLOADED,
    Downloaded: Event.DOWNLOADED,
    Result: Event.RESULT,
}


class RequestVehicle:
    """An RV as a member.

    If `started` is a list, it gets the row of each subtask that is started, for whoever does the real work. At `fail_s`
    its next task will be dropped, unless that ends first.
    """

    def __init__(self, decider: Decider, name: str) -> None:
        world = decider.world
        rv_state = decider.rv_states[world.rv_rows[name]]
        self.name = name
        self._decider = decider
        self._world = world
        self._progress = decider.work.progress
        self._rv_state = rv_state
        self._model = world.tables, decider.work, rv_state

        self.recorder = TaskRecorder(world, decider.work, name)
        self._dispatcher = Dispatcher(world, name)
        self._radio = Radio(decider.work, rv_state)
        self._decisions = Decisions(decider, rv_state, self._dispatcher, self._radio)
        self.offloads = Offloads(
            decider, rv_state, self._dispatcher, self._radio, lambda one: self._decisions.note_choice(one.kind)
        )
        self._fallbacks = Fallbacks(decider, rv_state)
        self.failures = Failures(decider, rv_state, self.offloads, self._dispatcher, self.recorder)
        self.started: list[int] | None = None
        self.fail_s = math.inf
        self._tasks_done = 0

    @property
    def due_s(self) -> float:
        return min(self._decisions.due_s, self.offloads.next_deadline()[0], self.failures.due_s)

    @property
    def has_chosen(self) -> bool:
        """Whether it has an action, which it carries out when it next wakes."""
        return self._decisions.state is Deciding.CHOSEN

    def wake(self, now_s: float) -> list[Message]:
        decisions = self._decisions
        if self.fail_s <= now_s:
            return self._drop(now_s)
        if self.failures.due_s <= now_s:
            return self.failures.give_up_overdue(now_s)
        if decisions.link and decisions.link.poll_s <= now_s:
            return [decisions.poll(decisions.link, now_s)]
        if decisions.state is Deciding.CHOOSING:
            if self._decider.is_joint and not decisions.opened.action:
                return [decisions.ask_bs(now_s)]
            # It stays due, and is carried out at a time that includes what the choosing took.
            decisions.happen(Event.CHOICE)
            self._decider.choose(decisions.opened)
            return []
        messages: list[Message] = []
        since_s = min(decisions.look_s, now_s)
        if decisions.state is Deciding.CHOSEN:
            decisions.happen(Event.DISPATCH)
            since_s = now_s
            messages = self._dispatch(now_s)
        elif decisions.state in AWAITING_ANSWER and decisions.latest.deadline_s <= now_s:
            since_s = now_s
            self._fallbacks.rows.add(decisions.give_up(now_s))
        self._give_up_overdue(now_s)
        return messages + self._proceed(now_s, since_s)

    def receive(self, now_s: float, message: Message) -> list[Message]:
        if isinstance(message, Outlook):
            check_outlook(self._world, message)
            self._decisions.take_outlook(now_s, message)
            return []
        if isinstance(message, Answer):
            check_answer(self._world, message, now_s)
            return self._take_answer(now_s, message)
        if isinstance(message, Choice):
            check_choice(self._world, message)
            check_outlook(self._world, message.outlook)
            if message.outlook.receiver != self.name:
                raise BadMessage("a choice has its own RV's outlook")
            self._decisions.take_choice(now_s, message)
            return []
        if isinstance(message, Cancelled):
            check_cancelled(self._world, message)
            return self.failures.take_cancelled(message, now_s)
        if not isinstance(message, Holding):
            raise BadMessage(f"an RV takes no {type(message).__name__}")
        check_known(message.sender, self._world.wired_rows, "RSU or cloud")
        return self._dispatcher.answer_holder(message)

    def take_task(self, now_s: float, row: int) -> None:
        """Release a user's task, which has been written into the tables. Nothing is decided before time 0."""
        self._decider.meet(self.name, row)
        kernels.submit(*self._model, row, now_s)
        self._decisions.look_s = min(self._decisions.look_s, max(now_s, 0.0))

    def expect_no_word_before(self, number: int, until_s: float) -> None:
        """Give an offload's server that long, if it has accepted. It cannot go on without what the RV still owes it."""
        offload = self.offloads.open.get(number)
        if offload and offload.state in (Offloading.UPLOADING, Offloading.COMPUTING):
            offload.deadline_s = max(offload.deadline_s, until_s + self._world.patience_s)

    # Looking at its tasks.

    def _proceed(self, now_s: float, since_s: float) -> list[Message]:
        """Report the tasks that have ended, and see to a decision that has been due since `since_s`, or soon is."""
        messages = self._fall_back(now_s) if self._fallbacks.rows else []
        is_due = self._look(now_s, since_s, messages)
        if self._fallbacks.rows and self._fallbacks.ready():
            return messages + self._proceed(now_s, since_s)
        if is_due:
            return messages + self._decisions.begin(now_s, since_s)
        return messages + self._decisions.await_next(now_s, since_s)

    def _drop(self, now_s: float) -> list[Message]:
        """End the tasks whose deadlines have come. Decisions come after, at the next wake."""
        decisions = self._decisions
        since_s = min(decisions.look_s, now_s)
        messages: list[Message] = []
        if not self._look(now_s, since_s, messages) and decisions.state in AWAITING_ANSWER:
            decisions.happen(Event.NOT_DUE)
        decisions.look_s = since_s
        return messages

    def _look(self, now_s: float, since_s: float, messages: list[Message]) -> bool:
        """End the tasks that have finished or failed, add their messages, and return whether a decision is due."""
        decisions = self._decisions
        if since_s < now_s and self._world.constants.decide_every_s:
            kernels.look_at_tasks(*self._model, since_s)  # A timer that rings late must not cost a whole period.
        while True:
            is_due, decisions.look_s, decisions.may_be_due, self.fail_s, tasks_done = kernels.look_at_tasks(
                *self._model, now_s
            )
            if tasks_done > self._tasks_done:
                for task, record in self.recorder.finished_tasks(tasks_done - self._tasks_done):
                    self.offloads.latest.pop(task, None)
                    messages += [record, *self._dispatcher.frees(task)]
                self._tasks_done = tasks_done
            if self.fail_s > now_s:
                break
            self._fallbacks.forget(self._rv_state.failing)
            messages += self.failures.fail_first(now_s, now_s + decisions.patience_s(now_s))
            self._tasks_done += 1
        if self._radio.waiting:
            messages += self.offloads.pass_radio_on(now_s, now_s + decisions.patience_s(now_s))
        return is_due

    # Carrying out.

    def _dispatch(self, now_s: float) -> list[Message]:
        """Carry out the action that was chosen, and record the decision."""
        decision = self._decisions.latest
        opened = self._decisions.opened
        action = self._decider.choose(opened)
        kind = opened.places[action.place].kind
        messages = self._start(now_s, opened.subtask, opened.view, action, kind, decision.outlook.sender)
        if messages is None:
            return []
        record = self.recorder.record_of(opened.subtask)
        record.decision_latency_ms.append(max(now_s - decision.due_s, 0) * self._world.time_scale * 1000)
        record.fallbacks += opened.is_fallback
        wait_s = now_s - decision.first_due_s
        self.recorder.note_decision(opened.subtask, opened.places, self._decisions.round_trip_s, wait_s)
        return messages

    def _start(self, now_s: float, row: int, view: View, action: Action, kind: int, rsu: str) -> list[Message] | None:
        """Start a subtask's route, and return its messages. Return None if it is no longer ready."""
        leg_count = kernels.start(*self._model, view, action, float(now_s))
        if not leg_count:
            return None
        task = self._progress["task"].item(row)
        self._fallbacks.rows.discard(row)
        if self.started is not None:
            self.started.append(row)
        if kind == LOCAL:
            self._decisions.note_choice(LOCAL)
        if leg_count == 1:
            self.offloads.latest.get(task, {}).pop(row, None)
            return []
        is_split = self._progress["fraction"].item(row) != DEFAULT
        route = LiveRoute(records_of(Leg, view.legs[:leg_count]), is_split=is_split)
        request = Request(row, task, next(self._decider.numbers), route)
        decision = self._decisions.latest
        deadline_s = now_s + self._decisions.patience_s(now_s, rsu)
        return self.offloads.begin(Offload(request, kind, decision.outlook, decision.first_due_s, deadline_s), now_s)

    def _give_up_overdue(self, now_s: float) -> None:
        while True:
            deadline_s, number = self.offloads.next_deadline()
            if deadline_s > now_s:
                return
            offload = self.offloads.open[number]
            self.offloads.move(offload, Event.OVERDUE, now_s)
            self._fallbacks.give_up(offload.request)

    def _fall_back(self, now_s: float) -> list[Message]:
        """Start those of the fallbacks that are ready, and return the messages that fetch their inputs."""
        link = self._decisions.link
        rsu = self._decisions.rsu_to_ask(now_s)
        messages: list[Message] = []
        for row in self._fallbacks.ready():
            view = self._decider.opener.local_view(row, rsu, now_s)
            if view.point.far_count and not is_covered(view):
                self.failures.condemn(int(view.point.task), OUT_OF_RANGE, now_s)
                continue
            messages += self._start(now_s, row, view, Action(LOCAL_PLACE), LOCAL, self._world.rsu_ids[rsu]) or []
            self.recorder.record_of(row).fallbacks += 1
            self.recorder.note_decision(row, [], link.round_trip_s(now_s) if link else 0.0)
        return messages

    # Servers' answers.

    def _take_answer(self, now_s: float, message: Answer) -> list[Message]:
        event = _EVENTS[type(message)]
        if isinstance(message, Refused) and message.reason == Refused.REASON_REJECTED:
            event = Event.REJECTED
        offload = self.offloads.open.get(message.number)
        if offload and event not in OFFLOADING[offload.state] and event not in IGNORED[offload.state]:
            raise BadMessage(f"a subtask that is {offload.state.name} gets no {type(message).__name__}")
        decisions = self._decisions
        if decisions.link and isinstance(message, Result) and message.HasField("outlook"):
            decisions.link.take_outlook(now_s, message.outlook)
        if isinstance(message, Refused | Uploaded) and message.HasField("status"):
            decisions.heard[message.sender] = message.status
        if not offload:  # It was given up on, its task has failed, or this is a repeat.
            return self.failures.take_late_answer(message, now_s)
        if event in IGNORED[offload.state]:
            return []
        offload.servers.add(message.sender)
        return self._follow_answer(now_s, offload, event, message)

    def _follow_answer(self, now_s: float, offload: Offload, event: Event, message: Answer) -> list[Message]:
        """Take an offload to the state that an answer leads to, and return what follows from that."""
        frees_radio = offload.state in NOT_UPLOADED and self._world.constants.parallel
        self.offloads.move(offload, event, now_s, _upload_s(message))
        match message:
            case Accepted():
                self._wait_beyond(offload, message.next_word_s, now_s)
            case Refused():
                self._take_refusal(now_s, offload, message)
                return self._proceed(now_s, now_s)
            case Downloaded():
                return self._take_far_inputs(now_s, offload, message)
            case Uploaded():
                self._wait_beyond(offload, message.timing.compute_end_s, now_s)
                if message.timing.compute_end_s:
                    offload.timing = message.timing
                self.recorder.note_forecast(offload.request.row, message.timing)
                if frees_radio:
                    return self._proceed(now_s, now_s)
            case Result():
                back_s = self._take_result(now_s, offload, message)
                self._decisions.look_s = min(self._decisions.look_s, now_s if frees_radio else back_s)
        return []

    def _wait_beyond(self, offload: Offload, word_s: float, now_s: float) -> None:
        """Put an offload's deadline off until after its server will have spoken again."""
        offload.deadline_s = max(offload.deadline_s, max(word_s, now_s) + self._decisions.patience_s(now_s))

    def _take_far_inputs(self, now_s: float, offload: Offload, downloaded: Downloaded) -> list[Message]:
        request = offload.request
        self._progress["fetch_s"][request.row] = downloaded.download_s
        offload.hops.append(downloaded.hop)
        if request.route.uploads:
            self._wait_beyond(offload, now_s, now_s)
            return self.offloads.upload_fetched(offload, now_s)
        kernels.take_inputs(*self._model, request.row, now_s)
        self.recorder.note_arrival(offload, now_s)
        return self._proceed(now_s, now_s)

    def _take_result(self, now_s: float, offload: Offload, result: Result) -> float:
        """Take in a result, and return when it is back."""
        back_s = self.offloads.take_result(offload, result, now_s)
        self.recorder.note_arrival(offload, now_s)
        if self.started is None or now_s <= back_s:
            return back_s
        self.recorder.record_of(offload.request.row).overrun_s += now_s - back_s  # That wait was for real work.
        return now_s

    def _take_refusal(self, now_s: float, offload: Offload, refused: Refused) -> None:
        request = offload.request
        if refused.reason == Refused.REASON_REJECTED:
            self.failures.condemn(request.task, REJECTED, now_s)
            return
        self.recorder.record_of(request.row).refusals[reason_of(refused)] += 1
        is_sv_unwilling = refused.sender in self._world.sv_rows and refused.reason != Refused.REASON_STAGE_FAILED
        if refused.reason == Refused.REASON_OUTPUT_LOST:
            self._fallbacks.replace_outputs(request, refused.sender)
        elif not (is_sv_unwilling and self._decisions.decide_again(offload, refused.sender)):
            self._fallbacks.give_up(request)


def _upload_s(answer: Answer) -> float:
    """Return how long an answer says that its subtask's upload took."""
    if isinstance(answer, Uploaded | Result):
        return answer.timing.upload_s
    return answer.upload_s if isinstance(answer, Refused) else 0.0
