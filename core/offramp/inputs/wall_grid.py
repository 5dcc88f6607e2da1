"""Sorts walls into the grid that `model.walls` searches."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.inputs.geography import Floats
from offramp.model.episode import Wall
from offramp.model.tables import Table, child_rows, new_table, table_of_columns

_LEAST_CELL_M = 16.0
_CELLS_A_WALL = 4
_ROUNDING_CELLS = 1e-6


class WallGrid(NamedTuple):
    """The walls of cell k are the rows from `first_walls[k]` up to `first_walls[k + 1]`."""

    walls: Table[Wall]
    first_walls: NDArray[np.int32]
    x_m: float = 0.0
    y_m: float = 0.0
    cell_m: float = 0.0
    columns: int = 0


NO_WALLS = WallGrid(new_table(Wall, 0), np.zeros(0, np.int32))


def wall_grid(ends_m: Floats) -> WallGrid:
    """Return the grid of these walls, which are rows of x, y, x, y. Its size grows only with their number."""
    points_m = ends_m.reshape(-1, 2)
    corner_m = points_m.min(axis=0) - 1.0
    spans_m = points_m.max(axis=0) + 1.0 - corner_m
    lengths_m = np.hypot(*(ends_m[:, 2:] - ends_m[:, :2]).T)
    most_cells = _CELLS_A_WALL * len(ends_m)
    longest_m = max(lengths_m.sum(), spans_m.max())
    cell_m = float(max(_LEAST_CELL_M, math.sqrt(spans_m.prod() / most_cells), longest_m / most_cells))
    columns, rows = (spans_m // cell_m + 1).astype(int).tolist()

    owners, lows, highs = _pieces((ends_m - np.tile(corner_m, 2)) / cell_m, lengths_m / cell_m)
    touched = [(ys[:, 1] * columns + xs[:, 0]) * len(ends_m) + owners for xs in (lows, highs) for ys in (lows, highs)]
    cells, listed = np.divmod(np.unique(touched), len(ends_m))
    walls = table_of_columns(Wall, ends_m[listed])
    first_walls = np.searchsorted(cells, np.arange(columns * rows + 1)).astype(np.int32)
    return WallGrid(walls, first_walls, float(corner_m[0]), float(corner_m[1]), cell_m, columns)


def _pieces(ends: Floats, lengths: Floats) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Cut walls, measured in cells, into pieces shorter than one. Return each one's wall and its outer cells."""
    counts = (1.01 * lengths).astype(np.int64) + 1
    owners = np.repeat(np.arange(len(ends)), counts)
    steps = ((ends[:, 2:] - ends[:, :2]) / counts[:, None])[owners]
    starts = ends[owners, :2] + steps * child_rows(np.zeros_like(counts), counts)[:, None]
    lows = np.minimum(starts, starts + steps) - _ROUNDING_CELLS
    highs = np.maximum(starts, starts + steps) + _ROUNDING_CELLS
    return owners, lows.astype(np.int64), highs.astype(np.int64)
