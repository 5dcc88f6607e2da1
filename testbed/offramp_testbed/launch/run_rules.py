"""The rules of a process that may be started again in the same run, after their file has been edited."""

import asyncio
import contextlib
import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

from offramp.rules import KEPT_RULES_FILE, Rules, keep_rules, load_rules
from offramp.wire.v1.base_station_pb2 import RunEvent


def rules_of_run(
    file: Path | None,
    keep: Path | None,
    redis_url: str,
    testbed: str,
    is_wanted: Callable[[RunEvent], bool] = lambda _: False,
) -> Rules | None:
    """Load the user's own rules, if any. With `keep`, the first start in a run saves a copy there for later ones."""
    folder = file and keep and folder_of_copy(keep, f"rules {file}", redis_url, testbed, is_wanted)
    if folder and (folder / KEPT_RULES_FILE).exists():
        return load_rules(folder / KEPT_RULES_FILE)
    rules = load_rules(file)
    if folder and rules:
        keep_rules(rules, emptied(folder))
    return rules


def folder_of_copy(keep: Path, what: str, redis_url: str, testbed: str, is_wanted: Callable[[RunEvent], bool]) -> Path:
    """Return the folder for a copy of something, in the run that is going on."""

    async def current_event() -> RunEvent:
        from offramp.net.bus import Bus  # noqa: PLC0415 (only then does a vehicle need Redis)

        async with contextlib.aclosing(Bus(redis_url, testbed)) as bus:
            return await bus.current_event(is_wanted)

    return folder_in(keep, asyncio.run(current_event()).run_folder, what)


def folder_in(keep: Path, run_folder: str, what: str) -> Path:
    """Return the folder for a copy of something, in that run."""
    return keep / hashlib.sha256(f"{run_folder} {what}".encode()).hexdigest()


def emptied(folder: Path) -> Path:
    """Make the folder anew, and return it. It may hold a copy that was cut short."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
