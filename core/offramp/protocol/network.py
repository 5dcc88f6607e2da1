"""How long each message takes on its link. A draw depends on the episode, the link and the message's number alone."""

import array
import bisect
import functools
import itertools
import math
import statistics
from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np

from offramp.model import randomness
from offramp.model.distributions import Distribution, drawn
from offramp.model.tables import record_at, table_of
from offramp.wire.v1 import episode_pb2

# Draws are made in blocks, which grow because most links carry few messages.
_FIRST_BLOCK = 16
_LARGEST_BLOCK = 256
_DELAYS_SAMPLED = 256
_MOST_OVER_USUAL = 4


def slack_s(usual_s: float, longest_s: float) -> float:
    """Return how much longer to wait for an answer on a link with those delays. An outage is not waited out."""
    return 2 * min(longest_s, _MOST_OVER_USUAL * usual_s)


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
            is_lost = randomness.uniform(keys, randomness.LOSS) < self._loss
            delays_s = drawn(keys, randomness.DELAY, self._distribution, self._choices_s) + self._retry_s * is_lost
            yield from delays_s.tolist()
            first += count
            count = min(4 * count, _LARGEST_BLOCK)

    def sample_s(self) -> list[float]:
        """Return one-way delays that are typical of the link, and the same in every episode."""
        return list(itertools.islice(self.delays_s(np.zeros(1, np.uint64)), _DELAYS_SAMPLED))


class _Measured:
    """A kind of link whose delays follow a trace of round trips, which repeats."""

    def __init__(self, link: episode_pb2.LinkDelay) -> None:
        self.length_s = link.trace_length_s
        self._times_s = array.array("d", [*link.trace_times_s, self.length_s])
        self._round_trips_s = array.array("d", link.trace_round_trips_s)

    def one_way_s(self, time_s: float) -> float:
        """Return the delay of a message that is sent at that time in the trace. It waits out an outage."""
        time_s %= self.length_s
        count = len(self._round_trips_s)
        waited_s = 0.0
        at = bisect.bisect_right(self._times_s, time_s, hi=count) - 1
        while math.isnan(self._round_trips_s[at]):  # An outage, which may go on at the trace's start.
            waited_s += self._times_s[at + 1] - time_s
            at = (at + 1) % count
            time_s = self._times_s[at]
        return waited_s + self._round_trips_s[at] / 2

    def sample_s(self) -> list[float]:
        """Return the one-way delays outside its outages."""
        return [round_trip_s / 2 for round_trip_s in self._round_trips_s if not math.isnan(round_trip_s)]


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
        delays_s = self._wired.sample_s()
        return slack_s(statistics.median(delays_s), max(delays_s))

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
        return trace.length_s * float(randomness.uniform(self._key_of(*ids), randomness.TRACE_OFFSET)[0])

    def _key_of(self, *ids: str) -> Any:
        return functools.reduce(randomness.fold, map(randomness.identity, ids), self._key)
