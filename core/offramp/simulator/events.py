"""One episode, played from event to event until an RV has a decision to make.

A caller calls `begin`, and then `advance` and `commit` in turn until `advance` returns False.
"""

import math

from offramp.model.action import DEFERRED, Action, default_action, or_default
from offramp.model.bundles import recast
from offramp.model.computing import add_incoming
from offramp.model.episode import NOBODY, Episode
from offramp.model.failures import AT_ONCE
from offramp.model.jit import heed_signals, rule, rule_on_demand
from offramp.model.kinds import LOCAL, SV
from offramp.model.lease import take_lease
from offramp.model.nodes import node_of_place
from offramp.model.subtasks import placed_computation, start_subtask
from offramp.model.tasks import decision_is_due, open_decision
from offramp.model.view import LOCAL_PLACE
from offramp.simulator.agenda import (
    ARRIVED,
    DELIVERED,
    DROP,
    WAITING_FOR_ALL,
    defer_look,
    end_round,
    next_event,
    schedule_look,
)
from offramp.simulator.background import admit_background_job, expect_background_job
from offramp.simulator.deliveries import deliver
from offramp.simulator.exchanges import add_messages
from offramp.simulator.failing import fail_first_task
from offramp.simulator.polls import begin_polling, end_asking, is_informed
from offramp.simulator.prefetching import prefetch_event
from offramp.simulator.state import NetworkedState, State, rewind
from offramp.simulator.surroundings import look_around, note_choice
from offramp.simulator.walking import end_leg, walk


@rule
def begin(episode: Episode, state: State) -> None:
    """Put an episode at its beginning, with its first looks, background jobs and polls on the agenda."""
    rewind(episode, state)
    for rv in range(len(episode.vehicles)):
        if episode.vehicles[rv].task_count > 0:
            schedule_look(state, rv, 0.0)
    for node in range(len(episode.background)):
        expect_background_job(episode, state, node)
    if state.cursor.has_network:
        begin_polling(episode, state)


@rule
def advance(episode: Episode, state: State) -> bool:
    """Play on to the next decision and open it. Return False if the episode is over instead."""
    if state.cursor.has_network:
        return _advance_over_network(episode, state)
    return _play_events(episode, state)


@rule_on_demand(False)
def _advance_over_network(episode: Episode, state: State) -> bool:
    """Do as `advance` does, in the second compiled form of the event loop, which has the messages."""
    networked = recast(NetworkedState, state)
    if state.cursor.new_route != NOBODY:
        add_messages(episode, networked, state.cursor.new_route)
    return _play_events(episode, networked)


@rule
def _play_events(episode: Episode, state: State) -> bool:
    """Start any new route, and take events off the agenda. Return True when a decision is open, False at the end."""
    cursor = state.cursor
    row = cursor.new_route
    is_new = True
    cursor.new_route = NOBODY
    while True:
        if row != NOBODY:
            walk(episode, state, row, is_new)
        row = NOBODY
        is_new = False
        time_s, happening, number = next_event(state)
        if time_s == math.inf or not cursor.tasks_left:
            state.rv_view.point.rv = NOBODY
            return False
        cursor.now_s = max(cursor.now_s, time_s)
        if happening == ARRIVED:
            admit_background_job(episode, state, number)
            continue
        if happening == DELIVERED:
            row, is_new = deliver(episode, state)
            continue
        if cursor.takes_turns:
            prefetch_event(episode, state, happening >= DROP, number)
        if happening < DROP:
            row = end_leg(episode, state, number)
        elif happening == WAITING_FOR_ALL:
            end_round(state)
        elif _look(episode, state, number, time_s, happening != DROP) and _open(episode, state, number):
            return True


@rule
def _look(episode: Episode, state: State, rv: int, time_s: float, may_decide: bool) -> bool:
    """Have an RV look at its tasks, and return whether it decides now. If not, schedule its next look.

    A look whose `time_s` is AT_ONCE comes before the instant's other events, so no task is dropped at it yet.
    """
    rv_state = state.rv_states[rv]
    done_before = rv_state.tasks_done
    is_due = decision_is_due(episode, state.work, rv_state, state.cursor.now_s)
    if rv_state.fail_s <= time_s:
        fail_first_task(episode, state, rv)
    state.cursor.tasks_left -= rv_state.tasks_done - done_before
    state.has_results[rv] = rv_state.last_done != NOBODY
    if not (is_due and may_decide):
        schedule_look(state, rv, state.cursor.now_s if is_due else rv_state.wake_s)
    return is_due and may_decide


@rule
def _open(episode: Episode, state: State, rv: int) -> bool:
    """Open an RV's due decision, and return False if its task is to fail instead, or the RV first asks its RSU."""
    heed_signals()
    if state.cursor.has_network and not is_informed(episode, state, rv):
        schedule_look(state, rv, state.rv_states[rv].wake_s)
        return False
    look_around(episode, state, rv)
    is_open = open_decision(
        episode, state.seen, state.rv_states[rv], state.rv_view, NOBODY, state.policy_specs[rv].listed_order
    )
    if not is_open:
        schedule_look(state, rv, state.cursor.now_s)
    return is_open


@rule
def commit(episode: Episode, state: State, action: Action) -> None:
    """Carry out an action on the open decision. The next `advance` begins by starting its route.

    The RV looks at its tasks again at once, or when its upload has ended.
    """
    view = state.rv_view
    rv = view.point.rv
    if action.place == DEFERRED:
        defer_look(state, rv)
        return
    row = view.point.subtask
    if state.cursor.has_network and not end_asking(state.network, state.work.progress[row], view.point.now_s):
        action = default_action(LOCAL_PLACE)
    place = view.places[action.place]
    rv_state = state.rv_states[rv]
    now_s = view.point.now_s
    start_subtask(episode, state.work, rv_state, view, action, now_s)
    is_known = place.kind == LOCAL or not state.cursor.has_network  # Else its server has yet to hear of it.
    if is_known:
        note_choice(episode, state, rv, place.kind)
    if is_known and place.kind != LOCAL:
        node = node_of_place(episode, rv, place.kind, place.server)
        cpu_hz = or_default(state.work.progress[row].cpu_hz, place.cpu_hz)
        what = placed_computation(episode, state.work, row, node, cpu_hz)
        if place.kind == SV:
            take_lease(episode.constants, state.leases[place.server], rv, now_s, what)
        else:
            add_incoming(state.work.resources[node], what.cycles, cpu_hz)
    if rv_state.uploading:
        schedule_look(state, rv, math.inf)
    elif state.cursor.has_deferred or rv_state.fail_s == AT_ONCE:
        schedule_look(state, rv, now_s)
    else:
        rv_state.wake_s = now_s  # This look is still on the agenda.
    state.cursor.new_route = row
