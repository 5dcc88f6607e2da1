"""Train Stable-Baselines3's SAC to choose the place, the power and the speed, and export it as a policy.

pip install '.[train]' stable-baselines3
python examples/train_sac.py sac.onnx
offramp compare examples/power-and-speed.yaml --policy sac.onnx
offramp up examples/power-and-speed.yaml --policy sac.onnx
"""

import argparse
from pathlib import Path

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.vec_env import VecNormalize

from offramp.env.sb3 import Sb3VecEnv


class Outputs(torch.nn.Module):
    """The actor's mean action, cut as the environment cuts it: a score for each place, and then the shares."""

    def __init__(self, actor):
        super().__init__()
        self.actor = actor

    def forward(self, *inputs):
        observation = dict(zip(self.actor.observation_space, inputs, strict=True))
        mean, _, _ = self.actor.get_action_dist_params(observation)
        places = observation["mask"].shape[1]
        shares = (mean[:, places:].tanh() + 1) / 2
        return mean[:, :places], *shares.unbind(1)


def export(model, share_names, path):
    shapes = {name: space.shape for name, space in model.observation_space.items()}
    torch.onnx.export(
        Outputs(model.actor).eval(),
        tuple(torch.zeros(2, *shape) for shape in shapes.values()),
        path,
        input_names=list(shapes),
        output_names=["scores", *share_names],
        dynamic_shapes={"inputs": ({0: torch.export.Dim.DYNAMIC},) * len(shapes)},
        external_data=False,
        verbose=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scenario", default=str(Path(__file__).with_name("power-and-speed.yaml")))
    parser.add_argument("--steps", type=int, default=240_000, help="with 0, the untrained network is exported")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists; choose another name")
    torch.set_num_threads(1)
    # One RV learns while the rest follow tuned, so each reward is the outcome of the learner's own choice.
    envs = Sb3VecEnv(16, arguments.scenario, action="box", others="tuned")
    model = SAC(
        "MultiInputPolicy",
        VecNormalize(envs, norm_obs=False, gamma=0.5),
        gamma=0.5,
        learning_rate=lambda left: 2e-3 * left,
        buffer_size=100_000,
        learning_starts=1000,
        ent_coef="auto_0.01",
        policy_kwargs={"net_arch": [64, 64]},
        seed=arguments.seed,
        device="cpu",
        verbose=1,
    )
    model.learn(arguments.steps, log_interval=200)
    export(model, envs.share_names, arguments.out)


if __name__ == "__main__":
    main()
