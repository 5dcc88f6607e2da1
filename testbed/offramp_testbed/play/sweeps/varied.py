"""The keys and values that a sweep is given, as the YAML text that its rows and jobs hold."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from offramp.errors import InputError
from offramp.overrides import leaves
from offramp.settings import Overrides, parse_yaml, steps_of


def as_assignments(overrides: Overrides) -> list[str]:
    """Return the overrides as texts `KEY=VALUE`."""
    if isinstance(overrides, Mapping):
        return [f"{'.'.join(steps)}={_as_yaml(value)}" for steps, value in leaves(overrides)]
    return [overrides] if isinstance(overrides, str) else list(overrides or ())


def parse_varied(vary: Mapping[str, Any] | Iterable[str]) -> dict[str, list[str]]:
    """Return each key's distinct values, from a list for each key or from texts `KEY=A,B` or `KEY=[A, B]`."""
    if isinstance(vary, Mapping):
        for steps, given in leaves(vary):
            if not (isinstance(given, list) and given):
                raise InputError(f"`vary` needs a list of values for `{'.'.join(steps)}`; got {given!r:.80}")
    varied: dict[str, list[str]] = {}
    for assignment in as_assignments(vary):
        typed_key, _, text = assignment.partition("=")
        steps = steps_of(typed_key.strip())
        key = ".".join(steps)
        values = parse_yaml(f"[{text.strip()}]", f"--vary {assignment}", steps)
        if len(values) == 1 and isinstance(values[0], list):
            values = values[0]
        if not key or not values or key.lower() in map(str.lower, varied):
            raise InputError(f"--vary {assignment}: write it as KEY=A,B,C, once for each key")
        varied[key] = list(dict.fromkeys(map(_as_yaml, values)))
    return varied


def _as_yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_as_yaml(key)}: {_as_yaml(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str | int | float | None):
        raise InputError(f"a key's value is a number, text, list or dictionary, not {value!r:.80}")
    is_plain = isinstance(value, str) and value and not set(value) & set(",:[]{}#&*!|>'\"%@`")
    return str(value) if is_plain else json.dumps(value)
