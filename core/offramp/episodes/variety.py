"""What differs from one episode to the next. Intervals and held-out episodes speak of no more than that."""

from offramp.scenario import ResolvedScenario
from offramp.scenario.background import has_background
from offramp.scenario.schema import Link
from offramp.scenario.streams import Stream
from offramp.scenario.values import fixed_value
from offramp.settings import Section


def episodes_vary(resolved: ResolvedScenario) -> list[str]:
    """Return which of `tasks`, `fleet`, `fades`, `background` and `network` differ between episodes."""
    scenario = resolved.scenario
    vehicles = (scenario.request_vehicles, scenario.service_vehicles)
    are_placed = not resolved.trace and any(isinstance(one, Section) and one.count for one in vehicles)
    has_ranges = any(
        _varying_keys(one) - {"speed_mps", "background"}
        for one in (scenario.rsus, *vehicles)
        if isinstance(one, Section) and dict(one)["count"]
    )
    varies = {
        "tasks": any(map(_tasks_vary, resolved.streams)),
        "fleet": are_placed or has_ranges or resolved.service_ids is None or resolved.sampling is not None,
        "fades": scenario.radio.fading != "none" or scenario.radio.shadows or resolved.rates is not None,
        "background": has_background(scenario),
        "network": any(map(_link_varies, scenario.links.values())),
    }
    return [what for what, does in varies.items() if does]


def _link_varies(link: Link) -> bool:
    """Return whether a link's delays differ between episodes. A trace's do, since each starts it at other offsets."""
    retries_at_random = 0 < link.loss < 1 and link.retry_s > 0
    return bool(link.trace) or retries_at_random or fixed_value(link.delay_s) is None


def _varying_keys(section: Section) -> set[str]:
    """Return the section's keys whose draws differ."""
    varying = {key for key, value in section if key != "attributes" and _varies(value)}
    attributes = dict(section).get("attributes") or {}
    return varying | ({"attributes"} if any(map(_varies, attributes.values())) else set())


def _varies(value: object) -> bool:
    if isinstance(value, Section):
        return bool(_varying_keys(value))
    return isinstance(value, tuple | dict) and fixed_value(value) is None


def _tasks_vary(stream: Stream) -> bool:
    keys = stream.keys
    varying = _varying_keys(keys)
    if keys.arrivals != "slotted" or keys.release_jitter_s or 0 < keys.probability < 1:
        return True
    if varying & {"deadline_s", "priority", "attributes"}:
        return True
    if keys.cycles:
        varying.discard("cycles_per_byte")

    if not stream.workloads:
        # Two subtasks are always joined, so edges differ from three on.
        has_random_edges = keys.shape == "random" and 0 < keys.edge_probability < 1
        return bool(varying) or (has_random_edges and (fixed_value(keys.subtasks) or 0) >= 2.5)
    if len(stream.workloads) > 1:
        return True

    # A single graph varies if it leaves a size to a key that does.
    workload = stream.workloads[0]
    keys_and_sizes = [
        (keys.input_bytes, workload.input_bytes),
        (keys.outputs, workload.output_bytes),
        (keys.cycles or keys.cycles_per_byte, workload.cycles),
    ]
    return any(fixed_value(value) is None and None in sizes.values() for value, sizes in keys_and_sizes)


def sameness(varies: list[str]) -> str | None:
    """Return a clause that says how alike the episodes are, or None if each has tasks of its own."""
    if "tasks" in varies:
        return None
    if not varies:
        return "every episode of this scenario is the same one"
    return f"every episode of this scenario has the same tasks, and they differ only in their {' and '.join(varies)}"
