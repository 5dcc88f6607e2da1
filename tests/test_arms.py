"""A fleet with several policies: given at the start, or rolled out."""

import asyncio
import json
import re
import signal

import grpc
import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import TensorProto, helper, numpy_helper

import offramp
from offramp.net.transport import Endpoint, listening
from offramp.policies import load_policy, mixed
from offramp.policies.kept import keep_policy
from offramp.policies.mix import share_of
from offramp.protocol import rollouts
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp.wire.v1.base_station_pb2 import JoinRequest, PolicyPart
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub, add_BaseStationServicer_to_server
from offramp_bs.run import Plan, Run
from offramp_bs.service import BaseStation
from offramp_testbed.observe.killed_run import complete_from_journal
from offramp_testbed.pages.replay import MOST_EPISODES
from recovery import journal, process_of, wait_until
from support import FEW_PROCESSES, listed, run, run_json, saved, started, task

RVS = [f"rv-{at}" for at in range(4)]
SCENARIO = listed(rvs=(20, 40, 60, 80), tasks=[task(f"t{at}", name) for at, name in enumerate(RVS)])


def always_local(weights=1, *, nan_in_use=False):
    """An actor with that many weights. One that is `nan_in_use` fails only on inputs that are not blank."""
    shapes = {"mask": ["n", 10], "context": ["n", 21], "scores": ["n", 10]}
    mask, context, scores = (helper.make_tensor_value_info(key, TensorProto.FLOAT, shapes[key]) for key in shapes)
    constants = {"liking": np.eye(10)[1], "ballast": np.zeros(weights), "sign": np.array(-1 if nan_in_use else 0)}
    nodes = [
        helper.make_node("ReduceSum", ["context"], ["sum"]),
        helper.make_node("Mul", ["sum", "sign"], ["signed"]),
        helper.make_node("Sqrt", ["signed"], ["root"]),
        helper.make_node("ReduceSum", ["ballast"], ["zero"]),
        helper.make_node("Sum", ["mask", "liking", "root", "zero"], ["scores"]),
    ]
    tensors = [numpy_helper.from_array(value.astype(np.float32), name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "g", [mask, context], [scores], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def places_by_policy(folder):
    rows = pd.read_csv(folder / "subtasks.csv").merge(pd.read_csv(folder / "tasks.csv"), on=["episode", "task"])
    return rows.groupby("policy").place.agg(set).to_dict()


def test_a_share_is_the_nearest_whole_number_and_contains_every_smaller_one():
    ids = [f"rv-{at}" for at in range(17)]
    smaller = set()
    for share in np.linspace(0, 1, 41):
        chosen = set(share_of(ids, share))
        assert abs(len(chosen) - 17 * share) <= 0.5
        assert smaller <= chosen == set(share_of(ids[::-1], share))
        smaller = chosen


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_each_arm_decides_by_its_own_policy_and_has_its_own_figures(tmp_path, engine):
    summary = offramp.simulate(SCENARIO, "local", 2, share=0.25, others="mec", engine=engine, out=tmp_path)
    assert places_by_policy(tmp_path) == {"local": {"local"}, "mec": {"mec"}}
    assert summary["policies"]["local"]["vehicles"] == share_of(RVS, 0.25)
    for name, rows in pd.read_csv(tmp_path / "tasks.csv").groupby("policy"):
        arm = summary["policies"][name]
        assert arm["finished"] == len(rows)
        assert arm["mean_cost"] == pytest.approx(rows.cost.mean())
        assert arm.get("released") == (len(rows) if engine == "protocol" else None)


def test_a_whole_share_or_none_is_the_policy_alone():
    for share, alone in ((1, "coop"), (0, "dcom")):
        mix = offramp.simulate(policy="coop", share=share, others="dcom")
        assert mix["mean_cost"] == offramp.simulate(policy=alone)["mean_cost"]


def test_two_functions_of_one_name_are_two_arms():
    arms = offramp.simulate(SCENARIO, lambda _: "local", share=0.5, others=lambda _: "mec")["policies"]
    assert [arm["places"]["local"] for arm in arms.values()] == [1, 0]


def test_a_comparison_mixes_the_given_policies_and_keeps_its_baselines_whole():
    policies = offramp.compare(SCENARIO, ["coop", "local"], 2, share=0.5, others="mec")["policies"]
    arms = {name: list(summary.get("policies", ())) for name, summary in policies.items()}
    assert arms == {"coop": ["coop", "mec"], "local+mec": ["local", "mec"], "mec": [], "greedy": [], "local": []}


@pytest.mark.parametrize(
    ("share", "others"),
    [
        (1.5, "mec"),
        (float("nan"), "mec"),
        ("0.5", "mec"),
        (0.5, None),
        (None, "mec"),
        (0.5, "hindsight"),
        (0.5, "scripted"),
    ],
)
def test_a_wrong_mix_is_refused(share, others):
    with pytest.raises(offramp.InputError, match=r"share|scripted"):
        offramp.simulate(SCENARIO, "greedy", share=share, others=others)


def test_a_kept_mix_is_the_same_mix(tmp_path):
    mix = mixed(load_policy("coop"), 0.3, load_policy("dcom"))
    kept = load_policy(keep_policy(mix, tmp_path))
    assert kept.layers == mix.layers
    assert kept.fingerprint == mix.fingerprint


def test_the_bs_refuses_what_is_wrong_or_too_late_and_then_nothing_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(rollouts, "MAX_ROLLOUT_BYTES", 10_000)
    played = Run(Plan(load_scenario(SCENARIO), 0, 1, 1.0), tmp_path)
    played.admit(JoinRequest(kind="rv", shards=1, policy="mec", policy_fingerprint="mec"), 0)
    station = BaseStation(played, Endpoint(), None)
    wrong = {
        "not a number": {"policy": "a.onnx", "model": always_local(nan_in_use=True).SerializeToString()},
        "a.onnx: not an ONNX model": {"policy": "a.onnx", "model": b"print()"},
        "over the limit": {"policy": "a.onnx", "model": bytes(10_001)},
        "give FILE.onnx": {"policy": "mine.py"},
        "none of the run's 4 RVs": {"policy": "local", "share": 0.1},
        "from 0 to 1": {"policy": "local", "share": float("nan")},
        "needs a `place`": {"policy": "scripted"},
    }

    def register(server):
        add_BaseStationServicer_to_server(station, server)
        return []

    async def ask():
        async with listening(Endpoint(), register) as at, grpc.aio.insecure_channel(at.address) as channel:
            for cause, part in wrong.items():
                with pytest.raises(grpc.aio.AioRpcError, match=f"(?s)INVALID_ARGUMENT.*{cause}"):
                    await BaseStationStub(channel).RollOut([PolicyPart(**part)])
            played.begin_episode(0)
            with pytest.raises(grpc.aio.AioRpcError, match="episode 0 is the run's last"):
                await BaseStationStub(channel).RollOut([PolicyPart(policy="coop")])

    asyncio.run(ask())
    assert played.rollouts == []
    assert journal(tmp_path, "rollout") == []
    assert list(tmp_path.rglob("*.onnx")) == []


def test_rollouts_reach_the_vehicles_outlast_restarts_and_are_reported(tmp_path):
    folder = tmp_path / "run"
    actor = tmp_path / "actor.onnx"
    onnx.save(always_local(1_200_000), actor, save_as_external_data=True, location="weights")
    mix = "--policy=mec", "--share=0.75", "--others=greedy"

    def play_through(episode):
        wait_until(lambda: any(one["episode"] >= episode for one in journal(folder, "ended")))

    with started("up", saved(SCENARIO, tmp_path), *mix, "--forever", *FEW_PROCESSES, "--out", folder, "--json") as up:
        play_through(0)
        rolled = run("rollout", folder, "--policy", actor, "--share", 0.5, "--json")
        assert f"is trying {actor}" in rolled.stderr
        first = json.loads(rolled.stdout)
        assert first["vehicles"] == share_of(RVS, 0.5)
        assert first["fingerprint"] == load_policy(actor).fingerprint
        actor.unlink()
        second = run_json("rollout", folder, "--policy", "LOCAL", "--share", 0.25)
        play_through(second["episode"])
        assert not journal(folder, "lost")
        for victim in [process_of(up, pattern) for pattern in ("offramp_testbed bs", "--role request")]:
            victim.kill()
        wait_until(lambda: journal(folder, "restarted") and len(journal(folder, "joined")) > 2)
        play_through(last := len(journal(folder, "started")))
        up.send_signal(signal.SIGINT)
        output, notes = up.communicate()

    summary = json.loads(output)
    told = list(map(int, re.findall(r"playing episode (\d+)", notes)))
    assert told == sorted(told) != []
    tasks = pd.read_csv(folder / "tasks.csv")
    before = ["mec", "mec", "mec", "greedy"]
    after = ["local", str(actor), "mec", "greedy"]
    ranked = list(dict.fromkeys(name for share in (0.25, 0.5, 0.75, 1) for name in share_of(RVS, share)))
    for episode, names in ((first["episode"] - 1, before), (second["episode"], after), (last, after)):
        assert tasks[tasks.episode == episode].set_index("vehicle").policy[ranked].tolist() == names
    assert places_by_policy(folder)[str(actor)] == places_by_policy(folder)["local"] == {"local"}
    assert summary["policies"][str(actor)]["simulated"]["places"]["local"] == 1
    assert sum(arm["released"] for arm in summary["policies"].values()) == summary["released"]
    page = (folder / "report.html").read_text()
    replayed = tasks[tasks.episode < MOST_EPISODES].policy  # On a busy machine, a rollout may come after these.
    assert set(re.findall(r'"policy":"(.*?)"', page)) == set(replayed.replace(str(actor), actor.name))
    assert "share servers" in page
    assert str(tmp_path) not in page
    assert "127.0.0.1" not in page
    assert "has ended" in run("rollout", folder, "--policy", "mec").stderr

    (folder / "summary.json").unlink()
    complete_from_journal(RunFolder(folder))
    again = RunFolder(folder).summary()["policies"][str(actor)]
    assert again["simulated"]["mean_cost"] == summary["policies"][str(actor)]["simulated"]["mean_cost"]
