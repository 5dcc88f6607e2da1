"""Brings a checkpoint of format 1, which releases 0.1.0 and 0.2.0 wrote, up to today's."""

from typing import Any

import torch
from torch import Tensor, nn

from offramp.model.observation import PLACES
from offramp.model.observation.common import RELATIVE_COST
from offramp_trainer.networks import CLOSED_SCORE

_AS_COOP_WAS_TRAINED = {
    "observation": "wide",
    "optimizer": "adamw",
    "families": ["basic", "wider", "wider"],
    "widened_share": 0.0,
    "rivals": [],
}


def from_format_1(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return the checkpoint with what release 0.1.0 did not store. The scenario in it migrates when it is loaded."""
    checkpoint = {"updates": None, "trained_on": {}} | checkpoint
    for validation in checkpoint.get("validations", ()):
        validation["places"].setdefault("cloud", 0.0)
    if "pairs" in checkpoint["origin"]["settings"]:
        checkpoint["own_actor"] = EvolvedScorer()
        checkpoint["cannot_resume"] = "was trained by evolution strategies, which `coop` no longer uses"
    elif checkpoint["origin"].get("algorithm") == "coop":
        checkpoint["origin"]["settings"] |= _AS_COOP_WAS_TRAINED
    return checkpoint


class EvolvedScorer(nn.Module):
    """The network of release 0.1.0's `coop`.

    Its weights' rows are a place's, the context's, the bias and the output.
    """

    def __init__(self) -> None:
        super().__init__()
        self._place_features = PLACES.shapes["places"][1]
        context_features = PLACES.shapes["context"][0]
        self.weights = nn.Parameter(torch.zeros(self._place_features + context_features + 2, 16))

    def forward(self, places: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        shared = (context - 0.5) @ self.weights[self._place_features : -2] + self.weights[-2]
        hidden = ((places - 0.5) @ self.weights[: self._place_features] + shared.unsqueeze(1)).relu()
        scores = places[:, :, RELATIVE_COST] + (hidden @ (0.5 * self.weights[-1:].T)).squeeze(2)
        return scores.masked_fill(mask == 0, CLOSED_SCORE)
