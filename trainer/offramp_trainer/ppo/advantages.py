"""Each decision's reward and advantage, where many RVs decide in one environment and results come back late.

A transition runs from an RV's decision to its next. Its reward is what the RV was paid meanwhile, and a share of what
was paid for the subtasks that others placed near the same RSU. A return ends where the RV goes on to its next task,
since what follows is mostly noise. So it needs no discount, which would let an RV shift its neighbours' rewards by
being slow.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.env import Payments
from offramp_trainer.settings import PpoSettings

Indices = NDArray[np.int64]
Values = NDArray[np.float64]


class Timeline(NamedTuple):
    """Who decided, and who was paid, in a rollout.

    `rvs`, `rsus` and `ended` are [steps, environments], and `payments` has an item for each step.
    """

    rvs: Indices
    rsus: Indices
    ended: NDArray[np.bool_]
    payments: list[Payments]


class Transitions(NamedTuple):
    """The transition that begins at each decision, as [steps, environments].

    `until` is the step of the RV's next decision, or the number of steps if none follows. A transition `is_whole`
    unless the rollout's end cut it short, and `ends_task` if the RV finished one in it.
    """

    rewards: Values
    until: Indices
    is_whole: NDArray[np.bool_]
    ends_task: NDArray[np.bool_]


def transitions_of(timeline: Timeline, neighbours_share: float) -> Transitions:
    """Return the transition that begins at each of a rollout's decisions."""
    ended = timeline.ended
    num_steps, num_envs = ended.shape
    steps = np.arange(num_steps)[:, None]
    endings_before = ended.cumsum(axis=0) - ended
    episodes = endings_before * num_envs + np.arange(num_envs)

    paid = Payments(*map(np.concatenate, zip(*timeline.payments, strict=True)))
    paid_steps = np.arange(num_steps).repeat([len(payments.env) for payments in timeline.payments])
    rewards = paid.reward
    if len(rewards):
        # Every subtask is paid for once whatever is chosen, so a subtask's mean is only noise, and large.
        rewards = (rewards - paid.subtasks * (rewards.sum() / paid.subtasks.sum())) / (rewards.std() or 1.0)

    def track_start(episode: Indices, member: Indices) -> Indices:
        """Return where a member's steps in an episode begin, if those of all members and episodes lie end to end."""
        return np.asarray((member * (episodes.max() + 1) + episode) * (num_steps + 1))

    starts = track_start(episodes, timeline.rvs)
    decisions = np.append(np.sort(starts + steps, axis=None), starts.max() + num_steps)
    next_decisions = decisions[decisions.searchsorted(starts + steps) + 1]
    until = np.minimum(next_decisions - starts, num_steps)

    def sum_meanwhile(amounts: NDArray[Any], deciders: Indices, payees: Indices) -> Values:
        """Return, for each transition, the sum of the amounts whose payee is its decider, and that fall within it."""
        positions = track_start(episodes[paid_steps, paid.env], payees) + paid_steps
        order = positions.argsort(kind="stable")
        positions = positions[order]
        running_sums = np.append(0.0, amounts[order].cumsum())
        own_starts = track_start(episodes, deciders)
        sums_before = running_sums[positions.searchsorted(own_starts + steps)]
        sums_after = running_sums[positions.searchsorted(own_starts + until)]
        return np.asarray(sums_after - sums_before)

    own_rewards = sum_meanwhile(rewards, timeline.rvs, paid.rv)
    nearby_rewards = sum_meanwhile(rewards, timeline.rsus, paid.rsu)
    episode_ends = endings_before < ended.sum(axis=0)
    return Transitions(
        rewards=own_rewards + neighbours_share * (nearby_rewards - own_rewards),
        until=until,
        is_whole=(until < num_steps) | episode_ends,
        ends_task=sum_meanwhile(paid.ends_task, timeline.rvs, paid.rv) > 0,
    )


def estimate_advantages(transitions: Transitions, values: Values, settings: PpoSettings) -> Values:
    """Return generalised advantage estimates along each RV's own decisions, or 0 for a transition that is not whole."""
    num_steps, num_envs = values.shape
    envs = np.arange(num_envs)
    # An extra row of zeros stands for the decision that follows an RV's last.
    next_values = np.vstack([values, np.zeros(num_envs)])[transitions.until, envs]
    discounts = settings.discount * ~transitions.ends_task
    td_errors = transitions.rewards + discounts * next_values - values

    advantages = np.zeros((num_steps + 1, num_envs))
    for step in reversed(range(num_steps)):
        next_advantages = advantages[transitions.until[step], envs]
        later = discounts[step] * settings.gae_lambda * next_advantages
        advantages[step] = transitions.is_whole[step] * (td_errors[step] + later)
    return advantages[:-1]
