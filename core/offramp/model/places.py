"""The places that are open to a subtask."""

from offramp.model.action import default_action
from offramp.model.computing import computation
from offramp.model.episode import NOBODY, Episode
from offramp.model.estimate import write_estimate
from offramp.model.jit import rule
from offramp.model.kinds import CLOUD, LOCAL, MEC, SV
from offramp.model.lease import budget_covers
from offramp.model.nodes import node_of_place, wired_node
from offramp.model.routes import empty_route, local_route, sv_route, wired_route
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, NEAREST_RSU, Place, View, is_covered
from offramp.model.wires import next_in_reach
from offramp.model.work import Work


@rule
def list_places(episode: Episode, work: Work, view: View) -> None:
    """Fill the view's places, with what is expected of each. Its inputs must be located, and its links rated."""
    local = name_place(episode, work, view, LOCAL_PLACE, LOCAL, NOBODY, NOBODY)
    route = local_route(episode, work, view, local, default_action(LOCAL_PLACE), empty_route(False))
    write_estimate(episode.constants, route.estimate, 0.0, local)
    view.point.first_sv_place = _list_wired(episode, work, view) if is_covered(view) else 1
    view.point.place_count = _list_svs(episode, work, view)


@rule
def name_place(episode: Episode, work: Work, view: View, at: int, kind: int, server: int, peer: int) -> Place:
    """Say which server one of the view's places is, and return that place."""
    computer = work.resources[node_of_place(episode, view.point.rv, kind, server)]
    place = view.places[at]
    place.kind = kind
    place.server = server
    place.peer = peer
    place.rate_bps = 0.0 if kind == LOCAL else view.peers[peer].rate_bps
    place.cpu_hz = computer.cpu_hz
    place.cores = computer.units
    return place


@rule
def _list_wired(episode: Episode, work: Work, view: View) -> int:
    """Add the nearest RSU, and then the other open wired servers. Return the number of places so far."""
    nearest = view.peers[NEAREST_RSU].server
    count = MEC_PLACE
    server = nearest
    other_peer = NEAREST_RSU + 1
    while server != NOBODY:
        kind = CLOUD if server == len(episode.rsus) else MEC
        way = NEAREST_RSU
        if other_peer < view.point.first_sv_peer and view.peers[other_peer].server == server:
            way = other_peer
            other_peer += 1
        place = name_place(episode, work, view, count, kind, server, way)
        route = wired_route(episode, work, view, place, default_action(count), empty_route(False))
        round_trip_s = view.point.round_trip_s + view.peers[way].detour_s
        write_estimate(episode.constants, route.estimate, round_trip_s, place)
        count += not work.resources[wired_node(episode, server)].is_silent
        server = _next_wired(episode, view, NOBODY if server == nearest else server, other_peer)
        if server == nearest:
            server = _next_wired(episode, view, nearest, other_peer)
    return count


@rule
def _next_wired(episode: Episode, view: View, after: int, other_peer: int) -> int:
    """Return the first open wired server after that one, or NOBODY.

    It is within reach, holds an input, is the cloud, or is the first of the view's peers that is not yet listed.
    """
    cloud = len(episode.rsus)
    first = next_in_reach(episode, view.peers[NEAREST_RSU].server, after)
    if other_peer < view.point.first_sv_peer:
        first = min(first, view.peers[other_peer].server)
    for at in range(view.point.far_count):
        holder = view.far_inputs[at].holder
        first = min(first, holder if holder > after else cloud)
    is_open = first < cloud or (episode.constants.has_cloud and after < cloud)
    return first if is_open else NOBODY


@rule
def _list_svs(episode: Episode, work: Work, view: View) -> int:
    """Add the SVs that are candidates (eq. 22). Return the number of places so far."""
    constants = episode.constants
    allowed_s = _allowed_s(episode, view)
    count = view.point.first_sv_place
    for at in range(view.point.first_sv_peer, view.point.peer_count):
        peer = view.peers[at]
        if not peer.usable:
            continue
        what = computation(episode, view.point.task, view.point.subtask, peer.server, peer.cpu_hz)
        if budget_covers(constants, peer.budget_left_j, what):
            place = name_place(episode, work, view, count, SV, peer.server, at)
            route = sv_route(episode, work, view, place, default_action(count), empty_route(False))
            write_estimate(episode.constants, route.estimate, view.point.round_trip_s, place)
            probability = contact_probability(peer.contact_s, place.expected_delay_s, allowed_s)
            count += probability > constants.candidate_threshold
    return count


@rule
def _allowed_s(episode: Episode, view: View) -> float:
    """Return the subtask's share of its task's deadline, with the scenario's margin."""
    task = episode.tasks[view.point.task]
    cycles = episode.subtasks[view.point.subtask].cycles
    share = cycles / task.cycles if task.cycles > 0.0 else 1.0 / task.subtask_count
    return task.deadline_s * share + episode.constants.candidate_margin_s


@rule
def contact_probability(contact_s: float, expected_delay_s: float, allowed_s: float) -> float:
    """Return how likely an SV is to stay in range for long enough (eq. 20)."""
    if contact_s <= expected_delay_s:
        return 0.0
    if contact_s >= allowed_s:
        return 1.0
    return (contact_s - expected_delay_s) / (allowed_s - expected_delay_s)
