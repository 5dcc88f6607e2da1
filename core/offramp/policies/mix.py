"""A fleet whose RVs have different policies. Those that have the same one are an *arm*."""

import hashlib
import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from offramp.errors import InputError
from offramp.policies.policy import Assignment, Policy


class Layer(NamedTuple):
    """It gives that share of the RVs a policy, in place of what earlier layers gave them."""

    name: str
    share: float = 1.0


def check_share(share: object) -> float:
    if isinstance(share, bool) or not isinstance(share, numbers.Real) or not 0 <= float(share) <= 1:
        raise InputError(f"`share` must be a number from 0 to 1, such as 0.25; got {share!r:.80}")
    return float(share)


def share_of(rv_ids: Collection[str], share: float) -> list[str]:
    """The first in an order that their ids alone decide, so a larger share contains a smaller. They are as listed."""
    ranked = sorted(rv_ids, key=lambda name: hashlib.sha256(name.encode(errors="surrogatepass")).digest())
    chosen = set(ranked[: math.floor(share * len(ranked) + 0.5)])
    return [name for name in rv_ids if name in chosen]


def names_by_vehicle(layers: Iterable[Layer], rv_ids: Collection[str]) -> dict[str, str]:
    return {vehicle: layer.name for layer in layers for vehicle in share_of(rv_ids, layer.share)}


class Mix(Assignment):
    """`policies` are by their layers' names. It can decide only once it is `over` a fleet."""

    def __init__(self, layers: Sequence[Layer], policies: Mapping[str, Policy], rv_ids: Collection[str] = ()) -> None:
        self.layers, self.policies = list(layers), dict(policies)
        self.name = ", ".join(f"{name} on {100 * share:g}%" for name, share in layers[:0:-1])
        self.name += f", {layers[0].name} on the rest"
        self.fingerprint = " ".join(f"{policies[name].fingerprint} {share!r}" for name, share in layers)
        self.metadata = policies[layers[-1].name].metadata
        self.keeps_notes = any(policy.keeps_notes for policy in policies.values())
        self._rv_ids = list(rv_ids)
        names = names_by_vehicle(layers, rv_ids)
        super().__init__(lambda vehicle: self.policies[names[vehicle]])

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix, (self.layers, self.policies, self._rv_ids)


def over(policy: Policy, rv_ids: Collection[str], more: Sequence[tuple[Layer, Policy]] = ()) -> Policy:
    """Ready to decide for that fleet, with `more` layers on top."""
    if not (more or isinstance(policy, Mix)):
        return policy
    first = policy if isinstance(policy, Mix) else Mix([Layer(policy.name)], {policy.name: policy})
    policies = first.policies | {layer.name: one for layer, one in more}
    return Mix([*first.layers, *(layer for layer, _ in more)], policies, rv_ids)


def mix_of(policy: Policy, share: float, others: Policy, name: str | None = None) -> Mix:
    name, other_name = name or policy.name, others.name
    if name == other_name and policy.fingerprint != others.fingerprint:
        other_name += "'"  # Two functions may well share a name.
    return Mix([Layer(other_name), Layer(name, share)], {other_name: others, name: policy})


def facts_of(layers: Sequence[Layer]) -> dict[str, Any]:
    """`--policy`, `--share` and `--others`, as summaries and run.json have them."""
    rest = {"share": layers[-1].share, "others": layers[0].name} if len(layers) > 1 else {}
    return {"policy": layers[-1].name, **rest}


def layers_in(facts: Mapping[str, Any]) -> list[Layer]:
    if "others" in facts:
        return [Layer(facts["others"]), Layer(facts["policy"], check_share(facts["share"]))]
    return [Layer(facts["policy"])]
