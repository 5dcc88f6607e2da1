"""What a command does on Ctrl-C, SIGTERM and SIGHUP. Typer ends one that raises KeyboardInterrupt with status 130."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from typing import Any


def handle_signals(handler: Callable[[int, Any], object]) -> dict[signal.Signals, Any]:
    """Gives the handlers that it replaced. A signal that is ignored, as under nohup, stays so."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return {one: signal.signal(one, handler) for one in numbers if signal.getsignal(one) != signal.SIG_IGN}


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
