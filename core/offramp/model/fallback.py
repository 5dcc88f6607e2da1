"""The view in which an RV runs a subtask itself, with no policy asked, because a server has not answered in time."""

from offramp.model.episode import NOBODY, Episode
from offramp.model.inputs import locate_inputs
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL
from offramp.model.mobility import motion_at
from offramp.model.places import name_place
from offramp.model.rsu_peers import add_rsu
from offramp.model.view import LOCAL_PLACE, View, clear_view, measure_links, rate_links
from offramp.model.work import Work


@rule
def open_fallback(episode: Episode, work: Work, view: View, row: int, rsu: int, now_s: float) -> None:
    """Fill a view in which that subtask has the local place alone, and that RSU is the nearest."""
    rv = work.progress[row].rv
    here = motion_at(episode.constants, episode.vehicles[rv], episode.samples, now_s)
    clear_view(view, now_s, here)
    add_rsu(episode, work, view, here, rsu)
    view.point.rv = rv
    view.point.task = work.progress[row].task
    view.point.subtask = row
    locate_inputs(episode, work, view, all_near=False)
    measure_links(episode, view)
    rate_links(episode, view, faded=True)
    name_place(episode, work, view, LOCAL_PLACE, LOCAL, NOBODY, NOBODY)
