"""A serving RSU: its models, their queues, and the sessions of its vehicles."""

from collections.abc import Callable

from offramp.runtime.stage_queue import StageQueue
from offramp.runtime.timers import Clock
from offramp.serving.offers import offered_model
from offramp.serving.specs import ModelSpec
from offramp.wire.v1.serving_pb2 import Offer, QueueLoad

MAX_JOBS = 512
MAX_HELD_BYTES = 1_000_000_000
"""Of all the inputs that arrive, wait or run, the outputs that are kept, and the answers that wait for their links."""


class Server:
    """What all sessions share. `queue` runs its own models. With a `backend_queue`, that runs the uncut ones."""

    def __init__(
        self,
        name: str,
        clock: Clock,
        queue: StageQueue,
        backend_queue: StageQueue | None = None,
        lon: float | None = None,
        lat: float | None = None,
    ) -> None:
        self.id = name
        self.clock = clock
        self.lon = lon
        self.lat = lat
        self._queue = queue
        self._backend_queue = backend_queue
        self.queues = [queue, backend_queue] if backend_queue else [queue]
        self.specs: dict[str, ModelSpec] = {}
        self.jobs = 0
        self.held_bytes = 0
        self.on_new_offer: dict[object, Callable[[], None]] = {}

    @property
    def has_backend(self) -> bool:
        return self._backend_queue is not None

    def set_model(self, name: str, spec: ModelSpec | None) -> None:
        """Serve a model from now on or, with None, no longer."""
        before = self.offer()
        if spec:
            self.specs[name] = spec
        else:
            self.specs.pop(name, None)
        if self.offer() != before:
            for tell in self.on_new_offer.values():
                tell()

    def offer(self) -> Offer:
        return Offer(id=self.id, models=map(offered_model, self.specs.values()), lon=self.lon, lat=self.lat)

    def queue_of(self, spec: ModelSpec) -> StageQueue:
        return self._backend_queue if self._backend_queue and len(spec.stages) == 1 else self._queue

    def keeps_samples(self, spec: ModelSpec) -> bool:
        """Return whether a model's stages may be tried again. A backend gets only what users have sent."""
        return self.queue_of(spec) is self._queue

    def has_room(self, size_bytes: int) -> bool:
        return self.jobs < MAX_JOBS and self.held_bytes + size_bytes <= MAX_HELD_BYTES

    def queue_load(self) -> QueueLoad:
        """Return the load of its queue or, with a backend, of the busier."""
        now_s = self.clock.now_s()
        load = max((queue.load() for queue in reversed(self.queues)), key=lambda one: one.empty_s)
        backlog_s = max(load.empty_s - now_s, 0.0)
        return QueueLoad(cores=load.units, jobs=load.jobs, backlog_s=backlog_s, is_full=not self.has_room(0))
