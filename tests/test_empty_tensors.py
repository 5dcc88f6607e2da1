"""A user's inputs, the tensors between stages and the outputs may have empty dimensions, wherever the stages run."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from models import floats, model_of, node
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.splitting import split_model
from offramp.policies import shipped_policies
from offramp.protocol.tensors import pack, unpack
from offramp.wire.v1.vehicle_pb2 import Job
from offramp_vehicle.submissions import stages_of
from working import Working, scenario_of

ROWS = {"no cache": (1, 0), "no step": (0, 3), "nothing": (0, 0), "both": (2, 5)}


def decoder():
    """It appends `x` to the cache `past`, and gives the new cache, its sum, and the entries over 99."""
    nodes = [node("Concat", ["past", "x"], ["both"], axis=0), node("MatMul", ["both", "w"], ["keys"])]
    nodes += [node("Tanh", ["keys"], ["present"]), node("ReduceSum", ["present", "rows"], ["y"])]
    nodes += [node("Reshape", ["keys", "flat"], ["all"]), node("Greater", ["all", "level"], ["high"])]
    nodes.append(node("Compress", ["all", "high"], ["found"]))
    inputs = [floats("x", "steps", 8), floats("past", "cached", 8)]
    outputs = [floats("present", "length", 8), floats("y", 1, 8), floats("found", "count")]
    return model_of(nodes, inputs, outputs, w=np.eye(8, dtype=np.float32), rows=[0], flat=[-1], level=np.float32(99))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    onnx.save(decoder(), folder / "model.onnx")
    split_model(folder / "model.onnx", 3, folder / "stages")
    return folder / "stages"


def serving(folder, policy):
    return Working(folder, scenario_of(folder, tasks={"pipeline": str(folder), "arrivals": "none"}), policy)


def assert_runs_as_the_whole_model(testbed, model, inputs):
    """Return the stages' places."""
    pack(inputs, (job := Job()).inputs)
    done, record = testbed.run_task(unpack(job.inputs))
    whole = onnxruntime.InferenceSession(model.SerializeToString())
    outputs = unpack(done.outputs)
    for output, expected in zip(whole.get_outputs(), whole.run(None, inputs), strict=True):
        np.testing.assert_allclose(outputs[output.name], expected, rtol=1e-6, strict=True)
    assert record.fallbacks == 0
    assert np.isfinite([done.delay_s, done.energy_j]).all()
    return list(done.places)


def inputs_of(steps, cached):
    return {"x": np.ones((steps, 8), np.float32), "past": np.full((cached, 8), 0.5, np.float32)}


@pytest.mark.parametrize("rows", ROWS.values(), ids=ROWS)
def test_empty_tensors_take_every_route(folder, rows):
    places = ["local", "mec", "rsu-1", "cloud", "sv-0"]
    route = []
    testbed = serving(folder, lambda decision: route[int(decision.subtask.id[1:])])
    for first in places:
        for second in places:
            route[:] = [first, second, first]
            assert assert_runs_as_the_whole_model(testbed, decoder(), inputs_of(*rows)) == route


@pytest.mark.parametrize("policy", [*shipped_policies(), *(name for name in PLAIN_POLICIES if name != "scripted")])
def test_every_policy_places_a_task_of_no_bytes(folder, policy):
    assert_runs_as_the_whole_model(serving(folder, policy), decoder(), inputs_of(0, 0))


def test_a_cache_that_is_empty_in_the_sample_may_grow(folder, tmp_path):
    np.savez(tmp_path / "first.npz", **inputs_of(1, 0))
    split_model(folder.parent / "model.onnx", 3, tmp_path / "stages", sample_file=tmp_path / "first.npz")
    pipeline = load_pipeline(tmp_path / "stages")
    stages = stages_of(pipeline, inputs_of(1, 1000))
    assert [one.cycles for one in stages] == [one.cycles for one in pipeline.stages]
    assert stages[0].input_bytes == 1001 * 32
    assert_runs_as_the_whole_model(serving(tmp_path / "stages", "mec"), decoder(), inputs_of(1, 1000))


def test_a_stage_that_takes_no_tensor_runs_on_a_server(tmp_path):
    """As one that makes a position table does."""
    first = model_of([node("Sin", ["angles"], ["table"])], [], [floats("table", 8)], angles=np.ones(8, np.float32))
    second = model_of([node("Add", ["x", "table"], ["y"])], [floats("x", 8), floats("table", 8)], [floats("y", 8)])
    whole = model_of([*first.graph.node, *second.graph.node], [floats("x", 8)], [floats("y", 8)])
    whole.graph.initializer.extend(first.graph.initializer)
    sizes = {"run_s": 0, "cycles": 1e6, "output_bytes": 32}
    manifest = {"format": 1, "name": "table", "host_hz": 1e9, "max_abs_difference": 0, "outputs": ["y"]}
    manifest["inputs"] = {"x": {"dtype": "float32", "shape": [8]}}
    manifest["tensor_bytes"] = {"x": 32, "table": 32, "y": 32}
    manifest["stages"] = [
        {"id": "s0", "inputs": [], "outputs": ["table"], **sizes},
        {"id": "s1", "inputs": ["x", "table"], "outputs": ["y"], **sizes},
    ]
    (tmp_path / "pipeline.json").write_text(json.dumps(manifest))
    onnx.save(first, tmp_path / "s0.onnx")
    onnx.save(second, tmp_path / "s1.onnx")
    x = np.zeros(8, np.float32)
    np.savez(tmp_path / "sample.npz", input_0=x, output_0=x + np.sin(1, dtype=np.float32))
    assert assert_runs_as_the_whole_model(serving(tmp_path, "mec"), whole, {"x": x}) == ["mec", "mec"]
