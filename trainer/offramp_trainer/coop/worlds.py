"""The scenarios that coop trains on besides the user's own: variations of that, and draws from the families."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model import randomness
from offramp.scenario import ResolvedScenario, load_scenario
from offramp.scenario.actions import check_actions
from offramp.scenario.families import FAMILIES
from offramp.scenario.schema import DrawnRadioLink, DrawnRsus, Network

SUBTASKS = 1500
"""About so many are played of one scenario at a time."""
_MOST_SUBTASKS = 10_000

# Tasks that are meant to overlap could swamp an RV that takes them one by one.
_OTHER_EXECUTION = {"serial": "parallel", "parallel": "serial", "concurrent": "concurrent", "immediate": "immediate"}
_ACTIONS = ["tx_power_w", "cpu_hz", "fraction"]
_DELAYS_S = (0.004, 0.012, 0.03, 0.07, 0.16)
_UPLINKS_BPS = (3e6, 7e6, 16e6, 40e6)


def _changed(resolved: ResolvedScenario, **keys: Any) -> ResolvedScenario:
    return dataclasses.replace(resolved, scenario=resolved.scenario.model_copy(update=keys))


def in_other_execution(resolved: ResolvedScenario) -> ResolvedScenario:
    """Return a serial scenario as a parallel one, and the reverse."""
    return _changed(resolved, execution=_OTHER_EXECUTION[resolved.scenario.execution])


def _with_slow_uplinks(resolved: ResolvedScenario) -> list[ResolvedScenario]:
    """Return the scenario at rates such as cars measure, on one shared channel and with one for each RV.

    There are none if it lists its RSUs, says anything of their uplinks, or lets a policy set the power.
    """
    rsus = resolved.scenario.rsus
    if not isinstance(rsus, DrawnRsus) or rsus.uplink != DrawnRadioLink() or "tx_power_w" in resolved.scenario.actions:
        return []
    uplinks = [
        DrawnRadioLink.model_validate({"rate_bps": rate_bps, "channels": channels})
        for rate_bps in _UPLINKS_BPS
        for channels in (1, "unlimited")
    ]
    return [_changed(resolved, rsus=rsus.model_copy(update={"uplink": uplink})) for uplink in uplinks]


def widened_worlds(scenarios: Sequence[ResolvedScenario], seed: int) -> list[World]:
    """Return those scenarios with several radio delays, with actions, and with slow uplinks, where they lack them."""
    worlds = []
    for resolved in scenarios:
        if not resolved.scenario.network:
            for delay_s in _DELAYS_S:
                network = Network.model_validate({"radio": {"delay_s": delay_s}})
                worlds.append(World(_changed(resolved, network=network), seed, randomness.TRAINING))
        if not resolved.scenario.actions:
            with_actions = _changed(resolved, actions=_ACTIONS)
            try:
                check_actions(with_actions.scenario)
            except InputError:  # It states its links' rates.
                with_actions = _changed(resolved, actions=_ACTIONS[1:])
            worlds += [World(with_actions, seed, randomness.TRAINING)] * len(_DELAYS_S)
        worlds += [World(slow, seed, randomness.TRAINING) for slow in _with_slow_uplinks(resolved)]
    return worlds


def drawn_world(families: Sequence[str], seed: int, number: int) -> World:
    """Return the world of the families' scenario with that number, cut short if it is large."""
    rng = np.random.default_rng([seed, randomness.TRAINING, number])
    family = FAMILIES[families[number % len(families)]]
    while True:
        keys = family(rng)
        world = World(load_scenario(keys), seed, randomness.TRAINING)
        if world.most_subtasks <= SUBTASKS:
            return world
        slots = max(keys["slots"] * SUBTASKS // world.most_subtasks, 2)
        if world.most_subtasks * slots <= _MOST_SUBTASKS * keys["slots"]:
            return World(load_scenario(keys | {"slots": slots}), seed, randomness.TRAINING)
