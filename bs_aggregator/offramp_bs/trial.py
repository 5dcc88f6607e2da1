"""Tries a policy out before it is rolled out. In a process of its own, a bad file cannot crash or stall the BS."""

import asyncio
import contextlib
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np

from offramp.episodes import World
from offramp.errors import InputError, RunError
from offramp.policies import load_policy
from offramp.policies.onnx import OnnxPolicy
from offramp.runs.folder import RunFolder
from offramp.simulator.batch import Batch

LIMIT_S = 120

_MOST_BYTES = 4_000_000_000
_DECISIONS = 300
_NICENESS = 5


async def try_out(folder: RunFolder, name: str, model: bytes, episode: int) -> None:
    """Let a policy make some of that episode's decisions, and raise InputError with what is wrong with it.

    Without a `model`, the name is a built-in one.
    """
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "policy.onnx"
        await asyncio.to_thread(path.write_bytes, model)
        arguments = str(folder.path), str(episode), name, str(path) if model else ""
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__, *arguments),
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
    complaint = output.decode(errors="replace").strip().replace(str(path), name)
    if code == -signal.SIGALRM:
        raise InputError(f"{name} did not load and make {_DECISIONS} decisions in {LIMIT_S} s")
    if code == 2 or code < 0:
        raise InputError(complaint or f"{name} crashed the process that tried it out")
    if code:
        raise RunError(f"{name} could not be tried out; the BS's log says why")


def _load_file(path: Path, name: str) -> OnnxPolicy:
    policy = OnnxPolicy(path, name)
    if policy.model != path.read_bytes():
        raise InputError(f"{name} must have its weights inside")
    return policy


def _play(folder: RunFolder, episode: int, name: str, file: str) -> None:
    policy = _load_file(Path(file), name) if file else load_policy(name)
    batch = Batch(World(folder.resolved(), folder.manifest()["seed"]), [episode])
    batch.start(policy)
    for _ in range(_DECISIONS):
        if not len(batch.playing):
            return
        batch.commit(policy.choose(batch, np.arange(1)))


if __name__ == "__main__":
    signal.alarm(LIMIT_S)  # Unhandled, it ends even compiled code, and even if the BS has died.
    os.nice(_NICENESS)
    with contextlib.suppress(ValueError, OSError):  # The limit is lower already.
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    try:
        _play(RunFolder(Path(sys.argv[1])), int(sys.argv[2]), *sys.argv[3:])
    except InputError as error:
        print(error)
        sys.exit(2)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        print(f"{sys.argv[3]} failed when it was tried out: {error!s:.1000}")
        sys.exit(2)
