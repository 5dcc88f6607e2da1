"""The kinds of job. Each is plain data with a function that needs no shared folder, so it runs on any machine."""

import functools
import hashlib
import json
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.policies import check_script, load_offline_policy
from offramp.policies.fleet import write_models
from offramp.scenario import load_scenario

Keys = dict[str, Any]
Models = dict[str, bytes]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps([version("offramp"), *parts], sort_keys=True).encode()).hexdigest()[:16]


@functools.cache
def _file_digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _with_files(scenario: Keys) -> object:
    files = scenario["tasks"].get("files", []) if isinstance(scenario["tasks"], dict) else []
    paths = [scenario["mobility"]["trace"], *files] if "mobility" in scenario else files
    return scenario, list(map(_file_digest, paths)) or None


@dataclass(frozen=True)
class TrainJob:
    algorithm: str
    scenario: Keys
    seed: int
    settings: Keys

    @functools.cached_property
    def id(self) -> str:
        """It changes with anything that the result depends on."""
        return f"train-{_digest(self.algorithm, _with_files(self.scenario), self.seed, self.settings)}"

    def run(self, _: Models) -> tuple[Keys, Models]:
        from offramp_trainer.export import checked_models
        from offramp_trainer.settings import saved_settings
        from offramp_trainer.training import Training

        training = Training(self.algorithm, load_scenario(self.scenario), self.seed, saved_settings(vars(self)))
        while not training.finished:
            training.step()
        return training.summary(), checked_models(training.exportable())[0]


@dataclass(frozen=True)
class NamedPolicy:
    """`source` is a built-in name, or has an absolute path."""

    source: str
    fingerprint: str
    replays: int


@dataclass(frozen=True)
class PlayJob:
    policy: NamedPolicy | TrainJob
    scenario: Keys
    seed: int
    episodes: int

    @functools.cached_property
    def id(self) -> str:
        policy = self.policy.id if isinstance(self.policy, TrainJob) else self.policy.fingerprint
        return f"play-{_digest(policy, _with_files(self.scenario), self.seed, self.episodes)}"

    def run(self, models: Models) -> tuple[Keys, Models]:
        from offramp.comparison.table import summary_with_intervals
        from offramp.episodes import World
        from offramp.results import sums_of
        from offramp.simulator import play

        with tempfile.TemporaryDirectory() as scratch:
            if isinstance(self.policy, TrainJob):
                write_models(models, Path(scratch) / "trained.onnx")
                policy = load_offline_policy(Path(scratch) / "trained.onnx")
            else:
                policy = load_offline_policy(self.policy.source, self.policy.replays)
                if policy.fingerprint != self.policy.fingerprint:
                    raise InputError(f"policy {self.policy.source} is not the file that the sweep began with")
            setting = load_scenario(self.scenario)
            world = World(setting, self.seed, scripted=check_script(policy.name, setting))
            return summary_with_intervals([sums_of(one) for one in play(world, policy, range(self.episodes))]), {}


@dataclass(frozen=True)
class CellJob:
    """Trains both of a cell's learners on it."""

    cell: Keys
    seed: int
    settings: Keys

    @functools.cached_property
    def id(self) -> str:
        return f"cell-{_digest(self.cell, self.seed, self.settings)}"

    def run(self, _: Models) -> tuple[Keys, Models]:
        from offramp.cell.files import load_cell
        from offramp_testbed.cell.results import compare
        from offramp_trainer.cell.settings import CellSettings

        return compare(load_cell(self.cell), self.seed, CellSettings(**self.settings), shown=False), {}


Job = TrainJob | PlayJob | CellJob


def attempt(job: Job, models: Models) -> tuple[Keys, Models] | str:
    """The result, or why there is none."""
    try:
        return job.run(models)
    except Exception as error:
        return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
