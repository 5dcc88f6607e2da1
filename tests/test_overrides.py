"""An override means the same however it is written: a section's keys are merged, and None removes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.scenario import load_scenario
from offramp_testbed.play.sweeps.varied import as_assignments, parse_varied
from support import run

SYSTEM = {
    "cloud": {"cores": 4},
    "network": {"radio": {"delay_s": 0.01}},
    "rsus": {"count": 2, "cpu_hz": {"lognormal": [5e9, 1e9]}},
    "tasks": {"classes": {"alerts": {"priority": 1}, "video": None}},
}


def spellings(overrides):
    """As a dictionary, as dotted texts, and as one text for each top key."""
    whole = [f"{key}={text}" for key, value in overrides.items() for text in parse_varied({key: [value, 0]})[key][:1]]
    return overrides, as_assignments(overrides), whole


@pytest.mark.parametrize("nothing", [None, "none"])
def test_none_removes(nothing):
    gone = {"cloud": nothing, "network": nothing, "service_vehicles": nothing, "tasks": {"classes": {"VIDEO": nothing}}}
    for overrides in spellings(gone):
        resolved = load_scenario(SYSTEM, overrides)
        assert resolved.scenario.cloud is None
        assert resolved.scenario.network is None
        assert not resolved.service_ids
        assert resolved.class_names == ["alerts"]


def test_none_adds_nothing_where_a_bare_heading_in_a_file_does(tmp_path):
    assert load_scenario(None, {"cloud": None}).scenario.cloud is None
    (tmp_path / "bare.yaml").write_text("cloud:\n")
    assert load_scenario(tmp_path / "bare.yaml").scenario.cloud.cores == 64
    assert load_scenario(SYSTEM, ["cloud=null", "cloud.cpu_hz=1e9"]).scenario.cloud.cores == 64


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"rsus": None}, "every scenario has `rsus`"),
        ({"radio": None}, "every scenario has `radio`"),
        ({"tasks.classes.maps": None}, "no class `maps`"),
        ({"tasks.classes": {"alerts": None, "video": None}}, "the last class"),
        ({"rsus.count": None}, "`rsus.count` .* got nothing"),
    ],
)
def test_what_cannot_be_removed_is_refused(overrides, cause):
    with pytest.raises(offramp.InputError, match=cause):
        load_scenario(SYSTEM, overrides)


@given(
    st.fixed_dictionaries(
        {},
        optional={
            "count": st.integers(1, 5),
            "cpu_hz": st.sampled_from([1e9, [1e9, 2e9], {"exponential": 3e9}]),
            "discipline": st.just("shared"),
        },
    )
)
def test_a_sections_keys_are_merged_and_a_distribution_is_replaced(rsus):
    expected = load_scenario(SYSTEM | {"rsus": SYSTEM["rsus"] | rsus}).keys()
    for overrides in spellings({"rsus": rsus, "cloud": {}}):
        assert load_scenario(SYSTEM, overrides).keys() == expected


def test_a_section_replaces_a_list_and_a_number_picks_from_it():
    listed = {"rsus": [{"id": "a", "x_m": 0, "cores": 2}]}
    assert load_scenario(listed, "rsus={count: 2}").rsu_ids == ["rsu-0", "rsu-1"]
    (rsu,) = load_scenario(listed, "rsus.0={x_m: 5}").scenario.rsus
    assert rsu.x_m == 5
    assert rsu.cores == 2


def test_a_sweep_merges_and_removes_too():
    system = {"slots": 1, "rsus": {"cpu_hz": 1e9}, "cloud": {"latency_s": 0}}
    vary = {"rsus": [{"count": 1}], "cloud": [None, {"cores": 2}]}
    without, with_cloud = offramp.sweep(system, vary, ["greedy"], 2, seeds=1, workers=1)["rows"]
    expected = {"slots": 1, "rsus": {"cpu_hz": 1e9, "count": 1}}
    assert without["mean_cost"] == offramp.simulate(expected, "greedy", 2)["mean_cost"]
    expected["cloud"] = {"latency_s": 0, "cores": 2}
    assert with_cloud["mean_cost"] == offramp.simulate(expected, "greedy", 2)["mean_cost"]


def test_a_number_that_a_comma_would_cut_is_refused(tmp_path):
    result = run("sweep", "--vary", "tasks.input_bytes=100,000", "--out", tmp_path / "sweep")
    assert result.returncode == 2
    assert "`100,000` would be two values" in result.stderr
    for text in ("tasks.input_bytes={one_of: [1,500,000]}", "road.lanes_y_m=[0,05]"):
        with pytest.raises(offramp.InputError, match="would be two values"):
            load_scenario(None, text)
    assert parse_varied(["a=100,0,0.5,250,500"]) == {"a": ["100", "0", "0.5", "250", "500"]}
