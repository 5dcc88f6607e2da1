"""Findings for a network that meets a scenario unlike those of its training."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from offramp.episodes.profile import Profile, Ranges, profile_of, trained_on
from offramp.errors import InputError
from offramp.model.observation import WIDE
from offramp.policies import Policy
from offramp.scenario import ResolvedScenario, checked_keys
from offramp.scenario.resolved import resolve
from offramp.scenario.schema import DrawnTasks, Scenario

_FAR_FACTOR = 2.0
_FAR_SHARE = 0.2
_MOST_NAMED = 3
_FLEET = frozenset({"rsus", "request_vehicles", "service_vehicles"})
_TASKS = frozenset({"tasks"})


class _Figure(NamedTuple):
    """A figure of a scenario's profile, which follows from those `keys`.

    Values below the `floor` count as equal. A figure without a floor is a share, and is compared by difference.
    """

    words: str
    keys: frozenset[str]
    floor: float | None


FIGURES = {
    "rsu_load": _Figure("the load that all the work would put on the RSUs", _FLEET | _TASKS, 0.02),
    "uplink_load": _Figure("the input in bit/s for each hertz of uplink", _FLEET | _TASKS, 0.02),
    "rvs_per_rsu": _Figure("the number of RVs for each RSU", _FLEET, 1.0),
    "svs_per_rv": _Figure("the number of SVs for each RV", _FLEET, 0.05),
    "rv_cpu_hz": _Figure("an RV's CPU in Hz", _FLEET, 1.0),
    "sv_cpu_hz": _Figure("an SV's CPU in Hz", _FLEET, 1.0),
    "rsu_cpu_hz": _Figure("an RSU's CPU in Hz", _FLEET, 1.0),
    "bandwidth_hz": _Figure("an RSU's bandwidth in Hz", _FLEET, 1.0),
    "subtasks": _Figure("the number of subtasks in a task", _TASKS, 1.0),
    "input_bytes": _Figure("a subtask's input in bytes", _TASKS, 1.0),
    "cycles_per_byte": _Figure("the number of cycles a byte", _TASKS, 1.0),
    "edge_share": _Figure("the share of the input that comes over edges", _TASKS, None),
    "deadline_s": _Figure("a task's deadline in seconds", _TASKS, 0.001),
    "release_spread": _Figure("the share of a slot over which tasks are released", _TASKS, 0.02),
    "delay_weight": _Figure("`delay_weight`", frozenset(), None),
    "miss_penalty": _Figure("`miss_penalty`", frozenset(), 0.01),
}


def transfer_findings(resolved: ResolvedScenario, policies: Sequence[tuple[str, Policy]]) -> Iterator[dict[str, Any]]:
    """Yield a finding for each network that is far from its training, or cannot choose some of the places."""
    ranges = [_ranges_of(policy.metadata) for _, policy in policies]
    profile = profile_of(resolved) if any(ranges) else {}
    for (name, policy), own_ranges in zip(policies, ranges, strict=True):
        figures = _far_figures(profile, own_ranges)
        if figures:
            message = f"{name} is far from what it was trained on: {'; '.join(map(_in_words, figures[:_MOST_NAMED]))}."
            if len(figures) > _MOST_NAMED:
                message += f" Also far: {', '.join(one['figure'] for one in figures[_MOST_NAMED:])}."
            yield {"kind": "far_from_training", "policy": name, "figures": figures, "message": message}
        yield from _missing_actions(resolved, name, policy)


def _missing_actions(resolved: ResolvedScenario, name: str, policy: Policy) -> Iterator[dict[str, Any]]:
    network = policy.network
    places = {"cloud": "the cloud"} if resolved.scenario.cloud else {}
    if resolved.scenario.backhaul.reach and len(resolved.rsu_ids) > 1:
        places["other_rsus"] = "any RSU but the nearest"
    if places and network and network.layout.actions < WIDE.actions:
        message = (
            f"{name} cannot choose {' or '.join(places.values())}, as `greedy` can: "
            f"its `{network.layout.name}` layout has no such action, and `wide` has."
        )
        yield {"kind": "missing_actions", "policy": name, "places": list(places), "message": message}


def _ranges_of(metadata: Mapping[str, Any]) -> Ranges:
    """Return the range of each figure in a network's training. Metadata that cannot be understood gives none."""
    with contextlib.suppress(InputError, KeyError, TypeError, ValueError, OverflowError):
        if "trained_on" not in metadata:
            return _ranges_of_scenario(checked_keys(dict(metadata["scenario"]), ()))
        ranges = {name: (float(low), float(high)) for name, (low, high) in dict(metadata["trained_on"]).items()}
        return {name: [low, high] for name, (low, high) in ranges.items() if 0 <= low <= high < math.inf}
    return {}


def _ranges_of_scenario(scenario: Scenario) -> Ranges:
    """Return a training scenario's ranges, but for the figures that need a file which it names to be opened."""
    unknown = _FLEET if scenario.mobility or isinstance(scenario.rsus, Path) else frozenset[str]()
    tasks = scenario.tasks
    if isinstance(tasks, DrawnTasks):
        has_files = any(one.files or one.pipeline for one in (tasks, *(tasks.classes or {}).values()))
        unknown |= _TASKS if has_files else frozenset()
    elif unknown:
        unknown |= _TASKS  # Listed ones name their vehicles.
    defaults = {key: getattr(Scenario(), key) for key in (*unknown, "mobility", "map", "network", "faults")}
    ranges = trained_on([resolve(scenario.model_copy(update=defaults))])
    return {name: span for name, span in ranges.items() if not FIGURES[name].keys & unknown}


def _far_figures(profile: Profile, ranges: Ranges) -> list[dict[str, Any]]:
    """Return the figures that lie far outside the training's ranges, the furthest first."""
    far = []
    for name, value in profile.items():
        least, most = ranges.get(name, (value, value))
        nearest = min(max(value, least), most)
        floor = FIGURES[name].floor
        if floor is None:
            distance = abs(value - nearest) / _FAR_SHARE
        else:
            distance = abs(math.log(max(value, floor) / max(nearest, floor), _FAR_FACTOR))
        if round(distance, 6) > 1:
            factor = value / nearest if nearest > value * 1e-30 else None
            far.append((distance, {"figure": name, "value": value, "trained_on": [least, most], "factor": factor}))
    return [figure for _, figure in sorted(far, key=lambda one: -one[0])]


def _in_words(far: Mapping[str, Any]) -> str:
    figure = FIGURES[far["figure"]]
    value = far["value"]
    least, most = far["trained_on"]
    is_above = value > most
    nearest = most if is_above else least
    if figure.floor and far["factor"]:
        how = f"{_short(far['factor'])} times"
    else:
        how = f"{_short(abs(value - nearest))} {'above' if is_above else 'below'}"
    seen = _short(nearest)
    if least != most:
        seen = f"{'highest' if is_above else 'lowest'} of {seen}"
    return f"{figure.words} is {_short(value)}, which is {how} its training's {seen}"


def _short(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"
