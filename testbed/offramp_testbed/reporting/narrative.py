"""A result in sentences: what was found, what to beware of, and what else there is to say."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from offramp.defaults import PROTOCOL
from offramp.policies import HINDSIGHT
from offramp_testbed.analysis.seeds import over_seeds
from offramp_testbed.reporting.refusals import mishaps_in_words
from offramp_testbed.reporting.tables import (
    ByName,
    Summary,
    cheapest_first,
    counted,
    fleet_label,
    label,
    varied_keys,
)

OVERLOADED = "work arrives faster than it is done, so the figures depend on `slots`"
_NO_VERDICTS = "This sweep has no paired verdicts, so a lead may be within noise."
NO_REFERENCE = f"{_NO_VERDICTS} To get them, add `greedy` to its policies."
_MANY_MISSED = 0.5
_COUNTED_IN_SIMULATIONS = {"episodes": "episode", "finished": "task", "decisions": "decision"}


class Account(NamedTuple):
    finding: str
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def _change(ratio: float) -> str:
    return f"{abs(ratio - 1):.1%} {'less' if ratio < 1 else 'more'}"


def _changes(low: float, high: float) -> str:
    if low < 1 <= high:
        return f"{_change(low)} to {_change(high)}"
    near, far = (high, low) if high < 1 else (low, high)
    return f"{abs(near - 1):.1%} to {_change(far)}"


def _verdicts(verdicts: Iterable[str], where: str, noun: str) -> str:
    counts = Counter(verdicts)
    return listed([f"{verdict} {where} {counted(count, noun)}" for verdict, count in counts.most_common()])


def without_effect(key: str) -> str:
    return f"`{key}` has no effect here: each of its values gave the same results."


def warnings_of(summary: Summary) -> list[str]:
    """What a reader of the main table must know."""
    warnings = [*(one["message"] for one in summary.get("findings", ())), *summary.get("caveats", ())]
    warnings += map(without_effect, summary.get("keys_without_effect", ()))
    if summary.get("overloaded"):
        warnings.append(f"The scenario is overloaded: {OVERLOADED}.")
    left_out = ignored_keys(summary)
    if left_out:
        warnings.append(f"This ran on the model engine, which leaves out the scenario's {left_out}.")
    failures = summary.get("failures")
    if failures:
        warnings.append(f"{counted(len(failures), 'job')} failed, and the table lacks them. `failures` says why.")
    return warnings


def ignored_keys(facts: Summary) -> str:
    return " and ".join(f"`{key}`" for key in ("network", "faults") if facts.get(f"{key}_ignored"))


def means_in_words(summary: Summary) -> str:
    name = fleet_label(summary)
    whose = f"Under {label(name)}" if name == summary["policy"] else "Over the whole fleet"
    return (
        f"{whose}, a task takes {1000 * summary['mean_delay_s']:,.1f} ms and {summary['mean_energy_j']:.3g} J on "
        f"average, for a cost of {summary['mean_cost']:.4f}, and {summary['deadline_miss_rate']:.1%} of the tasks "
        "miss their deadline."
    )


def overload(rows: ByName) -> Iterator[str]:
    names = [label(name) for name, summary in rows.items() if summary.get("overloaded")]
    if names:
        yield f"under {', '.join(names)}, the scenario is overloaded: {OVERLOADED}."


def rollouts(summary: Summary) -> Iterator[str]:
    for one in summary.get("rollouts", ()):
        yield f"Rolled out from episode {one['episode']}: {one['policy']}, to {100 * one['share']:g}% of the RVs."


def simulation_remarks(summary: Summary) -> Iterator[str]:
    yield f"{', '.join(counted(summary[key], noun) for key, noun in _COUNTED_IN_SIMULATIONS.items())}."
    if summary.get("engine") == PROTOCOL:
        mishaps = f"{counted(summary['refusals'], 'refusal')} and {counted(summary['fallbacks'], 'fallback')}"
        yield f"The protocol engine played the services' own messages, with {mishaps}."
        yield from mishaps_in_words(summary)


def stopped_early(summary: Summary) -> Iterator[str]:
    if "episodes_asked" in summary:
        yield f"The run was stopped before its {summary['episodes_asked']:,} episodes were over."


def _of_simulation(summary: Summary) -> Account:
    warnings = [*warnings_of(summary), *stopped_early(summary)]
    if summary["deadline_miss_rate"] >= _MANY_MISSED:
        warnings.append("Most tasks are late, so a low cost here does not mean that the system does its job.")
    return Account(means_in_words(summary), warnings, list(simulation_remarks(summary)))


def near_ties(result: Summary) -> Iterator[str]:
    for pair in result["differences"]:
        if pair["within_noise"] and pair["ci95"] and result["reference"] not in (pair["policy"], pair["against"]):
            how = "give identical costs" if pair["ci95"] == [0, 0] else "differ only within noise"
            yield f"{pair['policy']} and {pair['against']} {how}."


def overload_of_some(result: Summary) -> Iterator[str]:
    """An overload under every policy is among the findings."""
    if not any(finding["kind"] == "overloaded" for finding in result["findings"]):
        yield from overload(cheapest_first(result))


def _comparison_finding(result: Summary) -> str:
    """Of the cheapest rival to the reference. A search with hindsight is no policy that a vehicle could follow."""
    reference = result["reference"]
    rows = cheapest_first(result)
    name = next((one for one in rows if one not in (reference, HINDSIGHT)), None)
    if name is None or rows[name]["relative_cost"] is None:
        return means_in_words({**rows[reference], "policy": reference})
    own = rows[name]
    verdict = rows[name]["verdict"]
    if verdict == "identical":
        return f"No policy costs less than {reference}, and {name} costs exactly the same."
    ci95 = own["relative_cost_ci95"]
    span = f" (95% interval: {_changes(*ci95)})" if ci95 else ""
    change = _change(own["relative_cost"])
    missed = (
        f"It misses {own['deadline_miss_rate']:.1%} of the deadlines, and {reference} "
        f"{rows[reference]['deadline_miss_rate']:.1%}."
    )
    if verdict == "within noise":
        return f"No policy is clearly cheaper than {reference}: {name} costs {change}{span}, within noise. {missed}"
    if own["relative_cost"] > 1:
        return f"No policy costs less than {reference}. The nearest, {name}, costs {change}{span}. {missed}"
    proviso = verdict.removeprefix("cheaper").removeprefix("better").replace("but", "but is")
    return f"{name} has the lowest cost, {change} than {reference}{span}{proviso}. {missed}"


def _of_comparison(result: Summary) -> Account:
    remarks = [f"Each policy played the same {counted(result['episodes'], 'episode')}.", *near_ties(result)]
    if result.get("others"):
        remarks.append(f"Where a row is a whole fleet, the RVs without its policy have {result['others']}.")
    return Account(_comparison_finding(result), [*warnings_of(result), *overload_of_some(result)], remarks)


def unusual_suite(result: Summary) -> Iterator[str]:
    if not result["is_standard"]:
        yield "The episodes or the seed are not the defaults, so these figures do not compare with published ones."


def _of_suite(result: Summary) -> Account:
    reference = result["reference"]
    policies = result["policies"]
    rivals = sorted(policies.keys() - {reference}, key=lambda name: (policies[name]["geometric_mean"], name))
    scenarios = policies[reference]["details"]
    sentences = []
    for name in rivals:
        own = policies[name]
        verdicts = _verdicts((one["verdict"] for one in own["details"].values()), "in", "scenario")
        worst = max(own["scenarios"], key=own["scenarios"].get)
        sentences.append(
            f"{label(name)} costs {_change(own['geometric_mean'])} than {reference}, as a geometric mean over the "
            f"suite. It is {verdicts}. Its worst is `{worst}`, where it costs {_change(own['worst'])}."
        )
    warnings = list(unusual_suite(result))
    overloaded = [one for one in scenarios if any(own["details"][one]["overloaded"] for own in policies.values())]
    if overloaded:
        warnings.append(f"Under some policy, {listed(overloaded)} can be overloaded: {OVERLOADED}.")
    return Account(next(iter(sentences), f"Only {reference}, the reference, was played."), warnings, sentences[1:])


def _sweep_finding(rows: Sequence[Summary], keys: Sequence[str]) -> str:
    costs = defaultdict[tuple[Hashable, ...], dict[str, float]](dict)
    for (*point, policy), cost in over_seeds(rows, [*keys, "policy"], "mean_cost").items():
        if policy != HINDSIGHT or all(row["policy"] == HINDSIGHT for row in rows):
            costs[tuple(point)][str(policy)] = cost.mean
    wins = Counter(
        listed([name for name in own if own[name] == min(own.values())]) for own in costs.values()
    ).most_common()
    least = {point: min(own.values()) for point, own in costs.items()}
    ends = dict.fromkeys(pick(least, key=least.__getitem__) for pick in (min, max))
    low, *high = (f"{least[at]:.4f} at {', '.join(map('{} = {}'.format, keys, at))}" for at in ends)
    span = f"goes from {low} to {high[0]}" if high else f"is {low}"
    if len({name for own in costs.values() for name in own}) == 1:
        return f"The mean cost under {wins[0][0]} {span}."
    (first, most), *rest = wins
    where = f"{most} of {counted(len(costs), 'point')}" if rest else "every point"
    others = "".join(f"; {names} at {count}" for names, count in rest)
    return f"The mean cost is lowest under {first} at {where}{others}. That lowest cost {span}."


def lacks_reference(policies: Iterable[str]) -> bool:
    return "greedy" not in map(str.lower, policies)


def _sweep_verdicts(rows: Sequence[Summary], keys: Sequence[str]) -> Iterator[str]:
    by_policy = defaultdict[str, dict[tuple[str, ...], str]](dict)
    for row in rows:
        if row.get("overall_verdict"):
            by_policy[row["policy"]][tuple(row[key] for key in keys)] = row["overall_verdict"]
    for name, verdicts in by_policy.items():
        yield f"Against greedy on the same episodes, {label(name)} is {_verdicts(verdicts.values(), 'at', 'point')}."
    names = {row["policy"] for row in rows}
    if lacks_reference(names):
        yield NO_REFERENCE
    elif not by_policy and len(names) > 1:  # Of release 0.1.0.
        yield _NO_VERDICTS


def _of_sweep(summary: Summary) -> Account:
    rows = summary["rows"]
    warnings = warnings_of(summary)
    if any(row.get("overloaded") for row in rows):
        warnings.append(f"Where a row is marked as overloaded, {OVERLOADED}.")
    if not rows:
        return Account("No job of this sweep has finished.", warnings)
    keys = varied_keys(rows)
    return Account(_sweep_finding(rows, keys), warnings, list(_sweep_verdicts(rows, keys)))


def _of_training(summary: Summary) -> Account:
    warnings = [] if summary["finished"] else [f"It was stopped after {counted(summary['updates'], 'update')}."]
    best = summary["best"]
    if not best:
        return Account("The training has not been validated yet.", warnings)
    return Account(
        f"The best actor, from update {best['updates']:,}, costs {_change(best['relative_cost'])} than greedy on the "
        "validation episodes.",
        warnings,
        ["It was chosen on those episodes, so test it on others, with `offramp compare`."],
    )


def _of_reproduction(summary: Summary) -> Account:
    verdicts = Counter(claim["verdict"] for claim in summary["claims"]).most_common()
    found = "; ".join(f"{verdict}: {count}" for verdict, count in verdicts)
    claims = counted(len(summary["claims"]), "claim")
    return Account(f"The verdicts on the papers' {claims} are {found}.", warnings_of(summary))


def _of_load_test(result: Summary) -> Account:
    remarks = []
    warnings = []
    if "max_rate" in result:
        rates = f"{result['max_rate']:,} decisions a second, and the baseline {result['baseline']['max_rate']:,}"
        finding = f"With p99 at most {result['limit_ms']:g} ms, it holds {rates}."
        own, bare = ("; ".join(f"{rate:,}" for rate in one["max_rates"]) for one in (result, result["baseline"]))
        if len(result["max_rates"]) > 1:
            remarks.append(f"Those are the medians of {own}, and of {bare}.")
        p50s = f"{result['first_p50_ms']:.2f} ms, and the baseline's {result['baseline']['first_p50_ms']:.2f} ms"
        remarks.append(f"At {result['steps'][0]['rate']:,} a second, p50 is {p50s}.")
    else:
        p99s = f"{result['latency_ms']['p99']:.2f} ms, and the baseline's {result['baseline']['latency_ms']['p99']:.2f}"
        finding = f"At {result['achieved_rate']:,.0f} decisions a second, p99 is {p99s} ms."
    if result["generator"]["kept_up"]:
        remarks.append("The generator kept up.")
    else:
        lag_ms = result["generator"]["lag_p99_ms"]
        warnings.append(f"The generator did not keep up: at p99, a request left {lag_ms:.0f} ms after it was due.")
    if result["skipped"]:
        remarks.append(f"{counted(result['skipped'], 'decision')} fell between two episodes, and went unmade.")
    return Account(finding, warnings, remarks)


ACCOUNTS: dict[str, Callable[[Summary], Account]] = {
    "simulated": _of_simulation,
    "comparison": _of_comparison,
    "suite": _of_suite,
    "sweep": _of_sweep,
    "training": _of_training,
    "reproduction": _of_reproduction,
    "loadtest": _of_load_test,
}
