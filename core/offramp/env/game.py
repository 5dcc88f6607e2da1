"""A pool with one seat, as PettingZoo and Gymnasium need it: one episode after another, with RVs by their ids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.env.config import EnvConfig
from offramp.env.pool import Pool
from offramp.env.upcoming import Upcoming
from offramp.errors import InputError
from offramp.model.episode import NOBODY
from offramp.model.observation import Inputs

_SEAT = np.arange(1)


class Game:
    """`deciding` is the RV whose turn it is. It is None before the first episode and after each."""

    def __init__(self, config: EnvConfig) -> None:
        self.config, self._upcoming = config, Upcoming(config, 1)
        self.deciding: str | None = None
        self._inputs = config.layout.zeros(1)

    def reset(self, seed: int | None, options: dict[str, Any] | None) -> None:
        """Begin episode 0 of the seed, or the one in the options, or the next. Those with no task are passed over."""
        self._upcoming.go_to([seed], [(options or {}).get("episode")])
        batch, _ = self._upcoming.take(0)
        self.pool, self._ids = Pool(self.config, batch), batch.world.resolved.vehicle_ids
        self.pool.owners[0] = 0
        self.pool.begin(_SEAT, self._inputs)
        self.vehicles = [self._ids[row] for row in (self.pool.own_rvs if self.config.others else batch.rvs)]
        self._note_turn()

    def inputs(self, vehicle: str | None) -> Inputs:
        """All zeros but for the RV whose turn it is."""
        if vehicle and vehicle == self.deciding:
            return {name: rows[0].copy() for name, rows in self._inputs.items()}
        return self.config.layout.zeros()

    def open_actions(self) -> NDArray[np.bool_]:
        return self._inputs["mask"][0] > 0 if self.deciding else np.zeros(self.config.actions, bool)

    def act(self, action: int) -> list[tuple[str, float]]:
        """Play on to the next decision. Return the RV and the reward of each result that came back meanwhile."""
        if not (vehicle := self.deciding):
            raise InputError("no episode is under way; call reset()")
        if not (0 <= action < self.config.actions and self._inputs["mask"][0, action]):
            now_s = self.pool.batch.states.cursors[0].now_s
            raise InputError(f"action {action} is not open to `{vehicle}` at {now_s:.4f} s; choose by the action mask")
        back, rewards, _ = self.pool.step(_SEAT, np.array([action], np.int64), self._inputs)
        self._note_turn()
        if not len(back):
            return []
        paid = zip(back["vehicle"].tolist(), rewards.tolist(), back["is_first"].tolist(), strict=True)
        return [(self._ids[row], reward) for row, reward, is_first in paid if is_first]

    def summary(self) -> dict[str, Any]:
        return self.pool.summary(0)

    def _note_turn(self) -> None:
        self.deciding = None if (row := self.pool.deciding.item()) == NOBODY else self._ids[row]
