"""What a result earns a learner. A reward takes a `simulator.ledger.Attempt`, or, uncompiled, a table of them.

A result's `delay_s` runs from its subtask's first decision, and its `energy_j` is that of all attempts. Rewards are
linear in those. What a task costs beyond that, such as a miss penalty, is the `extra_cost` of its last result.

A subtask that its task's `failure` cut short counts as back at that time, or at the deadline if that is later.
"""

from typing import Any

import numpy as np

from offramp.model.cost import weighted_cost
from offramp.model.episode import Constants
from offramp.model.failures import NO_FAILURE
from offramp.model.jit import rule

REWARDS = ("cost", "paper")
"""What an environment's `reward` may be, besides a function. `reward_of` takes its position."""
_PAPER = REWARDS.index("paper")

_TYPICAL_SUBTASK_COST = 0.1


@rule
def reward_of(code: int, constants: Constants, results: Any) -> Any:
    """Return the reward that has that position in REWARDS."""
    if code == _PAPER:
        return paper_reward(constants, results)
    return task_cost_reward(constants, results)


@rule
def paid_until_s(failure: Any, finish_s: Any, due_s: Any) -> Any:
    """Return when a subtask counts as back. Failing early must not look quick."""
    return np.maximum(finish_s, due_s * (failure != NO_FAILURE))


@rule
def paper_reward(constants: Constants, results: Any) -> Any:
    """Return the weighted shares of the local delay and energy that were saved (eq. 31).

    A subtask that failed has saved nothing, so all that it took is a loss.
    """
    failed = results["failure"] != NO_FAILURE
    delay_s = results["delay_s"] + failed * results["local_delay_s"]
    energy_j = results["energy_j"] + failed * results["local_energy_j"]
    delay_share = _share_saved(results["local_delay_s"], delay_s)
    energy_share = _share_saved(results["local_energy_j"], energy_j)
    return weighted_cost(constants, delay_share, energy_share)


@rule
def task_cost_reward(constants: Constants, results: Any) -> Any:
    """Return the environments' `cost` reward: minus the result's part of its task's cost."""
    return -weighted_cost(constants, results["added_delay_s"], results["energy_j"]) - results["extra_cost"]


def saved_cost_reward(constants: Constants, results: Any) -> Any:
    """Return the trainer's `cost` reward: what local computing would have cost, less what this decision did."""
    delay_s = results["finish_s"] - results["decided_s"]
    energy_j = results["energy_j"] - results["spent_j"]
    saved = weighted_cost(constants, results["local_delay_s"] - delay_s, results["local_energy_j"] - energy_j)
    return (saved - results["extra_cost"]) / _TYPICAL_SUBTASK_COST


@rule
def _share_saved(local: Any, real: Any) -> Any:
    """Return the share of `local` that was saved, or zero where there was nothing to save."""
    return (local > 0) * (local - real) / (local + (local <= 0))
