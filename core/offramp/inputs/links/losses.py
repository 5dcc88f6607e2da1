"""The ways in which a table says that a probe had no reply, other than by an empty cell."""

import re

import numpy as np

from offramp.decoding import folded
from offramp.inputs.geography import Floats
from offramp.inputs.links.source import MAX_PROBES
from offramp.inputs.opening import check_limit
from offramp.inputs.tables import Table

# A logger that counts whole milliseconds writes 0 for a reply on a link as quick as this.
_QUICK_LINK_MS = 2
_MARKERS = (999, 9999, 99_999, 999_999, 2**16 - 1, 2**31 - 1, 2**32 - 1)
_STATUS_NAMES = "status result outcome error pingstatus replystatus"
_SUCCESS_NAMES = "success succeeded ok received replied reachable alive"
_FAILURE_NAMES = "lost islost timeout timedout failed dropped"
_FAILURE = re.compile(r"timed?[ _-]?out|lost|loss|fail|error|unreach|expired|dropped|no[ _-]?(reply|response|answer)")
_SUCCESS = re.compile(r"success(ful)?|ok|reply|received|no[ _-]?(error|loss)")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class Status:
    """The columns of a table that say whether a row's probe was answered."""

    def __init__(self, table: Table) -> None:
        self._in_words = table.columns(_STATUS_NAMES)
        self._successes = table.columns(_SUCCESS_NAMES)
        # `timeout (ms)` is a setting.
        self._failures = [at for at in table.columns(_FAILURE_NAMES) if not table.unit(at)]

    def is_answered(self, cells: list[str]) -> bool | None:
        """Return what the row says, or None if it says nothing."""
        for at in self._in_words:
            if _SUCCESS.fullmatch(text := folded(cells[at])):
                return True
            if _FAILURE.search(text):
                return False
        for at in self._successes:
            answer = _BOOLEANS.get(folded(cells[at]))
            if answer is not None:
                return answer
        for at in self._failures:
            answer = _BOOLEANS.get(folded(cells[at]))
            if answer is not None:
                return not answer
        return None


def lose_markers(round_trips_s: Floats, is_vouched: list[bool], unit_s: float | None, assumed: list[str]) -> None:
    """Turn into losses the values that loggers write for one: 0, or a number such as 9999, far from all the others.

    A row whose status vouches for it keeps its value.
    """
    measured_s = round_trips_s[round_trips_s > 0]
    if not len(measured_s):
        return
    markers = {}
    measured_ms = (1000 * measured_s).round(6)
    if measured_ms.min() > _QUICK_LINK_MS or (measured_ms % 1).any():
        markers[0] = 0.0
    others_s = measured_s[measured_s < measured_s.max()]
    if unit_s and len(others_s) and measured_s.max() > 5 * others_s.max():
        markers |= {marker: marker * unit_s for marker in _MARKERS if marker * unit_s == measured_s.max()}
    for marker, marker_s in markers.items():
        is_marker = (round_trips_s == marker_s) & ~np.array(is_vouched)
        if is_marker.any():
            round_trips_s[is_marker] = np.nan
            assumed.append(f"A round trip of {marker} marks a probe with no reply: {is_marker.sum():,} of them.")


def skipped_probes_s(sent_s: Floats, numbers: Floats) -> Floats:
    """Return when the probes were sent whose sequence numbers a table skips, where the time between bears that out."""
    order = np.argsort(sent_s, kind="stable")
    sent_s = sent_s[order]
    probes = np.diff(numbers[order])
    if not len(probes) or (probes == 1).mean() < 0.5:
        return np.zeros(0)
    intervals_s = np.diff(sent_s) / np.maximum(probes, 1)
    usual_s = np.median(intervals_s[probes == 1])
    skips = np.flatnonzero((probes > 1) & (np.abs(intervals_s - usual_s) < usual_s / 4))
    check_limit(len(sent_s) + int((probes[skips] - 1).sum()), MAX_PROBES, "samples, with the lost ones")
    lost_s = [sent_s[at] + intervals_s[at] * np.arange(1, probes[at]) for at in skips]
    return np.concatenate([np.zeros(0), *lost_s])
