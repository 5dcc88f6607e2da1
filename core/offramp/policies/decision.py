"""One decision, as a user's function sees it. It is built the same way in the simulator and in a live RV.

Everything here is frozen: assigning to a field would change nothing in the run. A frozen class's constructor is five
times slower than plain assignments, so the describer fills a draft, and then gives that the frozen class.
"""

import math
import numbers
from collections.abc import Sequence
from dataclasses import FrozenInstanceError, dataclass, field, replace
from typing import Any, NoReturn

from offramp.model import action as model
from offramp.model.kinds import KINDS, MEC
from offramp.model.view import LOCAL_PLACE, MEC_PLACE
from offramp.policies.attributes import NO_ATTRIBUTES, Attributes
from offramp.policies.expecting import Expecter

_MEC = KINDS[MEC].name
_EXPECTED_FIGURES = (
    *("expected_delay_s", "expected_energy_j", "expected_cost"),
    *("backlog_s", "inputs_s", "run_s", "return_s", "is_full", "link_wait_s"),
)


@dataclass(frozen=True, slots=True)
class Place:
    """A place where the subtask may run, with what the RV expects of it.

    `name` is `local`, `mec`, `cloud`, or the id of an SV or of another RSU. The radio link is that of its upload.
    For an RSU or the cloud, the RV stays `coverage_s` in range of the RSU at that link's end.
    """

    name: str
    kind: str
    expected_delay_s: float
    expected_energy_j: float
    expected_cost: float
    cpu_hz: float
    backlog_s: float
    server: str | None = None
    uploads: int = 0
    rate_bps: float | None = None
    distance_m: float = 0.0
    held: bool = False
    contact_s: float | None = None
    budget_left_j: float | None = None
    downloads: int = 0
    cores: int = 1
    discipline: str = "fifo"
    load: int = 0
    inputs_s: float = 0.0
    run_s: float = 0.0
    return_s: float = 0.0
    stored_bytes: float = 0.0
    is_full: bool = False
    link_wait_s: float = 0.0
    coverage_s: float = math.inf
    attributes: Attributes = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Input:
    """Bytes that the subtask needs: the output of subtask `source`, or else its own. `holder` is who has them."""

    source: str | None
    size_bytes: float
    holder: str


@dataclass(frozen=True, slots=True)
class Subtask:
    """A node of a task's graph. `predecessor_bytes` and `successor_bytes` are what its edges carry, in order."""

    id: str
    input_bytes: float
    cycles: float
    predecessors: tuple[str, ...]
    successors: tuple[str, ...]
    output_bytes: float = 0.0
    predecessor_bytes: tuple[float, ...] = ()
    successor_bytes: tuple[float, ...] = ()


@dataclass(frozen=True, slots=True)
class Task:
    """A graph of subtasks, in listed order. `deadline_s` counts from `release_s`."""

    id: str
    release_s: float
    deadline_s: float
    subtasks: tuple[Subtask, ...]
    priority: float = 0.0
    class_name: str | None = None
    on_deadline: str = "finish"
    attributes: Attributes = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Vehicle:
    """The RV that decides."""

    id: str
    x_m: float
    y_m: float
    speed_mps: float
    cpu_hz: float
    tx_power_w: float
    attributes: Attributes = NO_ATTRIBUTES


@dataclass(frozen=True, slots=True)
class Action:
    """A place or its name, and how to use it. A field that is None has the most that there is.

    The upload is sent at `tx_power_w`, and at `link_share` of an RSU's full rate. The subtask runs at `cpu_hz`. Only
    its `fraction` goes to the place, and the RV computes the rest at `local_cpu_hz`.
    """

    place: Place | str
    tx_power_w: float | None = None
    cpu_hz: float | None = None
    link_share: float | None = None
    fraction: float | None = None
    local_cpu_hz: float | None = None


class ChoiceError(ValueError):
    """A choice is no open place, or has a value that it may not. `mistake` says what was picked."""

    def __init__(self, mistake: str, remedy: str = "") -> None:
        super().__init__(mistake)
        self.mistake = mistake
        self.remedy = remedy


@dataclass(frozen=True, slots=True)
class Decision:
    """Where should `subtask` run?

    `places` are local, MEC, other RSUs, the cloud, then SVs. Where no RSU covers the RV, there are only local and SVs.
    `remaining` are the task's other undecided subtasks. `actions` are what an `Action` may set in this scenario.
    `random` is a number in [0, 1) that follows from the seed and the subtask, so it is the same live and simulated.
    """

    places: tuple[Place, ...]
    subtask: Subtask
    task: Task
    remaining: tuple[Subtask, ...]
    vehicle: Vehicle
    time_s: float
    delay_weight: float
    miss_penalty: float
    execution: str
    inputs: tuple[Input, ...]
    other_rvs: int
    others_subtasks: int
    radio_wait_s: float
    actions: tuple[str, ...]
    can_split: bool
    random: float = field(repr=False)
    _expecter: Expecter | None = field(repr=False, compare=False)
    _scripted_kind: int = field(repr=False)
    _episode: int = field(repr=False)
    _subtask_key: int = field(repr=False)

    def expect(self, action: Action | Place | str) -> Place:
        """Return the action's place, with the figures that the RV expects under that action.

        Those of a split are the larger delay and the summed energy. Its other times are of the part that goes away.
        """
        chosen = self._as_model_action(action)
        place = self.places[chosen.place]
        if chosen == model.Action(chosen.place):
            return place
        expected = self._open().expect(chosen)
        return replace(place, **{name: getattr(expected, name) for name in _EXPECTED_FIGURES})

    def best_action(self, place: Place | str) -> Action:
        """Return the allowed action with the least expected cost at that place. `tuned` takes the cheapest of these."""
        position = self._position_of(place)
        if not self.actions:
            return Action(self.places[position])
        return self._as_choice(self._open().best_action(position))

    def _as_choice(self, resolved: model.Action) -> Action:
        """Return one of the model's actions as a policy gives it."""
        position, *values, _ = resolved
        return Action(self.places[position], *(value or None for value in values))

    def _open(self) -> Expecter:
        if not self._expecter or not self._expecter.has_open(self._subtask_key, self.time_s):
            raise RuntimeError("this decision is over, and its loads are gone; ask while the policy is being called")
        return self._expecter

    def _as_model_action(self, choice: object) -> model.Action:
        """Return a policy's choice as the model has it, or raise ChoiceError."""
        if not isinstance(choice, Action):
            return model.Action(self._position_of(choice))
        position = self._position_of(choice.place)
        values = {name: value for name in model.ACTION_FIELDS if (value := getattr(choice, name)) is not None}
        for name, value in values.items():
            needed = model.keys_needed_for(name)
            if not all(key in self.actions for key in needed):
                raise ChoiceError(f"a `{name}`, which needs `actions: [{', '.join(needed)}]` in the scenario")
            if isinstance(value, bool) or not isinstance(value, numbers.Real):
                raise ChoiceError(f"`{name}={value!r:.80}`, which is no number")
        if position == LOCAL_PLACE and choice.place == _MEC:  # No RSU covers the RV, and the values were an RSU's.
            return model.Action(position)
        # To the model, 0 means that a value is not set.
        fields: dict[str, Any] = {name: float(value) for name, value in values.items()}
        action = model.Action(position, **fields)
        zeros = [name for name, value in values.items() if value == 0]
        if mistake := self._out_of_range(action, zeros):
            raise ChoiceError(mistake)
        return action

    def _out_of_range(self, action: model.Action, zeros: Sequence[str] = ()) -> str:
        """Describe the first value that is outside its range, for an error message. Return "" if all are in range.

        `zeros` names the fields that the policy set to 0, which in `action` look as if they were not set.
        """
        place = self.places[action.place]
        # As `allowed.most_of`, which needs the open view and is too slow to ask at every decision.
        limits = self.vehicle.tx_power_w, place.cpu_hz, 1.0, 1.0, self.vehicle.cpu_hz
        for name, most in zip(model.ACTION_FIELDS, limits, strict=True):
            value = getattr(action, name)
            if 0 < value <= most or (value == model.DEFAULT and name not in zeros):
                continue
            # A field that does not apply at this place may have any value. Resolving the action resets such a field.
            marked: dict[str, Any] = {name: math.inf}
            if getattr(self._open().resolved(action._replace(**marked)), name) != model.DEFAULT:
                return f"`{name}={value:.12g}` for `{place.name}`, which must be above 0 and at most {most:.12g}"
        return ""

    def _position_of(self, chosen: object) -> int:
        """Return the position among the open places of a place or its name, or raise ChoiceError."""
        name = chosen.name if isinstance(chosen, Place) else chosen
        if isinstance(name, str):
            for position, place in enumerate(self.places):
                if place.name == name:
                    return position
            is_covered = len(self.places) > MEC_PLACE and self.places[MEC_PLACE].name == _MEC
            if is_covered and name == self.places[MEC_PLACE].server:
                return MEC_PLACE
            if name == _MEC:  # No RSU covers the RV, and the plain `mec` does the same.
                return LOCAL_PLACE
            mistake = f"`{name[:200]}`, which is not open"
        else:
            mistake = f"{chosen!r:.80}, which is no place"
        raise ChoiceError(
            mistake, f"return one of decision.places, or its name: {', '.join(place.name for place in self.places)}"
        )


def draft_of(frozen: Any) -> Any:
    """Return a class with the same slots, which may be assigned. Setting a draft's `__class__` to `frozen` seals it."""
    return type(f"{frozen.__name__}Draft", (), {"__slots__": frozen.__slots__})


def _refuse_assignment(self: object, name: str, _: object) -> NoReturn:
    raise FrozenInstanceError(
        f"cannot assign to `{name}`: a {type(self).__name__} is read-only, and only the place that you return counts"
    )


# The dataclasses' own refusal gives no reason, and is a TypeError about `super` for a name that is no field.
for _frozen in (Place, Input, Subtask, Task, Vehicle, Decision):
    _frozen.__setattr__ = _refuse_assignment  # type: ignore[method-assign]
