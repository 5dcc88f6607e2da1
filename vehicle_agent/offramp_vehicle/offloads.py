"""The subtasks that an RV has sent off or fetches the inputs of, each until it is back or withdrawn."""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from offramp.model.episode import NOBODY
from offramp.model.jit import as_compiled
from offramp.model.legs import V2V, Leg, loses_result, seconds_of, v2v_rate_bps
from offramp.model.mobility import Motion, coast
from offramp.model.work import RvState
from offramp.protocol.messages import Message, motion_of
from offramp.wire.v1.offloading_pb2 import Hop, Outlook, Result
from offramp_vehicle import kernels
from offramp_vehicle.decider import Decider
from offramp_vehicle.dispatcher import Dispatcher, Request
from offramp_vehicle.states import HOLDING_RADIO, OFFLOADING, Event, Offloading


@dataclass
class Offload:
    """A request to a `kind` of place, which the RV gives up on at `deadline_s`.

    It was decided by that `outlook`, which had been due since `first_due_s`. `hops` are its radio legs so far.
    """

    request: Request
    kind: int
    outlook: Outlook
    first_due_s: float
    deadline_s: float
    state: Offloading = Offloading.SENT
    hops: list[Hop] = field(default_factory=list)


class Offloads:
    """`open` has them by their requests' numbers. `on_accepted` is called when a server has taken one on."""

    def __init__(
        self, decider: Decider, rv_state: RvState, dispatcher: Dispatcher, on_accepted: Callable[[Offload], None]
    ) -> None:
        self._world = decider.world
        self._work = decider.work
        self._rv_state = rv_state
        self._rv = int(rv_state.vehicle)
        self._dispatcher = dispatcher
        self._on_accepted = on_accepted
        self.open: dict[int, Offload] = {}
        self._deadlines: list[tuple[float, int]] = []  # A heap, with entries that have been put off since.

    def begin(self, offload: Offload, now_s: float) -> list[Message]:
        """Follow a new offload, and return its messages."""
        request = offload.request
        if not request.route.uploads:
            offload.state = Offloading.FETCHING
        elif request.route.fetch:
            offload.state = Offloading.CLAIMING
        self.open[request.number] = offload
        heapq.heappush(self._deadlines, (offload.deadline_s, request.number))
        return self._dispatcher.messages(request, now_s, offload.deadline_s)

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

    def move(self, offload: Offload, event: Event, upload_s: float = 0.0) -> None:
        """Take an offload to its next state, with all that follows from leaving the one and entering the other."""
        request = offload.request
        before = offload.state
        offload.state = OFFLOADING[before][event]
        is_withdrawn = offload.state is Offloading.WITHDRAWN
        if before is Offloading.SENT and not is_withdrawn:
            self._on_accepted(offload)
        if before in HOLDING_RADIO and offload.state not in HOLDING_RADIO:
            upload = request.route.uploads[0]
            if is_withdrawn and before is Offloading.UPLOADING:  # An upload that began is paid for.
                upload_s = seconds_of(upload)
            kernels.free_radio(self._work, self._rv_state, request.row, upload.tx_power_w, upload_s)
        if is_withdrawn:
            kernels.withdraw(self._world.tables, self._work, self._rv_state, request.row)
        if offload.state not in OFFLOADING:
            del self.open[request.number]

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
        return [*self._dispatcher.executes(request, now_s, offload.deadline_s)]

    def take_result(self, offload: Offload, result: Result, now_s: float) -> float:
        """Enter a result into the model, and return when that has it back. The RV itself times a last V2V leg."""
        world = self._world
        row = offload.request.row
        last = offload.request.route.results[-1]
        timing = result.timing
        back_s = result.back_s
        is_lost = False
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
        times_s = timing.joined_s, timing.compute_start_s, timing.compute_end_s, timing.download_s
        kernels.take_result(self._work, self._rv_state, row, times_s, is_lost, max(now_s, back_s))
        return back_s

    def _rated_anew(self, leg: Leg, row: int, there: Motion, at_s: float) -> Leg:
        """Return a V2V leg of that subtask with the rate that it has at that time, when its SV is there."""
        here = self._world.where(self._rv, at_s)
        with as_compiled():
            rate_bps = v2v_rate_bps(self._world.plain_tables, leg, row, self._rv, here, there, at_s)
        return leg._replace(rate=float(rate_bps))
