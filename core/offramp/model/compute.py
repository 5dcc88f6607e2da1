"""CPUs and their queues, the lease of an SV, handover, and what it all costs."""

from dataclasses import dataclass
from typing import Any

from offramp.model.jit import rule
from offramp.model.mobility import period_at
from offramp.model.world import NOBODY, Constants


@rule
def queue_work(free_s: float, arrival_s: float, cycles: float, cpu_hz: float) -> tuple[float, float]:
    """When work starts and ends on a CPU that serves in order of arrival (eq. 4, 7, 8, 13)."""
    start_s = max(free_s, arrival_s)
    return start_s, start_s + cycles / cpu_hz


@rule
def compute_energy_j(constants: Constants, cpu_hz: Any, cycles: Any) -> Any:
    """Eq. 5."""
    return constants.capacitance * cpu_hz * cpu_hz * cycles


@rule
def cost(constants: Constants, delay_s: Any, energy_j: Any) -> Any:
    """Eq. 23."""
    return constants.delay_weight * delay_s + (1.0 - constants.delay_weight) * energy_j


@rule
def handed_over_s(constants: Constants, computed_s: float, from_rsu: int, to_rsu: int) -> float:
    """When a result is at another RSU (eq. 9)."""
    return computed_s + constants.handover_s * abs(to_rsu - from_rsu)


@dataclass(slots=True)
class Lease:
    """The RV that last chose an SV, in which slot, and the energy it has taken in that slot."""

    holder: int = NOBODY
    slot: int = NOBODY
    spent_j: float = 0.0


@rule
def is_leased(constants: Constants, lease: Lease, now_s: float) -> bool:
    return lease.slot >= period_at(now_s, constants.slot_s)


@rule
def held_by_another(constants: Constants, lease: Lease, rv: int, now_s: float) -> bool:
    return lease.holder != rv and is_leased(constants, lease, now_s)


@rule
def budget_left_j(constants: Constants, lease: Lease, energy_budget_j: float, now_s: float) -> float:
    """The budget is full again at each slot boundary."""
    return energy_budget_j - (lease.spent_j if is_leased(constants, lease, now_s) else 0.0)


@rule
def budget_covers(constants: Constants, left_j: float, cpu_hz: float, cycles: float) -> bool:
    """Eq. 21."""
    needed_j: float = compute_energy_j(constants, cpu_hz, cycles)
    return needed_j <= left_j


@rule
def take_lease(constants: Constants, lease: Lease, rv: int, now_s: float, cpu_hz: float, cycles: float) -> None:
    slot = period_at(now_s, constants.slot_s)
    if slot > lease.slot:
        lease.slot, lease.spent_j = slot, 0.0
    lease.holder = rv
    lease.spent_j += compute_energy_j(constants, cpu_hz, cycles)
