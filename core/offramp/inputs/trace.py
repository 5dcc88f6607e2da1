"""A mobility trace, whatever file it came from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.tables import Table, new_table
from offramp.model.world import Sample

_MOST_DISTANCES = 4_000_000


@dataclass(frozen=True)
class Trace:
    """Each vehicle's samples are consecutive rows, in order of time. Time 0 is `origin_s` on the file's clock."""

    ids: list[str]
    sample_counts: NDArray[np.int64]
    samples: Table[Sample]
    origin_s: float
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_rows(cls, ids: list[str], rows: NDArray[np.float64], origin_s: float) -> "Trace":
        """Rows are (position in `ids`, t_s, x_m, y_m), and an exact repeat counts once.

        Their order changes nothing: vehicles come in order of appearance, and then by id.
        """
        vehicles, enters_s = rows[:, 0].astype(np.int64), np.full(len(ids), np.inf)
        np.minimum.at(enters_s, vehicles, rows[:, 1])
        listed = sorted(range(len(ids)), key=lambda vehicle: (enters_s[vehicle], ids[vehicle]))
        vehicles = np.argsort(listed)[vehicles]
        in_time = (rows[1:, 1] >= rows[:-1, 1]).all()
        # The narrowest type, since NumPy sorts 16 bits or fewer by radix.
        narrow = vehicles.astype(np.min_scalar_type(len(ids)))
        order = np.argsort(narrow, kind="stable") if in_time else np.lexsort((rows[:, 1], narrow))
        samples, vehicles = new_table(Sample, len(rows)), vehicles[order]
        for column, name in enumerate(("t_s", "x_m", "y_m"), 1):
            samples[name] = rows[order, column]
        repeats = np.flatnonzero((np.diff(vehicles) == 0) & (np.diff(samples["t_s"]) == 0))
        for row in repeats[samples[repeats] != samples[repeats + 1]][:1]:
            raise InputError(f"vehicle `{ids[listed[vehicles[row]]]}` is in two places at {samples[row].t_s:g} s")
        samples["t_s"] -= origin_s
        trace = cls([ids[vehicle] for vehicle in listed], np.bincount(vehicles), samples, origin_s)
        return trace._keeping(~np.isin(np.arange(len(rows)), repeats)) if len(repeats) else trace

    def between(self, from_s: float, until_s: float, gap_s: float) -> "Trace":
        """A vehicle whose samples lie further apart than `gap_s` also keeps the one to either side."""
        times_s, is_first = self.samples["t_s"], np.zeros(len(self.samples), bool)
        is_needed, is_first[self.first_samples] = (from_s <= times_s) & (times_s <= until_s), True
        if is_needed.all():
            return self
        crosses = ~is_first[1:] & (times_s[:-1] < until_s) & (times_s[1:] > from_s) & (np.diff(times_s) > gap_s)
        return self._keeping(is_needed | np.append(crosses, False) | np.append(False, crosses))

    def _keeping(self, chosen: NDArray[np.bool_]) -> "Trace":
        counts = np.add.reduceat(chosen, self.first_samples, dtype=np.int64)
        ids = [name for name, count in zip(self.ids, counts, strict=True) if count]
        return Trace(ids, counts[counts > 0], self.samples[chosen], self.origin_s)

    @property
    def first_samples(self) -> NDArray[np.int64]:
        return np.cumsum(self.sample_counts) - self.sample_counts

    def lifetimes_s(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        first, times_s = self.first_samples, self.samples["t_s"]
        return times_s[first], times_s[first + self.sample_counts - 1]

    def top_speed_mps(self, axis: str) -> float:
        within_vehicle = np.ones(len(self.samples), bool)
        within_vehicle[self.first_samples] = False
        steps_m, steps_s = (np.diff(self.samples[name])[within_vehicle[1:]] for name in (axis, "t_s"))
        return float(np.max(np.abs(steps_m) / steps_s, initial=0.0))

    def rsu_sites_m(self, count: int, aside_m: float) -> NDArray[np.float64]:
        """Where the traffic is: k-means over the samples, moved aside, in order along the main axis."""
        thinned = self.samples[:: 1 + len(self.samples) * count // _MOST_DISTANCES]
        points = np.column_stack([thinned["x_m"], thinned["y_m"]])
        axis = np.linalg.eigh(np.cov(points.T, bias=True))[1][:, -1]
        axis *= np.sign(axis[np.argmax(np.abs(axis))])
        # Lloyd's iterations from evenly spaced samples: nothing is random, so the sites never vary.
        along = np.argsort(points @ axis, kind="stable")
        sites = points[along[((np.arange(count) + 0.5) / count * len(points)).astype(int)]]
        for _ in range(50):
            nearest = ((sites**2).sum(axis=1) - 2 * points @ sites.T).argmin(axis=1)
            sizes = np.bincount(nearest, minlength=count)[:, None]
            sums = np.column_stack([np.bincount(nearest, points[:, dimension], count) for dimension in (0, 1)])
            sites = np.where(sizes > 0, sums / np.maximum(sizes, 1), sites)
        to_the_right = np.array([axis[1], -axis[0]])
        return np.asarray(sites[np.argsort(sites @ axis, kind="stable")] + aside_m * to_the_right)
