"""Scenario files: from what a user wrote to a checked `ResolvedScenario` that episodes are drawn from.

Loading has two steps. `checked_keys` reads the keys, migrates those of an earlier version, applies the overrides and
validates the result against `schema`. Then `resolved.resolve` reads the files that the keys name, such as traces,
sites (`rsus`) and task graphs (`workloads`), and makes the checks that span several keys.
"""

import os
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.garbage import collector_paused
from offramp.inputs.maps.source import MAP_FILES
from offramp.inputs.opening import errors_in
from offramp.overrides import override
from offramp.scenario.migration import check_version, from_version_1
from offramp.scenario.rates import radio_links
from offramp.scenario.removal import remove_if_none
from offramp.scenario.resolved import ResolvedScenario, resolve
from offramp.scenario.schema import SCENARIO_VERSION, Scenario
from offramp.scenario.shipped import scenario_file
from offramp.settings import Overrides, Section, expanded, none_if_off, plain, read_settings, validate

__all__ = ["ResolvedScenario", "Scenario", "ScenarioSource", "load_scenario"]

ScenarioSource = str | os.PathLike[str] | dict[str, Any] | None


@collector_paused()
def load_scenario(source: ScenarioSource = None, overrides: Overrides = ()) -> ResolvedScenario:
    """Return the scenario in a file, or in a dictionary of the same keys. With neither, return the paper's setting."""
    scenario = checked_keys(source, overrides)
    with errors_in(_name_of(source)):
        return resolve(scenario)


def checked_keys(source: ScenarioSource, overrides: Overrides) -> Scenario:
    """Return the scenario with each key checked by itself. No file that it names is read yet."""
    keys = _read_keys(source)
    name = _name_of(source)
    keys.pop("$schema", None)  # An editor's.
    keys = from_version_1(keys)
    origins = override(keys, overrides, "--set", remove_if_none)
    check_version(keys, name)
    keys["version"] = SCENARIO_VERSION
    if "devices" in keys:
        raise InputError(f"{name}: `devices` is a cell's key, for `offramp cell`; a road has `request_vehicles`")
    _default_bare_headings(keys)
    return validate(Scenario, keys, name, origins)


def _name_of(source: ScenarioSource) -> str:
    """Return what error messages call the scenario."""
    return "scenario" if isinstance(source, dict | None) else os.fspath(source)


def _read_keys(source: ScenarioSource) -> dict[str, Any]:
    """Return the keys as plain values, in a dictionary that may be changed."""
    if source is None:
        return {}
    if isinstance(source, dict):
        keys = dict(source)
        # Listed tasks are not converted, since there may be very many.
        listed = {"tasks": keys.pop("tasks")} if isinstance(keys.get("tasks"), list) else {}
        converted: dict[str, Any] = plain(keys)
        return converted | listed
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a scenario is a file, a dictionary or None, not {source!r:.80}")
    path = scenario_file(source)
    keys = read_settings(path)
    _anchor_paths(keys, path)
    return keys


def _anchor_paths(keys: dict[str, Any], file: Path) -> None:
    """Make the paths among a file's keys count from that file's folder."""
    for section in (keys.get("mobility"), *_subsections(keys.get("network")), *radio_links(keys)):
        if isinstance(section, dict) and none_if_off(section.get("trace")):
            section["trace"] = _beside(file, section["trace"])

    city_map = keys.get("map")
    for key in MAP_FILES:
        if isinstance(city_map, dict) and none_if_off(city_map.get(key)):
            city_map[key] = _beside(file, city_map[key])

    tasks = keys.get("tasks")
    classes = tasks.get("classes") if isinstance(tasks, dict) else None
    for section in (tasks, *_subsections(classes)):
        for key in ("files", "pipeline"):
            if isinstance(section, dict) and key in section:
                section[key] = _beside(file, section[key])

    rsus = keys.get("rsus")
    if isinstance(rsus, str) and Path(rsus).suffix:
        keys["rsus"] = _beside(file, rsus)


def _default_bare_headings(keys: dict[str, Any]) -> None:
    """Give a heading with nothing under it, such as `radio:`, its defaults."""
    for key in ("cloud", "network"):
        if key in keys and keys[key] is None:
            keys[key] = {}
    for key, default in Scenario():
        if isinstance(default, Section) and keys.get(key) is None:
            keys.pop(key, None)


def _subsections(section: Any) -> list[Any]:
    return list(section.values()) if isinstance(section, dict) else []


def _beside(file: Path, value: Any) -> Any:
    """Return a path, or a list of them, as seen from the file's folder."""
    if isinstance(value, list):
        return [_beside(file, item) for item in value]
    return file.parent / expanded(value) if isinstance(value, str) else value
