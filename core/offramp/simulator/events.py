"""One episode, played from event to event until an RV has a decision to make.

At one instant computing ends first, then transfers, and then RVs look at their tasks, each kind in listed order. An
RV's entry on the agenda is the end of its V2V upload, or else its next look, which also sees to its own computer.
"""

import math

from offramp.model.data import is_wired
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import heed_signals, prefetch, rule
from offramp.model.kinds import SV
from offramp.model.lease import take_lease
from offramp.model.places import gather_s
from offramp.model.resource import await_job
from offramp.model.tasks import decision_is_due, open_decision, start_subtask
from offramp.model.work import node_of
from offramp.simulator.agenda import COMPUTED, TRANSFERRED, next_event, wake
from offramp.simulator.journeys import end_computing_at, end_transfer_on, send_by_wire, start_upload
from offramp.simulator.state import State, rewind
from offramp.simulator.surroundings import look_around, note_choice

_PREFETCHED_SUBTASKS = 16


@rule
def begin(episode: Episode, state: State) -> None:
    rewind(episode, state)
    for rv in range(len(episode.vehicles)):
        if episode.vehicles[rv].task_count > 0:
            wake(state, rv, 0.0)


@rule
def _prefetch_task(episode: Episode, state: State, rv: int) -> None:
    """Ask at once for the rows of the RV's present or next task, which would else be waited for one by one."""
    vehicle, own = episode.vehicles[rv], state.rv_states[rv]
    if own.task != NOBODY or own.tasks_released < vehicle.task_count:
        task = episode.tasks[own.task if own.task != NOBODY else vehicle.first_task + own.tasks_released]
        first, end = task.first_subtask, task.first_subtask + min(task.subtask_count, _PREFETCHED_SUBTASKS)
        prefetch(state.work.progress[first:end])
        prefetch(state.work.order[first:end])
        prefetch(episode.subtasks[first:end])


@rule
def _looks_at_tasks(episode: Episode, state: State, rv: int) -> bool:
    """Return whether a decision is due."""
    if state.cursor.takes_turns:
        _prefetch_task(episode, state, rv)
    is_due = decision_is_due(episode, state.work, state.rv_states[rv], state.cursor.now_s)
    state.has_results[rv] = state.rv_states[rv].last_done != NOBODY
    return is_due


@rule
def advance(episode: Episode, state: State) -> bool:
    """Play on to the next decision and open it. False means that the episode is over."""
    while state.agenda[1].value < math.inf:
        state.cursor.now_s, happening, entry = next_event(state)
        if happening == COMPUTED:
            end_computing_at(episode, state, entry)
        elif happening == TRANSFERRED:
            end_transfer_on(episode, state, entry)
        elif _looks_at_tasks(episode, state, entry):
            heed_signals()
            look_around(episode, state, entry)
            open_decision(
                episode, state.work, state.rv_states[entry], state.rv_view, state.policy_specs[entry].listed_order
            )
            return True
        else:
            wake(state, entry, state.rv_states[entry].wake_s)
    state.rv_view.point.rv = NOBODY
    return False


@rule
def commit(episode: Episode, state: State, choice: int) -> None:
    """Carry out the open decision. The RV looks at its tasks again at once, or when its upload has ended."""
    view, point, place = state.rv_view, state.rv_view.point, state.rv_view.places[choice]
    rv, row, now_s, via = point.rv, point.subtask, point.now_s, view.peers[0].server
    start_subtask(episode, state.work, state.rv_states[rv], row, place.kind, place.server, via, now_s)
    note_choice(episode, state, rv, place.kind)
    progress = state.work.progress[row]
    if place.kind == SV:
        take_lease(episode.constants, state.leases[place.server], rv, now_s, place.cpu_hz, progress.cycles)
    if is_wired(place.kind):
        await_job(state.work.computers[node_of(episode, place.kind, place.server)], progress.cycles)
        progress.joined_s = now_s + gather_s(episode, view, place.server)  # At the earliest.
    elif point.far_bytes > 0.0:
        send_by_wire(episode, state, row, now_s + gather_s(episode, view, via))
    if is_wired(place.kind) or (place.kind == SV and point.far_bytes > 0.0):
        wake(state, rv, math.inf)
    if is_wired(place.kind) or (place.kind == SV and point.far_bytes == 0.0):
        start_upload(episode, state, row, point.near_bytes, place.rate_bps)
