"""What an RV knows of its link, where the scenario has a network: its round trip, and the latest outlook.

It polls its nearest RSU, and each result from an RSU brings an outlook too. So a decision need not wait for one.
"""

import math
import statistics
from collections import deque

from offramp.protocol.briefing import ANSWER_TIMEOUT_S
from offramp.protocol.network import slack_s
from offramp.runtime.views.loads import as_of_rsu
from offramp.wire.v1.offloading_pb2 import Outlook

_IDLE_POLL_S = 0.2
_BUSY_POLL_S = 0.1
_AGE_WORTH_A_ROUND_TRIP = 25
_USUAL_OF = 3
_LONGEST_OF = 8


class Link:
    """`phase`, between 0 and 1, keeps RVs from polling at the same instant."""

    def __init__(self, name: str, phase: float, wired_slack_s: float = 0.0) -> None:
        # An RV's usual patience allows for a quick wire.
        self._wired_slack_s = max(0.0, wired_slack_s - ANSWER_TIMEOUT_S / 2)
        self.poll_s = -math.inf
        self._phase_s = phase * _IDLE_POLL_S
        self._unanswered = deque[tuple[int, float]]()
        self._round_trips_s = deque[float](maxlen=_LONGEST_OF)
        self._outlook = Outlook(receiver=name)
        self._heard_s = math.inf
        self._usual_s = 0.0

    def note_poll(self, number: int, now_s: float, *, is_busy: bool) -> None:
        self._unanswered.append((number, now_s))
        period_s = _BUSY_POLL_S if is_busy else _IDLE_POLL_S
        self.poll_s = self._phase_s + (math.floor((now_s - self._phase_s) / period_s + 1e-6) + 1) * period_s

    def take_outlook(self, now_s: float, outlook: Outlook) -> None:
        """Keep an outlook. The answer to one poll settles all earlier ones, which may have gone to another RSU."""
        self._outlook = outlook
        self._heard_s = now_s
        while self._unanswered and self._unanswered[0][0] <= outlook.number:
            number, asked_s = self._unanswered.popleft()
            if number == outlook.number:
                self._round_trips_s.append(now_s - asked_s)
                self._usual_s = statistics.median(list(self._round_trips_s)[-_USUAL_OF:])

    def outlook_at(self, rsu: str) -> Outlook:
        """Return the latest outlook, as of that RSU."""
        self._outlook = as_of_rsu(self._outlook, rsu)
        return self._outlook

    def is_worth_asking(self, now_s: float) -> bool:
        """Return whether fresh news is worth more than the wait for it, as on a quick link."""
        age_s = min(now_s - self._heard_s, _IDLE_POLL_S)
        return _AGE_WORTH_A_ROUND_TRIP * self.round_trip_s(now_s) < age_s

    def silence_s(self, now_s: float) -> float:
        return now_s - self._unanswered[0][1] if self._unanswered else 0.0

    def round_trip_s(self, now_s: float) -> float:
        """Return the round trip to expect. An outage shows as a poll that stays unanswered."""
        return max(self._usual_s, self.silence_s(now_s))

    def slack_s(self, now_s: float) -> float:
        """Return how much longer to wait for an answer. The answers that an outage held up soon count no more."""
        if not self._round_trips_s:
            return self._wired_slack_s + 2 * self.silence_s(now_s)
        return self._wired_slack_s + slack_s(self._usual_s, max(self._round_trips_s))
