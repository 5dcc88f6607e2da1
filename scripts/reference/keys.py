"""The page of a scenario's keys, from their JSON Schema."""

from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from offramp.scenario.schema import OUR_DEFAULT, Scenario
from reference.markdown import code_list, prose, table

Schema = dict[str, Any]

_INTRODUCTION = """\
This page lists every key of a scenario. [Scenarios](scenarios.md) shows how to write one, and
[The model](model.md) how each key is used. [Your own roads, links and workloads](inputs.md) says how files
are read.

- A *drawn* key takes one number, a range `[low, high]`, or [a distribution](scenarios.md#distributions).
- In a key, `N` stands for an item of a list, counted from 0. `NAME` is a name of your own.
- The defaults are the DCOM paper's setting. A dagger (†) marks one that we chose, because the paper leaves it open.
- An RV is a request vehicle, an SV a service vehicle, and an RSU a roadside unit."""
_TYPES = {"boolean": "`true` or `false`", "integer": "whole number", "number": "number", "string": "text"}
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}


def blocks() -> Iterator[str]:
    scenario = Scenario.model_json_schema()
    sections = scenario["$defs"]
    paths = defaultdict(list)
    for name, path in _sections_under(scenario, sections):
        paths[name].append(path)

    yield "# Scenario keys"
    yield _INTRODUCTION
    yield "## Top level"
    yield _table(scenario, "")
    tabled: list[Schema] = []
    for name, (path, *other_paths) in paths.items():
        section = sections[name]
        yield f"## `{path}`"
        yield prose(section["description"])
        if other_paths:
            yield f"The same keys stand under {code_list(other_paths, 'and')}."
        # A class of tasks has only keys that `tasks` has.
        if not any(section["properties"].items() <= keys.items() for keys in tabled):
            yield _table(section, f"{path}.")
        tabled.append(section["properties"])


def _sections_under(section: Schema, sections: dict[str, Schema], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the name and the dotted path of every section below this one, depth first."""
    for key, value in section["properties"].items():
        for name, path in _sections_of(value, prefix + key):
            yield name, path
            yield from _sections_under(sections[name], sections, f"{path}.")


def _sections_of(value: Schema, path: str) -> Iterator[tuple[str, str]]:
    """Yield the sections that one key may hold: by itself, in a list or by name."""
    if _is_one_or_several(value):
        yield from _sections_of(_forms(value)[1], path)
        return
    if "$ref" in value:
        yield value["$ref"].rpartition("/")[2], path
    if "items" in value:
        yield from _sections_of(value["items"], f"{path}.N")
    if "additionalProperties" in value:
        yield from _sections_of(value["additionalProperties"], f"{path}.NAME")
    for form in _forms(value):
        yield from _sections_of(form, path)


def _table(section: Schema, prefix: str) -> str:
    required = section.get("required", [])
    rows = []
    for key in sorted(section["properties"], key=lambda key: (key not in required, key)):
        value = section["properties"][key]
        default = "required" if key in required else _default(value)
        rows.append((f"`{prefix}{key}`", _takes(value), default, prose(value["description"])))
    return table(("key", "takes", "default", "meaning"), rows)


def _forms(value: Schema) -> list[Schema]:
    """Return a value's alternatives, but for the ways of leaving it out."""
    forms = [*value.get("anyOf", []), *value.get("oneOf", [])]
    return [form for form in forms if form not in ({"type": "null"}, {"const": "none"})]


def _is_one_or_several(value: Schema) -> bool:
    forms = _forms(value)
    return len(forms) == 2 and forms[1].get("items") == forms[0]


def _takes(value: Schema) -> str:
    """Return the words for what a key takes."""
    forms = _forms(value)
    if any(form.get("propertyNames") == {"const": "exponential"} for form in forms):
        one_number = _forms(forms[0])[0]
        return f"drawn {_takes(one_number)}"
    if _is_one_or_several(value):
        return f"{_takes(forms[0])} (one, or a list)"
    if forms:
        return "; or ".join(map(_takes, forms))
    if "$ref" in value:
        return "section"
    if "enum" in value or "const" in value:
        return code_list(value.get("enum") or [value["const"]])
    if "prefixItems" in value:
        return "pair"
    if "items" in value:
        return f"list of {_takes(value['items'])}s"
    if "additionalProperties" in value:
        return f"{_takes(value['additionalProperties'])} (by name)"
    if value.get("format") == "path":
        return "path"
    return ", ".join(filter(None, (_TYPES[value["type"]], _bounds(value))))


def _bounds(value: Schema) -> str:
    if "minimum" in value and "maximum" in value:
        return f"{_number(value['minimum'])} to {_number(value['maximum'])}"
    return " and ".join(f"{words} {_number(value[bound])}" for bound, words in _BOUNDS.items() if bound in value)


def _default(value: Schema) -> str:
    default = value["default"]
    dagger = "†" if OUR_DEFAULT.items() <= value.items() else ""
    is_told_elsewhere = default in (None, []) or isinstance(default, dict)
    return dagger if is_told_elsewhere else f"`{_as_typed(default)}`{dagger}"


def _as_typed(default: Any) -> str:
    if isinstance(default, bool | str):
        return str(default).lower()
    if isinstance(default, list):
        items = [_as_typed(item) for item in default]
        return items[0] if len(set(items)) == 1 else f"[{', '.join(items)}]"
    return _number(default)


def _number(value: float) -> str:
    """Return a number as a scenario would have it, such as 0.005 or 30e6."""
    if value == 0 or 0.001 <= abs(value) < 1e5:
        return f"{value:.6g}"
    exponent = 3 * (Decimal(str(value)).adjusted() // 3)
    return f"{value / 10**exponent:.6g}e{exponent}"
