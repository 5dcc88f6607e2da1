"""One RV, without any I/O. `states.py` has its states.

For each decision it asks its nearest RSU, chooses from the outlook, and sends the subtask off. Where it knows when a
decision will be due, it asks about a round trip ahead. Over a network it goes by the latest outlook (`link.py`).

It never waits for ever: whatever a server has not answered in time, the RV runs itself, as a *fallback*. If it cannot
fetch the inputs for that, it runs their subtasks again too.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from offramp.model.action import Action
from offramp.model.episode import NOBODY
from offramp.model.history import remember_choice
from offramp.model.kinds import LOCAL, is_wired
from offramp.model.legs import Leg
from offramp.model.tables import records_of
from offramp.model.view import LAST_CHOICES, LOCAL_PLACE, View
from offramp.model.work import DONE, is_ready
from offramp.protocol.checks import BadMessage, check_answer, check_known, check_outlook
from offramp.protocol.messages import Answer, Message, reason_of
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
from offramp_vehicle.dispatcher import Dispatcher, Request
from offramp_vehicle.link import Link
from offramp_vehicle.offloads import Offload, Offloads
from offramp_vehicle.recorder import TaskRecorder
from offramp_vehicle.route import LiveRoute
from offramp_vehicle.states import DECIDING, HOLDING_RADIO, IGNORED, OFFLOADING, Deciding, Event, Offloading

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
    """What is known of the latest decision. `deadline_s` is the outlook's, and then the choice's.

    Its latency counts from `due_s`, and the wait for it, with the network's part and any refusals, from `first_due_s`.
    """

    request: OffloadingRequest = field(default_factory=OffloadingRequest)
    asked_s: float = 0.0
    deadline_s: float = math.inf
    due_s: float = math.inf
    first_due_s: float = math.inf
    outlook: Outlook = field(default_factory=Outlook)


class RequestVehicle:
    """If `started` is a list, it gets the row of each subtask that is started, for whoever does the real work."""

    def __init__(self, decider: Decider, name: str) -> None:
        world = decider.world
        self.name = name
        self._decider = decider
        self._world = world
        self._row = world.rv_rows[name]
        self._progress = decider.work.progress
        self._rv_state = decider.rv_states[self._row]
        self._model = world.tables, decider.work, self._rv_state

        self.recorder = TaskRecorder(world, decider.work, name)
        self._dispatcher = Dispatcher(world, name)
        self.offloads = Offloads(decider, self._rv_state, self._dispatcher, lambda one: self._note_choice(one.kind))
        self._fallbacks = set[int]()
        self.started: list[int] | None = None

        self._look_s = 0.0
        self._may_be_due = False
        self._tasks_done = 0

        self.state = Deciding.IDLE
        self._decision = _Decision()
        self._opened: Opened
        self._last_choices = np.zeros(LAST_CHOICES, np.int8)
        self._heard: dict[str, SvStatus] = {}
        self._refused_by = set[str]()
        self._silent_rsu = ""

        network = world.network
        phase = world.vehicles[self._row].key / 2**64
        self._link = Link(name, phase, network.wired_slack_s) if network else None
        self._always_asks = not network or network.ask_first
        self._round_trip_s = 0.0

    @property
    def due_s(self) -> float:
        decision_s = self._ask_ahead_s() if self.state is Deciding.IDLE else self._decision.deadline_s
        poll_s = self._link.poll_s if self._link else math.inf
        return min(self._look_s, decision_s, self.offloads.next_deadline()[0], poll_s)

    def wake(self, now_s: float) -> list[Message]:
        if self._link and self._link.poll_s <= now_s:
            return [self._poll(self._link, now_s)]
        if self.state is Deciding.CHOOSING:
            # It stays due, and is carried out at a time that includes what the choosing took.
            self._happen(Event.CHOICE)
            self._decider.choose(self._opened)
            return []
        messages: list[Message] = []
        since_s = min(self._look_s, now_s)
        if self.state is Deciding.CHOSEN:
            self._happen(Event.DISPATCH)
            since_s = now_s
            messages = self._dispatch(now_s)
        elif self.state is Deciding.ASKING and self._decision.deadline_s <= now_s:
            self._happen(Event.OVERDUE)
            since_s = now_s
            self._silent_rsu = self._decision.request.receiver
            self._fallbacks.add(self._decider.due_subtask(self._rv_state, now_s))
        self._give_up_overdue(now_s)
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
        return self._take_answer(now_s, message)

    def take_task(self, now_s: float, row: int) -> None:
        """Release a user's task, which has been written into the tables. Nothing is decided before time 0."""
        self._decider.meet(self.name, row)
        kernels.submit(*self._model, row, now_s)
        self._look_s = min(self._look_s, max(now_s, 0.0))

    def expect_no_word_before(self, number: int, until_s: float) -> None:
        """Give an offload's server that long, if it has accepted. It cannot go on without what the RV still owes it."""
        offload = self.offloads.open.get(number)
        if offload and offload.state in (Offloading.UPLOADING, Offloading.COMPUTING):
            offload.deadline_s = max(offload.deadline_s, until_s + self._world.patience_s)

    def _happen(self, event: Event) -> bool:
        """Take the decision to its next state. Return False if its state ignores the event."""
        if event in IGNORED[self.state]:
            return False
        self.state = DECIDING[self.state][event]
        return True

    # Deciding.

    def _proceed(self, now_s: float, since_s: float) -> list[Message]:
        """Report the tasks that have finished, and see to a decision that has been due since `since_s`, or soon is."""
        messages = self._fall_back(now_s) if self._fallbacks else []
        is_due, self._look_s, tasks_done, self._may_be_due = kernels.look_at_tasks(*self._model, now_s)
        if any(is_ready(self._world.tables, self._decider.work, row) for row in self._fallbacks):
            return messages + self._proceed(now_s, since_s)
        if tasks_done > self._tasks_done:
            for task, record in self.recorder.finished_tasks(tasks_done - self._tasks_done):
                messages += [record, *self._dispatcher.frees(task)]
            self._tasks_done = tasks_done
        if is_due:
            return messages + self._begin_decision(now_s, since_s)
        if self.state is Deciding.ASKING or self._decision.request.motion.at_s <= now_s:
            self._happen(Event.NOT_DUE)
        if self.state is Deciding.IDLE and self._ask_ahead_s() <= now_s:
            self._happen(Event.SOON_DUE)
            messages.append(self._ask(now_s, self._look_s))
            self._decision.due_s = since_s
        return messages

    def _begin_decision(self, now_s: float, since_s: float) -> list[Message]:
        """See to a decision that is due. Return the request for it, if it needs one."""
        is_idle = self.state is Deciding.IDLE
        if is_idle and self._knows_enough(now_s):
            self._happen(Event.KNOWN)
            self._decision = _Decision(due_s=since_s, first_due_s=since_s)
            self._observe(now_s)
            return []
        if not self._happen(Event.DUE):
            return []
        messages: list[Message] = [self._ask(now_s, now_s)] if is_idle else []
        self._decision.due_s = since_s
        self._decision.first_due_s = min(self._decision.first_due_s, since_s)
        self._observe(now_s)
        return messages

    def _knows_enough(self, now_s: float) -> bool:
        """Return whether to go by the latest outlook, and not ask."""
        return bool(self._link and not self._always_asks and not self._link.is_worth_asking(now_s))

    def _ask_ahead_s(self) -> float:
        """Return when to ask for the outlook of a decision that is not due yet."""
        return self._look_s - self._decider.ask_ahead_s if self._may_be_due and not self._link else math.inf

    def _patience_s(self, now_s: float, rsu: str | None = None) -> float:
        """Return how long to wait for an answer. A first answer comes by way of an `rsu`, which may be silent."""
        patience_s = self._world.patience_s
        slack_s = self._link.slack_s(now_s) if self._link else 0.0
        is_link_silent = rsu and self._link and self._link.silence_s(now_s) > patience_s + slack_s
        if is_link_silent or rsu == self._silent_rsu:
            patience_s *= _PATIENCE_WHEN_SILENT
        return patience_s + slack_s

    def _request(self, for_s: float, subtasks_left: int) -> OffloadingRequest:
        request = self._decider.request(self.name, for_s, self._last_choices.tobytes())
        request.holders.extend(self._dispatcher.holders)
        request.subtasks_left = subtasks_left
        return request

    def _poll(self, link: Link, now_s: float) -> OffloadingRequest:
        undecided = int(self._rv_state.undecided)
        poll = self._request(now_s, undecided)
        link.note_poll(poll.number, now_s, is_busy=undecided > 0)
        return poll

    def _ask(self, now_s: float, for_s: float) -> OffloadingRequest:
        """Begin a decision that is due at `for_s`, and return its request."""
        world = self._world
        task = self._rv_state.task
        undecided = int(self._rv_state.undecided)
        if task == NOBODY and not undecided:  # It asks ahead of a release.
            task = world.vehicles[self._row].first_task + self._rv_state.next_task
            undecided = world.tables.tasks["subtask_count"].item(task)
        request = self._request(for_s, max(undecided - 1, 0))
        request.task = world.task_ids[task]
        deadline_s = for_s + self._patience_s(now_s, request.receiver)
        self._decision = _Decision(request, asked_s=now_s, deadline_s=deadline_s)
        return request

    def _take_outlook(self, now_s: float, outlook: Outlook) -> None:
        if outlook.sender == self._silent_rsu:
            self._silent_rsu = ""
        if self._link:
            self._link.take_outlook(now_s, outlook)
        if self._decision.request.number == outlook.number and self._happen(Event.OUTLOOK):
            self._round_trip_s = now_s - self._decision.asked_s
            self._decider.note_round_trip(self._round_trip_s)
            if self._link:  # That wait was the network's doing, and is no part of a decision's latency.
                self._decision.due_s = now_s
            self._decision.outlook = outlook
            self._observe(now_s)

    def _observe(self, now_s: float) -> None:
        """Open the decision, if it is due and has its outlook."""
        if self.state is not Deciding.CHOOSING:
            return
        expected_trip_s = 0.0
        if self._link:
            expected_trip_s = self._link.round_trip_s(now_s)
            self._round_trip_s = expected_trip_s
            if not self._always_asks:
                self._decision.outlook = self._link.outlook_at(self._world.rsu_ids[self._nearest_rsu(now_s)])
        outlook = self._decision.outlook
        choices = self._last_choices.tobytes()
        self._opened = self._decider.observe(
            self._rv_state, now_s, outlook, choices, self._heard, self._refused_by, expected_trip_s
        )
        self._decision.deadline_s = now_s

    # Carrying out.

    def _dispatch(self, now_s: float) -> list[Message]:
        """Carry out the action that was chosen, and record the decision."""
        opened = self._opened
        action = self._decider.choose(opened)
        kind = opened.places[action.place].kind
        messages = self._start(now_s, opened.subtask, opened.view, action, kind, self._decision.outlook.sender)
        if messages is None:
            return []
        record = self.recorder.record_of(opened.subtask)
        record.decision_latency_ms.append(max(now_s - self._decision.due_s, 0) * self._world.time_scale * 1000)
        record.fallbacks += opened.is_fallback
        wait_s = now_s - self._decision.first_due_s
        self.recorder.note_decision(opened.subtask, opened.places, self._round_trip_s, wait_s)
        return messages

    def _start(self, now_s: float, row: int, view: View, action: Action, kind: int, rsu: str) -> list[Message] | None:
        """Start a subtask's route, and return its messages. Return None if an input has been lost meanwhile."""
        leg_count = kernels.start(*self._model, view, action, float(now_s))
        if not leg_count:
            return None
        self._fallbacks.discard(row)
        if self.started is not None:
            self.started.append(row)
        if kind == LOCAL:
            self._note_choice(LOCAL)
        if leg_count == 1:
            return []
        route = LiveRoute(records_of(Leg, view.legs[:leg_count]))
        request = Request(row, self._progress["task"].item(row), next(self._decider.numbers), route)
        deadline_s = now_s + self._patience_s(now_s, rsu)
        offload = Offload(request, kind, self._decision.outlook, self._decision.first_due_s, deadline_s)
        return self.offloads.begin(offload, now_s)

    def _nearest_rsu(self, now_s: float) -> int:
        return self._world.nearest_rsu(self._world.where(self._row, now_s))

    def _note_choice(self, kind: int) -> None:
        remember_choice(self._last_choices, kind)
        self._refused_by.clear()

    # Servers' answers.

    def _take_answer(self, now_s: float, message: Answer) -> list[Message]:
        event = _EVENTS[type(message)]
        offload = self.offloads.open.get(message.number)
        if offload and event not in OFFLOADING[offload.state] and event not in IGNORED[offload.state]:
            raise BadMessage(f"a subtask that is {offload.state.name} gets no {type(message).__name__}")
        if self._link and isinstance(message, Result) and message.HasField("outlook"):
            self._link.take_outlook(now_s, message.outlook)
        if isinstance(message, Refused | Uploaded) and message.HasField("status"):
            self._heard[message.sender] = message.status
        if not offload or event in IGNORED[offload.state]:  # It was given up on, or this is a repeat.
            return []

        frees_radio = offload.state in HOLDING_RADIO and self._world.constants.parallel
        upload_s = message.timing.upload_s if isinstance(message, Uploaded | Result) else 0.0
        self.offloads.move(offload, event, upload_s)
        match message:
            case Accepted():
                self._wait_beyond(offload, message.next_word_s, now_s)
            case Refused():
                self._take_refusal(offload, message)
                return self._proceed(now_s, now_s)
            case Downloaded():
                return self._take_far_inputs(now_s, offload, message)
            case Uploaded():
                self._wait_beyond(offload, message.timing.compute_end_s, now_s)
                self.recorder.note_forecast(offload.request.row, message.timing)
                if frees_radio:
                    return self._proceed(now_s, now_s)
            case Result():
                back_s = self._take_result(now_s, offload, message)
                self._look_s = min(self._look_s, now_s if frees_radio else back_s)
        return []

    def _wait_beyond(self, offload: Offload, word_s: float, now_s: float) -> None:
        """Put an offload's deadline off until after its server will have spoken again."""
        offload.deadline_s = max(offload.deadline_s, max(word_s, now_s) + self._patience_s(now_s))

    def _take_far_inputs(self, now_s: float, offload: Offload, downloaded: Downloaded) -> list[Message]:
        request = offload.request
        self._progress["fetch_s"][request.row] = downloaded.download_s
        offload.hops.append(downloaded.hop)
        if request.route.uploads:
            self._wait_beyond(offload, now_s, now_s)
            return self.offloads.upload_fetched(offload, now_s)
        kernels.take_inputs(*self._model, request.row, now_s)
        self.recorder.note_arrival(request.row, request.route, offload.hops)
        return self._proceed(now_s, now_s)

    def _take_result(self, now_s: float, offload: Offload, result: Result) -> float:
        """Take in a result, and return when it is back."""
        request = offload.request
        back_s = self.offloads.take_result(offload, result, now_s)
        self.recorder.note_arrival(request.row, request.route, offload.hops, result.timing.wire_s)
        if self.started is None or now_s <= back_s:
            return back_s
        self.recorder.record_of(request.row).overrun_s += now_s - back_s  # That wait was for real work.
        return now_s

    def _take_refusal(self, offload: Offload, refused: Refused) -> None:
        request = offload.request
        self.recorder.record_of(request.row).refusals[reason_of(refused)] += 1
        is_from_sv = refused.sender in self._world.sv_rows
        if refused.reason == Refused.REASON_OUTPUT_LOST:
            self._fallbacks.add(request.row)
            self._redo(wire for wire in request.route.far_wires if self._world.node_ids[wire.source] == refused.sender)
        elif refused.reason != Refused.REASON_STAGE_FAILED and is_from_sv and self._happen(Event.REFUSED):
            self._refused_by.add(refused.sender)
            self._decision = _Decision(first_due_s=offload.first_due_s, outlook=offload.outlook)
        else:
            self._give_up(offload)

    # Falling back.

    def _give_up_overdue(self, now_s: float) -> None:
        while True:
            deadline_s, number = self.offloads.next_deadline()
            if deadline_s > now_s:
                return
            offload = self.offloads.open[number]
            self.offloads.move(offload, Event.OVERDUE)
            self._give_up(offload)

    def _give_up(self, offload: Offload) -> None:
        """Have a withdrawn subtask run on the RV. If it was to run there anyway, its far inputs are out of reach."""
        self._fallbacks.add(offload.request.row)
        if not offload.request.route.uploads:
            self._redo(offload.request.route.far_wires)

    def _redo(self, far_wires: Iterable[Leg]) -> None:
        """Have the sources of those far inputs run again on the RV itself, so that no server can lose them twice."""
        for wire in far_wires:
            source = self._progress[wire.origin]
            if source.state == DONE and is_wired(source.kind):
                kernels.redo(*self._model, wire.origin)
                self._fallbacks.add(wire.origin)

    def _fall_back(self, now_s: float) -> list[Message]:
        """Start those of the fallbacks that are ready, and return the messages that fetch their inputs."""
        rsu = self._nearest_rsu(now_s)
        messages: list[Message] = []
        for row in sorted(self._fallbacks):
            view = self._decider.local_view(row, rsu, now_s)
            sent = self._start(now_s, row, view, Action(LOCAL_PLACE), LOCAL, self._world.rsu_ids[rsu])
            if sent is not None:
                self.recorder.record_of(row).fallbacks += 1
                self.recorder.note_decision(row, [], self._link.round_trip_s(now_s) if self._link else 0.0)
                messages += sent
        return messages
