"""What a result earns a learner. A reward takes a `simulator.environment.Attempt`, or, uncompiled, a table of them.

A result's `delay_s` runs from its subtask's first decision, and its `energy_j` is that of all attempts.
"""

from typing import Any

from offramp.model.cost import cost
from offramp.model.episode import Constants
from offramp.model.jit import rule

REWARDS = ("cost", "paper")
"""What an environment's `reward` may be, besides a function. `reward_of` takes its position."""
_PAPER = REWARDS.index("paper")

_TYPICAL_SUBTASK_COST = 0.1


@rule
def reward_of(code: int, constants: Constants, results: Any) -> Any:
    if code == _PAPER:
        return paper_reward(constants, results)
    return task_cost_reward(constants, results)


@rule
def paper_reward(constants: Constants, results: Any) -> Any:
    """Eq. 31: the weighted shares of the local delay and energy that were saved."""
    delay_share = _share_saved(results["local_delay_s"], results["delay_s"])
    return cost(constants, delay_share, _share_saved(results["local_energy_j"], results["energy_j"]))


@rule
def task_cost_reward(constants: Constants, results: Any) -> Any:
    """The environments' `cost`: minus the result's part of its task's cost."""
    return -cost(constants, results["added_delay_s"], results["energy_j"]) - _penalty(constants, results)


def saved_cost_reward(constants: Constants, results: Any) -> Any:
    """The trainer's `cost`: what local computing would have cost, less what was spent since this decision."""
    delay_s, energy_j = results["finish_s"] - results["decided_s"], results["energy_j"] - results["spent_j"]
    saved = cost(constants, results["local_delay_s"] - delay_s, results["local_energy_j"] - energy_j)
    return (saved - _penalty(constants, results)) / _TYPICAL_SUBTASK_COST


@rule
def _share_saved(local: Any, real: Any) -> Any:
    """Zero where there was nothing to save."""
    return (local > 0) * (local - real) / (local + (local <= 0))


@rule
def _penalty(constants: Constants, results: Any) -> Any:
    return constants.miss_penalty * results["missed_deadline"]
