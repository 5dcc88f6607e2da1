"""The papers' numerical claims, each as one number that a repetition measures.

A claim *holds* if the number's 95% interval over the seeds lies wholly in the range that the claim needs, and *does
not hold* if wholly outside. Otherwise it is *within noise*. A claimed percentage needs at least four fifths of itself.
"""

import contextlib
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from offramp_testbed.experiments.paper.measured import Measured, OneSeed
from offramp_testbed.experiments.paper.plan import PAPER_SETTINGS, RATES, RIVALS, SIZES, TABLE_WEIGHTS
from offramp_testbed.experiments.seeds import estimate

DELAY, ENERGY, COST = "mean_delay_s", "mean_energy_j", "mean_cost"
CELL_ENERGY = "energy_j"

_ENOUGH = 0.8
_UNCHANGED = 0.05
_LONGEST_DEADLINE_S = 2.0
_RISING, _FALLING, _STEADY = (0.0, math.inf), (-math.inf, 0.0), (-_UNCHANGED, _UNCHANGED)

_PLATEAU = "Every learner that trains settles on nearly the same rule: an open SV, else the RSU."
_ANY_RATE = "With our penalty on the logits, every rate reaches the same rule; 0.01 only gets there sooner."
_SATURATION = "With no penalty on its logits, the softmax saturates at once, on a choice that depends on the seed."
_COARSE = "Validations are far apart for differences this small, and the seeds differ by as much."
_BLIND = "DCOM's state has no queue or channel figures, so it cannot pick better than the other learners."
_NEVER_LOCAL = "DCOM itself hardly ever computes locally, so it is AllOff in effect."

Measure = Callable[[OneSeed], float]


@dataclass(frozen=True)
class Claim:
    """`reason` is the likely one if it does not hold."""

    where: str
    text: str
    measure: Measure
    reason: str
    least: float = 0.0
    most: float = math.inf
    form: str = "{:+.1%}"


def _reward_gain(policy: str, over: str) -> Measure:
    return lambda seed: (seed.final_reward(policy) - seed.final_reward(over)) / abs(seed.final_reward(over))


def _rate_lead(study: str, others: Sequence[str]) -> Measure:
    def lead(seed: OneSeed) -> float:
        return seed.final_reward("dcom", study, "0.01") - max(seed.final_reward("dcom", study, one) for one in others)

    return lead


def _sooner(policy: str, than: str) -> Measure:
    return lambda seed: 1 - seed.updates_to_converge(policy) / seed.updates_to_converge(than)


def _savings(seed: OneSeed, study: str, rival: str, column: str, policy: str = "dcom") -> list[float]:
    pairs = zip(seed.along(study, policy, column), seed.along(study, rival, column), strict=True)
    return [1 - own / other for own, other in pairs]


def _mean_saving(study: str, rival: str, column: str) -> Measure:
    return lambda seed: statistics.fmean(_savings(seed, study, rival, column))


def _least_lead(study: str, *columns: str) -> Measure:
    return lambda seed: min(min(_savings(seed, study, rival, column)) for rival in RIVALS for column in columns)


def _change(study: str, column: str, first: str, last: str, policy: str = "dcom") -> Measure:
    return lambda seed: seed.at(study, policy, column, last) / seed.at(study, policy, column, first) - 1


def _lead_of_weight(seed: OneSeed) -> float:
    others = (seed.at("weight", "dcom", COST, weight) for weight in TABLE_WEIGHTS if weight != "0.7")
    return 1 - seed.at("weight", "dcom", COST, "0.7") / min(others)


def _learning() -> Iterator[Claim]:
    others, points = [rate for rate in RATES if rate != "0.01"], "{:+.3f}"
    for where, study in (("Fig. 6a", "critic"), ("Fig. 6b", "actor")):
        text = f"The {study} earns most at a learning rate of 0.01 (its lead over the other three)"
        yield Claim(where, text, _rate_lead(study, others), _ANY_RATE, form=points)
    yield Claim(
        "Fig. 6b", "An actor rate of 0.01 earns more than 0.1", _rate_lead("actor", ["0.1"]), _ANY_RATE, form=points
    )
    text = "The paper's settings learn as well as ours (reward within 5%)"
    yield Claim("Fig. 6", text, _reward_gain(PAPER_SETTINGS, "dcom"), _SATURATION, least=-_UNCHANGED)
    # As a share of the reward with V2V, since the reward without it is too near zero to divide by.
    text, loss = "V2V raises the reward by 13%, so without it the reward is 12% lower", 0.13 / 1.13
    yield Claim("Fig. 7", text, _reward_gain("dcom-no-v2v", "dcom"), _PLATEAU, -math.inf, -_ENOUGH * loss)
    text = "Without V2V it converges 20% sooner (400 episodes, not 500)"
    yield Claim("Fig. 7", text, _sooner("dcom-no-v2v", "dcom"), _COARSE, _ENOUGH * 0.2)
    for name, gain, episodes in (("ac-jmpa", 0.045, 600), ("ac-iacn", 0.05, 730), ("dcom", 0.09, 500)):
        yield Claim(
            "Fig. 8", f"{name} earns {gain:.1%} more than ac", _reward_gain(name, "ac"), _PLATEAU, _ENOUGH * gain
        )
        text = f"{name} converges {1 - episodes / 800:.0%} sooner than ac ({episodes} episodes, not 800)"
        yield Claim("Fig. 8", text, _sooner(name, "ac"), _COARSE, _ENOUGH * (1 - episodes / 800))


def _savings_claimed(where: str, study: str, column: str, what: str, shares: Sequence[float]) -> Iterator[Claim]:
    for rival, share in zip(RIVALS, shares, strict=False):
        reason = {"alloff": _NEVER_LOCAL, "local": "A vehicle's own CPU is not that slow or dear."}.get(rival, _PLATEAU)
        text = f"dcom's {what} is {share:.0%} below {rival}'s"
        yield Claim(where, text, _mean_saving(study, rival, column), reason, _ENOUGH * share)


def _trend(where: str, text: str, measure: Measure, needs: tuple[float, float], reason: str = _BLIND) -> Claim:
    return Claim(where, text, measure, reason, *needs)


def _comparisons() -> Iterator[Claim]:
    yield from _savings_claimed("Fig. 9", "rvs", DELAY, "delay", (0.40, 0.61, 0.38))
    yield _trend("Fig. 9", "dcom's delay rises from 10 to 30 RVs", _change("rvs", DELAY, "10", "30"), _RISING)
    text = "local's delay stays within 5% from 10 to 30 RVs"
    yield _trend("Fig. 9", text, _change("rvs", DELAY, "10", "30", "local"), _STEADY, "The fleets differ by chance.")
    reason = "Only computing locally trades energy for time, and only some seeds learn it, at the highest weight."
    yield _trend(
        "Fig. 10", "dcom's delay falls from weight 0.1 to 0.9", _change("weight", DELAY, "0.1", "0.9"), _FALLING, reason
    )
    yield _trend(
        "Fig. 10",
        "dcom's energy rises from weight 0.1 to 0.9",
        _change("weight", ENERGY, "0.1", "0.9"),
        _RISING,
        reason,
    )
    yield from _savings_claimed("Table V", "weight", COST, "cost", (0.49, 0.69, 0.27, 0.93))
    reason = "Seconds and joules are added unscaled, so the cost follows the weight of whichever is larger."
    text = "local costs the same at weights 0.1 and 0.9"
    yield _trend("Table V", text, _change("weight", COST, "0.1", "0.9", "local"), _STEADY, reason)
    yield Claim("Table V", "dcom's cost is least at weight 0.7", _lead_of_weight, reason)
    for what, column in (("delay", DELAY), ("energy", ENERGY)):
        yield _trend(
            "Fig. 11", f"dcom's {what} falls from 10 to 40 MHz", _change("bandwidth", column, "10e6", "40e6"), _FALLING
        )
        text, reason = f"dcom's {what} changes by under 5% from 30 to 40 MHz", "Upload time still falls with bandwidth."
        yield _trend("Fig. 11", text, _change("bandwidth", column, "30e6", "40e6"), _STEADY, reason)
    yield _trend("Fig. 12", "dcom's delay falls from 1 to 9 GHz", _change("capacity", DELAY, "1e9", "9e9"), _FALLING)
    yield from _savings_claimed("Fig. 13", "capacity", ENERGY, "energy", (0.358, 0.744, 0.23))
    reason = (
        "Its state does not show the RSU's speed, and the actor was trained at 4 to 8 GHz unless the budget is full."
    )
    yield _trend(
        "Fig. 13", "dcom's energy falls from 1 to 3 GHz", _change("capacity", ENERGY, "1e9", "3e9"), _FALLING, reason
    )
    for where, what, column in (("Fig. 14", "delay", DELAY), ("Fig. 15", "energy", ENERGY)):
        yield _trend(
            where, f"dcom's {what} rises with the data size", _change("size", column, SIZES[0], SIZES[-1]), _RISING
        )
    text, reason = (
        "At 500-1000 KB, local's delay passes the longest deadline, 2 s",
        "It is just above, and fleets differ by seed.",
    )
    yield Claim(
        "Fig. 14",
        text,
        lambda seed: seed.at("size", "local", DELAY, SIZES[2]),
        reason,
        _LONGEST_DEADLINE_S,
        form="{:.2f} s",
    )
    for where, study, what, columns in (
        ("Fig. 9", "rvs", "delay", [DELAY]),
        ("Table V", "weight", "cost", [COST]),
        ("Fig. 11", "bandwidth", "delay and energy", [DELAY, ENERGY]),
        ("Fig. 12, 13", "capacity", "delay and energy", [DELAY, ENERGY]),
        ("Fig. 14, 15", "size", "delay and energy", [DELAY, ENERGY]),
    ):
        text = f"dcom has the least {what} of the five at every point (its smallest lead)"
        yield Claim(
            where,
            text,
            _least_lead(study, *columns),
            "It ties with the other learners, and local is quicker wherever the RSUs are overloaded.",
        )


def _cell() -> Iterator[Claim]:
    def least_lead(study: str, rival: str) -> Measure:
        return lambda seed: min(_savings(seed, study, rival, CELL_ENERGY, "spbddpg"))

    def change(study: str, first: str, last: str) -> Measure:
        return _change(study, CELL_ENERGY, first, last, "spbddpg")

    def rounds(seed: OneSeed) -> float:
        return seed.updates_to_converge("spbddpg", "devices", "30")

    reason = "Its reward keeps creeping up as the exploration narrows, and it wavers from round to round."
    yield Claim("Cell, Fig. 2", "spbddpg has converged by round 19", rounds, reason, -math.inf, 19.5, "{:.0f}")
    level = "It leads at most points, but at some REINFORCE, with the same decoder and steps, comes as close."
    for where, study in (("Cell, Fig. 3a", "devices"), ("Cell, Fig. 3b", "deadline"), ("Cell, Fig. 3c", "server")):
        for rival in ("minimum", "reinforce"):
            text = f"spbddpg takes less energy than {rival} at every point (its smallest lead)"
            yield Claim(where, text, least_lead(study, rival), level)
    reason = "Only some of the drawn cells need more than 4e9 cycles, and none over 5e9."
    for where, text, measure, needs in (
        ("3a", "rises from 10 to 35 devices", change("devices", "10", "35"), _RISING),
        ("3b", "falls from a deadline of 50 to 300 ms", change("deadline", "0.05", "0.3"), _FALLING),
        ("3c", "falls from 4e9 to 6e9 server cycles", change("server", "4e9", "6e9"), _FALLING),
        ("3c", "changes by under 5% from 6e9 to 8e9", change("server", "6e9", "8e9"), _STEADY),
    ):
        yield _trend(f"Cell, Fig. {where}", f"spbddpg's energy {text}", measure, needs, reason)


def judge(claim: Claim, values: Sequence[float]) -> dict[str, Any]:
    facts = {"where": claim.where, "claim": claim.text, "seeds": len(values)}
    if not values:
        return facts | {
            "mean": None,
            "low": None,
            "high": None,
            "measured": "",
            "verdict": "not measured",
            "reason": "",
        }
    mean, low, high = found = estimate(values)
    measured, verdict = claim.form.format(mean), "within noise"
    if low is not None and high is not None:
        measured += f" ({claim.form.format(low)} to {claim.form.format(high)})"
        if claim.least < low and high < claim.most:
            verdict = "holds"
        elif high <= claim.least or claim.most <= low:
            verdict = "does not hold"
    explained = verdict != "holds" and low is not None
    return facts | found._asdict() | {"measured": measured, "verdict": verdict, "reason": claim.reason * explained}


def check_claims(measured: Measured, seeds: Sequence[int]) -> list[dict[str, Any]]:
    verdicts = []
    for claim in (*_learning(), *_comparisons(), *_cell()):
        values = []
        for seed in seeds:
            with contextlib.suppress(LookupError, ZeroDivisionError, statistics.StatisticsError):
                values.append(claim.measure(OneSeed(measured, seed)))
        verdicts.append(judge(claim, values))
    return verdicts
