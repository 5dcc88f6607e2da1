"""Episodes that each drive another part of a trace, or other vehicles of it.

Such a scenario has the vehicles rv-0, rv-1, … and sv-0, sv-1, …, as one on a drawn road has. Each episode draws its
start, and then gives each of them the track of one of the trace's vehicles. One that gets none stays off the road.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.inputs.opening import check_limit
from offramp.inputs.trace import Trace
from offramp.model import randomness
from offramp.model.episode import NOBODY
from offramp.scenario.identities import identities
from offramp.scenario.schema import MAX_VEHICLES, Mobility, Scenario

Tracks = NDArray[np.int64]
"""Positions among a trace's vehicles."""


def given_count(vehicles: Any) -> int | None:
    """Return the `count` of a section of vehicles, if it was written."""
    return vehicles.count if "count" in vehicles.model_fields_set else None


def is_sampled(scenario: Scenario) -> bool:
    counts = given_count(scenario.request_vehicles), given_count(scenario.service_vehicles)
    return bool(scenario.mobility and scenario.mobility.starts_vary) or counts != (None, None)


class Sampling:
    """An episode has at most `rv_count` RVs and `sv_count` SVs.

    `evaluation_starts_s` and `training_starts_s` are the ranges of its start, on the clock of the trace's samples.
    """

    def __init__(self, scenario: Scenario, mobility: Mobility, trace: Trace, duration_s: float) -> None:
        self._trace = trace
        self._duration_s = duration_s
        self._service_share = mobility.service_share
        self._rvs_asked = given_count(scenario.request_vehicles)
        self._svs_asked = given_count(scenario.service_vehicles)
        self._identities = identities(trace.ids)
        self._serves = None if mobility.service_ids is None else np.isin(trace.ids, mobility.service_ids)
        self._owners, self._enters_s, self._leaves_s = trace.stays_s(duration_s)

        self._last_start_s = 0.0
        if mobility.starts_vary:
            self._last_start_s = max(min(trace.last_start_s, float(self._leaves_s.max()) - duration_s), 0.0)
        self.training_starts_s = self.evaluation_starts_s = (0.0, self._last_start_s)
        if mobility.evaluation_share:
            self._keep_apart(mobility.evaluation_share)
        self.rv_count, self.sv_count = self._most_of_each_role()
        check_limit(self.rv_count, MAX_VEHICLES, "RVs in an episode; set `request_vehicles.count`")
        check_limit(self.sv_count, MAX_VEHICLES, "SVs in an episode; set `service_vehicles.count`")

    def _keep_apart(self, evaluation_share: float) -> None:
        """Give evaluation that share of the time, at its end. No episode reaches into the other part."""
        whole_s = self._last_start_s + self._duration_s
        border_s = (1 - evaluation_share) * whole_s
        shorter_s = min(border_s, whole_s - border_s)
        if shorter_s < self._duration_s:
            raise InputError(
                f"`mobility.evaluation_share` cuts the trace's {whole_s:,g} s so that one part has {shorter_s:,g} s, "
                f"and an episode lasts {self._duration_s:,g} s; use a longer trace, or fewer `slots`"
            )
        self.training_starts_s = (0.0, border_s - self._duration_s)
        self.evaluation_starts_s = (border_s, self._last_start_s)

    def _most_of_each_role(self) -> tuple[int, int]:
        """Return the most RVs and SVs of an episode. Raise InputError if one can have too few vehicles."""
        rvs = self._rvs_asked
        svs = self._svs_asked
        if self._serves is not None:
            most_rvs = self._most_on_road(~self._serves, rvs or 0, "that are not of `mobility.service_ids`")
            most_svs = self._most_on_road(self._serves, svs or 0, "of `mobility.service_ids`")
            return rvs or max(most_rvs, 1), most_svs if svs is None else svs
        most = self._most_on_road(np.ones(len(self._identities), bool), (rvs or 0) + (svs or 0), "")
        if svs is None:
            svs = self._svs_by_share(most)
        return rvs or max(most - svs, 1), svs

    def _svs_by_share(self, on_road: int) -> int:
        """Return `mobility.service_share` of so many vehicles, or fewer if the RVs' `count` needs them."""
        return min(round(self._service_share * on_road), on_road - (self._rvs_asked or 0))

    def _most_on_road(self, chosen: NDArray[np.bool_], needed: int, which: str) -> int:
        """Return the most of the chosen vehicles that an episode can have. Each must have the `needed` number."""
        # A stay is in each episode that starts between these times.
        firsts_s = np.sort(self._enters_s[chosen[self._owners]] - self._duration_s)
        lasts_s = np.sort(self._leaves_s[chosen[self._owners]])
        # The count changes only at those times, so they and one time between each two stand for all starts.
        starts_s = np.concatenate([firsts_s, lasts_s, [0.0, self._last_start_s]])
        starts_s = np.unique(starts_s.clip(0.0, self._last_start_s))
        starts_s = np.append(starts_s, (starts_s[:-1] + starts_s[1:]) / 2)
        counts = np.searchsorted(firsts_s, starts_s, "left") - np.searchsorted(lasts_s, starts_s, "right")
        if counts.min() < needed:
            start_s = self._trace.origin_s + starts_s[counts.argmin()]
            vehicles = f"vehicles {which}".strip()
            raise InputError(
                f"the vehicles' `count` asks for {needed:,}, and the episode that starts at {start_s:.15g} s has only "
                f"{counts.min():,} {vehicles}; lower it, or keep `mobility.start_s` to a busier time"
            )
        return int(counts.max())

    @property
    def facts(self) -> dict[str, Any]:
        """The ranges of starts on the file's clock, and the most vehicles of each role."""
        origin_s = self._trace.origin_s
        return {
            "training_start_s": [origin_s + time_s for time_s in self.training_starts_s],
            "evaluation_start_s": [origin_s + time_s for time_s in self.evaluation_starts_s],
            "request_vehicles": self.rv_count,
            "service_vehicles": self.sv_count,
        }

    def draw(self, episode_key: NDArray[np.uint64], stream: int) -> tuple[float, Tracks]:
        """Return an episode's start, and the track of each RV and then of each SV, or NOBODY."""
        starts_s = self.evaluation_starts_s if stream == randomness.EVALUATION else self.training_starts_s
        start_s = float(randomness.between(episode_key, randomness.TRACE_START, starts_s)[0])
        end_s = start_s + self._duration_s
        stays = np.flatnonzero((self._enters_s - self._duration_s < start_s) & (self._leaves_s > start_s))
        keys = randomness.fold(episode_key, self._identities[self._owners[stays]])
        stays = stays[np.argsort(randomness.uniform(keys, randomness.TRACK_ORDER))]
        is_throughout = (self._enters_s[stays] <= start_s) & (self._leaves_s[stays] >= end_s)
        rvs, svs = self._roles(self._owners[stays], is_throughout)

        tracks = np.full(self.rv_count + self.sv_count, NOBODY)
        tracks[: len(rvs)] = rvs
        tracks[self.rv_count : self.rv_count + len(svs)] = svs
        return start_s, tracks

    def _roles(self, shuffled: Tracks, is_throughout: NDArray[np.bool_]) -> tuple[Tracks, Tracks]:
        """Return the RVs and the SVs. A `count` first takes those that stay throughout, so that it is the density."""
        rvs_asked = self._rvs_asked
        svs_asked = self._svs_asked
        preferred = shuffled[np.argsort(~is_throughout, kind="stable")]
        if self._serves is not None:
            serves = self._serves[preferred]
            return preferred[~serves][:rvs_asked], preferred[serves][:svs_asked]
        svs, rvs, _ = np.split(preferred, np.cumsum([svs_asked or 0, rvs_asked or 0]))
        rest = shuffled[~np.isin(shuffled, np.append(rvs, svs))]
        if svs_asked is None:
            rest, svs = np.split(rest, [len(rest) - self._svs_by_share(len(shuffled))])
        return rest if rvs_asked is None else rvs, svs
