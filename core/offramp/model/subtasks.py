"""A subtask's time in flight, as its RV has it. Here an action is carried out.

The engine walks the route that `start_subtask` stores, and reports back through the other functions. An RV's own
computer is driven from here, in every engine.
"""

import math

from offramp.model.action import DEFAULT, Action, or_default
from offramp.model.allowed import has_actions, resolved_action
from offramp.model.computing import add_incoming, computation, compute_energy_j, join_computer, part_of, remove_incoming
from offramp.model.episode import NOBODY, Episode, task_due_s
from offramp.model.failures import REJECTED, condemn
from offramp.model.jit import rule, rule_on_demand
from offramp.model.kinds import LOCAL
from offramp.model.queues import push
from offramp.model.radio import upload_energy_j
from offramp.model.resource import end_job, withdraw
from offramp.model.route_store import ENDED, REFUSED, STARTED, WAITING, free_leg, store_leg, store_route
from offramp.model.routes import list_legs, rest_leg
from offramp.model.user_rules import Computation, QueuedComputation
from offramp.model.view import NEAREST_RSU, View
from offramp.model.work import IN_FLIGHT, UNDER_WAY, Progress, RvState, Work


@rule
def precedence_of(rv: int, number: int) -> int:
    """Return the precedence of an RV's decision: jobs that end together do so by RV, and then as they were decided."""
    return int(rv) * 2**32 + int(number) % 2**32


@rule
def rv_of_precedence(precedence: int) -> int:
    """Return the RV whose decision has that precedence."""
    return precedence >> 32


@rule_on_demand(0)
def start_subtask(episode: Episode, work: Work, rv_state: RvState, view: View, action: Action, now_s: float) -> int:
    """Carry out an action on the view's subtask. Its route is stored, and left in the view too. Return its legs' count.

    A subtask that leaves the RV holds its radio from now on, until `end_upload`, except in `immediate` execution.
    The rest of a split joins the RV's computer here.
    """
    row = view.point.subtask
    place = view.places[action.place]
    action = resolved_action(episode, view, action)
    leg_count = list_legs(episode, work, view, action)
    rv_state.undecided -= 1
    rv_state.in_flight += 1
    rv_state.decisions += 1

    progress = work.progress[row]
    progress.state = IN_FLIGHT
    progress.kind = place.kind
    progress.server = place.server
    progress.via = view.peers[NEAREST_RSU].server
    progress.way = view.peers[max(place.peer, NEAREST_RSU)].server
    progress.cycles = episode.subtasks[row].cycles
    progress.decided_s = now_s
    if not (progress.lost_results or progress.withdrawals):
        progress.first_decided_s = now_s
    progress.upload_s = 0.0
    progress.fetch_s = 0.0
    progress.link_wait_s = 0.0
    progress.download_s = 0.0
    progress.joined_s = math.inf
    progress.compute_start_s = math.inf
    progress.compute_end_s = math.inf
    progress.finish_s = math.inf
    work.tasks[progress.task].ready -= 1

    precedence = precedence_of(rv_state.vehicle, rv_state.decisions)
    progress.next_leg = store_route(work.routes, view.legs, leg_count, row, precedence)
    if has_actions(episode.constants):
        _record_action(progress, action)
    if action.fraction != DEFAULT:
        progress.rest = store_leg(work.routes, rest_leg(episode, view, action), row, precedence, NOBODY)
        _start_rest(episode, work, rv_state, progress.rest, now_s)
    if place.kind == LOCAL:
        add_incoming(work.resources[rv_state.vehicle], progress.cycles, or_default(action.cpu_hz, place.cpu_hz))
    elif not episode.constants.immediate:
        rv_state.uploading = True
        rv_state.radio_holder = row
        rv_state.grid_s = math.inf
    return leg_count


@rule
def _record_action(progress: Progress, action: Action) -> None:
    progress.tx_power_w = action.tx_power_w
    progress.cpu_hz = action.cpu_hz
    progress.link_share = action.link_share
    progress.fraction = action.fraction
    progress.local_cpu_hz = action.local_cpu_hz
    progress.away = UNDER_WAY
    progress.rest_start_s = math.inf
    progress.rest_end_s = math.inf


@rule
def _start_rest(episode: Episode, work: Work, rv_state: RvState, stored: int, now_s: float) -> None:
    """Have the part of a split that stays join the RV's computer."""
    leg = work.routes.legs[stored]
    add_incoming(work.resources[rv_state.vehicle], leg.amount, leg.rate)
    compute_until(work, rv_state, now_s)
    start_computing(episode, work, rv_state, stored, now_s)


@rule
def placed_computation(episode: Episode, work: Work, row: int, node: int, cpu_hz: float) -> Computation:
    """Return what a subtask in flight computes on that node: all its cycles, or that node's part of a split."""
    progress = work.progress[row]
    what = computation(episode, progress.task, row, node, cpu_hz)
    if not episode.constants.allows_fraction or progress.fraction == DEFAULT:
        return what
    return part_of(what, (1.0 - progress.fraction if what.is_local else progress.fraction) * what.cycles)


@rule
def end_upload(work: Work, rv_state: RvState, row: int, tx_power_w: float, upload_s: float) -> None:
    """Free the RV's radio if the subtask holds it, and charge the subtask for the time that it sent."""
    free_radio(rv_state, row)
    charge_upload(work, row, tx_power_w, upload_s)


@rule
def free_radio(rv_state: RvState, row: int) -> None:
    """Free the RV's radio, if the subtask in that row holds it."""
    if rv_state.radio_holder == row:
        rv_state.uploading = False
        rv_state.radio_holder = NOBODY


@rule
def charge_upload(work: Work, row: int, tx_power_w: float, upload_s: float) -> None:
    """Record for how long a subtask's upload was sent, and add the energy of that to its RV's."""
    work.progress[row].upload_s = upload_s
    work.progress[row].energy_j += upload_energy_j(tx_power_w, upload_s)


@rule
def start_computing(episode: Episode, work: Work, rv_state: RvState, stored: int, now_s: float) -> None:
    """Have a stored computing leg join its computer, or else condemn its task.

    The RV's own computer must have been driven up to now.
    """
    leg = work.routes.legs[stored]
    job = work.routes.jobs[stored]
    progress = work.progress[job.subtask]
    task = episode.tasks[progress.task]
    computer = work.resources[leg.resource]
    what = placed_computation(episode, work, job.subtask, leg.target, leg.rate)
    if what.is_local:
        remove_incoming(computer, leg.amount, leg.rate)
    joining = QueuedComputation(what, task.priority, task_due_s(task), now_s)
    if join_computer(episode.constants, computer, work.routes.jobs, stored, joining):
        job.state = STARTED
        charge_computing(episode, work, job.subtask, leg.target, leg.rate, 1.0)
        record_computing(work, stored)
    else:
        job.state = REFUSED
        condemn(work, rv_state, progress.task, REJECTED, now_s)


@rule
def charge_computing(episode: Episode, work: Work, row: int, node: int, cpu_hz: float, part: float) -> None:
    """Add that part of a subtask's computing energy on that node to its RV's energy, or to its servers'."""
    progress = work.progress[row]
    what = placed_computation(episode, work, row, node, cpu_hz)
    energy_j = part * compute_energy_j(episode.constants, what)
    if what.is_local:
        progress.energy_j += energy_j
    else:
        progress.server_energy_j += energy_j


@rule
def stop_computing(episode: Episode, work: Work, stored: int, now_s: float) -> None:
    """Take a stored computing leg off its computer. It pays only for the cycles that were done."""
    leg = work.routes.legs[stored]
    job = work.routes.jobs[stored]
    left_s = withdraw(work.resources[leg.resource], work.routes.jobs, stored, now_s)
    job.state = ENDED
    job.end_s = math.inf if job.start_s == math.inf else now_s
    part_left = left_s / job.seconds if job.seconds else 1.0
    charge_computing(episode, work, job.subtask, leg.target, leg.rate, -part_left)
    record_computing(work, stored)


@rule
def compute_locally(episode: Episode, work: Work, rv_state: RvState, row: int, now_s: float) -> None:
    """Start a local subtask's last leg, for an engine that does not walk stored routes. Its inputs are on the RV."""
    stored = work.progress[row].next_leg
    while work.routes.jobs[stored].following != NOBODY:
        stored = work.routes.jobs[stored].following
    compute_until(work, rv_state, now_s)
    start_computing(episode, work, rv_state, stored, now_s)


@rule
def record_computing(work: Work, stored: int) -> None:
    """Copy what is known of a computing leg's times to its subtask."""
    job = work.routes.jobs[stored]
    progress = work.progress[job.subtask]
    if stored == progress.rest:
        progress.rest_start_s = job.start_s
        progress.rest_end_s = job.end_s
        return
    progress.joined_s = job.joined_s
    progress.compute_start_s = job.start_s
    progress.compute_end_s = job.end_s


@rule
def compute_until(work: Work, rv_state: RvState, now_s: float) -> None:
    """Drive the RV's own computer up to now. What ends there is back at once, unless it is half of a split."""
    own = work.resources[rv_state.vehicle]
    while own.jobs and own.end_s <= now_s:
        following = own.waiting
        stored = end_job(own, work.routes.jobs)
        work.routes.jobs[stored].state = ENDED
        record_computing(work, stored)
        if following != NOBODY:
            record_computing(work, following)
        row = work.routes.jobs[stored].subtask
        progress = work.progress[row]
        is_rest = stored == progress.rest
        if is_rest:
            progress.rest = NOBODY
            free_leg(work.routes, stored)
        if not is_rest or progress.away != UNDER_WAY:
            expect_result(work, rv_state, row, own.at_s)


@rule
def expect_result(work: Work, rv_state: RvState, row: int, finish_s: float) -> None:
    """Note when a subtask's result is back. The RV takes it in when it next looks at its tasks, from then on."""
    work.progress[row].finish_s = finish_s
    rv_state.results = push(work.progress, rv_state.results, row, finish_s, row)


@rule
def drop_rest(episode: Episode, work: Work, row: int, now_s: float) -> None:
    """Take the rest of a split off the RV's computer, if it is still there."""
    progress = work.progress[row]
    if progress.rest == NOBODY:
        return
    if work.routes.jobs[progress.rest].state == STARTED:
        stop_computing(episode, work, progress.rest, now_s)
    free_leg(work.routes, progress.rest)
    progress.rest = NOBODY


@rule
def drop_route(work: Work, row: int) -> None:
    """Free what is left of a subtask's route. If it was to run on the RV, that computer stops expecting it."""
    progress = work.progress[row]
    while progress.next_leg != NOBODY:
        leg = work.routes.legs[progress.next_leg]
        if leg.resource == progress.rv and work.routes.jobs[progress.next_leg].state == WAITING:
            remove_incoming(work.resources[leg.resource], leg.amount, leg.rate)
        progress.next_leg = free_leg(work.routes, progress.next_leg)
