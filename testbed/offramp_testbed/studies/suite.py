"""`offramp.suite`: policies beside `greedy` in each of the shipped scenarios."""

import functools
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from offramp.defaults import DEFAULT_REPLAYS, DEFAULT_SUITE_EPISODES, MODEL
from offramp.errors import InputError
from offramp.files import claim_folder, write_csv, write_json
from offramp.policies import check_scripts
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp.scenario.shipped import SUITE_VERSION, suite_files
from offramp_testbed.analysis.comparison import Comparison
from offramp_testbed.analysis.verdicts import REFERENCE
from offramp_testbed.play.engines import engine_for
from offramp_testbed.play.scheduler import Team
from offramp_testbed.run_kinds.suite import suite_rows
from offramp_testbed.studies.comparison import Policies, checked_sources, load_side_by_side
from offramp_testbed.studies.result import Result
from offramp_testbed.studies.simulation import check_episodes_and_seed

SHIPPED = ("coop", "dcom", "priced", "heft")
_DETAILS = ("relative_cost", "relative_cost_ci95", "verdict", "mean_cost", "deadline_miss_rate", "overloaded", "engine")
_PROTOCOL_SHARE = 0.2
"""Of the episodes, since that engine is far slower."""


def suite(
    policies: Policies = SHIPPED,
    episodes: int = DEFAULT_SUITE_EPISODES,
    seed: int = 0,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    on_progress: Callable[[float], object] = lambda share: None,
) -> Result:
    """Return what `offramp suite --json` prints. The arguments are those of `offramp.compare`."""
    episodes, seed = check_episodes_and_seed(episodes, seed)
    team = Team(workers)
    chosen = load_side_by_side(checked_sources(policies, episodes), DEFAULT_REPLAYS, [REFERENCE])
    scenarios = {name: load_scenario(path) for name, path in suite_files().items()}
    for policy in chosen.values():
        for resolved in scenarios.values():
            check_scripts(policy, resolved)
    folder = None if out is None else RunFolder(Path(out))
    if folder:
        claim_folder(folder.path)

    details: dict[str, dict[str, Any]] = {name: {} for name in chosen}
    with team:
        for scenario, resolved in scenarios.items():
            engine = engine_for(resolved)
            count = episodes if engine == MODEL else math.ceil(_PROTOCOL_SHARE * episodes)
            on_episode = functools.partial(on_progress, 1 / (count * len(scenarios)))
            try:
                played = Comparison(
                    resolved, chosen, count, seed, on_episode, engine=engine, keeps_rows=False, team=team
                )
            except InputError as error:
                raise InputError(f"in suite:{scenario}, {error}") from error
            for name, own in played.summary()["policies"].items():
                details[name][scenario] = {key: own[key] for key in _DETAILS} | {"episodes": count}
    is_standard = (episodes, seed) == (DEFAULT_SUITE_EPISODES, 0)
    facts = {"suite_version": SUITE_VERSION, "is_standard": is_standard, "seed": seed, "episodes": episodes}
    summary = facts | {"reference": REFERENCE, "policies": {name: _figures(own) for name, own in details.items()}}
    result = Result("suite", summary, folder.path if folder else None)
    if folder:
        fingerprints = {name: policy.fingerprint for name, policy in chosen.items()}
        folder.describe(None, mode="suite", **facts, policy_fingerprints=fingerprints)
        write_csv(folder.path / "suite.csv", suite_rows(result))
        write_json(folder.summary_file, result)
        result.write_figures(folder.path)
    return result


def _figures(details: Mapping[str, Any]) -> dict[str, Any]:
    ratios = {scenario: own["relative_cost"] for scenario, own in details.items()}
    overall = {"geometric_mean": geometric_mean(ratios.values()), "worst": max(ratios.values())}
    return overall | {"scenarios": ratios, "details": details}
