"""Families of scenarios to train and test on. docs/reference/learners.md gives the ranges of their keys."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offramp.model.action import ACTION_KEYS
from offramp.model.radio import RADIO_MODELS
from offramp.scenario import ScenarioSource

Keys = dict[str, Any]
Family = Callable[[np.random.Generator], ScenarioSource]

_SLOTS = 6
_MOST_TASKS_A_SLOT = 40


class _Sampler:
    """Draws values for a scenario's keys. A family's scenarios depend on the order of its draws."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def uniform(self, low: float, high: float) -> float:
        return self._rng.uniform(low, high)

    def log_uniform(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def integer(self, low: int, high: int) -> int:
        """Return a whole number from `low` to `high`, both included."""
        return int(self._rng.integers(low, high + 1))

    def one_of(self, *choices: Any) -> Any:
        return choices[self.integer(0, len(choices) - 1)]

    def bernoulli(self, probability: float) -> bool:
        return self.uniform(0, 1) < probability

    def range_around(self, mean: float) -> list[float]:
        """Return a key's `[low, high]` with that mean, and a random width."""
        spread = self.uniform(0.1, 0.8)
        return [mean * (1 - spread), mean * (1 + spread)]

    def distribution(self, mean: float) -> Any:
        """Return a key's value with that mean: a range, a lognormal or exponential distribution, or the mean itself."""
        lognormal = {"lognormal": [mean, mean * self.uniform(0.2, 1)]}
        return self.one_of(self.range_around(mean), self.range_around(mean), lognormal, {"exponential": mean}, mean)


def _fleet(sampler: _Sampler, rv_hz: float) -> Keys:
    """Draw the keys that every family begins with: the road, its RSUs and its vehicles."""
    rsus = sampler.integer(1, 6)
    return {
        "slot_s": sampler.uniform(0.5, 4),
        "slots": _SLOTS,
        "road": {"length_m": rsus * sampler.uniform(200, 500)},
        "radio": {"v2v_bandwidth_hz": sampler.log_uniform(3e6, 30e6)},
        "rsus": {
            "count": rsus,
            "cpu_hz": sampler.range_around(sampler.log_uniform(2e9, 20e9)),
            "bandwidth_hz": sampler.log_uniform(10e6, 100e6),
        },
        "request_vehicles": {"count": round(sampler.log_uniform(2, 120)), "cpu_hz": sampler.range_around(rv_hz)},
        "service_vehicles": {
            "count": sampler.integer(0, 30),
            "cpu_hz": sampler.range_around(sampler.log_uniform(1e9, 10e9)),
        },
    }


def basic(rng: np.random.Generator) -> Keys:
    """Draw a scenario of the paper's model, with other fleets, sizes and weights."""
    sampler = _Sampler(rng)
    rv_hz = sampler.log_uniform(0.4e9, 4e9)
    keys = _fleet(sampler, rv_hz)
    subtasks = sampler.integer(1, 30)
    input_bytes = sampler.log_uniform(10e3, 1e6)
    cycles_per_byte = sampler.log_uniform(20, 2000)
    local_s = subtasks * input_bytes * cycles_per_byte / rv_hz
    deadline_s = min(local_s * sampler.uniform(0.7, 3), keys["slot_s"])
    keys["tasks"] = {
        "subtasks": subtasks,
        "edge_probability": sampler.uniform(0.1, 0.6),
        "input_bytes": sampler.range_around(input_bytes),
        "cycles_per_byte": sampler.range_around(cycles_per_byte),
        "deadline_s": sampler.range_around(deadline_s),
        "release_jitter_s": keys["slot_s"] * sampler.log_uniform(0.005, 1),
    }
    keys["execution"] = sampler.one_of("serial", "parallel")
    keys["delay_weight"] = sampler.uniform(0.1, 0.95)
    return keys


def wider(rng: np.random.Generator) -> Keys:
    """Draw a scenario that may also have data on edges, cores, a cloud, other RSUs, arrivals, classes and channels."""
    sampler = _Sampler(rng)
    rv_hz = sampler.log_uniform(0.3e9, 4e9)
    keys = _fleet(sampler, rv_hz)
    keys["execution"] = sampler.one_of("serial", "parallel", "concurrent")
    keys["delay_weight"] = sampler.one_of(
        sampler.uniform(0.1, 0.95), sampler.uniform(0.1, 0.95), sampler.uniform(0.01, 1), 1.0
    )
    _widen_network(sampler, keys)
    _widen_members(sampler, keys)

    streams = [_stream(sampler, keys["slot_s"], rv_hz) for _ in range(sampler.one_of(1, 1, 2, 3))]
    shortest_deadline_s = min(sum(stream["deadline_s"]) / 2 for stream in streams)
    keys["miss_penalty"] = sampler.bernoulli(0.4) * sampler.log_uniform(0.1, 5) * shortest_deadline_s
    classes = {f"class-{at}": stream | {"priority": sampler.integer(0, 2)} for at, stream in enumerate(streams)}
    keys["tasks"] = {"classes": classes} if len(streams) > 1 else streams[0]
    return keys


def _widen_network(sampler: _Sampler, keys: Keys) -> None:
    """Draw the backhaul, perhaps a cloud, and the radio's model."""
    keys["handover_s"] = sampler.log_uniform(0.0005, 0.02)
    keys["backhaul"] = {"rate_bps": sampler.log_uniform(50e6, 10e9), "reach": sampler.one_of(0, 0, 1, 1, 2, 5)}
    if sampler.bernoulli(0.5):
        wire = {"latency_s": sampler.log_uniform(0.003, 0.1), "rate_bps": sampler.log_uniform(20e6, 2e9)}
        keys["cloud"] = {"cpu_hz": sampler.log_uniform(4e9, 40e9), "cores": sampler.one_of(2, 8, 64, 64), **wire}
    keys["radio"] |= {
        "model": sampler.one_of("paper", *RADIO_MODELS),
        "v2v_range_m": sampler.uniform(80, 350),
        "fading": sampler.one_of("rayleigh", "rayleigh", "rayleigh", "none"),
        "shadowing_db": sampler.one_of(None, None, sampler.uniform(0, 8)),
    }


def _widen_members(sampler: _Sampler, keys: Keys) -> None:
    """Draw the RSUs' and vehicles' cores, disciplines, powers and speeds."""
    rsus = keys["rsus"]
    rvs = keys["request_vehicles"]
    svs = keys["service_vehicles"]
    rsus["downlink_hz"] = sampler.log_uniform(10e6, 100e6)
    rsus["tx_power_w"] = sampler.log_uniform(0.2, 5)
    rsus["cores"] = sampler.one_of(1, 1, 2, 4, 8)
    rsus["cpu_hz"] = sampler.range_around(sampler.log_uniform(1.5e9, 15e9))
    speed_mps = sampler.range_around(sampler.uniform(3, 30))
    for vehicles in (rvs, svs):
        vehicles["cores"] = sampler.one_of(1, 1, 1, 2, 4)
        vehicles["speed_mps"] = speed_mps
    rvs["tx_power_w"] = sampler.range_around(sampler.log_uniform(0.1, 1))
    svs["energy_budget_j"] = sampler.range_around(sampler.log_uniform(3, 100))
    svs["count"] *= sampler.bernoulli(0.75)
    for members in (rsus, rvs, svs):
        members["discipline"] = sampler.one_of("fifo", "fifo", "priority", "deadline", "shared")


def _stream(sampler: _Sampler, slot_s: float, rv_hz: float) -> Keys:
    """Draw the keys of one class of tasks."""
    subtasks = round(sampler.log_uniform(1, 20))
    input_bytes = sampler.log_uniform(3e3, 2e6)
    cycles_per_byte = sampler.log_uniform(20, 3000)
    shape = sampler.one_of("random", "random", "chain", "chain", "pieces")
    arrivals = sampler.one_of("slotted", "poisson", "periodic")
    local_s = input_bytes * cycles_per_byte / rv_hz * (1 if shape == "pieces" else subtasks)
    keys = {
        "shape": shape,
        "arrivals": arrivals,
        "subtasks": sampler.one_of(subtasks, [1 + subtasks // 2, subtasks]),
        "input_bytes": sampler.distribution(input_bytes),
        "deadline_s": sampler.range_around(min(local_s * sampler.log_uniform(0.3, 3), 4)),
    }
    if sampler.bernoulli(0.6):
        keys["cycles_per_byte"] = sampler.range_around(cycles_per_byte)
    else:
        keys["cycles"] = sampler.distribution(input_bytes * cycles_per_byte)
    if shape == "random":
        keys["edge_probability"] = sampler.uniform(0.1, 0.6)
    if shape != "pieces" and sampler.bernoulli(0.65):
        keys |= {"data": "flows", "output_bytes": sampler.distribution(input_bytes * sampler.log_uniform(0.05, 2))}
    elif sampler.bernoulli(0.5):
        keys["output_bytes"] = sampler.distribution(input_bytes * sampler.log_uniform(0.01, 1))
    if arrivals == "slotted":
        return keys | {"release_jitter_s": slot_s * sampler.log_uniform(0.005, 1)}
    rate_hz = min(sampler.log_uniform(0.05, 2) / local_s, sampler.log_uniform(1, _MOST_TASKS_A_SLOT) / slot_s)
    return keys | {"rate_hz": max(rate_hz, 0.2 / slot_s)}


def study(rng: np.random.Generator) -> Keys:
    """Draw a scenario of either family above that may also have queued links, drops, coverage, actions and delay."""
    sampler = _Sampler(rng)
    keys: Keys = sampler.one_of(basic, wider, wider)(rng)
    if sampler.bernoulli(0.45):
        keys["actions"] = [key for key in ACTION_KEYS if sampler.bernoulli(0.6)] or ["fraction"]
        if "cpu_hz" in keys["actions"] and sampler.bernoulli(0.25):
            keys["rsus"]["discipline"] = "reserved"
    if sampler.bernoulli(0.5):
        _draw_links(sampler, keys)
    if sampler.bernoulli(0.4):
        _draw_drops(sampler, keys)
    if sampler.bernoulli(0.35):
        _draw_coverage(sampler, keys)
    if sampler.bernoulli(0.35):
        wired_s = sampler.bernoulli(0.5) * sampler.log_uniform(0.0005, 0.01)
        radio_s = sampler.distribution(sampler.log_uniform(0.001, 0.1))
        keys["network"] = {"radio": {"delay_s": radio_s}, "wired": {"delay_s": wired_s}}
    if sampler.bernoulli(0.15):
        keys["execution"] = "immediate"
    return keys


def _draw_links(sampler: _Sampler, keys: Keys) -> None:
    """Draw the channels and disciplines of the radio links and wires, and perhaps their rates."""
    states_rates = "tx_power_w" not in keys.get("actions", ()) and sampler.bernoulli(0.4)
    for link in ("uplink", "downlink"):
        keys["rsus"][link] = {
            "channels": sampler.one_of(1, 1, 2, 4, "unlimited"),
            "discipline": sampler.one_of("shared", "fifo", "fifo", "deadline", "reserved"),
            "rate_bps": sampler.log_uniform(10e6, 300e6) if states_rates else None,
        }
    for wires in ("backhaul", "cloud"):
        if wires in keys and sampler.bernoulli(0.5):
            keys[wires]["channels"] = 1


def _draw_drops(sampler: _Sampler, keys: Keys) -> None:
    """Draw whether late tasks are dropped, whether RSUs reject jobs, or both."""
    drops, rejects = sampler.one_of((True, False), (True, False), (True, True), (False, True))
    if drops:
        keys["tasks"]["on_deadline"] = "drop"
    if rejects:
        keys["rsus"]["capacity"] = keys["rsus"].get("cores", 1) * sampler.integer(2, 12)


def _draw_coverage(sampler: _Sampler, keys: Keys) -> None:
    """Draw the RSUs' range, which may leave gaps or overlap, and what becomes of a result beyond it."""
    spacing_m = keys["road"]["length_m"] / keys["rsus"]["count"]
    keys["rsus"]["range_m"] = spacing_m * sampler.uniform(0.3, 1.2)
    keys["radio"]["access"] = sampler.one_of("nearest", "nearest", "any")
    keys["radio"]["handover"] = sampler.bernoulli(0.6)
    keys["on_lost"] = sampler.one_of("retry", "retry", "fail")


FAMILIES = {"basic": basic, "wider": wider, "study": study}
