"""Where the time went and the curve of delays, against the rows of the same run."""

from collections import Counter, defaultdict

import numpy as np
import pytest

import offramp
from offramp.runs.folder import RunFolder
from offramp.runs.phases import phases
from support import episode_rows

SMALL = {"slots": 2, "request_vehicles": {"count": 4}}
CLASSES = {"a": {"deadline_s": 0.2, "subtasks": 1}, "b": {"deadline_s": [1, 2], "output_bytes": 1e5}}
WIDE = SMALL | {"execution": "concurrent", "cloud": {}, "tasks": {"arrivals": "poisson", "classes": CLASSES}}


def parts_of(task, subtasks):
    parts = Counter()
    for name, from_s, to_s in (phase for row in subtasks for phase in phases(row)):
        parts[name.replace("wire", "wires")] += to_s - from_s
    room_s = max(row["finish_s"] for row in subtasks) - min(row["decided_s"] for row in subtasks)
    parts = Counter({name: part_s * min(room_s / parts.total(), 1) for name, part_s in parts.items()})
    parts["waiting"] = task["delay_s"] - parts.total()
    return parts


@pytest.mark.parametrize(
    ("scenario", "engine"),
    [
        (SMALL | {"slot_s": 0.2}, "model"),
        (SMALL | {"execution": "parallel"}, "model"),
        (WIDE, "model"),
        # With no network, the wires' times that the services record are all that the rows leave unexplained.
        (WIDE | {"backhaul": {"reach": 1}, "tasks": WIDE["tasks"] | {"data": "flows"}}, "protocol"),
    ],
    ids=["serial", "parallel", "classes", "protocol"],
)
def test_the_parts_are_the_phases_of_the_rows_and_add_up_to_the_mean_delay(scenario, engine, tmp_path):
    summary = offramp.simulate(scenario, "random", 3, engine=engine, out=tmp_path)
    groups = defaultdict(list)
    for tasks, subtasks in (episode_rows(RunFolder(tmp_path), number) for number in range(3)):
        for task in tasks:
            parts = parts_of(task, [row for row in subtasks if row["task"] == task["task"]])
            for name in {"", task["class"]}:
                groups[name].append((task, parts))
    assert groups.keys() == {"", *summary["classes"]}
    for name, group in groups.items():
        own = summary["classes"][name] if name else summary
        expected = {part: np.mean([parts[part] for _, parts in group]) for part in own["delay_parts_s"]}
        assert own["delay_parts_s"] == pytest.approx(expected, abs=1e-7)
        assert sum(own["delay_parts_s"].values()) == pytest.approx(own["mean_delay_s"])
        delays_s, deadlines_s = ([task[key] for task, _ in group] for key in ("delay_s", "deadline_s"))
        curve = own["delay_quantiles_s"]
        assert list(curve.values()) == pytest.approx(np.quantile(delays_s, list(map(float, curve))))
        assert own["deadline_range_s"] == pytest.approx([min(deadlines_s), max(deadlines_s)])


CHAIN = [
    {"id": "a", "input_bytes": 1e5, "cycles": 1e8, "output_bytes": 2e5, "place": "cloud"},
    {"id": "b", "input_bytes": 0, "cycles": 2e7, "after": ["a"], "place": "local"},
]
BY_HAND = {
    "slots": 1,
    "rsus": {"count": 1},
    "cloud": {"latency_s": 0.05, "rate_bps": 1e8, "cpu_hz": 1e10},
    "request_vehicles": [{"id": "rv", "x_m": 0, "y_m": 0, "cpu_hz": 1e9}],
    "service_vehicles": {"count": 0},
    "tasks": [{"id": "t", "vehicle": "rv", "release_s": 0.5, "deadline_s": 1, "subtasks": CHAIN}],
}


@pytest.mark.parametrize(
    ("network", "network_s"),
    [
        (None, 0),
        ({}, 0),
        ({"radio": {"delay_s": 0.01}}, 2 * 0.02),  # A round trip for a's result, and one for b's input.
        ({"radio": {"delay_s": 0.01}, "ask_first": True}, 4 * 0.02),  # And one before each decision.
        ({"radio": {"delay_s": 0.01}, "wired": {"delay_s": 0.003}}, 0.04 + 3 * 0.003),  # Three transfers are wired.
    ],
)
def test_the_wires_take_their_own_time_whatever_the_network_adds(network, network_s):
    summary = offramp.simulate(BY_HAND | ({} if network is None else {"network": network}), "scripted", tasks=True)
    a, b = summary["tasks"]["t"]["subtasks"].values()
    # a's 0.8 Mbit go to the cloud, word of its end comes back, and then its 1.6 Mbit come.
    expected = {"wires": (0.05 + 0.008) + 0.05 + (0.05 + 0.016), "network": network_s, "computing": 0.01 + 0.02}
    expected |= {"upload": a["upload_s"], "download": b["fetch_s"], "queue": 0, "waiting": 0}
    expected |= {"link_wait": 0, "padding": 0}
    assert summary["delay_parts_s"] == pytest.approx(expected, abs=1e-6)
    assert sum(expected.values()) == pytest.approx(summary["mean_delay_s"], abs=1e-6)


def test_the_round_trip_to_an_sv_that_refuses_is_the_networks():
    rvs = [{"id": name, "x_m": x_m, "y_m": 0} for name, x_m in (("one", 0), ("two", 5))]
    subtasks = [{"id": "a", "input_bytes": 1e4, "cycles": 1e8}]
    scenario = {"slots": 1, "network": {"radio": {"delay_s": 0.01}}, "request_vehicles": rvs}
    scenario |= {"service_vehicles": [{"id": "sv", "x_m": 10, "y_m": 0}]}
    scenario["tasks"] = [
        {"id": rv["id"], "vehicle": rv["id"], "release_s": 0.5, "deadline_s": 1, "subtasks": subtasks} for rv in rvs
    ]
    summary = offramp.simulate(scenario, lambda decision: {one.kind: one for one in decision.places}.get("sv", "local"))
    assert summary["refusals"] == 1
    assert summary["places"]["sv"] == 0.5
    parts_s = summary["delay_parts_s"]
    assert (parts_s["network"], parts_s["wires"], parts_s["waiting"]) == pytest.approx((0.02, 0, 0), abs=1e-6)
