"""What an RV makes of its link over a network: when it polls, the round trip that it expects, and how long it waits.

It polls its nearest RSU, and each result from an RSU brings an outlook too. So a decision need not wait for one.
"""

import math
from dataclasses import dataclass

import numpy as np

from offramp.model.jit import rule
from offramp.model.link_delays import Seconds

ANSWER_TIMEOUT_S = 0.5
"""How long, in wall time, a member waits beyond when an answer was due."""
RESULT_LEAD_S = 0.02
"""How much wall time ahead a result is sent. In the model it travels in no time, so its RV holds it until it is due."""
IDLE_POLL_S = 0.2
ROUND_TRIPS_KEPT = 8

_BUSY_POLL_S = 0.1
_AGE_WORTH_A_ROUND_TRIP = 25
_MOST_OVER_USUAL = 4
# An RSU that has stopped answering is still asked, but gets only this share of the usual patience.
_PATIENCE_WHEN_SILENT = 0.1


@dataclass(slots=True)
class LinkState:
    """`phase`, between 0 and 1, keeps RVs from polling at the same instant. The RV cannot measure `wired_slack_s`.

    It has `measured` so many round trips, of which `usual_s` and `longest_s` tell. Its latest outlook came at
    `heard_s`. The oldest poll with no answer is that of `unanswered_s`, unless that is still to come.
    """

    phase: float
    wired_slack_s: float
    measured: int = 0
    usual_s: float = 0.0
    longest_s: float = 0.0
    heard_s: float = math.inf
    unanswered_s: float = math.inf


@rule
def next_poll_s(link: LinkState, now_s: float, is_busy: bool) -> float:
    """Return the time of the poll that follows one of now."""
    period_s = _BUSY_POLL_S if is_busy else IDLE_POLL_S
    phase_s = link.phase * IDLE_POLL_S
    return phase_s + (math.floor((now_s - phase_s) / period_s + 1e-6) + 1) * period_s


@rule
def note_round_trip(link: LinkState, recent_s: Seconds, took_s: float) -> None:
    """Take in a poll's round trip. `recent_s` has the last ROUND_TRIPS_KEPT, newest first."""
    link.measured += 1
    link.longest_s = took_s
    for at in range(min(link.measured, ROUND_TRIPS_KEPT) - 1, 0, -1):
        recent_s[at] = recent_s[at - 1]
        link.longest_s = max(link.longest_s, float(recent_s[at]))
    recent_s[0] = took_s
    second_s = float(recent_s[1])
    if link.measured >= 3:  # The median of the last three.
        link.usual_s = max(min(took_s, second_s), min(max(took_s, second_s), float(recent_s[2])))
    else:
        link.usual_s = took_s if link.measured == 1 else (took_s + second_s) / 2


@rule
def silence_s(link: LinkState, now_s: float) -> float:
    """Return for how long the oldest poll has been unanswered."""
    return max(now_s - link.unanswered_s, 0.0)


@rule
def expected_round_trip_s(link: LinkState, now_s: float) -> float:
    """Return the round trip to expect. An outage shows as a poll that stays unanswered."""
    return max(link.usual_s, silence_s(link, now_s))


@rule
def is_worth_asking(link: LinkState, now_s: float) -> bool:
    """Return whether fresh news is worth more than the wait for it, as on a quick link."""
    age_s = min(now_s - link.heard_s, IDLE_POLL_S)
    return _AGE_WORTH_A_ROUND_TRIP * expected_round_trip_s(link, now_s) < age_s


@rule
def slack_s(usual_s: float, longest_s: float) -> float:
    """Return how much longer to wait for an answer on a link with those delays. An outage is not waited out."""
    return 2 * min(longest_s, _MOST_OVER_USUAL * usual_s)


def typical_slack_s(delays_s: Seconds) -> float:
    """Return the slack for a link of which those one-way delays are typical."""
    return slack_s(float(np.median(delays_s)), float(delays_s.max()))


@rule
def link_slack_s(link: LinkState, now_s: float) -> float:
    """Return how much longer an RV waits for an answer. The answers that an outage held up soon count no more."""
    wired_s = max(link.wired_slack_s - ANSWER_TIMEOUT_S / 2, 0.0)  # Its usual patience allows for a quick wire.
    if not link.measured:
        return wired_s + 2 * silence_s(link, now_s)
    return wired_s + slack_s(link.usual_s, link.longest_s)


@rule
def first_patience_s(usual_s: float, extra_s: float, silent_for_s: float, has_let_down: bool) -> float:
    """Return how long to wait for the first answer by way of an RSU, over a link with so much slack and silence.

    An RSU `has_let_down` the RV if that has given up waiting for its outlook, and has had none since.
    """
    is_silent = has_let_down or silent_for_s > usual_s + extra_s
    return usual_s * (_PATIENCE_WHEN_SILENT if is_silent else 1.0) + extra_s
