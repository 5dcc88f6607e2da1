"""The messages about a subtask, as legs of its route.

| before or after               | message                                                                         |
|-------------------------------|---------------------------------------------------------------------------------|
| the far inputs' way to the RV | DOWNLOAD, and then DOWNLOADED                                                   |
| the RV's upload               | EXECUTE, and beside the route UPLOADED, which frees the radio                   |
| the computing                 | an ANNOUNCEMENT, which sets off at the decision, if the upload may have to wait |
| the result's last leg         | RETURN                                                                          |

A server first hears of a subtask from its ANNOUNCEMENT or EXECUTE. The messages between wired servers, and the Fetch
that starts a far input off, add to their wire's latency.
"""

import math
from typing import Any

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule, rule_on_demand, rule_only_for
from offramp.model.kinds import LOCAL, SV
from offramp.model.legs import COMPUTER, DECISION, DOWNLINK, FAR_INPUT, UPLOAD, Leg, seconds_of
from offramp.model.nodes import wired_node, wired_server
from offramp.model.polling import ANSWER_TIMEOUT_S, RESULT_LEAD_S
from offramp.model.radio_queue import hand_on_radio, queue_for_radio
from offramp.model.route_store import AWAITING_RADIO, STARTED, UNANNOUNCED, WAITING, RouteStore, free_leg
from offramp.model.work import Progress
from offramp.simulator.agenda import schedule_delivery
from offramp.simulator.messages import (
    ANNOUNCEMENT,
    DOWNLOAD,
    DOWNLOADED,
    EXECUTE,
    FETCH,
    OVERDUE,
    RETURN,
    RETURN_TIMER,
    TRANSFER,
    UPLOADED,
    arrival_at_rv_s,
    arrival_at_server_s,
    first_deadline_s,
    later_deadline_s,
    radio_delay_s,
    send,
    send_in_time,
    store_message,
    take_back,
    wired_delay_s,
)
from offramp.simulator.network_state import Network
from offramp.simulator.readings import enclose_outlook, enclose_status
from offramp.simulator.state import NetworkedState, State

# A server speaks of a long upload twice in each ANSWER_TIMEOUT_S. This is how far off its next word is on average.
_NEXT_WORD_S = ANSWER_TIMEOUT_S / 4


@rule
def add_messages(episode: Episode, state: State, row: int) -> None:
    """Put the messages into the route that has just been stored for a subtask."""
    routes = state.work.routes
    progress = state.work.progress[row]
    rv = progress.rv
    progress.message_s = 0.0
    has_fetch = False
    before = NOBODY
    stored = progress.next_leg
    while stored != NOBODY:
        leg = routes.legs[stored]
        if leg.cargo == FAR_INPUT and leg.target == rv:
            has_fetch = True
            progress.next_leg = store_message(routes, DOWNLOAD, rv, leg.source, row, progress.next_leg)
            stored = _insert_after(routes, stored, DOWNLOADED, rv, leg.source)
        elif leg.cargo == UPLOAD and leg.source == rv and before == NOBODY:
            progress.next_leg = store_message(routes, EXECUTE, rv, leg.target, row, stored)
        elif leg.cargo == UPLOAD and leg.source == rv:
            _insert_after(routes, before, EXECUTE, rv, leg.target)
        elif leg.medium == COMPUTER and progress.kind != LOCAL:
            routes.jobs[stored].state = UNANNOUNCED
            if has_fetch or episode.constants.immediate:
                _insert_after(routes, before, ANNOUNCEMENT, rv, leg.target)
        before = stored
        stored = routes.jobs[stored].following
    if progress.kind != LOCAL:
        sender = progress.server if progress.kind == SV else wired_node(episode, progress.way)
        message = state.network.messages[_insert_after(routes, before, RETURN, rv, sender)]
        message.rsu = NOBODY
        message.is_sent_ahead = False


@rule
def _insert_after(routes: RouteStore, before: int, cargo: int, rv: int, server: int) -> int:
    """Put a new message into a route after the stored leg `before`, and return its row."""
    job = routes.jobs[before]
    job.following = store_message(routes, cargo, rv, server, job.subtask, job.following)
    return job.following


@rule_only_for(NetworkedState, None)
def start_message(episode: Episode, state: State, stored: int) -> None:
    """Send a message of a route. In `immediate` execution an EXECUTE waits for the RV's radio in its upload's place."""
    routes = state.work.routes
    leg = routes.legs[stored]
    job = routes.jobs[stored]
    if leg.cargo == EXECUTE and episode.constants.immediate and routes.legs[job.following].amount:
        job.seconds = seconds_of(routes.legs[job.following])
        job.joined_s = state.cursor.now_s
        queue_for_radio(state.work, state.rv_states[leg.source], stored)
        stored = hand_on_radio(state.work, state.rv_states[leg.source])
    if stored != NOBODY:
        send_leg(episode, state, stored)


@rule_only_for(NetworkedState, None)
def send_leg(episode: Episode, state: State, stored: int) -> None:
    """Put a message of a route on its way. Those that fetch inputs or announce a subtask are never overdue."""
    network = state.network
    routes = state.work.routes
    now_s = state.cursor.now_s
    leg = routes.legs[stored]
    job = routes.jobs[stored]
    progress = state.work.progress[job.subtask]
    rv = leg.source
    end = network.endpoints[rv]
    message = network.messages[stored]
    message.deadline_s = math.inf
    if job.state == AWAITING_RADIO:
        progress.link_wait_s += now_s - job.joined_s
    if leg.cargo == EXECUTE:
        is_sent_at_once = progress.decided_s == now_s
        message.deadline_s = first_deadline_s(end, now_s) if is_sent_at_once else later_deadline_s(end, now_s)
    elif leg.cargo == RETURN:
        message.deadline_s = later_deadline_s(end, now_s)
        _enclose_any_outlook(episode, state, stored)
    if leg.cargo == RETURN and message.is_sent_ahead:
        arrives_s = now_s + message.delay_s
    elif leg.cargo in (DOWNLOADED, RETURN):
        arrives_s = arrival_at_rv_s(episode, network, rv, leg.target, leg.cargo, now_s)
    else:
        arrives_s = arrival_at_server_s(episode, network, rv, leg.target, leg.cargo, now_s)
    if leg.cargo != ANNOUNCEMENT:
        progress.message_s += arrives_s - now_s
    send_in_time(network, routes, stored, leg.cargo, arrives_s, OVERDUE)
    schedule_delivery(state)


@rule
def _enclose_any_outlook(episode: Episode, state: State, stored: int) -> None:
    """Put an outlook into a RETURN from an RSU, unless it has that one's already."""
    leg = state.work.routes.legs[stored]
    progress = state.work.progress[state.work.routes.jobs[stored].subtask]
    rsu = wired_server(episode, leg.target)
    if progress.lost:
        state.network.messages[stored].rsu = NOBODY
    elif progress.kind != SV and not state.network.traffic.ask_first and state.network.messages[stored].rsu != rsu:
        enclose_outlook(episode, state, stored, leg.source, rsu)


@rule_only_for(NetworkedState, None)
def time_return(state: State, node: int) -> None:
    """Have a server send a result RESULT_LEAD_S ahead, if it has just started that job and knows its end.

    The result is back no sooner for that, but it brings an older outlook. One that takes a downlink does not go ahead.
    """
    routes = state.work.routes
    stored = state.work.resources[node].started
    if stored == NOBODY or routes.jobs[stored].state != STARTED or routes.jobs[stored].subtask == NOBODY:
        return
    end_s = routes.jobs[stored].end_s
    if routes.legs[stored].resource != node or end_s == math.inf:
        return
    while routes.jobs[stored].following != NOBODY:
        if routes.legs[stored].medium == DOWNLINK:
            return
        stored = routes.jobs[stored].following
    if routes.jobs[stored].state == WAITING and not state.network.messages[stored].is_sent_ahead:
        send(state.network, routes, stored, RETURN_TIMER, end_s - RESULT_LEAD_S)
        schedule_delivery(state)


@rule
def send_ahead(episode: Episode, state: State, stored: int) -> None:
    """Fix the outlook and the delay of a RETURN whose timer has come, and have it wait for its turn in the route."""
    now_s = state.cursor.now_s
    leg: Any = state.work.routes.legs[stored]
    leg.cargo = RETURN
    state.work.routes.jobs[stored].state = WAITING
    _enclose_any_outlook(episode, state, stored)
    message = state.network.messages[stored]
    message.is_sent_ahead = True
    message.delay_s = arrival_at_rv_s(episode, state.network, leg.source, leg.target, RETURN, now_s) - now_s


@rule_on_demand(None)
def delay_wire(network: Network, leg: Leg, progress: Progress, now_s: float) -> None:
    """Add its messages' delays to the latency of a subtask's wire between two servers."""
    wire: Any = leg
    wired_s = wired_delay_s(network, leg.source, leg.target, TRANSFER, now_s)
    wire.latency_s += wired_s
    if leg.waits_for == DECISION:
        wire.latency_s += radio_delay_s(network, progress.rv, FETCH, now_s)
    else:
        progress.message_s += wired_s


@rule_only_for(NetworkedState, None)
def report_upload(episode: Episode, state: State, row: int, server: int) -> None:
    """Have the node that has received a subtask's upload say so to its RV, whose radio is held until then."""
    network = state.network
    routes = state.work.routes
    now_s = state.cursor.now_s
    rv = state.work.progress[row].rv
    end = network.endpoints[rv]
    end.uploaded = store_message(routes, UPLOADED, rv, server, row, NOBODY)
    network.messages[end.uploaded].deadline_s = later_deadline_s(end, now_s) + _NEXT_WORD_S
    arrives_s = arrival_at_rv_s(episode, network, rv, server, UPLOADED, now_s)
    send_in_time(network, routes, end.uploaded, UPLOADED, arrives_s, OVERDUE)
    schedule_delivery(state)
    report_joining(state, row)


@rule_only_for(NetworkedState, None)
def report_joining(state: State, row: int) -> None:
    """Put an SV's status into its UPLOADED of a subtask, if any. It says that anew when the subtask has joined."""
    progress = state.work.progress[row]
    uploaded = state.network.endpoints[progress.rv].uploaded
    if progress.kind == SV and uploaded != NOBODY and state.work.routes.jobs[uploaded].subtask == row:
        enclose_status(state, uploaded, progress.server)


@rule
def forget_upload(network: Network, routes: RouteStore, rv: int) -> None:
    """Take back any UPLOADED that is on its way to an RV, whose radio is being freed without it."""
    end = network.endpoints[rv]
    if end.uploaded != NOBODY:
        take_back(network, routes, end.uploaded)
        free_leg(routes, end.uploaded)
        end.uploaded = NOBODY
