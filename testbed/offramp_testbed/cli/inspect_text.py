"""What `offramp inspect` found, for people to read: what the file is, a line for each topic, and what was assumed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from offramp.errors import InputError
from offramp.policies.onnx import CELL_LAYOUT
from offramp.scenario.schema import DrawnRsus
from offramp_testbed.analysis.inspection import Inspection
from offramp_testbed.reporting import terminal
from offramp_testbed.reporting.scenario_words import scenario_in_words
from offramp_testbed.reporting.words import counted, listed
from offramp_testbed.run_kinds.registry import RUN_KINDS

Facts = Mapping[str, Any]

_MOST_SHOWN = 8
_PLACEMENTS = {
    "traffic": "put where the traffic is",
    "junctions": "at the junctions that cover the most",
    "traffic-lights": "at the traffic lights that cover the most",
}
_FORMATS = {
    "fcd": "SUMO floating-car data",
    "ns2": "ns-2 movements",
    "csv": "a table",
    "table": "a table",
    "ngsim": "an NGSIM table",
    "highd": "a highD table",
    "ping": "the output of ping",
    "mahimahi": "a Mahimahi trace",
    "iperf3": "the output of iperf3",
}


def print_inspection(found: Inspection) -> None:
    facts = found.facts
    if facts["kind"] == "pipeline":
        terminal.print_pipeline(facts)
        return
    try:
        first, *lines = _KINDS[facts["kind"]](found)
    except (KeyError, TypeError, IndexError, AttributeError, ValueError):
        if facts["kind"] not in ("run", "policy"):  # Only their facts come straight from a file.
            raise
        raise InputError(f"{facts['file']} is not as offramp writes it; --json shows what it holds") from None
    terminal.print_sentences([f"{facts['file']} is {first}", "", *lines, *_sites(found), *_track(facts)])
    assumed = list(_assumed(facts))
    if assumed:
        terminal.print_sentences(["", "How it was read:", *(f"- {sentence}" for sentence in assumed)])


def _assumed(facts: Facts) -> Iterator[str]:
    """Yield what was assumed of the file, and of those that it names."""
    yield from facts.get("assumed", ())
    if facts["kind"] == "scenario":
        named = {"The trace": facts.get("trace", {}), "The map": facts.get("map", {})}
        named |= {f"The {name} links": link for name, link in facts.get("links", {}).items()}
        named |= {f"The {rates['link']}'s {rates['file']}": rates for rates in facts.get("rates", ())[:_MOST_SHOWN]}
        named |= {graph["file"]: graph for graph in facts.get("graphs", ())[:_MOST_SHOWN]}
        yield from (f"{name}: {' '.join(own['assumed'])}" for name, own in named.items() if own.get("assumed"))


def _some(lines: Sequence[str]) -> list[str]:
    """Return the first few lines, indented."""
    shown = list(lines[:_MOST_SHOWN])
    if len(lines) > _MOST_SHOWN:
        shown.append(f"… {len(lines):,} in all; --json has them.")
    return [f"  {line}" for line in shown]


def _point(x_m: float, y_m: float) -> str:
    return f"x {x_m:z,.1f} m, y {y_m:z,.1f} m"


def _trace(found: Inspection) -> Iterator[str]:
    facts = found.facts
    assert found.trace
    yield f"a trace of vehicles, as {_FORMATS[facts['format']]}."
    top_mps = facts["max_speed_mps"]
    fastest = "" if top_mps is None else f" The fastest drives {top_mps:.3g} m/s."
    yield f"Vehicles: {facts['vehicles']:,}, with {counted(facts['samples'], 'position')}.{fastest}"
    part = "" if facts["is_whole"] else " Only the part that `mobility.start_s` and `slots` need is kept."
    span = f"from {facts['start_s']:.15g} s to {facts['end_s']:.15g} s on the file's clock"
    yield f"Time: {facts['duration_s']:,.6g} s, {span}.{part}"
    xs_m = found.trace.samples["x_m"]
    ys_m = found.trace.samples["y_m"]
    yield f"Area: from {_point(xs_m.min(), ys_m.min())} to {_point(xs_m.max(), ys_m.max())}."
    if "sites" not in facts:
        yield (
            f"RSUs: by default, {DrawnRsus().count} roadside units are put where the traffic is. "
            "Add --set rsus.count=N to list their places, or --plot to draw them."
        )


def _sites(found: Inspection) -> Iterator[str]:
    sites = found.facts.get("sites")
    if sites:
        rsus = found.scenario.rsus
        how = _PLACEMENTS[rsus.at] if isinstance(rsus, DrawnRsus) else "in this order"
        yield f"RSUs: {len(sites):,}, {how}."
        yield from _some([f"{site['id']} at {_point(site['x_m'], site['y_m'])}" for site in sites])
    if coverage := found.facts.get("coverage"):
        what = "the traffic" if found.trace or found.resolved else "the roads"
        yield f"Coverage: {coverage['in_range']:.0%} of {what} is in an RSU's range."
        if found.city_map and found.city_map.buildings:
            yield f"Sight: {coverage['in_sight']:.0%} of {what} is in range, and in sight of its nearest RSU."


def _map(found: Inspection) -> Iterator[str]:
    facts = found.facts
    yield "a map, which `map.roads` or `map.buildings` can name."
    if "roads" in facts:
        yield (
            f"Roads: {facts['roads']:,}, counting each direction, with {counted(facts['junctions'], 'junction')}. "
            f"Traffic lights stand at {facts['traffic_lights']:,} of them."
        )
    if "buildings" in facts:
        yield f"Buildings: {facts['buildings']:,}."
    yield f"Area: from {_point(*facts['bounds_m'][:2])} to {_point(*facts['bounds_m'][2:])}."
    yield f"Projection: {facts['projection'] or 'none, so it cannot place a trace or sites that are in degrees'}."


def _track(facts: Facts) -> Iterator[str]:
    if "track" in facts:
        gaps = f", and is off the road {counted(len(facts['off_road_s']), 'time')}" if "off_road_s" in facts else ""
        times = f"from {facts['track'][0][0]:.15g} s to {facts['track'][-1][0]:.15g} s"
        yield f"Vehicle {facts['vehicle']}: it drives {facts['path_length_m']:,.1f} m {times}{gaps}."
        yield from _some([f"{time_s:.15g} s at {_point(x_m, y_m)}" for time_s, x_m, y_m in facts["track"]])


def _site_list(found: Inspection) -> Iterator[str]:
    yield "a site list, which `rsus` can name."
    origin = found.facts["origin"]
    if origin:
        yield f"Origin: x and y count east and north from longitude {origin[0]:.8g} and latitude {origin[1]:.8g}."


def _link(found: Inspection) -> Iterator[str]:
    facts = found.facts
    yield f"a link's measured round trips, as {_FORMATS[facts['format']]}."
    yield f"Probes: {facts['samples']:,} with a reply, over {facts['duration_s']:,.6g} s, and {facts['lost']:,} lost."
    p50, p99, most = (f"{facts['round_trip_ms'][key]:,g} ms" for key in ("p50", "p99", "max"))
    yield f"Round trips: {p50} at the median, {p99} at p99, and {most} at most."
    yield from _outages(facts)


def _rates(found: Inspection) -> Iterator[str]:
    facts = found.facts
    yield f"a link's measured rates, as {_FORMATS[facts['format']]}."
    yield f"Time: {facts['duration_s']:,.6g} s, after which it repeats."
    mean, p5, p50, p95 = (f"{rate_bps / 1e6:,.4g}" for rate_bps in facts["rate_bps"].values())
    yield f"Rates: {mean} Mbit/s on average, and {p50} at the median. Nine tenths of the time, {p5} to {p95}."
    yield from _outages(facts)


def _outages(facts: Facts) -> Iterator[str]:
    if "outages" in facts:
        yield f"Outages: {facts['outages']:,}. The longest lasts {facts['longest_outage_s']:,g} s."


def _graph(found: Inspection) -> Iterator[str]:
    facts = found.facts
    yield f"a task graph, in the format {facts['format']}."
    yield f"Subtasks: {facts['subtasks']:,}, joined by {counted(facts['edges'], 'edge')}."
    ends = f"{facts['entries']:,} with no predecessor, and {facts['exits']:,} with no successor"
    yield f"Shape: {ends}. The longest path has {counted(facts['depth'], 'subtask')}."
    if facts["raw_work_sum"]:
        yield f"Work: {facts['raw_work_sum']:,.12g} in all, as the file has it, in {facts['work_unit']}."


def _scenario(found: Inspection) -> Iterator[str]:
    assert found.resolved
    yield "a scenario."
    yield from (f"{topic}: {words}" for topic, words in scenario_in_words(found.resolved).items())


def _policy(found: Inspection) -> Iterator[str]:
    facts = found.facts
    if facts["layout"] == CELL_LAYOUT:
        yield "an ONNX scheduler, which `offramp cell up` takes as --scheduler."
        yield f"Cell: it schedules {counted(len(facts['observation']['devices']), 'device')}."
    else:
        actors = f" It has {counted(facts['actors'], 'actor')}, one for each RV." if "actors" in facts else ""
        yield f"an ONNX policy, to give as --policy.{actors}"
        yield f"Inputs: those of the layout `{facts['layout']}`."
    if "algorithm" in facts:
        yield " ".join(_training(facts))
    ranges = facts.get("trained_on")
    if ranges:
        yield "Trained on scenarios with these figures:"
        yield from (f"  {name} from {low:.3g} to {high:.3g}" for name, (low, high) in ranges.items())
    if "fingerprint" in facts:
        yield f"Fingerprint: {facts['fingerprint']}"


def _training(facts: Facts) -> Iterator[str]:
    yield f"Training: {facts['algorithm']}."
    state = facts.get("training", {})
    if state.get("finished") is False or state.get("trained") is False:
        yield f"It was stopped after {counted(state['updates'], 'update')}."
    validation = facts.get("validation") or {}
    if "relative_cost" in validation:
        yield f"On its validation episodes, it cost {validation['relative_cost']:.3f} × greedy's."
    yield "--json has its settings."


def _run(found: Inspection) -> Iterator[str]:
    facts = found.facts
    kind = RUN_KINDS[facts["mode"]]
    keys = [key for key in ("policy", "scheduler", "algorithm", "seed") if facts.get(key) is not None]
    given = f", with {listed([f'{key} {facts[key]}' for key in keys])}" if keys else ""
    yield f"the run folder of a {kind.noun}{given}."
    if "summary" in facts:
        yield from kind.narrative(facts["summary"]).sentences()
    yield "`offramp report` writes a page with its tables and figures, and --json has every number."


_KINDS = {
    "trace": _trace,
    "map": _map,
    "sites": _site_list,
    "link": _link,
    "rates": _rates,
    "graph": _graph,
    "scenario": _scenario,
    "policy": _policy,
    "run": _run,
}
