"""RSUs by longitude and latitude, and from a site list."""

import numpy as np
import pytest

import offramp
from offramp.episodes import World
from offramp.scenario import load_scenario
from offramp_testbed.analysis.inspection import Inspection
from offramp_testbed.figures.places import draw_tracks

# At 60° north, a thousandth of a degree is 55.8 m eastward and 111.4 m northward.
TRACE = "time,id,lon,lat\n0,7,10,60\n10,7,10.003,60\n"
SITES = "SITE_ID,LATITUDE,LONGITUDE,NAME\nb,60,10.002,Square\nc,60.001,10.005,Park\na,60,10.001,Station\n"
PLACES_M = np.array([(55.8, 0), (111.6, 0), (279, 111.4)])


def load(folder, sites=SITES, rsus="sites.csv", trace=TRACE, overrides=()):
    (folder / "trace.csv").write_text(trace)
    (folder / "sites.csv").write_text(sites)
    (folder / "city.yaml").write_text(f"mobility: {{trace: trace.csv, service_ids: []}}\nrsus: {rsus}")
    return load_scenario(folder / "city.yaml", overrides)


def places_m(resolved):
    rsus = World(resolved, 0).draw([0]).rsus[0]
    return np.column_stack([rsus["x_m"], rsus["y_m"]])


@pytest.mark.parametrize(
    "sites",
    [
        SITES,
        "Masts\n\n" + SITES.replace(",", ";").replace(".", ",") + "a;60;10,0010;Station",
        "id,x (km),y (km)\nc,0.279,0.1114\na,0.0558,0\nb,0.1116,0",
    ],
)
def test_sites_stand_on_the_traces_map_in_order_along_it_and_are_stored_whole(tmp_path, sites):
    resolved = load(tmp_path, sites)
    (tmp_path / "sites.csv").unlink()
    for one in (resolved, load_scenario(resolved.keys())):
        assert one.rsu_ids == ["a", "b", "c"]
        assert places_m(one) == pytest.approx(PLACES_M, abs=0.1)


def test_listed_rsus_may_mix_degrees_and_metres_and_a_trace_in_metres_needs_an_origin(tmp_path):
    rsus = "[{id: a, lon: 10.001, lat: 60}, {id: b, x_m: 5}]"
    in_metres = "t,id,x,y\n0,7,0,0\n10,7,99,0"
    expected = pytest.approx(np.array([(55.8, 0), (5, -10)]), abs=0.1)
    assert places_m(load(tmp_path, rsus=rsus)) == expected
    assert places_m(load(tmp_path, rsus=rsus, trace=in_metres, overrides="mobility.origin=[10, 60]")) == expected
    with pytest.raises(offramp.InputError, match=r"`mobility.origin`"):
        load(tmp_path, rsus=rsus, trace=in_metres)


@pytest.mark.parametrize("cpu", ["cpu (GHz)", "cpu \uff08GHz\uff09", "cpu\n,,,\uff08GHz\uff09"])
def test_a_site_may_have_its_own_cpu_and_a_vehicles_number(tmp_path, cpu):
    resolved = load(tmp_path, f"id,lon,lat,{cpu}\n7,10,60,2\n8,10.001,60,")
    assert [(rsu.id, rsu.cpu_hz) for rsu in resolved.scenario.rsus] == [("rsu-7", 2e9), ("rsu-8", 6e9)]


@pytest.mark.parametrize(
    ("sites", "cause"),
    [
        (SITES.replace("LATITUDE,LONGITUDE", "lon,lat"), "km from the traffic; are lon and lat swapped"),
        (SITES.replace("60.001", "144"), "sites.csv: line 3: `lat` must be less than or equal to 90"),
        (SITES.replace("60.001", ""), "line 3: `LATITUDE` must be a finite number"),
        (SITES.replace("\nc", "\na"), "2 RSUs or vehicles have the id `a`"),
        ("id,place\na,here", "must have `lon` and `lat`"),
        ("id,lon,lat\n", "lists no site"),
    ],
)
def test_a_wrong_site_list_names_the_cause(tmp_path, sites, cause):
    with pytest.raises(offramp.InputError, match=cause):
        load(tmp_path, sites)


def test_inspect_places_and_draws_a_site_list_alone_or_on_a_trace(tmp_path):
    load(tmp_path)
    for file, overrides, first_m in (("sites.csv", [], 0), ("trace.csv", [f"rsus={tmp_path}/sites.csv"], 55.8)):
        found = Inspection(tmp_path / file, overrides, None)
        assert found.facts["sites"][0] == pytest.approx({"id": "a", "x_m": first_m, "y_m": 0}, abs=0.1)
        draw_tracks(found.trace, found.scenario, file, tmp_path / "map.svg", None)
        assert ("3 sites" if file == "sites.csv" else "1 vehicles") in (tmp_path / "map.svg").read_text()
