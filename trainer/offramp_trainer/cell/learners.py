"""The two learners. Both act through the same network, with the same noise, and are told each step's outcome."""

import numpy as np
import torch
from torch import Tensor, nn

from offramp.cell.actions import STATE_SIZE, State
from offramp.cell.problem import Numbers
from offramp_trainer.agents import NetworkPair
from offramp_trainer.cell.settings import CellSettings
from offramp_trainer.replay import NONE, Replay

_WIDTH = 128


class CellActor(nn.Module):
    """Maps a state to an action: two numbers in [-1, 1] for each device."""

    def __init__(self, devices: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(STATE_SIZE, _WIDTH // 2), nn.ReLU(), nn.Linear(_WIDTH // 2, 2 * devices))

    def forward(self, state: Tensor) -> Tensor:
        action: Tensor = self.layers(state).tanh().unflatten(1, (2, -1))
        return action

    def act(self, state: State) -> Numbers:
        """Return the action for one state, with no noise."""
        with torch.inference_mode():
            return np.asarray(self(torch.from_numpy(state[None]))[0], np.float64)


class Spbddpg:
    """The paper's DDPG (section 4.2). Learning begins when the replay is full, and then every step makes one update."""

    def __init__(self, devices: int, settings: CellSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._rng = rng
        self.actor = CellActor(devices)
        critic = nn.Sequential(nn.Linear(STATE_SIZE + 2 * devices, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))
        self._actor_pair = NetworkPair(self.actor, settings.actor_learning_rate)
        self._critic_pair = NetworkPair(critic, settings.critic_learning_rate)
        self._replay = Replay(settings.replay_size, {"state": (STATE_SIZE,), "action": (2 * devices,)})
        self._last_id = np.array([NONE])

    def begin_round(self) -> None:
        self._last_id = np.array([NONE])

    def learn(self, state: State, action: Numbers, noise: float, reward: float) -> None:
        """Store one step, and make an update if the replay is full."""
        replay = self._replay
        step = {"state": state, "action": action.clip(-1, 1).astype(np.float32).ravel()}
        unused = np.zeros(1, np.int64)  # A cell has no discrete action, and no vehicle.
        new_id = replay.add(step, actions=unused, vehicles=unused)
        replay.link(self._last_id, new_id)
        replay.reward(new_id, np.array([reward]))
        self._last_id = new_id
        if replay.added >= replay.size:
            self._update()

    def _update(self) -> None:
        settings = self._settings
        replay = self._replay
        critic = self._critic_pair
        rows, _ = replay.sample(replay.transitions(), settings.batch_size, exponent=0.0, correction=0.0, rng=self._rng)
        states = torch.from_numpy(replay.states["state"][rows])
        actions = torch.from_numpy(replay.states["action"][rows])
        next_states = torch.from_numpy(replay.states["state"][replay.next_rows(rows)])

        # Eq. 12.
        next_actions = self._actor_pair.target(next_states).flatten(1)
        next_values = critic.target(torch.cat([next_states, next_actions], dim=1))[:, 0]
        targets = torch.from_numpy(replay.rewards[rows]) + settings.discount * next_values
        values = critic.main(torch.cat([states, actions], dim=1))[:, 0]
        critic.update((targets - values).square().mean(), settings.target_rate)

        # Step h. The penalty keeps tanh from saturating, after which no gradient passes it.
        raw_actions = self.actor.layers(states)
        value = critic.main(torch.cat([states, raw_actions.tanh()], dim=1)).mean()
        penalty = settings.saturation_penalty * raw_actions.square().mean()
        self._actor_pair.update(penalty - value, settings.target_rate)


class Reinforce:
    """REINFORCE (eq. 10), for a Gaussian about the actor's action, with returns that are centred and scaled."""

    def __init__(self, devices: int, settings: CellSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self.actor = CellActor(devices)
        self._optimizer = torch.optim.Adam(self.actor.parameters(), settings.reinforce_learning_rate)
        self._steps: list[tuple[State, Numbers, float]] = []

    def begin_round(self) -> None:
        self._steps = []

    def learn(self, state: State, action: Numbers, noise: float, reward: float) -> None:
        """Store one step, and make an update once there are enough."""
        self._steps.append((state, action, reward))
        if len(self._steps) < min(self._settings.reinforce_steps, self._settings.steps):
            return
        states, actions, rewards = (np.array(column) for column in zip(*self._steps, strict=True))
        self._steps = []

        returns = rewards - rewards.mean()
        for step in reversed(range(len(returns) - 1)):
            returns[step] += self._settings.discount * returns[step + 1]
        advantages = torch.from_numpy((returns - returns.mean()) / (returns.std() or 1.0))

        means = self.actor(torch.from_numpy(states))
        logprobs = -((torch.from_numpy(actions) - means) / noise).square() / 2
        loss = -(advantages * logprobs.sum(dim=(1, 2))).mean()
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
