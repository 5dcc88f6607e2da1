"""The episodes that environments play next. They are drawn ahead, since many at once cost far less each."""

import secrets
from collections.abc import Sequence

import numpy as np

from offramp.defaults import MAX_SEED
from offramp.env.config import MOST_EMPTY_EPISODES, EnvConfig
from offramp.episodes import World
from offramp.errors import InputError
from offramp.simulator.drawn import Drawn
from offramp.summary import no_task_error

_MOST_DRAWN_AT_ONCE = 32  # Their memory is free only when all of them have ended.


class EpisodeQueue:
    """Each environment's seed, and the number of its next episode."""

    def __init__(self, config: EnvConfig, count: int) -> None:
        self._config = config
        self._seeds = [secrets.randbelow(MAX_SEED) for _ in range(count)]
        self._numbers = [0] * count
        self._drawn: dict[int, tuple[Drawn, int]] = {}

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

    def take(self, env: int) -> tuple[Drawn, int]:
        """Return an environment's next episode with a task: what it was drawn with, and its position there."""
        for _ in range(MOST_EMPTY_EPISODES):
            if env not in self._drawn:
                self._draw_near(env)
            drawn, position = self._drawn.pop(env)
            self._numbers[env] += 1
            if drawn.rvs_in(position):
                return drawn, position
        raise no_task_error()

    def _draw_near(self, env: int) -> None:
        """Draw the next episode of an environment, and of those in its block that have none waiting."""
        # A family lists no worlds. Each of its episodes has a scenario of its own, so none can be drawn together.
        block_size = _MOST_DRAWN_AT_ONCE * len(self._config.worlds) or 1
        first = env - env % block_size
        block = range(first, min(first + block_size, len(self._seeds)))
        by_world: dict[World, list[int]] = {}
        for other in block:
            if other not in self._drawn:
                world = self._config.world_of(self._seeds[other], self._numbers[other])
                by_world.setdefault(world, []).append(other)
        for world, envs in by_world.items():
            drawn = Drawn(world, [self._numbers[one] for one in envs], [self._seeds[one] for one in envs])
            self._drawn |= {one: (drawn, position) for position, one in enumerate(envs)}
