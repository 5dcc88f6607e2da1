"""Starts a run's processes on this machine, starts again what dies, and leaves nothing running."""

import asyncio
import contextlib
import shutil
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from offramp.errors import RunError
from offramp.files import write_json
from offramp.progress import notes
from offramp.runs.folder import LOGS, RunFolder
from offramp_testbed.launch.children import Child, free_port, stop

START_TIMEOUT_S = 120.0
POLL_S = 0.1
PYTHON = [sys.executable, "-P", "-m"]


@dataclass(frozen=True)
class Monitoring:
    """How the services log. With `metrics`, each serves those on a free port."""

    log_format: str = "text"
    metrics: bool = False


class Supervisor:
    def __init__(self, folder: Path, monitoring: Monitoring) -> None:
        self._folder = folder
        self._monitoring = monitoring
        self.logs = folder / LOGS
        self.children: dict[str, Child] = {}

    @contextlib.asynccontextmanager
    async def cleaning_up(self) -> AsyncIterator[None]:
        """Stop all children after the block, and remove the logs if the run never began."""
        self.logs.mkdir()
        try:
            yield
        finally:
            await stop(self.children.values())
            if not RunFolder(self._folder).manifest_file.exists():
                shutil.rmtree(self.logs)

    def start_services(self, commands: Mapping[str, list[str]], variables: Mapping[str, str]) -> None:
        """Start each command. Options go in `variables`, since anyone can read a command line, and a URL's password."""
        targets = []
        for name, command in commands.items():
            own = {"LOG_FORMAT": self._monitoring.log_format}
            if self._monitoring.metrics:
                own["METRICS"] = f"127.0.0.1:{free_port()}"
                targets.append({"targets": [own["METRICS"]], "labels": {"service": name}})
            named = {f"OFFRAMP_{key}": value for key, value in {**variables, **own}.items()}
            self.children[name] = Child(name, [*PYTHON, "offramp_testbed", *command], self.logs, named)
        if targets:
            write_json(self.logs / "targets.json", targets)
            notes.print(f"Metrics: the addresses are in {self.logs / 'targets.json'}")

    async def wait_for_start(self, has_begun: Callable[[], bool], who_is_late: Callable[[], Awaitable[str]]) -> None:
        """Wait until the run has begun. Raise if a process ends before that, or if it takes too long."""
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while True:
            ended = [child for child in self.children.values() if child.process.poll() is not None]
            if has_begun():
                return
            if ended:
                raise ended[0].failure("failed to start")
            if time.monotonic() > deadline_s:
                raise RunError(f"{await who_is_late()} did not start within {START_TIMEOUT_S:.0f} s")
            await asyncio.sleep(POLL_S)

    async def keep_running(self, is_over: Callable[[], bool], *, vital: str = "") -> None:
        """Start again what dies, until the run is over. The `vital` child's own errors are final."""
        while True:
            for child in self.children.values():
                code = child.process.poll()
                if code is None:
                    continue
                if is_over():
                    return
                if child.would_fail_again or child.keeps_dying or (child.name == vital and code > 0):
                    raise child.failure("cannot go on")
                notes.print(f"{child.name} ended ({child.ending}); starting it again")
                child.start()
            await asyncio.sleep(POLL_S)
