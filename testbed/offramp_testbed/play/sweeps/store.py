"""Runs jobs, and keeps each one's result in the folder as it finishes, so that a sweep can be resumed."""

import functools
import json
import shutil
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

from offramp.errors import RuleError
from offramp.files import file_digest, write_json
from offramp.policies.fleet import read_models, write_models
from offramp_testbed.play.sweeps.executors import Executor
from offramp_testbed.play.sweeps.jobs import Job, Keys, Models, NamedPolicy, PlayJob, TrainJob, rules_of


class Store:
    """The results in a folder's jobs/ and actors/. `failures` has the cause for each job that failed, by its id."""

    def __init__(self, folder: Path) -> None:
        self._results = folder / "jobs"
        self._actors = folder / "actors"
        self.failures: dict[str, str] = {}
        self._digest_of = functools.cache(lambda path: file_digest(Path(path)) if Path(path).is_file() else None)

    def result(self, job: Job) -> Keys | None:
        """Return the job's result, or None if there is none, or a file that its policy read has changed meanwhile."""
        result = self._stored(job)
        return None if result is None or self._changed_files(result) else result

    def _stored(self, job: Job) -> Keys | None:
        try:
            result: Keys = json.loads(self._result_file(job).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return result

    def _changed_files(self, result: Keys) -> list[str]:
        return [path for path, digest in result.get("files_read", {}).items() if self._digest_of(path) != digest]

    def recheck(self, wanted: Iterable[Job]) -> None:
        """Fail the jobs whose policy's files have changed meanwhile, so that no table mixes the old and the new."""
        self._digest_of.cache_clear()
        for job in wanted:
            for path in self._changed_files(self._stored(job) or {}):
                self.failures.setdefault(job.id, f"{path}, which its policy read, changed while the sweep ran")

    def actor_file(self, job: TrainJob) -> Path:
        return self._actors / f"{job.id}.onnx"

    def _result_file(self, job: Job) -> Path:
        return self._results / f"{job.id}.json"

    def drop_unrepeatable(self, wanted: Iterable[Job]) -> None:
        """Remove the earlier results of users' Python policies and rules, since nothing tells whether they hold."""
        for job in wanted:
            if isinstance(job, PlayJob) and isinstance(job.policy, NamedPolicy) and job.policy.runs_user_code:
                self._result_file(job).unlink(missing_ok=True)
            elif rules_of(job):
                for one in filter(None, (job, _training_of(job))):
                    self._result_file(one).unlink(missing_ok=True)

    def missing(self, wanted: Iterable[Job]) -> list[Job]:
        """Return the jobs that have yet to run, each once. Trainings come first, since they take longest."""
        unique = {job.id: job for job in wanted}.values()
        trainings = {job.id: job for job in map(_training_of, unique) if job}.values()
        return [
            *(job for job in trainings if self.result(job) is None or not self.actor_file(job).exists()),
            *(job for job in unique if self.result(job) is None),
        ]

    def run(self, jobs: list[Job], executor: Executor, on_end: Callable[[Job], object]) -> None:
        """Run the jobs, each after the training that it needs, and save their results."""
        ids = {job.id for job in jobs}
        ready = deque[Job]()
        waiting = defaultdict[str, list[Job]](list)  # By their training's id.
        for job in jobs:
            training = _training_of(job)
            if training and training.id in ids:
                waiting[training.id].append(job)
            else:
                ready.append(job)

        running: dict[Future[Any], Job] = {}
        while ready or running:
            while ready and len(running) < executor.max_jobs:
                job = ready.popleft()
                training = _training_of(job)
                if training and training.id in self.failures:
                    self.failures[job.id] = f"its training failed: {self.failures[training.id]}"
                    on_end(job)
                else:
                    models = read_models(self.actor_file(training)) if training else {}
                    running[executor.submit(job, models)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                error = future.exception()
                self._save(job, f"its process died ({type(error).__name__})" if error else future.result())
                ready += waiting.pop(job.id, [])
                on_end(job)

    def _save(self, job: Job, outcome: tuple[Keys, Models] | str | RuleError) -> None:
        if isinstance(outcome, RuleError):
            raise outcome
        if isinstance(outcome, str):
            self.failures[job.id] = outcome
            return
        result, models = outcome
        if isinstance(job, TrainJob):
            self._actors.mkdir(exist_ok=True)
            shutil.rmtree(self.actor_file(job), ignore_errors=True)  # A folder of actors that was half written.
            write_models(models, self.actor_file(job))
        self._results.mkdir(exist_ok=True)
        write_json(self._result_file(job), result)


def _training_of(job: Job) -> TrainJob | None:
    return job.policy if isinstance(job, PlayJob) and isinstance(job.policy, TrainJob) else None
