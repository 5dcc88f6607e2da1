"""The policy of a process that may be started again in the same run, after its file has been edited."""

from collections.abc import Callable
from pathlib import Path

from offramp.policies import Policy, load_others, load_policy, mixed
from offramp.policies.kept import KEPT_FILE, keep_policy
from offramp.runtime.watchdog import watching_decisions
from offramp.wire.v1.base_station_pb2 import RunEvent
from offramp_testbed.launch.run_rules import emptied, folder_in, folder_of_copy


def policy_of_run(
    name: str,
    share: float | None,
    others: str | None,
    keep: Path | None,
    redis_url: str,
    testbed: str,
    is_wanted: Callable[[RunEvent], bool] = lambda _: False,
) -> Policy:
    """Load the policy. With `keep`, the first start in a run saves a copy there, and later starts load that."""
    folder = keep and folder_of_copy(keep, f"{name} {share} {others}", redis_url, testbed, is_wanted)
    return _kept_in(folder, name, share, others)


def policy_of_bs(name: str, keep: Path | None, run_folder: Path) -> Policy:
    """Load the BS's policy, and keep it as `policy_of_run` does. The BS knows its run without asking Redis."""
    return _kept_in(keep and folder_in(keep, str(run_folder), f"bs {name}"), name, None, None)


def _kept_in(folder: Path | None, name: str, share: float | None, others: str | None) -> Policy:
    with watching_decisions():
        if folder and (folder / KEPT_FILE).exists():
            return load_policy(folder / KEPT_FILE)
        policy = mixed(load_policy(name), share, load_others(share, others))
    if folder:
        keep_policy(policy, emptied(folder))
    return policy
