"""compose.yaml and the Dockerfile, unchanged, on the real Docker engine."""

import http.client
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys

import pytest

from models import small_pipeline
from offramp_testbed.launch.children import free_port
from recovery import FROZEN_S, SCENARIO, SNAPSHOT_LIFE_S, first_offload_s, journal, scenario_time_s, wait_until
from support import ROOT, saved, subtask_rows

STAND_IN = "offramp-stand-in"
CELL = {"cell-station", "cell-manager", "cell-devices"}
SERVE = {"serve-bs", "server-a", "server-b", "vehicle", "camera", "fade"}
PROJECT = f"offramp-test-{os.getpid()}"
USER = (os.getuid(), os.getgid()) if os.getuid() else (1234, 2345)

# The first builds the image, which compiles every kernel.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def succeeds(*command):
    return bool(shutil.which(command[0])) and subprocess.run(command, capture_output=True, check=False).returncode == 0


def docker(*arguments):
    return subprocess.check_output(["docker", *arguments], text=True)


def owner(path):
    return path.stat().st_uid, path.stat().st_gid


def users_folder(path):
    path.mkdir(mode=0o700)
    os.chown(path, *USER)


class Compose:
    def __init__(self, program, variables):
        self.command, self.variables = [*program, "--file=compose.yaml", "--project-name", PROJECT], variables

    def __call__(self, *arguments):
        result = subprocess.run(
            [*self.command, *arguments], cwd=ROOT, env=self.variables, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def containers(self):
        details = json.loads(docker("inspect", *self("ps", "--all", "--quiet").split()))
        return {container["Config"]["Labels"]["com.docker.compose.service"]: container for container in details}


@pytest.fixture(scope="module")
def built():
    if not succeeds("docker", "info"):
        pytest.skip("no Docker engine is running")
    programs = (["docker", "compose"], [str(ROOT / ".cache/compose/bin/docker-compose")])
    program = next((program for program in programs if succeeds(*program, "version")), None)
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Docker Compose 2 or later is not installed")
    variables = {key: value for key, value in os.environ.items() if not key.startswith("OFFRAMP_")}
    if os.environ.get("OFFRAMP_TEST_IMAGES") != "official" and succeeds("docker", "image", "inspect", STAND_IN):
        variables |= {"OFFRAMP_PYTHON_IMAGE": STAND_IN, "OFFRAMP_REDIS_IMAGE": STAND_IN}
    compose = Compose(program, variables)
    compose("build")
    yield program, variables
    compose("--profile", "*", "down", "--rmi", "local")


@pytest.fixture
def compose(built, tmp_path):
    program, variables = built
    users_folder(tmp_path / "runs")
    compose = Compose(program, variables | {"OFFRAMP_RUNS": str(tmp_path / "runs")})
    compose.variables["OFFRAMP_DASHBOARD_PORT"] = str(free_port())
    yield compose
    compose("--profile", "*", "down")


def test_tasks_and_real_work_cross_a_delayed_network_of_containers_and_the_run_lands_on_the_host(compose, tmp_path):
    users_folder(files := tmp_path / "files")
    shutil.copytree(ROOT / "examples", files / "examples")
    shutil.copytree(small_pipeline(tmp_path / "small"), files / "small", copy_function=shutil.copyfile)
    (files / "small").chmod(0o755)
    tasks = "tasks.classes.graph.files=examples/perception.dot tasks.classes.real.pipeline=small"
    compose.variables |= {
        "OFFRAMP_FILES": str(files),
        "OFFRAMP_SCENARIO": "examples/highway.yaml",
        "OFFRAMP_SET": f"slots=3 {tasks} cloud.cores=8 network.radio.delay_s=0.005",
        "OFFRAMP_POLICY": "random",
        "OFFRAMP_TIME_SCALE": "3",  # SVs and the cloud are open only while news of them is fresh, also on a busy host.
        "OFFRAMP_EPISODES": "1",
    }
    compose("up")
    [folder] = (tmp_path / "runs").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["policy"], summary["finished"]) == ("random", summary["released"])
    assert (summary["outputs_checked"], summary["outputs_wrong"]) == (summary["classes"]["real"]["finished"], 0)
    assert (
        statistics.median(one["round_trip_s"] for task in journal(folder, "task") for one in task["subtasks"]) > 0.009
    )
    assert {owner(path) for path in tmp_path.glob("runs/**/*")} == {owner(tmp_path / "runs")} == {USER}
    assert not [name for name in compose.containers() if "cell" in name]
    assert {server.split("-")[0].split(".")[0] for server in subtask_rows(folder).server.dropna()} == {
        "rsu",
        "cloud",
        "v",
    }
    assert len({joined["address"] for joined in journal(folder, "joined")}) == 8
    assert {container["State"]["ExitCode"] for container in compose.containers().values()} == {0}
    logs = compose("logs")
    assert "joined from" in logs  # So they have the services' standard error.
    assert "is compiling" not in logs, "add that kernel to launch/precompile.py"


def test_a_joint_policy_sets_actions_from_the_bss_container(compose, tmp_path):
    compose.variables |= {
        "OFFRAMP_SET": "slots=2 request_vehicles.count=6 tasks.release_jitter_s=0 actions=[cpu_hz,fraction]",
        "OFFRAMP_POLICY": "best-response",
        "OFFRAMP_TIME_SCALE": "3",
        "OFFRAMP_EPISODES": "1",
    }
    compose("up")
    [folder] = (tmp_path / "runs").iterdir()
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["policy"], summary["finished"]) == ("best-response", 12)
    assert summary["actions"]["fraction"]["lowered_rate"] > 0
    assert "is compiling" not in compose("logs")


def test_the_images_compiled_code_is_found_on_a_read_only_root_and_names_no_cpu_model(compose):
    script = (
        "import sys; from offramp_vehicle.warm_up import warm_up; warm_up(); import numba;"
        "print('numba.np.arraymath' in sys.modules, numba.config.CPU_NAME)"  # Only the compiler imports that.
    )
    options = ["--rm", "--read-only", "--network=none", "--tmpfs=/tmp", "--env=HOME=/tmp", "--entrypoint=python"]
    assert docker("run", *options, f"{PROJECT}-bs", "-c", script) == "False generic\n"


def test_by_default_healthy_unprivileged_containers_play_on_through_faults_until_stopped(compose, tmp_path):
    users_folder(tmp_path / "files")
    saved(SCENARIO, tmp_path / "files")
    compose.variables |= {"OFFRAMP_FILES": str(tmp_path / "files"), "OFFRAMP_SCENARIO": "scenario.json"}
    (tmp_path / "files/mine.py").write_text("def last_place(decision): return decision.places[-1]")
    compose.variables |= {"OFFRAMP_POLICY": "mine.py:last_place"}
    compose("up", "--detach")
    [folder] = wait_until(lambda: list(tmp_path.glob("runs/*")))
    first_offload_s(folder, "rsu-1", 0)
    containers = compose.containers()
    for name, container in containers.items():
        hosts = [one["HostIp"] for ones in (container["HostConfig"]["PortBindings"] or {}).values() for one in ones]
        assert hosts == (["127.0.0.1"] if name == "watch" else [])
        status = docker("exec", container["Id"], "cat", "/proc/1/status")
        assert "CapPrm:\t0000000000000000" in status
        assert "Uid:\t0\t" not in status or "rootless" in docker("info")

    address = f"127.0.0.1:{compose.variables['OFFRAMP_DASHBOARD_PORT']}"
    wait_until(lambda: f"Dashboard: http://{address}" in compose("logs", "watch"))

    def dashboard_has_tasks():
        connection = http.client.HTTPConnection(address)
        connection.request("GET", "/update/-1/0/0")
        return json.load(connection.getresponse()).get("finished")

    wait_until(dashboard_has_tasks)
    rsu, network = containers["rsu-1"]["Id"], f"{PROJECT}_default"
    docker("network", "disconnect", network, rsu)
    cut_s = scenario_time_s(folder)
    first_offload_s(folder, "", cut_s + FROZEN_S)
    docker("network", "connect", network, rsu)
    rejoined_s = scenario_time_s(folder)
    print(f"offloading again {first_offload_s(folder, 'rsu-1', rejoined_s) - rejoined_s:.1f} s after rejoining")

    # Not `docker kill`, which Docker takes as the wish that the container stay down.
    if sys.platform == "linux" and not os.getuid():
        for name in ("bs", "redis"):
            os.kill(containers[name]["State"]["Pid"], signal.SIGKILL)
            wait_until(lambda name=name: compose.containers()[name]["RestartCount"])
            first_offload_s(folder, "sv-0", scenario_time_s(folder) + SNAPSHOT_LIFE_S)

    def all_healthy():
        states = [one["State"] for name, one in compose.containers().items() if name != "watch"]
        return all(state["Health"]["Status"] == "healthy" for state in states)

    wait_until(all_healthy)
    compose("stop")
    assert {container["State"]["ExitCode"] for container in compose.containers().values()} == {0}
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["policy"], summary["lost"], list(tmp_path.glob("runs/*"))) == ("mine.py:last_place", 0, [folder])
    assert summary["finished"] > summary["fallbacks"] > 0


def test_the_cell_profile_plays_its_slots_alone_and_exits(compose, tmp_path):
    compose.variables |= {"OFFRAMP_SLOTS": "5", "OFFRAMP_TIME_SCALE": "10", "OFFRAMP_CELL": "examples/devices.csv"}
    assert set(compose("--profile", "cell", "config", "--services").split()) == CELL
    assert "Scheduling latency" in compose("--profile", "cell", "up")
    assert {owner(path) for path in tmp_path.glob("runs/**/*")} == {USER}
    [summary] = (json.loads(path.read_text()) for path in tmp_path.glob("runs/*/summary.json"))
    assert (summary["finished"], summary["fallbacks"], summary["gap"]) == (20, 0, pytest.approx(0, abs=1e-9))


def test_the_serve_profile_moves_a_cameras_frames_to_the_vehicle_in_a_fade_and_back(compose):
    address = f"127.0.0.1:{free_port()}"
    compose.variables |= {"OFFRAMP_PAGE_PORT": address.split(":")[1], "OFFRAMP_FADE": "50mbit:5 100kbit:4"}
    assert not SERVE & set(compose("config", "--services").split())
    compose.command += ["--profile", "serve"]
    compose("up", "--detach")
    containers = compose.containers()
    assert set(containers) == SERVE
    for name, container in containers.items():
        hosts = [one["HostIp"] for ones in (container["HostConfig"]["PortBindings"] or {}).values() for one in ones]
        assert hosts == (["127.0.0.1"] if name == "vehicle" else [])
        assert bool(container["HostConfig"]["CapAdd"]) == (name == "fade")

    def has_faded_and_returned():
        places = "".join(place[0] for place in re.findall(r"ran on (\S+)", compose("logs", "camera")))
        return re.search("sl{2,}s", places)

    wait_until(has_faded_and_returned, every_s=1)
    assert f"Page: http://{address}/" in compose("logs", "camera")
    connection = http.client.HTTPConnection(address)
    connection.request("GET", "/")
    assert connection.getresponse().getheader("Content-Type").startswith("text/html")
    rolled = compose("exec", "-T", "serve-bs", "offramp", "rollout", "127.0.0.1:50050", "--policy", "local")
    assert "local now decides for 1 of the 1 vehicles" in rolled
    wait_until(lambda: "decisions are compiled" in compose("logs", "vehicle"), every_s=1)
    compose("stop")
    assert {container["State"]["ExitCode"] for container in compose.containers().values()} == {0}
    assert ".nbc" not in docker("diff", containers["vehicle"]["Id"]), "compile that kernel in the Dockerfile"
