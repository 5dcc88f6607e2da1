"""`offramp.compare`: policies side by side on the same episodes, always with honest baselines."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS
from offramp.errors import InputError
from offramp.files import claim_folder, write_csv, write_json
from offramp.policies import Hindsight, Policy, PolicySource, check_scripts, load_offline_policy, load_others, mixed
from offramp.policies.function import FunctionPolicy
from offramp.policies.mix import check_share
from offramp.runs.folder import RunFolder
from offramp.scenario import ScenarioSource, load_scenario
from offramp.settings import Overrides
from offramp_testbed.analysis.comparison import Comparison
from offramp_testbed.play.engines import engine_facts, engine_for
from offramp_testbed.play.scheduler import Team
from offramp_testbed.studies.result import Result
from offramp_testbed.studies.simulation import check_episodes_and_seed

BASELINES = ("greedy", "mec", "local")
SHIPPED = ("coop", "dcom")
MAX_EPISODES = 100_000
MAX_POLICIES = 50

Policies = PolicySource | Iterable[PolicySource] | Mapping[str, PolicySource]
"""One, several, or several by their labels."""


def compare(
    scenario: ScenarioSource = None,
    policies: Policies = SHIPPED,
    episodes: int = DEFAULT_COMPARED_EPISODES,
    seed: int = 0,
    *,
    overrides: Overrides = (),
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

    `policies` may be a dictionary, whose keys are then their names in the result. With `share` and `others`, each of
    them has that share of the RVs. The baselines, and `others`, are also played on the whole fleet.
    `by_episode` keeps each episode's figures, for `frame("episodes")`.
    """
    episodes, seed = check_episodes_and_seed(episodes, seed)
    sources = checked_sources(policies, episodes)
    team = Team(workers)
    resolved = load_scenario(scenario, overrides)
    rest = load_others(share, others)
    chosen = _mixed(sources, share, rest) if rest else load_side_by_side(sources, replays, BASELINES)
    for policy in chosen.values():
        check_scripts(policy, resolved)
    engine = engine_for(resolved, engine)
    facts = {"seed": seed, "episodes": episodes, "engine": engine}
    folder = None if out is None else RunFolder(Path(out))
    facts |= {"share": check_share(share), "others": rest.name} if rest else {}
    if folder:
        claim_folder(folder.path)

    with team:
        comparison = Comparison(
            resolved,
            chosen,
            episodes,
            seed,
            on_episode,
            engine=engine,
            keeps_rows=by_episode or bool(folder),
            team=team,
        )
    summary = facts | comparison.summary() | engine_facts(resolved, engine) | {"inputs": resolved.inputs()}
    result = Result(
        "comparison", summary, folder.path if folder else None, list(comparison.rows()) if by_episode else ()
    )
    if folder:
        fingerprints = {name: policy.fingerprint for name, policy in chosen.items()}
        folder.describe(resolved, mode="comparison", **facts, policy_fingerprints=fingerprints)
        write_csv(folder.path / "episodes.csv", comparison.rows())
        write_json(folder.summary_file, summary)
        result.write_figures(folder.path)
    return result


def checked_sources(policies: Policies, episodes: int) -> Any:
    is_one = isinstance(policies, str) or not isinstance(policies, Iterable)
    sources: Any = policies if isinstance(policies, Mapping) else [policies] if is_one else list(policies)  # type: ignore[arg-type]
    if episodes > MAX_EPISODES or len(sources) > MAX_POLICIES:
        raise InputError(f"a comparison has at most {MAX_EPISODES:,} episodes and {MAX_POLICIES} policies")
    return sources


def load_side_by_side(
    sources: Iterable[PolicySource] | Mapping[str, PolicySource], replays: int, baselines: Iterable[str] = ()
) -> dict[str, Policy | Hindsight]:
    """By name, each once. `hindsight` may start from any of the others."""
    if isinstance(sources, Mapping):
        chosen = {str(name): load_offline_policy(source, replays) for name, source in sources.items()}
    else:
        chosen = {}
        loaded = [load_offline_policy(source, replays) for source in dict.fromkeys(sources)]
        taken = {*baselines, *(one.name for one in loaded if not _is_bare_function(one))}
        for policy in loaded:
            name = policy.name
            while _is_bare_function(policy) and (name in taken or name in chosen):
                name += "'"  # A function may well share its name with another, or with a built-in policy.
            chosen.setdefault(name, policy)
    for name in baselines:
        if chosen.setdefault(name, load_offline_policy(name)).fingerprint != name:
            raise InputError(f"`{name}` is a baseline of every comparison; give your policy another name")
    own = [one for one in chosen.values() if not isinstance(one, Hindsight) and one.name != "scripted"]
    for name, search in chosen.items():
        if isinstance(search, Hindsight):
            starts = {one.fingerprint: one for one in (*search.starts, *own)}
            chosen[name] = search._replace(starts=tuple(starts.values()))
    return chosen


def _mixed(
    sources: Iterable[PolicySource] | Mapping[str, PolicySource], share: float | None, others: Policy
) -> dict[str, Policy | Hindsight]:
    """A mix goes by its policy's name, unless that also plays on the whole fleet."""
    whole = load_side_by_side((), 1, BASELINES)
    whole = {others.name + "'" * (others.name in whole and _is_bare_function(others)): others} | whole
    return {
        f"{name}+{others.name}" if name in whole else name: mixed(policy, share, others, name)
        for name, policy in load_side_by_side(sources, 1).items()
    } | whole


def _is_bare_function(policy: Policy | Hindsight) -> bool:
    return isinstance(policy, FunctionPolicy) and not policy.user_code
