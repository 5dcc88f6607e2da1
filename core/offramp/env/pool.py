"""Episodes of one scenario, side by side, each of which waits for the agent or has left its seat free."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.env.config import EnvConfig, Result
from offramp.env.overview import write_overviews
from offramp.episodes.batch import episode_at
from offramp.model.action import CLOSED, Action, Actions, default_actions
from offramp.model.deciding import PolicySpec
from offramp.model.episode import NOBODY, Task
from offramp.model.failures import FAILURES, NO_FAILURE
from offramp.model.kinds import KINDS
from offramp.model.nodes import attributes_row
from offramp.model.observation import Inputs
from offramp.model.tables import Table, new_table, record_at, records_of, table_of
from offramp.policies.attributes import NO_ATTRIBUTES, Attributes, attributes_of
from offramp.policies.decision import Decision, Place
from offramp.policies.policy import Indices, Policy
from offramp.policies.shares import Shares, actions_in_shares
from offramp.simulator.batch import Batch
from offramp.simulator.ledger import Attempt, Ledger, pay
from offramp.summary import Totals


class Earnings(NamedTuple):
    """The attempts that came back in a step, the reward of each, and each seat's sum and failed tasks."""

    back: Table[Attempt]
    rewards: NDArray[np.float64]
    sums: NDArray[np.float64]
    failed: Indices


class OpenDecision(NamedTuple):
    """A decision, and the place that each action stands for. A closed action has None."""

    decision: Decision
    places: tuple[Place | None, ...]


class Pool:
    """A seat is a position in the batch. `owners` has its environment, which is its row in the agent's inputs.

    An episode is over as it begins if all the agent's tasks fail before it has a decision to make.
    """

    def __init__(self, config: EnvConfig, batch: Batch) -> None:
        self.batch = batch
        self._config = config
        self._ledger = Ledger(batch, across_episodes=False)
        self.owners = np.full(len(batch.numbers), NOBODY)
        self._places = np.full((len(batch.numbers), config.actions), CLOSED)

    @property
    def own_rvs(self) -> Indices:
        """By seat, the one RV that the agent decides for, if there are `others`."""
        return self._ledger.own_rvs

    @property
    def deciding(self) -> Indices:
        """By seat, the RV that decides now. Where the episode is over, NOBODY."""
        return self.batch.states.views.points["rv"]

    def vacate(self) -> None:
        """Drop every episode. The memory stays, since new memory is slow at its first use."""
        self.owners[:] = NOBODY
        self._ledger = Ledger(self.batch, across_episodes=False)

    def cut_short(self, envs: Indices) -> None:
        """Free the seats that those environments have here, whose episodes are under way."""
        seats = np.isin(self.owners, envs).nonzero()[0]
        if len(seats):
            self.owners[seats] = NOBODY
            self._ledger.abandon(seats)

    def seat(self, env: int, seat: int, other: Batch, position: int) -> None:
        """Give a free seat to an environment, with a copy of an episode that has not begun."""
        self.owners[seat] = env
        self.batch.replace(seat, other, position)
        self._ledger.clear(seat)

    def begin(self, seats: Indices, inputs: Inputs) -> None:
        """Play new episodes, each of which has a task, up to the agent's first decisions."""
        batch = self.batch
        others = self._config.others
        ids = self.batch.world.resolved.vehicle_ids
        policy_specs = batch.states.policy_specs
        policy_specs[seats] = own = table_of(PolicySpec, [self._config.observer.spec])
        if others:
            has_tasks = batch.episodes.vehicles["task_count"][seats] > 0
            rvs = np.flatnonzero(has_tasks.any(axis=0))
            policy_specs[seats[:, None], rvs] = table_of(PolicySpec, [others.spec(ids[row]) for row in rvs.tolist()])
            for seat, rvs in zip(seats.tolist(), map(np.flatnonzero, has_tasks), strict=True):
                self.own_rvs[seat] = rvs[batch.numbers[seat] % len(rvs)]
            policy_specs[seats, self.own_rvs[seats]] = own
        self._ledger.begin(self._play(seats, default_actions(np.full(len(seats), CLOSED)), inputs))
        batch.states.has_results[seats[self.deciding[seats] == NOBODY]] = False

    def step(self, seats: Indices, actions: Indices, shares: Shares, inputs: Inputs) -> Earnings:
        """Carry out open actions, and write the next decisions into `inputs`."""
        chosen = actions_in_shares(self._places[seats, actions], shares)
        return self._earnings_of(self._ledger.settle(self._play(seats, chosen, inputs)))

    def _earnings_of(self, back: Table[Attempt]) -> Earnings:
        rewards = np.zeros(len(back))
        sums = np.zeros(len(self.owners))
        failed = np.zeros(len(self.owners), np.int64)
        earnings = Earnings(back, rewards, sums, failed)
        if function := self._config.reward_function:
            self._pay_by(function, earnings)
        elif len(back):
            pay(self.batch.episodes.constants, self._config.reward_code, back, rewards, sums, failed)
        return earnings

    def write_overviews(self, out: NDArray[np.float32]) -> None:
        write_overviews(self.batch.episodes, self.batch.states, self.owners, out)

    def decision(self, seat: int) -> OpenDecision:
        """Return the decision that a seat waits for, as a user's function would see it."""
        decision = self.batch.describe_episode(seat)
        places = self._places[seat].tolist()
        return OpenDecision(decision, tuple(None if at == CLOSED else decision.places[at] for at in places))

    def summary(self, seat: int) -> dict[str, Any]:
        """Return the summary of an episode that has ended, over the whole fleet."""
        totals = Totals()
        outcome = self.batch.outcome(seat)
        outcome.check_ended("these actions")
        totals.add(outcome)
        return totals.summary()

    def _play(self, seats: Indices, actions: Actions, inputs: Inputs) -> Indices:
        """Play on to the agent's next decisions, and return the seats that have one."""
        batch = self.batch
        batch.playing = seats.copy()
        batch.commit(actions)
        if self._config.others:
            return self._play_others(self._config.others, inputs)
        self._show(slice(len(batch.playing)), inputs)
        return batch.playing

    def _play_others(self, others: Policy, inputs: Inputs) -> Indices:
        """Make their decisions until each episode is over or waits for the agent. Return the seats that wait."""
        batch = self.batch
        waiting = []
        while not (is_own := self.deciding[batch.playing] == self.own_rvs[batch.playing]).all():
            waiting.append(batch.playing[is_own])
            if len(waiting[-1]):
                self._show(is_own.nonzero()[0], inputs)
            rows = (~is_own).nonzero()[0]
            actions = self._ask_apart(rows) if self._config.are_others_apart else others.choose(batch, rows)
            batch.playing = batch.playing[rows]
            batch.commit(actions)
        self._show(slice(len(batch.playing)), inputs)
        return np.concatenate([*waiting, batch.playing]) if waiting else batch.playing

    def _ask_apart(self, rows: Indices) -> Actions:
        """Return the action of each row's environment's own `others`."""
        actions = new_table(Action, len(rows))
        for at, env in enumerate(self.owners[self.batch.playing[rows]].tolist()):
            actions[at : at + 1] = self._config.others_of(env).choose(self.batch, rows[at : at + 1])
        return actions

    def _show(self, rows: Indices | slice, inputs: Inputs) -> None:
        seats = self.batch.playing[rows]
        self._places[seats] = self._config.observer.write(self.batch, rows, inputs, self.owners[seats])

    def _pay_by(self, function: Callable[[Result], float], earnings: Earnings) -> None:
        for row, attempt in enumerate(records_of(Attempt, earnings.back)):
            if attempt.is_first:
                earnings.rewards[row] = float(function(self._result(attempt)))
                earnings.sums[attempt.episode] += earnings.rewards[row]
                earnings.failed[attempt.episode] += attempt.ends_task and attempt.failure != NO_FAILURE

    def _result(self, attempt: Attempt) -> Result:
        world = self.batch.world
        task = record_at(Task, self.batch.episodes.tasks[attempt.episode], attempt.task)
        in_words: dict[str, Any] = {
            "vehicle": world.resolved.vehicle_ids[attempt.vehicle],
            "task": world.task_id(task),
            "subtask": world.subtask_id(task, attempt.subtask - task.first_subtask),
            "kind": "" if attempt.kind == NOBODY else KINDS[attempt.kind].name,
            "failure": FAILURES[attempt.failure],
            "delay_weight": world.plain_constants.delay_weight,
            "deadline_s": task.deadline_s,
            "elapsed_s": attempt.finish_s - task.release_s,
            "priority": task.priority,
            "class_name": None if task.task_class == NOBODY else world.class_names[task.task_class],
            "attributes": self._attributes_of(attempt),
        }
        return Result(**in_words, **{name: getattr(attempt, name) for name in Result.__slots__ if name not in in_words})

    def _attributes_of(self, attempt: Attempt) -> Attributes:
        """Return the attributes of the attempt's task."""
        names = tuple(self.batch.world.attribute_names)
        if not names:
            return NO_ATTRIBUTES
        episode = episode_at(self.batch.episodes, attempt.episode)
        return attributes_of(names, episode.attributes[attributes_row(episode, attempt.task)].tolist())
