"""What an agent is shown of a decision: one of the layouts, or what a function of the user's makes of it.

Either way an environment keeps *inputs*: arrays by their names, with a row for each environment and a `mask` among
them. The *observation* is what it hands out of those.
"""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.action import CLOSED
from offramp.model.deciding import PolicySpec
from offramp.model.observation import DCOM, Inputs, Layout, Scales
from offramp.model.observation.common import LOCAL_ACTION
from offramp.model.view import LOCAL_PLACE
from offramp.policies.decision import Decision
from offramp.policies.policy import Indices, NetworkPolicy
from offramp.simulator.seats import Seats

LARGEST_INPUT = 1e12
DEFAULT_MAX_PLACES = 16

_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_ARRAY = "observation"
_KEY_PREFIX = "observation."


class Observer(Protocol):
    """`spec` is what compiled code does at the agent's decisions. It has so many `actions`, of which one is local."""

    spec: PolicySpec
    actions: int
    local_action: int

    def space(self) -> spaces.Space[Any]:
        """Return the space of one observation."""

    def zeros(self, *count: int) -> Inputs:
        """Return the inputs of no decision, or of a batch of them."""

    def write(self, seats: Seats, rows: Indices | slice, inputs: Inputs) -> Indices:
        """Write the decisions in those rows into their seats' inputs. Return each action's place."""

    def observation(self, inputs: Inputs) -> Any:
        """Return what the agent gets of the inputs of one decision, or of a batch."""


class LayoutObserver:
    """Shows the inputs of an ONNX policy, under their names."""

    local_action = LOCAL_ACTION

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.spec = NetworkPolicy(layout, Scales()).spec("")
        self.actions = layout.actions

    def space(self) -> spaces.Space[Any]:
        low, high = (-LARGEST_INPUT, LARGEST_INPUT) if self._layout == DCOM else (0.0, 1.0)
        boxes = {name: spaces.Box(low, high, shape, np.float32) for name, shape in self._layout.shapes.items()}
        return spaces.Dict({**boxes, "mask": spaces.Box(0.0, 1.0, (self.actions,), np.float32)})

    def zeros(self, *count: int) -> Inputs:
        return self._layout.zeros(*count)

    def write(self, seats: Seats, rows: Indices | slice, inputs: Inputs) -> Indices:
        seen = seats.observations
        envs = seats.playing[rows]
        for name, table in inputs.items():
            table[envs] = getattr(seen, name)[rows, : table.shape[1]]
        return seen.place[rows, : self.actions]

    def observation(self, inputs: Inputs) -> Any:
        return inputs


class FunctionObserver:
    """Shows what a function returns for each `Decision`: an array, or a dictionary of arrays.

    Action i is `decision.places[i]`. Its answer for the `sample` decision gives the shapes.
    """

    local_action = LOCAL_PLACE

    def __init__(self, function: Callable[[Decision], Any], actions: int, sample: Decision) -> None:
        self._function = function
        self.spec = PolicySpec()
        self.actions = actions
        self._shapes = {name: values.shape for name, values in self._ask(sample).items()}

    def space(self) -> spaces.Space[Any]:
        boxes = {
            name: spaces.Box(-_LARGEST_FLOAT, _LARGEST_FLOAT, shape, np.float32) for name, shape in self._shapes.items()
        }
        return boxes[_ARRAY] if _ARRAY in boxes else spaces.Dict(_by_key(boxes))

    def zeros(self, *count: int) -> Inputs:
        shapes = self._shapes | {"mask": (self.actions,)}
        return {name: np.zeros((*count, *shape), np.float32) for name, shape in shapes.items()}

    def write(self, seats: Seats, rows: Indices | slice, inputs: Inputs) -> Indices:
        envs = seats.playing[rows]
        places = np.tile(np.arange(self.actions), (len(envs), 1))
        for at, seat in enumerate(envs.tolist()):
            decision = seats.describe_seat(seat)
            for name, values in self._ask_again(decision).items():
                inputs[name][seat] = values
            places[at, len(decision.places) :] = CLOSED
        inputs["mask"][envs] = places != CLOSED
        return places

    def observation(self, inputs: Inputs) -> Any:
        return inputs[_ARRAY] if _ARRAY in inputs else _by_key(inputs)

    def _ask(self, decision: Decision) -> dict[str, NDArray[np.float64]]:
        """Return the function's answer under the inputs' names, which no key of the user's can confuse with `mask`."""
        answer = self._function(decision)
        if isinstance(answer, Mapping) and answer:
            return {f"{_KEY_PREFIX}{key}": _numbers_of(values) for key, values in answer.items()}
        return {_ARRAY: _numbers_of(answer)}

    def _ask_again(self, decision: Decision) -> dict[str, NDArray[np.float64]]:
        answer = self._ask(decision)
        shapes = {name: values.shape for name, values in answer.items()}
        if shapes != self._shapes:
            raise InputError(
                f"the `observation` function gave {_by_key(shapes) or shapes[_ARRAY]} after "
                f"{_by_key(self._shapes) or self._shapes[_ARRAY]}; pad what it returns to one shape"
            )
        return answer


def _by_key(by_name: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items that stand for keys of the user's dictionary, under those keys."""
    return {name.removeprefix(_KEY_PREFIX): item for name, item in by_name.items() if name.startswith(_KEY_PREFIX)}


def _numbers_of(given: Any) -> NDArray[np.float64]:
    try:
        values = np.array(given, np.float64, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if not values.size or not (np.abs(values) <= _LARGEST_FLOAT).all():
        raise InputError(
            f"the `observation` function must return an array of finite numbers, or a dictionary of them; "
            f"got {given!r:.200}"
        )
    return values
