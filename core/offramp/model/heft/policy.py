"""An RV plans a task from its view, keeps to the plan, and plans again when the planned place is closed."""

import math

from offramp.model.action import CLOSED
from offramp.model.computing import run_s
from offramp.model.episode import NOBODY, Episode
from offramp.model.heft.plan import MOST_PROCESSORS, Plan
from offramp.model.heft.planner import Problem, plan_task
from offramp.model.jit import rule
from offramp.model.kinds import SV, is_wired
from offramp.model.loads import expected_wait_and_slowdown, load_count, shared_link_slowdown, work_left_s
from offramp.model.mobility import period_at
from offramp.model.nodes import is_vehicle, node_of_place
from offramp.model.ordering import insert_sorted
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, Peer, View, rate_from_peer_bps, rate_to_peer_bps, upload_bytes
from offramp.model.wires import wire_s
from offramp.model.work import IN_FLIGHT, UNDECIDED, Work

# Places may close at every decision. Planning all of a large task each time would take the cube of its size.
_PLANNED_AGAIN = 64
_GIGABYTE = 1e9


@rule
def follow_plan(episode: Episode, work: Work, view: View, plan: Plan) -> int:
    """Return the planned place of the subtask that is due, after planning if it has none that is open."""
    progress = work.progress[view.point.subtask]
    if _place_of(episode, view, progress.planned_node) == CLOSED:
        _plan(episode, work, view, plan)
    return _place_of(episode, view, progress.planned_node)


@rule
def _place_of(episode: Episode, view: View, node: int) -> int:
    for at in range(view.point.place_count):
        if node_of_place(episode, view.point.rv, view.places[at].kind, view.places[at].server) == node:
            return at
    return CLOSED


@rule
def _plan(episode: Episode, work: Work, view: View, plan: Plan) -> None:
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
    _lay_wires(episode, plan, count)
    for at in range(subtasks):
        if not plan.steps[at].is_pending:
            _note_settled(episode, work, plan, count, first, at)
    problem = Problem(point.task, point.subtask - first, count, point.now_s, point.round_trip_s, sends_early=False)
    plan_task(episode, problem, plan)
    for at in range(subtasks):
        if plan.steps[at].is_pending:
            work.progress[first + at].planned_node = plan.processors[plan.steps[at].processor].node


@rule
def _list_processors(episode: Episode, work: Work, view: View, plan: Plan) -> int:
    """List and count them: local, MEC, other open places by expected cost, then SVs for later subtasks only."""
    point = view.point
    best = plan.order[:MOST_PROCESSORS]
    count = 0
    for at in range(point.place_count):
        count = insert_sorted(best, count, view.places[at].expected_cost if at > MEC_PLACE else -1.0, at)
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
            peer = view.peers[max(place.peer, 0)]
        else:
            peer = view.peers[best[at].index - point.place_count]
            processor.kind = SV
            processor.node = peer.server
        speed_hz = _note_computer(episode, work, view, plan, at, peer)
        _list_options(episode, view, plan, at, peer, speed_hz, is_open)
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
    if processor.kind == SV:
        budget_j = episode.vehicles[peer.server].energy_budget_j
        processor.contact_s = peer.contact_s
        processor.energy_budget_j = budget_j
        processor.slot = period_at(now_s, episode.constants.slot_s)
        processor.spent_j = budget_j - peer.budget_left_j
    return load.cpu_hz / slowdown


@rule
def _list_options(
    episode: Episode, view: View, plan: Plan, processor: int, peer: Peer, speed_hz: float, is_open: bool
) -> None:
    """Fill in each pending subtask's times on a processor. Fades are known only for the one that is due."""
    point = view.point
    task = episode.tasks[view.point.task]
    up_bps, down_bps = _rates_bps(episode, view, processor, peer, peer.mean_snr_per_w)
    for at in range(task.subtask_count):
        if plan.steps[at].is_pending:
            option = plan.options[at][processor]
            option.run_s = run_s(episode.subtasks[task.first_subtask + at].cycles, speed_hz)
            option.is_open = True
            option.up_bps = up_bps
            option.down_bps = down_bps
    due = plan.options[point.subtask - task.first_subtask][processor]
    due.is_open = is_open
    due.up_bps, due.down_bps = _rates_bps(episode, view, processor, peer, peer.snr_per_w)


@rule
def _rates_bps(episode: Episode, view: View, processor: int, peer: Peer, snr_per_w: float) -> tuple[float, float]:
    """Return the rates up and down, beside the transfers that are in progress."""
    if processor == LOCAL_PLACE:
        return math.inf, math.inf
    size_bytes = upload_bytes(view, peer)
    up_bps = rate_to_peer_bps(episode, view, peer, size_bytes, episode.vehicles[view.point.rv].tx_power_w, snr_per_w)
    down_bps = rate_from_peer_bps(episode, view, peer, size_bytes, snr_per_w)
    return up_bps / shared_link_slowdown(peer.uploads), down_bps / shared_link_slowdown(peer.downloads)


@rule
def _wired_end(episode: Episode, plan: Plan, at: int) -> int:
    return plan.processors[at if is_wired(plan.processors[at].kind) else MEC_PLACE].node - len(episode.vehicles)


@rule
def _lay_wires(episode: Episode, plan: Plan, count: int) -> None:
    for one in range(count):
        for other in range(count):
            wire = plan.wires[one][other]
            start = _wired_end(episode, plan, one)
            end = _wired_end(episode, plan, other)
            wire.latency_s = wire_s(episode, start, end, 0.0)
            wire.s_per_byte = (wire_s(episode, start, end, _GIGABYTE) - wire.latency_s) / _GIGABYTE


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
