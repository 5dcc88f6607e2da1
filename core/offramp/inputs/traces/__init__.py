"""From a trace file of any format to a `Trace` in metres."""

import dataclasses
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import UNITS_M, Projection, are_on_earth
from offramp.inputs.opening import errors_in, format_of
from offramp.inputs.trace import Trace
from offramp.inputs.traces.clock import Clock
from offramp.inputs.traces.fcd import read_fcd
from offramp.inputs.traces.ns2 import read_ns2
from offramp.inputs.traces.source import MARGIN_S, MAX_MAGNITUDE, Reading, TraceSource
from offramp.inputs.traces.survey import read_steps, spread_steps
from offramp.inputs.traces.table import read_table
from offramp.inputs.traces.tracks import Tracks
from offramp.inputs.traces.units import settle_units

__all__ = ["TRACE_FORMATS", "TraceSource", "read_trace"]

TRACE_FORMATS = ("fcd", "ns2", "csv", "ngsim", "highd")

_SURVEYED_POSITIONS = 200_000


def read_trace(
    source: TraceSource, length_s: float = np.inf, *, survey: bool = False, projection: Projection | None = None
) -> Trace:
    """Read a trace from its earliest start, and no more of it than `length_s` and a margin after its latest.

    With `survey`, it has a `survey_m` of the whole file, and its default origin does not depend on the part either.
    Degrees become metres by a map's `projection`, if one is given.
    """
    with errors_in(source.trace):
        kind = source.format or format_of(source.trace)
        if kind.startswith("sumo-"):
            raise InputError("it is a map, for `map.roads` or `map.buildings`; `sumo --fcd-output` writes a trace")
        if kind not in TRACE_FORMATS:
            raise InputError(
                f"{kind.upper()} is not read as a trace, which is SUMO floating-car data, ns-2 movements or CSV"
            )
        if kind == "fcd":
            reading = read_fcd(source.trace, source.earliest_start, length_s + source.spread_s(Clock()))
        elif kind == "ns2":
            reading = read_ns2(source)
        else:
            reading = read_table(source)
        return _to_trace(reading, source, length_s, survey, projection)


def _to_trace(
    reading: Reading, source: TraceSource, length_s: float, survey: bool, projection: Projection | None
) -> Trace:
    """Return the part of a reading that is needed, mended, in metres and on the scenario's clock."""
    rows = reading.rows
    if not len(rows):
        raise InputError("it holds no vehicle positions" + ("" if reading.is_whole else " around `start_s`"))
    if max(rows[:, 1].max(), -rows[:, 1].min()) > MAX_MAGNITUDE:
        raise InputError(f"a time is over {MAX_MAGNITUDE:g} s; for a table in ms, set `mobility.time_unit_s` to 0.001")
    units = settle_units(reading, source)
    surveyed = _surveyed(reading, source, units, projection) if survey else None
    origin = surveyed.origin_degrees if surveyed else source.origin
    trace = _in_metres(Tracks(reading, source, units).mended(), units, origin, projection)
    if units == "degrees" and projection:
        reading.assumed.append("Degrees became metres by the map's projection.")
    elif units == "degrees":
        where = list(trace.origin_degrees or ())
        reading.assumed.append(f"Degrees became metres east and north of `mobility.origin`, {where}.")
    else:
        reading.assumed.append(f"Positions are in {units}. `mobility.units` overrides that.")
    survey_m = (surveyed or trace).points_m(_SURVEYED_POSITIONS) if survey else None
    first_s = float(trace.samples["t_s"].min())
    last_s = float(trace.samples["t_s"].max())
    start_s = _start_s(reading, source, first_s, last_s)
    facts = _facts_of(reading, trace, units, first_s, last_s)
    trace.samples["t_s"] -= start_s
    from_s = -np.inf if source.start_s is None else -MARGIN_S
    last_start_s = 0.0
    if isinstance(source.start_s, tuple):
        earliest_s = reading.clock.seconds(source.start_s[0], first_s)
        last_start_s = earliest_s + source.spread_s(reading.clock, first_s) - start_s
    needed = trace.between(from_s, last_start_s + length_s + MARGIN_S, MARGIN_S / 2)
    if not needed.ids:
        raise InputError("it holds no vehicle positions around `start_s`")
    facts["is_whole"] = reading.is_whole and len(needed.samples) == len(trace.samples)
    return dataclasses.replace(needed, origin_s=start_s, last_start_s=last_start_s, facts=facts, survey_m=survey_m)


def _facts_of(reading: Reading, trace: Trace, units: str, first_s: float, last_s: float) -> dict[str, Any]:
    """Return what `offramp inspect` tells of a trace, whose times are still the file's."""
    top_speed = reading.top_speed
    facts: dict[str, Any] = {
        "format": reading.format,
        "vehicles": len(trace.ids),
        "samples": len(trace.samples),
        "start_s": first_s,
        "end_s": last_s,
        "max_speed_mps": None if top_speed is None else round(top_speed * (reading.speed_unit_mps or 1.0), 12),
    } | reading.facts
    first_row = reading.rows[:, 1].argmin()
    first_id = reading.ids[int(reading.rows[first_row, 0])]
    if first_id in trace.ids:
        time_s, x_m, y_m, _ = trace.samples.item(int(trace.first_samples[trace.ids.index(first_id)]))
        facts["first"] = {"id": first_id, "t_s": time_s, "x_m": x_m, "y_m": y_m}
    return facts | {"duration_s": facts["end_s"] - facts["start_s"], "units": units, "assumed": reading.assumed}


def _surveyed(reading: Reading, source: TraceSource, units: str, projection: Projection | None) -> Trace | None:
    """Return time steps from all over a floating-car file, or None if the reading itself can stand for them."""
    if reading.format != "fcd":
        return None
    steps, stride = spread_steps(source.trace)
    if stride == 1 and reading.is_whole:
        return None
    spread = read_steps(steps)
    if not are_on_earth(spread.rows[:, 2], spread.rows[:, 3], units).any():
        return None
    try:
        trace = Tracks(spread, source, units).mended()
    except InputError:  # Only the part that is played has to be sound.
        trace = Tracks(spread, source, units).on_earth()
    return _in_metres(trace, units, source.origin, projection)


def _start_s(reading: Reading, source: TraceSource, first_s: float, last_s: float) -> float:
    """Return the time on the file's clock at which the earliest episode starts. A range is cut to fit the file."""
    start = source.earliest_start
    if start is None:
        return first_s
    clock = reading.clock
    start_s = clock.seconds(start, first_s)
    if start_s <= last_s and first_s <= start_s + source.spread_s(clock, first_s):
        return max(start_s, first_s)
    written = f" ({clock.show(first_s)} to {clock.show(last_s)})" if clock.written else ""
    why = f"it runs from {first_s:.15g} to {last_s:.15g} s{written}" if reading.is_whole else "the road is empty then"
    given = start if isinstance(start, str) else f"{start_s:.15g}"
    raise InputError(f"{why}, so `start_s` cannot be {given}")


def _in_metres(trace: Trace, units: str, origin: tuple[float, float] | None, projection: Projection | None) -> Trace:
    """Turn the samples into metres, in place. Degrees count from the origin, which by default is the first sample."""
    xs = trace.samples["x_m"]
    ys = trace.samples["y_m"]
    if units == "degrees":
        if not projection:
            origin = origin or (float(xs[0]), float(ys[0]))
            projection = Projection.around(origin)
        xs[:], ys[:] = projection.to_m(np.column_stack([xs, ys])).T
        if not np.isfinite(xs + ys).all():
            raise InputError("its degrees are nowhere near the map; are longitude and latitude swapped?")
    else:
        xs *= UNITS_M[units]
        ys *= UNITS_M[units]
    return dataclasses.replace(trace, origin_degrees=origin)
