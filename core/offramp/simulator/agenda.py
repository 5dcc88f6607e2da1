"""What happens next. The agenda has an entry for each node, one for all wires, and two for each RSU's radio."""

from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.simulator.state import State

COMPUTED, TRANSFERRED, _LOOK = range(3)
_BITS = 24


@rule
def wires_entry(episode: Episode) -> int:
    return len(episode.vehicles) + len(episode.rsus) + 1


@rule
def uplink_entry(episode: Episode, rsu: int) -> int:
    return wires_entry(episode) + 1 + rsu


@rule
def downlink_entry(episode: Episode, rsu: int) -> int:
    return uplink_entry(episode, rsu) + len(episode.rsus)


@rule
def schedule(state: State, entry: int, happening: int, rv: int, time_s: float) -> None:
    """The agenda is a tournament tree: its second half holds the entries, and row 1 the earliest."""
    agenda = state.agenda
    row, event = len(agenda) // 2 + entry, (happening << 2 * _BITS) + (int(rv) << _BITS) + int(entry)
    while row > 1:
        agenda[row].value, agenda[row].index = time_s, event
        rival_s, rival = agenda[row ^ 1].value, agenda[row ^ 1].index
        # No `and` or `or`: a branch here would be mispredicted half the time.
        event += (rival - event) * ((rival_s < time_s) | ((rival_s == time_s) & (rival < event)))
        time_s, row = min(time_s, rival_s), row >> 1
    agenda[1].value, agenda[1].index = time_s, event


@rule
def next_event(state: State) -> tuple[float, int, int]:
    """Its time, what happens, and its entry."""
    return state.agenda[1].value, state.agenda[1].index >> 2 * _BITS, state.agenda[1].index & ((1 << _BITS) - 1)


@rule
def wake(state: State, rv: int, time_s: float) -> None:
    state.rv_states[rv].wake_s = time_s
    schedule(state, rv, _LOOK, rv, time_s)
