"""What happens next. The agenda has an entry for each resource: the end of its next job.

An RV drives its own computer, so that entry is instead the time of the RV's next look at its tasks. At one instant
computing ends first, then transfers, then tasks are dropped, and then RVs look, each in listed order. Where computers
have a background, each has one more entry: the arrival of its next job. With a network, the last entry is the
delivery of the next message, which comes after the instant's transfers.

The agenda is a tournament tree: its second half holds the entries, and row 1 the earliest.
"""

from offramp.model.episode import NOBODY, Episode
from offramp.model.failures import AT_ONCE
from offramp.model.jit import rule
from offramp.model.nodes import node_count
from offramp.model.subtasks import rv_of_precedence
from offramp.simulator.messages import next_arrival_s
from offramp.simulator.state import State

COMPUTED, TRANSFERRED, ARRIVED, DELIVERED, DROP, ANSWERED, LOOK, WAITING_FOR_ALL = range(8)
"""What happens. At a DROP, an RV looks at its tasks but decides nothing.

A decision that a joint policy defers is WAITING_FOR_ALL the instant's other looks. Those of that round are then
ANSWERED, which is a look that comes before any of the next round.
"""
_BITS = 24


@rule
def _set_entry(state: State, entry: int, happening: int, rv: int, time_s: float) -> None:
    """Set an entry, and find the earliest again on the way up the tree.

    Its event is one number: what happens, then the RV, then the entry. So the lowest goes first at an instant.
    """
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
    happening = COMPUTED
    rv = 0
    if row >= node_count(episode) and resource.running != NOBODY:
        happening = TRANSFERRED
        rv = rv_of_precedence(state.work.routes.jobs[resource.running].precedence)
    _set_entry(state, row, happening, rv, resource.end_s)


@rule
def schedule_arrival(state: State, node: int, time_s: float) -> None:
    """Enter the arrival of a computer's next background job."""
    _set_entry(state, len(state.work.resources) + node, ARRIVED, node, time_s)


@rule
def schedule_delivery(state: State) -> None:
    """Enter the next message's arrival. Call this after any has been sent, delivered or taken back."""
    _set_entry(state, len(state.agenda) // 2 - 1, DELIVERED, 0, next_arrival_s(state.network, state.work.routes))


@rule
def schedule_look(state: State, rv: int, time_s: float) -> None:
    """Enter an RV's next look: at that time, or when a task of its fails before."""
    rv_state = state.rv_states[rv]
    rv_state.wake_s = min(time_s, rv_state.fail_s)
    is_drop = rv_state.fail_s <= time_s or time_s == AT_ONCE
    _set_entry(state, rv, DROP if is_drop else LOOK, rv, rv_state.wake_s)


@rule
def look_by(state: State, rv: int, time_s: float) -> None:
    """Have an RV look at its tasks by then. One whose radio is held catches up later, unless a task may fail."""
    rv_state = state.rv_states[rv]
    if time_s < rv_state.wake_s and (time_s == AT_ONCE or not rv_state.uploading):
        schedule_look(state, rv, time_s)


@rule
def defer_look(state: State, rv: int) -> None:
    """Have an RV look at its tasks again now, but after all the others."""
    rv_state = state.rv_states[rv]
    rv_state.wake_s = state.cursor.now_s
    state.cursor.has_deferred = True
    if not rv_state.is_deferred:
        rv_state.is_deferred = True
        rv_state.deferred_before = state.cursor.last_deferred
        state.cursor.last_deferred = rv
    _set_entry(state, rv, WAITING_FOR_ALL, rv, rv_state.wake_s)


@rule
def end_round(state: State) -> None:
    """Have all deferred looks come next, in their RVs' listed order."""
    cursor = state.cursor
    while cursor.last_deferred != NOBODY:
        rv_state = state.rv_states[cursor.last_deferred]
        _set_entry(state, rv_state.vehicle, ANSWERED, rv_state.vehicle, cursor.now_s)
        rv_state.is_deferred = False
        cursor.last_deferred = rv_state.deferred_before


@rule
def next_event(state: State) -> tuple[float, int, int]:
    """Return the earliest entry's time, what happens, and to which RV, resource or computer with a background."""
    event = state.agenda[1].index
    happening = event >> 2 * _BITS
    number = event >> _BITS if happening == ARRIVED else event
    return state.agenda[1].value, happening, number & ((1 << _BITS) - 1)
