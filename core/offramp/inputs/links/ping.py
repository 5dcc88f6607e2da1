"""The output of `ping -D`, as probes on one clock.

The sequence numbers and totals say which probes were sent, and in what order. The stamps only time them, since they
come from a wall clock, which may be stepped while ping runs.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.links.ping_runs import HEADER, SENDING_NOISE_S, STAMP, Run, RunReader
from offramp.inputs.links.source import MAX_DELAY_S, MAX_PROBES, Probes
from offramp.inputs.opening import check_limit, head_of, lines_of
from offramp.inputs.tables import passed_over_in_words

_HEAD_CHARACTERS = 10_000
_REPLY = r"[\d.,:TZ\[\] -]{0,44}\d [^\d\s=][^=\n]{0,300}=\d+ (?:ttl|TTL|hlim) ?=\d"
_ANY_LINE = rf"(?=PING){HEADER}|{STAMP}[^=\n]{{1,300}}=\d|{_REPLY}|\d+ bytes from "
_LOOKS_LIKE_PING = re.compile(rf"^[ \t]*(?:{_ANY_LINE})", re.MULTILINE)

_DEFAULT_INTERVAL_S = 1.0
_FEWEST_INTERVALS = 3
_SMALLEST_STEP_S = 0.5
# With -A, ping waits for a reply before it sends on, but not for longer than this.
_LONGEST_WAIT_S = 2.0
_MOST_IN_FLIGHT = 100


@dataclass
class _Timed:
    """A run's probes, lost ones included. Their times are not numbers if it had no reply at all."""

    sent_s: Floats
    round_trips_s: Floats
    interval_s: float
    steps_s: list[float]


def is_ping_output(path: Path) -> bool:
    return bool(_LOOKS_LIKE_PING.search(head_of(path)[:_HEAD_CHARACTERS]))


def read_ping(path: Path) -> Probes:
    reader = RunReader()
    reader.read(lines_of(path))
    runs = [run for run in reader.runs if run.last is not None]
    if not any(run.sent_s for run in runs):
        raise InputError("it holds no round trips")
    check_limit(sum(len(_numbers(run)) for run in runs), MAX_PROBES, "samples, with the lost ones")
    usual_s = _usual_interval_s(runs)
    timed = [_timed(run, usual_s) for run in runs]
    round_trips_s = np.concatenate([run.round_trips_s for run in timed])
    longest_s = np.nanmax(round_trips_s)
    if longest_s > MAX_DELAY_S:
        raise InputError(f"a round trip cannot be over {MAX_DELAY_S:,} s; got {1000 * longest_s:.15g} ms")
    sent_s, steps_s = _joined_s(timed)

    assumed = ["A stamp is when the reply came, so its request left a round trip earlier."]
    if len(runs) > 1:
        assumed.append(f"It holds {len(runs):,} runs of ping, which are played one after the other.")
    if steps_s:
        assumed.append(f"Steps of its clock are taken out: {len(steps_s):,}, such as one of {steps_s[0]:+,.1f} s.")
    assumed += passed_over_in_words(reader.passed_over)
    interval_s = max(run.interval_s for run in timed)
    return Probes(sent_s, round_trips_s, {"format": "ping"}, assumed, interval_s)


def _numbers(run: Run) -> range:
    assert run.first is not None
    assert run.last is not None
    return range(run.first, run.last + 1)


def _replies(run: Run) -> tuple[Floats, Floats, Floats]:
    """Return the numbers, sending times and round trips of the answered probes, in the order of their numbers."""
    numbers = sorted(run.sent_s)
    sent_s = [run.sent_s[number] for number in numbers]
    round_trips_s = [run.round_trips_s[number] for number in numbers]
    return np.array(numbers, float), np.array(sent_s), np.array(round_trips_s)


def _usual_interval_s(runs: list[Run]) -> float:
    """Return the median time between probes within runs or, if no run has two replies, from run to run."""
    within_s = []
    all_numbers = []
    all_sent_s = []
    earlier_probes = 0
    for run in runs:
        numbers, sent_s, _ = _replies(run)
        within_s.append(np.diff(sent_s) / np.diff(numbers))
        all_numbers.append(earlier_probes + numbers - _numbers(run).start)
        all_sent_s.append(sent_s)
        earlier_probes += len(_numbers(run))
    across_s = np.diff(np.concatenate(all_sent_s)) / np.diff(np.concatenate(all_numbers))
    for intervals_s in (np.concatenate(within_s), across_s):
        if (intervals_s > 0).any():
            return float(np.median(intervals_s[intervals_s > 0]))
    return _DEFAULT_INTERVAL_S


def _timed(run: Run, usual_s: float) -> _Timed:
    """Time all of a run's probes. The lost ones are evenly spaced between the replies, and beyond them."""
    numbers, sent_s, round_trips_s = _replies(run)
    all_probes = np.array([number for number in _numbers(run) if number in run.sent_s or number not in run.untimed])
    interval_s = usual_s
    if len(numbers) > _FEWEST_INTERVALS:
        interval_s = max(float(np.median(np.diff(sent_s) / np.diff(numbers))), 0.0)
    elif run.length_s and len(all_probes) > 1 and run.first in (0, 1):
        interval_s = run.length_s / (len(_numbers(run)) - 1)
    if not len(numbers):
        return _Timed(np.full(len(all_probes), np.nan), np.full(len(all_probes), np.nan), interval_s, [])

    steps_s = _clock_steps_s(run, numbers, sent_s, round_trips_s, interval_s)
    sent_s[1:] -= np.cumsum(steps_s)
    if run.is_lossless:  # Then a number that the file skips is a line that it lacks.
        all_probes = numbers
    beyond = all_probes - np.clip(all_probes, numbers[0], numbers[-1])
    all_sent_s = np.interp(all_probes, numbers, sent_s) + beyond * interval_s
    all_round_trips_s = np.full(len(all_probes), np.nan)
    all_round_trips_s[np.searchsorted(all_probes, numbers)] = round_trips_s
    return _Timed(all_sent_s, all_round_trips_s, interval_s, steps_s[steps_s != 0].tolist())


def _clock_steps_s(run: Run, numbers: Floats, sent_s: Floats, round_trips_s: Floats, interval_s: float) -> Floats:
    """Return by how much the clock was stepped between each reply and the next, and mend the round trips across it."""
    probes = np.diff(numbers)
    excess_s = np.diff(sent_s) - probes * interval_s
    is_back = (np.diff(sent_s) < -SENDING_NOISE_S) | (excess_s < -np.maximum(probes * interval_s / 2, _SMALLEST_STEP_S))
    # While no reply comes, ping may send more slowly.
    is_forward = excess_s > np.where(probes > 1, probes * max(interval_s, _DEFAULT_INTERVAL_S), _SMALLEST_STEP_S)
    if run.length_s is not None and not is_back.any():
        unanswered_ends = len(_numbers(run)) - 1 - (numbers[-1] - numbers[0])
        if sent_s[-1] - sent_s[0] + unanswered_ends * interval_s < run.length_s + _SMALLEST_STEP_S:
            return np.zeros(len(probes))  # The totals say that all this time did pass.

    for at in np.flatnonzero(is_forward):
        earliest = at + 1
        while earliest and round_trips_s[earliest - 1] >= excess_s[at] and at - earliest < _MOST_IN_FLIGHT:
            earliest -= 1
        in_flight_s = round_trips_s[earliest : at + 1]
        if excess_s[at] > _LONGEST_WAIT_S and (in_flight_s - excess_s[at] < _LONGEST_WAIT_S).all():
            in_flight_s -= excess_s[at]
        elif len(in_flight_s):  # ping was waiting for these replies.
            is_forward[at] = False
    return np.where(is_back | is_forward, excess_s, 0.0)


def _joined_s(runs: list[_Timed]) -> tuple[Floats, list[float]]:
    """Return all probes' times, with the runs in the file's order, and the steps of the clock that were taken out."""
    sent_s = np.concatenate([run.sent_s for run in runs])
    intervals_s = np.concatenate([np.full(len(run.sent_s), run.interval_s) for run in runs])
    steps_s = [step_s for run in runs for step_s in run.steps_s]
    shift_s = 0.0
    last_reply = None
    begin = 0
    for run in runs:
        end = begin + len(run.sent_s)
        replies = begin + np.flatnonzero(~np.isnan(run.round_trips_s))
        if len(replies):
            sent_s[begin:end] += shift_s
            if last_reply is None:
                sent_s[:begin] = sent_s[begin] - np.cumsum(intervals_s[:begin][::-1])[::-1]
            else:
                due_s = sent_s[last_reply] + np.cumsum(intervals_s[last_reply : replies[0]])
                if sent_s[replies[0]] <= sent_s[last_reply]:
                    step_s = sent_s[replies[0]] - due_s[-1]
                    steps_s.append(step_s)
                    sent_s[begin:end] -= step_s
                    shift_s -= step_s
                _fit_lost(sent_s[last_reply : replies[0] + 1], due_s, begin - last_reply)
            last_reply = replies[-1]
        begin = end
    assert last_reply is not None
    sent_s[last_reply + 1 :] = sent_s[last_reply] + np.cumsum(intervals_s[last_reply:-1])
    return sent_s, steps_s


def _fit_lost(sent_s: Floats, due_s: Floats, next_run: int) -> None:
    """Time the lost probes between one run's last reply and the first of a later run, which begins at `next_run`.

    They follow the last reply as they were due, or more closely if there is no time for that.
    """
    if due_s[-1] > sent_s[-1]:
        sent_s[:] = np.linspace(sent_s[0], sent_s[-1], len(sent_s))
    else:
        sent_s[1:next_run] = due_s[: next_run - 1]
