"""A city's roads and buildings: reading them, RSUs at junctions, and links that a building hides."""

import gzip
import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import offramp
from maps import LOCATION, ORIGIN_DEGREES, UTM_32, blocks, box, grid_net, poly, shapes, written
from offramp import InputError
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.inputs.maps import MapSource, read_map, source
from offramp.model.jit import as_compiled
from offramp.model.kinds import MEC
from offramp.model.radio import mean_snr_per_w
from offramp.model.walls import is_hidden
from offramp.scenario import load_scenario
from offramp.scenario.junctions import covering_most
from support import FEW_PROCESSES, fcd, listed, run, run_json, saved, subtask, task

EXACT_URBAN = {"model": "3gpp-urban", "fading": "none", "shadowing_db": 0}


def traffic(folder, *centres):
    """A vehicle that drives 20 m to the east, across each of these points."""
    tracks = {f"v{at}": [(time_s, x - 10 + time_s, y) for time_s in range(21)] for at, (x, y) in enumerate(centres)}
    return written(folder, "city.fcd.xml", fcd(tracks))


def city(folder, *centres, **net):
    roads = written(folder, "city.net.xml", grid_net(**net))
    buildings = written(folder, "city.poly.xml", blocks())
    return {"map": {"roads": roads, "buildings": buildings}, "mobility": {"trace": traffic(folder, *centres)}}


def hidden_rate_bps(distance_m, power_w, bandwidth_hz):
    loss_db = 36.85 + 30 * math.log10(distance_m) + 18.9 * math.log10(5.9)
    return bandwidth_hz * math.log2(1 + power_w * 10 ** ((-loss_db + 95 + 30) / 10))


def rates_bps(scenario):
    seen = {}
    offramp.simulate(
        scenario, lambda decision: seen.update({one.kind: one.rate_bps for one in decision.places}) or "local"
    )
    return seen


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_an_upload_and_a_download_through_a_building_have_no_line_of_sight(tmp_path, engine):
    buildings = written(tmp_path, "b.xml", shapes(poly(box(40, -5, 60, 5))))
    work = task("t", "rv-0", subtask("a", 3e5, 6e7, output_bytes=1e5))
    scenario = listed([{"x_m": 100, "y_m": 0}], [0], tasks=[work], radio=EXACT_URBAN, map={"buildings": buildings})
    expected_s = 8 * 3e5 / hidden_rate_bps(100, 0.3, 30e6) + 0.01 + 8 * 1e5 / hidden_rate_bps(100, 1, 30e6)
    assert offramp.simulate(scenario, "mec", engine=engine)["mean_delay_s"] == pytest.approx(expected_s, rel=1e-9)


def test_a_building_hides_only_the_links_that_cross_it_and_only_under_the_urban_model(tmp_path):
    buildings = {"buildings": written(tmp_path, "b.xml", shapes(poly(box(-60, -5, -40, 5))))}
    scenario = listed([{"x_m": 100, "y_m": 0}], [0], [-80], radio=EXACT_URBAN)
    with_building = rates_bps(scenario | {"map": buildings})
    assert with_building["mec"] == rates_bps(scenario)["mec"]
    assert with_building["sv"] == pytest.approx(hidden_rate_bps(80, 0.3, 10e6))

    on_highway = scenario | {"radio": EXACT_URBAN | {"model": "3gpp-highway"}}
    assert rates_bps(on_highway | {"map": buildings})["sv"] == rates_bps(on_highway)["sv"]
    assert "`map.buildings` has no effect" in load_scenario(on_highway | {"map": buildings}).idle_keys()[0]


def test_a_hidden_link_has_the_standards_shadowing_and_no_vehicle_in_its_way():
    constants = World(load_scenario({"radio": {"model": "3gpp-urban"}}), 0).plain_constants
    with as_compiled():
        snrs = [mean_snr_per_w(constants, MEC, 7, server, 300.0, True, 0.0) for server in range(4000)]
    losses_db = -10 * np.log10(np.array(snrs) * constants.noise_w)
    assert losses_db.mean() == pytest.approx(36.85 + 30 * math.log10(300) + 18.9 * math.log10(5.9), abs=0.2)
    assert losses_db.std() == pytest.approx(4, abs=0.15)


def side(start, end, point):
    (x, y), (end_x, end_y), (at_x, at_y) = ([Fraction(value) for value in one] for one in (start, end, point))
    return (end_x - x) * (at_y - y) - (end_y - y) * (at_x - x)


CORNER = st.tuples(st.integers(-300, 300), st.integers(-300, 300))
# Off the corners' lattice, so that few links only touch a wall.
END = st.tuples(st.integers(-400, 400).map(lambda x: x + 0.25), st.integers(-8, 8).map(lambda y: 48 * y + 0.125))


@given(
    st.lists(st.lists(CORNER, min_size=2, max_size=5), min_size=1, max_size=12), st.lists(END, min_size=2, max_size=8)
)
def test_the_grid_finds_the_walls_that_a_look_at_each_finds(tmp_path_factory, outlines, ends):
    buildings = written(tmp_path_factory.getbasetemp(), "b.xml", shapes(*map(poly, outlines)))
    world = World(load_scenario(listed(radio=EXACT_URBAN, map={"buildings": buildings})), 0)
    episode = episode_at(world.draw([0]), 0)
    walls = [(one, outline[at - 1]) for outline in outlines for at, one in enumerate(outline)]
    for here in ends:
        for there in ends:
            products = [
                (side(here, there, a) * side(here, there, b), side(a, b, here) * side(a, b, there)) for a, b in walls
            ]
            found = is_hidden(episode, *here, there[0] - here[0], there[1] - here[1])
            assert any(max(both) < 0 for both in products) <= found <= any(max(both) <= 0 for both in products)


def test_a_link_through_two_corners_is_hidden_and_one_that_ends_on_a_wall_is_not(tmp_path):
    buildings = written(tmp_path, "b.xml", shapes(poly(box(10, 10, 20, 20))))
    episode = episode_at(World(load_scenario(listed(radio=EXACT_URBAN, map={"buildings": buildings})), 0).draw([0]), 0)
    assert is_hidden(episode, 0, 0, 30, 30)
    assert is_hidden(episode, 30, 30, -30, -30)
    assert not is_hidden(episode, 0, 15, 10, 0)
    assert is_hidden(episode, 0, 15, 20, 0)


def test_the_services_make_the_same_choices_as_the_model_among_buildings(tmp_path):
    scenario = city(tmp_path, (200, 200), (300, 200), (200, 330), (400, 390), (100, 200), (400, 100))
    scenario |= {"slots": 3, "radio": {"model": "3gpp-urban"}, "rsus": {"count": 1, "at": "junctions"}}
    scenario |= {"service_vehicles": {"count": 0}, "tasks": {"output_bytes": 1e4}}
    model, protocol = (offramp.simulate(scenario, "mec", 2, engine=engine) for engine in ("model", "protocol"))
    assert protocol["mean_cost"] == pytest.approx(model["mean_cost"], rel=1e-6)
    assert offramp.simulate(scenario, "mec", 2, overrides="map.buildings=none")["mean_cost"] < model["mean_cost"]


def test_rsus_go_to_the_junctions_that_cover_the_most_traffic(tmp_path):
    scenario = city(tmp_path, *[(400, 400)] * 3, *[(0, 200)] * 2, (600, 0), lights=[(0, 0), (0, 1), (3, 0)])

    def sites(**rsus):
        return load_scenario(scenario | {"rsus": {"range_m": 50} | rsus}).rsu_sites_m.tolist()

    assert sites(at="junctions", count=3) == [[400, 400], [0, 200], [600, 0]]
    assert sites(at="Traffic lights", count=2) == [[0, 200], [600, 0]]
    assert sites(at="junctions", count=1, range_m=None) == [[400, 400]]
    assert len(np.unique(sites(at="junctions", count=16), axis=0)) == 16


def test_a_second_rsu_goes_to_the_traffic_that_the_first_leaves_out():
    junctions_m = np.array([[0.0, 0], [10, 0], [500, 0]])
    traffic_m = np.array([[3.0, 0]] * 9 + [[500, 0]])
    assert covering_most(junctions_m, traffic_m, 2, 100).tolist() == [[0, 0], [500, 0]]


def test_rsus_that_follow_the_traffic_stand_outside_the_buildings(tmp_path):
    scenario = city(tmp_path, (100, 0), (100, 200), (10, 100), (190, 100)) | {"rsus": {"count": 1}}
    (open_air,) = load_scenario(scenario, "map.buildings=none").rsu_sites_m
    assert np.abs(open_air - 100).max() < 20
    resolved = load_scenario(scenario)
    assert resolved.rsu_sites_m.tolist()[0] in resolved.trace.points_m(1000).tolist()


def test_the_networks_projection_places_a_trace_sites_and_buildings_that_are_in_degrees(tmp_path):
    # At 45° north, 0.001° is 111.132 m of latitude and 78.847 m of longitude. UTM shrinks both by 0.9996.
    lon, lat = ORIGIN_DEGREES
    rows = "".join(f"a,{time_s},{lon + 0.002},{lat + 0.001 + 0.0001 * time_s}\n" for time_s in range(11))
    in_degrees = poly(box(lon, lat, lon + 0.001, lat + 0.001), 'type="building" geo="1"')
    scenario = {
        "map": {
            "roads": written(tmp_path, "n.xml", grid_net()),
            "buildings": written(tmp_path, "b.xml", shapes(in_degrees)),
        },
        "mobility": {"trace": written(tmp_path, "gps.csv", "id,time,lon,lat\n" + rows)},
        "rsus": [{"id": "mast", "lon": lon + 0.004, "lat": lat + 0.003}],
    }
    resolved = load_scenario(scenario)
    assert resolved.trace.points_m(99)[0] == pytest.approx([157.63, 111.09], abs=0.05)
    assert resolved.rsu_sites_m[0] == pytest.approx([315.25, 333.27], abs=0.05)
    assert resolved.city_map.buildings.corners[2] == pytest.approx([78.81, 111.09], abs=0.05)
    in_metres = load_scenario(scenario | {"mobility": {"trace": traffic(tmp_path, (200, 200))}})
    assert in_metres.rsu_sites_m.tolist() == resolved.rsu_sites_m.tolist()


def test_buildings_with_an_offset_of_their_own_move_to_the_roads(tmp_path):
    location = f'<location netOffset="-499000.00,-4982950.40" projParameter="{UTM_32}"/>'
    buildings = written(tmp_path, "b.xml", shapes(location, poly(box(1010, 10, 1020, 20))))
    found = read_map(MapSource(roads=written(tmp_path, "n.xml", grid_net()), buildings=buildings))
    assert found.buildings.corners[0] == pytest.approx([10, 10], abs=1e-6)


def test_only_buildings_and_roads_for_vehicles_count(tmp_path):
    kinds = ('type="building.yes"', 'type="Building"', "", 'type="water"', 'type="landuse.grass"', 'type="shop"')
    buildings = written(
        tmp_path, "b.xml", shapes('<poi id="a" x="1" y="1"/>', *(poly(box(0, 0, 9, 9), one) for one in kinds))
    )
    path = '<edge id="p" from="0/0" to="far"><lane id="p_0" allow="pedestrian bicycle" shape="0,0 -99,0"/></edge>'
    far = '<junction id="far" type="priority" x="-99" y="0"/>'
    roads = written(tmp_path, "n.xml", grid_net(lights=[(1, 1)]).replace("</net>", f"{path}{far}</net>"))
    facts = read_map(MapSource(roads=roads, buildings=buildings)).facts
    assert [facts[key] for key in ("roads", "junctions", "traffic_lights", "buildings")] == [24, 16, 1, 3]
    assert facts["bounds_m"] == [0, 0, 600, 600]
    assert read_map(MapSource(buildings=buildings, building_types=["building", "Shop"])).facts["buildings"] == 4


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ('\n<?xml version="1.0" encoding="iso-8859-1"?>\n<!-- Straße <b> -->' + text).encode("latin-1"),
    ],
)
def test_a_map_reads_the_same_however_it_is_saved(tmp_path, save):
    keys = city(tmp_path)["map"]
    clean = read_map(MapSource(**keys))
    for name in ("city.net.xml", "city.poly.xml"):
        (tmp_path / name).write_bytes(save((tmp_path / name).read_text()))
    assert read_map(MapSource(**keys)).points_m.tolist() == clean.points_m.tolist()


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("roads", blocks(), "expected the <net>.*it is the <poly> shapes"),
        ("buildings", grid_net(), "expected the <poly> shapes.*it is the <net>"),
        ("roads", '<osm version="0.6"/>', "OpenStreetMap.*netconvert"),
        ("roads", grid_net()[:900], "not whole"),
        ("roads", "<net/>", "no <edge>"),
        ("roads", grid_net().replace(' x="200"', ""), r"line \d+: <junction> has no 'x'"),
        ("roads", grid_net().replace("+proj=utm", "+proj=nonsense"), "not a projection"),
        ("roads", "<net>" + "<a>" * 40, "levels of nesting"),
        ("buildings", shapes(poly(box(0, 0, 9, 9), 'type="water"')), "`water` .1., so set `map.building_types`"),
        ("buildings", shapes('<poly shape="1,5,2,5 3,5,4,5"/>'), "line 2: `1,5,2,5` is not a point"),
        ("buildings", shapes('<poly shape="1,nan 3,4"/>'), "`1,nan` is not a point"),
        ("buildings", shapes(poly(box(9e4, 0, 9.1e4, 9))), "89 km from `map.roads`"),
        ("buildings", '<!DOCTYPE additional [<!ENTITY a "b">]>' + blocks(), "entities"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_map_is_refused_with_its_cause(tmp_path, key, text, cause):
    keys = {"roads": written(tmp_path, "n.xml", grid_net()), key: written(tmp_path, "bad.xml", text)}
    with pytest.raises(InputError, match=cause):
        read_map(MapSource(**keys))


def test_a_map_of_too_many_points_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_POINTS", 35)
    with pytest.raises(InputError, match="over the limit of 35 points"):
        read_map(MapSource(buildings=written(tmp_path, "b.xml", blocks())))


@given(st.integers(0, len(grid_net(2)) - 1), st.integers(0, 30), st.text('<>/"=, -.e19&x', max_size=4))
def test_a_damaged_network_is_read_or_refused(tmp_path_factory, at, removed, inserted):
    text = grid_net(2)
    path = written(tmp_path_factory.getbasetemp(), "n.xml", text[:at] + inserted + text[at + removed :])
    try:
        assert np.isfinite(read_map(MapSource(roads=path)).facts["bounds_m"]).all()
    except InputError as error:
        assert "n.xml" in str(error)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["rsus.at=traffic-lights"], "the map has 0 traffic-lights; it has 16 for `at: junctions`"),
        (["rsus.at=junctions", "rsus.count=17"], "the map has 16 junctions"),
        (["rsus.at=junctions", "map.roads=none"], "needs `map.roads`"),
        (["map.roads=none", "map.buildings=none"], "needs `roads`, `buildings` or both"),
        (["mobility=none"], "drawn ones keep to a straight road"),
        (["mobility.origin=[9, 45]"], "the map has a projection"),
    ],
)
def test_senseless_keys_are_refused(tmp_path, overrides, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(city(tmp_path, (200, 200)), overrides)


def test_traffic_that_is_not_known_to_be_on_the_map_is_refused(tmp_path):
    with pytest.raises(InputError, match="the map is 89 km from the vehicles"):
        load_scenario(city(tmp_path, (9e4, 0)))
    rows = "".join(f"a,{time_s},9,{45 + 0.0001 * time_s}\n" for time_s in range(11))
    scenario = city(tmp_path, location=LOCATION.replace(UTM_32, "!"))
    scenario["mobility"] = {"trace": written(tmp_path, "gps.csv", "id,time,lon,lat\n" + rows)}
    with pytest.raises(InputError, match="the map has no projection"):
        load_scenario(scenario)
    assert load_scenario(scenario, "mobility.origin=[9, 45]").trace.points_m(99)[0] == pytest.approx([0, 0])


def test_inspect_says_what_a_map_has_and_draws_what_the_rsus_cover(tmp_path):
    scenario = city(tmp_path, (100, 0), (100, 0), (200, 100), (600, 600))
    assert "16 junctions" in run("inspect", scenario["map"]["roads"]).stdout
    assert run_json("inspect", scenario["map"]["buildings"], "--plot", tmp_path / "map.svg")["buildings"] == 9

    scenario["rsus"] = [{"id": "mast", "x_m": 0, "y_m": 0, "range_m": 300}]
    facts = run_json("inspect", saved(scenario, tmp_path), "--plot", tmp_path / "coverage.png")
    assert facts["coverage"] == {"in_range": 0.75, "in_sight": 0.5}
    colours = {colour for _, colour in Image.open(tmp_path / "coverage.png").convert("RGB").getcolors(10**6)}
    assert {(0x00, 0x9E, 0x73), (0xE6, 0x9F, 0x00), (0xB2, 0x18, 0x2B), (0xD9, 0xD2, 0xC5)} <= colours


def test_a_live_run_has_the_buildings_and_keeps_a_copy_of_the_map(tmp_path):
    written(tmp_path, "b.xml", shapes(poly(box(40, -5, 60, 5))))
    work = task("t", "rv-0", subtask("a", 3e6, 6e7))
    scenario = listed([{"x_m": 100, "y_m": 0}], [0], tasks=[work], radio=EXACT_URBAN, slots=1)
    (tmp_path / "mine.json").write_text(json.dumps(scenario | {"map": {"buildings": "b.xml"}}))
    live = run_json("up", tmp_path / "mine.json", "--policy=mec", "--out", tmp_path / "run", *FEW_PROCESSES)
    assert live["mean_energy_j"] == pytest.approx(0.3 * 8 * 3e6 / hidden_rate_bps(100, 0.3, 30e6), rel=1e-3)
    (tmp_path / "b.xml").unlink()
    again = run_json("simulate", tmp_path / "run/scenario.yaml", "--policy=mec")
    assert again["mean_energy_j"] == pytest.approx(live["mean_energy_j"], rel=1e-3)
