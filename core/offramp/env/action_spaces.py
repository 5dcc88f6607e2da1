"""The three forms in which an agent gives its actions: a place's number, a dictionary, or one flat vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.policies.policy import Indices
from offramp.policies.shares import Shares

Masks = NDArray[np.bool_]
PLACE = "place"


class DiscreteActions:
    """An action is the number of one of so many places. The other forms add the named shares to it."""

    has_shares = False

    def __init__(self, places: int, share_names: tuple[str, ...]) -> None:
        self._places = places
        self.share_names = share_names if self.has_shares else ()

    def space(self) -> spaces.Space[Any]:
        return spaces.Discrete(self._places)

    def sampling_mask(self, is_open: Masks) -> Any:
        """Return what the space's `sample` takes, to draw only open places. None if it needs nothing."""
        return is_open.astype(np.int8)

    def read(self, action: Any, is_open: Masks) -> tuple[int, Shares]:
        """Return one action's place, which may be closed, and its shares as a batch of one."""
        return self._number(action), {}

    def read_batch(self, actions: Any, are_open: Masks) -> tuple[Indices, Shares]:
        """Return the place and the shares of an action for each row of masks."""
        return self._numbers(actions, len(are_open)), {}

    def _number(self, given: Any) -> int:
        try:
            return int(given)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"a place is a whole number from 0 to {self._places - 1}; got {given!r:.80}") from None

    def _numbers(self, given: Any, count: int) -> Indices:
        numbers = np.asarray(given)
        most = self._places - 1
        is_whole = numbers.shape == (count,) and numbers.dtype.kind in "iu"
        if not is_whole or numbers.min() < 0 or numbers.max() > most:
            raise InputError(f"give {count} actions, each a whole number from 0 to {most}; got {given!r:.80}")
        return numbers.astype(np.int64, copy=False)


class DictActions(DiscreteActions):
    """An action is a dictionary of its `place` and its shares. A share that is left out is the whole."""

    has_shares = True

    def space(self) -> spaces.Space[Any]:
        boxes = [(name, spaces.Box(0.0, 1.0, (1,), np.float32)) for name in self.share_names]
        return spaces.Dict([(PLACE, super().space()), *boxes])

    def sampling_mask(self, is_open: Masks) -> Any:
        return {PLACE: super().sampling_mask(is_open)} | dict.fromkeys(self.share_names)

    def read(self, action: Any, is_open: Masks) -> tuple[int, Shares]:
        shares = self._shares(action, 1)
        return self._number(action[PLACE]), shares

    def read_batch(self, actions: Any, are_open: Masks) -> tuple[Indices, Shares]:
        shares = self._shares(actions, len(are_open))
        return self._numbers(actions[PLACE], len(are_open)), shares

    def _shares(self, given: Any, count: int) -> Shares:
        if not isinstance(given, Mapping) or PLACE not in given or given.keys() - {PLACE, *self.share_names}:
            others = f", and any of {', '.join(self.share_names)}" if self.share_names else " alone"
            raise InputError(f"an action is a dictionary with `{PLACE}`{others}; got {given!r:.80}")
        return {name: _floats(f"`{name}`", given[name], count, 1)[:, 0] for name in given if name != PLACE}


class BoxActions(DiscreteActions):
    """An action is a score for each place, and then the shares. The open place with the best score is taken.

    All lie in [-1, 1], as the tanh of SAC, TD3 and DDPG gives them. So x stands for the share (x + 1) / 2.
    """

    has_shares = True

    def space(self) -> spaces.Space[Any]:
        return spaces.Box(-1.0, 1.0, (self._places + len(self.share_names),), np.float32)

    def sampling_mask(self, is_open: Masks) -> None:
        return None

    def read(self, action: Any, is_open: Masks) -> tuple[int, Shares]:
        numbers, shares = self.read_batch(action, is_open[None])
        return numbers.item(), shares

    def read_batch(self, actions: Any, are_open: Masks) -> tuple[Indices, Shares]:
        vectors = _floats("an action", actions, len(are_open), self._places + len(self.share_names))
        scores = np.where(are_open, vectors[:, : self._places], -np.inf)
        shares = (vectors[:, self._places :] + 1) / 2
        return scores.argmax(axis=1), dict(zip(self.share_names, shares.T, strict=True))


def _floats(what: str, given: Any, count: int, width: int) -> NDArray[np.float64]:
    """Return so many rows of finite numbers, or raise InputError. An axis of length 1 may be left out."""
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.squeeze().shape != tuple(size for size in (count, width) if size != 1) or not np.isfinite(values).all():
        each = f", for each of {count} environments" if count > 1 else ""
        numbers = f"{width} finite numbers" if width > 1 else "a finite number"
        raise InputError(f"{what} must be {numbers}{each}; got {given!r:.80}")
    return values.reshape(count, width)


ACTION_FORMS = {"discrete": DiscreteActions, "dict": DictActions, "box": BoxActions}
