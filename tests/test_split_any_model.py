"""`split` takes what ONNX Runtime runs, and passes on nothing of the model's author."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from offramp.pipelines.checking import difference_of, tolerance_of
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.pipelines.splitting import split_model
from offramp.pipelines.timing import survey

SECRET = "/home/author/net.py"


def parsed(text, opsets='"": 18', **weights):
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> {text}")
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def noise(*shape):
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def split(tmp_path, model, stages):
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    split_model(tmp_path / "model.onnx", stages, tmp_path / "out")
    pipeline = load_pipeline(tmp_path / "out")
    assert len(pipeline.stages) == stages
    return pipeline


def assert_splits(tmp_path, model, stages, *inputs, tolerance=1e-5):
    """Each of the inputs is an `x`, on which the stages give what ONNX Runtime makes of the model."""
    pipeline = split(tmp_path, model, stages)
    whole = onnxruntime.InferenceSession(model.SerializeToString())
    loaded = LoadedPipeline(pipeline)
    for x in inputs:
        for name, expected in zip(pipeline.outputs, whole.run(pipeline.outputs, {"x": x}), strict=True):
            np.testing.assert_allclose(loaded.run_all({"x": x})[name], expected, atol=tolerance, rtol=0)
    return pipeline


@pytest.mark.parametrize(
    ("opsets", "first", "second"),
    [
        ('"ai.onnx.ml": 1', "ai.onnx.ml.Binarizer", 'ai.onnx.ml.Normalizer <norm = "L1">'),
        ('"com.microsoft": 1', "com.microsoft.Gelu", "com.microsoft.QuickGelu"),
        ('"": 17', "com.microsoft.Gelu", "ai.onnx.ml.Binarizer"),
        ('"ai.onnx": 17', "Tanh", "Exp"),
        ('"ai.onnx.ml": 1', "Tanh", "Mish"),
        ('"": 7', "Tanh", "Exp"),
    ],
)
def test_whatever_domains_it_imports(tmp_path, opsets, first, second):
    model = parsed(f"g (float[n, 4] x) => (float[n, 4] y) {{ a = {first} (x) y = {second} (a) }}", opsets)
    assert_splits(tmp_path, model, 2, noise(3, 4))


@pytest.mark.parametrize("opsets", ['"": 18', '"": 17', '"": 13', '"": 19, "ai.onnx.ml": 1'])
def test_cuts_lie_inside_functions_of_any_opset(tmp_path, opsets):
    text = f"""
        g (float[n, 4] x) => (float[n, 4] y) {{ y = own.Twice (x) }}
        <domain: "own", opset_import: ["own": 1, {opsets}]>
        Twice (x) => (y) {{ a = own.Swish <slope = 0.5> (x) y = own.Swish (a) }}
        <domain: "own", opset_import: [{opsets}]>
        Swish <slope: float = 0.25> (x) => (y) {{ a = LeakyRelu <alpha: float = @slope> (x) y = Mul (x, a) }}
    """
    assert_splits(tmp_path, parsed(text, '"": 18, "own": 1'), 4, noise(3, 4))


def test_a_function_that_cannot_be_inlined_stays_one_node(tmp_path, monkeypatch):
    text = """
        g (float[n, 4] x) => (float[n, 4] y) { a = own.Square (x) y = own.Square (a) }
        <domain: "own", opset_import: ["": 18]> Square (x) => (y) { y = Mul (x, x) }
    """
    another = parsed("g (float[n, 4] x) => (float[n, 4] y) { a = Neg (x) y = Neg (a) }")
    monkeypatch.setattr("onnx.inliner.inline_local_functions", lambda _: another)
    assert_splits(tmp_path, parsed(text, '"": 18, "own": 1'), 2, noise(3, 4))


@pytest.mark.parametrize("shape", ["1, 2, 7, 7", "n, 2, 7, 7"])
def test_a_size_that_inference_gets_wrong(tmp_path, shape):
    text = f"""g (float[{shape}] x) => (float[n, 2, h, w] y) {{
        a = MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)
        b = Tanh (a)
        y = Exp (b)
    }}"""
    assert_splits(tmp_path, parsed(text, '"": 17'), 3, noise(1, 2, 7, 7))


def test_sizes_that_are_certain_stay_declared(tmp_path):
    pipeline = split(tmp_path, parsed("g (float[n, 4] x) => (float[n, 4] y) { a = Tanh (x) y = Exp (a) }"), 2)
    assert onnxruntime.InferenceSession(pipeline.stage_file("s1")).get_inputs()[0].shape == ["n", 4]


def test_dimensions_of_minus_one_stay_free(tmp_path):
    """Inference that takes them for sizes finds that the product of two is 1."""
    text = """g (float[-1, -1, 4] x) => (float[-1, 4] y) {
        a = Concat <axis = 1> (x, x)
        b = Flatten <axis = 2> (a)
        y = Tanh (b)
    }"""
    pipeline = assert_splits(tmp_path, parsed(text), 3, noise(1, 1, 4), noise(3, 5, 4))
    assert pipeline.inputs["x"].shape == (None, None, 4)


def test_sizes_and_ranks_that_hold_only_for_the_sample(tmp_path):
    text = """g (float[n] x) => (float[] y, float[] z) <int64[1] axes = {0}, int64 single = {1}> {
        a = Squeeze (x)
        count = Size (x)
        is_single = Equal (count, single)
        b = If (is_single) <
            then_branch = one () => (p) { p = Neg (x) },
            else_branch = other () => (q) { q = Unsqueeze (x, axes) }
        >
        y = Tanh (a)
        z = Tanh (b)
    }"""
    model = parsed(text)
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    assert_splits(tmp_path, model, 6, noise(1), noise(5))


def test_a_scan_is_told_the_ranks_that_it_needs(tmp_path):
    text = """g (float[n, 3, 4] x) => (float[3, 4] y) <int64[1] zero = {0}> {
        count = Size (x)
        none = Sub (count, count)
        rows = Gather (x, none)
        start = ReduceSum <keepdims = 0> (rows, zero)
        last, y = Scan (start, rows) <num_scan_inputs = 1, body = sums (sum, row) => (more, out) {
            more = Add (sum, row)
            out = Identity (more)
        }>
    }"""
    assert_splits(tmp_path, parsed(text), 5, noise(2, 3, 4))


def in_float16(layers, last=""):
    steps = " ".join(f"m{at} = MatMul (h{at}, w) h{at + 1} = Sin (m{at})" for at in range(layers))
    text = f"""g (float[64, 32] x) => (float[64, 32] y) {{
        h0 = Cast <to = 10> (x) {steps} {last or f"z = Identity (h{layers})"} y = Cast <to = 1> (z)
    }}"""
    return parsed(text, w=(noise(32, 32) / 4).astype(np.float16))


def test_float16_inside_may_round_as_float16_does(tmp_path):
    pipeline = assert_splits(tmp_path, in_float16(6), 14, noise(64, 32), tolerance=1e-2)
    assert pipeline.max_abs_difference > 1e-3


def test_no_cut_lies_where_float16_would_overflow(tmp_path):
    text = """g (float16[n, 4] x) => (float16[n, 4] y) {
        a = Mul (x, large)
        b = Mul (a, a)
        c = Sqrt (b)
        d = Div (c, large)
        y = Tanh (d)
    }"""
    model = parsed(text, large=np.array(1000, np.float16))
    pipeline = assert_splits(tmp_path, model, 4, noise(3, 4).astype(np.float16), tolerance=1e-2)
    assert "b" not in pipeline.producer


@pytest.mark.parametrize("stalled", [slice(0), slice(2, 4), slice(7, 9), slice(10, 12)], ids=str)
def test_a_quantized_model_is_cut_between_its_fused_operators(tmp_path, monkeypatch, stalled):
    def on_a_busy_host(*arguments):
        found = survey(*arguments)
        found.node_s[stalled] *= 30
        return found

    monkeypatch.setattr("offramp.pipelines.splitting.survey", on_a_busy_host)
    layer = """
        d{0} = DequantizeLinear (q{0}, scale, zero)
        w{0} = DequantizeLinear (w, weight_scale)
        m{0} = MatMul (d{0}, w{0})
        q{1} = QuantizeLinear (m{0}, scale, zero)
    """
    text = f"""g (float[64, 32] x) => (float[64, 32] y)
        <float scale = {{0.05}}, float weight_scale = {{0.01}}, uint8 zero = {{128}}> {{
        q0 = QuantizeLinear (x, scale, zero) {"".join(layer.format(at, at + 1) for at in range(5))}
        y = DequantizeLinear (q5, scale, zero)
    }}"""
    model = parsed(text, w=(18 * noise(32, 32)).astype(np.int8))
    pipeline = assert_splits(tmp_path, model, 6, noise(64, 32))
    assert {name[0] for name in pipeline.producer} == {"q", "y"}


def test_other_cuts_are_tried_if_the_best_change_the_outputs(tmp_path):
    """A light cut in the middle would round a number to float16, of which only the last digits count."""
    text = """g (float16[n, 64] x) => (float16[n, 64] y) {
        a = Tanh (x)
        b = ReduceMax (a)
        c = Add (b, large)
        d = Sub (c, large)
        e = Mul (d, d)
        y = Add (x, e)
    }"""
    model = parsed(text, large=np.array(30_000, np.float16))
    pipeline = assert_splits(tmp_path, model, 5, noise(1, 64).astype(np.float16), tolerance=1e-2)
    assert "c" not in pipeline.producer


@pytest.mark.parametrize(
    ("model", "allowed", "refused"),
    [
        (parsed("g (float[4] x) => (float[4] y) { y = Tanh (x) }"), 0.009, 0.011),
        (in_float16(1), 0.09, 0.11),
        (parsed("g (float[4] x) => (uint8[4] y) { y, s, z = DynamicQuantizeLinear (x) }"), 0.49, 0.51),
    ],
)
def test_more_than_rounding_is_a_wrong_output(model, allowed, refused):
    expected = {"y": np.array([0.0, 10.0]), "labels": np.arange(50)}
    tolerance = tolerance_of(model)
    assert difference_of(expected, expected | {"y": np.array([allowed, 10])}, tolerance) == (allowed, None)
    assert difference_of(expected, expected | {"y": np.array([refused, 10])}, tolerance) == (refused, "y")
    assert difference_of(expected, expected | {"y": np.array([np.nan, 10])}, tolerance).wrong_output == "y"
    assert difference_of(expected, expected | {"labels": np.arange(50).clip(1)}, tolerance) == (1, "labels")


def test_any_names_and_an_output_that_is_a_weight(tmp_path):
    model = parsed("g (float[4] x) => (float[4] y, float[4] w) { a = Add (x, w) b = Tanh (a) y = Exp (b) }", w=noise(4))
    names = {"a": "y:computed", "b": "fused;" * 500}
    for node in model.graph.node:
        for own in (node.input, node.output):
            own[:] = [names.get(name, name) for name in own]
    assert assert_splits(tmp_path, model, 3, noise(4)).outputs == ["y", "w"]


def test_a_first_dimension_that_is_no_batch_and_one_of_zero(tmp_path):
    text = """g (float[n] x, float[0] past) => (float[5] y) <int64[1] k = {5}> {
        a = Concat <axis = 0> (x, past)
        y, at = TopK (a, k)
    }"""
    sample, _ = split(tmp_path, parsed(text), 2).sample()
    assert sample["x"].shape == (128,)
    assert sample["past"].shape == (0,)


def with_notes(message):
    """Write the author's path into every field that may hold a note, at any depth."""
    fields = message.DESCRIPTOR.fields_by_name
    for field, value in message.ListFields():
        for part in (value if field.is_repeated else [value]) if field.message_type else ():
            with_notes(part)
    if "doc_string" in fields:
        message.doc_string = SECRET
    if "metadata_props" in fields:
        message.metadata_props.add(key="stack_trace", value=SECRET)
    if isinstance(message, TensorProto):
        message.external_data.add(key="basepath", value=SECRET)
        message.name = message.name or SECRET
    if isinstance(message, onnx.GraphProto):
        message.name = SECRET
    if isinstance(message, onnx.NodeProto):
        message.name = f"{SECRET}:{message.output[0]}"
        message.attribute.append(helper.make_attribute("__source", SECRET))


@pytest.mark.parametrize("is_inlined", [True, False])
def test_no_path_of_the_author_is_left_anywhere(tmp_path, monkeypatch, is_inlined):
    text = """
        g (float[4] x) => (float[4] y) <int64 turns = {2}, float zero = {0}> {
            a = own.Shift (x)
            total = ReduceSum <keepdims = 0> (a)
            is_positive = Greater (total, zero)
            y = If (is_positive) <
                then_branch = one () => (float[4] p) <float[1] three = {3}> { p = Mul (a, three) },
                else_branch = other () => (float[4] q) {
                    q = Loop (turns, "", a) <body = step (int64 at, bool on, float[4] v) => (bool go, float[4] u) {
                        go = Identity (on)
                        u = own.Shift (v)
                    }>
                }
            >
        }
        <domain: "own", opset_import: ["": 18]>
        Shift (x) => (y) { one = Constant <value = float {1}> () y = Add (x, one) }
    """
    with_notes(model := parsed(text, '"": 18, "own": 1'))
    if not is_inlined:
        monkeypatch.setattr("onnx.inliner.inline_local_functions", lambda model: model)
    pipeline = assert_splits(tmp_path, model, 4, noise(4) + 5, noise(4) - 5)
    assert [path.name for path in pipeline.files if b"author" in path.read_bytes()] == []
