"""Applies `--set` texts and `overrides` dictionaries to the keys of a settings file.

However an override is written, a section's keys are merged into those that are there, and any other value replaces.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from offramp.decoding import folded
from offramp.errors import InputError
from offramp.settings import DISTRIBUTIONS, Origins, Overrides, holds_names, parse_yaml, plain, steps_of

_MAX_SHOWN_CHARACTERS = 100

Keys = dict[str, Any]
Remove = Callable[[Keys, Sequence[str], Any], bool]
"""Takes all the keys, the steps to one, and its new value. It returns whether it has removed something instead."""


class _Assignment(NamedTuple):
    """One key with its new value. `words` are the text that gave it, or None if a dictionary did."""

    steps: list[str]
    value: Any
    words: str | None

    @property
    def source(self) -> str:
        return self.words or f"overrides[{'.'.join(self.steps)!r}]"


def override(settings: Keys, overrides: Overrides, option: str, remove: Remove = lambda *_: False) -> Origins:
    """Apply each override to the settings, and return which gave each key. A number in a key picks a list's item."""
    origins = {}
    pending = list(_assignments(overrides, option))
    pending.reverse()
    while pending:
        assignment = pending.pop()
        steps, value, words = assignment
        if steps[1:] and steps[-1] in DISTRIBUTIONS and not holds_names(steps[:-1]):
            value = {steps.pop(): value}
        try:
            if _is_section(steps, value):
                _make_section(settings, steps, value)
                pending += (_Assignment(steps_of(key, steps), value[key], words) for key in reversed(value))
            elif not remove(settings, steps, value):
                parent, key = locate(settings, steps)
                parent[key] = plain(value, steps)
        except InputError as error:
            raise InputError(f"{assignment.source}: {error}") from None
        if not _is_section(steps, value) or not value:
            # It may have come from --vary or from Python, too.
            origins[tuple(steps)] = assignment.source.replace(option, "override", 1)[:_MAX_SHOWN_CHARACTERS]
    return origins


def leaves(overrides: Mapping[str, Any], under: Sequence[str] = ()) -> Iterator[tuple[list[str], Any]]:
    """Yield the steps to each key of a dotted or nested dictionary, with its value."""
    for key, value in overrides.items():
        steps = steps_of(key, under)
        if isinstance(value, Mapping) and value and steps[-1] != "after":
            yield from leaves(value, steps)
        else:
            yield steps, plain(value, steps)


def locate(settings: Keys, steps: Sequence[str]) -> tuple[Any, Any]:
    """Return the dictionary or list that holds a key, and the key's name or position there. Missing ones are added."""
    parent: Any = settings
    for depth in range(len(steps) - 1):
        key = _key_in(parent, steps, depth)
        child = _value_at(parent, key)
        parent[key] = {} if child is None else copy.copy(child)  # A YAML alias may share it with another key.
        parent = parent[key]
    return parent, _key_in(parent, steps, len(steps) - 1)


def _assignments(overrides: Overrides, option: str) -> Iterator[_Assignment]:
    if isinstance(overrides, Mapping):
        yield from (_Assignment(steps_of(key), value, None) for key, value in overrides.items())
        return
    for assignment in [overrides] if isinstance(overrides, str) else overrides or ():
        key, equals, text = str(assignment).partition("=")
        words = f"{option} {assignment}"
        if not equals or not text.strip():
            raise InputError(f"{words}: write it as KEY=VALUE")
        yield _Assignment(steps_of(key), parse_yaml(text, words, steps_of(key)), words)


def _is_section(steps: Sequence[str], value: Any) -> bool:
    """Return whether a value holds keys to merge. A distribution and a subtask's `after` are each one value."""
    if not isinstance(value, Mapping):
        return False
    if holds_names(steps):
        return steps[-1] != "after"
    return not any(folded(str(key)) in DISTRIBUTIONS for key in value)


def _make_section(settings: Keys, steps: Sequence[str], section: Mapping[Any, Any]) -> None:
    """Put an empty section in place of a value that these keys cannot be merged into, such as a file's name."""
    parent, key = locate(settings, steps)
    old = _value_at(parent, key)
    picks_items = bool(section) and all(str(name)[:1].isdecimal() for name in section)
    if not isinstance(old, dict) and not (isinstance(old, list) and picks_items):
        parent[key] = {}


def _value_at(parent: Any, key: Any) -> Any:
    return parent[key] if isinstance(parent, list) else parent.get(key)


def _key_in(parent: Any, steps: Sequence[str], depth: int) -> Any:
    """Return the position or name in `parent` that a step means. A user's own name may differ in its case."""
    name = steps[depth]
    if isinstance(parent, list) and name.isdecimal() and int(name) < len(parent):
        return int(name)
    if not isinstance(parent, dict):
        raise InputError(f"`{'.'.join(steps[:depth])}` has no `{name}`")
    if not holds_names(steps[:depth]):
        return name
    alike = [one for one in parent if folded(str(one)) == folded(name)]
    return alike[0] if len(alike) == 1 else name
