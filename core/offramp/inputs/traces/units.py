"""The physical check: the speeds that the positions imply must be a vehicle's, and agree with any that are written."""

import math

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import UNITS_M, Floats, are_on_earth, distances_m
from offramp.inputs.traces.fixes import are_no_fix, spread_held_fixes
from offramp.inputs.traces.source import CHECKED_ROWS, FASTEST_MPS, SPEED_UNITS_MPS, UNCHECKED, Reading, TraceSource

_SLOWEST_MPS = 0.1
# By what factor written and implied speeds may differ. Fixes that are far apart cut corners, and miss stops.
_TOLERANCE = 1.9
_SPARSE_TOLERANCE = 2.5
_SPARSE_S = 5.0
_GUESS_TOLERANCE = 1.1


class _Steps:
    """Pairs of one vehicle's positions, about a second apart or more, so that a fix's noise does not count."""

    def __init__(self, reading: Reading) -> None:
        rows = reading.rows[:CHECKED_ROWS]
        self._reading = reading
        order = np.lexsort((rows[:, 1], rows[:, 0]))
        xs, ys = rows[order, 2:].T
        if reading.units == "degrees" or are_on_earth(xs, ys, "degrees").all():
            order = order[~are_no_fix(xs, ys)]
        self._rows = rows[order]
        vehicles, times_s = self._rows[:, :2].T
        steps_s = np.diff(times_s)[(np.diff(vehicles) == 0) & (np.diff(times_s) > 0)]
        usual_s = float(np.median(steps_s)) if len(steps_s) else 1.0
        stride = max(int(min(1 / usual_s, len(order) / len(np.unique(vehicles)) / 4)), 1)
        self._starts = np.flatnonzero(
            (vehicles[stride:] == vehicles[:-stride]) & (times_s[stride:] > times_s[:-stride])
        )
        self._ends = self._starts + stride
        self._is_sparse = usual_s > _SPARSE_S
        self._vehicles = vehicles
        self._times_s = times_s
        self._written = np.abs(reading.speeds[order]) if len(reading.speeds) else np.full(len(order), np.nan)

    def judge(self, units: str, *, may_crawl: bool = False) -> tuple[str | None, float | None]:
        """Return what is wrong if the positions are in these units, and the unit of the speeds if they bear it out.

        That unit is NaN if the positions are plausible and no speed is written.
        """
        rows = self._rows.copy()
        if self._reading.may_hold_fixes:
            spread_held_fixes(rows, self._written, units)
        xs, ys = rows[:, 2:].T
        on_earth = are_on_earth(xs, ys, units)
        if on_earth.mean() < 0.5:
            return "x and y are no " + ("longitude and latitude" if units == "degrees" else "place on Earth"), None
        starts = self._starts
        ends = self._ends
        implied_mps = distances_m(xs, ys, starts, ends, units)
        implied_mps /= self._times_s[ends] - self._times_s[starts]
        moves = on_earth[starts] & on_earth[ends] & (implied_mps > 0)
        if not moves.any():
            return None, None
        starts = starts[moves]
        ends = ends[moves]
        implied_mps = implied_mps[moves]
        usual = np.argsort(implied_mps)[(len(starts) - 1) // 2]
        name = self._reading.ids[int(self._vehicles[ends[usual]])]
        time_s = float(self._times_s[ends[usual]])
        pace = f"its vehicles move at {implied_mps[usual]:.3g} m/s, as `{name}` at {self._reading.when(name, time_s)}"
        if implied_mps[usual] > FASTEST_MPS:
            return f"{pace}, which is too fast", None
        low, high = np.sort([self._written[starts], self._written[ends]], axis=0)
        says_moving = high > min(1.0, np.fmax.reduce(high, initial=0.0) / 2)
        if says_moving.any():
            unit_mps = self._fitting_unit_mps(implied_mps[says_moving], low[says_moving], high[says_moving], units)
            if unit_mps is not None:
                return None, unit_mps
            written = np.median(high[says_moving]) * (self._reading.speed_unit_mps or 1.0)
            return f"{pace}, but its speeds say {written:.3g}", None
        if np.quantile(implied_mps, 0.9, method="higher") < _SLOWEST_MPS and not may_crawl:
            return f"{pace}, so they hardly move", None
        return None, math.nan

    def _fitting_unit_mps(self, implied_mps: Floats, low: Floats, high: Floats, units: str) -> float | None:
        """Return the unit in which the written speeds best fit the implied ones, or None if they fit in none.

        `low` and `high` are the speeds written at the two ends of each step.
        """
        misfits = {}
        for at, unit_mps in enumerate(self._speed_units_mps(units)):
            nearest_mps = np.clip(implied_mps, low * unit_mps, high * unit_mps)
            log_factors = np.sort(np.abs(np.log(implied_mps / nearest_mps)))
            misfit = log_factors[(len(log_factors) - 1) // 2]
            allowed = _GUESS_TOLERANCE if at else _TOLERANCE
            if self._is_sparse:
                allowed = _SPARSE_TOLERANCE
            if misfit < math.log(allowed):
                misfits[unit_mps] = misfit
        return min(misfits, key=misfits.__getitem__, default=None)

    def _speed_units_mps(self, units: str) -> list[float]:
        """Return the units that the written speeds may be in. The first is stated or usual, and the rest guesses."""
        if self._reading.speed_unit_mps:
            return [self._reading.speed_unit_mps]
        own_mps = UNITS_M.get(units, SPEED_UNITS_MPS["kn"])  # Satellite receivers count in knots.
        return [1.0, SPEED_UNITS_MPS["kmh"], SPEED_UNITS_MPS["mph"], own_mps]


def settle_units(reading: Reading, source: TraceSource) -> str:
    """Return the unit of the positions. This also sets that of the speeds, where the file leaves it open."""
    stated = source.units or reading.units or "m"
    if source.check_speeds is False or reading.has_waypoints:
        return stated
    steps = _Steps(reading)
    units = stated
    problem, unit_mps = steps.judge(stated, may_crawl=source.units == "m")
    fix = "check `mobility.units`, `mobility.time_unit_s` and `mobility.columns`"
    if problem and not source.units and (reading.units is None or reading.doubts_units):
        units = "m" if reading.units else "degrees"
        unit_mps = steps.judge(units)[1]
        if unit_mps and units == "degrees" and math.isnan(unit_mps):  # With no speeds, kilometres would fit too.
            fix = "set `mobility.units` to degrees or m or km, or else `mobility.time_unit_s`"
        elif unit_mps:
            reading.assumed.append(f"Its speeds show that x and y are in {units}, and not in {stated}.")
            problem = None
    if problem:
        raise InputError(f"with positions in {stated}, {problem}; {fix}. {UNCHECKED}")
    if unit_mps and not math.isnan(unit_mps) and not reading.speed_unit_mps:
        reading.speed_unit_mps = unit_mps
        if unit_mps != 1:
            reading.assumed.append(f"Its positions show that a unit of its speeds is {unit_mps:.4g} m/s.")
    return units
