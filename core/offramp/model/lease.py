"""The lease of an SV: it serves one RV a slot, within a budget of energy."""

from dataclasses import dataclass

from offramp.model.computing import compute_energy_j
from offramp.model.episode import NOBODY, Constants
from offramp.model.jit import rule
from offramp.model.mobility import period_at
from offramp.model.user_rules import Computation


@dataclass(slots=True)
class Lease:
    """The RV that last chose an SV, in which slot, and the energy it has taken in that slot."""

    holder: int = NOBODY
    slot: int = NOBODY
    spent_j: float = 0.0


@rule
def is_leased(constants: Constants, lease: Lease, now_s: float) -> bool:
    """Return whether any RV has chosen the SV in this slot."""
    return lease.slot >= period_at(now_s, constants.slot_s)


@rule
def held_by_another(constants: Constants, lease: Lease, rv: int, now_s: float) -> bool:
    return lease.holder != rv and is_leased(constants, lease, now_s)


@rule
def budget_left_j(constants: Constants, lease: Lease, energy_budget_j: float, now_s: float) -> float:
    """Return what is left of an SV's energy budget. It is full again at each slot boundary."""
    return energy_budget_j - (lease.spent_j if is_leased(constants, lease, now_s) else 0.0)


@rule
def budget_covers(constants: Constants, left_j: float, what: Computation) -> bool:
    """Return whether what is left pays for that computation (eq. 21)."""
    return compute_energy_j(constants, what) <= left_j


@rule
def take_lease(constants: Constants, lease: Lease, rv: int, now_s: float, what: Computation) -> None:
    """Give an RV the lease for this slot, and take that computation's energy from the budget."""
    slot = period_at(now_s, constants.slot_s)
    if slot > lease.slot:
        lease.slot = slot
        lease.spent_j = 0.0
    lease.holder = rv
    lease.spent_j += compute_energy_j(constants, what)
