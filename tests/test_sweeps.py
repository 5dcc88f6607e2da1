import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

import offramp
from offramp.run_folder import RunFolder
from offramp_testbed.children import free_port
from offramp_testbed.experiments.sweep import parse_varied
from offramp_testbed.pages.run_page import write_run_page
from recovery import wait_until
from support import is_alive, run, run_json, started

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
    assert (result.returncode, cause in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_failed_jobs_are_reported_the_rest_are_kept_and_a_rerun_does_only_what_is_missing(tmp_path):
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
    assert (result.returncode, len(pd.read_csv(tmp_path / "out/sweep.csv"))) == (1, 12)
    assert all(cause in result.stderr for cause in ("4 of the jobs failed", "ZeroDivisionError", "its process died"))

    (tmp_path / "broken").unlink()
    assert "0 trainings and 4 simulations" in run(*command, cwd=tmp_path).stderr
    table = pd.read_csv(tmp_path / "out/sweep.csv").set_index(
        ["request_vehicles.count", "delay_weight", "policy", "seed"]
    )
    expected = offramp.simulate({"slots": 1, "request_vehicles": {"count": 4}, "delay_weight": 0.8}, "mec", 3, seed=1)
    assert (len(table), table.mean_cost[4, 0.8, "mine.py:choose", 1]) == (16, pytest.approx(expected["mean_cost"]))
    assert (tmp_path / "out/sweep.png").read_bytes().startswith(b"\x89PNG")

    write_run_page(RunFolder(tmp_path / "out"))
    assert "4, 0.8, mine.py:choose" in (tmp_path / "out/report.html").read_text()

    assert "add --force" in run(*command, "--seeds=3", cwd=tmp_path).stderr
    assert "0 trainings and 8 simulations" in run(*command, "--seeds=3", "--force", cwd=tmp_path).stderr


def test_an_interrupted_sweep_keeps_its_finished_jobs_and_leaves_nothing_running(tmp_path):
    command = ["sweep", "--vary=slots=1,100000", "--set=request_vehicles.count=2", "--policy=dcom", "--seeds=1"]
    with started(*command, "--episodes=50", "--out", tmp_path) as sweep:
        wait_until(lambda: list(tmp_path.glob("jobs/play-*.json")))
        assert "another offramp is working" in run(*command, "--episodes=50", "--out", tmp_path).stderr
        workers = psutil.Process(sweep.pid).children()
        sweep.send_signal(signal.SIGINT)
        assert "the same command goes on" in sweep.communicate()[1]
    assert sweep.returncode == 130
    wait_until(lambda: not any(map(is_alive, workers)))
    with started(*command, "--episodes=50", "--out", tmp_path) as sweep:
        assert "0 trainings and 1 simulations" in sweep.stderr.readline()


@pytest.fixture
def ray_cluster(tmp_path_factory):
    """Its address and variables. It keeps to loopback, and reports no usage."""
    home, port = tmp_path_factory.mktemp("ray"), free_port()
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


def test_a_ray_cluster_gives_the_same_numbers_as_the_local_cores(tmp_path, ray_cluster):
    address, variables = ray_cluster
    command = ["sweep", *SMALL, *LEARNING, "--train-once", "--policy=coop"]
    local = run_json(*command, "--workers=1", "--out", tmp_path / "local")
    on_ray = run_json(*command, "--out", tmp_path / "ray", "--ray", address, env=variables)
    assert (len(local["rows"]), on_ray["rows"]) == (8, local["rows"])
    assert len(list(tmp_path.glob("ray/actors/*.onnx"))) == 2


def test_a_ray_cluster_that_is_not_there_is_an_error_at_once(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = run("sweep", *SMALL, "--out", tmp_path, "--ray", f"127.0.0.1:{unused.getsockname()[1]}")
    assert (result.returncode, "no Ray cluster answers" in result.stderr) == (1, True)
