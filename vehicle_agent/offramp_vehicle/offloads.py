"""The subtasks that an RV has sent off or fetches the inputs of, each until it is back, withdrawn or cancelled."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from offramp.model.episode import NOBODY
from offramp.model.jit import as_compiled
from offramp.model.legs import V2V, Leg, loses_result, seconds_of, v2v_rate_bps
from offramp.model.mobility import Motion, coast
from offramp.model.subtasks import charge_computing
from offramp.model.work import RvState
from offramp.protocol.messages import Message, motion_of
from offramp.wire.v1.offloading_pb2 import Hop, Outlook, Result, Timing
from offramp_vehicle import kernels
from offramp_vehicle.decider import Decider
from offramp_vehicle.dispatcher import Dispatcher, Request
from offramp_vehicle.radio import Radio
from offramp_vehicle.states import NOT_UPLOADED, OFFLOADING, Event, Offloading


@dataclass
class Offload:
    """A request to a `kind` of place, which the RV gives up on at `deadline_s`.

    It was decided by that `outlook`, which had been due since `first_due_s`. `hops` are its radio legs so far. Its
    upload had its bytes at `queued_s`, got the radio at `sent_s`, and was heard to have ended at `uploaded_s`. It has
    a `timing` once it has joined its computer. `servers` are those that have spoken of it.
    """

    request: Request
    kind: int
    outlook: Outlook
    first_due_s: float
    deadline_s: float
    state: Offloading = Offloading.SENT
    hops: list[Hop] = field(default_factory=list)
    queued_s: float = math.inf
    sent_s: float = math.inf
    uploaded_s: float = math.inf
    timing: Timing | None = None
    servers: set[str] = field(default_factory=set)

    def link_wait_s(self, now_s: float) -> float:
        """Return how long its radio legs have waited so far, for the RV's radio and for their links."""
        radio_s = max(min(self.sent_s, now_s) - self.queued_s, 0.0)
        return radio_s + sum([hop.waited_s for hop in self.hops])


class Offloads:
    """`open` has them by their requests' numbers. `on_accepted` is called when a server has taken one on.

    `latest` has the offload of each subtask's last attempt, open or not, until its task has ended.
    """

    def __init__(
        self,
        decider: Decider,
        rv_state: RvState,
        dispatcher: Dispatcher,
        radio: Radio,
        on_accepted: Callable[[Offload], None],
    ) -> None:
        self._world = decider.world
        self._work = decider.work
        self._rv_state = rv_state
        self._rv = int(rv_state.vehicle)
        self._dispatcher = dispatcher
        self._radio = radio
        self._on_accepted = on_accepted
        self.open: dict[int, Offload] = {}
        self.latest: dict[int, dict[int, Offload]] = {}  # By the rows of its task and its subtask.
        self._deadlines: list[tuple[float, int]] = []  # A heap, with entries that have been put off since.

    def begin(self, offload: Offload, now_s: float) -> list[Message]:
        """Follow a new offload, and return its messages."""
        request = offload.request
        route = request.route
        expires_s = offload.deadline_s
        self.open[request.number] = offload
        self.latest.setdefault(request.task, {})[request.row] = offload
        if not route.uploads:
            offload.state = Offloading.FETCHING
        elif route.fetch:
            offload.state = Offloading.CLAIMING
        elif self._takes_radio(offload, now_s):
            offload.sent_s = now_s
        else:
            offload.state = Offloading.QUEUED
        heapq.heappush(self._deadlines, (offload.deadline_s, request.number))
        uploads_later = offload.state is Offloading.CLAIMING or offload.state is Offloading.QUEUED
        return self._dispatcher.messages(request, now_s, expires_s, uploads_later=uploads_later)

    def pass_radio_on(self, now_s: float, deadline_s: float) -> list[Message]:
        """Return the Execute of the next upload that waits for the radio, if that is free."""
        request = self._radio.pass_on(now_s)
        return [self._upload(self.open[request.number], now_s, deadline_s)] if request else []

    def next_deadline(self) -> tuple[float, int]:
        """Return the earliest deadline of any offload, with its number."""
        while self._deadlines:
            deadline_s, number = self._deadlines[0]
            offload = self.open.get(number)
            if not offload:
                heapq.heappop(self._deadlines)
            elif offload.deadline_s > deadline_s:
                heapq.heapreplace(self._deadlines, (offload.deadline_s, number))
            else:
                return deadline_s, number
        return math.inf, NOBODY

    def move(self, offload: Offload, event: Event, now_s: float, upload_s: float = 0.0) -> None:
        """Take an offload to its next state, with all that follows from leaving the one and entering the other."""
        request = offload.request
        before = offload.state
        offload.state = OFFLOADING[before][event]
        is_withdrawn = offload.state is Offloading.WITHDRAWN
        is_ended = is_withdrawn or offload.state is Offloading.CANCELLED
        if before is Offloading.SENT and not is_ended:
            self._on_accepted(offload)
        if before is Offloading.QUEUED and is_ended:
            self._radio.leave(request)
        if before in NOT_UPLOADED and offload.state not in NOT_UPLOADED:
            upload = request.route.uploads[0]
            if is_withdrawn and before is Offloading.UPLOADING:  # An upload that began is paid for.
                upload_s = self._world.abandoned_upload_s(upload, now_s - offload.sent_s)
            if not is_ended:
                offload.uploaded_s = now_s
            kernels.free_radio(self._work, self._rv_state, request.row, upload.tx_power_w, upload_s)
        if is_withdrawn:
            self.charge_server(offload, 1.0 if offload.timing else 0.0)
            kernels.withdraw(self._world.tables, self._work, self._rv_state, request.row, float(now_s))
        if offload.state not in OFFLOADING:
            del self.open[request.number]

    def charge_server(self, offload: Offload, part: float) -> None:
        """Count that part of the energy of its computing elsewhere."""
        if part:
            leg = offload.request.route.computing
            with as_compiled():
                charge_computing(self._world.tables, self._work, offload.request.row, leg.target, leg.rate, part)

    def upload_fetched(self, offload: Offload, now_s: float) -> list[Message]:
        """Return the messages for an upload that had to wait for its far inputs. A V2V leg gets the rate of now."""
        world = self._world
        request = offload.request
        upload = request.route.uploads[0]
        if upload.medium == V2V:
            sv = world.node_ids[upload.target]
            seen = next(one.motion for one in offload.outlook.service_vehicles if one.sender == sv)
            there = coast(motion_of(seen), now_s - seen.at_s)
            request.route.uploads[0] = self._rated_anew(upload, request.row, there, now_s)
        return [self._upload(offload, now_s, offload.deadline_s)] if self._takes_radio(offload, now_s) else []

    def _takes_radio(self, offload: Offload, now_s: float) -> bool:
        """Return whether an upload whose bytes are on the RV may begin. If not, it waits for as long as that takes."""
        offload.queued_s = now_s
        if not self._world.constants.immediate or not offload.request.route.uploads[0].amount:
            return True
        is_idle = self._radio.is_idle
        self._radio.join(offload.request)
        if is_idle:
            self._radio.pass_on(now_s)
        else:
            offload.deadline_s = math.inf
        return is_idle

    def _upload(self, offload: Offload, now_s: float, deadline_s: float) -> Message:
        """Return the Execute of an upload that was announced, and has the radio now."""
        self.move(offload, Event.RADIO, now_s)
        offload.sent_s = now_s
        offload.deadline_s = deadline_s
        heapq.heappush(self._deadlines, (deadline_s, offload.request.number))
        return self._dispatcher.upload(offload.request, now_s, deadline_s, is_announced=True)

    def take_result(self, offload: Offload, result: Result, now_s: float) -> float:
        """Enter a result into the model, and return when that has it back. The RV itself times a last V2V leg."""
        world = self._world
        row = offload.request.row
        last = offload.request.route.results[-1]
        timing = result.timing
        back_s = result.back_s
        is_lost = result.is_lost
        offload.timing = timing
        offload.hops += timing.hops
        if last.medium == V2V:
            there = motion_of(result.motion)
            is_lost = loses_result(world.plain_tables, last, world.where(self._rv, back_s), there)
            has_bytes = last.amount and not is_lost
            timing.download_s = seconds_of(self._rated_anew(last, row, there, back_s)) if has_bytes else 0.0
            end_s = back_s + timing.download_s
            sender = world.node_ids[last.source]
            offload.hops.append(Hop(sender=sender, receiver=world.node_ids[last.target], start_s=back_s, end_s=end_s))
            back_s = end_s
        if not timing.hops:  # A server need not tell its hops, and a record has all or none.
            offload.hops.clear()
        back_s += result.passage.delay_s
        computing = offload.request.route.computing
        times_s = timing.joined_s, timing.compute_start_s, timing.compute_end_s, timing.download_s
        finish_s = float(max(now_s, back_s))
        returned = kernels.Returned(row, computing.target, computing.rate, *times_s, bool(is_lost), finish_s)
        kernels.take_result(world.tables, self._work, self._rv_state, returned)
        return back_s

    def _rated_anew(self, leg: Leg, row: int, there: Motion, at_s: float) -> Leg:
        """Return a V2V leg of that subtask with the rate that it has at that time, when its SV is there."""
        here = self._world.where(self._rv, at_s)
        with as_compiled():
            rate_bps = v2v_rate_bps(self._world.plain_tables, leg, row, self._rv, here, there, at_s)
        return leg._replace(rate=float(rate_bps))
