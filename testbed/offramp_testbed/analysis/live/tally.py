"""The figures of a live run, or of a simulation over the same tasks."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.results import Outcome
from offramp.summary import Totals
from offramp_testbed.analysis.verdicts import cost_ratio


class Tally(Totals):
    """Totals over the tasks that ended live. Its miss rates also count unfinished tasks that are known to be late."""

    def __init__(self) -> None:
        super().__init__()
        self._judged = Counter[int]()
        self._missed = Counter[int]()

    def count(self, outcome: Outcome, ended: NDArray[np.bool_], judged: NDArray[np.bool_]) -> None:
        """Add an episode. The `judged` tasks are those whose deadlines count."""
        self.add(outcome, ended)
        classes = outcome.tasks["task_class"]
        self._judged.update(classes[judged].tolist())
        self._missed.update(classes[judged & (outcome.missed | ~outcome.ended)].tolist())

    def gap_to(self, other: "Tally") -> float | None:
        """Return the share by which this costs more than the other, or None unless both costs are positive."""
        ratio = cost_ratio(self["cost"], other["cost"])
        return None if ratio is None else ratio - 1

    def gaps_to(self, twin: "Tally", *, is_fair: bool) -> dict[str, float | None]:
        """Return a summary's `gap` and `cost_difference`. The twin has counted the same tasks."""
        if not is_fair or not self.ended:
            return dict.fromkeys(("gap", "cost_difference"))
        return {"gap": self.gap_to(twin), "cost_difference": (self["cost"] - twin["cost"]) / self.ended}

    def summary(self) -> dict[str, Any]:
        summary = super().summary()
        summary["deadline_miss_rate"] = _rate(self._missed.total(), self._judged.total())
        for task_class, figures in enumerate(summary["classes"].values()):
            figures["deadline_miss_rate"] = _rate(self._missed[task_class], self._judged[task_class])
        return summary


def _rate(missed: int, judged: int) -> float | None:
    return missed / judged if judged else None
