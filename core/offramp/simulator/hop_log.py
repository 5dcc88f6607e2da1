"""The log of an episode's radio transfers, from which its Gantt charts are drawn."""

from offramp.model.jit import rule
from offramp.model.legs import Leg
from offramp.model.work import LOST, UNDECIDED, WITHDRAWN
from offramp.simulator.state import State

_NO_ATTEMPT = -2


@rule
def log_hop(state: State, row: int, leg: Leg, start_s: float) -> None:
    """Log a subtask's radio leg that ends now, if the episode has a log."""
    if not len(state.hops):
        return
    if state.cursor.hop_count == len(state.hops):
        _drop_lost_attempts(state)
    hop = state.hops[state.cursor.hop_count]
    state.cursor.hop_count += 1
    hop.subtask = row
    hop.attempt = state.work.progress[row].lost_results
    hop.source = leg.source
    hop.target = leg.target
    hop.start_s = start_s
    hop.end_s = state.cursor.now_s


@rule
def _drop_lost_attempts(state: State) -> None:
    """Make space. The log has more rows than the subtasks' last attempts can fill."""
    kept = 0
    for at in range(state.cursor.hop_count):
        hop = state.hops[at]
        progress = state.work.progress[hop.subtask]
        last_was_lost = progress.state == UNDECIDED or (progress.state == WITHDRAWN and progress.lost)
        last_was_lost = last_was_lost or progress.away == LOST
        if hop.attempt == progress.lost_results - last_was_lost:
            state.hops[kept] = hop
            kept += 1
    state.cursor.hop_count = kept


@rule
def drop_hops(state: State, row: int) -> None:
    """Take the hops of a subtask's attempt out of the log, when that has been withdrawn and not lost."""
    progress = state.work.progress[row]
    for at in range(state.cursor.hop_count - 1, -1, -1):
        hop = state.hops[at]
        if hop.end_s < progress.decided_s:
            return
        if hop.subtask == row and hop.attempt == progress.lost_results:
            hop.attempt = _NO_ATTEMPT
