"""The `in-time` policy: the cheapest place that is expected to leave the deadline reachable, and else the quickest.

At a task's first decision, it notes how long each subtask would take at its quickest place. That is the time which
the earlier subtasks must leave for it.
"""

import math

from offramp.model.cost import is_late
from offramp.model.episode import Episode
from offramp.model.hazards import outlasts_coverage
from offramp.model.inputs import locate_inputs
from offramp.model.jit import rule, rule_apart
from offramp.model.places import list_places
from offramp.model.view import LOCAL_PLACE, View, rate_links
from offramp.model.work import UNDECIDED, UNPLANNED, Work

_IN_TIME, _LATE, _LOST, _FULL = range(4)
"""A place's prospect, from the best to the worst."""


@rule
def choose_in_time(episode: Episode, work: Work, view: View) -> int:
    """Return the place with the best prospect. Among those in time it is the cheapest, and else the quickest."""
    point = view.point
    task = episode.tasks[point.task]
    elsewhere_s = point.now_s - task.release_s + still_needed_s(episode, work, view)
    choice = LOCAL_PLACE
    best_prospect = _FULL
    least = math.inf
    for at in range(point.place_count):
        place = view.places[at]
        prospect = _IN_TIME
        if place.is_full:
            prospect = _FULL
        elif outlasts_coverage(episode.constants, view, place):
            prospect = _LOST
        elif is_late(elsewhere_s + place.expected_delay_s, task.deadline_s):
            prospect = _LATE
        score = place.expected_cost if prospect == _IN_TIME else place.expected_delay_s
        if prospect < best_prospect or (prospect == best_prospect and score < least):
            choice = at
            best_prospect = prospect
            least = score
    return choice


@rule_apart
def still_needed_s(episode: Episode, work: Work, view: View) -> float:
    """Return the time that the task needs after the result of the subtask that is due."""
    due = view.point.subtask
    if work.progress[due].reserve_s == UNPLANNED:
        _note_reserves(episode, work, view)
    if episode.constants.parallel:
        return _longest_after_s(episode, work, view.point.task, due)
    task = episode.tasks[view.point.task]
    total_s = 0.0
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        if row != due and work.progress[row].state == UNDECIDED:
            total_s += work.progress[row].reserve_s
    return total_s


@rule
def _longest_after_s(episode: Episode, work: Work, task: int, row: int) -> float:
    """Return the largest `reserve_s` among a subtask's successors."""
    subtask = episode.subtasks[row]
    first = episode.tasks[task].first_subtask
    longest_s = 0.0
    for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
        longest_s = max(longest_s, work.progress[first + episode.edges[edge].successor].reserve_s)
    return longest_s


@rule
def _note_reserves(episode: Episode, work: Work, view: View) -> None:
    """Set each subtask's `reserve_s`: its least expected delay and, if subtasks overlap, the longest path after it.

    The delays are those that ranks use. A last round lists the due subtask's places again, which leaves the view as it
    was. It is a part of the loop so that the routes are compiled into this rule only once.
    """
    point = view.point
    due = point.subtask
    task = episode.tasks[point.task]
    first = task.first_subtask
    for position in range(task.subtask_count - 1, -2, -1):
        is_last_round = position < 0
        row = due if is_last_round else first + episode.subtasks[first + position].topological
        point.subtask = row
        locate_inputs(episode, work, view, all_near=not is_last_round)
        rate_links(episode, view, faded=is_last_round)
        list_places(episode, work, view)
        if not is_last_round:
            after_s = _longest_after_s(episode, work, point.task, row) if episode.constants.parallel else 0.0
            mean_wait_s = episode.constants.decide_every_s / 2
            work.progress[row].reserve_s = mean_wait_s + _least_delay_s(view) + after_s


@rule
def _least_delay_s(view: View) -> float:
    least_s = math.inf
    for at in range(view.point.place_count):
        least_s = min(least_s, view.places[at].expected_delay_s)
    return least_s
