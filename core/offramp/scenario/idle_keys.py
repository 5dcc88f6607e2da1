"""Keys that were given a value of their own, and cannot change what the model does in their scenario."""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offramp.model.kinds import PLACE_WORDS
from offramp.scenario.schema import DrawnRsus, DrawnServiceVehicles, ListedTask, Scenario, given_keys, member_ids
from offramp.scenario.streams import Stream
from offramp.scenario.values import fixed_value
from offramp.settings import Section

_COMPUTERS = ("rsus", "request_vehicles", "service_vehicles", "cloud")


class _Work(NamedTuple):
    """What a scenario's tasks have. A priority is None where it is drawn."""

    has_outputs: bool
    has_flows: bool
    priorities: set[float | None]
    names_servers: bool = False


def idle_keys(scenario: Scenario, streams: Sequence[Stream]) -> list[str]:
    """Return a sentence for each key that was given and cannot matter, with the first reason that holds."""
    reasons: dict[str, str] = {}
    for keys, reason in _idle(scenario, streams):
        for key in keys:
            if _is_given(scenario, key):
                reasons.setdefault(key, reason)
    return [f"`{key}` has no effect, since {reason}." for key, reason in reasons.items()]


def _sections(scenario: Scenario, name: str) -> list[Section]:
    """Return what a dotted name stands for: a section, each of a list of members, or nothing if it is off."""
    found = operator.attrgetter(name)(scenario) if name else scenario
    if isinstance(found, list):
        return found
    return [found] if found else []


def _is_given(scenario: Scenario, dotted: str) -> bool:
    """Return whether the key has another value than its default."""
    name, _, key = dotted.rpartition(".")
    return any(getattr(one, key) != type(one).model_fields[key].default for one in _sections(scenario, name))


def _listed_work(tasks: Sequence[ListedTask]) -> _Work:
    subtasks = [subtask for task in tasks for subtask in task.subtasks]
    return _Work(
        has_outputs=any(subtask.output_bytes for subtask in subtasks),
        has_flows=any(
            any(sizes.values()) for task in tasks if task.gives_bytes for sizes in task.edge_bytes().values()
        ),
        priorities={task.priority for task in tasks},
        names_servers=any(subtask.place and subtask.place.lower() not in PLACE_WORDS for subtask in subtasks),
    )


def _drawn_work(streams: Sequence[Stream]) -> _Work:
    return _Work(
        has_outputs=any(fixed_value(stream.keys.outputs) != 0 for stream in streams),
        has_flows=any(stream.keys.data == "flows" for stream in streams),
        priorities={fixed_value(stream.keys.priority) for stream in streams},
    )


def _idle(scenario: Scenario, streams: Sequence[Stream]) -> Iterator[tuple[Sequence[str], str]]:
    """Yield groups of keys that would be idle if they were given, each with the reason."""
    tasks = scenario.tasks
    radio = scenario.radio
    work = _listed_work(tasks) if isinstance(tasks, list) else _drawn_work(streams)
    if len(member_ids(scenario.rsus, "rsu")) == 1:
        yield ("backhaul.reach", "backhaul.rate_bps", "handover_s"), "there is one RSU"
    if not scenario.mobility and isinstance(scenario.rsus, DrawnRsus):
        yield ("rsus.placed_by",), "there is no trace"
    if not scenario.mobility and not member_ids(scenario.service_vehicles, "sv"):
        own = [f"service_vehicles.{key}" for key in DrawnServiceVehicles.model_fields if key != "count"]
        yield (*own, "candidates.threshold", "candidates.margin_s", "radio.v2v_bandwidth_hz"), "there is no SV"
    if not work.has_outputs:
        yield ("service_vehicles.tx_power_w",), "no subtask has `output_bytes`"
    if not work.has_outputs and not work.has_flows:
        yield ("rsus.downlink_hz", "rsus.tx_power_w"), "nothing is downloaded: no output or edge has bytes"
        if not scenario.backhaul.reach and not work.names_servers:
            yield ("backhaul.rate_bps",), "no bytes pass between RSUs: `backhaul.reach` is 0, and no output has any"
    if scenario.execution == "serial":
        yield ("request_vehicles.cores", "request_vehicles.discipline"), "a `serial` RV runs one subtask at a time"
    if len(work.priorities) == 1 and None not in work.priorities:
        kinds = (name for name in _COMPUTERS if _disciplines(scenario, name) <= {"fifo", "priority"})
        yield ("tasks.priority", *(f"{name}.discipline" for name in kinds)), "all tasks have the same priority"
    if not radio.shadows:
        yield ("radio.coherence_s",), "the `paper` radio model draws nothing without `radio.shadowing_db`"
    if radio.fading == "none":
        yield ("radio.fade_floor",), "there is no fading"
    yield [f"network.{name}.retry_s" for name, link in scenario.links.items() if not link.loss], "nothing is lost"
    if not isinstance(tasks, list) and tasks.classes:
        given = sorted(given_keys(tasks) - {"classes", "attributes"})
        unused = (key for key in given if all(getattr(one.keys, key) != getattr(tasks, key) for one in streams))
        yield [f"tasks.{key}" for key in unused], "every class overrides it"


def _disciplines(scenario: Scenario, name: str) -> set[str]:
    return {dict(section)["discipline"] for section in _sections(scenario, name)}
