"""The two learners. Both act through the same network, with the same noise, and are told each step's outcome."""

import numpy as np
import torch
from torch import Tensor, nn

from offramp.cell.actions import STATE_SIZE, State
from offramp.cell.problem import Numbers
from offramp_trainer.agents import Learning
from offramp_trainer.cell.settings import CellSettings
from offramp_trainer.replay import NONE, Replay

_WIDTH = 128


class CellActor(nn.Module):
    def __init__(self, devices: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(STATE_SIZE, _WIDTH // 2), nn.ReLU(), nn.Linear(_WIDTH // 2, 2 * devices))

    def forward(self, state: Tensor) -> Tensor:
        action: Tensor = self.layers(state).tanh().unflatten(1, (2, -1))
        return action

    def act(self, state: State) -> Numbers:
        with torch.inference_mode():
            return np.asarray(self(torch.from_numpy(state[None]))[0], np.float64)


class Spbddpg:
    """Section 4.2. Learning begins when the replay is full, and then every step makes one update."""

    def __init__(self, devices: int, settings: CellSettings, random: np.random.Generator) -> None:
        self._settings, self._random, self.actor = settings, random, CellActor(devices)
        critic = nn.Sequential(nn.Linear(STATE_SIZE + 2 * devices, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))
        self._acting = Learning(self.actor, settings.actor_learning_rate)
        self._judging = Learning(critic, settings.critic_learning_rate)
        self._replay = Replay(settings.replay_size, {"state": (STATE_SIZE,), "action": (2 * devices,)})
        self._last_id = np.array([NONE])

    def begin_round(self) -> None:
        self._last_id = np.array([NONE])

    def learn(self, state: State, action: Numbers, noise: float, earned: float) -> None:
        replay, nothing = self._replay, np.zeros(1, np.int64)
        step = {"state": state, "action": action.clip(-1, 1).astype(np.float32).ravel()}
        new_id = replay.add(step, nothing, nothing)
        replay.link(self._last_id, new_id)
        replay.reward(new_id, np.array([earned]))
        self._last_id = new_id
        if replay.added >= replay.size:
            self._update()

    def _update(self) -> None:
        settings, replay, critic = self._settings, self._replay, self._judging
        rows, _ = replay.sample(replay.transitions(), settings.batch_size, 0.0, 0.0, self._random)
        states, actions = map(torch.from_numpy, replay.state(rows).values())
        following = torch.from_numpy(replay.states["state"][replay.next_rows(rows)])

        # Eq. 12.
        later = critic.target(torch.cat([following, self._acting.target(following).flatten(1)], dim=1))[:, 0]
        targets = torch.from_numpy(replay.rewards[rows]) + settings.discount * later
        values = critic.main(torch.cat([states, actions], dim=1))[:, 0]
        critic.descend((targets - values).square().mean(), settings.target_rate)

        # Step h. The penalty keeps tanh from saturating, after which no gradient passes it.
        raw = self.actor.layers(states)
        value = critic.main(torch.cat([states, raw.tanh()], dim=1)).mean()
        self._acting.descend(settings.saturation_penalty * raw.square().mean() - value, settings.target_rate)


class Reinforce:
    """Eq. 10, for a Gaussian about the actor's action, with returns that are centred and scaled."""

    def __init__(self, devices: int, settings: CellSettings, random: np.random.Generator) -> None:
        self._settings, self.actor = settings, CellActor(devices)
        self._optimizer = torch.optim.Adam(self.actor.parameters(), settings.reinforce_learning_rate)
        self._steps: list[tuple[State, Numbers, float]] = []

    def begin_round(self) -> None:
        self._steps = []

    def learn(self, state: State, action: Numbers, noise: float, earned: float) -> None:
        self._steps.append((state, action, earned))
        if len(self._steps) < min(self._settings.reinforce_steps, self._settings.steps):
            return
        states, actions, returns = (np.array(column) for column in zip(*self._steps, strict=True))
        returns -= returns.mean()
        for at in reversed(range(len(returns) - 1)):
            returns[at] += self._settings.discount * returns[at + 1]
        advantages = torch.from_numpy((returns - returns.mean()) / (returns.std() or 1.0))
        log_chances = -((torch.from_numpy(actions) - self.actor(torch.from_numpy(states))) / noise).square() / 2
        self._optimizer.zero_grad()
        (-(advantages * log_chances.sum(dim=(1, 2))).mean()).backward()
        self._optimizer.step()
        self._steps = []
