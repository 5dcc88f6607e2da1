"""A run as the BS keeps it: its folder, its shards and its current episode. It opens no socket.

Whatever changes the run is journalled before anyone is told of it, so a BS that is started again on the
same folder picks up where the last one was.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offramp.episodes import World
from offramp.errors import InputError
from offramp.files import claim_folder
from offramp.policies import check_script
from offramp.policies.mix import check_share, facts_of
from offramp.protocol.briefing import SHARD_KINDS, member_ids, member_rows
from offramp.protocol.checks import BadMessage, check_numbers
from offramp.protocol.receipts import add_receipt_wait
from offramp.protocol.rollouts import arms_at_start, layer_of
from offramp.rules import fingerprint_of
from offramp.runs.folder import LOGS, RunFolder
from offramp.runs.journal import Journal
from offramp.runtime.registry import ShardRegistry
from offramp.scenario import ResolvedScenario
from offramp.wire.v1.base_station_pb2 import (
    Arm,
    Filing,
    Filings,
    JoinRequest,
    JournalEntry,
    Receipt,
    Submission,
    TaskRecord,
)
from offramp_bs.current_episode import CurrentEpisode

MAX_LIVE_SUBTASKS = 1_000_000

LEAD_IN_S = 0.5
_SHORT_LEAD_IN_S = 0.05
_ONE_SNAPSHOT_S = 0.04  # From an SV's status to the RSUs' snapshot.
_LEAD_IN_PERIODS = 3
_LEAD_IN_ROUND_TRIPS = 2
_MOST_ROUND_TRIPS_S = 10.0
_LEAD_IN_PER_BRIEFING_TIME = 3
_LONGEST_RETURN_S = 3600.0


@dataclass(frozen=True)
class Plan:
    """What a live run is to play. `episodes` is None for one that goes on until it is stopped."""

    resolved: ResolvedScenario
    seed: int
    episodes: int | None
    time_scale: float

    def facts(self) -> dict[str, Any]:
        return {"mode": "live", "seed": self.seed, "episodes": self.episodes, "time_scale": self.time_scale}

    def was_begun_in(self, path: Path) -> bool:
        """Return whether that folder holds a run of this very plan."""
        folder = RunFolder(path)
        if not (folder.manifest_file.exists() and folder.scenario_file.exists()):
            return False
        same_facts = self.facts().items() <= folder.manifest().items()
        return same_facts and folder.holds(self.resolved)


def scenario_lead_in_s(resolved: ResolvedScenario) -> float:
    """Return the time before an episode's time 0 for a snapshot to go round, and for RVs to measure their links."""
    round_trips_s = min(_LEAD_IN_ROUND_TRIPS * resolved.usual_round_trip_s, _MOST_ROUND_TRIPS_S)
    return _LEAD_IN_PERIODS * min(resolved.scenario.broadcast_s, 0.1) + round_trips_s


def check_live_size(world: World) -> None:
    if world.most_subtasks > MAX_LIVE_SUBTASKS:
        raise InputError(
            f"an episode could have {world.most_subtasks:,} subtasks, over the live limit of {MAX_LIVE_SUBTASKS:,}; "
            "lower `slots` and play more episodes"
        )


def check_real_work(resolved: ResolvedScenario) -> None:
    """Raise InputError if a policy could split a stage that really runs, or its tensors must follow a trace."""
    if resolved.pipelines and resolved.rates:
        raise InputError(
            "a pipeline's tensors move at one rate in a live run, and cannot follow an RSU's `trace`; "
            "give `rate_bps` instead, or simulate the scenario"
        )
    if resolved.pipelines and "fraction" in resolved.scenario.actions:
        raise InputError(
            "a pipeline's stages really run in a live run, and half a stage cannot; "
            "take `fraction` out of `actions`, or simulate the scenario"
        )


def _kinds_without_members(resolved: ResolvedScenario) -> list[str]:
    """Return the kinds of shard that the run need not wait for."""
    kinds = []
    if resolved.service_ids == frozenset():
        kinds.append("sv")
    if resolved.scenario.cloud is None:
        kinds.append("cloud")
    return kinds


class Run:
    """A run's state: who has joined, which policies were rolled out, and the `episode` under way, if any."""

    def __init__(self, plan: Plan, path: Path) -> None:
        self.plan = plan
        self.folder = RunFolder(path)
        self.journal = Journal(self.folder.journal_file, JournalEntry)
        self.registry = ShardRegistry(SHARD_KINDS, optional=_kinds_without_members(plan.resolved))
        self.episode: CurrentEpisode | None = None
        self._world = World(plan.resolved, plan.seed)
        self._episodes_begun = 0
        self._has_had_users = False
        self.rollouts: list[Arm] = []
        check_live_size(self._world)
        check_real_work(plan.resolved)
        self._world.draw([0])  # Compiles what it needs before anyone waits for it.
        if not plan.was_begun_in(path):
            claim_folder(path, may_hold=LOGS)
            self.folder.describe(plan.resolved, **plan.facts())
        self._pick_up()

    def _pick_up(self) -> None:
        """Take the journal over, and restore the state that it records."""
        refusal = f"another BS is playing {self.folder.path}; give this one its own --testbed"
        started = None
        finished: set[str] = set()
        lost: set[str] = set()
        submissions: list[Submission] = []
        for entry in self.journal.take_over(refusal):
            match entry.WhichOneof("entry"):
                case "joined":
                    self.registry.admit(entry.joined)
                case "started":
                    started = entry.started
                    self._episodes_begun = started.episode + 1
                    finished = set()
                    lost = set()
                    submissions = []
                case "submitted":
                    submissions.append(entry.submitted)
                    self._has_had_users = True
                case "task":
                    finished.add(entry.task.task)
                    if entry.task.HasField("submission"):
                        submissions.append(entry.task.submission)
                case "lost":
                    lost.update(entry.lost.tasks)
                case "rollout":
                    self.rollouts.append(entry.rollout)
                case "ended":
                    started = None
        if started:
            self.episode = CurrentEpisode(self._world, started.episode, self.plan.time_scale, started.origin_s)
            self.episode.ledger.settled = finished
            self.episode.ledger.give_up(lost)
            for submission in submissions:
                self.episode.enter(submission)
        if self.has_begun and not self.is_over:
            self.journal.append(restarted="bs")

    def admit(self, request: JoinRequest, unix_s: float) -> None:
        """Let a shard join, or raise InputError. If it replaces an earlier process, that one's open tasks are lost."""
        self.check_rules(request)
        before = self.registry.holder(request)
        arms = arms_at_start(request)
        for arm in arms:
            check_script(arm.policy, self.plan.resolved)
            check_share(arm.share)
        if self.registry.admit(request):
            self.write_off(request, unix_s)
        if request.kind == "rv" and not before:
            policy = facts_of(list(map(layer_of, arms))) | {"policy_fingerprint": request.policy_fingerprint}
            self.folder.describe(self.plan.resolved, **self.plan.facts(), **policy)
        if request != before:
            self.journal.append(joined=request)

    def check_rules(self, request: JoinRequest) -> None:
        """Raise InputError unless the shard has the run's rules."""
        rules = self.plan.resolved.rules
        if request.rules_fingerprint != fingerprint_of(rules):
            has = f"the rules {rules.name}" if rules else "no rules of its own"
            raise InputError(f"the run has {has}; give every process the same --rules, with the same content")

    def write_off(self, shard: JoinRequest, unix_s: float) -> None:
        """Give up as lost whatever that shard's RVs have released and not finished."""
        episode = self.episode
        if not episode or shard.kind != "rv":
            return
        vehicles = set(member_rows(episode.tables, "rv", shard.shard, shard.shards).tolist())
        tasks = episode.ledger.open_tasks(vehicles, episode.now_s(unix_s))
        if tasks:
            self.journal.append(lost={"tasks": tasks})
            episode.ledger.give_up(tasks)
        episode.open_intakes.discard(shard.shard)

    @property
    def has_begun(self) -> bool:
        return self._episodes_begun > 0

    @property
    def next_episode(self) -> int:
        return self._episodes_begun

    @property
    def is_over(self) -> bool:
        return self.episode is None and self._episodes_begun == self.plan.episodes

    def begin_episode(self, unix_s: float) -> CurrentEpisode:
        """Draw the next episode, make its briefings, and set its time 0 a little ahead."""
        began_s = time.monotonic()
        episode = CurrentEpisode(self._world, self._episodes_begun, self.plan.time_scale)
        self.episode = episode
        self._episodes_begun += 1
        for shard in self.registry:
            episode.briefing(shard.kind, shard.shard, shard.shards)
        # Time for the shards to unpack their briefings.
        unpacking_s = (1 + _LEAD_IN_PER_BRIEFING_TIME) * (time.monotonic() - began_s)
        episode.origin_s = unix_s + unpacking_s + self._lead_in_s()
        self.journal.append(started={"episode": episode.number, "origin_s": episode.origin_s})
        return episode

    def _lead_in_s(self) -> float:
        """Return the wall time from the briefings to an episode's time 0. Users' tasks wait for all of it."""
        resolved = self.plan.resolved
        scenario_s = scenario_lead_in_s(resolved)
        if not self._has_had_users:
            return LEAD_IN_S + scenario_s * self.plan.time_scale
        if resolved.releases_nothing and resolved.scenario.network is None:
            scenario_s = _ONE_SNAPSHOT_S
        return _SHORT_LEAD_IN_S + scenario_s * self.plan.time_scale

    def end_episode(self, episode: CurrentEpisode, unix_s: float) -> None:
        self.journal.append(ended={"episode": episode.number, "at_s": episode.now_s(unix_s)})
        self.episode = None

    def _episode_if_current(self, number: int) -> CurrentEpisode | None:
        return self.episode if self.episode and self.episode.number == number else None

    def record(self, record: TaskRecord) -> bool:
        """Journal it, unless it is a repeat. Return False if its episode is over, or its task counts as lost."""
        episode = self._episode_if_current(record.episode)
        if not episode:
            return False
        if episode.ledger.is_news(record):
            self.journal.append(task=record)
            episode.ledger.settled.add(record.task)
        return record.task not in episode.ledger.lost

    def submit(self, submission: Submission) -> bool:
        """Journal it, unless it is a repeat. Return False if it comes too late for its episode."""
        episode = self._episode_if_current(submission.episode)
        if not episode or (episode.is_closing and not submission.task):
            return False
        if submission.HasField("shard") and not any(one.shard == submission.shard for one in self.rv_shards()):
            raise BadMessage(f"{submission.shard} is no RV shard of this run")
        if episode.enter(submission):
            self.journal.append(submitted=submission)
        self._has_had_users = True
        return True

    def file(self, filings: Filings, unix_s: float) -> Receipt:
        """Take an RV shard's filings in order, and return their receipt."""
        check_numbers(filings, "return_s", most=_LONGEST_RETURN_S)
        receipt = Receipt(answer_s=self.episode.now_s(unix_s + filings.return_s) if self.episode else 0.0)
        for position, filing in enumerate(filings.filings):
            if not self._take_filing(filing, receipt.answer_s):
                receipt.rejected.append(position)
        return receipt

    def _take_filing(self, filing: Filing, answer_s: float) -> bool:
        if filing.HasField("submitted"):
            return self.submit(filing.submitted)
        if filing.HasField("task"):
            if filing.task.HasField("submission"):
                add_receipt_wait(filing.task, answer_s)
            return self.record(filing.task)
        if not filing.HasField("closed"):
            raise BadMessage("a filing is empty")
        if episode := self._episode_if_current(filing.closed.episode):
            episode.open_intakes.discard(filing.closed.shard)
        return episode is not None

    def rv_shards(self) -> list[JoinRequest]:
        return [shard for shard in self.registry if shard.kind == "rv"]

    def address_of(self, episode: CurrentEpisode, vehicle: str) -> str | None:
        """Return the address of the process that plays this RV, or None if it is no RV."""
        for shard in self.rv_shards():
            if vehicle in member_ids(self._world, episode.tables, "rv", shard.shard, shard.shards):
                return shard.address
        return None

    def addresses(self, episode: CurrentEpisode) -> dict[str, str]:
        """Return the address of each server's process, by the server's id."""
        return {
            name: shard.address
            for shard in self.registry
            if shard.kind != "rv"
            for name in member_ids(self._world, episode.tables, shard.kind, shard.shard, shard.shards)
        }
