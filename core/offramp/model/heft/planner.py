"""HEFT (Topcuoglu, Hariri and Wu, 2002): subtasks in the order of their upward ranks, each where it finishes first.

It also books the RV's one radio, and weighs a finish time against the RV's energy as a task's cost does.
"""

import math
from typing import NamedTuple

from offramp.model.computing import computation, compute_energy_j
from offramp.model.cost import weighted_cost
from offramp.model.episode import NOBODY, Episode, Subtask
from offramp.model.heft.plan import FIRST_BOOKING, FIRST_CORE, MOST_CORES, RADIO, Booking, Plan
from offramp.model.inputs import flow_bytes, returned_bytes
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, SV, is_wired
from offramp.model.lease import budget_covers, budget_left_j, take_lease
from offramp.model.radio import alone_s, upload_energy_j
from offramp.model.ranking import sort_by_rank
from offramp.model.tables import Table
from offramp.model.user_rules import Computation
from offramp.model.view import LOCAL_PLACE, MEC_PLACE

# Even a choice that sends nothing waits for the radio, so it fits nowhere between two uploads that touch.
_INSTANT_S = 1e-9


class Problem(NamedTuple):
    """A task's row, and the position of its subtask that goes first. The first two processors are local and MEC.

    In HEFT's paper a processor `sends_early`: each output as it is made. An RV asks for them when all are made.
    Its radio is free after `radio_wait_s`.
    """

    task: int
    due: int
    processors: int
    now_s: float
    round_trip_s: float
    sends_early: bool
    radio_wait_s: float = 0.0


class _Inputs(NamedTuple):
    """A subtask's way in. What it gets from the RV takes these steps in turn, and the rest takes `gather_s`."""

    fetch_s: float
    link_wait_s: float
    upload_s: float
    wire_s: float
    gather_s: float


class _Slot(NamedTuple):
    """A subtask on a processor. It would go after the bookings `on_radio` and `on_core`."""

    cost: float
    processor: int
    on_radio: int
    decided_s: float
    held_from_s: float
    held_s: float
    on_core: int
    start_s: float
    finish_s: float


@rule
def plan_task(episode: Episode, problem: Problem, plan: Plan) -> None:
    """Fill the plan's pending steps, from its processors, options and wires. Ties go to the first processor."""
    task = episode.tasks[problem.task]
    subtasks = episode.subtasks[task.first_subtask : task.first_subtask + task.subtask_count]
    _begin(episode, problem, plan, subtasks)
    _rank(episode, problem, plan, subtasks)
    last_s = 0.0
    for position in range(len(subtasks)):
        at = subtasks[plan.order[position].index].topological
        if plan.steps[at].is_pending:
            ready_s = plan.steps[at].ready_s if episode.constants.parallel else last_s
            best = _Slot(math.inf, LOCAL_PLACE, RADIO, 0.0, 0.0, 0.0, FIRST_CORE, 0.0, 0.0)
            for processor in range(problem.processors):
                if plan.options[at][processor].is_open:
                    slot = _slot(episode, problem, plan, subtasks, at, processor, ready_s)
                    best = slot if slot.cost < best.cost else best
            _take(episode, problem, plan, subtasks[at], at, best)
            last_s = best.finish_s


@rule
def _begin(episode: Episode, problem: Problem, plan: Plan, subtasks: Table[Subtask]) -> None:
    """Clear the bookings and ranks, and have each subtask wait for its predecessors that are under way."""
    plan.bookings[RADIO].end_s = problem.radio_wait_s
    plan.bookings[RADIO].following = NOBODY
    for at in range(problem.processors):
        processor = plan.processors[at]
        for core in range(min(processor.cores, MOST_CORES)):
            first = plan.bookings[FIRST_CORE + at * MOST_CORES + core]
            first.end_s = 0.0 if core < processor.idle_cores else processor.busy_s
            first.following = NOBODY
    for at in range(len(subtasks)):
        plan.steps[at].ready_s = 0.0
        plan.steps[at].rank_s = 0.0
    for at in range(len(subtasks)):
        if not plan.steps[at].is_pending and plan.steps[at].finish_s > 0.0:
            _hold_back_successors(episode, plan, subtasks[at], plan.steps[at].finish_s)


@rule
def _hold_back_successors(episode: Episode, plan: Plan, subtask: Subtask, finish_s: float) -> None:
    """Make a subtask's successors ready no sooner than its finish."""
    for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
        step = plan.steps[episode.edges[edge].successor]
        step.ready_s = max(step.ready_s, finish_s)


@rule
def _rank(episode: Episode, problem: Problem, plan: Plan, subtasks: Table[Subtask]) -> None:
    """Work out the upward ranks, with times that are means over the processors, and sort `order` by them.

    The due subtask goes first. `order` has positions in the topological order, so equal ranks keep predecessors first.
    """
    count = problem.processors
    latency_s = 0.0
    wire_s_per_byte = 0.0
    wired = 0.0
    for one in range(count):
        wired += is_wired(plan.processors[one].kind) / count
        for other in range(count):
            latency_s += plan.wires[one][other].latency_s / (count * (count - 1))
            wire_s_per_byte += plan.wires[one][other].s_per_byte / (count * (count - 1))
    for position in range(len(subtasks) - 1, -1, -1):
        at = subtasks[position].topological
        subtask = subtasks[at]
        step = plan.steps[at]
        options = plan.options[at]
        s_per_byte = wire_s_per_byte
        plan.order[position].value = 0.0
        if not step.is_pending:
            continue
        for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
            step.rank_s = max(step.rank_s, plan.steps[episode.edges[edge].successor].rank_s)
        for one in range(count):
            own_s = alone_s(subtask.input_bytes, options[one].up_bps) + _return_s(problem, plan, subtask, at, one)
            own_s += plan.processors[one].up_wait_s if subtask.input_bytes else 0.0
            step.rank_s += (options[one].run_s + own_s) / count
            # Of an edge's bytes, the share `wired` starts on a server, and the rest on the RV.
            if is_wired(plan.processors[one].kind):
                s_per_byte += alone_s(1.0 - wired, options[one].up_bps) / count
            else:
                s_per_byte += (alone_s(wired, options[MEC_PLACE].down_bps) + alone_s(1.0, options[one].up_bps)) / count
        for row in range(subtask.first_flow, subtask.first_flow + subtask.flow_count):
            flow = episode.flows[row]
            source = plan.steps[flow.source]
            size_bytes = flow_bytes(flow, subtasks[flow.source])
            if size_bytes:
                source.rank_s = max(source.rank_s, step.rank_s + latency_s + size_bytes * s_per_byte)
        plan.order[position].value = math.inf if at == problem.due else step.rank_s
    sort_by_rank(plan.order[: len(subtasks)])


@rule
def _wire_s(plan: Plan, one: int, other: int, size_bytes: float) -> float:
    wire = plan.wires[one][other]
    return wire.latency_s + size_bytes * wire.s_per_byte + (wire.wait_s if size_bytes else 0.0)


@rule
def _download_s(plan: Plan, at: int, processor: int, size_bytes: float) -> float:
    wait_s = plan.processors[processor].down_wait_s if size_bytes else 0.0
    return wait_s + alone_s(size_bytes, plan.options[at][processor].down_bps)


@rule
def _return_s(problem: Problem, plan: Plan, subtask: Subtask, at: int, processor: int) -> float:
    """Return how long a subtask's result takes from a processor to the RV."""
    kind = plan.processors[processor].kind
    if kind == LOCAL:
        return 0.0
    size_bytes = subtask.output_bytes if kind == SV else returned_bytes(subtask)
    wire_s = _wire_s(plan, processor, plan.processors[processor].way, size_bytes)
    return wire_s + _download_s(plan, at, processor, size_bytes) + problem.round_trip_s


@rule
def _move_inputs(
    episode: Episode, problem: Problem, plan: Plan, subtasks: Table[Subtask], at: int, processor: int
) -> _Inputs:
    """Return how long a subtask's inputs take to a processor, from where its predecessors are planned."""
    subtask = subtasks[at]
    kind = plan.processors[processor].kind
    near_bytes = subtask.input_bytes
    far_bytes = 0.0
    gather_s = 0.0
    for row in range(subtask.first_flow, subtask.first_flow + subtask.flow_count):
        flow = episode.flows[row]
        source = plan.steps[flow.source]
        size_bytes = flow_bytes(flow, subtasks[flow.source])
        if size_bytes and is_wired(plan.processors[source.processor].kind):
            lead_s = plan.steps[at].ready_s - source.finish_s if problem.sends_early else 0.0
            gather_s = max(gather_s, _wire_s(plan, source.processor, processor, size_bytes) - lead_s)
            far_bytes += size_bytes
        else:
            near_bytes += size_bytes
    upload_s = alone_s(near_bytes + far_bytes * (kind == SV), plan.options[at][processor].up_bps)
    if is_wired(kind):
        wait_s = plan.processors[processor].up_wait_s if near_bytes else 0.0
        wire_s = _wire_s(plan, plan.processors[processor].way, processor, near_bytes)
        return _Inputs(0.0, wait_s, upload_s, wire_s, gather_s)
    fetch_s = gather_s + _download_s(plan, at, MEC_PLACE, far_bytes)
    fetch_s += problem.round_trip_s if far_bytes else 0.0
    return _Inputs(fetch_s, 0.0, upload_s, 0.0, 0.0)


@rule
def _first_gap(bookings: Table[Booking], before: int, ready_s: float, length_s: float) -> tuple[float, int]:
    """Return the start of the first gap of that length from `ready_s` on, and the booking before it."""
    start_s = max(ready_s, bookings[before].end_s)
    after = bookings[before].following
    while after != NOBODY and start_s + length_s > bookings[after].start_s:
        start_s = max(start_s, bookings[after].end_s)
        before = after
        after = bookings[after].following
    return start_s, before


@rule
def _slot(
    episode: Episode, problem: Problem, plan: Plan, subtasks: Table[Subtask], at: int, where: int, ready_s: float
) -> _Slot:
    """Return a subtask's earliest slot on a processor. Its cost is infinite out of range, or on an SV out of energy."""
    constants = episode.constants
    processor = plan.processors[where]
    run_s = plan.options[at][where].run_s
    inputs = _move_inputs(episode, problem, plan, subtasks, at, where)
    sending_s = inputs.link_wait_s + inputs.upload_s
    if constants.immediate:  # Only an upload holds the radio, or waits for it.
        held_s = sending_s
        held_from_s, on_radio = _first_gap(plan.bookings, RADIO, ready_s + inputs.fetch_s, held_s)
        decided_s = ready_s
        sent_s = held_from_s + held_s - ready_s if held_s else inputs.fetch_s
    else:
        sent_s = inputs.fetch_s + sending_s
        held_s = 0.0 if processor.kind == LOCAL else sent_s
        held_from_s, on_radio = _first_gap(plan.bookings, RADIO, ready_s, max(held_s, _INSTANT_S))
        decided_s = held_from_s
    moving_s = max(sent_s + inputs.wire_s, inputs.gather_s)
    start_s = math.inf
    on_core = FIRST_CORE + where * MOST_CORES
    for core in range(on_core, on_core + min(processor.cores, MOST_CORES)):
        gap_s, before = _first_gap(plan.bookings, core, decided_s + moving_s, run_s)
        if gap_s < start_s:
            start_s = gap_s
            on_core = before
        if gap_s == decided_s + moving_s:
            break
    finish_s = start_s + run_s + _return_s(problem, plan, subtasks[at], at, where)
    what = _computation(episode, problem, plan, at, where)
    energy_j = upload_energy_j(episode.vehicles[episode.tasks[problem.task].vehicle].tx_power_w, inputs.upload_s)
    energy_j += compute_energy_j(constants, what) if processor.kind == LOCAL else 0.0
    weighed = weighted_cost(constants, finish_s, energy_j)
    if processor.kind == SV:
        left_j = budget_left_j(constants, processor, processor.energy_budget_j, problem.now_s + decided_s)
        if not budget_covers(constants, left_j, what):
            weighed = math.inf
    if start_s + run_s >= processor.contact_s:
        weighed = math.inf
    return _Slot(weighed, where, on_radio, decided_s, held_from_s, held_s, on_core, start_s, finish_s)


@rule
def _computation(episode: Episode, problem: Problem, plan: Plan, at: int, where: int) -> Computation:
    row = episode.tasks[problem.task].first_subtask + at
    return computation(episode, problem.task, row, plan.processors[where].node, plan.processors[where].cpu_hz)


@rule
def _book(bookings: Table[Booking], row: int, before: int, start_s: float, length_s: float) -> None:
    """Make that row the booking that follows `before`, unless it takes no time."""
    if length_s:
        booking = bookings[row]
        booking.start_s = start_s
        booking.end_s = start_s + length_s
        booking.following = bookings[before].following
        bookings[before].following = row


@rule
def _take(episode: Episode, problem: Problem, plan: Plan, subtask: Subtask, at: int, slot: _Slot) -> None:
    """Plan a subtask in that slot: book the radio and the core, and take an SV's lease."""
    plan.steps[at].processor = slot.processor
    plan.steps[at].finish_s = slot.finish_s
    processor = plan.processors[slot.processor]
    row = FIRST_BOOKING + 2 * at
    _book(plan.bookings, row, slot.on_radio, slot.held_from_s, slot.held_s)
    _book(plan.bookings, row + 1, slot.on_core, slot.start_s, plan.options[at][slot.processor].run_s)
    _hold_back_successors(episode, plan, subtask, slot.finish_s)
    if processor.kind == SV:
        rv = episode.tasks[problem.task].vehicle
        decided_s = problem.now_s + slot.decided_s
        what = _computation(episode, problem, plan, at, slot.processor)
        take_lease(episode.constants, processor, rv, decided_s, what)
