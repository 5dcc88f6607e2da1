"""A Mahimahi trace: each line is the millisecond in which one packet may leave."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from offramp.errors import InputError
from offramp.inputs.opening import check_limit, lines_of
from offramp.inputs.rates.source import Steps

MAX_PACKETS = 10_000_000

_PACKET_BITS = 8 * 1500
_MOST_DIGITS = 15
_LINES_TO_TELL = 20


def is_mahimahi(head: str) -> bool:
    """Return whether a file that begins so has only a whole number on each line."""
    lines = (line.strip() for line in head.splitlines()[:_LINES_TO_TELL])
    numbers = [line for line in lines if line and not line.startswith("#")]
    return bool(numbers) and all(map(str.isdecimal, numbers))


def read_mahimahi(path: Path) -> Steps:
    """Return its rates. A millisecond's packets leave evenly in the millisecond up to it."""
    times_ms = np.fromiter(_times_ms(path), np.int64)
    length_ms = times_ms[-1]
    if not length_ms:
        raise InputError("it lasts no time: a Mahimahi trace repeats after its last line's millisecond")
    # Time 0 of one lap is the end of the lap before.
    ends_ms, packets = np.unique(np.where(times_ms == 0, length_ms, times_ms), return_counts=True)
    idle_ms = np.diff(ends_ms, prepend=0) - 1
    lengths_ms = np.column_stack([idle_ms, np.ones_like(idle_ms)]).ravel()
    rates_bps = np.column_stack([np.zeros(len(packets)), 1000.0 * _PACKET_BITS * packets]).ravel()
    is_kept = lengths_ms > 0
    assumed = ["Each line is the millisecond in which a packet of 1,500 bytes may leave."]
    facts = {"format": "mahimahi", "samples": len(times_ms)}
    return Steps(lengths_ms[is_kept] / 1000, rates_bps[is_kept], facts, assumed)


def _times_ms(path: Path) -> Iterator[int]:
    latest_ms = 0
    for number, line in enumerate(lines_of(path), 1):
        check_limit(number, MAX_PACKETS, "lines of a Mahimahi trace")
        text = line.strip()
        if not text or text.startswith("#"):
            continue
        if not text.isdecimal() or len(text) > _MOST_DIGITS:
            raise InputError(f"line {number}: a Mahimahi trace has a whole millisecond on each; got {text[:40]!r}")
        if int(text) < latest_ms:
            raise InputError(
                f"line {number}: {text} comes after {latest_ms}, so these are not the times of a Mahimahi trace; "
                "if they are rates, give them as a table with `time_s` and a rate such as `rate_mbps`"
            )
        latest_ms = int(text)
        yield latest_ms
