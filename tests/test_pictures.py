"""Pipelines that take JPEG and PNG files: `split --image`, and the decoding of what anyone may send."""

import contextlib
import io
import struct
import zlib

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from PIL import ExifTags, Image

from models import floats, model_of, node
from offramp import InputError
from offramp.pipelines.picture_inputs import PictureOptions
from offramp.pipelines.pictures import decoded
from offramp.pipelines.pipeline import Picture, load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.pipelines.splitting import split_model
from offramp.protocol.checks import BadMessage
from offramp.protocol.tensors import unpack
from offramp.serving.loading import load_model
from offramp.serving.specs import TensorSpec
from offramp_vehicle.submissions import stages_of
from support import run
from working import Working, scenario_of

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
AS_IT_IS = Picture(width=8, height=6, crop=False, layout="HWC", dtype="uint8", mean=(0, 0, 0), std=(1, 1, 1))


def file_of(picture, kind="PNG", **options):
    file = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file, kind, **options)
    return file.getvalue()


def passing_on(*shape, kind=TensorProto.FLOAT):
    x, y = (helper.make_tensor_value_info(name, kind, shape) for name in "xy")
    return model_of([node("Identity", ["x"], ["y"])], [x], [y])


def split(tmp_path, model, stages=1, sample_file=None, **options):
    onnx.save(model, tmp_path / "model.onnx")
    image = PictureOptions(**{"input": "x"} | options)
    split_model(tmp_path / "model.onnx", stages, tmp_path / "out", image=image, sample_file=sample_file)
    return load_pipeline(tmp_path / "out")


def output_of(pipeline, file):
    return LoadedPipeline(pipeline).run_all({"x": np.frombuffer(file, np.uint8)})["y"]


def test_the_command_makes_a_pipeline_that_is_served_with_bytes(tmp_path):
    onnx.save(passing_on("n", 3, "h", "w"), tmp_path / "model.onnx")
    (tmp_path / "photo").write_bytes(file_of(PIXELS))
    options = ["--image=x", "--size=8x6", "--mean=0.1,0.2,0.3", "--std=0.5", "--input=photo", "--stages=1"]
    done = run("split", "model.onnx", "--out=out", *options, cwd=tmp_path)
    assert "x (the bytes of a JPEG or PNG file, which is scaled to 8x6)" in done.stdout, done.stderr
    model = load_model("m", tmp_path / "out")
    assert model.spec.inputs == (TensorSpec("x", "BYTES", (1,)),)
    assert model.spec.outputs == (TensorSpec("y", "FP32", (1, 3, 6, 8)),)
    assert model.sample["x"].tolist() == [file_of(PIXELS)]
    expected = ((PIXELS / 255 - [0.1, 0.2, 0.3]) / 0.5).transpose(2, 0, 1)[None]
    np.testing.assert_allclose(model.run("s0", model.sample, None)["y"], expected, atol=1e-6)
    with pytest.raises(InputError, match="input `x`: it is not a JPEG or PNG"):
        model.run("s0", {"x": np.array([b""], object)}, None)
    with pytest.raises(InputError, match="takes BYTES"):
        model.run("s0", {"x": np.zeros(1, np.float32)}, None)


def test_the_size_layout_and_type_are_the_models(tmp_path):
    pipeline = split(tmp_path, passing_on(1, 6, 8, 3, kind=TensorProto.UINT8))
    np.testing.assert_array_equal(output_of(pipeline, file_of(PIXELS)), PIXELS[None])
    assert output_of(pipeline, file_of(np.zeros((99, 50), np.uint8), "JPEG")).shape == (1, 6, 8, 3)


def test_another_size_overrides_the_models_and_the_defaults_are_imagenets(tmp_path):
    found = output_of(split(tmp_path, passing_on(1, 3, 224, 224), size="4"), file_of(np.zeros((9, 9, 3), np.uint8)))
    assert found.shape == (1, 3, 4, 4)
    assert found[0, :, 0, 0] == pytest.approx([-0.485 / 0.229, -0.456 / 0.224, -0.406 / 0.225])


def test_a_grey_model_gets_the_middle_of_a_picture_that_is_cropped(tmp_path):
    pipeline = split(tmp_path, passing_on(1, 1, 6, 6), crop=True, mean="0", std="1")
    grey = np.asarray(Image.fromarray(PIXELS).convert("L"))
    np.testing.assert_allclose(output_of(pipeline, file_of(PIXELS))[0, 0], grey[:, 1:7] / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((1, 3, 8, 8), {"input": "photo"}, "--image names `photo`, and its inputs are x"),
        ((1, 128), {}, "not one picture"),
        ((4, 3, 8, 8), {}, "not one picture"),
        ((1, 3, 8, 8), {"size": "big"}, "--size must be"),
        ((1, 3, 8, 8), {"size": "0"}, "width"),
        ((1, 3, 8, 8), {"size": "9000"}, "limit of 40,000,000 pixels"),
        ((1, 3, 8, 8), {"mean": "1,2"}, "--mean must be one number, or one for each of the 3"),
        ((1, 3, 8, 8), {"mean": "nan"}, "mean"),
        ((1, 3, 8, 8), {"std": "0"}, "std"),
    ],
)
def test_wrong_options_are_refused_and_leave_nothing(tmp_path, shape, options, cause):
    with pytest.raises(InputError, match=cause):
        split(tmp_path, passing_on(*shape), **options)
    assert not (tmp_path / "out").exists()


def test_a_live_run_carries_the_file_to_each_stage_that_takes_it(tmp_path):
    nodes = [node("Mul", ["x", "gain"], ["a"]), node("Tanh", ["a"], ["b"]), node("Add", ["b", "x"], ["y"])]
    model = model_of(nodes, [floats("x", 1, 3, 6, 8), floats("gain", 1)], [floats("y", 1, 3, 6, 8)])
    (tmp_path / "photo.jpg").write_bytes(file_of(PIXELS, "JPEG"))
    pipeline = split(tmp_path, model, 3, tmp_path / "photo.jpg", mean="0", std="1")
    testbed = Working(pipeline.folder, scenario_of(pipeline.folder, slots=1), "mec").play()
    assert testbed.outputs() == {"OUTPUT_RIGHT": 2}
    inputs = {"x": np.frombuffer(file_of(PIXELS), np.uint8), "gain": np.float32([2])}
    pixels = PIXELS.transpose(2, 0, 1)[None] / 255
    answer, _ = testbed.run_task(inputs)
    np.testing.assert_allclose(unpack(answer.outputs)["y"], np.tanh(2 * pixels) + pixels, atol=1e-5)
    assert [one.cycles for one in stages_of(pipeline, inputs)] == [one.cycles for one in pipeline.stages]
    with pytest.raises(BadMessage, match=r"JPEG or PNG file.*as a row of uint8"):
        testbed.run_task(inputs | {"x": pixels})


def test_alpha_palettes_grey_and_16_bits_all_become_8_bit_colours():
    grey = PIXELS[..., 0]
    palette = Image.fromarray(PIXELS).quantize()
    files = [
        (file_of(np.dstack([PIXELS, grey])), PIXELS),
        (file_of(palette, transparency=bytes(range(48))), np.asarray(palette.convert("RGB"))),
        (file_of(grey), np.dstack([grey] * 3)),
        (file_of(np.dstack([grey, grey])), np.dstack([grey] * 3)),
        (file_of(grey.astype(np.uint16) * 257), np.dstack([grey] * 3)),
        (file_of(grey > 99), np.dstack([255 * (grey > 99)] * 3)),
    ]
    for file, expected in files:
        np.testing.assert_array_equal(decoded(file, AS_IT_IS), expected)


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_a_jpeg_is_turned_upright(mode, options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    on_its_side = Image.fromarray(np.rot90(PIXELS)).convert(mode)
    file = file_of(on_its_side, "JPEG", quality=100, subsampling=0, exif=exif, **options)
    np.testing.assert_allclose(decoded(file, AS_IT_IS).astype(int), PIXELS, atol=5)


def claiming(width, height):
    """A small PNG whose header says that it has that size."""
    file = file_of(PIXELS)
    header = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


REFUSED = {
    "not a JPEG or PNG": file_of(PIXELS, "GIF"),
    "damaged": file_of(PIXELS, "JPEG")[:-30],
    "40,000,000 pixels": claiming(16_000, 16_000),
    "16,384 pixels along": claiming(1_000_000, 1),
    "500 scans": file_of(PIXELS, "JPEG")[:-2] + b"\xff\xda" * 500,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_wrong_or_vast_file_is_refused(cause):
    with pytest.raises(InputError, match=cause):
        decoded(REFUSED[cause], AS_IT_IS)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["JPEG", "PNG"]), st.integers(0, 700), st.integers(0, 8), st.binary(max_size=8))
def test_a_changed_file_is_decoded_or_refused(kind, at, removed, added):
    file = file_of(PIXELS, kind)
    at %= len(file)
    with contextlib.suppress(InputError):
        assert decoded(file[:at] + added + file[at + removed :], AS_IT_IS).shape == PIXELS.shape
