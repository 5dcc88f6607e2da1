"""The policies that need no training. Most score the open places, and take the first with the lowest score."""

import math

from offramp.model.action import CLOSED, Action, default_action
from offramp.model.allowed import is_within, most_of, resolved_action
from offramp.model.episode import NOBODY, Episode
from offramp.model.hazards import is_passed_over
from offramp.model.jit import rule
from offramp.model.kinds import MEC, SV, is_wired
from offramp.model.observation.common import held_and_taken_svs
from offramp.model.prices import priced_cost
from offramp.model.view import LOCAL_PLACE, MEC_PLACE, View, is_covered
from offramp.model.work import Work

PLAIN_POLICIES = ("local", "mec", "random", "greedy", "nearest", "scripted", "priced", "heft", "in-time", "tuned")
_LOCAL, _MEC, _RANDOM, GREEDY, _NEAREST, SCRIPTED, _PRICED, HEFT, IN_TIME, TUNED = range(len(PLAIN_POLICIES))


@rule
def place_of(view: View, kind: int, server: int) -> int:
    """Return a server's position among the open places, or CLOSED. MEC with no server is the nearest RSU."""
    if kind == MEC and server == NOBODY:
        return MEC_PLACE if is_covered(view) else CLOSED
    for at in range(view.point.place_count):
        if view.places[at].kind == kind and view.places[at].server == server:
            return at
    return CLOSED


@rule
def scripted_action(episode: Episode, view: View) -> Action:
    """Return the subtask's action as its script has it. Its place may be CLOSED, and its values out of range."""
    subtask = episode.subtasks[view.point.subtask]
    return Action(
        place_of(view, subtask.scripted_kind, subtask.scripted_server),
        subtask.scripted_tx_power_w,
        subtask.scripted_cpu_hz,
        subtask.scripted_link_share,
        subtask.scripted_fraction,
        subtask.scripted_local_cpu_hz,
        False,
    )


@rule
def follow_script(episode: Episode, work: Work, view: View) -> Action:
    """Return the scripted action. Its place is CLOSED if that is not open, or if a value is above what it has."""
    if is_wired(episode.subtasks[view.point.subtask].scripted_kind) and not is_covered(view):
        work.progress[view.point.subtask].fell_back = True
        return default_action(LOCAL_PLACE)
    action = scripted_action(episode, view)
    if action.place == CLOSED:
        return action
    is_in_range = is_within(resolved_action(episode, view, action), most_of(episode, view, action.place))
    return action if is_in_range else default_action(CLOSED)


@rule
def choose_plainly(policy: int, episode: Episode, work: Work, view: View) -> int:
    """Return the position of the place that a plain policy takes.

    `heft` and `in-time` look at the whole task, and have modules of their own. So has `tuned`, where there are actions.
    """
    mec_or_local = MEC_PLACE if is_covered(view) else LOCAL_PLACE
    if policy == _LOCAL:
        return LOCAL_PLACE
    if policy == _MEC:
        return mec_or_local
    if policy == _RANDOM:
        return int(view.point.random * view.point.place_count)
    choice = mec_or_local
    least = math.inf
    held_svs = held_and_taken_svs(view)[0] if policy == _PRICED else 0
    for at in range(view.point.place_count):
        place = view.places[at]
        if policy != _NEAREST and is_passed_over(view, place):
            continue
        if policy in (GREEDY, TUNED):
            score = place.expected_cost
        elif policy == _PRICED:
            score = priced_cost(episode, work, view, place, held_svs)
        else:
            score = view.peers[place.peer].distance_m if place.kind == SV else math.inf
        if score < least:
            choice = at
            least = score
    return choice
