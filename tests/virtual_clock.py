"""The protocol engine, with two shards of each kind, every message serialised and kept, and some of them lost."""

import math

from offramp.episodes import World
from offramp.policies import load_policy
from offramp.rules import load_rules
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.runs.rows import RowMaker
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.background import Background
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import OrderBook
from offramp.scenario import load_scenario
from offramp.summary import Totals
from offramp.wire.v1.base_station_pb2 import JournalEntry, TaskRecord
from offramp_rsu.gatherings import Gatherings
from offramp_rsu.outputs import Outputs
from offramp_testbed.play import protocol_engine as testbed
from offramp_vehicle.request_vehicle import RequestVehicle
from offramp_vehicle.service_vehicle import SvExecutes

SHARDS = 2


class VirtualTestbed(testbed.VirtualTestbed):
    """`drop(now_s, message)` may say that a message is lost. `bare` has the members without faults or delays."""

    def __init__(self, scenario, policy, seed=0, drop=lambda now_s, message: False, ask_ahead_s=None, rules=None):
        self.drop, self._ask_ahead_s, self.sent, self.deciders, self.bare = drop, ask_ahead_s, [], [], {}
        super().__init__(World(load_scenario(scenario).with_rules(load_rules(rules)), seed), load_policy(policy), 0)
        self.wired_ids = self.world.directory.wired_ids

    def start(self, kind):
        for shard in range(SHARDS if kind != "bs" else 1):
            super().start(kind, shard, SHARDS)
        self._wake_order |= {
            name: 10**6 + row for name, row in self.world.resolved.request_ids.items() if name in self._wake_order
        }
        self._agenda[:] = sorted((*due, self._wake_order[name], name) for *due, _, name in self._agenda)

    def new_members(self, kind, world):
        self.bare |= (members := super().new_members(kind, world))
        if kind == "rv" and members:
            self.deciders.append(decider := next(iter(members.values()))._decider)
            if self._ask_ahead_s:  # No round trip takes any time here, to learn it from.
                decider.ask_ahead_s, decider.note_round_trip = self._ask_ahead_s, lambda _: None
        return members

    def restart(self, name):
        """It forgets everything. An RV's open tasks are lost, as the BS has it."""
        kind, row = self.kind_and_row(name)
        if kind == "rv":
            self.ledger.settled.update(self.ledger.open_tasks({self.world.resolved.request_ids[name]}, self.now_s))
        super().start(kind, row, 10**6)

    def kind_and_row(self, name):
        kinds = {"rsu": self.world.resolved.rsu_ids, "cloud": ["cloud"], "bs": ["bs"]}
        kinds |= {kind: self.shard_world(kind).members for kind in ("rv", "sv")}
        return next((kind, names.index(name)) for kind, names in kinds.items() if name in names)

    def play(self, until_s=math.inf, **options):
        super().play(min(until_s, 1000), **options)
        assert until_s < math.inf or self.ledger.complete, "the episode does not end"
        return self

    def deliver(self, message):
        self.sent.append(type(message).FromString(message.SerializeToString()))
        if self.drop(self.now_s, message):
            return []
        assert not isinstance(message, TaskRecord) or self.ledger.is_news(message), "a task is recorded twice"
        return super().deliver(type(message).FromString(message.SerializeToString()))

    def messages(self, kind):
        return [message for message in self.sent if isinstance(message, kind)]

    def leftovers(self, *, with_claims=True):
        """Yield what each member still has of any task. An SV keeps the claim of an upload that was given up."""
        for name, member in self.bare.items():
            held = {}
            if isinstance(member, RequestVehicle):
                held = {"an offload": member.offloads.open or member.offloads.latest, "a failure": member.failures.open}
                held |= {"an upload": not member._radio.is_idle, "a fallback": member._fallbacks.rows}
                own = member._decider.work.resources[member._rv_state.vehicle]
                held["a job"] = own.jobs or own.incoming or own.held_shares
            elif isinstance(member, Server):
                agenda = member.part(Agenda)
                agenda.catch_up(self.now_s)
                held = {"an order": member.part(OrderBook).open, "a subtask": agenda.computer.resource.incoming}
                held["a transfer"] = any(link.jobs for link in agenda._links)
                held["a job"] = agenda.computer.jobs and Background not in member._parts
                held["a share"] = agenda.computer.resource.incoming_spare
                if name in self.wired_ids:
                    held |= {"an output": member.part(Outputs).kept, "an input": member.part(Gatherings).open}
                elif with_claims:
                    held["a claim"] = member.part(SvExecutes).claims
            yield from (f"{name} has {what}" for what, is_held in held.items() if is_held)

    def result(self):
        totals, outcome = Totals(), self.outcome()
        totals.add(outcome)
        pieces = (piece.by_task_id(name_episode=False) for piece in RowMaker(outcome.world).pieces(outcome))
        return totals.summary() | {"tasks": {key: row for piece in pieces for key, row in piece.items()}}


def journalled(path, scenario, finished, *entries, policy="greedy"):
    """A run folder as the BS leaves it: with the first few records of `greedy`, and then these entries."""
    folder, testbed = RunFolder(path), VirtualTestbed(scenario, "greedy").play()
    facts = {"mode": "live", "seed": 0, "episodes": None, "time_scale": 1.0}
    folder.describe(testbed.world.resolved, **facts, policy=policy, policy_fingerprint=policy)
    records = ({"task": record} for record in testbed.messages(TaskRecord)[:finished])
    for entry in ({"started": {}}, *records, *entries):
        Journal(folder.journal_file, JournalEntry).append(**entry)
    return folder
