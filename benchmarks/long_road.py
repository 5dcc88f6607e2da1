"""What one process of ten RSUs is sent, and the CPU time that it takes, as the road grows. On the virtual clock.

    python benchmarks/long_road.py [--rsus 30 100 300 1000]

Each road has the paper's density, and is played twice: with a snapshot for each region, and with one for all.
The process is that of the road's middle. Its time is that of its RSUs' logic and of decoding their snapshots.
"""

import argparse
import time
from collections import Counter

from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import Snapshot
from offramp_testbed.play.protocol_engine import VirtualTestbed

RSUS_A_PROCESS, SLOTS = 10, 1


def long_road(rsus):
    return {
        "slots": SLOTS,
        "road": {"length_m": rsus * 1000 / 3},
        "rsus": {"count": rsus},
        "request_vehicles": {"count": rsus * 20 // 3},
        "service_vehicles": {"count": rsus * 8 // 3},
    }


class Timed:
    """A member whose calls are charged to an account, from time 0 on."""

    def __init__(self, member, account):
        self._member, self._account = member, account

    @property
    def due_s(self):
        return self._member.due_s

    def wake(self, now_s):
        return self._account.charged(now_s, self._member.wake, now_s)

    def receive(self, now_s, message):
        return self._account.charged(now_s, self._member.receive, now_s, message)


class Account(Counter):
    def charged(self, now_s, call, *arguments):
        began_s, result = time.thread_time(), call(*arguments)
        self["cpu_s"] += (time.thread_time() - began_s) * (now_s >= 0)
        return result


class Measured(VirtualTestbed):
    def __init__(self, rsus, by_region):
        world = World(load_scenario(long_road(rsus)), 0)
        super().__init__(world, load_policy("coop"), 0, regions=rsus // RSUS_A_PROCESS if by_region else 1)
        self.process, self.station = Account(), Account()
        self._own = self.shard_world("rsu", rsus // RSUS_A_PROCESS // 2, rsus // RSUS_A_PROCESS)
        self.members |= {name: Timed(self.members[name], self.process) for name in self._own.members}
        self.members["bs"] = Timed(self.members["bs"], self.station)

    def deliver(self, message):
        if not isinstance(message, Snapshot) or self._own.members[0] not in self.regions[message.region]:
            return super().deliver(message)
        data = message.SerializeToString()
        self.process["bytes"] += len(data) * (self.now_s >= 0)
        message = self.process.charged(self.now_s, Snapshot.FromString, data)
        # A process's RSUs arrange a snapshot once for all, so its own must be the first to get it.
        self.regions[message.region].sort(key=lambda name: name not in self._own.members)
        return super().deliver(message)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rsus", type=int, nargs="+", default=[30, 100, 300, 1000])
    print("for each scenario second:       snapshots, kB     its CPU, ms      the BS's, ms")
    print(" RSUs    RVs  decisions  same   region   whole   region   whole   region   whole")
    for rsus in parser.parse_args().rsus:
        runs = [Measured(rsus, by_region).play() for by_region in (True, False)]
        tasks = [run.outcome().records for run in runs]
        decisions = sum(len(task.subtasks) for task in tasks[0])
        figures = [run.process["bytes"] / run.now_s / 1e3 for run in runs]
        figures += [1e3 * getattr(run, who)["cpu_s"] / run.now_s for who in ("process", "station") for run in runs]
        same = "yes" if tasks[0] == tasks[1] else "NO"
        print(f"{rsus:5}{rsus * 20 // 3:7}{decisions:11}{same:>6}", *(f"{one:7.0f} " for one in figures), flush=True)


if __name__ == "__main__":
    main()
