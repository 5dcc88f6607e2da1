"""Loads the policies that are played side by side, and gives each a name of its own.

A label may stand for several checkpoints, one for each seed with which a *method* was trained.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from offramp.errors import InputError
from offramp.policies import HINDSIGHT, Policy, PolicySource, load_offline_policy, load_policy, mixed
from offramp.scenario import ResolvedScenario

GREEDY = "greedy"
TUNED = "tuned"
BASELINES = (GREEDY, "mec", "local")
"""These are played in every comparison."""

Checkpoints = PolicySource | Iterable[PolicySource]
"""One policy, or a method's checkpoints."""
Sources = Iterable[PolicySource] | Mapping[str, Checkpoints]
"""Several policies, perhaps by their labels."""
Contenders = Mapping[str, Sequence[Policy]]
"""For each name, its policy, or its method's checkpoints."""


def reference_of(scenarios: Iterable[ResolvedScenario]) -> str:
    """Return the policy that all others are measured by. It must be free to use any actions that they may."""
    return TUNED if any(resolved.scenario.actions for resolved in scenarios) else GREEDY


def baselines_of(resolved: ResolvedScenario) -> list[str]:
    """Return the policies that every comparison in this scenario plays."""
    return list(dict.fromkeys([reference_of([resolved]), *BASELINES]))


def as_list(checkpoints: Checkpoints) -> list[PolicySource]:
    if isinstance(checkpoints, str | bytes) or callable(checkpoints) or not isinstance(checkpoints, Iterable):
        return [checkpoints]
    return list(checkpoints)


def load_side_by_side(sources: Sources, replays: int, baselines: Collection[str] = ()) -> dict[str, list[Policy]]:
    """Return the policies and the baselines by name, each once. `hindsight` may start from any of the others."""
    if isinstance(sources, Mapping):
        contenders = {
            str(name): [load_offline_policy(source, replays) for source in _checked(name, own)]
            for name, own in sources.items()
        }
    else:
        loaded = [load_offline_policy(source, replays) for source in _distinct(sources)]
        contenders = {name: [policy] for name, policy in _by_name(loaded, baselines).items()}
    for name in baselines:
        if [policy.fingerprint for policy in contenders.setdefault(name, [load_policy(name)])] != [name]:
            raise InputError(f"`{name}` is a baseline of this comparison; give your policy another name")
    policies = (policy for own in contenders.values() for policy in own)
    rivals = [policy for policy in policies if not policy.needs_future and policy.name != "scripted"]
    return {name: [policy.with_starts(rivals) for policy in own] for name, own in contenders.items()}


def load_mixed_fleets(
    sources: Sources, share: float | None, others: Policy, baselines: Collection[str]
) -> dict[str, list[Policy]]:
    """Return each policy mixed with `others`, and then `others` and the baselines on the whole fleet.

    A mix goes by its policy's name, unless that policy also plays on the whole fleet.
    """
    others_name = others.name
    if others_name in baselines and others.is_bare_function:
        others_name += "'"
    whole_fleets = {others_name: [others]} | load_side_by_side((), 1, baselines)
    mixes: dict[str, list[Policy]] = {}
    for name, checkpoints in load_side_by_side(sources, 1).items():
        label = f"{name}+{others.name}" if name in whole_fleets else name
        mixes[label] = [mixed(policy, share, others, name) for policy in checkpoints]
    return mixes | whole_fleets


def checkpoint_names(checkpoints: Sequence[Policy]) -> list[str]:
    """Return what tells a method's checkpoints apart. In a mix, that is the policy with the share."""
    return numbered_if_alike([policy.policies[policy.layers[-1].name].name for policy in checkpoints])


def numbered_if_alike(names: Sequence[str]) -> list[str]:
    """Return a method's names, made distinct. Functions that were made by one function all have the same."""
    if len(set(names)) == len(names):
        return list(names)
    return [f"{name} #{number}" for number, name in enumerate(names, 1)]


def fingerprints_of(contenders: Contenders) -> dict[str, str | list[str]]:
    """Return each policy's fingerprint for run.json, or a list of them for a method."""
    fingerprints = {name: [policy.fingerprint for policy in own] for name, own in contenders.items()}
    return {name: own if len(own) > 1 else own[0] for name, own in fingerprints.items()}


def label_sources(sources: Sources) -> dict[str, list[PolicySource]]:
    """Return a sweep's policies by name, not yet loaded. A function never takes the name of another policy."""
    if isinstance(sources, Mapping):
        labelled = {str(name): _checked(name, own) for name, own in sources.items()}
        for name in labelled:
            if name.lower() in BASELINES:
                check_is_built_in(name, labelled[name])
        return labelled
    labelled = {}
    taken = {*BASELINES, *(str(source).lower() for source in sources if not callable(source))}
    for source in _distinct(sources):
        name = load_policy(source).name if callable(source) else str(source)
        while callable(source) and (name.lower() in taken or name in labelled):
            name += "'"
        labelled[name] = [source]
    return labelled


def check_is_built_in(name: str, sources: Sequence[PolicySource]) -> None:
    """Raise InputError unless the label stands for the built-in policy of that name."""
    if [str(source).lower() for source in sources] != [name.lower()]:
        raise InputError(f"`{name}` is a built-in policy; give yours another name")


def _distinct(sources: Iterable[PolicySource]) -> list[PolicySource]:
    sources = list(sources)
    if any(as_list(source) != [source] for source in sources):
        raise InputError('a method of several seeds needs a name, as in {"PPO": ["a.onnx", "b.onnx"]}')
    return list(dict.fromkeys(sources))


def _checked(name: str, checkpoints: Checkpoints) -> list[PolicySource]:
    sources = as_list(checkpoints)
    if not sources:
        raise InputError(f"method `{name}` has no checkpoint; give it a policy for each training seed")
    if len(sources) > 1 and any(str(source).lower() == HINDSIGHT for source in sources):
        raise InputError(f"`{HINDSIGHT}` is a search, so it cannot be a seed of method `{name}`")
    return sources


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
