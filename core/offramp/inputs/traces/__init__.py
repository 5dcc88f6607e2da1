"""From a trace file of any format to a `Trace` in metres."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.inputs.opening import format_of
from offramp.inputs.trace import Trace
from offramp.inputs.traces.fcd import read_fcd
from offramp.inputs.traces.ns2 import read_ns2
from offramp.inputs.traces.source import MARGIN_S, MAX_MAGNITUDE, Reading, TraceSource, Window
from offramp.inputs.traces.table import FOOT_M, read_table

__all__ = ["TRACE_FORMATS", "TraceSource", "read_trace"]

TRACE_FORMATS = ("fcd", "ns2", "csv", "ngsim", "highd")

_UNITS_M = {"m": 1.0, "km": 1000.0, "ft": FOOT_M}
# In degrees a second, 500 m/s. In metres, nothing that drives.
_FASTEST_IN_DEGREES = 0.005


def read_trace(source: TraceSource, length_s: float = np.inf) -> Trace:
    """On the scenario's clock, and no more of it than `length_s` and a margin."""
    window = Window(source.start_s, length_s)
    try:
        kind = source.format or format_of(source.trace)
        if kind not in TRACE_FORMATS:
            raise InputError(f"it is {kind.upper()}, and a trace is SUMO floating-car data, ns-2 movements or CSV")
        reading = (
            read_fcd(source.trace, window)
            if kind == "fcd"
            else read_ns2(source)
            if kind == "ns2"
            else read_table(source)
        )
        return _to_trace(reading, source, window)
    except InputError as error:
        raise InputError(f"{source.trace}: {error}") from None


def _to_trace(reading: Reading, source: TraceSource, window: Window) -> Trace:
    rows, times_s = reading.rows, reading.rows[:, 1]
    if not len(rows):
        raise InputError("it holds no vehicle positions" + ("" if reading.is_whole else " around `start_s`"))
    if np.abs(rows).max() > MAX_MAGNITUDE:
        raise InputError(f"a time or position is over the limit of {MAX_MAGNITUDE:g}")
    first_s, last_s, first_id = float(times_s.min()), float(times_s.max()), reading.ids[int(rows[times_s.argmin(), 0])]
    if source.start_s is not None and not first_s <= source.start_s <= last_s:
        span = f"it runs from {first_s:g} to {last_s:g} s" if reading.is_whole else "no vehicle is on the road then"
        raise InputError(f"{span}, so `start_s` cannot be {source.start_s:g}")
    facts: dict[str, Any] = {
        "format": reading.format,
        "vehicles": len(reading.ids),
        "samples": len(rows),
        "start_s": first_s,
    }
    facts |= {"end_s": last_s, "max_speed_mps": reading.max_speed_mps} | reading.facts
    trace = Trace.from_rows(reading.ids, rows, first_s if source.start_s is None else source.start_s)
    if repeats := len(rows) - len(trace.samples):
        reading.assumed.append(f"Rows that repeat another count once: {repeats:,}.")
        facts["samples"] -= repeats
    units = source.units or reading.units or _guess_units(trace, reading)
    _convert(trace, units, source, reading.assumed)
    if first_id in trace.ids:
        _, x_m, y_m = trace.samples.item(int(trace.first_samples[trace.ids.index(first_id)]))
        facts["first"] = {"id": first_id, "t_s": first_s, "x_m": x_m, "y_m": y_m}
    facts |= {"duration_s": facts["end_s"] - facts["start_s"], "units": units, "assumed": reading.assumed}
    needed = trace.between(window.from_s - trace.origin_s, window.until_s(first_s) - trace.origin_s, MARGIN_S / 2)
    needed.facts.update(facts | {"is_whole": reading.is_whole and len(needed.samples) == len(trace.samples)})
    return needed


def _guess_units(trace: Trace, reading: Reading) -> str:
    fastest = max(trace.top_speed_mps("x_m"), trace.top_speed_mps("y_m"))
    if not (0 < fastest < _FASTEST_IN_DEGREES and _are_degrees(trace.samples["x_m"], trace.samples["y_m"])):
        return "m"
    if (reading.max_speed_mps or 0) < 100 * _FASTEST_IN_DEGREES:
        raise InputError("its vehicles hardly move, unless x and y are degrees; set `mobility.units` to degrees or m")
    reading.assumed.append("Its speeds show that x and y are longitude and latitude.")
    return "degrees"


def _are_degrees(longitudes: NDArray[np.float64], latitudes: NDArray[np.float64]) -> bool:
    return bool(np.abs(longitudes).max() <= 360 and np.abs(latitudes).max() <= 90)


def _convert(trace: Trace, units: str, source: TraceSource, assumed: list[str]) -> None:
    xs, ys = trace.samples["x_m"], trace.samples["y_m"]
    if units != "degrees":
        xs *= _UNITS_M[units]
        ys *= _UNITS_M[units]
        assumed.append(f"Positions are in {units}. `mobility.units` overrides that.")
        return
    if not _are_degrees(xs, ys):
        raise InputError("x and y are no longitude and latitude; set `mobility.units` or `mobility.columns`")
    from pyproj import Proj

    longitude, latitude = source.origin or (float(xs[0]), float(ys[0]))
    xs[:], ys[:] = Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")(xs, ys)
    assumed.append(f"Degrees became metres east and north of `mobility.origin`, [{longitude}, {latitude}].")
