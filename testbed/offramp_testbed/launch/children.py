"""The processes that the launcher starts, and sees to the end of."""

import asyncio
import contextlib
import ctypes
import errno
import functools
import os
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path

from offramp.errors import InputError, RunError

_MOST_STARTS = 6
_STARTS_WITHIN_S = 30.0
_GRACE_S = 3.0
_POLL_S = 0.02
_LOG_LINES_SHOWN = 6
_PROBE_BYTES = 65_536
# Below those that the system hands out by itself. One of those could go to another socket before a child binds it.
_PORTS = range(20_000, 32_000)
_PR_SET_PDEATHSIG = 1
_INFO = re.compile(r"\bINFO\b")

# Linux can kill a child whose launcher died without a word. Looked up now, since a forked child must do little.
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


@functools.cache
def _shuffled_ports() -> deque[int]:
    return deque(random.Random().sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    """Return a port on loopback that nothing listens on, for a process that is yet to start."""
    ports = _shuffled_ports()
    for _ in _PORTS:
        ports.rotate()
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", ports[0]))
            return ports[0]
    raise RunError(f"no port from {_PORTS.start} to {_PORTS.stop - 1} is free on 127.0.0.1")


def die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Child:
    """A process with its own log, which can be started again."""

    def __init__(self, name: str, command: list[str], logs: Path, variables: Mapping[str, str] | None = None) -> None:
        self.name = name
        self._command = command
        self._log = logs / f"{name}.log"
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("OFFRAMP_")}
        self._environment = inherited | dict(variables or {})
        self._starts_s: deque[float] = deque(maxlen=_MOST_STARTS)
        self.start()

    @property
    def keeps_dying(self) -> bool:
        return len(self._starts_s) == _MOST_STARTS and time.monotonic() - self._starts_s[0] < _STARTS_WITHIN_S

    @property
    def would_fail_again(self) -> bool:
        """Whether it met wrong input, or could not write."""
        return self.process.returncode in (2, os.EX_IOERR) or bool(self._write_error())

    def _write_error(self) -> str:
        """Return why nothing can be written beside its log, if so. On a full disk, the log cannot say that."""
        try:
            with tempfile.TemporaryFile(dir=self._log.parent) as probe:
                probe.write(bytes(_PROBE_BYTES))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                return f"cannot write in {self._log.parent.parent}: {error.strerror}"
        return ""

    def start(self) -> None:
        self._starts_s.append(time.monotonic())
        with self._log.open("ab") as log:
            try:
                # Its own session, so that Ctrl-C reaches the launcher alone, which stops things in order.
                self.process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=self._environment,
                    start_new_session=True,
                    preexec_fn=die_with_parent,
                )
            except OSError as error:
                raise RunError(f"{self.name} could not be started: {error}") from None

    @property
    def ending(self) -> str:
        """How its process ended, in words."""
        code = self.process.returncode
        if code >= 0:
            return f"exit code {code}"
        try:
            return f"killed by {signal.Signals(-code).name}"
        except ValueError:  # Most real-time signals have no name.
            return f"killed by signal {-code}"

    def failure(self, what: str) -> InputError | RunError:
        """Return the error that says how it ended, with the last lines of its log."""
        lines = [line for line in self._log.read_text(errors="replace").splitlines() if not _INFO.search(line)]
        lines += filter(None, [self._write_error()])
        why = "".join(f"\n  {line.removeprefix('error: ')}" for line in lines[-_LOG_LINES_SHOWN:])
        kind = InputError if self.process.returncode == 2 else RunError
        return kind(f"{self.name} {what} ({self.ending}){':' if why else ''}{why}")


async def stop(children: Iterable[Child]) -> None:
    """Ask the children to end, and kill those that have not after a few seconds."""
    processes = [child.process for child in children]
    for process in processes:
        process.terminate()
        process.send_signal(signal.SIGCONT)
    try:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_S):
                while any(process.poll() is None for process in processes):  # noqa: ASYNC110
                    await asyncio.sleep(_POLL_S)
    finally:
        for process in processes:
            process.kill()
            process.wait()
