"""A process that calls functions for this one.

It is a fresh interpreter that imports only what it is sent. `multiprocessing` would run the user's script again in it,
or else fork, which is not safe beside the threads of gRPC or a notebook.

Each message is a temporary file without a name, whose descriptor goes over a socket. So neither side waits while the
other is in compiled code, a message of any size takes no memory, and no file outlives a process that is killed.
"""

import io
import itertools
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

_ITEMS_AT_ONCE = 16
# Ctrl-C reaches the whole group of processes, and is for the parent to act on.
_START = (
    "import signal, sys; [signal.signal(one, signal.SIG_IGN) for one in (signal.SIGINT, signal.SIGHUP)]; "
    f"sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
)


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spooled(items: Iterable[Any]) -> BinaryIO:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    remaining = iter(items)
    try:
        while some := list(itertools.islice(remaining, _ITEMS_AT_ONCE)):
            pickle.dump(some, file, pickle.HIGHEST_PROTOCOL)
        file.flush()
    except BaseException:
        file.close()
        raise
    return file


def unspooled(file: BinaryIO) -> Iterator[Any]:
    with file:
        end = file.seek(0, io.SEEK_END)
        file.seek(0)
        while file.tell() < end:
            yield from pickle.load(file)


def _send(channel: socket.socket, items: Iterable[Any]) -> None:
    with spooled(items) as file:
        socket.send_fds(channel, [b"."], [file.fileno()])


def _receive(channel: socket.socket) -> BinaryIO:
    descriptors = socket.recv_fds(channel, 1, 1)[1]
    if not descriptors:
        raise ConnectionResetError
    return os.fdopen(descriptors[0], "rb")


class Worker:
    """It ends if its function raises. Talking to one that has ended raises an OSError."""

    def __init__(self, *, is_silent: bool = False) -> None:
        self.channel, theirs = socket.socketpair()
        output = subprocess.DEVNULL if is_silent else None
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                # As the command sets it; a user's script has not.
                env={"OPENBLAS_NUM_THREADS": "1"} | dict(os.environ),
            )

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def assign(self, function: Callable[..., Iterable[Any]]) -> None:
        _send(self.channel, [function])

    def ask(self, *arguments: Any) -> None:
        """Have it call the last function that it was assigned, after any earlier calls."""
        _send(self.channel, [arguments])

    def answer(self) -> BinaryIO:
        """Wait for what the earliest open call gave, which is `unspooled` from this file."""
        return _receive(self.channel)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.channel.close()


def serve(descriptor: int) -> None:
    from offramp_testbed.launch.children import die_with_parent  # noqa: PLC0415

    die_with_parent()
    channel = socket.socket(fileno=descriptor)
    channel.set_inheritable(False)  # Or a process that a user's function starts would hide this one's end.
    try:
        while True:
            (message,) = unspooled(_receive(channel))
            if callable(message):
                function = message
            else:
                _send(channel, function(*message))
    except ConnectionError:  # The parent is gone.
        return
