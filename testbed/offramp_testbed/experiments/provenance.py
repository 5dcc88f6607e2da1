"""What decides a job's result besides its options: offramp's own code, its libraries, and the user's files."""

import functools
import hashlib
import importlib.util
import json
import os
import platform
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from offramp.files import file_digest
from offramp.input_files import input_files

# The protocol engine plays the services' own code.
_PACKAGES = ("offramp", "offramp_trainer", "offramp_bs", "offramp_rsu", "offramp_vehicle")
_OWN_FILES = ("experiments/jobs.py", "cell/results.py", "virtual/testbed.py", "observe/live_episode.py")
_SOURCES = (".py", ".onnx")
_LIBRARIES = ("numpy", "numba", "llvmlite", "scipy", "pandas", "onnx", "onnxruntime", "onnxscript", "torch")


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def source_digest() -> str:
    """Of the code that jobs run and the shipped policies, as they are now. The version stays the same across edits."""
    files = [str(Path(__file__).parents[1] / name) for name in _OWN_FILES]
    for spec in map(importlib.util.find_spec, _PACKAGES):
        assert spec, "it is part of offramp"
        for folder, _, names in sorted(os.walk(Path(str(spec.origin)).parent)):
            files += [f"{folder}/{name}" for name in sorted(names) if name[0] != "." and name.endswith(_SOURCES)]
    # Each job asks twice, so this keeps to the quickest calls.
    return digest(*(hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in files))


first_source_digest = functools.cache(source_digest)


@functools.cache
def code_digest() -> str:
    libraries = {name: [one.version for one in distributions(name=name)][:1] for name in _LIBRARIES}
    return digest(first_source_digest(), platform.python_version(), libraries)


def input_digests(scenario: dict[str, Any], digest_of: Callable[[Path], str] = file_digest) -> dict[str, str]:
    return {str(path): digest_of(path) for path in input_files(scenario)}
