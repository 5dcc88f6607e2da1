"""One end of a session between a vehicle and a server. Both ends work alike.

Tensors go as *transfers*, most urgent first, in pieces that take about 10 ms. Only a small window of bytes is
unacknowledged, and the rest waits here, where it can be taken back. So a fade leaves no backlog in TCP's buffer.
Whoever does the I/O asks for the `next_frame` whenever it can write, and so what has gathered meanwhile shares a frame.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.protocol.checks import BadMessage
from offramp.runtime.timers import Clock
from offramp.serving.meter import LinkMeter
from offramp.serving.tensors import DATATYPES, raw_of, tensor_of
from offramp.wire.v1.serving_pb2 import Head, LinkFrame, Piece

_PIECE_S = 0.01
_LEAST_PIECE_BYTES = 4_000
_MOST_PIECE_BYTES = 1_000_000
_HEAD_BYTES = 100
_PROBE_NUMBER = 0
FIRST_PROBE_BYTES = 32_000
MEASURED_BYTES = 2_000
"""A frame of this size is acknowledged at once, and tells the link's rate."""


@dataclass(eq=False, slots=True)
class Transfer:
    """A `head` and tensors. The receiver must be done with them by `due_s`, which takes it `needed_s`.

    If that can no longer be and others wait, the transfer is given up, and `on_too_late` is called. Once it has all
    been sent, `last_frame` is the count of the frame that ended it.
    """

    number: int
    head: Head
    priority: float = 0.0
    due_s: float = math.inf
    needed_s: float = 0.0
    on_too_late: Callable[[], None] | None = None
    size_bytes: int = 0
    left_bytes: int = 0
    contents: deque[memoryview] = field(default_factory=deque)
    is_begun: bool = False
    last_frame: float = math.inf

    def add(self, tensors: Tensors) -> None:
        for name, tensor in tensors.items():
            raw = raw_of(tensor)
            self.head.tensors.add(name=name, datatype=DATATYPES[tensor.dtype], shape=tensor.shape, size_bytes=len(raw))
            self.contents.append(raw)
            self.size_bytes += len(raw)
        self.left_bytes = self.size_bytes

    def take(self, most_bytes: int) -> bytes:
        """Return its next bytes."""
        parts = []
        while self.contents and most_bytes > 0:
            raw = self.contents.popleft()
            if len(raw) > most_bytes:
                self.contents.appendleft(raw[most_bytes:])
            parts.append(raw[:most_bytes])
            most_bytes -= len(raw)
        data = b"".join(parts)
        self.left_bytes -= len(data)
        return data


class Arrival(NamedTuple):
    """A whole transfer, whose `left_s` is infinite if it has no deadline."""

    number: int
    head: Head
    tensors: Tensors
    size_bytes: int
    left_s: float


@dataclass(slots=True)
class _Partial:
    head: Head
    left_bytes: int
    parts: list[bytes]


class _Unacknowledged(NamedTuple):
    """A frame that asked for an acknowledgement. Its `window_bytes` include those of small frames before it."""

    frame: int
    sent_s: float
    size_bytes: int
    window_bytes: int
    was_alone: bool


class Link:
    """Cuts transfers into frames, puts those of the other end together, and measures the link meanwhile.

    `poke` is called when there may be a frame to send. `admits` says whether to take in a transfer of so many bytes.
    Fields that are set on the `draft` go with the next frame.
    """

    def __init__(self, clock: Clock, poke: Callable[[], object], admits: Callable[[int, Head, int], bool]) -> None:
        self._clock = clock
        self._poke = poke
        self._admits = admits
        self.meter = LinkMeter()
        self._draft: LinkFrame | None = None
        self._transfers: dict[int, Transfer] = {}
        self._waiting_bytes = 0
        self._frames_sent = 0
        self._frames_seen = 0
        self._unacknowledged = deque[_Unacknowledged]()
        self._unasked_bytes = 0
        self._window_bytes = 0
        self.acknowledged_s = -math.inf
        self._partials: dict[int, _Partial] = {}

    @property
    def draft(self) -> LinkFrame:
        if self._draft is None:
            self._draft = LinkFrame()
            self._poke()
        return self._draft

    @property
    def transfers(self) -> int:
        """Those that have not all been sent."""
        return len(self._transfers)

    @property
    def is_idle(self) -> bool:
        """Whether it carries no more than pings and other small frames."""
        return not self._transfers and self._window_bytes < MEASURED_BYTES

    @property
    def awaited_since_s(self) -> float:
        """Since when an acknowledgement has been awaited, or infinity."""
        return max(self._unacknowledged[0].sent_s, self.acknowledged_s) if self._unacknowledged else math.inf

    def rate_bps(self, now_s: float) -> float:
        """Return the measured rate, or less if a frame is taking longer than that allows."""
        if not self._unacknowledged:
            return self.meter.rate_bps
        oldest = self._unacknowledged[0]
        busy_s = now_s - max(self.acknowledged_s, oldest.sent_s + self.meter.round_trip_s)
        if busy_s <= _PIECE_S:
            return self.meter.rate_bps
        return min(self.meter.rate_bps, 8 * max(oldest.size_bytes, MEASURED_BYTES) / busy_s)

    def backlog_s(self, now_s: float) -> float:
        """Return the time that the link needs for what waits here, and what it has not yet carried."""
        rate_bps = self.rate_bps(now_s)
        return self._window_s(now_s, rate_bps) + 8 * self._waiting_bytes / rate_bps

    def _window_s(self, now_s: float, rate_bps: float) -> float:
        """Return the time that the link still needs for the unacknowledged bytes."""
        if not self._unacknowledged:
            return 0.0
        began_s = max(self._unacknowledged[0].sent_s, self.acknowledged_s - self.meter.least_round_trip_s)
        return max(began_s + 8 * self._window_bytes / rate_bps - now_s, 0.0)

    def send(self, transfer: Transfer) -> None:
        self._transfers[transfer.number] = transfer
        self._waiting_bytes += transfer.left_bytes
        self._poke()

    def probe(self, size_bytes: int) -> None:
        """Send so many bytes after all else, only to measure the rate."""
        probe = Transfer(_PROBE_NUMBER, Head(), priority=-math.inf)
        probe.add({"probe": np.zeros(size_bytes, np.uint8)})
        self.withdraw(_PROBE_NUMBER)
        self.send(probe)

    def withdraw(self, number: int) -> bool:
        """Send no more of a transfer. Return whether none of it had left."""
        transfer = self._transfers.pop(number, None)
        if not transfer:
            return False
        self._waiting_bytes -= transfer.left_bytes
        transfer.contents.clear()
        return not transfer.is_begun

    def cancel(self, number: int) -> None:
        """Give up a transfer, and any answer to it. The other end is told, if it has heard of it."""
        self._partials.pop(number, None)
        if not self.withdraw(number):
            self.draft.cancels.append(number)

    def next_frame(self) -> LinkFrame | None:
        """Return what there is to send now, if anything."""
        if self._draft is None and not self._transfers:
            return None
        now_s = self._clock.now_s()
        self._drop_hopeless(now_s)
        frame = self._draft or LinkFrame()
        size_bytes = self._add_pieces(frame, now_s)
        if self._draft is None and not frame.pieces:
            return None
        self._draft = None
        self._frames_sent += 1
        frame.seen = self._frames_seen
        self._unasked_bytes += size_bytes
        if frame.wants_ack or self._unasked_bytes >= MEASURED_BYTES:
            frame.wants_ack = True
            was_alone = self._window_bytes + self._unasked_bytes < MEASURED_BYTES
            self._unacknowledged.append(
                _Unacknowledged(self._frames_sent, now_s, size_bytes, self._unasked_bytes, was_alone)
            )
            self._window_bytes += self._unasked_bytes
            self._unasked_bytes = 0
        return frame

    def _in_order(self) -> list[Transfer]:
        return sorted(self._transfers.values(), key=lambda transfer: (-transfer.priority, transfer.due_s))

    def _drop_hopeless(self, now_s: float) -> None:
        """Give up the transfers that cannot be in time. One that has the link to itself may as well try."""
        rate_bps = self.meter.rate_bps
        free_s = now_s + self._window_s(now_s, rate_bps)
        for transfer in self._in_order():
            end_s = free_s + 8 * transfer.left_bytes / rate_bps
            is_alone = len(self._transfers) == 1 and (transfer.is_begun or free_s == now_s)
            if transfer.on_too_late and end_s + transfer.needed_s > transfer.due_s and not is_alone:
                self.cancel(transfer.number)
                self._clock.call_at(now_s, transfer.on_too_late)
            else:
                free_s = end_s

    def _add_pieces(self, frame: LinkFrame, now_s: float) -> int:
        """Add as much as the window allows, and return its bytes. A transfer with no bytes never waits."""
        bytes_per_s = self.meter.rate_bps / 8 if self.meter.is_measured else 0.0
        piece_bytes = int(min(max(bytes_per_s * _PIECE_S, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES))
        is_window_open = self._window_bytes < 2 * piece_bytes + bytes_per_s * self.meter.round_trip_s
        room_bytes = piece_bytes if is_window_open else 0
        size_bytes = 0
        for transfer in self._in_order():
            if transfer.left_bytes and size_bytes >= room_bytes:
                continue
            data = transfer.take(room_bytes - size_bytes)
            piece = frame.pieces.add(number=transfer.number, data=data)
            self._waiting_bytes -= len(data)
            size_bytes += len(data)
            if not transfer.is_begun:
                transfer.is_begun = True
                piece.head.CopyFrom(transfer.head)
                size_bytes += _HEAD_BYTES
            if not transfer.left_bytes:
                del self._transfers[transfer.number]
                transfer.last_frame = self._frames_sent + 1
                if transfer.due_s < math.inf:
                    piece.left_s = transfer.due_s - now_s
        return size_bytes

    def receive(self, frame: LinkFrame) -> Iterator[Arrival]:
        """Take in a frame, and return the transfers that it completes. Raise BadMessage if it breaks the protocol."""
        self._frames_seen += 1
        if frame.wants_ack:
            self.draft.seen = self._frames_seen
        if self._unacknowledged and self._unacknowledged[0].frame <= frame.seen:
            self._take_acknowledgement(frame.seen)
        for number in frame.cancels:
            self._partials.pop(number, None)
            self.withdraw(number)
        return filter(None, map(self._take_piece, frame.pieces))

    def _take_acknowledgement(self, seen: int) -> None:
        now_s = self._clock.now_s()
        first = self._unacknowledged[0]
        size_bytes = 0
        while self._unacknowledged and self._unacknowledged[0].frame <= seen:
            acknowledged = self._unacknowledged.popleft()
            self._window_bytes -= acknowledged.window_bytes
            size_bytes += acknowledged.size_bytes
        took_s = now_s - first.sent_s
        if (first.was_alone and size_bytes < MEASURED_BYTES) or took_s < self.meter.round_trip_s:
            self.meter.note_round_trip(took_s)
        if size_bytes >= MEASURED_BYTES:
            self.meter.note_transfer(size_bytes, first.sent_s, self.acknowledged_s, now_s)
        self.acknowledged_s = now_s
        if self._transfers:
            self._poke()

    def _take_piece(self, piece: Piece) -> Arrival | None:
        number = piece.number
        if piece.HasField("head"):
            head = Head()
            head.CopyFrom(piece.head)  # Or it would keep the whole frame in memory.
            size_bytes = sum(tensor.size_bytes for tensor in head.tensors)
            if not self._admits(number, head, size_bytes):
                return None
            self._partials[number] = _Partial(head, size_bytes, [])
        partial = self._partials.get(number)
        if not partial:  # It was not admitted, or has been cancelled.
            return None
        data = piece.data
        partial.left_bytes -= len(data)
        if partial.left_bytes < 0 or (partial.left_bytes and not data):
            raise BadMessage("a transfer's pieces do not add up to its size")
        partial.parts.append(data)
        if partial.left_bytes:
            return None
        del self._partials[number]
        data = b"".join(partial.parts)
        left_s = piece.left_s if piece.HasField("left_s") and not math.isnan(piece.left_s) else math.inf
        return Arrival(number, partial.head, _tensors_in(data, partial.head), len(data), left_s)


def _tensors_in(data: bytes, head: Head) -> Tensors:
    tensors = Tensors()
    start = 0
    for tensor in head.tensors:
        end = start + tensor.size_bytes
        try:
            tensors[tensor.name] = tensor_of(tensor.name, tensor.datatype, tensor.shape[:], data[start:end])
        except InputError as error:
            raise BadMessage(str(error)) from None
        start = end
    return tensors


def urgency(priority: int) -> float:
    """Return a request's priority as the model's queues take it, where the highest goes first and 0 is the usual."""
    return 1 / priority if priority else 0.0
