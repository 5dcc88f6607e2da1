"""An RV's requests for outlooks over a network: its polls, and its asking before a decision.

An RV polls only from a while before it has work, and the SVs and servers report only while any RV polls. So the idle
times of an episode cost nothing.
"""

import math

from offramp.model.broadcasts import RSU_LEAD, SV_LEAD, next_broadcast_s
from offramp.model.demand import hear_demand
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import heed_signals, rule, rule_on_demand, rule_only_for
from offramp.model.nodes import wired_node, wired_server
from offramp.model.polling import IDLE_POLL_S, is_worth_asking, next_poll_s, note_round_trip
from offramp.model.route_store import free_leg
from offramp.model.work import Progress
from offramp.simulator.agenda import look_by, schedule_delivery
from offramp.simulator.messages import (
    ASKING,
    ASKINGS_ANSWER,
    NO_ANSWER,
    POLL,
    POLL_TIMER,
    POLLS_ANSWER,
    REPORT_TIMER,
    STATUS_TIMER,
    arrival_at_rsu_s,
    arrival_from_rsu_s,
    first_deadline_s,
    send,
    send_in_time,
    store_message,
)
from offramp.simulator.network_state import MOST_POLLS, Network, rewind_traffic
from offramp.simulator.readings import enclose_outlook, keep_outlook, take_reports, take_statuses
from offramp.simulator.state import NetworkedState, State
from offramp.simulator.surroundings import rsu_to_ask

LONGEST_STALL_S = 3600.0
"""Over a network, an episode never ends if no task does for so long after the last release."""


@rule_on_demand(None)
def begin_polling(episode: Episode, state: State) -> None:
    """Put the network before its first message, which comes before time 0."""
    network = state.network
    routes = state.work.routes
    rewind_traffic(network)
    state.cursor.now_s = -network.traffic.lead_in_s
    network.traffic.gives_up_s = 0.0
    for row in range(len(state.work.resources)):
        state.seen.resources[row] = state.work.resources[row]
    for rv in range(len(episode.vehicles)):
        vehicle = episode.vehicles[rv]
        if vehicle.task_count:
            end = network.endpoints[rv]
            end.outlook = store_message(routes, POLLS_ANSWER, rv, NOBODY, NOBODY, NOBODY)
            network.messages[end.outlook].rsu = NOBODY
            network.messages[end.outlook].taken_s = -math.inf
            end.unanswered_s = episode.tasks[vehicle.first_task].release_s - network.traffic.lead_in_s
            _start_timer(state, POLL_TIMER, rv, end.unanswered_s)
            last_release_s = episode.tasks[vehicle.first_task + vehicle.task_count - 1].release_s
            network.traffic.gives_up_s = max(network.traffic.gives_up_s, last_release_s + LONGEST_STALL_S)
    schedule_delivery(state)


@rule
def _start_timer(state: State, cargo: int, rv: int, due_s: float) -> None:
    """Store a timer with that cargo, for an RV or for NOBODY, and set it."""
    timer = store_message(state.work.routes, cargo, rv, NOBODY, NOBODY, NOBODY)
    send(state.network, state.work.routes, timer, cargo, due_s)


@rule
def _request_outlook(episode: Episode, state: State, rv: int, cargo: int, subtasks_left: int, deadline_s: float) -> int:
    """Send a POLL or an ASKING to an RV's nearest RSU, and return its row."""
    network = state.network
    now_s = state.cursor.now_s
    rsu = wired_node(episode, rsu_to_ask(episode, state, rv))
    stored = store_message(state.work.routes, cargo, rv, rsu, NOBODY, NOBODY)
    message = network.messages[stored]
    message.asked_s = now_s
    message.is_sent_ahead = False
    message.deadline_s = deadline_s
    message.others_subtasks = subtasks_left
    send_in_time(network, state.work.routes, stored, cargo, arrival_at_rsu_s(network, rv, cargo, now_s), NO_ANSWER)
    return stored


@rule
def poll(episode: Episode, state: State, timer: int) -> None:
    """Send the poll that is due, and set its timer for the next."""
    network = state.network
    routes = state.work.routes
    now_s = state.cursor.now_s
    rv = routes.legs[timer].source
    end = network.endpoints[rv]
    undecided = state.rv_states[rv].undecided
    needed_from_s = _has_work_from_s(episode, state, rv) - network.traffic.lead_in_s
    next_s = max(next_poll_s(end, now_s, undecided > 0), needed_from_s)
    if end.polls < MOST_POLLS:
        end.polls += 1
        stored = _request_outlook(episode, state, rv, POLL, undecided, math.inf)
        network.messages[stored].next_poll_s = next_s
    send(network, routes, timer, POLL_TIMER, next_s)
    network.traffic.polled_s = now_s
    _resume_broadcasts(episode, state)
    _give_up_if_stalled(state)
    heed_signals()


@rule
def _has_work_from_s(episode: Episode, state: State, rv: int) -> float:
    """Return now if an RV has a task under way, and else its next release."""
    rv_state = state.rv_states[rv]
    vehicle = episode.vehicles[rv]
    if rv_state.tasks_done < rv_state.tasks_released:
        return state.cursor.now_s
    if rv_state.next_task == vehicle.task_count:
        return math.inf
    return episode.tasks[vehicle.first_task + rv_state.next_task].release_s


@rule
def _give_up_if_stalled(state: State) -> None:
    """End an episode in which nothing happens any more but the polls."""
    traffic = state.network.traffic
    if traffic.tasks_left != state.cursor.tasks_left:
        traffic.tasks_left = state.cursor.tasks_left
        traffic.gives_up_s = max(traffic.gives_up_s, state.cursor.now_s + LONGEST_STALL_S)
    elif state.cursor.now_s > traffic.gives_up_s:
        state.cursor.tasks_left = 0


@rule
def _resume_broadcasts(episode: Episode, state: State) -> None:
    """Start the timers of the SVs' statuses and of the servers' reports, if they stand still, from their last times."""
    traffic = state.network.traffic
    broadcast_s = episode.constants.broadcast_s
    earlier_s = state.cursor.now_s - broadcast_s
    if not traffic.makes_statuses and state.cursor.rv_count < len(episode.vehicles):
        traffic.makes_statuses = True
        _start_timer(state, STATUS_TIMER, NOBODY, next_broadcast_s(earlier_s, broadcast_s, SV_LEAD))
    if not traffic.makes_reports and traffic.shares_loads:
        traffic.makes_reports = True
        _start_timer(state, REPORT_TIMER, NOBODY, next_broadcast_s(earlier_s, broadcast_s, RSU_LEAD))


@rule
def broadcast(episode: Episode, state: State, timer: int) -> None:
    """Take the SVs' statuses or the servers' reports that are due, and set their timer again if any RV still polls."""
    network = state.network
    routes = state.work.routes
    cargo = routes.legs[timer].cargo
    at_s = routes.jobs[timer].key
    goes_on = state.cursor.now_s - network.traffic.polled_s <= 2 * IDLE_POLL_S
    if cargo == STATUS_TIMER:
        next_s = take_statuses(episode, state, at_s)
        network.traffic.makes_statuses = goes_on
    else:
        next_s = take_reports(episode, state, at_s)
        network.traffic.makes_reports = goes_on
    if goes_on:
        send(network, routes, timer, cargo, next_s)
    else:
        free_leg(routes, timer)


@rule_only_for(NetworkedState, False)
def is_informed(episode: Episode, state: State, rv: int) -> bool:
    """Return whether an RV makes its due decision by the outlook that it has. If not, it asks its RSU and waits."""
    now_s = state.cursor.now_s
    end = state.network.endpoints[rv]
    if end.asking != NOBODY:
        return False
    if end.informed_s == now_s:
        return True
    end.stays_local = False
    end.asked_s = now_s
    if not state.network.traffic.ask_first and not is_worth_asking(end, now_s):
        return True
    subtasks_left = state.rv_states[rv].undecided - 1
    end.asking = _request_outlook(episode, state, rv, ASKING, subtasks_left, first_deadline_s(end, now_s))
    schedule_delivery(state)
    return False


@rule
def end_asking(network: Network, progress: Progress, now_s: float) -> bool:
    """Record the wait for a subtask's decision. Return False if no outlook came, so that it runs on its RV."""
    end = network.endpoints[progress.rv]
    progress.decision_wait_s += max(now_s - end.asked_s, 0.0)
    end.informed_s = -math.inf
    progress.fell_back |= end.stays_local
    return not end.stays_local


@rule
def answer_request(episode: Episode, state: State, stored: int) -> None:
    """Have an RSU answer the POLL or ASKING that has reached it."""
    network = state.network
    now_s = state.cursor.now_s
    leg = state.work.routes.legs[stored]
    rv = leg.source
    rsu = wired_server(episode, leg.target)
    hear_demand(state.demands[rsu], rsu, state.told[rv], network.messages[stored].others_subtasks, now_s)
    enclose_outlook(episode, state, stored, rv, rsu)
    cargo = POLLS_ANSWER if leg.cargo == POLL else ASKINGS_ANSWER
    send_in_time(network, state.work.routes, stored, cargo, arrival_from_rsu_s(network, rv, cargo, now_s), NO_ANSWER)


@rule
def take_answer(state: State, stored: int) -> None:
    """Have an RV take in an outlook, or stop waiting for one. A decision that has waited is then made."""
    network = state.network
    now_s = state.cursor.now_s
    leg = state.work.routes.legs[stored]
    rv = leg.source
    end = network.endpoints[rv]
    end.was_let_down = leg.cargo == NO_ANSWER
    if leg.cargo != NO_ANSWER:
        keep_outlook(network, len(state.work.resources), stored, rv, now_s)
    if leg.cargo == POLLS_ANSWER:
        end.polls -= 1
        end.unanswered_s = network.messages[stored].next_poll_s
        note_round_trip(end, network.round_trips_s[rv], now_s - network.messages[stored].asked_s)
    else:
        end.asking = NOBODY
        end.informed_s = now_s
        end.stays_local = leg.cargo == NO_ANSWER
        look_by(state, rv, now_s)
    free_leg(state.work.routes, stored)
