"""Brings the keys of an earlier version of the scenario format up to today's."""

from typing import Any

from offramp.errors import InputError
from offramp.scenario.schema import SCENARIO_VERSION

Keys = dict[str, Any]

# A run folder or a checkpoint spells out every key, and people write only those that they change.
_ALWAYS_SAVED = {
    *("version", "execution", "ranking", "delay_weight", "slot_s", "slots", "broadcast_s", "handover_s"),
    *("edge_overhead_s", "capacitance", "radio", "candidates", "rsus", "request_vehicles", "service_vehicles", "tasks"),
}


def check_version(keys: Keys, source: str) -> None:
    """Raise InputError if the keys are of a version that this offramp does not know."""
    version = str(keys.get("version", SCENARIO_VERSION))
    if version not in map(str, range(1, SCENARIO_VERSION + 1)):
        raise InputError(f"{source}: `version` is {version}, and this offramp reads versions 1 to {SCENARIO_VERSION}")


def from_version_1(keys: Keys) -> Keys:
    """Return the keys with those added that make a saved run of version 1 play as it ran. Others are left as they are.

    Releases 0.1.0 and 0.2.0 placed RSUs by the part of a trace that they played, counted steps along their list, and
    took any site.
    """
    was_saved = str(keys.get("version")) == "1" and keys.keys() >= _ALWAYS_SAVED
    if not was_saved or not isinstance(keys.get("mobility"), dict):
        return keys
    keys = dict(keys)
    backhaul = keys.get("backhaul", {})
    if isinstance(keys["rsus"], list):
        keys["mobility"] = {"check_sites": False} | keys["mobility"]
    elif isinstance(keys["rsus"], dict) and isinstance(backhaul, dict):
        keys["rsus"] = {"placed_by": "episode"} | keys["rsus"]
        keys["backhaul"] = {"neighbours": "listed"} | backhaul
    return keys
