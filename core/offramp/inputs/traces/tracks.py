"""Makes each track one that a vehicle could drive: no stray position, and no line drawn across a jump or a gap."""

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import Floats, are_on_earth, distances_m
from offramp.inputs.trace import Trace
from offramp.inputs.traces.fixes import Mask, are_no_fix, spread_held_fixes
from offramp.inputs.traces.source import FASTEST_MPS, UNCHECKED, Reading, TraceSource

GAP_STEPS = 5
SHORTEST_GAP_S = 2.0

_FIX_NOISE_M = 25.0
_FARTHEST_JUMP_M = 50_000.0
_LONGEST_SPIKE = 3
_FEW_JUMPS = 4
_MOST_JUMPS_SHARE = 0.1
_EARLIER = slice(None, -1)
_LATER = slice(1, None)


class Tracks:
    """Mends a reading's tracks, on the file's own clock and in its units. Step k leads from sample k to k + 1."""

    def __init__(self, reading: Reading, source: TraceSource, units: str) -> None:
        self._reading = reading
        self._source = source
        self._units = units
        if reading.may_hold_fixes and source.check_speeds is not False:
            self._spread_held_fixes()
        self._trace = Trace.from_rows(reading.ids, reading.rows)

    def _spread_held_fixes(self) -> None:
        reading = self._reading
        order = np.lexsort((reading.rows[:, 1], reading.rows[:, 0]))
        xs, ys = reading.rows[:, 2:].T
        is_fix = are_on_earth(xs, ys, self._units)
        if self._units == "degrees":
            is_fix &= ~are_no_fix(xs, ys)
        order = order[is_fix[order]]
        rows = reading.rows[order]
        is_moved = spread_held_fixes(rows, reading.speeds[order], self._units)
        if is_moved.any():
            reading.rows[order] = rows
            vehicle, time_s, *_ = rows[is_moved.argmax()]
            name = reading.ids[int(vehicle)]
            reading.assumed.append(
                f"Rows that repeat the last fix of a moving vehicle are put on its way to the next: "
                f"{is_moved.sum():,}, such as `{name}` at {reading.when(name, time_s)}. {UNCHECKED}."
            )

    def on_earth(self) -> Trace:
        """Return the trace without the positions that are nowhere."""
        samples = self._trace.samples
        self._pass_over(~are_on_earth(samples["x_m"], samples["y_m"], self._units), "positions that are nowhere")
        if self._units == "degrees":
            samples = self._trace.samples
            self._pass_over(are_no_fix(samples["x_m"], samples["y_m"]), "positions such as 0,0 that stand for no fix")
        return self._trace

    def mended(self) -> Trace:
        """Return the trace without strays, and with each vehicle off the road across its jumps and gaps."""
        self.on_earth()
        self._merge_repeats()
        if self._source.check_speeds is not False:
            jumps = self._jumps()
            if jumps.any() and not self._reading.has_waypoints:
                self._pass_over(self._strays(jumps), "positions that no vehicle could reach and leave in time")
                jumps = self._jumps()
            self._leave(jumps, "Jumps that no vehicle could drive")
        if not self._reading.has_waypoints:
            self._leave(self._gaps(), "Gaps in a track (`mobility.max_gap_s` sets how long one is)")
        return self._trace

    def _name(self, sample: int) -> str:
        return self._trace.ids[int(np.searchsorted(self._trace.first_samples, sample, "right")) - 1]

    def _when(self, sample: int) -> str:
        return self._reading.when(self._name(sample), self._trace.samples[int(sample)].t_s)

    def _count(self, chosen: Mask) -> str:
        """Return how many samples are chosen, and the first as an example, for a message."""
        first = int(chosen.argmax())
        return f"{chosen.sum():,}, such as `{self._name(first)}` at {self._when(first)}"

    def _pass_over(self, chosen: Mask, what: str) -> None:
        if chosen.all():
            raise InputError(f"it has only {what}; check `mobility.units`")
        if chosen.any():
            self._reading.assumed.append(f"Passed over: {what}, {self._count(chosen)}.")
            self._trace = self._trace.keeping(~chosen)

    def _leave(self, steps: Mask, what: str) -> None:
        if steps.any():
            self._reading.assumed.append(f"{what}: {self._count(steps)}. The vehicle is off the road meanwhile.")
            self._trace.samples["leaves"][:-1] |= steps

    def _lengths_m(self, starts: object = _EARLIER, ends: object = _LATER) -> Floats:
        return distances_m(self._trace.samples["x_m"], self._trace.samples["y_m"], starts, ends, self._units)

    def _merge_repeats(self) -> None:
        """Keep only the first of a vehicle's fixes at one time, as a clock in whole seconds gives them."""
        trace = self._trace
        times_s = trace.samples["t_s"]
        is_repeat = np.append(False, trace.own_steps & (times_s[1:] == times_s[:-1]))
        if not is_repeat.any():
            return
        kept = np.flatnonzero(~is_repeat)
        repeats = np.flatnonzero(is_repeat)
        is_own = trace.own_steps[kept[1:] - 1]
        speeds_mps = np.zeros(len(kept) + 1)
        np.divide(self._lengths_m(kept[:-1], kept[1:]), np.diff(times_s[kept]), out=speeds_mps[1:-1], where=is_own)
        at = np.searchsorted(kept, repeats) - 1
        apart_m = self._lengths_m(kept[at], repeats)
        driven_in_a_second_m = np.minimum(np.maximum(speeds_mps[at], speeds_mps[at + 1]), FASTEST_MPS)
        is_elsewhere = apart_m > _FIX_NOISE_M + driven_in_a_second_m
        if is_elsewhere.any():
            repeat = is_elsewhere.argmax()
            raise InputError(
                f"vehicle `{self._name(repeats[repeat])}` is in two places at {self._when(repeats[repeat])}, "
                f"{apart_m[repeat]:,.0f} m apart; remove one, or give each vehicle an id of its own"
            )
        if same := int((apart_m == 0).sum()):
            self._reading.assumed.append(f"Rows that repeat another count once: {same:,}.")
        if same < len(repeats):
            differs = np.isin(np.arange(len(times_s)), repeats[apart_m > 0])
            self._reading.assumed.append(f"Passed over: further fixes at the same time, {self._count(differs)}.")
        self._trace = trace.keeping(~is_repeat)

    def _jumps(self) -> Mask:
        """Return which steps are too fast for a vehicle."""
        lengths_m = self._lengths_m()
        reach_m = np.diff(self._trace.samples["t_s"])
        reach_m *= FASTEST_MPS
        reach_m += _FIX_NOISE_M
        return self._trace.own_steps & (lengths_m > reach_m)

    def _strays(self, jumps: Mask) -> Mask:
        """Return which samples are false.

        Jumps cut a track into runs. Beside the run that moves most, a very short or very distant one is false.
        """
        own_steps = self._trace.own_steps
        lengths_m = self._lengths_m()
        if jumps.sum() > max(_FEW_JUMPS, _MOST_JUMPS_SHARE * own_steps.sum()):
            raise InputError(
                f"too many steps are faster than {FASTEST_MPS:g} m/s: {self._count(jumps)}; do vehicles share an id, "
                f"or is `mobility.units` or `mobility.time_unit_s` wrong? {UNCHECKED}"
            )
        # From here on, each array has an item for each run.
        firsts = np.flatnonzero(np.append(True, jumps | ~own_steps))
        sizes = np.diff(firsts, append=len(jumps) + 1)
        moves = np.add.reduceat(np.append(own_steps & ~jumps & (lengths_m > 0), False), firsts, dtype=np.int64)
        vehicles = np.searchsorted(self._trace.first_samples, firsts, "right") - 1
        main_runs = np.lexsort((-sizes, -moves, vehicles))[np.searchsorted(vehicles, vehicles)]
        between_jumps = np.append(False, jumps)[firsts] & np.append(jumps, False)[firsts + sizes - 1]
        is_short = sizes <= np.where(between_jumps, _LONGEST_SPIKE, 1)
        is_distant = (moves == 0) & (self._lengths_m(firsts[main_runs], firsts) > _FARTHEST_JUMP_M)
        is_main = main_runs == np.arange(len(firsts))
        return np.repeat(~is_main & (is_short | is_distant), sizes)

    def _gaps(self) -> Mask:
        """Return which steps take so long that the vehicle must have been off the road."""
        trace = self._trace
        steps_s = np.diff(self._trace.samples["t_s"])
        gaps = trace.own_steps & (steps_s > (self._source.max_gap_s or SHORTEST_GAP_S))
        if not self._source.max_gap_s:
            firsts = trace.first_samples
            for vehicle in np.flatnonzero(np.logical_or.reduceat(np.append(gaps, False), firsts)):
                own = slice(firsts[vehicle], firsts[vehicle] + trace.sample_counts[vehicle] - 1)
                usual_s = np.sort(steps_s[own])[(len(steps_s[own]) - 1) // 2]
                gaps[own] &= steps_s[own] > GAP_STEPS * usual_s * (1 + 1e-6)
        listed_s = self._reading.steps_s
        if len(listed_s):  # Nobody is missing where the file has no time step.
            at = np.flatnonzero(gaps)
            times_s = trace.samples["t_s"]
            gaps[at] = np.searchsorted(listed_s, times_s[at + 1]) > np.searchsorted(listed_s, times_s[at], "right")
        return gaps
