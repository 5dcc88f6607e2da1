"""The numbers of an episode's nodes and resources.

The *nodes* are the vehicles, then the RSUs, then the cloud. The resources begin with a computer for each node, in
the same order. One resource for all V2V links follows, one for all wires, each RSU's uplink, and each RSU's downlink.
"""

from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL, SV


def resource_count(vehicles: int, rsus: int) -> int:
    return vehicles + rsus + 1 + 2 + 2 * rsus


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
