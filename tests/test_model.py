"""The rules one by one, and what must hold of any schedule that they make."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.model import randomness
from offramp.model.episode import Edge, Rsu, Subtask, Task
from offramp.model.mobility import Motion, coast, contact_s, distance_m, motion_at
from offramp.model.ordering import Entry, nearest_rsu, sorted_by_x
from offramp.model.places import contact_probability
from offramp.model.ranking import add_upward_ranks, sort_by_rank
from offramp.model.tables import new_table, records_of, table_of
from offramp.scenario import load_scenario
from strategies import drawn_scenarios
from support import listed, subtask, sv_that_turns_away, task

CONSTANTS = World(load_scenario(), 0).constants
coordinates = st.floats(-140, 140)
velocities = st.integers(-40, 40).map(float)


def test_ranks_of_the_heft_papers_example():
    """Topcuoglu, Hariri and Wu 2002, Fig. 3."""
    own_terms = np.array([39, 50, 43, 38, 35, 38, 33, 30, 50, 44]) / 3
    overheads = {
        1: {2: 18, 3: 12, 4: 9, 5: 11, 6: 14}, 2: {8: 19, 9: 16}, 3: {7: 23}, 4: {8: 27, 9: 23}, 5: {9: 13},
        6: {8: 15}, 7: {10: 17}, 8: {10: 11}, 9: {10: 13}, 10: {},
    }  # fmt: skip
    edges = table_of(Edge, [Edge(to - 1, cost) for out in overheads.values() for to, cost in out.items()])
    subtasks, ranks = new_table(Subtask, 10), new_table(Entry, 10)
    subtasks["edge_count"] = [len(out) for out in overheads.values()]
    subtasks["first_edge"] = np.cumsum(subtasks["edge_count"]) - subtasks["edge_count"]
    subtasks["topological"], ranks["value"] = range(10), own_terms
    add_upward_ranks(subtasks, edges, ranks)
    assert ranks["value"] == pytest.approx([108, 77, 80, 80, 69, 63.333, 42.667, 35.667, 44.333, 14.667], abs=1e-3)
    sort_by_rank(ranks)
    assert list(ranks["index"] + 1) == [1, 3, 4, 2, 5, 6, 9, 7, 8, 10]


@given(coordinates, coordinates, velocities, velocities)
def test_contact_time_ends_at_the_edge_of_the_range(x_m, y_m, vx_mps, vy_mps):
    rv, sv = Motion(0.0, 0.0, 20.0, 0.0, True), Motion(x_m, y_m, vx_mps, vy_mps, True)
    time_s = contact_s(CONSTANTS, rv, sv)
    if (vx_mps, vy_mps) == (20, 0):
        assert time_s == math.inf
    else:
        assert time_s > 0
        assert distance_m(coast(rv, time_s), *coast(sv, time_s)[:2]) == pytest.approx(200)


@pytest.mark.parametrize(("contact", "expected"), [(0.1, 0), (0.2, 0), (0.3, 0.25), (0.6, 1), (math.inf, 1)])
def test_eq_20_rises_from_the_expected_delay_to_the_allowed_one(contact, expected):
    assert contact_probability(contact, 0.2, 0.6) == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(-5, 5)), min_size=1, max_size=12), st.integers(-6, 6))
def test_the_search_for_the_nearest_rsu_agrees_with_trying_all(sites, x_m):
    rsus = table_of(Rsu, [Rsu(0, x, y, 1, 1) for x, y in sites])
    expected = min(range(len(sites)), key=lambda at: (sites[at][0] - x_m) ** 2 + sites[at][1] ** 2)
    assert nearest_rsu(rsus, sorted_by_x(rsus), Motion(x_m, 0.0, 0.0, 0.0, True)) == expected


def test_a_drawn_vehicle_wraps_only_at_a_slot_boundary():
    episode = episode_at(World(load_scenario(), 0).draw([0]), 0)
    vehicle = episode.vehicles[0]
    vehicle.x_m, vehicle.vx_mps = 990, 20
    positions = [motion_at(CONSTANTS, vehicle, episode.samples, time_s).x_m for time_s in (1.9, 2.0, 51.9, 52.0)]
    assert positions == pytest.approx([1028, 30, 1028, 30])


def test_draws_are_uniform_and_unrelated_between_neighbouring_counters():
    keys = randomness.fold(np.zeros(1, np.uint64), np.arange(100_000, dtype=np.uint64))
    first, second = randomness.uniform(keys, 0), randomness.uniform(keys, 1)
    assert np.histogram(first, 10, (0, 1))[0] == pytest.approx(10_000, rel=0.04)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.015


def test_a_lost_result_is_decided_again_and_its_energy_still_counts(tmp_path):
    result = offramp.simulate(sv_that_turns_away(tmp_path), "nearest", tasks=True)
    row = result["tasks"]["t"]["subtasks"]["a"]
    assert (row["place"], row["lost_results"], result["decisions"], result["places"]["sv"]) == ("mec", 1, 2, 0.5)
    first_upload_s = row["decided_s"] - 1.0
    assert 0 < first_upload_s < 0.05
    assert row["energy_j"] == pytest.approx(0.2 * (first_upload_s + row["upload_s"]))


def test_two_equal_uploads_each_take_twice_as_long():
    def upload_s(vehicles):
        tasks = [task(f"t{at}", f"rv-{at}") for at in range(vehicles)]
        result = offramp.simulate(listed(rvs=[50] * vehicles, tasks=tasks), "mec", tasks=True)["tasks"]
        return [row["subtasks"]["a"]["upload_s"] for row in result.values()]

    assert upload_s(2) == pytest.approx(2 * [2 * upload_s(1)[0]])


@pytest.mark.parametrize("policy", ["greedy", "mec", "nearest", "dcom"])
def test_subtasks_without_any_work_finish_at_once(policy):
    nothing = task("t", "rv-0", subtask("a", 0, 0), subtask("b", 0, 0, after="a"))
    assert offramp.simulate(listed(svs=[60], tasks=[nothing]), policy)["mean_cost"] == 0


@given(drawn_scenarios(), st.sampled_from(["random", "greedy", "nearest", "mec"]), st.integers(0, 2**63 - 1))
def test_every_schedule_keeps_the_rules(scenario, policy, seed):
    world = World(load_scenario(scenario), seed)
    episode, slot_s = episode_at(world.draw([0]), 0), world.constants.slot_s
    results = offramp.simulate(scenario, policy, seed=seed, tasks=True)["tasks"]
    cpus_hz = dict(zip(world.resolved.vehicle_ids, episode.vehicles["cpu_hz"], strict=True))
    cpus_hz |= zip(world.resolved.rsu_ids, episode.rsus["cpu_hz"], strict=True)
    computing, sending, working, holders = defaultdict(list), defaultdict(list), defaultdict(list), defaultdict(set)

    tasks = records_of(Task, episode.tasks)
    assert len(results) == len(tasks)
    for drawn in tasks:
        result = results[world.task_id(drawn)]
        rv, rows = result["vehicle"], list(result["subtasks"].values())
        assert result["delay_s"] == pytest.approx(max(row["finish_s"] for row in rows) - drawn.release_s)
        working[rv].append((min(row["decided_s"] for row in rows), drawn.release_s + result["delay_s"]))
        for position, row in enumerate(rows):
            part, cpu = episode.subtasks[drawn.first_subtask + position], row["server"] or rv
            successors = episode.edges["successor"][part.first_edge : part.first_edge + part.edge_count]
            assert len(successors) or position == len(rows) - 1
            assert all(rows[successor]["decided_s"] >= row["finish_s"] for successor in successors)
            assert drawn.release_s <= row["decided_s"] <= row["compute_start_s"] - row["upload_s"] + 1e-9
            computing[cpu].append((row["compute_start_s"], row["compute_start_s"] + row["cycles"] / cpus_hz[cpu]))
            assert computing[cpu][-1][1] <= row["finish_s"] + 1e-9
            serial = scenario["execution"] == "serial"
            sending[rv].append((row["decided_s"], row["finish_s"] if serial else row["decided_s"] + row["upload_s"]))
            if row["place"].startswith("sv"):
                holders[cpu, row["decided_s"] // slot_s].add(rv)

    for intervals in itertools.chain(computing.values(), sending.values(), working.values()):
        assert all(before[1] <= after[0] + 1e-9 for before, after in itertools.pairwise(sorted(intervals)))
    assert all(len(rvs) == 1 for rvs in holders.values())
