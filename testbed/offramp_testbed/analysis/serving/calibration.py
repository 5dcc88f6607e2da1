"""Makes a scenario from vehicles' records. docs/reference/serving-records.md gives the source of each key."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from offramp.defaults import DEFAULT_DEADLINE_S, DEFAULT_HOST_HZ
from offramp.errors import InputError
from offramp.scenario.schema import MAX_SLOTS, SCENARIO_VERSION
from offramp.serving.recorded import RecordedStage
from offramp.serving.records import LOCAL, RequestRecord
from offramp_testbed.analysis.serving.measures import (
    MIN_ANSWERS,
    MIN_RUNS,
    Computers,
    Link,
    arrivals_of,
    links_of,
    overheads_of,
    read_drive,
)

LEFT_OUT = "Rescues, streams and fallback models are left out."
LEAST_NETWORK_S = 0.008
"""On a shorter round trip a simulated RV would ask its RSU before each decision, which a serving vehicle does not."""

_QUANTILES = 30  # One of them is p95.
_GRAPHS = 100
_FIXED_WITHIN = 0.02
_SLOWEST_HZ = 1000
_LEAST_W = 1e-6
_SLOT_S = 2
_LEAST_SLOTS = 10
_TASKS_AN_EPISODE = 100

Keys = dict[str, Any]


class Commented(NamedTuple):
    """A key's value, and what the file says above that key."""

    value: Any
    comment: str


class _Class(NamedTuple):
    """A model's requests that have a deadline, or those that have none."""

    model: str
    has_deadline: bool


def _class_of(record: RequestRecord) -> _Class:
    return _Class(record.model, record.deadline_s is not None)


def _rounded(value: float) -> float:
    short = float(f"{value:.4g}")
    return int(short) if short.is_integer() and abs(short) < 1e6 else short


def _either(values: Sequence[float]) -> float | Keys:
    """Return a key's value that draws one of these, or one number if they hardly differ."""
    if max(values) - min(values) <= _FIXED_WITHIN * max(values):
        return _rounded(median(values))
    return {"one_of": [_rounded(value) for value in sorted(values)]}


def _quantiles(samples: Sequence[float], count: int = _QUANTILES) -> list[float]:
    return list(np.quantile(samples, (np.arange(count) + 0.5) / count, method="inverted_cdf").tolist())


def _spread(samples: Sequence[float]) -> float | Keys:
    """Return a key's value that is distributed as the samples are."""
    return _either(_quantiles(samples))


def _end_to_end(links: Sequence[Link]) -> list[tuple[float, float]]:
    """Return the times and rates of the links' measurements, with each link's after the last of the one before."""
    rows = []
    start_s = 0.0
    for link in links:
        if link.measured:
            first_s = link.measured[0][0]
            length_s = link.measured[-1][0] - first_s
            rows += [(start_s + time_s - first_s, rate_bps) for time_s, rate_bps in link.measured]
            start_s += length_s + length_s / len(link.measured)
    return rows


class Calibration:
    """The scenario's `keys`, of which some are Commented, and `notes` on what it cannot say.

    No key can give a model's stages different sizes. So each model of several stages gets task `graphs`, by their paths
    from the scenario's folder, all below `graphs_folder`. If a link's rate was not steady, `uplink_trace` has the rows
    of a table of times and rates, for the file `trace_file`.
    """

    def __init__(self, folders: Sequence[Path], graphs_folder: str, trace_file: str) -> None:
        if len({folder.resolve() for folder in folders}) < len(folders):
            raise InputError("a folder is given twice. For more vehicles, simulate with --set request_vehicles.count=N")
        self._graphs_folder = graphs_folder
        self._drives = [read_drive(folder) for folder in folders]
        self._computers = Computers(self._drives)
        links = [links_of(drive) for drive in self._drives]
        self._links = [link for own in links for link in own.values()]
        if not self._links:
            raise InputError(
                f"no server ran {MIN_RUNS} stages of a vehicle's answers, so the records say nothing of a server or "
                "its link. Serve for a while with a server, and with --policy mec or random"
            )
        self.trace_file = trace_file
        self.uplink_trace = [] if all(link.is_steady for link in self._links) else _end_to_end(self._links)
        self._round_trip_s = median(link.round_trip_s for link in self._links)
        self._has_network = self._round_trip_s >= LEAST_NETWORK_S
        self._measured_down_bps = median(link.downlink_bps for link in self._links)
        self._overheads_s = defaultdict[str, list[float]](list)
        for drive, own in zip(self._drives, links, strict=True):
            for answer, overhead_s in overheads_of(drive, own):
                trips = 0 if self._has_network else sum(stage.place != LOCAL for stage in answer.stages)
                self._overheads_s[answer.model].append(max(overhead_s + trips * self._round_trip_s, 0.0))
        self._all_overheads_s = [one for own in self._overheads_s.values() for one in own] or [0.0]
        self._downlink_bps = self._downlink_rate_bps()
        self.requests = sum(len(drive.requests) for drive in self._drives)
        self.graphs: dict[str, Keys] = {}
        self.notes = [LEFT_OUT, *self._caveats()]
        self.keys = self._keys()

    def _caveats(self) -> Iterator[str]:
        requests = [record for drive in self._drives for record in drive.requests]
        rescued = sum(record.rescued for record in requests)
        if rescued:
            yield (
                f"{rescued:,} of the {len(requests):,} requests were rescued, and their times do not count. So the "
                "servers seem better than they were. To avoid that, record with --no-rescue."
            )
        if len({record.priority for record in requests}) > 1:
            yield "Priorities are left out: each queue goes by deadline."
        if self.uplink_trace:
            yield (
                "A link's rate was not steady, so the uplink follows a trace of the measured rates. That lacks any "
                "outage in which nothing was answered. To state a rate, set rsus.uplink.trace=none too."
            )
        if self._computers.remote_only and any(drive.vehicle.models for drive in self._drives):
            names = ", ".join(sorted(self._computers.remote_only))
            yield f"A simulated vehicle can run any model, although only servers ran or timed {names}."

    def _keys(self) -> Keys:
        classes = self._classes()
        least_hz = min(keys["rate_hz"] for keys in classes.values())
        slots = min(max(_LEAST_SLOTS, math.ceil(_TASKS_AN_EPISODE / least_hz / _SLOT_S)), MAX_SLOTS)
        vehicles = [drive.vehicle for drive in self._drives]
        compute_w = fmean(vehicle.compute_w or 0.0 for vehicle in vehicles)
        keys: Keys = {
            "version": SCENARIO_VERSION,
            "execution": "immediate",
            "slots": Commented(slots, f"An episode lasts {slots * _SLOT_S:,} s."),
            "delay_weight": _rounded(fmean(vehicle.delay_weight for vehicle in vehicles)),
            "capacitance": Commented(
                _rounded(compute_w / DEFAULT_HOST_HZ**3),
                f"A busy core draws {compute_w:g} W." if compute_w else "No watts were stated, so it is 0.",
            ),
            "service_vehicles": {"count": 0},
            "request_vehicles": self._vehicle_keys(),
            "radio": {"access": Commented("any", "With several servers, a vehicle may choose any.")},
            "rsus": self._server_keys(),
        }
        if self._has_network:
            one_way_s = _rounded(self._round_trip_s / 2)
            keys["network"] = {"radio": {"delay_s": Commented(one_way_s, "Half the round trip.")}}
        return keys | {"tasks": {"classes": classes} if len(classes) > 1 else next(iter(classes.values()))}

    def _vehicle_keys(self) -> Keys:
        speeds = [self._computers.vehicle_speed(number, drive) for number, drive in enumerate(self._drives)]
        speeds_hz = [max(DEFAULT_HOST_HZ * (speed or 0.0), _SLOWEST_HZ) for speed in speeds]
        why = f"A nominal {DEFAULT_HOST_HZ / 1e9:g} GHz, less what it spends on a request beside its stages."
        return {
            "count": len(self._drives),
            "cores": _either([drive.vehicle.cores for drive in self._drives]),
            "cpu_hz": Commented(_either(speeds_hz), why if any(speeds) else "It holds no model, so it is very slow."),
            "discipline": "deadline",
            "speed_mps": 0,
            "tx_power_w": _either([max(drive.vehicle.radio_w or 0.0, _LEAST_W) for drive in self._drives]),
        }

    def _server_keys(self) -> Keys:
        speeds = self._computers.server_speeds
        rates_bps = [link.uplink_bps for link in self._links]
        rate = {"trace": self.trace_file} if self.uplink_trace else {"rate_bps": _either(rates_bps)}
        own_link = Commented("unlimited", "Each vehicle has a link of its own. If they share one, make this 1.")
        measured = f"It was measured at {self._measured_down_bps / 1e6:,.1f} Mbit/s. See `output_bytes`."
        return {
            "count": len(speeds),
            "cores": _either([self._computers.cores[server] for server in speeds]),
            "cpu_hz": _either([max(DEFAULT_HOST_HZ * speed, _SLOWEST_HZ) for speed in speeds.values()]),
            "discipline": "deadline",
            "uplink": {"channels": own_link} | rate,
            "downlink": {"channels": "unlimited", "rate_bps": Commented(self._downlink_bps, measured)},
        }

    def _classes(self) -> dict[str, Keys]:
        answers = Counter(answer.model for drive in self._drives for answer in drive.answers)
        requests = Counter(_class_of(record) for drive in self._drives for record in drive.requests)
        classes = {}
        sizes: dict[str, Keys] = {}
        for one, count in requests.most_common():
            name = f"{one.model}-no-deadline" if not one.has_deadline and (one.model, True) in requests else one.model
            timing = self._timing_keys(one)
            if min(count, answers[one.model]) < MIN_ANSWERS or not timing["rate_hz"]:
                self.notes.append(f"{name} is left out, since too few of its {count:,} requests were answered.")
                continue
            if one.model not in sizes:
                sizes[one.model] = self._size_keys(one.model)
            classes[name] = timing | sizes[one.model]
        if not classes:
            raise InputError(f"there are too few records of each model: it takes {MIN_ANSWERS} answers of one")
        return classes

    def _timing_keys(self, one: _Class) -> Keys:
        by_vehicle = [[record for record in drive.requests if _class_of(record) == one] for drive in self._drives]
        arrivals = [arrivals_of([record.arrival_unix_s for record in own]) for own in by_vehicle]
        is_periodic = all(own.is_periodic for own in arrivals if own.rate_hz)
        keys: Keys = {
            "arrivals": "periodic" if is_periodic else "poisson",
            "rate_hz": _rounded(fmean(own.rate_hz for own in arrivals)),
        }
        if not one.has_deadline:
            why = "The requests had no deadline. This one only says which tasks count as late."
            return keys | {"deadline_s": Commented(DEFAULT_DEADLINE_S, why), "on_deadline": "finish"}
        deadlines_s = [max(record.deadline_s or 0.0, 0.0) for own in by_vehicle for record in own]
        return keys | {"deadline_s": _spread(deadlines_s), "on_deadline": "drop"}

    def _size_keys(self, model: str) -> Keys:
        """Return the keys for a model's bytes and cycles: task graphs if it has several stages, or else numbers."""
        every_answer = [(at, answer) for at, drive in enumerate(self._drives) for answer in drive.answers]
        answers = [(at, answer) for at, answer in every_answer if answer.model == model]
        newest = answers[-1][1]
        if len(newest.stages) > 1:
            stages = {stage.stage for stage in newest.stages}
            alike = [(at, answer) for at, answer in answers if {stage.stage for stage in answer.stages} == stages]
            return self._graph_keys(model, alike) | self._output_keys(model, [answer for _, answer in alike])
        cycles = [sum(self._cycles(at, answer).values()) for at, answer in answers]
        return {
            "subtasks": 1,
            "input_bytes": _spread([answer.input_bytes for _, answer in answers]),
            "cycles": Commented(_spread(cycles), f"Seconds on the vehicle × {DEFAULT_HOST_HZ / 1e9:g} GHz."),
        } | self._output_keys(model, [answer for _, answer in answers])

    def _cycles(self, number: int, answer: RequestRecord) -> dict[str, float]:
        return {one.stage: DEFAULT_HOST_HZ * self._computers.work_of(answer, one, number) for one in answer.stages}

    def _downloads_s(self, answers: Sequence[RequestRecord], overheads_s: Sequence[float]) -> list[float]:
        """Return a sample of a download's time plus the overhead, which the scenario can only give as download time."""
        alone_s = 8 * np.array(_quantiles([answer.output_bytes for answer in answers])) / self._measured_down_bps
        return list(np.add.outer(alone_s, _quantiles(overheads_s)).ravel().tolist())

    def _downlink_rate_bps(self) -> float:
        """Return the rate at which the usual answer takes its download's time and the overhead.

        If stages' outputs may come down too, they need the measured rate, and the answers grow instead.
        """
        answers = [answer for drive in self._drives for answer in drive.answers]
        usual_bytes = median(answer.output_bytes for answer in answers)
        if usual_bytes <= 0 or any(len(answer.stages) > 1 for answer in answers):
            return _rounded(self._measured_down_bps)
        return _rounded(8 * usual_bytes / median(self._downloads_s(answers, self._all_overheads_s)))

    def _output_keys(self, model: str, answers: Sequence[RequestRecord]) -> Keys:
        own_s = self._overheads_s.get(model, [])
        overheads_s = own_s if len(own_s) >= MIN_RUNS else self._all_overheads_s
        sizes_bytes = [time_s * self._downlink_bps / 8 for time_s in self._downloads_s(answers, overheads_s)]
        trip = "" if self._has_network else f", with the round trip of {1000 * self._round_trip_s:.2g} ms"
        why = (
            f"The answer has {median(answer.output_bytes for answer in answers):,.0f} bytes. Its download also stands "
            f"for the overhead of offloading, which is {1000 * median(overheads_s):.3g} ms at the median{trip}."
        )
        return {"output_bytes": Commented(_spread(sizes_bytes), why)}

    def _graph_keys(self, model: str, answers: Sequence[tuple[int, RequestRecord]]) -> Keys:
        folder = f"{self._graphs_folder}/{len(self.graphs) // _GRAPHS + 1}"
        edges = self._edges(model, answers[-1][1])
        by_work = sorted(answers, key=lambda one: sum(self._cycles(*one).values()))
        for rank in range(_GRAPHS):
            at, answer = by_work[int((rank + 0.5) * len(by_work) / _GRAPHS)]
            self.graphs[f"{folder}/{rank:02}.json"] = _graph_of(answer, self._cycles(at, answer), edges)
        why = f"Each task is one of {_GRAPHS} real requests, with its stages' cycles and bytes."
        return {"files": Commented(folder, why), "data": "flows"}

    def _edges(self, model: str, answer: RequestRecord) -> list[tuple[str, str]]:
        """Return the pairs of stages between which data flows. If no vehicle holds the model, they are a chain."""
        names = [stage.stage for stage in answer.stages]
        for drive in self._drives:
            stages: list[RecordedStage] = drive.vehicle.models[model].stages if model in drive.vehicle.models else []
            if {stage.id for stage in stages} == set(names):
                givers = {tensor: stage.id for stage in stages for tensor in stage.outputs}
                pairs = ((givers[tensor], stage.id) for stage in stages for tensor in stage.inputs if tensor in givers)
                return list(dict.fromkeys(pairs))
        return list(itertools.pairwise(names))


def _graph_of(answer: RequestRecord, cycles: dict[str, float], edges: Sequence[tuple[str, str]]) -> Keys:
    """Return a request as node-link JSON."""
    targets = {target for _, target in edges}
    outputs = {stage.stage: stage.output_bytes for stage in answer.stages}
    nodes = []
    for stage in answer.stages:
        node = {"id": stage.stage, "cycles": round(cycles[stage.stage])}
        if stage.stage not in targets:
            node["input_bytes"] = stage.input_bytes
        nodes.append(node)
    links = [{"source": source, "target": target, "bytes": outputs[source]} for source, target in edges]
    return {"directed": True, "nodes": nodes, "edges": links}
