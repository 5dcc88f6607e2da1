"""An environment's options, and the scenario in which each of its episodes plays."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model import randomness
from offramp.model.episode import NOBODY
from offramp.model.observation import DCOM, LAYOUTS, Scales
from offramp.model.reward import REWARDS
from offramp.policies import HINDSIGHT, PolicySource, check_scripts, load_policy
from offramp.policies.policy import NetworkPolicy, PlainPolicy, Policy
from offramp.rules import RulesSource, load_rules
from offramp.runs.study import load_with_rules, refuse_idle_rules
from offramp.scenario import ScenarioSource
from offramp.scenario.families import FAMILIES, Family
from offramp.settings import Overrides
from offramp.simulator import attempt
from offramp.summary import Totals

Scenarios = ScenarioSource | Sequence[ScenarioSource] | Family
Option = TypeVar("Option")

LARGEST_INPUT = 1e12
_FAMILY_PREFIX = "family:"
_MOST_DRAWS = 100
_REWARD_CODES = {name: code for code, name in enumerate(REWARDS)}
_STREAMS = {"training": randomness.TRAINING, "evaluation": randomness.EVALUATION}


@dataclass(frozen=True, slots=True)
class Result:
    """A subtask whose result has come back, as a reward function sees it.

    `delay_s` runs from its first decision. `added_delay_s` runs from its task's previous result, or from the release,
    so over a task it sums to the task's delay. One that its task's `failure` cut short counts as back then, or at the
    deadline if that is later. Its `kind` is empty if it was never decided.
    """

    vehicle: str
    task: str
    subtask: str
    kind: str
    delay_s: float
    added_delay_s: float
    energy_j: float
    local_delay_s: float
    local_energy_j: float
    delay_weight: float
    ends_task: bool
    missed_deadline: bool
    failure: str = ""


def choose_option(what: str, name: Any, options: dict[str, Option]) -> Option:
    """Return the value that the option `what` names, or raise InputError with the names that it takes."""
    if not isinstance(name, str) or name not in options:
        raise InputError(f"`{what}` must be one of {', '.join(options)}; got {name!r}")
    return options[name]


def step_limit(max_episode_steps: Any) -> float:
    """Return the steps after which an episode is truncated. As in `gymnasium.make`, None and -1 set no limit."""
    is_whole = isinstance(max_episode_steps, int | np.integer) and not isinstance(max_episode_steps, bool)
    if max_episode_steps is None or (is_whole and max_episode_steps == -1):
        return math.inf
    if not is_whole or max_episode_steps < 1:
        raise InputError(f"`max_episode_steps` must be a whole number from 1; got {max_episode_steps!r:.80}")
    return int(max_episode_steps)


def _family_of(scenario: Scenarios) -> Family | None:
    """Return the family that `scenario` is or names, or None if it is none."""
    if isinstance(scenario, str) and scenario.lower().startswith(_FAMILY_PREFIX):
        return choose_option(
            "scenario", scenario.lower(), {_FAMILY_PREFIX + name: one for name, one in FAMILIES.items()}
        )
    return scenario if callable(scenario) else None


def _greedy_keeps_up(world: World, number: int) -> bool:
    """Return whether that episode has a task, and under `greedy` ends without being overloaded."""
    totals = Totals()
    outcome = next(attempt(world, PlainPolicy("greedy"), [number]))
    totals.add(outcome)
    return bool(totals.ended and outcome.ended.all() and not totals.backlog.grows())


class EnvConfig:
    """An environment's checked options.

    `worlds` has one for each listed scenario, and none for a family. Episodes bring their own seeds.
    """

    def __init__(
        self,
        scenario: Scenarios = None,
        *,
        observation: str = "places",
        reward: str | Callable[[Result], float] = "cost",
        overrides: Overrides = (),
        rules: RulesSource = None,
        stream: str = "training",
        others: PolicySource | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise InputError(
                f"this environment has no option `{next(iter(unknown))}`; "
                "every environment takes `scenario`, `overrides`, `rules`, `observation`, `reward` and `stream`"
            )
        self.reward_function = reward if callable(reward) else None
        self.reward_code = NOBODY if callable(reward) else choose_option("reward", reward, _REWARD_CODES)
        self.layout = choose_option("observation", observation, LAYOUTS)
        self._stream = choose_option("stream", stream, _STREAMS)
        self.actions = self.layout.actions
        self.agent = NetworkPolicy(self.layout, Scales())
        if isinstance(others, str) and others.lower() == HINDSIGHT:
            raise InputError("`others` cannot be `hindsight`, which plans for the whole fleet")
        self.others = None if others is None else load_policy(others)
        self._own_others: dict[int, Policy] = {0: self.others} if self.others else {}
        self._overrides = overrides
        self._rules = load_rules(rules)
        self._family = _family_of(scenario)
        listed: Any = scenario if isinstance(scenario, list | tuple) else [scenario]
        if not listed:
            raise InputError("the list of scenarios is empty")
        if not self._family and any(map(_family_of, listed)):
            raise InputError("a list takes only scenarios; give a family by itself")
        self.worlds = [] if self._family else list(map(self._load, listed))
        if self.worlds:
            refuse_idle_rules(world.resolved for world in self.worlds)

    @property
    def are_others_apart(self) -> bool:
        """Whether each environment needs its own `others`. A policy's file may keep notes between its decisions."""
        return self.others is not None and self.others.keeps_notes and not self.others.is_bare_function

    def others_of(self, env: int) -> Policy:
        """Return that environment's own run of the policy's file, where they `are_others_apart`."""
        if env not in self._own_others:
            self._own_others[env] = self._own_others[0].fresh_copy()
        return self._own_others[env]

    def _load(self, scenario: ScenarioSource, seed: int = 0) -> World:
        resolved = load_with_rules(scenario, self._overrides, self._rules)
        if left_out := resolved.beyond_model:
            warnings.warn(f"environments run on the model engine, which leaves out {left_out}", stacklevel=5)
        if self.others:
            check_scripts(self.others, resolved)
        return World(resolved, seed, self._stream)

    def world_of(self, seed: int, number: int) -> World:
        """Return an episode's world. Like the rest of it, that depends on the seed, stream and number alone."""
        if len(self.worlds) == 1:
            return self.worlds[0]
        rng = np.random.default_rng([seed, self._stream, number])
        if not self._family:
            return self.worlds[rng.integers(len(self.worlds))]
        for _ in range(_MOST_DRAWS):
            world = self._load(self._family(rng), seed)
            if self._family not in FAMILIES.values() or _greedy_keeps_up(world, number):
                return world
        raise InputError(f"{_MOST_DRAWS} draws of the family were all overloaded or had no task; check `overrides`")

    def input_space(self) -> spaces.Dict:
        """Return the observation space, which has the inputs of an ONNX policy under their names."""
        low, high = (-LARGEST_INPUT, LARGEST_INPUT) if self.layout == DCOM else (0.0, 1.0)
        boxes = {name: spaces.Box(low, high, shape, np.float32) for name, shape in self.layout.shapes.items()}
        return spaces.Dict({**boxes, "mask": spaces.Box(0.0, 1.0, (self.actions,), np.float32)})
