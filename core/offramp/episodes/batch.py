"""Several episodes of one scenario, side by side."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.model.bundles import bundle
from offramp.model.episode import (
    Background,
    Constants,
    Edge,
    Episode,
    Flow,
    Rsu,
    Sample,
    Steps,
    Subtask,
    Task,
    Vehicle,
    Wall,
)
from offramp.model.jit import rule_returning_rows
from offramp.model.tables import Table

TaskTables = tuple[Table[Table[Task]], Table[Table[Subtask]], Table[Table[Edge]], Table[Table[Flow]]]


@bundle
class Episodes(NamedTuple):
    """An `Episode`'s tables, with a first axis for the episode wherever they differ.

    Tables are as long as the largest episode could need. Rows beyond an episode's own are zero.
    """

    constants: Constants
    rsus: Table[Table[Rsu]]
    vehicles: Table[Table[Vehicle]]
    samples: Table[Sample]
    tasks: Table[Table[Task]]
    subtasks: Table[Table[Subtask]]
    edges: Table[Table[Edge]]
    flows: Table[Table[Flow]]
    steps: Steps
    background: Table[Table[Background]]
    background_choices: NDArray[np.float64]
    attributes: NDArray[np.float64]
    throughput: NDArray[np.float64]
    walls: Table[Wall]
    first_walls: NDArray[np.int32]


@rule_returning_rows
def episode_at(episodes: Episodes, at: int) -> Episode:
    return Episode(
        episodes.constants,
        episodes.rsus[at],
        episodes.vehicles[at],
        episodes.samples,
        episodes.tasks[at],
        episodes.subtasks[at],
        episodes.edges[at],
        episodes.flows[at],
        episodes.steps,
        episodes.background[at],
        episodes.background_choices,
        episodes.attributes[at],
        episodes.throughput,
        episodes.walls,
        episodes.first_walls,
    )
