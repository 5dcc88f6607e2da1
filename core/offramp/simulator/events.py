"""One episode, played from event to event until an RV has a decision to make.

A caller calls `begin`, and then `advance` and `commit` in turn until `advance` returns False.
"""

import math

from offramp.model.action import Action, or_default
from offramp.model.computing import add_incoming
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import heed_signals, rule
from offramp.model.kinds import SV, is_wired
from offramp.model.lease import take_lease
from offramp.model.nodes import wired_node
from offramp.model.subtasks import start_subtask
from offramp.model.tasks import decision_is_due, open_decision
from offramp.simulator.agenda import next_event, schedule_look
from offramp.simulator.prefetching import prefetch_event
from offramp.simulator.state import State, rewind
from offramp.simulator.surroundings import look_around, note_choice
from offramp.simulator.walking import end_leg, walk


@rule
def begin(episode: Episode, state: State) -> None:
    rewind(episode, state)
    for rv in range(len(episode.vehicles)):
        if episode.vehicles[rv].task_count > 0:
            schedule_look(state, rv, 0.0)


@rule
def advance(episode: Episode, state: State) -> bool:
    """Play on to the next decision and open it. Return False if the episode is over instead."""
    cursor = state.cursor
    row = cursor.new_route
    is_new = True
    cursor.new_route = NOBODY
    while True:
        if row != NOBODY:
            walk(episode, state, row, is_new)
        time_s, is_look, entry = next_event(state)
        if time_s == math.inf:
            state.rv_view.point.rv = NOBODY
            return False
        cursor.now_s = time_s
        if cursor.takes_turns:
            prefetch_event(episode, state, is_look, entry)
        if is_look and _look(episode, state, entry):
            break
        row = NOBODY if is_look else end_leg(episode, state, entry)
        is_new = False
    heed_signals()
    look_around(episode, state, entry)
    open_decision(episode, state.work, state.rv_states[entry], state.rv_view, state.policy_specs[entry].listed_order)
    return True


@rule
def _look(episode: Episode, state: State, rv: int) -> bool:
    """Have an RV look at its tasks, and return whether a decision is due. If none is, schedule its next look."""
    rv_state = state.rv_states[rv]
    is_due = decision_is_due(episode, state.work, rv_state, state.cursor.now_s)
    state.has_results[rv] = rv_state.last_done != NOBODY
    if not is_due:
        schedule_look(state, rv, rv_state.wake_s)
    return is_due


@rule
def commit(episode: Episode, state: State, action: Action) -> None:
    """Carry out an action on the open decision. The next `advance` begins by starting its route.

    The RV looks at its tasks again at once, or when its upload has ended.
    """
    view = state.rv_view
    place = view.places[action.place]
    rv = view.point.rv
    rv_state = state.rv_states[rv]
    now_s = view.point.now_s
    cycles = episode.subtasks[view.point.subtask].cycles
    start_subtask(episode, state.work, rv_state, view, action, now_s)
    note_choice(episode, state, rv, place.kind)
    if place.kind == SV:
        take_lease(
            episode.constants, state.leases[place.server], rv, now_s, or_default(action.cpu_hz, place.cpu_hz), cycles
        )
    elif is_wired(place.kind):
        add_incoming(state.work.resources[wired_node(episode, place.server)], cycles)
    if rv_state.uploading:
        schedule_look(state, rv, math.inf)
    else:
        rv_state.wake_s = now_s  # This look is still on the agenda.
    state.cursor.new_route = view.point.subtask
