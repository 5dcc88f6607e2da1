import hashlib
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import offramp
from offramp.model.observation import DCOM, PLACES, WIDE, Scales
from offramp.policies import load_policy
from offramp.policies.kept import keep_policy
from offramp.policies.onnx import layout_metadata
from offramp_trainer.settings import training_settings
from support import ROOT, run

METADATA = layout_metadata(DCOM, Scales(1, 1, 1, 1, 1, 1))


def policy_file(folder, preferences=range(10), metadata=METADATA, shapes=DCOM.shapes):
    """An actor that scores the actions the same way whatever it sees."""
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *shape]) for name, shape in shapes.items()]
    weights = helper.make_tensor("weights", TensorProto.FLOAT, [10], list(preferences))
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["n", 10])
    graph = helper.make_graph(
        [helper.make_node("Add", ["mask", "weights"], ["scores"])], "g", inputs, [scores], [weights]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"offramp": json.dumps(metadata)} if metadata else {})
    onnx.save(model, folder / "mine.onnx")
    return folder / "mine.onnx"


def test_an_actor_that_prefers_the_nearest_open_sv_is_the_nearest_policy(tmp_path):
    mine = offramp.simulate(policy=policy_file(tmp_path, [10, 0, 90, 80, 70, 60, 50, 40, 30, 20]), episodes=3)
    assert mine | {"policy": "nearest"} == offramp.simulate(policy="nearest", episodes=3)


@pytest.mark.parametrize("delay_s", [0.02, 0.3])
def test_an_actor_is_asked_however_slow_the_network_is(tmp_path, delay_s):
    scenario = {"slots": 1, "network": {"radio": {"delay_s": delay_s}}, "tasks": {"input_bytes": [5e3, 60e3]}}
    always_mec = offramp.simulate(scenario, policy_file(tmp_path, [9] + [0] * 9))
    assert always_mec["places"]["mec"] == 1
    assert always_mec["mean_cost"] == offramp.simulate(scenario, "mec")["mean_cost"]


def test_a_users_file_needs_no_metadata_and_only_the_inputs_that_it_reads(tmp_path):
    """Its scores are the first column of `places`, which makes it greedy. Closed places get minus infinity."""
    places = helper.make_tensor_value_info("places", TensorProto.FLOAT, ["n", *PLACES.shapes["places"]])
    nodes = [
        helper.make_node("Gather", ["places", "first"], ["promise"], axis=2),
        helper.make_node("Log", ["promise"], ["y"]),
    ]
    first = helper.make_tensor("first", TensorProto.INT64, [], [0])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [places], [y], [first])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), tmp_path / "a.onnx")
    crowded = {"service_vehicles": {"count": 80}, "slots": 2}  # More SVs are open than there are actions.
    mine = offramp.simulate(crowded, tmp_path / "a.onnx", episodes=3)
    assert mine | {"policy": "greedy"} == offramp.simulate(crowded, "greedy", episodes=3)


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ({"metadata": METADATA | {"format": 3}}, "policy format 3"),
        ({"metadata": layout_metadata(DCOM, Scales(0, 1, 1, 1, 1, 1))}, "no valid scales"),
        ({"metadata": ["format"]}, "no valid scales"),
        ({"shapes": DCOM.shapes | {"system": (5,)}}, "inputs are float32.*from task"),
        ({"shapes": PLACES.shapes | {"speed": (1,)}}, "it takes 'speed'"),
        ({"shapes": WIDE.shapes | {"mask": (10,)}}, r"options \['batch', 16, 36\]"),
        ({"preferences": [float("nan")] * 10}, "not a number"),
    ],
)
def test_a_wrong_onnx_file_names_the_cause(tmp_path, flaw, cause):
    with pytest.raises(offramp.InputError, match=rf"mine\.onnx.*{cause}"):
        offramp.simulate(policy=policy_file(tmp_path, **flaw))


@pytest.mark.parametrize("command", [["simulate"], ["up"], ["vehicle", "--role", "request"]])
@pytest.mark.parametrize(
    ("policy", "cause"),
    [("gredy", "did you mean `greedy`?"), ("missing.onnx", "No such file"), ("text.onnx", "not an ONNX model")],
)
def test_a_wrong_policy_exits_2(tmp_path, command, policy, cause):
    (tmp_path / "text.onnx").write_text("hello")
    result = run(*command, "--policy", policy, cwd=tmp_path)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr


def test_a_script_needs_listed_places():
    with pytest.raises(offramp.InputError, match="needs a scenario that lists its `tasks`"):
        offramp.simulate(policy="scripted")


@pytest.mark.parametrize("name", ["dcom", "coop"])
def test_the_shipped_policies_came_from_the_default_training(name):
    metadata = json.loads(onnx.load(ROOT / f"core/offramp/policies/{name}.onnx").metadata_props[0].value)
    assert metadata["algorithm"] == name
    assert metadata["seed"] == 0
    assert metadata["settings"] == training_settings(name, "default", []).model_dump()


def with_outside_weights(folder, preferences):
    folder.mkdir()
    model = onnx.load(path := policy_file(folder))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.array(preferences, np.float32), "weights"))
    onnx.save(model, path, save_as_external_data=True, location="mine.onnx.data", size_threshold=0)
    return path


def test_outside_weights_come_from_beside_the_file_and_count_in_its_fingerprint(tmp_path, monkeypatch):
    to_mec, to_local = (with_outside_weights(tmp_path / str(at), 9 * np.eye(10)[at]) for at in range(2))
    assert to_mec.read_bytes() == to_local.read_bytes()
    monkeypatch.chdir(to_mec.parent)
    assert offramp.simulate({"slots": 1}, to_local)["places"]["local"] == 1
    assert load_policy(to_mec).fingerprint != load_policy(to_local).fingerprint
    assert load_policy(keep_policy(load_policy(to_local), tmp_path)).fingerprint == load_policy(to_local).fingerprint
    assert load_policy(whole := policy_file(tmp_path)).fingerprint == hashlib.sha256(whole.read_bytes()).hexdigest()

    to_local.with_name("mine.onnx.data").unlink()
    with pytest.raises(offramp.InputError, match=r"1/mine\.onnx\.data: No such file"):
        load_policy(to_local)


def test_an_opset_that_is_too_new_is_named(tmp_path):
    model = onnx.load(path := policy_file(tmp_path))
    model.opset_import[0].version = 99
    onnx.save(model, path)
    with pytest.raises(offramp.InputError, match=r"Opset 99 .* till opset \d+") as caught:
        load_policy(path)
    assert "::" not in str(caught.value)


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_", "CI"))}
    script = "import offramp, onnxruntime; offramp.simulate({'slots': 1}, 'coop')"
    subprocess.run([sys.executable, "-c", script], env=variables | {"HOME": str(tmp_path)}, check=True)
    assert not list(tmp_path.iterdir())
