"""The published studies in examples/studies, against the figures of their own code in docs/results/studies.md.

These runs are short. So a tolerance is the usual 3%, or 2 points of a share, unless a comment says why it is wider.
"""

import importlib

import pytest

import offramp
from support import ROOT

STUDIES = ROOT / "examples/studies"


def play(study, policy, episodes=1, rules=None, overrides=None):
    if policy not in ("local", "mec", "random"):
        policy = str(STUDIES / (policy if ".py" in policy else f"policies.py:{policy}"))
    rules = rules and STUDIES / rules
    return offramp.simulate(STUDIES / f"{study}.yaml", policy, episodes, rules=rules, overrides=overrides, workers=1)


def points(share):
    return pytest.approx(share, abs=0.02)


def within_3_percent(value):
    return pytest.approx(value, rel=0.03)


def test_metarls_makespans_follow_by_hand():
    """The study's graphs are not ours to ship. The small one has 160 MiB of inputs."""
    assert play("metarl", "local")["mean_delay_s"] == pytest.approx(160)
    uploads_s = 160 * 8 / 7
    waits_for_subtask_4_s = 3
    exit_s = 1 + 5 * 8 / 7
    assert play("metarl", "mec")["mean_delay_s"] == pytest.approx(uploads_s + waits_for_subtask_4_s + exit_s)


@pytest.mark.parametrize(
    ("policy", "dropped"),
    [("local", 0.514), ("random", 0.096), ("random_rsu", 0.187)],  # The last is with an edge that wastes no slot.
)
def test_tang_and_wongs_tasks_are_dropped_as_often(policy, dropped):
    result = play("tang-wong", policy, 20, "tang_wong_rules.py")
    assert 1 - result["completion_rate"] == points(dropped)


def test_the_vehicular_fogs_wire_to_the_cloud_queues(monkeypatch):
    monkeypatch.syspath_prepend(STUDIES)
    mean_s, _ = importlib.import_module("vehicular_fog").measure(20, "cloud", episodes=6)
    assert mean_s == within_3_percent(13.59)


def test_the_vehicular_fogs_rsu_is_overloaded(monkeypatch):
    monkeypatch.syspath_prepend(STUDIES)
    mean_s, _ = importlib.import_module("vehicular_fog").measure(5, "RSU", episodes=10)
    assert mean_s == pytest.approx(10.21, abs=1.1)  # Two standard errors of ten of the study's episodes


def test_the_shipped_walks_are_the_scripts(monkeypatch):
    monkeypatch.syspath_prepend(STUDIES)
    walks = importlib.import_module("grid_walks").trace(vehicles=5, seed=0)
    assert walks.splitlines() == (STUDIES / "grid-walks.csv").read_text().splitlines()


def test_the_load_balancing_delays_are_near_the_studys_formula():
    assert play("load-balancing", "local", 100)["mean_delay_s"] == within_3_percent(0.4865)
    # Ours is 3.8% lower, since the formula has all uploads end together and the sites differ.
    assert play("load-balancing", "mec", 500)["mean_delay_s"] == pytest.approx(0.3149, rel=0.05)


def test_the_load_balancing_scheduler_is_near_the_studys_with_its_queues_played():
    assert play("load-balancing", "load_balancing_policy.py", 100)["mean_delay_s"] == within_3_percent(0.2839)


@pytest.mark.parametrize(("vehicles", "failed", "quality"), [(800, 0.029, 61.7), (1200, 0.117, 40.5)])
def test_edgecloudsims_edge_rejects_as_many(vehicles, failed, quality):
    result = play("edgecloudsim", "rsus_in_turn", 1, "edgecloudsim_rules.py", {"request_vehicles.count": vehicles})
    assert 1 - result["completion_rate"] == points(failed)
    assert -result["mean_cost"] == pytest.approx(quality, abs=3)  # Its own three runs span up to 2.9.


@pytest.mark.parametrize(("policy", "in_time", "cost"), [("local", 0.444, 378.3), ("cloud", 0.333, 163.3)])
def test_vehicular_rlcos_tasks_succeed_as_often(policy, in_time, cost):
    result = play("rlco", policy, 2, "rlco_rules.py")
    assert 1 - result["deadline_miss_rate"] == points(in_time)
    assert result["mean_cost"] == within_3_percent(cost)


def test_vehicular_rlcos_farthest_place_is_seldom_full():
    result = play("rlco", "farthest_in_time", 1, "rlco_rules.py")
    assert 1 - result["completion_rate"] == pytest.approx(0.017, abs=0.01)


@pytest.mark.parametrize(
    ("policy", "cost", "late"),
    [
        ("local", 0.0681, 0.067),
        ("client_master_policies.py:shortest_upload_first", 0.0653, 0.062),
        ("client_master_policies.py:most_urgent_first", 0.1293, 0.132),
        ("client_master_policies.py:random_clients", 0.2067, 0.280),
    ],
)
def test_the_client_masters_heuristics_cost_as_much(policy, cost, late):
    result = play("client-master", policy, 200, "client_master_rules.py")
    assert result["mean_cost"] == within_3_percent(cost)
    assert result["deadline_miss_rate"] == points(late)


@pytest.mark.parametrize(
    ("policy", "delay_ms"),
    [("local", 6.235), ("equal_shares", 74.92), ("quickest_split", 5.749), ("random_split", 39.34)],
)
def test_the_digital_twins_splits_take_as_long(policy, delay_ms):
    assert 1000 * play("digital-twin", policy, 300, "digital_twin_rules.py")["mean_delay_s"] == within_3_percent(
        delay_ms
    )
