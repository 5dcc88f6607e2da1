"""The order in which a task's subtasks are decided (Algorithm 1)."""

import math

from offramp.model.episode import Edge, Episode, Subtask
from offramp.model.inputs import locate_inputs
from offramp.model.jit import rule
from offramp.model.ordering import Entry, insert_sorted
from offramp.model.places import list_places
from offramp.model.tables import Table
from offramp.model.view import View, rate_links
from offramp.model.work import Work


@rule
def rank_subtasks(episode: Episode, work: Work, view: View) -> None:
    """Fill the order of the view's task."""
    first = episode.tasks[view.point.task].first_subtask
    count = episode.tasks[view.point.task].subtask_count
    subtasks = episode.subtasks[first : first + count]
    order = work.order[first : first + count]
    are_rated = False
    for at in range(count):
        view.point.subtask = first + at
        locate_inputs(episode, work, view, all_near=True)
        if not are_rated:
            rate_links(episode, view, faded=False)
            are_rated = _rates_suit_all_subtasks(episode, view)
        list_places(episode, work, view)
        total_s = 0.0
        for place in range(view.point.place_count):
            total_s += view.places[place].expected_delay_s
        order[at].value = total_s / view.point.place_count  # Eq. 25.
    add_upward_ranks(subtasks, episode.edges, order)
    sort_by_rank(order)


@rule
def _rates_suit_all_subtasks(episode: Episode, view: View) -> bool:
    """Return whether the links' rates hold for the task's other subtasks too. Only a user's rule tells them apart."""
    if not episode.constants.link_rate_rule:
        return True
    return episode.constants.link_rate_ignores_subtask and view.point.near_bytes > 0.0  # Else it was not asked.


@rule
def add_upward_ranks(subtasks: Table[Subtask], edges: Table[Edge], ranks: Table[Entry]) -> None:
    """Add to each subtask's own term the largest rank plus overhead among its successors (eq. 26)."""
    for step in range(len(subtasks) - 1, -1, -1):
        at = subtasks[step].topological
        largest = 0.0
        for edge in range(subtasks[at].first_edge, subtasks[at].first_edge + subtasks[at].edge_count):
            largest = max(largest, ranks[edges[edge].successor].value + edges[edge].overhead_s)
        ranks[at].value += largest


@rule
def sort_by_rank(ranks: Table[Entry]) -> None:
    """Sort with the highest first. Rounding to 9 decimals lets ranks that are equal on paper keep their order."""
    for at in range(len(ranks)):
        scaled = ranks[at].value * 1e9
        insert_sorted(ranks, at, -(math.floor(scaled + 0.5) if scaled < 2.0**53 else scaled), at)
