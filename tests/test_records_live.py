"""A real vehicle and server: what the vehicle shows and records, and the scenario that follows from that."""

import json
import urllib.request

import numpy as np
import tritonclient.grpc as triton
from prometheus_client.parser import text_string_to_metric_families

import offramp
from models import small_pipeline
from offramp.scenario import load_scenario
from serving_processes import eventually, free_address, serve
from support import run

REQUESTS = 40


def text_at(address, path):
    with urllib.request.urlopen(f"http://{address}/{path}", timeout=30) as response:
        return response.read().decode()


def test_a_drive_is_shown_recorded_and_calibrated(tmp_path):
    model = f"--model=small={small_pipeline(tmp_path / 'small')}"
    drive = tmp_path / "drive"
    metrics, http = free_address(), free_address()
    options = model, "--policy=mec", "--no-rescue", f"--out={drive}", f"--metrics={metrics}", f"--http={http}"
    with (
        serve("rsu", model, "--id=north") as server,
        serve("vehicle", f"--rsu={server.address}", *options) as vehicle,
        triton.InferenceServerClient(vehicle.address) as client,
    ):

        def metric(name):
            samples = (one for family in text_string_to_metric_families(text_at(metrics, "")) for one in family.samples)
            return sum(one.value for one in samples if one.name == f"offramp_serving_{name}")

        eventually(lambda: metric("link_open"))
        inputs = [
            triton.InferInput(name, shape, "FP32").set_data_from_numpy(np.ones(shape, np.float32))
            for name, shape in (("image", [1, 600, 128]), ("gain", [128]))
        ]
        for _ in range(REQUESTS):
            client.infer("small", inputs, parameters={"deadline_s": 30})
        eventually(lambda: offramp.load(drive)["in_time"] == REQUESTS)
        assert metric("in_time_total") == REQUESTS
        assert metric("link_round_trip_seconds") > 0
        assert json.loads(text_at(http, "frames"))["ended"] == REQUESTS
        assert "<canvas" in text_at(http, "")
    assert offramp.load(drive)["places"]["north"] > 0.5
    result = run("calibrate", drive, "--out", tmp_path / "fleet.yaml")
    assert result.returncode == 0, result.stderr
    assert len(load_scenario(tmp_path / "fleet.yaml").workloads[0].cycles) == 3
    assert offramp.simulate(tmp_path / "fleet.yaml", policy="mec", overrides=["slots=1"])["places"]["mec"] == 1
