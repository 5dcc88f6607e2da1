"""IACN, the paper's improved actor-critic network (Fig. 5, Tables III and IV)."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from offramp.model.observation import ACTIONS, DCOM, Inputs, Layout, Scales

State = dict[str, Tensor]

LSTM_WIDTH = 32
_TASK_FEATURES = 2 * 5 * 32
_FEATURES = _TASK_FEATURES + LSTM_WIDTH + DCOM.shapes["system"][0]
CLOSED_SCORE = -1e9


def _convolutions(channels: int) -> nn.Sequential:
    # Pooling before the ReLU gives the same numbers as after it, for a quarter of the work.
    layers = nn.Sequential(
        nn.Conv2d(1, channels, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(channels, channels, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
    )
    return layers.to(memory_format=torch.channels_last)


def _head(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 200), nn.ReLU(), nn.Linear(200, 100), nn.ReLU(), nn.Linear(100, outputs))


class Features(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.task = _convolutions(32)
        self.history = _convolutions(16)
        self.lstm = nn.LSTM(16, LSTM_WIDTH, batch_first=True)

    def forward(self, state: State) -> Tensor:
        task = self.task(state["task"].unsqueeze(1)).flatten(1)
        five_rows = self.history(state["history"].unsqueeze(1)).squeeze(3).transpose(1, 2)
        return torch.cat([task, self.lstm(five_rows)[0][:, -1], state["system"]], dim=1)


class Actor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = Features()
        self.head = _head(_FEATURES, ACTIONS)

    def logits(self, state: State) -> Tensor:
        logits: Tensor = self.head(self.features(state))
        return logits.masked_fill(state["mask"] == 0, CLOSED_SCORE)

    def forward(self, task: Tensor, system: Tensor, history: Tensor, mask: Tensor) -> Tensor:
        return self.logits({"task": task, "system": system, "history": history, "mask": mask}).softmax(dim=1)


class Critic(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = Features()
        self.head = _head(_FEATURES + ACTIONS, 1)

    def value(self, features: Tensor, action: Tensor) -> Tensor:
        value: Tensor = self.head(torch.cat([features, action], dim=1))
        return value.squeeze(1)

    def forward(self, state: State, action: Tensor) -> Tensor:
        return self.value(self.features(state), action)


def as_state(inputs: Inputs) -> State:
    return {name: torch.from_numpy(batch) for name, batch in inputs.items()}


class TorchPolicy:
    """Lets the simulator play an actor that is still in PyTorch."""

    def __init__(self, actor: nn.Module, layout: Layout, scales: Scales) -> None:
        self.actor, self.layout, self.scales = actor, layout, scales

    def choose(self, inputs: Inputs) -> NDArray[np.int64]:
        with torch.inference_mode():
            scores: Tensor = self.actor(**as_state(inputs))
        return scores.argmax(dim=1).numpy()
