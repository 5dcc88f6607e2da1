"""Train Stable-Baselines3's MaskablePPO on offramp, and export it as a policy.

pip install '.[train]' sb3-contrib
python examples/train_ppo.py ppo.onnx
offramp compare --policy ppo.onnx
offramp up --policy ppo.onnx
"""

import argparse
from pathlib import Path

import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

from offramp.env.sb3 import Sb3VecEnv


class Scores(torch.nn.Module):
    """The policy's logits, from inputs named as offramp names them. offramp itself leaves closed places out."""

    def __init__(self, policy):
        super().__init__()
        self.policy = policy

    def forward(self, *inputs):
        features = self.policy.extract_features(dict(zip(self.policy.observation_space, inputs, strict=True)))
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(features))


def export(model, path):
    shapes = {name: space.shape for name, space in model.observation_space.items()}
    torch.onnx.export(
        Scores(model.policy).eval(),
        tuple(torch.zeros(2, *shape) for shape in shapes.values()),
        path,
        input_names=list(shapes),
        dynamic_shapes={"inputs": ({0: torch.export.Dim.DYNAMIC},) * len(shapes)},
        external_data=False,
        verbose=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scenario", type=Path)
    parser.add_argument("--observation", choices=["places", "wide", "study"], default="places", help="the layout")
    parser.add_argument("--steps", type=int, default=400_000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists; choose another name")
    torch.set_num_threads(1)
    # One RV learns while the rest follow greedy, so each reward is the outcome of the learner's own choice.
    options = {"scenario": arguments.scenario, "observation": arguments.observation, "others": "greedy"}
    envs = VecNormalize(Sb3VecEnv(16, action="discrete", **options), norm_obs=False, gamma=0.5)
    settings = {"gamma": 0.5, "n_steps": 128, "batch_size": 256, "learning_rate": lambda left: 1e-3 * left}
    model = MaskablePPO("MultiInputPolicy", envs, **settings, seed=arguments.seed, device="cpu", verbose=1)
    model.learn(arguments.steps, log_interval=20)
    export(model, arguments.out)


if __name__ == "__main__":
    main()
