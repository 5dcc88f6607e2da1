"""A sweep: every combination of some keys' values, for some policies and seeds."""

import functools
import itertools
import json
import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from offramp.defaults import DEFAULT_REPLAYS
from offramp.episodes.variety import sameness
from offramp.errors import InputError
from offramp.files import file_digest
from offramp.policies import HINDSIGHT, PolicySource, check_script, load_offline_policy
from offramp.scenario import ResolvedScenario, ScenarioSource, load_scenario
from offramp.summary import flat
from offramp.summary.sums import MEANS
from offramp_testbed.analysis.seeds import NOTHING
from offramp_testbed.analysis.sweep_verdicts import Played, pooled_columns, verdict_columns
from offramp_testbed.play.sweeps.jobs import CellJob, Keys, NamedPolicy, PlayJob, TrainJob
from offramp_testbed.play.sweeps.provenance import input_digests
from offramp_testbed.play.sweeps.store import Store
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
    point: Point
    policy: str
    job: LastJob


@dataclass(frozen=True)
class Sweep:
    """A seed is that of a training and of the episodes that it is then played on, so each is a whole repetition.

    With `train_once`, learners are trained without the scenario keys that are varied.
    """

    varied: dict[str, list[str]]
    policies: Sequence[str] | Mapping[str, PolicySource]
    learners: Sequence[Learner]
    seeds: Sequence[int]
    episodes: int
    scenario: ScenarioSource = None
    overrides: Sequence[str] = ()
    train_once: bool = False
    replays: int = DEFAULT_REPLAYS
    engine: str | None = None

    def cases(self) -> list[Case[PlayJob]]:
        """Whatever is wrong with any point is refused here, before any job runs."""
        count = math.prod(map(len, [*self.varied.values(), self.seeds])) * (len(self.policies) + len(self.learners))
        if count > MAX_CASES:
            raise InputError(f"this sweep has {count:,} results, over the limit of {MAX_CASES:,}")
        sources = self.policies if isinstance(self.policies, Mapping) else {name: name for name in self.policies}
        named = {name: _named(source, self.replays) for name, source in sources.items()}
        points = (dict(zip(self.varied, values, strict=True)) for values in itertools.product(*self.varied.values()))
        digest_of = functools.cache(file_digest)
        return [case for point in points for case in self._cases_at(point, named, digest_of)]

    def base(self) -> ResolvedScenario:
        """Without the varied keys, unless the others make sense only with them: then with their first values."""
        try:
            return load_scenario(self.scenario, split_overrides(self.overrides)[0])
        except InputError:
            if self.train_once:
                raise
        firsts = (f"{key}={values[0]}" for key, values in self.varied.items())
        return load_scenario(self.scenario, split_overrides([*self.overrides, *firsts])[0])

    def _cases_at(
        self, point: Point, named: dict[str, NamedPolicy], digest_of: Callable[[Path], str]
    ) -> Iterator[Case[PlayJob]]:
        of_scenario, of_training = split_overrides([*self.overrides, *map("=".join, point.items())])
        if of_training and not self.learners:
            raise InputError(f"`training.{of_training[0]}` has no effect without --train ALGORITHM")
        resolved = load_scenario(self.scenario, of_scenario)
        keys = resolved.keys()
        trained_on = self.base().keys() if self.train_once else keys
        inputs = input_digests(keys, digest_of)
        trained_inputs = input_digests(trained_on, digest_of)
        for learner in self.learners:
            settings = training_settings(learner.algorithm, learner.preset, [*of_training, *learner.overrides])
            name = f"{learner.name}, trained" if learner.name in named else learner.name
            for seed in self.seeds:
                training = TrainJob(learner.algorithm, trained_on, trained_inputs, seed, settings.model_dump())
                yield Case(point, name, PlayJob(training, keys, inputs, seed, self.episodes, self.engine))
        for name, policy in named.items():
            check_script(policy.source.lower(), resolved)
            for seed in self.seeds:
                yield Case(point, name, PlayJob(policy, keys, inputs, seed, self.episodes, self.engine))


def _named(source: PolicySource, replays: int) -> NamedPolicy:
    name = str(source)
    try:
        policy = load_offline_policy(source, replays)
    except InputError:
        if name.lower() in ALGORITHMS:
            raise InputError(f"`{name}` is a learner, and no trained one ships; write --train {name}") from None
        raise
    if callable(source):  # It may be another function than last time, so it replaces no table without `force`.
        return NamedPolicy(policy.name, uuid.uuid4().hex, replays, runs_user_code=True, function=source)
    is_file = Path(name).exists() or ".py:" in name
    location = str(Path(name).absolute()) if is_file and policy.name == name else name
    return NamedPolicy(location, policy.fingerprint, replays, runs_user_code=policy.keeps_notes)


def tidy_rows(cases: Iterable[Case[PlayJob]], store: Store) -> list[Keys]:
    """One for each case that has its result."""
    rows = []
    played = []
    for case in cases:
        result = store.result(case.job)
        if result:
            row = {**case.point, "policy": case.policy, "seed": case.job.seed}
            row |= flat({key: result[key] for key in (*MEANS, "places", "finished")})
            varies = result["episodes_differ_in"]
            low, high = result["cost_ci95"] or (None, None)
            is_exact = not varies and low is not None and high is not None and math.isclose(low, high)
            row["cost_low"], row["cost_high"] = (None, None) if is_exact else (low, high)
            policy = case.job.policy
            trained = store.result(policy) if isinstance(policy, TrainJob) else None
            best = (trained or {}).get("best") or {}
            row |= {"validation_cost": best.get("mean_cost"), "validation_updates": best.get("updates")}
            row["actor"] = f"actors/{policy.id}.onnx" if isinstance(policy, TrainJob) else None
            row["episodes_differ_in"] = " ".join(varies) or NOTHING
            row["held_out"] = "tasks" in varies if trained else None
            which = tuple(case.point.values()), case.policy, case.job.seed, isinstance(policy, TrainJob)
            played.append(Played(*which, np.array(result["by_episode"]), varies))
            rows.append(
                row
                | flat({key: result[key] for key in ("overloaded", "places", "delay_percentiles_s", "classes")})
                | {"engine": result["engine"], "fallbacks": result.get("fallbacks")}
            )
    columns = dict.fromkeys(key for row in rows for key in row)  # The classes may be what is varied.
    parts = zip(rows, verdict_columns(played), pooled_columns(played), strict=True)
    return [columns | row | verdicts | pooled for row, verdicts, pooled in parts]


def keys_without_effect(cases: Sequence[Case[PlayJob]], store: Store) -> list[str]:
    """The varied keys whose values all gave the same results, for each policy, seed and value of the other keys."""
    played = [(case, json.dumps(result, sort_keys=True)) for case in cases if (result := _figures(case, store))]
    idle = []
    for key in cases[0].point:
        results = defaultdict(list)
        for case, figures in played:
            results[case.policy, case.job.seed, *(case.point | {key: ""}).values()].append(figures)
        compared = [set(some) for some in results.values() if len(some) > 1]
        idle += [key] if compared and all(len(distinct) == 1 for distinct in compared) else []
    return idle


def _figures(case: Case[PlayJob], store: Store) -> Keys:
    result = store.result(case.job) or {}
    return {key: result[key] for key in result.keys() & {*MEANS, "places", "finished", "decisions", "classes"}}


def caveats(rows: Sequence[Keys]) -> list[str]:
    """What the intervals and the learners' figures cannot speak of."""
    notes: dict[str, None] = {}
    for row in rows:
        how = sameness([what for what in row["episodes_differ_in"].split() if what != NOTHING])
        if how:
            notes[f"{how.capitalize()}. No interval speaks of other tasks."] = None
        if row["held_out"] is False:
            notes["The learners are validated and played on the tasks that they were trained on."] = None
        if row["policy"].lower() == HINDSIGHT and any(other["engine"] != row["engine"] for other in rows):
            notes["`hindsight` runs on the model engine, with no network and no faults."] = None
    return list(notes)
