"""Starts the real processes of `offramp serve` for a test, and ends them after it."""

import contextlib
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from offramp_testbed.launch.children import free_port
from support import OFFRAMP

READY = {"vehicle": r"gRPC at (\S+),", "rsu": r"listening on (\S+)", "bs": r"listening on (\S+)"}


def free_address():
    return f"127.0.0.1:{free_port()}"


def eventually(condition, timeout_s=60):
    """Return the condition's first true value."""
    give_up_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < give_up_s, "it did not come about"
        time.sleep(0.02)
    return value


class Served:
    """A process. `address` is its gRPC port's, and a vehicle has `http` too."""

    def __init__(self, process, log_file):
        self.process = process
        self._log_file = log_file

    @property
    def log(self):
        return self._log_file.read_text()

    def logged(self, pattern):
        """Wait for a line of its log, and return the match."""

        def match():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return eventually(match)


@contextlib.contextmanager
def serve(kind, *options):
    """Run `offramp serve KIND` on free ports, unless the options name others, and yield it once it listens."""
    ports = ["--grpc=127.0.0.1:0", "--http=127.0.0.1:0"] if kind == "vehicle" else ["--listen=127.0.0.1:0"]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*OFFRAMP, "serve", kind, *ports, *map(str, options)], stderr=log)
        try:
            served = Served(process, Path(log.name))
            served.address = served.logged(READY[kind])[1]
            served.http = (found := re.search(r"https?://(\S+)/", served.log)) and found[1]
            yield served
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()
                process.wait()
        assert "Traceback" not in served.log, served.log
