"""What an override of None, `null` or `none` takes out of a scenario. In a file, a bare heading keeps its defaults."""

from collections.abc import Sequence
from typing import Any

from offramp.errors import InputError
from offramp.overrides import Keys, locate
from offramp.scenario.schema import Scenario
from offramp.settings import Section, none_if_off

_OPTIONAL = ("cloud", "network", "mobility", "map", "faults")
_SECTIONS = {key for key, default in Scenario() if isinstance(default, Section)}


def remove_if_none(keys: Keys, steps: Sequence[str], value: Any) -> bool:
    """Remove the section or class that is set to none, and return whether there was one."""
    if not isinstance(value, str | bool | None) or none_if_off(value) is not None:
        return False
    match steps:
        case [name] if name in _OPTIONAL:
            keys.pop(name, None)
        case ["service_vehicles"]:
            _remove_service_vehicles(keys)
        case [name] if name in _SECTIONS:
            raise InputError(f"every scenario has `{name}`, so it cannot be removed; set the keys under it")
        case ["tasks", "classes", _]:
            _remove_class(*locate(keys, steps))
        case _:
            return False
    return True


def _remove_service_vehicles(keys: Keys) -> None:
    if isinstance(keys.get("mobility"), dict):
        raise InputError(
            "a trace's vehicles cannot be removed; to make them all RVs, set `mobility.service_ids` to an empty list"
        )
    keys["service_vehicles"] = {"count": 0}


def _remove_class(classes: Keys, name: str) -> None:
    if name not in classes:
        raise InputError(f"there is no class `{name}` to remove; to add one with no keys of its own, give it {{}}")
    if len(classes) == 1:
        raise InputError(f"`{name}` is the last class; to draw no tasks, set its `arrivals` to none")
    del classes[name]
