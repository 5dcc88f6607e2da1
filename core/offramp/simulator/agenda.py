"""What happens next. The agenda has an entry for each resource: the end of its next job.

An RV drives its own computer, so that entry is instead the time of the RV's next look at its tasks. At one instant
computing ends first, then transfers, and then RVs look, each in listed order.

The agenda is a tournament tree: its second half holds the entries, and row 1 the earliest.
"""

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.nodes import node_count
from offramp.simulator.state import State

_COMPUTED, _TRANSFERRED, _LOOK = range(3)
_BITS = 24


@rule
def _set_entry(state: State, entry: int, happening: int, rv: int, time_s: float) -> None:
    agenda = state.agenda
    row = len(agenda) // 2 + entry
    event = (happening << 2 * _BITS) + (int(rv) << _BITS) + int(entry)
    while row > 1:
        agenda[row].value = time_s
        agenda[row].index = event
        rival_s = agenda[row ^ 1].value
        rival = agenda[row ^ 1].index
        # No `and` or `or`: a branch here would be mispredicted half the time.
        event += (rival - event) * ((rival_s < time_s) | ((rival_s == time_s) & (rival < event)))
        time_s = min(time_s, rival_s)
        row >>= 1
    agenda[1].value = time_s
    agenda[1].index = event


@rule
def schedule_end(episode: Episode, state: State, row: int) -> None:
    """Enter the next end at the resource in that row."""
    resource = state.work.resources[row]
    happening = _COMPUTED
    rv = 0
    if row >= node_count(episode) and resource.running != NOBODY:
        happening = _TRANSFERRED
        rv = state.work.routes.jobs[resource.running].precedence >> 32
    _set_entry(state, row, happening, rv, resource.end_s)


@rule
def schedule_look(state: State, rv: int, time_s: float) -> None:
    state.rv_states[rv].wake_s = time_s
    _set_entry(state, rv, _LOOK, rv, time_s)


@rule
def next_event(state: State) -> tuple[float, bool, int]:
    """Return the earliest entry's time, whether it is a look, and its RV or else its resource."""
    event = state.agenda[1].index
    return state.agenda[1].value, event >> 2 * _BITS == _LOOK, event & ((1 << _BITS) - 1)
