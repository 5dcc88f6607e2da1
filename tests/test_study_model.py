"""Links, coverage, failures and background load, against their invariants and the formulas of queueing theory."""

import copy
import math
from collections import Counter
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import offramp
from offramp.episodes import World
from offramp.model.episode import NOBODY
from offramp.model.failures import FAILURES
from offramp.model.jit import as_compiled
from offramp.model.radio import fade
from offramp.model.work import DONE, SKIPPED, WITHDRAWN
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator.batch import Batch
from offramp.simulator.state import state_at
from strategies import any_action, study_scenarios, wider_scenarios, with_actions
from support import listed, subtask, task

SOON_S = 1e-9
policies = st.sampled_from(["greedy", "random", "mec", "nearest", "priced", "heft"])


def played(scenario, policy):
    """Return an episode's outcome, and the state that it ended in."""
    batch = Batch(World(load_scenario(scenario), 0), [0])
    (outcome,) = batch.play(load_policy(policy))
    return outcome, state_at(batch.states, 0)


def free_rows(routes):
    rows = []
    row = routes.free.first
    while row != NOBODY and len(rows) <= routes.free.untouched:
        rows.append(row)
        row = routes.jobs[row].following
    return rows


@given(study_scenarios(background=False), policies)
def test_a_failed_task_leaves_nothing_behind(scenario, policy):
    assert_nothing_is_left(played(scenario, policy)[1])


@given(study_scenarios(background=False), st.integers(0, 10**6), st.sampled_from([any_action, "tuned", "coop"]))
def test_with_actions_every_task_ends_and_leaves_nothing_behind(scenario, seed, policy):
    outcome, state = played(with_actions(scenario, Random(seed)), policy)
    assert outcome.ended.all()
    assert (outcome.energy_j >= -1e-12).all()
    assert_nothing_is_left(state)
    splits = outcome.progress[(outcome.progress["fraction"] > 0) & (outcome.progress["state"] == DONE)]
    assert (splits["finish_s"] >= np.maximum(splits["compute_end_s"], splits["rest_end_s"])).all()


def assert_nothing_is_left(state):
    empty_resource = {"held_shares": 0, "waiting_shares": 0, "incoming_spare": 0}
    empty_resource |= {"jobs": 0, "incoming": 0, "incoming_cycles": 0, "running": NOBODY, "waiting": NOBODY}
    for field, empty in (empty_resource | {"end_s": math.inf}).items():
        assert (state.work.resources[field] == empty).all(), field
    assert (state.work.resources["empty_s"] <= state.cursor.now_s + SOON_S).all()

    empty_rv = dict.fromkeys(["task", "waiting", "results", "failing", "radio_holder", "radio_queue"], NOBODY)
    empty_rv |= dict.fromkeys(["undecided", "in_flight", "uploading", "radio_queue_s"], 0)
    for field, empty in empty_rv.items():
        assert (state.rv_states[field] == empty).all(), field
    assert sorted(free_rows(state.work.routes)) == list(range(state.work.routes.free.untouched))


@given(study_scenarios(), policies)
def test_only_background_jobs_outlast_the_tasks(scenario, policy):
    _, state = played(scenario, policy)
    routes = state.work.routes
    in_use = sorted(set(range(routes.free.untouched)) - set(free_rows(routes)))
    assert (routes.jobs["subtask"][in_use] == NOBODY).all()
    assert len(in_use) == state.work.resources["jobs"].sum() == state.cursor.background_jobs
    assert (state.work.resources["jobs"] <= state.work.resources["capacity"]).all()


@given(study_scenarios(), policies)
def test_each_task_ends_once_and_a_failed_one_pays(scenario, policy):
    outcome, state = played(scenario, policy)
    assert outcome.ended.all()
    assert state.rv_states["tasks_done"].tolist() == outcome.episode.vehicles["task_count"].tolist()
    for at, row in enumerate(outcome.tasks):
        states = set(outcome.progress["state"][row.first_subtask : row.first_subtask + row.subtask_count])
        failure = FAILURES[outcome.failure[at]]
        delay_s = outcome.delay_s[at]
        assert states <= {DONE, WITHDRAWN, SKIPPED}
        assert (states == {DONE}) == (not failure)
        if row.drops:
            assert delay_s <= row.deadline_s + SOON_S
        else:
            assert failure != "deadline"
        if failure:
            cpu_hz = outcome.episode.vehicles[row.vehicle].cpu_hz
            penalty = scenario.get("failure_penalty", (row.cycles / cpu_hz + 1e-27 * cpu_hz**2 * row.cycles) / 2)
            assert outcome.missed[at]
            assert delay_s >= row.deadline_s
            assert outcome.energy_j[at] >= -1e-12
            assert outcome.cost[at] == pytest.approx(
                (delay_s + outcome.energy_j[at]) / 2 + scenario["miss_penalty"] + penalty
            )


@given(study_scenarios(), policies)
def test_a_summary_counts_each_failed_task_once(scenario, policy):
    summary = offramp.simulate(scenario, policy, tasks=True)
    rows = summary["tasks"].values()
    reasons = Counter(row["failure"] for row in rows if row["failure"])
    assert len(rows) == len(scenario["tasks"])
    assert +Counter(summary["failures"]) == reasons
    assert summary["failed"] == reasons.total()
    assert summary["completion_rate"] == pytest.approx(1 - reasons.total() / len(rows))
    assert summary["mean_cost"] == pytest.approx(np.mean([row["cost"] for row in rows]))


@given(study_scenarios(), policies)
def test_decisions_keep_to_their_grid(scenario, policy):
    outcome, _ = played(scenario | {"decide_every_s": 0.07}, policy)
    multiples = outcome.progress["decided_s"][outcome.progress["state"] != SKIPPED] / 0.07
    assert multiples == pytest.approx(multiples.round(), abs=1e-7)


def with_keys(scenario, *, top, radio, wire, computer, rsu, each_task):
    scenario = copy.deepcopy(scenario) | top
    cloud = [scenario["cloud"]] if "cloud" in scenario else []
    computers = [*scenario["rsus"], *scenario["request_vehicles"], *scenario["service_vehicles"], *cloud]
    for sections, keys in (
        ([scenario["radio"]], radio),
        ([scenario["backhaul"], *cloud], wire),
        (computers, computer),
        (scenario["rsus"], rsu),
        (scenario["tasks"], each_task),
    ):
        for section in sections:
            section.update(keys)
    return scenario


@given(wider_scenarios(), policies)
def test_defaults_that_are_written_out_change_nothing(scenario, policy):
    link = {"channels": 1, "discipline": "shared", "rate_bps": "none"}
    written = with_keys(
        scenario,
        top={"decide_every_s": 0, "on_lost": "retry", "failure_penalty": "local", "actions": []},
        radio={"access": "nearest", "handover": True, "v2v_rate_bps": "none"},
        wire={"channels": "unlimited"},
        computer={"capacity": "none"},
        rsu={"range_m": "none", "uplink": link, "downlink": link, "background": "none"},
        each_task={"on_deadline": "finish"},
    )
    assert played(written, policy)[0].figures().tolist() == played(scenario, policy)[0].figures().tolist()


@given(wider_scenarios(), st.sampled_from(["greedy", "random", "mec"]))
def test_limits_that_are_never_reached_change_nothing(scenario, policy):
    for one in scenario["tasks"]:
        one["deadline_s"] += 1e4
    limited = with_keys(
        scenario,
        top={},
        radio={"fading": "rician", "rician_k": 0},
        wire={"channels": 1000},
        computer={"capacity": 1000, "attributes": {"price": 1}},
        rsu={"range_m": 1e7, "background": {"rate_hz": 1e-9, "cycles": 1e9}},
        each_task={"on_deadline": "drop"},
    )
    assert played(limited, policy)[0].figures() == pytest.approx(played(scenario, policy)[0].figures(), abs=SOON_S)


def test_background_jobs_are_the_same_whatever_the_tasks_do():
    def probes_wait_s(place):
        load = {"rate_hz": 7, "cycles": {"exponential": 1e8}}
        # A probe has no work, so the others' wait is all for background jobs.
        probes = [task(f"p{at}", "rv-0", subtask("a", 0, 0, place="mec"), release_s=at) for at in range(40)]
        others = [task(f"o{at}", "rv-1", subtask("a", 0, 1e8, place=place), release_s=at / 3) for at in range(150)]
        rsus = [{"x_m": x_m, "cpu_hz": 1e9, "background": load} for x_m in (0, 900)]
        return played(listed(rsus, rvs=(0, 900), tasks=probes + others), "scripted")[0].delay_s[:40]

    assert probes_wait_s("local").tolist() == probes_wait_s("mec").tolist()
    assert len(set(probes_wait_s("local"))) > 20


def queue(rate_hz, episodes=10, **keys):
    """Play one RSU, where a task takes a second on average, and return the summary."""
    scenario = {
        "execution": "concurrent",
        "slot_s": 1000,
        "slots": 100,
        "rsus": {"count": 1, "cpu_hz": 1e9},
        "request_vehicles": {"count": 4},
        "service_vehicles": {"count": 0},
        "tasks": {"arrivals": "poisson", "rate_hz": rate_hz / 4, "subtasks": 1, "deadline_s": 5},
    }
    scenario["tasks"] |= {"input_bytes": 0, "cycles": {"exponential": 1e9}}
    return offramp.simulate(scenario, "mec", episodes=episodes, overrides=keys)


@pytest.mark.parametrize(("on_deadline", "late"), [("finish", 0.367879), ("drop", 0.104260)])
def test_the_late_share_of_an_mm1_queue_keeps_to_its_formula(on_deadline, late):
    assert queue(0.8, 20, tasks={"on_deadline": on_deadline})["deadline_miss_rate"] == pytest.approx(late, rel=0.02)


@pytest.mark.parametrize(("cores", "erlangs", "rejected"), [(5, 3, 0.110054), (1, 0.8, 0.088819)], ids=["B", "M/M/1/5"])
def test_the_rejected_share_keeps_to_its_formula(cores, erlangs, rejected):
    summary = queue(erlangs, rsus={"cores": cores, "capacity": 5})
    assert summary["failures"]["rejected"] == summary["failed"]
    assert 1 - summary["completion_rate"] == pytest.approx(rejected, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("discipline", "mean_s"), [("fifo", 5), ("shared", 5), ("priority", 7 / 3), ("deadline", 7 / 3)]
)
def test_background_jobs_are_half_of_an_mm1_queue(discipline, mean_s):
    rsus = {"discipline": discipline, "background": {"rate_hz": 0.4, "cycles": {"exponential": 1e9}}}
    assert queue(0.4, 60, rsus=rsus, tasks={"priority": 1})["mean_delay_s"] == pytest.approx(mean_s, rel=0.02)


def test_background_jobs_fill_a_capacity_and_vanish_if_rejected():
    rsus = {"cores": 5, "capacity": 5, "background": {"rate_hz": 2, "cycles": 1e9}}
    assert 1 - queue(1, rsus=rsus)["completion_rate"] == pytest.approx(0.110054, rel=0.02)


def test_a_link_with_four_channels_is_an_mm4_queue():
    tasks = {"input_bytes": {"exponential": 1e6}, "cycles": 0}
    rsus = {"uplink": {"channels": 4, "discipline": "fifo", "rate_bps": 8e6}}
    # With so many RVs, one hardly ever waits for its own radio.
    summary = queue(3.2 * 4 / 2000, 5, rsus=rsus, tasks=tasks, request_vehicles={"count": 2000})
    assert summary["mean_delay_s"] == pytest.approx(1.7455, rel=0.02)


def test_background_jobs_that_pile_up_end_the_run_with_the_cause():
    with pytest.raises(offramp.InputError, match="come faster than they are done"):
        queue(0.1, 1, rsus={"background": {"rate_hz": 5, "cycles": 1e9}})


@pytest.mark.parametrize("k", [0, 1, 10])
def test_a_rician_fade_has_a_mean_of_one_and_its_k(k):
    constants = World(load_scenario({"radio": {"fading": "rician", "rician_k": k}}), 0).plain_constants
    with as_compiled():
        fades = np.array([fade(constants, np.uint64(key), np.uint64(7)) for key in range(20_000)])
    assert fades.mean() == pytest.approx(1, rel=0.02)
    assert fades.var() == pytest.approx((1 + 2 * k) / (1 + k) ** 2, rel=0.05)
    assert stats.kstest(2 * (k + 1) * fades, stats.ncx2(2, 2 * k).cdf).statistic < 0.012


@pytest.mark.parametrize("speed_mps", [0, 10, 30])
def test_without_handover_the_share_that_fails_follows_the_speed(speed_mps):
    cell_m = 200
    task_s = 0.5
    scenario = {
        "slot_s": 1,
        "slots": 100,
        "on_lost": "fail",
        "radio": {"handover": False},
        "road": {"length_m": 50 * cell_m},
        "rsus": {"count": 50, "cpu_hz": 1e9, "cores": 100},
        "request_vehicles": {"count": 100, "speed_mps": speed_mps},
        "service_vehicles": {"count": 0},
        "tasks": {"subtasks": 1, "input_bytes": 1e3, "cycles": task_s * 1e9},
    }
    summary = offramp.simulate(scenario, "mec", episodes=4)
    assert 1 - summary["completion_rate"] == pytest.approx(speed_mps * task_s / cell_m, rel=0.1)
    assert summary["lost_results"] == summary["failed"]
