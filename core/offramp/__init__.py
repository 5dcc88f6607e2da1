"""offramp: a testbed for offloading dependent subtasks in vehicular edge computing."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from offramp import sources as _sources  # noqa: F401 (It notes the files' state, before any other is imported.)
from offramp.errors import InputError, RunError, TaskFailed

if TYPE_CHECKING:
    from offramp import env as env
    from offramp.client import connect
    from offramp.policies.decision import Action, Decision, Place
    from offramp.policies.joint import joint
    from offramp.rules import compiled
    from offramp_testbed.studies.comparison import compare
    from offramp_testbed.studies.result import Result, load
    from offramp_testbed.studies.simulation import simulate
    from offramp_testbed.studies.suite import suite
    from offramp_testbed.studies.sweep import sweep

    __version__: str

__all__ = [
    "Action",
    "Decision",
    "InputError",
    "Place",
    "Result",
    "RunError",
    "TaskFailed",
    "compare",
    "compiled",
    "connect",
    "joint",
    "load",
    "simulate",
    "suite",
    "sweep",
]

# ONNX Runtime reads this when it is imported, by whichever library.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "simulate": "offramp_testbed.studies.simulation",
    "compare": "offramp_testbed.studies.comparison",
    "suite": "offramp_testbed.studies.suite",
    "sweep": "offramp_testbed.studies.sweep",
    "load": "offramp_testbed.studies.result",
    "Result": "offramp_testbed.studies.result",
    "compiled": "offramp.rules",
    "connect": "offramp.client",
    "joint": "offramp.policies.joint",
    "Action": "offramp.policies.decision",
    "Decision": "offramp.policies.decision",
    "Place": "offramp.policies.decision",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a service's start loads only what it needs.
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name == "env":
        return importlib.import_module("offramp.env")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("offramp")
    raise AttributeError(f"module 'offramp' has no attribute {name!r}")


def __dir__() -> list[str]:
    """Return the public names, also those that are not imported yet, for a notebook to complete."""
    return sorted({*globals(), *__all__, "__version__"})
