"""Plays one episode after another for the PettingZoo and Gymnasium environments, with RVs by their ids."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.env.config import MOST_EMPTY_EPISODES, EnvConfig, no_decision_error
from offramp.env.episode_queue import EpisodeQueue
from offramp.env.pool import Earnings, OpenDecision, Pool
from offramp.errors import InputError
from offramp.model import uncompiled
from offramp.model.episode import NOBODY
from offramp.policies.shares import Shares
from offramp.simulator.drawn import Drawn

_SEAT = np.arange(1)


class EpisodeRunner:
    """A pool with one seat. `deciding` is the id of the RV that must decide, or None if no episode is under way."""

    def __init__(self, config: EnvConfig, pool_class: type[Pool] = Pool) -> None:
        self.config = config
        self._pool_class = pool_class
        self.deciding: str | None = None
        self._queue = EpisodeQueue(config, 1)
        self._inputs = config.observer.zeros(1)
        self._job = uncompiled.Job(max((world.most_subtasks for world in config.worlds), default=math.inf))

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> None:
        """Begin episode 0 of the seed, or the one in the options, or the next that has a decision for the agent."""
        number = options.get("episode") if options else None
        self._queue.go_to([seed], [number])
        self.deciding = None
        with self._job:
            drawn = self._begin_next()
        self._vehicle_ids = drawn.world.resolved.vehicle_ids
        rows = self.pool.own_rvs if self.config.others else drawn.rvs_in(0)
        self.vehicles = [self._vehicle_ids[row] for row in rows]
        self._note_who_decides()

    def _begin_next(self) -> Drawn:
        for _ in range(MOST_EMPTY_EPISODES):
            drawn, position = self._queue.take(0)
            self.pool = self._pool_class(self.config, [(drawn, position)])
            self.pool.begin(_SEAT, self._inputs)
            if self.pool.deciding.item() != NOBODY:
                return drawn
        raise no_decision_error()

    def check_under_way(self) -> None:
        if not self.deciding:
            raise InputError("no episode is under way; call reset()")

    def decision(self) -> OpenDecision:
        self.check_under_way()
        return self.pool.decision(0)

    def observation(self, vehicle: str | None) -> Any:
        """Return an RV's observation, which is all zeros unless it is `deciding`."""
        observer = self.config.observer
        if vehicle and vehicle == self.deciding:
            return observer.observation({name: rows[0].copy() for name, rows in self._inputs.items()})
        return observer.observation(observer.zeros())

    def open_actions(self) -> NDArray[np.bool_]:
        """Return which actions the deciding RV may take."""
        if not self.deciding:
            return np.zeros(self.config.actions, bool)
        is_open: NDArray[np.bool_] = self._inputs["mask"][0] > 0
        return is_open

    def step(self, action: int, shares: Shares) -> list[tuple[str, float, bool]]:
        """Take the action, play on to the next decision, and return the `results` meanwhile."""
        self.check_under_way()
        if not (0 <= action < self.config.actions and self._inputs["mask"][0, action]):
            now_s = self.pool.seats.table[0].now_s
            raise InputError(
                f"action {action} is not open to `{self.deciding}` at {now_s:.4f} s; choose by the action mask"
            )
        with self._job:
            return self.results(self.pool.step(_SEAT, np.array([action], np.int64), shares, self._inputs))

    def results(self, earnings: Earnings) -> list[tuple[str, float, bool]]:
        """Note the end of a step. Return each result's RV, its reward, and whether it ends a task that failed."""
        attempts, rewards, _, seat_failures = earnings
        self._note_who_decides()
        if not len(attempts):
            return []
        failures = [0] * len(attempts)
        if seat_failures.item():  # Most steps have none, and do without the arithmetic.
            failures = (attempts["ends_task"] * attempts["failure"]).tolist()
        results = zip(
            attempts["vehicle"].tolist(), rewards.tolist(), failures, attempts["is_first"].tolist(), strict=True
        )
        return [
            (self._vehicle_ids[row], reward, bool(failure)) for row, reward, failure, is_first in results if is_first
        ]

    def summary(self) -> dict[str, Any]:
        """Return the summary of the episode that has just ended."""
        with self._job:
            return self.pool.summary(0)

    def _note_who_decides(self) -> None:
        row = self.pool.deciding.item()
        self.deciding = None if row == NOBODY else self._vehicle_ids[row]
