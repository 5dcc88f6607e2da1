"""The uploads that wait for an RV's one radio in `immediate` execution. They get it first come, first served."""

from offramp.model.episode import NOBODY
from offramp.model.jit import rule
from offramp.model.queues import pop, push, remove
from offramp.model.route_store import AWAITING_RADIO
from offramp.model.work import RvState, Work


@rule
def queue_for_radio(work: Work, rv_state: RvState, stored: int) -> None:
    """Have a stored upload, whose seconds are fixed, wait for the radio."""
    job = work.routes.jobs[stored]
    job.state = AWAITING_RADIO
    rv_state.radio_joined += 1
    rv_state.radio_queue_s += job.seconds
    rv_state.radio_queue = push(work.routes.jobs, rv_state.radio_queue, stored, 0.0, rv_state.radio_joined)


@rule
def hand_on_radio(work: Work, rv_state: RvState) -> int:
    """Give the radio, if it is free, to the first waiting upload. Return that one's stored leg, or NOBODY."""
    stored = rv_state.radio_queue
    if stored == NOBODY or rv_state.radio_holder != NOBODY:
        return NOBODY
    rv_state.radio_queue = pop(work.routes.jobs, stored)
    _count_out(work, rv_state, stored)
    rv_state.radio_holder = work.routes.jobs[stored].subtask
    return stored


@rule
def leave_radio_queue(work: Work, rv_state: RvState, stored: int) -> None:
    rv_state.radio_queue = remove(work.routes.jobs, rv_state.radio_queue, stored)
    _count_out(work, rv_state, stored)


@rule
def _count_out(work: Work, rv_state: RvState, stored: int) -> None:
    left_s = max(rv_state.radio_queue_s - work.routes.jobs[stored].seconds, 0.0)
    rv_state.radio_queue_s = 0.0 if rv_state.radio_queue == NOBODY else left_s
