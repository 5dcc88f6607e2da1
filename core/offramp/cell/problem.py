"""One slot of a cell, and what a schedule for it costs."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

CELL_FIELDS = ("deadline_s", "server_cycles", "bandwidth_hz", "noise_w")
DEVICE_FIELDS = ("input_bits", "cycles_per_bit", "cpu_hz", "energy_j_per_cycle", "channel_gain")

# A schedule stays this far inside the shared limits, so that rounding never takes it over them.
INSIDE = 1 - 1e-12

_MOST_BITS_A_SECOND_AND_HERTZ = 500


def local_energy_j(device: Any, offloaded_bits: Any) -> Any:
    """Return a device's energy for the bits that it does not offload (eq. 3)."""
    return (device.input_bits - offloaded_bits) * device.cycles_per_bit * device.energy_j_per_cycle


def local_time_s(device: Any, offloaded_bits: Any) -> Any:
    """Return a device's time for the bits that it does not offload (eq. 2)."""
    return (device.input_bits - offloaded_bits) * device.cycles_per_bit / device.cpu_hz


@dataclass(frozen=True)
class Cell:
    """One slot's problem. Each array has an item for each device."""

    deadline_s: float
    server_cycles: float
    bandwidth_hz: float
    noise_w: float
    ids: list[str]
    input_bits: Numbers
    cycles_per_bit: Numbers
    cpu_hz: Numbers
    energy_j_per_cycle: Numbers
    channel_gain: Numbers

    @functools.cached_property
    def least_bits(self) -> Numbers:
        """What a device must offload to finish the rest in time (C2)."""
        return np.maximum(self.input_bits - self.deadline_s * self.cpu_hz / self.cycles_per_bit, 0.0)

    @functools.cached_property
    def cycles_needed(self) -> float:
        return float(self.least_bits @ self.cycles_per_bit)

    @property
    def spare_cycles(self) -> float:
        return max(self.server_cycles * INSIDE - self.cycles_needed, 0.0)

    def why_infeasible(self) -> str | None:
        """Return why no schedule can meet the deadline, or None if one can."""
        if self.cycles_needed > self.server_cycles:
            return (
                f"to meet the deadline, the devices must offload {self.cycles_needed:.4g} cycles, "
                f"and the server has {self.server_cycles:.4g}"
            )
        efficiency = self.least_bits.sum() / self.bandwidth_hz / self.deadline_s
        if efficiency > _MOST_BITS_A_SECOND_AND_HERTZ:
            return f"the devices must send {efficiency:.4g} bit/s/Hz, which takes more power than a number can hold"
        return None


@dataclass(frozen=True)
class Schedule:
    """How many bits each device offloads, and for how long it sends."""

    cell: Cell
    offloaded_bits: Numbers
    air_time_s: Numbers

    @functools.cached_property
    def tx_power_w(self) -> Numbers:
        """The power at which each device must send (eq. 1, solved for it)."""
        cell = self.cell
        sends = self.air_time_s > 0
        rates_bps = np.divide(self.offloaded_bits, self.air_time_s, out=np.zeros(len(sends)), where=sends)
        with np.errstate(over="ignore"):
            return np.asarray(cell.noise_w / cell.channel_gain * np.expm1(math.log(2) * rates_bps / cell.bandwidth_hz))

    @property
    def energies_j(self) -> Numbers:
        """Each device's energy, for computing and for sending (eq. 5)."""
        return np.asarray(local_energy_j(self.cell, self.offloaded_bits) + self.tx_power_w * self.air_time_s)

    @property
    def energy_j(self) -> float:
        return float(self.energies_j.sum())

    @property
    def server_cycles_used(self) -> float:
        """The cycles of all the offloaded bits (eq. 8)."""
        return float(self.offloaded_bits @ self.cell.cycles_per_bit)

    def devices(self) -> list[dict[str, Any]]:
        """Return a row of figures for each device."""
        names = ("id", "offloaded_bits", "air_time_s", "tx_power_w", "energy_j")
        columns = (self.offloaded_bits, self.air_time_s, self.tx_power_w, self.energies_j)
        return [
            dict(zip(names, row, strict=True))
            for row in zip(self.cell.ids, *(one.tolist() for one in columns), strict=True)
        ]


def gap(energy_j: float, optimal_j: float) -> float | None:
    """Return how much more than the optimum a schedule takes, as a share of it.

    It is None if only the optimum is free.
    """
    if not optimal_j:
        return None if energy_j else 0.0
    return energy_j / optimal_j - 1
