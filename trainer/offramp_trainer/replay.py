"""The replay buffer, sampled by the rank of the TD error (eq. 40 and 41)."""

import functools

import numpy as np
from numpy.typing import NDArray

from offramp.model.observation import DCOM

NONE = -1

Ids = NDArray[np.int64]


class Replay:
    """A ring of decisions, whose ids count up for ever.

    A decision is added when it is taken. It becomes a transition once its reward has come and the
    same RV's next decision is linked to it. An RV's last decision in an episode never does: the end
    is a time limit, so that state serves only to bootstrap from.
    """

    def __init__(self, size: int, shapes: dict[str, tuple[int, ...]] = DCOM.shapes) -> None:
        self.size = size
        self.added = 0
        self.states = {name: np.zeros((size, *shape), np.float32) for name, shape in shapes.items()}
        self.actions = np.zeros(size, np.int64)
        self.vehicles = np.zeros(size, np.int64)
        self.rewards = np.full(size, np.nan, np.float32)
        self.next_ids = np.full(size, NONE)
        self.errors = np.zeros(size, np.float32)

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        """Return all that it stores, by name. They are not copies."""
        own: dict[str, NDArray[np.generic]] = {
            "actions": self.actions,
            "vehicles": self.vehicles,
            "rewards": self.rewards,
            "next_ids": self.next_ids,
            "errors": self.errors,
        }
        return {**self.states, **own}

    def add(self, states: dict[str, NDArray[np.float32]], actions: Ids, vehicles: Ids) -> Ids:
        """Store new decisions over the oldest, and return their ids."""
        ids = self.added + np.arange(len(actions))
        self.added += len(actions)
        rows = ids % self.size
        for name, batch in states.items():
            self.states[name][rows] = batch
        self.actions[rows] = actions
        self.rewards[rows] = np.nan
        self.next_ids[rows] = NONE
        self.vehicles[rows] = vehicles
        self.errors[rows] = np.inf  # It ranks first until it has been learnt from.
        return ids

    def link(self, ids: Ids, next_ids: Ids) -> None:
        """Note each decision's successor, unless the decision has been overwritten."""
        kept = self._kept(ids)
        self.next_ids[ids[kept] % self.size] = next_ids[kept]

    def reward(self, ids: Ids, rewards: NDArray[np.float64]) -> None:
        """Note each decision's reward, unless the decision has been overwritten."""
        kept = self._kept(ids)
        self.rewards[ids[kept] % self.size] = rewards[kept]

    def _kept(self, ids: Ids) -> NDArray[np.bool_]:
        return ids >= max(self.added - self.size, 0)

    def is_transition(self, rows: Ids | slice) -> NDArray[np.bool_]:
        return np.asarray((self.next_ids[rows] != NONE) & ~np.isnan(self.rewards[rows]))

    def transitions(self, vehicle: int | None = None) -> Ids:
        """Return the rows that are transitions, of all RVs or of one."""
        is_wanted = self.is_transition(slice(self.added))
        if vehicle is not None:
            is_wanted &= self.vehicles[: self.added] == vehicle
        return np.flatnonzero(is_wanted)

    def next_rows(self, rows: Ids) -> Ids:
        return np.asarray(self.next_ids[rows] % self.size)

    def state(self, rows: Ids) -> dict[str, NDArray[np.float32]]:
        return {name: stored[rows] for name, stored in self.states.items()}

    def sample(
        self, among: Ids, count: int, exponent: float, correction: float, rng: np.random.Generator
    ) -> tuple[Ids, NDArray[np.float32]]:
        """Draw some of those rows by the rank of their TD errors. Return them with importance weights of at most 1."""
        if not exponent:
            return among[rng.integers(len(among), size=count)], np.ones(count, np.float32)
        totals = _running_priorities(self.size, exponent)[: len(among)]
        ranks = totals.searchsorted(rng.random(count) * totals[-1])
        # Sorting numbers is several times quicker than sorting indices, so each row rides below its error's bits.
        error_bits = self.errors[among].view(np.int32).astype(np.int64)
        by_error = np.sort(error_bits << 32 | among)
        rows = by_error[-1 - ranks] & 0xFFFFFFFF
        weights = ((ranks + 1) / (ranks.max() + 1)) ** (exponent * correction)
        return rows, weights.astype(np.float32)


@functools.cache
def _running_priorities(count: int, exponent: float) -> NDArray[np.float64]:
    return np.cumsum(np.arange(1, count + 1) ** -exponent)
