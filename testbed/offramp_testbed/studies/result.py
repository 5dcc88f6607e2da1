"""What a study returns, and `offramp.load`, which gives the same for any run folder."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import yaml

from offramp.errors import InputError
from offramp.runs.folder import Row, RunFolder
from offramp_testbed.reporting.markup import as_html, as_latex
from offramp_testbed.reporting.narrative import warnings_of
from offramp_testbed.reporting.tables import Table, tables_of

if TYPE_CHECKING:
    import pandas as pd

    from offramp_testbed.figures.saving import Figure

Item = TypeVar("Item")

_WITHOUT_FIGURES = {
    "cell": 'a live cell has no figure of its own; frame("tasks") has each task\'s energy and delay to draw from',
    "reproduction": "a reproduction's figures are figure-*.pdf in its folder, and frame(\"figure-9\") has one's data",
}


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
        """The figures, at full precision. Or by name: `tasks`, `subtasks`, `episodes` or any CSV file of the folder."""
        from offramp_testbed.reporting.frames import HOW_TO_KEEP, frames_of  # noqa: PLC0415

        frames = frames_of(self.mode, self, self.folder, self.episode_rows)
        if name not in frames and (how := HOW_TO_KEEP.get((self.mode, name))):
            raise InputError(f"this result has no {name}; to keep them, give {how}")
        return _chosen("frame", name, frames)()

    def plot(self, name: str | None = None) -> "Figure":
        """The main figure, or the one of that name. It is a Matplotlib figure, so `savefig` writes it."""
        from offramp_testbed.run_kinds.registry import figures_of  # noqa: PLC0415

        why = _WITHOUT_FIGURES.get(self.mode)
        if why:
            raise InputError(why)
        return _chosen("figure", name, figures_of(self.mode, self, self.folder))()

    def latex(
        self,
        table: int = 0,
        *,
        columns: Sequence[str] | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """The main table for LaTeX's booktabs, or a later one. `columns` picks some by their headings.

        With a `caption` or a `label`, which are LaTeX, it is a whole float.
        """
        chosen = _chosen("table", str(table), {str(at): one for at, one in enumerate(tables_of(self.mode, self))})
        return as_latex(chosen if columns is None else _with_only(chosen, columns), caption, label)

    def write_figures(self, folder: str | os.PathLike[str]) -> None:
        """Each of them, as NAME.png and NAME.pdf."""
        from offramp_testbed.run_kinds.registry import write_figures  # noqa: PLC0415

        write_figures(self.mode, self, folder, self.folder)

    def _repr_html_(self) -> str | None:
        tables = tables_of(self.mode, self)
        return as_html(tables[0], warnings_of(self)) if tables else None


# PyYAML goes by an object's exact type.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    yaml.add_representer(Result, yaml.SafeDumper.represent_dict, _dumper)


def _chosen(what: str, name: str | None, choices: Mapping[str, Item]) -> Item:
    """Without a name, the first."""
    if not choices:
        raise InputError(f"this result has no {what}")
    if name is not None and name not in choices:
        hint = "".join(f"; did you mean `{one}`?" for one in difflib.get_close_matches(str(name), choices, n=1))
        raise InputError(f"this result has no {what} `{name}`{hint or '.'} It has {', '.join(choices)}")
    return choices[next(iter(choices)) if name is None else name]


def _with_only(table: Table, headings: Sequence[str]) -> Table:
    """The columns that name a row are kept too."""
    positions = {heading: at for at, heading in enumerate(table.headings) if heading}
    names = range(table.numeric.index(True) if any(table.numeric) else 1)
    asked = (_chosen("column", one, positions) for one in ([headings] if isinstance(headings, str) else headings))
    kept = list(dict.fromkeys([*names, *asked]))
    shown, *rows = (tuple(cells[at] for at in kept) for cells in (table.headings, *table.rows))
    return table._replace(headings=shown, rows=tuple(rows), numeric=tuple(table.numeric[at] for at in kept))


def load(folder: str | os.PathLike[str]) -> Result:
    """The results in a run folder of any command. No policy or other file that the folder names is opened."""
    run = RunFolder(Path(folder).expanduser())
    manifest = run.manifest()
    if manifest.get("mode") in ("live", "cell"):
        from offramp_testbed.observe.killed_run import complete_from_journal  # noqa: PLC0415

        complete_from_journal(run)
    summary = run.summary()
    if summary is None:
        raise InputError(f"{run.path} has no results: its run has not ended, or was stopped before it had any")
    try:
        if manifest["mode"] == "sweep":  # Release 0.1.0 had them only in run.json.
            summary.setdefault("varied", manifest["varied"])
        tables_of(manifest["mode"], summary)
    except (KeyError, TypeError, IndexError, AttributeError, ValueError, StopIteration):
        raise InputError(f"the files in {run.path} are no longer as offramp wrote them") from None
    return Result(manifest["mode"], summary, run.path)
