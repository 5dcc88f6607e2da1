"""What users stored with a release opens, resumes and replays, and its results come out the same."""

import gzip
import json
import shutil
import sys

import pytest

import offramp
import offramp.policies
from drawn import words_in
from freeze import FOLDER, RELEASES
from offramp.runs.folder import RunFolder
from support import ROOT, episode_rows, run, run_json

WITH_RELEASED_COOP = """
import pathlib, runpy, offramp.policies as policies
shipped = policies.shipped_policies() | {"coop": pathlib.Path("shipped-coop.onnx")}
policies.shipped_policies = lambda: shipped
runpy.run_module("offramp_testbed", run_name="__main__")
"""
# Sentences may be reworded. The releases' intervals were too narrow, and test_intervals.py checks today's.
NOT_COMPARED = ("assumed", "message", "ci95", "_low", "_high")


def of_each_release(part, *more):
    cases = [(version, name) for version, release in RELEASES.items() for name in (*getattr(release, part), *more)]
    return pytest.mark.parametrize(("version", "name"), cases)


@pytest.fixture
def released(version, tmp_path, monkeypatch):
    """The release's results, with a copy of its files as the current folder, and with its own `coop`."""
    shutil.copytree(ROOT / "tests/released" / version, tmp_path, dirs_exist_ok=True)
    for path in (*tmp_path.glob("*/*.json"), *tmp_path.glob("*/*.yaml")):
        path.write_text(path.read_text().replace(FOLDER, str(tmp_path)))
    monkeypatch.chdir(tmp_path)
    shipped = offramp.policies.shipped_policies() | {"coop": tmp_path / "shipped-coop.onnx"}
    monkeypatch.setattr(offramp.policies, "shipped_policies", lambda: shipped)
    monkeypatch.setattr("support.OFFRAMP", [sys.executable, "-c", WITH_RELEASED_COOP])
    text = gzip.decompress((tmp_path / "results.json.gz").read_bytes()).decode()
    return json.loads(text.replace(FOLDER, str(tmp_path)))


def assert_same(actual, expected, where="", tolerance=1e-9, left_out=NOT_COMPARED):
    """Keys and some kinds of finding may have been added since."""
    if where.endswith("/findings"):
        added = {"far_from_training", "missing_actions", "dominated"} - {one["kind"] for one in expected}
        actual = [one for one in actual if one["kind"] not in added]
    if where.endswith(("verdict", "within_noise")) and left_out:  # A wider interval can only take a verdict away.
        assert actual in (expected, "within noise", True), where
    elif isinstance(expected, dict):
        for key in (key for key in expected if not key.endswith(left_out)):
            assert_same(actual[key], expected[key], f"{where}/{key}", 1e-6 if key == "inputs" else tolerance, left_out)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), where
        for at, item in enumerate(expected):
            assert_same(actual[at], item, f"{where}/{at}", tolerance, left_out)
    else:
        close = pytest.approx(expected, abs=tolerance, rel=tolerance) if isinstance(expected, float) else expected
        assert actual == close, where


def stored(name, tmp_path):
    return json.loads((tmp_path / name / "summary.json").read_text())


@of_each_release("CALLS")
def test_a_python_call_gives_what_it_gave(released, version, name):
    assert_same(RELEASES[version].CALLS[name](), released["calls"][name])


@of_each_release("COMMANDS")
def test_a_command_gives_what_it_gave(released, name):
    assert_same(run_json(*name.split()), released["commands"][name])


@pytest.mark.slow
@of_each_release("FOLDERS", "coop")
def test_a_run_folder_opens_and_gets_its_report(released, tmp_path, name):
    summary = stored(name, tmp_path)
    assert_same(run_json("inspect", name)["summary"], summary, left_out=())
    result = run("report", name)
    assert (result.returncode, result.stderr) == (0, "")
    if (tmp_path / name / "subtasks.csv").exists():
        page = (tmp_path / name / "report.html").read_text()
        assert page.count('"figures":') == summary["finished"]
        assert ('"promises":[["' in page) == (tmp_path / name / "journal.jsonl").exists()
        run("gantt", name, "--from=0", "--out=chart.svg")
        costs = [task["cost"] for task in episode_rows(RunFolder(tmp_path / name), 0)[0]]
        assert f"cost {sum(costs) / len(costs):.3g}," in words_in(tmp_path / "chart.svg")


@pytest.mark.parametrize(
    ("version", "name", "policy"),
    [
        ("0.1.0", "simulated", "mine.py"),
        ("0.1.0", "traced", "greedy"),
        ("0.2.0", "simulated", "mine.py"),
        ("0.2.0", "town", "greedy"),
        ("0.2.0", "sites", "greedy"),
        ("0.2.0", "protocol", "greedy"),
    ],
)
def test_a_run_plays_again_from_its_own_scenario(released, tmp_path, name, policy):
    summary = stored(name, tmp_path)
    assert_same(offramp.simulate(f"{name}/scenario.yaml", policy, summary["episodes"], out="again"), summary)
    assert_same(offramp.simulate("again/scenario.yaml", policy, summary["episodes"]), summary | {"inputs": {}})


@pytest.mark.parametrize("version", ["0.2.0"])
@pytest.mark.parametrize("name", ["town", "sites"])
def test_a_users_own_file_gets_todays_sites_and_neighbours_where_its_old_run_does_not(released, tmp_path, name):
    today = offramp.simulate(f"{name}.yaml", "greedy", overrides={"version": 1})
    assert today["mean_cost"] != pytest.approx(stored(name, tmp_path)["mean_cost"], rel=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("version", RELEASES)
@pytest.mark.parametrize("name", ["comparison", "sweep"])
def test_a_study_comes_out_as_it_did(released, version, tmp_path, name):
    summary = stored(name, tmp_path)
    if name == "comparison":
        shutil.rmtree(name)
    assert_same(run_json(*RELEASES[version].FOLDERS[name].split(), f"--out={name}"), summary)


@pytest.mark.slow
@of_each_release("TRAININGS")
def test_a_checkpoint_exports_the_same_actor_and_resumes(released, version, name):
    overrides = ["request_vehicles.count=1"] if name == "fleet" else []
    assert run("export", name, "--out=again.onnx").returncode == 0
    before, again = (offramp.simulate("scenario.yaml", f"{one}.onnx", overrides=overrides) for one in (name, "again"))
    assert again["mean_cost"] == before["mean_cost"]
    if (version, name) == ("0.1.0", "coop"):
        refusal = run("train", "coop", "--resume", "--out=coop")
        assert (refusal.returncode, "cannot be resumed" in refusal.stderr) == (2, True)
        return
    algorithm = RELEASES[version].TRAININGS[name].split()[0]
    resumed = run_json("train", algorithm, "--resume", f"--out={name}")
    # PyTorch's last digits depend on the CPU.
    assert_same(resumed["validations"], released["resumed"][name]["validations"], tolerance=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.1.0"])
def test_a_cell_actor_exports_and_schedules_as_it_did(released, tmp_path):
    from offramp.cell.files import load_cell
    from offramp.cell.schedulers import load_scheduler

    assert run("export", "cell-training", "--out=again.onnx").returncode == 0
    for file in ("cell-training/actor.onnx", "again.onnx"):
        energy_j = load_scheduler(file)(load_cell("cell-training/cell.json").slot(0)).energy_j
        assert energy_j == pytest.approx(stored("cell-training", tmp_path)["energy_j"], rel=1e-4)
