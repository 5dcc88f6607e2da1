"""A leg: one step of a subtask's route, as data. `routes` says which legs a subtask has."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.kinds import SV
from offramp.model.mobility import Motion, in_range
from offramp.model.nodes import (
    downlink_resource,
    uplink_resource,
    v2v_resource,
    wire_resource,
    wired_node,
    wires_resource,
)
from offramp.model.radio import alone_s, faded_rate_bps, link_between
from offramp.model.tables import Small, Table, Tiny
from offramp.model.wires import wire_latency_and_rate

MOST_LEGS = 6
"""Of one route, besides a wire for each far input."""

COMPUTER, V2V, WIRE, UPLINK, DOWNLINK, MESSAGE = range(6)
"""A leg's medium. Only the simulator has MESSAGE legs, which it adds to a route where the scenario has a network."""

FAR_INPUT, UPLOAD, COMPUTING, RESULT = range(4)
"""A leg's cargo: outputs that wired servers hold, what the RV sends, the subtask itself, or what comes back."""

EARLIER_LEGS, DECISION = range(2)
"""What a leg waits for: the ends of all legs before it in the route, or only the decision."""


class Leg(NamedTuple):
    """An `amount` of bytes that goes from the node `source` to `target`, or of cycles that `target` computes.

    `rate` is in bits a second or in hertz, with the `resource` to itself. A radio's sender uses `tx_power_w`, and a
    wire adds `latency_s`. The wire of a far input carries the output of the subtask in the row `origin`.
    A transfer's `rate` is that `share` of its link's.
    """

    medium: Tiny
    cargo: Tiny
    waits_for: Tiny
    origin: Small
    resource: Small
    source: Small
    target: Small
    amount: float
    rate: float
    latency_s: float
    tx_power_w: float
    share: float


@dataclass(slots=True)
class Hop:
    """The record of a radio leg that took time. It belongs to the `attempt` at a subtask after so many lost results."""

    subtask: Small
    attempt: Small
    source: Small
    target: Small
    start_s: float
    end_s: float


@rule
def computing(node: int, cycles: float, cpu_hz: float) -> Leg:
    return Leg(COMPUTER, COMPUTING, EARLIER_LEGS, NOBODY, node, node, node, cycles, cpu_hz, 0.0, 0.0, 1.0)


@rule
def uplink(
    episode: Episode, vehicle: int, rsu: int, size_bytes: float, rate_bps: float, tx_power_w: float, share: float
) -> Leg:
    """Return an upload from a vehicle to the RSU in that row, at that share of the full rate."""
    resource = uplink_resource(episode, rsu)
    target = wired_node(episode, rsu)
    return Leg(
        UPLINK,
        UPLOAD,
        EARLIER_LEGS,
        NOBODY,
        resource,
        vehicle,
        target,
        size_bytes,
        rate_bps * share,
        0.0,
        tx_power_w,
        share,
    )


@rule
def downlink(episode: Episode, cargo: int, rsu: int, vehicle: int, size_bytes: float, rate_bps: float) -> Leg:
    """Return a download from the RSU in that row to a vehicle."""
    resource = downlink_resource(episode, rsu)
    source = wired_node(episode, rsu)
    tx_power_w = episode.rsus[rsu].tx_power_w
    return Leg(
        DOWNLINK, cargo, EARLIER_LEGS, NOBODY, resource, source, vehicle, size_bytes, rate_bps, 0.0, tx_power_w, 1.0
    )


@rule
def v2v(
    episode: Episode, cargo: int, source: int, target: int, size_bytes: float, rate_bps: float, tx_power_w: float
) -> Leg:
    """Return a transfer between two vehicles."""
    resource = v2v_resource(episode)
    return Leg(V2V, cargo, EARLIER_LEGS, NOBODY, resource, source, target, size_bytes, rate_bps, 0.0, tx_power_w, 1.0)


@rule
def wire(episode: Episode, cargo: int, sender: int, receiver: int, size_bytes: float, origin: int) -> Leg:
    """Return a transfer between the wired servers in those rows. From one to itself, it takes no time.

    One that carries the output of an `origin` sets off at the decision. One of no bytes waits in no queue.
    """
    latency_s, rate_bps = wire_latency_and_rate(episode, sender, receiver)
    waits_for = EARLIER_LEGS if origin == NOBODY else DECISION
    source = wired_node(episode, sender)
    target = wired_node(episode, receiver)
    resource = wire_resource(episode, sender, receiver) if size_bytes else wires_resource(episode)
    return Leg(WIRE, cargo, waits_for, origin, resource, source, target, size_bytes, rate_bps, latency_s, 0.0, 1.0)


@rule
def write_leg(legs: Table[Leg], at: int, leg: Leg) -> None:
    row: Any = legs[at]
    row.medium = leg.medium
    row.cargo = leg.cargo
    row.waits_for = leg.waits_for
    row.origin = leg.origin
    row.resource = leg.resource
    row.source = leg.source
    row.target = leg.target
    row.amount = leg.amount
    row.rate = leg.rate
    row.latency_s = leg.latency_s
    row.tx_power_w = leg.tx_power_w
    row.share = leg.share


@rule
def is_radio(leg: Leg) -> bool:
    return leg.medium != COMPUTER and leg.medium != WIRE


@rule
def seconds_of(leg: Leg) -> float:
    """Return how long a transfer takes at its rate, with its resource to itself."""
    return leg.latency_s + alone_s(leg.amount, leg.rate)


@rule
def is_on_queued_wire(episode: Episode, leg: Leg) -> bool:
    """Return whether a leg takes its turn on a wire. Its latency then follows, and holds no channel."""
    return leg.medium == WIRE and leg.resource != wires_resource(episode)


@rule
def loses_result(episode: Episode, leg: Leg, here: Motion, there: Motion) -> bool:
    """Return whether a V2V leg that starts with the RV here and the SV there loses the subtask's result."""
    return leg.cargo == RESULT and not in_range(episode.constants, here, there)


@rule
def v2v_rate_bps(episode: Episode, leg: Leg, row: int, rv: int, here: Motion, there: Motion, now_s: float) -> float:
    """Return the rate that a V2V leg of that subtask has now, with the RV here and the SV there."""
    is_upload = leg.source == rv
    link = link_between(episode, rv, here, SV, leg.target if is_upload else leg.source, there.x_m, there.y_m, now_s)
    return faded_rate_bps(episode, link, is_upload, episode.subtasks[row].key, leg.amount, leg.tx_power_w)
