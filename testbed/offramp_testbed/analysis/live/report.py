"""Turns a live run's journal into its rows and its summary, beside the simulated twin."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.episodes import World
from offramp.errors import InputError
from offramp.files import write_json
from offramp.policies import Policy
from offramp.policies.mix import facts_of, layers_in
from offramp.protocol.briefing import SHARD_KINDS
from offramp.rules import Rules, facts_of_rules
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.runtime.registry import ShardRegistry
from offramp.summary.percentiles import Latencies
from offramp.wire.v1.base_station_pb2 import EpisodeStart, JoinRequest, JournalEntry, TaskRecord
from offramp_bs.health import SNAPSHOTS
from offramp_testbed.analysis.live.arms import EpisodeArms, LiveArms
from offramp_testbed.analysis.live.episode_log import EpisodeLog
from offramp_testbed.analysis.live.keeping_up import clock_summary
from offramp_testbed.analysis.live.outages import SnapshotOutages
from offramp_testbed.analysis.live.replays import PlayedEpisode, Replay, Replays
from offramp_testbed.analysis.live.tally import Tally
from offramp_testbed.play.live_episode import LiveEpisode
from offramp_testbed.play.stopped_world import StoppedWorld
from offramp_testbed.signals import caught_signals

DONE = "done"
PENDING = "pending"
SKIPPED = "skipped"

_PAGE_WAITS_S = 5.0


class Report:
    """Reads a run's journal, and writes its results to `target`, which by default is its own folder.

    An episode's own results are saved as soon as it has ended. The simulations beside them follow, by `replay`. Without
    a policy, or once that has failed there, the run has no twin.
    """

    def __init__(
        self, folder: RunFolder, policy: Policy | None, target: RunFolder | None = None, rules: Rules | None = None
    ) -> None:
        self.folder = folder
        self._target = target or folder
        self._policy = policy
        self.manifest = folder.manifest()
        self._time_scale: float = self.manifest["time_scale"]
        folder.check_rules(rules)
        resolved = folder.resolved().with_rules(rules)
        self._world = World(resolved, self.manifest["seed"])
        self.arms = LiveArms(folder, resolved, policy.layers if policy else layers_in(self.manifest))
        self.replays = Replays(policy, self.arms, self._time_scale, self._target)
        self.outages = SnapshotOutages()
        self.journal = Journal(folder.journal_file, JournalEntry)
        self.episode_log: EpisodeLog | None = None
        self.origin_s = 0.0
        self.was_skipped = False
        self._playing: tuple[LiveEpisode, EpisodeArms] | None = None
        self._twin: Replay  # Of the latest episode.
        self._live = Tally()
        self._counts = dict.fromkeys(("episodes", "released", "lost", "unfinished", "restarts"), 0)
        self._work = dict.fromkeys(("payload_bytes", "outputs_checked", "outputs_wrong"), 0)
        self._tasks_failed = 0
        self._first_task_failure: str | None = None
        self._overrun_s = 0.0
        self._overdue_delay_s = 0.0
        self._latencies = Latencies()
        self._shards = ShardRegistry(SHARD_KINDS)
        self._last_end_unix_s = 0.0

    @property
    def episodes(self) -> int:
        return self._counts["episodes"]

    @property
    def is_complete(self) -> bool:
        return bool(self.episodes == self.manifest["episodes"])

    @property
    def fallbacks(self) -> int:
        return int(self._live.refusal_counts.summary()["fallbacks"])

    def catch_up(self) -> None:
        """Take in the journal's new entries."""
        for entry in self.journal.new_entries():
            match entry.WhichOneof("entry"):
                case "joined":
                    self._note_join(entry.joined)
                case "started":
                    self._begin_episode(entry.started)
                case "task":
                    self._enter(entry.task)
                case "rollout":
                    self.arms.rollouts.append(entry.rollout)
                case "restarted":
                    self._counts["restarts"] += 1
                case "health" if entry.health.service == SNAPSHOTS:
                    self.outages.take(entry.health, self._unix_s(entry.health.at_s))
                case "ended":
                    self._last_end_unix_s = self._unix_s(entry.ended.at_s)
                    self._end_episode(math.inf)
            if self.episode_log:
                self.episode_log.add_entry(entry)

    def replay(self, for_s: float) -> None:
        """Go on with the simulations for about that long, and save what they have come to."""
        jobs_left = self.replays.jobs_left
        self.replays.work(for_s)
        if self.replays.jobs_left < jobs_left:
            self._save()

    def conclude(
        self,
        unix_s: float | None,
        when_saved: Callable[[], None] = lambda: None,
        finish_replays: Callable[[Replays], None] = Replays.finish,
    ) -> None:
        """Save all that is on record, and then finish the simulations, unless a signal says to skip them.

        An episode that was cut short counts as stopped at that time, or else at its last record. A caller that shows
        progress passes its own `finish_replays`.
        """
        with caught_signals() as signals:
            self.catch_up()
            if self._playing:
                last_s = self._playing[0].last_finish_s
                at_s = last_s if unix_s is None else (unix_s - self.origin_s) / self._time_scale
                self._last_end_unix_s = self._unix_s(at_s)
                self._end_episode(at_s)
            if not self.episodes:
                return
            self.outages.note_end(self._last_end_unix_s)
            self._save()
            when_saved()
        if not signals:
            with contextlib.suppress(KeyboardInterrupt):
                finish_replays(self.replays)
        with caught_signals():
            self.was_skipped = bool(self.replays.jobs_left)
            self._save()

    def _unix_s(self, at_s: float) -> float:
        return self.origin_s + at_s * self._time_scale

    def _note_join(self, shard: JoinRequest) -> None:
        if shard.kind == "rv" and self._policy and shard.policy_fingerprint != self._policy.fingerprint:
            raise InputError(f"the vehicles run policy `{shard.policy}`; give the same --policy, --share and --others")
        self._counts["restarts"] += self._shards.admit(shard)

    def _begin_episode(self, start: EpisodeStart) -> None:
        live = LiveEpisode(self._world, start.episode)
        arms = self.arms.begin_episode(start.episode)
        self._playing = live, arms
        self._twin = self.replays.new_twin(live.world, live.number, arms)
        self.episode_log = EpisodeLog(live, self._twin_figures, arms.names)
        self.origin_s = start.origin_s

    def _twin_figures(self) -> NDArray[np.float64] | None:
        """Return the twin's figures for the page. Users' tasks are not all known until their episode has ended."""
        assert self.episode_log
        live = self.episode_log.live
        if self._playing and live.has_submissions:
            return None
        twin = self.replays.peek(self._twin, live.outcome().ended, _PAGE_WAITS_S)
        return twin.figures() if twin else None

    def _enter(self, record: TaskRecord) -> None:
        self._live.refusal_counts.add(record)
        self._work["payload_bytes"] += record.payload_bytes
        self._work["outputs_checked"] += record.output != TaskRecord.OUTPUT_UNSPECIFIED
        self._work["outputs_wrong"] += record.output == TaskRecord.OUTPUT_WRONG
        self._overrun_s += record.overrun_s
        if record.HasField("failure"):
            self._tasks_failed += 1
            self._first_task_failure = self._first_task_failure or f"{record.task}: {record.failure}"
        self.arms.enter(record)
        self._latencies.add(np.divide(record.decision_latency_ms, 1000))

    def _end_episode(self, at_s: float) -> None:
        if not self._playing:
            return
        live, arms = self._playing
        self._playing = None
        outcome = live.outcome()
        unfinished, overdue = live.unfinished(outcome, at_s)
        released = outcome.ended | live.lost | unfinished
        judged = outcome.ended | live.lost | overdue
        ages_s = at_s - outcome.tasks["release_s"][overdue]

        if not self.episodes:  # An observer that starts again reads the journal from its first line.
            self._target.clear_rows()
        self._counts["episodes"] += 1
        self._counts["released"] += int(released.sum())
        self._counts["lost"] += int(live.lost.sum())
        self._counts["unfinished"] += int(unfinished.sum())
        self._overdue_delay_s += float(ages_s.sum())
        self._live.count(outcome, outcome.ended, judged)
        self.arms.count_live(arms, outcome, judged, released=released, lost=live.lost, unfinished=unfinished)
        self._target.append_rows(outcome, arms.names)

        world = live.world if released.all() else StoppedWorld(live.world, live.number, released)
        if world is not self._world:  # Its tasks are not those that it began with.
            self._twin = self.replays.new_twin(world, live.number, arms)
        marks = outcome.ended[released], judged[released], overdue[released]
        played = PlayedEpisode(world, live.number, arms, *marks, ages_s)
        self.replays.add(played, self._twin)
        self._save()

    def _save(self) -> None:
        write_json(self._target.summary_file, self.summary())

    def _is_fair(self) -> bool:
        """Return whether the live cost can be set beside the twin's, which it cannot if tasks are missing.

        Those with no record are the slow ones, and those that were never run left the servers to the others.
        """
        return self.replays.has_twin and not self._counts["lost"] and not self._counts["unfinished"]

    def _clock(self) -> dict[str, Any]:
        replays = self.replays
        delay_s = (replays.twin if replays.has_twin else self._live)["delay_s"]
        overhead = self._latencies.total_s / self._time_scale / delay_s if delay_s else 0.0
        overrun = self._overrun_s / delay_s if delay_s else 0.0
        excess = None
        if replays.has_twin:  # With the overdue tasks, or a run that was stopped would be judged by its quick ones.
            live_s = self._live["delay_s"] + self._overdue_delay_s
            twin_s = delay_s + replays.overdue_delay_s
            excess = live_s / twin_s - 1 if twin_s else 0.0
        return clock_summary(self._time_scale, overhead, overrun, excess)

    def _failure(self) -> str | None:
        wrong = self._work["outputs_wrong"]
        if not wrong:
            return self.outages.failure
        checked = self._work["outputs_checked"]
        outputs = "output" if checked == 1 else "outputs"
        return f"{wrong:,} of its {checked:,} checked {outputs} did not match the pipeline's sample"

    def _simulations(self) -> str:
        if self.was_skipped:
            return SKIPPED
        return PENDING if self.replays.jobs_left else DONE

    def summary(self) -> dict[str, Any]:
        replays = self.replays
        is_fair = self._is_fair()
        # A run that was stopped has no record of the tasks that piled up, but its simulations have.
        tallies = (self._live, replays.twin, replays.ideal) if replays.has_twin else (self._live,)
        return {
            **facts_of(self.arms.layers),
            **facts_of_rules(self._world.resolved.rules),
            "seed": self.manifest["seed"],
            "time_scale": self._time_scale,
            "failure": self._failure(),
            **self._counts,
            **self._live.summary(),
            "overloaded": any(tally.backlog.grows() for tally in tallies),
            **self._live.gaps_to(replays.twin, is_fair=is_fair),
            **self._live.refusal_counts.summary(),
            "snapshot_outage_s": self.outages.total_s / self._time_scale,
            **self._work,
            "tasks_failed": self._tasks_failed,
            "first_task_failure": self._first_task_failure,
            "decision_latency_ms": self._latencies.percentiles_ms(),
            "clock": self._clock(),
            "simulations": self._simulations(),
            **replays.twin_summary(),
            **self.arms.summary(has_twin=replays.has_twin, is_fair=is_fair),
            "baselines": replays.baselines(),
            "inputs": self._world.resolved.inputs(),
            "out": str(self.folder.path),
        }
