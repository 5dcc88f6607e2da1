"""Plays an episode with its policy called from inside the kernel, whose stop and start cost more than a decision."""

import contextlib
import dataclasses

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model.action import Actions
from offramp.model.deciding import PolicySpec
from offramp.model.episode import NOBODY
from offramp.policies.policy import Indices, OpenDecisions, Policy
from offramp.results import Outcome
from offramp.simulator.batch import Batch
from offramp.simulator.rounds import InRounds


class _CalledBack(Policy):
    """The policy, with a `PolicySpec` that has the kernel call it wherever it reads the decision itself."""

    def __init__(self, policy: Policy, batch: Batch, stack: contextlib.ExitStack) -> None:
        choose_first_row = policy.first_row_chooser(batch)
        is_running = False

        def write_action() -> None:
            nonlocal is_running
            if not is_running:  # No sooner, or loading the kernel would count among the files that it reads.
                is_running = True
                stack.enter_context(policy.running())
            batch.actions[0] = choose_first_row()

        self._policy = policy
        self._write_action = write_action

    def spec(self, vehicle: str) -> PolicySpec:
        spec = self._policy.spec(vehicle)
        if spec.layout != NOBODY:
            return spec
        return dataclasses.replace(spec, callback=id(self._write_action))

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Actions:
        return self._policy.choose(decisions, rows)


def play_with_callbacks(world: World, policy: Policy, number: int) -> Outcome:
    """Play the episode of that number, and return its outcome. A joint policy is asked in rounds."""
    batch = Batch(world, [number], logs_hops=True)
    if policy.is_joint and world.has_network:
        raise InputError(
            f"the joint policy `{policy.name}` runs in the BS and pays for its messages, which over a `network` only "
            "the protocol engine plays; use `--engine protocol`, or `--set network=none`"
        )
    if policy.is_joint:
        world.resolved.check_joint_policy(policy.name)
        policy = InRounds(policy, batch)
    with contextlib.ExitStack() as stack:
        return batch.play(_CalledBack(policy, batch, stack))[0]
