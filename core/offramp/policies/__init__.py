"""Policies, which decide where each subtask runs. This module finds the one that `--policy` names.

All of them have the one interface in `policy`:

- `PlainPolicy` is a built-in rule, which compiled code follows by itself.
- `function.FunctionPolicy` calls a user's function with a `Decision`, which `describer` makes. A `joint` one gets
  all those of an instant, as the built-in `best_response` does.
- `onnx.OnnxPolicy` runs an exported network, and `fleet.FleetPolicy` has one such network for each RV.
- `mix.Mix` gives different policies to shares of the fleet.
- `hindsight.Hindsight` stands for a search that knows the future.
"""

import difflib
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from offramp.defaults import DEFAULT_REPLAYS
from offramp.errors import InputError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.policies.best_response import BEST_RESPONSE as BEST_RESPONSE
from offramp.policies.best_response import BestResponse
from offramp.policies.fleet import FleetPolicy
from offramp.policies.function import DEFAULT_FUNCTION, Chooser, FunctionPolicy
from offramp.policies.hindsight import HINDSIGHT as HINDSIGHT
from offramp.policies.hindsight import Hindsight as Hindsight
from offramp.policies.kept import KEPT_FILE, load_kept_policy
from offramp.policies.mix import check_share, mix_of
from offramp.policies.onnx import OnnxPolicy
from offramp.policies.policy import PlainPolicy
from offramp.policies.policy import Policy as Policy

if TYPE_CHECKING:
    from offramp.scenario import ResolvedScenario

_HINDSIGHT_STARTS = ("coop", "greedy", "tuned", "nearest", "mec", "local")

PolicySource = str | os.PathLike[str] | Chooser


def shipped_policies() -> dict[str, Path]:
    """Return the file of each trained policy that comes with offramp, by the policy's name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.onnx"))}


def load_policy(source: PolicySource) -> Policy:
    """Return the policy for a function, a file, a folder or a built-in name. It can run live, so it is no search."""
    if callable(source):
        name = getattr(source, "__name__", type(source).__name__)
        if name in (HINDSIGHT, "scripted"):  # Other code treats a policy of either name specially.
            name += "'"
        return FunctionPolicy(source, name)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a policy is a name, a file or a function, not {source!r:.80}")

    name = os.fspath(source)
    lowercase = name.lower()
    shipped = shipped_policies()
    if Path(name).name == KEPT_FILE:
        return load_kept_policy(Path(name))
    if lowercase in PLAIN_POLICIES:
        return PlainPolicy(lowercase)
    if lowercase == BEST_RESPONSE:
        return BestResponse()
    if lowercase in shipped:
        return OnnxPolicy(shipped[lowercase], lowercase)
    if lowercase == HINDSIGHT:
        raise InputError("`hindsight` needs to know the future, so it cannot run live; simulate or compare it")
    if name and Path(name).is_dir():
        return FleetPolicy(Path(name), name)
    if lowercase.endswith(".onnx"):
        return OnnxPolicy(Path(name), name)
    if match := re.fullmatch(r"(.+\.py)(?::([^/]*))?", name):
        return FunctionPolicy.from_file(Path(match[1]), match[2] or DEFAULT_FUNCTION, name)

    known = [*shipped, *PLAIN_POLICIES, BEST_RESPONSE, HINDSIGHT]
    close = difflib.get_close_matches(lowercase, known, n=1)
    hint = f"did you mean `{close[0]}`? Give" if close else "give"
    raise InputError(f"unknown policy `{name}`; {hint} FILE.py:FUNCTION, FILE.onnx or one of {', '.join(known)}")


def load_offline_policy(source: PolicySource, replays: int = DEFAULT_REPLAYS) -> Policy:
    """Return a policy for the simulator: any that `load_policy` knows, or `hindsight`."""
    if isinstance(source, str) and source.lower() == HINDSIGHT:
        return Hindsight(map(load_policy, _HINDSIGHT_STARTS), replays)
    return load_policy(source)


def load_others(share: float | None, others: PolicySource | None) -> Policy | None:
    """Check `--share` and `--others`, and return the policy that the second names, if any."""
    if share is not None:
        check_share(share)
    if (share is None) != (others is None):
        raise InputError("give both `share` and `others`: that share of the RVs has the policy, and the rest the other")
    if others is None:
        return None
    policy = load_offline_policy(others)
    _check_can_share(policy)
    return policy


def mixed(policy: Policy, share: float | None, others: Policy | None, name: str | None = None) -> Policy:
    """Return a mix with `policy` on that share of the RVs and `others` on the rest.

    Without `others`, return `policy`.
    """
    if others is None:
        return policy
    _check_can_share(policy)
    return mix_of(policy, check_share(share), others, name)


def _check_can_share(policy: Policy) -> None:
    if policy.needs_future:
        raise InputError("`hindsight` plans for the whole fleet, so it cannot be given a share of it")
    if policy.is_joint:
        raise InputError(f"policy `{policy.name}` is joint, and decides for the whole fleet, not for a share of it")


def check_scripts(policy: Policy, resolved: "ResolvedScenario") -> None:
    """Raise InputError if the scenario lacks a script that the policy needs, or a joint one's shared instants."""
    if policy.is_joint:
        resolved.check_joint_policy(policy.name)
    for layer_policy in policy.policies.values():
        check_script(layer_policy.name, resolved)


def check_script(policy_name: str, resolved: "ResolvedScenario") -> None:
    """Raise InputError if the policy is `scripted`, and the scenario leaves any subtask without a place."""
    if policy_name != "scripted":
        return
    tasks = resolved.scenario.tasks
    if not isinstance(tasks, list):
        raise InputError("policy `scripted` needs a scenario that lists its `tasks`, with a `place` for each subtask")
    for task in tasks:
        for subtask in task.subtasks:
            if subtask.place is None:
                raise InputError(f"policy `scripted` needs a `place` for subtask `{subtask.id}` of task `{task.id}`")
