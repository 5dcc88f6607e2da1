"""coop's network, in PyTorch to be trained and exported, and compiled to be played inside the event loop."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from offramp.model.jit import rule
from offramp.model.observation.common import RELATIVE_COST, Floats
from offramp.model.observation.foresight import PRICED_COST, WITH_NEXT, WITH_REST
from offramp.model.observation.wide import OPTION_FEATURES, SITUATION_FEATURES
from offramp_trainer.networks import CLOSED_SCORE

WIDTH = 64
TOP_WIDTH = 32

# A place that costs over five times the least, with and without what follows it, is closed.
_GUARD = 0.2
_SHARPNESS = 12.0
# These gains let one learning rate suit every layer.
_INPUT_GAIN = 2.0
_OUTPUT_GAIN = 2.0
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
    """Scores each open place.

    Its output starts at zero and is added to the prices' preference, so untrained it is `priced`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.situation = nn.Linear(SITUATION_FEATURES, WIDTH)
        self.option = nn.Linear(OPTION_FEATURES, WIDTH, bias=False)
        self.top = nn.Linear(WIDTH, TOP_WIDTH)
        self.output = nn.Parameter(torch.zeros(TOP_WIDTH))
        self.direct = nn.Parameter(torch.zeros(OPTION_FEATURES))

    def matrices(self) -> tuple[Tensor, ...]:
        """Return the parameters with their gains worked in, in the order of `Weights`. The bias centres the inputs."""
        situation = _INPUT_GAIN * self.situation.weight.T
        option = _INPUT_GAIN * self.option.weight.T
        bias = self.situation.bias - 0.3 * (situation.sum(dim=0) + option.sum(dim=0))
        direct = _OUTPUT_GAIN * self.direct + _SHARPNESS * (torch.arange(OPTION_FEATURES) == PRICED_COST)
        return situation, option, bias, self.top.weight.T, self.top.bias, _OUTPUT_GAIN * self.output, direct

    def weights(self) -> Weights:
        """Return the network as arrays, for compiled code."""
        return Weights(*(matrix.detach().contiguous().numpy() for matrix in self.matrices()))

    def score(self, options: Tensor, situations: Tensor, situation_of: Tensor | None = None) -> Tensor:
        """Return each option's score.

        With `situation_of`, the options stand in one list, and that has each one's row in `situations`. Without it,
        there is a table of options for each situation.
        """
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
    """Return whether an option is cheap enough, by any of its three estimates, to be chosen."""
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
        a = inputs[at]
        b = inputs[at + 1]
        c = inputs[at + 2]
        d = inputs[at + 3]
        wa = weights[at]
        wb = weights[at + 1]
        wc = weights[at + 2]
        wd = weights[at + 3]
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
