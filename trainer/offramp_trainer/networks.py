"""IACN, the paper's improved actor-critic network (Fig. 5, Tables III and IV), and the dense one it improves on."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from offramp.model.observation import ACTIONS, DCOM, Inputs, Layout, Scales
from offramp.model.observation.common import FIRST_SV_ACTION, LOCAL_ACTION
from offramp.policies.onnx import OUTPUT
from offramp.policies.policy import NetworkPolicy
from offramp.policies.shares import Shares
from offramp_trainer.settings import ReplaySettings

State = dict[str, Tensor]

LSTM_WIDTH = 32
_TASK_FEATURES = 2 * 5 * 32
_INPUTS = ("task", "history", "system")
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


class Iacn(nn.Module):
    """A state's features: convolutions over the task, convolutions and an LSTM over the history, and the system."""

    width = _TASK_FEATURES + LSTM_WIDTH + DCOM.shapes["system"][0]

    def __init__(self) -> None:
        super().__init__()
        self.task = _convolutions(32)
        self.history = _convolutions(16)
        self.lstm = nn.LSTM(16, LSTM_WIDTH, batch_first=True)

    def forward(self, state: State) -> Tensor:
        task = self.task(state["task"].unsqueeze(1)).flatten(1)
        five_rows = self.history(state["history"].unsqueeze(1)).squeeze(3).transpose(1, 2)
        lstm_outputs, _ = self.lstm(five_rows)
        return torch.cat([task, lstm_outputs[:, -1], state["system"]], dim=1)


class Flattened(nn.Module):
    """The features of a state for the dense network: all its inputs in one vector."""

    width = sum(math.prod(DCOM.shapes[name]) for name in _INPUTS)

    def forward(self, state: State) -> Tensor:
        return torch.cat([state[name].flatten(1) for name in _INPUTS], dim=1)


def allowed_actions(settings: ReplaySettings) -> NDArray[np.float32]:
    """Return a mask of the actions that the `places` setting leaves to the learner."""
    allowed = np.ones(ACTIONS, np.float32)
    allowed[LOCAL_ACTION] = settings.places != "no-local"
    allowed[FIRST_SV_ACTION:] = settings.places != "no-sv"
    return allowed


def open_to_learner(mask: Any, allowed: Any) -> Any:
    """Return the open actions that are allowed, or else all that are open: out of coverage, that may be only local."""
    is_open = mask * allowed
    return is_open + mask * (is_open.sum(-1)[:, None] == 0)


class Actor(nn.Module):
    """Scores each action with its probability, or under Q-learning with its value."""

    allowed: Tensor

    def __init__(self, settings: ReplaySettings) -> None:
        super().__init__()
        self.features = Iacn() if settings.network == "iacn" else Flattened()
        self.head = _head(self.features.width, ACTIONS)
        self._gives_values = settings.method == "q-learning"
        self._allows_local = settings.places != "no-local"
        self.register_buffer("allowed", torch.from_numpy(allowed_actions(settings)), persistent=False)

    def logits(self, state: State) -> Tensor:
        logits: Tensor = self.head(self.features(state))
        is_open = state["mask"] * self.allowed if self._allows_local else open_to_learner(state["mask"], self.allowed)
        return logits.masked_fill(is_open == 0, CLOSED_SCORE)

    def forward(self, task: Tensor, system: Tensor, history: Tensor, mask: Tensor) -> Tensor:
        logits = self.logits({"task": task, "system": system, "history": history, "mask": mask})
        return logits if self._gives_values else logits.softmax(dim=1)


class Critic(nn.Module):
    """Values a state with an action, which is given as probabilities."""

    def __init__(self, settings: ReplaySettings) -> None:
        super().__init__()
        self.features = Iacn() if settings.network == "iacn" else Flattened()
        self.head = _head(self.features.width + ACTIONS, 1)

    def value(self, features: Tensor, action: Tensor) -> Tensor:
        value: Tensor = self.head(torch.cat([features, action], dim=1))
        return value.squeeze(1)

    def forward(self, state: State, action: Tensor) -> Tensor:
        return self.value(self.features(state), action)


@contextlib.contextmanager
def denormals_flushed() -> Iterator[None]:
    """Treat tiny numbers as zero, since computing with them is slow.

    Gradients through a confident softmax underflow, and so do the moments of dead units.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def as_state(inputs: Inputs) -> State:
    return {name: torch.from_numpy(batch) for name, batch in inputs.items()}


def output_names(actor: nn.Module) -> list[str]:
    """Return the names of an actor's outputs: its scores, and then the shares that it has `share_names` for."""
    return [OUTPUT, *getattr(actor, "share_names", ())]


def outputs_of(actor: nn.Module, inputs: Mapping[str, Tensor]) -> dict[str, NDArray[np.float32]]:
    with torch.inference_mode():
        outputs = actor(**inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return {name: output.numpy() for name, output in zip(output_names(actor), outputs, strict=True)}


class TorchPolicy(NetworkPolicy):
    """Lets the simulator play an actor that is still in PyTorch."""

    name = "the actor in training"

    def __init__(self, actor: nn.Module, layout: Layout, scales: Scales) -> None:
        super().__init__(layout, scales)
        self.actor = actor

    def act(self, inputs: Inputs) -> NDArray[np.int64]:
        return self.act_with_shares(inputs)[0]

    def act_with_shares(self, inputs: Inputs) -> tuple[NDArray[np.int64], Shares]:
        shares = outputs_of(self.actor, as_state(inputs))
        actions = shares.pop(OUTPUT).argmax(axis=1)
        return actions, {name: values[np.arange(len(actions)), actions] for name, values in shares.items()}
