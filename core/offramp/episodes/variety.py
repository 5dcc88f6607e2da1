"""What differs from one episode to the next. Intervals and held-out episodes speak of no more than that."""

from offramp.defaults import MODEL
from offramp.scenario import ResolvedScenario
from offramp.scenario.schema import Link
from offramp.scenario.streams import Stream
from offramp.scenario.values import fixed_value
from offramp.settings import Section


def episodes_vary(resolved: ResolvedScenario, engine: str = MODEL) -> list[str]:
    """Return which of `tasks`, `fleet`, `fades` and `network` differ between episodes, as that engine plays them."""
    scenario = resolved.scenario
    vehicles = (scenario.request_vehicles, scenario.service_vehicles)
    are_placed = not resolved.trace and any(isinstance(one, Section) and one.count for one in vehicles)
    has_ranges = any(
        _ranges_of(one) - {"speed_mps"}
        for one in (scenario.rsus, *vehicles)
        if isinstance(one, Section) and dict(one)["count"]
    )
    varies = {
        "tasks": any(map(_tasks_vary, resolved.streams)),
        "fleet": are_placed or has_ranges or resolved.service_ids is None,
        "fades": scenario.radio.fading != "none" or scenario.radio.shadows,
        "network": engine != MODEL and any(map(_link_varies, scenario.links.values())),
    }
    return [what for what, does in varies.items() if does]


def _link_varies(link: Link) -> bool:
    """Each episode starts a trace at other offsets."""
    is_retried_by_chance = 0 < link.loss < 1 and link.retry_s > 0
    return bool(link.trace) or is_retried_by_chance or fixed_value(link.delay_s) is None


def _ranges_of(section: Section) -> set[str]:
    return {key for key, value in section if isinstance(value, tuple | dict) and fixed_value(value) is None}


def _tasks_vary(stream: Stream) -> bool:
    keys, ranges = stream.keys, _ranges_of(stream.keys)
    if keys.arrivals != "slotted" or keys.release_jitter_s or ranges & {"deadline_s", "priority"}:
        return True
    ranges -= {"cycles_per_byte"} if keys.cycles else set()
    if not stream.workloads:
        has_choice = keys.shape == "random" and (fixed_value(keys.subtasks) or 0) >= 2.5
        return bool(ranges) or (has_choice and 0 < keys.edge_probability < 1)
    only, *others = stream.workloads
    drawn = [(keys.input_bytes, only.input_bytes), (keys.outputs, only.output_bytes)]
    drawn.append((keys.cycles or keys.cycles_per_byte, only.cycles))
    return bool(others) or any(fixed_value(value) is None and None in sizes.values() for value, sizes in drawn)


def sameness(varies: list[str]) -> str | None:
    """In words, where the episodes do not have tasks of their own."""
    if "tasks" in varies:
        return None
    if not varies:
        return "every episode of this scenario is the same one"
    return f"every episode of this scenario has the same tasks, and they differ only in their {' and '.join(varies)}"
