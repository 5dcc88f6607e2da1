"""A release's run folder is read in today's format, and stays as it is."""

import json
import shutil

import pytest

import offramp
from offramp.runs.folder import RunFolder
from offramp_testbed.run_kinds.registry import RUN_KINDS
from support import ROOT

RELEASED = ROOT / "tests/released"
SMALL = {"slots": 1, "request_vehicles": {"count": 2}}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name", sorted(str(path.parent.relative_to(RELEASED)) for path in RELEASED.glob("*/*/run.json"))
)
def test_opening_a_folder_changes_none_of_its_files(tmp_path, name):
    folder = shutil.copytree(RELEASED / name, tmp_path / "run")
    before = contents(folder)
    result = offramp.load(folder)
    assert RUN_KINDS[result.mode].narrative(result).finding.endswith(".")
    assert contents(folder) == before


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_summary_has_every_key_that_one_of_today_has(version):
    simulation = offramp.load(RELEASED / version / "simulated")
    assert simulation.keys() == offramp.simulate(SMALL, "greedy").keys()
    assert simulation["places"].keys() == {"local", "mec", "sv", "cloud"}

    comparison = offramp.load(RELEASED / version / "comparison")
    todays = offramp.compare(SMALL, "greedy", 1)
    assert comparison.keys() == todays.keys()
    assert comparison["policies"]["greedy"].keys() == todays["policies"]["greedy"].keys()


def test_a_sweeps_rows_have_every_column_that_todays_have():
    (todays,) = offramp.sweep(SMALL, {"rsus.count": [1]}, [lambda decision: "mec"], episodes=1, seeds=1)["rows"]
    assert offramp.load(RELEASED / "0.1.0/sweep")["rows"][0].keys() == todays.keys()
    assert offramp.load(RELEASED / "0.2.0/sweep")["rows"][0].keys() >= todays.keys()


def test_what_a_release_did_not_measure_is_not_made_up():
    summary = offramp.load(RELEASED / "0.1.0/live")
    assert summary["delay_percentiles_s"] == {}
    assert summary["overloaded"] is None
    assert summary["place_kinds"] == ["local", "mec", "sv"]


def test_wrong_outputs_in_a_summary_without_a_failure_fail_the_run(tmp_path):
    folder = RunFolder(shutil.copytree(RELEASED / "0.2.0/live-camera", tmp_path / "run"))
    assert folder.summary()["failure"] is None
    folder.summary_file.write_text(json.dumps(json.loads(folder.summary_file.read_text()) | {"outputs_wrong": 2}))
    warning = RUN_KINDS["live"].narrative(folder.summary()).warnings[0]
    assert warning.startswith("The run has failed: 2 of its checked outputs did not match")
