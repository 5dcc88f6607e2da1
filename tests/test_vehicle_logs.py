"""Traces as phones and satellite receivers log them: one vehicle, rows with no fix, and fixes that are held."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp_testbed.analysis.inspection import Inspection
from test_trace_formats import read, tracks_of

METRE = 1 / 55_800  # In degrees of longitude, at 60° north.


def log(xs_m, speeds=None, header="id,time,lon,lat", step_s=1):
    """A number is metres east, and a text is the position as written."""
    lines = [header + (",speed (km/h)" if speeds else "")]
    for at, x_m in enumerate(xs_m):
        position = x_m if isinstance(x_m, str) else f"{10 + x_m * METRE:.8f},60"
        cells = ["car"] * header.startswith("id") + [f"{at * step_s:g}", position]
        lines.append(",".join(cells + ([str(3.6 * speeds[at])] if speeds else [])))
    return "\n".join(lines)


def xs_m(trace):
    return trace.samples["x_m"].tolist()


@given(st.lists(st.integers(2, 120), min_size=2, max_size=8), st.booleans(), st.sampled_from([0.1, 1]))
def test_a_held_fix_moves_on_to_the_next(tmp_path_factory, holds, has_speeds, step_s):
    fixed_at = np.repeat(np.cumsum([0, *holds]), [*holds, 1])
    content = log(14 * step_s * fixed_at, [14] * len(fixed_at) * has_speeds, step_s=step_s)
    trace = read(tmp_path_factory.getbasetemp(), content)
    assert xs_m(trace) == pytest.approx(14 * step_s * np.arange(len(fixed_at)), abs=0.1)
    assert not trace.samples["leaves"].any()
    assert "repeat the last fix" in " ".join(trace.facts["assumed"])


@pytest.mark.parametrize("has_speeds", [True, False])
def test_a_fix_that_is_held_through_a_tunnel(tmp_path, has_speeds):
    written = [14 * (10 if 10 < at < 40 else at) for at in range(50)]
    assert xs_m(read(tmp_path, log(written, [14] * 50 * has_speeds))) == pytest.approx(range(0, 700, 14), abs=0.1)


def test_a_logger_that_holds_its_fixes_still_shows_a_stop(tmp_path):
    written = np.repeat([0, 50, 100, 150, 200, 250], [5, 5, 65, 5, 5, 1])
    driven = [*range(0, 100, 10), *[100] * 60, *range(100, 251, 10)]
    assert xs_m(read(tmp_path, log(written))) == pytest.approx(driven, abs=0.1)


@pytest.mark.parametrize(
    "written",
    [[0, 10, 20, 20, 20, 20, 30, 40], [0, 3, 4, 4, 4, 5, 8, 13], [0, 9, *[18] * 300, 900, 909]],
    ids=["by hand", "a red light", "a teleport"],
)
def test_a_stop_stays_a_stop(tmp_path, written):
    assert xs_m(read(tmp_path, log(written))) == pytest.approx(written, abs=0.1)


def test_a_held_fix_moves_on_past_a_row_with_no_fix(tmp_path):
    trace = read(tmp_path, log([0, 0, "0,0", 0, 56, 56, 56, 98], [14] * 8))
    assert xs_m(trace) == pytest.approx([0, 14, 42, 56, 70, 84, 98], abs=0.1)


def test_held_fixes_do_not_hide_a_wrong_unit(tmp_path):
    with pytest.raises(offramp.InputError, match="but its speeds say 14"):
        read(tmp_path, log(np.repeat([0, 300, 600, 900], 7), [14] * 28))


@pytest.mark.parametrize("no_fix", ["0,0", "0.0,0.0", "-1,-1", "181,91", ",", "NaN,NaN", "null,null"])
@pytest.mark.parametrize("at", range(4))
def test_a_row_with_no_fix_is_passed_over(tmp_path, no_fix, at):
    written = [0, 110, 220, 330]
    trace = read(tmp_path, log([*written[:at], no_fix, *written[at + 1 :]], step_s=15))
    del written[at]
    assert trace.facts["units"] == "degrees"
    assert xs_m(trace) == pytest.approx(np.subtract(written, written[0]), abs=0.1)
    assert "Passed over" in " ".join(trace.facts["assumed"])


def test_a_drive_may_begin_at_zero_degrees(tmp_path):
    assert read(tmp_path, "id,time,lon,lat\na,0,0,0\na,1,0.0001,0\na,2,0.0002,0").facts["samples"] == 3


@pytest.mark.parametrize("names", ["lon,lat", "Longitude,Latitude", "gps_lon,gps_lat", "x (deg),y (deg)"])
def test_speeds_never_overrule_a_column_that_is_named_for_degrees(tmp_path, names):
    content = f"id,time,{names},speed\n" + "".join(f"a,{at},{10 * at},5,10\n" for at in range(9))
    with pytest.raises(offramp.InputError, match=r"with positions in degrees.*`mobility\.units`"):
        read(tmp_path, content)
    assert xs_m(read(tmp_path, content, units="m"))[-1] == 80


def test_no_fix_does_not_make_unnamed_degrees_pass_for_metres(tmp_path):
    with pytest.raises(offramp.InputError, match=r"set `mobility\.units` to degrees"):
        read(tmp_path, log([0, "0,0", 220, 330], header="id,time,x,y", step_s=15))


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("time,x,y\n" + "".join(f"{at},{10 * at},0\n" for at in range(6)), {}),
        ("id,time,x,y\n" + "".join(f"{at + 1},{at},{10 * at},0\n" for at in range(6)), {}),
        ("".join(f"{at},{10 * at},0\n" for at in range(6)), {"columns": {"time": 0, "x": 1, "y": 2}}),
        ("time,ms,x,y\n" + "".join(f"{at // 2},{at % 2 * 500},{5 * at},0\n" for at in range(12)), {}),
        ("time,Node,x,y\n" + "".join(f"{at},{4100 + at // 3},{10 * at},0\n" for at in range(6)), {}),
    ],
    ids=["no id", "numbered rows", "no header", "a coarse clock", "base stations"],
)
def test_one_vehicle_needs_no_id(tmp_path, content, keys):
    assert tracks_of(read(tmp_path, content, **keys)) == {"vehicle": [(at, 10 * at, 0) for at in range(6)]}


@pytest.mark.parametrize("spelling", ["Car", "car.", "\uff43\uff41\uff52"])
def test_a_misspelt_id_is_the_same_vehicle_only_where_its_rows_fit_the_track(tmp_path, spelling):
    content = log(range(0, 90, 10))
    assert read(tmp_path, content.replace("car", spelling, 2)).sample_counts.tolist() == [9]
    beside = content.partition("\n")[2].replace("car", spelling)
    assert len(read(tmp_path, f"{content}\n{beside}").ids) == 2


def test_several_vehicles_are_not_taken_for_one(tmp_path):
    rows = "".join(f"{at},{name},{10 * at + 8 * place},0\n" for at in range(9) for place, name in enumerate("ab"))
    assert read(tmp_path, "time,plate,x,y\n" + rows).ids == ["a", "b"]
    with pytest.raises(offramp.InputError, match=r"if `Wagen` names the vehicles, set `mobility\.columns\.id`"):
        read(tmp_path, "time,Wagen,x,y\n" + rows)
    with pytest.raises(offramp.InputError, match="no column for id"):
        read(tmp_path, "time,Wagen,x,y\n" + rows, columns={"id": "Auto"})


@pytest.mark.parametrize(("more", "kind"), [("height", "trace"), ("rtt_ms", "link")])
def test_inspect_takes_one_vehicle_s_log_with_delays_for_a_link_s(tmp_path, more, kind):
    (tmp_path / "log.csv").write_text(f"time,x,y,{more}\n0,0,0,20\n1,10,0,30\n")
    assert Inspection(tmp_path / "log.csv", (), None).facts["kind"] == kind
