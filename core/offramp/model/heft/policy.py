"""An RV plans a task from its view, keeps to the plan, and plans again when the planned place is closed."""

import math

from offramp.model.channel import expected_slowdown
from offramp.model.data import is_wired, wire_s
from offramp.model.episode import NOBODY, Episode
from offramp.model.heft.plan import MOST_PROCESSORS, Plan
from offramp.model.heft.planner import Problem, plan_task
from offramp.model.jit import rule
from offramp.model.kinds import SV
from offramp.model.mobility import period_at
from offramp.model.observation import CLOSED
from offramp.model.ordering import insert_sorted
from offramp.model.radio import full_rate_bps
from offramp.model.resource import expected_wait_and_speed, load_count, run_s, work_left_s
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, Peer, View
from offramp.model.work import IN_FLIGHT, UNDECIDED, Work, node_of_place

# Places may close at every decision. Planning all of a large task each time would take the cube of its size.
_PLANNED_AGAIN = 64
_GIGABYTE = 1e9


@rule
def follow_plan(episode: Episode, work: Work, view: View) -> int:
    progress = work.progress[view.point.subtask]
    if _place_of(episode, view, progress.planned_node) == CLOSED:
        _plan(episode, work, view)
    return _place_of(episode, view, progress.planned_node)


@rule
def _place_of(episode: Episode, view: View, node: int) -> int:
    for at in range(view.point.place_count):
        if node_of_place(episode, view.point.rv, view.places[at].kind, view.places[at].server) == node:
            return at
    return CLOSED


@rule
def _plan(episode: Episode, work: Work, view: View) -> None:
    point, plan = view.point, view.plan
    first, subtasks = episode.tasks[point.task].first_subtask, episode.tasks[point.task].subtask_count
    if subtasks > len(plan.steps):
        raise ValueError("a task has more subtasks than `heft` has room for")
    room = subtasks if work.progress[point.subtask].planned_node == NOBODY else _PLANNED_AGAIN
    for turn in range(first, first + subtasks):
        at = work.order[turn].index
        is_pending = first + at == point.subtask or (room > 0 and work.progress[first + at].state == UNDECIDED)
        plan.steps[at].is_pending, room = is_pending, room - is_pending
    count = _list_processors(episode, work, view)
    _lay_wires(episode, view, count)
    for at in range(subtasks):
        if not plan.steps[at].is_pending:
            _note_settled(episode, work, view, count, first, at)
    problem = Problem(point.task, point.subtask - first, count, point.now_s, point.round_trip_s, sends_early=False)
    plan_task(episode, problem, plan)
    for at in range(subtasks):
        if plan.steps[at].is_pending:
            work.progress[first + at].planned_node = plan.processors[plan.steps[at].processor].node


@rule
def _list_processors(episode: Episode, work: Work, view: View) -> int:
    """Local, MEC, other open places by expected cost, then SVs that only a later subtask may use. Count them."""
    point, best, count = view.point, view.plan.order[:MOST_PROCESSORS], 0
    for at in range(point.place_count):
        count = insert_sorted(best, count, view.places[at].expected_cost if at > MEC_PLACE else -1.0, at)
    for at in range(1, point.peer_count):
        seen = view.peers[at]
        if count < len(best) and seen.usable and _place_of(episode, view, seen.server) == CLOSED:
            count = insert_sorted(best, count, math.inf, point.place_count + at)
    for at in range(count):
        is_open, processor = best[at].index < point.place_count, view.plan.processors[at]
        if is_open:
            place = view.places[best[at].index]
            processor.kind, processor.node = place.kind, node_of_place(episode, point.rv, place.kind, place.server)
            peer = max(place.peer, 0)
        else:
            peer = best[at].index - point.place_count
            processor.kind, processor.node = SV, view.peers[peer].server
        speed_hz = _note_computer(episode, work, view, at, view.peers[peer])
        _list_options(episode, view, at, view.peers[peer], speed_hz, is_open)
    return count


@rule
def _note_computer(episode: Episode, work: Work, view: View, at: int, seen: Peer) -> float:
    """Return the speed that a subtask may expect of it."""
    processor, now_s = view.plan.processors[at], view.point.now_s
    load = work.computers[processor.node]
    wait_s, speed_hz = expected_wait_and_speed(load, now_s)
    busy = min(load_count(load, now_s), load.cores)
    processor.cpu_hz, processor.cores = load.cpu_hz, load.cores
    processor.busy_s = work_left_s(load, now_s) / max(busy, 1)
    # Where the cores are shared, nothing waits and all is slower.
    processor.idle_cores = load.cores if busy == load.cores and wait_s == 0.0 else load.cores - busy
    if processor.kind == SV:
        budget_j = episode.vehicles[seen.server].energy_budget_j
        processor.contact_s, processor.energy_budget_j = seen.contact_s, budget_j
        processor.slot, processor.spent_j = period_at(now_s, episode.constants.slot_s), budget_j - seen.budget_left_j
    return speed_hz


@rule
def _list_options(episode: Episode, view: View, processor: int, seen: Peer, speed_hz: float, is_open: bool) -> None:
    """The RV knows the fades of the subtask that is due. For the others it takes their mean."""
    point, plan, task = view.point, view.plan, episode.tasks[view.point.task]
    up_bps, down_bps = _rates_bps(episode, view, processor, seen, seen.mean_snr_per_w)
    for at in range(task.subtask_count):
        if plan.steps[at].is_pending:
            option = plan.options[at][processor]
            option.run_s = run_s(episode.subtasks[task.first_subtask + at].cycles, speed_hz)
            option.is_open, option.up_bps, option.down_bps = True, up_bps, down_bps
    due = plan.options[point.subtask - task.first_subtask][processor]
    due.is_open, (due.up_bps, due.down_bps) = is_open, _rates_bps(episode, view, processor, seen, seen.snr_per_w)


@rule
def _rates_bps(episode: Episode, view: View, processor: int, seen: Peer, snr_per_w: float) -> tuple[float, float]:
    """Up and down, beside the transfers that are in progress."""
    if processor == LOCAL_PLACE:
        return math.inf, math.inf
    up_bps = full_rate_bps(seen.bandwidth_hz, episode.vehicles[view.point.rv].tx_power_w * snr_per_w)
    down_bps = full_rate_bps(seen.downlink_hz, seen.tx_power_w * snr_per_w)
    return up_bps / expected_slowdown(seen.uploads), down_bps / expected_slowdown(seen.downloads)


@rule
def _wired_end(episode: Episode, plan: Plan, at: int) -> int:
    return plan.processors[at if is_wired(plan.processors[at].kind) else MEC_PLACE].node - len(episode.vehicles)


@rule
def _lay_wires(episode: Episode, view: View, count: int) -> None:
    plan = view.plan
    for one in range(count):
        for other in range(count):
            wire, start, end = plan.wires[one][other], _wired_end(episode, plan, one), _wired_end(episode, plan, other)
            wire.latency_s = wire_s(episode, start, end, 0.0)
            wire.s_per_byte = (wire_s(episode, start, end, _GIGABYTE) - wire.latency_s) / _GIGABYTE


@rule
def _note_settled(episode: Episode, work: Work, view: View, count: int, first: int, at: int) -> None:
    """One in flight is expected when its computer's backlog is done. An RSU that has closed counts as the nearest."""
    progress, plan, step = work.progress[first + at], view.plan, view.plan.steps[at]
    is_decided = progress.state != UNDECIDED
    node = node_of_place(episode, progress.rv, progress.kind, progress.server) if is_decided else progress.planned_node
    step.processor = MEC_PLACE if node >= len(episode.vehicles) else LOCAL_PLACE
    for processor in range(count):
        if plan.processors[processor].node == node:
            step.processor = processor
    step.finish_s = plan.processors[step.processor].busy_s if progress.state == IN_FLIGHT else 0.0
