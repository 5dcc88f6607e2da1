"""Keys that were given a value of their own, and cannot change what the model does in their scenario."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from offramp.model.kinds import PLACE_WORDS
from offramp.scenario.background import has_background
from offramp.scenario.sampling import given_count
from offramp.scenario.schema import (
    COMPUTERS,
    NO_ARRIVALS,
    DrawnRsus,
    DrawnServiceVehicles,
    ListedTask,
    Scenario,
    given_keys,
    member_ids,
)
from offramp.scenario.streams import Stream
from offramp.scenario.values import fixed_value

_Group = tuple[Sequence[str], str]
"""Keys that would be idle if they were given, and the reason."""


class _Work(NamedTuple):
    """What a scenario's tasks have. A priority is None where it is drawn."""

    has_outputs: bool
    has_flows: bool
    priorities: set[float | None]
    may_drop: bool
    names_servers: bool = False


def idle_keys(scenario: Scenario, streams: Sequence[Stream]) -> list[str]:
    """Return a sentence for each key that was given and cannot matter, with the first reason that holds."""
    reasons: dict[str, str] = {}
    for keys, reason in _idle(scenario, streams):
        for key in keys:
            if _is_given(scenario, key):
                reasons.setdefault(key, reason)
    return [f"`{key}` has no effect, since {reason}." for key, reason in reasons.items()]


def _sections(scenario: Scenario, name: str) -> list[Any]:
    """Return what a dotted name stands for: a section, one for each of a list of members, or nothing if it is off."""
    sections: list[Any] = [scenario]
    for step in filter(None, name.split(".")):
        found = (getattr(section, step) for section in sections)
        sections = [one for value in found if value for one in (value if isinstance(value, list) else [value])]
    return sections


def _values(scenario: Scenario, dotted: str) -> list[Any]:
    """Return a key's value in each section that has it."""
    name, _, key = dotted.rpartition(".")
    return [getattr(section, key) for section in _sections(scenario, name)]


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
        may_drop=any(task.on_deadline == "drop" for task in tasks),
        names_servers=any(subtask.place and subtask.place.lower() not in PLACE_WORDS for subtask in subtasks),
    )


def _drawn_work(streams: Sequence[Stream]) -> _Work:
    return _Work(
        has_outputs=any(fixed_value(stream.keys.outputs) != 0 for stream in streams),
        has_flows=any(stream.keys.data == "flows" for stream in streams),
        priorities={fixed_value(stream.keys.priority) for stream in streams},
        may_drop=any(stream.keys.on_deadline == "drop" or stream.keys.arrivals == NO_ARRIVALS for stream in streams),
    )


def _idle(scenario: Scenario, streams: Sequence[Stream]) -> Iterator[_Group]:
    """Yield groups of keys that would be idle if they were given, each with the reason."""
    tasks = scenario.tasks
    radio = scenario.radio
    work = _listed_work(tasks) if isinstance(tasks, list) else _drawn_work(streams)
    if len(member_ids(scenario.rsus, "rsu")) == 1:
        between_rsus = ("backhaul.reach", "backhaul.rate_bps", "backhaul.channels", "handover_s")
        yield (*between_rsus, "radio.access", "radio.handover"), "there is one RSU"
    if not scenario.mobility and isinstance(scenario.rsus, DrawnRsus):
        yield ("rsus.placed_by",), "there is no trace"
    yield from _idle_on_map(scenario)
    if not scenario.mobility and not member_ids(scenario.service_vehicles, "sv"):
        own = [f"service_vehicles.{key}" for key in DrawnServiceVehicles.model_fields if key != "count"]
        own += ["radio.v2v_bandwidth_hz", "radio.v2v_rate_bps"]
        yield (*own, "candidates.threshold", "candidates.margin_s"), "there is no SV"
    if not work.has_outputs:
        yield ("service_vehicles.tx_power_w",), "no subtask has `output_bytes`"
    if not work.has_outputs and not work.has_flows:
        yield (
            ("rsus.downlink_hz", "rsus.tx_power_w", "rsus.downlink"),
            "nothing is downloaded: no output or edge has bytes",
        )
        if not scenario.backhaul.reach and not work.names_servers:
            reason = "no bytes pass between RSUs: `backhaul.reach` is 0, and no output has any"
            yield ("backhaul.rate_bps", "backhaul.channels"), reason
    if scenario.execution == "serial":
        own = [f"request_vehicles.{key}" for key in ("cores", "discipline", "capacity")]
        yield own, "a `serial` RV runs one subtask at a time"
    priorities = work.priorities | ({0.0} if has_background(scenario) else set())
    if len(priorities) == 1 and None not in priorities:
        disciplines = (f"{kind}.discipline" for kind in COMPUTERS)
        by_priority = (key for key in disciplines if set(_values(scenario, key)) <= {"fifo", "priority"})
        yield ("tasks.priority", *by_priority), "all tasks have the same priority"
    yield from _idle_on_links(scenario)
    yield from _idle_on_failure(scenario, work)
    if not radio.shadows:
        yield ("radio.coherence_s",), "the `paper` radio model draws nothing without `radio.shadowing_db`"
    if radio.fading == "none":
        yield ("radio.fade_floor",), "there is no fading"
    yield [f"network.{name}.retry_s" for name, link in scenario.links.items() if not link.loss], "nothing is lost"
    if not isinstance(tasks, list) and tasks.classes:
        given = sorted(given_keys(tasks) - {"classes", "attributes"})
        unused = (key for key in given if all(getattr(one.keys, key) != getattr(tasks, key) for one in streams))
        yield [f"tasks.{key}" for key in unused], "every class overrides it"


def _idle_on_map(scenario: Scenario) -> Iterator[_Group]:
    has_buildings = scenario.map and scenario.map.buildings
    if isinstance(scenario.rsus, DrawnRsus) and (
        scenario.rsus.at != "traffic" or (has_buildings and scenario.mobility)
    ):
        yield ("rsus.aside_m",), "the RSUs stand on the map's roads"
    if not has_buildings:
        yield ("map.building_types",), "there is no `map.buildings`"
    if scenario.radio.model != "3gpp-urban":
        yield ("map.buildings",), "buildings hide links only under `radio.model: 3gpp-urban`"
    if scenario.mobility and given_count(scenario.service_vehicles) is not None:
        yield ("mobility.service_share",), "`service_vehicles.count` says how many serve"


def _idle_on_links(scenario: Scenario) -> Iterator[_Group]:
    for link, bandwidth in (("rsus.uplink", "rsus.bandwidth_hz"), ("rsus.downlink", "rsus.downlink_hz")):
        for key in (f"{link}.rate_bps", f"{link}.trace"):
            if all(_values(scenario, key)):
                power = ("rsus.tx_power_w",) if link == "rsus.downlink" else ()
                yield (bandwidth, *power), f"`{key}` states the rate"
        if all(channels == "unlimited" for channels in _values(scenario, f"{link}.channels")):
            yield (f"{link}.discipline",), "no transfer waits for unlimited channels"
    if scenario.radio.v2v_rate_bps:
        yield ("radio.v2v_bandwidth_hz", "service_vehicles.tx_power_w"), "`radio.v2v_rate_bps` states the rate"


def _idle_on_failure(scenario: Scenario, work: _Work) -> Iterator[_Group]:
    has_range = any(range_m is not None for range_m in _values(scenario, "rsus.range_m"))
    if scenario.radio.access == "any" and not has_range:
        yield ("radio.handover", "backhaul.reach"), "every RSU covers every RV, and `radio.access` is any"
    if has_range or scenario.members("service_vehicles") or not scenario.radio.handover:
        return
    yield ("on_lost",), "no result can be lost: there is no SV, no `rsus.range_m` and no `radio.handover: false`"
    if not work.may_drop and not any(member.capacity for kind in COMPUTERS for member in scenario.members(kind)):
        yield ("failure_penalty",), "no task can fail, unless a rule `admits` rejects it"
