"""Families of scenarios to train and test on. Each draws one scenario's keys. docs/training.md gives their ranges."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offramp.model.radio import RADIO_MODELS
from offramp.model.resource import DISCIPLINES
from offramp.scenario import ScenarioSource

Keys = dict[str, Any]
Family = Callable[[np.random.Generator], ScenarioSource]

_SLOTS = 6
_MOST_TASKS_A_SLOT = 40


class _Dice:
    def __init__(self, random: np.random.Generator) -> None:
        self._random = random

    def even(self, low: float, high: float) -> float:
        return self._random.uniform(low, high)

    def log(self, low: float, high: float) -> float:
        return math.exp(self.even(math.log(low), math.log(high)))

    def whole(self, low: int, high: int) -> int:
        return int(self._random.integers(low, high + 1))

    def one_of(self, *choices: Any) -> Any:
        return choices[self.whole(0, len(choices) - 1)]

    def chance(self, share: float) -> bool:
        return self.even(0, 1) < share

    def around(self, mean: float) -> list[float]:
        spread = self.even(0.1, 0.8)
        return [mean * (1 - spread), mean * (1 + spread)]

    def spread(self, mean: float) -> Any:
        lognormal = {"lognormal": [mean, mean * self.even(0.2, 1)]}
        return self.one_of(self.around(mean), self.around(mean), lognormal, {"exponential": mean}, mean)


def _fleet(dice: _Dice, rv_hz: float) -> Keys:
    rsus = dice.whole(1, 6)
    return {
        "slot_s": dice.even(0.5, 4),
        "slots": _SLOTS,
        "road": {"length_m": rsus * dice.even(200, 500)},
        "radio": {"v2v_bandwidth_hz": dice.log(3e6, 30e6)},
        "rsus": {"count": rsus, "cpu_hz": dice.around(dice.log(2e9, 20e9)), "bandwidth_hz": dice.log(10e6, 100e6)},
        "request_vehicles": {"count": round(dice.log(2, 120)), "cpu_hz": dice.around(rv_hz)},
        "service_vehicles": {"count": dice.whole(0, 30), "cpu_hz": dice.around(dice.log(1e9, 10e9))},
    }


def basic(random: np.random.Generator) -> Keys:
    """The paper's model, with other fleets, sizes and weights."""
    dice = _Dice(random)
    keys = _fleet(dice, rv_hz := dice.log(0.4e9, 4e9))
    subtasks, input_bytes, cycles_per_byte = dice.whole(1, 30), dice.log(10e3, 1e6), dice.log(20, 2000)
    deadline_s = min(subtasks * input_bytes * cycles_per_byte / rv_hz * dice.even(0.7, 3), keys["slot_s"])
    keys["tasks"] = {
        "subtasks": subtasks,
        "edge_probability": dice.even(0.1, 0.6),
        "input_bytes": dice.around(input_bytes),
        "cycles_per_byte": dice.around(cycles_per_byte),
        "deadline_s": dice.around(deadline_s),
        "release_jitter_s": keys["slot_s"] * dice.log(0.005, 1),
    }
    return keys | {"execution": dice.one_of("serial", "parallel"), "delay_weight": dice.even(0.1, 0.95)}


def wider(random: np.random.Generator) -> Keys:
    """With data on edges, cores, a cloud, other RSUs, arrivals, classes and channels too."""
    dice = _Dice(random)
    keys = _fleet(dice, rv_hz := dice.log(0.3e9, 4e9))
    keys["execution"] = dice.one_of("serial", "parallel", "concurrent")
    keys["delay_weight"] = dice.one_of(dice.even(0.1, 0.95), dice.even(0.1, 0.95), dice.even(0.01, 1), 1.0)
    keys["handover_s"] = dice.log(0.0005, 0.02)
    keys["backhaul"] = {"rate_bps": dice.log(50e6, 10e9), "reach": dice.one_of(0, 0, 1, 1, 2, 5)}
    if dice.chance(0.5):
        wire = {"latency_s": dice.log(0.003, 0.1), "rate_bps": dice.log(20e6, 2e9)}
        keys["cloud"] = {"cpu_hz": dice.log(4e9, 40e9), "cores": dice.one_of(2, 8, 64, 64), **wire}
    keys["radio"] |= {"model": dice.one_of("paper", *RADIO_MODELS), "v2v_range_m": dice.even(80, 350)}
    keys["radio"] |= {"fading": dice.one_of("rayleigh", "rayleigh", "rayleigh", "none")}
    keys["radio"] |= {"shadowing_db": dice.one_of(None, None, dice.even(0, 8))}
    keys["rsus"] |= {"downlink_hz": dice.log(10e6, 100e6), "tx_power_w": dice.log(0.2, 5)}
    keys["rsus"] |= {"cores": dice.one_of(1, 1, 2, 4, 8), "cpu_hz": dice.around(dice.log(1.5e9, 15e9))}
    speed_mps = dice.around(dice.even(3, 30))
    for vehicles in keys["request_vehicles"], keys["service_vehicles"]:
        vehicles |= {"cores": dice.one_of(1, 1, 1, 2, 4), "speed_mps": speed_mps}
    keys["request_vehicles"]["tx_power_w"] = dice.around(dice.log(0.1, 1))
    keys["service_vehicles"]["energy_budget_j"] = dice.around(dice.log(3, 100))
    keys["service_vehicles"]["count"] *= dice.chance(0.75)
    for members in "rsus", "request_vehicles", "service_vehicles":
        keys[members]["discipline"] = dice.one_of("fifo", *DISCIPLINES)
    streams = [_stream(dice, keys["slot_s"], rv_hz) for _ in range(dice.one_of(1, 1, 2, 3))]
    keys["miss_penalty"] = dice.chance(0.4) * dice.log(0.1, 5) * min(sum(one["deadline_s"]) / 2 for one in streams)
    classes = {f"class-{at}": one | {"priority": dice.whole(0, 2)} for at, one in enumerate(streams)}
    return keys | {"tasks": {"classes": classes} if len(streams) > 1 else streams[0]}


def _stream(dice: _Dice, slot_s: float, rv_hz: float) -> Keys:
    subtasks, input_bytes, cycles_per_byte = round(dice.log(1, 20)), dice.log(3e3, 2e6), dice.log(20, 3000)
    shape, arrivals = (
        dice.one_of("random", "random", "chain", "chain", "pieces"),
        dice.one_of("slotted", "poisson", "periodic"),
    )
    local_s = input_bytes * cycles_per_byte / rv_hz * (1 if shape == "pieces" else subtasks)
    keys = {"shape": shape, "arrivals": arrivals, "subtasks": dice.one_of(subtasks, [1 + subtasks // 2, subtasks])}
    keys |= {"input_bytes": dice.spread(input_bytes), "deadline_s": dice.around(min(local_s * dice.log(0.3, 3), 4))}
    if dice.chance(0.6):
        keys["cycles_per_byte"] = dice.around(cycles_per_byte)
    else:
        keys["cycles"] = dice.spread(input_bytes * cycles_per_byte)
    if shape == "random":
        keys["edge_probability"] = dice.even(0.1, 0.6)
    if shape != "pieces" and dice.chance(0.65):
        keys |= {"data": "flows", "output_bytes": dice.spread(input_bytes * dice.log(0.05, 2))}
    elif dice.chance(0.5):
        keys["output_bytes"] = dice.spread(input_bytes * dice.log(0.01, 1))
    if arrivals == "slotted":
        return keys | {"release_jitter_s": slot_s * dice.log(0.005, 1)}
    rate_hz = min(dice.log(0.05, 2) / local_s, dice.log(1, _MOST_TASKS_A_SLOT) / slot_s)
    return keys | {"rate_hz": max(rate_hz, 0.2 / slot_s)}


FAMILIES = {"basic": basic, "wider": wider}
