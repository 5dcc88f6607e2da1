"""Walks the subtasks' routes: starts each leg when its wait is over, and records it when it ends."""

from offramp.model.computing import remove_incoming
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.kinds import is_wired
from offramp.model.legs import (
    COMPUTER,
    DECISION,
    DOWNLINK,
    FAR_INPUT,
    V2V,
    Leg,
    is_radio,
    loses_result,
    seconds_of,
    v2v_rate_bps,
)
from offramp.model.nodes import wired_server
from offramp.model.ordering import nearest_rsu
from offramp.model.radio import alone_s, downlink_rate_bps
from offramp.model.resource import end_job, join
from offramp.model.route_store import ENDED, STARTED, WAITING, free_leg
from offramp.model.routes import hand_over
from offramp.model.subtasks import compute_until, end_upload, expect_result, record_computing, start_computing
from offramp.simulator.agenda import schedule_end, schedule_look
from offramp.simulator.hop_log import log_hop
from offramp.simulator.state import State
from offramp.simulator.surroundings import where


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
        _look_by(state, progress.rv, state.cursor.now_s)


@rule
def end_leg(episode: Episode, state: State, resource: int) -> int:
    """End the job that is due at a resource, and return its subtask's row."""
    routes = state.work.routes
    stored = end_job(state.work.resources[resource], routes.jobs)
    schedule_end(episode, state, resource)
    if routes.legs[stored].medium == COMPUTER:
        _end_computing(episode, state, stored)
    else:
        _end_transfer(episode, state, stored)
    return routes.jobs[stored].subtask


@rule
def _start_leg(episode: Episode, state: State, stored: int, is_new: bool) -> None:
    work = state.work
    leg = work.routes.legs[stored]
    job = work.routes.jobs[stored]
    progress = work.progress[job.subtask]
    resource = work.resources[leg.resource]
    now_s = state.cursor.now_s
    earlier_end_s = resource.end_s
    earlier_first = resource.running
    is_on_rv = leg.resource == progress.rv
    if leg.medium == COMPUTER:
        if is_on_rv:
            compute_until(work, state.rv_states[progress.rv], now_s)
        elif is_wired(progress.kind):
            remove_incoming(resource, leg.amount)
        start_computing(episode, work, stored, now_s)
    else:
        job.seconds = seconds_of(leg) if is_new else _later_transfer_s(episode, state, leg, job.subtask)
        job.state = STARTED
        if job.seconds:
            join(resource, work.routes.jobs, stored, now_s, 0.0)
        else:
            job.start_s = now_s
            _end_transfer(episode, state, stored)
    if is_on_rv:
        _look_by(state, progress.rv, resource.end_s)
    elif resource.end_s != earlier_end_s or resource.running != earlier_first:
        schedule_end(episode, state, leg.resource)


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
        rsu = episode.rsus[wired_server(episode, leg.source)]
        rv_key = episode.vehicles[rv].key
        rate_bps = downlink_rate_bps(episode.constants, rsu, rv_key, here, episode.subtasks[row].key, now_s)
        return alone_s(leg.amount, rate_bps)
    there = where(episode, leg.target if leg.source == rv else leg.source, now_s)
    progress.lost = loses_result(episode, leg, here, there)
    if progress.lost or not leg.amount:
        return 0.0
    return alone_s(leg.amount, v2v_rate_bps(episode, leg, row, rv, here, there, now_s))


@rule
def _end_computing(episode: Episode, state: State, stored: int) -> None:
    """Record a server's computing. A wired server's result then goes to the RSU that its RV has got to."""
    routes = state.work.routes
    job = routes.jobs[stored]
    progress = state.work.progress[job.subtask]
    job.state = ENDED
    record_computing(state.work, stored)
    if not is_wired(progress.kind):
        return
    rsu = nearest_rsu(episode.rsus, state.rsus_by_x, where(episode, progress.rv, state.cursor.now_s))
    later = job.following if rsu != progress.via else NOBODY
    while later != NOBODY:
        hand_over(episode, routes.legs, later, rsu)
        later = routes.jobs[later].following


@rule
def _end_transfer(episode: Episode, state: State, stored: int) -> None:
    """Record a transfer. The end of its own upload frees the RV's radio."""
    leg = state.work.routes.legs[stored]
    job = state.work.routes.jobs[stored]
    progress = state.work.progress[job.subtask]
    now_s = state.cursor.now_s
    took_s = now_s - job.start_s
    job.state = ENDED
    if took_s and is_radio(leg):
        log_hop(state, job.subtask, leg, job.start_s)
    if leg.source == progress.rv:
        end_upload(state.work, state.rv_states[progress.rv], job.subtask, leg.tx_power_w, took_s)
        if episode.constants.parallel:
            schedule_look(state, progress.rv, now_s)
    elif leg.target == progress.rv and leg.cargo == FAR_INPUT:
        progress.fetch_s = took_s
    elif leg.target == progress.rv:
        progress.download_s = took_s


@rule
def _look_by(state: State, rv: int, time_s: float) -> None:
    """Have an RV look at its tasks by then. One whose radio is held has nothing to decide, and catches up later."""
    if not state.rv_states[rv].uploading and time_s < state.rv_states[rv].wake_s:
        schedule_look(state, rv, time_s)
