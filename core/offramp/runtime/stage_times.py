"""How long stages have lately taken at one place."""

import math
from collections import deque
from typing import NamedTuple

from offramp.pipelines import Tensors

_USUAL_OF = 5
_DOUBTFUL_OVER_USUAL = 4
_P99_OF = 100
_P99_FOR_S = 30.0
_LEAST_P99_OVER_USUAL = 1.1  # A few runs do not show the tail.


class StageKey(NamedTuple):
    """A stage of a model, on inputs of about one size."""

    model: str
    stage: str
    size_class: int


def size_class(inputs: Tensors) -> int:
    """Return a number that is the same for inputs whose counts of elements are within a factor of two."""
    return sum(tensor.size for tensor in inputs.values()).bit_length()


class Runs:
    """The last runs of one stage. `usual_s` is the mean of the last few, of which the last ended at `measured_s`.

    It `is_doubtful` if that one took far longer than usual, as when its process was frozen.
    """

    def __init__(self) -> None:
        self._all = deque[tuple[float, float]](maxlen=_P99_OF)
        self._last_few_s = deque[float](maxlen=_USUAL_OF)
        self.usual_s = 0.0
        self.is_doubtful = False
        self.measured_s = -math.inf

    def add(self, now_s: float, took_s: float) -> None:
        self.is_doubtful = 0 < _DOUBTFUL_OVER_USUAL * self.usual_s < took_s
        self._all.append((took_s, now_s))
        self._last_few_s.append(took_s)
        self.usual_s = sum(self._last_few_s) / len(self._last_few_s)
        self.measured_s = now_s

    def replace(self, now_s: float, took_s: float) -> None:
        """Take one run for the usual time, since the others are old news."""
        self._last_few_s.clear()
        self.add(now_s, took_s)

    @property
    def least_s(self) -> float:
        """The shortest of the last few runs, or 0 while there are too few to go by."""
        return min(self._last_few_s) if len(self._last_few_s) == _USUAL_OF else 0.0

    @property
    def p99_s(self) -> float:
        since_s = self.measured_s - _P99_FOR_S
        while self._all[0][1] < since_s:
            self._all.popleft()
        return max(max(self._all)[0], _LEAST_P99_OVER_USUAL * self.usual_s)


class StageTimes:
    """The runs of each stage and size.

    On inputs of a new size, a stage is expected to take as long as on smaller ones, or no time. So each place is tried.
    """

    def __init__(self) -> None:
        self.runs: dict[StageKey, Runs] = {}

    def of(self, key: StageKey) -> Runs:
        """Return the runs of that stage and size, to add one to."""
        if key not in self.runs:
            self.runs[key] = Runs()
        return self.runs[key]

    def usual_s(self, key: StageKey) -> float:
        runs = self._nearest(key)
        return runs.usual_s if runs else 0.0

    def p99_s(self, key: StageKey) -> float:
        runs = self._nearest(key)
        return runs.p99_s if runs else 0.0

    def _nearest(self, key: StageKey) -> Runs | None:
        if key in self.runs:
            return self.runs[key]
        smaller = [other for other in self.runs if other < key and other[:2] == key[:2]]
        return self.runs[max(smaller)] if smaller else None
