"""Compiles the placer's rules while the vehicle already serves, in another process so as not to hold it up."""

import asyncio
import logging
import os
import subprocess
import sys
import threading

from offramp_vehicle.serving.placer import Placer, fill_cache

_NICENESS = 10

log = logging.getLogger(__name__)


async def compile_rules(placer: Placer) -> None:
    """Have the placer go over to compiled rules, once they are in Numba's cache."""
    command = [sys.executable, "-P", "-m", __name__]
    quiet = subprocess.DEVNULL
    compiler = await asyncio.create_subprocess_exec(*command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
    try:
        await compiler.wait()
    finally:
        if compiler.returncode is None:
            compiler.kill()
            await compiler.wait()

    if compiler.returncode == 0:
        # The process waits for this thread. It would crash if it ended while LLVM was at work there.
        await asyncio.to_thread(placer.use_compiled_rules)
        log.info("decisions are compiled from now on")
    else:
        log.warning("the rules could not be compiled, so each decision takes some milliseconds")


def _end_with_the_vehicle() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    os.nice(_NICENESS)
    threading.Thread(target=_end_with_the_vehicle, daemon=True).start()
    fill_cache()
