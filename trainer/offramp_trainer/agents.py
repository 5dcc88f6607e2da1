"""One set of networks and its learning step (Algorithms 2 and 4). The ablations are settings of this one step."""

import copy
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from offramp.model.observation import ACTIONS
from offramp_trainer.networks import CLOSED_SCORE, Actor, Critic, State, as_state
from offramp_trainer.replay import Ids, Replay
from offramp_trainer.settings import ReplaySettings


class NStepReturns(NamedTuple):
    """For each transition: n′, the discounted rewards over it, and the state it ends in with the target's scores."""

    steps: Ids
    rewards: Tensor
    end_rows: Ids
    end_scores: Tensor


@torch.no_grad()
def n_step_returns(replay: Replay, rows: Ids, target_actor: nn.Module, settings: ReplaySettings) -> NStepReturns:
    """Follow each RV's stored decisions for as long as the target actor would take them too (eq. 38)."""
    steps = np.ones(len(rows), np.int64)
    rewards = replay.rewards[rows]
    ends = replay.next_rows(rows)
    end_scores = np.empty((len(rows), ACTIONS), np.float32)
    following = np.arange(len(rows))
    for step in range(1, settings.max_steps + 1):
        scores = target_actor(**as_state(replay.state(ends[following]))).numpy()
        end_scores[following] = scores
        if step == settings.max_steps:
            break
        agrees = scores.argmax(axis=1) == replay.actions[ends[following]]
        following = following[agrees & replay.is_transition(ends[following])]
        if not len(following):
            break
        rewards[following] += settings.discount**step * replay.rewards[ends[following]]
        steps[following] += 1
        ends[following] = replay.next_rows(ends[following])
    return NStepReturns(steps, torch.from_numpy(rewards), ends, torch.from_numpy(end_scores))


class NetworkPair(nn.Module):
    """A main network with its optimiser, and a target network that trails it.

    The weights of each are views of one vector, so that an update is one call.
    """

    def __init__(self, network: nn.Module, learning_rate: float) -> None:
        super().__init__()
        self.main = network
        self.target = copy.deepcopy(network).requires_grad_(False)
        self._main_parameters = list(network.parameters())
        self._main_vector = _as_one_vector(self.main)
        self._target_vector = _as_one_vector(self.target)
        self.optimizer = torch.optim.Adam([self._main_vector], learning_rate, fused=True)

    def update(self, loss: Tensor, target_rate: float) -> None:
        """Take one step of Adam, and then move the target towards the main network (eq. 36)."""
        gradients = torch.autograd.grad(loss, self._main_parameters)
        self._main_vector.grad = torch.cat([_in_memory_order(gradient).reshape(-1) for gradient in gradients])
        self.optimizer.step()
        self._target_vector.lerp_(self._main_vector, target_rate)


def _in_memory_order(tensor: Tensor) -> Tensor:
    """Return the tensor with its axes as they lie in memory. A convolution's weights have their channels last."""
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor


def _as_one_vector(network: nn.Module) -> Tensor:
    """Move the network's weights into one vector, of which they become views, and return it."""
    parameters = list(network.parameters())
    vector = torch.cat([_in_memory_order(parameter.detach()).reshape(-1) for parameter in parameters])
    parts = vector.split([parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        shaped = part.view(_in_memory_order(parameter).shape)
        parameter.data = shaped.permute(0, 3, 1, 2) if parameter.dim() == 4 else shaped
    return vector


class Agent:
    """An actor and a critic, each with its target.

    Under Q-learning there is no critic: the actor's scores are the values, and it has the critic's learning rate.
    """

    def __init__(self, settings: ReplaySettings) -> None:
        self.settings = settings
        self.actor = Actor(settings)
        self.critic_pair: NetworkPair | None = None
        if settings.method == "actor-critic":
            self.actor_pair = NetworkPair(self.actor, settings.actor_learning_rate)
            self._critic = Critic(settings)
            self.critic_pair = NetworkPair(self._critic, settings.critic_learning_rate)
        else:
            self.actor_pair = NetworkPair(self.actor, settings.critic_learning_rate)

    def parts(self) -> list[Any]:
        """Return everything with a `state_dict` that a checkpoint needs."""
        parts = [self.actor_pair, self.actor_pair.optimizer]
        if self.critic_pair:
            parts += [self.critic_pair, self.critic_pair.optimizer]
        return parts

    def update(self, replay: Replay, rows: Ids, weights: Tensor) -> float:
        """Learn from one batch with these importance weights, and return the loss of the values."""
        settings = self.settings
        state = as_state(replay.state(rows))
        actions = torch.from_numpy(replay.actions[rows])

        # Eq. 39, with n′ where the paper prints n_max.
        returns = n_step_returns(replay, rows, self.actor_pair.target, settings)
        if self.critic_pair:
            end_values = self.critic_pair.target(as_state(replay.state(returns.end_rows)), returns.end_scores)
            values = self.critic_pair.main(state, one_hot(actions, ACTIONS).float())
        else:
            end_values = returns.end_scores.amax(dim=1)
            values = self.actor(**state).gather(1, actions[:, None])[:, 0]
        discounts = torch.from_numpy(settings.discount**returns.steps).float()
        td_errors = returns.rewards + discounts * end_values - values

        # Eq. 33 and 34, weighted by eq. 41.
        loss = (weights * td_errors**2).mean()
        (self.critic_pair or self.actor_pair).update(loss, settings.target_rate)
        replay.errors[rows] = td_errors.detach().abs().numpy()

        if self.critic_pair:
            self._update_actor(state)
        return float(loss.detach())

    def _update_actor(self, state: State) -> None:
        """Move the actor towards what the critic values (eq. 35)."""
        with torch.no_grad():
            features = self._critic.features(state)
        logits = self.actor.logits(state)
        is_open = logits > CLOSED_SCORE
        # The penalty keeps the softmax from saturating, after which no gradient passes it.
        penalty = self.settings.logit_penalty * (logits * is_open).square().sum() / is_open.sum()
        value = self._critic.value(features, logits.softmax(dim=1)).mean()
        self.actor_pair.update(penalty - value, self.settings.target_rate)
