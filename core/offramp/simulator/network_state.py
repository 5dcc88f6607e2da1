"""The tables with which the simulator plays a scenario's `network`. Without one, they have no rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.batch import Episodes
from offramp.episodes.network import LinkDelays, NetworkDraws
from offramp.model import randomness
from offramp.model.broadcasts import SILENT_PERIODS, hears_of_other_servers
from offramp.model.bundles import bundle
from offramp.model.episode import NOBODY
from offramp.model.jit import rule, rule_returning_rows
from offramp.model.lease import Lease
from offramp.model.link_delays import trace_offset_s
from offramp.model.polling import ROUND_TRIPS_KEPT, LinkState
from offramp.model.resource import Resource
from offramp.model.tables import Key, Small, Table, new_sparse_tables, new_table, new_tables

MOST_POLLS = 32
"""Of one RV, on their way at once. In a longer outage it sends no more, which changes next to nothing."""
MESSAGES_PER_ROUTE = 5
MOST_CANCELS = 8
"""Of one RV, on their way at once. Any further job of a failed task leaves its server at once."""
MESSAGES_PER_RV = MOST_POLLS + 2 * MOST_CANCELS + 6
"""Beside its routes: polls, cancels and their jobs, an asking, an `Uploaded`, its outlook, and timers."""
STATUSES_HEARD = 32
"""So many of the statuses that SVs have told it an RV remembers."""
READINGS_PER_OUTLOOK = 3

_LEAD_IN_S = 1.0
_MOST_LEAD_IN_S = 11.0
_MOST_PERIODS_KEPT = 256


@dataclass(slots=True)
class Traffic:
    """An episode's messages as a whole. `queue` has those on their way, of which so many have been `sent`.

    An RV begins to poll `lead_in_s` before it has work. RVs hear of other wired servers if the episode `shares_loads`.
    The SVs' statuses and the servers' reports of the last `periods_kept` are remembered. They are made while RVs
    poll, which one last did at `polled_s`. The episode is endless if it still has so many `tasks_left` at `gives_up_s`.
    """

    key: Key
    ask_first: bool
    shares_loads: bool
    lead_in_s: float
    periods_kept: int
    queue: int
    sent: int
    statuses: int
    reports: int
    makes_statuses: bool
    makes_reports: bool
    polled_s: float
    tasks_left: int
    gives_up_s: float


@dataclass(slots=True)
class Endpoint(LinkState):
    """A vehicle's end of its links. Where they follow a trace, they are `offset_s` into it at time 0.

    No message overtakes another on a link, so it has when the latest arrives: to and from an RSU, and to and from the
    SV `sv`. The other fields are an RV's. Its latest outlook is kept as the stored leg `outlook`. It may await the
    stored legs `asking` and `uploaded`. It has so many `polls` and `cancels` on their way, and has `heard` so many
    SVs' statuses.

    A decision that has waited since `asked_s` needs no further asking at the instant `informed_s`. It `stays_local`
    if the RSU has not answered in time, and until that speaks again it `was_let_down`.
    """

    key: Key = Key(0)  # noqa: RUF009  It is a number.
    offset_s: float = 0.0
    to_rsu_s: float = -math.inf
    from_rsu_s: float = -math.inf
    to_sv_s: float = -math.inf
    from_sv_s: float = -math.inf
    sv: Small = NOBODY
    outlook: Small = NOBODY
    asking: Small = NOBODY
    uploaded: Small = NOBODY
    polls: Small = 0
    cancels: Small = 0
    heard: int = 0
    asked_s: float = math.inf
    informed_s: float = -math.inf
    stays_local: bool = False
    was_let_down: bool = False


@dataclass(slots=True)
class Message:
    """What a stored leg that is a message has besides. Its RV waits for the answer until `deadline_s`.

    A poll was made at `asked_s`, and the next one is at `next_poll_s`. An outlook is that of the RSU `rsu` at the time
    `taken_s`, when it had heard of `other_rvs` with `others_subtasks`. A result that `is_sent_ahead` took `delay_s`.
    """

    deadline_s: float
    asked_s: float
    next_poll_s: float
    taken_s: float
    delay_s: float
    is_sent_ahead: bool
    rsu: Small
    other_rvs: Small
    others_subtasks: int


@dataclass(slots=True)
class Reading(Lease):
    """A `resource`'s load as it was at `at_s`, with an SV's lease. A snapshot has it at the RSUs from `known_s` on."""

    at_s: float = 0.0
    known_s: float = 0.0
    empty_s: float = 0.0
    held_shares: float = 0.0
    waiting_shares: float = 0.0
    incoming_cycles: float = 0.0
    incoming_spare: float = 0.0
    resource: Small = NOBODY
    jobs: Small = 0
    incoming: Small = 0


@bundle
class Network(NamedTuple):
    """One episode's network. `numbers` has the links' choices and traces, and `messages` a row for each stored leg.

    `readings` has those of the snapshots, then those that each RV has heard from SVs, and then each stored leg's.
    """

    traffic: Traffic
    radio: LinkDelays
    wired: LinkDelays
    numbers: NDArray[np.float64]
    endpoints: Table[Endpoint]
    round_trips_s: NDArray[np.float64]
    messages: Table[Message]
    readings: Table[Reading]


@bundle
class Networks(NamedTuple):
    """The tables of `Network`, stacked. `seen` has the resources as the RV that decides believes them to be."""

    traffic: Table[Traffic]
    links: Table[LinkDelays]
    numbers: NDArray[np.float64]
    endpoints: Table[Table[Endpoint]]
    round_trips_s: NDArray[np.float64]
    messages: Table[Table[Message]]
    readings: Table[Table[Reading]]
    seen: Table[Table[Resource]]


def no_networks(count: int) -> Networks:
    """Return the tables for so many episodes of a scenario that has no network."""
    return Networks(
        traffic=new_table(Traffic, count),
        links=new_table(LinkDelays, 2),
        numbers=np.zeros(0),
        endpoints=new_tables(Endpoint, count, 0),
        round_trips_s=np.zeros((count, 0, ROUND_TRIPS_KEPT)),
        messages=new_tables(Message, count, 0),
        readings=new_tables(Reading, count, 0),
        seen=new_tables(Resource, count, 0),
    )


def new_networks(draws: NetworkDraws, episodes: Episodes, resources: int, stored_legs: int) -> Networks:
    """Return the tables for those episodes, which have so many resources and stored legs."""
    model = draws.model
    constants = episodes.constants
    vehicle_keys = episodes.vehicles["key"]
    count, vehicles = vehicle_keys.shape
    lead_in_s = min(_LEAD_IN_S + 2 * model.usual_round_trip_s, _MOST_LEAD_IN_S)
    periods_kept = min(math.ceil(lead_in_s / constants.broadcast_s) + SILENT_PERIODS, _MOST_PERIODS_KEPT)
    readings = periods_kept * resources + STATUSES_HEARD * vehicles + READINGS_PER_OUTLOOK * stored_legs
    networks = Networks(
        traffic=new_table(Traffic, count),
        links=model.links,
        numbers=model.numbers,
        endpoints=new_tables(Endpoint, count, vehicles),
        round_trips_s=np.zeros((count, vehicles, ROUND_TRIPS_KEPT)),
        messages=new_sparse_tables(Message, count, stored_legs),
        readings=new_sparse_tables(Reading, count, readings),
        seen=new_tables(Resource, count, resources),
    )
    networks.traffic["key"] = draws.keys
    networks.traffic["ask_first"] = model.ask_first
    networks.traffic["shares_loads"] = hears_of_other_servers(constants, len(episodes.flows[0]) > 0)
    networks.traffic["lead_in_s"] = lead_in_s
    networks.traffic["periods_kept"] = periods_kept
    link_keys = randomness.fold(draws.keys[:, None], model.vehicle_identities)
    networks.endpoints["key"] = link_keys
    networks.endpoints["offset_s"] = trace_offset_s(link_keys, model.links["length_s"].item(0))
    networks.endpoints["phase"] = vehicle_keys / 2**64
    networks.endpoints["wired_slack_s"] = model.wired_slack_s
    return networks


@rule_returning_rows
def network_at(networks: Networks, at: int) -> Network:
    return Network(
        networks.traffic[at],
        networks.links[0],
        networks.links[1],
        networks.numbers,
        networks.endpoints[at],
        networks.round_trips_s[at],
        networks.messages[at],
        networks.readings[at],
    )


@rule
def rewind_traffic(network: Network) -> None:
    """Leave no message on its way, and no RV with any knowledge of its link."""
    traffic = network.traffic
    traffic.queue = NOBODY
    traffic.sent = 0
    traffic.statuses = 0
    traffic.reports = 0
    traffic.makes_statuses = False
    traffic.makes_reports = False
    traffic.tasks_left = NOBODY
    for vehicle in range(len(network.endpoints)):
        end = network.endpoints[vehicle]
        end.measured = 0
        end.usual_s = 0.0
        end.heard_s = math.inf
        end.unanswered_s = math.inf
        end.to_rsu_s = -math.inf
        end.from_rsu_s = -math.inf
        end.sv = NOBODY
        end.asking = NOBODY
        end.uploaded = NOBODY
        end.polls = 0
        end.cancels = 0
        end.heard = 0
        end.asked_s = math.inf
        end.informed_s = -math.inf
        end.stays_local = False
        end.was_let_down = False
