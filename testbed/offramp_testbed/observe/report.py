"""Turns a live run's journal into its rows and its summary, beside the simulated twin."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.defaults import MODEL
from offramp.episodes import World
from offramp.errors import InputError
from offramp.files import write_json
from offramp.latencies import Latencies
from offramp.policies import Policy, layers_of
from offramp.policies.mix import facts_of, layers_in
from offramp.policies.policy import PlainPolicy
from offramp.protocol.briefing import SHARD_KINDS
from offramp.results import Outcome
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.runtime.registry import ShardRegistry
from offramp.runtime.watchdog import watching_decisions
from offramp.wire.v1.base_station_pb2 import EpisodeStart, JoinRequest, JournalEntry, TaskRecord
from offramp_testbed.observe.arms import LiveArms
from offramp_testbed.observe.live_episode import LiveEpisode
from offramp_testbed.observe.tally import Tally
from offramp_testbed.pages.playback import Playback
from offramp_testbed.studies.engines import attempt, engine_for, play

BASELINES = ("greedy", "nearest", "mec", "random", "local")

# Shares of the twin's task delay that waiting for decisions may add: at most, and at a suggested time scale.
_MOST_OVERHEAD = 0.10
_GOOD_OVERHEAD = 0.04
_OVERRUN_MARGIN = 4


class Report:
    """Without a policy, or once it has failed there, the run has no twin. `target` is where the files go."""

    def __init__(self, folder: RunFolder, policy: Policy | None, target: RunFolder | None = None) -> None:
        self.folder, self._target, self._policy = folder, target or folder, policy
        self.manifest = folder.manifest()
        self.twin_error: InputError | None = None
        resolved, seed = folder.resolved(), self.manifest["seed"]
        self._world = World(resolved, seed)
        self.arms = LiveArms(folder, resolved, layers_of(policy) if policy else layers_in(self.manifest))
        self.journal = Journal(folder.journal_file, JournalEntry)
        self.playback: Playback | None = None
        self._is_playing = False
        self._engine, self._time_scale = engine_for(resolved), self.manifest["time_scale"]
        self._live, self._twin = Tally(), Tally()
        self._ideal = self._twin if self._engine == MODEL else Tally()
        self._baselines = {name: Tally() for name in BASELINES}
        self._counts = dict.fromkeys(("episodes", "released", "lost", "unfinished", "restarts"), 0)
        self._work, self._overrun_s = dict.fromkeys(("payload_bytes", "outputs_checked", "outputs_wrong"), 0), 0.0
        self._latencies = Latencies()
        self._shards = ShardRegistry(SHARD_KINDS)
        self.origin_s = 0.0
        self._has_rows = False

    @property
    def episodes(self) -> int:
        return self._counts["episodes"]

    @property
    def is_complete(self) -> bool:
        return bool(self.episodes == self.manifest["episodes"])

    def catch_up(self) -> None:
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
                case "ended":
                    self._end_episode(math.inf)
            if self.playback:
                self.playback.take_entry(entry)

    def conclude(self, unix_s: float | None) -> None:
        """Count what is on record of an episode that was cut short: at that time, or else at its last record."""
        self.catch_up()
        if self.playback:
            last_s = self.playback.live.last_finish_s
            self._end_episode(last_s if unix_s is None else (unix_s - self.origin_s) / self._time_scale)

    def _note_join(self, shard: JoinRequest) -> None:
        if shard.kind == "rv" and self._policy and shard.policy_fingerprint != self._policy.fingerprint:
            raise InputError(f"the vehicles run policy `{shard.policy}`; give the same --policy, --share and --others")
        self._counts["restarts"] += self._shards.admit(shard)

    def _begin_episode(self, start: EpisodeStart) -> None:
        # Played once: when a page first shows it, or else at the episode's end, when users' tasks are all known.
        live = LiveEpisode(self._world, start.episode)
        self._twin_outcome = functools.cache(lambda _: self._play_twin(live, self._engine))

        def figures() -> NDArray[np.float64] | None:
            twin = None if live.has_submissions and self._is_playing else self._twin_outcome(live.has_submissions)
            return twin.figures() if twin else None

        self.playback = Playback(live, figures, self.arms.begin_episode(start.episode))
        self.origin_s, self._is_playing = start.origin_s, True

    def _play_twin(self, live: LiveEpisode, engine: str) -> Outcome | None:
        """What happened live is saved whatever becomes of this."""
        if self._policy:
            try:
                with watching_decisions(lambda: self._time_scale):
                    policy = self.arms.policy(self._policy)
                    return next(play(live.world, policy, [live.number], engine, time_scale=self._time_scale))
            except InputError as error:
                self._policy, self.twin_error = None, error
            except KeyboardInterrupt:
                self._policy, self.twin_error = None, InputError("it was interrupted")
        return None

    def _enter(self, record: TaskRecord) -> None:
        self._live.mishaps.add(record)
        self._work["payload_bytes"] += record.payload_bytes
        self._work["outputs_checked"] += record.output != TaskRecord.OUTPUT_UNSPECIFIED
        self._work["outputs_wrong"] += record.output == TaskRecord.OUTPUT_WRONG
        self._overrun_s += record.overrun_s
        self.arms.enter(record)
        self._latencies.add(np.divide(record.decision_latency_ms, 1000))

    def _end_episode(self, at_s: float) -> None:
        if not (self.playback and self._is_playing):
            return
        live, self._is_playing = self.playback.live, False
        outcome = live.outcome()
        unfinished, overdue = live.unfinished(outcome, at_s)
        released, judged = outcome.finished | live.lost | unfinished, outcome.finished | live.lost | overdue
        counted = outcome.finished, judged
        self._counts["episodes"] += 1
        self._counts["released"] += int(released.sum())
        self._counts["lost"] += int(live.lost.sum())
        self._counts["unfinished"] += int(unfinished.sum())
        self._live.count(outcome, *counted)
        if not self._has_rows:  # An observer that starts again reads the journal from its first line.
            self._target.clear_rows()
            self._has_rows = True
        self._target.append_rows(outcome, self.arms.names)
        if twin := self._twin_outcome(live.has_submissions):
            self._target.append_twin(twin, self.arms.names)
            self._twin.count(twin, *counted)
        ideal = twin
        if self._ideal is not self._twin and (ideal := self._play_twin(live, MODEL)):
            self._ideal.count(ideal, *counted)
        self.arms.count(outcome, twin, ideal, judged, released=released, lost=live.lost, unfinished=unfinished)
        for name in list(self._baselines):
            again = attempt(live.world, PlainPolicy(name), [outcome.number], time_scale=self._time_scale)
            if (played := twin if twin and self.arms.is_only(name) else next(again)).finished.all():
                self._baselines[name].count(played, *counted)
            else:
                del self._baselines[name]
        write_json(self._target.summary_file, self.summary())

    def _gap(self) -> float | None:
        """Tasks with no record are the slow ones, and those that were never run left the servers to the others."""
        is_fair = self._policy and not self._counts["lost"] and not self._counts["unfinished"]
        return self._live.gap_to(self._twin) if is_fair else None

    def _clock(self) -> dict[str, Any]:
        """Whether the machine kept up. If not, the figures describe the machine and not the policy."""
        time_scale, deciding_s = self._time_scale, self._latencies.total_s
        delay_s = (self._twin if self._policy else self._live)["delay_s"]
        overhead = deciding_s / time_scale / delay_s if delay_s else 0.0
        overrun = self._overrun_s / delay_s if delay_s else 0.0
        kept_up = overhead + overrun <= _MOST_OVERHEAD
        # Real work overruns only by what it takes beyond the model's time, so less of a slowing down mends that.
        slower = max(overhead / _GOOD_OVERHEAD, 1 + _OVERRUN_MARGIN * overrun)
        enough = time_scale if kept_up else math.ceil(time_scale * slower * 2) / 2
        return {
            "kept_up": kept_up,
            "decision_overhead": overhead,
            "work_overrun": overrun,
            "suggested_time_scale": enough,
        }

    def summary(self) -> dict[str, Any]:
        return {
            **facts_of(self.arms.layers),
            "seed": self.manifest["seed"],
            "time_scale": self._time_scale,
            **self._counts,
            **self._live.summary(),
            # A run that was stopped has no record of the tasks that piled up, but its twin has.
            "overloaded": self._live.backlog.grows() or self._twin.backlog.grows(),
            "gap": self._gap(),
            "network_gap": self._twin.gap_to(self._ideal) if self._policy else None,
            **self._live.mishaps.summary(),
            **self._work,
            "decision_latency_ms": self._latencies.percentiles_ms(),
            "clock": self._clock(),
            "simulated": self._twin.summary() | {"engine": self._engine} if self._policy else None,
            "ideal": self._ideal.summary() | {"engine": MODEL} if self._policy else None,
            **self.arms.summary(has_twin=bool(self._policy), is_fair=self._gap() is not None),
            "baselines": {name: tally.summary() for name, tally in self._baselines.items()},
            "inputs": self._world.resolved.inputs(),
            "out": str(self.folder.path),
        }
