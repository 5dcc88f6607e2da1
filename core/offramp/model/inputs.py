"""Where a subtask's inputs are.

An output stays on the wired server that computed it, its *holder*, and is then a *far* input. Any other is *near*, on
the RV, and so is a subtask's own input.
"""

from offramp.model.action import DEFAULT
from offramp.model.episode import NOBODY, WHOLE_OUTPUT, Episode, Flow, Subtask
from offramp.model.jit import rule
from offramp.model.kinds import is_wired
from offramp.model.view import View
from offramp.model.wires import wire_s
from offramp.model.work import Work


@rule
def returned_bytes(subtask: Subtask) -> float:
    """Return what a wired server sends back with the result: only an exit's output."""
    return 0.0 if subtask.edge_count else subtask.output_bytes


@rule
def stays_away(kind: int, fraction: float) -> bool:
    """Return whether the output of a subtask at that kind of place stays there. That of a split comes back."""
    return is_wired(kind) and fraction == DEFAULT


@rule
def flow_bytes(flow: Flow, source: Subtask) -> float:
    return source.output_bytes if flow.bytes == WHOLE_OUTPUT else flow.bytes


@rule
def flow_into(episode: Episode, work: Work, row: int, number: int) -> tuple[int, float, int]:
    """Return one of a subtask's flows: its source's row, its bytes, and their holder, or NOBODY if they are near."""
    flow = episode.flows[episode.subtasks[row].first_flow + number]
    source = episode.tasks[work.progress[row].task].first_subtask + flow.source
    size_bytes = flow_bytes(flow, episode.subtasks[source])
    is_far = size_bytes > 0.0 and stays_away(work.progress[source].kind, work.progress[source].fraction)
    return source, size_bytes, work.progress[source].server if is_far else NOBODY


@rule
def locate_inputs(episode: Episode, work: Work, view: View, all_near: bool) -> None:
    """Note the view's near bytes and its far inputs. For a rank nothing is computed yet, so all are near."""
    point = view.point
    subtask = episode.subtasks[point.subtask]
    near_bytes = subtask.input_bytes
    far_bytes = 0.0
    far_count = 0
    for number in range(subtask.flow_count):
        origin, size_bytes, holder = flow_into(episode, work, point.subtask, number)
        if all_near or holder == NOBODY:
            near_bytes += size_bytes
            continue
        _insert_far_input(view, far_count, origin, holder, size_bytes)
        far_bytes += size_bytes
        far_count += 1
    point.near_bytes = near_bytes
    point.far_bytes = far_bytes
    point.far_count = far_count


@rule
def _insert_far_input(view: View, count: int, origin: int, holder: int, size_bytes: float) -> None:
    """Add one to so many far inputs. They are in the order of their origins, in which they join their wires."""
    far_inputs = view.far_inputs
    at = count
    while at > 0 and far_inputs[at - 1].origin > origin:
        far_inputs[at].origin = far_inputs[at - 1].origin
        far_inputs[at].holder = far_inputs[at - 1].holder
        far_inputs[at].size_bytes = far_inputs[at - 1].size_bytes
        at -= 1
    far_inputs[at].origin = origin
    far_inputs[at].holder = holder
    far_inputs[at].size_bytes = size_bytes


@rule
def gather_s(episode: Episode, view: View, server: int) -> float:
    """Return the time until the last of the far inputs would be at that wired server."""
    longest_s = 0.0
    for at in range(view.point.far_count):
        far = view.far_inputs[at]
        longest_s = max(longest_s, wire_s(episode, far.holder, server, far.size_bytes))
    return longest_s
