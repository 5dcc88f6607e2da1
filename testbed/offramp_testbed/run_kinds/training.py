"""What `offramp train` shows."""

from pathlib import Path
from typing import TYPE_CHECKING

from offramp.summary import flat
from offramp_testbed.reporting.frames import frame_of
from offramp_testbed.reporting.narrative import Narrative
from offramp_testbed.reporting.tables import Summary, Table, make_table, number_column, text_column
from offramp_testbed.reporting.terminal import out
from offramp_testbed.reporting.words import counted, percent_change, validation_cost
from offramp_testbed.run_kinds.base import Drawing, RunKind

if TYPE_CHECKING:
    import pandas as pd


_HEADINGS = {"mean_cost": "validation cost", "relative_cost": "over greedy's", "mean_reward": "reward"}


class TrainingKind(RunKind):
    mode = "training"
    noun = "training"

    def narrative(self, summary: Summary) -> Narrative:
        warnings = [] if summary["finished"] else [f"It was stopped after {counted(summary['updates'], 'update')}."]
        best = summary["best"]
        if not best:
            return Narrative("The training has not been validated yet.", warnings)
        cost = (
            f"{percent_change(best['relative_cost'])} than greedy" if best["mean_cost"] > 0 else validation_cost(best)
        )
        return Narrative(
            f"The best actor, from update {best['updates']:,}, costs {cost} on the validation episodes.",
            warnings,
            ["It was chosen on those episodes, so test it on others, with `offramp compare`."],
        )

    def tables(self, summary: Summary) -> list[Table]:
        rows = summary["validations"]
        updates = text_column("update", (str(row["updates"]) for row in rows))
        figures = (number_column(heading, (row[key] for row in rows), ".4f") for key, heading in _HEADINGS.items())
        return [make_table("Validations", updates, *figures)]

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        return frame_of(map(flat, summary["validations"]))

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        from offramp_testbed.figures.learning_curve import training_figure  # noqa: PLC0415

        caption = "The learner's reward, its cost over greedy's and its choice of places, at each validation."
        return {"training": Drawing(caption, lambda: training_figure(summary))}

    def print(self, summary: Summary) -> None:
        if not summary["finished"]:
            out.print(f"Stopped at update {summary['updates']:,} and saved. Add --resume to go on.")
            return
        best = summary["best"]
        if best:
            what = "validation cost" if "tasks" in summary["episodes_differ_in"] else "cost, on its training tasks,"
            out.print(f"Kept the actor of update {best['updates']}, with a {what} of {best['mean_cost']:.4f}.")
        out.print(f"Next: offramp export {summary['out']} --out policy.onnx")
