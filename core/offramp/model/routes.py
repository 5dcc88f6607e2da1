"""Where a route is made: the legs that take a subtask's data to its place, compute it, and bring its result back.

`estimate` adds these legs up, the engines walk them, and the records are their times.
A decision lists the route of every open place, so the legs are added up as they are listed, and only those of the
chosen place are written down.
"""

from typing import Any, NamedTuple

from offramp.model.action import DEFAULT, Action, or_default
from offramp.model.episode import NOBODY, Episode
from offramp.model.estimate import Estimate, add_to_estimate
from offramp.model.inputs import returned_bytes
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, SV
from offramp.model.legs import (
    DOWNLINK,
    FAR_INPUT,
    MESSAGE,
    RESULT,
    UPLOAD,
    WIRE,
    Leg,
    computing,
    downlink,
    uplink,
    v2v,
    wire,
    write_leg,
)
from offramp.model.nodes import wired_node, wired_server
from offramp.model.tables import Table
from offramp.model.view import NEAREST_RSU, Place, View, down_rate_bps, up_rate_bps, upload_bytes
from offramp.model.work import Work


class Route(NamedTuple):
    """The legs that have been listed so far. If it `is_chosen` they are in `view.legs`, and else in its `estimate`."""

    is_chosen: bool
    leg_count: int
    estimate: Estimate


@rule
def empty_route(is_chosen: bool) -> Route:
    return Route(is_chosen, 0, Estimate(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0, False))


@rule
def _add(episode: Episode, work: Work, view: View, route: Route, leg: Leg) -> Route:
    """Return the route with one more leg."""
    if route.is_chosen:
        write_leg(view.legs, route.leg_count, leg)
        return Route(True, route.leg_count + 1, route.estimate)
    estimate = add_to_estimate(episode, view.point, route.estimate, leg, work.resources[leg.resource])
    return Route(False, route.leg_count + 1, estimate)


@rule
def list_legs(episode: Episode, work: Work, view: View, action: Action) -> int:
    """Write the legs of the view's subtask under a resolved action into `view.legs`, and return their number.

    Of a split, they are those of the part that goes away.
    """
    return route_of(episode, work, view, action, empty_route(True)).leg_count


@rule
def route_of(episode: Episode, work: Work, view: View, action: Action, route: Route) -> Route:
    """List the legs that a resolved action leads to, whatever its kind of place."""
    place = view.places[action.place]
    if place.kind == LOCAL:
        return local_route(episode, work, view, place, action, route)
    if place.kind == SV:
        return sv_route(episode, work, view, place, action, route)
    return wired_route(episode, work, view, place, action, route)


@rule
def rest_leg(episode: Episode, view: View, action: Action) -> Leg:
    """Return the one leg of the part of a split that stays on the RV."""
    rv = view.point.rv
    cycles = (1.0 - action.fraction) * episode.subtasks[view.point.subtask].cycles
    return computing(rv, cycles, or_default(action.local_cpu_hz, episode.vehicles[rv].cpu_hz))


@rule
def local_route(episode: Episode, work: Work, view: View, place: Place, action: Action, route: Route) -> Route:
    """List the legs of a subtask that its RV computes."""
    cycles = episode.subtasks[view.point.subtask].cycles
    cpu_hz = or_default(action.cpu_hz, place.cpu_hz)

    route = _fetch_to_rv(episode, work, view, route)
    return _add(episode, work, view, route, computing(view.point.rv, cycles, cpu_hz))


@rule
def sv_route(episode: Episode, work: Work, view: View, place: Place, action: Action, route: Route) -> Route:
    """List the legs of a subtask that an SV computes. It gets all inputs from the RV, and keeps no output."""
    subtask = episode.subtasks[view.point.subtask]
    peer = view.peers[place.peer]
    rv = view.point.rv
    sv = place.server
    fraction = or_default(action.fraction, 1.0)
    input_bytes = fraction * upload_bytes(view, peer)
    output_bytes = fraction * subtask.output_bytes
    cpu_hz = or_default(action.cpu_hz, place.cpu_hz)
    tx_power_w = or_default(action.tx_power_w, episode.vehicles[rv].tx_power_w)
    up_bps = up_rate_bps(episode, view, peer, input_bytes, action.tx_power_w)
    down_bps = down_rate_bps(episode, view, peer, output_bytes) if output_bytes else 0.0

    route = _fetch_to_rv(episode, work, view, route)
    route = _add(episode, work, view, route, v2v(episode, UPLOAD, rv, sv, input_bytes, up_bps, tx_power_w))
    route = _add(episode, work, view, route, computing(sv, fraction * subtask.cycles, cpu_hz))
    return _add(episode, work, view, route, v2v(episode, RESULT, sv, rv, output_bytes, down_bps, peer.tx_power_w))


@rule
def wired_route(episode: Episode, work: Work, view: View, place: Place, action: Action, route: Route) -> Route:
    """List the legs of a subtask that an RSU or the cloud computes. Its way leads through the place's peer."""
    subtask = episode.subtasks[view.point.subtask]
    peer = view.peers[place.peer]
    rv = view.point.rv
    rsu = peer.server
    server = place.server
    fraction = or_default(action.fraction, 1.0)
    near_bytes = fraction * view.point.near_bytes
    output_bytes = returned_bytes(subtask) if action.fraction == DEFAULT else fraction * subtask.output_bytes
    share = or_default(action.link_share, 1.0)
    cpu_hz = or_default(action.cpu_hz, place.cpu_hz)
    tx_power_w = or_default(action.tx_power_w, episode.vehicles[rv].tx_power_w)
    up_bps = up_rate_bps(episode, view, peer, near_bytes, action.tx_power_w)

    route = _add(episode, work, view, route, uplink(episode, rv, rsu, near_bytes, up_bps, tx_power_w, share))
    if server != rsu:
        route = _add(episode, work, view, route, wire(episode, UPLOAD, rsu, server, near_bytes, NOBODY))
    route = _gather_far_inputs(episode, work, view, route, server)
    route = _add(episode, work, view, route, computing(wired_node(episode, server), fraction * subtask.cycles, cpu_hz))
    route = _add(episode, work, view, route, wire(episode, RESULT, server, rsu, output_bytes, NOBODY))
    if output_bytes:
        down_bps = down_rate_bps(episode, view, peer, output_bytes)
        route = _add(episode, work, view, route, downlink(episode, RESULT, rsu, rv, output_bytes, down_bps))
    return route


@rule
def _gather_far_inputs(episode: Episode, work: Work, view: View, route: Route, server: int) -> Route:
    """Add a wire for each far input, from its holder to that wired server."""
    for at in range(view.point.far_count):
        far = view.far_inputs[at]
        leg = wire(episode, FAR_INPUT, far.holder, server, far.size_bytes, far.origin)
        route = _add(episode, work, view, route, leg)
    return route


@rule
def _fetch_to_rv(episode: Episode, work: Work, view: View, route: Route) -> Route:
    """Add the legs that bring any far inputs down to the RV."""
    far_bytes = view.point.far_bytes
    if not far_bytes:
        return route
    peer = view.peers[NEAREST_RSU]
    down_bps = down_rate_bps(episode, view, peer, far_bytes)
    route = _gather_far_inputs(episode, work, view, route, peer.server)
    leg = downlink(episode, FAR_INPUT, peer.server, view.point.rv, far_bytes, down_bps)
    return _add(episode, work, view, route, leg)


@rule
def hand_over(episode: Episode, legs: Table[Leg], at: int, rsu: int) -> None:
    """Lead a leg of a result through that RSU, instead of the one that took the upload."""
    leg: Any = legs[at]
    if leg.medium == MESSAGE:
        leg.target = wired_node(episode, rsu)
    elif leg.medium == WIRE:
        write_leg(legs, at, wire(episode, RESULT, wired_server(episode, leg.source), rsu, leg.amount, NOBODY))
    elif leg.medium == DOWNLINK:
        write_leg(legs, at, downlink(episode, RESULT, rsu, leg.target, leg.amount, leg.rate))
