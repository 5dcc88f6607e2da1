"""A mobility trace, whatever file it came from."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.inputs.geography import main_axis
from offramp.model.episode import Sample
from offramp.model.tables import Table, first_rows, new_table

_MOST_DISTANCES = 4_000_000


@dataclass(frozen=True)
class Trace:
    """Vehicles' positions over time. Each one's samples are consecutive rows, in order of time.

    Time 0 is `origin_s` on the file's clock, and x = y = 0 is the longitude and latitude `origin_degrees`, if known.
    Episodes start from then until `last_start_s`.
    `survey_m`, if it was asked for, has x and y of positions from all over the file, whichever part the samples are.
    """

    ids: list[str]
    sample_counts: NDArray[np.int64]
    samples: Table[Sample]
    origin_s: float = 0.0
    origin_degrees: tuple[float, float] | None = None
    facts: dict[str, Any] = field(default_factory=dict)
    survey_m: NDArray[np.float64] | None = None
    last_start_s: float = 0.0

    @classmethod
    def from_rows(cls, ids: list[str], rows: NDArray[np.float64]) -> "Trace":
        """Return the trace of rows of (position in `ids`, t_s, x, y), in any order.

        Its vehicles come in order of appearance, and then by id.
        """
        # The narrowest type, since NumPy sorts 16 bits or fewer by radix.
        vehicles = rows[:, 0].astype(np.min_scalar_type(len(ids)))
        enters_s = np.full(len(ids), np.inf)
        np.minimum.at(enters_s, vehicles, rows[:, 1])
        listed = sorted(range(len(ids)), key=lambda vehicle: (enters_s[vehicle], ids[vehicle]))
        vehicles = np.argsort(listed).astype(vehicles.dtype)[vehicles]
        in_time = (rows[1:, 1] >= rows[:-1, 1]).all()
        order = np.argsort(vehicles, kind="stable") if in_time else np.lexsort((rows[:, 1], vehicles))
        samples = new_table(Sample, len(rows))
        for column, name in enumerate(("t_s", "x_m", "y_m"), 1):
            samples[name] = rows[order, column]
        return cls([ids[vehicle] for vehicle in listed], np.bincount(vehicles), samples)

    def between(self, from_s: float, until_s: float, gap_s: float) -> "Trace":
        """Return the part between those times.

        A vehicle whose samples lie further apart than `gap_s` also keeps the one to either side.
        """
        times_s = self.samples["t_s"]
        is_needed = (from_s <= times_s) & (times_s <= until_s)
        if is_needed.all():
            return self
        crosses = self.driven_steps & (times_s[:-1] < until_s) & (times_s[1:] > from_s) & (np.diff(times_s) > gap_s)
        return self.keeping(is_needed | np.append(crosses, False) | np.append(False, crosses))

    def keeping(self, chosen: NDArray[np.bool_]) -> "Trace":
        """Return the trace of only the chosen samples. A vehicle with none is left out."""
        counts = np.add.reduceat(chosen, self.first_samples, dtype=np.int64)
        ids = [name for name, count in zip(self.ids, counts, strict=True) if count]
        return replace(self, ids=ids, sample_counts=counts[counts > 0], samples=self.samples[chosen])

    @property
    def own_steps(self) -> NDArray[np.bool_]:
        """For each sample but the last, whether the next is of the same vehicle."""
        is_own = np.ones(len(self.samples), bool)
        is_own[self.first_samples] = False
        return is_own[1:]

    @property
    def driven_steps(self) -> NDArray[np.bool_]:
        """For each sample but the last, whether its vehicle stays on the road up to the next."""
        return np.asarray(self.own_steps & ~self.samples["leaves"][:-1])

    @property
    def first_samples(self) -> NDArray[np.int64]:
        return first_rows(self.sample_counts)

    def lifetimes_s(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        first = self.first_samples
        times_s = self.samples["t_s"]
        return times_s[first], times_s[first + self.sample_counts - 1]

    def stays_s(self, least_gap_s: float) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        """Return the vehicle, the first time and the last time of each stay on the road. A shorter gap ends none."""
        times_s = self.samples["t_s"]
        goes_on = self.driven_steps | (self.own_steps & (np.diff(times_s) < least_gap_s))
        firsts = np.flatnonzero(np.append(True, ~goes_on))
        lasts = np.flatnonzero(np.append(~goes_on, True))
        return np.searchsorted(self.first_samples, firsts, "right") - 1, times_s[firsts], times_s[lasts]

    def top_x_speed_mps(self, period_s: float) -> float:
        """Return a bound on how fast any vehicle's x changes over such a period, also where it returns elsewhere."""
        own = self.own_steps
        driven = self.driven_steps
        steps_m = np.abs(np.diff(self.samples["x_m"]))
        steps_s = np.diff(self.samples["t_s"])
        top_mps = np.max(steps_m[own] / steps_s[own], initial=0.0)
        return float(top_mps + np.max(steps_m[own & ~driven], initial=0.0) / period_s)

    def points_m(self, most: int) -> NDArray[np.float64]:
        """Return x and y of evenly spread samples, `most` at most."""
        thinned = self.samples[:: max(math.ceil(len(self.samples) / most), 1)]
        return np.column_stack([thinned["x_m"], thinned["y_m"]])

    def traffic_m(self) -> NDArray[np.float64]:
        """Return the positions that RSUs are placed by."""
        return self.points_m(len(self.samples)) if self.survey_m is None else self.survey_m

    def rsu_sites_m(self, count: int, aside_m: float) -> NDArray[np.float64]:
        """Return sites where the traffic is, in order along the main axis. They are its k-means, moved aside."""
        points = self.traffic_m()
        points = np.ascontiguousarray(points[:: 1 + len(points) * count // _MOST_DISTANCES])
        axis = main_axis(points)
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
