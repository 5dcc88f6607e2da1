"""Finds the policy that `--policy` names."""

import difflib
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.observation import Scales
from offramp.policies.onnx import OnnxPolicy
from offramp.policies.plain import PLAIN_POLICIES, PlainPolicy

if TYPE_CHECKING:
    from offramp.scenario import Setting

DEFAULT_POLICY = "dcom"

Policy = PlainPolicy | OnnxPolicy


class Actor(Protocol):
    """Anything that picks an open action for each of a batch of DCOM's observations."""

    scales: Scales

    def choose(self, inputs: dict[str, NDArray[np.float32]]) -> NDArray[np.int64]: ...


def load_policy(name: str) -> Policy:
    shipped = {path.stem: path for path in Path(__file__).parent.glob("*.onnx")}
    built_in = name.lower()
    if built_in in PLAIN_POLICIES:
        return PlainPolicy(built_in)
    if built_in in shipped:
        return OnnxPolicy(shipped[built_in], built_in)
    if built_in.endswith(".onnx"):
        return OnnxPolicy(Path(name), name)
    known = [*shipped, *PLAIN_POLICIES]
    close = difflib.get_close_matches(built_in, known, n=1)
    hint = f"did you mean `{close[0]}`? " if close else ""
    raise InputError(f"unknown policy `{name}`; {hint}Give an .onnx file or one of {', '.join(known)}")


def check_script(policy_name: str, setting: "Setting") -> bool:
    """Whether the policy follows the scenario's script, which must then be whole."""
    if policy_name != "scripted":
        return False
    tasks = setting.scenario.tasks
    if not isinstance(tasks, list):
        raise InputError("policy `scripted` needs a scenario that lists its `tasks`, with a `place` for each subtask")
    for task in tasks:
        for subtask in task.subtasks:
            if subtask.place is None:
                raise InputError(f"policy `scripted` needs a `place` for subtask `{subtask.id}` of task `{task.id}`")
    return True
