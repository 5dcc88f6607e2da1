"""Brings the computers their background jobs."""

from offramp.errors import InputError
from offramp.model.background import MOST_BACKGROUND_AT_ONCE, PILE_UP, background_gap_s, background_job
from offramp.model.computing import join_computer
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.route_store import free_leg, take_row
from offramp.simulator.agenda import schedule_arrival, schedule_end
from offramp.simulator.state import State


@rule
def expect_background_job(episode: Episode, state: State, node: int) -> None:
    """Put the next background job of that computer on the agenda."""
    gap_s = background_gap_s(episode, node, state.background_counts[node])
    schedule_arrival(state, node, state.cursor.now_s + gap_s)


@rule
def admit_background_job(episode: Episode, state: State, node: int) -> None:
    """Offer a computer the background job that arrives now. If it is rejected, it vanishes."""
    if state.cursor.background_jobs >= MOST_BACKGROUND_AT_ONCE:
        raise InputError(PILE_UP)
    routes = state.work.routes
    computer = state.work.resources[node]
    stored = take_row(routes)
    job = routes.jobs[stored]
    job.subtask = NOBODY
    job.precedence = 0
    what = background_job(episode, node, state.background_counts[node], computer.cpu_hz, state.cursor.now_s)
    if join_computer(episode.constants, computer, routes.jobs, stored, what):
        state.cursor.background_jobs += 1
        schedule_end(episode, state, node)
    else:
        free_leg(routes, stored)
    state.background_counts[node] += 1
    expect_background_job(episode, state, node)
