"""Episodes side by side, each of which waits for the agent or is over."""

from collections.abc import Callable, Sequence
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
from offramp.simulator.drawn import Drawn
from offramp.simulator.ledger import Attempt, Ledger, pay
from offramp.simulator.seats import Seats
from offramp.summary import Totals


class Earnings(NamedTuple):
    """The attempts that came back in a step, the reward of each, and each seat's sum and failed tasks."""

    attempts: Table[Attempt]
    rewards: NDArray[np.float64]
    seat_rewards: NDArray[np.float64]
    seat_failures: Indices


class OpenDecision(NamedTuple):
    """A decision, and the place that each action stands for. A closed action has None."""

    decision: Decision
    places: tuple[Place | None, ...]


class Pool:
    """Each environment has a seat, which is its row in the agent's inputs.

    An episode is over as it begins if all the agent's tasks fail before it has a decision to make.
    """

    def __init__(self, config: EnvConfig, episodes: Sequence[tuple[Drawn, int]]) -> None:
        self.seats = Seats([drawn for drawn, _ in episodes], [position for _, position in episodes])
        self._config = config
        self._ledger = Ledger(self.seats, across_episodes=False)
        self._places = np.full((len(episodes), config.actions), CLOSED)

    @property
    def own_rvs(self) -> Indices:
        """By seat, the one RV that the agent decides for, if there are `others`."""
        return self._ledger.own_rvs

    @property
    def deciding(self) -> Indices:
        """By seat, the RV that decides now. Where the episode is over, NOBODY."""
        return self.seats.table["rv"]

    def under_way(self) -> Indices:
        """Return the seats whose episodes wait for the agent."""
        seats: Indices = (self.deciding != NOBODY).nonzero()[0]
        return seats

    def cut_short(self, seats: Indices) -> None:
        """End episodes that are under way."""
        self.deciding[seats] = NOBODY
        self._ledger.abandon(seats)

    def put(self, seat: int, drawn: Drawn, position: int) -> None:
        """Give a seat whose episode is over to one that has not begun."""
        self.seats.put(seat, drawn, position)
        self._ledger.clear(seat)

    def begin(self, seats: Indices, inputs: Inputs) -> None:
        """Play new episodes, each of which has a task, up to the agent's first decisions."""
        for seat in seats.tolist():
            self._assign_policies(seat)
        self._ledger.begin(self._play(seats, default_actions(np.full(len(seats), CLOSED)), inputs))

    def _assign_policies(self, seat: int) -> None:
        """Give every RV to the agent. With `others`, it keeps one, which changes from episode to episode."""
        drawn, position = self.seats.episode_in(seat)
        specs = drawn.states.policy_specs[position]
        agent_spec = table_of(PolicySpec, [self._config.observer.spec])
        specs[:] = agent_spec
        if others := self._config.others:
            ids = drawn.world.resolved.vehicle_ids
            rvs = drawn.rvs_in(position)
            self.own_rvs[seat] = rvs[drawn.numbers[position] % len(rvs)]
            specs[rvs] = table_of(PolicySpec, [others.spec(ids[row]) for row in rvs])
            specs[self.own_rvs[seat]] = agent_spec[0]

    def step(self, seats: Indices, actions: Indices, shares: Shares, inputs: Inputs) -> Earnings:
        """Carry out open actions, and write the next decisions into `inputs`."""
        chosen = actions_in_shares(self._places[seats, actions], shares)
        return self._earnings_of(self._ledger.settle(seats, self._play(seats, chosen, inputs)))

    def _earnings_of(self, attempts: Table[Attempt]) -> Earnings:
        rewards = np.zeros(len(attempts))
        seat_rewards = np.zeros(len(self._places))
        seat_failures = np.zeros(len(self._places), np.int64)
        earnings = Earnings(attempts, rewards, seat_rewards, seat_failures)
        if function := self._config.reward_function:
            self._pay_by(function, earnings)
        elif len(attempts):
            pay(self.seats.stacks, self._config.reward_code, attempts, rewards, seat_rewards, seat_failures)
        return earnings

    def write_overviews(self, seats: Indices, out: NDArray[np.float32]) -> None:
        write_overviews(self.seats.stacks, self.seats.table, seats, out)

    def decision(self, seat: int) -> OpenDecision:
        """Return the decision that a seat waits for, as a user's function would see it."""
        decision = self.seats.describe_seat(seat)
        places = self._places[seat].tolist()
        return OpenDecision(decision, tuple(None if at == CLOSED else decision.places[at] for at in places))

    def summary(self, seat: int) -> dict[str, Any]:
        """Return the summary of an episode that has ended, over the whole fleet."""
        totals = Totals()
        drawn, position = self.seats.episode_in(seat)
        outcome = drawn.outcome(position)
        outcome.check_ended("these actions")
        totals.add(outcome)
        return totals.summary()

    def _play(self, seats: Indices, actions: Actions, inputs: Inputs) -> Indices:
        """Play on to the agent's next decisions, and return the seats that have one."""
        self.seats.playing = seats.copy()
        self.seats.commit(actions)
        if self._config.others:
            return self._play_others(self._config.others, inputs)
        self._show(slice(len(self.seats.playing)), inputs)
        return self.seats.playing

    def _play_others(self, others: Policy, inputs: Inputs) -> Indices:
        """Make their decisions until each episode is over or waits for the agent. Return the seats that wait."""
        seats = self.seats
        waiting = []
        while not (is_own := self.deciding[seats.playing] == self.own_rvs[seats.playing]).all():
            waiting.append(seats.playing[is_own])
            if len(waiting[-1]):
                self._show(is_own.nonzero()[0], inputs)
            rows = (~is_own).nonzero()[0]
            actions = self._ask_apart(rows) if self._config.are_others_apart else others.choose(seats, rows)
            seats.playing = seats.playing[rows]
            seats.commit(actions)
        self._show(slice(len(seats.playing)), inputs)
        return np.concatenate([*waiting, seats.playing]) if waiting else seats.playing

    def _ask_apart(self, rows: Indices) -> Actions:
        """Return the action of each row's environment's own `others`."""
        actions = new_table(Action, len(rows))
        for at, env in enumerate(self.seats.playing[rows].tolist()):
            actions[at : at + 1] = self._config.others_of(env).choose(self.seats, rows[at : at + 1])
        return actions

    def _show(self, rows: Indices | slice, inputs: Inputs) -> None:
        self._places[self.seats.playing[rows]] = self._config.observer.write(self.seats, rows, inputs)

    def _pay_by(self, function: Callable[[Result], float], earnings: Earnings) -> None:
        for row, attempt in enumerate(records_of(Attempt, earnings.attempts)):
            if attempt.is_first:
                earnings.rewards[row] = float(function(self._result(attempt)))
                earnings.seat_rewards[attempt.episode] += earnings.rewards[row]
                earnings.seat_failures[attempt.episode] += attempt.ends_task and attempt.failure != NO_FAILURE

    def _result(self, attempt: Attempt) -> Result:
        drawn, position = self.seats.episode_in(attempt.episode)
        world = drawn.world
        task = record_at(Task, drawn.episodes.tasks[position], attempt.task)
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
            "attributes": _attributes_of(drawn, position, attempt.task),
        }
        return Result(**in_words, **{name: getattr(attempt, name) for name in Result.__slots__ if name not in in_words})


def _attributes_of(drawn: Drawn, position: int, task: int) -> Attributes:
    names = tuple(drawn.world.attribute_names)
    if not names:
        return NO_ATTRIBUTES
    episode = episode_at(drawn.episodes, position)
    return attributes_of(names, episode.attributes[attributes_row(episode, task)].tolist())
