"""The graph layout, a function as the observation, and what a reward function sees."""

import subprocess
import sys

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from hypothesis import given, settings
from pettingzoo.test import api_test

import offramp
from models import floats, model_of, node
from offramp import InputError
from offramp.env import aec_env, gym_env, vector_env
from offramp.env.sb3 import Sb3VecEnv
from offramp.model.observation.common import LOCAL_ACTION, MEC_ACTION
from offramp.policies import load_policy
from strategies import drawn_scenarios
from support import FEW_PROCESSES, ROOT, listed, run_json, subtask, task

SHORT = {"slots": 1, "request_vehicles": {"count": 4}}
HALFWAY_BYTES = 250e3


def bytes_of(squashed):
    return HALFWAY_BYTES * squashed / (1 - squashed)


def expected_costs(decision):
    costs = [place.expected_cost for place in decision.places]
    return np.pad(costs, (0, 16 - len(costs)), constant_values=1e6)


def costs_and_time(decision):
    return {"mask": expected_costs(decision), "time_s": decision.time_s}


def test_the_graph_shows_each_subtask_its_edges_bytes_and_where_it_went():
    diamond = [
        subtask("d", 0, after={"b": 750e3, "c": 0}),
        subtask("a", 250e3, 1e8),
        subtask("b", 0, 3e8, after={"a": 250e3}),
        subtask("c", 0, 1e8, after={"a": 0}),
    ]
    env = gym_env(listed(tasks=[task("t", "rv-0", *diamond)]), observation="graph")
    env.reset()
    seen = env.step(MEC_ACTION)[0]
    assert seen["edges"][:4, :4].tolist() == [[0, 0.75, 0.5, 0], [0, 0, 0, 0.875], [0, 0, 0, 0.5], [0, 0, 0, 0]]
    assert seen["subtasks"][:4, :10] == pytest.approx(
        np.array(
            [
                [1, 0, 0, 0, 0, 1, 0.5, 0, 0.5, 0.25],
                [1, 1, 1, 1, 0, 0, 0, 0, 0.75, 0.5],
                [1, 0, 1, 1, 0, 0, 0, 0, 0.5, 0.25],
                [1, 0, 1, 0, 0, 0, 0, 0, 9 / 19, 3 / 13],
            ]
        )
    )
    assert 1 == seen["subtasks"][0, 10] > seen["subtasks"][1, 10] > seen["subtasks"][3, 10] > 0
    assert np.argwhere(seen["subtasks"][:, 11:]).tolist() == [[0, MEC_ACTION]]
    assert np.argwhere(env.step(LOCAL_ACTION)[0]["subtasks"][:, 11:]).tolist() == [[0, MEC_ACTION], [1, LOCAL_ACTION]]


@settings(max_examples=20)
@given(drawn_scenarios())
def test_the_graph_is_the_task_that_a_function_sees_beside_the_study_layout(scenario):
    env = gym_env(scenario, observation="graph", action="discrete")
    study = gym_env(scenario, observation="study", action="discrete")
    random = np.random.default_rng(0)
    seen, _ = env.reset(seed=1)
    expected, _ = study.reset(seed=1)
    for _ in range(30):
        subtasks = env.decision().decision.task.subtasks
        sizes = sorted(size for one in subtasks for size in one.successor_bytes)
        assert env.observation_space.contains(seen)
        assert seen["subtasks"].any(axis=1).sum() == len(subtasks)
        assert np.sort(bytes_of(2 * seen["edges"][seen["edges"] > 0] - 1)) == pytest.approx(sizes, rel=1e-3, abs=1)
        assert data_equivalence({name: seen[name] for name in expected}, expected, exact=True)
        action = random.choice(np.flatnonzero(seen["mask"]))
        expected = study.step(action)[0]
        seen, _, is_over, _, _ = env.step(action)
        if is_over:
            break


def test_of_a_larger_task_the_graph_shows_the_part_around_the_due_subtask():
    env = gym_env(
        SHORT | {"request_vehicles": {"count": 1}, "tasks": {"shape": "chain", "subtasks": 70}}, observation="graph"
    )
    seen, _ = env.reset(seed=0)
    due_rows = []
    for _ in range(70):
        assert ((seen["edges"] > 0) == np.eye(64, k=1)).all()
        due_rows.append(seen["subtasks"][:, 1].argmax())
        seen = env.step(LOCAL_ACTION)[0]
    assert due_rows == [*range(32), *[32] * 7, *range(33, 64)]


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_an_onnx_file_is_shown_the_graph(tmp_path, engine):
    """It sends a subtask where more went before, and else to the nearest RSU if the task has over two edges."""
    nodes = [
        node("ReduceSum", ["subtasks", "rows"], ["sums"], keepdims=0),
        node("Gather", ["sums", "marks"], ["sent"], axis=1),
        node("ReduceSum", ["edges", "rows"], ["into"], keepdims=0),
        node("MatMul", ["into", "towards_mec"], ["pull"]),
        node("Sum", ["sent", "pull", "bias"], ["scores"]),
    ]
    towards_mec = np.tile(np.float32([0.2, *[0] * 15]), (64, 1))
    weights = {"rows": [1], "marks": np.arange(11, 27), "bias": np.float32([0, 0.25, *[0] * 14])}
    inputs = [floats("subtasks", "n", 64, 27), floats("edges", "n", 64, 64)]
    model = model_of(nodes, inputs, [floats("scores", "n", 16)], towards_mec=towards_mec, **weights)
    (tmp_path / "graph.onnx").write_bytes(model.SerializeToString())

    def chain(length):
        return [subtask(f"s{at}", after=[f"s{at - 1}"] if at else []) for at in range(length)]

    tasks = [task("long", "rv-0", *chain(4)), task("short", "rv-0", *chain(3), release_s=1)]
    played = offramp.simulate(listed(tasks=tasks), tmp_path / "graph.onnx", engine=engine)
    assert played["places"]["mec"] == pytest.approx(4 / 7)


@pytest.mark.slow
def test_the_graph_example_trains_exports_and_runs_live(tmp_path):
    command = [sys.executable, ROOT / "examples/train_graph.py", tmp_path / "graph.onnx", "--updates=3"]
    subprocess.run(command, check=True, capture_output=True)
    assert load_policy(tmp_path / "graph.onnx").layout.name == "graph"
    small = ["--set=slots=1", "--set=request_vehicles.count=3", "--set=tasks.subtasks=3", "--set=tasks.data=flows"]
    live = run_json("up", "--policy", tmp_path / "graph.onnx", *small, *FEW_PROCESSES, "--out", tmp_path / "run")
    assert live["finished"] == 3


def test_with_a_function_an_action_is_a_position_among_the_decisions_places():
    env = gym_env(SHORT, observation=expected_costs, stream="evaluation")
    costs, _ = env.reset(seed=0)
    is_over = False
    while not is_over:
        decision, places = env.decision()
        assert places == decision.places + (None,) * (16 - len(decision.places))
        costs, _, is_over, _, info = env.step(costs.argmin())
    assert info["summary"]["mean_cost"] == offramp.simulate(SHORT, "greedy")["mean_cost"]


def test_places_beyond_the_most_are_closed_and_a_closed_action_runs_locally():
    few = gym_env(listed(svs=[55, 60]), observation=expected_costs, max_places=3)
    assert few.reset()[1]["action_mask"].tolist() == [1, 1, 1]
    env = gym_env(listed(), observation=expected_costs)
    env.reset()
    info = env.step(2)[-1]
    assert (info["was_closed"], info["summary"]["places"]["local"]) == (True, 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("observation", [expected_costs, costs_and_time, "graph"])
def test_every_environment_takes_it(observation):
    options = {"observation": observation, "others": "greedy"}
    check_env(gym_env(SHORT, **options))
    api_test(aec_env(SHORT, observation=observation), num_cycles=10)
    for_sb3 = Sb3VecEnv(2, SHORT, **options)
    together = vector_env(2, SHORT, autoreset_mode="SameStep", **options)
    apart = SyncVectorEnv([lambda: gym_env(SHORT, **options)] * 2, autoreset_mode="SameStep")
    for_sb3.seed(0)
    assert data_equivalence(for_sb3.reset(), apart.reset(seed=0)[0])
    together.reset(seed=0)
    for step in range(25):
        actions = np.array([step % 3, 1])
        expected = apart.step(actions)
        assert data_equivalence(together.step(actions)[:4], expected[:4])
        assert data_equivalence(for_sb3.step(actions)[0], expected[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation": lambda decision: decision.places[0]}, "must return an array of finite numbers"),
        ({"observation": lambda decision: [decision.places[0].coverage_s]}, r"finite numbers.*\[inf\]"),
        ({"observation": lambda decision: np.zeros(1 + len(decision.remaining))}, "pad what it returns to one shape"),
        ({"observation": expected_costs, "max_places": 1}, "`max_places` must be a whole number from 2"),
        ({"max_places": 8}, "goes with a function"),
    ],
)
def test_a_wrong_observation_is_named(options, message):
    with pytest.raises(InputError, match=message):
        env = gym_env(listed(tasks=[task("t", "rv-0", subtask("a"), subtask("b"))]), **options)
        env.reset()
        env.step(0)


def test_a_reward_function_sees_the_deadline_the_priority_and_the_failure():
    late = task("late", deadline_s=0.01, on_deadline="drop", priority=3, release_s=1, attributes={"value": 7})
    results = []
    env = gym_env(listed(tasks=[task("early", deadline_s=0.5), late]), reward=lambda one: results.append(one) or 0)
    env.reset()
    env.step(LOCAL_ACTION)
    env.step(LOCAL_ACTION)
    assert [(one.deadline_s, one.priority, one.failure) for one in results] == [(0.5, 0, ""), (0.01, 3, "deadline")]
    assert [one.elapsed_s for one in results] == pytest.approx([90e6 / 1.25e9, 0.01])
    assert results[1].attributes.value == 7
