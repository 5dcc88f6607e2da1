"""What `offramp simulate` shows."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any

from offramp.defaults import PROTOCOL
from offramp.results import Row
from offramp_testbed.reporting.actions import choice_in_words
from offramp_testbed.reporting.failures import CAUSES, failures_in_words
from offramp_testbed.reporting.frames import frame_of
from offramp_testbed.reporting.narrative import Narrative, means_in_words, warnings_of
from offramp_testbed.reporting.refusals import refusals_in_words
from offramp_testbed.reporting.tables import ByName, Summary
from offramp_testbed.reporting.terminal import out, print_arms, print_means, print_overload, print_sentences
from offramp_testbed.reporting.words import counted, fleet_label
from offramp_testbed.run_kinds.base import FrameMakers
from offramp_testbed.run_kinds.road import RoadKind

_MANY_MISSED = 0.5
_COUNTED = {"episodes": "episode", "ended": "task", "decisions": "decision"}


class SimulationKind(RoadKind):
    mode = "simulated"
    noun = "simulation"
    frame_hints = MappingProxyType(dict.fromkeys(("tasks", "subtasks"), "`simulate` tasks=True or out=DIR"))

    def rows(self, summary: Summary) -> ByName:
        return {fleet_label(summary): summary}

    def narrative(self, summary: Summary) -> Narrative:
        warnings = [*warnings_of(summary), *_if_stopped(summary)]
        if summary["deadline_miss_rate"] >= _MANY_MISSED:
            missed = "fail or are late" if summary["failed"] else "are late"
            warnings.append(f"Most tasks {missed}, so a low cost here does not mean that the system does its job.")
        return Narrative(means_in_words(summary), warnings, list(_remarks(summary)))

    def more_frames(self, summary: Summary) -> FrameMakers:
        frames: FrameMakers = {}
        if "tasks" in summary:
            frames["tasks"] = lambda: frame_of(_task_rows(summary))
            frames["subtasks"] = lambda: frame_of(_subtask_rows(summary))
        return frames | super().more_frames(summary)

    def print(self, summary: Summary) -> None:
        print_means(self.rows(summary))
        print_arms(summary)
        print_sentences(["", *_remarks(summary)])
        print_overload(self.rows(summary))
        print_sentences(_if_stopped(summary))


def print_tasks(tasks: Mapping[str, Mapping[str, Any]]) -> None:
    """Print a line for each task, for `--tasks`."""
    lines = []
    for name, task in tasks.items():
        places = " ".join(f"{subtask}:{_choice(row)}" for subtask, row in task["subtasks"].items())
        missed = ", missed" if task["missed"] else ""
        if task["failure"]:
            missed = f", failed ({CAUSES[task['failure']].label})"
        lines.append(
            f"{name}: cost {task['cost']:.4f}, {task['delay_s']:.4f} s, {task['energy_j']:.4f} J{missed}; {places}"
        )
    out.print("\n".join(lines))


def _choice(row: Mapping[str, Any]) -> str:
    settings = choice_in_words(row)
    return f"{row['place']} ({settings})" if settings else row["place"] or "skipped"


def _remarks(summary: Summary) -> Iterator[str]:
    yield f"{', '.join(counted(summary[key], noun) for key, noun in _COUNTED.items())}."
    yield from failures_in_words(summary)
    if summary["engine"] == PROTOCOL:
        counts = f"{counted(summary['refusals'], 'refusal')} and {counted(summary['fallbacks'], 'fallback')}"
        yield f"The protocol engine played the services' own messages, with {counts}."
        yield from refusals_in_words(summary)
    elif summary["fallbacks"]:
        yield f"{counted(summary['fallbacks'], 'subtask')} ran locally as a fallback, with no server there in time."


def _if_stopped(summary: Summary) -> Iterator[str]:
    if "episodes_asked" in summary:
        yield f"The run was stopped before its {summary['episodes_asked']:,} episodes were over."


def _tasks_with_ids(summary: Summary) -> Iterator[tuple[Row, Row]]:
    """Yield each task's columns `episode` and `task`, and its figures."""
    for key, task in summary["tasks"].items():
        episode, name = key.split("/", 1) if summary["episodes"] > 1 else (0, key)
        yield {"episode": int(episode), "task": name}, task


def _task_rows(summary: Summary) -> Iterator[Row]:
    for ids, task in _tasks_with_ids(summary):
        row = ids | task | {"policy": task.get("policy", summary["policy"])}
        del row["subtasks"]
        row["failure"] = row.pop("failure")  # It comes after `policy`, as in tasks.csv.
        yield row


def _subtask_rows(summary: Summary) -> Iterator[Row]:
    for ids, task in _tasks_with_ids(summary):
        for name, subtask in task["subtasks"].items():
            yield ids | {"subtask": name} | subtask
