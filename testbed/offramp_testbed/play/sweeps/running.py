"""Runs a sweep's or a reproduction's jobs in its folder, going on from those that are there."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from offramp.errors import InputError, RunError
from offramp.files import claim_folder
from offramp.runs.folder import RunFolder
from offramp.runs.locks import lock
from offramp.scenario import ResolvedScenario
from offramp_testbed.play.sweeps.executors import workers_on
from offramp_testbed.play.sweeps.grid import Case
from offramp_testbed.play.sweeps.jobs import Job
from offramp_testbed.play.sweeps.provenance import code_digest
from offramp_testbed.play.sweeps.store import Store

_MOST_FAILURES_SHOWN = 10
_TABLES = {
    "sweep": ("sweep.csv", "sweep.png", "sweep.pdf", "sweep-delays.png", "sweep-delays.pdf"),
    "reproduction": ("index.html", "claims.csv", "table-5.csv", "learners.csv", "figure-*.pdf", "figure-*.csv"),
}

Watch = Callable[[list[Job]], contextlib.AbstractContextManager[Callable[[Job], object]]]
"""It is entered with the jobs that are about to run, and gives what to call as each ends."""


def unwatched(_: list[Job]) -> contextlib.AbstractContextManager[Callable[[Job], object]]:
    return contextlib.nullcontext(lambda job: None)


@contextlib.contextmanager
def claimed(
    out: Path, resolved: ResolvedScenario | None, facts: dict[str, Any], cases: list[Case[Any]], force: bool
) -> Iterator[None]:
    """The folder is new, or is this same experiment's, and no other process is working in it."""
    folder = RunFolder(out)
    facts = facts | {"code": code_digest(), "jobs": [case.job.id for case in cases]}
    if not folder.manifest_file.exists() or folder.manifest().get("mode") != facts["mode"]:
        claim_folder(out)
    elif not force and not _is_same_command(folder, resolved, facts):
        raise InputError(
            f"{out} holds a {facts['mode']} with other options, files or functions; repeat them to resume it, or add "
            "--force (force=True in Python) to replace its tables and figures. Its finished jobs are kept either way"
        )
    with contextlib.ExitStack() as block:
        if not lock(out, os.O_RDONLY, fcntl.LOCK_EX | fcntl.LOCK_NB, block):
            raise InputError(f"another offramp is working in {out}")
        # First, so that however this ends, no old table lies under the new description.
        tables = (path for pattern in _TABLES[facts["mode"]] for path in out.glob(pattern))
        for path in (folder.summary_file, folder.page_file, *tables, folder.scenario_file):
            path.unlink(missing_ok=True)
        folder.describe(resolved, **facts)
        yield


def _is_same_command(folder: RunFolder, resolved: ResolvedScenario | None, facts: dict[str, Any]) -> bool:
    """Other code gives every job another id, and then the options have to tell."""
    before = folder.manifest()
    if before.get("code") == facts["code"]:
        return bool(before.get("jobs") == facts["jobs"])
    are_alike = all(before[key] == facts[key] for key in before.keys() & facts.keys() - {"code", "jobs"})
    return are_alike and (resolved is None or folder.holds(resolved))


def run_cases(
    cases: list[Case[Any]], out: Path, ray: str | None, workers: int | None, watch: Watch
) -> tuple[Store, list[dict[str, Any]]]:
    """The results, and the cases that have none."""
    store = Store(out)
    store.drop_unrepeatable(case.job for case in cases)
    jobs = store.missing(case.job for case in cases)
    with workers_on(ray, workers) as team, watch(jobs) as on_end:
        store.run(jobs, team, on_end)
    store.recheck(case.job for case in cases)
    failed = {case.job.id: case for case in cases if case.job.id in store.failures}
    return store, [
        {"point": case.point, "policy": case.policy, "seed": case.job.seed, "error": store.failures[job]}
        for job, case in failed.items()
    ]


def raise_failures(failures: list[dict[str, Any]], *, are_kept: bool = True) -> None:
    lines = (
        f"\n  {one['policy']}, seed {one['seed']}, {' '.join(map('='.join, one['point'].items()))}: {one['error']}"
        for one in failures[:_MOST_FAILURES_SHOWN]
    )
    rest = "The rest are kept, and a rerun retries these" if are_kept else "allow_failures=True returns the rest"
    if failures:
        raise RunError(f"{len(failures):,} of the jobs failed. {rest}:{''.join(lines)}")
