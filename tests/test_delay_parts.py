"""Where the time went and the curve of delays, against the rows of the same run."""

from collections import Counter, defaultdict

import numpy as np
import pytest

import offramp
from offramp.runs.folder import RunFolder
from offramp.runs.phases import phases
from support import case

SMALL = {"slots": 2, "request_vehicles": {"count": 4}}
CLASSES = {"a": {"deadline_s": 0.2, "subtasks": 1}, "b": {"deadline_s": [1, 2], "output_bytes": 1e5}}
WIDE = SMALL | {"execution": "concurrent", "cloud": {}, "tasks": {"arrivals": "poisson", "classes": CLASSES}}


def parts_of(task, subtasks):
    parts = Counter()
    for name, from_s, to_s in (phase for row in subtasks for phase in phases(row)):
        parts[name.replace("wire", "transit")] += to_s - from_s
    room_s = max(row["finish_s"] for row in subtasks) - min(row["decided_s"] for row in subtasks)
    parts = Counter({name: part_s * min(room_s / parts.total(), 1) for name, part_s in parts.items()})
    parts["waiting"] = task["delay_s"] - parts.total()
    return parts


@pytest.mark.parametrize(
    "scenario",
    [
        SMALL | {"slot_s": 0.2},
        SMALL | {"execution": "parallel"},
        WIDE,
        WIDE | {"network": {"radio": {"delay_s": 0.01}}},
    ],
    ids=["serial", "parallel", "classes", "network"],
)
def test_the_parts_are_the_phases_of_the_rows_and_add_up_to_the_mean_delay(scenario, tmp_path):
    summary, groups = offramp.simulate(scenario, "random", 3, out=tmp_path), defaultdict(list)
    for tasks, subtasks in map(RunFolder(tmp_path).read_rows, range(3)):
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


def test_a_networks_round_trip_shows_in_transit_and_the_reference_case_has_every_part():
    one = {"slots": 1, "rsus": {"count": 1}, "request_vehicles": {"count": 2}, "tasks": {"subtasks": 1}}
    plain, slow = (offramp.simulate(one | more, "mec") for more in ({}, {"network": {"radio": {"delay_s": 0.02}}}))
    assert [own["delay_parts_s"]["transit"] for own in (plain, slow)] == pytest.approx([0, 0.04], abs=1e-6)
    path, expected = case("every-place")
    rows, parts_s = expected["tasks"]["t"]["subtasks"].values(), offramp.simulate(path, "scripted")["delay_parts_s"]
    computing_s, upload_s = (
        sum(row["compute_end_s"] - row["compute_start_s"] for row in rows),
        sum(row["upload_s"] for row in rows),
    )
    assert parts_s["upload"] / parts_s["computing"] == pytest.approx(upload_s / computing_s)
    assert min(parts_s["transit"], parts_s["download"]) > 0
