"""Turns a live run's journal into its rows and its summary, beside the simulated twin."""

import functools
import math
from collections import Counter
from typing import Any

import numpy as np

from offramp.episodes import World
from offramp.errors import InputError
from offramp.files import write_json
from offramp.latencies import Latencies
from offramp.policies import Policy, check_script
from offramp.policies.plain import PlainPolicy
from offramp.results import Totals
from offramp.run_folder import RunFolder
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp.wire.journal import JournalReader
from offramp.wire.v1.base_station_pb2 import EpisodeStart, JoinRequest, TaskRecord
from offramp_testbed.live_episode import LiveEpisode
from offramp_testbed.pages.playback import Playback

BASELINES = ("greedy", "nearest", "mec", "random", "local")

# Shares of the twin's task delay that waiting for decisions may add: at most, and at a suggested time scale.
_MOST_OVERHEAD = 0.10
_GOOD_OVERHEAD = 0.04


class Report:
    """The twin and the baselines count the tasks that finished live, so a stopped run is compared fairly."""

    def __init__(self, folder: RunFolder, policy: Policy) -> None:
        self.folder, self.policy = folder, policy
        self.manifest = folder.manifest()
        setting, seed = load_scenario(folder.scenario_file), self.manifest["seed"]
        self._world = World(setting, seed)
        self._twin_world = World(setting, seed, scripted=True) if check_script(policy.name, setting) else self._world
        self._journal = JournalReader(folder.journal_file)
        self.playback: Playback | None = None
        self._is_playing = False
        self._live, self._twin = Totals(), Totals()
        self._baselines = {name: Totals() for name in BASELINES}
        self._counts = dict.fromkeys(("episodes", "released", "lost", "fallbacks", "restarts"), 0)
        self._refusals: Counter[str] = Counter()
        self._latencies = Latencies()
        self._incarnations: dict[tuple[str, int], int] = {}
        self.origin_s = 0.0
        self._has_rows = False

    @property
    def episodes(self) -> int:
        return self._counts["episodes"]

    @property
    def is_complete(self) -> bool:
        return bool(self.episodes == self.manifest["episodes"])

    def catch_up(self) -> None:
        for entry in self._journal.new_entries():
            match entry.WhichOneof("entry"):
                case "joined":
                    self._note_join(entry.joined)
                case "started":
                    self._begin_episode(entry.started)
                case "task":
                    self._enter(entry.task)
                case "lost":
                    self._counts["lost"] += len(entry.lost.tasks)
                case "ended":
                    self._end_episode(math.inf)
            if self.playback:
                self.playback.take_entry(entry)

    def conclude(self, unix_s: float) -> None:
        """Count what is on record of an episode that was cut short at that time."""
        self.catch_up()
        self._end_episode((unix_s - self.origin_s) / self.manifest["time_scale"])

    def _note_join(self, shard: JoinRequest) -> None:
        if shard.kind == "rv" and shard.policy_fingerprint != self.policy.fingerprint:
            raise InputError(f"the vehicles run policy `{shard.policy}`; give the same --policy")
        place = shard.kind, shard.shard
        self._counts["restarts"] += self._incarnations.get(place, shard.incarnation) != shard.incarnation
        self._incarnations[place] = shard.incarnation

    def _begin_episode(self, start: EpisodeStart) -> None:
        # Played once: when a page first shows it, or else at the episode's end.
        twin = self._twin_outcome = functools.cache(lambda: next(play(self._twin_world, self.policy, [start.episode])))
        self.playback = Playback(LiveEpisode(self._world, start.episode), lambda: twin().figures())
        self.origin_s, self._is_playing = start.origin_s, True

    def _enter(self, record: TaskRecord) -> None:
        self._refusals.update(record.refusals)
        self._counts["fallbacks"] += record.fallbacks
        for latency_ms in record.decision_latency_ms:
            self._latencies.add(latency_ms / 1000)

    def _end_episode(self, at_s: float) -> None:
        if not (self.playback and self._is_playing):
            return
        outcome, self._is_playing = self.playback.live.outcome(), False
        self._counts["episodes"] += 1
        self._counts["released"] += int(np.sum(outcome.finished | (outcome.tasks["release_s"] <= at_s)))
        self._live.add(outcome)
        if not self._has_rows:  # An observer that starts again reads the journal from its first line.
            self.folder.clear_rows()
            self._has_rows = True
        self.folder.append_rows(outcome)
        self.folder.append_twin(self._twin_outcome())
        self._twin.add(self._twin_outcome(), outcome.finished)
        for name, totals in self._baselines.items():
            totals.add(next(play(self._world, PlainPolicy(name), [outcome.number])), outcome.finished)
        write_json(self.folder.summary_file, self.summary())

    def _clock(self) -> dict[str, Any]:
        """Whether the machine kept up. If not, the figures describe the machine and not the policy."""
        time_scale, delay_s = self.manifest["time_scale"], self._twin["delay_s"]
        overhead = self._latencies.total_s / time_scale / delay_s if delay_s else 0.0
        kept_up = overhead <= _MOST_OVERHEAD
        enough = time_scale if kept_up else math.ceil(time_scale * overhead / _GOOD_OVERHEAD * 2) / 2
        return {"kept_up": kept_up, "decision_overhead": overhead, "suggested_time_scale": enough}

    def summary(self) -> dict[str, Any]:
        return {
            "policy": self.policy.name,
            "seed": self.manifest["seed"],
            "time_scale": self.manifest["time_scale"],
            **self._counts,
            **self._live.summary(),
            "unfinished": self._counts["released"] - self._live.finished - self._counts["lost"],
            "refusals": self._refusals.total(),
            "refusals_by_reason": dict(self._refusals),
            "decision_latency_ms": self._latencies.percentiles_ms(),
            "clock": self._clock(),
            "simulated": self._twin.summary(),
            "baselines": {name: totals.summary() for name, totals in self._baselines.items()},
            "inputs": self._world.setting.inputs(),
            "out": str(self.folder.path),
        }
