"""The model engine over a network, against sums worked out by hand and against the protocol engine."""

import pickle

import numpy as np
import pytest

import offramp
from offramp import simulator
from offramp.episodes import World
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator.batch import Batch

CROWD = {"slots": 2, "road": {"length_m": 500}, "rsus": {"count": 2}, "request_vehicles": {"count": 8}}
CROWD |= {"service_vehicles": {"count": 4}}
PIPELINE = CROWD | {
    "execution": "concurrent",
    "backhaul": {"reach": 1},
    "cloud": {"cpu_hz": 12e9, "latency_s": 0.01},
    "tasks": {"shape": "chain", "subtasks": 4, "data": "flows", "output_bytes": [20e3, 200e3]},
}
DROPS = CROWD | {"execution": "immediate", "tasks": {"subtasks": 4, "deadline_s": [0.1, 0.4], "on_deadline": "drop"}}
LOSSY = {"radio": {"delay_s": {"exponential": 0.01}, "loss": 0.05, "retry_s": 0.7}, "wired": {"delay_s": [0, 0.01]}}


def radio(delay_s, **more):
    return {"network": {"radio": {"delay_s": delay_s}, **more}}


def listed(*tasks, **keys):
    """Two RVs and an SV that stand still beside an RSU. Each task is an RV, a release and its subtasks."""
    vehicle = {"x_m": 0, "y_m": 10, "vx_mps": 0, "cpu_hz": 1e9}
    return {
        "radio": {"fading": "none"},
        "rsus": [{"id": "rsu", "x_m": 0, "y_m": 0, "cpu_hz": 4e9}],
        "cloud": {"cpu_hz": 8e9, "latency_s": 0.02},
        "request_vehicles": [{"id": "a", **vehicle}, {"id": "b", **vehicle}],
        "service_vehicles": [{"id": "sv", **vehicle, "x_m": 20, "cpu_hz": 2e9, "energy_budget_j": 100}],
        "tasks": [
            {"id": f"t{at}", "vehicle": rv, "release_s": release_s, "deadline_s": 5, "subtasks": subtasks}
            for at, (rv, release_s, subtasks) in enumerate(tasks)
        ],
        **keys,
    }


def subtask(place, name="s", **keys):
    return {"id": name, "input_bytes": 100e3, "cycles": 400e6, "place": place, **keys}


def played(scenario, policy="scripted", engine="model"):
    return offramp.simulate(scenario, policy, engine=engine, tasks=True)


def delays_s(scenario, engine="model"):
    return [task["delay_s"] for task in played(scenario, engine=engine)["tasks"].values()]


@pytest.mark.parametrize(
    ("place", "ask_first", "radio_trips", "wired_trips"),
    [
        ("local", False, 0, 0),
        ("mec", False, 1, 0),
        ("sv", False, 1, 0),
        ("cloud", False, 1, 1),
        ("local", True, 1, 0),
        ("mec", True, 2, 0),
    ],
)
def test_a_subtask_pays_for_its_round_trips(place, ask_first, radio_trips, wired_trips):
    scenario = listed(("a", 0.5, [subtask(place)]))
    result = played(scenario | radio(0.03, wired={"delay_s": 0.004}, ask_first=ask_first))
    added_s = 0.06 * radio_trips + 0.008 * wired_trips
    assert result["mean_delay_s"] == pytest.approx(delays_s(scenario)[0] + added_s)
    assert result["delay_parts_s"]["network"] == pytest.approx(added_s)
    assert not result["network_ignored"]


@pytest.mark.parametrize("execution", ["serial", "parallel", "immediate"])
def test_a_script_takes_as_long_as_in_the_protocol(execution):
    places = ["mec", "cloud", "sv", "local", "mec"]
    subtasks = [subtask(place, f"s{at}", output_bytes=50e3) for at, place in enumerate(places)]
    for follower in subtasks[1:4]:
        follower["after"] = {"s0": 40e3}
    scenario = listed(("a", 0.5, subtasks), execution=execution, **radio(0.03, wired={"delay_s": 0.004}))
    assert delays_s(scenario) == pytest.approx(delays_s(scenario, "protocol"))


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_a_policy_sees_the_measured_round_trip_and_old_loads(engine):
    seen = {}

    def note(decision):
        rsu = decision.places[1]
        seen[decision.task.id] = rsu.load, rsu.return_s
        return rsu

    slow = [subtask("mec", cycles=4e9)]
    played(listed(("a", 0.5, slow), ("b", 0.55, slow), execution="concurrent", **radio(0.04)), note, engine)
    assert seen == {"t0": (0, pytest.approx(0.08)), "t1": (0, pytest.approx(0.08))}
    played(listed(("a", 0.5, slow), ("b", 0.9, slow), **radio(0.04)), note, engine)
    assert seen["t1"][0] == 1


def test_an_sv_refuses_the_rv_that_has_not_heard_of_its_lease():
    scenario = listed(("a", 0.5, [subtask("sv")]), ("b", 0.51, [subtask("sv")]), **radio(0.03))
    assert delays_s(scenario)[1] == pytest.approx(0.06 + 0.4)
    assert delays_s(scenario) == pytest.approx(delays_s(scenario, "protocol"))


def test_an_rv_gives_up_in_an_outage_as_in_the_protocol(tmp_path):
    trace = tmp_path / "link.csv"
    trace.write_text("time_s,rtt_ms\n0,20\n3,lost\n6,20\n")
    scenario = listed(*(("a", 1.3 * at, [subtask("mec")]) for at in range(8)), network={"radio": {"trace": str(trace)}})
    model, protocol = (played(scenario, engine=engine) for engine in ("model", "protocol"))
    assert model["fallbacks"] == protocol["fallbacks"] > 0
    assert model["mean_delay_s"] == pytest.approx(protocol["mean_delay_s"], rel=0.02)


@pytest.mark.parametrize("scenario", [CROWD | radio(0.025), PIPELINE | radio(0.01, wired={"delay_s": 0.01})])
def test_it_is_close_to_the_protocol(scenario):
    model, protocol = (offramp.simulate(scenario, "greedy", 2, engine=engine) for engine in ("model", "protocol"))
    assert model["mean_cost"] == pytest.approx(protocol["mean_cost"], rel=0.05)
    assert model["mean_cost"] > 1.15 * offramp.simulate(scenario | {"network": None}, "greedy", 2)["mean_cost"]


@pytest.mark.parametrize("scenario", [CROWD, PIPELINE, DROPS])
@pytest.mark.parametrize("ask_first", [False, True])
def test_every_task_ends_and_is_paid_for_once_whatever_the_link_does(scenario, ask_first):
    scenario = scenario | {"network": LOSSY | {"ask_first": ask_first}}
    world = World(load_scenario(scenario), 0)
    alone, together = (list(simulator.play(world, load_policy("random"), range(3), size)) for size in (1, 3))
    assert [one.cost.tolist() for one in alone] == [one.cost.tolist() for one in together]
    assert any(one.progress["withdrawals"].any() for one in alone)

    env = offramp.env.gym_env(scenario)
    random = np.random.default_rng(0)
    env.reset(seed=1)
    total = 0.0
    is_over = False
    while not is_over:
        _, reward, is_over, _, info = env.step(random.choice(np.flatnonzero(env.action_masks())))
        total += reward
    assert -total == pytest.approx(info["summary"]["mean_cost"] * info["summary"]["ended"])
    assert info["summary"]["delay_parts_s"]["network"] > 0


def test_a_server_works_on_a_dropped_task_until_its_cancel_is_there():
    scenario = listed(("a", 0.5, [subtask("mec", cycles=4e9)]), ("b", 0.6, [subtask("mec")]), **radio(0.03))
    scenario["tasks"][0] |= {"deadline_s": 0.3, "on_deadline": "drop"}
    assert delays_s(scenario)[1] == pytest.approx(0.8 + 0.03 + 0.1 + 0.03 - 0.6)
    assert delays_s(scenario) == pytest.approx(delays_s(scenario, "protocol"))


def test_a_copy_of_a_batch_goes_on_alike():
    policy = load_policy("coop")
    batch = Batch(World(load_scenario(CROWD | {"network": LOSSY}), 0), [0])
    batch.start(policy)
    costs = []
    for one in (pickle.loads(pickle.dumps(batch)), batch):
        while len(one.playing):
            one.commit(policy.choose(one, np.arange(1)))
        costs.append(one.outcomes()[0].cost.tolist())
    assert costs[0] == costs[1]


def test_a_world_without_its_network_is_the_plain_model():
    world = World(load_scenario(CROWD | radio(0.02)), 0)
    plain = World(load_scenario(CROWD), 0)
    slow, ideal, expected = (
        next(simulator.play(one, load_policy("greedy"), [0])).cost.sum()
        for one in (world, world.without_network(), plain)
    )
    assert slow > ideal == expected


def test_a_joint_policy_is_refused_and_not_given_its_messages_for_nothing():
    @offramp.joint
    def all_local(decisions):
        return [decision.places[0] for decision in decisions]

    with pytest.raises(offramp.InputError, match="use `--engine protocol`"):
        offramp.simulate(CROWD | radio(0.01) | {"decide_every_s": 0.1}, all_local, engine="model")


def test_polls_do_not_keep_an_endless_episode_going():
    scenario = listed(("a", 0.5, [subtask("local", cycles=1e18)]), service_vehicles=[], cloud=None, **radio(0.01))
    with pytest.raises(offramp.InputError, match="never ends"):
        played(scenario)
