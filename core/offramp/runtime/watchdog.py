"""Ends a policy's decision that does not end by itself. It only looks on, so a decision takes no longer."""

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType

from offramp.runtime.process import stopping

DECISION_LIMIT_S = 20.0
"""Of wall time, or of scenario time if that is longer."""

LOADING_LIMIT_S = 120.0

_LIMIT_WHEN_STOPPING_S = 2.0
_GRACE_S = 3.0
_TICK_S = 0.25
_POLICY_CALLS = ("act_with_shares", "choose_one", "choose_jointly", "choose_one_with_shares", "load_policy")


class Overdue(SystemExit):
    """Raised inside a policy that hangs. It is not an Exception, which a policy's own retry loop would swallow."""


def _policy_call() -> FrameType | None:
    """Return the outermost call into a policy that the main thread is in, if any."""
    stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    for frame, _ in reversed(list(stack)):
        if frame.f_code.co_name in _POLICY_CALLS and frame.f_globals.get("__name__", "").startswith("offramp.policies"):
            return frame
    return None


@contextlib.contextmanager
def watching_decisions(time_scale: Callable[[], float] = lambda: 1.0) -> Iterator[None]:
    """Raise Overdue inside a policy that hangs, which reports it like any failure. If it hangs on, exit."""
    done = threading.Event()
    call = None
    waited_s = 0.0

    def complaint() -> str:
        return f"it gave no answer in {waited_s:.0f} s"

    def interrupt(*_: object) -> None:
        if call and call is _policy_call():
            raise Overdue(complaint())

    def watch() -> None:
        nonlocal call, waited_s
        overdue_s = 0.0
        while not done.wait(_TICK_S):  # Ticks are counted, so that time spent suspended is not.
            before = call
            call = _policy_call()
            if not call or call is not before:
                waited_s = overdue_s = 0.0
                continue
            waited_s += _TICK_S
            is_loading = call.f_code.co_name == "load_policy"
            limit_s = LOADING_LIMIT_S if is_loading else DECISION_LIMIT_S * max(time_scale(), 1.0)
            if waited_s >= (_LIMIT_WHEN_STOPPING_S if stopping.is_set() else limit_s):
                overdue_s += _TICK_S
                if overdue_s > _GRACE_S:
                    print(f"error: the policy hangs, and cannot be interrupted: {complaint()}", file=sys.stderr)
                    os._exit(2)
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)

    handler = signal.signal(signal.SIGUSR1, interrupt)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        signal.signal(signal.SIGUSR1, handler)
