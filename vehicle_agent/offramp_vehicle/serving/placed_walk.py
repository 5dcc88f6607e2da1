"""The walk in which the policy places each stage.

A server keeps a stage's outputs, and they are fetched if the next stage runs elsewhere. If a server fails, the walk
goes back to the last stage whose inputs are all on the vehicle, and that is placed again.
"""

from typing import Protocol

from offramp.pipelines import Tensors
from offramp.runtime.stage_queue import StageQueue
from offramp.runtime.timers import Clock
from offramp.serving.link import Arrival
from offramp.serving.records import DEADLINE, INVALID, LOCAL, REJECTED, REPLACED, UNAVAILABLE
from offramp.serving.specs import ModelSpec
from offramp.serving.tensors import sizes_of
from offramp.wire.v1.serving_pb2 import RunStage, StageRefused
from offramp_vehicle.serving.places import Places
from offramp_vehicle.serving.requests import Unanswered
from offramp_vehicle.serving.server_link import Call, Reply, ServerLink
from offramp_vehicle.serving.walks import Admitted, LocalWalk

_MOST_LOST_LINKS = 3
_OUTCOMES = {
    StageRefused.REASON_FULL: REJECTED,
    StageRefused.REASON_TOO_LATE: DEADLINE,
    StageRefused.REASON_REPLACED: REPLACED,
    StageRefused.REASON_INVALID: INVALID,
}


class Watcher(Protocol):
    """The race that a placed walk is part of."""

    @property
    def is_rescued(self) -> bool:
        """Whether a rescue is under way, so that this walk need not begin again."""

    def on_walk_end(self, walk: LocalWalk, cause: Unanswered | None) -> None: ...

    def on_leaving(self) -> None:
        """Hear that a stage is about to be sent to a server."""

    def on_staying(self, expected_s: float) -> None:
        """Hear that a stage of so many seconds is about to join the vehicle's queue."""

    def on_no_place(self) -> None:
        """Hear that the walk waits for a server, until `go_on` is called again."""


class PlacedWalk(LocalWalk):
    """Runs each stage where the policy says.

    After a failure it goes back to the stage at `safe_position`, which needs nothing from a server. `tried` is the
    first place that it chose.
    """

    def __init__(
        self, clock: Clock, queue: StageQueue, spec: ModelSpec, admitted: Admitted, places: Places, watcher: Watcher
    ) -> None:
        super().__init__(clock, queue, spec, admitted, watcher.on_walk_end)
        self._places = places
        self._watcher = watcher
        self.safe_position = 0
        self.tried: str | None = None
        self._far: dict[str, ServerLink] = {}
        self._holders: dict[ServerLink, None] = {}  # Also one whose answer is on its way may keep outputs.
        self._chosen: ServerLink | None = None
        self._call: tuple[ServerLink, Call] | None = None
        self._refusals: dict[ServerLink, Unanswered] = {}
        self._lost_links = 0
        self._fetched_bytes = 0

    @property
    def outputs(self) -> Tensors:
        return super().outputs if self.spec.outputs else self.near

    @property
    def has_begun(self) -> bool:
        return super().has_begun or (self._call is not None and self._call[1].transfer.is_begun)

    @property
    def awaited_link(self) -> ServerLink | None:
        return self._call[0] if self._call else None

    def stop(self) -> None:
        super().stop()
        for holder in self._holders:
            holder.free(self._admitted.number)
        if self._call:
            link, call = self._call
            self._call = None
            link.cancel(call)
        self._holders = {}
        self._far = {}

    def replace_if_waiting(self) -> None:
        """End as replaced, if its first stage still waits in a server's queue."""
        if self._call and not self.done:
            link, call = self._call
            link.replace_if_waiting(call)

    def leave(self, link: ServerLink) -> None:
        """Give up a server that has fallen silent."""
        self._take_refusal(link, StageRefused(cause="it has fallen silent"))

    def go_back(self) -> None:
        """Give up what servers have of the request, and place it again."""
        self.stop()
        del self.done[self.safe_position :]
        if self._watcher.is_rescued:
            self._on_end(self, Unanswered(UNAVAILABLE, "its server failed"))
        else:
            self.go_on()

    def _begin_stage(self) -> None:
        holders = {name: self._far[name] for name in self._still_needed() if name not in self.near}
        if not holders:
            self.safe_position = len(self.done)
        servers = self._places.open_to(self.spec, self._refusals, holders.values())
        if not set(servers).issuperset(holders.values()):
            self.go_back()
            return
        if servers:
            self._chosen, self._expected_s = self._places.choose(
                self.spec, self._admitted, len(self.done), holders, servers
            )
        elif self._places.holds(self.spec):
            self._chosen = None
        elif self._refusals:
            self._on_end(self, next(reversed(self._refusals.values())))
            return
        else:
            self._watcher.on_no_place()
            return
        self.tried = self.tried or (self._chosen.id if self._chosen else LOCAL)
        self._fetched_bytes = 0
        self._carry_out()

    def _still_needed(self) -> list[str]:
        """Return the tensors that servers keep, and that the stages from the one that is due will take."""
        if not self._far:
            return []
        return [name for stage in self.spec.stages[len(self.done) :] for name in stage.inputs if name in self._far]

    def _carry_out(self) -> None:
        """Fetch the stage's inputs from one other server or, once none has any, start the stage."""
        admitted = self._admitted
        chosen = self._chosen
        elsewhere = [name for name in self.stage.inputs if name not in self.near and self._far[name] is not chosen]
        if elsewhere:
            holder = self._far[elsewhere[0]]
            names = [name for name in elsewhere if self._far[name] is holder]
            if holder.is_open:
                self._call = holder, holder.fetch(admitted.number, names, admitted.due_s, self._take_reply)
            else:
                self.go_back()
        elif not chosen:
            if all(name in self.near for name in self._still_needed()):
                self.safe_position = len(self.done)
            self._watcher.on_staying(self._queue.times.usual_s(admitted.key_of(self.stage)))
            self._run_here()
        elif chosen.is_open and (offered := chosen.offered(self.spec)):
            self._send(chosen, offered)
        else:
            self.go_back()

    def _send(self, link: ServerLink, offered: ModelSpec) -> None:
        admitted = self._admitted
        order = RunStage(
            model=offered.name,
            fingerprint=offered.fingerprint,
            stage=offered.stages[len(self.done)].id,
            size_class=admitted.size_class,
            request=admitted.number,
            priority=admitted.request.priority,
        )
        tensors = {name: self.near[name] for name in self.stage.inputs if self._far.get(name) is not link}
        self._call = link, link.run(order, tensors, admitted.due_s, self._take_reply)
        if len(self.spec.stages) > 1:
            self._holders[link] = None
        self._watcher.on_leaving()

    def _take_reply(self, reply: Reply) -> None:
        assert self._call, "a call that was cancelled has no reply"
        link, call = self._call
        self._call = None
        head = call.transfer.head
        if isinstance(reply, StageRefused):
            self._take_refusal(link, reply)
        elif lacking := self._lacking(reply, head.fetch.tensors[:]):
            self._take_refusal(link, StageRefused(cause=f"its answer lacks the tensor `{lacking}`"))
        elif head.HasField("fetch"):
            self.near |= {name: reply.tensors[name] for name in head.fetch.tensors}
            self._fetched_bytes += reply.size_bytes
            self._carry_out()
        else:
            self._take_result(link, reply, call.transfer.size_bytes)

    def _lacking(self, reply: Arrival, fetched: list[str]) -> str | None:
        outputs = {spec.name for spec in self.spec.outputs}
        for name in fetched or self.stage.outputs:
            may_be_kept = not fetched and name not in outputs
            if name not in reply.tensors and not (may_be_kept and name in reply.head.done.kept_bytes):
                return name
        return None

    def _take_result(self, link: ServerLink, reply: Arrival, sent_bytes: int) -> None:
        done = reply.head.done
        sizes = sizes_of(reply.tensors)
        for name in self.stage.outputs:
            if name in reply.tensors:
                self.near[name] = reply.tensors[name]
            else:
                self._far[name] = link
                sizes[name] = done.kept_bytes[name]
        if not self.spec.outputs:  # A backend need not say what its model gives.
            self.near = reply.tensors
        record = self._note_stage(link.id, done.waited_s, done.run_s, link.load.cores, sizes)
        record.sent_bytes = sent_bytes
        record.received_bytes = reply.size_bytes + self._fetched_bytes
        record.uplink_bps = link.link.meter.rate_bps
        record.downlink_bps = link.downlink_bps
        record.round_trip_s = link.round_trip_s
        if len(self.done) == len(self.spec.stages):  # The server of the last stage frees all by itself.
            self._holders.pop(link, None)
        self.go_on()

    def _take_refusal(self, link: ServerLink, refusal: StageRefused) -> None:
        cause = Unanswered(_OUTCOMES.get(refusal.reason, UNAVAILABLE), f"server `{link.id}`: {refusal.cause[:1000]}")
        if cause.outcome in (DEADLINE, REPLACED):
            self._on_end(self, cause)
            return
        self._lost_links += not link.is_open
        if link.is_open or self._lost_links >= _MOST_LOST_LINKS:
            self._refusals[link] = cause
        self.go_back()
