"""The protocol engine: the services' own members and messages, in one process and on a virtual clock.

Nothing takes time but what the scenario says, so one seed gives one result.
"""

import dataclasses
import heapq
import itertools
import math
from collections import deque
from collections.abc import Iterable

from offramp.episodes import World
from offramp.model.radio import alone_s
from offramp.policies import Policy
from offramp.protocol.briefing import ShardWorld, brief
from offramp.protocol.messages import Message
from offramp.protocol.regions import region_count, stretch
from offramp.results import Outcome
from offramp.runtime.faults import in_scenario
from offramp.runtime.member import Member
from offramp.simulator.polls import LONGEST_STALL_S
from offramp.wire.v1.base_station_pb2 import Snapshot, TaskRecord
from offramp.wire.v1.offloading_pb2 import Execute
from offramp_bs.aggregator import Aggregator
from offramp_bs.ledger import Ledger
from offramp_bs.run import LEAD_IN_S, scenario_lead_in_s
from offramp_bs.scheduler import Scheduler, SchedulingStation
from offramp_rsu.servers import new_cloud, new_rsus
from offramp_testbed.play.live_episode import LiveEpisode
from offramp_vehicle.decider import Decider
from offramp_vehicle.request_vehicle import RequestVehicle
from offramp_vehicle.service_vehicle import new_svs

# Members wake in this order, so that at one instant computing and transfers end first, and RVs then decide as listed.
# In between, RVs that have a task to drop do that. A joint policy runs last, when all RVs have spoken,
# and its choices are all carried out before any RV asks again.
KINDS = ("sv", "rsu", "cloud", "bs", "rv")
_SERVING, _DROPPING, _ANSWERED, _DECIDING, _SCHEDULING = range(5)
_NEVER = math.inf, _SERVING
_REGION_RSUS = 32


class VirtualTestbed:
    """Plays one episode.

    `time_scale` is that of the live run whose twin this is, and sets how long an RV waits for an answer. `regions`
    changes no decision. With them, a long road is played in proportionate time.
    """

    def __init__(self, world: World, policy: Policy, number: int, time_scale: float = 1.0, regions: int = 0) -> None:
        self.world = world
        self._policy = policy
        self._time_scale = time_scale
        self.live = LiveEpisode(world, number)
        rsus = self.live.episode.rsus
        rsu_ids = world.resolved.rsu_ids
        self._traced_rsus = set(itertools.compress(rsu_ids, rsus["uplink_rows"]))
        regions = region_count(len(rsus), regions or math.ceil(len(rsus) / _REGION_RSUS))
        self.regions = [[rsu_ids[row] for row in stretch(rsus, region, regions)] for region in range(regions)]
        self.ledger = Ledger(world, self.live.episode)
        self._records = list[TaskRecord]()
        self.now_s = -LEAD_IN_S / time_scale - scenario_lead_in_s(world.resolved)
        self._gives_up_s = float(self.live.episode.tasks["release_s"].max(initial=0.0)) + LONGEST_STALL_S
        self.members: dict[str, Member] = {}
        self._agenda = list[tuple[float, int, int, str]]()
        self._due = dict[str, tuple[float, int]]()
        self._wanted_s = dict[str, float]()  # A member may since have put off the wake-up that is `_due`.
        self._wake_order = dict[str, int]()
        self._rvs = dict[str, RequestVehicle]()
        self._scheduler: Scheduler | None = None
        self._incarnations = itertools.count()
        for kind in KINDS:
            self.start(kind)

    def shard_world(self, kind: str, shard: int = 0, shards: int = 1) -> ShardWorld:
        briefing = brief(self.world, self.live.number, self.live.episode, kind, shard, shards)
        briefing.time_scale = self._time_scale
        briefing.settled_tasks.extend(self.ledger.settled)
        return ShardWorld(briefing, rules=self.world.resolved.rules)

    def new_members(self, kind: str, world: ShardWorld) -> dict[str, Member]:
        if kind == "rv":
            decider = Decider(world, self._policy, first_number=(next(self._incarnations) << 32) + 1)
            rvs = {name: RequestVehicle(decider, name) for name in world.members}
            self._rvs |= rvs
            return dict(rvs)
        if kind == "sv":
            return dict(new_svs(world))
        if kind == "bs":
            aggregator = Aggregator(world, len(self.regions))
            if not self._policy.is_joint:
                return {"bs": aggregator}
            self._scheduler = Scheduler(self.shard_world("rv"), self._policy)
            return {"bs": SchedulingStation(aggregator, self._scheduler)}
        return dict((new_rsus if kind == "rsu" else new_cloud)(world))

    def start(self, kind: str, shard: int = 0, shards: int = 1) -> None:
        """Start a shard's members afresh."""
        world = self.shard_world("cloud" if kind == "bs" else kind, shard, shards)
        for name, member in in_scenario(world, self.new_members(kind, world)).items():
            self.members[name] = member
            self._due[name] = _NEVER
            self._wake_order.setdefault(name, len(self._wake_order))
            self._arm(name)

    def play(self, until_s: float = math.inf, *, past_the_end: bool = False) -> "VirtualTestbed":
        """Play up to that time, or until every task has ended unless `past_the_end`. Return this testbed."""
        agenda = self._agenda
        while (past_the_end or not self.ledger.complete) and agenda[0][0] <= min(until_s, self._gives_up_s):
            due_s, phase, _, name = heapq.heappop(agenda)
            if (due_s, phase) != self._due[name]:
                continue
            self._due[name] = _NEVER
            self.now_s = max(self.now_s, due_s)
            messages = self.members[name].wake(self.now_s) if self._wanted_s[name] <= self.now_s else []
            self._arm(name)
            if messages:
                self.send(messages)
        return self

    @property
    def is_endless(self) -> bool:
        """Whether it has been given up, so that `play` goes no further."""
        return self._agenda[0][0] > self._gives_up_s

    def _arm(self, name: str) -> None:
        """Put the member's next wake-up on the agenda. An entry that this outdates is skipped when it comes up."""
        due_s = max(self.members[name].due_s, self.now_s)
        self._wanted_s[name] = due_s
        phase = self._phase_of(name, due_s)
        if (due_s, phase) < self._due[name]:
            self._due[name] = due_s, phase
            heapq.heappush(self._agenda, (due_s, phase, self._wake_order[name], name))

    def _phase_of(self, name: str, due_s: float) -> int:
        if rv := self._rvs.get(name):
            if rv.fail_s <= due_s:
                return _DROPPING
            return _ANSWERED if self._scheduler and rv.has_chosen else _DECIDING
        if self._scheduler and name == "bs" and self._scheduler.rounds.due_s <= due_s:
            return _SCHEDULING
        return _SERVING

    def send(self, messages: Iterable[Message]) -> None:
        """Deliver the messages, and all that they lead to at this instant."""
        waiting = deque(messages)
        while waiting:
            waiting += self.deliver(waiting.popleft())

    def deliver(self, message: Message) -> list[Message]:
        """Hand a message to its receivers, and return their answers."""
        if isinstance(message, TaskRecord):
            self._record(message)
            return []
        answers = list[Message]()
        for name in self.regions[message.region] if isinstance(message, Snapshot) else (message.receiver,):
            answers += self.members[name].receive(self.now_s, message)
            self._arm(name)
        if isinstance(message, Execute) and self._never_ends(message):
            self._gives_up_s = -math.inf
        return answers

    def _never_ends(self, execute: Execute) -> bool:
        """Return whether an upload takes too long, and its task will not be dropped.

        On a link with a trace, the rate that it has is only the expected one.
        """
        if execute.receiver in self._traced_rsus:
            return False
        is_too_long = alone_s(execute.input_bytes, execute.full_rate_bps) > LONGEST_STALL_S
        row = self.live.task_rows.get(execute.task)
        return is_too_long and (row is None or not self.live.tasks[row].drops)

    def _record(self, record: TaskRecord) -> None:
        if self.ledger.is_news(record):
            self.ledger.settled.add(record.task)
            self.live.enter(record)
            self._records.append(record)
            self._gives_up_s = max(self._gives_up_s, self.now_s + LONGEST_STALL_S)

    def outcome(self) -> Outcome:
        return dataclasses.replace(self.live.outcome(), records=self._records)
