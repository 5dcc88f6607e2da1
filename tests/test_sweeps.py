import json
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import pandas as pd
import psutil
import pytest

import offramp
from drawn import assert_shows_its_summary
from offramp import sources
from offramp.runs.folder import RunFolder
from offramp_testbed.analysis.seeds import over_seeds
from offramp_testbed.analysis.sweep import caveats, tidy_rows
from offramp_testbed.launch.children import free_port
from offramp_testbed.pages.run_page import write_run_page
from offramp_testbed.play.pool import WorkerPool
from offramp_testbed.play.sweeps import provenance
from offramp_testbed.play.sweeps.grid import Learner, Sweep
from offramp_testbed.play.sweeps.jobs import run_job
from offramp_testbed.play.sweeps.store import Store
from offramp_testbed.play.sweeps.varied import parse_varied
from recovery import wait_until
from support import ROOT, is_alive, run, run_json, started, workers_of

SMALL = ["--set=slots=1", "--episodes=3", "--seeds=2", "--vary=request_vehicles.count=2,4"]
LEARNING = [
    "--train=ac",
    "--set=training.updates=5",
    "--set=training.batch_size=8",
    "--set=training.validation_episodes=2",
]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a=1,2", ["1", "2"]),
        (" A = [10e6, 20e6 ] ", ["10e6", "20e6"]),
        ("a=[1,2],[3,4],5,5", ["[1, 2]", "[3, 4]", "5"]),
        ("a='x, y',z", ['"x, y"', "z"]),
    ],
)
def test_values_are_read_as_people_type_them(text, values):
    assert parse_varied([text]) == {"a": values}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--vary=slots=1,0", "`slots` must be"),
        ("--vary=slot=1,2", "unknown key `slot`"),
        ("--vary=slots", "KEY=A,B,C"),
        ("--vary=training.discount=0.1,0.2", "without --train"),
        ("--vary=slots=1,2 --policy=dqn", "write --train dqn"),
        ("--vary=slots=1,2,3,4,5,6,7 --seeds=1000", "over the limit"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_job_runs(tmp_path, options, cause):
    result = run("sweep", *options.split(), "--out", tmp_path / "sweep")
    assert result.returncode == 2
    assert cause in result.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_failed_jobs_are_reported_the_rest_are_kept_and_a_rerun_uses_the_built_in_policys(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\n"
        "def choose(decision):\n"
        "    if os.path.exists('broken') and decision.vehicle.id == 'rv-3':\n"
        "        os._exit(9) if decision.delay_weight > 0.5 else 1 / 0\n"
        "    return 'mec'"
    )
    (tmp_path / "broken").touch()
    command = [
        "sweep",
        *SMALL,
        "--vary=delay_weight=0.2,0.8",
        "--policy=mine.py:choose",
        "--policy=greedy",
        "--out=out",
    ]
    result = run(*command, cwd=tmp_path)
    assert result.returncode == 1
    assert len(pd.read_csv(tmp_path / "out/sweep.csv")) == 12
    assert all(cause in result.stderr for cause in ("4 of the jobs failed", "ZeroDivisionError", "its process died"))

    (tmp_path / "broken").unlink()
    assert "0 trainings and 8 simulations" in run(*command, cwd=tmp_path).stderr
    table = pd.read_csv(tmp_path / "out/sweep.csv").set_index(
        ["request_vehicles.count", "delay_weight", "policy", "seed"]
    )
    expected = offramp.simulate({"slots": 1, "request_vehicles": {"count": 4}, "delay_weight": 0.8}, "mec", 3, seed=1)
    assert len(table) == 16
    assert table.mean_cost[4, 0.8, "mine.py:choose", 1] == pytest.approx(expected["mean_cost"])
    assert_shows_its_summary(tmp_path / "out/sweep.png")

    write_run_page(RunFolder(tmp_path / "out"))
    assert "4 0.8 mine.py:choose" in re.sub(r"(<.*?>)+", " ", (tmp_path / "out/report.html").read_text())

    assert "add --force" in run(*command, "--seeds=3", cwd=tmp_path).stderr
    assert "0 trainings and 16 simulations" in run(*command, "--seeds=3", "--force", cwd=tmp_path).stderr


def test_an_interrupted_sweep_keeps_its_finished_jobs_and_no_old_table_and_leaves_nothing_running(tmp_path):
    shutil.copytree(ROOT / "tests/released/0.1.0/sweep", tmp_path, dirs_exist_ok=True)
    command = ["sweep", "--vary=slots=1,100000", "--set=request_vehicles.count=2", "--policy=dcom", "--seeds=1"]
    command += ["--episodes=50", "--out", tmp_path]
    assert "add --force" in run(*command).stderr
    old_jobs = set(tmp_path.glob("jobs/play-*.json"))
    with started(*command, "--force") as sweep:
        wait_until(lambda: set(tmp_path.glob("jobs/play-*.json")) > old_jobs)
        assert "another offramp is working" in run(*command).stderr
        workers = psutil.Process(sweep.pid).children()
        sweep.send_signal(signal.SIGINT)
        assert "the same command goes on" in sweep.communicate()[1]
    assert sweep.returncode == 130
    assert {path.name for path in tmp_path.iterdir()} == {"jobs", "run.json", "scenario.yaml"}
    wait_until(lambda: not any(map(is_alive, workers)))
    with started(*command) as sweep:
        assert "0 trainings and 1 simulations" in next(line for line in sweep.stderr if "trainings" in line)
        wait_until(lambda: workers_of(sweep.pid))
        sweep.send_signal(signal.SIGHUP)
        assert "the same command goes on" in sweep.communicate()[1]
    assert sweep.returncode == 130


def test_ctrl_c_while_a_job_is_handed_out_ends_its_worker(monkeypatch):
    def interrupted(*arguments, submit=WorkerPool.submit):
        submit(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(WorkerPool, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        offramp.sweep(None, {"slots": [1]}, ["greedy"], episodes=1)
    assert not workers_of()


class ThisProcess:
    max_jobs = 1

    def submit(self, job, models):
        future = Future()
        future.set_result(run_job(job, models, provenance.source_digest()))
        return future


def cases_of(policy, scenario=None, seeds=(0,), episodes=2):
    small = {"slots": 1, "request_vehicles": {"count": 2}}
    return Sweep({"delay_weight": ["0.5"]}, [str(policy)], [], seeds, episodes, scenario or small).cases()


def swept(cases, folder, on_end=lambda job: None):
    """How many jobs ran, the rows, and the failures."""
    store = Store(folder)
    jobs = [case.job for case in cases]
    store.drop_unrepeatable(jobs)
    missing = store.missing(jobs)
    store.run(missing, ThisProcess(), on_end)
    store.recheck(jobs)
    return len(missing), tidy_rows(cases, store), list(store.failures.values())


IMPORTS = "import params\ndef choose(decision):\n    return params.PLACE"
READS = "import pathlib\ndef choose(decision):\n    return pathlib.Path(__file__).with_name('place.txt').read_text()"


# No hook of Python's sees this file being read, as with the weights of ONNX Runtime or safetensors.
READS_UNSEEN = """import pathlib, subprocess
PLACE = subprocess.check_output(["cat", pathlib.Path(__file__).parents[1] / "place.txt"], text=True)
def choose(decision):
    return PLACE
"""


@pytest.mark.parametrize(
    ("source", "name", "form"),
    [(IMPORTS, "params.py", "PLACE = '{}'"), (READS, "place.txt", "{}"), (READS_UNSEEN, "../place.txt", "{}")],
)
def test_a_python_policy_is_played_again_however_it_reads_its_weights(tmp_path, source, name, form):
    folder = tmp_path / ".worktrees"
    folder.mkdir()
    policy = folder / "mine.py"
    policy.write_text(source)
    for place in ("mec", "local"):
        (folder / name).write_text(form.format(place))
        ran, (row,), _ = swept(cases_of(policy), tmp_path)
        assert ran == 1
        assert row[f"{place}_share"] == 1


def test_an_onnx_policys_result_is_kept_until_its_file_changes(tmp_path):
    counts = []
    for name in ("coop", "coop", "dcom"):
        shutil.copy(ROOT / f"core/offramp/policies/{name}.onnx", tmp_path / "mine.onnx")
        counts.append(swept(cases_of(tmp_path / "mine.onnx"), tmp_path)[0])
    assert counts == [1, 0, 1]


def test_a_table_never_mixes_results_from_before_and_after_an_edit(tmp_path):
    folder = tmp_path / ".worktrees"
    folder.mkdir()
    policy = folder / "mine.py"
    policy.write_text(READS)
    place = folder / "place.txt"
    place.write_text("mec")
    _, rows, (failure,) = swept(cases_of(policy, seeds=(0, 1)), tmp_path, lambda job: place.write_text("local"))
    assert [row["local_share"] for row in rows] == [1]
    assert "place.txt" in failure


def test_a_graph_that_is_edited_gives_new_jobs_and_fails_the_old_ones_even_while_they_run(tmp_path):
    graph = Path(shutil.copy(ROOT / "examples/perception.dot", tmp_path))
    scenario = {"slots": 1, "request_vehicles": {"count": 2}, "tasks": {"files": [str(graph)]}}
    policy = tmp_path / "mine.py"
    policy.write_text(
        f"def choose(_):\n    with open({str(graph)!r}, 'a') as file:\n        print(file=file)\n    return 'mec'"
    )
    before = cases_of("greedy", scenario)
    for cases in (cases_of(policy, scenario), before):
        assert swept(cases, tmp_path) == (1, [], [f"{graph} is not the file that the sweep began with"])
    assert cases_of("greedy", scenario)[0].job.id != before[0].job.id


def test_a_trace_counts_with_the_file_that_highd_keeps_beside_it(tmp_path):
    scenario = {"mobility": {"trace": str(tmp_path / "01_tracks.csv")}, "tasks": {}}
    seen = set()
    for name, text in (("tracks", "a"), ("tracks", "b"), ("recordingMeta", "25"), ("recordingMeta", "30")):
        (tmp_path / f"01_{name}.csv").write_text(text)
        seen.add(json.dumps(provenance.input_digests(scenario)))
    assert len(seen) == 4


@pytest.fixture
def fresh_digests():
    def forget():
        provenance.source_digest.cache_clear()
        provenance.code_digest.cache_clear()

    yield forget
    forget()


def test_a_job_stands_for_every_source_file_and_shipped_policy():
    files = {Path(name).relative_to(ROOT).as_posix() for name in sources.source_files()}
    packages = [path for path in ROOT.glob("*/offramp*") if (path / "__init__.py").exists()]
    expected = [path for package in packages for kind in ("*.py", "*.onnx") for path in package.rglob(kind)]
    assert files == {path.relative_to(ROOT).as_posix() for path in expected}
    assert "testbed/offramp_testbed/play/engines.py" in files


def test_an_edit_of_offramp_gives_new_jobs_and_fails_the_old_ones(tmp_path, monkeypatch, fresh_digests):
    job = cases_of("greedy")[0].job
    source = provenance.source_digest()
    ids = {job.id, cases_of("greedy")[0].job.id}
    monkeypatch.setattr(sources, "source_files", lambda: [str(tmp_path / "edited.py")])
    for text in ("a", "b"):
        (tmp_path / "edited.py").write_text(text)
        fresh_digests()
        ids.add(cases_of("greedy")[0].job.id)
    assert len(ids) == 3
    assert "own code is not the one" in run_job(job, {}, source)


def test_a_job_fails_in_a_process_whose_code_was_edited_after_its_import(monkeypatch):
    monkeypatch.setitem(sources._STAMPS_AT_IMPORT, sources.__file__, (0, 0))
    assert "own code is not the one" in run_job(cases_of("greedy")[0].job, {}, provenance.source_digest())


def test_a_fixed_policys_interval_is_over_the_episodes_of_all_seeds(tmp_path):
    widths = []
    for first_seed in range(0, 20, 2):
        _, rows, _ = swept(cases_of("greedy", seeds=(first_seed, first_seed + 1), episodes=100), tmp_path)
        (cost,) = over_seeds(rows, ["policy"], "mean_cost").values()
        assert cost.mean == pytest.approx((rows[0]["mean_cost"] + rows[1]["mean_cost"]) / 2)
        assert cost.low < cost.mean < cost.high
        assert over_seeds(rows, ["policy"], "delay_p99_s")["greedy",].low is None
        widths.append(cost.high - cost.low)
    assert max(widths) < 3 * min(widths)


def test_one_case_that_is_played_again_gets_no_interval_and_no_held_out_episodes(tmp_path):
    listed = ROOT / "tests/cases/diamond-serial.json"
    cases = Sweep({"delay_weight": ["0.5"]}, ["greedy", "random"], [], (0, 1), 10, listed).cases()
    _, rows, _ = swept(cases, tmp_path)
    assert [row["cost_low"] is None for row in rows] == [True, True, False, False]
    assert [one.low is None for one in over_seeds(rows, ["policy"], "mean_cost").values()] == [True, False]
    assert caveats(rows) == ["Every episode of this scenario is the same one. No interval speaks of other tasks."]

    (case,) = Sweep({"delay_weight": ["0.5"]}, [], [Learner("ac", "ac")], (0,), 10, listed).cases()
    shutil.copy(tmp_path / f"jobs/{cases[0].job.id}.json", tmp_path / f"jobs/{case.job.id}.json")
    (tmp_path / f"jobs/{case.job.policy.id}.json").write_text('{"best": null}')
    assert "the tasks that they were trained on" in caveats(tidy_rows([case], Store(tmp_path)))[1]


@pytest.fixture
def ray_cluster(tmp_path_factory):
    """Its address and variables. It keeps to loopback, and reports no usage."""
    home = tmp_path_factory.mktemp("ray")
    port = free_port()
    # Without a cluster file, Ray asks the clouds' metadata addresses where it is, even with reporting off.
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    variables = os.environ | {
        "HOME": str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    command = [
        Path(sys.executable).with_name("ray"),
        "start",
        "--head",
        "--block",
        "--disable-usage-stats",
        "--num-cpus=1",
    ]
    command += [f"--port={port}", "--node-ip-address=127.0.0.1", "--include-dashboard=false", "--no-monitor"]
    command += ["--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"]
    with (home / "log").open("w") as log:
        head = subprocess.Popen(command, env=variables | {"PYTHONUNBUFFERED": "1"}, stdout=log, stderr=log)
    try:
        wait_until(lambda: "Ray runtime started" in (home / "log").read_text() or head.poll() is not None)
        assert head.poll() is None, (home / "log").read_text()
        yield f"127.0.0.1:{port}", variables
    finally:
        processes = psutil.Process(head.pid).children(recursive=True) if head.poll() is None else []
        head.kill()
        for process in filter(is_alive, processes):
            process.kill()
        head.wait()
        wait_until(lambda: not any(map(is_alive, processes)))


@pytest.mark.slow
def test_a_ray_cluster_gives_the_same_numbers_as_the_local_cores(tmp_path, ray_cluster):
    address, variables = ray_cluster
    command = ["sweep", *SMALL, *LEARNING, "--train-once", "--policy=coop"]
    local = run_json(*command, "--workers=1", "--out", tmp_path / "local")
    on_ray = run_json(*command, "--out", tmp_path / "ray", "--ray", address, env=variables)
    assert len(local["rows"]) == 8
    assert on_ray["rows"] == local["rows"]
    assert len(list(tmp_path.glob("ray/actors/*.onnx"))) == 2


def test_a_ray_cluster_that_is_not_there_is_an_error_at_once(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = run("sweep", *SMALL, "--out", tmp_path, "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert result.returncode == 1
    assert "no Ray cluster answers" in result.stderr


def test_a_users_file_that_is_named_like_a_library_does_not_reach_a_starting_worker(tmp_path, monkeypatch):
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong random')")
    monkeypatch.chdir(tmp_path)
    result = offramp.sweep({"slots": 1}, {"rsus.count": [1]}, ["greedy"], episodes=1, seeds=1)
    assert [row["policy"] for row in result["rows"]] == ["greedy"]
