"""Plays an episode with its policy called from inside the kernel, whose stop and start cost more than a decision."""

import contextlib
import dataclasses

import numpy as np

from offramp.episodes import World
from offramp.model.deciding import PolicySpec
from offramp.model.episode import NOBODY
from offramp.policies.function import FunctionPolicy
from offramp.policies.policy import Indices, OpenDecisions, Policy
from offramp.results import Outcome
from offramp.simulator.batch import Batch


class _CalledBack(Policy):
    """The policy, with `PolicySpec` that have the kernel call it wherever it reads the decision itself."""

    def __init__(self, policy: Policy, batch: Batch, stack: contextlib.ExitStack) -> None:
        only_row, is_running = np.arange(1), False

        def ask_policy() -> int:
            return int(policy.choose(batch, only_row)[0])

        def ask_function() -> int:
            nonlocal is_running
            assert isinstance(policy, FunctionPolicy)
            if not is_running:  # No sooner, or loading the kernel would count among the files that it reads.
                is_running = True
                stack.enter_context(policy.running())
            return policy.choose_one(batch.describe(0))

        self._policy, self._ask = policy, ask_function if isinstance(policy, FunctionPolicy) else ask_policy

    def spec(self, vehicle: str) -> PolicySpec:
        spec = self._policy.spec(vehicle)
        return dataclasses.replace(spec, callback=id(self._ask)) if spec.layout == NOBODY else spec

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Indices:
        return self._policy.choose(decisions, rows)


def play_with_callbacks(world: World, policy: Policy, number: int) -> Outcome:
    batch = Batch(world, [number])
    with contextlib.ExitStack() as stack:
        return batch.play(_CalledBack(policy, batch, stack))[0]
