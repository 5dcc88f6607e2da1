"""What `compare` says of a network in a scenario unlike those of its training."""

import json

import onnx
import pytest

import offramp
from offramp.episodes.profile import profile_of, trained_on
from offramp.scenario import load_scenario
from offramp_testbed.analysis.transfer import FIGURES
from support import ROOT, listed, run, subtask, task

RELEASED = ROOT / "tests/released/0.1.0/coop.onnx"
SHORT = {"slots": 1}


def rewritten(folder, **changes):
    """The released file with other metadata, or with none."""
    model = onnx.load(RELEASED)
    metadata = json.loads(model.metadata_props[0].value)
    onnx.helper.set_model_props(model, {"offramp": json.dumps(metadata | changes)} if changes else {})
    onnx.save(model, folder / "other.onnx")
    return folder / "other.onnx"


def found(kind, policy, scenario, **more):
    return [one for one in offramp.compare(scenario, policy, 1, **more)["findings"] if one["kind"] == kind]


def far(policy, scenario):
    return {
        figure["figure"]: figure for one in found("far_from_training", policy, scenario) for figure in one["figures"]
    }


def ranges_of(*scenarios):
    return trained_on(map(load_scenario, scenarios))


def test_a_profile_has_a_listed_scenarios_own_figures():
    chain = subtask("a", 100e3, 1e9, output_bytes=200e3), subtask("b", 0, 1e9, after=["a"])
    tasks = [task("t", "rv-0", *chain, deadline_s=3), task("u", "rv-1", subtask("a", 300e3, 1e9), deadline_s=1)]
    profile = profile_of(load_scenario(listed([{"x_m": 0, "cores": 2}], [1, 2], [3], tasks, slots=1)))
    expected = {"subtasks": 1.5, "input_bytes": 200e3, "cycles_per_byte": 5000, "edge_share": 1 / 3, "deadline_s": 2}
    expected |= {"rvs_per_rsu": 2, "svs_per_rv": 0.5, "rsu_cpu_hz": 12e9, "rsu_load": 1 / 8, "uplink_load": 1.6 / 30}
    assert {name: profile[name] for name in expected} == pytest.approx(expected)


def test_every_figure_has_its_words_and_a_row_in_the_manual():
    assert profile_of(load_scenario()).keys() == FIGURES.keys()
    assert all(f"`{name}`" in (ROOT / "docs/how-to/comparing.md").read_text() for name in FIGURES)


def test_stored_ranges_name_the_figure_that_is_off_and_by_how_much(tmp_path):
    def cycles_a_byte(count):
        return SHORT | {"tasks": {"cycles_per_byte": count}}

    policy = rewritten(tmp_path, trained_on=ranges_of(cycles_a_byte(100), cycles_a_byte(1000)))
    assert not far(policy, cycles_a_byte(500)) and not far(policy, cycles_a_byte(1900))
    figure = far(policy, cycles_a_byte(5000))["cycles_per_byte"]
    assert (figure["value"], figure["factor"], *figure["trained_on"]) == pytest.approx((5000, 5, 100, 1000))
    (finding,) = found("far_from_training", policy, SHORT | {"delay_weight": 0.9})
    assert finding["message"].endswith("`delay_weight` is 0.9, which is 0.4 above its training's 0.5.")


def test_a_released_file_goes_by_its_scenario_and_a_foreign_one_says_nothing(tmp_path):
    own = json.loads(onnx.load(RELEASED).metadata_props[0].value)["scenario"]
    other = own | {"tasks": own["tasks"] | {"release_jitter_s": 2}}
    assert not far(RELEASED, own)
    assert list(far(RELEASED, other)) == ["release_spread"]
    assert not far(rewritten(tmp_path), other)


def test_the_files_that_metadata_names_are_not_needed(tmp_path):
    heavy = SHORT | {"tasks": {"cycles_per_byte": 5000}, "rsus": {"cpu_hz": 100e9}}
    assert list(far(rewritten(tmp_path, scenario={"mobility": {"trace": "gone.xml"}}), heavy)) == ["cycles_per_byte"]
    assert list(far(rewritten(tmp_path, scenario={"tasks": {"files": ["gone.dot"]}}), heavy)) == ["rsu_cpu_hz"]


@pytest.mark.parametrize("junk", [None, 3, "a.yaml", {"subtasks": "many"}, {"subtasks": [9e9, 1]}, {"tasks": [1, 2]}])
@pytest.mark.parametrize("key", ["trained_on", "scenario"])
def test_metadata_that_makes_no_sense_says_nothing(key, junk, tmp_path):
    assert not far(rewritten(tmp_path, **{key: junk}), SHORT)


def test_places_that_a_layout_lacks_are_named_also_in_a_mix():
    wide = SHORT | {"cloud": {}, "backhaul": {"reach": 1}}
    (finding,) = found("missing_actions", ["dcom", "heft"], wide, share=0.5, others="mec")
    assert finding["policy"] == "dcom"
    assert finding["places"] == ["cloud", "other_rsus"]
    assert not found("missing_actions", "dcom", SHORT | {"backhaul": {"reach": 1}, "rsus": {"count": 1}})


def test_the_terminal_and_the_page_say_so(tmp_path):
    result = run("compare", "suite:cloud", "--policy=dcom", "--episodes=1", "--out", tmp_path)
    assert run("report", tmp_path).returncode == 0
    for text in result.stdout, (tmp_path / "report.html").read_text():
        assert "dcom is far from what it was trained on" in text and "dcom cannot choose the cloud" in text
