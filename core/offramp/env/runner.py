"""Plays one episode after another for the PettingZoo and Gymnasium environments, with RVs by their ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.env.config import EnvConfig
from offramp.env.episode_queue import MOST_EMPTY_EPISODES, EpisodeQueue, no_decision_error
from offramp.env.pool import OpenDecision, Pool
from offramp.errors import InputError
from offramp.model.episode import NOBODY
from offramp.model.observation import Inputs
from offramp.simulator.batch import Batch

_SEAT = np.arange(1)


class EpisodeRunner:
    """A pool with one seat. `deciding` is the id of the RV that must decide, or None if no episode is under way."""

    def __init__(self, config: EnvConfig) -> None:
        self.config = config
        self.deciding: str | None = None
        self._queue = EpisodeQueue(config, 1)
        self._inputs = config.layout.zeros(1)

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> None:
        """Begin episode 0 of the seed, or the one in the options, or the next that has a decision for the agent."""
        number = options.get("episode") if options else None
        self._queue.go_to([seed], [number])
        self.deciding = None
        batch = self._begin_next()
        self._vehicle_ids = batch.world.resolved.vehicle_ids
        rows = self.pool.own_rvs if self.config.others else batch.rvs
        self.vehicles = [self._vehicle_ids[row] for row in rows]
        self._note_who_decides()

    def _begin_next(self) -> Batch:
        for _ in range(MOST_EMPTY_EPISODES):
            batch, _ = self._queue.take(0)
            self.pool = Pool(self.config, batch)
            self.pool.owners[0] = 0
            self.pool.begin(_SEAT, self._inputs)
            if self.pool.deciding.item() != NOBODY:
                return batch
        raise no_decision_error()

    def decision(self) -> OpenDecision:
        if not self.deciding:
            raise InputError("no episode is under way; call reset()")
        return self.pool.decision(0)

    def inputs(self, vehicle: str | None) -> Inputs:
        """Return an RV's observation, which is all zeros unless it is `deciding`."""
        if vehicle and vehicle == self.deciding:
            return {name: rows[0].copy() for name, rows in self._inputs.items()}
        return self.config.layout.zeros()

    def open_actions(self) -> NDArray[np.bool_]:
        """Return which actions the deciding RV may take."""
        if not self.deciding:
            return np.zeros(self.config.actions, bool)
        is_open: NDArray[np.bool_] = self._inputs["mask"][0] > 0
        return is_open

    def step(self, action: int) -> list[tuple[str, float, bool]]:
        """Take the action, and play on to the next decision.

        For each result that came back, return its RV, its reward, and whether it ends a task that failed.
        """
        if not self.deciding:
            raise InputError("no episode is under way; call reset()")
        if not (0 <= action < self.config.actions and self._inputs["mask"][0, action]):
            now_s = self.pool.batch.states.cursors[0].now_s
            raise InputError(
                f"action {action} is not open to `{self.deciding}` at {now_s:.4f} s; choose by the action mask"
            )
        attempts, rewards, _, failed = self.pool.step(_SEAT, np.array([action], np.int64), self._inputs)
        self._note_who_decides()
        if not len(attempts):
            return []
        failures = (attempts["ends_task"] * attempts["failure"]).tolist() if failed.item() else [0] * len(attempts)
        results = zip(
            attempts["vehicle"].tolist(), rewards.tolist(), failures, attempts["is_first"].tolist(), strict=True
        )
        return [
            (self._vehicle_ids[row], reward, bool(failure)) for row, reward, failure, is_first in results if is_first
        ]

    def summary(self) -> dict[str, Any]:
        """Return the summary of the episode that has just ended."""
        return self.pool.summary(0)

    def _note_who_decides(self) -> None:
        row = self.pool.deciding.item()
        self.deciding = None if row == NOBODY else self._vehicle_ids[row]
