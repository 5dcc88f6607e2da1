"""`offramp split` on models of many kinds, and where it cuts."""

import itertools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from matplotlib.cbook import get_sample_data
from onnx import TensorProto, helper

from models import floats, model_of, node, small_model
from offramp import InputError
from offramp.pipelines.cuts import choose_cuts
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.pipelines.splitting import split_model
from support import ROOT, run, run_json


def split(tmp_path, model, stages, **options):
    onnx.save(model, tmp_path / "model.onnx")
    split_model(tmp_path / "model.onnx", stages, tmp_path / "out", **options)
    return load_pipeline(tmp_path / "out")


def assert_chain_equals_whole(pipeline, model_file, **inputs):
    whole = onnxruntime.InferenceSession(model_file).run(pipeline.outputs, inputs)
    for found, expected in zip(LoadedPipeline(pipeline).run_all(inputs).values(), whole, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def chain(*operators, name="x"):
    names = [name, *(f"t{at}" for at in range(len(operators)))]
    nodes = [node(one, [taken], [given]) for one, taken, given in zip(operators, names, names[1:], strict=False)]
    return model_of(nodes, [floats(name, "batch", 4)], [floats(names[-1], "batch", 4)])


def test_the_command_splits_a_model_with_outside_weights_and_a_sample(tmp_path):
    (tmp_path / "far").mkdir()
    onnx.save(small_model(), path := tmp_path / "far/model.onnx", save_as_external_data=True, location="weights")
    np.savez(tmp_path / "sample.npz", image=noise(2, 600, 128).astype(float), gain=np.arange(128))
    options = ["--stages=3", "--input=sample.npz", "--host-hz=2e9", "--name=eyes"]
    facts = run_json("split", path, "--out=out", *options, cwd=tmp_path)
    assert facts["input_bytes"] == 4 * (2 * 600 * 128 + 128)
    assert facts["max_abs_difference"] < 1e-4
    assert [stage["id"] for stage in facts["stages"]] == ["s0", "s1", "s2"]
    assert [stage["cycles"] for stage in facts["stages"]] == [round(one["run_s"] * 2e9) for one in facts["stages"]]
    assert facts["stages"][-1]["output_bytes"] == 2 * 4 * 2 * 128
    pipeline = load_pipeline(tmp_path / "out")
    assert pipeline.name == "eyes"
    assert pipeline.inputs["image"].shape == (None, 600, 128)
    assert set(pipeline.listed_subtasks()[2]["after"]) == {"s0", "s1"}
    assert_chain_equals_whole(pipeline, path, image=noise(3, 600, 128), gain=noise(128))

    shown = run("inspect", "out", cwd=tmp_path).stdout
    assert "eyes takes image (float32 [any, 600, 128]), gain (float32 [128]), and gives scores, brightness." in shown
    assert all(f"\ns{at} " in shown for at in range(3))
    again = run("split", path, "--out=out", cwd=tmp_path)
    assert again.returncode == 2
    assert "not empty" in again.stderr
    assert load_pipeline(tmp_path / "out").fingerprint == facts["fingerprint"]


@pytest.mark.slow
def test_the_real_resnet_in_four_stages_equals_the_whole(resnet_pipeline):
    pipeline = load_pipeline(resnet_pipeline)
    assert len(pipeline.stages) == 4
    assert pipeline.tensor_bytes["image"] == 602_112
    assert pipeline.stages[-1].output_bytes == 4_000
    assert_chain_equals_whole(pipeline, resnet_pipeline.parent / "resnet18.onnx", image=noise(1, 3, 224, 224))


@pytest.mark.slow
def test_the_example_classifies_a_photograph_through_a_testbed(resnet_pipeline):
    command = [sys.executable, ROOT / "examples/classify.py", get_sample_data("grace_hopper.jpg", asfileobj=False)]
    done = subprocess.run(command, cwd=resnet_pipeline.parent, capture_output=True, text=True, timeout=280, check=False)
    assert done.returncode == 0, done.stderr
    assert "grace_hopper.jpg: bow tie" in done.stdout
    assert re.findall(r"stage (s\d) ran on \S+", done.stdout) == ["s0", "s1", "s2", "s3"]


def test_threads_may_share_a_loaded_pipeline(tmp_path):
    loaded = LoadedPipeline(pipeline := split(tmp_path, small_model(3), 2))
    inputs, outputs = pipeline.sample()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(loaded.run_all, [inputs] * 8):
            np.testing.assert_allclose(found["scores"], outputs["scores"], atol=1e-4)
    with pytest.raises(InputError, match="stage `s1` of `out` failed: it lacks"):
        loaded.run("s1", inputs)


def with_branches():
    """Both subgraphs read tensors from around them, one of which is also an output. The nodes are out of order."""

    def branch(operator):
        return helper.make_graph([node(operator, ["a", "w"], [operator])], operator, [], [floats(operator, 4)])

    going, again = (helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in ("going", "again"))
    steps = [node("Add", ["sum", "a"], ["more"]), node("Identity", ["going"], ["again"])]
    taken = [helper.make_tensor_value_info("turn", TensorProto.INT64, []), going, floats("sum", 4)]
    nodes = [
        node(
            "Loop", ["turns", "", "b"], ["y"], body=helper.make_graph(steps, "body", taken, [again, floats("more", 4)])
        ),
        node("Tanh", ["x"], ["a"]),
        node("Cos", ["x"], ["unused"]),
        node("ReduceSum", ["x"], ["total"], keepdims=0),
        node("Greater", ["total", "zero"], ["is_positive"]),
        node("If", ["is_positive"], ["b"], then_branch=branch("Mul"), else_branch=branch("Sub")),
    ]
    return model_of(nodes, [floats("x", 4)], [floats("y", 4), floats("a", 4)], w=noise(4), zero=np.float32(0), turns=3)


@pytest.mark.parametrize("stages", [1, 2, 5])
def test_subgraphs_get_what_they_read(tmp_path, stages):
    pipeline = split(tmp_path, with_branches(), stages)
    for sign in (1, -1):
        assert_chain_equals_whole(pipeline, tmp_path / "model.onnx", x=sign * np.abs(noise(4)))


def test_shared_constants_are_copied_and_do_not_travel(tmp_path):
    nodes = [node("Transpose", ["w"], ["turned"]), node("MatMul", ["x", "turned"], ["a"])]
    nodes.append(node("MatMul", ["a", "turned"], ["y"]))
    model = model_of(
        nodes, [floats("x", 1, 4), floats("w", 4, 4), floats("idle", 2)], [floats("y", 1, 4)], w=noise(4, 4)
    )
    pipeline = split(tmp_path, model, 2)
    assert [stage.inputs for stage in pipeline.stages] == [["x"], ["a"]]
    assert_chain_equals_whole(pipeline, tmp_path / "model.onnx", x=noise(1, 4), idle=noise(2))


def test_an_input_may_be_called_location(tmp_path):
    pipeline = split(tmp_path, chain("Tanh", "Exp", name="location"), 2)
    assert_chain_equals_whole(pipeline, tmp_path / "model.onnx", location=noise(5, 4))


def with_a_sequence():
    nodes = [node("SplitToSequence", ["x"], ["parts"]), node("ConcatFromSequence", ["parts"], ["whole"], axis=0)]
    return model_of([*nodes, node("Tanh", ["whole"], ["y"])], [floats("x", 4)], [floats("y", 4)])


def test_no_sequence_crosses_a_cut(tmp_path):
    assert split(tmp_path, with_a_sequence(), 2).stages[0].outputs == ["whole"]


def alone(one, inputs=None, outputs=None, **weights):
    return model_of([one], inputs or [floats("x", 4)], outputs or [floats("y", 4)], **weights)


WORDS = [[helper.make_tensor_value_info(name, TensorProto.STRING, [1])] for name in "xy"]
REFUSED = {
    "cannot be cut into 3 stages, but into 2 at most": (chain("Tanh", "Exp"), 3),
    "but into 2 at most: a cut lies between two nodes, of which it has 3": (with_a_sequence(), 3),
    "differs from run to run": (chain("RandomNormalLike", "Exp"), 2),
    "not an ONNX model that this ONNX Runtime can run": (chain("Unheard"), 1),
    "input `x` is not a tensor of plain numbers": (alone(node("Identity", ["x"], ["y"]), *WORDS), 1),
    "none of its outputs depends on an input": (alone(node("Tanh", ["w"], ["y"]), w=noise(4)), 1),
    "give one that fits with --input": (
        alone(node("Reshape", ["x", "to"], ["y"]), [floats("x", "n")], [floats("y", 7)], to=[7]),
        1,
    ),
    "1,000,000,000 bytes": (alone(node("Tanh", ["x"], ["y"]), [floats("x", 10**10)], [floats("y", 10**10)]), 1),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_model_that_cannot_be_split_says_why_and_leaves_nothing(tmp_path, words):
    with pytest.raises(InputError, match=words):
        split(tmp_path, *REFUSED[words])
    assert not (tmp_path / "out").exists()


def test_broken_files_are_named(tmp_path):
    path = tmp_path / "model.onnx"
    whole = small_model(2).SerializeToString()
    for content in (b"", b"not a model", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"model\.onnx: .*cannot be read as ONNX"):
            split_model(path, 1, tmp_path / "out")
    onnx.save(small_model(2), path, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    with pytest.raises(InputError, match="weights"):
        split_model(path, 1, tmp_path / "out")


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"y": noise(1, 4)}, "its inputs are x, and .* has y"),
        ({"x": noise(1, 5)}, r"`x` is float32 \[any, 4\], and --input has float32 \[1, 5\]"),
        ({"x": np.array([{}])}, "not plain numbers"),
    ],
)
def test_a_wrong_sample_is_refused(tmp_path, arrays, words):
    np.savez(tmp_path / "sample.npz", **arrays)
    with pytest.raises(InputError, match=words):
        split(tmp_path, chain("Tanh"), 1, sample_file=tmp_path / "sample.npz")


def test_cuts_even_out_the_time_and_give_way_to_a_light_one_nearby():
    node_s = np.ones(100)
    crossing_bytes = np.full(101, 1e6)
    assert choose_cuts(node_s, crossing_bytes, 4) == [0, 25, 50, 75, 100]
    crossing_bytes[[3, 56]] = 1e5
    assert choose_cuts(node_s, crossing_bytes, 2) == [0, 56, 100]


def test_a_long_row_with_one_slow_node_still_gets_all_its_stages():
    node_s = np.full(50_000, 1e-6)
    node_s[7] = 100
    cuts = choose_cuts(node_s, np.ones(50_001), 64)
    assert len(cuts) == 65
    assert all(first < end for first, end in itertools.pairwise(cuts))
