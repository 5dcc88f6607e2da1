"""Finds the policy that `--policy` names."""

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from offramp.defaults import DEFAULT_REPLAYS
from offramp.errors import InputError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.policies.fleet import FleetPolicy
from offramp.policies.function import DEFAULT_FUNCTION, Chooser, FunctionPolicy
from offramp.policies.kept import KEPT_FILE, load_kept_policy
from offramp.policies.mix import Layer, Mix, check_share, mix_of
from offramp.policies.onnx import OnnxPolicy
from offramp.policies.policy import PlainPolicy
from offramp.policies.policy import Policy as Policy

if TYPE_CHECKING:
    from offramp.scenario import ResolvedScenario

HINDSIGHT = "hindsight"

PolicySource = str | os.PathLike[str] | Chooser


class Hindsight(NamedTuple):
    """A search that knows the whole episode. It starts from whichever of `starts` does best in it."""

    starts: tuple[Policy, ...]
    replays: int
    name: str = HINDSIGHT
    metadata: Mapping[str, Any] = {}
    files_read: Mapping[str, str] = {}
    keeps_notes: bool = False

    @property
    def fingerprint(self) -> str:
        return f"{HINDSIGHT}:{self.replays}"


Chosen = TypeVar("Chosen", bound=Policy | Hindsight)


def shipped_policies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.onnx"))}


def load_policy(source: PolicySource) -> Policy:
    if callable(source):
        name = getattr(source, "__name__", type(source).__name__)
        return FunctionPolicy(source, f"{name}'" if name in (HINDSIGHT, "scripted") else name)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a policy is a name, a file or a function, not {source!r:.80}")
    name = os.fspath(source)
    if Path(name).name == KEPT_FILE:
        return load_kept_policy(Path(name))
    shipped, built_in = shipped_policies(), name.lower()
    if built_in in PLAIN_POLICIES:
        return PlainPolicy(built_in)
    if built_in in shipped:
        return OnnxPolicy(shipped[built_in], built_in)
    if name and Path(name).is_dir() and built_in != HINDSIGHT:
        return FleetPolicy(Path(name), name)
    if built_in.endswith(".onnx"):
        return OnnxPolicy(Path(name), name)
    if match := re.fullmatch(r"(.+\.py)(?::([^/]*))?", name):
        return FunctionPolicy.from_file(Path(match[1]), match[2] or DEFAULT_FUNCTION, name)
    if built_in == HINDSIGHT:
        raise InputError("`hindsight` needs to know the future, so it cannot run live; simulate or compare it")
    known = [*shipped, *PLAIN_POLICIES, HINDSIGHT]
    close = difflib.get_close_matches(built_in, known, n=1)
    hint = f"did you mean `{close[0]}`? Give" if close else "give"
    raise InputError(f"unknown policy `{name}`; {hint} FILE.py:FUNCTION, FILE.onnx or one of {', '.join(known)}")


def load_offline_policy(source: PolicySource, replays: int = DEFAULT_REPLAYS) -> Policy | Hindsight:
    if isinstance(source, str) and source.lower() == HINDSIGHT:
        return Hindsight(tuple(map(load_policy, ("coop", "greedy", "nearest", "mec", "local"))), replays)
    return load_policy(source)


def load_others(share: float | None, others: PolicySource | None) -> Policy | None:
    """Check `--share` and `--others`, and load the second."""
    if share is not None:
        check_share(share)
    if (share is None) != (others is None):
        raise InputError("give both `share` and `others`: that share of the RVs has the policy, and the rest the other")
    return None if others is None else _as_arm(load_offline_policy(others))


def mixed(policy: Chosen, share: float | None, others: Policy | None, name: str | None = None) -> Chosen | Mix:
    return policy if others is None else mix_of(_as_arm(policy), check_share(share), others, name)


def _as_arm(policy: Policy | Hindsight) -> Policy:
    if isinstance(policy, Hindsight):
        raise InputError("`hindsight` plans for the whole fleet, so it cannot be given a share of it")
    return policy


def layers_of(policy: Policy | Hindsight) -> list[Layer]:
    return policy.layers if isinstance(policy, Mix) else [Layer(policy.name)]


def check_scripts(policy: Policy | Hindsight, resolved: "ResolvedScenario") -> None:
    for one in policy.policies.values() if isinstance(policy, Mix) else [policy]:
        check_script(one.name, resolved)


def check_script(policy_name: str, resolved: "ResolvedScenario") -> None:
    """If the policy follows the scenario's script, that must be whole."""
    if policy_name != "scripted":
        return
    tasks = resolved.scenario.tasks
    if not isinstance(tasks, list):
        raise InputError("policy `scripted` needs a scenario that lists its `tasks`, with a `place` for each subtask")
    for task in tasks:
        for subtask in task.subtasks:
            if subtask.place is None:
                raise InputError(f"policy `scripted` needs a `place` for subtask `{subtask.id}` of task `{task.id}`")
