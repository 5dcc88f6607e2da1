"""What a decision of `greedy` costs in the wider model, and how that grows. Times are CPU time, taken in turns.

python benchmarks/wider.py
"""

import statistics
import time

import offramp

TURNS = 7
EVERYTHING = {
    "execution": "concurrent",
    "miss_penalty": 1,
    "backhaul": {"reach": 1},
    "cloud": {"latency_s": 0.015},
    "radio": {"model": "3gpp-highway"},
    "rsus": {"cores": 2, "cpu_hz": [2e9, 4e9], "discipline": "priority"},
    "request_vehicles": {"cores": 2, "discipline": "deadline"},
    "service_vehicles": {"cores": 2, "discipline": "shared"},
    "tasks": {
        "arrivals": "poisson",
        "data": "flows",
        "classes": {
            "graphs": {"rate_hz": 0.4, "cycles_per_byte": {"lognormal": [150, 50]}},
            "urgent": {"arrivals": "periodic", "rate_hz": 0.5, "priority": 1, "shape": "chain", "subtasks": 3},
        },
    },
}

STUDY_KEYS = {
    "execution": "immediate",
    "decide_every_s": 0.005,
    "on_lost": "fail",
    "failure_penalty": 2,
    "radio": {"access": "any", "handover": False, "fading": "rician", "rician_k": 4, "v2v_rate_bps": 50e6},
    "backhaul": {"channels": 2},
    "cloud": {"channels": 2, "capacity": 80},
    "rsus": {
        "range_m": 220,
        "capacity": 6,
        "uplink": {"channels": 4, "discipline": "priority"},
        "downlink": {"channels": 2, "discipline": "fifo", "rate_bps": 100e6},
        "background": {"rate_hz": 5, "cycles": {"exponential": 100e6}},
        "attributes": {"price": [1, 3]},
    },
    "tasks": {"on_deadline": "drop", "attributes": {"value": [1, 10]}},
}


def fleet(times):
    counts = {"road.length_m": 1000, "rsus.count": 3, "request_vehicles.count": 20, "service_vehicles.count": 8}
    return EVERYTHING, {key: count * times for key, count in counts.items()}, 200 // times


def one_rsu(cores, tasks):
    """Too slow to compute for themselves, RVs release tasks at one RSU."""
    members = {"request_vehicles": {"count": 10, "cpu_hz": 1e3, "tx_power_w": 0.2}, "service_vehicles": {"count": 0}}
    rsus = {"count": 1, "cores": cores, "cpu_hz": 4e9, "discipline": "deadline"}
    tasks = {"subtasks": 1, "input_bytes": 100, "cycles": {"exponential": 4e7}} | tasks
    return {"execution": "concurrent", "delay_weight": 1, "rsus": rsus, "tasks": tasks, **members}


def cores(count):
    """At a load of 0.9."""
    return one_rsu(count, {"arrivals": "poisson", "rate_hz": 9 * count}), {"slot_s": 20 / count}, 12


def queue(length):
    """Twice as many tasks as that come at a slot's start, so on average they meet so many."""
    tasks = {"release_jitter_s": 0, "subtasks": length // 5, "shape": "pieces", "cycles": 8e6 * length}
    return one_rsu(1, tasks), {"slot_s": 0.04 * length, "slots": 10_000 // length}, 12


RUNS = {
    "the paper's setting": (None, {}, 200),
    "every feature on": fleet(1),
    "the same with a study's keys": (EVERYTHING, STUDY_KEYS, 200),
    "2,000 RVs": fleet(100),
    "1 core": cores(1),
    "64 cores": cores(64),
    "a queue of 10": queue(10),
    "a queue of 1,000": queue(1000),
}


def seconds_a_decision(scenario, overrides, episodes):
    began_s = time.process_time()
    decisions = offramp.simulate(scenario, "greedy", episodes, overrides=overrides, workers=1)["decisions"]
    return (time.process_time() - began_s) / decisions


if __name__ == "__main__":
    turns = [{name: seconds_a_decision(*run) for name, run in RUNS.items()} for _ in range(TURNS)]
    for name in RUNS:
        median_s = statistics.median(turn[name] for turn in turns)
        print(f"{name}: {median_s * 1e6:.2f} µs a decision, {1 / median_s:,.0f} a CPU-second")
