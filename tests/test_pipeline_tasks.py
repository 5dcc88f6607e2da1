"""A pipeline's folder, which may come from anyone, and `tasks.pipeline` in the engines."""

import json
import shutil
import zipfile

import numpy as np
import onnx
import pytest

import offramp
from models import small_pipeline
from offramp import InputError, input_files
from offramp.episodes import World
from offramp.pipelines.pipeline import load_pipeline
from offramp.pipelines.running import LoadedPipeline
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp_testbed.play.sweeps.provenance import input_digests
from support import listed, saved, task


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return small_pipeline(tmp_path_factory.mktemp("made") / "small")


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made, tmp_path / "mine")


@pytest.mark.parametrize("engine", ["model", "protocol"])
@pytest.mark.parametrize("policy", ["mec", "local"])
def test_a_task_is_the_pipelines_graph(made, engine, policy):
    drawn = {"pipeline": made, "release_jitter_s": 0, "deadline_s": 1.25}
    written = [task("t", "rv-0", *load_pipeline(made).listed_subtasks())]
    (one,), (other,) = (
        offramp.simulate(listed(tasks=tasks, slots=1), policy, engine=engine, tasks=True)["tasks"].values()
        for tasks in (drawn, written)
    )
    assert list(one["subtasks"]) == ["s0", "s1", "s2"]
    assert one == other


def test_a_run_keeps_a_copy_and_a_sweep_sees_each_file(folder, tmp_path):
    path = saved({"slots": 1, "tasks": {"classes": {"eyes": {"pipeline": "mine"}, "other": {}}}}, tmp_path)
    summary = offramp.simulate(path, "greedy", out=tmp_path / "run")
    pipeline = load_pipeline(folder)
    assert summary["inputs"]["pipelines"] == [pipeline.facts()]
    assert set(input_digests(load_scenario(path).keys())) == set(map(str, folder.iterdir()))
    shutil.rmtree(folder)
    ((name, kept),) = RunFolder(tmp_path / "run").resolved().pipelines.items()
    assert name == "eyes"
    assert kept.name == "small"
    assert kept.fingerprint == pipeline.fingerprint
    assert offramp.simulate(tmp_path / "run/scenario.yaml", "greedy")["mean_cost"] == summary["mean_cost"]


def test_a_pipeline_too_large_to_copy_must_stay_as_it_was(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(input_files, "MAX_COPIED_BYTES", 400_000)
    offramp.simulate({"slots": 1, "tasks": {"pipeline": folder}}, "greedy", out=tmp_path / "run")
    assert RunFolder(tmp_path / "run").resolved().pipelines[""].folder == folder
    (folder / "s1.onnx").write_bytes(b"other")
    with pytest.raises(InputError, match=r"s1\.onnx has changed"):
        RunFolder(tmp_path / "run").resolved()


@pytest.mark.parametrize("key", ["subtasks=2", "shape=chain", "input_bytes=5", "output_bytes=5", "cycles=5"])
def test_a_pipeline_rules_out_other_sizes_but_a_class_may_displace_it(made, key):
    with pytest.raises(InputError, match="has no effect with `pipeline`"):
        load_scenario({"tasks": {"pipeline": made}}, [f"tasks.{key}"])
    resolved = load_scenario({"tasks": {"pipeline": made, "classes": {"a": {}}}}, [f"tasks.classes.b.{key}"])
    assert list(resolved.pipelines) == ["a"]


def test_with_no_arrivals_nothing_is_drawn(made):
    keys = {"slots": 2, "tasks": {"pipeline": made, "arrivals": "None"}}
    assert not World(load_scenario(keys), 0).draw([0]).vehicles["task_count"].any()
    for study in (offramp.simulate, offramp.compare):
        with pytest.raises(InputError, match=r"`tasks\.arrivals: none` there is nothing to play"):
            study(keys)
    summary = offramp.simulate(keys, "greedy", overrides=["tasks.classes.a={}", "tasks.classes.b.arrivals=slotted"])
    assert [summary["classes"][name]["finished"] for name in "ab"] == [0, 40]


EDITS = {
    "reads 1 to 2": lambda keys: keys.update(format=3),
    "stages.*id": lambda keys: keys["stages"][0].update(id="../s0"),
    "twice": lambda keys: keys["stages"][1].update(id="s0"),
    "no earlier stage gives it": lambda keys: keys["stages"].reverse(),
    "64": lambda keys: keys.update(stages=keys["stages"] * 22),
    "dtype": lambda keys: keys["inputs"]["gain"].update(dtype="object"),
    "differs in `gain`": lambda keys: keys["tensor_bytes"].pop("gain"),
    "differs in `brightness`": lambda keys: keys["outputs"].pop(),
    "not the sum": lambda keys: keys["stages"][0].update(output_bytes=1),
    "cycles": lambda keys: keys["stages"][0].update(cycles=float("nan")),
}


@pytest.mark.parametrize("words", EDITS)
def test_a_wrong_manifest_is_refused(folder, words):
    keys = json.loads((folder / "pipeline.json").read_text())
    EDITS[words](keys)
    (folder / "pipeline.json").write_text(json.dumps(keys))
    with pytest.raises(InputError, match=f"pipeline.json.*{words}"):
        load_pipeline(folder)


def test_a_stage_is_a_whole_file_of_the_folders_own(made, folder):
    onnx.save(onnx.load(made / "s1.onnx"), folder / "s1.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(InputError, match="names weights in another file"):
        LoadedPipeline(load_pipeline(folder))
    (folder / "s1.onnx").write_bytes(b"broken")
    assert load_pipeline(folder).fingerprint != load_pipeline(made).fingerprint
    with pytest.raises(InputError, match=r"s1\.onnx: not an ONNX model"):
        LoadedPipeline(load_pipeline(folder))
    (folder / "s1.onnx").unlink()
    (folder / "s1.onnx").symlink_to(made / "s1.onnx")
    with pytest.raises(InputError, match="is a link"):
        load_pipeline(folder)


def test_a_sample_is_never_unpickled_nor_given_the_room_that_it_claims(folder):
    np.savez(folder / "sample.npz", input_0=np.array([{}]))
    with pytest.raises(InputError, match="not plain numbers"):
        load_pipeline(folder).sample()
    with zipfile.ZipFile(folder / "sample.npz", "w") as archive, archive.open("input_0.npy", "w") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(InputError, match="over the limit"):
        load_pipeline(folder).sample()
