"""The folder that a run leaves behind. docs/results.md describes its files."""

import csv
import json
import math
import platform
import re
from collections.abc import Container, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from offramp.errors import InputError
from offramp.files import append_lines, appending, file_digest, replace_file, write_json
from offramp.input_files import digests_of_uncopied, stored_keys
from offramp.model.kinds import kind_of
from offramp.runs.bisection import lines_around
from offramp.runs.columns import as_csv
from offramp.runs.phases import with_all_times
from offramp.runs.rows import CsvRows, RowMaker
from offramp.scenario import ResolvedScenario, Scenario, load_scenario
from offramp.settings import read_settings, validate

if TYPE_CHECKING:
    from offramp.results import Outcome

RUN_FORMAT = 2
LOGS = "logs"
TEXT_COLUMNS = ("task", "subtask", "vehicle", "place", "server", "kind", "class", "policy")
_MOST_TASKS_AS_YAML = 500  # JSON is YAML too, and ten times as quick to write and to read.

Row = dict[str, Any]


def write_scenario(resolved: ResolvedScenario, path: Path) -> None:
    """Every key, with copies of the files that it names beside it."""
    keys = stored_keys(resolved.keys(), path.parent)
    if isinstance(keys["tasks"], list) and len(keys["tasks"]) > _MOST_TASKS_AS_YAML:
        text = json.dumps(keys)
    else:
        text = yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True)
    replace_file(path, text.encode())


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
        self.station_file = path / "station.json"
        self.summary_file = path / "summary.json"
        self.tasks_file = path / "tasks.csv"
        self.subtasks_file = path / "subtasks.csv"
        self.twin_file = path / "twin.csv"
        self.page_file = path / "report.html"

    def policy_file(self, fingerprint: str) -> Path:
        """Of a model that was rolled out."""
        if not re.fullmatch(r"[0-9a-f]{64}", fingerprint):
            raise InputError(f"{self.journal_file} is no longer as offramp wrote it")
        return self.path / "policies" / f"{fingerprint}.onnx"

    def describe(self, resolved: ResolvedScenario | None, **facts: Any) -> None:
        """Write what it takes to repeat the run."""
        if resolved and not self.scenario_file.exists():
            write_scenario(resolved, self.scenario_file)
        if resolved and (digests := digests_of_uncopied(resolved.keys())):
            facts["input_digests"] = digests
        write_json(self.manifest_file, {"format": RUN_FORMAT, **facts, "versions": library_versions()})

    def check_inputs(self) -> None:
        """A file that was too large to copy must still be what it was."""
        for name, digest in self.manifest().get("input_digests", {}).items():
            if file_digest(Path(name)) != digest:
                raise InputError(f"{name} has changed since the run in {self.path}")

    def resolved(self) -> ResolvedScenario:
        self.check_inputs()
        return load_scenario(self.scenario_file)

    def holds(self, resolved: ResolvedScenario) -> bool:
        """Whether it is a run of that setting, with files of the same content."""
        try:
            return stored_keys(self.resolved().keys()) == stored_keys(resolved.keys())
        except InputError:
            return False

    def manifest(self) -> dict[str, Any]:
        try:
            manifest: dict[str, Any] = json.loads(self.manifest_file.read_bytes())
            found = manifest["format"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.path} is not a run folder: it has no readable run.json") from None
        if found not in range(1, RUN_FORMAT + 1):
            raise InputError(f"{self.path} has run format {found}, and this offramp reads 1 to {RUN_FORMAT}")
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

    def append_rows(self, outcome: "Outcome", policies: Mapping[str, str]) -> None:
        """`policies` has the name of each RV's."""
        with appending(self.tasks_file, self.subtasks_file):
            for piece in RowMaker(outcome.world, policies).pieces(outcome):
                self.append_text(piece.as_csv())

    def append_text(self, text: CsvRows) -> None:
        append_lines(self.tasks_file, *text.tasks)
        append_lines(self.subtasks_file, *text.subtasks)

    def append_twin(self, twin: "Outcome", policies: Mapping[str, str]) -> None:
        with appending(self.twin_file):
            for piece in RowMaker(twin.world, policies).pieces(twin):
                append_lines(self.twin_file, *as_csv(piece.tasks))

    def read_rows(self, episode: int) -> tuple[list[Row], list[Row]]:
        """Return all of one episode's tasks and subtasks. A row takes about 2 kB, so a long episode needs `rows`."""
        return list(self.rows(self.tasks_file, episode)), list(self.rows(self.subtasks_file, episode))

    def rows(self, path: Path, episode: int | None = None, tasks: Container[str] | None = None) -> Iterator[Row]:
        """Yield the rows of one of its CSV files, or only those of an episode, or of the tasks with those ids.

        Ids are as they were, and figures are numbers. A killed run may have begun episodes beyond its summary.
        """
        episodes = (self.summary() or {}).get("episodes", math.inf)
        try:
            with path.open("rb") as file:
                lines = file if episode is None else lines_around(file, episode)
                whole_rows = csv.reader(line.decode() for line in lines if line.endswith(b"\n"))
                header = next(whole_rows, ["episode", "task"])
                episode_at = header.index("episode")
                task_at = header.index("task")
                for cells in filter(None, whole_rows):
                    number = int(cells[episode_at])
                    if number >= episodes or episode not in (None, number):
                        continue
                    if tasks is None or _parse("task", cells[task_at]) in tasks:
                        yield _whole({key: _parse(key, text) for key, text in zip(header, cells, strict=True)})
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}; give a folder of `simulate` or `up`") from None
        except (LookupError, ValueError, TypeError, csv.Error):
            raise InputError(f"{path} is no longer as offramp wrote it") from None


def _whole(row: Row) -> Row:
    """With the columns that release 0.1.0 did not write."""
    if "subtask" not in row:
        return {"class": "", "priority": 0.0} | row
    return {"kind": kind_of(row["place"]).name, "output_bytes": 0.0} | with_all_times(row)


def _parse(key: str, text: str) -> Any:
    if key in TEXT_COLUMNS:
        return text.removeprefix("'")
    if text in ("True", "False"):
        return text == "True"
    return int(text) if key in ("episode", "lost_results") else float(text)
