"""Messages on their way, where the scenario has a `network`.

A message is a stored leg that uses no resource. It waits in one queue until it arrives, and `deliveries` then acts on
it. Some are legs of a subtask's route, and the others stand alone. A timer is a message to oneself.
"""

import math
from typing import Any

from offramp.episodes.network import LinkDelays
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule, rule_apart
from offramp.model.legs import DECISION, EARLIER_LEGS, MESSAGE, RESULT, Leg
from offramp.model.link_delays import Seconds, drawn_delay_s, measured_delay_s, trace_offset_s
from offramp.model.nodes import is_vehicle
from offramp.model.polling import ANSWER_TIMEOUT_S, first_patience_s, link_slack_s, silence_s
from offramp.model.queues import pop, push, remove
from offramp.model.randomness import fold
from offramp.model.route_store import IN_TRANSIT, RouteStore, store_leg
from offramp.model.tables import Key
from offramp.simulator.network_state import Endpoint, Network

_FIRST = RESULT + 1
DOWNLOAD, DOWNLOADED, ANNOUNCEMENT, EXECUTE, RETURN = range(_FIRST, _FIRST + 5)
"""The cargo of a message in a route. RETURN is the `Result`."""
RETURN_TIMER, CANCEL, UPLOADED, REFUSAL, OVERDUE = range(RETURN + 1, RETURN + 6)
"""Other news of a subtask. OVERDUE stands for an answer that would come too late, and is due at its deadline."""
POLL, ASKING, POLLS_ANSWER, ASKINGS_ANSWER, NO_ANSWER = range(OVERDUE + 1, OVERDUE + 6)
"""A request for an outlook, and what comes of it."""
POLL_TIMER, STATUS_TIMER, REPORT_TIMER = range(NO_ANSWER + 1, NO_ANSWER + 4)
ACCEPTED, FETCH, TRANSFER, STATUS, REPORT, SNAPSHOT = range(REPORT_TIMER + 1, REPORT_TIMER + 7)
"""Messages of which only the delay counts."""

_KINDS = SNAPSHOT + 1
_TICKS_PER_SECOND = 1e6
_TICKS_COUNTED = 2.0**50


@rule
def store_message(routes: RouteStore, cargo: int, rv: int, server: int, subtask: int, following: int) -> int:
    """Store a message between an RV and the node `server`, before the leg `following`. Return its row.

    Whichever way it goes, the RV is its `source` and the server its `target`.
    """
    waits_for = DECISION if cargo == ANNOUNCEMENT else EARLIER_LEGS
    leg = Leg(MESSAGE, cargo, waits_for, NOBODY, NOBODY, rv, server, 0.0, 0.0, 0.0, 0.0, 1.0)
    return store_leg(routes, leg, subtask, 0, following)


@rule
def send(network: Network, routes: RouteStore, stored: int, cargo: int, arrives_s: float) -> None:
    """Put a stored message on its way, with that cargo. Those that arrive together do so as they were sent."""
    leg: Any = routes.legs[stored]
    leg.cargo = cargo
    routes.jobs[stored].state = IN_TRANSIT
    network.traffic.sent += 1
    network.traffic.queue = push(routes.jobs, network.traffic.queue, stored, arrives_s, network.traffic.sent)


@rule
def send_in_time(network: Network, routes: RouteStore, stored: int, cargo: int, arrives_s: float, late: int) -> None:
    """Send a message, or else the cargo `late` at its deadline, if it would come after that."""
    deadline_s = network.messages[stored].deadline_s
    send(network, routes, stored, cargo if arrives_s < deadline_s else late, min(arrives_s, deadline_s))


@rule
def take_next(network: Network, routes: RouteStore) -> int:
    """Take the message that arrives next out of the queue, and return its row."""
    stored = network.traffic.queue
    network.traffic.queue = pop(routes.jobs, stored)
    return stored


@rule
def take_back(network: Network, routes: RouteStore, stored: int) -> None:
    """Take a message out of the queue, so that it never arrives."""
    network.traffic.queue = remove(routes.jobs, network.traffic.queue, stored)


@rule
def next_arrival_s(network: Network, routes: RouteStore) -> float:
    return math.inf if network.traffic.queue == NOBODY else routes.jobs[network.traffic.queue].key


@rule_apart
def _delay_s(link: LinkDelays, numbers: Seconds, link_key: Key, offset_s: float, cargo: int, sent_s: float) -> float:
    """Return a message's own delay. A draw depends on its link, kind and time, so all policies' polls fare alike."""
    if link.sample_count:
        first_round_trip = link.first_time + link.sample_count + 1
        times_s = numbers[link.first_time : first_round_trip]
        round_trips_s = numbers[first_round_trip : first_round_trip + link.sample_count]
        return measured_delay_s(times_s, round_trips_s, sent_s + offset_s)
    if link.is_constant:
        return link.start
    tick = int(math.floor(sent_s * _TICKS_PER_SECOND + 0.5) % _TICKS_COUNTED)
    return float(drawn_delay_s(fold(link_key, tick * _KINDS + int(cargo)), link, numbers, link.loss, link.retry_s))


@rule
def radio_delay_s(network: Network, vehicle: int, cargo: int, sent_s: float) -> float:
    """Return the delay of a message to or from a vehicle, on a link that has no other."""
    end = network.endpoints[vehicle]
    return _delay_s(network.radio, network.numbers, end.key, end.offset_s, cargo, sent_s)


@rule
def wired_delay_s(network: Network, one: int, other: int, cargo: int, sent_s: float) -> float:
    """Return the delay of a message between two wired nodes, on a link that has no other."""
    link_key = fold(fold(network.traffic.key, min(one, other)), max(one, other))
    offset_s = trace_offset_s(link_key, network.wired.length_s)
    return _delay_s(network.wired, network.numbers, link_key, offset_s, cargo, sent_s)


@rule
def arrival_at_rsu_s(network: Network, vehicle: int, cargo: int, sent_s: float) -> float:
    """Return when a vehicle's next message to an RSU arrives. All RSUs count as one link."""
    end = network.endpoints[vehicle]
    end.to_rsu_s = max(end.to_rsu_s, sent_s + radio_delay_s(network, vehicle, cargo, sent_s))
    return end.to_rsu_s


@rule
def arrival_from_rsu_s(network: Network, rv: int, cargo: int, sent_s: float) -> float:
    end = network.endpoints[rv]
    end.from_rsu_s = max(end.from_rsu_s, sent_s + radio_delay_s(network, rv, cargo, sent_s))
    return end.from_rsu_s


@rule
def arrival_at_server_s(episode: Episode, network: Network, rv: int, server: int, cargo: int, sent_s: float) -> float:
    """Return when an RV's next message to that node arrives."""
    if not is_vehicle(episode, server):
        return arrival_at_rsu_s(network, rv, cargo, sent_s)
    end = network.endpoints[rv]
    _turn_to(end, server)
    end.to_sv_s = max(end.to_sv_s, sent_s + radio_delay_s(network, rv, cargo, sent_s))
    return end.to_sv_s


@rule
def arrival_at_rv_s(episode: Episode, network: Network, rv: int, server: int, cargo: int, sent_s: float) -> float:
    """Return when that node's next message to an RV arrives."""
    if not is_vehicle(episode, server):
        return arrival_from_rsu_s(network, rv, cargo, sent_s)
    end = network.endpoints[rv]
    _turn_to(end, server)
    end.from_sv_s = max(end.from_sv_s, sent_s + radio_delay_s(network, rv, cargo, sent_s))
    return end.from_sv_s


@rule
def _turn_to(end: Endpoint, sv: int) -> None:
    """Keep the order of the messages with that SV from now on, and forget that of the last one's."""
    if end.sv != sv:
        end.sv = sv
        end.to_sv_s = -math.inf
        end.from_sv_s = -math.inf


@rule
def first_deadline_s(end: Endpoint, now_s: float) -> float:
    """Return until when an RV waits for the first answer to a request of now."""
    return now_s + first_patience_s(ANSWER_TIMEOUT_S, link_slack_s(end, now_s), silence_s(end, now_s), end.was_let_down)


@rule
def later_deadline_s(end: Endpoint, due_s: float) -> float:
    """Return until when an RV waits for an answer that its server sends at that time."""
    return due_s + ANSWER_TIMEOUT_S + link_slack_s(end, due_s)
