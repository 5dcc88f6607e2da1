"""What an episode's computers are, for the pictures that show their cores."""

from typing import NamedTuple

from offramp.episodes import World
from offramp.model.episode import Episode
from offramp.model.kinds import CLOUD_ID
from offramp.model.resource import DISCIPLINES


class Cores(NamedTuple):
    number: int
    discipline: str


def cores_by_id(world: World, episode: Episode) -> dict[str, Cores]:
    """Return the cores of each RSU, each vehicle and the cloud."""
    resolved = world.resolved
    cores = {}
    for ids, table in ((resolved.rsu_ids, episode.rsus), (resolved.vehicle_ids, episode.vehicles)):
        for name, number, code in zip(ids, table["cores"].tolist(), table["discipline"].tolist(), strict=True):
            cores[name] = Cores(number, DISCIPLINES[code])
    if cloud := resolved.scenario.cloud:
        cores[CLOUD_ID] = Cores(cloud.cores, cloud.discipline)
    return cores
