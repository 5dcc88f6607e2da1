"""A scenario in a few sentences, for a reader who has not seen its file."""

from collections.abc import Iterator, Sequence
from typing import Any

from offramp.scenario import ResolvedScenario, Scenario
from offramp.scenario.schema import NO_ARRIVALS, Link
from offramp.scenario.streams import Stream
from offramp.scenario.values import Drawable, form_and_numbers
from offramp_testbed.reporting.words import counted, listed

_MOST_NAMED = 5
_RADIOS = {"paper": "a path loss that grows with distance"}
_SHAPES = {"random": "a random graph of {}", "chain": "a chain of {}", "pieces": "cut into {}, side by side"}
_DISCIPLINES = {"fifo": "in order of arrival", "priority": "by priority", "shared": "all at once, sharing its cores"}
_EXECUTIONS = {
    "serial": "An RV works on one task at a time, and one subtask at a time.",
    "parallel": "An RV works on one task at a time, whose independent subtasks may run side by side.",
    "concurrent": "An RV works on all its tasks at once.",
}


def scenario_in_words(resolved: ResolvedScenario) -> dict[str, str]:
    """Return a few sentences for each topic."""
    scenario = resolved.scenario
    topics = {
        "Road": _road(resolved),
        "Servers": _servers(resolved),
        "Tasks": _tasks(resolved),
        "Radio and network": _network(scenario),
        "Cost": _cost(scenario),
    }
    return {topic: " ".join(sentences) for topic, sentences in topics.items()}


def _amount(value: Drawable, unit: str = "", per_unit: float = 1.0) -> str:
    """Return a value, its range or its mean in words, in that unit."""
    form, numbers = form_and_numbers(value)
    if form in ("exponential", "lognormal"):
        return f"{numbers[0] / per_unit:,g} {unit} on average ({form})".replace("  ", " ")
    ends = dict.fromkeys(f"{pick(numbers) / per_unit:,g}" for pick in (min, max))
    return f"{' to '.join(ends)} {unit}".strip()


def _of_all(members: Any, key: str) -> Drawable:
    """Return a key's value for drawn members, or the choice among those of listed ones."""
    if isinstance(members, list):
        return {"one_of": [getattr(one, key) for one in members]}
    value: Drawable = getattr(members, key)
    return value


def _cpu(members: Any) -> str:
    cores = _amount(_of_all(members, "cores"))
    speed = _amount(_of_all(members, "cpu_hz"), "GHz", 1e9)
    return f"{'one core' if cores == '1' else f'{cores} cores'} of {speed}"


def _some(parts: Sequence[str]) -> list[str]:
    rest = len(parts) - _MOST_NAMED
    return [*parts[:_MOST_NAMED], *([f"{rest:,} more"] if rest > 0 else [])]


def _road(resolved: ResolvedScenario) -> Iterator[str]:
    scenario = resolved.scenario
    total = len(resolved.vehicle_ids)
    svs = len(resolved.service_ids or ())
    roles = f"{counted(total - svs, 'request vehicle')} (RVs, which have tasks)"
    roles += f" and {counted(svs, 'service vehicle')} (SVs, which lend their CPUs)" if svs else ""
    if not scenario.mobility:
        lanes = f" with {counted(len(scenario.road.lanes_y_m), 'lane')}"
        is_placed = isinstance(scenario.request_vehicles, list)
        where = "at listed positions" if is_placed else f"on a straight road of {scenario.road.length_m:,g} m{lanes}"
        yield f"{roles}, {where}."
    elif resolved.service_ids is None:
        yield f"{counted(total, 'vehicle')} from the trace {scenario.mobility.trace.name}."
        share = f"About {scenario.mobility.service_share:.0%} are service vehicles (SVs, which lend their CPUs)"
        yield f"{share}, and the rest request vehicles (RVs, which have tasks)."
    else:
        yield f"{roles}, from the trace {scenario.mobility.trace.name}."
    yield f"An episode has {counted(resolved.slots, 'slot')} of {scenario.slot_s:g} s."


def _servers(resolved: ResolvedScenario) -> Iterator[str]:
    scenario = resolved.scenario
    rsus: Any = scenario.rsus
    orders = dict.fromkeys(one.discipline for one in (rsus if isinstance(rsus, list) else [rsus]))
    yield f"{counted(len(resolved.rsu_ids), 'roadside unit')} (RSUs)."
    yield f"Each has {_cpu(rsus)}, and serves {' or '.join(_DISCIPLINES.get(one, f'by {one}') for one in orders)}."
    reach = scenario.backhaul.reach
    if reach:
        yield f"An RV can also use the RSUs within {counted(reach, 'step')} of its nearest."
    cloud = scenario.cloud
    if cloud:
        yield f"A cloud with {_cpu([cloud])} is {1000 * cloud.latency_s:g} ms away."
    has_svs = bool(resolved.service_ids) if resolved.service_ids is not None else True
    svs = f", and an SV {_cpu(scenario.service_vehicles)}" if has_svs and scenario.service_vehicles else ""
    yield f"An RV has {_cpu(scenario.request_vehicles)}{svs}."


def _tasks(resolved: ResolvedScenario) -> Iterator[str]:
    tasks = resolved.scenario.tasks
    if isinstance(tasks, list):
        sizes = _amount({"one_of": [len(one.subtasks) for one in tasks]})
        deadlines = _of_all(tasks, "deadline_s")
        yield f"{counted(len(tasks), 'listed task')}. Subtasks in each: {sizes}. Deadline: {_amount(deadlines, 's')}."
    for stream in resolved.streams[:_MOST_NAMED]:
        yield _stream(stream, resolved)
    rest = len(resolved.streams) - _MOST_NAMED
    if rest > 0:
        yield f"The scenario's file has {rest} more."
    yield _EXECUTIONS[resolved.scenario.execution]


def _stream(stream: Stream, resolved: ResolvedScenario) -> str:
    keys = stream.keys
    tasks = f"{stream.name} task" if stream.name else "task"
    if keys.arrivals == NO_ARRIVALS:
        arrivals = f"Programs submit each {tasks}."
    elif keys.arrivals == "slotted":
        arrivals = f"Each RV gets one {tasks} in each slot."
    else:
        how = " on average (Poisson)" if keys.arrivals == "poisson" else ""
        arrivals = f"Each RV gets one {tasks} every {resolved.timing(stream).period_s:.3g} s{how}."
    if keys.pipeline:
        shape = f"the model {resolved.pipelines[stream.name or ''].facts()['name']}, in stages"
    elif keys.files:
        shape = f"a graph from {listed(_some([file.name for file in keys.files]))}"
    elif keys.subtasks == (1, 1):
        shape = f"one subtask, with {_amount(keys.input_bytes, 'kB', 1e3)} of input"
    else:
        shape = _SHAPES[keys.shape].format(_amount(keys.subtasks, "subtasks"))
    has_flows = keys.data == "flows" and keys.subtasks != (1, 1) and not keys.files
    flows = ", which pass data on" if has_flows else ""
    return f"{arrivals} It is {shape}{flows}, and its deadline is {_amount(keys.deadline_s, 's')}."


def _link(name: str, link: Link) -> str:
    if link.trace:
        return f"{name} links follow the trace {link.trace.name}"
    loss = f" and lose {100 * link.loss:g}% of messages" if link.loss else ""
    return f"{name} links add {_amount(link.delay_s, 'ms', 1e-3)} each way{loss}"


def _network(scenario: Scenario) -> Iterator[str]:
    radio = scenario.radio
    fading = "Rayleigh fading" if radio.fading == "rayleigh" else "no fading"
    yield f"The radio has {_RADIOS.get(radio.model, f'the {radio.model} channel')}, and {fading}."
    yield f"Vehicles reach each other within {radio.v2v_range_m:,g} m."
    links = [_link(name, link) for name, link in scenario.links.items() if link != Link()]
    if links:
        yield f"The {', and the '.join(links)}."
    stops = [
        f"{one.stop} at {one.at_s:g} s {'for good' if one.for_s is None else f'for {one.for_s:g} s'}"
        for one in scenario.faults
    ]
    if stops:
        yield f"Faults stop {listed(_some(stops))}."


def _cost(scenario: Scenario) -> Iterator[str]:
    weight = scenario.delay_weight
    penalty = f", plus {scenario.miss_penalty:g} if it is late"
    yield (
        f"A task costs {weight:g} times its delay in seconds plus {1 - weight:g} times its RV's energy in joules"
        f"{penalty if scenario.miss_penalty else ''}. Lower is better."
    )
