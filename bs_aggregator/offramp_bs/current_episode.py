"""The episode that the BS is playing: its clock, its open tasks, its briefings, and when it may end."""

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.protocol.briefing import brief
from offramp.wire.v1.base_station_pb2 import Submission
from offramp.wire.v1.episode_pb2 import Briefing
from offramp_bs.ledger import Ledger

MOST_OVERTIME_S = 10.0
"""How long users' tasks are still taken while older ones run on. Without a limit, urgent ones could starve those."""


class CurrentEpisode:
    """One episode, from its briefings to its last record.

    With users' tasks it lasts at least to the end of its slots. Then it *is closing*: the RV shards stop taking such
    tasks, and it ends when each of its `open_intakes` has said that all of its own are on record.
    """

    def __init__(self, world: World, number: int, time_scale: float, origin_s: float = 0.0) -> None:
        self._world = world
        self.number = number
        self.time_scale = time_scale
        self.origin_s = origin_s
        self.tables = episode_at(world.draw([number]), 0)
        self.ledger = Ledger(world, self.tables)
        self.has_users = world.resolved.releases_nothing
        self.open_intakes: set[int] = set()
        self.is_closing = False
        self._older_tasks: set[str] | None = None  # Those that were open when the slots ended.
        self._slots_end_s = world.resolved.slots * world.resolved.scenario.slot_s
        self._last_release_s = float(self.tables.tasks["release_s"].max(initial=self._slots_end_s))
        self._briefings: dict[tuple[str, int, int], Briefing] = {}

    def now_s(self, unix_s: float) -> float:
        """Return the scenario time at that Unix time."""
        return (unix_s - self.origin_s) / self.time_scale

    def open_for_s(self, unix_s: float) -> float:
        """Return the wall time for which users' tasks keep it open at least."""
        return (self._slots_end_s - self.now_s(unix_s)) * self.time_scale if self.has_users else 0.0

    def should_close(self, unix_s: float) -> bool:
        """Return whether the slots are over, and their tasks too. Users' new tasks would wait for any that are not."""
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
        """Return a shard's briefing, with the tasks that are settled by now."""
        if (kind, shard, shards) not in self._briefings:
            self._briefings[kind, shard, shards] = brief(self._world, self.number, self.tables, kind, shard, shards)
        briefing = self._briefings[kind, shard, shards]
        briefing.origin_s = self.origin_s
        briefing.time_scale = self.time_scale
        briefing.settled_tasks[:] = self.ledger.settled.intersection(briefing.task_ids)
        return briefing

    def own_briefing(self) -> Briefing:
        """Return the BS's own briefing, which is that of a shard with no members."""
        return self.briefing("sv", len(self.tables.vehicles), 1)
