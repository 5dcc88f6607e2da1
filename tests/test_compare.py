import itertools
import json
import shlex

import pandas as pd
import pytest
from hypothesis import given, settings

import offramp
from drawn import assert_charts, assert_shows_its_summary
from strategies import drawn_scenarios
from support import listed, run, run_json, saved, subtask, task

SHORT = {"slots": 2}


def kinds(result):
    return {finding["kind"] for finding in result["findings"]}


def test_baselines_are_always_there_and_the_means_are_those_of_simulate():
    result = offramp.compare(SHORT, ["coop", "GREEDY"], episodes=30, seed=4)
    assert list(result["policies"]) == ["coop", "greedy", "mec", "local"]
    for name, summary in result["policies"].items():
        assert summary["mean_cost"] == pytest.approx(offramp.simulate(SHORT, name, 30, 4)["mean_cost"], rel=1e-12)
        assert summary["cost_ci95"][0] < summary["mean_cost"] < summary["cost_ci95"][1]
    assert [summary["verdict"] for summary in result["policies"].values()] == ["better", "identical", "worse", "worse"]
    assert not result["findings"]


def test_two_draws_of_one_random_policy_differ_within_noise_and_keep_their_own_rows():
    def mirrored(turn):
        return lambda decision: decision.places[turn * int(decision.random * len(decision.places)) - (turn < 0)]

    result = offramp.compare(SHORT, [mirrored(1), mirrored(-1)], episodes=30)
    pair = result["differences"][0]
    assert pair["policy"] == "<lambda>"
    assert pair["against"] == "<lambda>'"
    assert pair["within_noise"] is True
    assert pair["difference"] != 0


@pytest.mark.parametrize(
    ("scenario", "policies", "episodes", "expected"),
    [
        (SHORT, [lambda _: "mec"], 10, {"collapsed"}),
        (SHORT | {"backhaul": {"reach": 1}}, [lambda _: "mec"], 10, set()),
        (SHORT | {"rsus": {"cpu_hz": 1e12, "bandwidth_hz": 1e10}}, [], 10, {"one_place_wins"}),
        ({"slot_s": 0.25}, [], 10, {"overloaded"}),
        ({"request_vehicles": {"count": 40}}, [], 10, set()),
        (SHORT, [], 3, {"few_episodes"}),
    ],
)
def test_it_points_out_what_spoils_a_study(scenario, policies, episodes, expected):
    assert kinds(offramp.compare(scenario, policies, episodes)) == expected


def test_the_command_writes_its_folder_and_names_a_chart_that_can_be_drawn(tmp_path):
    result = run("compare", "--set=slots=2", "--policy=nearest", "--episodes=12", "--out=study", cwd=tmp_path)
    rows = pd.read_csv(tmp_path / "study/episodes.csv")
    summary = json.loads((tmp_path / "study/summary.json").read_text())
    assert rows[rows.policy == "nearest"].mean_cost.mean() == pytest.approx(summary["policies"]["nearest"]["mean_cost"])
    [hint] = (line for line in result.stdout.splitlines() if "offramp gantt" in line)
    command = [*shlex.split(hint)[1:], "--out=gantt.svg"]
    worst = summary["policies"]["nearest"]["worst_task"]
    assert run(*command, cwd=tmp_path).returncode == 0
    for policy in ("nearest", "greedy"):
        tasks = offramp.simulate({"slots": 2}, policy, 12, tasks=True)["tasks"]
        assert_charts(tmp_path / "gantt.svg", tasks[f"{worst['episode']}/{worst['task']}"])
    assert_shows_its_summary(tmp_path / "study/comparison.png")
    assert "--force" in run(*command, cwd=tmp_path).stderr


def test_the_chart_that_it_names_searches_as_long_as_the_comparison_did():
    result = run("compare", "--set=slots=2", "--policy=hindsight", "--episodes=3", "--replays=20")
    [hint] = (line for line in result.stdout.splitlines() if "offramp gantt" in line)
    assert "--replays=20" in shlex.split(hint)


def test_a_chart_is_drawn_from_a_run_folder_with_ids_as_text(tmp_path):
    scenario = saved(listed(tasks=[task("=$t_{$", "rv-0", subtask("$a^$"))]), tmp_path)
    run_json("simulate", scenario, "--policy=mec", "--out", tmp_path / "run")
    assert run("gantt", tmp_path / "run", "--task", "=$t_{$", "--out", tmp_path / "a.svg").returncode == 0
    assert all(text in (tmp_path / "a.svg").read_text() for text in ("$a^$", "rsu-0"))
    missing = run("gantt", tmp_path / "run", "--slot=3", "--out", tmp_path / "b.svg")
    assert missing.returncode == 2
    assert "nothing to draw for slot 3" in missing.stderr


@settings(max_examples=25)
@given(drawn_scenarios())
def test_hindsight_is_never_worse_than_the_policies_at_hand(scenario):
    policies = offramp.compare(scenario, ["hindsight", "random"], episodes=1, replays=20)["policies"]
    assert policies["hindsight"]["mean_cost"] <= min(one["mean_cost"] for one in policies.values()) * (1 + 1e-12)


def test_hindsight_finds_the_optimum_of_a_small_case_that_greedy_misses():
    """The first RV to decide gains a little from the SV, and the second, far from the RSU, a lot."""

    def scenario(places):
        tasks = [
            task(f"t{at}", f"rv-{at}", subtask(place=place), release_s=at / 100) for at, place in enumerate(places)
        ]
        return listed(rsus=[{"x_m": 0, "cpu_hz": 1e9, "bandwidth_hz": 5e6}], rvs=[50, 430], svs=[240], tasks=tasks) | {
            "request_vehicles": [{"id": "rv-0", "x_m": 50}, {"id": "rv-1", "x_m": 430, "cpu_hz": 1e8}]
        }

    plans = [plan for plan in itertools.product(["local", "mec", "sv-0"], repeat=2) if plan != ("sv-0", "sv-0")]
    optimum = min(offramp.simulate(scenario(plan), "scripted")["mean_cost"] for plan in plans)
    assert offramp.simulate(scenario(plans[0]), "hindsight")["mean_cost"] == pytest.approx(optimum)
    assert offramp.simulate(scenario(plans[0]), "greedy")["mean_cost"] > 1.2 * optimum


def test_hindsight_wins_on_a_busy_road_with_a_schedule_that_replays():
    found = offramp.simulate(SHORT, "hindsight", replays=500, tasks=True)
    assert found["mean_cost"] < 0.98 * offramp.simulate(SHORT, "coop")["mean_cost"]

    def follow(decision):
        return found["tasks"][decision.task.id]["subtasks"][decision.subtask.id]["place"]

    assert offramp.simulate(SHORT, follow, tasks=True)["tasks"] == found["tasks"]


def test_hindsight_is_labelled_and_cannot_run_live():
    assert "hindsight (best found)" in run("simulate", "--policy=hindsight", "--replays=1").stdout
    result = run("up", "--policy=hindsight")
    assert result.returncode == 2
    assert "cannot run live" in result.stderr


def test_a_function_never_stands_in_for_a_built_in_policy_nor_the_reverse():
    def random(_):
        return "local"

    costs = {name: offramp.simulate(SHORT, name, 2)["mean_cost"] for name in ("local", "random")}
    labelled = offramp.compare(SHORT, {"random": random, "chance": "random"}, 2)["policies"]
    unlabelled = offramp.compare(SHORT, [random, "random"], 2)["policies"]
    assert [labelled[name]["mean_cost"] for name in ("random", "chance")] == list(costs.values())
    assert [unlabelled[name]["mean_cost"] for name in ("random'", "random")] == list(costs.values())
    with pytest.raises(offramp.InputError, match="`greedy` is a baseline"):
        offramp.compare(SHORT, {"greedy": random})


def test_a_policy_that_misses_nearly_every_deadline_is_not_called_better():
    result = offramp.compare(SHORT, ["coop"], 20, overrides={"tasks.deadline_s": 0.05})
    assert result["policies"]["coop"]["verdict"] == "cheaper, but nearly always late"
    assert "deadlines_missed" in kinds(result)


def test_a_policy_that_saves_by_being_late_is_not_called_better():
    """The first RV spares the RSU for the second, and misses its own deadline."""
    tasks = [task("t0", "rv-0", subtask(cycles=1e9), deadline_s=0.3), task("t1", "rv-1", subtask(), release_s=0.02)]
    scenario = listed(rvs=[{"x_m": 50, "cpu_hz": 3.25e9}, 50], tasks=tasks, capacitance=0)
    scenario["request_vehicles"][1]["cpu_hz"] = 1e7
    result = offramp.compare(scenario, {"mine": lambda one: "local" if one.task.id == "t0" else "mec"}, 10)
    assert result["policies"]["mine"]["verdict"] == "cheaper, but late more often"


def test_hindsight_says_that_an_episode_never_ends_if_none_of_its_starts_does():
    hours_of_work = task("t", "rv-0", subtask("a", 1e3, 1e14))
    scenario = listed(tasks=[hours_of_work], network={"radio": {"delay_s": 0.01}})
    with pytest.raises(offramp.InputError, match="under policy `hindsight`, episode 0 never ends"):
        offramp.simulate(scenario, "hindsight", replays=2)


def test_a_baseline_that_never_ends_is_left_out():
    chain = [subtask(f"s{at}", 5e6, after=[f"s{at - 1}"] if at else []) for at in range(30)]
    scenario = listed(rvs=[{"x_m": 3000, "vx_mps": 30}], tasks=[task("t", "rv-0", *chain)])
    result = offramp.compare(scenario, ["hindsight", lambda _: "local"], 2, replays=5)
    assert list(result["policies"]) == ["hindsight", "<lambda>", "greedy", "local"]
    assert "never_ends" in kinds(result)
    with pytest.raises(offramp.InputError, match="under policy `nearest`, episode 0 never ends"):
        offramp.compare(scenario, ["nearest"], 2)


@pytest.mark.parametrize(
    ("scenario", "varies"),
    [
        (listed(), []),
        (listed() | {"radio": {}}, ["fades"]),
        (listed() | {"rsus": {}}, ["fleet"]),
        (listed() | {"tasks": {}}, ["tasks"]),
    ],
)
def test_verdicts_and_intervals_claim_no_more_than_the_episodes_differ_in(scenario, varies):
    result = offramp.compare(scenario, [], 20)
    local = result["policies"]["local"]
    is_drawn = "tasks" in varies
    assert result["episodes_differ_in"] == varies
    assert ("same_tasks" not in kinds(result)) == is_drawn
    assert local["verdict"] == ("worse" if is_drawn else "worse on these tasks")
    assert (local["cost_ci95"] is None) == (not varies)
    assert (local["relative_cost_ci95"] is None) == (not varies)
