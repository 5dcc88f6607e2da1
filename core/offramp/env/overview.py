"""The whole system at one instant, for a central critic. docs/reference/environment-interface.md lists the columns."""

import math

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.batch import episode_at
from offramp.model.bundles import Shelf
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import kernel, rule
from offramp.model.loads import load_count, work_left_s
from offramp.model.mobility import motion_at
from offramp.model.tables import Table
from offramp.policies.policy import Indices
from offramp.scenario import ResolvedScenario
from offramp.simulator.drawn import Seat, Stacks
from offramp.simulator.state import State, state_at

COLUMNS = range(13)
IS_RV, IS_SV, IS_WIRED, IS_DECIDING, X, Y, SPEED, CPU, JOBS, WORK_LEFT, TASKS, IN_FLIGHT, UPLOADING = COLUMNS


def overview_rows(resolved: ResolvedScenario) -> int:
    return len(resolved.vehicle_ids) + len(resolved.rsu_ids) + 1


@kernel
def write_overviews(stacks: Shelf[Stacks], seats: Table[Seat], wanted: Indices, out: NDArray[np.float32]) -> None:
    """Write the episode in each of the wanted seats into that seat's table of zeros."""
    for at in wanted:
        position = seats[at].position
        _write_overview(episode_at(stacks[at].episodes, position), state_at(stacks[at].states, position), out[at])


@rule
def _write_overview(episode: Episode, state: State, out: NDArray[np.float32]) -> None:
    """Write a row for each vehicle, then each RSU, then the cloud if there is one."""
    now_s = state.cursor.now_s
    vehicles = len(episode.vehicles)
    rsus = len(episode.rsus)
    for node in range(vehicles + rsus + episode.constants.has_cloud):
        row = out[node]
        computer = state.work.resources[node]
        row[CPU] = computer.cpu_hz * computer.units / 1e9
        row[JOBS] = load_count(computer, now_s)
        row[WORK_LEFT] = work_left_s(computer, now_s)
        row[IS_WIRED] = node >= vehicles
    for rsu in range(rsus):
        out[vehicles + rsu, X] = episode.rsus[rsu].x_m / 1e3
        out[vehicles + rsu, Y] = episode.rsus[rsu].y_m / 1e3
    for node in range(vehicles):
        row = out[node]
        vehicle = episode.vehicles[node]
        own = state.rv_states[node]
        here = motion_at(episode.constants, vehicle, episode.samples, now_s)
        row[IS_RV] = not vehicle.serves
        row[IS_SV] = vehicle.serves
        row[IS_DECIDING] = node == state.rv_view.point.rv
        row[X] = here.x_m / 1e3
        row[Y] = here.y_m / 1e3
        row[SPEED] = math.hypot(here.vx_mps, here.vy_mps) / 30
        row[TASKS] = own.tasks_released - own.tasks_done
        row[IN_FLIGHT] = own.in_flight
        row[UPLOADING] = own.radio_holder != NOBODY
