"""Reads a scenario's map, and checks that its vehicles drive there."""

from offramp.errors import InputError
from offramp.inputs.geography import WIDEST_GAP_M, gap_m
from offramp.inputs.last_read import LastRead
from offramp.inputs.maps import CityMap, read_map
from offramp.inputs.trace import Trace
from offramp.scenario.rsus import junctions_for, road_corners_m, traffic_of
from offramp.scenario.schema import DrawnRsus, Scenario

_LAST_MAP = LastRead[CityMap]()


def map_of(scenario: Scenario) -> CityMap | None:
    city_map = None
    if keys := scenario.map:
        origin = scenario.mobility.origin if scenario.mobility else None
        files = [file for file in (keys.roads, keys.buildings) if file]
        options = bool(keys.roads), keys.building_types, origin
        city_map = _LAST_MAP.get(files, options, lambda: read_map(keys, origin))
    if isinstance(scenario.rsus, DrawnRsus) and scenario.rsus.at != "traffic":
        junctions_for(scenario.rsus, city_map)
    return city_map


def check_traffic_on_map(scenario: Scenario, trace: Trace | None, city_map: CityMap) -> None:
    """Raise InputError if the vehicles are somewhere else than the map, or might be."""
    mobility = scenario.mobility
    traffic_m = traffic_of(scenario, trace)
    if traffic_m is None and city_map.roads:
        raise InputError(
            "`map.roads` needs `mobility.trace` or listed vehicles, since drawn ones keep to a straight road; "
            "SUMO's randomTrips.py and `sumo --fcd-output` make a trace for a network"
        )
    if trace and mobility and trace.facts["units"] == "degrees" and not (city_map.projection or mobility.origin):
        raise InputError(
            "the trace is in degrees, and the map has no projection; "
            "set `mobility.origin` to the [longitude, latitude] of the map's x = y = 0"
        )
    distance_m = gap_m(city_map.points_m, road_corners_m(scenario) if traffic_m is None else traffic_m)
    if distance_m > WIDEST_GAP_M and (not mobility or mobility.check_sites):
        raise InputError(
            f"the map is {distance_m / 1000:,.0f} km from the vehicles; are they of one place, and one SUMO network?"
        )
