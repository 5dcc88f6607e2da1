"""Plays many episodes together, each paused at its next decision, so that a policy sees a batch."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from offramp.episodes import Episodes, World
from offramp.episodes.batch import episode_at
from offramp.model import jit
from offramp.model.action import CLOSED, DEFERRED, Action, Actions, action_at, default_action, default_actions
from offramp.model.deciding import PolicySpec, follow_rule, observe, only_scores
from offramp.model.episode import NOBODY, Episode, Task
from offramp.model.heft.plan import Plan, shared_plan
from offramp.model.jit import call_back, kernel_of_fixed_types, rule_on_demand
from offramp.model.legs import Leg
from offramp.model.observation import DCOM_CODE, Observations, new_observations
from offramp.model.plain_policies import SCRIPTED, choose_plainly
from offramp.model.route_store import LegJob
from offramp.model.tables import record_at, table_of, with_row, with_rows
from offramp.model.view import LOCAL_PLACE, View, view_at
from offramp.policies.decision import Decision
from offramp.policies.describer import Describer
from offramp.policies.policy import Indices, Policy
from offramp.results import Outcome
from offramp.scenario import load_scenario
from offramp.simulator.events import advance, begin, commit
from offramp.simulator.failing import fail_first_task
from offramp.simulator.network_state import Message, Reading
from offramp.simulator.state import State, States, new_states, state_at
from offramp.simulator.surroundings import look_further

_VEHICLES_IN_CACHE = 500

_SHARED_TABLES = {"constants", "samples", "steps", "background_choices", "rsus_by_x", "history", "scratch", "legs"}
_SHARED_TABLES |= {"links", "numbers", "throughput", "walls", "first_walls"}
"""Of these, a batch has one for all its episodes."""
_SPARSE_TABLES = {"stored_legs": Leg, "jobs": LegJob, "messages": Message, "readings": Reading}
"""These hold nothing before an episode begins."""


@kernel_of_fixed_types
def _step(episodes: Episodes, states: States, playing: Indices, actions: Actions, plan: Plan, out: Observations) -> int:
    """Begin each episode or carry out its action, and play on until a policy must be asked.

    The episodes left paused move to the front of `playing`, and their number is returned.
    """
    paused = 0
    for row in range(len(playing)):
        at = playing[row]
        episode = episode_at(episodes, at)
        state = state_at(states, at)
        state.cursor.takes_turns = len(playing) * len(episode.vehicles) > _VEHICLES_IN_CACHE
        view = state.rv_view
        action = action_at(actions, row)
        if view.point.rv == NOBODY:
            begin(episode, state)
        elif action.place != DEFERRED and not 0 <= action.place < view.point.place_count:
            raise ValueError("an action stands for no open place")
        while True:
            if action.place != CLOSED:
                commit(episode, state, action)
            if not advance(episode, state):
                break
            spec = state.policy_specs[view.point.rv]
            action = default_action(CLOSED)
            if only_scores(spec, episode):
                action = default_action(choose_plainly(spec.plain_rule, episode, state.seen, view))
            elif spec.plain_rule != NOBODY:
                action = _follow_rule(spec, episode, state, plan)
            elif spec.layout != NOBODY:
                _observe(spec, episode, state, out, paused)
            if action.place == CLOSED and spec.plain_rule == SCRIPTED and state.cursor.has_network:
                action = default_action(LOCAL_PLACE)  # A script cannot foresee what a link does.
                state.work.progress[view.point.subtask].fell_back = True
            if action.place != CLOSED:
                continue
            if spec.callback:
                call_back(spec.callback)
                action = action_at(actions, row)
            else:
                playing[paused] = at
                paused += 1
                break
    return paused


@rule_on_demand(default_action(CLOSED))
def _follow_rule(spec: PolicySpec, episode: Episode, state: State, plan: Plan) -> Action:
    return follow_rule(spec, episode, state.seen, state.rv_view, plan)


@rule_on_demand(None)
def _observe(spec: PolicySpec, episode: Episode, state: State, out: Observations, row: int) -> None:
    rv = state.rv_view.point.rv
    if spec.layout == DCOM_CODE:
        look_further(episode, state, rv)
    observe(spec, episode, state.seen, state.rv_states[rv], state.rv_view, out, row)


def is_compiled() -> bool:
    return jit.is_compiled(_step)


def compile_policies() -> None:
    """Compile the parts of the simulator that only some policies and scenarios need."""
    batch = Batch(World(load_scenario({"slots": 1}), 0), [0])
    episode = episode_at(batch.episodes, 0)
    state = state_at(batch.states, 0)
    spec = state.policy_specs[0]
    jit.compile_for(_observe, spec, episode, state, batch.observations, 0)
    jit.compile_for(_follow_rule, spec, episode, state, shared_plan())
    jit.compile_for(fail_first_task, episode, state, 0)


def _with_episode(stacks: Any, at: int, others: Any, other_at: int) -> Any:
    """Return `Episodes` or `States` with a copy of another's episode in that position."""
    tables = []
    for name, own, other in zip(stacks._fields, stacks, others, strict=True):
        if name in _SHARED_TABLES:
            tables.append(own if own.size >= other.size else other)
        elif name in _SPARSE_TABLES:
            tables.append(with_rows(own, _SPARSE_TABLES[name], other.shape[1]))
        elif name == "networks" and not own.seen.size:
            tables.append(own)
        elif isinstance(own, tuple):
            tables.append(_with_episode(own, at, other, other_at))
        else:
            tables.append(with_row(own, at, other[other_at : other_at + 1]))
    return stacks._make(tables)


class Batch:
    """Episodes of one world. `playing` lists those that wait for a decision, which are its rows as `OpenDecisions`.

    Its outcomes have the radio's transfers only if it `logs_hops`.
    """

    def __init__(
        self, world: World, numbers: Sequence[int], seeds: Sequence[int] = (), *, logs_hops: bool = False
    ) -> None:
        self.world = world
        self.numbers = list(numbers)
        self.episodes = world.draw(numbers, seeds)
        top_x_speed_mps = world.fleet.top_x_speed_mps(self.episodes.vehicles)
        self.states = new_states(
            self.episodes, top_x_speed_mps, world.draw_networks(numbers, seeds), logs_hops=logs_hops
        )
        self.actions: Actions
        self.playing = np.arange(len(numbers))
        self.observations = new_observations(len(numbers))
        self._describers: dict[int, tuple[Describer, View]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the describers, which point into this batch's memory. A copy makes its own."""
        return vars(self) | {"_describers": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take the world's constants, which have the addresses of this process's rules."""
        vars(self).update(state)
        self.episodes = self.episodes._replace(constants=self.world.constants)

    @property
    def rvs(self) -> Indices:
        """The vehicles that have a task in any of the episodes."""
        return np.flatnonzero(self.episodes.vehicles["task_count"].any(axis=0))

    def assign(self, policy: Policy) -> None:
        ids = self.world.resolved.vehicle_ids
        self.states.policy_specs[:, self.rvs] = table_of(
            PolicySpec, [policy.spec(ids[row]) for row in self.rvs.tolist()]
        )

    def replace(self, at: int, other: "Batch", other_at: int) -> None:
        """Put in that position a copy of another batch's episode, of the same world, that has not begun."""
        places = self.states.views.places
        self.episodes = _with_episode(self.episodes, at, other.episodes, other_at)
        self.states = _with_episode(self.states, at, other.states, other_at)
        self.numbers[at] = other.numbers[other_at]
        self._describers.pop(at, None)
        if self.states.views.places is not places:  # It has more SVs than any before, so all views have moved.
            views = self.states.views
            self._describers = {own: (kept, view_at(views, own)) for own, (kept, _) in self._describers.items()}

    def start(self, policy: Policy) -> None:
        """Play on to the first decision of each episode that the policy must be asked for."""
        self.assign(policy)
        self.commit(default_actions(np.full(len(self.playing), CLOSED)))

    def commit(self, actions: Actions) -> None:
        """Carry out an action in each episode that is `playing`, and play on to the next decisions."""
        # The kernel does not look at its arguments' types again, so these must be as they always are.
        self.actions = cast(Actions, np.ascontiguousarray(actions))  # A policy that is called back writes here.
        self.playing = np.ascontiguousarray(self.playing, np.int64)
        paused = _step(self.episodes, self.states, self.playing, self.actions, shared_plan(), self.observations)
        self.playing = self.playing[:paused]

    def play(self, policy: Policy) -> list[Outcome]:
        self.start(policy)
        while len(self.playing):
            self.commit(policy.choose(self, np.arange(len(self.playing))))
        return self.outcomes()

    def vehicles(self, rows: Indices) -> list[str]:
        ids = self.world.resolved.vehicle_ids
        return [ids[row] for row in self.states.views.points["rv"][self.playing[rows]].tolist()]

    def describe(self, row: int) -> Decision:
        return self.describe_episode(self.playing.item(row))

    def describe_episode(self, at: int) -> Decision:
        """Return the open decision of the episode in that position."""
        describer, view = self._describers.get(at) or self.describer_and_view(at)
        return describer.describe(view)

    def describer_and_view(self, at: int) -> tuple[Describer, View]:
        """Return what describes the decisions of the episode in that position, and the view that they open in."""
        if at not in self._describers:
            world = self.world
            episode = episode_at(self.episodes, at)
            state = state_at(self.states, at)

            def task_names(task_row: int) -> tuple[str, list[str]]:
                task = record_at(Task, episode.tasks, task_row)
                return world.task_id(task), [world.subtask_id(task, one) for one in range(task.subtask_count)]

            describer = Describer(
                self.numbers[at],
                episode,
                state.seen,
                world.directory,
                task_names,
                world.class_names,
                world.attribute_names,
            )
            self._describers[at] = describer, state.rv_view
        return self._describers[at]

    def outcomes(self) -> list[Outcome]:
        return [self.outcome(at) for at in range(len(self.numbers))]

    def outcome(self, at: int) -> Outcome:
        hops = self.states.hops[at][: self.states.cursors["hop_count"].item(at)]
        return Outcome.of(self.world, self.numbers[at], episode_at(self.episodes, at), self.states.progress[at], hops)
