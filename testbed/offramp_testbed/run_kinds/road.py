"""What a simulated and a live run on the road both show."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from offramp_testbed.reporting.actions import action_tables
from offramp_testbed.reporting.frames import frame_by_policy
from offramp_testbed.reporting.policy_columns import metrics_table
from offramp_testbed.reporting.tables import (
    ByName,
    Summary,
    Table,
    arm_tables,
    delay_tables,
    failure_tables,
    means_table,
)
from offramp_testbed.reporting.view import View
from offramp_testbed.run_kinds.base import Drawing, FrameMakers, RunKind, policy_figures

if TYPE_CHECKING:
    import pandas as pd


class RoadKind(RunKind):
    """One fleet's run, whose RVs may have had several policies."""

    has_road = True

    @abstractmethod
    def rows(self, summary: Summary) -> ByName:
        """Return the figures of its tables by their labels: the run's own, and then any that stand beside them."""

    def tables(self, summary: Summary) -> list[Table]:
        if not summary["ended"]:
            return []
        rows = self.rows(summary)
        return [
            means_table(rows),
            *delay_tables(rows),
            *failure_tables(rows),
            *action_tables(rows),
            *arm_tables(summary),
        ]

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        return policy_figures(self._side_by_side(summary))

    def policy_names(self, summary: Summary) -> list[str]:
        return list(self._side_by_side(summary))

    def policy_table(self, summary: Summary, view: View) -> Table:
        return metrics_table("Means for a task", self._side_by_side(summary), view)

    def _side_by_side(self, summary: Summary) -> ByName:
        own, *beside = self.rows(summary).items()
        arms = summary.get("policies", {})
        shown = [own, *(arms.items() if len(arms) > 1 else ()), *beside]
        return {name: figures for name, figures in shown if figures["ended"]}

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        if not summary["ended"]:
            return super().summary_frame(summary)
        return frame_by_policy(self.rows(summary))

    def more_frames(self, summary: Summary) -> FrameMakers:
        if "policies" not in summary:
            return {}
        return {"policies": lambda: frame_by_policy(summary["policies"])}
