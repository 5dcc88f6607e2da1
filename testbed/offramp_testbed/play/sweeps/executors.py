"""Where a sweep's jobs run: on this machine's cores, or on a Ray cluster."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, Protocol
from urllib.parse import urlsplit

from offramp.cores import available_cores
from offramp.errors import InputError, RunError, install_command
from offramp_testbed.play.pool import WorkerPool
from offramp_testbed.play.sweeps.jobs import Job, Models, NamedPolicy, PlayJob, rules_of, run_job
from offramp_testbed.play.sweeps.provenance import source_digest

_MOST_ON_RAY = 500
_CONNECT_TIMEOUT_S = 5.0


class Executor(Protocol):
    @property
    def max_jobs(self) -> int:
        """The most jobs that may be under way at once."""

    def submit(self, job: Job, models: Models) -> Future[Any]:
        """Start `run_job`. The future has an exception only if the job's process died."""


@contextlib.contextmanager
def open_executor(ray_address: str | None, workers: int | None) -> Iterator[Executor]:
    """Give an executor on that Ray cluster, or else on so many local cores. Its jobs end with the block."""
    executor = _RayExecutor(ray_address) if ray_address else _LocalExecutor(workers or available_cores())
    with contextlib.closing(executor):
        yield _FunctionsInProcess(executor)


class _LocalExecutor:
    """Gives each job an idle worker, so that one which dies fails that job alone."""

    def __init__(self, workers: int) -> None:
        self.max_jobs = workers
        self._pool = WorkerPool()

    def submit(self, job: Job, models: Models) -> Future[Any]:
        while True:
            if self._pool.shortest_queue() > 0:
                self._pool.add_worker()
            with contextlib.suppress(BrokenExecutor):  # It died while it was idle.
                return self._pool.submit(run_job, job, models, source_digest())

    def close(self) -> None:
        self._pool.close()


class _RayExecutor:
    max_jobs = _MOST_ON_RAY

    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray  # noqa: PLC0415
        except ModuleNotFoundError:
            raise InputError(f"--ray needs Ray; run `{install_command('ray')}`") from None
        try:
            if address != "auto":
                _check_reachable(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except ValueError as error:
            raise InputError(f"--ray {address}: {error}") from None
        except ray.exceptions.AuthenticationError:
            raise InputError(f"--ray {address} wants its token; set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN") from None
        except (OSError, RuntimeError) as error:
            raise RunError(f"no Ray cluster answers at {address}: {error}") from None
        self._run_job = ray.remote(num_cpus=1)(run_job)
        self.close = ray.shutdown

    def submit(self, job: Job, models: Models) -> Future[Any]:
        future: Future[Any] = self._run_job.remote(job, models, source_digest()).future()
        return future


def _check_reachable(address: str) -> None:
    """Raise at once if nothing listens there. Ray itself would keep trying for many minutes."""
    where = urlsplit(address if "://" in address else f"//{address}")
    if not (where.hostname and where.port):
        raise ValueError("write it as HOST:PORT, ray://HOST:PORT or auto")
    socket.create_connection((where.hostname, where.port), _CONNECT_TIMEOUT_S).close()


class _FunctionsInProcess:
    """Runs the jobs of the caller's own functions here, since no other process can import a notebook's."""

    def __init__(self, others: Executor) -> None:
        self._others = others
        self.max_jobs = others.max_jobs

    def submit(self, job: Job, models: Models) -> Future[Any]:
        policy = job.policy if isinstance(job, PlayJob) else None
        rules = rules_of(job)
        if (isinstance(policy, NamedPolicy) and policy.function is not None) or (rules and rules.is_bare):
            future = Future[Any]()
            future.set_result(run_job(job, models, source_digest()))
            return future
        return self._others.submit(job, models)
