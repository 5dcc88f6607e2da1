"""What a scenario's drawn members come to on average: their coverage, and their background load."""

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.fleet import Fleet, constants_of
from offramp.episodes.node_tables import Backgrounds, Nodes
from offramp.model.episode import Sample
from offramp.model.mobility import motion_at
from offramp.model.randomness import fold
from offramp.model.tables import new_table
from offramp.scenario import ResolvedScenario
from offramp.scenario.background import has_background
from offramp.scenario.schema import SERVERS
from offramp.scenario.values import mean_of

_MOMENTS = 4_000
_SAMPLED_MEMBERS = 20_000


def _episode_keys(resolved: ResolvedScenario) -> NDArray[np.uint64]:
    """Return the keys of enough episodes for a mean over their members. They are always the same."""
    episodes = 1 + _SAMPLED_MEMBERS // (len(resolved.rsu_ids) + len(resolved.vehicle_ids))
    keys: NDArray[np.uint64] = fold(np.zeros(1, np.uint64), np.arange(episodes))
    return keys


def covered_share(resolved: ResolvedScenario) -> float | None:
    """Return the share of the RVs' time on the road in which an RSU covers them. It is None if no RSU has a range."""
    if all(rsu.range_m is None for rsu in resolved.scenario.members("rsus")):
        return None
    rsus, vehicles = Fleet(resolved).draw(_episode_keys(resolved)[:, None])
    constants = constants_of(resolved.scenario)
    samples = resolved.trace.samples if resolved.trace else new_table(Sample, 0)
    enters_s, leaves_s = np.clip(resolved.lifetimes_s(), 0, resolved.duration_s)
    episodes, rvs = np.nonzero(~vehicles["serves"])
    stays_s = (leaves_s - enters_s)[rvs]
    if not stays_s.any():
        return None

    rng = np.random.default_rng(0)
    covered = []
    for pick in rng.choice(len(rvs), _MOMENTS, p=stays_s / stays_s.sum()):
        time_s = enters_s[rvs[pick]] + stays_s[pick] * rng.random()
        motion = motion_at(constants, vehicles[episodes[pick]][rvs[pick]], samples, time_s)
        if motion.on_road:
            own = rsus[episodes[pick]]
            covered.append((np.hypot(own["x_m"] - motion.x_m, own["y_m"] - motion.y_m) <= own["range_m"]).any())
    return float(np.mean(covered)) if covered else None


def background_loads(resolved: ResolvedScenario) -> dict[str, float]:
    """Return, for each kind of server that has background jobs, the share of its cycles that those ask for."""
    scenario = resolved.scenario
    if not has_background(scenario):
        return {}
    keys = _episode_keys(resolved)
    rsus, vehicles = Fleet(resolved).draw(keys[:, None])
    nodes = Nodes(keys, rsus, vehicles)
    rates_hz = Backgrounds(resolved).draw(nodes)["rate_hz"]
    cloud_hz = np.full(len(keys), scenario.cloud.cpu_hz * scenario.cloud.cores if scenario.cloud else 0.0)
    cpus_hz = np.column_stack([vehicles["cpu_hz"] * vehicles["cores"], rsus["cpu_hz"] * rsus["cores"], cloud_hz])

    loads = {}
    for kind in SERVERS:
        chosen = nodes.of_kind[kind]
        if rates_hz[chosen].any():
            cycles = [mean_of(one.background.cycles) if one.background else 0.0 for one in scenario.members(kind)]
            asked_hz = rates_hz[chosen] * np.resize(cycles, chosen.sum())
            loads[kind] = float(asked_hz.sum() / cpus_hz[chosen].sum())
    return loads
