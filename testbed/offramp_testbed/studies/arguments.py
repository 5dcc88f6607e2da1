"""Checks of the arguments that several studies take."""

import contextlib
import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from offramp.defaults import MAX_SEED
from offramp.errors import InputError
from offramp.files import claim_folder
from offramp.policies import PolicySource
from offramp.runs.folder import RunFolder
from offramp_testbed.play.policies import Checkpoints, as_list

MAX_EPISODES = 100_000
MAX_POLICIES = 50
MAX_CHECKPOINTS = 200

Policies = PolicySource | Iterable[PolicySource] | Mapping[str, Checkpoints]
"""One policy, several, or several by their labels. A label with a list is a method, with a checkpoint for each seed."""


def check_episodes_and_seed(episodes: int, seed: int) -> tuple[int, int]:
    """Check both, and return them as Python's own numbers, since JSON does not take NumPy's."""
    with contextlib.suppress(TypeError):
        if episodes >= 1 and 0 <= seed <= MAX_SEED:
            return operator.index(episodes), operator.index(seed)
    raise InputError(f"`episodes` must be at least 1, and `seed` between 0 and {MAX_SEED}, both as whole numbers")


def checked_sources(policies: Policies, episodes: int) -> list[PolicySource] | dict[str, list[PolicySource]]:
    """Return the policies as a list or by their labels. Raise InputError if they or the episodes are too many."""
    sources: list[PolicySource] | dict[str, list[PolicySource]]
    if isinstance(policies, Mapping):
        sources = {name: as_list(own) for name, own in policies.items()}
        if sum(map(len, sources.values())) > MAX_CHECKPOINTS:
            raise InputError(f"a comparison has at most {MAX_POLICIES} policies, with {MAX_CHECKPOINTS} seeds in all")
    else:
        sources = as_list(policies)
    if episodes > MAX_EPISODES or len(sources) > MAX_POLICIES:
        raise InputError(f"a comparison has at most {MAX_EPISODES:,} episodes and {MAX_POLICIES} policies")
    return sources


def claim_run_folder(out: str | os.PathLike[str] | None) -> RunFolder | None:
    """Return the run folder for `out`, which must be new or empty, or None if there is to be none."""
    if out is None:
        return None
    claim_folder(Path(out))
    return RunFolder(Path(out))
