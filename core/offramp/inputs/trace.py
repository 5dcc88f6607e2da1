"""A mobility trace, whatever file it came from."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.tables import Table, new_table
from offramp.model.world import Sample

MAX_SAMPLES = 20_000_000
MAX_TRACE_VEHICLES = 100_000

_MOST_DISTANCES = 4_000_000


@dataclass(frozen=True)
class Trace:
    """Each vehicle's samples are consecutive rows, in order of time."""

    ids: list[str]
    sample_counts: NDArray[np.int64]
    samples: Table[Sample]

    @classmethod
    def from_rows(cls, ids: list[str], rows: NDArray[np.float64]) -> "Trace":
        """Rows are (position in `ids`, t_s, x_m, y_m), in any order. An exact repeat counts once."""
        if not len(rows):
            raise InputError("it holds no vehicle positions")
        rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        same = rows[1:] == rows[:-1]
        same_time = same[:, 0] & same[:, 1]
        for vehicle, time_s, *_ in rows[1:][same_time & ~same.all(axis=1)][:1]:
            raise InputError(f"vehicle `{ids[int(vehicle)]}` is in two places at {time_s:g} s")
        rows = rows[np.append(True, ~same_time)]
        samples = new_table(Sample, len(rows))
        samples["t_s"], samples["x_m"], samples["y_m"] = rows[:, 1:].T
        return cls(ids, np.bincount(rows[:, 0].astype(np.int64)), samples)

    @property
    def first_samples(self) -> NDArray[np.int64]:
        return np.cumsum(self.sample_counts) - self.sample_counts

    def lifetimes_s(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        first, times_s = self.first_samples, self.samples["t_s"]
        return times_s[first], times_s[first + self.sample_counts - 1]

    def starting_at(self, start_s: float | None) -> "Trace":
        """The trace on the scenario's clock, whose 0 is `start_s` or else the first sample."""
        first_s, last_s = self.samples["t_s"].min(), self.samples["t_s"].max()
        if start_s is not None and not first_s <= start_s <= last_s:
            raise InputError(f"it runs from {first_s:g} to {last_s:g} s, so `start_s` cannot be {start_s:g}")
        samples = self.samples[np.arange(len(self.samples))]
        samples["t_s"] -= first_s if start_s is None else start_s
        return Trace(self.ids, self.sample_counts, samples)

    def top_x_speed_mps(self) -> float:
        within_vehicle = np.ones(len(self.samples), bool)
        within_vehicle[self.first_samples] = False
        steps_m, steps_s = (np.diff(self.samples[field])[within_vehicle[1:]] for field in ("x_m", "t_s"))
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
