"""Says what a file or folder holds, and what offramp assumes of it."""

import contextlib
import difflib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from offramp.cell.schedulers import OnnxScheduler
from offramp.episodes.estimates import background_loads, covered_share
from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.graphs import JSON_FORMATS, MAX_GRAPH_BYTES, parse_json
from offramp.inputs.links import LinkTrace, read_link_trace
from offramp.inputs.links.ping import is_ping_output
from offramp.inputs.links.table import names_a_delay
from offramp.inputs.maps import CityMap
from offramp.inputs.opening import errors_in, format_of, opened
from offramp.inputs.rates import RATES_READ, RateTrace, has_own_format, read_rate_trace
from offramp.inputs.rates.source import RateFormat
from offramp.inputs.rates.table import names_a_rate
from offramp.inputs.trace import Trace
from offramp.inputs.traces import TRACE_FORMATS, TraceSource, read_trace
from offramp.inputs.traces.table import find_roles
from offramp.inputs.unread import FORMATS_READ, LOGS_READ
from offramp.model.episode import Sample
from offramp.model.tables import new_table
from offramp.pipelines.pipeline import MANIFEST_FILE, load_pipeline
from offramp.policies import load_policy
from offramp.policies.onnx import CELL_LAYOUT
from offramp.runs.folder import RunFolder
from offramp.scenario import ResolvedScenario, Scenario, checked_keys, load_scenario
from offramp.scenario.city import check_traffic_on_map, map_of
from offramp.scenario.resolved import resolve
from offramp.scenario.rsus import (
    check_near_traffic,
    is_site_list,
    rsu_ids,
    rsu_positions_m,
    traffic_of,
    with_sites_listed,
)
from offramp.scenario.schema import DIRECTIONS, Link, ListedRsu
from offramp.scenario.shipped import scenario_file
from offramp.scenario.traffic import trace_of
from offramp.scenario.values import as_drawable, form_and_numbers
from offramp.scenario.workloads import Workload
from offramp.summary import place_kinds
from offramp_testbed.analysis.coverage import Reach, reach_of
from offramp_testbed.analysis.serving.summary import summary_of_run

Facts = dict[str, Any]


class Inspection:
    """The `facts` of a file or folder.

    A plot can show its `trace`, `city_map`, `workload`, `link` or `rates`, with `scenario`'s keys.
    """

    def __init__(self, path: Path, overrides: Sequence[str], vehicle: str | None, *, is_plotted: bool = False) -> None:
        self.scenario = Scenario()
        self.resolved: ResolvedScenario | None = None
        self.trace: Trace | None = None
        self.city_map: CityMap | None = None
        self.workload: Workload | None = None
        self.link: LinkTrace | None = None
        self.rates: RateTrace | None = None
        kind = _kind_of(scenario_file(path), overrides)
        self.facts: Facts = {"file": str(path), "kind": kind}
        match kind:
            case "trace":
                self._take_trace(path, overrides, is_plotted)
            case "map":
                self._take_map(path, overrides)
            case "link":
                self._take_link(path, overrides)
            case "rates":
                self._take_rates(path, overrides)
            case "sites":
                self._take_sites(path, overrides)
            case "graph":
                self._take(resolve(checked_keys({"tasks": {"files": [path]}}, overrides)))
                if self.workload:
                    self.facts |= self.workload.facts()
            case "pipeline":
                self._take(load_scenario({"tasks": {"pipeline": path}}, overrides))
                self.facts |= load_pipeline(path).facts()
            case "scenario":
                self._take_scenario(load_scenario(path, overrides))
            case "run":
                self.facts |= _run_facts(RunFolder(path))
            case "policy":
                self.facts |= _policy_facts(path)
        # Placing RSUs by the traffic may take longer than reading it, so it waits to be asked for.
        is_placed = "rsus" in self.scenario.model_fields_set and (self.trace or self.city_map)
        if is_placed or isinstance(self.scenario.rsus, list):
            places = zip(rsu_ids(self.scenario), self.sites_m.tolist(), strict=True)
            self.facts["sites"] = [{"id": name, "x_m": x_m, "y_m": y_m} for name, (x_m, y_m) in places]
            if self.city_map and (reach := self.reach):
                self.facts["coverage"] = reach.facts
        if vehicle is not None:
            if not self.trace or not self.trace.ids:
                raise InputError(f"--vehicle needs a trace, and {path} is a {kind}")
            self.facts |= _track(self.trace, vehicle)

    @functools.cached_property
    def sites_m(self) -> Floats:
        if self.resolved:
            return self.resolved.rsu_sites_m
        return rsu_positions_m(self.scenario, self.trace, self.city_map)

    @functools.cached_property
    def reach(self) -> Reach | None:
        """Which positions of the traffic, or without any of the roads, the RSUs reach."""
        points_m = traffic_of(self.scenario, self.trace) if not self.trace or self.trace.ids else None
        if points_m is None and self.city_map and self.city_map.roads:
            points_m = self.city_map.roads.points_m()
        return None if points_m is None else reach_of(self.scenario, self.city_map, self.sites_m, points_m)

    def _take_map(self, path: Path, overrides: Sequence[str]) -> None:
        key = "roads" if format_of(path) == "sumo-net" else "buildings"
        scenario = checked_keys({"map": {key: path}}, overrides)
        self._take_places(scenario)
        assert self.city_map
        self.facts |= self.city_map.facts

    def _take_places(self, scenario: Scenario) -> None:
        """Read the map, the trace and the sites of a scenario that is never played."""
        self.city_map = map_of(scenario)
        self.trace = trace_of(scenario, self.city_map)
        if self.trace and self.city_map:
            check_traffic_on_map(scenario, self.trace, self.city_map)
        self.scenario = with_sites_listed(scenario, self.trace)
        if self.trace:
            check_near_traffic(self.scenario, self.trace, self.city_map, is_site_list=isinstance(scenario.rsus, Path))

    def _take_link(self, path: Path, overrides: Sequence[str]) -> None:
        name = "wired" if _sets(overrides, "network.wired") else "radio"
        keys = checked_keys({"network": {name: {"trace": path}}}, overrides).links.get(name, Link())
        self.link = read_link_trace(path, keys, f"network.{name}")
        self.facts |= self.link.facts

    def _take_rates(self, path: Path, overrides: Sequence[str]) -> None:
        direction = "downlink" if _sets(overrides, "rsus.downlink") else "uplink"
        rsus = checked_keys({"rsus": {direction: {"trace": path}}}, overrides).members("rsus")
        self.rates = read_rate_trace(path, getattr(rsus[0], direction), direction)
        self.facts |= self.rates.facts

    def _take_scenario(self, resolved: ResolvedScenario) -> None:
        self._take(resolved)
        counts = {"slots": resolved.slots, "rsus": len(resolved.rsu_ids), "vehicles": len(resolved.vehicle_ids)}
        self.facts |= counts | _system_facts(resolved) | resolved.inputs()

    def _take(self, resolved: ResolvedScenario) -> None:
        self.resolved = resolved
        self.scenario = resolved.scenario
        self.trace = resolved.trace
        self.city_map = resolved.city_map
        self.workload = next(iter(resolved.workloads), None)
        self.link = next(iter(resolved.link_traces.values()), None)
        self.rates = resolved.rates.traces[0] if resolved.rates else None

    def _take_trace(self, path: Path, overrides: Sequence[str], is_plotted: bool) -> None:
        scenario = checked_keys({"mobility": {"trace": path}}, overrides)
        # Only placing RSUs, or reading a part, needs the survey of the whole file that a run makes.
        if overrides or is_plotted:
            self._take_places(scenario)
        else:
            self.scenario = scenario
            self.trace = read_trace(TraceSource(trace=path))
        assert self.trace
        self.facts |= self.trace.facts

    def _take_sites(self, path: Path, overrides: Sequence[str]) -> None:
        """Read a site list, on the trace that the overrides name or on an empty one around the first site."""
        if _sets(overrides, "mobility.trace"):
            self._take(load_scenario({"rsus": path}, overrides))
        else:
            self.scenario = with_sites_listed(self.scenario.model_copy(update={"rsus": path}), None)
            first = cast(list[ListedRsu], self.scenario.rsus)[0]
            self.trace = Trace([], np.zeros(0, np.int64), new_table(Sample, 0), origin_degrees=first.degrees)
        self.facts |= {"rsus": len(rsu_ids(self.scenario)), "origin": self.trace and self.trace.origin_degrees}


def _system_facts(resolved: ResolvedScenario) -> Facts:
    scenario = resolved.scenario
    keys = resolved.keys()
    facts: Facts = {"execution": scenario.execution, "radio_model": scenario.radio.model}
    facts |= {"place_kinds": place_kinds(resolved), "backhaul": keys["backhaul"], "cloud": keys.get("cloud")}
    computers = {}
    for kind in ("rsus", "request_vehicles", "service_vehicles"):
        if members := scenario.members(kind):
            disciplines = " or ".join(sorted({one.discipline for one in members}))
            computers[kind] = {"cores": _cores(members), "discipline": disciplines}
    facts |= {"computers": computers, "classes": resolved.class_names or None}
    facts |= {"covered_share": covered_share(resolved), "background_load": background_loads(resolved)}
    facts["attributes"] = resolved.attribute_names
    facts["actions"] = list(scenario.actions)
    for stream in resolved.streams:
        timing = resolved.timing(stream)
        rate_hz = timing.probability / timing.period_s if timing.periods else 0.0
        drawn = {"arrivals": stream.keys.arrivals, "rate_hz": rate_hz, "on_deadline": stream.keys.on_deadline}
        shape: str = stream.keys.shape
        if stream.keys.pipeline:
            shape = "pipeline"
        elif stream.workloads:
            shape = "files"
        facts[stream.section] = drawn | {"shape": shape, "data": stream.keys.data}
    return facts


def _cores(members: Sequence[Any]) -> str:
    """Return the fewest and the most cores of these members, or the mean of a distribution that has no ends."""
    form, numbers = form_and_numbers(as_drawable(members[0].cores))
    if form in ("exponential", "lognormal"):
        return f"{numbers[0]:g} on average"
    cores = [*numbers, *(one.cores for one in members[1:])]
    return " to ".join(map(str, dict.fromkeys((min(cores), max(cores)))))


def _sets(overrides: Sequence[str], prefix: str) -> bool:
    """Return whether an override's key begins with that prefix."""
    return any(item.strip().lower().startswith(prefix) for item in overrides)


def _kind_of_table(path: Path, overrides: Sequence[str]) -> str:
    """Return `trace`, `sites`, `link` or `rates`. Each may have the others' columns too, so ids decide first."""
    if _sets(overrides, "network."):
        return "link"
    with contextlib.suppress(InputError):
        if "id" in find_roles(TraceSource(trace=path))[1]:
            return "trace"
    if is_site_list(path):
        return "sites"
    if names_a_delay(path):
        return "link"
    return "rates" if names_a_rate(path) else "trace"


def _kind_of(path: Path, overrides: Sequence[str]) -> str:
    if (path / MANIFEST_FILE).exists():
        return "pipeline"
    if path.is_dir():
        return "run" if RunFolder(path).manifest_file.exists() or not any(path.glob("*.onnx")) else "policy"
    if path.suffix.lower() == ".onnx":
        return "policy"
    if path.suffix.lower() in (".yaml", ".yml"):
        return "scenario"
    for prefix, kind in (("mobility.format", "trace"), ("mobility.columns", "trace"), ("tasks.format", "graph")):
        if _sets(overrides, prefix):
            return kind
    with errors_in(path):
        rate_keys = (f"rsus.{direction}.{key}" for direction in DIRECTIONS for key in RateFormat.model_fields)
        if any(_sets(overrides, key) for key in rate_keys) or has_own_format(path):
            return "rates"
        if is_ping_output(path):
            return "link"
        found = format_of(path)
        if found == "csv":
            return _kind_of_table(path, overrides)
        if found.startswith("sumo-"):
            return "map"
        if found != "json":
            return "trace" if found in TRACE_FORMATS else "graph"
        return _kind_of_json(path)


def _kind_of_json(path: Path) -> str:
    """Return `graph` or `scenario`. A file with a fault counts as a graph, whose reader names the fault."""
    with opened(path) as file:
        content = file.read(MAX_GRAPH_BYTES)
    try:
        document = parse_json(content)
    except InputError:
        return "graph"
    if not isinstance(document, dict) or document.keys() & JSON_FORMATS.keys():
        return "graph"
    if document and not any(difflib.get_close_matches(key.lower(), Scenario.model_fields, 1, 0.8) for key in document):
        formats = f"{FORMATS_READ}; {LOGS_READ}; {RATES_READ}"
        raise InputError(f"it is no scenario, and its kind of JSON is not read; {formats}")
    return "scenario"


def _track(trace: Trace, vehicle: str) -> Facts:
    if vehicle not in trace.ids:
        raise InputError(f"the trace has no vehicle `{vehicle}`; its first are {', '.join(trace.ids[:5])}")
    own = trace.keeping(np.repeat([name == vehicle for name in trace.ids], trace.sample_counts))
    track = [[round(time_s + trace.origin_s, 9), x_m, y_m] for time_s, x_m, y_m, _ in own.samples.tolist()]
    length_m = np.hypot(np.diff(own.samples["x_m"]), np.diff(own.samples["y_m"]))[own.driven_steps].sum()
    off_road_s = [[track[at][0], track[at + 1][0]] for at in np.flatnonzero(~own.driven_steps)]
    facts: Facts = {"vehicle": vehicle, "path_length_m": float(length_m), "track": track}
    if off_road_s:
        facts["off_road_s"] = off_road_s
    return facts


def _policy_facts(path: Path) -> Facts:
    with contextlib.suppress(InputError):
        return {"layout": CELL_LAYOUT} | dict(OnnxScheduler(path).metadata)
    policy = load_policy(path.absolute())
    actor = policy.network
    metadata = dict(policy.metadata)
    assert actor
    facts: Facts = {"layout": actor.layout.name, "fingerprint": policy.fingerprint}
    if path.is_dir():
        facts["actors"] = len(list(path.glob("*.onnx")))
    assumed = [] if metadata else ["It has no metadata, so it gets the default scales."]
    return facts | metadata | {"assumed": assumed}


def _run_facts(folder: RunFolder) -> Facts:
    facts = {key: value for key, value in folder.manifest().items() if key != "jobs"}
    summary = summary_of_run(folder)
    if summary:
        return facts | {"summary": summary}
    return facts | {"assumed": ["It has no summary: the run is still going, or ended too early for one."]}
