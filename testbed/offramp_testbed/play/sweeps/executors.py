"""Where jobs run: on this machine's cores, or on a Ray cluster."""

import contextlib
import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol
from urllib.parse import urlsplit

from offramp.errors import InputError, RunError, install_command
from offramp_testbed.play.pool import Worker, available_cores, unspooled
from offramp_testbed.play.sweeps.jobs import Job, Models, NamedPolicy, PlayJob, attempt
from offramp_testbed.play.sweeps.provenance import source_digest

_MOST_ON_RAY = 500
_CONNECT_TIMEOUT_S = 5.0


class Workers(Protocol):
    @property
    def at_once(self) -> int: ...

    def submit(self, job: Job, models: Models) -> Future[Any]: ...


def _attempts(job: Job, models: Models, source: str) -> Iterator[Any]:
    yield attempt(job, models, source)


def _result(worker: Worker, job: Job, models: Models) -> Any:
    try:
        worker.assign(_attempts)
        worker.ask(job, models, source_digest())
        (result,) = unspooled(worker.answer())
    except OSError:
        worker.close()
        raise
    return result


class _Local:
    """A thread waits for each worker. One that is killed fails its own job alone."""

    def __init__(self, count: int) -> None:
        self.at_once = count
        self._threads = ThreadPoolExecutor(count)
        self._last_jobs: dict[Worker, Future[Any]] = {}

    def submit(self, job: Job, models: Models) -> Future[Any]:
        idle = (worker for worker, last in self._last_jobs.items() if last.done() and not worker.has_ended)
        worker = next(idle, None) or Worker()
        self._last_jobs[worker] = Future()  # After Ctrl-C in the next line, `close` must end it, or wait out its job.
        self._last_jobs[worker] = self._threads.submit(_result, worker, job, models)
        return self._last_jobs[worker]

    def close(self) -> None:
        for worker in self._last_jobs:
            worker.close()
        self._threads.shutdown()


class _Ray:
    at_once = _MOST_ON_RAY

    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray  # noqa: PLC0415
        except ModuleNotFoundError:
            raise InputError(f"--ray needs Ray; run `{install_command('ray')}`") from None
        try:
            if address != "auto":  # Ray itself would keep trying for many minutes.
                where = urlsplit(address if "://" in address else f"//{address}")
                if not (where.hostname and where.port):
                    raise ValueError("write it as HOST:PORT, ray://HOST:PORT or auto")
                socket.create_connection((where.hostname, where.port), _CONNECT_TIMEOUT_S).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except ValueError as error:
            raise InputError(f"--ray {address}: {error}") from None
        except ray.exceptions.AuthenticationError:
            raise InputError(f"--ray {address} wants its token; set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN") from None
        except (OSError, RuntimeError) as error:
            raise RunError(f"no Ray cluster answers at {address}: {error}") from None
        self._attempt = ray.remote(num_cpus=1)(attempt)
        self.close = ray.shutdown

    def submit(self, job: Job, models: Models) -> Future[Any]:
        future: Future[Any] = self._attempt.remote(job, models, source_digest()).future()
        return future


class _WithThisProcess:
    """A function of the caller's, such as a notebook's, can be imported nowhere else, so its jobs run here."""

    def __init__(self, others: Workers) -> None:
        self._others = others
        self.at_once = others.at_once

    def submit(self, job: Job, models: Models) -> Future[Any]:
        if isinstance(job, PlayJob) and isinstance(job.policy, NamedPolicy) and job.policy.function is not None:
            future = Future[Any]()
            future.set_result(attempt(job, models, source_digest()))
            return future
        return self._others.submit(job, models)


@contextlib.contextmanager
def workers_on(ray_address: str | None, count: int | None) -> Iterator[Workers]:
    with contextlib.closing(_Ray(ray_address) if ray_address else _Local(count or available_cores())) as workers:
        yield _WithThisProcess(workers)
