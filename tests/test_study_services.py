"""Links, coverage and failures in the services' logic, against the model engine."""

from random import Random

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offramp.episodes import World
from offramp.model.kinds import is_wired
from offramp.model.work import SKIPPED
from offramp.policies import load_policy
from offramp.simulator.batch import Batch
from strategies import study_scenario
from virtual_clock import VirtualTestbed

OF_EVERY_SUBTASK = ("state", "failure", "finish_s", "energy_j", "server_energy_j", "lost_results")
OF_A_DECIDED_ONE = ("kind", "decided_s", "upload_s", "fetch_s", "download_s", "link_wait_s", "joined_s", "fell_back")
OF_A_DECIDED_ONE += ("lost_at_rsus", "lost_at_cloud")


def scripted_scenario(seed):
    """Each subtask has a place that is open whenever an RSU covers its RV. Each RV has an SV of its own alongside."""
    random = Random(seed)
    scenario = study_scenario(random)
    scenario["ranking"] = "listed"  # Ranks read loads, which are a broadcast period old.
    scenario["backhaul"]["reach"] = len(scenario["rsus"])
    del scenario["service_vehicles"][len(scenario["request_vehicles"]) :]
    svs = {}
    for rv, sv in zip(scenario["request_vehicles"], scenario["service_vehicles"], strict=False):
        sv |= {"x_m": rv["x_m"] + random.uniform(5, 40), "vx_mps": rv["vx_mps"], "energy_budget_j": 1e6}
        svs[rv["id"]] = [sv["id"]]
    wired = ["mec", *(rsu["id"] for rsu in scenario["rsus"]), *["cloud"] * ("cloud" in scenario)]
    for task in scenario["tasks"]:
        for subtask in task["subtasks"]:
            subtask["place"] = random.choice(["local", *wired, *svs.get(task["vehicle"], [])])
    return scenario


def both_outcomes(scenario, policy, rules=None):
    testbed = VirtualTestbed(scenario, policy).play()
    (modelled,) = Batch(World(testbed.world.resolved, 0), [0]).play(load_policy(policy))
    return testbed, testbed.outcome(), modelled


def assert_equal_outcomes(played, modelled):
    def assert_close(name, rows):
        np.testing.assert_allclose(played.progress[name][rows], modelled.progress[name][rows], 0, 1e-9, err_msg=name)

    for name in OF_EVERY_SUBTASK:
        assert_close(name, slice(None))
    is_decided = modelled.progress["state"] != SKIPPED
    for name in OF_A_DECIDED_ONE:
        assert_close(name, is_decided)
    assert_close("way", is_decided & list(map(is_wired, modelled.progress["kind"])))
    is_timed = is_decided & (modelled.progress["compute_start_s"] < modelled.progress["finish_s"])
    assert_close("compute_start_s", is_timed)
    assert_close("compute_end_s", is_timed)
    np.testing.assert_allclose(played.cost, modelled.cost, 0, 1e-9)


@given(st.integers(0, 10**9))
def test_a_script_plays_as_in_the_model_and_leaves_nothing_behind(seed):
    testbed, played, modelled = both_outcomes(scripted_scenario(seed), "scripted")
    assert_equal_outcomes(played, modelled)
    assert not list(testbed.leftovers())
