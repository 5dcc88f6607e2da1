"""One set of networks and its learning step (Algorithms 2 and 4). The ablations are settings of this one step."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from offramp.model.observation import ACTIONS
from offramp_trainer.networks import CLOSED_SCORE, Actor, Critic, as_state
from offramp_trainer.replay import Ids, Replay
from offramp_trainer.settings import ReplaySettings


class Lookahead(NamedTuple):
    """For each transition: n′, the discounted rewards over it, and the state it ends in with the target's scores."""

    steps: Ids
    rewards: Tensor
    end_rows: Ids
    end_scores: Tensor


@torch.no_grad()
def look_ahead(replay: Replay, rows: Ids, target_actor: nn.Module, settings: ReplaySettings) -> Lookahead:
    """Eq. 38: follow each RV's stored decisions for as long as the target actor would take them too."""
    steps, rewards, ends = np.ones(len(rows), np.int64), replay.rewards[rows], replay.next_rows(rows)
    end_scores, following = np.empty((len(rows), ACTIONS), np.float32), np.arange(len(rows))
    for step in range(1, settings.max_steps + 1):
        scores = end_scores[following] = target_actor(**as_state(replay.state(ends[following]))).numpy()
        if step == settings.max_steps:
            break
        agrees = scores.argmax(axis=1) == replay.actions[ends[following]]
        if not len(following := following[agrees & replay.is_transition(ends[following])]):
            break
        rewards[following] += settings.discount**step * replay.rewards[ends[following]]
        steps[following] += 1
        ends[following] = replay.next_rows(ends[following])
    return Lookahead(steps, torch.from_numpy(rewards), ends, torch.from_numpy(end_scores))


class Learning(nn.Module):
    """A network, its target and its optimiser. The weights of each are views of one vector, so a step is one call."""

    def __init__(self, network: nn.Module, learning_rate: float) -> None:
        super().__init__()
        self.main, self.target = network, copy.deepcopy(network).requires_grad_(False)
        self._parameters_of_main = list(network.parameters())
        self._vectors = _as_one_vector(self.main), _as_one_vector(self.target)
        self.optimizer = torch.optim.Adam([self._vectors[0]], learning_rate, fused=True)

    def descend(self, loss: Tensor, target_rate: float) -> None:
        """One step of Adam, and then eq. 36."""
        main, target = self._vectors
        gradients = torch.autograd.grad(loss, self._parameters_of_main)
        main.grad = torch.cat([_in_memory_order(gradient).reshape(-1) for gradient in gradients])
        self.optimizer.step()
        target.lerp_(main, target_rate)


def _in_memory_order(tensor: Tensor) -> Tensor:
    """A convolution's weights are kept with their channels last."""
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor


def _as_one_vector(network: nn.Module) -> Tensor:
    parameters = list(network.parameters())
    vector = torch.cat([_in_memory_order(one.detach()).reshape(-1) for one in parameters])
    for one, part in zip(parameters, vector.split([one.numel() for one in parameters]), strict=True):
        shaped = part.view(_in_memory_order(one).shape)
        one.data = shaped.permute(0, 3, 1, 2) if one.dim() == 4 else shaped
    return vector


class Agent:
    """Under Q-learning there is no critic: the actor's scores are the values, at the critic's learning rate."""

    def __init__(self, settings: ReplaySettings) -> None:
        self.settings, has_critic = settings, settings.method == "actor-critic"
        rate = settings.actor_learning_rate if has_critic else settings.critic_learning_rate
        self.actor = Actor(settings)
        self.acting = Learning(self.actor, rate)
        self.judging = Learning(Critic(settings), settings.critic_learning_rate) if has_critic else None

    def parts(self) -> list[Any]:
        """Everything with a `state_dict` that a checkpoint needs."""
        return [part for one in (self.acting, self.judging) if one for part in (one, one.optimizer)]

    def update(self, replay: Replay, rows: Ids, weights: Tensor) -> float:
        """Learn from one batch, and return the loss of the values."""
        settings, judging = self.settings, self.judging
        state, actions = as_state(replay.state(rows)), torch.from_numpy(replay.actions[rows])

        # Eq. 39, with n′ where the paper prints n_max.
        ahead = look_ahead(replay, rows, self.acting.target, settings)
        if judging:
            end_values = judging.target(as_state(replay.state(ahead.end_rows)), ahead.end_scores)
            values = judging.main(state, one_hot(actions, ACTIONS).float())
        else:
            end_values, values = ahead.end_scores.amax(dim=1), self.actor(**state).gather(1, actions[:, None])[:, 0]
        errors = ahead.rewards + torch.from_numpy(settings.discount**ahead.steps).float() * end_values - values

        # Eq. 33 and 34, weighted by eq. 41.
        loss = (weights * errors**2).mean()
        (judging or self.acting).descend(loss, settings.target_rate)
        replay.errors[rows] = errors.detach().abs().numpy()

        # Eq. 35. The penalty keeps the softmax from saturating, after which no gradient passes it.
        if judging and isinstance(critic := judging.main, Critic):
            with torch.no_grad():
                features = critic.features(state)
            logits = self.actor.logits(state)
            is_open = logits > CLOSED_SCORE
            penalty = settings.logit_penalty * (logits * is_open).square().sum() / is_open.sum()
            self.acting.descend(penalty - critic.value(features, logits.softmax(dim=1)).mean(), settings.target_rate)
        return float(loss.detach())
