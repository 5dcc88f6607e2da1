"""A route is data: its estimate, its times in both engines and its bars all follow from its legs."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import TaskRecord
from offramp.wire.v1.offloading_pb2 import Result
from offramp_testbed.play import engines
from strategies import wider_scenarios
from support import ROOT, listed, saved, subtask, sv_that_turns_away, task
from virtual_clock import VirtualTestbed

PLACES = ["mec", "rsu-1", "sv-0", "cloud", "local", "rsu-1", "cloud"]


def chain(**keys):
    stages = [
        subtask(f"s{at}", 1e5, 2e8, output_bytes=2e5, place=place, after=[f"s{at - 1}"] if at else [])
        for at, place in enumerate(PLACES)
    ]
    tasks = [task("t", "rv-0", *stages, deadline_s=9)]
    return listed(rsus=[100, 300], svs=[60], tasks=tasks, backhaul={"reach": 1}, cloud={}, **keys)


def test_alone_and_at_rest_each_route_takes_what_was_expected():
    expected = {}

    def choose(decision):
        [place] = [one for one in decision.places if one.name == PLACES[int(decision.subtask.id[1:])]]
        expected[decision.subtask.id] = place
        return place

    rows = offramp.simulate(chain(), choose, tasks=True)["tasks"]["t"]["subtasks"]
    assert len(rows) == len(PLACES)
    for name, row in rows.items():
        assert row["joined_s"] - row["decided_s"] == pytest.approx(expected[name].inputs_s)
        assert row["finish_s"] - row["decided_s"] == pytest.approx(expected[name].expected_delay_s)
        assert row["energy_j"] == pytest.approx(expected[name].expected_energy_j)


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_a_run_folder_has_each_radio_leg(tmp_path, engine):
    offramp.simulate(chain(), "scripted", out=tmp_path / "run", engine=engine)
    hops = RunFolder(tmp_path / "run").hops(0, {"t"})
    assert [f"{hop['subtask']}: {hop['sender']} to {hop['receiver']}" for hop in hops] == [
        "s0: rv-0 to rsu-0",
        "s1: rv-0 to rsu-0",
        "s2: rsu-0 to rv-0",
        "s2: rv-0 to sv-0",
        "s2: sv-0 to rv-0",
        "s3: rv-0 to rsu-0",
        "s4: rsu-0 to rv-0",
        "s5: rv-0 to rsu-0",
        "s6: rv-0 to rsu-0",
        "s6: rsu-0 to rv-0",
    ]


@given(wider_scenarios(), st.sampled_from(["model", "protocol"]), st.integers(0, 99))
def test_a_subtasks_hops_add_up_to_its_recorded_radio_times(scenario, engine, seed):
    world = World(load_scenario(scenario), seed)
    outcome = next(engines.play(world, load_policy("random"), [0], engine, logs_hops=True))
    hops = outcome.hops()
    progress = outcome.progress
    summed_s = np.bincount(hops["subtask"], hops["end_s"] - hops["start_s"], len(progress))
    assert summed_s == pytest.approx(progress["upload_s"] + progress["fetch_s"] + progress["download_s"], abs=1e-9)


def test_only_the_last_attempt_has_its_hops_on_record(tmp_path):
    world = World(load_scenario(sv_that_turns_away(tmp_path)), 0)
    outcome = next(engines.play(world, load_policy("nearest"), [0], logs_hops=True))
    [progress] = outcome.progress[outcome.progress["lost_results"] > 0]
    assert len(outcome.logged_hops) > len(outcome.hops())
    assert outcome.hops()["start_s"].min() >= progress.decided_s


def test_many_rvs_gather_many_far_inputs_of_one_graph_at_once(tmp_path):
    """Tasks that are drawn from one file share its flows' rows, but each has legs of its own."""
    nodes = [{"id": f"a{at}", "cycles": 2e9, "input_bytes": 100} for at in range(24)]
    links = [{"source": node["id"], "target": "join", "bytes": 1000} for node in nodes]
    graph = {"directed": True, "nodes": [*nodes, {"id": "join", "cycles": 1e4, "input_bytes": 0}], "links": links}
    (tmp_path / "graph.json").write_text(json.dumps(graph))
    scenario = {"slots": 1, "cloud": {"cpu_hz": 1e11, "cores": 1000, "latency_s": 0.1}}
    scenario["tasks"] = {"files": [str(tmp_path / "graph.json")], "data": "flows"}
    result = offramp.simulate(scenario, lambda decision: "local" if decision.subtask.id == "join" else "cloud")
    assert result["finished"] == 20


def test_a_subtask_whose_server_tells_no_hops_has_none_on_record():
    def forget_hops(_, message):
        if isinstance(message, Result):
            message.timing.ClearField("hops")

    scenario = listed(svs=[60], tasks=[task("t", "rv-0", subtask(output_bytes=1e5))])
    [record] = VirtualTestbed(scenario, "nearest", drop=forget_hops).play().messages(TaskRecord)
    assert record.subtasks[0].download_s > 0
    assert not record.subtasks[0].hops


@pytest.fixture
def as_in_the_manual(tmp_path):
    """Return what runs Python, uncompiled, on a copy of the model with the edits under one heading of the manual."""

    def edit(heading, file):
        shutil.copytree(ROOT / "core/offramp", tmp_path / "offramp", ignore=shutil.ignore_patterns("__pycache__"))
        section = (ROOT / "docs/how-to/changing-the-model.md").read_text().split(f"## {heading}")[1].split("\n## ")[0]
        path = tmp_path / "offramp/model" / file
        for lines in re.findall(r"```diff\n(.*?)```", section, re.DOTALL):
            old, new = (
                "".join(line[1:] for line in lines.splitlines(True) if line[0] in signs) for signs in (" -", " +")
            )
            assert path.read_text().count(old) == 1
            path.write_text(path.read_text().replace(old, new))

        def run(*arguments):
            variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
            done = subprocess.run(
                [sys.executable, *map(str, arguments)], cwd=tmp_path, env=variables, capture_output=True, check=False
            )
            assert done.returncode == 0, done.stderr.decode()
            return json.loads(done.stdout)

        return run

    return edit


def test_the_manuals_new_discipline_reorders_a_queue_when_it_is_set(as_in_the_manual, tmp_path):
    run = as_in_the_manual("A new queue discipline", "resource.py")
    tasks = [task(f"t{at}", f"rv-{at}", subtask(cycles=6e9), release_s=at / 10) for at in range(4)]
    scenario = saved(listed(rvs=[50] * 4, tasks=tasks) | {"rsus": {"count": 1, "cpu_hz": 6e9}}, tmp_path)
    for engine in ("model", "protocol"):
        options = "--policy=mec", "--set=rsus.discipline=lcfs", f"--engine={engine}", "--tasks", "--json"
        rows = run("-m", "offramp_testbed", "simulate", scenario, *options)["tasks"].values()
        starts_s = [row["subtasks"]["a"]["compute_start_s"] for row in rows]
        assert [start_s - starts_s[0] for start_s in starts_s] == pytest.approx([0, 3, 2, 1])


RELAYED = """
import json, sys, offramp
from pathlib import Path
from offramp.runs.folder import RunFolder
from offramp.runs.phases import phases
from offramp_testbed.analysis.schedules import one_task, part_of, source_of_run

def choose(decision):
    found["expected_s"] = decision.places[1].expected_delay_s
    return "mec"

found = {}
found["delay_s"] = offramp.simulate(sys.argv[1], choose, engine=sys.argv[2], out=sys.argv[2])["mean_delay_s"]
folder = RunFolder(Path(sys.argv[2]))
found["hops"] = [[hop["sender"], hop["receiver"]] for hop in folder.hops(0, {"t"})]
[schedule] = part_of([source_of_run(folder, 0)], one_task("t"), 0, 1.0)[0].values()
found["bars"] = [phase.name for phase in phases(schedule.subtasks[0])]
print(json.dumps(found))
"""


def test_the_manuals_relay_is_expected_timed_and_drawn_with_no_other_edit(as_in_the_manual, tmp_path):
    run = as_in_the_manual("A new leg", "routes.py")
    scenario = listed(rsus=[400], rvs=[0], svs=[100], tasks=[task("t", "rv-0", subtask("a", 1e6))])
    direct_s = offramp.simulate(scenario, "mec")["mean_delay_s"]
    model, protocol = (run("-c", RELAYED, saved(scenario, tmp_path), engine) for engine in ("model", "protocol"))
    for found in (model, protocol):
        assert found["hops"] == [["rv-0", "sv-0"], ["sv-0", "rsu-0"]]
        assert found["bars"] == ["upload", "upload", "computing"]
        assert found["delay_s"] == pytest.approx(found["expected_s"])
    assert protocol["delay_s"] == pytest.approx(model["delay_s"])
    assert model["delay_s"] != pytest.approx(direct_s)
