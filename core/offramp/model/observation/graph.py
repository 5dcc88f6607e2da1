"""The graph layout: the whole task, as a row for each subtask and a matrix of its edges, beside the study layout."""

from offramp.model.action import CLOSED
from offramp.model.episode import NOBODY, Episode
from offramp.model.inputs import flow_bytes
from offramp.model.jit import rule
from offramp.model.kinds import LOCAL
from offramp.model.observation.common import Floats, PlaceOfAction, Scales, at_half, share_of
from offramp.model.observation.wide import WIDE_ACTIONS
from offramp.model.ordering import Entry
from offramp.model.tables import Table
from offramp.model.view import View
from offramp.model.work import DONE, IN_FLIGHT, UNDECIDED, Progress, Work, is_ready

SUBTASKS_SHOWN = 64
_FIRST_PLACE_MARK = 11
SUBTASK_FEATURES = _FIRST_PLACE_MARK + WIDE_ACTIONS
SHAPES: dict[str, tuple[int, ...]] = {
    "subtasks": (SUBTASKS_SHOWN, SUBTASK_FEATURES),
    "edges": (SUBTASKS_SHOWN, SUBTASKS_SHOWN),
}
_EMPTY_EDGE = 0.5


@rule
def observe_graph(
    episode: Episode, work: Work, view: View, scales: Scales, rows: Floats, edges: Floats, place_of: PlaceOfAction
) -> None:
    """Write the task's subtasks in rank order, and their edges. Of too many, show those around the one that is due."""
    task = episode.tasks[view.point.task]
    first = task.first_subtask
    order = work.order[first : first + task.subtask_count]
    due = _position_of(order, view.point.subtask - first)
    start = max(min(due - SUBTASKS_SHOWN // 2, len(order) - SUBTASKS_SHOWN), 0)
    shown = order[start : start + SUBTASKS_SHOWN]
    for at in range(SUBTASKS_SHOWN):
        if not rows[at, 0]:  # The rows after the last decision's are clear already.
            break
        for feature in range(SUBTASK_FEATURES):
            rows[at, feature] = 0.0
        for other in range(SUBTASKS_SHOWN):
            edges[at, other] = 0.0
    for at in range(len(shown)):
        row = first + shown[at].index
        _observe_subtask(episode, work, view, scales, row, rows[at])
        rows[at, 10] = share_of(-shown[at].value, -order[0].value)  # The order holds ranks negated.
        if work.progress[row].state != UNDECIDED:
            _mark_place(view, work.progress[row], place_of, rows[at])
    _observe_edges(episode, scales, first, shown, edges)


@rule
def _position_of(order: Table[Entry], subtask: int) -> int:
    for at in range(len(order)):
        if order[at].index == subtask:
            return at
    return NOBODY


@rule
def _observe_subtask(episode: Episode, work: Work, view: View, scales: Scales, row: int, out: Floats) -> None:
    subtask = episode.subtasks[row]
    state = work.progress[row].state
    out[0] = 1.0
    out[1] = row == view.point.subtask
    out[2] = state == UNDECIDED
    out[3] = is_ready(episode, work, row)
    out[4] = state == IN_FLIGHT
    out[5] = state == DONE
    out[6] = at_half(subtask.input_bytes, scales.input_bytes / 2)
    out[7] = at_half(subtask.output_bytes, scales.input_bytes / 2)
    out[8] = at_half(subtask.cycles, scales.cycles / 2)
    out[9] = at_half(subtask.cycles, episode.subtasks[view.point.subtask].cycles)


@rule
def _mark_place(view: View, progress: Progress, place_of: PlaceOfAction, out: Floats) -> None:
    """Mark the action that now stands for the place of a decided subtask, if any does."""
    for action in range(WIDE_ACTIONS):
        if place_of[action] != CLOSED:
            place = view.places[place_of[action]]
            if place.kind == progress.kind and (place.kind == LOCAL or place.server == progress.server):
                out[_FIRST_PLACE_MARK + action] = 1.0


@rule
def _observe_edges(episode: Episode, scales: Scales, first: int, shown: Table[Entry], edges: Floats) -> None:
    for at in range(len(shown)):
        subtask = episode.subtasks[first + shown[at].index]
        for edge in range(subtask.first_edge, subtask.first_edge + subtask.edge_count):
            successor = _position_of(shown, episode.edges[edge].successor)
            if successor != NOBODY:
                edges[at, successor] = max(edges[at, successor], _EMPTY_EDGE)
        for number in range(subtask.first_flow, subtask.first_flow + subtask.flow_count):
            flow = episode.flows[number]
            source = _position_of(shown, flow.source)
            if source != NOBODY:
                size_bytes = flow_bytes(flow, episode.subtasks[first + flow.source])
                edges[source, at] = _EMPTY_EDGE + (1 - _EMPTY_EDGE) * at_half(size_bytes, scales.input_bytes / 2)
