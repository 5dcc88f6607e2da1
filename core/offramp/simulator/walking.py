"""Walks the subtasks' routes: starts each leg when its wait is over, and records it when it ends."""

from typing import Any

from offramp.model.computing import remove_incoming
from offramp.model.coverage import way_back
from offramp.model.episode import NOBODY, Episode, task_due_s
from offramp.model.failures import AT_ONCE
from offramp.model.jit import rule
from offramp.model.kinds import is_wired
from offramp.model.legs import (
    COMPUTER,
    DECISION,
    DOWNLINK,
    FAR_INPUT,
    MESSAGE,
    UPLINK,
    V2V,
    WIRE,
    Leg,
    is_on_queued_wire,
    is_radio,
    loses_result,
    seconds_of,
    v2v_rate_bps,
)
from offramp.model.nodes import node_count, uplink_resource, wired_server, wires_resource
from offramp.model.radio import alone_s, downlink_rate_bps
from offramp.model.radio_queue import hand_on_radio, queue_for_radio
from offramp.model.resource import end_job, join, queue_key
from offramp.model.route_store import AWAITING_RADIO, ENDED, REFUSED, STARTED, WAITING, free_leg
from offramp.model.routes import hand_over
from offramp.model.subtasks import (
    charge_upload,
    compute_until,
    expect_result,
    free_radio,
    record_computing,
    start_computing,
)
from offramp.model.throughput import Span, follow_trace, span_of, time_by_trace
from offramp.simulator.agenda import look_by, schedule_end, schedule_look
from offramp.simulator.exchanges import delay_wire, report_joining, report_upload, send_leg, start_message, time_return
from offramp.simulator.hop_log import log_hop
from offramp.simulator.state import State
from offramp.simulator.surroundings import nearest_and_covering, where


@rule
def walk(episode: Episode, state: State, row: int, is_new: bool) -> None:
    """Start the legs of a subtask's route that wait no longer. If none is left, its result is back.

    A route `is_new` at its decision, when legs further down may start too.
    """
    routes = state.work.routes
    progress = state.work.progress[row]
    stored = progress.next_leg
    while stored != NOBODY:
        job = routes.jobs[stored]
        is_first = stored == progress.next_leg
        if job.state == WAITING and (is_first or routes.legs[stored].waits_for == DECISION):
            _start_leg(episode, state, stored, is_new)
        if is_first and job.state == ENDED:
            stored = free_leg(routes, stored)
            progress.next_leg = stored
        elif is_new:
            stored = job.following
        else:
            return
    if progress.next_leg == NOBODY:
        expect_result(state.work, state.rv_states[progress.rv], row, state.cursor.now_s)
        look_by(state, progress.rv, AT_ONCE if progress.lost else state.cursor.now_s)


@rule
def end_leg(episode: Episode, state: State, resource: int) -> int:
    """End the job that is due at a resource. Return its subtask's row, or NOBODY if no route goes on from there."""
    routes = state.work.routes
    stored = end_job(state.work.resources[resource], routes.jobs)
    note_change(episode, state, resource)
    row = routes.jobs[stored].subtask
    leg = routes.legs[stored]
    if state.cursor.has_network and resource < node_count(episode):
        time_return(state, resource)
    if row == NOBODY:
        routes.jobs[stored].state = ENDED
        state.cursor.background_jobs -= 1
        free_leg(routes, stored)
    elif leg.medium == COMPUTER:
        _end_computing(episode, state, stored)
    elif is_on_queued_wire(episode, leg) and leg.latency_s:
        _begin_latency(episode, state, stored)
        return NOBODY
    else:
        _end_transfer(episode, state, stored)
        if episode.constants.immediate:
            pass_radio_on(episode, state, state.work.progress[row].rv)
    return row


@rule
def _start_leg(episode: Episode, state: State, stored: int, is_new: bool) -> None:
    if state.work.routes.legs[stored].medium == COMPUTER:
        _start_computing(episode, state, stored)
    elif state.work.routes.legs[stored].medium == MESSAGE:
        start_message(episode, state, stored)
    else:
        _start_transfer(episode, state, stored, is_new)


@rule
def _start_computing(episode: Episode, state: State, stored: int) -> None:
    """Have a computing leg join its computer, and put what follows from that on the agenda."""
    work = state.work
    leg = work.routes.legs[stored]
    job = work.routes.jobs[stored]
    progress = work.progress[job.subtask]
    rv_state = state.rv_states[progress.rv]
    computer = work.resources[leg.resource]
    is_on_rv = leg.resource == progress.rv
    if is_on_rv:
        compute_until(work, rv_state, state.cursor.now_s)
    elif is_wired(progress.kind):
        remove_incoming(computer, leg.amount, leg.rate)
    start_computing(episode, work, rv_state, stored, state.cursor.now_s)
    if job.state == REFUSED or is_on_rv:
        look_by(state, progress.rv, AT_ONCE if job.state == REFUSED else computer.end_s)
    elif computer.started == stored:
        schedule_end(episode, state, leg.resource)
    if state.cursor.has_network and not is_on_rv:
        report_joining(state, job.subtask)
        time_return(state, leg.resource)


@rule
def _start_transfer(episode: Episode, state: State, stored: int, is_new: bool) -> None:
    """Fix a transfer's seconds, and have it join its link, or first the queue for its RV's radio."""
    leg = state.work.routes.legs[stored]
    job = state.work.routes.jobs[stored]
    rv = state.work.progress[job.subtask].rv
    if state.cursor.has_network and leg.medium == WIRE and leg.source != leg.target:
        delay_wire(state.network, leg, state.work.progress[job.subtask], state.cursor.now_s)
    if is_on_queued_wire(episode, leg):
        job.seconds = alone_s(leg.amount, leg.rate)
    else:
        job.seconds = seconds_of(leg) if is_new else _later_transfer_s(episode, state, leg, job.subtask)
    if not job.seconds:
        job.start_s = state.cursor.now_s
        _end_transfer(episode, state, stored)
        return
    if episode.constants.immediate and leg.source == rv and not state.cursor.has_network:
        job.joined_s = state.cursor.now_s
        queue_for_radio(state.work, state.rv_states[rv], stored)
        stored = hand_on_radio(state.work, state.rv_states[rv])
    if stored != NOBODY:
        _join_link(episode, state, stored)


@rule
def pass_radio_on(episode: Episode, state: State, rv: int) -> None:
    """Have the next upload that waits for an RV's radio join its link, if the radio is free.

    Over a network, what has waited is the message that starts it.
    """
    stored = hand_on_radio(state.work, state.rv_states[rv])
    if stored != NOBODY and state.cursor.has_network:
        send_leg(episode, state, stored)
    elif stored != NOBODY:
        _join_link(episode, state, stored)


@rule
def _begin_latency(episode: Episode, state: State, stored: int) -> None:
    """Have a transfer that has had its turn on a wire take that wire's latency."""
    leg: Any = state.work.routes.legs[stored]
    leg.resource = wires_resource(episode)
    state.work.routes.jobs[stored].seconds = leg.latency_s
    _join_link(episode, state, stored)


@rule
def _join_link(episode: Episode, state: State, stored: int) -> None:
    """Have a transfer whose seconds are fixed join its link. One that follows a trace is timed by that instead."""
    work = state.work
    row = work.routes.legs[stored].resource
    link = work.resources[row]
    job = work.routes.jobs[stored]
    task = episode.tasks[work.progress[job.subtask].task]
    earlier_end_s = link.end_s
    earlier_first = link.running
    if job.state == AWAITING_RADIO:
        record_wait(state, stored, state.cursor.now_s)
    job.state = STARTED
    span = _trace_of(episode, row)
    if span.rows:
        leg = work.routes.legs[stored]
        job.bits = 8.0 * leg.amount
        job.vehicle = leg.source if leg.medium == UPLINK else leg.target
        time_by_trace(episode, span, job, state.cursor.now_s)
    join(link, work.routes.jobs, stored, state.cursor.now_s, queue_key(link, task.priority, task_due_s(task)))
    if span.rows or link.end_s != earlier_end_s or link.running != earlier_first:
        note_change(episode, state, row)


@rule
def _trace_of(episode: Episode, resource: int) -> Span:
    """Return the measured rates that a resource follows. Only an RSU's link can have any."""
    link = resource - uplink_resource(episode, 0)
    if len(episode.throughput) == 0 or not 0 <= link < 2 * len(episode.rsus):
        return Span(0, 0)
    return span_of(episode.rsus[link % len(episode.rsus)], link < len(episode.rsus))


@rule
def note_change(episode: Episode, state: State, resource: int) -> None:
    """Schedule a resource's next end, now that a job has joined it or left it."""
    span = _trace_of(episode, resource)
    if span.rows:
        follow_trace(episode, span, state.work.resources[resource], state.work.routes.jobs)
    schedule_end(episode, state, resource)


@rule
def _later_transfer_s(episode: Episode, state: State, leg: Leg, row: int) -> float:
    """Return the seconds of a transfer that starts after its decision. A result that is lost takes none.

    A download or V2V transfer of the RV's gets the rate of where its ends are by now.
    """
    progress = state.work.progress[row]
    rv = progress.rv
    if leg.medium not in (DOWNLINK, V2V) or rv not in (leg.source, leg.target):
        return seconds_of(leg)
    now_s = state.cursor.now_s
    here = where(episode, rv, now_s)
    if leg.medium == DOWNLINK:
        rsu = wired_server(episode, leg.source)
        rate_bps = downlink_rate_bps(episode, rsu, rv, here, episode.subtasks[row].key, leg.amount, now_s)
        return alone_s(leg.amount, rate_bps)
    there = where(episode, leg.target if leg.source == rv else leg.source, now_s)
    progress.lost = loses_result(episode, leg, here, there)
    if progress.lost or not leg.amount:
        return 0.0
    return alone_s(leg.amount, v2v_rate_bps(episode, leg, row, rv, here, there, now_s))


@rule
def _end_computing(episode: Episode, state: State, stored: int) -> None:
    """Record a server's computing. A wired server's result then goes to the RSU that its RV has got to, or is lost."""
    routes = state.work.routes
    job = routes.jobs[stored]
    progress = state.work.progress[job.subtask]
    job.state = ENDED
    record_computing(state.work, stored)
    if not is_wired(progress.kind):
        return
    here = where(episode, progress.rv, state.cursor.now_s)
    _, covering = nearest_and_covering(episode, state, here)
    rsu = way_back(episode.constants, episode.rsus, progress.way, covering, here)
    progress.lost = rsu == NOBODY
    later = job.following if rsu != progress.way else NOBODY
    while later != NOBODY:
        if not progress.lost:
            hand_over(episode, routes.legs, later, rsu)
        elif routes.legs[later].medium != MESSAGE:
            routes.jobs[later].state = ENDED
        later = routes.jobs[later].following


@rule
def _end_transfer(episode: Episode, state: State, stored: int) -> None:
    """End a transfer. The end of an RV's own upload frees its radio: over a network, once the RV hears of it."""
    leg = state.work.routes.legs[stored]
    row = state.work.routes.jobs[stored].subtask
    rv_state = state.rv_states[state.work.progress[row].rv]
    record_transfer(state, stored)
    if leg.source != rv_state.vehicle or rv_state.radio_holder != row:
        return
    if state.cursor.has_network:
        report_upload(episode, state, row, leg.target)
        return
    free_radio(rv_state, row)
    if episode.constants.parallel and not episode.constants.immediate:
        schedule_look(state, rv_state.vehicle, state.cursor.now_s)


@rule
def record_wait(state: State, stored: int, until_s: float) -> None:
    """Record that a radio leg has waited until then in the queue that it last joined."""
    job = state.work.routes.jobs[stored]
    if is_radio(state.work.routes.legs[stored]):
        state.work.progress[job.subtask].link_wait_s += until_s - job.joined_s


@rule
def record_transfer(state: State, stored: int) -> None:
    """Record a transfer that its link has served until now."""
    leg = state.work.routes.legs[stored]
    job = state.work.routes.jobs[stored]
    progress = state.work.progress[job.subtask]
    took_s = state.cursor.now_s - job.start_s
    job.state = ENDED
    if job.seconds:
        record_wait(state, stored, job.start_s)
    if took_s and is_radio(leg):
        log_hop(state, job.subtask, leg, job.start_s)
    if leg.source == progress.rv:
        charge_upload(state.work, job.subtask, leg.tx_power_w, took_s)
    elif leg.target == progress.rv and leg.cargo == FAR_INPUT:
        progress.fetch_s = took_s
    elif leg.target == progress.rv:
        progress.download_s = took_s
