"""The numbers of an episode's nodes and resources.

The *nodes* are the vehicles, then the RSUs, then the cloud. The resources begin with a computer for each node, in
the same order. One resource for all V2V links follows, one for all wires' time without a queue, each RSU's uplink,
and each RSU's downlink.
Last come the wires that have a limited number of channels: those to the cloud, those from it, and those between RSUs.
"""

from offramp.model.episode import UNLIMITED, Constants, Episode
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, SV


def resource_count(constants: Constants, vehicles: int, rsus: int) -> int:
    computers = vehicles + rsus + 1
    unqueued = 2  # All V2V links, and all wires' time without a queue.
    radio_links = 2 * rsus
    return computers + unqueued + radio_links + queued_wire_count(constants, rsus)


@rule
def queued_wire_count(constants: Constants, rsus: int) -> int:
    """Return how many wires have a limited number of channels, and so a resource of their own."""
    between_rsus = 0 if constants.backhaul_channels == UNLIMITED else rsus * rsus
    return cloud_wire_count(constants, rsus) + between_rsus


@rule
def cloud_wire_count(constants: Constants, rsus: int) -> int:
    """Return how many of the queued wires lead to the cloud or from it."""
    return 0 if constants.cloud_channels == UNLIMITED else 2 * rsus


@rule
def node_count(episode: Episode) -> int:
    """Return the number of nodes. The cloud has its number even where there is none."""
    return len(episode.vehicles) + len(episode.rsus) + 1


@rule
def wired_node(episode: Episode, server: int) -> int:
    """Return the node of an RSU's row, or of the cloud's, which follows the last."""
    return len(episode.vehicles) + server


@rule
def wired_server(episode: Episode, node: int) -> int:
    """Return the row of the RSU or cloud that is this node."""
    return node - len(episode.vehicles)


@rule
def is_vehicle(episode: Episode, node: int) -> bool:
    return node < len(episode.vehicles)


@rule
def node_of_place(episode: Episode, rv: int, kind: int, server: int) -> int:
    """Return the node that computes a subtask of that RV at that place."""
    if kind == LOCAL:
        return rv
    if kind == SV:
        return server
    return wired_node(episode, server)


@rule
def v2v_resource(episode: Episode) -> int:
    return node_count(episode)


@rule
def wires_resource(episode: Episode) -> int:
    return node_count(episode) + 1


@rule
def uplink_resource(episode: Episode, rsu: int) -> int:
    return node_count(episode) + 2 + rsu


@rule
def downlink_resource(episode: Episode, rsu: int) -> int:
    return uplink_resource(episode, rsu) + len(episode.rsus)


@rule
def first_queued_wire(episode: Episode) -> int:
    return downlink_resource(episode, len(episode.rsus))


@rule
def wire_channels(episode: Episode, sender: int, receiver: int) -> int:
    """Return the channels of the wire from one wired server to another."""
    constants = episode.constants
    if sender == receiver:
        return UNLIMITED
    return constants.cloud_channels if max(sender, receiver) == len(episode.rsus) else constants.backhaul_channels


@rule
def wire_resource(episode: Episode, sender: int, receiver: int) -> int:
    """Return the resource at which bytes from one wired server to another take their turn."""
    constants = episode.constants
    rsus = len(episode.rsus)
    if wire_channels(episode, sender, receiver) == UNLIMITED:
        return wires_resource(episode)
    if max(sender, receiver) == rsus:
        return first_queued_wire(episode) + (sender if receiver == rsus else rsus + receiver)
    return first_queued_wire(episode) + cloud_wire_count(constants, rsus) + sender * rsus + receiver


@rule
def attributes_row(episode: Episode, task: int) -> int:
    """Return the row of an episode's `attributes` that has those of the task in that row."""
    return node_count(episode) + task
