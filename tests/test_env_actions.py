"""Actions beyond the place: as a dictionary and as a vector in the environments, and as an ONNX file's outputs."""

import copy
import subprocess
import sys

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from pettingzoo.test import api_test, seed_test
from stable_baselines3.common.env_checker import check_env as check_for_sb3

import offramp
from models import floats, model_of, node
from offramp import Action, InputError
from offramp.env import aec_env, gym_env, vector_env
from offramp.env.sb3 import Sb3VecEnv
from offramp.episodes import World
from offramp.model.observation.common import LOCAL_ACTION, MEC_ACTION, RELATIVE_COST
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.simulator import play
from support import FEW_PROCESSES, ROOT, listed, run_json

ALL = ["tx_power_w", "cpu_hz", "link_share", "fraction"]
SHORT = {"slots": 1, "request_vehicles": {"count": 4}, "actions": ALL}
SHARES = {"tx_power_share": 0.5, "cpu_share": 0.75, "link_share": 0.625, "fraction": 0.875, "local_cpu_share": 0.25}


def greedy_with_shares(decision):
    place = min(decision.places, key=lambda place: place.expected_cost)
    return Action(
        place,
        tx_power_w=0.5 * decision.vehicle.tx_power_w,
        cpu_hz=0.75 * place.cpu_hz,
        link_share=0.625,
        fraction=0.875,
        local_cpu_hz=0.25 * decision.vehicle.cpu_hz,
    )


def as_dict(inputs):
    return {"place": inputs["places"][:, RELATIVE_COST].argmax(), **SHARES}


def as_box(inputs):
    return 2 * np.array([*inputs["places"][:, RELATIVE_COST], *SHARES.values()]) - 1


def cost_in_gym(scenario, choose, **options):
    env = gym_env(scenario, stream="evaluation", **options)
    inputs, _ = env.reset(seed=0)
    total = 0.0
    is_over = False
    while not is_over:
        inputs, reward, is_over, _, info = env.step(choose(inputs))
        total += reward
    assert -total == pytest.approx(info["summary"]["mean_cost"] * info["summary"]["finished"])
    return info["summary"]["mean_cost"]


def greedy_file(folder, **shares):
    """An ONNX `greedy` with constant shares. Each is one number, or a list with one for each action."""
    nodes = [
        node("Gather", ["places", "first"], ["scores"], axis=2),
        node("Gather", ["scores", "first"], ["any"], axis=1),
    ]
    outputs = [floats("scores", "n", 10)]
    weights = {"first": 0, "zero": np.float32(0)}
    for name, value in shares.items():
        nodes.append(node("Mul", ["scores" if np.ndim(value) else "any", "zero"], [f"no {name}"]))
        nodes.append(node("Add", [f"no {name}", f"the {name}"], [name]))
        outputs.append(floats(name, "n", *np.shape(value)))
        weights[f"the {name}"] = np.array(value, np.float32)
    path = folder / "greedy.onnx"
    path.write_bytes(model_of(nodes, [floats("places", "n", 10, 13)], outputs, **weights).SerializeToString())
    return path


def test_the_space_has_what_the_scenario_allows():
    assert gym_env().action_space == spaces.Discrete(10)
    assert gym_env(action="box").action_space.shape == (10,)
    assert gym_env(SHORT, action="discrete").action_space == spaces.Discrete(10)
    assert list(gym_env(SHORT).action_space) == ["place", *SHARES]
    assert gym_env({"actions": ["fraction", "tx_power_w"]}).share_names == ("tx_power_share", "fraction")
    assert gym_env(SHORT, action="box", observation="wide").action_space.shape == (21,)
    assert gym_env("family:basic", action="dict").share_names == tuple(SHARES)


@pytest.mark.parametrize("execution", ["serial", "immediate"])
def test_a_dictionary_a_vector_and_an_onnx_file_do_what_a_function_does(tmp_path, execution):
    scenario = SHORT | {"execution": execution}
    expected = offramp.simulate(scenario, greedy_with_shares)["mean_cost"]
    assert expected != pytest.approx(offramp.simulate(scenario, "greedy")["mean_cost"], rel=0.01)
    assert cost_in_gym(scenario, as_dict) == pytest.approx(expected)
    assert cost_in_gym(scenario, as_box, action="box") == pytest.approx(expected)
    assert offramp.simulate(scenario, greedy_file(tmp_path, **SHARES))["mean_cost"] == pytest.approx(expected)


def test_an_onnx_files_shares_count_in_the_protocol_engine(tmp_path):
    expected = offramp.simulate(SHORT, greedy_with_shares, engine="protocol")["mean_cost"]
    assert expected != pytest.approx(offramp.simulate(SHORT, "greedy", engine="protocol")["mean_cost"], rel=0.01)
    played = offramp.simulate(SHORT, greedy_file(tmp_path, **SHARES), engine="protocol")
    assert played["mean_cost"] == pytest.approx(expected)


def test_each_place_has_its_own_share_at_any_batch_size(tmp_path):
    def slower_on_svs(decision):
        place = min(decision.places, key=lambda place: place.expected_cost)
        return Action(place, cpu_hz=place.cpu_hz * {"mec": 1, "local": 0.75, "sv": 0.5}[place.kind])

    policy = load_policy(greedy_file(tmp_path, cpu_share=[7, 0.75] + [0.5] * 8))
    world = World(load_scenario(SHORT), 0)
    expected = [outcome.cost.tolist() for outcome in play(world, load_policy(slower_on_svs), range(4))]
    for batch_size in (1, 4):
        assert [outcome.cost.tolist() for outcome in play(world, policy, range(4), batch_size)] == expected


def test_a_share_is_clipped_and_one_that_is_not_allowed_is_ignored(tmp_path):
    scenario = listed(actions=["cpu_hz"], delay_weight=1)
    local_s = 90e6 / 1.25e9
    assert cost_in_gym(scenario, lambda _: {"place": LOCAL_ACTION, "cpu_share": 0}) == pytest.approx(100 * local_s)
    assert cost_in_gym(scenario, lambda _: {"place": LOCAL_ACTION, "cpu_share": [3]}) == pytest.approx(local_s)
    assert cost_in_gym(scenario, lambda _: {"place": LOCAL_ACTION}) == pytest.approx(local_s)
    ignored = offramp.simulate(listed(), greedy_file(tmp_path, **SHARES))
    assert ignored["mean_cost"] == offramp.simulate(listed(), "greedy")["mean_cost"]


def test_a_vectors_best_score_counts_only_among_open_places():
    env = gym_env(listed(), action="box")
    env.reset()
    scores = np.ones(10)
    scores[[MEC_ACTION, LOCAL_ACTION]] = -0.5, -1
    info = env.step(scores)[-1]
    assert (info["was_closed"], info["summary"]["places"]["mec"]) == (False, 1)


@pytest.mark.parametrize("episodes", [1, 3])
def test_an_output_that_is_no_share_is_an_error(tmp_path, episodes):
    with pytest.raises(InputError, match="a `fraction` that is not a number"):
        offramp.simulate(SHORT, greedy_file(tmp_path, fraction=np.nan), episodes=episodes)
    nodes = [node("Identity", ["mask"], ["scores"]), node("Identity", ["context"], ["fraction"])]
    inputs = [floats("mask", "n", 10), floats("context", "n", 21)]
    model = model_of(nodes, inputs, [floats("scores", "n", 10), floats("fraction", "n", 21)])
    (tmp_path / "wrong.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match=r"`fraction` must have the shape \[batch\] or \[batch, 10\]"):
        load_policy(tmp_path / "wrong.onnx")


@pytest.mark.parametrize(
    ("form", "action", "message"),
    [
        ("dict", 1, "a dictionary with `place`, and any of tx_power_share"),
        ("dict", {"place": 1, "cpu_hz": 1e9}, "a dictionary with `place`"),
        ("dict", {"place": "mec"}, "a place is a whole number"),
        ("dict", {"place": 1, "fraction": np.nan}, "`fraction` must be a finite number"),
        ("box", np.zeros(10), "must be 15 finite numbers"),
        ("box", {"place": 1}, "must be 15 finite numbers"),
        ("discrete", {"place": 1}, "a place is a whole number"),
    ],
)
def test_a_wrong_action_is_named(form, action, message):
    env = gym_env(SHORT, action=form)
    env.reset(seed=0)
    with pytest.raises(InputError, match=message):
        env.step(action)


def test_what_cannot_work_is_refused():
    with pytest.raises(InputError, match='give `action="box"`'):
        Sb3VecEnv(2, SHORT)
    with pytest.raises(InputError, match="`action` must be one of discrete, dict, box"):
        gym_env(action="hybrid")
    with pytest.raises(InputError, match="is joint"):
        gym_env(others=offramp.joint(lambda decisions: []))


@pytest.mark.filterwarnings("ignore::UserWarning")  # Advice against dictionaries, and a row for each place.
@pytest.mark.parametrize("form", ["dict", "box"])
def test_the_libraries_own_checks_pass(form):
    check_env(gym_env(SHORT, action=form))
    check_for_sb3(gym_env(SHORT, action=form))
    api_test(aec_env(SHORT, action=form), num_cycles=20)
    seed_test(lambda: aec_env(SHORT, action=form), num_cycles=20)


@pytest.mark.parametrize("form", ["dict", "box"])
def test_the_vector_environment_plays_as_single_ones_do(form):
    scenarios = [SHORT, SHORT | {"execution": "parallel", "actions": ["cpu_hz"]}]
    together = vector_env(3, scenarios, action=form, others="tuned")
    apart = SyncVectorEnv([lambda: gym_env(scenarios, action=form, others="tuned")] * 3)
    assert data_equivalence(together.reset(seed=0)[0], apart.reset(seed=0)[0])
    together.action_space.seed(0)
    ends = 0
    for _ in range(40):
        actions = together.action_space.sample()
        step = together.step(copy.deepcopy(actions))
        assert data_equivalence(step[:4], apart.step(actions)[:4])
        ends += step[2].sum()
    assert ends


@pytest.mark.slow
def test_the_sac_example_trains_exports_its_shares_and_runs_live(tmp_path):
    command = [sys.executable, ROOT / "examples/train_sac.py", tmp_path / "sac.onnx", "--steps=1500"]
    subprocess.run(command, check=True, capture_output=True)
    scenario = ROOT / "examples/power-and-speed.yaml"
    assert load_policy(tmp_path / "sac.onnx").share_names == ["tx_power_share", "cpu_share"]
    small = ["--set=slots=1", "--set=request_vehicles.count=3", "--set=tasks.subtasks=2", *FEW_PROCESSES]
    live = run_json("up", scenario, "--policy", tmp_path / "sac.onnx", *small, "--out", tmp_path / "run")
    assert live["finished"] == 3
