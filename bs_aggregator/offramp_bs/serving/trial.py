"""Tries a network out before a fleet gets it.

There is no scenario to play, so it decides on made-up observations.
"""

import time

import numpy as np

from offramp.errors import InputError
from offramp_bs.trial_process import load_file, run_as_child, try_in_child

LIMIT_S = 60

_DECISIONS = 100
_SLOWEST_DECISION_S = 0.02  # A vehicle does nothing else while it decides.


async def try_out(name: str, model: bytes) -> None:
    """Raise InputError with what is wrong with the model as a policy, if anything is."""
    too_slow = f"did not load and make {_DECISIONS} decisions in {LIMIT_S} s"
    await try_in_child(__name__, name, model, too_slow=too_slow)


def _decide(name: str, file: str) -> None:
    policy = load_file(name, file)
    random = np.random.default_rng(0)
    inputs = policy.layout.zeros(1)
    start_s = time.process_time()
    for _ in range(_DECISIONS):
        for values in inputs.values():
            values[:] = random.random(values.shape)
        inputs["mask"][:] = inputs["mask"].round()
        inputs["mask"][0, random.integers(policy.layout.actions)] = 1.0  # Some place is always open.
        policy.choose_one(inputs)
        if time.process_time() - start_s > _DECISIONS * _SLOWEST_DECISION_S:
            raise InputError(
                f"{name} takes over {_SLOWEST_DECISION_S * 1000:.0f} ms a decision, and would stall requests"
            )


if __name__ == "__main__":
    run_as_child(_decide, LIMIT_S)
