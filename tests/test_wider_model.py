"""Data on edges, cores, disciplines and standard channels, against their invariants and outside figures."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.model.episode import Constants
from offramp.model.jit import as_compiled
from offramp.model.kinds import MEC, SV
from offramp.model.radio import RADIO_MODELS, line_of_sight_probability, mean_snr_per_w
from offramp.model.tables import as_record
from offramp.scenario import load_scenario
from strategies import wider_scenarios
from support import case, listed, subtask, task

SOON_S = 1e-9
policies = st.sampled_from(["greedy", "random", "coop", "dcom"])


def constants_of(**radio):
    return as_record(Constants, World(load_scenario({"radio": {"v2v_carrier_hz": 5e9, **radio}}), 0).constants)


def losses_db(constants, distance_m, links=4000, now_s=0.0, kind=SV):
    with as_compiled():
        snrs = [mean_snr_per_w(constants, kind, 7, server, distance_m, False, now_s) for server in range(links)]
    return -10 * np.log10(np.array(snrs) * constants.noise_w)


@pytest.mark.parametrize("kind", [MEC, SV])
@pytest.mark.parametrize(
    ("model", "distance_m", "loss_db", "chance"),
    [
        ("3gpp-urban", 10, 68.1913, 0.936871),
        ("3gpp-urban", 100, 84.8913, 0.335810),
        ("3gpp-urban", 1000, 101.5913, 0.000012),
        ("3gpp-highway", 10, 66.3794, 0.999510),
        ("3gpp-highway", 100, 86.3794, 0.840313),
        ("3gpp-highway", 1000, 106.3794, 0.015),
    ],
)
def test_the_standard_channels_match_the_vectors_of_ns3(kind, model, distance_m, loss_db, chance):
    assert line_of_sight_probability(RADIO_MODELS.index(model), distance_m) == pytest.approx(chance, abs=1e-6)
    losses = losses_db(constants_of(model=model, shadowing_db=0), distance_m, kind=kind)
    assert losses.min() == pytest.approx(loss_db, abs=1e-4)
    mean_db = 5 + max(0, 15 * math.log10(distance_m) - 41)
    blocked = (1 - chance) * (1 + math.erf(mean_db / 4 / math.sqrt(2))) / 2
    assert np.mean(losses > loss_db + 1e-3) == pytest.approx(blocked, abs=0.025)


def test_shadowing_and_blockage_are_independent_and_last_for_the_coherence_time():
    constants = constants_of(model="3gpp-highway", coherence_s=2)
    blockage = losses_db(constants_of(model="3gpp-highway", coherence_s=2, shadowing_db=0), 1000)
    shadowing = (first := losses_db(constants, 1000)) - blockage
    assert (shadowing.mean(), shadowing.std()) == pytest.approx((0, 3), abs=0.15)
    assert (np.median(blockage) - 106.3794, blockage.std()) == pytest.approx((9, 4), abs=0.3)
    assert np.corrcoef(shadowing, blockage)[0, 1] == pytest.approx(0, abs=0.05)
    assert (losses_db(constants, 1000, now_s=1.99) == first).all()
    assert np.corrcoef(losses_db(constants, 1000, now_s=2), first)[0, 1] == pytest.approx(0, abs=0.05)


def queue(rsu, **classes):
    """One RSU at a load of 0.8, where a subtask takes a second on average. Returns the summary."""
    tasks = {"arrivals": "poisson", "subtasks": 1, "input_bytes": 0, "cycles": {"exponential": 1e9}, "deadline_s": 99}
    tasks |= classes.pop("tasks", {}) | ({"classes": classes} if classes else {})
    members = {"rsus": {"count": 1, "cpu_hz": 1e9, **rsu}, "request_vehicles": {"count": 4}}
    scenario = {"execution": "concurrent", "slot_s": 1000, "slots": 100, "service_vehicles": {"count": 0}, **members}
    return offramp.simulate(scenario | {"tasks": {"rate_hz": 0.2} | tasks}, "mec", episodes=20)


@pytest.mark.parametrize(
    ("rsu", "tasks", "mean_s"),
    [
        ({}, {}, 5),
        ({}, {"cycles": 1e9}, 3),
        ({"cores": 4}, {"rate_hz": 0.8}, 1.7455),
        ({"discipline": "shared"}, {"cycles": 1e9}, 5),
        ({"discipline": "shared"}, {"cycles": {"lognormal": [1e9, 1.2e9]}}, 5),
    ],
    ids=["M/M/1", "M/D/1", "M/M/4", "M/D/1 shared", "M/G/1 shared"],
)
def test_a_queue_keeps_to_its_formula(rsu, tasks, mean_s):
    assert queue(rsu, tasks=tasks)["mean_delay_s"] == pytest.approx(mean_s, rel=0.02)


def test_two_priorities_keep_to_their_formula():
    classes = queue({"discipline": "priority"}, tasks={"rate_hz": 0.1}, high={"priority": 1}, low={})["classes"]
    assert [classes[name]["mean_delay_s"] for name in ("high", "low")] == pytest.approx([2.3333, 7.6667], rel=0.02)


def played(scenario, policy):
    """Each subtask's row, with its keys, its task's keys, and its computer's."""
    rows = offramp.simulate(scenario, policy, tasks=True)["tasks"]
    members = (*scenario["rsus"], *scenario["request_vehicles"], *scenario["service_vehicles"])
    computers = {one["id"]: one for one in members} | {"cloud": scenario.get("cloud")}
    for one in scenario["tasks"]:
        for keys in one["subtasks"]:
            row = rows[one["id"]]["subtasks"][keys["id"]]
            before = [rows[one["id"]]["subtasks"][name] for name in keys["after"]]
            name = row["server"] or one["vehicle"]
            yield row | {"task": one, "before": before, "at": name, "computer": computers[name]}


@given(wider_scenarios(), policies)
def test_nothing_starts_before_its_data_and_an_rv_has_one_radio(scenario, policy):
    rows = list(played(scenario, policy))
    for row in rows:
        assert row["decided_s"] >= max([row["task"]["release_s"], *(one["finish_s"] for one in row["before"])])
        assert row["joined_s"] >= row["decided_s"] + row["fetch_s"] + row["upload_s"] - SOON_S
        assert row["joined_s"] <= row["compute_start_s"] < row["compute_end_s"]
        assert row["finish_s"] >= row["compute_end_s"] + row["download_s"] - SOON_S
        free_s = row["joined_s"] if row["kind"] == "sv" else row["decided_s"] + row["upload_s"]
        same_rv = (one for one in rows if one["task"]["vehicle"] == row["task"]["vehicle"])
        assert not any(row["decided_s"] < one["decided_s"] < free_s - SOON_S for one in same_rv)


@given(wider_scenarios(), policies)
def test_no_core_does_two_things_or_idles_with_work_and_every_cycle_is_done(scenario, policy):
    rows = sorted(played(scenario, policy), key=lambda row: row["at"])
    has_losses = any(row["lost_results"] for row in rows)  # A lost attempt has used an SV, and has no row.
    for name, group in itertools.groupby(rows, lambda row: row["at"]):
        own = list(group)
        if has_losses and name.startswith("sv"):
            continue
        computer, done = own[0]["computer"], [0.0] * len(own)
        times_s = sorted({row[key] for row in own for key in ("joined_s", "compute_start_s", "compute_end_s")})
        for from_s, until_s in itertools.pairwise(times_s):
            present = [at for at, row in enumerate(own) if row["joined_s"] <= from_s < row["compute_end_s"]]
            running = [at for at in present if own[at]["compute_start_s"] <= from_s]
            is_shared = computer["discipline"] == "shared"
            assert len(running) == (len(present) if is_shared else min(len(present), computer["cores"]))
            for at in running:
                done[at] += (until_s - from_s) * computer["cpu_hz"] * min(1, computer["cores"] / len(running))
        assert done == pytest.approx([row["cycles"] for row in own], rel=1e-6)


def test_a_pipeline_that_stays_on_an_rsu_is_uploaded_once():
    rows = offramp.simulate(case("pipeline-stays-at-the-edge")[0], "scripted", tasks=True)["tasks"]
    [uploads_s] = ([row["upload_s"] for row in one["subtasks"].values()] for one in rows.values())
    assert uploads_s[0] > 0 == sum(uploads_s[1:])


@pytest.mark.parametrize(("penalty", "place"), [(0, "local"), (5, "mec")])
def test_hindsight_minds_the_penalty_that_greedy_leaves_out(penalty, place):
    late = task("t", "rv-0", subtask(input_bytes=1e6, cycles=1e8), deadline_s=0.06)
    rvs = [{"x_m": 50, "cpu_hz": 1e9, "tx_power_w": 10}]
    scenario = listed(rvs=rvs, tasks=[late], miss_penalty=penalty, delay_weight=0.1)
    greedy, best = (offramp.simulate(scenario, name, replays=50) for name in ("greedy", "hindsight"))
    assert (greedy["places"]["local"], best["places"][place]) == (1, 1)
    assert greedy["mean_cost"] == pytest.approx(0.1 + penalty)


def test_hindsight_plans_over_other_rsus_and_the_cloud():
    scenario = case("greedy-concurrent")[0]
    greedy, best = (offramp.simulate(scenario, name, replays=300, tasks=True) for name in ("greedy", "hindsight"))
    places = {row["place"] for one in best["tasks"].values() for row in one["subtasks"].values()}
    assert best["mean_cost"] < 0.98 * greedy["mean_cost"]
    assert "cloud" in places
    assert any(name.startswith("rsu") for name in places)
