"""The RSUs in an RV's view: the nearest that covers it and, with `any_access`, the others that do."""

from offramp.model.coverage import covers, rsus_around
from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.mobility import Motion
from offramp.model.nodes import downlink_resource, uplink_resource
from offramp.model.ordering import Entry, sort_entries
from offramp.model.tables import Table
from offramp.model.view import View, add_rsu_peer
from offramp.model.work import Work


@rule
def add_rsu(episode: Episode, work: Work, view: View, here: Motion, rsu: int) -> None:
    uploads = work.resources[uplink_resource(episode, rsu)].jobs
    downloads = work.resources[downlink_resource(episode, rsu)].jobs
    add_rsu_peer(view, here, rsu, episode.rsus[rsu], uploads, downloads)


@rule
def add_other_rsus(
    episode: Episode, work: Work, view: View, here: Motion, nearest: int, by_x: Table[Entry], longest_range_m: float
) -> None:
    """Add the RSUs that cover the RV besides the nearest, in their listed order."""
    found = view.scratch
    count = 0
    first, end = rsus_around(by_x, longest_range_m, here)
    for at in range(first, end):
        rsu = by_x[at].index
        if rsu != nearest and covers(episode.rsus[rsu], here):
            found[count].value = 0.0
            found[count].index = rsu
            count += 1
    sort_entries(found[:count])
    for at in range(count):
        add_rsu(episode, work, view, here, found[at].index)
