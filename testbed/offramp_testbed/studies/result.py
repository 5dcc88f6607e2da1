"""What a study returns, and `offramp.load`, which gives the same for any run folder."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from offramp.errors import InputError
from offramp.results import Row
from offramp.runs.folder import RunFolder
from offramp_testbed.analysis.serving.summary import summary_of_run
from offramp_testbed.reporting.frames import frame_of
from offramp_testbed.reporting.markup import as_html, as_latex
from offramp_testbed.reporting.narrative import warnings_of
from offramp_testbed.reporting.tables import Table
from offramp_testbed.reporting.view import chosen, view_of
from offramp_testbed.run_kinds.registry import RUN_KINDS, kind_of_run

if TYPE_CHECKING:
    import pandas as pd

    from offramp_testbed.figures.saving import Figure


class Result(dict[str, Any]):
    """The dictionary that the command prints with `--json`. It also gives data frames, figures and tables.

    `mode` is the kind of run, as in run.json, and `folder` is where it was written, if anywhere.
    """

    def __init__(
        self, mode: str, summary: Mapping[str, Any], folder: Path | None = None, episode_rows: Sequence[Row] = ()
    ) -> None:
        super().__init__(summary)
        self.mode = mode
        self.folder = folder and folder.absolute()
        self.episode_rows = episode_rows

    def frame(self, name: str = "summary") -> "pd.DataFrame":
        """Return the figures at full precision, or by name: `tasks`, `subtasks`, `episodes` or any CSV file's."""
        kind = RUN_KINDS[self.mode]
        frames = kind.frames(self, self.folder)
        if self.episode_rows:
            frames["episodes"] = lambda: frame_of(self.episode_rows)
        if name not in frames and name in kind.frame_hints:
            raise InputError(f"this result has no {name}; to keep them, give {kind.frame_hints[name]}")
        return chosen("frame", name, frames)()

    def plot(
        self,
        name: str | None = None,
        *,
        metric: str | Sequence[str] | None = None,
        policies: Sequence[str] | None = None,
        baseline: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """Return a Matplotlib figure, which `savefig` writes.

        `name` picks a figure, such as `"delays"` or `"time"`. Without it, you get the main one.

        `metric` is what a comparison or a sweep draws: `"cost"`, `"delay"`, `"p99"`, `"energy"`, `"missed"` or
        `"completed"`. A list gives a panel for each.

        `policies` are those to draw, in that order. Each keeps its colour and marker, and stays on the scale.

        `baseline` is the policy that the others of a comparison or a sweep are set against, in place of `greedy`.

        `labels` has the words to show for policies, metrics and varied keys, such as `{"coop": "Ours"}`. A unit is
        added to them.
        """
        kind = RUN_KINDS[self.mode]
        if kind.why_no_figures:
            raise InputError(kind.why_no_figures)
        drawings = kind.figures(self, self.folder)
        drawing = chosen("figure", name, drawings)
        view = view_of(metric, policies, baseline, labels)
        if not view.given():
            return drawing.draw()
        for choice in view.given():
            if choice not in drawing.choices:
                raise InputError(f"the figure `{name or next(iter(drawings))}` takes no `{choice}`")
        view.check(kind.policy_names(self), self.get("varied", ()))
        return drawing.draw(view)

    def latex(
        self,
        table: int = 0,
        *,
        columns: Sequence[str] | None = None,
        policy_columns: bool = False,
        metric: str | Sequence[str] | None = None,
        policies: Sequence[str] | None = None,
        labels: Mapping[str, str] | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """Return a table for LaTeX's booktabs.

        `table` picks one by its number, from 0 for the main one. `columns` keeps only the columns with those headings,
        and the ones that name a row.

        `policy_columns=True` gives a table with a column for each policy instead, and the best of each row in bold.
        Its rows are a comparison's metrics, a sweep's points or the suite's scenarios. That table takes `metric`,
        `policies` and `labels`, as `plot` does. A sweep's or the suite's has one metric, by default the cost.

        With a `caption` or a `label`, you get a whole `table*` float. Both are LaTeX, and are not escaped.
        """
        kind = RUN_KINDS[self.mode]
        view = view_of(metric, policies, None, labels)
        if policy_columns:
            if table or columns is not None:
                raise InputError(
                    "with policy_columns=True, choose by `metric` and `policies`, not `table` or `columns`"
                )
            view.check(kind.policy_names(self), self.get("varied", ()))
            return as_latex(kind.policy_table(self, view), caption, label)
        if view.given():
            raise InputError(f"`{view.given()[0]}` needs policy_columns=True")
        whole = chosen("table", str(table), {str(at): one for at, one in enumerate(kind.tables(self))})
        return as_latex(whole if columns is None else _with_only(whole, columns), caption, label)

    def write_figures(self, folder: str | os.PathLike[str]) -> None:
        """Write each figure into that folder, as NAME.png and NAME.pdf."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        for name, drawing in RUN_KINDS[self.mode].figures(self, self.folder).items():
            drawing.draw().save_both(Path(folder) / name)

    def _repr_html_(self) -> str | None:
        tables = RUN_KINDS[self.mode].tables(self)
        return as_html(tables[0], warnings_of(self)) if tables else None


# PyYAML goes by an object's exact type.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    yaml.add_representer(Result, yaml.SafeDumper.represent_dict, _dumper)


def _with_only(table: Table, headings: Sequence[str]) -> Table:
    """Return the table with only those columns, and with the ones that name a row."""
    positions = {heading: at for at, heading in enumerate(table.headings) if heading}
    names = range(table.numeric.index(True) if any(table.numeric) else 1)
    asked = (chosen("column", one, positions) for one in ([headings] if isinstance(headings, str) else headings))
    kept = list(dict.fromkeys([*names, *asked]))
    shown, *rows = (tuple(cells[at] for at in kept) for cells in (table.headings, *table.rows))
    return table._replace(headings=shown, rows=tuple(rows), numeric=tuple(table.numeric[at] for at in kept))


def load(folder: str | os.PathLike[str]) -> Result:
    """Return the results in a run folder of any command. No policy or other file that the folder names is opened."""
    run = RunFolder(Path(folder).expanduser())
    kind = kind_of_run(run)
    if kind.is_live:
        from offramp_testbed.observe.killed_run import complete_from_journal  # noqa: PLC0415

        complete_from_journal(run)
    summary = summary_of_run(run)
    if summary is None:
        raise InputError(f"{run.path} has no results: its run has not ended, or was stopped before it had any")
    try:
        kind.tables(summary)
    except (KeyError, TypeError, IndexError, AttributeError, ValueError, StopIteration):
        raise run.damaged() from None
    return Result(kind.mode, summary, run.path)
