"""An environment's options, and the scenario in which each of its episodes plays."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from offramp.env.action_spaces import ACTION_FORMS
from offramp.env.observers import DEFAULT_MAX_PLACES, FunctionObserver, LayoutObserver, Observer
from offramp.episodes import World
from offramp.errors import InputError
from offramp.model import randomness
from offramp.model.action import CLOSED, default_actions
from offramp.model.deciding import PolicySpec
from offramp.model.episode import NOBODY
from offramp.model.observation import LAYOUTS
from offramp.model.reward import REWARDS
from offramp.model.tables import table_of
from offramp.policies import HINDSIGHT, PolicySource, check_scripts, load_policy
from offramp.policies.attributes import NO_ATTRIBUTES, Attributes
from offramp.policies.decision import Decision
from offramp.policies.policy import PlainPolicy, Policy
from offramp.policies.shares import SHARE_FIELDS, allowed_shares
from offramp.rules import RulesSource, load_rules
from offramp.runs.study import load_with_rules, refuse_idle_rules
from offramp.scenario import ScenarioSource
from offramp.scenario.families import FAMILIES, Family
from offramp.settings import Overrides
from offramp.simulator import attempt
from offramp.simulator.batch import Batch
from offramp.summary import Totals, no_task_error

Scenarios = ScenarioSource | Sequence[ScenarioSource] | Family
Option = TypeVar("Option")

MOST_EMPTY_EPISODES = 1000
MOST_PLACES = 10_000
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

    The fields from `deadline_s` on are its task's. `elapsed_s` is the time since the release, from which the deadline
    counts too.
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
    deadline_s: float = math.inf
    elapsed_s: float = 0.0
    priority: float = 0.0
    class_name: str | None = None
    attributes: Attributes = NO_ATTRIBUTES


def no_decision_error() -> InputError:
    return InputError(
        f"in {MOST_EMPTY_EPISODES:,} episodes in a row, all the agent's tasks failed before it had a decision to make; "
        "raise their `deadline_s`, or lower `decide_every_s`"
    )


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
        observation: str | Callable[[Decision], Any] = "places",
        action: str | None = None,
        max_places: int | None = None,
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
                "every environment takes `scenario`, `overrides`, `rules`, `observation`, `action`, `reward` and "
                "`stream`"
            )
        self.reward_function = reward if callable(reward) else None
        self.reward_code = NOBODY if callable(reward) else choose_option("reward", reward, _REWARD_CODES)
        self._stream = choose_option("stream", stream, _STREAMS)
        if isinstance(others, str) and others.lower() == HINDSIGHT:
            raise InputError("`others` cannot be `hindsight`, which plans for the whole fleet")
        self.others = None if others is None else load_policy(others)
        if self.others and self.others.is_joint:
            raise InputError(f"`others` cannot be `{self.others.name}`, which is joint and decides for the whole fleet")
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
        self.observer = self._observer(observation, max_places)
        self.actions = self.observer.actions
        shares = allowed_shares({name for world in self.worlds for name in world.resolved.scenario.actions})
        if action is None:
            action = "dict" if shares else "discrete"
        form = choose_option("action", action, ACTION_FORMS)
        self.action_form = form(self.actions, tuple(SHARE_FIELDS) if self._family else shares)

    def _observer(self, observation: str | Callable[[Decision], Any], max_places: Any) -> Observer:
        if not callable(observation):
            if max_places is not None:
                raise InputError("`max_places` goes with a function as the `observation`; a layout has its own places")
            return LayoutObserver(choose_option("observation", observation, LAYOUTS))
        if max_places is None:
            max_places = DEFAULT_MAX_PLACES
        if not isinstance(max_places, int | np.integer) or not 2 <= max_places <= MOST_PLACES:
            raise InputError(f"`max_places` must be a whole number from 2 to {MOST_PLACES:,}; got {max_places!r:.80}")
        return FunctionObserver(observation, int(max_places), self._first_decision())

    def _first_decision(self) -> Decision:
        """Return the first decision that any RV meets with seed 0."""
        has_tasks = False
        for number in range(MOST_EMPTY_EPISODES):
            batch = Batch(self.world_of(0, number), [number], [0])
            if batch.drawn[0].rvs_in(0):
                has_tasks = True
                batch.states.policy_specs[:] = table_of(PolicySpec, [PolicySpec()])
                batch.commit(default_actions(np.array([CLOSED])))
                if len(batch.playing):
                    return batch.describe(0)
        raise no_decision_error() if has_tasks else no_task_error()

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
        if resolved.scenario.faults:
            warnings.warn("environments run on the model engine, which leaves out `faults`", stacklevel=5)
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
