"""`offramp.compare`: policies side by side on the same episodes, always with honest baselines."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS
from offramp.errors import InputError
from offramp.files import claim_folder, write_csv, write_json
from offramp.policies import HINDSIGHT, Hindsight, Policy, PolicySource, check_script, load_offline_policy
from offramp.run_folder import RunFolder
from offramp.scenario import ScenarioSource, load_scenario
from offramp.simulation import check_episodes_and_seed

BASELINES = ("greedy", "mec", "local")
SHIPPED = ("coop", "dcom")
MAX_EPISODES, MAX_POLICIES = 100_000, 50


def compare(
    scenario: ScenarioSource = None,
    policies: Iterable[PolicySource] = SHIPPED,
    episodes: int = DEFAULT_COMPARED_EPISODES,
    seed: int = 0,
    *,
    overrides: Iterable[str] = (),
    out: str | os.PathLike[str] | None = None,
    replays: int = DEFAULT_REPLAYS,
    on_episode: Callable[[], object] = lambda: None,
) -> dict[str, Any]:
    """Return what `offramp compare --json` prints. The arguments are those of `offramp.simulate`."""
    check_episodes_and_seed(episodes, seed)
    sources = [policies] if isinstance(policies, str) else list(policies)
    if episodes > MAX_EPISODES or len(sources) > MAX_POLICIES:
        raise InputError(f"a comparison has at most {MAX_EPISODES:,} episodes and {MAX_POLICIES} policies")
    setting, chosen = load_scenario(scenario, overrides), load_side_by_side([*sources, *BASELINES], replays)
    for name in chosen:
        check_script(name, setting)
    facts, folder = {"seed": seed, "episodes": episodes}, None if out is None else RunFolder(Path(out))
    if folder:
        claim_folder(folder.path)

    from offramp.comparison.table import Comparison

    comparison = Comparison(setting, chosen, episodes, seed, on_episode)
    summary = (
        facts | comparison.summary() | {"faults_ignored": len(setting.scenario.faults), "inputs": setting.inputs()}
    )
    if folder:
        fingerprints = {name: policy.fingerprint for name, policy in chosen.items()}
        folder.describe(setting, mode="comparison", **facts, policy_fingerprints=fingerprints)
        write_csv(folder.path / "episodes.csv", comparison.rows())
        write_json(folder.summary_file, summary)
    return summary


def load_side_by_side(sources: Iterable[PolicySource], replays: int) -> dict[str, Policy | Hindsight]:
    """By name, each once. `hindsight` may start from any of the others."""
    chosen: dict[str, Policy | Hindsight] = {}
    for source in dict.fromkeys(sources):
        policy = load_offline_policy(source, replays)
        name = policy.name
        while callable(source) and name in (*chosen, *BASELINES, HINDSIGHT, "scripted"):
            name += "'"  # Two functions may well share a name, and neither is a baseline.
        chosen.setdefault(name, policy)
    if isinstance(search := chosen.get(HINDSIGHT), Hindsight):
        own = (one for name, one in chosen.items() if not isinstance(one, Hindsight) and name != "scripted")
        starts = {one.fingerprint: one for one in (*search.starts, *own)}
        chosen[HINDSIGHT] = search._replace(starts=tuple(starts.values()))
    return chosen
