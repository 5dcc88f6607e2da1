"""`split --at`, which names cuts, and `--wire`, which shrinks what crosses them."""

import numpy as np
import onnx
import pytest

from models import floats, model_of, node, small_model
from offramp import InputError
from offramp.pipelines.cuts import choose_cuts
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.pipelines.splitting import split_model
from support import run
from working import Working, scenario_of

HIDDEN_BYTES = 600 * 128 * 4


def split(tmp_path, model=None, stages=None, **options):
    onnx.save(model or small_model(3), tmp_path / "model.onnx")
    facts = split_model(tmp_path / "model.onnx", stages, tmp_path / "out", **options)
    return load_pipeline(tmp_path / "out"), facts


def test_stages_end_at_the_named_tensors_in_any_order(tmp_path):
    pipeline, facts = split(tmp_path, at=["h2", "m0", "brightness"])
    assert [stage.outputs for stage in pipeline.stages[:3]] == [["gate", "brightness:computed"], ["m0"], ["h2"]]
    assert facts["max_abs_difference"] < 1e-5
    assert pipeline.wire is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": ["gat"]}, "`gat`, which no node computes from its inputs; it has such as gate"),
        ({"at": ["w0"]}, "which no node computes"),
        ({"at": ["image"]}, "which no node computes"),
        ({"at": ["scores"]}, "nothing is left"),
        ({"at": ["h1"], "stages": 4}, "leave out --stages"),
        ({"stages": 1, "wire": "uint8"}, "one stage has none"),
        ({"at": ["most"], "wire": "uint8"}, "no large tensor of float32"),
    ],
)
def test_a_cut_that_cannot_be_is_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        split(tmp_path, **options)
    assert not (tmp_path / "out").exists()


def test_cuts_are_avoided_even_where_most_are_to_be():
    node_s = np.array([1.0, 5, 1, 1, 1, 1, 1, 1])
    sizes = np.full(9, 1000.0)
    assert choose_cuts(node_s, sizes, 2) == [0, 2, 8]
    assert choose_cuts(node_s, sizes, 2, avoided=np.array([0, 1, 1, 1, 1, 1, 1, 0, 0])) == [0, 7, 8]


def test_no_sequence_crosses_a_named_cut(tmp_path):
    nodes = [node("SequenceConstruct", ["x"], ["list"]), node("SequenceAt", ["list", "first"], ["y"])]
    with pytest.raises(InputError, match="cannot be cut at `list`"):
        split(tmp_path, model_of(nodes, [floats("x", 4)], [floats("y", 4)], first=0), at=["list"])


@pytest.mark.parametrize(
    ("wire", "size_bytes", "most_change"), [("float16", HIDDEN_BYTES / 2, 0.002), ("uint8", HIDDEN_BYTES / 4 + 5, 0.03)]
)
def test_a_wire_shrinks_what_crosses_and_its_cost_is_told(tmp_path, wire, size_bytes, most_change):
    pipeline, facts = split(tmp_path, at=["h1", "h2"], wire=wire)
    assert pipeline.stages[1].output_bytes == size_bytes
    loaded = LoadedPipeline(pipeline)
    inputs, expected = pipeline.sample()
    found = loaded.run_all(inputs)
    change = np.abs(found["scores"] - expected["scores"]).max()
    assert 0 < change < most_change
    assert facts["max_abs_difference"] == pytest.approx(change)
    assert any(sentence.startswith(f"scores changes by up to {change:.2g}") for sentence in facts["assumed"])
    np.testing.assert_array_equal(found["brightness"], expected["brightness"])
    for batch in (0, 2):
        assert len(loaded.run_all(inputs | {"image": np.zeros((batch, 600, 128), np.float32)})["scores"]) == batch
    testbed = Working(pipeline.folder, scenario_of(pipeline.folder, slots=2), "random").play()
    assert testbed.outputs() == {"OUTPUT_RIGHT": 4}


def test_a_mask_stays_as_it_is_and_float16_does_not_overflow(tmp_path):
    nodes = [node("Mul", ["x", "vast"], ["mask"]), node("Neg", ["x"], ["a"]), node("Max", ["a", "mask"], ["y"])]
    model = model_of(nodes, [floats("x", 512)], [floats("y", 512)], vast=np.float32(1e9))
    pipeline, _ = split(tmp_path, model, at=["a"], wire="float16")
    assert pipeline.stages[0].outputs == ["mask", "a:float16"]
    assert LoadedPipeline(pipeline).run_all({"x": np.full(512, -1e6, np.float32)})["y"][0] == 65504


def test_the_command_prints_what_a_wire_saves(tmp_path):
    onnx.save(small_model(3), tmp_path / "model.onnx")
    done = run("split", "model.onnx", "--out=out", "--at=h1", "--wire=uint8", cwd=tmp_path)
    assert "With --wire uint8, 77.8 kB cross the cuts in place of 308.2." in done.stdout, done.stderr
    done = run("split", "model.onnx", "--out=other", "--size=96", cwd=tmp_path)
    assert (done.returncode, "go with --image" in done.stderr) == (2, True)
