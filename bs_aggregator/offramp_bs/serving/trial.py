"""Tries a network out before a fleet gets it. In a process of its own, a bad file cannot crash or stall the BS.

There is no scenario to play, so it decides on made-up observations.
"""

import asyncio
import contextlib
import os
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from offramp.errors import InputError, RunError
from offramp.policies.onnx import OnnxPolicy

LIMIT_S = 60

_MOST_BYTES = 4_000_000_000
_DECISIONS = 100
_SLOWEST_DECISION_S = 0.02  # A vehicle does nothing else while it decides.


async def try_out(name: str, model: bytes) -> None:
    """Raise InputError with what is wrong with the model as a policy, if anything is."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "policy.onnx"
        await asyncio.to_thread(path.write_bytes, model)
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, name, str(path)),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread's buffer would count against _MOST_BYTES.
        )
        try:
            output, _ = await child.communicate()
        finally:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
    code = await child.wait()
    if code == -signal.SIGALRM:
        raise InputError(f"{name} did not load and make {_DECISIONS} decisions in {LIMIT_S} s")
    if code == 2 or code < 0:
        complaint = output.decode(errors="replace").strip().replace(str(path), name)
        raise InputError(complaint or f"{name} crashed the process that tried it out")
    if code:
        raise RunError(f"{name} could not be tried out; the BS's log says why")


def _decide(name: str, path: Path) -> None:
    policy = OnnxPolicy(path, name)
    if policy.model != path.read_bytes():
        raise InputError(f"{name} must have its weights inside")
    random = np.random.default_rng(0)
    inputs = policy.layout.zeros(1)
    start_s = time.process_time()
    for _ in range(_DECISIONS):
        for values in inputs.values():
            values[:] = random.random(values.shape)
        inputs["mask"][:] = inputs["mask"].round()
        inputs["mask"][0, random.integers(policy.layout.actions)] = 1.0  # Some place is always open.
        policy.choose_one(inputs)
        if time.process_time() - start_s > _DECISIONS * _SLOWEST_DECISION_S:
            raise InputError(
                f"{name} takes over {_SLOWEST_DECISION_S * 1000:.0f} ms a decision, and would stall requests"
            )


if __name__ == "__main__":
    signal.alarm(LIMIT_S)  # Unhandled, it ends even compiled code, and even if the BS has died.
    with contextlib.suppress(ValueError, OSError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    try:
        _decide(sys.argv[1], Path(sys.argv[2]))
    except InputError as error:
        print(error)
        sys.exit(2)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        print(f"{sys.argv[1]} failed when it was tried out: {error!s:.1000}")
        sys.exit(2)
