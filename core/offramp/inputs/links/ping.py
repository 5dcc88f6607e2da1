"""The output of `ping -D`."""

import re
from array import array
from collections import Counter
from pathlib import Path

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.links.source import MAX_DELAY_S, MAX_PROBES, Probes
from offramp.inputs.opening import check_limit, head_of, lines_of
from offramp.inputs.tables import passed_over_in_words

_HEAD_CHARACTERS = 10_000
_SEQUENCES = 1 << 16
_STAMP = r"\[(\d{1,12}(?:[.,]\d+)?)\]"
_HEADER = r"PING6? ?\S*? ?\(.{0,300}bytes"
_LOOKS_LIKE_PING = re.compile(
    rf"^[ \t]*({_HEADER}|Reply from |(\[?[\d.,:TZ -]{{0,40}}\]? ?)(\d+ bytes from|no answer yet|From \S+ ))",
    re.MULTILINE,
)
_SEQUENCE = re.compile(r"\b(?:icmp_)?[sr]eq=(\d{1,9})")
# The word for time, and the decimal mark, follow the user's language.
_ROUND_TRIP = re.compile(r"=(-?\d{1,12}(?:[.,]\d+)?) ?ms\b")
_TRANSMITTED = re.compile(r"(\d{1,9}) packets transmitted")


def is_ping_output(path: Path) -> bool:
    return bool(_LOOKS_LIKE_PING.search(head_of(path)[:_HEAD_CHARACTERS]))


def read_ping(path: Path) -> Probes:
    """Each of `replies` is when its request was sent, its round trip and its sequence number."""
    replies, passed_over = array("d"), Counter[str]()
    first_sequence: int | None = None
    since_last_reply = set[int]()
    for line, text in enumerate(map(str.strip, lines_of(path)), 1):
        check_limit(line, 3 * MAX_PROBES, "lines")
        sequence, round_trip = _SEQUENCE.search(text), _ROUND_TRIP.search(text)
        number = int(sequence[1]) if sequence else 1 if re.match(_HEADER, text) else None
        first_sequence = number if first_sequence is None else first_sequence
        if transmitted := _TRANSMITTED.match(text):
            since_last_reply.add(int(transmitted[1]) - 1)  # Ctrl-C often leaves the last one on its way.
        elif "DUP!" in text:
            passed_over["duplicate replies"] += 1
        elif round_trip:
            replies.extend((*_timed(line, text, round_trip[1]), number or 0))
            since_last_reply.clear()
            check_limit(len(replies) // 3, MAX_PROBES, "samples")
        elif "bytes from" in text:
            passed_over["replies with no round trip"] += 1
        elif sequence:
            since_last_reply.add(int(sequence[1]))
    rows = np.frombuffer(replies).reshape(-1, 3)
    sent_s, round_trips_s, sequences = rows[rows[:, 0].argsort(kind="stable")].T
    lost_s = _lost_s(sent_s, sequences, first_sequence or 0, since_last_reply)
    assumed = ["A stamp is when the reply came, so its request left a round trip earlier."]
    assumed += passed_over_in_words(passed_over)
    round_trips_s = np.append(round_trips_s, np.full(len(lost_s), np.nan))
    return Probes(np.append(sent_s, lost_s), round_trips_s, {"format": "ping"}, assumed)


def _timed(line: int, text: str, written_ms: str) -> tuple[float, float]:
    if not (stamp := re.match(_STAMP, text)):
        raise InputError(f"line {line}: the reply has no time stamp such as [1721202400.740]; record it with `ping -D`")
    if not 0 <= (round_trip_s := float(written_ms.replace(",", ".")) / 1000) <= MAX_DELAY_S:
        raise InputError(
            f"line {line}: a round trip cannot be negative, or over {MAX_DELAY_S:,} s; got {written_ms} ms"
        )
    return float(stamp[1].replace(",", ".")) - round_trip_s, round_trip_s


def _ahead(later: Floats | float, earlier: Floats | float) -> Floats:
    """By how many requests. The numbers wrap around, and a step back is the start of another run."""
    steps = np.subtract(later, earlier) % _SEQUENCES
    return np.where(steps < _SEQUENCES / 2, steps, 0)


def _lost_s(sent_s: Floats, sequences: Floats, first_sequence: int, last_sequences: set[int]) -> Floats:
    """When the requests that had no reply were sent, going by the numbers that the replies skip."""
    steps = _ahead(sequences[1:], sequences[:-1])
    if not steps.any():
        return np.zeros(0)
    intervals_s = np.diff(sent_s) / np.maximum(steps, 1)
    usual_s = np.median(intervals_s[steps > 0])
    before = int(_ahead(sequences[0], first_sequence))
    after = int(_ahead(np.array(list(last_sequences), float), sequences[-1]).max(initial=0))
    check_limit(int(np.maximum(steps, 1).sum()) + before + after, MAX_PROBES, "samples, with the lost ones")
    between = [sent_s[at] + intervals_s[at] * np.arange(1, steps[at]) for at in np.flatnonzero(steps > 1)]
    ends = sent_s[0] - usual_s * np.arange(1, before + 1), sent_s[-1] + usual_s * np.arange(1, after + 1)
    return np.concatenate([*between, *ends])
