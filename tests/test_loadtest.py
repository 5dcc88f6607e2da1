import asyncio
import json
import re
import signal
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from drawn import assert_shows_its_summary
from offramp.summary.percentiles import Latencies
from offramp_testbed.launch.children import free_port
from offramp_testbed.loadtest import ramp
from offramp_testbed.loadtest.trial import Trial
from recovery import journal, process_of, running, scenario_time_s
from support import run, run_json


class Target:
    """Answers at once, but for stalling the whole process on one decision, and never answering some."""

    stages = ("waiting",)

    def __init__(self, stall_s=0.0, ignore_every=None):
        self.stall_s = stall_s
        self.ignore_every = ignore_every
        self.seen = 0
        self.ignored = []

    def start(self, trial, due_s):
        self.seen += 1
        if self.seen == 10:
            time.sleep(self.stall_s)
        if self.ignore_every and self.seen % self.ignore_every == 0:
            self.ignored.append((trial, due_s))
        else:
            trial.finish(due_s, time.perf_counter())

    def give_up(self):
        for trial, due_s in self.ignored:
            trial.fail(due_s)


@pytest.mark.parametrize("typical_ms", [0.5, 4, 100, 1e5])
@pytest.mark.parametrize("count", [2000, 50_000])
def test_percentiles_are_numpys_to_half_a_percent(typical_ms, count):
    all_ms = np.random.default_rng(0).lognormal(np.log(typical_ms), 0.5, count)
    latencies = Latencies()
    for some_ms in np.split(all_ms, 1000):
        latencies.add(some_ms / 1000)
    expected = dict(zip(("p50", "p99", "p999"), np.percentile(all_ms, [50, 99, 99.9]), strict=True))
    assert latencies.percentiles_ms() == pytest.approx(expected, rel=0.005)
    assert latencies.total_s == pytest.approx(all_ms.sum() / 1000)


def test_latencies_are_kept_between_nothing_and_an_hour():
    latencies = Latencies()
    assert latencies.percentiles_ms() == {"p50": 0, "p99": 0, "p999": 0}
    latencies.add([-1, -1, -1, 1e9, 1e9])
    assert latencies.percentiles_ms() == {"p50": 0, "p99": 3.6e6, "p999": 3.6e6}


def test_more_latencies_take_no_more_memory():
    latencies = Latencies()
    some_s = np.linspace(0.001, 1, 1000)
    tracemalloc.start()
    for _ in range(1000):
        latencies.add(some_s)
    grown_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert grown_bytes < 120_000  # The million values would take 8 MB.


def test_a_stall_shows_as_the_latency_of_all_that_fell_due_in_it():
    result = asyncio.run(Trial(rate=500, seconds=0.4).run(Target(stall_s=0.3)))
    assert result["decisions"] + result["errors"] == 200
    assert result["latency_ms"]["p50"] > 50
    assert not result["generator"]["kept_up"]


def test_unanswered_decisions_are_errors_and_count_in_the_percentiles():
    result = asyncio.run(Trial(rate=500, seconds=0.2).run(Target(ignore_every=10)))
    assert result["errors"] == 10
    assert result["latency_ms"]["p99"] >= 500


@pytest.mark.parametrize(("capacity", "least"), [(4000, 3700), (600, 500), (10, 0)])
def test_the_ramp_closes_in_on_the_highest_rate_that_holds(capacity, least):
    async def measure(rate):
        return {"rate": rate, "decisions": 1, "errors": 0, "latency_ms": {"p99": 10 * rate / capacity}}

    best = ramp.best_step(asyncio.run(ramp.climb(measure, 1000, 10)), 10)
    assert least <= (best["rate"] if best else 0) <= capacity


def test_of_several_ramps_the_median_counts_and_one_that_held_nothing_is_zero():
    def step(rate, p99_ms):
        return {"rate": rate, "decisions": 1, "errors": 0, "latency_ms": {"p50": p99_ms / 2, "p99": p99_ms}}

    ramps = [[step(100, 1), step(900, 9)], [step(100, 40)], [step(100, 4), step(300, 8), step(400, 11)]]
    result = ramp.median_of(ramps, 10)
    assert result["max_rate"] == 300
    assert result["max_rates"] == [900, 0, 300]
    assert result["first_p50_ms"] == 2
    assert result["latency_ms"]["p99"] == 8
    assert result["steps"] == ramps[2]


def test_it_measures_its_own_services_beside_the_baseline_and_can_fail_a_gate():
    result = run("loadtest", "--rate=100", "--seconds=1", "--fail-over-ms=0.01", "--json")
    assert result.returncode == 1
    assert "the gate is 0.01 ms" in result.stderr
    summary = json.loads(result.stdout)
    for trial in (summary, summary["baseline"]):
        assert trial["decisions"] == 100
        assert trial["errors"] == 0
        assert 0 < trial["stages_ms"]["inference"]["p50"] < trial["latency_ms"]["p50"] <= trial["latency_ms"]["p999"]
    assert summary["reply_bytes"] > 8 * 50 + 19 * 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        ["tasks.on_deadline=drop", "decide_every_s=0.3"],
        ["execution=immediate", "rsus.range_m=20", "request_vehicles.capacity=1"],
        ["execution=concurrent", "tasks.on_deadline=drop"],
    ],
    ids=["drops", "coverage", "concurrent"],
)
def test_its_vehicles_go_round_their_tasks_whatever_would_fail_or_delay_them(tmp_path, keys):
    lines = ["def choose(decision):", "print(decision.task.id + '/' + decision.subtask.id)", "return 'local'"]
    (tmp_path / "mine.py").write_text("\n    ".join(lines))
    small = ["slots=3", "request_vehicles.count=2", "tasks.subtasks=3"]
    options = [f"--set={key}" for key in (*small, *keys)]
    result = run("loadtest", "--policy=mine.py:choose", "--rate=60", "--seconds=1", "--json", *options, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    summary = json.loads(result.stdout)
    assert (summary["decisions"], summary["errors"]) == (60, 0)
    assert len(set(re.findall(r"t\d-rv-\d/s\d", result.stderr))) == 3 * 2 * 3


@pytest.mark.slow
def test_a_guest_ramps_a_running_testbed_and_leaves_its_run_alone(tmp_path):
    with running(tmp_path) as launcher:
        scenario_time_s(tmp_path / "run")
        listen = next(word for word in process_of(launcher, "testbed bs").cmdline() if word.startswith("--listen"))
        # A limit that nothing holds keeps the ramp short and light.
        options = ["--ramp", "--rate=200", "--seconds=0.1", "--limit-ms=0.001", "--out", tmp_path / "load"]
        result = run_json("loadtest", listen.replace("--listen", "--bs"), *options)
        launcher.send_signal(signal.SIGINT)
        summary = json.loads(launcher.communicate()[0])
    assert result["max_rate"] == 0
    assert result["steps"][0]["decisions"] == 20
    assert set(pd.read_csv(tmp_path / "load/ramp.csv").target) == {"offramp", "baseline"}
    assert_shows_its_summary(tmp_path / "load/ramp.png")
    assert summary["lost"] == 0
    assert summary["restarts"] == 0
    assert len(journal(tmp_path / "run", "joined")) == 5


@pytest.mark.parametrize(
    "option",
    ["--rate=nan", "--rate=1e9", "--seconds=0", "--repeats=2", f"--bs=127.0.0.1:{free_port()} --seed=1"],
    ids=lambda option: option[:8],
)
def test_wrong_options_exit_2(option):
    assert run("loadtest", *option.split()).returncode == 2
