"""Weights in other files are found where ONNX Runtime finds them, by `split` and for a policy alike."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from models import floats, model_of, node
from offramp import InputError
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.pipelines.splitting import split_model
from offramp.policies import load_policy

FIRST = np.arange(10, dtype=np.float32)
SECOND = np.full(10, 2, np.float32)


def saved(folder, location="weights", lengths=True):
    """A policy whose scores are (mask + FIRST) × SECOND, with both in one other file."""
    nodes = [node("Add", ["mask", "first"], ["sum"]), node("Mul", ["sum", "second"], ["scores"])]
    model = model_of(nodes, [floats("mask", "n", 10)], [floats("scores", "n", 10)], first=FIRST, second=SECOND)
    for at, tensor in enumerate(model.graph.initializer):
        onnx.external_data_helper.set_external_data(tensor, location, 40 * at, 40 if lengths else None)
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
    (folder / location).parent.mkdir(parents=True, exist_ok=True)
    (folder / location).write_bytes(FIRST.tobytes() + SECOND.tobytes())
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def as_in_hugging_faces_cache(folder):
    snapshot = folder / "snapshots/main/onnx"
    saved(snapshot)
    (folder / "blobs").mkdir()
    for at, name in enumerate(["model.onnx", "weights"]):
        (snapshot / name).rename(folder / f"blobs/{at}")
        (snapshot / name).symlink_to(f"../../../blobs/{at}")
    return snapshot / "model.onnx"


def behind_a_linked_folder(folder):
    saved(folder / "real", "parts/weights")
    (folder / "link").symlink_to("real")
    return folder / "link/model.onnx"


def with_a_hard_link(folder):
    path = saved(folder)
    (folder / "backup").hardlink_to(folder / "weights")
    return path


def without_lengths(folder):
    return saved(folder, lengths=False)


@pytest.mark.parametrize("make", [as_in_hugging_faces_cache, behind_a_linked_folder, with_a_hard_link, without_lengths])
def test_the_weights_are_found(tmp_path, make):
    path = make(tmp_path / "model")
    inputs = {"mask": np.ones((1, 10), np.float32)}
    policy = load_policy(path)
    assert policy.scores(inputs).tolist() == [list((1 + FIRST) * SECOND)]
    assert policy.fingerprint == load_policy(saved(tmp_path / "plain")).fingerprint
    split_model(path, 2, tmp_path / "out")
    scores = LoadedPipeline(load_pipeline(tmp_path / "out")).run_all(inputs)["scores"]
    assert scores.tolist() == [list((1 + FIRST) * SECOND)]


def linked_to_elsewhere(folder):
    path = saved(folder)
    (folder / "weights").rename(folder.parent / "private")
    (folder / "weights").symlink_to("../private")
    return path


def cut_short(folder):
    path = saved(folder)
    (folder / "weights").write_bytes(bytes(79))
    return path


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (linked_to_elsewhere, "`weights` leads out of the model's folder"),
        (lambda folder: saved(folder, "../private"), "leads out of the model's folder"),
        (lambda folder: saved(folder, str(folder.parent / "private")), "leads out of the model's folder"),
        (cut_short, "too short to hold `second`"),
    ],
)
def test_weights_that_may_not_or_cannot_be_read_are_refused(tmp_path, make, words):
    (tmp_path / "model").mkdir()
    path = make(tmp_path / "model")
    with pytest.raises(InputError, match=words):
        load_policy(path)
    with pytest.raises(InputError, match=words):
        split_model(path, 1, tmp_path / "out")
