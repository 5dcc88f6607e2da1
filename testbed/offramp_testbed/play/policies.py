"""Loads the policies that are played side by side, and gives each a name of its own."""

from collections.abc import Collection, Iterable, Mapping

from offramp.errors import InputError
from offramp.policies import Policy, PolicySource, load_offline_policy, load_policy, mixed

BASELINES = ("greedy", "mec", "local")
"""These are played in every comparison."""

Sources = Iterable[PolicySource] | Mapping[str, PolicySource]
"""Several policies, perhaps by their labels."""


def load_side_by_side(sources: Sources, replays: int, baselines: Collection[str] = ()) -> dict[str, Policy]:
    """Return the policies and the baselines by name, each once. `hindsight` may start from any of the others."""
    if isinstance(sources, Mapping):
        policies = {str(name): load_offline_policy(source, replays) for name, source in sources.items()}
    else:
        policies = _by_name([load_offline_policy(source, replays) for source in dict.fromkeys(sources)], baselines)
    for name in baselines:
        if policies.setdefault(name, load_offline_policy(name)).fingerprint != name:
            raise InputError(f"`{name}` is a baseline of every comparison; give your policy another name")
    rivals = [policy for policy in policies.values() if not policy.needs_future and policy.name != "scripted"]
    return {name: policy.with_starts(rivals) for name, policy in policies.items()}


def load_mixed_fleets(sources: Sources, share: float | None, others: Policy) -> dict[str, Policy]:
    """Return each policy mixed with `others`, and then `others` and the baselines on the whole fleet.

    A mix goes by its policy's name, unless that policy also plays on the whole fleet.
    """
    baselines = load_side_by_side((), 1, BASELINES)
    others_name = others.name
    if others_name in baselines and others.is_bare_function:
        others_name += "'"
    whole_fleets = {others_name: others} | baselines
    mixes: dict[str, Policy] = {}
    for name, policy in load_side_by_side(sources, 1).items():
        label = f"{name}+{others.name}" if name in whole_fleets else name
        mixes[label] = mixed(policy, share, others, name)
    return mixes | whole_fleets


def label_sources(sources: Sources) -> dict[str, PolicySource]:
    """Return a sweep's policies by name, not yet loaded. A function never takes the name of another policy."""
    if isinstance(sources, Mapping):
        labelled = {str(name): source for name, source in sources.items()}
        for name, source in labelled.items():
            if name.lower() in BASELINES and str(source).lower() != name.lower():
                raise InputError(f"`{name}` is a built-in policy; give yours another name")
        return labelled
    labelled = {}
    taken = {*BASELINES, *(str(source).lower() for source in sources if not callable(source))}
    for source in dict.fromkeys(sources):
        name = load_policy(source).name if callable(source) else str(source)
        while callable(source) and (name.lower() in taken or name in labelled):
            name += "'"
        labelled[name] = source
    return labelled


def _by_name(loaded: list[Policy], baselines: Collection[str]) -> dict[str, Policy]:
    """Return the policies by name. A function may share its name with another policy, and then gets a prime."""
    taken = {*baselines, *(policy.name for policy in loaded if not policy.is_bare_function)}
    policies: dict[str, Policy] = {}
    for policy in loaded:
        name = policy.name
        while policy.is_bare_function and (name in taken or name in policies):
            name += "'"
        policies.setdefault(name, policy)
    return policies
