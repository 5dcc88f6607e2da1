"""Where placed RSUs stand, and which of them are a step apart."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.scenario import load_scenario
from offramp.scenario.neighbours import steps_between
from support import ROOT, fcd, subtask, task

# Along their main axis these alternate between two streets that lie 900 m apart.
SITES = {"a": (0, 0), "b": (100, 900), "c": (320, 0), "d": (700, 900), "e": (1400, 0), "f": (2000, 900), "g": (2400, 0)}
CITY = ROOT / "examples/grid-city.fcd.xml.gz"


def steps_of(points):
    steps = steps_between(np.array(points, float))
    rows = np.arange(len(points))
    return steps if len(steps) else np.abs(rows[:, None] - rows)


@given(st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=3, max_size=14, unique=True))
def test_steps_are_those_between_rsus_with_no_third_in_their_circle(cells):
    points = 100 * np.array(cells)
    graph = nx.Graph()
    for one, other in itertools.combinations(range(len(points)), 2):
        is_inside = ((points - points[one]) * (points - points[other])).sum(axis=1) <= 0
        if is_inside.sum() == 2:
            graph.add_edge(one, other)
    expected = nx.floyd_warshall_numpy(graph, range(len(points)))
    assert (steps_of(points + np.array([5e5, 5e6])) == expected).all()


def test_a_straight_road_is_a_line_and_rsus_on_one_mast_are_a_step_apart():
    assert steps_of([(100 * at, 37 * at) for at in range(2000)])[0].tolist() == list(range(2000))
    assert steps_of([(0, 0), (500, 0), (0, 0), (900, 0)])[0].tolist() == [0, 1, 1, 2]
    assert steps_of([(0, 0)] * 3)[0].tolist() == [0, 1, 1]


@pytest.fixture
def city(tmp_path):
    (tmp_path / "sites.csv").write_text("id,x_m,y_m\n" + "".join(f"{at},{x},{y}\n" for at, (x, y) in SITES.items()))
    return {
        "rsus": str(tmp_path / "sites.csv"),
        "backhaul": {"reach": 1},
        "handover_s": 1.0,
        "request_vehicles": [{"id": "rv-0", "x_m": 0, "y_m": 10}],
        "service_vehicles": [],
        "tasks": [task("t", "rv-0", subtask(place="c"), release_s=0.5)],
    }


def open_rsus(scenario, engine):
    seen = []
    offramp.simulate(scenario, lambda decision: seen.extend(decision.places) or "local", engine=engine)
    return {place.server for place in seen if place.kind == "mec"}


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_a_site_list_has_geographic_neighbours_also_in_its_run_folder_and_a_users_list_its_order(
    city, tmp_path, engine
):
    assert open_rsus(city, engine) == {"a", "b", "c"}
    result = offramp.simulate(city, "scripted", engine=engine, out=tmp_path / "run")
    assert result["mean_delay_s"] == pytest.approx(2, abs=0.1)  # One step there, and one back.
    assert open_rsus(tmp_path / "run/scenario.yaml", engine) == {"a", "b", "c"}

    city["rsus"] = [{"id": name, "x_m": x_m, "y_m": y_m} for name, (x_m, y_m) in SITES.items()]
    assert open_rsus(city, engine) == {"a", "b"}
    city["backhaul"]["neighbours"] = "geographic"
    assert open_rsus(city, engine) == {"a", "b", "c"}


def placed(scenario, **overrides):
    return World(load_scenario(scenario, overrides), 0).draw([0])


def test_each_placed_rsu_is_a_step_from_its_nearest():
    drawn = placed({"mobility": {"trace": CITY}, "rsus": {"count": 9}})
    sites = drawn.rsus[0]["x_m"] + 1j * drawn.rsus[0]["y_m"]
    nearest = np.abs(sites[:, None] - sites).argsort(axis=1)[:, 1]
    assert drawn.steps[range(9), nearest].tolist() == [1] * 9


def test_placed_rsus_stay_where_they_are_whatever_part_of_the_trace_is_played(tmp_path):
    (tmp_path / "drive.xml").write_text(fcd({"car": [(at, 20 * at, at % 50) for at in range(400)]}))
    scenario = {"mobility": {"trace": tmp_path / "drive.xml"}}
    whole = placed(scenario).rsus[0][["x_m", "y_m"]].tolist()
    for overrides in ({"slots": 2}, {"mobility.start_s": 300}, {"mobility.start_s": 100, "slots": 5}):
        assert placed(scenario, **overrides).rsus[0][["x_m", "y_m"]].tolist() == whole


@pytest.mark.parametrize(
    ("trace", "sites", "cause"),
    [
        ("time,id,lon,lat\n0,a,11.57,48.13\n9,a,11.571,48.13", "691000,5334000", "km from the traffic"),
        ("time,id,lon,lat\n0,a,11.57,48.13\n9,a,11.571,48.13", "11.572,48.131", "look like degrees"),
        ("time,id,x,y\n0,a,691000,5334000\n9,a,691090,5334000", "100,10", "km from the traffic"),
        (None, "691000,5334000", "km from the road"),
    ],
)
def test_sites_in_other_coordinates_than_the_traffic_are_refused(tmp_path, trace, sites, cause):
    (tmp_path / "sites.csv").write_text(f"x,y\n{sites}\n")
    (tmp_path / "trace.csv").write_text(trace or "")
    scenario = {"rsus": tmp_path / "sites.csv", "mobility": trace and {"trace": tmp_path / "trace.csv"}}
    with pytest.raises(offramp.InputError, match=cause):
        load_scenario(scenario)
    if trace:
        assert load_scenario(scenario, "mobility.check_sites=false").rsu_ids == ["rsu-0"]
