"""A run as the BS keeps it: its folder, its shards and its current episode. It opens no socket.

Whatever changes the run is journalled before anyone is told of it, so a BS that is started again on the
same folder picks up where the last one was.
"""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.files import claim_folder
from offramp.policies import check_script
from offramp.policies.mix import check_share, facts_of
from offramp.protocol.briefing import SHARD_KINDS, brief, member_ids, member_rows
from offramp.protocol.checks import BadMessage, check_numbers
from offramp.protocol.receipts import add_receipt_wait
from offramp.protocol.rollouts import arms_at_start, layer_of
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
from offramp.wire.v1.episode_pb2 import Briefing
from offramp_bs.ledger import Ledger

MAX_LIVE_SUBTASKS = 1_000_000

LEAD_IN_S = 0.5
MOST_OVERTIME_S = 10.0
"""How long users' tasks are still taken while older ones run on. Without a limit, urgent ones could starve those."""
_SHORT_LEAD_IN_S = 0.05
_ONE_SNAPSHOT_S = 0.04  # From an SV's status to the RSUs' snapshot.
_LEAD_IN_PERIODS = 3
_LEAD_IN_ROUND_TRIPS, _MOST_ROUND_TRIPS_S = 2, 10.0
_LEAD_IN_PER_BRIEFING_TIME = 3
_LONGEST_RETURN_S = 3600.0


@dataclass(frozen=True)
class Plan:
    """`episodes` is None for a run that goes on until it is stopped."""

    resolved: ResolvedScenario
    seed: int
    episodes: int | None
    time_scale: float

    def facts(self) -> dict[str, Any]:
        return {"mode": "live", "seed": self.seed, "episodes": self.episodes, "time_scale": self.time_scale}

    def was_begun_in(self, path: Path) -> bool:
        folder = RunFolder(path)
        if not (folder.manifest_file.exists() and folder.scenario_file.exists()):
            return False
        same_facts = self.facts().items() <= folder.manifest().items()
        return same_facts and folder.holds(self.resolved)


def scenario_lead_in_s(resolved: ResolvedScenario) -> float:
    """For a snapshot to go round, and for RVs to measure their links."""
    round_trips_s = min(_LEAD_IN_ROUND_TRIPS * resolved.usual_round_trip_s, _MOST_ROUND_TRIPS_S)
    return _LEAD_IN_PERIODS * min(resolved.scenario.broadcast_s, 0.1) + round_trips_s


def check_live_size(world: World) -> None:
    if world.most_subtasks > MAX_LIVE_SUBTASKS:
        raise InputError(
            f"an episode could have {world.most_subtasks:,} subtasks, over the live limit of {MAX_LIVE_SUBTASKS:,}; "
            "lower `slots` and play more episodes"
        )


class Play:
    """One episode.

    With users' tasks it lasts at least to the end of its slots. Then it *is closing*: the RV shards stop taking such
    tasks, and it ends when each of its `open_intakes` has said that all of its own are on record.
    """

    def __init__(self, world: World, number: int, time_scale: float, origin_s: float = 0.0) -> None:
        self._world, self.number, self.time_scale, self.origin_s = world, number, time_scale, origin_s
        self.episode = episode_at(world.draw([number]), 0)
        self.ledger = Ledger(world, self.episode)
        self.has_users = world.resolved.releases_nothing
        self.open_intakes: set[int] = set()
        self.is_closing = False
        self._older_tasks: set[str] | None = None  # Those that were open when the slots ended.
        self._slots_end_s = world.resolved.slots * world.resolved.scenario.slot_s
        self._last_release_s = float(self.episode.tasks["release_s"].max(initial=self._slots_end_s))
        self._briefings: dict[tuple[str, int, int], Briefing] = {}

    def now_s(self, unix_s: float) -> float:
        return (unix_s - self.origin_s) / self.time_scale

    def open_for_s(self, unix_s: float) -> float:
        """Return the wall time for which users' tasks keep it open at least."""
        return (self._slots_end_s - self.now_s(unix_s)) * self.time_scale if self.has_users else 0.0

    def should_close(self, unix_s: float) -> bool:
        """Whether the slots are over, and their tasks too. Users' new tasks would wait for any that are not."""
        if self.open_for_s(unix_s) > 0:
            return False
        if self._older_tasks is None:
            self._older_tasks = self.ledger.unsettled
        overtime_s = self.now_s(unix_s) - self._last_release_s
        return self._older_tasks <= self.ledger.settled or overtime_s > MOST_OVERTIME_S

    @property
    def may_end(self) -> bool:
        is_closed = self.is_closing and not self.open_intakes
        return self.ledger.complete and (is_closed or not self.has_users)

    def enter(self, submission: Submission) -> bool:
        """Take a user's task, or the word that such tasks are coming. Return whether it is news."""
        if submission.task:
            is_news = self.ledger.enter(submission)
        elif submission.HasField("shard"):
            is_news = submission.shard not in self.open_intakes
            self.open_intakes.add(submission.shard)
        else:
            is_news = not self.has_users
        self.has_users = True
        return is_news

    def briefing(self, kind: str, shard: int, shards: int) -> Briefing:
        if (kind, shard, shards) not in self._briefings:
            self._briefings[kind, shard, shards] = brief(self._world, self.number, self.episode, kind, shard, shards)
        briefing = self._briefings[kind, shard, shards]
        briefing.origin_s, briefing.time_scale = self.origin_s, self.time_scale
        briefing.settled_tasks[:] = self.ledger.settled.intersection(briefing.task_ids)
        return briefing

    def own_briefing(self) -> Briefing:
        """That of a shard with no members."""
        return self.briefing("sv", len(self.episode.vehicles), 1)


class Run:
    def __init__(self, plan: Plan, path: Path) -> None:
        self.plan, self.folder = plan, RunFolder(path)
        self.journal = Journal(self.folder.journal_file, JournalEntry)
        has_none = {"sv": plan.resolved.service_ids == frozenset(), "cloud": plan.resolved.scenario.cloud is None}
        self.registry = ShardRegistry(SHARD_KINDS, optional=[kind for kind in has_none if has_none[kind]])
        self.play: Play | None = None
        self._world = World(plan.resolved, plan.seed)
        self._episodes_begun = 0
        self._has_had_users = False
        self.rollouts: list[Arm] = []
        check_live_size(self._world)
        self._world.draw([0])  # Compiles what it needs before anyone waits for it.
        if not plan.was_begun_in(path):
            claim_folder(path, may_hold=LOGS)
            self.folder.describe(plan.resolved, **plan.facts())
        self._pick_up()

    def _pick_up(self) -> None:
        refusal = f"another BS is playing {self.folder.path}; give this one its own --testbed"
        started = None
        finished, lost, submissions = set[str](), set[str](), list[Submission]()
        for entry in self.journal.take_over(refusal):
            match entry.WhichOneof("entry"):
                case "joined":
                    self.registry.admit(entry.joined)
                case "started":
                    started = entry.started
                    self._episodes_begun = started.episode + 1
                    finished, lost, submissions = set(), set(), []
                case "submitted":
                    submissions.append(entry.submitted)
                    self._has_had_users = True
                case "task":
                    finished.add(entry.task.task)
                    submissions += [entry.task.submission] if entry.task.HasField("submission") else []
                case "lost":
                    lost.update(entry.lost.tasks)
                case "rollout":
                    self.rollouts.append(entry.rollout)
                case "ended":
                    started = None
        if started:
            self.play = Play(self._world, started.episode, self.plan.time_scale, started.origin_s)
            self.play.ledger.settled = finished
            self.play.ledger.give_up(lost)
            for submission in submissions:
                self.play.enter(submission)
        if self.has_begun and not self.is_over:
            self.journal.append(restarted="bs")

    def admit(self, request: JoinRequest, unix_s: float) -> None:
        before = self.registry.holder(request)
        for arm in (arms := arms_at_start(request)):
            check_script(arm.policy, self.plan.resolved)
            check_share(arm.share)
        if self.registry.admit(request):
            self.write_off(request, unix_s)
        if request.kind == "rv" and not before:
            policy = facts_of(list(map(layer_of, arms))) | {"policy_fingerprint": request.policy_fingerprint}
            self.folder.describe(self.plan.resolved, **self.plan.facts(), **policy)
        if request != before:
            self.journal.append(joined=request)

    def write_off(self, shard: JoinRequest, unix_s: float) -> None:
        """Give up as lost whatever that shard's RVs have released and not finished."""
        if (play := self.play) and shard.kind == "rv":
            vehicles = set(member_rows(play.episode, "rv", shard.shard, shard.shards).tolist())
            if tasks := play.ledger.open_tasks(vehicles, play.now_s(unix_s)):
                self.journal.append(lost={"tasks": tasks})
                play.ledger.give_up(tasks)
            play.open_intakes.discard(shard.shard)

    @property
    def has_begun(self) -> bool:
        return self._episodes_begun > 0

    @property
    def next_episode(self) -> int:
        return self._episodes_begun

    @property
    def is_over(self) -> bool:
        return self.play is None and self._episodes_begun == self.plan.episodes

    def begin_episode(self, unix_s: float) -> Play:
        began_s = time.monotonic()
        play = self.play = Play(self._world, self._episodes_begun, self.plan.time_scale)
        self._episodes_begun += 1
        for shard in self.registry:
            play.briefing(shard.kind, shard.shard, shard.shards)
        # Time for the shards to unpack their briefings.
        unpacking_s = (1 + _LEAD_IN_PER_BRIEFING_TIME) * (time.monotonic() - began_s)
        play.origin_s = unix_s + unpacking_s + self._lead_in_s()
        self.journal.append(started={"episode": play.number, "origin_s": play.origin_s})
        return play

    def _lead_in_s(self) -> float:
        """Return the wall time from the briefings to an episode's time 0. Users' tasks wait for all of it."""
        resolved = self.plan.resolved
        scenario_s = scenario_lead_in_s(resolved)
        if not self._has_had_users:
            return LEAD_IN_S + scenario_s * self.plan.time_scale
        if resolved.releases_nothing and resolved.scenario.network is None:
            scenario_s = _ONE_SNAPSHOT_S
        return _SHORT_LEAD_IN_S + scenario_s * self.plan.time_scale

    def end_episode(self, play: Play, unix_s: float) -> None:
        self.journal.append(ended={"episode": play.number, "at_s": play.now_s(unix_s)})
        self.play = None

    def _play_of(self, episode: int) -> Play | None:
        return self.play if self.play and self.play.number == episode else None

    def record(self, record: TaskRecord) -> bool:
        """Journal it, unless it is a repeat. Return False if its episode is over, or its task counts as lost."""
        if not (play := self._play_of(record.episode)):
            return False
        if play.ledger.is_news(record):
            self.journal.append(task=record)
            play.ledger.settled.add(record.task)
        return record.task not in play.ledger.lost

    def submit(self, submission: Submission) -> bool:
        """Journal it, unless it is a repeat. Return False if it comes too late for its episode."""
        play = self._play_of(submission.episode)
        if not play or (play.is_closing and not submission.task):
            return False
        if submission.HasField("shard") and not any(one.shard == submission.shard for one in self._rv_shards()):
            raise BadMessage(f"{submission.shard} is no RV shard of this run")
        if play.enter(submission):
            self.journal.append(submitted=submission)
        self._has_had_users = True
        return True

    def file(self, filings: Filings, unix_s: float) -> Receipt:
        """Take an RV shard's filings, in order."""
        check_numbers(filings, "return_s", most=_LONGEST_RETURN_S)
        receipt = Receipt(answer_s=self.play.now_s(unix_s + filings.return_s) if self.play else 0.0)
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
        if play := self._play_of(filing.closed.episode):
            play.open_intakes.discard(filing.closed.shard)
        return play is not None

    def _rv_shards(self) -> list[JoinRequest]:
        return [shard for shard in self.registry if shard.kind == "rv"]

    def address_of(self, play: Play, vehicle: str) -> str | None:
        shards = self._rv_shards()
        hosts = (one for one in shards if vehicle in member_ids(self._world, play.episode, "rv", one.shard, one.shards))
        return next((one.address for one in hosts), None)

    def addresses(self, play: Play) -> dict[str, str]:
        return {
            name: shard.address
            for shard in self.registry
            if shard.kind != "rv"
            for name in member_ids(self._world, play.episode, shard.kind, shard.shard, shard.shards)
        }
