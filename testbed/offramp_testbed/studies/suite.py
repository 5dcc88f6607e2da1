"""`offramp.suite`: policies beside `greedy`, or `tuned`, in each of the shipped scenarios."""

import functools
import itertools
import math
import os
from collections.abc import Callable

from offramp.defaults import DEFAULT_REPLAYS, DEFAULT_SUITE_EPISODES, MODEL
from offramp.errors import InputError
from offramp.files import write_csv, write_json
from offramp.policies import check_scripts
from offramp.rules import RulesSource, facts_of_rules, load_rules
from offramp.runs.study import load_with_rules, refuse_idle_rules
from offramp.scenario.shipped import SUITE_VERSION, suite_files
from offramp_testbed.analysis.comparison import summarise_comparison
from offramp_testbed.analysis.suite import suite_rows, summarise_suite
from offramp_testbed.play.comparison import play_comparison
from offramp_testbed.play.engines import engine_for
from offramp_testbed.play.policies import GREEDY, TUNED, fingerprints_of, load_side_by_side, reference_of
from offramp_testbed.play.scheduler import EpisodeScheduler
from offramp_testbed.studies.arguments import Policies, check_episodes_and_seed, checked_sources, claim_run_folder
from offramp_testbed.studies.result import Result

SHIPPED = ("coop", "dcom", "priced", "heft")
_PROTOCOL_SHARE = 0.2
"""The share of the episodes that a scenario gets if it needs the protocol engine, which is far slower."""


def suite(
    policies: Policies = SHIPPED,
    episodes: int = DEFAULT_SUITE_EPISODES,
    seed: int = 0,
    *,
    rules: RulesSource = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    on_progress: Callable[[float], object] = lambda share: None,
) -> Result:
    """Return what `offramp suite --json` prints. The arguments are those of `offramp.compare`."""
    episodes, seed = check_episodes_and_seed(episodes, seed)
    scheduler = EpisodeScheduler(workers)
    sources = checked_sources(policies, episodes)
    own_rules = load_rules(rules)
    scenarios = {name: load_with_rules(path, (), own_rules) for name, path in suite_files().items()}
    refuse_idle_rules(scenarios.values())
    loaded = load_side_by_side(sources, DEFAULT_REPLAYS, [GREEDY, reference_of(scenarios.values())])
    for policy in itertools.chain(*loaded.values()):
        for resolved in scenarios.values():
            check_scripts(policy, resolved)
    folder = claim_run_folder(out)

    comparisons = {}
    with scheduler:
        for scenario, resolved in scenarios.items():
            engine = engine_for(resolved)
            count = episodes if engine == MODEL else math.ceil(_PROTOCOL_SHARE * episodes)
            on_episode = functools.partial(on_progress, 1 / (count * len(scenarios)))
            # Without actions it would only repeat `greedy`.
            needed = {name: own for name, own in loaded.items() if name != TUNED or resolved.scenario.actions}
            try:
                played = play_comparison(
                    resolved,
                    needed,
                    count,
                    seed,
                    engine=engine,
                    scheduler=scheduler,
                    keeps_rows=False,
                    on_episode=on_episode,
                )
            except InputError as error:
                raise InputError(f"in suite:{scenario}, {error}") from error
            comparisons[scenario] = summarise_comparison(played) | {"episodes": count}

    is_standard = episodes == DEFAULT_SUITE_EPISODES and seed == 0 and not own_rules
    facts = {"suite_version": SUITE_VERSION, "is_standard": is_standard, "seed": seed, "episodes": episodes}
    facts |= facts_of_rules(own_rules)
    result = Result("suite", facts | summarise_suite(comparisons), folder.path if folder else None)
    if folder:
        folder.describe(None, mode=result.mode, **facts, policy_fingerprints=fingerprints_of(loaded))
        write_csv(folder.path / "suite.csv", suite_rows(result))
        write_json(folder.summary_file, result)
        result.write_figures(folder.path)
    return result
