"""Signals that stop a command: Ctrl-C, SIGTERM and SIGHUP. Typer turns KeyboardInterrupt into exit code 130."""

import abc
import contextlib
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_AGAIN_S = 0.01


def interrupt(number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, or have the signal come again if that would be lost.

    As it is imported, a Cython module registers types with `abc`, and swallows whatever is raised meanwhile.
    """
    if not any(caller.f_code is abc.ABCMeta.register.__code__ for caller, _ in traceback.walk_stack(frame)):
        raise KeyboardInterrupt
    _send_again(number)


def keep_interrupts(unraisable: Any) -> None:
    """Be `sys.unraisablehook`. Python drops what is raised in a finalizer, and that may be a Ctrl-C."""
    if unraisable.exc_type is KeyboardInterrupt:
        _send_again(signal.SIGINT)
    else:
        sys.__unraisablehook__(unraisable)


def _send_again(number: int) -> None:
    again = threading.Timer(_AGAIN_S, signal.pthread_kill, (threading.get_ident(), number))
    again.daemon = True
    again.start()


def handle_signals(handler: Callable[[int, Any], object]) -> dict[signal.Signals, Any]:
    """Install a handler for the stop signals, and return those that it replaced.

    A signal is left alone if it is ignored, as under nohup, or handled outside Python.
    """
    heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    return {number: signal.signal(number, handler) for number in heeded}


@contextlib.contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Note signals in a list instead of acting on them, so that the caller can stop where its state is whole."""
    caught: list[int] = []
    before = handle_signals(lambda number, _: caught.append(number))
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def deferred_signals() -> Iterator[None]:
    """Act on a stop signal only after the block. A process that is started in it begins with them blocked."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    with caught_signals() if is_main_thread else contextlib.nullcontext(list[int]()) as caught:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if caught:
        signal.raise_signal(caught[0])
