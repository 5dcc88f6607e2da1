"""The part of its trace that a scenario plays."""

import dataclasses
import functools
import math

from offramp.errors import InputError
from offramp.inputs.last_read import LastRead
from offramp.inputs.maps import CityMap
from offramp.inputs.opening import errors_in
from offramp.inputs.trace import Trace
from offramp.inputs.traces import read_trace
from offramp.inputs.traces.source import TraceSource, highd_meta_file
from offramp.scenario.schema import DrawnRsus, Scenario

DEFAULT_SLOTS = 10
VEHICLE_KEYS = ("request_vehicles", "service_vehicles")

_LAST_TRACE = LastRead[Trace]()


def slots_given(scenario: Scenario) -> int | None:
    """Return an episode's slots, or None if it is to last as long as its trace."""
    plays_to_the_end = scenario.mobility and not scenario.mobility.starts_vary
    return scenario.slots or (None if plays_to_the_end else DEFAULT_SLOTS)


def _last_release_s(scenario: Scenario) -> float:
    """Return the latest time at which a task can be released. It is infinite if a trace is to set the slots."""
    slots = slots_given(scenario)
    if slots is None:
        return math.inf
    if isinstance(scenario.tasks, list):
        return max(slots * scenario.slot_s, *(task.release_s for task in scenario.tasks))
    sections = (scenario.tasks, *(scenario.tasks.classes or {}).values())
    return slots * scenario.slot_s + max(keys.release_jitter_s for keys in sections)


def trace_of(scenario: Scenario, city_map: CityMap | None = None) -> Trace | None:
    """Return the part of its trace that an episode needs, with a survey of the whole if RSUs are to be placed."""
    if scenario.mobility is None:
        return None
    given = ["road"] if "road" in scenario.model_fields_set else []
    for kind in VEHICLE_KEYS:
        vehicles = getattr(scenario, kind)
        if isinstance(vehicles, list):
            raise InputError(f"`{kind}` cannot be a list with `mobility`, whose trace gives the vehicles")
        if "speed_mps" in vehicles.model_fields_set:
            given.append(f"{kind}.speed_mps")
    if given:
        raise InputError(f"`{given[0]}` has no effect with `mobility`, whose trace gives it; remove it")
    places_rsus = isinstance(scenario.rsus, DrawnRsus) and scenario.rsus.placed_by == "trace"
    mobility = scenario.mobility
    starts_anywhere = mobility.starts_vary and not isinstance(mobility.start_s, tuple)
    length_s = math.inf if starts_anywhere else _last_release_s(scenario)
    projection = city_map.projection if city_map else None
    files = mobility.trace, highd_meta_file(mobility.trace)
    options = mobility.model_dump(include=set(TraceSource.model_fields) - {"trace"}), length_s, places_rsus, projection
    read = functools.partial(read_trace, mobility, length_s, survey=places_rsus, projection=projection)
    with errors_in("`mobility.trace`"):
        trace = _LAST_TRACE.get(files, options, read)
    return dataclasses.replace(trace, last_start_s=math.inf) if starts_anywhere else trace
