"""Turns a live run's journal into its rows and its summary, beside the simulated twin."""

import math
from collections import Counter
from typing import Any

import numpy as np

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.files import write_json
from offramp.model.tables import new_table, records_of
from offramp.model.tasks import DONE, Progress
from offramp.model.world import LOCAL, MEC, NOBODY, SV, Task
from offramp.policies import Policy, check_script
from offramp.policies.plain import PlainPolicy
from offramp.results import Outcome, Totals
from offramp.run_folder import RunFolder
from offramp.scenario import load_scenario
from offramp.simulator import play
from offramp.wire.journal import JournalReader
from offramp.wire.v1.base_station_pb2 import JoinRequest, TaskRecord
from offramp_testbed.latencies import Latencies

BASELINES = ("greedy", "nearest", "mec", "random", "local")

# Shares of the twin's task delay that waiting for decisions may add: at most, and at a suggested time scale.
_MOST_OVERHEAD = 0.10
_GOOD_OVERHEAD = 0.04


class LiveEpisode:
    """Task records, put into the table that the simulator would have filled."""

    def __init__(self, world: World, number: int) -> None:
        self.world, self.number = world, number
        self.episode = episode_at(world.draw([number]), 0)
        self.progress = new_table(Progress, len(self.episode.subtasks))
        tasks = records_of(Task, self.outcome().tasks)
        self._first_subtasks = {world.task_id(task): task.first_subtask for task in tasks}
        self._places = {"": (LOCAL, NOBODY)}
        for kind, ids in ((MEC, world.setting.rsu_ids), (SV, world.setting.vehicle_ids)):
            self._places |= {name: (kind, row) for row, name in enumerate(ids)}

    def enter(self, record: TaskRecord) -> None:
        for row, subtask in enumerate(record.subtasks, self._first_subtasks[record.task]):
            progress = self.progress[row]
            for field, value in subtask.ListFields():
                if field.name != "server":
                    setattr(progress, field.name, value)
            progress.state, (progress.kind, progress.server) = DONE, self._places[subtask.server]

    def outcome(self) -> Outcome:
        return Outcome.of(self.world, self.number, self.episode, self.progress)


class Report:
    """The twin and the baselines count the tasks that finished live, so a stopped run is compared fairly."""

    def __init__(self, folder: RunFolder, policy: Policy) -> None:
        self.folder, self._policy = folder, policy
        self._manifest = folder.manifest()
        setting, seed = load_scenario(folder.scenario_file), self._manifest["seed"]
        self._world = World(setting, seed)
        self._twin_world = World(setting, seed, scripted=True) if check_script(policy.name, setting) else self._world
        self._journal = JournalReader(folder.journal_file)
        self._playing: LiveEpisode | None = None
        self._live, self._twin = Totals(), Totals()
        self._baselines = {name: Totals() for name in BASELINES}
        self._counts = dict.fromkeys(("episodes", "released", "lost", "fallbacks", "restarts"), 0)
        self._refusals: Counter[str] = Counter()
        self._latencies = Latencies()
        self._incarnations: dict[tuple[str, int], int] = {}
        self._origin_s = 0.0
        self._has_rows = False

    @property
    def episodes(self) -> int:
        return self._counts["episodes"]

    @property
    def is_complete(self) -> bool:
        return bool(self.episodes == self._manifest["episodes"])

    def catch_up(self) -> None:
        for entry in self._journal.new_entries():
            match entry.WhichOneof("entry"):
                case "joined":
                    self._note_join(entry.joined)
                case "started":
                    self._playing = LiveEpisode(self._world, entry.started.episode)
                    self._origin_s = entry.started.origin_s
                case "task":
                    self._enter(entry.task)
                case "lost":
                    self._counts["lost"] += len(entry.lost.tasks)
                case "ended":
                    self._end_episode(math.inf)

    def conclude(self, unix_s: float) -> None:
        """Count what is on record of an episode that was cut short at that time."""
        self.catch_up()
        self._end_episode((unix_s - self._origin_s) / self._manifest["time_scale"])

    def _note_join(self, shard: JoinRequest) -> None:
        if shard.kind == "rv" and shard.policy_fingerprint != self._policy.fingerprint:
            raise InputError(f"the vehicles run policy `{shard.policy}`; give the same --policy")
        place = shard.kind, shard.shard
        self._counts["restarts"] += self._incarnations.get(place, shard.incarnation) != shard.incarnation
        self._incarnations[place] = shard.incarnation

    def _enter(self, record: TaskRecord) -> None:
        assert self._playing, "the journal has a task outside any episode"
        self._playing.enter(record)
        self._refusals.update(record.refusals)
        self._counts["fallbacks"] += record.fallbacks
        for latency_ms in record.decision_latency_ms:
            self._latencies.add(latency_ms / 1000)

    def _end_episode(self, at_s: float) -> None:
        if self._playing is None:
            return
        outcome, self._playing = self._playing.outcome(), None
        self._counts["episodes"] += 1
        self._counts["released"] += int(np.sum(outcome.finished | (outcome.tasks["release_s"] <= at_s)))
        self._live.add(outcome)
        if not self._has_rows:  # An observer that starts again reads the journal from its first line.
            self.folder.clear_rows()
            self._has_rows = True
        self.folder.append_rows(outcome)
        self._twin.add(next(play(self._twin_world, self._policy, [outcome.number])), outcome.finished)
        for name, totals in self._baselines.items():
            totals.add(next(play(self._world, PlainPolicy(name), [outcome.number])), outcome.finished)
        write_json(self.folder.summary_file, self.summary())

    def _clock(self) -> dict[str, Any]:
        """Whether the machine kept up. If not, the figures describe the machine and not the policy."""
        time_scale, delay_s = self._manifest["time_scale"], self._twin["delay_s"]
        overhead = self._latencies.total_s / time_scale / delay_s if delay_s else 0.0
        kept_up = overhead <= _MOST_OVERHEAD
        enough = time_scale if kept_up else math.ceil(time_scale * overhead / _GOOD_OVERHEAD * 2) / 2
        return {"kept_up": kept_up, "decision_overhead": overhead, "suggested_time_scale": enough}

    def summary(self) -> dict[str, Any]:
        return {
            "policy": self._policy.name,
            "seed": self._manifest["seed"],
            "time_scale": self._manifest["time_scale"],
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
