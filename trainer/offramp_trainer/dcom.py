"""DCOM's learning step (Algorithms 2 and 4)."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from offramp.model.observation import ACTIONS
from offramp_trainer.networks import Actor, Critic, as_state
from offramp_trainer.replay import Ids, Replay
from offramp_trainer.settings import ReplaySettings


class Lookahead(NamedTuple):
    """For each transition: n′, the discounted rewards over it, and the state and action it ends in."""

    steps: Ids
    rewards: Tensor
    end_rows: Ids
    end_actions: Tensor


@torch.no_grad()
def look_ahead(replay: Replay, rows: Ids, target_actor: Actor, settings: ReplaySettings) -> Lookahead:
    """Eq. 38: follow each RV's stored decisions for as long as the target actor would take them too."""
    steps, rewards, ends = np.ones(len(rows), np.int64), replay.rewards[rows], replay.next_rows(rows)
    end_actions = torch.empty(len(rows), ACTIONS)
    following = np.arange(len(rows))
    for step in range(1, settings.max_steps + 1):
        chosen = end_actions[following] = target_actor(**as_state(replay.state(ends[following])))
        agrees = chosen.argmax(dim=1).numpy() == replay.actions[ends[following]]
        following = following[agrees & replay.is_transition(ends[following])]
        if step == settings.max_steps or not len(following):
            break
        rewards[following] += settings.discount**step * replay.rewards[ends[following]]
        steps[following] += 1
        ends[following] = replay.next_rows(ends[following])
    return Lookahead(steps, torch.from_numpy(rewards), ends, end_actions)


class Dcom:
    def __init__(self, settings: ReplaySettings) -> None:
        self.settings = settings
        self.actor, self.critic = Actor(), Critic()
        self.target_actor, self.target_critic = copy.deepcopy(self.actor), copy.deepcopy(self.critic)
        self.actor_optimizer = torch.optim.Adam(self.actor.parameters(), settings.actor_learning_rate, fused=True)
        self.critic_optimizer = torch.optim.Adam(self.critic.parameters(), settings.critic_learning_rate, fused=True)

    def parts(self) -> dict[str, Any]:
        """Everything with a `state_dict` that a checkpoint needs."""
        return {name: part for name, part in vars(self).items() if name != "settings"}

    def update(self, replay: Replay, correction: float, random: np.random.Generator) -> float:
        """Learn from one batch, and return the critic's loss."""
        settings = self.settings
        rows, weights = replay.sample(settings.batch_size, settings.priority_exponent, correction, random)
        state = as_state(replay.state(rows))

        # Eq. 39, with n′ where the paper prints n_max.
        ahead = look_ahead(replay, rows, self.target_actor, settings)
        with torch.no_grad():
            end_values = self.target_critic(as_state(replay.state(ahead.end_rows)), ahead.end_actions)
            targets = ahead.rewards + settings.discount ** torch.from_numpy(ahead.steps) * end_values

        # Eq. 33 and 34, weighted by eq. 41.
        errors = targets - self.critic(state, one_hot(torch.from_numpy(replay.actions[rows]), ACTIONS).float())
        critic_loss = (torch.from_numpy(weights) * errors**2).mean()
        _descend(self.critic_optimizer, critic_loss)
        replay.errors[rows] = errors.detach().abs().numpy()

        # Eq. 35. The penalty keeps the softmax from saturating, after which no gradient passes it.
        with torch.no_grad():
            features = self.critic.features(state)
        logits = self.actor.logits(state)
        penalty = settings.logit_penalty * logits[state["mask"] > 0].square().mean()
        _descend(self.actor_optimizer, penalty - self.critic.value(features, logits.softmax(dim=1)).mean())

        # Eq. 36.
        with torch.no_grad():
            for target, main in ((self.target_actor, self.actor), (self.target_critic, self.critic)):
                for slow, fast in zip(target.parameters(), main.parameters(), strict=True):
                    slow.lerp_(fast, settings.target_rate)
        return float(critic_loss.detach())


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward(inputs=optimizer.param_groups[0]["params"])
    optimizer.step()
