"""What release 0.2.0 was made to store. See freeze.py."""

import offramp
from released_0_1 import SMALL, aec_episode, decisions, gym_episode
from support import FEW_PROCESSES

_PPO = f"{SMALL} --set=training.decisions_per_update=256 --set=training.batch_size=128 --set=training.updates=12"
TRAININGS = {
    "coop": f"coop scenario.yaml {SMALL} --set=training.scenarios=2 --set=training.updates=12",
    "ppo": f"ppo scenario.yaml {_PPO}",
    "wide": f"mappo scenario.yaml {_PPO} --set=training.observation=wide",
}
_LIVE = " ".join(FEW_PROCESSES)
FOLDERS = {
    "simulated": "simulate scenario.yaml --policy=mine.py --episodes=2",
    "town": "simulate town.yaml --policy=greedy",
    "sites": "simulate sites.yaml --policy=greedy",
    "protocol": "simulate networked.yaml --policy=greedy",
    "live": f"up scenario.yaml --policy=greedy --share=0.5 --others=wide.onnx {_LIVE}",
    "live-town": f"up town.yaml --policy=greedy {_LIVE}",
    "live-camera": f"up camera.yaml --policy=mec {_LIVE}",
    "comparison": "compare scenario.yaml --policy=coop --policy=mine.py --episodes=12",
    "sweep": "sweep scenario.yaml --vary=rsus.count=1,3 --policy=greedy --policy=mine.py --seeds=2 --episodes=10",
    "suite": "suite --policy=priced --episodes=1",
}
COMMANDS = [
    "simulate scenario.yaml --policy=wide.onnx --tasks",
    "simulate scenario.yaml --policy=ppo.onnx --tasks",
    "simulate scenario.yaml --policy=coop.onnx --engine=protocol --tasks",
    "simulate camera.yaml --policy=greedy --tasks",
    "simulate scenario.yaml --policy=hindsight --replays=30",
    "inspect stages",
    "inspect link.csv",
    "inspect wide.onnx",
]
_SUITE = [
    "battery",
    "big-graphs",
    "cloud",
    "crowd",
    "deadlines",
    "light",
    "narrow-band",
    "partial",
    "pipeline",
    "priorities",
]


def _simulations():
    return {
        f"{name}, {policy}": offramp.simulate(f"suite:{name}", policy, 2, 3, overrides=["slots=1"])
        for name in _SUITE
        for policy in ("mec", "random", "greedy", "priced", "heft", "coop")
    }


def _over_a_network():
    policies = ("greedy", "priced", "heft", "mine.py")
    return {policy: offramp.simulate("networked.yaml", policy, 2, tasks=True) for policy in policies}


CALLS = {
    "simulations": _simulations,
    "over a network": _over_a_network,
    "decisions": decisions,
    "gym, wide": lambda: gym_episode(observation="wide"),
    "gym, others": lambda: gym_episode(others="coop"),
    "aec": aec_episode,
}
