"""On a long road each RSU process hears only of its region, and answers as if it had heard of everyone."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from long_road import long_road
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.protocol.briefing import member_rows
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import RsuReport, Snapshot
from offramp.wire.v1.offloading_pb2 import Outlook
from offramp_bs.aggregator import Aggregator
from offramp_rsu.neighbourhood import Neighbourhood
from offramp_testbed.play.protocol_engine import VirtualTestbed
from support import listed


class Overheard(VirtualTestbed):
    def __init__(self, scenario, regions):
        super().__init__(World(load_scenario(scenario), 0), load_policy("greedy"), 0, regions=regions)
        self.outlooks = []
        self.snapshots = []

    def deliver(self, message):
        if isinstance(message, Outlook | Snapshot):
            (self.outlooks if isinstance(message, Outlook) else self.snapshots).append(message.SerializeToString())
        return super().deliver(message)


FEW = {"request_vehicles": {"count": 60, "speed_mps": 100}, "service_vehicles": {"count": 12}}
PIPELINES = {"tasks": {"shape": "chain", "data": "flows"}, "backhaul": {"reach": 1}, "cloud": {}}


@pytest.mark.parametrize(
    "more", [{"slots": 1}, FEW | {"slots": 4} | PIPELINES, FEW | {"network": {"wired": {"delay_s": [0.01, 0.2]}}}]
)
def test_every_answer_and_result_is_the_same_by_region(more):
    by_region, whole = (Overheard(long_road(45) | more, regions).play() for regions in (9, 1))
    assert by_region.outlooks == whole.outlooks
    assert by_region.outcome().records == whole.outcome().records
    assert sum(map(len, by_region.snapshots)) / 9 < 0.8 * sum(map(len, whole.snapshots))


def test_a_regions_snapshots_do_not_grow_with_the_road():
    short, long = (Overheard(long_road(rsus), rsus // 10).play(0.0).snapshots for rsus in (50, 400))
    assert np.mean([len(one) for one in long]) < 1.2 * np.mean([len(one) for one in short])


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([0, 50, 3000]), st.sampled_from([1, 4]), st.integers(2, 60))
def test_among_scattered_sites_each_rv_that_has_been_heard_gets_the_same_neighbours(seed, width_m, bunching, regions):
    random = np.random.default_rng(seed)
    ids = {"rv": 150, "sv": 80}

    def scattered(count):
        return random.random(count) * width_m + 1j * 20_000 * random.random(count) ** bunching

    sites = scattered(60)
    scenario = listed([{"x_m": one.real, "y_m": one.imag} for one in sites], [0] * ids["rv"], [0] * ids["sv"])
    world = Overheard(scenario, 1).shard_world("cloud")
    stations = (Aggregator(world, regions), Aggregator(world))
    askers = []
    for kind, count in ids.items():
        for at, (here, velocity) in enumerate(zip(scattered(count), random.normal(0, 30, (count, 2)), strict=True)):
            motion = {"x_m": here.real, "y_m": here.imag, "vx_mps": velocity[0], "vy_mps": velocity[1]}
            status = {"sender": f"{kind}-{at}", "motion": motion}
            rsu = f"rsu-{np.abs(sites - here).argmin()}"
            if kind == "rv":
                choices = random.integers(-1, 2, 5, np.int8).tobytes()
                report = RsuReport(sender=rsu, request_vehicles=[status | {"last_choices": choices}])
                askers.append((status["sender"], rsu, here + 0.5 * complex(*velocity)))
            else:
                report = RsuReport(sender=rsu, service_vehicles=[status | {"cpu_hz": 1e9}])
            for station in stations:
                station.receive(0.0, report)

    whole = Neighbourhood(world, stations[1].wake(0.0)[0], 0.0)
    heard = {}
    for snapshot in stations[0].wake(0.0):
        hosted = [world.rsu_ids[row] for row in member_rows(world.tables, "rsu", snapshot.region, regions)]
        heard |= dict.fromkeys(hosted, Neighbourhood(world, snapshot, 0.0))
    for name, rsu, position in askers:
        assert heard[rsu].service_vehicles(position, 0.5) == whole.service_vehicles(position, 0.5)
        assert heard[rsu].neighbour_choices(name, position, 0.5) == whole.neighbour_choices(name, position, 0.5)
