"""What a network is shown of a decision, in any of six layouts. docs/reference/observations.md lists every number.

`dcom` is the paper's state. `per_place` has a row for each open place, and `wide`, with `foresight`, one for places of
every kind. `study` adds to that what makes tasks fail, and to that `graph` adds the whole task, and `action` a
suggested action for each place. `deciding.choose_or_observe` writes the layout that an RV's policy asks for.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import CLOSED
from offramp.model.bundles import bundle
from offramp.model.observation import action, dcom, graph, per_place, study, wide
from offramp.model.observation.common import ACTIONS, Scales
from offramp.model.observation.wide import WIDE_ACTIONS

__all__ = ["ACTIONS", "Scales"]

Inputs = dict[str, NDArray[np.float32]]


class Layout(NamedTuple):
    """`code` stands for it in compiled code."""

    name: str
    code: int
    shapes: dict[str, tuple[int, ...]]

    @property
    def actions(self) -> int:
        return self.shapes["mask"][0]

    def zeros(self, *count: int) -> Inputs:
        """Return the inputs of one decision or, with a count, of a batch."""
        return {name: np.zeros((*count, *shape), np.float32) for name, shape in self.shapes.items()}


DCOM_CODE, PLACES_CODE, WIDE_CODE, STUDY_CODE, GRAPH_CODE, ACTION_CODE = range(6)

DCOM = Layout("dcom", DCOM_CODE, dcom.SHAPES | {"mask": (ACTIONS,)})
PLACES = Layout("places", PLACES_CODE, per_place.SHAPES | {"mask": (ACTIONS,)})
WIDE = Layout("wide", WIDE_CODE, wide.SHAPES | {"mask": (WIDE_ACTIONS,)})
STUDY = Layout("study", STUDY_CODE, study.SHAPES | {"mask": (WIDE_ACTIONS,)})
GRAPH = Layout("graph", GRAPH_CODE, graph.SHAPES | STUDY.shapes)
ACTION = Layout("action", ACTION_CODE, action.SHAPES | {"mask": (WIDE_ACTIONS,)})
LAYOUTS = {layout.name: layout for layout in (DCOM, PLACES, WIDE, STUDY, GRAPH, ACTION)}


@bundle
class Observations(NamedTuple):
    """A batch of inputs. `place` maps each action to one of the view's places, or CLOSED.

    `mask` and `place` are as wide as the layout with the most actions.
    """

    task: NDArray[np.float32]
    system: NDArray[np.float32]
    history: NDArray[np.float32]
    places: NDArray[np.float32]
    context: NDArray[np.float32]
    options: NDArray[np.float32]
    situation: NDArray[np.float32]
    study_options: NDArray[np.float32]
    study_situation: NDArray[np.float32]
    subtasks: NDArray[np.float32]
    edges: NDArray[np.float32]
    action_options: NDArray[np.float32]
    action_situation: NDArray[np.float32]
    mask: NDArray[np.float32]
    place: NDArray[np.int64]


def new_observations(count: int) -> Observations:
    """Return the inputs of every layout for so many decisions, with all actions closed."""
    inputs = DCOM.zeros(count) | PLACES.zeros(count) | WIDE.zeros(count) | GRAPH.zeros(count) | ACTION.zeros(count)
    return Observations(**inputs, place=np.full((count, WIDE_ACTIONS), CLOSED))


def actor_inputs(observations: Observations, rows: NDArray[np.int64], layout: Layout) -> Inputs:
    """Return a copy of those rows, with only the inputs of that layout."""
    inputs = {name: getattr(observations, name).take(rows, axis=0) for name in layout.shapes}
    inputs["mask"] = np.ascontiguousarray(inputs["mask"][:, : layout.actions])
    return inputs
