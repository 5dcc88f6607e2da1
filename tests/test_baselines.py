"""`priced` and `heft`."""

import math

import numpy as np
import pytest

import offramp
from offramp.env import gym_env, vector_env
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.model.heft.plan import MOST_PROCESSORS, Processor, shared_plan
from offramp.model.heft.planner import Problem, plan_task
from offramp.model.jit import as_compiled
from offramp.model.tables import table_of
from offramp.policies import load_policy
from offramp.policies.kept import keep_policy
from offramp.scenario import load_scenario
from offramp.scenario.families import wider
from support import assert_matches, listed, subtask, sv_that_turns_away, task

RUN_S = "14 16 9, 13 19 18, 11 13 19, 13 8 17, 12 13 10, 13 16 9, 7 15 11, 5 11 14, 18 12 20, 21 7 16"
EDGES_S = (
    "1 2 18, 1 3 12, 1 4 9, 1 5 11, 1 6 14, 2 8 19, 2 9 16, 3 7 23, 4 8 27, 4 9 23, 5 9 13, 6 8 15, 7 10 17, "
    "8 10 11, 9 10 13"
)


def played(scenario, policy, name="t", **more):
    return offramp.simulate(scenario, policy, tasks=True, **more)["tasks"][name]


def places(scenario, policy, name="t"):
    return [one["place"] for one in played(scenario, policy, name)["subtasks"].values()]


def planned(run_s, edges_s):
    """The problem of HEFT's paper: processors that keep their outputs, joined by wires of a byte a second."""
    after = {job: {source: size for (source, end), size in edges_s.items() if end == job} for job in run_s}
    jobs = task("t", "rv-0", *(subtask(job, 0, 1, after=after[job]) for job in run_s))
    world = World(load_scenario(listed(tasks=[jobs], execution="parallel", delay_weight=1)), 0)
    plan, times_s = shared_plan(), np.array(list(run_s.values()))
    count, processors = times_s.shape
    plan.processors[:processors] = table_of(Processor, [Processor()] * processors)
    plan.options[:count, :processors] = (True, 0, math.inf, math.inf)
    plan.options["run_s"][:count, :processors], plan.steps["is_pending"] = times_s, True
    plan.wires["wait_s"] = 0
    plan.wires["latency_s"], plan.wires["s_per_byte"] = 0, 1 - np.eye(len(plan.wires))
    with as_compiled():
        plan_task(episode_at(world.draw([0]), 0), Problem(0, 0, processors, 0.0, 0.0, sends_early=True), plan)
    return plan.steps[:count]


def test_the_planner_gives_the_schedule_of_hefts_paper():
    run_s = {str(job): list(map(float, times.split())) for job, times in enumerate(RUN_S.split(","), 1)}
    edges_s = {(source, job): float(time) for source, job, time in map(str.split, EDGES_S.split(","))}
    steps = planned(run_s, edges_s)
    assert steps["finish_s"].max() == 80
    assert (steps["processor"] + 1).tolist() == [3, 1, 3, 2, 3, 2, 3, 1, 2, 2]
    assert steps["rank_s"] == pytest.approx([108, 77, 80, 80, 69, 63.333, 42.667, 35.667, 44.333, 14.667], abs=1e-3)


def test_the_planner_puts_a_job_into_a_gap():
    steps = planned({"first": [99, 1], "second": [5, 99], "small": [3, 50]}, {("first", "second"): 3})
    assert steps["finish_s"].tolist() == [1, 9, 3]


def last_plans_end_s(subtasks):
    return shared_plan().steps["finish_s"][: len(subtasks)].max()


@pytest.mark.parametrize("execution", ["serial", "parallel"])
def test_alone_on_the_road_a_task_takes_as_long_as_heft_planned(execution):
    chain = [
        subtask("a", 300e3, 2e9, output_bytes=50e3),
        subtask("b", 0, 1e6, output_bytes=400e3, after=["a"]),
        subtask("c", 20e3, 300e6, output_bytes=10e3, after=["b"]),
        subtask("d", 5e6, 1e6, output_bytes=1e3, after=["c"]),
    ]
    scenario = listed(rsus=[100, 900], tasks=[task("t", "rv-0", *chain)], cloud={}, execution=execution)
    assert {"cloud", "local"} <= set(places(scenario, "heft"))
    assert played(scenario, "heft")["delay_s"] == pytest.approx(last_plans_end_s(chain))


def test_heft_plans_the_one_radio_and_spreads_a_task_over_all_kinds_of_place():
    pieces = [subtask(f"s{at}", 100e3, 500e6) for at in range(16)]
    rsus, tasks = [100, {"x_m": 900, "cpu_hz": 2e9, "cores": 2}], [task("t", "rv-0", *pieces, deadline_s=9)]
    scenario = listed(rsus, svs=[60], tasks=tasks, execution="parallel", delay_weight=1, backhaul={"reach": 1})
    assert set(places(scenario, "heft")) == {"mec", "rsu-1", "sv-0", "local"}
    assert played(scenario, "heft")["delay_s"] == pytest.approx(last_plans_end_s(pieces))


def test_heft_weighs_energy_as_the_cost_does():
    quick_at_home = listed(rvs=[{"x_m": 50, "cpu_hz": 5e9}])
    assert [places(quick_at_home | {"delay_weight": one}, "heft") for one in (1, 0.5)] == [["local"], ["mec"]]


def test_heft_plans_no_more_for_an_sv_than_its_energy_covers():
    pieces = [subtask(name, 1e3, 500e6) for name in "abc"]
    svs, tasks = [{"x_m": 60, "cpu_hz": 4e9, "energy_budget_j": 17}], [task("t", "rv-0", *pieces)]
    scenario = listed([{"x_m": 100, "cpu_hz": 2e9}], svs=svs, tasks=tasks)
    assert places(scenario, "heft") == ["sv-0", "sv-0", "mec"]
    assert played(scenario, "heft")["delay_s"] == pytest.approx(last_plans_end_s(pieces))


def test_heft_keeps_to_a_place_that_is_open_though_it_has_filled_since():
    chain, other = [subtask("a", 1e3, 1e9), subtask("b", 1e3, 1e9, after=["a"])], subtask("a", 1e3, 60e9)
    scenario = listed(rvs=[50, 60], tasks=[task("t", "rv-0", *chain), task("other", "rv-1", other, release_s=0.1)])
    assert (places(scenario, "greedy"), places(scenario, "heft")) == (["mec", "local"], ["mec", "mec"])


def test_heft_plans_the_rest_again_when_the_planned_rsu_has_closed():
    chain = [subtask("a", 1e3, 6e9), subtask("b", 1e3, 1e9, after=["a"]), subtask("c", 1e3, 1e9, after=["b"])]
    scenario = listed(rsus=[0, 100], rvs=[{"x_m": 40, "vx_mps": 30}], tasks=[task("t", "rv-0", *chain)])
    own = played(scenario, "heft")["subtasks"]
    assert [one["server"] for one in own.values()] == ["rsu-0", "rsu-1", "rsu-1"]
    assert last_plans_end_s(chain) == pytest.approx(own["c"]["finish_s"] - own["a"]["finish_s"], rel=1e-3)


def test_heft_beats_greedy_on_wide_graphs_where_nothing_upsets_its_plan():
    alone = {"request_vehicles.count": 1, "radio.fading": "none"}
    assert offramp.compare("suite:big-graphs", "heft", 30, overrides=alone)["policies"]["heft"]["verdict"] == "better"


@pytest.mark.parametrize("tasks", [{"data": "flows", "edge_probability": 0.01}, {"shape": "pieces"}])
def test_heft_finishes_the_largest_tasks_among_more_places_and_cores_than_it_plans_for(tasks):
    scenario = {"execution": "parallel", "slots": 1, "cloud": {"cores": 500}, "tasks": {"subtasks": 2000, **tasks}}
    scenario |= {"backhaul": {"reach": 20}, "rsus": {"count": 30}, "service_vehicles": {"count": 100}}
    assert offramp.simulate(scenario | {"request_vehicles": {"count": 2}}, "heft")["finished"] == 2


def test_heft_finishes_in_scenarios_of_every_kind():
    random = np.random.default_rng(0)
    for _ in range(30):
        summary = offramp.simulate(scenario := wider(random) | {"slots": 3}, "heft", 4)
        assert summary["finished"] == offramp.simulate(scenario, "local", 4)["finished"]


def test_heft_can_be_an_environments_others():
    def first_rewards(others):
        env = gym_env({"slots": 1}, others=others)
        env.reset(seed=0)
        return [env.step(0)[1] for _ in range(4)]

    assert first_rewards("heft") != first_rewards("greedy")


def test_environments_share_hefts_tables_however_many_they_are():
    envs = vector_env(2 * MOST_PROCESSORS, {"slots": 1, "request_vehicles": {"count": 2}}, others="heft")
    envs.reset(seed=0)
    assert np.any([envs.step(np.zeros(envs.num_envs, int))[2] for _ in range(25)], axis=0).all()


def test_heft_decides_a_lost_subtask_again(tmp_path):
    scenario = sv_that_turns_away(tmp_path) | {"rsus": [{"id": "rsu-0", "x_m": 0, "cpu_hz": 1e9}]}
    summary = offramp.simulate(scenario, "heft", overrides={"request_vehicles.cpu_hz": 0.5e9})
    assert (summary["finished"], summary["lost_results"]) == (1, 1)


@pytest.mark.parametrize("policy", ["heft", "priced"])
def test_the_batch_size_a_copy_and_a_whole_share_change_nothing(policy, tmp_path):
    def cost(chosen=policy, **more):
        return offramp.simulate("suite:big-graphs", chosen, 3, overrides={"slots": 1}, **more)["mean_cost"]

    kept = keep_policy(load_policy(policy.upper()), tmp_path)
    assert cost(batch_size=1) == cost(batch_size=3) == cost(kept) == cost(share=1, others="mec") != cost("greedy")


@pytest.mark.parametrize("policy", ["heft", "priced"])
def test_the_services_decide_as_the_simulator_does(policy):
    drawn = {"subtasks": 8, "data": "flows", "cycles": [100e6, 900e6]}
    scenario = listed(tasks=drawn, slots=2, execution="parallel")
    model, protocol = (offramp.simulate(scenario, policy, tasks=True, engine=one) for one in ("model", "protocol"))
    assert_matches(protocol["tasks"], model["tasks"])


@pytest.mark.parametrize(
    ("ahead", "own", "cpu_hz"),
    [
        pytest.param(subtask("a", 20e6, 1e5), subtask("a", 300e3, 17e6), 1e9, id="uplink"),
        pytest.param(subtask("a", 0, 0.4e9), subtask("a", 0, 1e9), 3.8e9, id="queue"),
    ],
)
def test_priced_stays_local_only_where_another_rv_would_pay(ahead, own, cpu_hz):
    rvs, mine = [{"x_m": 50, "cpu_hz": 1e3}, {"x_m": 50, "cpu_hz": cpu_hz}], task("t", "rv-1", own, release_s=0.001)
    alone, shared = (
        listed(rvs=rvs, tasks=[*others, mine], delay_weight=1) for others in ([], [task("other", "rv-0", ahead)])
    )
    assert places(alone, "priced") == places(shared, "greedy") == ["mec"]
    assert places(shared, "priced") == ["local"]


def test_priced_waits_for_the_sv_that_it_holds_rather_than_lease_a_second():
    pieces = [subtask("a", 100e3, 100e6), subtask("b", 100e3, 300e6)]
    scenario = listed([{"x_m": 100, "cpu_hz": 1e6}], svs=[60, 61], tasks=[task("t", "rv-0", *pieces)])
    scenario |= {"execution": "parallel", "ranking": "listed"}
    assert places(scenario, "greedy") == ["sv-0", "sv-1"]
    assert places(scenario, "priced") == ["sv-0", "sv-0"]
