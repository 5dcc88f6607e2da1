"""Train a graph network on whole tasks by advantage actor-critic, in plain PyTorch, and export it as a policy.

pip install '.[train]'
python examples/train_graph.py graph.onnx
offramp compare examples/task-graphs.yaml --policy graph.onnx
offramp up examples/task-graphs.yaml --policy graph.onnx
"""

import argparse
from pathlib import Path

import torch
from torch import nn

from offramp.env import vector_env

INPUTS = ("subtasks", "edges", "study_options", "study_situation")
PRESENT, DUE, FIRST_PLACE_MARK = 0, 1, 11  # Columns of `subtasks`.
WIDTH = 32
ENVIRONMENTS = 64
STEPS_PER_UPDATE = 8
DISCOUNT = 0.8  # It suits serial execution. In parallel, it would favour a slow place, whose reward comes later.
GAE_LAMBDA = 0.8


def layer(inputs):
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU())


class GraphNetwork(nn.Module):
    """Passes messages along the task's edges, both ways. Then it scores each place, and values the decision."""

    def __init__(self, space):
        super().__init__()
        self.embed = layer(FIRST_PLACE_MARK)
        self.rounds = nn.ModuleList([layer(5 * WIDTH), layer(5 * WIDTH)])
        self.context = layer(2 * WIDTH + space["study_situation"].shape[0])
        self.place = layer(space["study_options"].shape[1])
        self.actor = nn.Sequential(layer(3 * WIDTH), nn.Linear(WIDTH, 1))
        self.shortcut = nn.Linear(space["study_options"].shape[1], 1)
        self.critic = nn.Sequential(layer(WIDTH), nn.Linear(WIDTH, 1))

    def forward(self, subtasks, edges, options, situation):
        present = subtasks[..., PRESENT, None]
        links = (edges > 0).float()
        sizes = (2 * edges - 1).relu()
        ways = [links, links.transpose(1, 2), sizes, sizes.transpose(1, 2)]
        ways = [way / (1 + way.sum(2, keepdim=True)) for way in ways]
        hidden = self.embed(subtasks[..., :FIRST_PLACE_MARK]) * present
        for update in self.rounds:
            hidden = update(torch.cat([hidden, *(way @ hidden for way in ways)], 2)) * present

        count = present.sum(1, keepdim=True).clamp(min=1)
        due = (hidden * subtasks[..., DUE, None]).sum(1)
        mean = (hidden / count).sum(1)
        context = self.context(torch.cat([due, mean, situation], 1))
        sent_there = subtasks[..., FIRST_PLACE_MARK:].transpose(1, 2) @ hidden / count
        joined = torch.cat([self.place(options), sent_there, context[:, None].expand_as(sent_there)], 2)
        scores = self.actor(joined) + self.shortcut(8 * options)
        return scores.squeeze(2), self.critic(context).squeeze(1)


def tensors(observations):
    """Return the network's inputs, without the rows that no task of the batch fills."""
    subtasks, edges, options, situation = (torch.from_numpy(observations[name]) for name in INPUTS)
    rows = int(subtasks[..., PRESENT].sum(1).max())
    return subtasks[:, :rows], edges[:, :rows, :rows], options, situation


def train(network, envs, updates, seed):
    optimiser = torch.optim.Adam(network.parameters())
    observations, _ = envs.reset(seed=seed * ENVIRONMENTS)
    reward_scale = None
    for update in range(updates):
        steps = []
        for _ in range(STEPS_PER_UPDATE):
            scores, values = network(*tensors(observations))
            is_closed = torch.from_numpy(~envs.action_masks())
            policy = torch.distributions.Categorical(logits=scores.masked_fill(is_closed, -1e9), validate_args=False)
            actions = policy.sample()
            observations, rewards, terminated, _, _ = envs.step(actions.numpy())
            goes_on = torch.from_numpy(~terminated)
            steps.append((policy.log_prob(actions), policy.entropy(), values, torch.tensor(rewards).float(), goes_on))
        logprobs, entropies, values, rewards, goes_on = map(torch.stack, zip(*steps, strict=True))
        reward_scale = reward_scale or 5 * rewards.abs().mean().item()

        with torch.no_grad():
            _, last_values = network(*tensors(observations))
            next_values = torch.cat([values[1:], last_values[None]])
            advantages = rewards / (reward_scale or 1) + DISCOUNT * goes_on * next_values - values
            for step in reversed(range(STEPS_PER_UPDATE - 1)):
                advantages[step] += DISCOUNT * GAE_LAMBDA * goes_on[step] * advantages[step + 1]
            returns = values + advantages
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        left = 1 - update / updates
        actor_loss = -(advantages * logprobs + 0.05 * left * entropies).mean()
        critic_loss = nn.functional.smooth_l1_loss(values, returns)
        optimiser.param_groups[0]["lr"] = 3e-3 * left
        optimiser.zero_grad()
        (actor_loss + critic_loss).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        if update % 100 == 0:
            print(f"update {update}: {rewards.mean():.5f} reward a step, entropy {entropies.mean():.2f}", flush=True)


def export(network, space, path):
    torch.onnx.export(
        network.eval(),
        tuple(torch.zeros(2, *space[name].shape) for name in INPUTS),
        path,
        input_names=INPUTS,
        output_names=["scores", "value"],
        dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}] * len(INPUTS),
        external_data=False,
        verbose=False,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scenario", default=str(Path(__file__).with_name("task-graphs.yaml")))
    parser.add_argument("--updates", type=int, default=800, help="with 0, the untrained network is exported")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.out.exists():
        parser.error(f"{arguments.out} exists; choose another name")
    torch.set_num_threads(1)
    torch.manual_seed(arguments.seed)
    # One RV learns while the rest follow greedy, so each reward is the outcome of the learner's own choices.
    options = {"observation": "graph", "action": "discrete", "others": "greedy", "autoreset_mode": "SameStep"}
    envs = vector_env(ENVIRONMENTS, arguments.scenario, **options)
    network = GraphNetwork(envs.single_observation_space)
    train(network, envs, arguments.updates, arguments.seed)
    export(network, envs.single_observation_space, arguments.out)


if __name__ == "__main__":
    main()
