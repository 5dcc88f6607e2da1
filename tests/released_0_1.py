"""What release 0.1.0 was made to store. See freeze.py."""

import dataclasses

import numpy as np

import offramp
from support import FEW_PROCESSES

SMALL = "--set=training.validate_every=1 --set=training.validation_episodes=2"
_REPLAY = f"{SMALL} --set=training.replay_size=200 --set=training.batch_size=8 --set=training.decisions_per_update=16"
TRAININGS = {
    "dcom": f"dcom scenario.yaml {_REPLAY} --set=training.updates=12",
    "coop": f"coop scenario.yaml {SMALL} --set=training.pairs=4 --set=training.updates=12",
    "fleet": f"dqn scenario.yaml {_REPLAY} --set=training.updates=12 --set=training.per_vehicle=true"
    " --set=request_vehicles.count=1",
}
FOLDERS = {
    "simulated": "simulate scenario.yaml --policy=mine.py --episodes=2",
    "traced": "simulate traced.yaml --policy=greedy",
    "live": f"up scenario.yaml --policy=greedy {' '.join(FEW_PROCESSES)}",
    "comparison": "compare scenario.yaml --policy=coop --policy=mine.py --episodes=12",
    "sweep": "sweep scenario.yaml --vary=rsus.count=1,3 --policy=greedy --policy=mine.py --seeds=2 --episodes=10",
    "cell-live": "cell up cell.yaml --slots=3",
    "cell-training": "cell train spbddpg cell.yaml --set=training.rounds=2 --set=training.steps=20"
    " --set=training.replay_size=10 --set=training.batch_size=4",
}
COMMANDS = [
    "simulate scenario.yaml --policy=dcom.onnx --tasks",
    "simulate scenario.yaml --policy=coop.onnx --tasks",
    "simulate scenario.yaml --policy=fleet.onnx --set=request_vehicles.count=1 --tasks",
    "simulate traced.yaml --policy=mine.py:choose --episodes=2 --tasks",
    "compare scenario.yaml --policy=hindsight --policy=dcom --episodes=10 --replays=30",
    "inspect trace.csv --vehicle=cab",
    "inspect graph.dot",
    "inspect coop.onnx",
    "cell solve cell.yaml",
]
SETTINGS = {
    "paper": ["slots=3"],
    "parallel": ["slots=3", "execution=parallel"],
    "crowded": ["slots=3", "slot_s=0.3", "execution=parallel", "road.length_m=400", "tasks.release_jitter_s=0.5"],
    "handovers": ["slots=2", "rsus.count=25", "rsus.cpu_hz=3e8", "handover_s=0.02", "execution=parallel"],
    "ties": [
        *("slots=2", "execution=parallel", "radio.fading=none", "tasks.release_jitter_s=0", "ranking=listed"),
        *("tasks.input_bytes=2e5", "tasks.cycles_per_byte=200", "request_vehicles.cpu_hz=2e9"),
    ],
}


def _simulations():
    return {
        f"{name}, {policy}": offramp.simulate(None, policy, 5, 3, overrides=overrides)
        for name, overrides in SETTINGS.items()
        for policy in ("local", "mec", "random", "greedy", "nearest", "coop", "dcom")
    }


def decisions():
    seen = []

    def choose(decision):
        seen.append({key: value for key, value in dataclasses.asdict(decision).items() if not key.startswith("_")})
        return decision.places[int(decision.random * len(decision.places))].name

    return [offramp.simulate("scenario.yaml", choose, tasks=True), seen]


def gym_episode(scenario="scenario.yaml", **options):
    """Always the last open action, which is an SV where there is one."""
    env, steps, is_over = offramp.env.gym_env(scenario, **options), [], False
    observation, info = env.reset(seed=5)
    while not is_over:
        sums = {name: float(rows.sum(dtype=np.float64)) for name, rows in observation.items()}
        observation, reward, is_over, _, info = env.step(np.flatnonzero(info["action_mask"])[-1])
        steps.append({"inputs": sums, "reward": reward, "vehicle": info["vehicle"]})
    return {"steps": steps, "summary": info["summary"]}


def aec_episode():
    results = []
    env = offramp.env.aec_env("scenario.yaml", reward=lambda result: results.append(result) or -result.delay_s)
    env.reset(seed=2)
    turns = []
    for agent in env.agent_iter():
        observation, reward, terminated, _, _ = env.last()
        turns.append([agent, reward])
        actions = np.flatnonzero(observation["action_mask"])
        env.step(None if terminated else actions[len(turns) % len(actions)])
    return {"turns": turns, "results": list(map(dataclasses.asdict, results))}


CALLS = {
    "simulations": _simulations,
    "decisions": decisions,
    "lost result": lambda: offramp.simulate("turning.yaml", "nearest", tasks=True),
    "compare": lambda: offramp.compare({"slots": 2}, ["coop", "nearest"], 10, 1),
    "gym, cost": gym_episode,
    "gym, paper": lambda: gym_episode(observation="dcom", reward="paper", stream="evaluation"),
    "gym, others": lambda: gym_episode(others="greedy"),
    "gym, lost result": lambda: gym_episode("turning.yaml", reward="paper"),
    "aec": aec_episode,
}
