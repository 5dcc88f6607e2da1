"""The places that are open to a subtask, and the delay and energy that its RV expects of each."""

from offramp.model.channel import expected_slowdown
from offramp.model.cost import compute_energy_j, cost
from offramp.model.data import flow_into, next_in_reach, returned_bytes, wire_s
from offramp.model.episode import NOBODY, Constants, Episode, Subtask, Task
from offramp.model.jit import rule
from offramp.model.kinds import CLOUD, LOCAL, MEC, SV
from offramp.model.lease import budget_covers
from offramp.model.radio import alone_s, upload_energy_j
from offramp.model.resource import expected_wait_and_speed, load_count, run_s
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, Peer, Place, View, down_rate_bps
from offramp.model.work import Work, node_of


@rule
def locate_inputs(episode: Episode, work: Work, view: View, all_near: bool) -> None:
    """Of the view's subtask. For a rank, nothing has been computed yet, and all count as on the RV."""
    point, holders = view.point, view.holders
    point.near_bytes, point.far_bytes, point.holder_count = episode.subtasks[point.subtask].input_bytes, 0.0, 0
    for number in range(episode.subtasks[point.subtask].flow_count):
        _, size_bytes, holder = flow_into(episode, work, point.subtask, number)
        if all_near or holder == NOBODY:
            point.near_bytes += size_bytes
            continue
        point.far_bytes += size_bytes
        at = 0
        while at < point.holder_count and holders[at].index < holder:
            at += 1
        if at == point.holder_count or holders[at].index > holder:
            for later in range(point.holder_count, at, -1):
                holders[later].index, holders[later].value = holders[later - 1].index, holders[later - 1].value
            holders[at].index, holders[at].value, point.holder_count = holder, 0.0, point.holder_count + 1
        holders[at].value = max(holders[at].value, size_bytes)


@rule
def gather_s(episode: Episode, view: View, server: int) -> float:
    """Until the last of the far inputs is at that wired server."""
    longest_s = 0.0
    for at in range(view.point.holder_count):
        holder = view.holders[at]
        longest_s = max(longest_s, wire_s(episode, holder.index, server, holder.value))
    return longest_s


@rule
def _download_s(seen: Peer, size_bytes: float) -> float:
    return alone_s(size_bytes, down_rate_bps(seen)) * expected_slowdown(seen.downloads) if size_bytes else 0.0


@rule
def contact_probability(contact_s: float, expected_delay_s: float, allowed_s: float) -> float:
    """Eq. 20."""
    if contact_s <= expected_delay_s:
        return 0.0
    if contact_s >= allowed_s:
        return 1.0
    return (contact_s - expected_delay_s) / (allowed_s - expected_delay_s)


@rule
def _allowed_s(constants: Constants, task: Task, subtask: Subtask) -> float:
    share = subtask.cycles / task.cycles if task.cycles > 0.0 else 1.0 / task.subtask_count
    return task.deadline_s * share + constants.candidate_margin_s


@rule
def _is_candidate(constants: Constants, sv: Peer, cycles: float, delay_s: float, allowed_s: float) -> bool:
    """Eq. 22."""
    return (
        budget_covers(constants, sv.budget_left_j, sv.cpu_hz, cycles)
        and contact_probability(sv.contact_s, delay_s, allowed_s) > constants.candidate_threshold
    )


@rule
def _expect(
    constants: Constants,
    place: Place,
    there_s: float,
    wait_s: float,
    computing_s: float,
    back_s: float,
    energy_j: float,
) -> None:
    """Its inputs are there after `there_s`, and its result takes `back_s`."""
    delay_s = max(there_s, wait_s) + computing_s + back_s
    place.expected_cost, place.backlog_s, place.run_s = cost(constants, delay_s, energy_j), wait_s, computing_s
    place.expected_delay_s, place.expected_energy_j, place.inputs_s, place.return_s = delay_s, energy_j, there_s, back_s


@rule
def list_places(episode: Episode, work: Work, view: View) -> None:
    """Once its inputs are located, and at the links' present rates."""
    constants, point, nearest = episode.constants, view.point, view.peers[0]
    cycles, own, local = episode.subtasks[point.subtask].cycles, work.computers[point.rv], view.places[LOCAL_PLACE]
    fetch_s = gather_s(episode, view, nearest.server) + _download_s(nearest, point.far_bytes)
    fetch_s += point.round_trip_s if point.far_bytes else 0.0
    wait_s, speed_hz = expected_wait_and_speed(own, point.now_s)
    _expect(
        constants, local, fetch_s, wait_s, run_s(cycles, speed_hz), 0.0, compute_energy_j(constants, own.cpu_hz, cycles)
    )
    local.kind, local.server, local.peer, local.rate_bps = LOCAL, NOBODY, NOBODY, 0.0
    local.cpu_hz, local.cores, local.load = own.cpu_hz, own.cores, load_count(own, point.now_s)
    point.first_sv_place = _list_wired(episode, work, view) if point.peer_count else 1
    point.place_count = _list_svs(episode, view, fetch_s)


@rule
def _list_svs(episode: Episode, view: View, fetch_s: float) -> int:
    """Return the number of places so far."""
    constants, point, count = episode.constants, view.point, view.point.first_sv_place
    subtask, tx_power_w = episode.subtasks[point.subtask], episode.vehicles[point.rv].tx_power_w
    cycles, in_bytes, out_bytes = subtask.cycles, point.near_bytes + point.far_bytes, subtask.output_bytes
    allowed_s = _allowed_s(constants, episode.tasks[point.task], subtask)
    for at in range(1, point.peer_count):
        seen, place = view.peers[at], view.places[count]
        if seen.usable:
            upload_s, back_s = alone_s(in_bytes, seen.rate_bps), _download_s(seen, out_bytes) + point.round_trip_s
            energy_j = upload_energy_j(tx_power_w, upload_s)
            _expect(constants, place, fetch_s + upload_s, seen.wait_s, run_s(cycles, seen.speed_hz), back_s, energy_j)
            count += _is_candidate(constants, seen, cycles, place.expected_delay_s, allowed_s)
            place.kind, place.server, place.peer, place.rate_bps = SV, seen.server, at, seen.rate_bps
            place.cpu_hz, place.cores, place.load = seen.cpu_hz, seen.cores, seen.load
    return count


@rule
def _next_wired(episode: Episode, view: View, after: int) -> int:
    """The first wired server after that one which is within reach, holds an input or is the cloud. Or else NOBODY."""
    constants, nearest, cloud = episode.constants, view.peers[0].server, len(episode.rsus)
    first = next_in_reach(episode, nearest, after)
    for at in range(view.point.holder_count):
        if view.holders[at].index > after:
            first = min(first, view.holders[at].index)
            break
    return first if first < cloud or (constants.has_cloud and after < cloud) else NOBODY


@rule
def _list_wired(episode: Episode, work: Work, view: View) -> int:
    """Return the number of places so far."""
    constants, point, nearest, cloud = episode.constants, view.point, view.peers[0], len(episode.rsus)
    subtask, via, near_bytes = episode.subtasks[point.subtask], nearest.server, point.near_bytes
    upload_s = alone_s(near_bytes, nearest.rate_bps) * expected_slowdown(nearest.uploads)
    out_bytes = returned_bytes(subtask)
    energy_j = upload_energy_j(episode.vehicles[point.rv].tx_power_w, upload_s)
    server, count, down_s = via, MEC_PLACE, _download_s(nearest, out_bytes) + point.round_trip_s
    while server != NOBODY:
        load, place = work.computers[node_of(episode, MEC, server)], view.places[count]
        wait_s, speed_hz = expected_wait_and_speed(load, point.now_s)
        there_s = max(upload_s + wire_s(episode, via, server, near_bytes), gather_s(episode, view, server))
        back_s = wire_s(episode, server, via, out_bytes) + down_s
        _expect(constants, place, there_s, wait_s, run_s(subtask.cycles, speed_hz), back_s, energy_j)
        place.kind, place.server, place.peer = CLOUD if server == cloud else MEC, server, 0
        place.rate_bps, place.cpu_hz, place.cores = nearest.rate_bps, load.cpu_hz, load.cores
        place.load = load_count(load, point.now_s)
        count += not load.is_silent
        server = _next_wired(episode, view, NOBODY if server == via else server)
        if server == via:
            server = _next_wired(episode, view, via)
    return count
