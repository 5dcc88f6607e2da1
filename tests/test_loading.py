"""Models as serving opens them: ONNX files and pipelines' folders."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from models import floats, model_of, node, small_model, small_pipeline
from offramp.errors import InputError
from offramp.serving import loading
from offramp.serving.loading import load_model
from offramp.serving.specs import FREE, WHOLE, TensorSpec
from offramp.serving.tensors import BYTES, DTYPES

typed = helper.make_tensor_value_info


def loaded(folder, model, **options):
    onnx.save(model, folder / "model.onnx")
    return load_model("m", folder / "model.onnx", **options)


def echo(kind, shape=("n",)):
    return model_of([node("Identity", ["x"], ["y"])], [typed("x", kind, shape)], [typed("y", kind, shape)])


def run_all(model, inputs):
    tensors = dict(inputs)
    for stage in model.spec.stages:
        tensors |= model.run(stage.id, tensors, None)
    return tensors


@pytest.mark.parametrize("datatype", DTYPES)
def test_every_datatype_comes_back_as_it_went_in(tmp_path, datatype):
    dtype = DTYPES[datatype]
    model = loaded(tmp_path, echo(helper.np_dtype_to_tensor_dtype(dtype)))
    assert model.spec.inputs == (TensorSpec("x", datatype, (FREE,)),)
    assert model.spec.outputs == (TensorSpec("y", datatype, (FREE,)),)
    model.spec.check_inputs(model.sample)
    values = [b"", b"a\0b\0", "grüß".encode()] if datatype == BYTES else [0, 1, 100]
    for given in (np.array(values, dtype), np.array([], dtype)):
        found = model.run(WHOLE, {"x": given}, None)["y"]
        assert (found.dtype, found.tolist()) == (dtype, given.tolist())


def test_bytes_that_are_not_text_are_refused(tmp_path):
    with pytest.raises(InputError, match="input `x` is not UTF-8"):
        loaded(tmp_path, echo(TensorProto.STRING)).run(WHOLE, {"x": np.array([b"\xff\xd8"], object)}, None)


@pytest.mark.parametrize(("declared", "shape"), [((), ()), (None, None), ((-1, 0, 2), (FREE, 0, 2))])
def test_a_scalar_is_told_from_an_unknown_shape(tmp_path, declared, shape):
    model = loaded(tmp_path, echo(TensorProto.STRING, declared))
    assert [one.shape for one in (*model.spec.inputs, *model.spec.outputs)] == [shape, shape]
    assert model.run(WHOLE, model.sample, None)["y"].shape == model.sample["x"].shape


def test_other_types_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"`x` is a tensor\(bfloat16\), and only tensors of BOOL"):
        loaded(tmp_path, echo(TensorProto.BFLOAT16))
    listed = helper.make_tensor_sequence_value_info("y", TensorProto.FLOAT, [1])
    with pytest.raises(InputError, match=r"`y` is a seq"):
        loaded(tmp_path, model_of([node("SequenceConstruct", ["x"], ["y"])], [floats("x", 1)], [listed]))


@pytest.mark.parametrize(("content", "cause"), [(None, "No such file"), (b"", "not an ONNX"), (b"hello", "as ONNX")])
def test_a_file_that_is_no_model_is_refused(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=rf"m\.onnx: .*{cause}"):
        load_model("m", tmp_path / "m.onnx")


def test_an_unknown_provider_is_refused_with_those_that_there_are(tmp_path):
    with pytest.raises(InputError, match=r"no provider `Abacus`; it has .*CPUExecutionProvider"):
        loaded(tmp_path, small_model(), provider="Abacus")
    assert loaded(tmp_path, small_model(), provider="CPUExecutionProvider").sample


def test_the_fingerprint_covers_outside_weights_and_not_the_folder(tmp_path):
    paths = [tmp_path / name / "m.onnx" for name in "ab"]
    for path in paths:
        path.parent.mkdir()
        onnx.save(small_model(), path, save_as_external_data=True, location="weights")
    first, second = (load_model(path.parent.name, path).spec.fingerprint for path in paths)
    assert first == second
    weights = paths[1].with_name("weights")
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    assert load_model("b", paths[1]).spec.fingerprint != first


@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_a_model_that_fails_on_zeros_is_served_without_a_sample(tmp_path, operator):
    numbers = [typed(name, TensorProto.INT64, ["n"]) for name in "xy"]
    model = loaded(tmp_path, model_of([node(operator, ["six", "x"], ["y"])], numbers[:1], numbers[1:], six=[6]))
    assert model.sample is None
    assert model.run(WHOLE, {"x": np.array([5])}, None)["y"].tolist() == [1]
    with pytest.raises(InputError, match="model `m` failed"):
        model.run(WHOLE, {"x": np.array([0])}, None)


def test_a_warm_up_that_does_not_end_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "LONGEST_WARM_UP_S", 0.05)
    going, still = (typed(name, TensorProto.BOOL, []) for name in ("going", "still"))
    steps = [node("Identity", ["going"], ["still"]), node("Neg", ["a"], ["b"])]
    taken = [typed("turn", TensorProto.INT64, []), going, floats("a", 1)]
    body = helper.make_graph(steps, "body", taken, [still, floats("b", 1)])
    loop = node("Loop", ["turns", "yes", "x"], ["y"], body=body)
    assert loaded(tmp_path, model_of([loop], [floats("x", 1)], [floats("y", 1)], turns=2**60, yes=True)).sample is None


def test_a_pipeline_has_the_inputs_and_outputs_of_its_model(tmp_path):
    whole = loaded(tmp_path, small_model())
    cut = load_model("m", small_pipeline(tmp_path / "cut"))
    assert (cut.spec.inputs, cut.spec.outputs) == (whole.spec.inputs, whole.spec.outputs)
    assert cut.spec.outputs[0] == TensorSpec("scores", "FP32", (FREE, 128))
    found = run_all(cut, cut.sample)
    np.testing.assert_allclose(found["scores"], run_all(whole, cut.sample)["scores"], atol=1e-5)
    assert cut.spec.sample_bytes == {name: found[name].nbytes for name in found.keys() - cut.sample.keys()}
    options = onnxruntime.RunOptions()
    options.terminate = True
    with pytest.raises(InputError, match="terminate"):
        cut.run("s0", cut.sample, options)


def test_a_released_pipeline_keeps_its_fingerprint_and_loads_without_onnx_or_pillow():
    folder = Path(__file__).parent / "released/0.2.0/stages"
    spec = load_model("m", folder).spec
    assert spec.fingerprint == "cdbf54ef7b827a3b30819fb5339c330c2adb87e3783e3b72c9932a8cd6a6bf26"
    assert all(one.datatype == "FP32" and one.shape for one in spec.outputs)
    code = (
        "import pathlib, sys; from offramp.serving.loading import load_model;"
        "load_model('m', pathlib.Path(sys.argv[1])); print(*{'onnx', 'PIL', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code, folder]).strip()
