import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.inputs.traces import TraceSource, read_trace
from offramp.model.mobility import motion_at
from offramp.scenario import load_scenario
from support import ROOT, fcd

HIGHWAY = ROOT / "examples/highway.yaml"
TWO_CARS = fcd({"a": [(100, 0, 0), (102, 40, 0), (110, 40, 80)], "b": [(104.5, 0, 0), (108.5, 10, 0)]})


def on_trace(tmp_path, content, mobility=None, **more):
    (tmp_path / "trace").write_bytes(content if isinstance(content, bytes) else content.encode())
    return {"mobility": {"trace": str(tmp_path / "trace"), **(mobility or {})}, **more}


def test_the_highway_trace_is_read_whole():
    trace = read_trace(TraceSource(trace=HIGHWAY.with_name("highway-2km.fcd.xml.gz")))
    assert len(trace.ids) == 50
    assert len(trace.samples) == 3433
    assert trace.ids[0] == "v.13"
    assert trace.origin_s == 120
    assert trace.samples.tolist()[0] == (0, 1658.06, -4.8, False)
    assert load_scenario(HIGHWAY).slots == 30


def test_rsus_stand_beside_the_traffic_in_order_along_it(tmp_path):
    rsus = World(load_scenario(HIGHWAY), 0).draw([0]).rsus[0]
    assert rsus["x_m"] == pytest.approx((np.arange(6) + 0.5) * 2000 / 6, abs=40)
    assert rsus["y_m"] == pytest.approx(-13.2, abs=1)

    northward = on_trace(tmp_path, fcd({"a": [(at, 0, 10 * at) for at in range(40)]}), rsus={"count": 2})
    rsus = World(load_scenario(northward), 0).draw([0]).rsus[0]
    assert list(rsus["x_m"]) == [10, 10]
    assert list(rsus["y_m"]) == pytest.approx([95, 295], abs=5)


def test_a_vehicle_moves_straight_between_samples_and_exists_only_between_them(tmp_path):
    episode = episode_at(World(load_scenario(on_trace(tmp_path, TWO_CARS)), 0).draw([0]), 0)
    a, b = episode.vehicles
    assert motion_at(episode.constants, a, episode.samples, 1.0) == (20, 0, 20, 0, True)
    assert motion_at(episode.constants, a, episode.samples, 3.0) == (40, 10, 0, 10, True)
    assert motion_at(episode.constants, b, episode.samples, 1.0) == (0, 0, 0, 0, False)
    assert motion_at(episode.constants, b, episode.samples, 9.0) == (10, 0, 0, 0, False)


@pytest.mark.parametrize(("start_s", "slots"), [(None, [3, 4]), (104, [1, 2])])
def test_an_rv_releases_tasks_only_while_it_exists(tmp_path, start_s, slots):
    scenario = on_trace(tmp_path, TWO_CARS, {"service_ids": ["a"], "start_s": start_s})
    assert list(offramp.simulate(scenario, "greedy", tasks=True)["tasks"]) == [f"t{slot}-b" for slot in slots]


def test_roles_follow_the_service_share():
    serves = World(load_scenario(HIGHWAY), 0).draw(range(100)).vehicles["serves"]
    assert serves.mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(TWO_CARS.encode()),
        TWO_CARS.replace("\n", "\r\n").encode("utf-8-sig"),
        TWO_CARS.encode("utf-16"),
        TWO_CARS.replace('time="100"', 'time="00:01:40.00"'),
        TWO_CARS.replace("</timestep>", '<person id="p" x="1" y="1"/></timestep>'),
        TWO_CARS.replace("</fcd-export>", '<timestep time="200"/></fcd-export>'),
        TWO_CARS.replace("</fcd-export>", '<timestep time="100"><vehicle id="a" x="0" y="0"/></timestep></fcd-export>'),
        '\n<?xml version="1.0"?>' + TWO_CARS,
    ],
    ids=["gzip", "bom", "utf-16", "clock time", "persons", "empty step", "repeat", "blank first line"],
)
def test_a_trace_as_sumo_and_editors_save_it_means_the_same(tmp_path, content):
    clean = load_scenario(on_trace(tmp_path, TWO_CARS)).trace
    assert load_scenario(on_trace(tmp_path, content)).trace.samples.tolist() == clean.samples.tolist()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TWO_CARS[:-30], "expected the whole XML file"),
        (gzip.compress(TWO_CARS.encode())[:-20], "gzip file is damaged"),
        ("", "it is empty"),
        ("<routes/>", "found <routes>"),
        ("<net/>", "it is a map"),
        ("<fcd-export/>", "no vehicle positions"),
        (TWO_CARS.replace('x="40"', 'x="nan"'), "vehicle `a` at 102 s has x `nan`"),
        (TWO_CARS.replace('x="40"', 'x="40,5"'), "x `40,5` and y `0`; each must be a number with a decimal point"),
        (TWO_CARS.replace(' y="80"', ""), "<vehicle> has no 'y' attribute"),
        (TWO_CARS.replace('<vehicle id="b"', '<Vehicle id="b"'), "write <vehicle> for <Vehicle>"),
        (TWO_CARS.replace('time="102"', 'time="100"'), "vehicle `a` is in two places at 100 s"),
        (TWO_CARS.replace('time="102"', 'time="soon"'), "line 3: `soon` is not a time"),
        ('<fcd-export><vehicle id="a" x="0" y="0"/></fcd-export>', "outside any <timestep>"),
        ('<!DOCTYPE x [<!ENTITY e "boom">]>' + TWO_CARS, "entities are not allowed"),
        ("<fcd-export>" + "<a>" * 100, "levels of nesting"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_wrong_trace_names_the_cause(tmp_path, content, cause):
    with pytest.raises(offramp.InputError, match=r"mobility\.trace") as raised:
        load_scenario(on_trace(tmp_path, content))
    assert cause in str(raised.value)


@pytest.mark.parametrize("mark", ['<!-- <fcd-output.geo value="true"/> -->', ""], ids=["header", "speeds"])
def test_degrees_become_metres(tmp_path, mark):
    content = mark + fcd({"a": [(0, 10, 60), (100, 10.01, 60), (200, 10.01, 60.01)]})
    trace = load_scenario(on_trace(tmp_path, content if mark else content.replace("/>", ' speed="9"/>'))).trace
    # At 60° north, a degree is 55.80 km eastward and 111.41 km northward.
    assert (*trace.samples["x_m"], *trace.samples["y_m"]) == pytest.approx([0, 558, 558, 0, 0, 1114], abs=0.5)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_start_and_slots_read_only_their_part_and_it_is_the_same_part_in_any_format(tmp_path, pack):
    tracks = {f"v{at}": [(step, 9.5 * step, at) for step in range(20 * at, 20 * at + 900)] for at in range(20)}
    content = fcd(tracks).replace('<timestep time="3">', '<timestep time="3"><broken').replace('time="1200"', "time=?")
    scenario = on_trace(tmp_path, pack(content.encode()), {"start_s": 1000}, slots=5, rsus=[{"id": "a", "x_m": 9500}])
    part = load_scenario(scenario).trace
    result = offramp.simulate(scenario, "greedy")
    assert part.samples["t_s"].min() == -30
    assert part.samples["t_s"].max() == 40
    table = "t,id,x,y\n" + "".join(f"{t},{name},{x},{y}\n" for name, track in tracks.items() for t, x, y in track)
    on_table = offramp.simulate(
        on_trace(tmp_path, table, {"start_s": 1000}, slots=5, rsus=[{"id": "a", "x_m": 9500}]), "greedy"
    )
    assert on_table["mean_cost"] == pytest.approx(result["mean_cost"], rel=1e-12)
    with pytest.raises(offramp.InputError, match="`start_s` cannot be"):
        load_scenario(on_trace(tmp_path, fcd(tracks), {"start_s": 5000}))


def test_keys_that_a_trace_would_silently_override_are_refused(tmp_path):
    with pytest.raises(offramp.InputError, match=r"`request_vehicles.speed_mps` has no effect"):
        load_scenario(on_trace(tmp_path, TWO_CARS, request_vehicles={"speed_mps": 5}))


tracks = st.dictionaries(
    st.sampled_from("abcde"),
    st.lists(
        st.tuples(st.integers(0, 9), st.floats(-500, 500), st.floats(-500, 500)), min_size=1, unique_by=lambda s: s[0]
    ),
    min_size=1,
)


@given(tracks)
def test_any_tracks_are_read_back_and_played_to_the_end(tmp_path_factory, tracks):
    scenario = on_trace(
        tmp_path_factory.getbasetemp(), fcd(tracks), {"check_speeds": False}, tasks={"release_jitter_s": 0}
    )
    trace = load_scenario(scenario).trace
    read = [(time_s + trace.origin_s, x_m, y_m) for time_s, x_m, y_m, _ in trace.samples.tolist()]
    assert read == [sample for name in trace.ids for sample in sorted(tracks[name])]
    released = World(load_scenario(scenario), 0).draw(range(20)).vehicles["task_count"].sum()
    assert offramp.simulate(scenario, "nearest", 20)["finished"] == released
