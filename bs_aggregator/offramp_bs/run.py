"""A run as the BS keeps it: its folder, its shards and its current episode. It opens no socket."""

import time
from dataclasses import dataclass
from pathlib import Path

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.errors import InputError
from offramp.run_folder import LOGS, RunFolder, claim_folder
from offramp.scenario import Setting
from offramp.wire.journal import append_entry
from offramp.wire.scene import brief, member_rows
from offramp.wire.v1.base_station_pb2 import EpisodeEnd, EpisodeStart, JoinRequest, JournalEntry, TaskRecord
from offramp.wire.v1.episode_pb2 import Briefing
from offramp_bs.ledger import Ledger
from offramp_bs.roll import Roll

MAX_LIVE_SUBTASKS = 1_000_000

_LEAD_IN_S = 0.5
_LEAD_IN_PERIODS = 3
_LEAD_IN_PER_BRIEFING_TIME = 3


@dataclass(frozen=True)
class Plan:
    """`episodes` is None for a run that goes on until it is stopped."""

    setting: Setting
    seed: int
    episodes: int | None
    time_scale: float


def check_live_size(world: World) -> None:
    if world.most_subtasks > MAX_LIVE_SUBTASKS:
        raise InputError(
            f"an episode could have {world.most_subtasks:,} subtasks, over the live limit of {MAX_LIVE_SUBTASKS:,}; "
            "lower `slots` and play more episodes"
        )


class Play:
    """One episode. `briefings` are by kind and shard."""

    def __init__(self, world: World, number: int, roll: Roll) -> None:
        self.number, self.origin_s = number, 0.0
        self.episode = episode_at(world.draw([number]), 0)
        self.ledger = Ledger(world, self.episode)
        self.briefings = {
            (shard.kind, shard.shard): brief(world, number, self.episode, shard.kind, shard.shard, shard.shards)
            for shard in roll
        }
        self.own_briefing = brief(world, number, self.episode, "sv", len(self.episode.vehicles), 1)

    def set_clock(self, origin_s: float, time_scale: float) -> None:
        self.origin_s = origin_s
        for briefing in (self.own_briefing, *self.briefings.values()):
            briefing.origin_s, briefing.time_scale = origin_s, time_scale


class Run:
    def __init__(self, plan: Plan, path: Path) -> None:
        self.plan, self.folder = plan, RunFolder(path)
        self.roll = Roll(plan.setting)
        self.play: Play | None = None
        self._world = World(plan.setting, plan.seed)
        self._episodes_begun = 0
        check_live_size(self._world)
        self._world.draw([0])  # Compiles what it needs before anyone waits for it.
        claim_folder(path, may_hold=LOGS)
        self._describe()

    def _describe(self, **policy: str) -> None:
        facts = {"seed": self.plan.seed, "episodes": self.plan.episodes, "time_scale": self.plan.time_scale}
        self.folder.describe(self.plan.setting, mode="live", **policy, **facts)

    def _journal(self, **entry: object) -> None:
        append_entry(self.folder.journal_file, JournalEntry(**entry))  # type: ignore[arg-type]

    def admit(self, request: JoinRequest) -> None:
        self.roll.admit(request)
        if request.kind == "rv":
            self._describe(policy=request.policy, policy_fingerprint=request.policy_fingerprint)
        self._journal(joined=request)

    @property
    def is_over(self) -> bool:
        return self.play is None and self._episodes_begun == self.plan.episodes

    def begin_episode(self, unix_s: float) -> Play:
        began_s = time.monotonic()
        play = self.play = Play(self._world, self._episodes_begun, self.roll)
        self._episodes_begun += 1
        # Time for the shards to unpack their briefings, and for a snapshot to go round.
        lead_in_s = _LEAD_IN_S + (1 + _LEAD_IN_PER_BRIEFING_TIME) * (time.monotonic() - began_s)
        lead_in_s += _LEAD_IN_PERIODS * min(self.plan.setting.scenario.broadcast_s, 0.1) * self.plan.time_scale
        play.set_clock(unix_s + lead_in_s, self.plan.time_scale)
        self._journal(started=EpisodeStart(episode=play.number, origin_s=play.origin_s))
        return play

    def end_episode(self, now_s: float) -> None:
        if self.play:
            self._journal(ended=EpisodeEnd(episode=self.play.number, at_s=now_s))
        self.play = None

    def record(self, record: TaskRecord) -> None:
        """A record of an earlier episode is a repeat, since that one ended only when it had them all."""
        if self.play and record.episode == self.play.number and self.play.ledger.enter(record):
            self._journal(task=record)

    def briefing(self, request: JoinRequest) -> Briefing | None:
        return self.play.briefings.get((request.kind, request.shard)) if self.play else None

    def addresses(self) -> dict[str, str]:
        addresses, setting = {}, self.plan.setting
        for shard in self.roll:
            if self.play and shard.kind != "rv":
                ids = setting.rsu_ids if shard.kind == "rsu" else setting.vehicle_ids
                rows = member_rows(self.play.episode, shard.kind, shard.shard, shard.shards)
                addresses.update({ids[row]: shard.address for row in rows})
        return addresses
