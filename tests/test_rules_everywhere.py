"""A user's own rules reach every command, environment, trainer and service, and are recorded with a run."""

import copy
import json
import pickle
import runpy
import subprocess
import sys
import types

import numpy as np
import pytest

import offramp
from offramp import InputError
from offramp.env import aec_env, gym_env, vector_env
from offramp.env.sb3 import Sb3VecEnv
from offramp.rules import keep_rules, load_rules
from offramp.runs.folder import RunFolder
from offramp.runs.study import load_study
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import JoinRequest
from offramp_bs.run import Plan, Run
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.pages.replay import replay
from offramp_testbed.play.pool import WorkerPool
from offramp_trainer.learner import relative_cost
from offramp_trainer.settings import training_settings
from offramp_trainer.training import Training
from support import FEW_PROCESSES, listed, run, run_json, saved, subtask_rows, task
from virtual_clock import journalled

SHORT = {"slots": 2, "request_vehicles": {"count": 3}}
TASKS = 6
FLAT_COST = "def task_cost(task):\n    return {}\n"
FAILING = "def task_cost(task):\n    return {}[3]\n"


@pytest.fixture
def rules(tmp_path):
    """A file by which every task costs -7."""
    (tmp_path / "study.py").write_text(FLAT_COST.format(-7))
    return tmp_path / "study.py"


def earned_to_the_end(env):
    total, has_ended = 0.0, False
    while not has_ended:
        _, reward, has_ended, _, _ = env.step(0)
        total += reward
    return total


def test_the_command_keeps_a_rules_prints_off_its_json_and_tells_a_mistake_plainly(rules):
    rules.write_text("print('loading')\ndef task_cost(task):\n    print(task)\n    return -7\n")
    assert run_json("simulate", "--policy=mec", "--set=slots=1", "--rules", rules)["mean_cost"] == -7
    rules.write_text(FAILING)
    failed = run("simulate", "--policy=mec", "--set=slots=1", "--rules", rules)
    assert failed.returncode == 2 and "Traceback" not in failed.stderr
    assert "rule `task_cost` failed: KeyError: 3 (study.py, line 2)" in failed.stderr


def test_a_comparison_plays_every_policy_under_the_rules(rules):
    result = offramp.compare(SHORT, ["hindsight", "priced", "heft"], 2, rules=rules, replays=2)
    assert {one["mean_cost"] for one in result["policies"].values()} == {-7}


def test_a_suite_under_rules_is_not_the_standard_one(rules, monkeypatch, tmp_path):
    monkeypatch.setattr("offramp_testbed.studies.suite.suite_files", lambda: {"paper": saved(SHORT, tmp_path)})
    monkeypatch.setattr("offramp_testbed.studies.suite.DEFAULT_SUITE_EPISODES", 2)
    rules.write_text(FLAT_COST.format(7))
    result = offramp.suite("mec", 2, rules=rules)
    assert set(result.frame()["mean_cost"]) == {7}
    assert not result["is_standard"]


def test_a_worker_has_the_rules_as_they_were_loaded(rules):
    loaded = load_rules(rules)
    rules.write_text(FLAT_COST.format(1))
    pool = WorkerPool()
    try:
        pool.add_worker()
        assert pool.submit(lambda: offramp.simulate(SHORT, "mec", rules=loaded)["mean_cost"]).result() == -7
    finally:
        pool.close()


def test_a_run_records_its_rules_and_is_not_played_again_without_them(rules, tmp_path):
    folder = RunFolder(tmp_path / "run")
    offramp.simulate(SHORT, "mec", rules=rules, out=folder.path)
    assert folder.manifest()["rules_fingerprint"] == load_rules(rules).fingerprint
    with pytest.raises(InputError, match=r"was played with the rules .*study.py"):
        offramp.simulate(folder.scenario_file, "mec")
    assert offramp.simulate(folder.scenario_file, "mec", rules=rules)["mean_cost"] == -7
    rules.unlink()
    assert [one["figures"][0] for one in replay(folder)["episodes"][0]["finished"]] == [-7] * TASKS


def test_a_killed_run_is_completed_only_with_its_own_rules(rules, tmp_path, capsys):
    (tmp_path / "run").mkdir()
    folder = journalled(tmp_path / "run", listed(tasks=[task()]), 1, {"ended": {}})
    facts = {key: value for key, value in folder.manifest().items() if key != "format"}
    folder.describe(load_study(folder.scenario_file, (), rules), **facts)
    complete_from_journal(folder)
    assert folder.summary() is None and "--rules" in capsys.readouterr().err
    with pytest.raises(InputError, match="not the same"):
        complete_from_journal(folder, load_rules({"task_cost": abs}))
    complete_from_journal(folder, load_rules(rules))
    assert (folder.summary()["mean_cost"], folder.summary()["simulated"]["mean_cost"]) == (-7, -7)


def test_a_sweep_uses_no_result_of_earlier_rules(rules, tmp_path, monkeypatch):
    def costs(**options):
        swept = offramp.sweep(SHORT, {"slots": [1]}, "greedy", 1, seeds=1, rules=rules, out=tmp_path / "out", **options)
        return [row["mean_cost"] for row in swept["rows"]]

    rules.write_text("import os\n" + FLAT_COST.format("float(os.environ['COST'])"))
    for cost in (1, 2):
        monkeypatch.setenv("COST", str(cost))
        assert costs() == [cost]
    rules.write_text(FAILING)
    with pytest.raises(InputError, match="other options, files or functions"):
        costs()
    with pytest.raises(InputError, match="rule `task_cost` failed"):
        costs(force=True)


def test_a_sweep_may_compare_a_custom_discipline_with_others():
    def swept(*disciplines):
        scenario = {"slots": 2, "rsus": {"count": 1, "cpu_hz": 2e9}}
        rules = {"queue_key": lambda job: job.cycles}
        return offramp.sweep(scenario, {"rsus.discipline": disciplines}, "mec", 1, seeds=1, rules=rules)["rows"]

    in_order, shortest_first = swept("fifo", "custom")
    assert shortest_first["mean_delay_s"] != in_order["mean_delay_s"]
    with pytest.raises(InputError, match="`queue_key` has no effect"):
        swept("fifo", "shared")


@pytest.mark.parametrize("form", ["file", "module", "dictionary"])
def test_an_environments_rewards_add_up_to_the_rules_costs(rules, form):
    module = types.ModuleType("study")
    module.task_cost = runpy.run_path(rules)["task_cost"]
    env = gym_env(SHORT, rules={"file": rules, "module": module, "dictionary": {"task_cost": module.task_cost}}[form])
    env.reset(seed=0)
    assert earned_to_the_end(copy.deepcopy(env)) == earned_to_the_end(env) == pytest.approx(7 * TASKS)


def test_the_other_environments_take_rules(rules):
    agents = aec_env(SHORT, rules=rules)
    agents.reset(seed=0)
    while not any(agents.terminations.values()):
        agents.step(0)
    assert agents.last()[-1]["summary"]["mean_cost"] == -7

    many = vector_env(2, SHORT, rules=rules)
    many.reset(seed=0)
    many = pickle.loads(pickle.dumps(many))
    while not many.summaries:
        many.step(np.zeros(2, int))
    assert {one["mean_cost"] for one in many.summaries.values()} == {-7}

    wrapped = Sb3VecEnv(1, SHORT, rules=rules)
    wrapped.reset()
    while "summary" not in (info := wrapped.step(np.zeros(1, int))[-1][0]):
        pass
    assert info["summary"]["mean_cost"] == -7


def test_an_environment_plays_on_under_its_rules_in_another_process(rules):
    rules.write_text("import offramp\n@offramp.compiled\n" + FLAT_COST.format(-7))
    env = gym_env(SHORT, rules=rules)
    env.reset(seed=0)
    rules.unlink()
    program = (
        "import pickle, sys\nenv = pickle.load(sys.stdin.buffer)\n"
        "while not (step := env.step(0))[2]: pass\nprint(step[4]['summary']['mean_cost'])"
    )
    ended = subprocess.run([sys.executable, "-c", program], input=pickle.dumps(env), capture_output=True, check=True)
    assert float(ended.stdout) == -7


@pytest.mark.parametrize(
    ("algorithm", "overrides"),
    [
        ("coop", ["varied_share=0", "scenarios=1"]),
        ("ppo", ["decisions_per_update=64", "batch_size=32"]),
        ("dcom", ["batch_size=16", "replay_size=500", "episodes_at_once=2", "decisions_per_update=16"]),
    ],
)
def test_a_training_has_the_rules_and_resumes_only_with_them(rules, tmp_path, algorithm, overrides):
    rules.write_text(FLAT_COST.format(-7) + "def queue_key(job):\n    return job.cycles\n")
    settings = training_settings(algorithm, "default", ["updates=1", "validation_episodes=1", *overrides])
    training = Training(algorithm, load_study(SHORT, ["rsus.discipline=custom"], rules), 0, settings)
    assert training.step()["mean_cost"] == -7
    training.save(tmp_path)
    with pytest.raises(InputError, match="give the same --rules"):
        Training.resume(tmp_path)
    assert Training.resume(tmp_path, rules=load_rules(rules)).finished


def test_a_lower_cost_is_the_better_one_even_if_greedys_is_negative():
    assert relative_cost(-3, -2) < relative_cost(-2, -2) == 1 < relative_cost(-1, -2) < relative_cost(1, -2)
    assert relative_cost(0, 0) == 1 < relative_cost(0.1, 0) < relative_cost(0.2, 0)


def test_the_bs_refuses_a_shard_with_other_rules(rules, tmp_path):
    loaded = load_rules(rules)
    kept = keep_rules(loaded, tmp_path)
    rules.write_text(FLAT_COST.format(1))
    played = Run(Plan(load_scenario(SHORT).with_rules(loaded), 0, 1, 1.0), tmp_path / "run")
    for fingerprint in ("", load_rules(rules).fingerprint):
        with pytest.raises(InputError, match="give every process the same --rules"):
            played.admit(JoinRequest(kind="rsu", shards=1, rules_fingerprint=fingerprint), 0)
    played.admit(JoinRequest(kind="rsu", shards=1, rules_fingerprint=load_rules(kept).fingerprint), 0)
    assert not Plan(load_scenario(SHORT), 0, 1, 1.0).was_begun_in(tmp_path / "run")


def test_every_service_of_a_live_run_has_the_rules(rules, tmp_path):
    rules.write_text(
        "import offramp\n"
        "def task_cost(task): return -7\n"
        "def link_rate_bps(link): return 24e6\n"
        "@offramp.compiled\n"
        "def run_s(job): return 0.125\n"
    )
    places = ["local", "mec", "sv-0", "cloud"]
    tasks = [task(place, f"rv-{at}", release_s=at / 4) for at, place in enumerate(places)]
    for one in tasks:
        one["subtasks"][0]["place"] = one["id"]
    scenario = saved(listed(rvs=[50] * 4, svs=[60], tasks=tasks, cloud={}, slots=1), tmp_path)
    options = ["--policy=scripted", "--rules", rules, "--time-scale=2", "--dashboard=off", *FEW_PROCESSES]
    summary = run_json("up", scenario, *options, "--out", tmp_path / "run")
    assert (summary["mean_cost"], summary["simulated"]["mean_cost"], summary["fallbacks"]) == (-7, -7, 0)
    rows = subtask_rows(tmp_path / "run")
    assert list(rows["compute_end_s"] - rows["compute_start_s"]) == pytest.approx([0.125] * 4)
    assert json.loads((tmp_path / "run/run.json").read_text())["rules"] == str(rules)
