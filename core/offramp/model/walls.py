"""Whether a building stands between the two ends of a link.

The walls are listed by the cells of a square grid, row after row, so a link looks only at those along its way. A wall
stands in each cell that it touches.
"""

import math

import numpy as np
from numpy.typing import NDArray

from offramp.model.episode import Constants, Episode, Wall
from offramp.model.jit import rule, rule_apart
from offramp.model.tables import Table


@rule
def is_hidden(episode: Episode, x_m: float, y_m: float, dx_m: float, dy_m: float) -> bool:
    """Return whether a wall stands between a point, and the one that is `dx_m` and `dy_m` from there."""
    if len(episode.walls) == 0:
        return False
    return meets_wall(episode.constants, episode.walls, episode.first_walls, x_m, y_m, dx_m, dy_m)


@rule_apart
def meets_wall(
    constants: Constants,
    walls: Table[Wall],
    first_walls: NDArray[np.int32],
    x_m: float,
    y_m: float,
    dx_m: float,
    dy_m: float,
) -> bool:
    """Return `is_hidden`, for tables that have a wall."""
    columns = constants.grid_columns
    rows = (len(first_walls) - 1) // columns
    cells_per_m = 1.0 / constants.grid_cell_m
    # In cells, from the link's lower end to its upper one.
    low_x = (x_m + dx_m * (dy_m < 0) - constants.grid_x_m) * cells_per_m
    low_y = (y_m + min(dy_m, 0.0) - constants.grid_y_m) * cells_per_m
    width = (-dx_m if dy_m < 0 else dx_m) * cells_per_m
    height = abs(dy_m) * cells_per_m
    slope = width / max(height, 1e-9)
    last_row = min(math.floor(low_y + height), rows - 1)
    for row in range(max(math.floor(low_y), 0), last_row + 1):
        enters_x = low_x + slope * max(row - low_y, 0.0)
        leaves_x = low_x + (slope * (row + 1 - low_y) if row + 1 < low_y + height else width)
        first = min(max(math.floor(min(enters_x, leaves_x)), 0), columns)
        end = min(max(math.floor(max(enters_x, leaves_x)) + 1, 0), columns)
        for at in range(first_walls[row * columns + first], first_walls[row * columns + end]):
            if _crosses(walls[at], x_m, y_m, dx_m, dy_m):
                return True
    return False


@rule
def _crosses(wall: Wall, x_m: float, y_m: float, dx_m: float, dy_m: float) -> bool:
    """Return whether each has its ends on either side of the other. A link that ends on a wall does not cross it."""
    start_side = dx_m * (wall.y_m - y_m) - dy_m * (wall.x_m - x_m)
    end_side = dx_m * (wall.end_y_m - y_m) - dy_m * (wall.end_x_m - x_m)
    if (start_side > 0.0) == (end_side > 0.0):
        return False
    near_side = (wall.end_x_m - wall.x_m) * (y_m - wall.y_m) - (wall.end_y_m - wall.y_m) * (x_m - wall.x_m)
    far_side = near_side + start_side - end_side
    return near_side * far_side < 0.0
