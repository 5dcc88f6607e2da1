"""A scenario in a few sentences, for a reader who has not seen its file."""

from collections.abc import Iterator, Sequence
from typing import Any

from offramp.episodes.estimates import background_loads, covered_share
from offramp.scenario import ResolvedScenario, Scenario
from offramp.scenario.schema import NO_ARRIVALS, Link, given_keys
from offramp.scenario.streams import Stream
from offramp.scenario.values import Drawable, as_drawable, form_and_numbers
from offramp.summary.actions import allowed_fields
from offramp_testbed.reporting.actions import FIELDS
from offramp_testbed.reporting.words import counted, listed

_MOST_NAMED = 5
_RADIOS = {"paper": "a path loss that grows with distance"}
_SHAPES = {"random": "a random graph of {}", "chain": "a chain of {}", "pieces": "cut into {}, side by side"}
_DISCIPLINES = {
    "fifo": "in order of arrival",
    "reserved": "in order of arrival, each job on its share of one of its {}",
    "shared": "all at once, sharing its {}",
    "custom": "in the order of the rule `queue_key`",
}
_MEMBERS = {"request_vehicles": "an RV", "rsus": "an RSU", "service_vehicles": "an SV", "cloud": "the cloud"}
_OWNERS = {"rsus": "the RSUs'", "service_vehicles": "the SVs'", "cloud": "the cloud's"}
_EXECUTIONS = {
    "serial": "An RV works on one task at a time, and one subtask at a time.",
    "parallel": "An RV works on one task at a time, whose independent subtasks may run side by side.",
    "concurrent": "An RV works on all its tasks at once.",
    "immediate": "An RV works on all its tasks at once, and decides even while its radio is busy.",
}


def scenario_in_words(resolved: ResolvedScenario) -> dict[str, str]:
    """Return a few sentences for each topic."""
    topics = {
        "Road": _road(resolved),
        "Servers": _servers(resolved),
        "Tasks": _tasks(resolved),
        "Radio and network": _network(resolved),
        "Actions": _actions(resolved),
        "Failures": _failures(resolved),
        "Cost": _cost(resolved),
    }
    return {topic: text for topic, sentences in topics.items() if (text := " ".join(sentences))}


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


def _where_given(sections: Sequence[Any], key: str, unit: str = "", per_unit: float = 1.0) -> str:
    """Return the amount of a key that may be none, over the sections that give a number, or else ""."""
    values = [value for one in sections if (value := getattr(one, key)) is not None]
    if not values:
        return ""
    amount = _amount(as_drawable(values[0]) if len(values) == 1 else {"one_of": values}, unit, per_unit)
    return amount if len(values) == len(sections) else f"{amount} (for {len(values):,} of {len(sections):,})"


def _orders(sections: Sequence[Any], units: str) -> str:
    """Return in what order these computers or links serve."""
    orders = (_DISCIPLINES.get(one.discipline, f"by {one.discipline}").format(units) for one in sections)
    return " or ".join(dict.fromkeys(orders))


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
    elif resolved.sampling:
        yield f"Each episode draws up to {roles} from the trace {scenario.mobility.trace.name}."
        yield from _starts(resolved.sampling.facts)
    elif resolved.service_ids is None:
        yield f"{counted(total, 'vehicle')} from the trace {scenario.mobility.trace.name}."
        share = f"About {scenario.mobility.service_share:.0%} are service vehicles (SVs, which lend their CPUs)"
        yield f"{share}, and the rest request vehicles (RVs, which have tasks)."
    else:
        yield f"{roles}, from the trace {scenario.mobility.trace.name}."
    yield f"An episode has {counted(resolved.slots, 'slot')} of {scenario.slot_s:g} s."
    if resolved.city_map:
        facts = resolved.city_map.facts
        parts = [counted(facts[f"{noun}s"], noun) for noun in ("junction", "building") if f"{noun}s" in facts]
        yield f"The map has {listed(parts)}."


def _starts(facts: dict[str, Any]) -> Iterator[str]:
    evaluation, training = (_amount(tuple(facts[f"{use}_start_s"]), "s") for use in ("evaluation", "training"))
    in_training = "" if training == evaluation else f", and in training at {training}"
    yield f"It starts at {evaluation} on the file's clock{in_training}."


def _servers(resolved: ResolvedScenario) -> Iterator[str]:
    scenario = resolved.scenario
    rsus: Any = scenario.rsus
    yield f"{counted(len(resolved.rsu_ids), 'roadside unit')} (RSUs)."
    yield f"Each has {_cpu(rsus)}, and serves {_orders(scenario.members('rsus'), 'cores')}."
    if scenario.radio.access == "any":
        yield "An RV can upload to any RSU that covers it."
    reach = scenario.backhaul.reach
    if reach:
        yield f"An RV can also use the RSUs within {counted(reach, 'step')} of its nearest."
    cloud = scenario.cloud
    if cloud:
        yield f"A cloud with {_cpu([cloud])} is {1000 * cloud.latency_s:g} ms away."
    has_svs = bool(resolved.service_ids) if resolved.service_ids is not None else True
    svs = f", and an SV {_cpu(scenario.service_vehicles)}" if has_svs and scenario.service_vehicles else ""
    yield f"An RV has {_cpu(scenario.request_vehicles)}{svs}."
    for kind, load in background_loads(resolved).items():
        yield f"Background jobs ask for {load:.0%} of {_OWNERS[kind]} cycles."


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
    if resolved.scenario.decide_every_s:
        yield f"It decides only every {resolved.scenario.decide_every_s:g} s."
    if resolved.attribute_names:
        yield f"The scenario's own attributes are {listed(_some(resolved.attribute_names))}."


def _stream(stream: Stream, resolved: ResolvedScenario) -> str:
    keys = stream.keys
    tasks = f"{stream.name} task" if stream.name else "task"
    if keys.arrivals == NO_ARRIVALS:
        arrivals = f"Programs submit each {tasks}."
    elif keys.arrivals == "slotted":
        chance = f", with a chance of {100 * keys.probability:g}%" if keys.probability < 1 else ""
        arrivals = f"Each RV gets one {tasks} in each slot{chance}."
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


def _rsu_links(scenario: Scenario) -> Iterator[str]:
    """Describe the RSUs' uplinks and downlinks, where they differ from the default."""
    for direction in ("uplink", "downlink"):
        links = [getattr(rsu, direction) for rsu in scenario.members("rsus")]
        if any(map(given_keys, links)):
            limited = [link for link in links if link.channels != "unlimited"]
            counts = [_where_given(limited, "channels"), "unlimited" if len(limited) < len(links) else ""]
            count = " or ".join(filter(None, counts))
            channels = "one channel" if count == "1" else f"{count} channels"
            rate = _where_given(links, "rate_bps", "Mbit/s", 1e6)
            rate = " or ".join(filter(None, [rate, "measured rates" * any(link.trace for link in links)]))
            order = f", and serves {_orders(limited, 'channels')}" if limited else ""
            yield f"An RSU's {direction} has {channels}{rate and f' of {rate}'}{order}."


def _wires(scenario: Scenario) -> Iterator[str]:
    for wire, where in ((scenario.backhaul, "between two RSUs"), (scenario.cloud, "to or from the cloud")):
        if wire and wire.channels != "unlimited":
            yield f"A wire {where} carries {counted(wire.channels, 'transfer')} at a time."


def _network(resolved: ResolvedScenario) -> Iterator[str]:
    scenario = resolved.scenario
    radio = scenario.radio
    fading = "Rayleigh fading" if radio.fading == "rayleigh" else "no fading"
    if radio.fading == "rician":
        fading = f"Rician fading with a K of {radio.rician_k:g}"
    yield f"The radio has {_RADIOS.get(radio.model, f'the {radio.model} channel')}, and {fading}."
    if len(resolved.wall_grid.walls):
        yield "A link that crosses a building has no line of sight."
    rate = f", at {radio.v2v_rate_bps / 1e6:,g} Mbit/s" if radio.v2v_rate_bps else ""
    yield f"Vehicles reach each other within {radio.v2v_range_m:,g} m{rate}."
    share = covered_share(resolved)
    if share is not None:
        range_m = _where_given(scenario.members("rsus"), "range_m", "m")
        yield f"An RSU's range is {range_m}, which covers an RV for about {share:.0%} of its time."
    yield from _rsu_links(scenario)
    yield from _wires(scenario)
    links = [_link(name, link) for name, link in scenario.links.items() if link != Link()]
    if links:
        yield f"The {', and the '.join(links)}."
    stops = [
        f"{one.stop} at {one.at_s:g} s {'for good' if one.for_s is None else f'for {one.for_s:g} s'}"
        for one in scenario.faults
    ]
    if stops:
        yield f"Faults stop {listed(_some(stops))}."


def _actions(resolved: ResolvedScenario) -> Iterator[str]:
    fields = [f"{FIELDS[field].in_words} (`{field}`)" for field in allowed_fields(resolved)]
    if fields:
        yield f"Besides a subtask's place, a policy may set {listed(fields)}."


def _drops(resolved: ResolvedScenario) -> Iterator[str]:
    tasks = resolved.scenario.tasks
    kinds = tasks if isinstance(tasks, list) else [stream.keys for stream in resolved.streams]
    dropped = sum(one.on_deadline == "drop" for one in kinds)
    if dropped == len(kinds):
        yield "A task is dropped at its deadline."
    elif dropped and isinstance(tasks, list):
        yield f"Of the {len(tasks):,} tasks, {dropped:,} would be dropped at the deadline."
    elif dropped:
        names = [str(stream.name) for stream in resolved.streams if stream.keys.on_deadline == "drop"]
        yield f"Tasks of {listed(_some(names))} are dropped at their deadline."


def _failures(resolved: ResolvedScenario) -> Iterator[str]:
    scenario = resolved.scenario
    yield from _drops(resolved)
    capacities = {member: _where_given(scenario.members(kind), "capacity") for kind, member in _MEMBERS.items()}
    if limits := [f"{capacity} at {member}" for member, capacity in capacities.items() if capacity]:
        yield f"A task is rejected by a computer that already has its most jobs: {listed(limits)}."
    if not scenario.radio.handover:
        yield "A result is lost if its RV has left the RSU that took the upload."
    if scenario.on_lost == "fail":
        yield "A lost result fails its task."


def _cost(resolved: ResolvedScenario) -> Iterator[str]:
    scenario = resolved.scenario
    weight = scenario.delay_weight
    penalty = f", plus {scenario.miss_penalty:g} if it is late"
    yield (
        f"A task costs {weight:g} times its delay in seconds plus {1 - weight:g} times its RV's energy in joules"
        f"{penalty if scenario.miss_penalty else ''}. Lower is better."
    )
    if scenario.failure_penalty != "local":
        yield f"A task that fails costs {scenario.failure_penalty:g} more."
    elif any(_failures(resolved)):
        yield "A task that fails also pays what it would cost on its own RV."
