"""A scenario in a few figures, and their ranges over the scenarios that a policy was trained on."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from offramp.episodes.batch import Episodes, episode_at
from offramp.episodes.estimates import background_loads
from offramp.episodes.world import World
from offramp.model.episode import WHOLE_OUTPUT, Episode, released_tasks
from offramp.model.tables import child_rows
from offramp.scenario import ResolvedScenario
from offramp.scenario.streams import Stream

Profile = dict[str, float]
Ranges = dict[str, list[float]]

_SAMPLED_SUBTASKS = 20_000
_MOST_EPISODES = 16


def trained_on(scenarios: Iterable[ResolvedScenario]) -> Ranges:
    """Return the least and the most of each figure, over these scenarios."""
    ranges: Ranges = {}
    for profile in map(profile_of, scenarios):
        for name, value in profile.items():
            least, most = ranges.get(name, (value, value))
            ranges[name] = [min(least, value), max(most, value)]
    return ranges


def profile_of(resolved: ResolvedScenario) -> Profile:
    """Return means over a few episodes, always the same ones. A figure is left out where it is a mean of nothing."""
    scenario = resolved.scenario
    world = World(resolved, 0)
    count = min(_MOST_EPISODES, 1 + _SAMPLED_SUBTASKS // (1 + world.most_subtasks))
    episodes = world.draw(range(count))
    by_episode = [_totals_of(episode_at(episodes, at)) for at in range(count)]
    totals = _Totals(*(column.sum() for column in np.transpose(by_episode)))
    duration_s = max(resolved.slots * scenario.slot_s, *(one.last_release_s for one in by_episode))
    input_bytes = totals.own_bytes + totals.edge_bytes

    rvs, svs = _mean_counts(resolved, episodes)
    serves = episodes.vehicles["serves"]
    vehicle_hz = episodes.vehicles["cpu_hz"] * episodes.vehicles["cores"]
    rsu_hz = episodes.rsus["cpu_hz"] * episodes.rsus["cores"]
    bandwidth_hz = episodes.rsus["bandwidth_hz"].sum()

    fractions = {
        "rsu_load": (totals.cycles / duration_s, rsu_hz.sum()),
        "uplink_load": (8 * totals.own_bytes / duration_s, bandwidth_hz),
        "rvs_per_rsu": (rvs, len(resolved.rsu_ids)),
        "svs_per_rv": (svs, rvs),
        "rv_cpu_hz": (vehicle_hz[~serves].sum(), (~serves).sum()),
        "sv_cpu_hz": (vehicle_hz[serves].sum(), serves.sum()),
        "rsu_cpu_hz": (rsu_hz.sum(), rsu_hz.size),
        "bandwidth_hz": (bandwidth_hz, rsu_hz.size),
        "subtasks": (totals.subtasks, totals.tasks),
        "input_bytes": (input_bytes, totals.subtasks),
        "cycles_per_byte": (totals.cycles, input_bytes),
        "edge_share": (totals.edge_bytes, input_bytes),
        "deadline_s": (totals.deadlines_s, totals.tasks),
    }
    profile = {name: float(above / below) for name, (above, below) in fractions.items() if below}
    profile["rsu_load"] += background_loads(resolved).get("rsus", 0.0)
    if resolved.streams:
        profile["release_spread"] = fmean(_release_spread(stream, scenario.slot_s) for stream in resolved.streams)
    profile["delay_weight"] = scenario.delay_weight
    profile["miss_penalty"] = scenario.miss_penalty
    return profile


def _release_spread(stream: Stream, slot_s: float) -> float:
    """Return the share of a slot over which the stream's tasks are released."""
    if stream.keys.arrivals != "slotted":
        return 1.0
    return min(1.0, stream.keys.release_jitter_s / slot_s)


def _mean_counts(resolved: ResolvedScenario, episodes: Episodes) -> tuple[float, float]:
    """Return how many RVs and how many SVs are on the road at a time."""
    duration_s = resolved.slots * resolved.scenario.slot_s
    serves = episodes.vehicles["serves"]
    enters_s, leaves_s = np.clip(resolved.lifetimes_s(), 0, duration_s)
    present = (leaves_s - enters_s) / duration_s
    return (~serves @ present).mean(), (serves @ present).mean()


class _Totals(NamedTuple):
    """Sums over an episode's tasks, and the time of its last release."""

    tasks: float
    subtasks: float
    own_bytes: float
    edge_bytes: float
    cycles: float
    deadlines_s: float
    last_release_s: float


def _totals_of(episode: Episode) -> _Totals:
    tasks = released_tasks(episode)
    subtasks = episode.subtasks
    rows = child_rows(tasks["first_subtask"], tasks["subtask_count"])

    edge_bytes = 0.0
    flow_counts = subtasks["flow_count"][rows]
    if flow_counts.any():
        flows = episode.flows[child_rows(subtasks["first_flow"][rows], flow_counts)]
        first_of_task = np.repeat(tasks["first_subtask"], tasks["subtask_count"])
        source_outputs = subtasks["output_bytes"][np.repeat(first_of_task, flow_counts) + flows["source"]]
        edge_bytes = np.where(flows["bytes"] == WHOLE_OUTPUT, source_outputs, flows["bytes"]).sum()

    return _Totals(
        tasks=len(tasks),
        subtasks=len(rows),
        own_bytes=subtasks["input_bytes"][rows].sum(),
        edge_bytes=edge_bytes,
        cycles=tasks["cycles"].sum(),
        deadlines_s=tasks["deadline_s"].sum(),
        last_release_s=tasks["release_s"].max(initial=0.0),
    )
