"""Tensors between members, without any I/O: cut into chunks, paced to a link's rate, and put together again."""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.radio import alone_s
from offramp.pipelines import Tensors
from offramp.protocol.messages import Message
from offramp.wire.v1.offloading_pb2 import Chunk

CHUNK_BYTES = 256_000
MAX_HELD_BYTES = 500_000_000
"""A member drops the tensors that would be more, and their RVs fall back."""


class RequestKey(NamedTuple):
    """The request that tensors are for."""

    vehicle: str
    task: str
    number: int


class _Leaving(NamedTuple):
    """The next chunk of a transfer, which leaves at `time_s`, and the `rest` that follow it."""

    time_s: float
    ticket: int
    chunk: Chunk
    rest: Iterator[Chunk]
    rate_bps: float


class ChunkSender:
    """Paces a member's outgoing tensors. `take_due` returns the chunks whose time has come."""

    def __init__(self, episode: int, name: str) -> None:
        self._episode = episode
        self._name = name
        self._leaving = list[_Leaving]()  # A heap.
        self._tickets = itertools.count()

    @property
    def due_s(self) -> float:
        return self._leaving[0].time_s if self._leaving else math.inf

    def send(
        self,
        now_s: float,
        key: RequestKey,
        tensors: Mapping[str, NDArray[Any]],
        route: Sequence[str],
        rate_bps: float,
        *,
        has_run: bool = False,
    ) -> None:
        """Queue tensors as chunks, each of which leaves when the link would begin on it."""
        header = Chunk(episode=self._episode, sender=self._name, receiver=route[0], onward=route[1:], has_run=has_run)
        header.vehicle, header.task, header.number = key
        self._queue(now_s, _chunks(header, tensors), rate_bps)

    def _queue(self, time_s: float, chunks: Iterator[Chunk], rate_bps: float) -> None:
        if chunk := next(chunks, None):
            heapq.heappush(self._leaving, _Leaving(time_s, next(self._tickets), chunk, chunks, rate_bps))

    def cancel(self, number: int) -> None:
        self._leaving = sorted(one for one in self._leaving if one.chunk.number != number)

    def cancel_task(self, vehicle: str, task: str) -> None:
        self._leaving = sorted(one for one in self._leaving if (one.chunk.vehicle, one.chunk.task) != (vehicle, task))

    def take_due(self, now_s: float) -> list[Message]:
        sent = list[Message]()
        while self.due_s <= now_s:
            time_s, _, chunk, rest, rate_bps = heapq.heappop(self._leaving)
            sent.append(chunk)
            self._queue(time_s + alone_s(len(chunk.data), rate_bps), rest, rate_bps)
        return sent

    def forwarded(self, chunk: Chunk) -> Chunk:
        """Address a chunk to the next member on its route, and return it."""
        chunk.sender = self._name
        chunk.receiver = chunk.onward.pop(0)
        return chunk


@dataclass(slots=True)
class ReceiveBuffer:
    """What has come for one request. `has_run` says that its stage has run.

    An `unfinished` tensor has its bytes so far, and the length of each chunk by its offset.
    """

    touched_s: float = 0.0
    tensors: Tensors = field(default_factory=dict)
    has_run: bool = False
    size_bytes: int = 0
    unfinished: dict[str, tuple[NDArray[np.uint8], dict[int, int]]] = field(default_factory=dict)


class ChunkReceiver:
    """Puts a member's incoming tensors together, in a buffer for each request."""

    def __init__(self) -> None:
        self.buffers = dict[RequestKey, ReceiveBuffer]()
        self._held_bytes = 0

    def receive(self, now_s: float, chunk: Chunk) -> RequestKey:
        """Take in a chunk, and return its request. Chunks may come in any order, and more than once."""
        key = RequestKey(chunk.vehicle, chunk.task, chunk.number)
        buffer = self.buffers.setdefault(key, ReceiveBuffer())
        name = chunk.tensor
        data = chunk.data
        buffer.touched_s = now_s
        buffer.has_run = buffer.has_run or chunk.has_run
        if not name or name in buffer.tensors:
            return key
        size_bytes = math.prod(chunk.shape) * np.dtype(chunk.dtype).itemsize
        if name not in buffer.unfinished:
            if self._held_bytes + size_bytes > MAX_HELD_BYTES:
                return key
            buffer.unfinished[name] = np.empty(size_bytes, np.uint8), {}
            buffer.size_bytes += size_bytes
            self._held_bytes += size_bytes
        whole, lengths = buffer.unfinished[name]
        if len(whole) == size_bytes:
            whole[chunk.offset : chunk.offset + len(data)] = np.frombuffer(data, np.uint8)
            lengths[chunk.offset] = len(data)
            if sum(lengths.values()) == size_bytes:
                del buffer.unfinished[name]
                buffer.tensors[name] = whole.view(chunk.dtype).reshape(tuple(chunk.shape))
        return key

    def add(self, now_s: float, key: RequestKey, tensors: Tensors) -> None:
        """Add tensors that are on this member already."""
        buffer = self.buffers.setdefault(key, ReceiveBuffer())
        buffer.touched_s = now_s
        buffer.tensors = buffer.tensors | tensors

    def pop(self, key: RequestKey) -> Tensors:
        buffer = self.buffers.pop(key, ReceiveBuffer())
        self._held_bytes -= buffer.size_bytes
        return buffer.tensors

    def has(self, key: RequestKey, names: Sequence[str]) -> bool:
        return all(key in self.buffers and name in self.buffers[key].tensors for name in names)

    def has_run(self, key: RequestKey) -> bool:
        return key in self.buffers and self.buffers[key].has_run


def _chunks(header: Chunk, tensors: Mapping[str, NDArray[Any]]) -> Iterator[Chunk]:
    if header.has_run and not tensors:
        yield header
    for name, tensor in tensors.items():
        data = np.ascontiguousarray(tensor).reshape(-1).view(np.uint8)
        for offset in range(0, max(len(data), 1), CHUNK_BYTES):
            chunk = Chunk(tensor=name, dtype=tensor.dtype.name, shape=tensor.shape, offset=offset)
            chunk.MergeFrom(header)
            chunk.data = data[offset : offset + CHUNK_BYTES].tobytes()
            yield chunk
