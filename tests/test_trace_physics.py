"""Units, stray positions and gaps, told from the speeds that the positions imply."""

import numpy as np
import pytest

import offramp
from offramp.episodes import World
from offramp.scenario import load_scenario
from offramp_testbed.analysis.inspection import Inspection
from support import fcd, subtask, task
from test_services import assert_same_as_simulated
from test_trace_formats import read, tracks_of


def drive(step, speed=None, header="time,id,x,y", start=(0, 0), step_s=1):
    rows = [f"{at * step_s},a,{start[0] + at * step},{start[1]}" + (f",{speed}" if speed else "") for at in range(9)]
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    "content",
    [
        drive(10, 36, "time,id,x,y,speed (km/h)"),
        drive(10, 36, "time,id,x,y,speed_kmh"),
        drive(10, 36, "time,id,x,y,speed"),
        drive(10, 22.37, "time,id,x,y,speed"),
        drive(32.81, 32.81, "time,id,x_ft,y_ft,speed"),
        drive(0.0001792, 10, "time,id,x,y,speed", (10, 60)),
        drive(0.0001792, 36, "time,id,lon,lat,speed", (10, 60)),
        drive(0.0001792, 10, "time,id,x,y,speed", (10, 60)) + "\n9,a,10.02,60,10",
        '<!-- <fcd-output.geo value="true"/> -->'
        + fcd({"a": [(at, 10 * at, 0) for at in range(9)]}).replace("/>", ' speed="10"/>'),
    ],
    ids=range(9),
)
def test_positions_and_speeds_settle_each_others_units(tmp_path, content):
    trace = read(tmp_path, content)
    assert (np.ptp(trace.samples["x_m"]), trace.facts["max_speed_mps"]) == pytest.approx((80, 10), rel=1e-3)


@pytest.mark.parametrize(
    ("content", "keys", "cause"),
    [
        (drive(1000), {}, r"1e\+03 m/s, as `a` at \d s \(line \d\), which is too fast"),
        (drive(10, step_s=1000), {}, "hardly move"),
        (drive(0.01), {}, "hardly move"),
        (drive(10), {"units": "degrees"}, "too fast"),
        (drive(32.8, 10, "time,id,x,y,speed"), {}, "32.8 m/s.*but its speeds say 10"),
        (drive(1, 10, "time,id,x,y,speed"), {"units": "m"}, "but its speeds say 10"),
        (drive(10) + "".join(f"\n{at + 0.5},b,{at % 4 // 3 * 900 + at},0" for at in range(20)), {}, "share an id"),
    ],
    ids=range(7),
)
def test_speeds_that_are_no_vehicles_are_refused(tmp_path, content, keys, cause):
    with pytest.raises(offramp.InputError, match=cause):
        read(tmp_path, content, **keys)
    assert read(tmp_path, content, check_speeds=False, **keys).ids[0] == "a"


@pytest.mark.parametrize(
    ("strays", "place"),
    [([4], -(2**30)), ([0], 9999), ([11], 9999), ([4, 5], 9999), (range(7), -999999)],
)
def test_a_stray_position_is_passed_over_and_named(tmp_path, strays, place):
    trace = read(tmp_path, fcd({"a": [(at, place if at in strays else 10 * at, 0) for at in range(12)]}))
    assert list(trace.samples["x_m"]) == [10 * at for at in range(12) if at not in strays]
    assert f"{len(strays)}, such as `a` at {strays[0]} s" in trace.facts["assumed"][0]


def test_a_first_fix_at_zero_degrees_does_not_become_the_origin(tmp_path):
    content = drive(0.0001792, header="time,id,lon,lat", start=(10, 60)) + "\n-1,a,0,0"
    assert tracks_of(read(tmp_path, content))["a"][-1] == pytest.approx((8, 80, 0), abs=0.1)


def test_no_line_is_drawn_across_a_jump_or_a_gap(tmp_path):
    times_s = [0, 1, 2, 3, 5, 6, 7, 8, 30, 31]
    (path := tmp_path / "trace.csv").write_text(
        "t,id,x,y\n" + "".join(f"{at},a,{10 * at + 2000 * (at > 2)},0\n" for at in times_s)
    )
    facts = Inspection(path, [], "a").facts
    assert facts["off_road_s"] == [[2, 3], [8, 30]]
    assert facts["path_length_m"] == 80
    assert Inspection(path, ["mobility.max_gap_s=60"], "a").facts["off_road_s"] == [[2, 3]]


@pytest.fixture
def bus_with_a_gap(tmp_path):
    """Were it driving straight through its gap, it would pass the car at 10 s. It comes back beside it, at 19 s."""
    bus = [(at, 10 * at, 0) for at in range(3)] + [(19 + at, 1000 + at, 0) for at in range(9)]
    car = [(at, 500 if at < 12 else min(500 + 100 * (at - 11), 1000), 0) for at in range(28)]
    (tmp_path / "gap.xml").write_text(fcd({"car": car, "bus": bus}))
    return {"mobility": {"trace": str(tmp_path / "gap.xml"), "service_ids": ["bus"]}, "rsus": [{"id": "r", "x_m": 0}]}


def test_an_sv_in_a_gap_is_closed_in_the_simulator_and_the_services(bus_with_a_gap):
    def at(*times_s):
        tasks = [task(f"t{time_s}", "car", subtask(place="bus"), release_s=time_s) for time_s in times_s]
        return bus_with_a_gap | {"tasks": tasks}

    with pytest.raises(offramp.InputError, match="not open"):
        offramp.simulate(at(10), "scripted")
    assert offramp.simulate(at(19.5), "scripted")["finished"] == 1  # Within the slot in which it was far away.
    assert_same_as_simulated(at(10, 19.5), "nearest")


def test_an_rv_in_a_gap_releases_nothing(bus_with_a_gap):
    bus_with_a_gap["mobility"]["service_ids"] = ["car"]
    batch = World(load_scenario(bus_with_a_gap), 0).draw([0])
    assert list(batch.tasks[0]["label"][: batch.vehicles["task_count"].sum()]) == [0, 10, 11, 12, 13]
