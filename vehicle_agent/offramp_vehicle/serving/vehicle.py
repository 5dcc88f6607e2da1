"""A serving vehicle: it admits requests, ends each once, and keeps its links and its own times measured."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.policies.policy import Policy
from offramp.runtime.stage_queue import StageQueue
from offramp.runtime.stage_times import size_class
from offramp.runtime.telemetry import Recurring
from offramp.runtime.timers import Clock
from offramp.serving.geography import check_position
from offramp.serving.records import ANSWERED, FULL, REJECTED, UNAVAILABLE, RequestRecord
from offramp.serving.specs import ModelSpec, TensorSpec, uncut_spec
from offramp.serving.tensors import DATATYPES, MAX_REQUEST_BYTES, sizes_of
from offramp_vehicle.serving.margin import Margin
from offramp_vehicle.serving.placer import Placer
from offramp_vehicle.serving.places import Places
from offramp_vehicle.serving.race import Race, Track
from offramp_vehicle.serving.requests import (
    MAX_OPEN_BYTES,
    MAX_OPEN_REQUESTS,
    Answer,
    Request,
    Unanswered,
    UnknownModel,
)
from offramp_vehicle.serving.server_link import ServerLink
from offramp_vehicle.serving.walks import Admitted, LocalWalk

TICK_S = 0.05
_ACTIVE_FOR_S = 5.0

log = logging.getLogger(__name__)

OnEnd = Callable[[Answer | Unanswered], None]


@dataclass(frozen=True)
class Models:
    """The models that the vehicle holds, their fallbacks, and the names of those that only servers have."""

    held: Mapping[str, ModelSpec]
    fallbacks: Mapping[str, ModelSpec] = field(default_factory=dict)
    remote_only: Sequence[str] = ()


@dataclass(frozen=True)
class Habits:
    """The vehicle's defaults.

    `deadline_s` is for requests that give none. With `latest_only`, those that name no stream have their model's name
    as theirs.
    """

    deadline_s: float | None = None
    latest_only: bool = False
    rescues: bool = True


class Vehicle:
    """Runs a race for each request. Each of its `listeners` is given the record of every request that ends."""

    def __init__(
        self,
        name: str,
        clock: Clock,
        models: Models,
        habits: Habits,
        queue: StageQueue,
        fallback_queue: StageQueue,
        placer: Placer,
    ) -> None:
        self.id = name
        self.specs = models.held
        self.model_names = [*models.held, *models.remote_only]
        self.listeners: list[Callable[[RequestRecord], None]] = []
        self._clock = clock
        self._remote_only = models.remote_only
        self._fallbacks = dict(models.fallbacks)
        self._habits = habits
        self._remote_specs: dict[str, ModelSpec] = {}
        self.places = Places(clock, queue, models.held, placer)
        self.links = self.places.links
        self._track = Track(clock, queue, fallback_queue, self.places, habits.rescues, self._end)
        self._numbers = itertools.count(1)
        self._open: dict[Race, tuple[OnEnd, int]] = {}
        self._open_bytes = 0
        self._streams: dict[tuple[str, str], dict[Race, None]] = {}
        self._new_bytes = 0
        self._last_request_s = -math.inf
        self._margin = Margin()
        self._mismatches = Recurring()
        self._was_held_up = False
        self._tick_s = clock.now_s() + TICK_S
        self._ticker = clock.call_at(self._tick_s, self._tick)

    @property
    def position(self) -> tuple[float, float] | None:
        return self.places.position

    @property
    def open_requests(self) -> int:
        return len(self._open)

    def use_policy(self, policy: Policy) -> None:
        self.places.placer.use_policy(policy)

    def add_link(self, address: str) -> ServerLink:
        self.links[address] = ServerLink(address, self._clock, self.model_names, self._notice_change)
        return self.links[address]

    def close(self) -> None:
        self._ticker.cancel()
        for race in list(self._open):
            race.end(Unanswered(UNAVAILABLE, "the vehicle's service is stopping"))

    def spec(self, name: str) -> ModelSpec:
        """Return a model's spec. Raise UnknownModel, or Unanswered if no server has yet said what it is."""
        if spec := self.specs.get(name) or self._remote_specs.get(name) or self._fallbacks.get(name):
            return spec
        if name in self.model_names:
            raise Unanswered(UNAVAILABLE, f"no server with the model `{name}` has answered yet")
        raise UnknownModel(f"there is no model `{name[:200]}`; this vehicle serves {', '.join(self.model_names)}")

    def is_ready(self, name: str) -> bool:
        if name in self.specs or name in self._fallbacks:
            return True
        return name in self._remote_specs and bool(self.places.open_to(self._remote_specs[name]))

    def submit(self, request: Request, on_end: OnEnd) -> Race:
        """Admit a request, or raise UnknownModel, InputError or Unanswered. `on_end` is then called once."""
        spec = self.spec(request.model)
        if not spec.inputs and not spec.fingerprint:
            spec = _taking(spec, request.inputs)
        spec.check_inputs(request.inputs)
        check_position(request.lon, request.lat)
        sizes = sizes_of(request.inputs)
        size_bytes = sum(sizes.values())
        if size_bytes > MAX_REQUEST_BYTES:
            raise InputError(f"a request's inputs may have {MAX_REQUEST_BYTES:,} bytes, and these have {size_bytes:,}")
        self._fill_in(request)
        number = next(self._numbers)
        order = self._replace_waiting(request) or number
        admitted = Admitted(request, number, order, self._due_s(request), size_class(request.inputs), sizes)
        race = Race(self._track, admitted, spec, self._fallback_for(request))
        if len(self._open) >= MAX_OPEN_REQUESTS or self._open_bytes + size_bytes > MAX_OPEN_BYTES:
            cause = f"the vehicle's queue is full, with {len(self._open)} requests of {self._open_bytes:,} bytes"
            rejection = Unanswered(REJECTED, cause)
            self._record(race, rejection, size_bytes, self._clock.now_s() - request.arrival_s)
            race.release()
            raise rejection
        self._open[race] = on_end, size_bytes
        self._open_bytes += size_bytes
        self._new_bytes += size_bytes
        self._last_request_s = request.arrival_s
        self.places.open_requests = len(self._open)
        if request.stream is not None:
            self._streams.setdefault((request.model, request.stream), {})[race] = None
        race.start()
        return race

    def _fill_in(self, request: Request) -> None:
        """Give a request the defaults, and take its position for the vehicle's."""
        if request.deadline_s is None:
            request.deadline_s = self._habits.deadline_s
        if request.stream is None and self._habits.latest_only:
            request.stream = request.model
        if request.lon is not None and request.lat is not None:
            self.places.position = request.lon, request.lat

    def _fallback_for(self, request: Request) -> ModelSpec | None:
        """Return the model's fallback, if it has one that takes these inputs."""
        fallback = self._fallbacks.get(request.model)
        if fallback:
            try:
                fallback.check_inputs(request.inputs)
            except InputError:
                return None
        return fallback

    def _due_s(self, request: Request) -> float:
        """Return when a request's work should end."""
        if request.deadline_s is None:
            return math.inf
        margin_s = self._margin.of(request.deadline_s, request.model in self._fallbacks)
        return request.arrival_s + request.deadline_s - margin_s

    def _replace_waiting(self, request: Request) -> int | None:
        """End the requests of its stream that still wait, and return the first one's order."""
        if request.stream is None:
            return None
        earlier = list(self._streams.get((request.model, request.stream), ()))
        for race in earlier:
            race.replace_if_waiting()
        return next((race.admitted.order for race in earlier if race.has_ended), None)

    def _end(self, race: Race, result: LocalWalk | Unanswered) -> None:
        request = race.admitted.request
        on_end, size_bytes = self._open.pop(race)
        self._open_bytes -= size_bytes
        self.places.open_requests = len(self._open)
        if request.stream is not None:
            stream = self._streams[request.model, request.stream]
            del stream[race]
            if not stream:
                del self._streams[request.model, request.stream]
        delay_s = self._clock.now_s() - request.arrival_s
        if isinstance(result, Unanswered):
            on_end(result)
        else:
            answered_by = race.model_of(result)
            on_end(Answer(result.outputs, [stage.place for stage in result.done], delay_s, answered_by))
            if answered_by == FULL:
                self.places.last_sizes[request.model] = race.admitted.sizes
        self._record(race, result, size_bytes, delay_s)
        race.release()

    def _record(self, race: Race, result: LocalWalk | Unanswered, input_bytes: int, delay_s: float) -> None:
        if not self.listeners:
            return
        request = race.admitted.request
        winner = None if isinstance(result, Unanswered) else result
        record = RequestRecord(
            arrival_unix_s=time.time() - delay_s,
            model=request.model,
            outcome=result.outcome if isinstance(result, Unanswered) else ANSWERED,
            delay_s=delay_s,
            deadline_s=request.deadline_s,
            input_bytes=input_bytes,
            output_bytes=sum(sizes_of(winner.outputs).values()) if winner else 0,
            answered_by=race.model_of(winner) if winner else None,
            rescued=race.rescue is not None,
            policy=self.places.placer.policy.name,
            tried=race.placed.tried,
            stream=request.stream,
            priority=request.priority,
            lon=request.lon,
            lat=request.lat,
            stages=(winner or race.placed).done,
        )
        for listener in self.listeners:
            listener(record)

    def _notice_change(self, link: ServerLink) -> None:
        if not link.is_open:
            for race in list(self._open):
                race.notice_silence(link)
            return
        for spec in link.specs:
            known = self._remote_specs.get(spec.name)
            if spec.name in self._remote_only and not (known and self.places.open_to(known)):
                self._remote_specs[spec.name] = spec
                self._check_fallback(spec)
        self._warn_of_other_models(link)
        for race in list(self._track.parked):
            race.unpark()

    def _check_fallback(self, spec: ModelSpec) -> None:
        """Give up a remote-only model's fallback if it does not fit what a server has said of that model."""
        if spec.name in self._fallbacks and spec.inputs and spec.outputs:
            try:
                spec.check_stand_in(self._fallbacks[spec.name])
            except InputError as error:
                log.error("%s. It is not used", error)
                del self._fallbacks[spec.name]

    def _warn_of_other_models(self, link: ServerLink) -> None:
        for offered in link.specs:
            own = self.specs.get(offered.name) or self._remote_specs.get(offered.name)
            if own and not link.offered(own) and self._mismatches.add():
                log.warning("server `%s` has another model `%s`, so it is not used for that", link.id, own.name)

    def _tick(self) -> None:
        now_s = self._clock.now_s()
        self._margin.note_lag(now_s - self._tick_s)
        was_held_up = now_s - self._tick_s > TICK_S  # Then acknowledgements may be waiting to be read.
        self._tick_s = now_s + TICK_S
        self._ticker = self._clock.call_at(self._tick_s, self._tick)
        if was_held_up and not self._was_held_up:
            self._was_held_up = True
            return
        self._was_held_up = False
        is_active = now_s - self._last_request_s < _ACTIVE_FOR_S
        for link in list(self.links.values()):
            link.tick(is_active, self._new_bytes)
        self._new_bytes = 0
        if is_active and self.links:
            self._track.queue.refresh_times()
        if is_active:
            self._track.fallback_queue.refresh_times()


def _taking(spec: ModelSpec, inputs: Tensors) -> ModelSpec:
    """Return the spec of a backend's model that does not say what it takes, for these inputs."""
    taken = tuple(TensorSpec(name, DATATYPES[tensor.dtype], None) for name, tensor in inputs.items())
    return uncut_spec(spec.name, "", taken, spec.outputs, spec.sample_bytes)
