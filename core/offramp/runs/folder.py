"""The folder that a run leaves behind. docs/reference/run-folders.md describes its files."""

import contextlib
import csv
import json
import math
import platform
import re
from collections.abc import Container, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from offramp.errors import InputError
from offramp.files import append_lines, appending, file_digest, replace_file, write_json
from offramp.input_files import digests_of_uncopied, stored_keys
from offramp.model.action import ACTION_FIELDS
from offramp.results import Outcome, Row
from offramp.rules import Rules, facts_of_rules, fingerprint_of
from offramp.runs.bisection import lines_around
from offramp.runs.columns import as_csv
from offramp.runs.manifest import MANIFEST, RUN_FORMAT, read_manifest
from offramp.runs.migration import upgrade_manifest, upgrade_row, upgrade_summary
from offramp.runs.phases import REST_TIMES
from offramp.runs.rows import CsvRows, RowMaker
from offramp.scenario import ResolvedScenario, Scenario, load_scenario
from offramp.settings import read_settings, validate

LOGS = "logs"
TEXT_COLUMNS = (
    "task",
    "subtask",
    "vehicle",
    "trace_vehicle",
    "place",
    "server",
    "kind",
    "class",
    "policy",
    "sender",
    "receiver",
    "failure",
    "state",
)
_MAY_BE_EMPTY = ("decided_s", "joined_s", "compute_start_s", "compute_end_s", *ACTION_FIELDS, *REST_TIMES)
_MOST_TASKS_AS_YAML = 500  # JSON is YAML too, and ten times as quick to write and to read.


def write_scenario(resolved: ResolvedScenario, path: Path) -> None:
    """Write every key of the scenario, and copy the files that it names beside it."""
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
    """The paths of a run's files, and what reads and writes them. Older formats are read as today's."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.scenario_file = path / "scenario.yaml"
        self.cell_file = path / "cell.json"
        self.manifest_file = path / MANIFEST
        self.journal_file = path / "journal.jsonl"
        self.station_file = path / "station.json"
        self.summary_file = path / "summary.json"
        self.tasks_file = path / "tasks.csv"
        self.subtasks_file = path / "subtasks.csv"
        self.hops_file = path / "hops.csv"
        self.twin_file = path / "twin.csv"
        self.page_file = path / "report.html"

    def policy_file(self, fingerprint: str) -> Path:
        """Return the path of a model that was rolled out."""
        if not re.fullmatch(r"[0-9a-f]{64}", fingerprint):
            raise InputError(f"{self.journal_file} is no longer as offramp wrote it")
        return self.path / "policies" / f"{fingerprint}.onnx"

    def describe(self, resolved: ResolvedScenario | None, **facts: Any) -> None:
        """Write what it takes to repeat the run."""
        if resolved:
            if not self.scenario_file.exists():
                write_scenario(resolved, self.scenario_file)
            facts |= facts_of_rules(resolved.rules)
            if digests := digests_of_uncopied(resolved.keys()):
                facts["input_digests"] = digests
        write_json(self.manifest_file, {"format": RUN_FORMAT, **facts, "versions": library_versions()})

    def check_inputs(self) -> None:
        """Raise InputError if a file that was too large to copy has changed since the run."""
        for name, digest in self.manifest().get("input_digests", {}).items():
            if file_digest(Path(name)) != digest:
                raise InputError(f"{name} has changed since the run in {self.path}")

    def check_rules(self, rules: Rules | None) -> None:
        """Raise InputError unless these are the run's own rules. A folder may be anyone's, so it never loads them."""
        manifest = self.manifest()
        if manifest.get("rules_fingerprint", "") == fingerprint_of(rules):
            return
        if "rules" not in manifest:
            raise InputError(f"the run in {self.path} has no rules of its own; leave out --rules")
        remedy = (
            "and these are not the same"
            if rules
            else "so give those with --rules, to `offramp watch` or `offramp report`"
        )
        raise InputError(f"the run in {self.path} has the rules {manifest['rules']}, {remedy}")

    def resolved(self) -> ResolvedScenario:
        """Return the run's scenario, without any rules."""
        self.check_inputs()
        return load_scenario(self.scenario_file)

    def holds(self, resolved: ResolvedScenario) -> bool:
        """Return whether it is a run of that scenario and its rules, with files of the same content."""
        try:
            self.check_rules(resolved.rules)
            return stored_keys(self.resolved().keys()) == stored_keys(resolved.keys())
        except InputError:
            return False

    def manifest(self) -> dict[str, Any]:
        """Return run.json."""
        manifest = read_manifest(self.path)
        if manifest["format"] < RUN_FORMAT:
            upgrade_manifest(manifest)
        return manifest

    def summary(self) -> dict[str, Any] | None:
        """Return summary.json, or None if the run has not come far enough to have one."""
        try:
            summary = dict(json.loads(self.summary_file.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{self.summary_file} is no longer as offramp wrote it") from None
        old_manifest = self._old_manifest()
        if old_manifest:
            # A damaged summary is left for its reader to refuse, so that `inspect --json` can still show it.
            with contextlib.suppress(TypeError, LookupError, AttributeError):
                upgrade_summary(summary, old_manifest)
        return summary

    def _old_manifest(self) -> dict[str, Any] | None:
        """Return run.json if the folder is of an older format."""
        if not self.manifest_file.exists():
            return None
        manifest = self.manifest()
        return manifest if manifest["format"] < RUN_FORMAT else None

    def damaged(self) -> InputError:
        """Return the error for files that can be read, but lack what offramp wrote into them."""
        return InputError(f"the files in {self.path} are no longer as offramp wrote them")

    def slot_s(self) -> float:
        """Return the scenario's `slot_s`, without opening its trace, which may have moved."""
        return validate(Scenario, read_settings(self.scenario_file), str(self.scenario_file)).slot_s

    def clear_rows(self) -> None:
        for path in (self.tasks_file, self.subtasks_file, self.hops_file, self.twin_file):
            path.unlink(missing_ok=True)

    def append_rows(self, outcome: Outcome, policies: Mapping[str, str]) -> None:
        """Append an episode's tasks and subtasks. `policies` has the name of each RV's policy."""
        with appending(self.tasks_file, self.subtasks_file, self.hops_file):
            for piece in RowMaker(outcome.world, policies).pieces(outcome):
                self.append_text(piece.as_csv())

    def append_text(self, text: CsvRows) -> None:
        append_lines(self.tasks_file, *text.tasks)
        append_lines(self.subtasks_file, *text.subtasks)
        append_lines(self.hops_file, *text.hops)

    def append_twin(self, twin: Outcome, policies: Mapping[str, str]) -> None:
        with appending(self.twin_file):
            for piece in RowMaker(twin.world, policies).pieces(twin):
                append_lines(self.twin_file, *as_csv(piece.tasks))

    def hops(self, episode: int, tasks: Container[str]) -> Iterator[Row]:
        """Yield the radio legs of the tasks with those ids. Format 1 recorded none."""
        if self.hops_file.exists() and not self._old_manifest():
            yield from self.rows(self.hops_file, episode, tasks)

    def rows(self, path: Path, episode: int | None = None, tasks: Container[str] | None = None) -> Iterator[Row]:
        """Yield the rows of one of its CSV files, or only those of an episode, or of the tasks with those ids.

        Ids are as they were, and figures are numbers. A killed run may have begun episodes beyond its summary.
        """
        episodes = (self.summary() or {}).get("episodes", math.inf)
        is_old = bool(self._old_manifest())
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
                        row = {key: _parse(key, text) for key, text in zip(header, cells, strict=True)}
                        yield upgrade_row(row) if is_old else row
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}; give a folder of `simulate` or `up`") from None
        except (LookupError, ValueError, TypeError, csv.Error):
            raise InputError(f"{path} is no longer as offramp wrote it") from None


def _parse(key: str, text: str) -> Any:
    """Return a cell's value. Text loses the quote that kept a spreadsheet from running it."""
    if key in TEXT_COLUMNS:
        return text.removeprefix("'")
    if not text and key in _MAY_BE_EMPTY:
        return None
    if text in ("True", "False"):
        return text == "True"
    return int(text) if key in ("episode", "lost_results") else float(text)
