"""coop's network, in PyTorch to be trained and exported, and compiled to be played inside the event loop."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from offramp.model.jit import rule
from offramp.model.observation import PLACES
from offramp.model.observation.common import RELATIVE_COST, Floats
from offramp.model.observation.foresight import PRICED_COST, WITH_NEXT, WITH_REST
from offramp.model.observation.wide import OPTION_FEATURES, SITUATION_FEATURES
from offramp_trainer.networks import CLOSED_SCORE

WIDTH, TOP_WIDTH = 64, 32

# A place that costs over five times the least, with and without what follows it, is closed.
_GUARD = 0.2
_SHARPNESS = 12.0
# These gains let one learning rate suit every layer.
_INPUT_GAIN, _OUTPUT_GAIN = 2.0, 2.0
_LEAK = 0.1  # Without one, two fifths of the units die.


class Weights(NamedTuple):
    """The network with its gains worked in, as matrices with a row for each input."""

    situation: Floats
    option: Floats
    bias: Floats
    top: Floats
    top_bias: Floats
    output: Floats
    direct: Floats


class Scorer(nn.Module):
    """Its output is added to the prices' preference, and starts at zero. So before training it is `priced`."""

    def __init__(self) -> None:
        super().__init__()
        self.situation = nn.Linear(SITUATION_FEATURES, WIDTH)
        self.option = nn.Linear(OPTION_FEATURES, WIDTH, bias=False)
        self.top = nn.Linear(WIDTH, TOP_WIDTH)
        self.output, self.direct = nn.Parameter(torch.zeros(TOP_WIDTH)), nn.Parameter(torch.zeros(OPTION_FEATURES))

    def matrices(self) -> tuple[Tensor, ...]:
        """In the order of `Weights`. The bias centres the inputs."""
        situation, option = _INPUT_GAIN * self.situation.weight.T, _INPUT_GAIN * self.option.weight.T
        bias = self.situation.bias - 0.3 * (situation.sum(dim=0) + option.sum(dim=0))
        direct = _OUTPUT_GAIN * self.direct + _SHARPNESS * (torch.arange(OPTION_FEATURES) == PRICED_COST)
        return situation, option, bias, self.top.weight.T, self.top.bias, _OUTPUT_GAIN * self.output, direct

    def weights(self) -> Weights:
        return Weights(*(matrix.detach().contiguous().numpy() for matrix in self.matrices()))

    def score(self, options: Tensor, situations: Tensor, situation_of: Tensor | None = None) -> Tensor:
        """Of options that stand in one list, each with its situation's row, or else in a table for each situation."""
        of_situation, of_option, bias, top, top_bias, output, direct = self.matrices()
        shared = situations @ of_situation + bias
        shared = shared.unsqueeze(1) if situation_of is None else shared.index_select(0, situation_of)
        hidden = leaky_relu(options @ of_option + shared, _LEAK)
        return leaky_relu(hidden @ top + top_bias, _LEAK) @ output + options @ direct

    def forward(self, options: Tensor, situation: Tensor, mask: Tensor) -> Tensor:
        best_case = options[:, :, RELATIVE_COST].maximum(options[:, :, WITH_NEXT]).maximum(options[:, :, WITH_REST])
        return self.score(options, situation).masked_fill(best_case * mask < _GUARD, CLOSED_SCORE)


@rule
def passes_guard(option: Floats) -> bool:
    return bool(max(option[RELATIVE_COST], option[WITH_NEXT], option[WITH_REST]) >= np.float32(_GUARD))


@rule
def layer(inputs: Floats, weights: Floats, bias: Floats, width: int, out: Floats) -> None:
    """Write `inputs @ weights + bias` into the first `width` items of `out`.

    Compiled code checks no index, so the shapes are checked here.
    """
    if len(inputs) != len(weights):
        raise ValueError("a layer's input is not as wide as its weights expect")
    if weights.shape[1] != width or len(bias) != width or len(out) < width:
        raise ValueError("a layer's weights, bias or output do not have its width")
    for unit in range(width):
        out[unit] = bias[unit]
    in_fours = len(weights) - len(weights) % 4
    for at in range(0, in_fours, 4):  # Four inputs at a time save three quarters of the loads and stores.
        a, b, c, d = inputs[at], inputs[at + 1], inputs[at + 2], inputs[at + 3]
        wa, wb, wc, wd = weights[at], weights[at + 1], weights[at + 2], weights[at + 3]
        for unit in range(width):
            out[unit] += (a * wa[unit] + b * wb[unit]) + (c * wc[unit] + d * wd[unit])
    for at in range(in_fours, len(weights)):
        for unit in range(width):
            out[unit] += inputs[at] * weights[at, unit]


@rule
def score_of(weights: Weights, option: Floats, shared: Floats, hidden: Floats, top: Floats) -> float:
    """Return an option's score. `shared` is the situation's part of the first layer; `hidden` and `top` are scratch."""
    if len(weights.output) != TOP_WIDTH or len(weights.direct) != len(option):
        raise ValueError("the output's weights are not as wide as their inputs")
    layer(option, weights.option, shared, WIDTH, hidden)
    for unit in range(WIDTH):
        hidden[unit] = max(hidden[unit], np.float32(_LEAK) * hidden[unit])
    layer(hidden, weights.top, weights.top_bias, TOP_WIDTH, top)
    learnt = direct = np.float32(0)
    for unit in range(TOP_WIDTH):
        learnt += max(top[unit], np.float32(_LEAK) * top[unit]) * weights.output[unit]
    for feature in range(len(option)):
        direct += option[feature] * weights.direct[feature]
    return float(learnt + direct)


class EvolvedScorer(nn.Module):
    """The network in a checkpoint of release 0.1.0. Its rows are a place's, the context's, the bias and the output."""

    def __init__(self) -> None:
        super().__init__()
        (_, self._of_place), (of_context,), _ = PLACES.shapes.values()
        self.weights = nn.Parameter(torch.zeros(self._of_place + of_context + 2, 16))

    def forward(self, places: Tensor, context: Tensor, mask: Tensor) -> Tensor:
        shared = (context - 0.5) @ self.weights[self._of_place : -2] + self.weights[-2]
        hidden = ((places - 0.5) @ self.weights[: self._of_place] + shared.unsqueeze(1)).relu()
        scores = places[:, :, RELATIVE_COST] + (hidden @ (0.5 * self.weights[-1:].T)).squeeze(2)
        return scores.masked_fill(mask == 0, CLOSED_SCORE)
