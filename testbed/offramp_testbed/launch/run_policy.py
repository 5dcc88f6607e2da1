"""The policy of a process that may be started again in the same run, after its file has been edited."""

import asyncio
import contextlib
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from offramp.policies import Policy, load_others, load_policy, mixed
from offramp.policies.kept import KEPT_FILE, keep_policy
from offramp.runtime.watchdog import watching_decisions
from offramp.wire.v1.base_station_pb2 import RunEvent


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

    async def folder_in(parent: Path) -> Path:
        from offramp.net.bus import Bus  # noqa: PLC0415 (only then does a vehicle need Redis)

        async with contextlib.aclosing(Bus(redis_url, testbed)) as bus:
            event = await bus.current_event(is_wanted)
        return parent / hashlib.sha256(f"{event.run_folder} {name} {share} {others}".encode()).hexdigest()

    folder = keep and asyncio.run(folder_in(keep))
    with watching_decisions():
        if folder and (folder / KEPT_FILE).exists():
            return load_policy(folder / KEPT_FILE)
        policy = mixed(load_policy(name), share, load_others(share, others))
    if folder:
        shutil.rmtree(folder, ignore_errors=True)  # A copy that was cut short.
        folder.mkdir(parents=True)
        keep_policy(policy, folder)
    return policy
