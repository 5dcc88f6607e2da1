"""What usually spoils a study of offloading policies."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from offramp.episodes.variety import sameness
from offramp.errors import InputError
from offramp.input_files import stored_keys
from offramp.model.kinds import KINDS_BY_NAME
from offramp.policies import Hindsight, Policy
from offramp.results import NEVER_ENDS
from offramp.scenario import ResolvedScenario, checked_keys
from offramp.summary.backlog import Backlog
from offramp.summary.intervals import FEWEST_EPISODES
from offramp_testbed.analysis.transfer import of_transfers

_COLLAPSED_SHARE = 0.95
_AS_GOOD = 1.02
NEARLY_ALL_MISSED = 0.9
_NOT_COLLAPSED = ("local", "mec", "greedy")


def findings(
    resolved: ResolvedScenario,
    policies: Mapping[str, Policy | Hindsight],
    summaries: Mapping[str, Mapping[str, Any]],
    backlogs: Mapping[str, Backlog],
    varies: list[str],
    episodes: int,
) -> list[dict[str, Any]]:
    searches = [name for name, policy in policies.items() if isinstance(policy, Hindsight)]
    exempt = {*searches, *(name for name, policy in policies.items() if policy.fingerprint in _NOT_COLLAPSED)}
    # Where other RSUs are within reach, only the `mec` baseline is known to keep to one.
    has_reach = resolved.scenario.backhaul.reach > 0 and len(resolved.rsu_ids) > 1
    narrow = {
        name: summary
        for name, summary in summaries.items()
        if name == "mec" or not has_reach or _favourite(summary)[0] != "mec"
    }
    least = min(summary["mean_cost"] for summary in summaries.values())
    found = [*_collapsed(narrow, exempt), *_one_place_wins(narrow, least), *_overloaded(backlogs)]
    found += [*_all_late(summaries), *_same_tasks(varies), *_of_trainings(resolved, policies, varies)]
    found += of_transfers(resolved, policies)
    if episodes < FEWEST_EPISODES and (episodes == 1 or varies):
        message = (
            f"with fewer than {FEWEST_EPISODES} episodes that have tasks, no difference can be told from noise; "
            "raise --episodes."
        )
        found.append({"kind": "few_episodes", "message": message})
    for name in searches:
        message = f"{name} is the best schedule that a search with full knowledge found. It is not a bound."
        found.append({"kind": "not_a_bound", "policy": name, "message": message})
    return found


def never_ends(name: str) -> dict[str, str]:
    return {"kind": "never_ends", "policy": name, "message": f"{name} is left out. Under it, an episode {NEVER_ENDS}."}


def dominated(name: str) -> dict[str, str]:
    message = f"a few episodes dominate {name}'s difference from greedy, so it gets no verdict; raise --episodes."
    return {"kind": "dominated", "policy": name, "message": message}


def on_model(name: str) -> dict[str, str]:
    message = f"{name} runs on the model engine, so it meets none of the network and faults that the others do."
    return {"kind": "on_model", "policy": name, "message": message}


def _all_late(summaries: Mapping[str, Mapping[str, Any]]) -> Iterator[dict[str, str]]:
    least = min(summary["deadline_miss_rate"] for summary in summaries.values())
    if least >= NEARLY_ALL_MISSED:
        message = f"every policy misses at least {least:.0%} of the deadlines, so none of them does the job here."
        yield {"kind": "deadlines_missed", "message": message}


def _same_tasks(varies: list[str]) -> Iterator[dict[str, str]]:
    how = sameness(varies)
    if how:
        yield {"kind": "same_tasks", "message": f"{how}. No figure or interval here says anything of other tasks."}


def _of_trainings(
    resolved: ResolvedScenario, policies: Mapping[str, Policy | Hindsight], varies: list[str]
) -> Iterator[dict[str, str]]:
    is_fixed = "tasks" not in varies
    for name, policy in policies.items():
        if policy.metadata.get("validation", True) is None:
            yield {"kind": "untrained", "policy": name, "message": f"{name} is an untrained network."}
        elif is_fixed and _tasks_of(policy.metadata.get("scenario")) == _tasks_of(stored_keys(resolved.keys())):
            message = f"{name} was trained on these very tasks, so this is no test on unseen ones."
            yield {"kind": "trained_on_these_tasks", "policy": name, "message": message}


def _tasks_of(keys: Any) -> object:
    """With the defaults of any keys that an older release did not write."""
    with contextlib.suppress(InputError, KeyError, TypeError):
        return checked_keys({"tasks": keys["tasks"]}, ()).model_dump()["tasks"]
    return None


def _favourite(summary: Mapping[str, Any]) -> tuple[str, float]:
    shares: dict[str, float] = summary["places"]
    return max(shares.items(), key=lambda item: item[1])


def _gives(place: str, share: float) -> str:
    return f"it gives {share:.0%} of subtasks to {KINDS_BY_NAME[place].in_words}"


def _collapsed(summaries: Mapping[str, Mapping[str, Any]], exempt: set[str]) -> Iterator[dict[str, str]]:
    for name, summary in summaries.items():
        place, share = _favourite(summary)
        if share >= _COLLAPSED_SHARE and name not in exempt:
            message = f"{name} has collapsed to one place: {_gives(place, share)}."
            yield {"kind": "collapsed", "policy": name, "place": place, "message": message}


def _one_place_wins(summaries: Mapping[str, Mapping[str, Any]], least: float) -> Iterator[dict[str, str]]:
    for name, summary in summaries.items():
        place, share = _favourite(summary)
        if share >= _COLLAPSED_SHARE and summary["mean_cost"] <= _AS_GOOD * least:
            message = (
                f"one place always wins here: nothing beats {name} by over {_AS_GOOD - 1:.0%}, and "
                f"{_gives(place, share)}. This scenario leaves little to decide."
            )
            yield {"kind": "one_place_wins", "place": place, "message": message}
            return


def _overloaded(backlogs: Mapping[str, Backlog]) -> Iterator[dict[str, str]]:
    if all(backlog.grows() for backlog in backlogs.values()):
        name = min(backlogs, key=lambda name: backlogs[name].early_and_late_s()[1])
        early_s, late_s = backlogs[name].early_and_late_s()
        message = (
            f"the scenario is overloaded: backlogs grow under every policy. Even with {name}, the work is "
            f"{early_s:.3g} s behind early in an episode and {late_s:.3g} s late in it, "
            "so every mean depends on `slots`."
        )
        yield {"kind": "overloaded", "message": message}
