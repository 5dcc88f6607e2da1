"""The episodes that environments play next. They are drawn ahead, since many at once cost far less each."""

import secrets
from collections.abc import Sequence

import numpy as np

from offramp.defaults import MAX_SEED
from offramp.env.config import MOST_EMPTY_EPISODES, EnvConfig
from offramp.episodes import World
from offramp.errors import InputError
from offramp.simulator.batch import Batch
from offramp.summary import no_task_error


class EpisodeQueue:
    """Each environment's seed, and the number of its next episode."""

    def __init__(self, config: EnvConfig, count: int) -> None:
        self._config = config
        self._seeds = [secrets.randbelow(MAX_SEED) for _ in range(count)]
        self._numbers = [0] * count
        self._drawn: dict[int, tuple[Batch, int]] = {}

    def go_to(self, seeds: Sequence[int | None], numbers: Sequence[int | None]) -> None:
        """Set each environment's next episode.

        A seed without a number begins at episode 0. With neither, an environment goes on to its next.
        """
        for seed, number in zip(seeds, numbers, strict=True):
            if not isinstance(seed, int | np.integer | None):
                raise InputError(f"`seed` must be a whole number; got {seed!r:.80}")
            if number is not None and not (isinstance(number, int | np.integer) and 0 <= int(number) <= MAX_SEED):
                raise InputError(f"`episode` must be a whole number from 0 to {MAX_SEED}; got {number!r:.80}")
        for env, (seed, number) in enumerate(zip(seeds, numbers, strict=True)):
            if seed is not None:
                self._seeds[env] = int(seed) % (MAX_SEED + 1)
                self._numbers[env] = 0
            if number is not None:
                self._numbers[env] = int(number)
        self._drawn.clear()

    def take(self, env: int) -> tuple[Batch, int]:
        """Return the batch that holds an environment's next episode with a task, and its position there."""
        for _ in range(MOST_EMPTY_EPISODES):
            if env not in self._drawn:
                self._draw_missing()
            batch, position = self._drawn.pop(env)
            self._numbers[env] += 1
            if batch.episodes.vehicles["task_count"][position].any():
                return batch, position
        raise no_task_error()

    def _draw_missing(self) -> None:
        """Draw the next episode of each environment that has none waiting, in one batch for each world."""
        by_world: dict[World, list[int]] = {}
        for env, (seed, number) in enumerate(zip(self._seeds, self._numbers, strict=True)):
            if env not in self._drawn:
                by_world.setdefault(self._config.world_of(seed, number), []).append(env)
        for world, envs in by_world.items():
            batch = Batch(world, [self._numbers[env] for env in envs], [self._seeds[env] for env in envs])
            self._drawn |= {env: (batch, position) for position, env in enumerate(envs)}
