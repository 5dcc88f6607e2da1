"""A service's logs and Prometheus metrics. Both follow from the messages that its members take and send."""

import functools
import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from google.protobuf.message import Message

from offramp.errors import RunError
from offramp.protocol.messages import reason_of
from offramp.text import printable
from offramp.wire.v1.base_station_pb2 import RsuReport, TaskRecord
from offramp.wire.v1.cell_pb2 import DeviceRecord
from offramp.wire.v1.offloading_pb2 import Refused

_PACKAGES = ("offramp", "offramp_bs", "offramp_rsu", "offramp_vehicle", "offramp_scm", "offramp_testbed")
_LOGGED_FIELDS = ("episode", "slot", "task", "subtask", "sender", "receiver")
_LATENCY_BUCKETS_S = (0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.5)

log = logging.getLogger(__name__)

_taps: list[Callable[[str, Any], None]] = []


def note(direction: str, message: object) -> None:
    """Tell the logs and the metrics of a message. `direction` is `received` or `sent`."""
    for tap in _taps:
        if isinstance(message, Message):
            tap(direction, message)


class Recurring:
    """Counts something that may happen very often, so that it is told of ever more rarely and fills no log."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, times: int = 1) -> bool:
        """Count so many more, and return whether to tell of it: the first time, and whenever the count has doubled."""
        before = self.count
        self.count += times
        return self.count.bit_length() > before.bit_length()


class _PlainLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.fromtimestamp(record.created, UTC).isoformat(), "service": self._service}
        line |= {"level": record.levelname, "message": super().format(record)}
        return json.dumps(line | getattr(record, "about", {}))


def log_as(service: str, *, as_json: bool) -> None:
    """Set up a service's logging. As JSON, there is also a line for each message about a task."""
    logging.basicConfig()
    formatter = _JsonLines(service) if as_json else _PlainLines(f"%(asctime)s {service} %(levelname)s %(message)s")
    logging.getLogger().handlers[0].setFormatter(formatter)
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
    _taps.append(functools.partial(_warn_of_fallbacks, Recurring()))
    if as_json:
        _taps.append(_log_task)


def _warn_of_fallbacks(fallbacks: Recurring, direction: str, message: Any) -> None:
    if direction != "sent":
        return
    if isinstance(message, TaskRecord) and fallbacks.add(message.fallbacks):
        log.warning(
            "fallbacks so far: %d, the last in task %s. Its server was silent or could not take the work",
            fallbacks.count,
            message.task,
        )
    elif isinstance(message, DeviceRecord) and fallbacks.add(message.fell_back):
        cause = message.grant.cause or "The station or the manager did not answer"
        log.warning("fallbacks so far: %d, the last in task %s. %s", fallbacks.count, message.request.task, cause)


def _log_task(direction: str, message: Any) -> None:
    # A Handover names its task in its `result`, and a DueDecision or a DeviceRecord in its `request`.
    carried = getattr(message, "result", None) or getattr(message, "request", message)
    if getattr(carried, "task", ""):
        about = {
            name: getattr(one, name) for one in (carried, message) for name in _LOGGED_FIELDS if hasattr(one, name)
        }
        if isinstance(message, TaskRecord):
            about |= {"refusals": dict(message.refusals), "fallbacks": message.fallbacks}
        elif isinstance(message, Refused) and message.reason in Refused.Reason.values():  # It has not been checked yet.
            about["reason"] = reason_of(message)
        log.info("%s %s", direction, message.DESCRIPTOR.name, extra={"about": about})


def serve_metrics(host: str, port: int) -> None:
    """Count the messages from now on, and serve the metrics over HTTP on a thread."""
    from prometheus_client import Counter, Gauge, Histogram, start_http_server  # noqa: PLC0415

    messages = Counter("offramp_messages", "Messages that members took or sent", ["direction", "type"])
    fallbacks = Counter("offramp_fallbacks", "Subtasks that an RV ran itself because no server would")
    refusals = Counter("offramp_refusals", "Refusals that RVs met", ["reason"])
    latency_s = Histogram("offramp_decision_latency_seconds", "From due to chosen", buckets=_LATENCY_BUCKETS_S)
    backlog_s = Gauge("offramp_rsu_backlog_seconds", "Scenario time until the queue empties", ["rsu"])
    age_s = Gauge("offramp_snapshot_age_seconds", "Scenario time since the last snapshot came", ["rsu"])

    def count(direction: str, message: Any) -> None:
        messages.labels(direction, message.DESCRIPTOR.name).inc()
        # By the sender alone, so that a sum over all services counts each once.
        if direction == "sent" and isinstance(message, TaskRecord):
            fallbacks.inc(message.fallbacks)
            for reason, times in message.refusals.items():
                refusals.labels(reason).inc(times)
            for latency_ms in message.decision_latency_ms:
                latency_s.observe(latency_ms / 1000)
        elif direction == "sent" and isinstance(message, RsuReport):
            backlog_s.labels(message.sender).set(message.backlog_s)
            if message.HasField("snapshot_age_s"):
                age_s.labels(message.sender).set(message.snapshot_age_s)

    try:
        server, _ = start_http_server(port, host.strip("[]"))
    except OSError as error:
        raise RunError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
    _taps.append(count)
    log.info("metrics at http://%s:%d/metrics", host, server.server_port)
