"""Shares a long run's episodes among cores, and gives what came of them in their order.

This process plays too, and needs no helper: it plays a block itself if that is late or has failed. So a run raises the
same errors on any number of cores, and one that is too short to repay a helper's start has none.
"""

import contextlib
import math
import os
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, BinaryIO, Protocol

from offramp.errors import InputError
from offramp.sources import edited_files
from offramp_testbed.play.pool import Worker, available_cores, spooled, unspooled

MOST_CORES_BY_DEFAULT = 8
"""Each takes memory, and a container may see far more cores than it is allowed."""
WORK_A_HELPER_S = 5.0
"""A helper takes about a second to start."""
LEAST_PATIENCE_S = 0.05
_BLOCKS_A_HELPER = 3
_BLOCKS_AHEAD = 24
_BYTES_AHEAD = 200_000_000


class Job(Protocol):
    """It plays blocks of at most `block_size` episodes, guessed to take `episode_s` each. It must survive pickling."""

    block_size: int
    episode_s: float
    keeps_notes: bool

    def __call__(self, numbers: range, /) -> Iterator[Any]: ...


@dataclass
class _Block:
    """One that nobody else `is_playing`, and that has no `result`, is played here when its turn comes."""

    numbers: range
    is_playing: bool = False
    result: BinaryIO | None = None
    size_bytes: int = 0

    def keep(self, result: BinaryIO) -> None:
        self.result = result
        self.size_bytes = os.fstat(result.fileno()).st_size


def check_workers(workers: int | None) -> None:
    if workers is not None and (isinstance(workers, bool) or not hasattr(workers, "__index__") or workers < 1):
        raise InputError(f"`workers` must be a whole number, and at least 1; got {workers!r:.80}")


class Team:
    """Of at most `workers` processes, with this one. Its helpers serve one job after another until it is closed."""

    def __init__(self, workers: int | None) -> None:
        check_workers(workers)
        self._vacancies = (workers or min(available_cores(), MOST_CORES_BY_DEFAULT)) - 1
        self._asked: dict[Worker, deque[_Block]] = {}
        self._jobs: dict[Worker, Job] = {}
        self._waiting = deque[_Block]()

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, *_: object) -> None:
        for helper in list(self._asked):
            self._dismiss(helper)
        for result in filter(None, (block.result for block in self._waiting)):
            result.close()

    def play(self, job: Job, episodes: int) -> Iterator[Any]:
        """What `job(range(episodes))` would give."""
        self._job = job
        self._unplayed = range(episodes)
        self._pace = _Pace(job.episode_s)
        self._smallest_block = math.ceil(job.block_size / 2)  # A network is slower on a small batch.
        while self._waiting or self._unplayed:
            if not job.keeps_notes:
                self._hire()
                self._collect(0.0)
                self._hand_out()
            if not self._waiting:
                yield from self._play_here(self._next_block())
            elif not self._waiting[0].is_playing:
                block = self._waiting.popleft()
                yield from unspooled(block.result) if block.result else self._play_here(block.numbers)
            elif self._unplayed and self._has_room():
                block = _Block(self._next_block())
                self._waiting.append(block)
                with contextlib.suppress(Exception):  # It is raised again in its turn.
                    block.keep(spooled(self._play_here(block.numbers)))
            elif not self._collect(max(self._pace.last_block_s, LEAST_PATIENCE_S)):
                self._waiting[0].is_playing = False

    def _play_here(self, numbers: range) -> Iterator[Any]:
        with self._pace.timing(len(numbers)):
            yield from self._job(numbers)

    def _block_size(self) -> int:
        """Blocks shrink towards the end, so that all processes finish together."""
        share = math.ceil(len(self._unplayed) / (_BLOCKS_A_HELPER * (len(self._asked) + 1)))
        is_shared = self._asked and not self._job.keeps_notes
        return min(self._job.block_size, max(share, self._smallest_block)) if is_shared else self._job.block_size

    def _next_block(self) -> range:
        size = self._block_size()
        numbers = self._unplayed[:size]
        self._unplayed = self._unplayed[size:]
        return numbers

    def _has_room(self) -> bool:
        most = _BLOCKS_AHEAD + _BLOCKS_A_HELPER * len(self._asked)
        return len(self._waiting) < most and sum(block.size_bytes for block in self._waiting) < _BYTES_AHEAD

    def _hire(self) -> None:
        left = len(self._unplayed)
        wanted = min(left * self._pace.episode_s / WORK_A_HELPER_S, (left - 1) // self._smallest_block)
        while self._vacancies and len(self._asked) + 1 <= wanted:
            if edited_files():  # A new process would play other code than this one.
                self._vacancies = 0
                return
            self._vacancies -= 1
            with contextlib.suppress(OSError):
                self._asked[Worker(is_silent=True)] = deque()

    def _hand_out(self) -> None:
        for queued in range(_BLOCKS_A_HELPER):
            for helper, asked in list(self._asked.items()):
                # Near the end, a block that waits in a queue would be better played by another.
                is_enough_left = len(self._unplayed) > self._block_size() * (1 + queued * (len(self._asked) + 1))
                if len(asked) == queued and is_enough_left and self._has_room():
                    self._ask(helper, _Block(self._next_block(), is_playing=True))

    def _ask(self, helper: Worker, block: _Block) -> None:
        self._waiting.append(block)
        self._asked[helper].append(block)
        try:
            if self._jobs.get(helper) is not self._job:
                helper.assign(self._job)
                self._jobs[helper] = self._job
            helper.ask(block.numbers)
        except Exception:  # It has ended, the disk is full, or the job has a part that cannot be pickled.
            self._dismiss(helper)

    def _collect(self, timeout_s: float) -> bool:
        """Take the answers that have come, and return whether any had."""
        helpers: dict[Any, Worker] = {helper.channel: helper for helper in self._asked}
        if not (helpers and (ready := wait(list(helpers), timeout_s))):
            return False
        for helper in map(helpers.__getitem__, ready):
            try:
                result = helper.answer()
            except OSError:
                self._dismiss(helper)
                continue
            block = self._asked[helper].popleft()
            block.keep(result) if block.is_playing else result.close()
            block.is_playing = False
        self._collect(0.0)
        return True

    def _dismiss(self, helper: Worker) -> None:
        helper.close()
        for block in self._asked.pop(helper):
            block.is_playing = False


class _Pace:
    """An episode's CPU time: a guess, until a second block has been played. The first also loads compiled code."""

    def __init__(self, guess_s: float) -> None:
        self.episode_s = guess_s
        self.last_block_s = 0.0
        self._episodes = 0
        self._busy_s = 0.0

    @contextlib.contextmanager
    def timing(self, episodes: int) -> Iterator[None]:
        began_s = time.monotonic()
        busy_s = time.thread_time()
        yield
        if self.last_block_s:
            self._episodes = self._episodes + episodes
            self._busy_s = self._busy_s + time.thread_time() - busy_s
            self.episode_s = self._busy_s / self._episodes
        self.last_block_s = time.monotonic() - began_s
