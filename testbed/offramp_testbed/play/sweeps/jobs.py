"""The kinds of job. Each is plain data with a function that needs no shared folder, so it runs on any machine."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from offramp.cell.files import load_cell
from offramp.episodes import World
from offramp.episodes.variety import episodes_vary
from offramp.errors import InputError, RuleError
from offramp.model.cost import weighted_cost
from offramp.policies import Policy, check_scripts, load_offline_policy
from offramp.policies.fleet import write_models
from offramp.policies.function import Chooser
from offramp.results import Outcome
from offramp.rules import Rules, fingerprint_of
from offramp.scenario import load_scenario
from offramp.sources import edited_files
from offramp.summary import Totals, no_task_error
from offramp.summary.intervals import summary_intervals
from offramp.summary.sums import SUMS
from offramp_testbed.play.cell import compare_learners
from offramp_testbed.play.engines import engine_for, play
from offramp_testbed.play.sweeps.provenance import code_digest, digest, input_digests, source_digest
from offramp_trainer.cell.settings import CellSettings
from offramp_trainer.settings import saved_settings

KEPT_SUMS = ("ended", "cost", "missed", "delay_s", "energy_j", "completed")
"""The sums that a job's result keeps for each episode."""

Keys = dict[str, Any]
Models = dict[str, bytes]


@dataclass(frozen=True)
class TrainJob:
    """Trains a learner. `inputs` has the digest that each of the scenario's files had when the sweep began."""

    algorithm: str
    scenario: Keys
    inputs: dict[str, str]
    seed: int
    settings: Keys
    rules: Rules | None = None

    @functools.cached_property
    def id(self) -> str:
        """A digest of all that the result depends on."""
        parts = code_digest(), self.algorithm, self.scenario, self.inputs, self.seed, self.settings
        return f"train-{digest(*parts, fingerprint_of(self.rules))}"

    def run(self, _: Models) -> tuple[Keys, Models]:
        """Return the training's summary, and its best actors as ONNX models."""
        from offramp_trainer.export import checked_models  # noqa: PLC0415
        from offramp_trainer.training import Training  # noqa: PLC0415

        resolved = load_scenario(self.scenario).with_rules(self.rules)
        training = Training(self.algorithm, resolved, self.seed, saved_settings(vars(self)))
        while not training.finished:
            training.step()
        return training.summary(), checked_models(training.exportable())[0]


@dataclass(frozen=True)
class NamedPolicy:
    """A policy that a job loads for itself.

    `source` is a built-in name, or has an absolute path. A `function` is the caller's, and stays in its process. One
    that `runs_user_code` may depend on any file, variable or library, so no earlier result can stand for it.
    """

    source: str
    fingerprint: str
    replays: int
    runs_user_code: bool
    function: Chooser | None = None

    def load(self) -> Policy:
        if self.function is not None:
            return load_offline_policy(self.function)
        policy = load_offline_policy(self.source, self.replays)
        if policy.fingerprint != self.fingerprint:
            raise InputError(f"policy {self.source} is not the file that the sweep began with")
        return policy


@dataclass(frozen=True)
class PlayJob:
    """Plays a policy, or the actor that a training gives, for some episodes of one seed."""

    policy: NamedPolicy | TrainJob
    scenario: Keys
    inputs: dict[str, str]
    seed: int
    episodes: int
    engine: str | None = None
    rules: Rules | None = None

    @functools.cached_property
    def id(self) -> str:
        """A digest of all that the result depends on."""
        # Two files that are alike may read different neighbours as they decide, so the path counts too.
        named = self.policy
        policy = named.id if isinstance(named, TrainJob) else [named.source, named.fingerprint]
        parts = code_digest(), policy, self.scenario, self.inputs, self.seed, self.episodes, self.engine
        return f"play-{digest(*parts, fingerprint_of(self.rules))}"

    def run(self, models: Models) -> tuple[Keys, Models]:
        """Return the summary, with each episode's sums. `models` are the actors of its training, if it has one."""
        totals = Totals()
        episode_sums = []
        paper_sums = np.zeros(2)
        with tempfile.TemporaryDirectory() as scratch:
            policy = self._load_policy(models, Path(scratch))
            resolved = load_scenario(self.scenario).with_rules(self.rules)
            check_scripts(policy, resolved)
            for outcome in play(World(resolved, self.seed), policy, range(self.episodes), self.engine):
                episode_sums.append(totals.add(outcome))
                paper_sums += summed_paper_figures(outcome)
        if not totals.ended:
            raise no_task_error()

        sums = np.array(episode_sums)
        engine = engine_for(resolved, self.engine, policy)
        summary = totals.summary()
        summary |= summary_intervals(sums, summary["place_kinds"])
        summary["episodes_differ_in"] = episodes_vary(resolved)
        summary["by_episode"] = sums[:, [SUMS.index(name) for name in KEPT_SUMS]].tolist()
        summary["engine"] = engine
        summary["paper_delay_s"], summary["paper_cost"] = (paper_sums / totals.ended).tolist()
        # A file that is gone already was the policy's own scratch.
        summary["files_read"] = {path: digest for path, digest in policy.files_read.items() if Path(path).exists()}
        return summary, {}

    def _load_policy(self, models: Models, scratch: Path) -> Policy:
        if isinstance(self.policy, NamedPolicy):
            return self.policy.load()
        write_models(models, scratch / "trained.onnx")
        return load_offline_policy(scratch / "trained.onnx")


def summed_paper_figures(outcome: Outcome) -> tuple[float, float]:
    """Return the summed delay and cost of eq. 23, which leave out a task's wait for its RV's earlier ones."""
    finish_s = outcome.tasks["release_s"] + outcome.delay_s
    order = np.lexsort((finish_s, outcome.tasks["vehicle"]))
    tasks = outcome.tasks[order]
    finish_s = finish_s[order]
    follows_own_task = np.diff(tasks["vehicle"], prepend=-1) == 0
    previous_finish_s = np.where(follows_own_task, np.roll(finish_s, 1), -np.inf)
    delay_s = finish_s - np.maximum(tasks["release_s"], previous_finish_s)
    costs = weighted_cost(outcome.episode.constants, delay_s, outcome.energy_j[order])
    return float(delay_s.sum()), float(np.sum(costs))


@dataclass(frozen=True)
class CellJob:
    """Trains both of a cell's learners on it."""

    cell: Keys
    seed: int
    settings: Keys

    @functools.cached_property
    def id(self) -> str:
        return f"cell-{digest(code_digest(), self.cell, self.seed, self.settings)}"

    def run(self, _: Models) -> tuple[Keys, Models]:
        return compare_learners(load_cell(self.cell), self.seed, CellSettings(**self.settings)), {}


Job = TrainJob | PlayJob | CellJob


def rules_of(job: Job) -> Rules | None:
    return None if isinstance(job, CellJob) else job.rules


def _check_unchanged(job: Job, source: str) -> None:
    if source_digest() != source or edited_files():
        raise InputError("offramp's own code is not the one that the sweep began with; start Python again")
    if not isinstance(job, CellJob):
        changed = input_digests(job.scenario).items() ^ job.inputs.items()
        if changed:
            path, _ = min(changed)
            raise InputError(f"{path} is not the file that the sweep began with")


def run_job(job: Job, models: Models, source: str) -> tuple[Keys, Models] | str | RuleError:
    """Run the job, and return its result or why it has none. `source` is the digest of the code that it needs."""
    try:
        _check_unchanged(job, source)
        outcome = job.run(models)
        _check_unchanged(job, source)
    except RuleError as error:
        return error
    except Exception as error:
        return str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return outcome
