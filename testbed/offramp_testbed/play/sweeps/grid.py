"""A sweep: every combination of some keys' values, for some policies and seeds."""

import functools
import itertools
import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from offramp.defaults import DEFAULT_REPLAYS
from offramp.errors import InputError
from offramp.files import file_digest
from offramp.policies import PolicySource, check_script, load_offline_policy, shipped_policies
from offramp.rules import Rules
from offramp.runs.study import load_with_rules, refuse_idle_rules
from offramp.scenario import ResolvedScenario, ScenarioSource
from offramp.settings import Overrides
from offramp_testbed.play.policies import numbered_if_alike
from offramp_testbed.play.sweeps.jobs import CellJob, NamedPolicy, PlayJob, TrainJob
from offramp_testbed.play.sweeps.provenance import input_digests
from offramp_trainer.settings import ALGORITHMS, split_overrides, training_settings

MAX_CASES = 20_000

Point = dict[str, str]
LastJob = TypeVar("LastJob", PlayJob, CellJob)


@dataclass(frozen=True)
class Learner:
    """Something to train. `overrides` are of the training, without their prefix."""

    name: str
    algorithm: str
    preset: str = "default"
    overrides: Sequence[str] = ()


@dataclass(frozen=True)
class Case(Generic[LastJob]):
    """One row of a sweep's table: a policy at a point, and the job that gives its result for one seed.

    A method has such a row for each `checkpoint`.
    """

    point: Point
    policy: str
    job: LastJob
    checkpoint: str = ""


@dataclass(frozen=True)
class Sweep:
    """The grid of a sweep. With `train_once`, learners are trained without the scenario keys that are varied.

    A seed is that of a training and of the episodes that it is then played on, so each seed is a whole repetition.
    """

    varied: dict[str, list[str]]
    policies: Sequence[str] | Mapping[str, Sequence[PolicySource]]
    learners: Sequence[Learner]
    seeds: Sequence[int]
    episodes: int
    scenario: ScenarioSource = None
    overrides: Sequence[str] = ()
    train_once: bool = False
    replays: int = DEFAULT_REPLAYS
    engine: str | None = None
    rules: Rules | None = None

    def cases(self) -> list[Case[PlayJob]]:
        """Return every case. Whatever is wrong with any point is refused here, before any job runs."""
        sources = self.policies if isinstance(self.policies, Mapping) else {name: [name] for name in self.policies}
        played = sum(map(len, sources.values())) + len(self.learners)
        count = math.prod(map(len, [*self.varied.values(), self.seeds])) * played
        if count > MAX_CASES:
            raise InputError(f"this sweep has {count:,} results, over the limit of {MAX_CASES:,}")
        named = {name: _checkpoints(own, self.replays) for name, own in sources.items()}
        points = [dict(zip(self.varied, values, strict=True)) for values in itertools.product(*self.varied.values())]
        if self.rules:
            refuse_idle_rules(self._load(split_overrides(self._overrides_at(point))[0]) for point in points)
        digest_of = functools.cache(file_digest)
        return [case for point in points for case in self._cases_at(point, named, digest_of)]

    def _overrides_at(self, point: Point) -> list[str]:
        return [*self.overrides, *map("=".join, point.items())]

    def _load(self, overrides: Overrides) -> ResolvedScenario:
        return load_with_rules(self.scenario, overrides, self.rules)

    def base(self) -> ResolvedScenario:
        """Return the scenario without the varied keys, or with their first values if it needs them to be valid."""
        try:
            return self._load(split_overrides(self.overrides)[0])
        except InputError:
            if self.train_once:
                raise
        firsts = (f"{key}={values[0]}" for key, values in self.varied.items())
        return self._load(split_overrides([*self.overrides, *firsts])[0])

    def _cases_at(
        self, point: Point, named: dict[str, dict[str, NamedPolicy]], digest_of: Callable[[Path], str]
    ) -> Iterator[Case[PlayJob]]:
        of_scenario, of_training = split_overrides(self._overrides_at(point))
        if of_training and not self.learners:
            raise InputError(f"`training.{of_training[0]}` has no effect without --train ALGORITHM")
        resolved = self._load(of_scenario)
        keys = resolved.keys()
        trained_on = self.base().keys() if self.train_once else keys
        inputs = input_digests(keys, digest_of)
        trained_inputs = input_digests(trained_on, digest_of)
        for learner in self.learners:
            settings = training_settings(learner.algorithm, learner.preset, [*of_training, *learner.overrides])
            name = f"{learner.name}, trained" if learner.name in named else learner.name
            for seed in self.seeds:
                training = TrainJob(
                    learner.algorithm, trained_on, trained_inputs, seed, settings.model_dump(), self.rules
                )
                yield Case(point, name, PlayJob(training, keys, inputs, seed, self.episodes, self.engine, self.rules))
        for name, checkpoints in named.items():
            for checkpoint, policy in checkpoints.items():
                check_script(policy.source.lower(), resolved)
                for seed in self.seeds:
                    job = PlayJob(policy, keys, inputs, seed, self.episodes, self.engine, self.rules)
                    yield Case(point, name, job, checkpoint)


def _checkpoints(sources: Sequence[PolicySource], replays: int) -> dict[str, NamedPolicy]:
    """Return a method's policies by their checkpoints' names. That of a single policy is empty."""
    policies = [_named(source, replays) for source in sources]
    names = [policy.source if callable(one) else str(one) for one, policy in zip(sources, policies, strict=True)]
    checkpoints = numbered_if_alike(names) if len(names) > 1 else [""]
    return dict(zip(checkpoints, policies, strict=True))


def _named(source: PolicySource, replays: int) -> NamedPolicy:
    """Load the policy once, to check it and take its fingerprint, and return what a job needs to load it again."""
    name = str(source)
    try:
        policy = load_offline_policy(source, replays)
    except InputError:
        if name.lower() in ALGORITHMS and name.lower() not in shipped_policies():
            raise InputError(f"`{name}` is a learner, and no trained one ships; write --train {name}") from None
        raise
    if callable(source):  # It may be another function than last time, so it replaces no table without `force`.
        return NamedPolicy(policy.name, uuid.uuid4().hex, replays, runs_user_code=True, function=source)
    is_file = Path(name).exists() or ".py:" in name
    location = str(Path(name).absolute()) if is_file and policy.name == name else name
    return NamedPolicy(location, policy.fingerprint, replays, runs_user_code=policy.keeps_notes)
