"""What every kind of run can be asked for."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from offramp.errors import InputError
from offramp_testbed.reporting.failures import any_failed
from offramp_testbed.reporting.frames import frame_of_nested, read_frame
from offramp_testbed.reporting.narrative import Narrative
from offramp_testbed.reporting.tables import ByName, Summary, Table
from offramp_testbed.reporting.view import View

if TYPE_CHECKING:
    import pandas as pd

    from offramp_testbed.figures.saving import Figure

FrameMakers = dict[str, Callable[[], "pd.DataFrame"]]
"""Data frames by name. Each is made when it is called."""

OF_POLICIES = ("policies", "labels")
ALL_CHOICES = ("metric", "baseline", *OF_POLICIES)


class Drawing(NamedTuple):
    """A figure that is drawn when `draw` is called. Its caption is a sentence or two.

    If it has `choices`, which are the fields of a `View` that it heeds, `draw` may be given a view.
    """

    caption: str
    draw: Callable[..., "Figure"]
    choices: tuple[str, ...] = ()


class RunKind(ABC):
    """Says what one kind of run shows. Each method takes a summary as in today's summary.json.

    Matplotlib and pandas are slow to import, so only the methods that need them do so.
    """

    mode: str
    """Its name in run.json."""
    noun: str
    """Its name in a sentence, after "a"."""
    has_road = False
    """Whether its folder has a row for each task and subtask, for a replay and a Gantt chart."""
    is_live = False
    """Whether processes played it, and left a journal from which its results can be made again."""
    why_no_figures = ""
    """What to tell a user who asks for a figure, if it never has one."""
    frame_hints: Mapping[str, str] = MappingProxyType({})
    """For each frame that is only kept on request, the arguments that keep it."""

    @abstractmethod
    def narrative(self, summary: Summary) -> Narrative:
        """Return its finding, warnings and remarks, for the report page and `offramp inspect`."""

    @abstractmethod
    def tables(self, summary: Summary) -> list[Table]:
        """Return its tables, the main one first. A run in which nothing finished has none."""

    @abstractmethod
    def print(self, summary: Summary) -> None:
        """Print what its command shows without `--json`."""

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        """Return its figures by name, the main one first, without those that the run has no data for."""
        return {}

    def policy_names(self, summary: Summary) -> list[str]:
        """Return the policies that its figures and its `policy_table` set side by side."""
        return []

    def policy_table(self, summary: Summary, view: View) -> Table:
        """Return its table with a column for each policy."""
        raise InputError(f"a {self.noun} has no table with a column for each policy")

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        """Return its main data frame. By default, that is the whole summary as one row."""
        return frame_of_nested(summary)

    def more_frames(self, summary: Summary) -> FrameMakers:
        """Return the other frames that follow from the summary."""
        return {}

    def frames(self, summary: Summary, folder: Path | None) -> FrameMakers:
        """Return all its frames: the summary's, one for each CSV file of the folder, and `more_frames`."""
        frames: FrameMakers = {"summary": lambda: self.summary_frame(summary)}
        # A run that was killed may have rows of episodes that its summary lacks.
        episodes = summary["episodes"] if self.has_road else None
        if folder:
            for path in sorted(folder.glob("[!.]*.csv")):
                frames[path.stem] = functools.partial(read_frame, path, episodes)
        return frames | self.more_frames(summary)


def policy_figures(policies: ByName) -> dict[str, Drawing]:
    """Return the figures that set policies side by side. Each has those that it has data for."""
    from offramp_testbed.figures.actions import actions_figure  # noqa: PLC0415
    from offramp_testbed.figures.delays import delays_figure  # noqa: PLC0415
    from offramp_testbed.figures.stacks import failures_figure, places_figure, time_figure  # noqa: PLC0415

    delays = "The share of tasks that take longer than each delay; those beyond the deadline are late."
    if any_failed(policies.values()):
        delays += " One that failed counts with at least its deadline."
    drawings = {}
    for name, key, draw, caption in (
        ("delays", "delay_quantiles_s", delays_figure, delays),
        ("time", "delay_parts_s", time_figure, "Where a task's time went, in parts that add up to the mean delay."),
        ("places", "places", places_figure, "The share of subtasks that went to each kind of place."),
        (
            "actions",
            "actions",
            actions_figure,
            "What was chosen for each action, as a share of the most that there was.",
        ),
    ):
        measured = {policy: own for policy, own in policies.items() if own[key]}
        if measured:
            drawings[name] = Drawing(caption, functools.partial(draw, measured), OF_POLICIES)
    if any_failed(policies.values()):
        caption = "The share of tasks that failed, by cause."
        drawings["failures"] = Drawing(caption, functools.partial(failures_figure, policies), OF_POLICIES)
    return drawings
