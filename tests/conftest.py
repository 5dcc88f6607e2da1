import multiprocessing
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
import redis
from hypothesis import HealthCheck, settings

import offramp
from offramp_testbed.launch.children import free_port
from offramp_testbed.launch.redis_server import redis_command
from recovery import wait_until
from support import ROOT, is_own_process, run_json

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# By Python 3.14's default, a lock that PyTorch's exporter makes would start a process that lasts as long as this one.
multiprocessing.set_start_method("fork", force=True)

SLOWEST_FILES = (
    "test_compose",
    "test_reproduction",
    "test_sweeps",
    "test_training",
    "test_manual",
    "test_faults",
    "test_released",
)


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.stem not in SLOWEST_FILES)


@pytest.fixture(autouse=True, scope="session")
def compiled_model():
    offramp.simulate(policy="greedy", episodes=3)  # Fewer would be played uncompiled.


@pytest.fixture(autouse=True)
def heeded_signals():
    """Commands inherit an ignored signal: from a shell's background job, nohup, or a service that ran in here."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def no_process_is_left_behind():
    before = set(psutil.Process().children(recursive=True))
    yield
    left = set(filter(is_own_process, psutil.Process().children(recursive=True))) - before
    for process in left:
        process.kill()
    assert not left


@pytest.fixture(scope="session")
def resnet_pipeline(tmp_path_factory):
    """The real ResNet-18 in four stages, by the example's commands. Its model and labels lie beside the folder."""
    folder, command = tmp_path_factory.mktemp("example"), [sys.executable, ROOT / "examples/fetch_resnet.py"]
    fetched = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=280, check=False)
    if "error: cannot reach" in fetched.stderr:
        pytest.skip(fetched.stderr.strip().splitlines()[-1])
    assert fetched.returncode == 0, fetched.stderr
    run_json("split", "resnet18.onnx", "--stages", 4, "--out", "resnet", cwd=folder)
    return folder / "resnet"


@pytest.fixture
def redis_url():
    if os.environ.get("CI"):
        assert shutil.which("redis-server"), "CI tests against the real Redis"
    port = free_port()
    server = subprocess.Popen(redis_command(port)[1], stdout=subprocess.DEVNULL)
    url = f"redis://127.0.0.1:{port}"

    def answers():
        try:
            with redis.Redis.from_url(url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    try:
        wait_until(answers)
        yield url
    finally:
        server.kill()
        server.wait()
