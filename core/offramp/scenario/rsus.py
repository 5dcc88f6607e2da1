"""Where the RSUs stand: spread along the road or the traffic, at junctions, listed, or from a site list."""

import functools
import itertools
from collections import Counter
from pathlib import Path

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import UNITS_M, WIDEST_GAP_M, Floats, Projection, gap_m, main_axis
from offramp.inputs.maps import CityMap
from offramp.inputs.numbers import read_either_way
from offramp.inputs.opening import errors_in, format_of
from offramp.inputs.tables import POSITION_NAMES, Table, find_header, possible_tables
from offramp.inputs.trace import Trace
from offramp.model.episode import IN_LISTED_ORDER, Steps
from offramp.scenario.junctions import USUAL_REACH_M, covering_most
from offramp.scenario.neighbours import steps_between
from offramp.scenario.schema import MAX_RSUS, DrawnRequestVehicles, DrawnRsus, ListedRsu, Scenario, member_ids
from offramp.scenario.values import mean_of
from offramp.settings import validate

_XS = POSITION_NAMES["x"]
_YS = POSITION_NAMES["y"]
_POSITIONS = ({"lon": _XS[-1], "lat": _YS[-1]}, {"x_m": _XS[0], "y_m": _YS[0]})
_OPTIONAL = {
    "id": ("siteid rsuid stationid", "id", "cellid bsid", "site rsu station name sitename"),
    "cpu_hz": ("cpuhz cpu",),
    "bandwidth_hz": ("bandwidthhz bandwidth",),
}
_FACTORS = {"x_m": UNITS_M, "y_m": UNITS_M, "lon": {"degrees": 1.0}, "lat": {"degrees": 1.0}}
_HERTZ = {"hz": 1.0, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}
_ROWS_TO_TELL = 100_000


def with_sites_listed(scenario: Scenario, trace: Trace | None) -> Scenario:
    """Return the scenario with a file's sites as listed RSUs, in order along their main axis."""
    if not isinstance(scenario.rsus, Path):
        return scenario
    with errors_in(scenario.rsus):
        rsus = _read_sites(scenario.rsus, scenario.mobility.decimal if scenario.mobility else None)
    origin = rsus[0].degrees
    sites_m = _positions_m(rsus, Projection.around(origin) if origin else None)
    # Sites and vehicles are often both numbered from 1.
    prefix = "rsu-" if trace and {rsu.id for rsu in rsus}.intersection(trace.ids) else ""
    order = np.argsort(sites_m @ main_axis(sites_m), kind="stable")
    listed = [rsus[at].model_copy(update={"id": prefix + rsus[at].id}) for at in order]
    backhaul = scenario.backhaul.model_copy(update={"neighbours": scenario.backhaul.neighbours or "geographic"})
    return scenario.model_copy(update={"rsus": listed, "backhaul": backhaul})


def rsu_ids(scenario: Scenario) -> list[str]:
    return member_ids(scenario.rsus, "rsu")


def rsu_positions_m(scenario: Scenario, trace: Trace | None, city_map: CityMap | None = None) -> Floats:
    """Return a row of x and y for each RSU."""
    rsus = scenario.rsus
    assert not isinstance(rsus, Path)
    if isinstance(rsus, DrawnRsus):
        return _placed_m(scenario, rsus, trace, city_map)
    if not any(rsu.degrees for rsu in rsus):
        return _positions_m(rsus, None)
    projection = _projection_of(trace, city_map)
    if not projection:
        raise InputError(
            "RSUs by `lon` and `lat` need a `mobility.trace` in degrees, or one in metres with `mobility.origin`, "
            "the [longitude, latitude] of its x = y = 0, or with `map.roads` that have a projection"
        )
    return _positions_m(rsus, projection)


def ranges_m(scenario: Scenario) -> list[float | None]:
    """Return each RSU's range, or None if it covers all. One that is drawn anew in each episode has its mean."""
    rsus = scenario.rsus
    assert not isinstance(rsus, Path)
    if isinstance(rsus, list):
        return [rsu.range_m for rsu in rsus]
    return [None if rsus.range_m is None else mean_of(rsus.range_m)] * rsus.count


def _projection_of(trace: Trace | None, city_map: CityMap | None) -> Projection | None:
    if city_map and city_map.projection:
        return city_map.projection
    return Projection.around(trace.origin_degrees) if trace and trace.origin_degrees else None


def _placed_m(scenario: Scenario, rsus: DrawnRsus, trace: Trace | None, city_map: CityMap | None) -> Floats:
    """Return the sites of RSUs that are only counted."""
    if rsus.at != "traffic":
        junctions_m = junctions_for(rsus, city_map)
        assert city_map and city_map.roads
        traffic_m = traffic_of(scenario, trace)
        if traffic_m is None:  # A map is inspected by itself.
            traffic_m = city_map.roads.points_m()
        range_m = ranges_m(scenario)[0]
        return covering_most(junctions_m, traffic_m, rsus.count, USUAL_REACH_M if range_m is None else range_m)
    if not trace:
        spacing_m = scenario.road.length_m / rsus.count
        return np.array([((k + 0.5) * spacing_m, -rsus.aside_m) for k in range(rsus.count)])
    if not (city_map and city_map.buildings):
        return trace.rsu_sites_m(rsus.count, rsus.aside_m)
    # The middle of some traffic may be inside a building, but where a vehicle has been is not.
    traffic_m = trace.traffic_m()
    middles_m = trace.rsu_sites_m(rsus.count, 0.0)
    nearest = [np.hypot(*(traffic_m - middle_m).T).argmin() for middle_m in middles_m]
    return traffic_m[nearest]


def junctions_for(rsus: DrawnRsus, city_map: CityMap | None) -> Floats:
    """Return the junctions that `rsus.at` allows. Raise InputError if they are too few."""
    if not (city_map and city_map.roads):
        raise InputError(f"`rsus.at: {rsus.at}` needs `map.roads`, a SUMO network")
    roads = city_map.roads
    junctions_m = roads.junctions_m[roads.has_lights] if rsus.at == "traffic-lights" else roads.junctions_m
    if len(junctions_m) < rsus.count:
        remedy = f"; it has {len(roads.junctions_m):,} for `at: junctions`" if rsus.at == "traffic-lights" else ""
        raise InputError(f"`rsus.count` is {rsus.count:,}, and the map has {len(junctions_m):,} {rsus.at}{remedy}")
    return junctions_m


def traffic_of(scenario: Scenario, trace: Trace | None) -> Floats | None:
    """Return positions of a trace's vehicles, or of the listed RVs. Drawn ones have none yet."""
    if trace:
        return trace.traffic_m()
    rvs = scenario.request_vehicles
    return np.array([(rv.x_m, rv.y_m) for rv in rvs]) if isinstance(rvs, list) else None


def rsu_steps(scenario: Scenario, sites_m: Floats) -> Steps:
    """Return the steps between the RSUs. Those that offramp spreads along a road are neighbours in their order."""
    rsus = scenario.rsus
    are_placed_by_traffic = isinstance(rsus, DrawnRsus) and (scenario.mobility is not None or rsus.at != "traffic")
    neighbours = scenario.backhaul.neighbours or ("geographic" if are_placed_by_traffic else "listed")
    return steps_between(sites_m) if neighbours == "geographic" and len(sites_m) > 2 else IN_LISTED_ORDER


def check_near_traffic(
    scenario: Scenario, trace: Trace | None, city_map: CityMap | None, *, is_site_list: bool
) -> None:
    """Refuse listed RSUs that are in other coordinates than the trace, and a site list that is far from the road."""
    if not isinstance(scenario.rsus, list):
        return
    sites_m = rsu_positions_m(scenario, trace, city_map)
    if trace and scenario.mobility and scenario.mobility.check_sites:
        _check_near_trace(scenario.rsus, trace, _projection_of(trace, city_map), sites_m)
    elif not trace and is_site_list and isinstance(scenario.request_vehicles, DrawnRequestVehicles):
        distance_m = gap_m(sites_m, road_corners_m(scenario))
        if distance_m > WIDEST_GAP_M:
            raise InputError(f"the RSUs are {distance_m / 1000:,.0f} km from the road, which runs along x from 0")


def road_corners_m(scenario: Scenario) -> Floats:
    road = scenario.road
    return np.array([(0.0, min(road.lanes_y_m)), (road.length_m, max(road.lanes_y_m))])


def _check_near_trace(rsus: list[ListedRsu], trace: Trace, projection: Projection | None, sites_m: Floats) -> None:
    traffic_m = trace.points_m(len(trace.samples))
    has_degrees = any(rsu.degrees for rsu in rsus)
    unchecked = "`mobility.check_sites: false` takes them as they are"
    if projection and not has_degrees:
        for degrees in (sites_m, sites_m[:, ::-1]):
            if gap_m(projection.to_m(degrees), traffic_m) < WIDEST_GAP_M:
                raise InputError(f"the RSUs' x and y look like degrees; call them `lon` and `lat`, or {unchecked}")
    distance_m = gap_m(sites_m, traffic_m)
    if distance_m <= WIDEST_GAP_M:
        return
    if has_degrees:
        cause = "are lon and lat swapped?"
    elif trace.origin_degrees:
        cause = "their x and y count from `mobility.origin`, so give `lon` and `lat`."
    else:
        cause = "are their x and y in the trace's coordinates, and in metres?"
    raise InputError(f"the RSUs are {distance_m / 1000:,.0f} km from the traffic; {cause} {unchecked}")


def _positions_m(rsus: list[ListedRsu], projection: Projection | None) -> Floats:
    """Return listed RSUs' x and y, with those that are in degrees projected."""
    points = np.array([rsu.degrees or (rsu.x_m, rsu.y_m) for rsu in rsus], float)
    if projection:
        in_degrees = np.array([rsu.degrees is not None for rsu in rsus])
        points[in_degrees] = projection.to_m(points[in_degrees])
    return points


def _read_sites(path: Path, decimal: str | None) -> list[ListedRsu]:
    """Return the RSUs of a site list, in metres or degrees, and hertz."""
    kind = format_of(path)
    if kind != "csv":
        raise InputError(f"it is {kind.upper()}, and a site list is a table")
    table, columns = _find_columns(path)
    position = [column for key, column in columns.items() if key in _FACTORS]
    read = functools.partial(table.records, columns, position, MAX_RSUS, "RSUs; keep those near the traffic")
    sites = read_either_way(read, decimal, "mobility.decimal")[0]
    if not sites:
        raise InputError("it lists no site")

    for key, column in columns.items():
        if key == "id" or not (unit := table.unit(column)):
            continue
        factors = _FACTORS.get(key, _HERTZ)
        if unit not in factors:
            raise InputError(f"`{table.header[column].strip()}` must be in {' or '.join(factors)}")
        for site in sites.values():
            if key in site:
                site[key] *= factors[unit]
    return [validate(ListedRsu, {"id": f"rsu-{at}"} | sites[line], f"line {line}") for at, line in enumerate(sites)]


def is_site_list(path: Path) -> bool:
    """Return whether a table has only a site list's columns, or else ids that do not recur as a trace's would."""
    try:
        table, columns = _find_columns(path)
    except InputError:
        return False
    if len(columns) == len(table.header):
        return True
    if "id" not in columns:
        return False
    rows = {tuple(cells) for _, cells in itertools.islice(table.rows((), Counter()), _ROWS_TO_TELL)}
    return len({cells[columns["id"]] for cells in rows}) == len(rows)


def _find_columns(path: Path) -> tuple[Table, dict[str, int]]:
    """Return a site list's table, and the column of each RSU key that it has."""
    candidates = (
        (table, {key: table.columns(names) for key, names in position.items()})
        for table in possible_tables(path)
        for position in _POSITIONS
    )
    table, columns = find_header(
        candidates, lambda _: "its header must have `lon` and `lat`, or `x_m` and `y_m`, once each"
    )
    for key, groups in _OPTIONAL.items():
        if found := table.columns(*groups):
            columns[key] = found[0]
    return table, columns
