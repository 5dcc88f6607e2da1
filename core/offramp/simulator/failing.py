"""Takes a failed task's legs off the servers, the links and its RV's radio."""

import math

from offramp.model.computing import remove_incoming
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.kinds import is_wired
from offramp.model.legs import COMPUTER
from offramp.model.radio_queue import leave_radio_queue
from offramp.model.resource import withdraw
from offramp.model.route_store import AWAITING_RADIO, STARTED, WAITING
from offramp.model.subtasks import end_upload, stop_computing
from offramp.model.tasks import fail_task
from offramp.model.work import IN_FLIGHT
from offramp.simulator.agenda import schedule_end
from offramp.simulator.state import State
from offramp.simulator.walking import pass_radio_on, record_transfer, record_wait


@rule
def fail_first_task(episode: Episode, state: State, rv: int) -> None:
    """Have the first task of an RV's queue `failing` fail now."""
    rv_state = state.rv_states[rv]
    task = episode.tasks[rv_state.failing]
    for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
        progress = state.work.progress[row]
        stored = progress.next_leg if progress.state == IN_FLIGHT else NOBODY
        while stored != NOBODY:
            _withdraw_leg(episode, state, stored)
            stored = state.work.routes.jobs[stored].following
        if rv_state.radio_holder == row:  # Its upload had not begun.
            end_upload(state.work, rv_state, row, 0.0, 0.0)
    fail_task(episode, state.work, rv_state)
    pass_radio_on(episode, state, rv)


@rule
def _withdraw_leg(episode: Episode, state: State, stored: int) -> None:
    work = state.work
    leg = work.routes.legs[stored]
    job = work.routes.jobs[stored]
    progress = work.progress[job.subtask]
    if job.state == AWAITING_RADIO:
        record_wait(state, stored, state.cursor.now_s)
        leave_radio_queue(work, state.rv_states[progress.rv], stored)
    elif job.state == WAITING and leg.medium == COMPUTER and is_wired(progress.kind):
        remove_incoming(work.resources[leg.resource], leg.amount, leg.rate)
    elif job.state == STARTED and leg.resource != progress.rv:
        if leg.medium == COMPUTER:
            stop_computing(episode, work, stored, state.cursor.now_s)
        else:
            withdraw(work.resources[leg.resource], work.routes.jobs, stored, state.cursor.now_s)
            if job.start_s < math.inf:
                record_transfer(state, stored)
            else:
                record_wait(state, stored, state.cursor.now_s)
        schedule_end(episode, state, leg.resource)
