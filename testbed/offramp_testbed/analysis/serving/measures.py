"""Finds in vehicles' records what a simulation needs: their arrivals, their computers' speeds and their links."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.serving.recorded import RecordedVehicle, Recording
from offramp.serving.records import ANSWERED, FULL, INVALID, LOCAL, RequestRecord, StageRecord

MIN_ANSWERS = 30
MIN_RUNS = 10
"""At a place, for its times to count."""
MAX_RECORDS = 50_000

_FASTEST_BPS = 100e9
_SHORTEST_S = 1e-6
_MOST_OF_ANYTHING = 1e12  # A record with more is damaged.
_LEAST_PAUSE_S = 5.0
_PAUSE_IN_GAPS = 20
_MOST_PERIODIC_SPREAD = 0.5  # The gaps' interquartile range over their mean, which is 1.1 for Poisson arrivals.
_UNSTEADY_RATIO = 2.0
_UNSTEADY_SHARE = 0.1

StageKey = tuple[str, str]
"""A model and one of its stages."""
Place = str | int
"""A server's id, or a vehicle's number."""


class Drive(NamedTuple):
    """One vehicle's newest records, by arrival. The `answers` are those that the policy's placement alone gave."""

    vehicle: RecordedVehicle
    requests: list[RequestRecord]
    answers: list[RequestRecord]

    def stages(self) -> Iterator[tuple[RequestRecord, StageRecord]]:
        return ((answer, stage) for answer in self.answers for stage in answer.stages)


def read_drive(folder: Path) -> Drive:
    """Return a folder's drive. Raise InputError if it has too few answers."""
    recording = Recording(folder)
    newest = deque((record for record in recording if record.outcome != INVALID), MAX_RECORDS)
    requests = sorted(newest, key=lambda record: record.arrival_unix_s)
    answers = [record for record in requests if _is_plain_answer(record)]
    if not recording.vehicle or len(answers) < MIN_ANSWERS:
        raise InputError(
            f"{folder} has too few records: {len(answers)} of its {len(requests):,} requests were answered by the full "
            f"model with no rescue, and it takes {MIN_ANSWERS}. Serve for longer, or with --no-rescue"
        )
    return Drive(recording.vehicle, requests, answers)


def _is_plain_answer(record: RequestRecord) -> bool:
    if record.outcome != ANSWERED or record.answered_by != FULL or record.rescued or not record.stages:
        return False
    amounts = [record.delay_s, record.input_bytes, record.output_bytes]
    for stage in record.stages:
        amounts += [stage.took_s, stage.waited_s, stage.run_s, stage.local_run_s or 0.0, stage.cores]
        amounts += [stage.input_bytes, stage.output_bytes, stage.sent_bytes, stage.received_bytes]
    return max(map(abs, amounts)) < _MOST_OF_ANYTHING


class Arrivals(NamedTuple):
    rate_hz: float
    is_periodic: bool


def arrivals_of(times_s: Sequence[float]) -> Arrivals:
    """Return the arrivals at those times, which are in order. Long pauses, as for a restart, do not count."""
    gaps_s = np.diff(times_s)
    if not gaps_s.any():
        return Arrivals(0.0, is_periodic=False)
    # Not the median, which in bursts is that of the gaps within them.
    gaps_s = gaps_s[gaps_s <= max(_LEAST_PAUSE_S, _PAUSE_IN_GAPS * np.quantile(gaps_s, 0.9))]
    mean_s = max(float(gaps_s.mean()), _SHORTEST_S)
    low_s, middle_s, high_s = np.quantile(gaps_s, (0.25, 0.5, 0.75))
    is_periodic = max(high_s - low_s, abs(middle_s - mean_s)) < _MOST_PERIODIC_SPREAD * mean_s
    return Arrivals(1 / mean_s, bool(is_periodic))


class Computers:
    """The usual time of each stage at each place.

    A stage's `work_s` is its usual time on the vehicles. A place's speed is how many seconds of that it does in one.
    """

    def __init__(self, drives: Sequence[Drive]) -> None:
        runs_s = defaultdict[tuple[Place, StageKey], list[float]](list)
        told_s = defaultdict[tuple[Place, StageKey], list[float]](list)
        self.cores: dict[Place, int] = {number: drive.vehicle.cores for number, drive in enumerate(drives)}
        for number, drive in enumerate(drives):
            for answer, stage in drive.stages():
                key = answer.model, stage.stage
                runs_s[_place_of(stage, number), key].append(stage.run_s)
                if stage.local_run_s:
                    told_s[number, key].append(stage.local_run_s)
                if stage.place != LOCAL:
                    self.cores[stage.place] = stage.cores
        self._usual_s = {at: max(median(own), _SHORTEST_S) for at, own in runs_s.items()}
        self._runs = Counter({at: len(own) for at, own in runs_s.items()})
        # What a vehicle seldom ran, it has still timed now and then.
        self._local_s = {at: usual_s for at, usual_s in self._usual_s.items() if isinstance(at[0], int)}
        self._local_s |= {at: max(median(own), _SHORTEST_S) for at, own in told_s.items() if self._runs[at] < MIN_RUNS}
        on_vehicles_s = defaultdict[StageKey, list[float]](list)
        for (_, key), usual_s in self._local_s.items():
            on_vehicles_s[key].append(usual_s)
        self.work_s = {key: median(own) for key, own in on_vehicles_s.items()}
        self.remote_only = {key[0] for _, key in runs_s if key not in self.work_s}
        self.server_speeds = self._server_speeds()

    def _server_speeds(self) -> dict[str, float]:
        """Return the speed of each server that ran enough, and find the work of the stages that no vehicle holds."""
        by_server = defaultdict[str, dict[StageKey, int]](dict)
        for (place, key), count in self._runs.items():
            if isinstance(place, str):
                by_server[place][key] = count
        speeds = {}
        for server, runs in sorted(by_server.items(), key=lambda item: -sum(item[1].values())):
            work_s = sum(count * self.work_s[key] for key, count in runs.items() if key in self.work_s)
            took_s = sum(count * self._usual_s[server, key] for key, count in runs.items() if key in self.work_s)
            speed = work_s / took_s if took_s else 1.0
            self.work_s = {key: speed * self._usual_s[server, key] for key in runs} | self.work_s
            if sum(runs.values()) >= MIN_RUNS:
                speeds[server] = speed
        return speeds

    def vehicle_speed(self, number: int, drive: Drive) -> float | None:
        """Return a vehicle's speed, net of what it spends on a request beside its stages. None if it holds no model."""
        timed = [
            (self.work_s[answer.model, stage.stage], self._local_s[number, (answer.model, stage.stage)])
            for answer, stage in drive.stages()
            if (number, (answer.model, stage.stage)) in self._local_s
        ]
        if not timed:
            return None
        work_s, took_s = map(sum, zip(*timed, strict=True))
        share_held = len(timed) / sum(len(answer.stages) for answer in drive.answers)
        return float(work_s / (took_s + share_held * len(drive.answers) * _local_overhead_s(drive)))

    def work_of(self, answer: RequestRecord, stage: StageRecord, number: int) -> float:
        """Return the stage's work, by how much slower or quicker than usual it ran in that vehicle's request."""
        key = answer.model, stage.stage
        return self.work_s[key] * stage.run_s / self._usual_s[_place_of(stage, number), key]


def _place_of(stage: StageRecord, number: int) -> Place:
    return number if stage.place == LOCAL else stage.place


def is_offloaded(answer: RequestRecord) -> bool:
    return any(stage.place != LOCAL for stage in answer.stages)


def _local_overhead_s(drive: Drive) -> float:
    beyond_s = [
        answer.delay_s - sum(stage.waited_s + stage.run_s for stage in answer.stages)
        for answer in drive.answers
        if not is_offloaded(answer)
    ]
    if len(beyond_s) < MIN_RUNS:
        beyond_s = [answer.delay_s - sum(stage.took_s for stage in answer.stages) for answer in drive.answers]
    return max(median(beyond_s), 0.0)


class Link(NamedTuple):
    """A vehicle's link to a server. `measured` has the time and the rate of each measurement of its uplink."""

    uplink_bps: float
    downlink_bps: float
    round_trip_s: float
    is_steady: bool
    measured: list[tuple[float, float]]


def links_of(drive: Drive) -> dict[str, Link]:
    """Return the link to each server that ran enough of the vehicle's stages."""
    by_server = defaultdict[str, list[tuple[RequestRecord, StageRecord]]](list)
    for answer, stage in drive.stages():
        if stage.place != LOCAL:
            by_server[stage.place].append((answer, stage))
    return {server: _link_of(stages) for server, stages in by_server.items() if len(stages) >= MIN_RUNS}


def _measured(values: Iterator[float | None]) -> list[float]:
    return [value for value in values if value and value > 0]


def _link_of(offloaded: Sequence[tuple[RequestRecord, StageRecord]]) -> Link:
    stages = [stage for _, stage in offloaded]
    round_trip_s = median(_measured(stage.round_trip_s for stage in stages) or [0.0])
    moving_s = np.array([stage.took_s - stage.waited_s - stage.run_s - round_trip_s for stage in stages])
    sent_bits = 8.0 * np.array([stage.sent_bytes for stage in stages])
    received_bits = 8.0 * np.array([stage.received_bytes for stage in stages])
    uplinks_bps = _measured(stage.uplink_bps for stage in stages)
    downlinks_bps = _measured(stage.downlink_bps for stage in stages)
    uplink_bps = _rate_bps(uplinks_bps, sent_bits, moving_s)
    downlink_bps = _rate_bps(downlinks_bps or [uplink_bps], received_bits, moving_s - sent_bits / uplink_bps)
    is_unsteady = _is_unsteady(uplinks_bps, [stage for stage in stages if stage.sent_bytes > 0])
    measured = [(answer.arrival_unix_s, stage.uplink_bps or 0.0) for answer, stage in offloaded]
    measured = [(time_s, min(rate_bps, _FASTEST_BPS)) for time_s, rate_bps in measured if rate_bps > 0]
    return Link(uplink_bps, downlink_bps, round_trip_s, not is_unsteady, measured)


def _rate_bps(measured_bps: Sequence[float], bits: NDArray[np.float64], within_s: NDArray[np.float64]) -> float:
    """Return the median of the measured rates, or the rate that it took to move those bits in those times."""
    needed_bps = (bits / np.maximum(within_s, _SHORTEST_S))[bits > 0].tolist()
    return min(max(median(measured_bps or [1.0]), median(needed_bps or [1.0]), 1.0), _FASTEST_BPS)


def _is_unsteady(rates_bps: Sequence[float], uploads: Sequence[StageRecord]) -> bool:
    """Return whether the rate changed widely, and by enough to matter to a stage's time."""
    if not rates_bps or not uploads:
        return False
    slow_bps, quick_bps = np.quantile(rates_bps, (0.1, 0.9))
    bits = 8 * median(stage.sent_bytes for stage in uploads)
    matters = bits / slow_bps - bits / quick_bps > _UNSTEADY_SHARE * median(stage.took_s for stage in uploads)
    return bool(matters and quick_bps > _UNSTEADY_RATIO * slow_bps)


def overheads_of(drive: Drive, links: Mapping[str, Link]) -> Iterator[tuple[RequestRecord, float]]:
    """Yield each offloaded answer, with what it took beyond queues, computing, transfers and round trips."""
    radio_free_s = -math.inf
    for answer in filter(is_offloaded, drive.answers):
        used = [links.get(stage.place) for stage in answer.stages if stage.place != LOCAL]
        if not all(used) or not used[0]:
            continue
        explained_s = 0.0
        for stage in answer.stages:
            link = links.get(stage.place, used[0])
            uplink_bps = link.uplink_bps
            if not link.is_steady and stage.uplink_bps:
                uplink_bps = stage.uplink_bps
            upload_s = 8 * stage.sent_bytes / uplink_bps
            if upload_s:  # It waits for earlier uploads, as it will in the simulator.
                radio_free_s = max(radio_free_s, answer.arrival_unix_s + explained_s) + upload_s
                explained_s = radio_free_s - answer.arrival_unix_s
            explained_s += stage.waited_s + stage.run_s + 8 * stage.received_bytes / link.downlink_bps
            explained_s += 0.0 if stage.place == LOCAL else link.round_trip_s
        radio_free_s = min(radio_free_s, answer.arrival_unix_s + answer.delay_s)
        yield answer, answer.delay_s - explained_s
