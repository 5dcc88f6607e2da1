"""Takes a failed task's legs off the servers, the links and its RV's radio."""

import math

from offramp.model.computing import remove_incoming
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule, rule_on_demand, rule_only_for
from offramp.model.kinds import is_wired
from offramp.model.legs import COMPUTER, WIRE
from offramp.model.radio_queue import leave_radio_queue
from offramp.model.resource import seconds_left, withdraw
from offramp.model.route_store import AWAITING_RADIO, ENDED, IN_TRANSIT, STARTED, WAITING, free_leg
from offramp.model.subtasks import charge_computing, free_radio, record_computing, stop_computing
from offramp.model.tasks import fail_task
from offramp.model.work import IN_FLIGHT
from offramp.simulator.agenda import schedule_delivery
from offramp.simulator.exchanges import forget_upload
from offramp.simulator.messages import CANCEL, arrival_at_server_s, send, store_message, take_back
from offramp.simulator.network_state import MOST_CANCELS
from offramp.simulator.state import NetworkedState, State
from offramp.simulator.walking import note_change, pass_radio_on, record_transfer, record_wait


@rule_on_demand(None)
def fail_first_task(episode: Episode, state: State, rv: int) -> None:
    """Have the first task of an RV's queue `failing` fail now."""
    rv_state = state.rv_states[rv]
    task = episode.tasks[rv_state.failing]
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        if state.work.progress[row].state == IN_FLIGHT:
            if state.cursor.has_network:
                _cancel_jobs(episode, state, row)
            withdraw_route(episode, state, row)
    fail_task(episode, state.work, rv_state)
    pass_radio_on(episode, state, rv)


@rule_only_for(NetworkedState, None)
def _cancel_jobs(episode: Episode, state: State, row: int) -> None:
    """Leave a subtask's jobs on servers and radio links until its CANCEL is there, as jobs of no task.

    They leave its route, and its records end now.
    """
    work = state.work
    now_s = state.cursor.now_s
    progress = work.progress[row]
    end = state.network.endpoints[progress.rv]
    stored = progress.next_leg  # Any later leg that has started is a wire.
    if stored == NOBODY or end.cancels == MOST_CANCELS:
        return
    leg = work.routes.legs[stored]
    job = work.routes.jobs[stored]
    if job.state != STARTED or leg.medium == WIRE or leg.resource == progress.rv:
        return
    server = leg.source if leg.target == progress.rv else leg.target
    arrives_s = arrival_at_server_s(episode, state.network, progress.rv, server, CANCEL, now_s)
    if leg.medium == COMPUTER:
        left_s = seconds_left(work.resources[leg.resource], job, arrives_s)
        charge_computing(episode, work, row, leg.target, leg.rate, -left_s / job.seconds if job.seconds else -1.0)
        record_computing(work, stored)
        progress.compute_end_s = math.inf if job.start_s == math.inf else now_s
    else:
        _record_cut_short(state, stored)
    progress.next_leg = job.following
    job.state = STARTED  # Its records have ended, but it is still at its resource.
    job.subtask = NOBODY
    state.cursor.background_jobs += 1
    end.cancels += 1
    cancel = store_message(work.routes, CANCEL, progress.rv, server, NOBODY, stored)
    work.routes.jobs[cancel].precedence = job.precedence
    send(state.network, work.routes, cancel, CANCEL, arrives_s)


@rule
def take_cancel(episode: Episode, state: State, cancel: int) -> None:
    """Have a server withdraw the job that follows a CANCEL, unless that has ended and its row may be another's."""
    routes = state.work.routes
    stored = routes.jobs[cancel].following
    job = routes.jobs[stored]
    state.network.endpoints[routes.legs[cancel].source].cancels -= 1
    if job.state == STARTED and job.precedence == routes.jobs[cancel].precedence:
        resource = routes.legs[stored].resource
        withdraw(state.work.resources[resource], routes.jobs, stored, state.cursor.now_s)
        note_change(episode, state, resource)
        job.state = ENDED
        state.cursor.background_jobs -= 1
        free_leg(routes, stored)
    free_leg(routes, cancel)


@rule
def withdraw_route(episode: Episode, state: State, row: int) -> None:
    """Take a subtask's legs off all but its RV's own computer, and free the radio if it holds that."""
    progress = state.work.progress[row]
    rv_state = state.rv_states[progress.rv]
    stored = progress.next_leg
    while stored != NOBODY:
        _withdraw_leg(episode, state, stored)
        stored = state.work.routes.jobs[stored].following
    if state.cursor.has_network:
        if rv_state.radio_holder == row:
            forget_upload(state.network, state.work.routes, progress.rv)
        schedule_delivery(state)
    free_radio(rv_state, row)


@rule
def _withdraw_leg(episode: Episode, state: State, stored: int) -> None:
    """Take a stored leg out of whatever queue or resource it is at, and record what it has done so far."""
    work = state.work
    leg = work.routes.legs[stored]
    job = work.routes.jobs[stored]
    progress = work.progress[job.subtask]
    if job.state == AWAITING_RADIO:
        record_wait(state, stored, state.cursor.now_s)
        leave_radio_queue(work, state.rv_states[progress.rv], stored)
    elif job.state == IN_TRANSIT:
        take_back(state.network, work.routes, stored)
    elif job.state == WAITING and leg.medium == COMPUTER and is_wired(progress.kind):
        remove_incoming(work.resources[leg.resource], leg.amount, leg.rate)
    elif job.state == STARTED and leg.resource != progress.rv:
        if leg.medium == COMPUTER:
            stop_computing(episode, work, stored, state.cursor.now_s)
        else:
            withdraw(work.resources[leg.resource], work.routes.jobs, stored, state.cursor.now_s)
            _record_cut_short(state, stored)
        note_change(episode, state, leg.resource)


@rule
def _record_cut_short(state: State, stored: int) -> None:
    """Record a transfer that its link has served, or kept waiting, until now."""
    if state.work.routes.jobs[stored].start_s < math.inf:
        record_transfer(state, stored)
    else:
        record_wait(state, stored, state.cursor.now_s)
