"""A serving vehicle's Prometheus metrics. Those of its state are read only when Prometheus asks."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from offramp.serving.records import ANSWERED, FALLBACK, RequestRecord

_DELAY_BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.5, 0.75, 1, 2, 5, 10)
_OF_A_LINK = (
    (GaugeMetricFamily, "is_open", "open", "1 if the link is open, and else 0"),
    (GaugeMetricFamily, "uplink_bps", "uplink_bits_per_second", "The measured rate to the server"),
    (GaugeMetricFamily, "downlink_bps", "downlink_bits_per_second", "The measured rate from the server"),
    (GaugeMetricFamily, "round_trip_s", "round_trip_seconds", "The measured round trip"),
    (GaugeMetricFamily, "backlog_s", "backlog_seconds", "The work in the server's queue"),
    (CounterMetricFamily, "probe_bytes", "probe_bytes", "Bytes that were sent only to measure the link"),
)


class Watched(Protocol):
    """A vehicle. Each of its `links`, by address, has an `id` and the attributes in `_OF_A_LINK`."""

    @property
    def open_requests(self) -> int: ...

    @property
    def links(self) -> Mapping[str, Any]: ...


class _State(Collector):
    def __init__(self, vehicle: Watched) -> None:
        self._vehicle = vehicle

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("offramp_serving_open_requests", "Requests in flight", self._vehicle.open_requests)
        links = dict(self._vehicle.links)  # This is another thread, and servers come and go.
        for kind, attribute, name, meaning in _OF_A_LINK:
            family = kind(f"offramp_serving_link_{name}", meaning, labels=("address", "server"))
            for address, link in links.items():
                value = getattr(link, attribute)
                if value is not None:
                    family.add_metric((address, link.id or ""), float(value))
            yield family


class VehicleMetrics:
    """Counts the record of each request that `add` is given."""

    def __init__(self, vehicle: Watched, registry: CollectorRegistry = REGISTRY) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"offramp_serving_{name}", meaning, ("model", *labels), registry=registry)

        self._requests = counter("requests", "Requests that have ended", "outcome")
        self._in_time = counter("in_time", "Requests that were answered by their deadline")
        self._rescues = counter("rescues", "Requests that the vehicle started too, since a server's answer was late")
        self._fallbacks = counter("fallbacks", "Requests that the fallback model answered")
        self._stages = counter("stages", "Stages of answered requests, by where they ran", "place")
        self._delay_s = Histogram(
            "offramp_serving_delay_seconds",
            "From a request's arrival to its answer",
            ("model",),
            buckets=_DELAY_BUCKETS_S,
            registry=registry,
        )
        registry.register(_State(vehicle))

    def add(self, record: RequestRecord) -> None:
        model = record.model
        self._requests.labels(model, record.outcome).inc()
        # Adding nothing makes the series, so that a ratio of it is 0 and not absent.
        self._in_time.labels(model).inc(record.in_time)
        self._rescues.labels(model).inc(record.rescued)
        self._fallbacks.labels(model).inc(record.answered_by == FALLBACK)
        if record.outcome == ANSWERED:
            self._delay_s.labels(model).observe(record.delay_s)
            for stage in record.stages:
                self._stages.labels(model, stage.place).inc()
