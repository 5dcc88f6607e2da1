"""An RV plans a task from its view, keeps to the plan, and plans again when the planned place is closed or full."""

import math

from offramp.model.action import CLOSED
from offramp.model.computing import run_s
from offramp.model.episode import NOBODY, Episode
from offramp.model.hazards import is_passed_over
from offramp.model.heft.plan import MOST_PROCESSORS, Plan, Processor
from offramp.model.heft.planner import Problem, plan_task
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, SV, is_wired
from offramp.model.loads import expected_wait_and_slowdown, load_count, work_left_s
from offramp.model.mobility import period_at
from offramp.model.nodes import (
    downlink_resource,
    is_vehicle,
    node_of_place,
    uplink_resource,
    wire_resource,
    wired_server,
)
from offramp.model.observation.common import sorting_cost
from offramp.model.ordering import insert_sorted
from offramp.model.plain_policies import GREEDY, choose_plainly
from offramp.model.view import (
    LOCAL_PLACE,
    MEC_PLACE,
    NEAREST_RSU,
    Peer,
    View,
    is_covered,
    rate_from_peer_bps,
    rate_to_peer_bps,
    upload_bytes,
)
from offramp.model.wires import wire_s
from offramp.model.work import IN_FLIGHT, UNDECIDED, Work

# Places may close at every decision. Planning all of a large task each time would take the cube of its size.
_PLANNED_AGAIN = 64
_GIGABYTE = 1e9


@rule
def follow_plan(episode: Episode, work: Work, view: View, plan: Plan) -> int:
    """Return the planned place of the subtask that is due, after planning if it has none that it may take."""
    progress = work.progress[view.point.subtask]
    place = _usable_place(episode, view, progress.planned_node)
    if place == CLOSED:
        _plan(episode, work, view, plan)
        place = _usable_place(episode, view, progress.planned_node)
    if place == CLOSED:  # The RV is full, and the plan trusts no other place to return the result.
        place = choose_plainly(GREEDY, episode, work, view)
    return place


@rule
def _usable_place(episode: Episode, view: View, node: int) -> int:
    """Return the position of that node's place, or CLOSED if it is not open or is passed over as full."""
    at = _place_of(episode, view, node)
    return CLOSED if at == CLOSED or is_passed_over(view, view.places[at]) else at


@rule
def _place_of(episode: Episode, view: View, node: int) -> int:
    for at in range(view.point.place_count):
        if node_of_place(episode, view.point.rv, view.places[at].kind, view.places[at].server) == node:
            return at
    return CLOSED


@rule
def _plan(episode: Episode, work: Work, view: View, plan: Plan) -> None:
    """Set the `planned_node` of the task's undecided subtasks. After its first plan, only the next few get one."""
    point = view.point
    first = episode.tasks[point.task].first_subtask
    subtasks = episode.tasks[point.task].subtask_count
    if subtasks > len(plan.steps):
        raise ValueError("a task has more subtasks than `heft` can plan")
    left_to_plan = subtasks if work.progress[point.subtask].planned_node == NOBODY else _PLANNED_AGAIN
    for position in range(first, first + subtasks):
        at = work.order[position].index
        is_pending = first + at == point.subtask or (left_to_plan > 0 and work.progress[first + at].state == UNDECIDED)
        plan.steps[at].is_pending = is_pending
        left_to_plan -= is_pending
    count = _list_processors(episode, work, view, plan)
    _lay_wires(episode, work, plan, count, point.now_s)
    for at in range(subtasks):
        if not plan.steps[at].is_pending:
            _note_settled(episode, work, plan, count, first, at)
    due = point.subtask - first
    problem = Problem(
        point.task, due, count, point.now_s, point.round_trip_s, sends_early=False, radio_wait_s=point.radio_wait_s
    )
    plan_task(episode, problem, plan)
    for at in range(subtasks):
        if plan.steps[at].is_pending:
            work.progress[first + at].planned_node = plan.processors[plan.steps[at].processor].node


@rule
def _list_processors(episode: Episode, work: Work, view: View, plan: Plan) -> int:
    """Fill in the processors, and return their number.

    They are local, MEC, the other open places by expected cost, and then the SVs that only later subtasks may use.
    Out of coverage, the nearest RSU keeps its position for the outputs that it may hold, and is open to no subtask.
    """
    point = view.point
    best = plan.order[:MOST_PROCESSORS]  # Each index is a place's, or from `place_count` on a peer's.
    count = 0
    for at in range(point.place_count):
        is_first = at == LOCAL_PLACE or (at == MEC_PLACE and is_covered(view))
        count = insert_sorted(best, count, -1.0 if is_first else sorting_cost(view.places[at]), at)
    if not is_covered(view):
        count = insert_sorted(best, count, -1.0, point.place_count + NEAREST_RSU)
    for at in range(point.first_sv_peer, point.peer_count):
        peer = view.peers[at]
        if count < len(best) and peer.usable and _place_of(episode, view, peer.server) == CLOSED:
            count = insert_sorted(best, count, math.inf, point.place_count + at)
    for at in range(count):
        is_open = best[at].index < point.place_count
        processor = plan.processors[at]
        if is_open:
            place = view.places[best[at].index]
            processor.kind = place.kind
            processor.node = node_of_place(episode, point.rv, place.kind, place.server)
            peer = view.peers[max(place.peer, NEAREST_RSU)]
            processor.way = at if is_wired(place.kind) and place.peer != NEAREST_RSU else LOCAL_PLACE
            is_open = not is_passed_over(view, place)
        else:
            peer = view.peers[best[at].index - point.place_count]
            processor.kind = peer.kind
            processor.node = node_of_place(episode, point.rv, peer.kind, peer.server)
            processor.way = LOCAL_PLACE
        speed_hz = _note_computer(episode, work, view, plan, at, peer)
        _list_options(episode, work, view, plan, at, peer, speed_hz, is_open)
    return count


@rule
def _note_computer(episode: Episode, work: Work, view: View, plan: Plan, at: int, peer: Peer) -> float:
    """Fill in a processor's load, and return the speed that a subtask may expect of it."""
    processor = plan.processors[at]
    now_s = view.point.now_s
    load = work.resources[processor.node]
    jobs = load_count(load, now_s)
    wait_s, slowdown = expected_wait_and_slowdown(load, jobs, now_s)
    busy = min(jobs, load.units)
    processor.cpu_hz = load.cpu_hz
    processor.cores = load.units
    processor.busy_s = work_left_s(load, now_s) / max(busy, 1)
    # Where the cores are shared, nothing waits and all is slower.
    processor.idle_cores = load.units if busy == load.units and wait_s == 0.0 else load.units - busy
    may_lose_result = processor.kind == SV or (is_wired(processor.kind) and not episode.constants.handover)
    processor.contact_s = peer.contact_s if may_lose_result else math.inf
    if processor.kind == SV:
        budget_j = episode.vehicles[peer.server].energy_budget_j
        processor.energy_budget_j = budget_j
        processor.slot = period_at(now_s, episode.constants.slot_s)
        processor.spent_j = budget_j - peer.budget_left_j
    return load.cpu_hz / slowdown


@rule
def _list_options(
    episode: Episode, work: Work, view: View, plan: Plan, processor: int, peer: Peer, speed_hz: float, is_open: bool
) -> None:
    """Fill in each pending subtask's times on a processor. Fades are known only for the one that is due."""
    point = view.point
    task = episode.tasks[view.point.task]
    kind = plan.processors[processor].kind
    up_slowdown, down_slowdown = _note_links(episode, work, plan.processors[processor], peer, point.now_s)
    up_bps, down_bps = _full_rates_bps(episode, view, kind, peer, peer.mean_snr_per_w)
    for at in range(task.subtask_count):
        if plan.steps[at].is_pending:
            option = plan.options[at][processor]
            option.run_s = run_s(episode.subtasks[task.first_subtask + at].cycles, speed_hz)
            option.is_open = kind == LOCAL or peer.usable
            option.up_bps = up_bps / up_slowdown
            option.down_bps = down_bps / down_slowdown
    due = plan.options[point.subtask - task.first_subtask][processor]
    due.is_open = is_open
    up_bps, down_bps = _full_rates_bps(episode, view, kind, peer, peer.snr_per_w)
    due.up_bps = up_bps / up_slowdown
    due.down_bps = down_bps / down_slowdown


@rule
def _note_links(episode: Episode, work: Work, processor: Processor, peer: Peer, now_s: float) -> tuple[float, float]:
    """Fill in the waits for a processor's uplink and downlink, and return how much slower each is than alone."""
    processor.up_wait_s = 0.0
    processor.down_wait_s = 0.0
    if not (is_wired(processor.kind) and peer.usable):
        return 1.0, 1.0
    uplink = work.resources[uplink_resource(episode, peer.server)]
    downlink = work.resources[downlink_resource(episode, peer.server)]
    processor.up_wait_s, up_slowdown = expected_wait_and_slowdown(uplink, uplink.jobs, now_s)
    processor.down_wait_s, down_slowdown = expected_wait_and_slowdown(downlink, downlink.jobs, now_s)
    return up_slowdown, down_slowdown


@rule
def _full_rates_bps(episode: Episode, view: View, kind: int, peer: Peer, snr_per_w: float) -> tuple[float, float]:
    """Return the rates up and down. They are infinite where nothing is sent."""
    if kind == LOCAL or not peer.usable:
        return math.inf, math.inf
    size_bytes = upload_bytes(view, peer)
    up_bps = rate_to_peer_bps(episode, view, peer, size_bytes, episode.vehicles[view.point.rv].tx_power_w, snr_per_w)
    down_bps = rate_from_peer_bps(episode, view, peer, size_bytes, snr_per_w)
    return up_bps, down_bps


@rule
def _wired_end(episode: Episode, plan: Plan, at: int) -> int:
    """Return the wired server at which a processor's wires end. For a vehicle it is the nearest RSU."""
    processor = plan.processors[at if is_wired(plan.processors[at].kind) else MEC_PLACE]
    return wired_server(episode, processor.node)


@rule
def _lay_wires(episode: Episode, work: Work, plan: Plan, count: int, now_s: float) -> None:
    """Fill in the wire between each two of so many processors."""
    for one in range(count):
        for other in range(count):
            wire = plan.wires[one][other]
            start = _wired_end(episode, plan, one)
            end = _wired_end(episode, plan, other)
            wire.latency_s = wire_s(episode, start, end, 0.0)
            wire.s_per_byte = (wire_s(episode, start, end, _GIGABYTE) - wire.latency_s) / _GIGABYTE
            load = work.resources[wire_resource(episode, start, end)]
            wire.wait_s, _ = expected_wait_and_slowdown(load, load.jobs, now_s)


@rule
def _note_settled(episode: Episode, work: Work, plan: Plan, count: int, first: int, at: int) -> None:
    """Fill in the step of a subtask that is not planned now.

    One in flight is expected when its computer's backlog is done. An RSU that has closed counts as the nearest.
    """
    progress = work.progress[first + at]
    step = plan.steps[at]
    is_decided = progress.state != UNDECIDED
    node = node_of_place(episode, progress.rv, progress.kind, progress.server) if is_decided else progress.planned_node
    step.processor = LOCAL_PLACE if is_vehicle(episode, node) else MEC_PLACE
    for processor in range(count):
        if plan.processors[processor].node == node:
            step.processor = processor
    step.finish_s = plan.processors[step.processor].busy_s if progress.state == IN_FLIGHT else 0.0
