import json

import numpy as np
import pandas as pd
import pytest

import offramp
from offramp.episodes import World
from offramp.model import randomness
from offramp.scenario import load_scenario
from support import CASES, ROOT, assert_matches, case, listed, run, run_json, subtask, task

MEAN_COSTS = {
    "serial": {"local": 0.901, "mec": 0.397, "random": 0.493, "greedy": 0.263},
    "parallel": {"local": 0.901, "mec": 0.418, "random": 0.471, "greedy": 0.258},
}


@pytest.mark.parametrize("name", CASES)
def test_matches_the_independent_implementation(name):
    scenario, expected = case(name)
    result = offramp.simulate(scenario, expected["policy"], tasks=True)
    assert result["tasks"].keys() == expected["tasks"].keys()
    assert_matches(result, expected)


@pytest.mark.parametrize("execution", MEAN_COSTS)
@pytest.mark.parametrize("policy", MEAN_COSTS["serial"])
def test_mean_cost_of_the_default_scenario(execution, policy):
    result = offramp.simulate({"execution": execution}, policy, episodes=1000)
    assert result["mean_cost"] == pytest.approx(MEAN_COSTS[execution][policy], rel=0.02)


@pytest.mark.parametrize("policy", ["greedy", "random", "dcom"])
@pytest.mark.parametrize("scenario", [{"slots": 3}, ROOT / "examples/highway.yaml"], ids=["drawn", "trace"])
def test_batch_size_changes_no_digit(scenario, policy):
    one, *others = (offramp.simulate(scenario, policy, 5, seed=7, batch_size=size) for size in (1, 2, 64))
    assert others == [one, one]
    assert offramp.simulate(scenario, policy, 5, seed=8) != one


def test_a_vehicles_draws_do_not_depend_on_the_rest_of_the_fleet():
    few, many = (
        offramp.simulate({"request_vehicles": {"count": count}}, "local", tasks=True)["tasks"] for count in (3, 30)
    )
    assert few == {name: many[name] for name in few}


def test_fades_do_not_depend_on_what_was_chosen_before():
    def last_upload_s(first_place):
        steps = [subtask("a", place=first_place), subtask("b", after=["a"], place="mec")]
        scenario = listed(tasks=[task("t", "rv-0", *steps)], radio={"fading": "rayleigh"})
        results = offramp.simulate(scenario, "scripted", 2, tasks=True)["tasks"]
        return [results[f"{episode}/t"]["subtasks"]["b"]["upload_s"] for episode in range(2)]

    assert last_upload_s("local") == pytest.approx(last_upload_s("mec"), abs=1e-12)
    assert len(set(last_upload_s("local"))) == 2


def test_training_and_validation_draw_other_episodes_than_the_commands():
    streams = (randomness.EVALUATION, randomness.TRAINING, randomness.VALIDATION)
    keys = [
        World(load_scenario(), seed, stream).draw(range(50)).vehicles["key"] for seed in range(3) for stream in streams
    ]
    assert len(np.unique(keys)) == np.size(keys)


def test_the_shipped_actor_is_within_five_percent_of_greedy():
    dcom, greedy = (offramp.simulate(policy=name, episodes=64)["mean_cost"] for name in ("dcom", "greedy"))
    assert dcom <= 1.05 * greedy


def test_a_closed_place_names_the_policy_and_the_subtask():
    scenario = listed(svs=[5000], tasks=[task("t", "rv-0", subtask("far", place="sv-0"))])
    with pytest.raises(offramp.InputError, match=r"policy `scripted` .* subtask `far` of task `t`"):
        offramp.simulate(scenario, "scripted")


def test_a_task_over_its_limits_runs_to_its_end_and_is_reported():
    scenario = listed(rvs=[{"x_m": 0, "energy_limit_j": 0.01}], tasks=[task(deadline_s=0.01)])
    result = offramp.simulate(scenario, "local")
    assert (result["finished"], result["deadline_miss_rate"], result["over_energy_limit_rate"]) == (1, 1, 1)


def test_a_run_folder_opens_in_pandas_repeats_the_run_and_is_never_overwritten(tmp_path):
    folder = tmp_path / "run"
    arguments = ["--policy", "greedy", "--episodes", 2, "--seed", 3]
    summary = run_json("simulate", "--set", "rsus.count=2", "--set", "slots=2", *arguments, "--out", folder)
    tasks, subtasks = pd.read_csv(folder / "tasks.csv"), pd.read_csv(folder / "subtasks.csv")
    assert (len(tasks), len(subtasks)) == (80, summary["decisions"] - summary["lost_results"])
    assert tasks.cost.mean() == pytest.approx(summary["mean_cost"])
    assert json.loads((folder / "run.json").read_text())["format"] == 2
    assert run_json("simulate", folder / "scenario.yaml", *arguments) == summary

    again = run("simulate", "--out", folder)
    assert (again.returncode, json.loads((folder / "summary.json").read_text())) == (2, summary)
    assert "not empty" in again.stderr


def test_an_id_that_looks_like_a_formula_stays_text_in_the_tables(tmp_path):
    offramp.simulate(listed(tasks=[task("=1+1")]), "local", out=tmp_path)
    assert pd.read_csv(tmp_path / "tasks.csv").task[0] == "'=1+1"


def test_with_listed_ranking_ready_subtasks_go_in_their_listed_order():
    scenario = listed(tasks=[task("t", "rv-0", subtask("short", cycles=1e6), subtask("long", cycles=1e9))])

    def first(ranking):
        subtasks = offramp.simulate(scenario | {"ranking": ranking}, "greedy", tasks=True)["tasks"]["t"]["subtasks"]
        return min(subtasks, key=lambda name: subtasks[name]["decided_s"])

    assert (first("upward"), first("listed")) == ("long", "short")
