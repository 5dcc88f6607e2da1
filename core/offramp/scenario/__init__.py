"""Scenario files: from what a user wrote to a checked `ResolvedScenario` that episodes are drawn from."""

import os
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.garbage import collector_paused
from offramp.inputs.opening import errors_in
from offramp.overrides import override
from offramp.scenario.migration import check_version, migrated
from offramp.scenario.removal import remove_if_none
from offramp.scenario.resolved import ResolvedScenario, resolve
from offramp.scenario.schema import SCENARIO_VERSION, Scenario, none_if_off
from offramp.scenario.shipped import scenario_file
from offramp.settings import Overrides, Section, expanded, plain, read_settings, validate

__all__ = ["ResolvedScenario", "Scenario", "ScenarioSource", "load_scenario"]

ScenarioSource = str | os.PathLike[str] | dict[str, Any] | None


@collector_paused()
def load_scenario(source: ScenarioSource = None, overrides: Overrides = ()) -> ResolvedScenario:
    """Read a file, or a dictionary of the same keys. With neither, this is the paper's setting."""
    scenario = checked_keys(source, overrides)
    with errors_in("scenario" if isinstance(source, dict | None) else os.fspath(source)):
        return resolve(scenario)


def checked_keys(source: ScenarioSource, overrides: Overrides) -> Scenario:
    """Each key by itself, with no other file read yet."""
    if source is None or isinstance(source, dict):
        keys, name = dict(source or {}), "scenario"
        listed = {"tasks": keys.pop("tasks")} if isinstance(keys.get("tasks"), list) else {}  # There may be very many.
        keys = plain(keys) | listed
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"a scenario is a file, a dictionary or None, not {source!r:.80}")
    else:
        path, name = scenario_file(source), os.fspath(source)
        keys = read_settings(path)
        traced = [keys.get("mobility"), *(network.values() if isinstance(network := keys.get("network"), dict) else ())]
        graphs = [(one, key) for one in _task_sections(keys) for key in ("files", "pipeline")]
        for section, key in [*((one, "trace") for one in traced), *graphs]:
            if isinstance(section, dict) and key in section and (key != "trace" or none_if_off(section[key])):
                section[key] = _beside(path, section[key])
        if isinstance(keys.get("rsus"), str) and Path(keys["rsus"]).suffix:
            keys["rsus"] = _beside(path, keys["rsus"])
    keys.pop("$schema", None)  # An editor's.
    keys = migrated(keys)
    origins = override(keys, overrides, "--set", remove_if_none)
    check_version(keys, name)
    keys["version"] = SCENARIO_VERSION
    if "devices" in keys:
        raise InputError(f"{name}: `devices` is a cell's key, for `offramp cell`; a road has `request_vehicles`")
    # A heading with nothing under it, such as `radio:`, keeps its defaults.
    keys |= {key: {} for key in ("cloud", "network") if keys.get(key, {}) is None}
    empty = {key for key, default in Scenario() if isinstance(default, Section) and keys.get(key) is None}
    return validate(Scenario, {key: value for key, value in keys.items() if key not in empty}, name, origins)


def _task_sections(keys: dict[str, Any]) -> list[Any]:
    classes = tasks.get("classes") if isinstance(tasks := keys.get("tasks"), dict) else None
    return [tasks, *(classes.values() if isinstance(classes, dict) else ())]


def _beside(file: Path, value: Any) -> Any:
    if isinstance(value, list):
        return [_beside(file, item) for item in value]
    return file.parent / expanded(value) if isinstance(value, str) else value
