"""The places that a vehicle has, and what a policy is told of them."""

import math
from collections.abc import Collection, Container, Mapping

from offramp.model.episode import NOBODY
from offramp.model.loads import expected_wait_and_slowdown, load_count
from offramp.runtime.stage_queue import StageQueue
from offramp.runtime.stage_times import StageKey
from offramp.runtime.timers import Clock
from offramp.serving.geography import offset_m
from offramp.serving.link import urgency
from offramp.serving.specs import ModelSpec
from offramp_vehicle.serving.placer import Placer, Question, ServerReading
from offramp_vehicle.serving.placing_kernel import PlaceReading
from offramp_vehicle.serving.server_link import ServerLink
from offramp_vehicle.serving.walks import Admitted

MOST_SERVERS = 8
"""That a policy is shown, besides any that keep the request's tensors."""


def expected_wait_s(
    queue: StageQueue, now_s: float, admitted: Admitted | None = None, first_s: float | None = None
) -> float:
    """Return how long a run would wait for a core, after any of `first_s` seconds that joins now.

    That of an `admitted` request overtakes less urgent ones.
    """
    load = queue.load_ahead_of(urgency(admitted.request.priority), admitted.due_s) if admitted else queue.load()
    if first_s is not None:
        load.incoming = 1
        load.incoming_cycles = first_s * load.cpu_hz
    return expected_wait_and_slowdown(load, load_count(load, now_s), now_s)[0]


class Places:
    """The vehicle's own queue and its `links` to servers.

    `specs` are the models that the vehicle holds. `last_sizes` has the bytes that each one's tensors last had.
    """

    def __init__(self, clock: Clock, queue: StageQueue, specs: Mapping[str, ModelSpec], placer: Placer) -> None:
        self._clock = clock
        self._origin_s = clock.now_s()
        self._queue = queue
        self._specs = specs
        self.placer = placer
        self.links: dict[str, ServerLink] = {}
        self.leaving = set[ServerLink]()
        self.position: tuple[float, float] | None = None
        self.last_sizes: dict[str, dict[str, int]] = {}
        self.open_requests = 0

    def holds(self, spec: ModelSpec) -> bool:
        return self._specs.get(spec.name) is spec

    def open_to(
        self, spec: ModelSpec, refused: Container[ServerLink] = (), holders: Collection[ServerLink] = ()
    ) -> list[ServerLink]:
        """Return the servers that may run the model, the nearest first or else as they were given."""
        servers = [
            link
            for link in self.links.values()
            if link.is_open and link not in refused and link not in self.leaving and link.offered(spec)
        ]
        if self.position:
            servers.sort(key=lambda link: math.hypot(*self._offset_m(link)) if link.position else math.inf)
        return [link for at, link in enumerate(servers) if at < MOST_SERVERS or link in holders]

    def _offset_m(self, link: ServerLink) -> tuple[float, float]:
        return offset_m(*self.position, *link.position) if self.position and link.position else (0.0, 0.0)

    def choose(
        self,
        spec: ModelSpec,
        admitted: Admitted,
        position: int,
        holders: Mapping[str, ServerLink],
        servers: list[ServerLink],
    ) -> tuple[ServerLink | None, float]:
        """Return the policy's server for that stage or None for the vehicle, and the delay that is expected there."""
        now_s = self._clock.now_s()
        request = admitted.request
        local_s = [
            self._queue.times.usual_s(admitted.key_of(stage)) or self._run_s(servers[0], spec, at, admitted)
            for at, stage in enumerate(spec.stages)
        ]
        local = self._queue.load() if self.holds(spec) else None
        if local:
            local.empty_s -= self._origin_s
        is_local_late = (
            admitted.due_s < math.inf
            and now_s + expected_wait_s(self._queue, now_s, admitted) + local_s[position] > admitted.due_s
        )
        question = Question(
            number=admitted.number,
            stages=spec.stages,
            position=position,
            now_s=now_s - self._origin_s,
            release_s=request.arrival_s - self._origin_s,
            deadline_s=math.inf if request.deadline_s is None else request.deadline_s,
            priority=urgency(request.priority),
            open_requests=self.open_requests,
            local_s=local_s,
            sizes=self.last_sizes.get(spec.name, spec.sample_bytes) | admitted.sizes,
            holders=[
                next((servers.index(holders[name]) for name in stage.outputs if name in holders), NOBODY)
                for stage in spec.stages[:position]
            ],
            local=local,
            is_local_full=is_local_late,
        )
        readings = [self._reading(link, self._run_s(link, spec, position, admitted), now_s) for link in servers]
        chosen, expected_s = self.placer.choose(question, readings)
        return None if chosen == NOBODY else servers[chosen], expected_s

    @staticmethod
    def _run_s(link: ServerLink, spec: ModelSpec, position: int, admitted: Admitted) -> float:
        offered = link.offered(spec) or spec
        return link.times.usual_s(StageKey(offered.name, offered.stages[position].id, admitted.size_class))

    def _reading(self, link: ServerLink, run_s: float, now_s: float) -> ServerReading:
        load = link.load
        incoming, incoming_s = link.incoming()
        x_m, y_m = self._offset_m(link)
        uplink_backlog_s = link.link.backlog_s(now_s)
        place = PlaceReading(
            cpu_hz=0.0,
            cores=load.cores,
            jobs=load.jobs,
            empty_s=link.heard_s + load.backlog_s - self._origin_s,
            is_full=load.is_full,
            incoming=incoming,
            incoming_s=incoming_s,
            x_m=x_m,
            y_m=y_m,
            round_trip_s=link.round_trip_s,
            uplink_bps=link.link.rate_bps(now_s),
            downlink_bps=link.downlink_bps,
            uploads=max(link.link.transfers, int(uplink_backlog_s > 0)),
            uplink_empty_s=now_s + uplink_backlog_s - self._origin_s,
        )
        return ServerReading(link.id, run_s, place)
