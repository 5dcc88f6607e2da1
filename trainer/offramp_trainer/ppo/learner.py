"""Proximal policy optimisation, with one actor for all RVs. With a central critic it is MAPPO."""

import statistics
import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from offramp.defaults import MAX_SEED
from offramp.env import vector_env
from offramp.episodes import World
from offramp.model.observation import LAYOUTS, Scales
from offramp.policies.fleet import SHARED
from offramp.scenario import ResolvedScenario
from offramp.simulator import episodes_at_once
from offramp_trainer.networks import TorchPolicy
from offramp_trainer.ppo.advantages import Timeline, estimate_advantages, transitions_of
from offramp_trainer.ppo.networks import Critic, new_actor, surroundings_of
from offramp_trainer.settings import PpoSettings

_MOST_ENVIRONMENTS = 128
# An RV's last decision in a rollout is not learnt from, so it should have many before it.
_STEPS_AN_RV = 12
_FEWEST_STEPS_AN_RV = 2
_MAX_GRADIENT_NORM = 0.5


class _Rollout(NamedTuple):
    """A row for each decision: what the networks saw, the action taken, and what they then made of it."""

    places: Tensor
    context: Tensor
    mask: Tensor
    surroundings: Tensor
    actions: Tensor
    logprobs: Tensor
    values: Tensor


class Ppo:
    """The `Learner` of `ppo` and `mappo`."""

    def __init__(self, resolved: ResolvedScenario, settings: PpoSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._rng = rng
        self._is_central = settings.critic == "central"
        self.layout = LAYOUTS[settings.observation]
        self.scales = Scales()
        self.validation_scenarios = [resolved]
        self.decisions = 0

        self._actor = new_actor(self.layout)
        self._critic = Critic(self.layout, self._is_central)
        self._optimizer = torch.optim.Adam([*self._actor.parameters(), *self._critic.parameters()], fused=True)
        self._parts: list[Any] = [self._actor, self._critic, self._optimizer]
        self.actors = {SHARED: self._actor}
        self.policy = TorchPolicy(self._actor, self.layout, self.scales)

        rvs = len(resolved.request_ids)
        wanted_envs = min(settings.decisions_per_update // (_STEPS_AN_RV * rvs), _MOST_ENVIRONMENTS)
        num_envs = episodes_at_once(World(resolved, 0), wanted_envs)
        self._num_steps = max(settings.decisions_per_update // num_envs, _FEWEST_STEPS_AN_RV * rvs)
        with warnings.catch_warnings(action="ignore"):  # `offramp train` has said what the model engine leaves out.
            self._envs = vector_env(
                num_envs,
                resolved.keys(),
                rules=resolved.rules,
                observation=self.layout.name,
                action="discrete",
                autoreset_mode="SameStep",
            )
        self._reset(int(rng.integers(MAX_SEED)))

    def sampled_scenarios(self) -> list[ResolvedScenario]:
        return self.validation_scenarios

    def update(self, progress: float) -> float:
        settings = self._settings
        if self._has_ended.all():  # A new seed keeps the list of actions in a checkpoint short.
            self._reset(int(self._rng.integers(MAX_SEED)))
        rollout, timeline = self._roll_out()
        transitions = transitions_of(timeline, settings.neighbours_share)
        values = rollout.values.double().numpy().reshape(transitions.rewards.shape)
        advantages = torch.from_numpy(estimate_advantages(transitions, values, settings)).float().flatten()

        self._optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - progress)
        entropy_bonus = settings.entropy_bonus * (1 - progress)
        usable_rows = np.flatnonzero(transitions.is_whole)
        num_minibatches = max(len(usable_rows) // settings.batch_size, 1)
        losses = []
        for _ in range(settings.epochs):
            shuffled = torch.from_numpy(self._rng.permutation(usable_rows))
            for rows in shuffled.tensor_split(num_minibatches):
                minibatch = _Rollout(*(column.index_select(0, rows) for column in rollout))
                loss = self._loss(minibatch, advantages[rows], entropy_bonus)
                self._optimizer.zero_grad()
                loss.backward()
                for network in (self._actor, self._critic):
                    torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
                self._optimizer.step()
                losses.append(loss.item())
        return statistics.fmean(losses)

    @torch.no_grad()
    def _roll_out(self) -> tuple[_Rollout, Timeline]:
        """Step the environments with actions drawn from the actor. Return the decisions, and who made them when."""
        envs = self._envs
        steps = []
        rvs = []
        rsus = []
        endings = []
        payments = []
        for _ in range(self._num_steps):
            places, context, mask = (torch.from_numpy(self._inputs[name]) for name in self.layout.shapes)
            surroundings = torch.from_numpy(surroundings_of(envs.state())) if self._is_central else context[:, :0]
            logits = self._actor(places, context, mask)
            # The largest logit after Gumbel noise is a draw from their softmax.
            actions = (logits.numpy() + self._rng.gumbel(size=logits.shape)).argmax(axis=1)
            steps.append((places, context, mask, surroundings, torch.from_numpy(actions), logits))

            deciding = envs.turns()
            rvs.append(deciding.rv)
            rsus.append(deciding.rsu)
            endings.append(self._step(actions))
            payments.append(envs.payments())
        self.decisions += self._num_steps * envs.num_envs

        places, context, mask, surroundings, taken, logits = map(torch.cat, zip(*steps, strict=True))
        logprobs = logits.log_softmax(dim=1).gather(1, taken[:, None]).squeeze(1)
        values = self._critic(places, context, surroundings)
        rollout = _Rollout(places, context, mask, surroundings, taken, logprobs, values)
        return rollout, Timeline(np.array(rvs), np.array(rsus), np.array(endings), payments)

    def _loss(self, minibatch: _Rollout, advantages: Tensor, entropy_bonus: float) -> Tensor:
        """Return the clipped policy loss, less the entropy's bonus, plus the value loss."""
        values = self._critic(minibatch.places, minibatch.context, minibatch.surroundings)
        returns = minibatch.values + advantages
        value_loss = (values - returns).square().mean()

        all_logprobs = self._actor(minibatch.places, minibatch.context, minibatch.mask).log_softmax(dim=1)
        entropy = -(all_logprobs.exp() * all_logprobs).sum(dim=1).mean()
        logprobs = all_logprobs.gather(1, minibatch.actions[:, None]).squeeze(1)
        ratios = (logprobs - minibatch.logprobs).exp()

        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        clip = self._settings.clip
        unclipped = ratios * advantages
        clipped = ratios.clamp(1 - clip, 1 + clip) * advantages
        policy_loss = -torch.minimum(unclipped, clipped).mean()

        loss: Tensor = policy_loss - entropy_bonus * entropy + value_loss
        return loss

    def _reset(self, seed: int) -> None:
        """Begin new episodes in all environments, and forget the actions taken so far."""
        self._inputs, _ = self._envs.reset(seed=seed)
        self._seed = seed
        self._has_ended = np.zeros(self._envs.num_envs, bool)
        self._taken: list[NDArray[np.int64]] = []

    def _step(self, actions: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Take an action in each environment, and return which of their episodes ended."""
        self._inputs, _, ended, _, _ = self._envs.step(actions)
        self._taken.append(actions)
        self._has_ended |= ended
        return ended

    def state_dict(self) -> dict[str, Any]:
        """Return the networks, and the seed and actions from which replaying restores the environments."""
        parts = [part.state_dict() for part in self._parts]
        taken = torch.from_numpy(np.array(self._taken, np.uint8))
        return {"parts": parts, "decisions": self.decisions, "seed": self._seed, "taken": taken}

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        for part, state in zip(self._parts, saved["parts"], strict=True):
            part.load_state_dict(state)
        self.decisions = saved["decisions"]
        self._reset(saved["seed"])
        for actions in saved["taken"].long().numpy():
            self._step(actions)
