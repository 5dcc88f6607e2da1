"""Percentiles, classes, episodes with no task, and what is called overloaded."""

import pickle

import numpy as np
import pandas as pd
import pytest

import offramp
from offramp.policies import load_policy
from offramp.summary.intervals import interval
from offramp.summary.percentiles import Percentiles
from offramp_testbed.analysis.live.report import Report
from offramp_testbed.run_kinds.comparison import ComparisonKind
from offramp_testbed.run_kinds.live import LiveKind
from offramp_testbed.run_kinds.simulation import SimulationKind
from support import as_text, listed, run, run_json, saved, subtask, task
from virtual_clock import journalled

SMALL = {"subtasks": 1, "input_bytes": 1e3, "cycles": 1e7}
TWO_CLASSES = {
    "slots": 3,
    "execution": "concurrent",
    "cloud": {"latency_s": 0.005},
    "service_vehicles": {"count": 0},
    "tasks": {"arrivals": "poisson", "classes": {"=safety": SMALL | {"rate_hz": 5, "deadline_s": 0.01}, "bulk": {}}},
}


def queue(load, tasks=6000, rvs=1, *, at="request_vehicles", discipline="fifo", slot_s=2, **keys):
    """So many tasks of 10 ms on average, for one RSU or for each RV's own CPU."""
    rate_hz = 100 * load / (rvs if at == "rsus" else 1)
    drawn = {"arrivals": "poisson", "subtasks": 1, "input_bytes": 0, "cycles": {"exponential": 1e7}} | keys
    scenario = {
        "execution": "concurrent",
        "slot_s": slot_s,
        "slots": max(round(tasks / (100 * load) / slot_s), 1),
        "rsus": {"count": 1},
        "request_vehicles": {"count": rvs},
        "service_vehicles": {"count": 0},
        "tasks": {"rate_hz": rate_hz} | drawn,
    }
    scenario[at] |= {"cpu_hz": 1e9, "discipline": discipline}
    return scenario


@pytest.mark.parametrize("count", [1, 2, 30, 300_000])
def test_percentiles_are_within_half_a_percent_in_bounded_memory(count):
    random = np.random.default_rng(count)
    percentiles = Percentiles()
    values = random.lognormal(-4, 2, count) * (random.random(count) > 0.01)
    for some in np.array_split(values, 300):
        percentiles.add(some)
    assert list(percentiles.summary().values()) == pytest.approx(np.percentile(values, [50, 95, 99]), rel=0.005)
    assert len(pickle.dumps(percentiles)) < 200_000


def test_a_summary_and_each_of_its_classes_agree_with_the_rows(tmp_path):
    summary = offramp.simulate(TWO_CLASSES, "greedy", 20, out=tmp_path)
    assert summary == offramp.simulate(TWO_CLASSES, "greedy", 20, batch_size=3)
    tasks = pd.read_csv(tmp_path / "tasks.csv")
    subtasks = pd.read_csv(tmp_path / "subtasks.csv")
    classes = {name.removeprefix("'"): rows for name, rows in tasks.groupby("class")}
    assert summary["classes"].keys() == classes.keys()
    assert summary["places"]["cloud"] > 0
    for own, rows in ((summary, tasks), *((summary["classes"][name], rows) for name, rows in classes.items())):
        kinds = subtasks.merge(rows, on=["episode", "task"]).kind
        assert own["finished"] == len(rows)
        assert own["decisions"] == len(kinds)
        assert [own["mean_cost"], own["deadline_miss_rate"]] == pytest.approx([rows.cost.mean(), rows.missed.mean()])
        assert own["places"] == pytest.approx(
            {kind: (kinds == kind).mean() for kind in ("local", "mec", "sv", "cloud")}
        )
        expected = rows.delay_s.quantile([0.5, 0.95, 0.99]).tolist()
        assert list(own["delay_percentiles_s"].values()) == pytest.approx(expected, rel=0.005)


def test_the_terminal_shows_percentiles_classes_and_only_the_places_that_there_are():
    summary = offramp.simulate(TWO_CLASSES, "greedy")
    lines = [line.split() for line in as_text(lambda: SimulationKind().print(summary)).splitlines()]
    assert lines[0][-3:] == ["local", "MEC", "cloud"]
    for name, own in summary["classes"].items():
        assert [name, *(f"{value:.4f}" for value in own["delay_percentiles_s"].values())] in [one[:4] for one in lines]
    assert offramp.simulate({"slots": 1}, "greedy")["place_kinds"] == ["local", "mec", "sv"]


def test_inspect_tells_of_a_scenarios_places_cores_and_classes(tmp_path):
    facts = run_json("inspect", saved(TWO_CLASSES | {"rsus": {"cores": [2, 8], "discipline": "shared"}}, tmp_path))
    assert facts["place_kinds"] == ["local", "mec", "cloud"]
    assert facts["cloud"]["cores"] == 64
    assert facts["computers"] == {
        "rsus": {"cores": "2 to 8", "discipline": "shared"},
        "request_vehicles": {"cores": "1", "discipline": "fifo"},
    }
    assert [facts[f"tasks.classes.{name}"]["rate_hz"] for name in facts["classes"]] == [5, 0.5]


def test_an_episode_with_no_task_adds_nothing_and_is_no_sample(tmp_path):
    rare = {"slots": 1, "request_vehicles": {"count": 1}, "tasks": {"arrivals": "poisson", "rate_hz": 0.15}}
    result = offramp.compare(rare, [], 100, out=tmp_path)
    rows = pd.read_csv(tmp_path / "episodes.csv").query("policy == 'local'")
    local = result["policies"]["local"]
    busy = rows[rows.finished > 0]
    assert 10 < len(busy) < 50
    assert rows.delay_p99_s.count() == len(busy)
    assert local["mean_cost"] == pytest.approx(np.average(busy.mean_cost, weights=busy.finished))
    tasks = busy.finished.to_numpy(float)
    assert local["cost_ci95"] == pytest.approx(interval(busy.mean_cost.to_numpy() * tasks, tasks))
    few = offramp.compare(rare, [], busy.episode.iloc[8] + 1)
    assert few["episodes"] >= 10
    assert few["policies"]["local"]["cost_ci95"] is None
    assert "few_episodes" in [finding["kind"] for finding in few["findings"]]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"slot_s": 0.01},
        {"slot_s": 60},
        {"discipline": "shared"},
        {"arrivals": "periodic", "cycles": 1e7, "tasks": 200},
        {"rvs": 20, "tasks": 600},
        {"rvs": 200, "at": "rsus"},
        {"rvs": 20, "at": "rsus", "discipline": "priority", "tasks": 4000, "classes": {"a": {"priority": 1}, "b": {}}},
    ],
    ids=str,
)
@pytest.mark.parametrize("load", [0.8, 0.9, 1.1, 3])
def test_a_queue_is_called_overloaded_only_beyond_full_load(load, keys):
    scenario = queue(load / len(keys.get("classes", "a")), **keys)
    assert offramp.simulate(scenario, "mec" if "at" in keys else "local")["overloaded"] == (load > 1)


@pytest.mark.parametrize("discipline", ["fifo", "shared"])
@pytest.mark.parametrize(("tasks", "rvs", "episodes"), [(30, 20, 20), (100, 1, 100), (200, 1, 1)])
def test_a_stable_queue_that_is_still_filling_is_not_overloaded(tasks, rvs, episodes, discipline):
    scenario = queue(0.9, tasks, rvs, slot_s=0.1, discipline=discipline)
    assert not any(offramp.simulate(scenario, "local", episodes, seed)["overloaded"] for seed in range(5))


def test_compare_says_under_which_policies_it_is_overloaded():
    result = offramp.compare(queue(1.5, 600), [], 10)
    assert ([name for name, own in result["policies"].items() if own["overloaded"]]) == ["local"]
    assert "under local, the scenario is overloaded" in as_text(lambda: ComparisonKind().print(result))
    everywhere = offramp.compare(queue(3, 600), [], 10, overrides={"rsus.cpu_hz": 1e9})
    assert "overloaded" in [finding["kind"] for finding in everywhere["findings"]]


def test_simulate_and_sweep_say_where_it_is_overloaded(tmp_path):
    path = saved(queue(1.5, 600, classes={"a": {}}), tmp_path)
    assert "overloaded" in run("simulate", path, "--policy=local").stdout
    options = ["--vary=tasks.rate_hz=50,150", "--policy=local", "--seeds=1", "--episodes=3", "--out", tmp_path / "s"]
    lines = run("sweep", path, *options).stdout.splitlines()
    assert [line.split()[0] for line in lines if line.rstrip().endswith("overloaded")] == ["150,"]
    rows = pd.read_csv(tmp_path / "s/sweep.csv")
    summary = offramp.simulate(path, "local", 3)
    assert rows.overloaded.tolist() == [False, True]
    assert rows["classes.a.delay_p99_s"][1] == pytest.approx(summary["delay_percentiles_s"]["p99"])


def test_a_live_report_has_classes_and_is_overloaded_even_if_it_was_stopped(tmp_path):
    """Each task takes 0.3 s, and they come every 0.1 s. One of the two on record is late, and one more is lost."""
    tasks = [
        task(f"t{at}", "rv-0", subtask(input_bytes=0, cycles=3e8), release_s=at / 10, deadline_s=0.4)
        for at in range(20)
    ]
    tasks = [one | {"class": "odd" if at % 2 else "even"} for at, one in enumerate(tasks)]
    scenario = listed([{"x_m": 0, "cpu_hz": 1e9}], [{"x_m": 9, "cpu_hz": 1e8}], tasks=tasks)
    report = Report(journalled(tmp_path, scenario, 2, {"lost": {"tasks": ["t2"]}}), load_policy("greedy"))
    report.conclude(0.65)
    summary = report.summary()
    assert [own["deadline_miss_rate"] for own in summary["classes"].values()] == [0.5, 1]
    assert summary["classes"]["odd"]["delay_percentiles_s"]["p50"] == pytest.approx(0.5)
    assert summary["simulated"]["delay_percentiles_s"] == pytest.approx(summary["delay_percentiles_s"])
    assert "the scenario is overloaded" in as_text(lambda: LiveKind().print(summary))
