"""The vehicle's side of its link to one server, with all that it has measured of that server.

An idle link is pinged, which gives its round trip and the server's load. One whose acknowledgement is overdue is
*silent*: no policy is shown it, and if that lasts it is dialled again. An unused link's rate is measured by *probes*.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

from offramp.pipelines import Tensors
from offramp.protocol.checks import BadMessage
from offramp.runtime.stage_times import StageKey, StageTimes
from offramp.runtime.timers import Clock
from offramp.serving.link import FIRST_PROBE_BYTES, Arrival, Link, Transfer, urgency
from offramp.serving.offers import MAX_MODELS, checked_position, is_same_model, spec_of
from offramp.serving.specs import ModelSpec
from offramp.serving.tensors import MAX_TRANSFER_BYTES
from offramp.wire.v1.serving_pb2 import FetchKept, Head, LinkFrame, Offer, QueueLoad, RunStage, StageRefused

PING_S = 0.09
IDLE_PING_S = 0.5
LEAST_PATIENCE_S = 0.25
_ROUND_TRIPS_OF_PATIENCE = 4
_FIRST_PATIENCE_S = 3.0
_PATIENCES_TO_REDIAL = 4

PROBE_SHARE = 0.05
"""The most that a link's probes take, as a share of the bytes of the vehicle's requests."""
_LEAST_PROBE_BYTES = 4_000
_MOST_PROBE_BYTES = 256_000
_LONGEST_PROBE_S = 0.05
_PROBE_AFTER_S = 0.25
_DOWNLINK_FRESH_S = 2.0
_MOST_TIMES = 10_000
_LONGEST_S = 1e6

Reply = Arrival | StageRefused


@dataclass(eq=False, slots=True)
class Call:
    """A run or a fetch at a server. `on_reply` is called once, unless it is cancelled."""

    transfer: Transfer
    on_reply: Callable[[Reply], None]


class ServerLink:
    """One server, as the vehicle knows it, and the `calls` that await its reply.

    It outlasts its sessions. `on_change` is called when it opens, falls silent or has other models.
    """

    def __init__(self, address: str, clock: Clock, names: list[str], on_change: Callable[["ServerLink"], None]) -> None:
        self.address = address
        self.id = address
        self.position: tuple[float, float] | None = None
        self.specs: list[ModelSpec] = []
        self.is_open = False
        self.probe_bytes = 0
        self.last_round_trip_s: float | None = None
        self.calls: dict[int, Call] = {}
        self._clock = clock
        self._names = names
        self._on_change = on_change
        self._numbers = itertools.count(1)
        self._redial: Callable[[], None] | None = None  # Set while there is a session.
        self._probe_credit_bytes = float(FIRST_PROBE_BYTES)
        self._begin_session(lambda: None)

    def _begin_session(self, poke: Callable[[], None]) -> None:
        self.link = Link(self._clock, poke, self._admits)
        self.times = StageTimes()
        self.load = QueueLoad(cores=1)
        self.heard_s = -math.inf
        self._pinged_s = self._clock.now_s()
        self._has_offer = False
        self._uncounted: dict[int, Transfer] = {}

    @property
    def round_trip_s(self) -> float:
        return self.link.meter.round_trip_s

    @property
    def is_measured(self) -> bool:
        return self.link.meter.is_measured and self.link.is_idle

    @property
    def uplink_bps(self) -> float:
        return self.link.rate_bps(self._clock.now_s())

    @property
    def downlink_bps(self) -> float:
        """Only large answers measure it. While none has lately, it is taken to be at least the uplink's."""
        if self.load.downlink_bps and self.load.downlink_age_s < _DOWNLINK_FRESH_S:
            return self.load.downlink_bps
        return max(self.load.downlink_bps, self.link.meter.rate_bps)

    @property
    def backlog_s(self) -> float:
        return max(self.heard_s + self.load.backlog_s - self._clock.now_s(), 0.0)

    def incoming(self) -> tuple[int, float]:
        """Return how many runs are on their way that the server's load does not count yet, and their seconds."""
        return len(self._uncounted), sum(transfer.needed_s for transfer in self._uncounted.values())

    def offered(self, spec: ModelSpec) -> ModelSpec | None:
        """Return the server's model that is the same as this one, if it has one."""
        for offered in self.specs:
            if is_same_model(spec, offered):
                return offered
        return None

    def connect(self, poke: Callable[[], None], redial: Callable[[], None]) -> None:
        """Begin a session. `redial` is called if it should be given up."""
        self._begin_session(poke)
        self._redial = redial
        self.link.draft.hello.models.extend(self._names)
        self.link.draft.wants_times = True
        self.link.draft.wants_ack = True

    def disconnect(self) -> None:
        """End the session, and with it every call."""
        self._redial = None
        self.is_open = False
        self.last_round_trip_s = self.link.meter.least_round_trip_s or self.last_round_trip_s
        self._begin_session(lambda: None)
        for number in list(self.calls):
            self._reply(number, StageRefused(cause="the link to it was lost"))

    def run(self, order: RunStage, tensors: Tensors, due_s: float, on_reply: Callable[[Reply], None]) -> Call:
        """Send a stage, whose result is wanted here by `due_s`."""
        number = next(self._numbers)
        transfer = Transfer(number, Head(run=order), urgency(order.priority), due_s - self.round_trip_s)
        transfer.needed_s = self.times.usual_s(StageKey(order.model, order.stage, order.size_class))
        transfer.on_too_late = lambda: self._reply(number, StageRefused(reason=StageRefused.REASON_TOO_LATE))
        transfer.add(tensors)
        self._uncounted[number] = transfer
        return self._call(transfer, on_reply)

    def fetch(self, request: int, names: list[str], due_s: float, on_reply: Callable[[Reply], None]) -> Call:
        """Ask for tensors that the server keeps."""
        head = Head(fetch=FetchKept(request=request, tensors=names))
        return self._call(Transfer(next(self._numbers), head, due_s=due_s), on_reply)

    def _call(self, transfer: Transfer, on_reply: Callable[[Reply], None]) -> Call:
        call = Call(transfer, on_reply)
        self.calls[transfer.number] = call
        self.link.send(transfer)
        return call

    def cancel(self, call: Call) -> None:
        number = call.transfer.number
        if self.calls.pop(number, None):
            self._uncounted.pop(number, None)
            self.link.cancel(number)

    def replace_if_waiting(self, call: Call) -> None:
        """Have the server refuse a run as replaced, unless it has started."""
        self.link.draft.replaced.append(call.transfer.number)

    def free(self, request: int) -> None:
        if self._redial:
            self.link.draft.frees.append(request)

    def next_frame(self) -> LinkFrame | None:
        return self.link.next_frame()

    def receive(self, frame: LinkFrame) -> None:
        now_s = self._clock.now_s()
        arrivals = self.link.receive(frame)
        self.heard_s = now_s
        self._take_load(frame.load, frame.seen)
        for one in frame.times:
            self._take_time(StageKey(one.model, one.stage, one.size_class), one.usual_s, now_s)
        has_offer = frame.HasField("offer")
        if has_offer:
            self._take_offer(frame.offer)
        for arrival in arrivals:
            self._reply(arrival.number, arrival.head.refused if arrival.head.HasField("refused") else arrival)
        if has_offer or (self._has_offer and not self.is_open):
            self.is_open = True
            self._on_change(self)

    def _admits(self, number: int, _: Head, size_bytes: int) -> bool:
        if size_bytes > MAX_TRANSFER_BYTES:
            raise BadMessage(f"an answer has over {MAX_TRANSFER_BYTES:,} bytes")
        return number in self.calls

    def _reply(self, number: int, reply: Reply) -> None:
        call = self.calls.pop(number, None)
        if not call:
            return
        self._uncounted.pop(number, None)
        if call.transfer.left_bytes and self._redial:  # It was refused at its first piece.
            self.link.cancel(number)
        call.on_reply(reply)

    def _take_load(self, load: QueueLoad, seen: int) -> None:
        if not (1 <= load.cores < 2**20 and load.jobs < 2**20 and 0 <= load.backlog_s < math.inf):
            raise BadMessage("its load is no real one")
        if not (load.downlink_bps == 0 or 1e-3 < load.downlink_bps < math.inf):
            raise BadMessage("its downlink has no real rate")
        self.load.CopyFrom(load)
        if self._uncounted:
            self._uncounted = {number: one for number, one in self._uncounted.items() if one.last_frame > seen}

    def _take_time(self, key: StageKey, usual_s: float, now_s: float) -> None:
        if 0 < usual_s < _LONGEST_S and len(self.times.runs) < _MOST_TIMES:
            self.times.of(key).replace(now_s, usual_s)
        else:
            self.times.runs.pop(key, None)

    def _take_offer(self, offer: Offer) -> None:
        position = checked_position(offer)
        self.specs = [spec_of(model) for model in offer.models[:MAX_MODELS]]
        self.id = offer.id
        self.position = position
        self._has_offer = True

    def tick(self, is_active: bool, new_bytes: int) -> None:
        """Notice silence, and ping or probe. Requests of `new_bytes` have come since the last tick."""
        self._probe_credit_bytes = min(self._probe_credit_bytes + PROBE_SHARE * new_bytes, _MOST_PROBE_BYTES)
        if not self._redial:
            return
        now_s = self._clock.now_s()
        self._notice_silence(now_s - max(self.link.awaited_since_s, self.heard_s))
        if now_s - self._pinged_s >= (PING_S if is_active or self.calls else IDLE_PING_S):
            self._pinged_s = now_s
            self._ping(is_active)
        elif self.is_open and self.link.is_idle and now_s - self.link.meter.measured_s >= _PROBE_AFTER_S:
            self._probe()

    def _notice_silence(self, silent_s: float) -> None:
        patience_s = max(LEAST_PATIENCE_S, _ROUND_TRIPS_OF_PATIENCE * self.round_trip_s)
        redial_after_s = _PATIENCES_TO_REDIAL * patience_s if self._has_offer else _FIRST_PATIENCE_S
        if self._redial and silent_s > redial_after_s:
            self._redial()
        if self.is_open and silent_s > patience_s:
            self.is_open = False
            self._on_change(self)

    def _ping(self, is_active: bool) -> None:
        if self.is_open:
            self.link.draft.wants_ack = True
            self.link.draft.wants_times = True
            self.link.draft.is_active = is_active

    def _probe(self) -> None:
        if self._probe_credit_bytes < _LEAST_PROBE_BYTES:
            return
        most_bytes = max(self.link.meter.rate_bps / 8 * _LONGEST_PROBE_S, _LEAST_PROBE_BYTES)
        size_bytes = int(min(self._probe_credit_bytes, most_bytes))
        self._probe_credit_bytes -= size_bytes
        self.probe_bytes += size_bytes
        self.link.probe(size_bytes)
