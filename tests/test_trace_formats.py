"""Tables and ns-2 movements, as programs write them and people save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.inputs.traces import TraceSource, read_trace

ROWS = ["0,a,1000.5,0", "0,b,20,3.5", "1.5,a,1030.25,0", "1.5,b,50,3.5"]
CLEAN = "\n".join(["time,id,x,y", *ROWS])
TRACKS = {"a": [(0, 1000.5, 0), (1.5, 1030.25, 0)], "b": [(0, 20, 3.5), (1.5, 50, 3.5)]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(folder, content, name="trace", **keys):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trace(TraceSource(trace=folder / name, **keys))


def tracks_of(trace):
    rows = [tuple(round(value, 6) for value in row[:3]) for row in trace.samples.tolist()]
    ends = zip(trace.ids, trace.first_samples, trace.sample_counts, strict=True)
    return {name: rows[first : first + count] for name, first, count in ends}


SAME = {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1000,5", "1.000,5").replace("1030,25", "1\u00a0030,25"),
    "quoted thousands": CLEAN.replace("1000.5", '"1,000.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "headers": CLEAN.replace("time,id,x,y", ' Time (s) , "Vehicle ID",X [m],Y_m'),
    "title": "My drive, day 2\n\nsep=,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "unsorted and repeated": "\n".join(["time,id,x,y", *ROWS[::-1], "time,id,x,y", ROWS[0]]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "comments": "# " + CLEAN + "\n# the end, at last, of it, all, now",
    "milliseconds": CLEAN.replace("time", "time_ms").replace("1.5,", "1500,"),
    "dates": CLEAN.replace("\n0,", "\n2026-03-01T10:00:00Z,").replace("\n1.5,", "\n2026-03-01 10:00:01.5,"),
    "no-break spaces": CLEAN.replace("time,id", "time,vehicle\u00a0id").replace("0,a,", "0,\u200ba\u00a0,", 1),
    "a row of units": CLEAN.replace("x,y\n", "x,y\n[ms],,m,m\n").replace("1.5,", "1500,"),
    "totals": CLEAN + "\nTotal,,2100.75,7\n",
    "a fence": f"```csv\n{CLEAN}\n```\n",
    "wide digits": CLEAN.replace("1000.5", "\uff11\uff10\uff10\uff10\uff0e\uff15"),
    "sumo with a walker first": "timestep_time;person_id;person_x;person_y;person_lane;person_edge\n0;a;1;1;;e\n"
    + "\n".join(f"{row.replace(',', ';')};e_0;" for row in ROWS),
    "mesoscopic sumo": "timestep_time;vehicle_id;vehicle_x;vehicle_y;vehicle_lane;vehicle_edge\n"
    + "\n".join(f"{row.replace(',', ';')};;e" for row in ROWS),
    "sumo": "timestep_time;person_id;vehicle_x;vehicle_id;vehicle_y\n0;;1000.5;a;0\n0;;20;b;3.5\n1;p;;;\n"
    "1.5;;1030.25;a;0\n1.5;;50;b;3.5\n2;;;;",
}


@pytest.mark.parametrize("name", SAME)
def test_a_table_as_people_save_it_means_the_same(tmp_path, name):
    assert list(tracks_of(read(tmp_path, SAME[name])).items()) == list(TRACKS.items())


@pytest.mark.parametrize(
    "content",
    [above + "\n".join(ROWS) for above in ("", "A title\n", "time,id,x,y\n", "0,1,2,3\n")]
    + ["\n".join(ROWS).replace("1000.5", "1 000.5")],
)
def test_columns_may_be_given_by_position_with_or_without_a_header(tmp_path, content):
    assert tracks_of(read(tmp_path, content, columns={"time": 0, "id": 1, "x": 2, "y": 3})) == TRACKS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("graph.stg", "2\n0 0 0\n1 4 1 0", "STG is not read"),
        ("trace", "\n".join(ROWS), "its format is not read.*by position from 0"),
        ("drive.gpx", "<gpx><trk/></gpx>", "is not read.*found <gpx>"),
        ("trace", '{"type": "FeatureCollection"}', "GeoJSON is not read"),
    ],
)
def test_a_format_that_is_not_read_is_called_that(tmp_path, name, content, cause):
    with pytest.raises(offramp.InputError, match=cause):
        read(tmp_path, content, name)


def test_what_is_passed_over_is_counted(tmp_path):
    assumed = " ".join(read(tmp_path, "A title\n" + CLEAN + "\n\n3,,,\n" + ROWS[0]).facts["assumed"])
    assert all(text in assumed for text in ("header, 1.", "empty rows, 1.", "time steps, 1.", "count once: 1."))


@pytest.mark.parametrize(
    ("content", "cause", "keys"),
    [
        ("t;id;x;y\n0;a;1,500;0\n1;a;2,500;0", "`mobility.decimal`", {"decimal": "comma"}),
        ("t,time,id,x,y\n0,9,a,1.5,0\n1,9,a,2.5,0", "`mobility.columns.time`", {"columns": {"time": "T"}}),
        ("t,id,east,y\n0,a,1.5,0\n1,a,2.5,0", "no column for x", {"columns": {"x": "East"}}),
        ("frame,id,x,y\n0,a,1.5,0\n10,a,2.5,0", "`mobility.time_unit_s`", {"time_unit_s": 0.1}),
        ("t,id,x,y\n1700000000000,a,1.5,0\n1700000001000,a,2.5,0", "`mobility.time_unit_s`", {"time_unit_s": 0.001}),
        ("t,id,x (yd),y\n0,a,1.5,0\n1,a,2.5,0", "`mobility.units`", {"units": "m"}),
    ],
)
def test_an_ambiguous_table_names_the_key_that_settles_it(tmp_path, content, cause, keys):
    with pytest.raises(offramp.InputError, match=cause):
        read(tmp_path, content)
    assert tracks_of(read(tmp_path, content, **keys)) == {"a": [(0, 1.5, 0), (1, 2.5, 0)]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "\n3,a,,0", "line 6: `x` must be a finite number"),
        (CLEAN + "\n3,a,nan,0", "line 6: `x` must be a finite number"),
        (CLEAN + "\n#VALUE!,a,5,0", "line 6: `time` must be"),
        (CLEAN + "\n3,,5,0", "line 6: a vehicle's id is empty"),
        (CLEAN + "\n3,a,10,5,0", "line 6: 5 cells, where the header has 4"),
        (CLEAN + '\n3,"a,5,0\n4,a,6,0', "a quote is not closed"),
        (CLEAN + "\n0,a,7,0", r"vehicle `a` is in two places at 0 s \(line 2 and line 6\)"),
        (GERMAN + "\n3;a;1.5;0", "with a decimal point, line 2.*with a decimal comma, line 6"),
        ("t,id,x,y\n0,a,8.5,47.3\n1,a,8.5001,47.3", "set `mobility.units` to degrees or m"),
        (b"PK\x03\x04", "zip or Excel"),
        ("x" * 200_000, "a line is over the limit"),
    ],
    ids=lambda value: repr(value)[-24:],
)
def test_no_row_is_dropped_silently(tmp_path, content, cause):
    with pytest.raises(offramp.InputError, match=cause):
        read(tmp_path, content)


def test_ngsim_is_in_feet_and_tenths_of_a_second_with_or_without_a_header(tmp_path):
    rows = [f"7 {frame} 2 {1113433135300 + 100 * frame} 10 {5 * frame}" + " 0" * 12 for frame in (1, 2)]
    header = "Vehicle_ID,Frame_ID,Total_Frames,Global_Time,Local_X,Local_Y" + ",other" * 12
    table = "\n".join([header, *rows]).replace(" ", ",")
    expected = {"7": [(0, 3.048, 1.524), (0.1, 3.048, 3.048)]}
    assert tracks_of(read(tmp_path, "\n".join(rows))) == tracks_of(read(tmp_path, table)) == expected

    no_frames = "Vehicle_ID,Global_Time,Local_X,Local_Y\n7,1113433135400,10,5\n7,1113433135500,10,10"
    assert tracks_of(read(tmp_path, no_frames)) == expected

    mixed = table + "\n7,1,1,1113439000100,99,99" + ",0" * 12
    with pytest.raises(offramp.InputError, match=r"1113433135300 \(2 rows\).*`mobility.recording`"):
        read(tmp_path, mixed)
    assert tracks_of(read(tmp_path, mixed, recording="1113433135300")) == expected


def test_highd_takes_its_frame_rate_from_the_recordings_other_file(tmp_path):
    table = "frame,id,x,y,xVelocity,yVelocity\n1,1,5,9,30,0\n51,1,65,9,20,0"
    assert read(tmp_path, table, "01_tracks.csv").facts["duration_s"] == 2
    (tmp_path / "01_recordingMeta.csv").write_text("id,frameRate\n1,10")
    assert read(tmp_path, table, "01_tracks.csv").facts["duration_s"] == 5


def movements(*orders, start=(0, 0)):
    lines = [
        f"$node_(0) set X_ {start[0]}",
        f"$node_(0) set Y_ {start[1]}",
        "$node_(0) set Z_ 0",
        "$god_ set-dist 0 1 2",
    ]
    return "\n".join(["# a comment", *lines, *(f'$ns_ at {time_s} "$node_(0) {order}"' for time_s, order in orders)])


def test_by_ns2s_meaning_a_node_sets_off_stops_on_arrival_and_turns_when_told(tmp_path):
    trace = read(tmp_path, movements((20, "setdest 100 400 10"), (0, "setdest 100 0 10"), (25, "setdest 0 50 20")))
    assert tracks_of(trace) == {"0": [(0, 0, 0), (10, 100, 0), (20, 100, 0), (25, 100, 50), (30, 0, 50)]}
    assert trace.facts["setdest"] == "destination"
    assert trace.facts["samples"] == 3
    assert trace.facts["end_s"] == 25


def test_a_node_stands_where_it_is_set_from_time_0(tmp_path):
    trace = read(tmp_path, movements((30, "setdest 100 0 10")), start_s=0)
    assert tracks_of(trace) == {"0": [(0, 0, 0), (30, 0, 0), (40, 100, 0)]}


def test_by_trace_exporters_meaning_a_node_is_there_at_that_time(tmp_path):
    content = movements((0, "setdest 0 0 0"), (1, "setdest 10 0 10"), (2, "setdest 30 0 20"))
    assert tracks_of(read(tmp_path, content)) == {"0": [(0, 0, 0), (1, 10, 0), (2, 30, 0)]}
    assert tracks_of(read(tmp_path, content, setdest="destination"))["0"][-1] == (3, 30, 0)
    paused_first = movements((0, "setdest 0 0 0"), (5, "setdest 100 0 2"))
    assert read(tmp_path, paused_first).facts["setdest"] == "destination"


def test_a_timed_set_is_a_jump_and_an_unknown_line_is_an_error(tmp_path):
    trace = read(
        tmp_path, movements((0, "setdest 10 0 10"), (5, "set X_ 70"), (5, "set Y_ 80"), (6, "setdest 70 90 10"))
    )
    assert tracks_of(trace)["0"][-2:] == [(6, 70, 80), (7, 70, 90)]
    with pytest.raises(offramp.InputError, match="line 6: expected"):
        read(tmp_path, movements((0, "setdest 10,5 0 10")))


cells = st.sampled_from(["0", "1", "2,5", "1.000", "a", "", '"', "nan", "1e999", "10:00:00", "#", "x", "-3"])
orders = st.tuples(
    st.integers(0, 5), st.sampled_from(["setdest 0 0 0", "setdest 9 9 3", "setdest 0 0 1e9", "set X_ 4"])
)


@given(
    st.one_of(
        st.lists(st.lists(cells, max_size=5).map(";".join), max_size=5).map(
            lambda rows: "\n".join(["t;id;x;y", *rows])
        ),
        st.lists(orders, max_size=5).map(lambda some: movements(*some)),
    )
)
def test_any_file_is_read_in_order_or_refused(tmp_path_factory, content):
    try:
        trace = read(tmp_path_factory.getbasetemp(), content)
    except offramp.InputError:
        return
    for first, count in zip(trace.first_samples, trace.sample_counts, strict=True):
        times_s = trace.samples["t_s"][first : first + count].tolist()
        assert times_s == sorted(set(times_s))
