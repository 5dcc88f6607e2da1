"""What a task costs, and whether it was in time."""

from typing import Any

from offramp.model.episode import Constants
from offramp.model.jit import rule
from offramp.model.resource import run_s


@rule
def compute_energy_j(constants: Constants, cpu_hz: Any, cycles: Any) -> Any:
    """Eq. 5."""
    return constants.capacitance * cpu_hz * cpu_hz * cycles


@rule
def local_delay_and_energy(constants: Constants, cpu_hz: Any, cycles: Any) -> tuple[Any, Any]:
    """On an idle CPU of the RV's own."""
    return run_s(cycles, cpu_hz), compute_energy_j(constants, cpu_hz, cycles)


@rule
def cost(constants: Constants, delay_s: Any, energy_j: Any) -> Any:
    """Eq. 23."""
    return constants.delay_weight * delay_s + (1.0 - constants.delay_weight) * energy_j


@rule
def is_late(delay_s: Any, deadline_s: Any) -> Any:
    """Constraint C1."""
    return delay_s > deadline_s


@rule
def task_cost(constants: Constants, delay_s: Any, energy_j: Any, deadline_s: Any) -> Any:
    return cost(constants, delay_s, energy_j) + constants.miss_penalty * is_late(delay_s, deadline_s)
