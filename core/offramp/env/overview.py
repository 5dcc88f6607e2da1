"""The whole system at one instant, for a central critic. docs/training.md lists the columns."""

import math

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.batch import Episodes, episode_at
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import kernel, rule
from offramp.model.mobility import motion_at
from offramp.model.resource import load_count, work_left_s
from offramp.scenario import ResolvedScenario
from offramp.simulator.state import State, States, state_at

COLUMNS = range(13)
IS_RV, IS_SV, IS_WIRED, IS_DECIDING, X, Y, SPEED, CPU, JOBS, WORK_LEFT, TASKS, IN_FLIGHT, UPLOADING = COLUMNS


def overview_rows(resolved: ResolvedScenario) -> int:
    return len(resolved.vehicle_ids) + len(resolved.rsu_ids) + 1


@kernel
def write_overviews(episodes: Episodes, states: States, owners: NDArray[np.int64], out: NDArray[np.float32]) -> None:
    """Of each episode that has an owner, into that owner's table of zeros."""
    for at in range(len(owners)):
        if owners[at] != NOBODY:
            _write_overview(episode_at(episodes, at), state_at(states, at), out[owners[at]])


@rule
def _write_overview(episode: Episode, state: State, out: NDArray[np.float32]) -> None:
    """A row for each vehicle, then each RSU, then the cloud if there is one."""
    now_s, vehicles, rsus = state.cursor.now_s, len(episode.vehicles), len(episode.rsus)
    for node in range(vehicles + rsus + episode.constants.has_cloud):
        row, computer = out[node], state.work.computers[node]
        row[CPU], row[JOBS] = computer.cpu_hz * computer.cores / 1e9, load_count(computer, now_s)
        row[WORK_LEFT], row[IS_WIRED] = work_left_s(computer, now_s), node >= vehicles
    for rsu in range(rsus):
        out[vehicles + rsu, X], out[vehicles + rsu, Y] = episode.rsus[rsu].x_m / 1e3, episode.rsus[rsu].y_m / 1e3
    for node in range(vehicles):
        row, vehicle, own = out[node], episode.vehicles[node], state.rv_states[node]
        here = motion_at(episode.constants, vehicle, episode.samples, now_s)
        row[IS_RV], row[IS_SV], row[IS_DECIDING] = not vehicle.serves, vehicle.serves, node == state.rv_view.point.rv
        row[X], row[Y], row[SPEED] = here.x_m / 1e3, here.y_m / 1e3, math.hypot(here.vx_mps, here.vy_mps) / 30
        row[TASKS], row[IN_FLIGHT] = own.tasks_released - own.tasks_done, own.in_flight
        row[UPLOADING] = own.uploading
