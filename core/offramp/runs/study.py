"""Puts a scenario together with the user's own rules, which no scenario file names."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from offramp.errors import InputError
from offramp.rules import Rules, RulesSource, load_rules
from offramp.runs.folder import RunFolder
from offramp.scenario import ResolvedScenario, ScenarioSource, load_scenario
from offramp.settings import Overrides


def load_study(source: ScenarioSource, overrides: Overrides, rules: RulesSource) -> ResolvedScenario:
    """Return a scenario that is to be played, with the rules. Raise InputError if they do not go together."""
    resolved = load_with_rules(source, overrides, load_rules(rules))
    refuse_idle_rules([resolved])
    return resolved


def load_with_rules(source: ScenarioSource, overrides: Overrides, rules: Rules | None) -> ResolvedScenario:
    """Return one of several scenarios that share the rules. It need not have a use for each."""
    resolved = load_scenario(source, overrides)
    if rules is None and isinstance(source, str | os.PathLike):
        _refuse_replay_without_rules(Path(source))
    return resolved.with_rules(rules)


def refuse_idle_rules(scenarios: Iterable[ResolvedScenario]) -> None:
    """Raise InputError if the scenarios have the rule `queue_key`, and none would ever ask it."""
    if all(one.rules and "queue_key" in one.rules.functions and not one.custom_queues for one in scenarios):
        raise InputError(
            "the rule `queue_key` has no effect, since no computer has `discipline: custom`; "
            "set that, as with --set rsus.discipline=custom, or remove the rule"
        )


def _refuse_replay_without_rules(file: Path) -> None:
    """Raise InputError for the scenario of a run that had rules. Without them, it would quietly give other figures."""
    folder = RunFolder(file.parent)
    name = None
    if file == folder.scenario_file:
        with contextlib.suppress(InputError):  # It is no run's folder.
            name = folder.manifest().get("rules")
    if name:
        raise InputError(
            f"{file} was played with the rules {name}; give them with --rules, or in Python `rules=`. "
            "For the built-in rules, play a copy of that file under another name"
        )
