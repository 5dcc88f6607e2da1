"""Tries a policy out on a run's own episode, before it is rolled out."""

import os
from pathlib import Path

import numpy as np

from offramp.episodes import World
from offramp.policies import load_policy
from offramp.runs.folder import RunFolder
from offramp.simulator.batch import Batch
from offramp_bs.trial_process import load_file, run_as_child, try_in_child

LIMIT_S = 120

_DECISIONS = 300
_NICENESS = 5


async def try_out(folder: RunFolder, name: str, model: bytes, episode: int) -> None:
    """Let a policy make some of that episode's decisions, and raise InputError with what is wrong with it.

    Without a `model`, the name is a built-in one.
    """
    too_slow = f"did not load and make {_DECISIONS} decisions in {LIMIT_S} s"
    await try_in_child(__name__, name, model, str(folder.path), str(episode), too_slow=too_slow)


def _play(name: str, file: str, run: str, episode: str) -> None:
    policy = load_file(name, file) if file else load_policy(name)
    folder = RunFolder(Path(run))
    world = World(folder.resolved(), folder.manifest()["seed"])
    batch = Batch(world.without_network(), [int(episode)])  # Its code might have to be compiled first.
    batch.start(policy)
    for _ in range(_DECISIONS):
        if not len(batch.playing):
            return
        batch.commit(policy.choose(batch, np.arange(1)))


if __name__ == "__main__":
    os.nice(_NICENESS)
    run_as_child(_play, LIMIT_S)
