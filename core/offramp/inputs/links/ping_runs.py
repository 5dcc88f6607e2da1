"""Splits the output of `ping -D` into its runs, and each run into its numbered probes.

ping translates its words, also `icmp_seq` and `ms`, but keeps its numbers in one order. So lines are told by shape:

    PING host (192.0.2.7) 56(84) bytes of data.                          a header: a word, a host and its address
    [1750000000.031] 64 bytes from host: icmp_seq=1 ttl=55 time=31 ms    a reply: the last `=` has a number and a unit
    [1750000002.000] no answer yet for icmp_seq=2                        any other `=`: the probe was sent
    4 packets transmitted, 2 received, 50% packet loss, time 3000ms      the totals: two counts and a percentage
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from offramp.errors import InputError
from offramp.inputs.links.source import MAX_PROBES
from offramp.inputs.opening import check_limit

STAMP = r"\[(\d{1,12}(?:[.,]\d+)?)\] *"
_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-f]{0,4}:[\da-f]{0,4}:)"
HEADER = rf"\w++ [^\s(]++ ?\((?:[^\s(]++ \()?{_ADDRESS}[^)]{{0,60}}\)[^,;\n]{{0,300}}\d\)? \D"

# A round trip is rounded, and printed a moment after it was measured.
SENDING_NOISE_S = 0.005

_SEQUENCES = 1 << 16
_LONGEST_LINE = 2000
_MOST_LOST_UNCHECKED = 100
_FEW_RESUMPTIONS = 5
_STAMP = re.compile(STAMP)
_HEADER = re.compile(HEADER)
_VALUE = re.compile(r"=(-?\d{1,12})")
_ROUND_TRIP = re.compile(r"=(-?\d{1,12}(?:[.,]\d+)?) ?([^\W\d]++)(?![^=]*=)")
_TIME_TO_LIVE = re.compile(r"\bttl ?=", re.IGNORECASE)
_TOTALS = re.compile(r"\D*(\d{1,9})[^\d,，]*[,，]\D*(\d{1,9})\D.*%(?:.*[,，]\D*(\d{1,12})\D*$)?")
_CANNOT_START = re.compile(r"(?:\S*ping6?: )?connect: ")


@dataclass
class Run:
    """One call of ping. Its sequence numbers go on where ping's own wrap around.

    It sent the probes from `first` to `last`, which are unknown until a line tells of one.
    """

    first: int | None = None
    last: int | None = None
    sent_s: dict[int, float] = field(default_factory=dict)
    round_trips_s: dict[int, float] = field(default_factory=dict)
    untimed: set[int] = field(default_factory=set)
    """The probes whose reply came without a round trip."""
    latest: int = 0
    """The highest number in `sent_s`."""
    is_lossless: bool = False
    length_s: float | None = None
    """From its first probe to its last, by the totals, whose clock is never stepped."""

    def include(self, number: int) -> None:
        self.first = number if self.first is None else min(self.first, number)
        self.last = number if self.last is None else max(self.last, number)

    def unwrapped(self, written: int) -> int:
        """Return the number nearest to the run's last that ping would write like this."""
        if self.last is None:
            return written
        return self.last + (written - self.last + _SEQUENCES // 2) % _SEQUENCES - _SEQUENCES // 2

    def interval_s(self) -> float:
        """Return the mean time between its probes so far, or ping's default."""
        earliest = next(iter(self.sent_s))
        if earliest == self.latest:
            return 1.0
        return (self.sent_s[self.latest] - self.sent_s[earliest]) / (self.latest - earliest)


class RunReader:
    """Gathers `runs` from lines, and counts those that it passes over."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.passed_over = Counter[str]()
        self._run: Run | None = None
        self._was_interrupted = False
        self._replies = 0
        self._resumptions = 0

    def read(self, lines: Iterable[str]) -> None:
        for line, text in enumerate(lines, 1):
            check_limit(line, 6 * MAX_PROBES, "lines")
            try:
                self._read_line(text.strip()[:_LONGEST_LINE])
            except InputError as error:
                raise InputError(f"line {line}: {error}") from None
        if self._resumptions > max(_FEW_RESUMPTIONS, self._replies / 10):
            raise InputError("its sequence numbers go to and fro, as if several pings wrote to it; give each a file")

    def _read_line(self, text: str) -> None:
        if "^C" in text:
            self._was_interrupted = True
            text = text.replace("^C", "")
        stamp = _STAMP.match(text)
        text = text[stamp.end() :] if stamp else text
        values = _VALUE.findall(text)
        round_trip = _ROUND_TRIP.search(text)
        if _HEADER.match(text) and not values:
            self._begin(first=1)
        elif round_trip and (len(values) > 1 or round_trip[2] == "ms"):
            written = int(values[0]) if len(values) > 1 else None
            self._read_reply(stamp, written, round_trip[1], is_marked=text.endswith((")", "）")))
        elif values and _TIME_TO_LIVE.search(text):
            self._read_untimed_reply(int(values[0]))
        elif values and stamp:
            run = self._current()
            number = run.unwrapped(int(values[0]))
            if run.first is None or number > run.first:
                run.include(number)
        elif "=" not in text and "%" in text and (totals := _TOTALS.match(text)):
            self._read_totals(int(totals[1]), int(totals[2]), totals[3])
        elif _CANNOT_START.match(text):
            self._begin(first=1).include(1)
            self._run = None

    def _begin(self, first: int | None) -> Run:
        self._run = Run(first)
        self._was_interrupted = False
        self.runs.append(self._run)
        return self._run

    def _current(self) -> Run:
        # Without its header, the file's first run may have lost its beginning too.
        return self._run or self._begin(first=1 if self.runs else None)

    def _read_untimed_reply(self, written: int) -> None:
        run = self._current()
        number = run.unwrapped(written)
        run.include(number)
        run.untimed.add(number)
        self.passed_over["replies with no round trip"] += 1

    def _read_reply(self, stamp: re.Match[str] | None, written: int | None, written_ms: str, is_marked: bool) -> None:
        if not stamp:
            raise InputError("the reply has no time stamp such as [1721202400.740]; record it with `ping -D`")
        round_trip_s = float(written_ms.replace(",", ".")) / 1000
        if round_trip_s < 0:
            raise InputError(f"a round trip cannot be negative; got {written_ms} ms")
        run = self._current()
        written = (run.last or 0) + 1 if written is None else written
        if round_trip_s == 0:  # What ping writes when the clock was set back while it waited.
            self._read_untimed_reply(written)
            return
        sent_s = float(stamp[1].replace(",", ".")) - round_trip_s
        number = run.unwrapped(written)
        if number in run.sent_s and (is_marked or abs(sent_s - run.sent_s[number]) < SENDING_NOISE_S):
            self.passed_over["duplicate replies"] += 1
            return
        if run.sent_s:
            run, number = self._run_and_number(run, number, written, sent_s)
        run.include(number)
        run.latest = max(run.latest, number) if run.sent_s else number
        run.sent_s[number] = sent_s
        run.round_trips_s[number] = round_trip_s
        self._replies += 1
        check_limit(self._replies, MAX_PROBES, "samples")

    def _run_and_number(self, run: Run, number: int, written: int, sent_s: float) -> tuple[Run, int]:
        """Tell a late reply and a wrap of the numbers from a new run whose header is not in the file."""
        elapsed_s = sent_s - run.sent_s[run.latest]
        is_late = number < run.latest and number not in run.sent_s and elapsed_s < SENDING_NOISE_S
        if is_late or (number > run.latest and written > run.latest % _SEQUENCES):
            return run, number
        ahead = (written - run.latest) % _SEQUENCES
        interval_s = run.interval_s()
        if ahead and (ahead <= _MOST_LOST_UNCHECKED or abs(elapsed_s - ahead * interval_s) < elapsed_s / 10):
            return run, run.latest + ahead
        self._resumptions += number - 1 in run.sent_s and number not in run.sent_s
        had_time = (written - 1) * interval_s < elapsed_s
        return self._begin(first=1 if had_time else written), written

    def _read_totals(self, transmitted: int, received: int, length_ms: str | None) -> None:
        run = self._current()
        self._run = None
        if received and not run.sent_s:
            run.last = None
            self.passed_over["runs with totals and no round trips"] += 1
            return
        last = transmitted - (run.first == 0)
        if run.last is not None and last - run.last >= _SEQUENCES and received > len(run.sent_s) + len(run.untimed):
            last = run.unwrapped(last)  # The file lacks the run's beginning, in which the numbers wrapped.
        run.is_lossless = received >= transmitted
        run.length_s = None if length_ms is None else int(length_ms) / 1000
        is_on_its_way = self._was_interrupted and last == run.latest + 1
        if transmitted and not is_on_its_way:
            run.include(last)
