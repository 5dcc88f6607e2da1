"""Searches for faults in the services' logic, by seed.

    python tests/fault_search.py 0 10000     # from the first seed up to the second
    python tests/fault_search.py 1234        # that one alone, with its traceback and its scenario

A seed gives a scenario, a policy and a few seconds of trouble: delays, lost and repeated messages, silences, and
restarts that lose a member's state. When the trouble is over, the run must come to rest with every invariant whole.
Every third seed has actions, and every fifth a joint policy.
"""

import json
import sys
from collections import defaultdict
from random import Random

from offramp.model.episode import NOBODY
from offramp.model.failures import DEADLINE
from offramp.model.inputs import stays_away
from offramp.model.kinds import is_wired
from offramp.model.resource import SHARED
from offramp.model.wires import wire_s
from offramp.model.work import DONE
from offramp.runtime.server.agenda import Agenda
from offramp.runtime.server.member import Server
from offramp.runtime.server.orders import OrderBook
from offramp.wire.v1.base_station_pb2 import Snapshot, TaskRecord
from offramp.wire.v1.offloading_pb2 import Cancelled
from offramp_vehicle.service_vehicle import Leasing
from strategies import any_action, any_actions, study_scenario, wider_scenario, with_actions
from virtual_clock import VirtualTestbed

TROUBLE_S = 4.0
REST_S = 30.0
SOON_S = 1e-9


def draw_scenario(random):
    is_study = random.random() < 0.6
    scenario = (study_scenario if is_study else wider_scenario)(random) | {
        "slot_s": random.choice([0.3, 2]),
        "broadcast_s": random.choice([0.1, 0.3, 0.3]),
    }
    for key in ("request_vehicles", "service_vehicles"):  # Or they would drive off, and their links fade for ever.
        for vehicle in scenario[key]:
            vehicle["vx_mps"] /= 4
    if random.random() < 0.25:
        stream = {"subtasks": [1, 4], "data": random.choice(["flows", "uploaded"]), "input_bytes": [0, 2e5]}
        stream["shape"] = random.choice(["random", "chain", "pieces"])
        stream["on_deadline"] = random.choice(["finish", "drop"]) if is_study else "finish"
        classes = {"a": stream | {"arrivals": "poisson", "rate_hz": 1}, "b": {"priority": 1, "subtasks": 1}}
        scenario |= {"slots": 1, "tasks": {"classes": classes}}

    def link(most_s):
        delay_s = random.choice([0, [0, most_s], {"exponential": most_s / 3}, most_s])
        return {"delay_s": delay_s, "loss": random.choice([0, 0.1])}

    if random.random() < 0.7:
        radio, wired = link(random.choice([0.01, 0.3])), link(random.choice([0.002, 0.05]))
        scenario["network"] = {"radio": radio, "wired": wired, "ask_first": random.random() < 0.3}
    names = [one["id"] for key in ("rsus", "request_vehicles", "service_vehicles") for one in scenario[key]]
    names += ["bs", *["cloud"] * ("cloud" in scenario)]
    silences = range(random.choice([0, 1, 3]))
    faults = [
        {"stop": random.choice(names), "at_s": random.uniform(0, 2), "for_s": random.uniform(0, 2)} for _ in silences
    ]
    return scenario | {"faults": faults}, names


def draw_trial(seed, random):
    """Return a scenario, its members' names and a policy."""
    scenario, names = draw_scenario(random)
    policy = random.choice(["random", "random", "greedy", "nearest", "coop"])
    if seed % 3 == 0:
        scenario = with_actions(scenario, random)
        policy = random.choice([any_action, any_action, "tuned"])
    if seed % 5 == 0:
        scenario.setdefault("decide_every_s", random.uniform(0.01, 0.2))
        policy = any_actions
    return scenario, names, policy


class Troubled(VirtualTestbed):
    def __init__(self, scenario, policy, seed, random):
        self._random, self._repeats = random, []
        self._loss, self._repetition = random.choice([0, 0.02, 0.15]), random.choice([0, 0.05, 0.3])
        self._holders, self._runs, self._lives = {}, defaultdict(dict), defaultdict(int)
        super().__init__(scenario, policy, seed, drop=self._is_lost, ask_ahead_s=random.choice([None, 0.005]))

    def _is_lost(self, now_s, message):
        return now_s < TROUBLE_S and not isinstance(message, TaskRecord) and self._random.random() < self._loss

    def restart(self, name):
        self._lives[name] += 1
        super().restart(name)

    def deliver(self, message):
        """A repeat comes with the next message, or much later."""
        if self.now_s < TROUBLE_S and not isinstance(message, TaskRecord) and self._random.random() < self._repetition:
            self._repeats.append((self.now_s + self._random.choice([0, 0, self._random.random()]), message))
        due = [one for at_s, one in self._repeats if at_s <= self.now_s]
        self._repeats = [(at_s, one) for at_s, one in self._repeats if at_s > self.now_s]
        deliver = super().deliver
        answers = [answer for one in (message, *due) for answer in deliver(one)]
        self._check_lease(message)
        self._check_cancels(answers)
        return answers

    def send(self, messages):
        self._note_runs()
        messages = list(messages)
        self._check_cancels(messages)
        super().send(messages)

    def _check_lease(self, message):
        for name in () if isinstance(message, Snapshot | TaskRecord) else (message.sender, message.receiver):
            if (
                name in self.world.resolved.service_ids
                and (lease := self.bare[name].part(Leasing).lease).holder != NOBODY
            ):
                holder = self._holders.setdefault((name, lease.slot), lease.holder)
                assert holder == lease.holder, f"{name} is leased twice in slot {lease.slot}"

    def _check_cancels(self, answers):
        for one in answers:
            if isinstance(one, Cancelled):
                orders = self.bare[one.sender].part(OrderBook).of_task(one.receiver, one.task)
                assert not orders, f"{one.sender} works on for a task that has failed"

    def _note_runs(self):
        """Each order that has started, by its server's life."""
        for name, server in self.bare.items():
            if not isinstance(server, Server):
                continue
            computer = server.part(Agenda).computer.resource
            assert computer.jobs <= computer.capacity, f"{name} is over its capacity"
            for order in server.part(OrderBook).open:
                if order.run and order.run.job.start_s < float("inf"):
                    self._runs[name, self._lives[name]][order.run.job.row] = order

    def check_cores(self):
        for (name, _), orders in self._runs.items():
            numbers = [(order.rv, order.request.number) for order in orders.values()]
            assert len(set(numbers)) == len(numbers), f"{name} computes one subtask twice"
            computer = self.bare[name].part(Agenda).computer.resource
            jobs = [order.run.job for order in orders.values()]
            for job in jobs if computer.discipline != SHARED else ():
                at_s = job.start_s + SOON_S
                busy = sum(one.share for one in jobs if one.start_s < at_s < one.end_s)
                assert busy <= computer.units + 1e-9, f"a core of {name} is given twice"

    def check_data(self):
        """A subtask that used a far input waited for its wire. An output that was lost has been made again since."""
        outcome = self.outcome()
        episode, progress = outcome.episode, outcome.progress
        for task in outcome.tasks[outcome.ended]:
            for row in range(task.first_subtask, task.first_subtask + task.subtask_count):
                own, subtask = progress[row], episode.subtasks[row]
                if own.state != DONE:
                    continue
                assert task.release_s <= own.decided_s <= own.joined_s <= own.compute_start_s, "it starts too soon"
                for flow in episode.flows[subtask.first_flow :][: subtask.flow_count]:
                    source = progress[task.first_subtask + flow.source]
                    if flow.bytes > 0 and stays_away(source.kind, source.fraction) and is_wired(own.kind):
                        least_s = wire_s(episode, source.server, own.server, flow.bytes)
                        assert own.joined_s >= own.decided_s + least_s - SOON_S, "a subtask starts before its data"

    def check_failures(self):
        """A task that may be dropped is over by its deadline, and no other is dropped."""
        outcome = self.outcome()
        tasks = outcome.tasks
        may_drop = outcome.ended & tasks["drops"]
        assert (outcome.stay_s <= tasks["deadline_s"] + SOON_S)[may_drop].all(), "a task outlasts its drop"
        assert may_drop[outcome.failure == DEADLINE].all(), "a task is dropped that was to finish"
        recorded = [record.task for record in outcome.records]
        assert len(set(recorded)) == len(recorded) == outcome.ended.sum(), "a task is not counted once"


def try_seed(seed):
    random = Random(seed)
    scenario, names, policy = draw_trial(seed, random)
    testbed = Troubled(scenario, policy, seed, random)
    for at_s in sorted(random.uniform(0, TROUBLE_S / 2) for _ in range(random.choice([0, 1, 4]))):
        testbed.play(at_s, past_the_end=True).restart(random.choice(names))
    testbed.play(300)
    assert testbed.ledger.complete, "an RV waits for ever"
    until_s = max(testbed.now_s, TROUBLE_S) + REST_S
    while testbed.now_s < until_s and any(testbed.leftovers(with_claims=False)):
        testbed.play(testbed.now_s + 1, past_the_end=True)
    testbed.check_cores()
    testbed.check_data()
    testbed.check_failures()
    for leftover in testbed.leftovers(with_claims=False):
        raise AssertionError(f"{leftover} for ever")


def failures(seeds):
    for seed in seeds:
        try:
            try_seed(seed)
        except Exception as error:
            yield f"{type(error).__name__}: {error}; `python tests/fault_search.py {seed}` replays it"


if __name__ == "__main__":
    first, *end = map(int, sys.argv[1:])
    if not end:
        print(json.dumps(draw_trial(first, Random(first))[0]))
        try_seed(first)
    found = sum(print(failure, flush=True) or 1 for failure in failures(range(first, *end) if end else ()))
    sys.exit(f"{found} seeds failed" if found else 0)
