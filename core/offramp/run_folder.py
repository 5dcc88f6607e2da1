"""The folder that a run leaves behind. docs/results.md describes its files."""

import csv
import itertools
import json
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from offramp.errors import InputError
from offramp.files import append_csv, replace_file, write_json
from offramp.scenario import Scenario, Setting
from offramp.settings import read_settings, validate

if TYPE_CHECKING:
    from offramp.results import Outcome

RUN_FORMAT = 1
LOGS = "logs"

Row = dict[str, Any]


def scenario_text(setting: Setting) -> bytes:
    return yaml.safe_dump(setting.keys(), sort_keys=False, default_flow_style=None, allow_unicode=True).encode()


def library_versions() -> dict[str, str]:
    libraries = ("offramp", "numpy", "numba", "onnxruntime", "grpcio")
    return {"python": platform.python_version()} | {name: version(name) for name in libraries}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.scenario_file = path / "scenario.yaml"
        self.cell_file = path / "cell.json"
        self.manifest_file = path / "run.json"
        self.journal_file = path / "journal.jsonl"
        self.summary_file = path / "summary.json"
        self.tasks_file, self.subtasks_file = path / "tasks.csv", path / "subtasks.csv"
        self.twin_file, self.page_file = path / "twin.csv", path / "report.html"

    def describe(self, setting: Setting | None, **facts: Any) -> None:
        """Write what it takes to repeat the run."""
        if setting and not self.scenario_file.exists():
            replace_file(self.scenario_file, scenario_text(setting))
        write_json(self.manifest_file, {"format": RUN_FORMAT, **facts, "versions": library_versions()})

    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads(self.manifest_file.read_bytes())
            found = manifest["format"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.path} is not a run folder: it has no readable run.json") from None
        if found != RUN_FORMAT:
            raise InputError(f"{self.path} has run format {found}, and this offramp reads format {RUN_FORMAT}")
        return manifest

    def summary(self) -> dict[str, Any] | None:
        """None if the run has not come far enough to have one."""
        try:
            return dict(json.loads(self.summary_file.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{self.summary_file} is no longer as offramp wrote it") from None

    def slot_s(self) -> float:
        """Read without the scenario's trace, which may have moved since."""
        return validate(Scenario, read_settings(self.scenario_file), str(self.scenario_file)).slot_s

    def clear_rows(self) -> None:
        for path in (self.tasks_file, self.subtasks_file, self.twin_file):
            path.unlink(missing_ok=True)

    def append_rows(self, outcome: "Outcome") -> None:
        rows = list(outcome.rows())
        append_csv(self.tasks_file, (task for task, _ in rows))
        append_csv(self.subtasks_file, (subtask for _, subtasks in rows for subtask in subtasks))

    def append_twin(self, twin: "Outcome") -> None:
        append_csv(self.twin_file, (task for task, _ in twin.rows()))

    def read_rows(self, episode: int) -> tuple[list[Row], list[Row]]:
        """One episode's tasks and subtasks."""
        if self.manifest().get("mode") not in ("live", "simulated"):
            raise InputError(f"{self.path} has no subtasks; give a folder of `simulate` or `up`")
        tasks, subtasks = (
            [row for number, rows in rows_by_episode(path) if number == episode for row in rows]
            for path in (self.tasks_file, self.subtasks_file)
        )
        return tasks, subtasks


def rows_by_episode(path: Path) -> Iterator[tuple[int, list[Row]]]:
    """With ids as they were, and figures as numbers."""
    try:
        with path.open(newline="", encoding="utf-8") as file:
            for number, rows in itertools.groupby(csv.DictReader(file), lambda row: int(row["episode"])):
                yield number, [{key: _parse(key, text) for key, text in row.items()} for row in rows]
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; give a folder of `simulate` or `up`") from None
    except (KeyError, ValueError, AttributeError, TypeError, csv.Error):
        raise InputError(f"{path} is no longer as offramp wrote it") from None


def _parse(key: str, text: str) -> Any:
    if key in ("task", "subtask", "vehicle", "place", "server"):
        return text.removeprefix("'")
    if text in ("True", "False"):
        return text == "True"
    return int(text) if key in ("episode", "lost_results") else float(text)
