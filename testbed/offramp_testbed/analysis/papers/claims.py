"""The claims that the papers' text or tables make, each as one number that a repetition measures."""

import math
import statistics
from collections.abc import Iterator, Sequence

from offramp_testbed.analysis.papers.measured import OneSeed
from offramp_testbed.analysis.papers.verdicts import Claim, Measure, Range
from offramp_testbed.play.sweeps.papers import RATES, RIVALS, SIZES, TABLE_WEIGHTS, UNTRAINED

DELAY = "paper_delay_s"
ENERGY = "mean_energy_j"
COST = "paper_cost"
CELL_ENERGY = "energy_j"

_LEEWAY = 0.2
_UNCHANGED = 0.05
_LONGEST_DEADLINE_S = 2.0
_ABOVE_ZERO = (0.0, math.inf)
_BELOW_ZERO = (-math.inf, 0.0)
_STEADY = (-_UNCHANGED, _UNCHANGED)
_CLEARLY_LOWER = (-math.inf, -_UNCHANGED)

_PLATEAU = "Every learner that trains settles on nearly the same rule: an open SV, else the RSU."
_ANY_RATE = "With our penalty on the logits, every rate reaches the same rule."
_PACE = "Our rates and updates are not the paper's, so neither is the pace, which also differs from seed to seed."
_NEVER_LOCAL = "DCOM itself hardly ever computes locally, so it is AllOff in effect."
_CROWDED_UPLINK = "Quicker RSUs bring the uploads closer together, so more of them share the uplink."
_NO_SV = "Without SVs the RSUs' queues grow long, and the reward falls to near zero."


def _about(amount: float) -> Range:
    """Return the range in which a claimed amount counts as reproduced. Far more than was claimed does not."""
    return amount - _LEEWAY * abs(amount), amount + _LEEWAY * abs(amount)


def _reward_gain(policy: str, over: str) -> Measure:
    return lambda seed: (seed.final_reward(policy) - seed.final_reward(over)) / abs(seed.final_reward(over))


def _rate_lead(study: str, others: Sequence[str]) -> Measure:
    def lead(seed: OneSeed) -> float:
        return seed.final_reward("dcom", study, "0.01") - max(seed.final_reward("dcom", study, one) for one in others)

    return lead


def _loss_at_highest_rate(seed: OneSeed) -> float:
    usual = seed.final_reward("dcom", "actor", "0.01")
    return (seed.final_reward("dcom", "actor", "0.1") - usual) / abs(usual)


def _sooner(policy: str, than: str) -> Measure:
    return lambda seed: 1 - seed.updates_to_converge(policy) / seed.updates_to_converge(than)


def _savings(seed: OneSeed, study: str, rival: str, column: str, policy: str = "dcom") -> list[float]:
    """Return the share by which the policy's figure is below the rival's, at each point of the study."""
    pairs = zip(seed.along(study, policy, column), seed.along(study, rival, column), strict=True)
    return [1 - own / other for own, other in pairs]


def _mean_saving(study: str, rival: str, column: str, policy: str = "dcom") -> Measure:
    return lambda seed: statistics.fmean(_savings(seed, study, rival, column, policy))


def _least_lead(study: str, *columns: str) -> Measure:
    return lambda seed: min(min(_savings(seed, study, rival, column)) for rival in RIVALS for column in columns)


def _change(study: str, column: str, first: str, last: str, policy: str = "dcom") -> Measure:
    return lambda seed: seed.at(study, policy, column, last) / seed.at(study, policy, column, first) - 1


def _lead_of_weight(seed: OneSeed) -> float:
    others = (seed.at("weight", "dcom", COST, weight) for weight in TABLE_WEIGHTS if weight != "0.7")
    return 1 - seed.at("weight", "dcom", COST, "0.7") / min(others)


def _learning() -> Iterator[Claim]:
    others = [rate for rate in RATES if rate != "0.01"]
    for where, study in (("Fig. 6a", "critic"), ("Fig. 6b", "actor")):
        text = f"The reward is highest with the {study}'s rate at 0.01 (its lead over the other three)"
        yield Claim(where, text, _rate_lead(study, others), _ABOVE_ZERO, _ANY_RATE, form="{:+.3f}")
    text = "An actor's rate of 0.1 earns significantly less than 0.01"
    yield Claim("Fig. 6b", text, _loss_at_highest_rate, _CLEARLY_LOWER, _ANY_RATE)
    # As a share of the reward with V2V, since the reward without it is too near zero to divide by.
    text = "V2V raises the reward by 13%, so without it the reward is 12% lower"
    yield Claim("Fig. 7", text, _reward_gain("dcom-no-v2v", "dcom"), _about(-0.13 / 1.13), _NO_SV)
    text = "Without V2V it converges 20% sooner (400 episodes, not 500)"
    reason = "Without SVs, all that it learns is to choose the RSU."
    yield Claim("Fig. 7", text, _sooner("dcom-no-v2v", "dcom"), _about(0.2), reason, "dcom-no-v2v")
    for name, gain, episodes in (("ac-jmpa", 0.045, 600), ("ac-iacn", 0.05, 730), ("dcom", 0.09, 500)):
        text = f"{name} earns {gain:.1%} more than ac"
        yield Claim("Fig. 8", text, _reward_gain(name, "ac"), _about(gain), _PLATEAU, name)
        text = f"{name} converges {1 - episodes / 800:.0%} sooner than ac ({episodes} episodes, not 800)"
        yield Claim("Fig. 8", text, _sooner(name, "ac"), _about(1 - episodes / 800), _PACE, name)


def _savings_claimed(where: str, study: str, column: str, what: str, shares: Sequence[float]) -> Iterator[Claim]:
    for rival, share in zip(RIVALS, shares, strict=False):
        reason = {"alloff": _NEVER_LOCAL, "local": "A vehicle's own CPU is not that slow or dear."}.get(rival, _PLATEAU)
        text = f"dcom's {what} is {share:.0%} below {rival}'s"
        yield Claim(where, text, _mean_saving(study, rival, column), _about(share), reason)


def _fleet_and_weight() -> Iterator[Claim]:
    yield from _savings_claimed("Fig. 9", "rvs", DELAY, "delay", (0.40, 0.61, 0.38))
    yield Claim("Fig. 9", "dcom's delay rises from 10 to 30 RVs", _change("rvs", DELAY, "10", "30"), _ABOVE_ZERO)
    text = "local's delay hardly changes from 10 to 30 RVs"
    measure = _change("rvs", DELAY, "10", "30", "local")
    yield Claim("Fig. 9", text, measure, _STEADY, "The fleets differ by chance.", None)
    reason = "Only computing locally trades energy for time, and only some seeds learn it, at the highest weight."
    for what, column, needs in (("delay falls", DELAY, _BELOW_ZERO), ("energy rises", ENERGY, _ABOVE_ZERO)):
        text = f"dcom's {what} from weight 0.1 to 0.9"
        yield Claim("Fig. 10", text, _change("weight", column, "0.1", "0.9"), needs, reason)
    yield from _savings_claimed("Table V", "weight", COST, "cost", (0.49, 0.69, 0.27, 0.93))
    reason = "Seconds and joules are added unscaled, so the cost follows the weight of whichever is larger."
    text = "local costs the same at weights 0.1 and 0.9"
    yield Claim("Table V", text, _change("weight", COST, "0.1", "0.9", "local"), _STEADY, reason, None)
    yield Claim("Table V", "dcom's cost is least at weight 0.7", _lead_of_weight, _ABOVE_ZERO, reason)


def _resources_and_size() -> Iterator[Claim]:
    for what, column in (("delay", DELAY), ("energy", ENERGY)):
        text = f"dcom's {what} falls from 10 to 40 MHz"
        yield Claim("Fig. 11", text, _change("bandwidth", column, "10e6", "40e6"), _BELOW_ZERO)
        text = f"dcom's {what} hardly changes from 30 to 40 MHz"
        reason = "Upload time still falls with bandwidth."
        yield Claim("Fig. 11", text, _change("bandwidth", column, "30e6", "40e6"), _STEADY, reason)
    yield Claim("Fig. 12", "dcom's delay falls from 1 to 9 GHz", _change("capacity", DELAY, "1e9", "9e9"), _BELOW_ZERO)
    yield from _savings_claimed("Fig. 13", "capacity", ENERGY, "energy", (0.358, 0.744, 0.23))
    text = "dcom's energy falls significantly from 1 to 3 GHz"
    reason = "Its state does not show the RSU's speed, so it does not turn to local computing when that is low."
    yield Claim("Fig. 13", text, _change("capacity", ENERGY, "1e9", "3e9"), _CLEARLY_LOWER, reason)
    text = "dcom's energy hardly changes from 3 to 9 GHz"
    yield Claim("Fig. 13", text, _change("capacity", ENERGY, "3e9", "9e9"), _STEADY, _CROWDED_UPLINK)
    for where, what, column in (("Fig. 14", "delay", DELAY), ("Fig. 15", "energy", ENERGY)):
        text = f"dcom's {what} rises with the data size"
        yield Claim(where, text, _change("size", column, SIZES[0], SIZES[-1]), _ABOVE_ZERO)
    yield Claim(
        "Fig. 14",
        "At 500-1000 KB, local's delay passes the longest deadline, 2 s",
        lambda seed: seed.at("size", "local", DELAY, SIZES[2]),
        (_LONGEST_DEADLINE_S, math.inf),
        "It comes that high only with the wait for earlier tasks, which eq. 23 leaves out.",
        None,
        "{:.2f} s",
    )


def _leads() -> Iterator[Claim]:
    for where, study, what, columns in (
        ("Fig. 9", "rvs", "delay", [DELAY]),
        ("Table V", "weight", "cost", [COST]),
        ("Fig. 11", "bandwidth", "delay and energy", [DELAY, ENERGY]),
        ("Fig. 12, 13", "capacity", "delay and energy", [DELAY, ENERGY]),
        ("Fig. 14, 15", "size", "delay and energy", [DELAY, ENERGY]),
    ):
        text = f"dcom has the least {what} of the five at every point (its smallest lead)"
        reason = "It ties with the other learners, and local is quicker wherever the RSUs are overloaded."
        yield Claim(where, text, _least_lead(study, *columns), _ABOVE_ZERO, reason)


def _cell() -> Iterator[Claim]:
    def least_lead(study: str, rival: str) -> Measure:
        return lambda seed: min(_savings(seed, study, rival, CELL_ENERGY, "spbddpg"))

    def rounds(seed: OneSeed) -> float:
        return seed.updates_to_converge("spbddpg", "devices", "30")

    reason = "The decoder gives it most of its reward from the start, and it learns from round 6 on."
    yield Claim("Cell, Fig. 2", "spbddpg converges at round 19", rounds, _about(19), reason, "spbddpg", "{:.0f}")
    reason = "It leads at most points, but at some REINFORCE, with the same decoder and steps, comes as close."
    for where, study in (("Cell, Fig. 3a", "devices"), ("Cell, Fig. 3b", "deadline"), ("Cell, Fig. 3c", "server")):
        for rival, why in (("minimum", ""), ("reinforce", reason)):
            text = f"spbddpg takes less energy than {rival} at every point (its smallest lead)"
            yield Claim(where, text, least_lead(study, rival), _ABOVE_ZERO, why, "spbddpg")
    reason = "Only some of the drawn cells need more than 4e9 cycles, and none over 5e9."
    for what, first, last, needs in (("falls", "4e9", "6e9", _BELOW_ZERO), ("hardly changes", "6e9", "8e9", _STEADY)):
        text = f"spbddpg's energy {what} from {first} to {last} server cycles"
        yield Claim(
            "Cell, Fig. 3c", text, _change("server", CELL_ENERGY, first, last, "spbddpg"), needs, reason, "spbddpg"
        )


def claims() -> list[Claim]:
    """Return the papers' claims, in the order of their figures."""
    return [*_learning(), *_fleet_and_weight(), *_resources_and_size(), *_leads(), *_cell()]


def controls() -> Iterator[Claim]:
    """Yield our own claims, which check that training did anything."""
    for name, study, column, what in (
        ("dcom", "ablations", COST, "costs less, in the paper's setting,"),
        ("spbddpg", "devices", CELL_ENERGY, "takes less energy, from 10 to 35 devices,"),
        ("reinforce", "devices", CELL_ENERGY, "takes less energy, from 10 to 35 devices,"),
    ):
        measure = _mean_saving(study, UNTRAINED[name], column, name)
        yield Claim("Control", f"{name} {what} than its untrained network", measure, _ABOVE_ZERO, learner=None)
