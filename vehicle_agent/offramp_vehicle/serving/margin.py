"""How much of a deadline is left for the ways from the client and back, which the vehicle cannot see."""

from collections import deque

_SHARE = 0.05
_MOST_SHARE = 1 / 3
_MOST_BASE_S = 0.05
_LAGS_KEPT = 100
_LAGS_IGNORED = 2  # One pause, such as that for loading the compiled rules, is not the machine's habit.


class Margin:
    """Grows with how late the process's timers have lately been.

    A busy or throttled process is late for everything: its timers, reading a request, and sending an answer.
    """

    def __init__(self) -> None:
        self._lags_s = deque([0.0] * _LAGS_KEPT, _LAGS_KEPT)
        self._lag_s = 0.0

    def note_lag(self, lag_s: float) -> None:
        """Take in how late a timer was."""
        self._lags_s.append(max(lag_s, 0.0))
        self._lag_s = sorted(self._lags_s)[-1 - _LAGS_IGNORED]

    def of(self, deadline_s: float, has_fallback: bool) -> float:
        """Return the margin. A fallback's answer waits for a timer, which is one more occasion to be late."""
        lags = 2 if has_fallback else 1
        return min(min(_SHARE * deadline_s, _MOST_BASE_S) + lags * self._lag_s, _MOST_SHARE * deadline_s)
