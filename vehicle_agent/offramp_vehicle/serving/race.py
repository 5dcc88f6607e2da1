"""One request, from its admission to its one end. Up to three walks race for it.

The *placed* walk is the policy's. While it is away, a *rescue* on the vehicle starts at the last moment at which that
can still be in time, and the first answer wins. A *fallback* model starts at its own last moment, or when the others
have given up. Its answer is held back for as long as the full model's may still come.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from offramp.runtime.stage_queue import StageQueue
from offramp.runtime.stage_times import StageKey
from offramp.runtime.timers import Clock, Timer
from offramp.serving.records import DEADLINE, FALLBACK, FULL, INVALID, REJECTED, REPLACED, UNAVAILABLE
from offramp.serving.specs import ModelSpec
from offramp_vehicle.serving.placed_walk import PlacedWalk
from offramp_vehicle.serving.places import Places, expected_wait_s
from offramp_vehicle.serving.requests import Unanswered
from offramp_vehicle.serving.server_link import ServerLink
from offramp_vehicle.serving.walks import Admitted, LocalWalk

_FALLBACK_SLOWDOWN = 2.0  # It may share the processor with what still runs of the full model.
NO_SERVER_S = 2.0
"""How long a request with no deadline waits for a server of a model that the vehicle does not hold."""


@dataclass
class Track:
    """What all races share. Those `away` have not been rescued yet, and those `parked` wait for a server."""

    clock: Clock
    queue: StageQueue
    fallback_queue: StageQueue
    places: Places
    rescues: bool
    on_end: Callable[["Race", LocalWalk | Unanswered], None]
    away: dict["Race", None] = field(default_factory=dict)
    parked: dict["Race", None] = field(default_factory=dict)


class Race:
    """Starts the walks of one request, each at its time, and ends with the first answer or with a cause."""

    def __init__(self, track: Track, admitted: Admitted, spec: ModelSpec, fallback_spec: ModelSpec | None) -> None:
        self._track = track
        self._clock = track.clock
        self.admitted = admitted
        self._fallback_spec = fallback_spec
        self.placed = PlacedWalk(track.clock, track.queue, spec, admitted, track.places, self)
        self.rescue: LocalWalk | None = None
        self.fallback: LocalWalk | None = None
        self._running: list[LocalWalk] = [self.placed]
        self._may_rescue = track.rescues and track.places.holds(spec)
        self._has_fallback_answer = False
        self._cause: Unanswered | None = None
        self._timers: dict[str, Timer] = {}
        self._rescue_s = math.inf
        self.has_ended = False
        request = admitted.request
        self._deadline_at_s = math.inf if request.deadline_s is None else request.arrival_s + request.deadline_s
        self._full_by_s = admitted.due_s

    def start(self) -> None:
        due_s = self._deadline_at_s
        if due_s <= self._clock.now_s():
            self._miss_deadline()
            return
        self._set_timer("deadline", due_s, self._miss_deadline)
        if self._fallback_spec and due_s < math.inf:
            queue = self._track.fallback_queue
            shared_s = _FALLBACK_SLOWDOWN * self._time_s(queue.times.usual_s, self._fallback_spec, 0)
            reserved_s = max(shared_s, self._time_s(queue.times.p99_s, self._fallback_spec, 0))
            self._full_by_s -= reserved_s + expected_wait_s(queue, self._clock.now_s(), self.admitted)
            self._set_timer("fallback", self._full_by_s, self._start_fallback)
        self.placed.go_on()

    def end(self, result: LocalWalk | Unanswered) -> None:
        """End with a walk's answer, or without one. All other work for the request is cancelled."""
        if self.has_ended:
            return
        if isinstance(result, LocalWalk) and self._clock.now_s() > self._deadline_at_s:
            self._miss_deadline()
            return
        self.has_ended = True
        for timer in self._timers.values():
            timer.cancel()
        self._timers.clear()
        self._track.away.pop(self, None)
        self._track.parked.pop(self, None)
        for walk in (self.placed, self.rescue, self.fallback):
            if walk:
                walk.stop()
        self._track.on_end(self, result)

    def model_of(self, walk: LocalWalk) -> str:
        """Return which model a walk runs, as records spell it."""
        return FALLBACK if walk is self.fallback else FULL

    def give_up(self, cause: Unanswered) -> None:
        """End because the caller has gone. One that goes at about the deadline has met its own timeout."""
        if self._clock.now_s() >= self.admitted.due_s:
            self._miss_deadline()
        else:
            self.end(cause)

    def release(self) -> None:
        """Let go of the tensors. A race and its walks refer to each other, so only a rare collection would."""
        self.admitted.request.inputs = {}
        for walk in (self.placed, self.rescue, self.fallback):
            if walk:
                walk.near = {}

    def replace_if_waiting(self) -> None:
        """End for a newer request of its stream, unless it has begun. A server knows that best of what it has."""
        if any(walk is not self.placed and walk.has_begun for walk in self._running) or self._has_fallback_answer:
            return
        if self.placed in self._running and self.placed.has_begun:
            self.placed.replace_if_waiting()
        else:
            self.end(Unanswered(REPLACED, "a newer request of its stream has replaced it"))

    def notice_silence(self, link: ServerLink) -> None:
        """Start on the vehicle if the request is with that server. Failing that, take it elsewhere."""
        if self.placed.awaited_link is not link:
            return
        places = self._track.places
        if self._may_rescue:
            self._start_rescue()
        elif places.open_to(self.placed.spec) or (places.holds(self.placed.spec) and self.admitted.due_s == math.inf):
            self.placed.leave(link)

    def unpark(self) -> None:
        """Go on with a request that waits for a server, if one is open to it now."""
        if self._track.places.open_to(self.placed.spec):
            del self._track.parked[self]
            self._set_timer("no server", math.inf, self._give_up_waiting)
            self.placed.go_on()

    @property
    def is_rescued(self) -> bool:
        return self.rescue in self._running

    def on_no_place(self) -> None:
        if self.placed.spec is self._fallback_spec:
            self.on_walk_end(self.placed, Unanswered(UNAVAILABLE, "no server with that model has answered yet"))
            return
        self._track.parked[self] = None
        if self.admitted.due_s == math.inf:
            self._set_timer("no server", self._clock.now_s() + NO_SERVER_S, self._give_up_waiting)

    def on_leaving(self) -> None:
        queue = self._track.queue
        if self._track.places.holds(self.placed.spec) and not self.placed.done:
            stage = self.placed.stage
            queue.keep_sample(self.admitted.key_of(stage), {name: self.placed.near[name] for name in stage.inputs})
        if not self._may_rescue or self.rescue or self.admitted.due_s == math.inf or self in self._track.away:
            return
        self._rescue_s = self._full_by_s - self._time_s(queue.times.p99_s, self.placed.spec, self.placed.safe_position)
        self._track.away[self] = None
        self._set_timer("rescue", self._rescue_s, self._rescue_if_in_time)
        self._rescue_ahead_of(expected_wait_s(queue, self._clock.now_s()))

    def on_staying(self, expected_s: float) -> None:
        away = self._track.away
        if self in away and self.placed.safe_position == len(self.placed.done):
            del away[self]
            self._set_timer("rescue", math.inf, self._rescue_if_in_time)
        if away:
            wait_s = expected_wait_s(self._track.queue, self._clock.now_s(), first_s=expected_s)
            for race in list(away):
                race._rescue_ahead_of(wait_s)

    def _rescue_ahead_of(self, wait_s: float) -> None:
        """Join the vehicle's queue now, if its cores will be busy beyond the last moment."""
        if self._clock.now_s() + wait_s >= self._rescue_s:
            self._rescue_if_in_time()

    def _rescue_if_in_time(self) -> None:
        queue = self._track.queue
        now_s = self._clock.now_s()
        run_s = self._time_s(queue.times.usual_s, self.placed.spec, self.placed.safe_position)
        if now_s + expected_wait_s(queue, now_s, self.admitted) + run_s <= self.admitted.due_s:
            self._start_rescue()

    def _start_rescue(self) -> None:
        if self.rescue:
            return
        self._track.away.pop(self, None)
        self.rescue = LocalWalk(self._clock, self._track.queue, self.placed.spec, self.admitted, self.on_walk_end)
        self.rescue.near = dict(self.placed.near)
        self.rescue.done = self.placed.done[: self.placed.safe_position]
        self._running.append(self.rescue)
        self.rescue.go_on()

    def _start_fallback(self) -> None:
        if self._fallback_spec and not self.fallback:
            queue = self._track.fallback_queue
            admitted = replace(self.admitted, due_s=self._deadline_at_s, sizes=dict(self.admitted.sizes))
            self.fallback = LocalWalk(self._clock, queue, self._fallback_spec, admitted, self.on_walk_end)
            self._running.append(self.fallback)
            self.fallback.go_on()

    def on_walk_end(self, walk: LocalWalk, cause: Unanswered | None) -> None:
        """Take a walk's answer or, with a `cause`, its failure. The race goes on while another walk may answer."""
        if cause and cause.outcome == REPLACED:
            self._running.remove(walk)
            self.replace_if_waiting()
        elif walk is self.fallback:
            self._running.remove(walk)
            self._has_fallback_answer = cause is None
            if not cause:
                self._set_timer("fallback", self.admitted.due_s, lambda: self.end(walk))
        elif not cause or cause.outcome == INVALID:
            self.end(cause or walk)
        else:
            self._running.remove(walk)
            walk.stop()
            self._cause = cause
            if self in self._track.away:
                self._rescue_if_in_time()
                self._track.away.pop(self, None)
        if not self.has_ended and not self._running:
            self._run_out_of_walks()

    def _run_out_of_walks(self) -> None:
        if self.fallback and self._has_fallback_answer:
            self.end(self.fallback)
        elif self._fallback_spec and not self.fallback:
            self._start_fallback()
        elif self._cause and self._cause.outcome in (REJECTED, UNAVAILABLE):
            self.end(self._cause)
        elif self.admitted.due_s == math.inf:
            self.end(Unanswered(UNAVAILABLE, "no place has run it"))

    def _give_up_waiting(self) -> None:
        del self._track.parked[self]
        cause = f"no server with the model `{self.placed.spec.name}` has answered for {NO_SERVER_S:g} s"
        self.on_walk_end(self.placed, Unanswered(UNAVAILABLE, cause))

    def _miss_deadline(self) -> None:
        deadline_s = self.admitted.request.deadline_s
        self.end(Unanswered(DEADLINE, f"it had no answer by its deadline of {deadline_s:.4g} s"))

    def _time_s(self, time_of: Callable[[StageKey], float], spec: ModelSpec, position: int) -> float:
        """Return the time of a model's stages from that position on."""
        return sum(time_of(self.admitted.key_of(stage)) for stage in spec.stages[position:])

    def _set_timer(self, name: str, at_s: float, callback: Callable[[], None]) -> None:
        """Set the timer of that name anew. With an infinite time, only cancel it."""
        if name in self._timers:
            self._timers.pop(name).cancel()
        if at_s < math.inf:
            self._timers[name] = self._clock.call_at(at_s, callback)
