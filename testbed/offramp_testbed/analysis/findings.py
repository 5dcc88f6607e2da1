"""A comparison's findings: warnings of what usually spoils a study of offloading policies."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from offramp.episodes.variety import sameness
from offramp.errors import InputError
from offramp.input_files import stored_keys
from offramp.model.kinds import KINDS_BY_NAME
from offramp.policies import Policy
from offramp.results import NEVER_ENDS
from offramp.scenario import ResolvedScenario, checked_keys
from offramp.summary.backlog import Backlog
from offramp.summary.intervals import FEWEST_EPISODES
from offramp_testbed.analysis.transfer import transfer_findings
from offramp_testbed.analysis.verdicts import NEARLY_ALL_MISSED, PairedComparison
from offramp_testbed.play.comparison import ComparisonResults
from offramp_testbed.play.policies import GREEDY

_COLLAPSED_SHARE = 0.95
_AS_GOOD = 0.02
_NOT_COLLAPSED = ("local", "mec", "greedy", "tuned")


Finding = dict[str, Any]
Summaries = Mapping[str, Mapping[str, Any]]


def findings_of(results: ComparisonResults, summaries: Summaries, paired: PairedComparison) -> list[Finding]:
    """Return every finding. Each has a `kind` and a `message`."""
    policies = [(name, policy) for name, own in results.policies.items() for policy in own.checkpoints]
    searches = [name for name, policy in policies if policy.needs_future]
    exempt = {*searches, *(name for name, policy in policies if policy.fingerprint in _NOT_COLLAPSED)}
    traceable = _with_known_places(results.resolved, summaries)
    least_cost = min(summary["mean_cost"] for summary in summaries.values())
    return [
        *map(_never_ends, results.endless),
        *_on_model(results),
        *_collapsed(traceable, exempt),
        *_one_place_wins(traceable, least_cost),
        *_overloaded({name: own.totals.whole.backlog for name, own in results.policies.items()}),
        *_all_late(summaries),
        *_same_tasks(results.varies),
        *_once_each(_of_trainings(results.resolved, policies, results.varies)),
        *_once_each(transfer_findings(results.resolved, policies)),
        *_same_seeds(results),
        *_greedy_beats_tuned(summaries, paired),
        *_few_episodes(paired, results.varies),
        *map(_not_a_bound, searches),
        *(_dominated(name, results.reference) for name in summaries if paired.is_dominated(name)),
    ]


def _once_each(findings: Iterable[Finding]) -> list[Finding]:
    """Return the first finding of each kind for a method, whose seeds would all tell the same."""
    firsts: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        firsts.setdefault((finding["kind"], finding["policy"]), finding)
    return list(firsts.values())


def _greedy_beats_tuned(summaries: Summaries, paired: PairedComparison) -> Iterator[Finding]:
    """Yield a finding if the reference is the weaker baseline. What is best for one RV may slow the others."""
    if summaries[GREEDY]["cost_difference"] >= 0 or paired.difference(GREEDY)["within_noise"]:
        return
    pairs = (paired.difference(name, GREEDY) for name in summaries if name != GREEDY)
    winners = [pair["policy"] for pair in pairs if pair["difference"] < 0 and not pair["within_noise"]]
    message = (
        f"{GREEDY} costs less than {paired.reference} here, although it uses no action, so a verdict of `better` is "
        f"not enough. Clearly cheaper than {GREEDY} too: {', '.join(winners) or 'none'}."
    )
    yield {"kind": "greedy_beats_tuned", "policies": winners, "message": message}


def _same_seeds(results: ComparisonResults) -> Iterator[Finding]:
    for name, own in results.policies.items():
        if len({policy.fingerprint for policy in own.checkpoints}) < len(own.checkpoints):
            message = f"{name} has the same policy for several seeds, so its intervals are too narrow for the method."
            yield {"kind": "same_seeds", "policy": name, "message": message}


def _with_known_places(resolved: ResolvedScenario, summaries: Summaries) -> Summaries:
    """Leave out the policies that favour RSUs where several are in reach. Only `mec` is known to keep to one."""
    if resolved.scenario.backhaul.reach == 0 or len(resolved.rsu_ids) <= 1:
        return summaries
    return {name: summary for name, summary in summaries.items() if name == "mec" or _favourite(summary)[0] != "mec"}


def _never_ends(name: str) -> Finding:
    return {"kind": "never_ends", "policy": name, "message": f"{name} is left out. Under it, an episode {NEVER_ENDS}."}


def _on_model(results: ComparisonResults) -> Iterator[Finding]:
    for name, own in results.policies.items():
        if own.engine != results.policies[results.reference].engine:
            message = f"{name} runs on the model engine, so it meets no faults, and only a likeness of the network."
            yield {"kind": "on_model", "policy": name, "message": message}


def _few_episodes(paired: PairedComparison, varies: list[str]) -> Iterator[Finding]:
    episodes = np.count_nonzero(paired.sums[paired.reference]["ended"])
    if episodes < FEWEST_EPISODES and (episodes == 1 or varies):
        message = (
            f"with fewer than {FEWEST_EPISODES} episodes that have tasks, no difference can be told from noise; "
            "raise --episodes."
        )
        yield {"kind": "few_episodes", "message": message}


def _not_a_bound(name: str) -> Finding:
    message = f"{name} is the best schedule that a search with full knowledge found. It is not a bound."
    return {"kind": "not_a_bound", "policy": name, "message": message}


def _dominated(name: str, reference: str) -> Finding:
    message = f"a few episodes dominate {name}'s difference from {reference}, so it gets no verdict; raise --episodes."
    return {"kind": "dominated", "policy": name, "message": message}


def _all_late(summaries: Summaries) -> Iterator[Finding]:
    least = min(summary["deadline_miss_rate"] for summary in summaries.values())
    if least >= NEARLY_ALL_MISSED:
        message = f"every policy misses at least {least:.0%} of the deadlines, so none of them does the job here."
        yield {"kind": "deadlines_missed", "message": message}


def _same_tasks(varies: list[str]) -> Iterator[Finding]:
    how = sameness(varies)
    if how:
        yield {"kind": "same_tasks", "message": f"{how}. No figure or interval here says anything of other tasks."}


def _of_trainings(
    resolved: ResolvedScenario, policies: Iterable[tuple[str, Policy]], varies: list[str]
) -> Iterator[Finding]:
    is_fixed = "tasks" not in varies
    for name, policy in policies:
        if policy.metadata.get("validation", True) is None:
            which = name if policy.name == name else f"{name} ({policy.name})"
            yield {"kind": "untrained", "policy": name, "message": f"{which} is an untrained network."}
        elif is_fixed and _tasks_of(policy.metadata.get("scenario")) == _tasks_of(stored_keys(resolved.keys())):
            message = f"{name} was trained on these very tasks, so this is no test on unseen ones."
            yield {"kind": "trained_on_these_tasks", "policy": name, "message": message}


def _tasks_of(keys: Any) -> object:
    """Return a scenario's `tasks` with all defaults filled in, or None if the keys are no scenario."""
    with contextlib.suppress(InputError, KeyError, TypeError):
        return checked_keys({"tasks": keys["tasks"]}, ()).model_dump()["tasks"]
    return None


def _favourite(summary: Mapping[str, Any]) -> tuple[str, float]:
    """Return the kind of place that got most subtasks, and its share of them."""
    shares: dict[str, float] = summary["places"]
    return max(shares.items(), key=lambda item: item[1])


def _gives(place: str, share: float) -> str:
    return f"it gives {share:.0%} of subtasks to {KINDS_BY_NAME[place].in_words}"


def _collapsed(summaries: Summaries, exempt: set[str]) -> Iterator[Finding]:
    for name, summary in summaries.items():
        place, share = _favourite(summary)
        if share >= _COLLAPSED_SHARE and name not in exempt:
            message = f"{name} has collapsed to one place: {_gives(place, share)}."
            yield {"kind": "collapsed", "policy": name, "place": place, "message": message}


def _one_place_wins(summaries: Summaries, least: float) -> Iterator[Finding]:
    for name, summary in summaries.items():
        place, share = _favourite(summary)
        if share >= _COLLAPSED_SHARE and summary["mean_cost"] - least <= _AS_GOOD * max(least, 0.0):
            message = (
                f"one place always wins here: nothing beats {name} by over {_AS_GOOD:.0%}, and "
                f"{_gives(place, share)}. This scenario leaves little to decide."
            )
            yield {"kind": "one_place_wins", "place": place, "message": message}
            return


def _overloaded(backlogs: Mapping[str, Backlog]) -> Iterator[Finding]:
    if all(backlog.grows() for backlog in backlogs.values()):
        name = min(backlogs, key=lambda name: backlogs[name].early_and_late_s()[1])
        early_s, late_s = backlogs[name].early_and_late_s()
        message = (
            f"the scenario is overloaded: backlogs grow under every policy. Even with {name}, the work is "
            f"{early_s:.3g} s behind early in an episode and {late_s:.3g} s late in it, "
            "so every mean depends on `slots`."
        )
        yield {"kind": "overloaded", "message": message}
