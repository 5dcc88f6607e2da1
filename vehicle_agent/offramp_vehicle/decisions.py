"""An RV's one decision that is under way, from its request to its choice. `states.py` has its states.

The RV asks its nearest RSU, and chooses from the outlook. Where it knows when a decision will be due, it asks about a
round trip ahead. Over a network it goes by the latest outlook (`link.py`). Under a joint policy, that outlook only
says which subtask is due. The BS chooses, and the RV opens the decision again when that choice comes.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from offramp.model.coverage import covers
from offramp.model.episode import NOBODY
from offramp.model.history import remember_choice
from offramp.model.polling import first_patience_s
from offramp.model.view import LAST_CHOICES
from offramp.model.work import RvState, is_ready
from offramp.protocol.messages import Message
from offramp.runtime.views.loads import as_of_rsu
from offramp.wire.v1.offloading_pb2 import Choice, DueDecision, OffloadingRequest, Outlook, SvStatus
from offramp_vehicle.decider import Decider, Opened
from offramp_vehicle.dispatcher import Dispatcher
from offramp_vehicle.due_decisions import action_of, due_decision
from offramp_vehicle.link import Link
from offramp_vehicle.offloads import Offload
from offramp_vehicle.radio import Radio
from offramp_vehicle.states import AWAITING_ANSWER, DECIDING, IGNORED, Deciding, Event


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


class Decisions:
    """Takes an RV's decisions through their states, one at a time.

    The RV next looks at its tasks at `look_s`, when a decision `may_be_due`. `heard` has SVs' own latest word.
    """

    def __init__(self, decider: Decider, rv_state: RvState, dispatcher: Dispatcher, radio: Radio) -> None:
        world = decider.world
        self._decider = decider
        self._world = world
        self._rv_state = rv_state
        self._row = int(rv_state.vehicle)
        self._name = world.vehicle_ids[self._row]
        self._dispatcher = dispatcher
        self._radio = radio

        self.look_s = 0.0
        self.may_be_due = False
        self.state = Deciding.IDLE
        self.latest = _Decision()
        self.opened: Opened
        self.heard: dict[str, SvStatus] = {}
        self._last_choices = np.zeros(LAST_CHOICES, np.int8)
        self._refused_by = set[str]()
        self._silent_rsu = ""
        self._is_bs_silent = False

        network = world.network
        phase = world.vehicles[self._row].key / 2**64
        self.link = Link(self._name, phase, network.wired_slack_s) if network else None
        self._always_asks = not network or (network.ask_first and not decider.is_joint)
        self.round_trip_s = 0.0

    @property
    def due_s(self) -> float:
        decision_s = self._ask_ahead_s() if self.state is Deciding.IDLE else self.latest.deadline_s
        return min(self.look_s, decision_s, self.link.poll_s if self.link else math.inf)

    def happen(self, event: Event) -> bool:
        """Take the decision to its next state. Return False if its state ignores the event."""
        if event in IGNORED[self.state]:
            return False
        self.state = DECIDING[self.state][event]
        return True

    def begin(self, now_s: float, since_s: float) -> list[Message]:
        """See to a decision that has been due since then. Return the request for it, if it needs one."""
        is_idle = self.state is Deciding.IDLE
        if is_idle and self._knows_enough(now_s):
            self.happen(Event.KNOWN)
            self.latest = _Decision(due_s=since_s, first_due_s=since_s)
            self._observe(now_s)
            return []
        if not self.happen(Event.DUE):
            return []
        messages: list[Message] = [self._ask(now_s, now_s)] if is_idle else []
        self.latest.due_s = since_s
        self.latest.first_due_s = min(self.latest.first_due_s, since_s)
        self._observe(now_s)
        return messages

    def await_next(self, now_s: float, since_s: float) -> list[Message]:
        """Note that no decision is due. Return the request for the next, if that soon will be."""
        if self.state in AWAITING_ANSWER or self.latest.request.motion.at_s <= now_s:
            self.happen(Event.NOT_DUE)
        if self.state is not Deciding.IDLE or self._ask_ahead_s() > now_s:
            return []
        self.happen(Event.SOON_DUE)
        request = self._ask(now_s, self.look_s)
        self.latest.due_s = since_s
        return [request]

    def give_up(self, now_s: float) -> int:
        """Stop waiting for an outlook or for the BS, and return the subtask that is due."""
        if self.state is Deciding.ASKING_BS:
            self._is_bs_silent = True
        else:
            self._silent_rsu = self.latest.request.receiver
        self.happen(Event.OVERDUE)
        return self._decider.opener.due_subtask(self._rv_state, now_s)

    def ask_bs(self, now_s: float) -> DueDecision:
        """Return the message that has the BS make the open decision."""
        self.happen(Event.JOINT)
        latest = self.latest
        latest.request = self._request(now_s, max(int(self._rv_state.undecided) - 1, 0))
        latest.deadline_s = now_s + self.patience_s(now_s, latest.request.receiver)
        decision = due_decision(self._decider, self.opened, latest.request)
        decision.due_s = latest.due_s
        decision.expires_s = latest.deadline_s
        listed = [status.sender for status in latest.outlook.service_vehicles]
        decision.heard.extend(self.heard[name] for name in listed if name in self.heard)
        decision.refused_by.extend(sorted(self._refused_by))
        return decision

    def take_choice(self, now_s: float, choice: Choice) -> None:
        """Take the BS's answer, unless it is late or a repeat. If that cannot be carried out, the RV asks again."""
        self._is_bs_silent = False
        if self.link:
            self.link.take_outlook(now_s, choice.outlook)
        latest = self.latest
        if self.state is not Deciding.ASKING_BS or choice.number != latest.request.number:
            return
        latest.outlook = choice.outlook
        if self.link:  # That wait was the network's doing, and is no part of a decision's latency.
            latest.due_s = now_s
        world = self._world
        row = self.opened.subtask
        is_same_task = world.task_ids[self.opened.view.point.task] == latest.request.task
        if is_same_task and is_ready(world.tables, self._decider.work, row):
            self._open(now_s, row)
            if action := action_of(self._decider, self.opened, choice):
                self.opened.action = action
                self.happen(Event.ANSWER)
                return
            self._refused_by.add(choice.server)
        self.happen(Event.CLOSED)
        self.look_s = now_s

    def decide_again(self, offload: Offload, sv: str) -> bool:
        """Have a subtask decided again without the SV that has refused it. Return False if that cannot be now."""
        if self.happen(Event.REFUSED):
            self.latest = _Decision(first_due_s=offload.first_due_s, outlook=offload.outlook)
        elif not self._world.constants.immediate:
            return False
        self._refused_by.add(sv)
        if not self.link:  # The refusal is taken to have come at the instant of the decision, as in the twin.
            decided_s = self._decider.work.progress[offload.request.row].decided_s
            self._rv_state.grid_s = min(self._rv_state.grid_s, decided_s)
        return True

    def note_choice(self, kind: int) -> None:
        remember_choice(self._last_choices, kind)
        self._refused_by.clear()

    def patience_s(self, now_s: float, rsu: str | None = None) -> float:
        """Return how long to wait for an answer. A first answer comes by way of an `rsu`, which may be silent."""
        patience_s = self._world.patience_s
        slack_s = self.link.slack_s(now_s) if self.link else 0.0
        silence_s = self.link.silence_s(now_s) if rsu and self.link else 0.0
        is_bs_silent = self._is_bs_silent and self.state is Deciding.ASKING_BS
        return first_patience_s(patience_s, slack_s, silence_s, is_bs_silent or rsu == self._silent_rsu)

    def poll(self, link: Link, now_s: float) -> OffloadingRequest:
        undecided = int(self._rv_state.undecided)
        poll = self._request(now_s, undecided)
        link.note_poll(poll.number, now_s, is_busy=undecided > 0)
        return poll

    def take_outlook(self, now_s: float, outlook: Outlook) -> None:
        if outlook.sender == self._silent_rsu:
            self._silent_rsu = ""
        if self.link:
            self.link.take_outlook(now_s, outlook)
        if self.latest.request.number == outlook.number and self.happen(Event.OUTLOOK):
            self.round_trip_s = now_s - self.latest.asked_s
            self._decider.note_round_trip(self.round_trip_s)
            if self.link:  # That wait was the network's doing, and is no part of a decision's latency.
                self.latest.due_s = now_s
            self.latest.outlook = outlook
            self._observe(now_s)

    def rsu_to_ask(self, now_s: float) -> int:
        return self._world.rsu_to_ask(self._world.where(self._row, now_s))

    def _knows_enough(self, now_s: float) -> bool:
        """Return whether to go by the latest outlook, and not ask."""
        if not self.link or self._always_asks:
            return False
        return self._decider.is_joint or not self.link.is_worth_asking(now_s)

    def _ask_ahead_s(self) -> float:
        """Return when to ask for the outlook of a decision that is not due yet."""
        return self.look_s - self._decider.ask_ahead_s if self.may_be_due and not self.link else math.inf

    def _request(self, for_s: float, subtasks_left: int) -> OffloadingRequest:
        request = self._decider.request(self._name, for_s, self._last_choices.tobytes())
        request.holders.extend(self._dispatcher.holders)
        request.subtasks_left = subtasks_left
        return request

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
        deadline_s = for_s + self.patience_s(now_s, request.receiver)
        self.latest = _Decision(request, asked_s=now_s, deadline_s=deadline_s)
        return request

    def _observe(self, now_s: float) -> None:
        """Open the decision, if it is due and has its outlook."""
        if self.state is not Deciding.CHOOSING:
            return
        self._open(now_s, NOBODY)
        if not self.opened.places:
            self.happen(Event.OUT_OF_RANGE)
            self.look_s = now_s

    def _open(self, now_s: float, row: int) -> None:
        """List the places of the subtask in that row, or else of the one that is due."""
        expected_trip_s = 0.0
        if self.link:
            expected_trip_s = self.link.round_trip_s(now_s)
            self.round_trip_s = expected_trip_s
        outlook = self._present_outlook(now_s)
        self.latest.outlook = outlook
        radio_wait_s = self._radio.wait_s(now_s, outlook) if self._world.constants.immediate else 0.0
        choices = self._last_choices.tobytes()
        self.opened = self._decider.observe(
            self._rv_state, now_s, outlook, choices, self.heard, self._refused_by, expected_trip_s, radio_wait_s, row
        )
        self.latest.deadline_s = now_s

    def _present_outlook(self, now_s: float) -> Outlook:
        """Return the outlook to go by. The RV may have left the range of the RSU that it asked."""
        world = self._world
        if self.link and not self._always_asks:
            return self.link.outlook_at(world.rsu_ids[self.rsu_to_ask(now_s)])
        outlook = self.latest.outlook
        asked = world.rsus[world.rsu_rows[outlook.sender]]
        if asked.range_m == math.inf or covers(asked, world.where(self._row, now_s)):
            return outlook
        return as_of_rsu(outlook, world.rsu_ids[self.rsu_to_ask(now_s)])
