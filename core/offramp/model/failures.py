"""Why a task fails, and when.

An RV keeps the tasks that may fail in the queue `failing`, by the time at which they will: a deadline, or AT_ONCE for
one that is *condemned* already. When `fail_s` has come, the engine takes the first one's legs off the servers and the
links, and then calls `tasks.fail_task`.
"""

import math

from offramp.model.episode import NOBODY, Episode, task_due_s
from offramp.model.jit import rule
from offramp.model.queues import push, remove
from offramp.model.work import RvState, Work

FAILURES = ("", "deadline", "rejected", "result_lost", "out_of_range")
"""What a task's `failure` may be. Records hold its position."""
NO_FAILURE, DEADLINE, REJECTED, RESULT_LOST, OUT_OF_RANGE = range(len(FAILURES))

AT_ONCE = -math.inf
MOST_LOST_RESULTS = 10


@rule
def watch_deadline(episode: Episode, work: Work, rv_state: RvState, at: int) -> None:
    """Have a task that is dropped when it is late fail at its deadline, unless it ends first."""
    due_s = task_due_s(episode.tasks[at])
    _expect_failure(work, rv_state, at, DEADLINE, due_s, due_s)


@rule
def condemn(work: Work, rv_state: RvState, at: int, failure: int, failed_s: float) -> None:
    """Have a task fail at once. The first reason that is given stands."""
    if work.tasks[at].failure <= DEADLINE:
        reprieve(work, rv_state, at)
        _expect_failure(work, rv_state, at, failure, failed_s, AT_ONCE)


@rule
def reprieve(work: Work, rv_state: RvState, at: int) -> None:
    """Take a task out of the queue `failing`, if it is there."""
    if work.tasks[at].failure != NO_FAILURE:
        work.tasks[at].failure = NO_FAILURE
        rv_state.failing = remove(work.failing, rv_state.failing, at)
        rv_state.fail_s = math.inf if rv_state.failing == NOBODY else work.failing[rv_state.failing].key


@rule
def _expect_failure(work: Work, rv_state: RvState, at: int, failure: int, failed_s: float, key: float) -> None:
    """Put a task into the queue `failing` by that key. It will be recorded as failed at `failed_s`."""
    work.tasks[at].failure = failure
    work.failing[at].failed_s = failed_s
    rv_state.failing = push(work.failing, rv_state.failing, at, key, work.tasks[at].age)
    rv_state.fail_s = min(rv_state.fail_s, key)
