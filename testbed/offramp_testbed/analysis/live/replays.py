"""Simulates a live run's episodes again: as its twin, in the model, and under each baseline.

That takes far longer than saving the run, so it is done afterwards, in short steps between which it can be left.
"""

import contextlib
import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.defaults import MODEL, PROTOCOL
from offramp.episodes import World
from offramp.errors import InputError
from offramp.model import uncompiled
from offramp.policies import Policy
from offramp.policies.policy import PlainPolicy
from offramp.results import NEVER_ENDS, Outcome
from offramp.runs.folder import RunFolder
from offramp.runtime.watchdog import watching_decisions
from offramp_testbed.analysis.live.arms import EpisodeArms, LiveArms, Mask
from offramp_testbed.analysis.live.tally import Tally
from offramp_testbed.play.engines import play
from offramp_testbed.play.policies import reference_of
from offramp_testbed.play.protocol_engine import VirtualTestbed

BASELINES = ("greedy", "nearest", "mec", "random", "local")

_STEP_S = 0.25

Steps = Iterator[str]
"""Work that says, after each step, how far it has come."""


class Replay:
    """One episode in the protocol engine. It is played only as far as the tasks that are asked about need."""

    def __init__(self, world: World, number: int, policy: Callable[[], Policy], time_scale: float) -> None:
        self._new_testbed: Callable[[], VirtualTestbed] = lambda: VirtualTestbed(world, policy(), number, time_scale)
        self._testbed: VirtualTestbed | None = None
        self._until_s = 0.0

    def play(self, wanted: Mask) -> Iterator[int]:
        """Play until the marked tasks have finished, or never will. Each step yields how many tasks have."""
        testbed = self._testbed = self._testbed or self._new_testbed()
        settled = testbed.ledger.settled
        for task in itertools.compress(testbed.live.task_rows, wanted.tolist()):
            while task not in settled and not testbed.is_endless:
                self._until_s += _STEP_S
                testbed.play(self._until_s)
                yield len(settled)

    def outcome(self) -> Outcome:
        assert self._testbed
        return self._testbed.outcome()


@dataclass
class PlayedEpisode:
    """What the replays need of an episode that was played live. It is small, since many may be waiting.

    The `judged` tasks are the `ended`, the lost and the `overdue` ones. The last have been under way for `ages_s`.
    """

    world: World
    number: int
    arms: EpisodeArms
    ended: Mask
    judged: Mask
    overdue: Mask
    ages_s: NDArray[np.float64]
    twin_is_baseline: str | None = None


class Replays:
    """The queue of a run's simulations. The twin's rows go to `folder`.

    There is no twin without a `policy`, or once that has failed here.
    """

    def __init__(self, policy: Policy | None, arms: LiveArms, time_scale: float, folder: RunFolder) -> None:
        self._policy = policy
        self._arms = arms
        self._time_scale = time_scale
        self._folder = folder
        self.error: InputError | None = None
        self.twin = Tally()
        self.ideal = Tally()
        self.overdue_delay_s = 0.0  # What the twin had spent on the overdue tasks by the time that they had live.
        self.progress = ""
        self._baselines = {name: Tally() for name in dict.fromkeys([reference_of([arms.resolved]), *BASELINES])}
        # A user's policy may keep notes, so its episodes are played in order, and one at a time.
        self._twin_jobs = deque[Steps]()
        self._baseline_jobs = deque[tuple[str, Steps]]()

    @property
    def has_twin(self) -> bool:
        """Whether the twin has been played for every episode so far."""
        return bool(self._policy) and not self._twin_jobs

    @property
    def jobs_left(self) -> int:
        return len(self._twin_jobs) + len(self._baseline_jobs)

    def new_twin(self, world: World, number: int, arms: EpisodeArms) -> Replay:
        return Replay(world, number, lambda: self._fleet_policy(arms), self._time_scale)

    def add(self, episode: PlayedEpisode, twin: Replay) -> None:
        if self._policy:
            self._twin_jobs.append(self._count_twin(episode, twin))
        for name in self._baselines:
            self._baseline_jobs.append((name, self._count_baseline(episode, name)))

    def work(self, for_s: float) -> None:
        """Go on for about that long, with the twins first."""
        deadline_s = time.monotonic() + for_s
        if self._twin_jobs:
            self._play_twins(deadline_s)
        while self._baseline_jobs and self._advance(self._baseline_jobs[0][1], deadline_s):
            self._baseline_jobs.popleft()

    def finish(self) -> None:
        """Play all that is left."""
        self.work(math.inf)

    def peek(self, twin: Replay, wanted: Mask, for_s: float) -> Outcome | None:
        """Return the twin of the episode under way, if it can be brought up to the marked tasks in that time."""
        deadline_s = time.monotonic() + for_s
        self._play_twins(deadline_s)
        if self.has_twin:
            with self._playing_policy():
                if self._advance(map(str, twin.play(wanted)), deadline_s):
                    return twin.outcome()
        return None

    def baselines(self) -> dict[str, dict[str, Any]]:
        """Return the summary of each that has been played for every episode so far."""
        behind = {name for name, _ in self._baseline_jobs}
        return {name: tally.summary() for name, tally in self._baselines.items() if name not in behind}

    def twin_summary(self) -> dict[str, Any]:
        if not self.has_twin:
            return dict.fromkeys(("network_gap", "simulated", "ideal"))
        return {
            "network_gap": self.twin.gap_to(self.ideal),
            "simulated": self.twin.summary() | {"engine": PROTOCOL},
            "ideal": self.ideal.summary() | {"engine": MODEL},
        }

    def _advance(self, steps: Steps, deadline_s: float) -> bool:
        """Return whether they came to their end before the deadline."""
        while time.monotonic() < deadline_s:
            progress = next(steps, None)
            if progress is None:
                return True
            self.progress = progress
        return False

    def _play_twins(self, deadline_s: float) -> None:
        with self._playing_policy():
            while self._twin_jobs and self._advance(self._twin_jobs[0], deadline_s):
                self._twin_jobs.popleft()

    @contextlib.contextmanager
    def _playing_policy(self) -> Iterator[None]:
        """Give the twin up if the policy fails or hangs. What happened live stands all the same."""
        try:
            with watching_decisions(lambda: self._time_scale):
                yield
        except InputError as error:
            self.error = error
            self._policy = None
            self._twin_jobs.clear()

    def _fleet_policy(self, arms: EpisodeArms) -> Policy:
        assert self._policy
        return self._arms.policy(self._policy, arms)

    def _count_twin(self, episode: PlayedEpisode, replay: Replay) -> Steps:
        yield from _replay_steps(replay, episode, "the twin")
        twin = replay.outcome()
        if not twin.ended[episode.judged].all():
            raise InputError(f"in the twin, episode {episode.number} {NEVER_ENDS}")
        yield f"the model, episode {episode.number}"
        world = episode.world.without_network()
        with uncompiled.Job(world.most_subtasks):
            ideal = next(play(world, self._fleet_policy(episode.arms), [episode.number], MODEL))

        self._folder.append_twin(twin, episode.arms.names)
        self.twin.count(twin, episode.ended, episode.judged)
        self.ideal.count(ideal, episode.ended, episode.judged)
        self._arms.count_simulated(episode.arms, twin, ideal, episode.ended, episode.judged)
        self.overdue_delay_s += float(np.minimum(twin.delay_s[episode.overdue], episode.ages_s).sum())
        name = episode.arms.only_policy
        if name in self._baselines:
            self._baselines[name].count(twin, episode.ended, episode.judged)
            episode.twin_is_baseline = name

    def _count_baseline(self, episode: PlayedEpisode, name: str) -> Steps:
        if name == episode.twin_is_baseline or name not in self._baselines:
            return
        replay = Replay(episode.world, episode.number, lambda: PlainPolicy(name), self._time_scale)
        yield from _replay_steps(replay, episode, name)
        outcome = replay.outcome()
        if outcome.ended[episode.judged].all():
            self._baselines[name].count(outcome, episode.ended, episode.judged)
        else:
            del self._baselines[name]


def _replay_steps(replay: Replay, episode: PlayedEpisode, name: str) -> Steps:
    tasks = int(episode.judged.sum())
    yield f"{name}, episode {episode.number}"
    for finished in replay.play(episode.judged):
        yield f"{name}, episode {episode.number}: {min(finished, tasks):,} of {tasks:,} tasks"
