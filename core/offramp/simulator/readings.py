"""What an RV knows of the servers over a network: readings of their loads, taken when a message about them set off.

Its latest *outlook* has the RSU's own loads. It also has the newest snapshot that the RSU had then, with the SVs and
the other wired servers. An SV's own answers to the RV may be newer than that. `recall_outlook` and `recall_sv` write
all this into the resources of `state.seen`, from which the decision is made.
"""

import math

from offramp.model.broadcasts import BS_LEAD, RSU_LEAD, SILENT_PERIODS, SV_LEAD, next_broadcast_s
from offramp.model.demand import demand_of_others
from offramp.model.episode import NOBODY, Constants, Episode
from offramp.model.jit import rule, rule_on_demand, rule_only_for
from offramp.model.lease import Lease
from offramp.model.loads import expected_free_s, reported_load
from offramp.model.mobility import motion_at, period_at
from offramp.model.nodes import downlink_resource, node_count, uplink_resource, wired_node
from offramp.model.polling import expected_round_trip_s
from offramp.model.resource import Resource
from offramp.model.tables import Table
from offramp.simulator.messages import REPORT, SNAPSHOT, STATUS, arrival_at_rsu_s, wired_delay_s
from offramp.simulator.network_state import READINGS_PER_OUTLOOK, STATUSES_HEARD, Network, Reading
from offramp.simulator.state import NetworkedState, State

_IN_TIME = 1e-5  # Of a period. What arrives as a broadcast is made is still in it.


@rule
def _read(reading: Reading, resources: Table[Resource], row: int, now_s: float) -> None:
    """Take a reading of the resource in that row."""
    load = resources[row]
    reading.resource = row
    reading.at_s = now_s
    reading.empty_s = expected_free_s(load, now_s)
    reading.jobs = load.jobs
    reading.held_shares = load.held_shares
    reading.waiting_shares = load.waiting_shares
    reading.incoming = load.incoming
    reading.incoming_cycles = load.incoming_cycles
    reading.incoming_spare = load.incoming_spare


@rule
def _believe(load: Resource, reading: Reading) -> None:
    """Give a resource of `state.seen` the load that a reading has."""
    load.empty_s = reading.empty_s
    load.jobs = reading.jobs
    load.held_shares = reading.held_shares
    load.waiting_shares = reading.waiting_shares
    load.incoming = reading.incoming
    load.incoming_cycles = reading.incoming_cycles
    load.incoming_spare = reading.incoming_spare


@rule
def _believe_idle(load: Resource) -> None:
    load.empty_s = 0.0
    load.jobs = 0
    load.held_shares = 0.0
    load.waiting_shares = 0.0
    load.incoming = 0
    load.incoming_cycles = 0.0
    load.incoming_spare = 0.0


@rule
def _copy_lease(copy: Lease, lease: Lease) -> None:
    copy.holder = lease.holder
    copy.slot = lease.slot
    copy.spent_j = lease.spent_j


# Where the readings are.


@rule
def _snapshot_row(network: Network, resources: int, number: int, resource: int) -> int:
    """Return the row of a resource's reading in the statuses or reports of that number."""
    return number % network.traffic.periods_kept * resources + resource


@rule
def _heard_row(network: Network, resources: int, rv: int, number: int) -> int:
    """Return the row of the status of that number among those that SVs have told an RV."""
    return network.traffic.periods_kept * resources + rv * STATUSES_HEARD + number % STATUSES_HEARD


@rule
def _carried_row(network: Network, resources: int, stored: int) -> int:
    """Return the row of the first of the readings that a stored message carries."""
    return _heard_row(network, resources, len(network.endpoints), 0) + stored * READINGS_PER_OUTLOOK


# Snapshots.


@rule
def _broadcast_by_s(episode: Episode, network: Network, reported_s: float) -> float:
    """Return when the RSUs have a snapshot with what is reported at that time. The first one's wire stands for all."""
    broadcast_s = episode.constants.broadcast_s
    rsu = wired_node(episode, 0)
    bs = len(network.endpoints) + rsu  # The BS is no node. Its number only sets the key of that wire's draws.
    heard_s = reported_s + wired_delay_s(network, rsu, bs, REPORT, reported_s)
    sent_s = next_broadcast_s(heard_s - _IN_TIME * broadcast_s, broadcast_s, BS_LEAD)
    return sent_s + wired_delay_s(network, rsu, bs, SNAPSHOT, sent_s)


@rule
def take_statuses(episode: Episode, state: State, at_s: float) -> float:
    """Have each SV on the road send its status at that time, and return the next time."""
    network = state.network
    resources = state.work.resources
    broadcast_s = episode.constants.broadcast_s
    for at in range(state.cursor.rv_count, len(state.by_x)):
        sv = state.by_x[at].index
        reading = network.readings[_snapshot_row(network, len(resources), network.traffic.statuses, sv)]
        reading.known_s = math.inf
        if motion_at(episode.constants, episode.vehicles[sv], episode.samples, at_s).on_road:
            _read(reading, resources, sv, at_s)
            _copy_lease(reading, state.leases[sv])
            heard_s = arrival_at_rsu_s(network, sv, STATUS, at_s)
            reported_s = next_broadcast_s(heard_s - _IN_TIME * broadcast_s, broadcast_s, RSU_LEAD)
            reading.known_s = _broadcast_by_s(episode, network, reported_s)
    network.traffic.statuses += 1
    return next_broadcast_s(at_s, broadcast_s, SV_LEAD)


@rule
def take_reports(episode: Episode, state: State, at_s: float) -> float:
    """Have the wired servers report their computers, links and wires at that time, and return the next time."""
    network = state.network
    resources = state.work.resources
    known_s = _broadcast_by_s(episode, network, at_s)
    for row in range(wired_node(episode, 0), len(resources)):
        reading = network.readings[_snapshot_row(network, len(resources), network.traffic.reports, row)]
        _read(reading, resources, row, at_s)
        reading.known_s = known_s
        if row < node_count(episode):
            _fold_in_incoming(reading, resources[row], at_s)
    network.traffic.reports += 1
    return next_broadcast_s(at_s, episode.constants.broadcast_s, RSU_LEAD)


@rule
def _fold_in_incoming(reading: Reading, load: Resource, now_s: float) -> None:
    """Count the subtasks that are on their way to a computer as if they had joined, as a snapshot does."""
    reading.jobs, reading.empty_s, reading.held_shares, reading.waiting_shares = reported_load(load, now_s)
    reading.incoming = 0
    reading.incoming_cycles = 0.0
    reading.incoming_spare = 0.0


@rule
def _newest_known(network: Network, resources: int, count: int, resource: int, taken_s: float, now_s: float) -> int:
    """Return the number of the newest of so many readings that an outlook of `taken_s` had, or NOBODY.

    If that outlook is older than all that are kept, the oldest stands in.
    """
    oldest = max(count - network.traffic.periods_kept, 0)
    for number in range(count - 1, oldest - 1, -1):
        known_s = network.readings[_snapshot_row(network, resources, number, resource)].known_s
        if known_s <= taken_s or (number == oldest and oldest > 0 and known_s <= now_s):
            return number
    return NOBODY


# What messages carry.


@rule
def enclose_outlook(episode: Episode, state: State, stored: int, rv: int, rsu: int) -> None:
    """Put an RSU's present outlook for an RV into a stored message."""
    network = state.network
    resources = state.work.resources
    now_s = state.cursor.now_s
    message = network.messages[stored]
    message.rsu = rsu
    message.taken_s = now_s
    message.others_subtasks, message.other_rvs = demand_of_others(state.demands[rsu], rsu, state.told[rv], now_s)
    first = _carried_row(network, len(resources), stored)
    _read(network.readings[first], resources, wired_node(episode, rsu), now_s)
    _read(network.readings[first + 1], resources, uplink_resource(episode, rsu), now_s)
    _read(network.readings[first + 2], resources, downlink_resource(episode, rsu), now_s)


@rule
def keep_outlook(network: Network, resources: int, stored: int, rv: int, now_s: float) -> None:
    """Make the outlook that a message has brought an RV's latest, unless that is newer."""
    end = network.endpoints[rv]
    if network.messages[stored].taken_s < network.messages[end.outlook].taken_s:
        return
    message = network.messages[stored]
    end.heard_s = message.taken_s + message.delay_s if message.is_sent_ahead else now_s
    network.messages[end.outlook] = network.messages[stored]
    brought = _carried_row(network, resources, stored)
    kept = _carried_row(network, resources, end.outlook)
    for at in range(READINGS_PER_OUTLOOK):
        network.readings[kept + at] = network.readings[brought + at]


@rule
def enclose_status(state: State, stored: int, sv: int) -> None:
    """Put an SV's present status into a stored message."""
    reading = state.network.readings[_carried_row(state.network, len(state.work.resources), stored)]
    _read(reading, state.work.resources, sv, state.cursor.now_s)
    _copy_lease(reading, state.leases[sv])


@rule
def keep_status(network: Network, resources: int, stored: int, rv: int) -> None:
    """Have an RV remember the SV's status that a message has brought."""
    end = network.endpoints[rv]
    brought = _carried_row(network, resources, stored)
    network.readings[_heard_row(network, resources, rv, end.heard)] = network.readings[brought]
    end.heard += 1


# What a decision goes by.


@rule_only_for(NetworkedState, None)
def recall_outlook(episode: Episode, state: State, rv: int, rsu: int) -> None:
    """Write what an RV knows of its own computer, its link and the wired servers, with that RSU as its nearest.

    An RSU that it has not heard from is taken to be idle.
    """
    network = state.network
    seen = state.seen.resources
    point = state.rv_view.point
    end = network.endpoints[rv]
    outlook = network.messages[end.outlook]
    seen[rv] = state.work.resources[rv]
    point.round_trip_s = expected_round_trip_s(end, point.now_s)
    if network.traffic.shares_loads:
        _recall_reports(episode, network, seen, outlook.taken_s, point.now_s)
    if outlook.rsu == rsu:
        first = _carried_row(network, len(seen), end.outlook)
        for row in range(first, first + READINGS_PER_OUTLOOK):
            _believe(seen[network.readings[row].resource], network.readings[row])
        point.other_rvs = outlook.other_rvs
        point.others_subtasks = outlook.others_subtasks
    else:
        _believe_idle(seen[wired_node(episode, rsu)])
        _believe_idle(seen[uplink_resource(episode, rsu)])
        _believe_idle(seen[downlink_resource(episode, rsu)])
        point.other_rvs = 0
        point.others_subtasks = 0


@rule
def _recall_reports(episode: Episode, network: Network, seen: Table[Resource], taken_s: float, now_s: float) -> None:
    """Write the wired servers' loads, from the newest snapshot that an outlook of `taken_s` had."""
    first = wired_node(episode, 0)
    number = _newest_known(network, len(seen), network.traffic.reports, first, taken_s, now_s)
    for row in range(first, len(seen)):
        reading = network.readings[_snapshot_row(network, len(seen), max(number, 0), row)]
        if number != NOBODY and reading.empty_s > now_s:
            _believe(seen[row], reading)
        else:  # Its jobs have all ended since.
            _believe_idle(seen[row])


@rule_on_demand(None)
def recall_sv(
    constants: Constants, network: Network, seen: Table[Resource], rv: int, sv: int, lease: Lease, now_s: float
) -> None:
    """Write what an RV knows of an SV's computer, and of its `lease`. One that it knows nothing of is closed to it."""
    end = network.endpoints[rv]
    taken_s = network.messages[end.outlook].taken_s
    number = _newest_known(network, len(seen), network.traffic.statuses, sv, taken_s, now_s)
    row = _snapshot_row(network, len(seen), max(number, 0), sv)
    if number == NOBODY or taken_s - network.readings[row].known_s >= SILENT_PERIODS * constants.broadcast_s:
        _believe_idle(seen[sv])
        lease.holder = NOBODY
        lease.slot = period_at(now_s, constants.slot_s)
        return
    listed_s = network.readings[row].at_s
    for heard in range(end.heard - 1, max(end.heard - STATUSES_HEARD, 0) - 1, -1):
        own_word = _heard_row(network, len(seen), rv, heard)
        if network.readings[own_word].resource == sv:
            row = own_word if network.readings[own_word].at_s >= listed_s else row
            break
    _believe(seen[sv], network.readings[row])
    _copy_lease(lease, network.readings[row])
