"""A scenario in a few figures, and their ranges over the scenarios that a policy was trained on."""

from collections.abc import Iterable
from statistics import fmean

import numpy as np

from offramp.episodes import Episodes, World
from offramp.episodes.batch import episode_at
from offramp.model.episode import WHOLE_OUTPUT, Episode, released_tasks
from offramp.model.tables import child_rows
from offramp.scenario import ResolvedScenario

Profile = dict[str, float]
Ranges = dict[str, list[float]]

_SAMPLED_SUBTASKS, _MOST_EPISODES = 20_000, 16


def trained_on(scenarios: Iterable[ResolvedScenario]) -> Ranges:
    """The least and the most of each figure."""
    ranges: Ranges = {}
    for profile in map(profile_of, scenarios):
        for name, value in profile.items():
            least, most = ranges.get(name, (value, value))
            ranges[name] = [min(least, value), max(most, value)]
    return ranges


def profile_of(resolved: ResolvedScenario) -> Profile:
    """Means over a few episodes, always the same. A figure is left out where it is a mean of nothing."""
    world, scenario = World(resolved, 0), resolved.scenario
    episodes = world.draw(range(min(_MOST_EPISODES, 1 + _SAMPLED_SUBTASKS // (1 + world.most_subtasks))))
    count, rsus, vehicles = len(episodes.rsus), episodes.rsus, episodes.vehicles
    tasks, subtasks, own_bytes, edge_bytes, cycles, deadlines_s, last_s = np.transpose(
        [_sums(episode_at(episodes, at)) for at in range(count)]
    )
    duration_s = max(resolved.slots * scenario.slot_s, last_s.max())
    rvs, svs = _mean_counts(resolved, episodes)
    in_bytes, serves = own_bytes.sum() + edge_bytes.sum(), vehicles["serves"]
    hz, rsu_hz = vehicles["cpu_hz"] * vehicles["cores"], rsus["cpu_hz"] * rsus["cores"]
    fractions = {
        "rsu_load": (cycles.sum() / duration_s, rsu_hz.sum()),
        "uplink_load": (8 * own_bytes.sum() / duration_s, rsus["bandwidth_hz"].sum()),
        "rvs_per_rsu": (rvs, len(resolved.rsu_ids)),
        "svs_per_rv": (svs, rvs),
        "rv_cpu_hz": (hz[~serves].sum(), (~serves).sum()),
        "sv_cpu_hz": (hz[serves].sum(), serves.sum()),
        "rsu_cpu_hz": (rsu_hz.sum(), rsu_hz.size),
        "bandwidth_hz": (rsus["bandwidth_hz"].sum(), rsu_hz.size),
        "subtasks": (subtasks.sum(), tasks.sum()),
        "input_bytes": (in_bytes, subtasks.sum()),
        "cycles_per_byte": (cycles.sum(), in_bytes),
        "edge_share": (edge_bytes.sum(), in_bytes),
        "deadline_s": (deadlines_s.sum(), tasks.sum()),
    }
    profile = {name: float(above / below) for name, (above, below) in fractions.items() if below}
    if keys := [stream.keys for stream in resolved.streams]:
        jitters = (one.release_jitter_s / scenario.slot_s if one.arrivals == "slotted" else 1.0 for one in keys)
        profile["release_spread"] = fmean(min(1.0, jitter) for jitter in jitters)
    return profile | {"delay_weight": scenario.delay_weight, "miss_penalty": scenario.miss_penalty}


def _mean_counts(resolved: ResolvedScenario, episodes: Episodes) -> tuple[float, float]:
    """The RVs and the SVs that are on the road at a time."""
    duration_s, serves = resolved.slots * resolved.scenario.slot_s, episodes.vehicles["serves"]
    enters_s, leaves_s = np.clip(resolved.lifetimes_s(), 0, duration_s)
    present = (leaves_s - enters_s) / duration_s
    return (~serves @ present).mean(), (serves @ present).mean()


def _sums(episode: Episode) -> list[float]:
    """Its tasks, subtasks, own and edges' bytes, cycles and deadlines, and its last release."""
    tasks, subtasks, edge_bytes = released_tasks(episode), episode.subtasks, 0.0
    sizes = tasks["subtask_count"]
    firsts, rows = np.repeat(tasks["first_subtask"], sizes), child_rows(tasks["first_subtask"], sizes)
    if (counts := subtasks["flow_count"][rows]).any():
        flows = episode.flows[child_rows(subtasks["first_flow"][rows], counts)]
        outputs = subtasks["output_bytes"][np.repeat(firsts, counts) + flows["source"]]
        edge_bytes = np.where(flows["bytes"] == WHOLE_OUTPUT, outputs, flows["bytes"]).sum()
    amounts = subtasks["input_bytes"][rows].sum(), edge_bytes, tasks["cycles"].sum(), tasks["deadline_s"].sum()
    return [len(tasks), len(rows), *amounts, tasks["release_s"].max(initial=0.0)]
