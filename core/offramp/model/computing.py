"""The time and energy that computing takes, and how a subtask becomes a computer's job."""

from typing import Any

from offramp.model.episode import Constants
from offramp.model.jit import ask_rule, rule
from offramp.model.resource import Job, Load, Resource, join, queue_key
from offramp.model.tables import Rows
from offramp.model.user_rules import Computation, QueuedComputation


@rule
def run_s(cycles: float, cpu_hz: float) -> float:
    """Return the time that the cycles take on one core of that speed (eq. 4, 7, 13)."""
    return cycles / cpu_hz


@rule
def compute_energy_j(constants: Constants, cycles: Any, cpu_hz: Any, is_local: bool) -> Any:
    """Return the energy that the cycles take at that speed (eq. 5)."""
    default_j = constants.capacitance * cpu_hz * cpu_hz * cycles
    return ask_rule(constants.compute_energy_rule, Computation(cycles, cpu_hz, is_local), default_j)


@rule
def local_delay_and_energy(constants: Constants, cpu_hz: Any, cycles: Any) -> tuple[Any, Any]:
    """Return what the cycles take on an idle core of the RV's own."""
    return run_s(cycles, cpu_hz), compute_energy_j(constants, cycles, cpu_hz, True)


@rule
def join_computer(constants: Constants, computer: Resource, jobs: Rows[Job], row: int, what: QueuedComputation) -> None:
    """Give the job in that row its seconds and its key, and have it join."""
    computation = Computation(what.cycles, what.cpu_hz, what.is_local)
    jobs[row].seconds = ask_rule(constants.run_rule, computation, run_s(what.cycles, what.cpu_hz))
    key = ask_rule(constants.queue_key_rule, what, queue_key(computer, what.priority, what.due_s))
    join(computer, jobs, row, what.joined_s, key)


@rule
def add_incoming(computer: Load, cycles: float) -> None:
    """Count a subtask that has been decided for this computer, and is on its way."""
    computer.incoming += 1
    computer.incoming_cycles += cycles


@rule
def remove_incoming(computer: Load, cycles: float) -> None:
    """Stop counting a subtask as on its way, since it has arrived or been withdrawn."""
    computer.incoming -= 1
    computer.incoming_cycles = max(computer.incoming_cycles - cycles, 0.0) if computer.incoming else 0.0
