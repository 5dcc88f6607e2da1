"""How long each message takes on its link. A draw depends on the episode, the link and the message's number alone."""

import functools
from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np

from offramp.model import randomness
from offramp.model.distributions import Distribution
from offramp.model.link_delays import (
    Seconds,
    drawn_delay_s,
    measured_delay_s,
    trace_offset_s,
    typical_drawn_s,
    typical_measured_s,
)
from offramp.model.polling import typical_slack_s
from offramp.model.tables import record_at, table_of
from offramp.wire.v1 import episode_pb2

# Draws are made in blocks, which grow because most links carry few messages.
_FIRST_BLOCK = 16
_LARGEST_BLOCK = 256


class _Drawn:
    """A kind of link whose delays are drawn. `fixed_s` is the delay if all are the same, and else None."""

    def __init__(self, link: episode_pb2.LinkDelay) -> None:
        self._distribution = record_at(Distribution, table_of(Distribution, [link.delay_s]), 0)
        self._choices_s = np.array(link.choices_s)
        self._loss = link.loss
        self._retry_s = link.retry_s
        self.fixed_s = self._distribution.start if self._distribution.is_fixed and not link.loss else None

    def delays_s(self, link_key: Any) -> Iterator[float]:
        """Yield the delay of each of a link's messages, in their order."""
        first = 0
        count = _FIRST_BLOCK
        while True:
            keys = randomness.fold(link_key, np.arange(first, first + count, dtype=np.uint64))
            yield from drawn_delay_s(keys, self._distribution, self._choices_s, self._loss, self._retry_s).tolist()
            first += count
            count = min(4 * count, _LARGEST_BLOCK)

    def typical_s(self) -> Seconds:
        return typical_drawn_s(self._distribution, self._choices_s, self._loss, self._retry_s)


class _Measured:
    """A kind of link whose delays follow a trace of round trips, which repeats."""

    def __init__(self, link: episode_pb2.LinkDelay) -> None:
        self.length_s = link.trace_length_s
        self._times_s = np.array([*link.trace_times_s, self.length_s])
        self._round_trips_s = np.array(link.trace_round_trips_s)

    def one_way_s(self, time_s: float) -> float:
        return measured_delay_s(self._times_s, self._round_trips_s, time_s)

    def typical_s(self) -> Seconds:
        return typical_measured_s(self._round_trips_s)


class Network:
    """One episode's links, as a shard sees them."""

    def __init__(self, network: episode_pb2.Network, rv_ids: Container[str], sv_ids: Container[str]) -> None:
        self.ask_first = network.ask_first
        self._key = np.array([network.key], np.uint64)
        self._rv_ids = rv_ids
        self._sv_ids = sv_ids
        self._radio, self._wired = (
            _Measured(link) if link.trace_times_s else _Drawn(link) for link in (network.radio, network.wired)
        )
        self._links: dict[tuple[str, str], Callable[[float], float]] = {}

    @functools.cached_property
    def wired_slack_s(self) -> float:
        """How much longer an RV waits for answers, since one may have to cross a wire, which it cannot measure."""
        return typical_slack_s(self._wired.typical_s())

    def one_way_s(self, sender: str, receiver: str, sent_s: float) -> float:
        """Return the delay of the link's next message. Call it once for each, in their order."""
        link = self._links.get((sender, receiver))
        if link is None:
            link = self._links[sender, receiver] = self._open(sender, receiver)
        return link(sent_s)

    def _open(self, sender: str, receiver: str) -> Callable[[float], float]:
        """Return a function from the time at which the link's next message is sent to its delay."""
        ends = sorted((sender, receiver))
        vehicles = [name for ids in (self._rv_ids, self._sv_ids) for name in ends if name in ids]
        kind = self._radio if vehicles else self._wired
        if isinstance(kind, _Measured):
            offset_s = self._offset_s(kind, *(vehicles[:1] or ends))
            return lambda sent_s: kind.one_way_s(sent_s + offset_s)
        fixed_s = kind.fixed_s
        if fixed_s is not None:
            return lambda _: fixed_s
        delays_s = kind.delays_s(self._key_of(sender, receiver))
        return lambda _: next(delays_s)

    def _offset_s(self, trace: _Measured, *ids: str) -> float:
        return float(trace_offset_s(self._key_of(*ids), trace.length_s)[0])

    def _key_of(self, *ids: str) -> Any:
        return functools.reduce(randomness.fold, map(randomness.identity, ids), self._key)
