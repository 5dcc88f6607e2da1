"""Shares a long run's episodes among cores, in blocks, and gives their results in the episodes' order.

This process plays too, and depends on no worker: it plays a block itself if that is late or has failed. So a run raises
the same errors on any number of cores, and one that is too short to repay a worker's start has none.
"""

import contextlib
import functools
import math
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from offramp.cores import available_cores
from offramp.sources import edited_files
from offramp_testbed.play.pool import WorkerPool, check_workers
from offramp_testbed.play.spool import SpoolFolder, read_items, write_items

MOST_CORES_BY_DEFAULT = 8
"""Each takes memory, and a container may see far more cores than it is allowed."""
WORK_PER_WORKER_S = 5.0
"""A worker is started for each such amount of work that is left. Its start takes about a second."""
SHORTEST_TIMEOUT_S = 0.05

_BLOCKS_PER_WORKER = 3
_MOST_BLOCKS_AHEAD = 24
_MOST_BYTES_AHEAD = 200_000_000


class BlockJob(Protocol):
    """Plays any range of episodes. It must survive pickling, unless it `is_stateful`."""

    block_size: int
    """The most episodes to play at once."""
    episode_s: float
    """A guess at one episode's CPU time."""
    is_stateful: bool
    """Whether it remembers earlier episodes, so that all must be played in this process and in order."""

    def __call__(self, numbers: range, /) -> Iterator[Any]: ...


@dataclass
class _Block:
    """Episodes that are played ahead of their results' use. `call` writes those to `file`, and gives its size."""

    numbers: range
    file: Path
    call: Future[int]

    @property
    def has_succeeded(self) -> bool:
        return self.call.done() and self.call.exception() is None

    @property
    def size_bytes(self) -> int:
        return self.call.result() if self.has_succeeded else 0


class EpisodeScheduler:
    """Plays jobs on at most `workers` processes, counting this one. Use it in a `with` block, which ends the others."""

    def __init__(self, workers: int | None) -> None:
        check_workers(workers)
        processes = workers or min(available_cores(), MOST_CORES_BY_DEFAULT)
        self._workers_left = processes - 1
        self._pool = WorkerPool(silent=True)
        self._spool: SpoolFolder | None = None
        self._ahead = deque[_Block]()

    def __enter__(self) -> "EpisodeScheduler":
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        if self._spool:
            self._spool.close()

    def play(self, job: BlockJob, episodes: int) -> Iterator[Any]:
        """Yield what `job(range(episodes))` would."""
        self._job = job
        self._job_file: Path | None = None
        self._unplayed = range(episodes)
        self._timer = _EpisodeTimer(job.episode_s)
        self._smallest_block = math.ceil(job.block_size / 2)  # A network is slower on a small batch.
        while self._ahead or self._unplayed:
            if not job.is_stateful:
                self._start_workers()
                self._submit_blocks()
            if not self._ahead:
                yield from self._play_here(self._take_episodes())
            elif self._ahead[0].call.done():
                yield from self._results(self._ahead.popleft())
            elif self._unplayed and self._may_play_ahead():
                self._play_ahead_here()
            elif not self._wait_for_any_block():
                yield from self._play_here(self._ahead.popleft().numbers)

    def _results(self, block: _Block) -> Iterator[Any]:
        """Yield a block's results. One that failed is played again, so that its error is raised in order."""
        if block.has_succeeded:
            yield from read_items(block.file)
        else:
            yield from self._play_here(block.numbers)
        block.file.unlink(missing_ok=True)

    def _play_here(self, numbers: range) -> Iterator[Any]:
        with self._timer.timing(len(numbers)):
            yield from self._job(numbers)

    def _play_ahead_here(self) -> None:
        block = _Block(self._take_episodes(), self._new_file(), Future())
        self._ahead.append(block)
        try:
            block.call.set_result(write_items(block.file, self._play_here(block.numbers)))
        except Exception as error:
            block.call.set_exception(error)

    def _wait_for_any_block(self) -> bool:
        """Wait about as long as a block takes here, and return whether a worker has ended one."""
        first = self._ahead[0].call
        running = [block.call for block in self._ahead if not block.call.done()]
        timeout_s = max(self._timer.last_block_s, SHORTEST_TIMEOUT_S)
        return bool(wait({first, *running}, timeout_s, FIRST_COMPLETED).done)

    def _block_size(self) -> int:
        """Return the next block's size. Blocks shrink towards the end, so that all processes finish together."""
        if self._job.is_stateful or not self._pool.size:
            return self._job.block_size
        even_share = math.ceil(len(self._unplayed) / (_BLOCKS_PER_WORKER * (self._pool.size + 1)))
        return min(self._job.block_size, max(even_share, self._smallest_block))

    def _take_episodes(self) -> range:
        numbers = self._unplayed[: self._block_size()]
        self._unplayed = self._unplayed[len(numbers) :]
        return numbers

    def _may_play_ahead(self) -> bool:
        most_blocks = _MOST_BLOCKS_AHEAD + _BLOCKS_PER_WORKER * self._pool.size
        return len(self._ahead) < most_blocks and sum(block.size_bytes for block in self._ahead) < _MOST_BYTES_AHEAD

    def _start_workers(self) -> None:
        episodes = len(self._unplayed)
        worth_starting = episodes * self._timer.episode_s / WORK_PER_WORKER_S
        kept_busy = (episodes - 1) // self._smallest_block
        while self._workers_left and self._pool.size + 1 <= min(worth_starting, kept_busy):
            if edited_files():  # A new process would play other code than this one.
                self._workers_left = 0
                return
            self._workers_left -= 1
            with contextlib.suppress(OSError, NotImplementedError):  # The system may have no semaphores.
                self._pool.add_worker()

    def _submit_blocks(self) -> None:
        while self._worker_needs_block():
            try:
                job_file = self._saved_job()
            except Exception:  # The disk is full, or the job has a part that cannot be pickled.
                self._pool.close()
                return
            numbers = self._take_episodes()
            file = self._new_file()
            try:
                call = self._pool.submit(_play_in_worker, job_file, numbers, file)
            except BrokenExecutor as error:
                call = Future()
                call.set_exception(error)
            self._ahead.append(_Block(numbers, file, call))

    def _worker_needs_block(self) -> bool:
        queued = self._pool.shortest_queue()
        if queued >= _BLOCKS_PER_WORKER or not self._may_play_ahead():
            return False
        # Near the end, a block that waits in a queue would be better played by another process.
        blocks_meanwhile = 1 + queued * (self._pool.size + 1)
        return len(self._unplayed) > blocks_meanwhile * self._block_size()

    def _saved_job(self) -> Path:
        """Return a file with the job, which may hold a large trace. Each worker reads it once."""
        if self._job_file is None:
            file = self._new_file()
            write_items(file, [self._job])
            self._job_file = file
        return self._job_file

    def _new_file(self) -> Path:
        self._spool = self._spool or SpoolFolder()
        return self._spool.new_file()


@functools.lru_cache(maxsize=1)
def _load_job(job_file: Path) -> BlockJob:
    job: BlockJob = next(read_items(job_file))
    return job


def _play_in_worker(job_file: Path, numbers: range, result_file: Path) -> int:
    return write_items(result_file, _load_job(job_file)(numbers))


class _EpisodeTimer:
    """Measures an episode's CPU time. That is a guess until the second block, since the first loads compiled code."""

    def __init__(self, guess_s: float) -> None:
        self.episode_s = guess_s
        self.last_block_s = 0.0
        self._episodes = 0
        self._cpu_s = 0.0

    @contextlib.contextmanager
    def timing(self, episodes: int) -> Iterator[None]:
        began_s = time.monotonic()
        began_cpu_s = time.thread_time()
        yield
        if self.last_block_s:
            self._episodes += episodes
            self._cpu_s += time.thread_time() - began_cpu_s
            self.episode_s = self._cpu_s / self._episodes
        self.last_block_s = time.monotonic() - began_s
