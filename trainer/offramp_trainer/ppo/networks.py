"""PPO's actor, which all RVs share, and its critic."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from offramp.env.overview import CPU, IS_DECIDING, IS_RV, IS_WIRED, UPLOADING, X, Y
from offramp.model.observation import STUDY, WIDE, Layout
from offramp_trainer.networks import CLOSED_SCORE

_ACTOR_WIDTH = 32
_CRITIC_WIDTH = 64
_REACHES_KM = (0.1, 0.3)
_KINDS = slice(IS_RV, IS_WIRED + 1)
_LOADS = slice(CPU, UPLOADING + 1)
SURROUNDINGS = len(_REACHES_KM) * (_KINDS.stop - _KINDS.start) * (_LOADS.stop - _LOADS.start)


def _centred(inputs: Tensor) -> Tensor:
    """Map inputs from [0, 1] to about zero mean and unit variance."""
    return 4 * inputs - 2


class PlaceActor(nn.Module):
    """Gives each place its logit by one small network, so that what is learnt of one SV holds for all."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        (_, place_features), (context_features,), _ = layout.shapes.values()
        self.place = nn.Linear(place_features, _ACTOR_WIDTH, bias=False)
        self.context = nn.Linear(context_features, _ACTOR_WIDTH)
        self.logit = nn.Linear(_ACTOR_WIDTH, 1, bias=False)
        nn.init.zeros_(self.logit.weight)  # At first, all open places are equally likely.

    def forward(self, places: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        hidden = self.place(_centred(places)) + self.context(_centred(context)).unsqueeze(1)
        hidden = nn.functional.leaky_relu(hidden, 0.1)
        logits: Tensor = self.logit(hidden).squeeze(2)
        return logits.masked_fill(mask == 0, CLOSED_SCORE)


class _WideActor(PlaceActor):
    def forward(self, options: Tensor, situation: Tensor, mask: Tensor) -> Tensor:  # Under that layout's names.
        return super().forward(options, situation, mask)


class _StudyActor(PlaceActor):
    def forward(self, study_options: Tensor, study_situation: Tensor, mask: Tensor) -> Tensor:
        return super().forward(study_options, study_situation, mask)


def new_actor(layout: Layout) -> PlaceActor:
    return {WIDE.name: _WideActor, STUDY.name: _StudyActor}.get(layout.name, PlaceActor)(layout)


class Critic(nn.Module):
    """Values what the actor sees.

    A central critic also sees the RV's `surroundings`, which for a local one are empty.
    """

    def __init__(self, layout: Layout, is_central: bool) -> None:
        super().__init__()
        (actions, place_features), (context_features,), _ = layout.shapes.values()
        self.layers = nn.Sequential(
            nn.Linear(actions * place_features + context_features + is_central * SURROUNDINGS, _CRITIC_WIDTH),
            nn.ReLU(),
            nn.Linear(_CRITIC_WIDTH, _CRITIC_WIDTH),
            nn.ReLU(),
            nn.Linear(_CRITIC_WIDTH, 1),
        )

    def forward(self, places: Tensor, context: Tensor, surroundings: Tensor) -> Tensor:
        values: Tensor = self.layers(torch.cat([places.flatten(1), _centred(context), surroundings], dim=1))
        return values.squeeze(1)


def surroundings_of(state: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the loads in each environment's state, summed by kind of node and weighted by nearness to the deciding RV.

    The result has the same size for any fleet.
    """
    deciding = state[:, :, IS_DECIDING].argmax(axis=1)
    own = state[np.arange(len(state)), deciding, None]
    squared_km = (state[:, :, X] - own[:, :, X]) ** 2 + (state[:, :, Y] - own[:, :, Y]) ** 2
    kinds = state[:, :, _KINDS].transpose(0, 2, 1).copy()
    weights = [kinds / (1 + (squared_km[:, None] / reach_km**2) ** 2) for reach_km in _REACHES_KM]
    sums: NDArray[np.float32] = np.concatenate(weights, axis=1) @ state[:, :, _LOADS]
    return np.log1p(sums).reshape(len(state), SURROUNDINGS)
