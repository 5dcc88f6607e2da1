"""A fleet whose RVs have different policies. Those that have the same one are an *arm*."""

import hashlib
import math
import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.policies.policy import Assignment, Layer, NetworkPolicy, Policy


def check_share(share: object) -> float:
    """Return `--share` as a float, or raise InputError."""
    if isinstance(share, bool) or not isinstance(share, numbers.Real) or not 0 <= float(share) <= 1:
        raise InputError(f"`share` must be a number from 0 to 1, such as 0.25; got {share!r:.80}")
    return float(share)


def share_of(rv_ids: Collection[str], share: float) -> list[str]:
    """Return the RVs that make up this share of the fleet, in listed order.

    They are the first in an order that their ids alone decide, so a larger share contains a smaller.
    """
    ranked = sorted(rv_ids, key=lambda name: hashlib.sha256(name.encode(errors="surrogatepass")).digest())
    chosen = set(ranked[: math.floor(share * len(ranked) + 0.5)])
    return [name for name in rv_ids if name in chosen]


def names_by_vehicle(layers: Iterable[Layer], rv_ids: Collection[str]) -> dict[str, str]:
    """Return the name of each RV's policy, which is that of the last layer that takes in the RV."""
    return {vehicle: layer.name for layer in layers for vehicle in share_of(rv_ids, layer.share)}


class Mix(Assignment):
    """Policies in layers, each on a share of the fleet. It can decide only once it knows the RVs: see `for_fleet`."""

    def __init__(self, layers: Sequence[Layer], policies: Mapping[str, Policy], rv_ids: Collection[str] = ()) -> None:
        self._layers = list(layers)
        self._policies = dict(policies)
        self._rv_ids = list(rv_ids)
        self._top = policies[layers[-1].name]

        self.name = ", ".join(f"{name} on {100 * share:g}%" for name, share in reversed(layers[1:]))
        self.name += f", {layers[0].name} on the rest"
        self.fingerprint = " ".join(f"{policies[name].fingerprint} {share!r}" for name, share in layers)
        self.metadata = self._top.metadata
        self.keeps_notes = any(policy.keeps_notes for policy in policies.values())

        names = names_by_vehicle(layers, rv_ids)
        super().__init__(lambda vehicle: self._policies[names[vehicle]])

    def __reduce__(self) -> tuple[Any, ...]:
        return Mix, (self._layers, self._policies, self._rv_ids)

    @property
    def network(self) -> NetworkPolicy | None:
        return self._top.network

    @property
    def layers(self) -> list[Layer]:
        return self._layers

    @property
    def policies(self) -> Mapping[str, Policy]:
        return self._policies

    def for_fleet(self, rv_ids: Collection[str]) -> "Mix":
        return Mix(self._layers, self._policies, rv_ids)

    def save(self, folder: Path) -> dict[str, object]:
        """Return the layers. `kept.keep_policy` saves each one's policy in a folder of its own."""
        return {"layers": self._layers}


def over(policy: Policy, rv_ids: Collection[str], more: Sequence[tuple[Layer, Policy]] = ()) -> Policy:
    """Return the policy, ready to decide for that fleet, with `more` layers on top."""
    if not more:
        return policy.for_fleet(rv_ids)
    layers = list(policy.layers)
    policies = dict(policy.policies)
    for layer, layer_policy in more:
        layers.append(layer)
        policies[layer.name] = layer_policy
    return Mix(layers, policies, rv_ids)


def mix_of(policy: Policy, share: float, others: Policy, name: str | None = None) -> Mix:
    """Return a mix with `policy`, under `name` if one is given, on that share of the RVs and `others` on the rest."""
    name = name or policy.name
    other_name = others.name
    if name == other_name and policy.fingerprint != others.fingerprint:
        other_name += "'"  # Two functions may well share a name.
    return Mix([Layer(other_name), Layer(name, share)], {other_name: others, name: policy})


def facts_of(layers: Sequence[Layer]) -> dict[str, Any]:
    """Return the keys `policy`, and for a mix `share` and `others`, as summaries and run.json have them."""
    facts: dict[str, Any] = {"policy": layers[-1].name}
    if len(layers) > 1:
        facts["share"] = layers[-1].share
        facts["others"] = layers[0].name
    return facts


def layers_in(facts: Mapping[str, Any]) -> list[Layer]:
    """Return the layers that `facts_of` wrote down."""
    if "others" in facts:
        return [Layer(facts["others"]), Layer(facts["policy"], check_share(facts["share"]))]
    return [Layer(facts["policy"])]
