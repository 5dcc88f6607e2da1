"""Runs a sweep's or a reproduction's jobs in its folder, going on from those that are there."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from offramp.errors import InputError, RunError
from offramp.files import claim_folder
from offramp.runs.folder import RunFolder
from offramp.runs.locks import lock
from offramp.scenario import ResolvedScenario
from offramp_testbed.play.sweeps.executors import open_executor
from offramp_testbed.play.sweeps.grid import Case
from offramp_testbed.play.sweeps.jobs import Job
from offramp_testbed.play.sweeps.provenance import code_digest
from offramp_testbed.play.sweeps.store import Store

_MOST_FAILURES_SHOWN = 10

JobProgress = Callable[[list[Job]], contextlib.AbstractContextManager[Callable[[Job], object]]]
"""Takes the jobs that are about to run. Its context gives the function to call as each ends."""


def no_progress(_: list[Job]) -> contextlib.AbstractContextManager[Callable[[Job], object]]:
    return contextlib.nullcontext(lambda job: None)


@contextlib.contextmanager
def claimed(
    out: Path,
    resolved: ResolvedScenario | None,
    facts: dict[str, Any],
    cases: list[Case[Any]],
    *,
    outputs: Iterable[str],
    force: bool,
) -> Iterator[None]:
    """Lock the folder, remove its old `outputs`, which are glob patterns, and write `facts` to its run.json.

    Raise InputError unless the folder is new or this same experiment's, and no other process is working in it.
    """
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
        tables = (path for pattern in outputs for path in out.glob(pattern))
        for path in (folder.summary_file, folder.page_file, *tables, folder.scenario_file):
            path.unlink(missing_ok=True)
        folder.describe(resolved, **facts)
        yield


def _is_same_command(folder: RunFolder, resolved: ResolvedScenario | None, facts: dict[str, Any]) -> bool:
    """Return whether the folder is this experiment's. Other code gives other job ids, so then the options must tell."""
    before = folder.manifest()
    if before.get("code") == facts["code"]:
        return bool(before.get("jobs") == facts["jobs"])
    are_alike = all(before[key] == facts[key] for key in before.keys() & facts.keys() - {"code", "jobs"})
    return are_alike and (resolved is None or folder.holds(resolved))


def run_cases(
    cases: list[Case[Any]], out: Path, ray: str | None, workers: int | None, progress: JobProgress
) -> tuple[Store, list[dict[str, Any]]]:
    """Run the jobs that have no result yet. Return the store, and a record of each case that failed."""
    store = Store(out)
    store.drop_unrepeatable(case.job for case in cases)
    jobs = store.missing(case.job for case in cases)
    with open_executor(ray, workers) as executor, progress(jobs) as on_end:
        store.run(jobs, executor, on_end)
    store.recheck(case.job for case in cases)
    failed = {case.job.id: case for case in cases if case.job.id in store.failures}
    return store, [
        {"point": case.point, "policy": case.policy, "seed": case.job.seed, "error": store.failures[job]}
        for job, case in failed.items()
    ]


def raise_failures(failures: list[dict[str, Any]], *, are_kept: bool = True) -> None:
    """Raise RunError if any job failed. `are_kept` says whether the others' results are in a folder."""
    if not failures:
        return
    rest = "The rest are kept, and a rerun retries these" if are_kept else "allow_failures=True returns the rest"
    lines = [f"{len(failures):,} of the jobs failed. {rest}:"]
    for failure in failures[:_MOST_FAILURES_SHOWN]:
        point = " ".join(f"{key}={value}" for key, value in failure["point"].items())
        lines.append(f"  {failure['policy']}, seed {failure['seed']}, {point}: {failure['error']}")
    raise RunError("\n".join(lines))
