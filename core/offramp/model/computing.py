"""The time and energy that computing takes, and how a subtask becomes a computer's job."""

from typing import Any

from offramp.model.episode import Constants, Episode
from offramp.model.jit import ask_rule, rule
from offramp.model.nodes import attributes_row
from offramp.model.randomness import USER_RULE, uniform
from offramp.model.resource import CUSTOM, RESERVED, Job, Load, Resource, join, joined_work_s, queue_key
from offramp.model.tables import Rows
from offramp.model.user_rules import Computation, OfferedComputation, QueuedComputation


@rule
def computation(episode: Episode, task: int, row: int, node: int, cpu_hz: float) -> Computation:
    """Return the subtask in that row of that task, as it would run on that node at that speed."""
    subtask = episode.subtasks[row]
    is_local = node == episode.tasks[task].vehicle
    random = uniform(subtask.key, USER_RULE)
    attributes = episode.attributes[attributes_row(episode, task)]
    return Computation(subtask.cycles, cpu_hz, is_local, False, random, attributes, episode.attributes[node])


@rule
def part_of(what: Computation, cycles: float) -> Computation:
    """Return the computation with only so many of its cycles, as either part of a split has."""
    return Computation(
        cycles, what.cpu_hz, what.is_local, what.is_background, what.random, what.attributes, what.server_attributes
    )


@rule
def run_s(cycles: float, cpu_hz: float) -> float:
    """Return the time that the cycles take on one core of that speed (eq. 4, 7, 13)."""
    return cycles / cpu_hz


@rule
def _switching_energy_j(constants: Constants, cycles: Any, cpu_hz: Any) -> Any:
    """Return the built-in energy of so many cycles at that speed (eq. 5)."""
    return constants.capacitance * cpu_hz * cpu_hz * cycles


@rule
def compute_energy_j(constants: Constants, what: Computation) -> float:
    """Return the energy of a computation, by the user's rule if there is one."""
    default_j = _switching_energy_j(constants, what.cycles, what.cpu_hz)
    energy_j: float = ask_rule(constants.compute_energy_rule, what, default_j)
    return energy_j


@rule
def local_delay_and_energy(constants: Constants, cpu_hz: Any, cycles: Any) -> tuple[Any, Any]:
    """Return what the cycles take on an idle core of the RV's own by the built-in rules. It is a scale for others."""
    return run_s(cycles, cpu_hz), _switching_energy_j(constants, cycles, cpu_hz)


@rule
def join_computer(constants: Constants, computer: Resource, jobs: Rows[Job], row: int, what: QueuedComputation) -> bool:
    """Give the job in that row its seconds and its key, and have it join. Return False if it is rejected instead."""
    if not _admits(constants, computer, what):
        return False
    expected_s = run_s(what.computation.cycles, what.computation.cpu_hz)
    jobs[row].seconds = ask_rule(constants.run_rule, what.computation, expected_s)
    jobs[row].excess_s = expected_s - jobs[row].seconds
    jobs[row].share = what.computation.cpu_hz / computer.cpu_hz
    key = queue_key(computer, what.priority, what.due_s)
    if computer.discipline == CUSTOM:
        key = ask_rule(constants.queue_key_rule, what, key)
    join(computer, jobs, row, what.joined_s, key)
    return True


@rule
def _admits(constants: Constants, computer: Resource, what: QueuedComputation) -> bool:
    """Return whether a computer takes a job: as the user's rule says, or without one if it has room."""
    has_room = computer.jobs < computer.capacity
    if not constants.admits_rule:
        return has_room
    left_s = joined_work_s(computer, what.joined_s)
    offered = OfferedComputation(what, computer.jobs, left_s, computer.units, computer.work_s)
    return bool(ask_rule(constants.admits_rule, offered, has_room))


@rule
def _claim_on(computer: Load, cycles: float, cpu_hz: float) -> tuple[float, float]:
    """Return the cycles that a core could do in what a job takes of it, and the part of that core which it spares."""
    share = cpu_hz / computer.cpu_hz
    if computer.discipline == RESERVED:
        return cycles, 1.0 - share
    return cycles / share, 0.0


@rule
def add_incoming(computer: Load, cycles: float, cpu_hz: float) -> None:
    """Count a subtask that has been decided for this computer at that speed, and is on its way."""
    claimed_cycles, spare = _claim_on(computer, cycles, cpu_hz)
    computer.incoming += 1
    computer.incoming_cycles += claimed_cycles
    computer.incoming_spare += spare


@rule
def remove_incoming(computer: Load, cycles: float, cpu_hz: float) -> None:
    """Stop counting a subtask as on its way, since it has arrived or been withdrawn."""
    claimed_cycles, spare = _claim_on(computer, cycles, cpu_hz)
    computer.incoming -= 1
    computer.incoming_cycles = max(computer.incoming_cycles - claimed_cycles, 0.0) if computer.incoming else 0.0
    computer.incoming_spare = computer.incoming_spare - spare if computer.incoming else 0.0
