"""The exact optimum. The problem is convex, so two prices settle it: one on air time and one on the server's cycles.

At a price of air time, each device has a best rate to send at, and so a cost for each bit. It offloads all it can if
that saves more a cycle than the server's price. Each price is bisected until its resource is just used up. Devices at
the margin jump across the last bracket, so its two ends are blended.
"""

import math
from typing import NamedTuple

import numpy as np

from offramp.cell.problem import INSIDE, Cell, Numbers, Schedule
from offramp.model.jit import kernel, rule

_LN_2 = math.log(2.0)
_LOG_PRICES = (-200.0, 500.0)
_HALVINGS = 56


class _Market(NamedTuple):
    deadline_s: float
    spare_cycles: float
    bandwidth_hz: float
    noise_over_gain_w: Numbers
    least_bits: Numbers
    free_bits: Numbers
    cycles_per_bit: Numbers
    energy_j_per_cycle: Numbers


def optimal(cell: Cell) -> Schedule:
    """Return the schedule that takes the least energy."""
    return _solve(cell, cell.input_bits - cell.least_bits)


def minimum(cell: Cell) -> Schedule:
    """Return the schedule in which each device offloads only what it must, with the best split of the air time."""
    return _solve(cell, np.zeros(len(cell.ids)))


def _solve(cell: Cell, free_bits: Numbers) -> Schedule:
    """Return the best schedule in which each device offloads at most `free_bits` more than it must."""
    market = _Market(
        deadline_s=cell.deadline_s * INSIDE,
        spare_cycles=cell.spare_cycles,
        bandwidth_hz=cell.bandwidth_hz,
        noise_over_gain_w=cell.noise_w / cell.channel_gain,
        least_bits=cell.least_bits,
        free_bits=free_bits,
        cycles_per_bit=cell.cycles_per_bit,
        energy_j_per_cycle=cell.energy_j_per_cycle,
    )
    cheap = np.zeros((2, len(cell.ids)))
    dear = np.zeros((2, len(cell.ids)))
    savings = np.zeros(len(cell.ids))
    share = _bracket_air_price(market, cheap, dear, savings)
    bits, air_time_s = share * cheap + (1 - share) * dear
    return Schedule(cell, np.clip(bits, cell.least_bits, cell.input_bits), air_time_s)


@rule
def _best_rate(price: float) -> float:
    """Return the x, in nats/s/Hz, with (x − 1)eˣ + 1 = price. Lambert's W has it too, but loses digits as x nears 0."""
    x = math.sqrt(2 * price) if price < 1 else 1 + math.log(price)
    for _ in range(50):  # Newton's method from above, which cannot overshoot on a convex curve.
        growth = math.exp(x)
        value = x * x * (1 / 2 + x * (1 / 3 + x * (1 / 8 + x / 30))) if x < 1e-3 else (x - 1) * growth + 1
        step = (value - price) / (x * growth)
        x -= step
        if step < 1e-9 * x:
            break
    return x


@rule
def _cycles_wanted(market: _Market, savings: Numbers, price: float) -> float:
    """Return the cycles of the devices that save more a cycle than the server's price."""
    cycles = 0.0
    for at in range(len(savings)):
        cycles += (savings[at] > price) * market.free_bits[at] * market.cycles_per_bit[at]
    return cycles


@rule
def _respond(market: _Market, log_price: float, savings: Numbers, out: Numbers) -> float:
    """Write each device's bits and air time at this price of air time, and return the total time."""
    rate = bit_j = low = high = 0.0
    for at in range(len(savings)):
        if at == 0 or market.noise_over_gain_w[at] != market.noise_over_gain_w[at - 1]:
            rate = _best_rate(math.exp(log_price) / market.noise_over_gain_w[at])
            bit_j = market.noise_over_gain_w[at] * math.exp(rate) * _LN_2 / market.bandwidth_hz
        savings[at] = market.energy_j_per_cycle[at] - bit_j / market.cycles_per_bit[at]
        out[1, at] = _LN_2 / (rate * market.bandwidth_hz)
        high = max(high, savings[at])
    wanted_low = _cycles_wanted(market, savings, low)
    wanted_high = 0.0
    share = 1.0
    if wanted_low > market.spare_cycles:
        for _ in range(_HALVINGS):
            wanted = _cycles_wanted(market, savings, (low + high) / 2)
            if wanted > market.spare_cycles:
                low = (low + high) / 2
                wanted_low = wanted
            else:
                high = (low + high) / 2
                wanted_high = wanted
        share = (market.spare_cycles - wanted_high) / (wanted_low - wanted_high)
    total_s = 0.0
    for at in range(len(savings)):
        taken = 0.0
        if savings[at] > high:
            taken = 1.0
        elif savings[at] > low:
            taken = share
        out[0, at] = market.least_bits[at] + taken * market.free_bits[at]
        out[1, at] *= out[0, at]
        total_s += out[1, at]
    return total_s


@kernel
def _bracket_air_price(market: _Market, cheap: Numbers, dear: Numbers, savings: Numbers) -> float:
    """Fill in the schedules at both ends of the last bracket, and return the cheap end's share of the blend."""
    low, high = _LOG_PRICES
    for _ in range(_HALVINGS):
        if _respond(market, (low + high) / 2, savings, cheap) > market.deadline_s:
            low = (low + high) / 2
        else:
            high = (low + high) / 2
    cheap_s = _respond(market, low, savings, cheap)
    dear_s = _respond(market, high, savings, dear)
    return (market.deadline_s - dear_s) / (cheap_s - dear_s) if cheap_s > market.deadline_s else 1.0
