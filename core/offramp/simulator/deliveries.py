"""What a server or an RV does when a message arrives."""

import math

from offramp.model.action import default_action
from offramp.model.computing import add_incoming
from offramp.model.episode import NOBODY, Episode
from offramp.model.failures import AT_ONCE, OUT_OF_RANGE, condemn
from offramp.model.fallback import open_fallback
from offramp.model.jit import rule, rule_only_for
from offramp.model.kinds import LOCAL, SV
from offramp.model.lease import budget_covers, budget_left_j, held_by_another, take_lease
from offramp.model.legs import COMPUTER
from offramp.model.nodes import is_vehicle
from offramp.model.route_store import ENDED, UNANNOUNCED, WAITING, free_leg
from offramp.model.subtasks import compute_until, drop_rest, free_radio, placed_computation, start_subtask
from offramp.model.tasks import withdraw_subtask
from offramp.model.view import LOCAL_PLACE, is_covered
from offramp.simulator.agenda import schedule_delivery, schedule_look
from offramp.simulator.exchanges import add_messages, forget_upload, send_ahead
from offramp.simulator.failing import take_cancel, withdraw_route
from offramp.simulator.hop_log import drop_hops
from offramp.simulator.messages import (
    ACCEPTED,
    ANNOUNCEMENT,
    ASKING,
    ASKINGS_ANSWER,
    CANCEL,
    EXECUTE,
    NO_ANSWER,
    OVERDUE,
    POLL,
    POLL_TIMER,
    POLLS_ANSWER,
    REFUSAL,
    REPORT_TIMER,
    RETURN,
    RETURN_TIMER,
    STATUS_TIMER,
    UPLOADED,
    arrival_at_rv_s,
    send,
    send_in_time,
    take_next,
)
from offramp.simulator.network_state import STATUSES_HEARD
from offramp.simulator.polls import answer_request, broadcast, poll, take_answer
from offramp.simulator.readings import enclose_status, keep_outlook, keep_status
from offramp.simulator.state import NetworkedState, State
from offramp.simulator.surroundings import note_choice, rsu_to_ask
from offramp.simulator.walking import pass_radio_on


@rule_only_for(NetworkedState, (0, False))
def deliver(episode: Episode, state: State) -> tuple[int, bool]:
    """Deliver the next message.

    Return the row of the subtask whose route goes on, or NOBODY, and whether that route is new.
    """
    stored = take_next(state.network, state.work.routes)
    job = state.work.routes.jobs[stored]
    cargo = state.work.routes.legs[stored].cargo
    row = int(job.subtask)
    job.state = ENDED
    is_new = False
    if cargo in (POLL, ASKING):
        answer_request(episode, state, stored)
    elif cargo == POLL_TIMER:
        poll(episode, state, stored)
    elif cargo in (STATUS_TIMER, REPORT_TIMER):
        broadcast(episode, state, stored)
    elif cargo in (POLLS_ANSWER, ASKINGS_ANSWER, NO_ANSWER):
        take_answer(state, stored)
    elif cargo in (ANNOUNCEMENT, EXECUTE):
        _take_request(episode, state, stored)
    elif cargo == RETURN_TIMER:
        send_ahead(episode, state, stored)
    elif cargo == CANCEL:
        take_cancel(episode, state, stored)
    elif cargo in (UPLOADED, RETURN):
        _take_progress(episode, state, stored)
    elif cargo in (REFUSAL, OVERDUE):
        is_new = _give_up(episode, state, stored)
        row = row if is_new else NOBODY
    schedule_delivery(state)
    return row, is_new


@rule
def _take_request(episode: Episode, state: State, stored: int) -> None:
    """Have a server take a subtask on, or refuse it. If its answer would come too late, the route goes no further."""
    network = state.network
    routes = state.work.routes
    leg = routes.legs[stored]
    computing = stored
    while routes.legs[computing].medium != COMPUTER:
        computing = routes.jobs[computing].following
    is_taken_on = routes.jobs[computing].state != UNANNOUNCED or _takes_on(episode, state, computing)
    if not is_taken_on:
        enclose_status(state, stored, routes.legs[computing].target)
        arrives_s = arrival_at_rv_s(episode, network, leg.source, leg.target, REFUSAL, state.cursor.now_s)
        send_in_time(network, routes, stored, REFUSAL, arrives_s, OVERDUE)
    elif leg.cargo == EXECUTE:
        deadline_s = network.messages[stored].deadline_s
        if arrival_at_rv_s(episode, network, leg.source, leg.target, ACCEPTED, state.cursor.now_s) >= deadline_s:
            send(network, routes, stored, OVERDUE, deadline_s)


@rule
def _takes_on(episode: Episode, state: State, computing: int) -> bool:
    """Return whether a server that first hears of a subtask accepts it. An SV has the last word on its lease."""
    constants = episode.constants
    now_s = state.cursor.now_s
    leg = state.work.routes.legs[computing]
    job = state.work.routes.jobs[computing]
    rv = state.work.progress[job.subtask].rv
    if is_vehicle(episode, leg.target):
        lease = state.leases[leg.target]
        what = placed_computation(episode, state.work, job.subtask, leg.target, leg.rate)
        left_j = budget_left_j(constants, lease, episode.vehicles[leg.target].energy_budget_j, now_s)
        if held_by_another(constants, lease, rv, now_s) or not budget_covers(constants, left_j, what):
            return False
        take_lease(constants, lease, rv, now_s, what)
    else:
        add_incoming(state.work.resources[leg.target], leg.amount, leg.rate)
    job.state = WAITING
    note_choice(episode, state, rv, state.work.progress[job.subtask].kind)
    return True


@rule
def _take_progress(episode: Episode, state: State, stored: int) -> None:
    """Have an RV take in an UPLOADED or a RETURN. Either frees its radio, since a result may overtake the other."""
    network = state.network
    routes = state.work.routes
    leg = routes.legs[stored]
    row = routes.jobs[stored].subtask
    rv = leg.source
    rv_state = state.rv_states[rv]
    if leg.cargo == UPLOADED:
        if state.work.progress[row].kind == SV:
            keep_status(network, len(state.work.resources), stored, rv)
        network.endpoints[rv].uploaded = NOBODY
        free_leg(routes, stored)
    elif network.messages[stored].rsu != NOBODY:
        keep_outlook(network, len(state.work.resources), stored, rv, state.cursor.now_s)
    if rv_state.radio_holder != row:
        return
    forget_upload(network, routes, rv)
    free_radio(rv_state, row)
    if episode.constants.immediate:
        pass_radio_on(episode, state, rv)
    elif episode.constants.parallel:
        schedule_look(state, rv, state.cursor.now_s)


@rule
def _give_up(episode: Episode, state: State, stored: int) -> bool:
    """Withdraw a subtask that is refused or overdue. Return whether the RV has started it itself."""
    network = state.network
    work = state.work
    now_s = state.cursor.now_s
    row = work.routes.jobs[stored].subtask
    progress = work.progress[row]
    rv = progress.rv
    rv_state = state.rv_states[rv]
    end = network.endpoints[rv]
    is_refused = work.routes.legs[stored].cargo == REFUSAL
    if is_refused:
        keep_status(network, len(work.resources), stored, rv)
    if stored == end.uploaded:
        end.uploaded = NOBODY
        free_leg(work.routes, stored)

    withdraw_route(episode, state, row)
    pass_radio_on(episode, state, rv)
    compute_until(work, rv_state, now_s)
    drop_rest(episode, work, row, now_s)
    withdraw_subtask(episode, work, rv_state, row)
    drop_hops(state, row)
    progress.lost = False
    progress.withdrawals += 1
    progress.decision_wait_s += now_s - progress.decided_s
    schedule_look(state, rv, now_s)

    if is_refused and progress.withdrawals < STATUSES_HEARD:  # With more, it might forget the first and go round.
        end.informed_s = now_s
        end.asked_s = math.inf
        end.stays_local = False
        return False
    return _fall_back(episode, state, row)


@rule
def _fall_back(episode: Episode, state: State, row: int) -> bool:
    """Start a subtask on its RV, and return True. If its far inputs are out of range, condemn its task instead."""
    view = state.rv_view
    now_s = state.cursor.now_s
    rv = state.work.progress[row].rv
    open_fallback(episode, state.work, view, row, rsu_to_ask(episode, state, rv), now_s)
    if view.point.far_count and not is_covered(view):
        condemn(state.work, state.rv_states[rv], view.point.task, OUT_OF_RANGE, now_s)
        schedule_look(state, rv, AT_ONCE)
        return False
    start_subtask(episode, state.work, state.rv_states[rv], view, default_action(LOCAL_PLACE), now_s)
    state.work.progress[row].fell_back = True
    add_messages(episode, state, row)
    note_choice(episode, state, rv, LOCAL)
    return True
