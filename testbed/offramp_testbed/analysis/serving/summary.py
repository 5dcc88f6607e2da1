"""The figures of a serving vehicle's records. They are made whenever they are asked for, since it may still serve."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from offramp.runs.folder import RunFolder
from offramp.serving.record_files import SERVING
from offramp.serving.recorded import Recording
from offramp.serving.records import ANSWERED, FALLBACK, LOCAL, OUTCOMES, RequestRecord
from offramp.summary.percentiles import Percentiles


def summary_of_run(folder: RunFolder) -> dict[str, Any] | None:
    """Return the summary of any kind of run, or None if it has none yet."""
    return serving_summary(folder.path) if folder.manifest().get("mode") == SERVING else folder.summary()


def route_of(record: RequestRecord) -> str:
    """Return where a request ran, such as `local → north`."""
    places = [stage.place for stage in record.stages]
    return " → ".join(place for at, place in enumerate(places) if not at or place != places[at - 1])


def _percentiles(values: Sequence[float]) -> dict[str, float | None]:
    percentiles = Percentiles()
    percentiles.add(np.array(values))
    return percentiles.summary()


class _Tally:
    """Counts some requests. Delays and places are those of the answered ones."""

    def __init__(self) -> None:
        self._outcomes = Counter[str](dict.fromkeys(OUTCOMES, 0))
        self._places = Counter[str]({LOCAL: 0})
        self._delays_s = array("d")
        self._in_time = 0
        self._rescued = 0
        self._fallbacks = 0

    def add(self, record: RequestRecord) -> None:
        self._outcomes[record.outcome] += 1
        self._in_time += record.in_time
        self._rescued += record.rescued
        if record.outcome == ANSWERED:
            self._fallbacks += record.answered_by == FALLBACK
            self._delays_s.append(record.delay_s)
            for stage in record.stages:
                self._places[stage.place] += 1

    def summary(self) -> dict[str, Any]:
        stages = self._places.total() or 1
        return {
            "requests": self._outcomes.total(),
            "answered": self._outcomes[ANSWERED],
            "in_time": self._in_time,
            "rescued": self._rescued,
            "fallbacks": self._fallbacks,
            "outcomes": dict(self._outcomes),
            "places": {place: count / stages for place, count in self._places.items()},
            "delay_percentiles_s": _percentiles(self._delays_s),
        }


def serving_summary(folder: Path) -> dict[str, Any]:
    recording = Recording(folder)
    whole = _Tally()
    by_model = defaultdict[str, _Tally](_Tally)
    by_policy = defaultdict[str, _Tally](_Tally)
    first_s, last_s = math.inf, -math.inf
    for record in recording:
        for tally in (whole, by_model[record.model], by_policy[record.policy]):
            tally.add(record)
        first_s = min(first_s, record.arrival_unix_s)
        last_s = max(last_s, record.arrival_unix_s)
    return whole.summary() | {
        "first_unix_s": first_s if by_model else None,
        "last_unix_s": last_s if by_model else None,
        "models": {name: tally.summary() for name, tally in by_model.items()},
        "policies": {name: tally.summary() for name, tally in by_policy.items()},
        "lost_records": recording.lost,
        "damaged_lines": recording.damaged,
    }
