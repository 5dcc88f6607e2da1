"""`offramp.compare`: policies side by side on the same episodes, always with honest baselines."""

import itertools
import os
from collections.abc import Callable
from typing import Any

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS
from offramp.files import write_csv, write_json
from offramp.policies import PolicySource, check_scripts, load_others
from offramp.policies.mix import check_share
from offramp.rules import RulesSource, facts_of_rules
from offramp.runs.study import load_study
from offramp.scenario import ScenarioSource
from offramp.settings import Overrides
from offramp_testbed.analysis.comparison import summarise_comparison
from offramp_testbed.play.comparison import play_comparison
from offramp_testbed.play.engines import engine_facts, engine_for
from offramp_testbed.play.first_use import first_use
from offramp_testbed.play.policies import baselines_of, fingerprints_of, load_mixed_fleets, load_side_by_side
from offramp_testbed.play.scheduler import EpisodeScheduler
from offramp_testbed.studies.arguments import Policies, check_episodes_and_seed, checked_sources, claim_run_folder
from offramp_testbed.studies.result import Result

SHIPPED = ("coop", "dcom")


def compare(
    scenario: ScenarioSource = None,
    policies: Policies = SHIPPED,
    episodes: int = DEFAULT_COMPARED_EPISODES,
    seed: int = 0,
    *,
    overrides: Overrides = (),
    rules: RulesSource = None,
    engine: str | None = None,
    share: float | None = None,
    others: PolicySource | None = None,
    by_episode: bool = False,
    out: str | os.PathLike[str] | None = None,
    replays: int = DEFAULT_REPLAYS,
    workers: int | None = None,
    on_episode: Callable[[], object] = lambda: None,
) -> Result:
    """Return what `offramp compare --json` prints. The arguments are those of `offramp.simulate`.

    `policies` may be a dictionary, whose keys are then their names in the result. A key with a list is a method, with
    a checkpoint for each training seed, and its intervals cover both seeds and episodes. With `share` and `others`,
    each policy has that share of the RVs. The baselines, and `others`, are also played on the whole fleet.
    `by_episode` keeps each episode's figures, for `frame("episodes")`. No policy may take a baseline's name.
    """
    episodes, seed = check_episodes_and_seed(episodes, seed)
    sources = checked_sources(policies, episodes)
    scheduler = EpisodeScheduler(workers)
    resolved = load_study(scenario, overrides, rules)
    rest = load_others(share, others)
    baselines = baselines_of(resolved)
    if rest:
        loaded = load_mixed_fleets(sources, share, rest, baselines)
    else:
        loaded = load_side_by_side(sources, replays, baselines)
    for policy in itertools.chain(*loaded.values()):
        check_scripts(policy, resolved)
    engine = engine_for(resolved, engine)
    facts: dict[str, Any] = {"seed": seed, "episodes": episodes, "engine": engine} | facts_of_rules(resolved.rules)
    if rest:
        facts |= {"share": check_share(share), "others": rest.name}
    folder = claim_run_folder(out)

    with first_use(resolved, itertools.chain(*loaded.values()), episodes, engine, workers), scheduler:
        played = play_comparison(
            resolved,
            loaded,
            episodes,
            seed,
            engine=engine,
            scheduler=scheduler,
            keeps_rows=by_episode or bool(folder),
            on_episode=on_episode,
        )
        summary = facts | summarise_comparison(played)
    summary |= engine_facts(resolved, engine) | {"inputs": resolved.inputs()}
    episode_rows = list(played.episode_rows()) if by_episode else ()
    result = Result("comparison", summary, folder.path if folder else None, episode_rows)
    if folder:
        folder.describe(resolved, mode=result.mode, **facts, policy_fingerprints=fingerprints_of(loaded))
        write_csv(folder.path / "episodes.csv", played.episode_rows())
        write_json(folder.summary_file, summary)
        result.write_figures(folder.path)
    return result
