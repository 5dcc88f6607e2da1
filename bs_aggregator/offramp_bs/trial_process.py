"""Tries a policy out in a process of its own, where a bad file cannot crash or stall the BS."""

import asyncio
import contextlib
import os
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from offramp.errors import InputError, RunError
from offramp.policies.onnx import OnnxPolicy

_MOST_BYTES = 4_000_000_000
_BAD_POLICY = 2  # The exit code.


async def try_in_child(module: str, name: str, model: bytes, *arguments: str, too_slow: str) -> None:
    """Run a module that calls `run_as_child`, and raise InputError with what is wrong with the policy."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "policy.onnx"
        await asyncio.to_thread(path.write_bytes, model)
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module, name, str(path) if model else "", *arguments),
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
        raise InputError(f"{name} {too_slow}")
    if code == _BAD_POLICY or code < 0:
        complaint = output.decode(errors="replace").strip().replace(str(path), name)
        raise InputError(complaint or f"{name} crashed the process that tried it out")
    if code:
        raise RunError(f"{name} could not be tried out; the BS's log says why")


def run_as_child(trial: Callable[..., None], limit_s: int) -> None:
    """Call the trial with the policy's name, its file if it has one, and the other arguments. Exit if it fails."""
    signal.alarm(limit_s)  # Unhandled, it ends even compiled code, and even if the BS has died.
    with contextlib.suppress(ValueError, OSError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    try:
        trial(*sys.argv[1:])
    except InputError as error:
        print(error)
        sys.exit(_BAD_POLICY)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        print(f"{sys.argv[1]} failed when it was tried out: {error!s:.1000}")
        sys.exit(_BAD_POLICY)


def load_file(name: str, file: str) -> OnnxPolicy:
    """Return the policy in an ONNX file. Raise InputError if its weights are in other files, which are not sent."""
    policy = OnnxPolicy(Path(file), name)
    if policy.model != Path(file).read_bytes():
        raise InputError(f"{name} must have its weights inside")
    return policy
