"""What an RV knows of its link, where the scenario has a network: its polls under way, and the latest outlook.

`offramp.model.polling` has the rules by which it polls, and by which it judges the link.
"""

import math
from collections import deque

import numpy as np

from offramp.model import polling
from offramp.runtime.views.loads import as_of_rsu
from offramp.wire.v1.offloading_pb2 import Outlook


class Link:
    """Times an RV's polls and their answers. `phase`, between 0 and 1, keeps RVs from polling at the same instant."""

    def __init__(self, name: str, phase: float, wired_slack_s: float = 0.0) -> None:
        self.poll_s = -math.inf
        self._state = polling.LinkState(phase, wired_slack_s)
        self._unanswered = deque[tuple[int, float]]()
        self._round_trips_s = np.zeros(polling.ROUND_TRIPS_KEPT)
        self._outlook = Outlook(receiver=name)

    def note_poll(self, number: int, now_s: float, *, is_busy: bool) -> None:
        self._unanswered.append((number, now_s))
        self._state.unanswered_s = self._unanswered[0][1]
        self.poll_s = polling.next_poll_s(self._state, now_s, is_busy)

    def take_outlook(self, now_s: float, outlook: Outlook) -> None:
        """Keep an outlook. The answer to one poll settles all earlier ones, which may have gone to another RSU."""
        self._outlook = outlook
        self._state.heard_s = now_s
        while self._unanswered and self._unanswered[0][0] <= outlook.number:
            number, asked_s = self._unanswered.popleft()
            if number == outlook.number:
                polling.note_round_trip(self._state, self._round_trips_s, now_s - asked_s)
        self._state.unanswered_s = self._unanswered[0][1] if self._unanswered else math.inf

    def outlook_at(self, rsu: str) -> Outlook:
        """Return the latest outlook, as of that RSU."""
        self._outlook = as_of_rsu(self._outlook, rsu)
        return self._outlook

    def is_worth_asking(self, now_s: float) -> bool:
        return polling.is_worth_asking(self._state, now_s)

    def silence_s(self, now_s: float) -> float:
        return polling.silence_s(self._state, now_s)

    def round_trip_s(self, now_s: float) -> float:
        return polling.expected_round_trip_s(self._state, now_s)

    def slack_s(self, now_s: float) -> float:
        return polling.link_slack_s(self._state, now_s)
