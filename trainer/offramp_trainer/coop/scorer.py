"""coop's network, in PyTorch to be trained and exported, and compiled to be played inside the event loop."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from offramp.model.jit import rule
from offramp.model.observation import ACTION, WIDE
from offramp.model.observation.action import LOCAL_CPU_SHARE, POWER_SHARE
from offramp.model.observation.common import RELATIVE_COST, Floats
from offramp.model.observation.foresight import PRICED_COST, WITH_NEXT, WITH_REST
from offramp.model.observation.risks import WITH_RISK
from offramp.model.observation.study import OWN_ATTRIBUTES, PLACE_ATTRIBUTES
from offramp.model.observation.wide import IS_LOCAL, WIDE_ACTIONS
from offramp.policies.shares import SHARE_FIELDS
from offramp_trainer.networks import CLOSED_SCORE

WIDTH = 64
TOP_WIDTH = 32

POWER, SPEED, SPLIT, SHIFTS = range(4)
"""What the network shifts in a suggested action."""
# What a shift of 1 adds to the logarithm of the power, the speed and the fraction's odds. Training tries about that.
_SHIFT_SIZES = (0.7, 0.15, 0.3)
_MOST_SHIFT = 8.0

# A place that costs over five times the least, with and without what follows it and its risk, is closed.
_GUARD = 0.2
_ESTIMATES = (RELATIVE_COST, WITH_NEXT, WITH_REST, WITH_RISK)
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
    shift: Floats
    shift_bias: Floats


class Scorer(nn.Module):
    """Scores each open place of the `wide` layout.

    Its output starts at zero and is added to the prices' preference, so untrained it is `priced`.
    """

    layout = WIDE
    preference = PRICED_COST

    def __init__(self) -> None:
        super().__init__()
        (_, option_features), (situation_features,), _ = self.layout.shapes.values()
        self.situation = nn.Linear(situation_features, WIDTH)
        self.option = nn.Linear(option_features, WIDTH, bias=False)
        self.top = nn.Linear(WIDTH, TOP_WIDTH)
        self.output = nn.Parameter(torch.zeros(TOP_WIDTH))
        self.direct = nn.Parameter(torch.zeros(option_features))

    def matrices(self) -> tuple[Tensor, ...]:
        """Return the parameters with their gains worked in, in the order of `Weights`. The bias centres the inputs."""
        situation = _INPUT_GAIN * _without(self.situation.weight.T, OWN_ATTRIBUTES)
        option = _INPUT_GAIN * _without(self.option.weight.T, PLACE_ATTRIBUTES)
        bias = self.situation.bias - 0.3 * (situation.sum(dim=0) + option.sum(dim=0))
        direct = _OUTPUT_GAIN * _without(self.direct, PLACE_ATTRIBUTES)
        direct = direct + _SHARPNESS * (torch.arange(len(direct)) == self.preference)
        scoring = situation, option, bias, self.top.weight.T, self.top.bias, _OUTPUT_GAIN * self.output, direct
        return *scoring, *self.shifting()

    def shifting(self) -> tuple[Tensor, Tensor]:
        """Return the weights and the bias that lead from the top layer to an option's shifts."""
        return torch.zeros(TOP_WIDTH, SHIFTS), torch.zeros(SHIFTS)

    def weights(self) -> Weights:
        """Return the network as arrays, for compiled code."""
        return Weights(*(matrix.detach().contiguous().numpy() for matrix in self.matrices()))

    def score(self, options: Tensor, situations: Tensor, situation_of: Tensor) -> tuple[Tensor, Tensor]:
        """Return each option's score, and its shifts. `situation_of` has each one's row in `situations`."""
        of_situation, of_option, bias, top, top_bias, output, direct, shift, shift_bias = self.matrices()
        shared = (situations @ of_situation + bias).index_select(0, situation_of)
        hidden = leaky_relu(options @ of_option + shared, _LEAK)
        hidden = leaky_relu(hidden @ top + top_bias, _LEAK)
        return hidden @ output + options @ direct, hidden @ shift + shift_bias

    def forward(self, options: Tensor, situation: Tensor, mask: Tensor) -> Any:
        positions, candidates = _past_the_guard(options, mask)
        scores, _ = self.score(candidates, situation, positions // WIDE_ACTIONS)
        return _by_action([scores], positions, mask)[0]


class ActionScorer(Scorer):
    """Scores each open place of the `action` layout, and shifts the power, the speed and the fraction suggested there.

    It is blind to the users' attributes, which the scenarios that it trains on do not have.
    """

    layout = ACTION
    preference = WITH_RISK
    share_names = tuple(SHARE_FIELDS)

    def __init__(self) -> None:
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(TOP_WIDTH, SHIFTS))
        self.shift_bias = nn.Parameter(torch.zeros(SHIFTS))

    def shifting(self) -> tuple[Tensor, Tensor]:
        return self.shift, self.shift_bias

    def forward(self, action_options: Tensor, action_situation: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """Return the scores, and then the shares in the order of `share_names`."""
        positions, candidates = _past_the_guard(action_options, mask)
        scores, shifts = self.score(candidates, action_situation, positions // WIDE_ACTIONS)
        factors = (shifts * torch.tensor(_SHIFT_SIZES)).clamp(-_MOST_SHIFT, _MOST_SHIFT).exp()
        power, cpu, link, fraction, local_cpu = candidates[:, POWER_SHARE : LOCAL_CPU_SHARE + 1].unbind(1)
        shares = shifted(power, cpu, link, fraction, local_cpu, candidates[:, IS_LOCAL], *factors.unbind(1))
        return _by_action([scores, *shares], positions, mask)


SCORERS = {scorer.layout.name: scorer for scorer in (Scorer, ActionScorer)}


def _without(weights: Tensor, inputs: slice) -> Tensor:
    """Return weights that have a row for each input, with zeros for those inputs if the layout has them."""
    is_seen = torch.ones(len(weights), *[1] * (weights.dim() - 1))
    is_seen[inputs] = 0.0
    return weights * is_seen


def _past_the_guard(options: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the positions in the flattened mask of the options that may be chosen, and their rows.

    Few of a decision's options may, so scoring only those makes a batch four times as quick.
    """
    estimates = [column for column in _ESTIMATES if column < options.shape[2]]
    best_case = options[:, :, estimates].amax(dim=2)
    positions = (best_case * mask >= _GUARD).flatten().nonzero()[:, 0]
    return positions, options.flatten(0, 1).index_select(0, positions)


def _by_action(outputs: list[Tensor], positions: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    """Return outputs for the options at those positions as tables like the mask, with CLOSED_SCORE elsewhere."""
    tables = torch.full((len(outputs), mask.numel()), CLOSED_SCORE)
    tables = tables.scatter(1, positions.expand(len(outputs), -1), torch.stack(outputs))
    return tables.reshape(len(outputs), -1, WIDE_ACTIONS).unbind(0)


@rule
def shifted(
    power: Any,
    cpu: Any,
    link: Any,
    fraction: Any,
    local_cpu: Any,
    is_local: Any,
    power_factor: Any,
    speed_factor: Any,
    odds_factor: Any,
) -> tuple[Any, Any, Any, Any, Any]:
    """Return suggested shares, with the power, the RV's own speed and the odds of the fraction times those factors."""
    away = fraction * odds_factor
    return (
        power * power_factor,
        cpu * (1.0 + is_local * (speed_factor - 1.0)),
        link,
        away / (away + (1.0 - fraction)),
        local_cpu * speed_factor,
    )


@rule
def factor_of(shifts: Floats, which: int) -> float:
    """Return what one of an option's shifts multiplies by."""
    return math.exp(min(max(shifts[which] * _SHIFT_SIZES[which], -_MOST_SHIFT), _MOST_SHIFT))


@rule
def passes_guard(option: Floats) -> bool:
    """Return whether an option is cheap enough, by any of its estimates, to be chosen."""
    best_case = np.float32(0)
    for column in _ESTIMATES:
        if column < len(option):
            best_case = max(best_case, option[column])
    return bool(best_case >= np.float32(_GUARD))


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
    """Return an option's score, and leave its top layer in `top`. `shared` is the situation's part of the first."""
    if len(weights.output) != TOP_WIDTH or len(weights.direct) != len(option):
        raise ValueError("the output's weights are not as wide as their inputs")
    layer(option, weights.option, shared, WIDTH, hidden)
    for unit in range(WIDTH):
        hidden[unit] = max(hidden[unit], np.float32(_LEAK) * hidden[unit])
    layer(hidden, weights.top, weights.top_bias, TOP_WIDTH, top)
    learnt = direct = np.float32(0)
    for unit in range(TOP_WIDTH):
        top[unit] = max(top[unit], np.float32(_LEAK) * top[unit])
        learnt += top[unit] * weights.output[unit]
    for feature in range(len(option)):
        direct += option[feature] * weights.direct[feature]
    return float(learnt + direct)
