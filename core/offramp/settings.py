"""Settings that users type: YAML files and values, checked by a pydantic model."""

import contextlib
import difflib
import functools
import itertools
import json
import os
import re
import typing
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, GetJsonSchemaHandler, ValidationError
from pydantic_core import ErrorDetails

from offramp.decoding import folded, text_of, tidy
from offramp.errors import InputError

MAX_FILE_BYTES = 32_000_000
MAX_VALUES = 5_000_000
MAX_DEPTH = 16
DISTRIBUTIONS = ("exponential", "lognormal", "one_of")
_MAX_PROBLEMS_SHOWN = 5
# How JSON writes a character such as an emoji, and YAML does not.
_SURROGATE_PAIR = re.compile(r"(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# What a list's comma makes of 100,000 or 0,05. A number that stands alone does not begin with a zero.
_CUT_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,2}),0\d+(\.\d*)?")
# The keys under these are users' own names, whose letter case counts.
_HOLD_NAMES = ("after", "classes", "attributes")

Value = TypeVar("Value")
Model = TypeVar("Model", bound=BaseModel)
Overrides = str | Iterable[str] | Mapping[str, Any] | None
"""`a.b=VALUE` texts, or a dictionary whose keys are dotted or nested."""
Origins = Mapping[tuple[str, ...], str]
"""For the steps to each key that was overridden, the words that did it."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def _whole_number(value: Any) -> Any:
    is_scientific = isinstance(value, str) and re.fullmatch(r"[\d.]+[eE]\+?\d+", value)
    return float(value) if is_scientific else value


def _lower_case(value: Any) -> Any:
    return folded(value) if isinstance(value, str) else value


_key_in_lower_case = functools.lru_cache(_lower_case)


def _spelled(key: Any, is_name: bool) -> Any:
    return key if is_name else _lower_case(key)


def holds_names(keys: Sequence[Any]) -> bool:
    """Return whether the mapping at the end of these keys has users' own names. A class may be named `after`."""
    return bool(keys) and keys[-1] in _HOLD_NAMES and not holds_names(keys[:-1])


def expanded(path: str | Path) -> Path:
    """Return the path with a leading tilde expanded, which a shell leaves in `--set key=~/file`.

    `Path.expanduser` would fail on a name such as `~old.csv`.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


def none_if_off(value: Any) -> Any:
    """Return None for any way of writing that something is off, and otherwise the value."""
    return None if str(value).strip().lower() in ("none", "false", "no", "off") else value


def as_list(value: Any) -> Any:
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


class OrOneItem:
    """Tells editors that a single value may stand for the list."""

    @staticmethod
    def __get_pydantic_json_schema__(source: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        several = handler(source)
        return {"anyOf": [several.get("items") or several["prefixItems"][0], several]}


Several = Annotated[list[Value], BeforeValidator(as_list), OrOneItem]
UserPath = Annotated[Path, AfterValidator(expanded)]
Whole = Annotated[int, BeforeValidator(_whole_number)]
AnyCase = BeforeValidator(_lower_case)


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as text for the model to convert: YAML 1.1 misreads `10e6`, `010` and `no`."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def read(self, has_names: bool) -> Any:
        root = self.get_single_node()
        alternatives = root.value if isinstance(root, yaml.SequenceNode) else [root]
        self._with_names = set(alternatives if has_names else ())
        return root and self.construct_document(root)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        for first, second in itertools.pairwise(node.value if node.flow_style else ()):
            are_adjacent = second.start_mark.index == first.end_mark.index + 1
            are_plain = all(isinstance(one, yaml.ScalarNode) and not one.style for one in (first, second))
            if not (are_adjacent and are_plain):
                continue
            text = f"{first.value},{second.value}"
            if _CUT_NUMBER.fullmatch(text):
                problem = (
                    f"`{text}` would be two values; write one number with a decimal point and no comma, "
                    "or put a space after the comma"
                )
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=first.start_mark)
        return super().construct_sequence(node, deep)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        has_names = node in self._with_names
        for key, value in node.value:
            name = _spelled(str(key.value), has_names)
            if name in _HOLD_NAMES and not has_names:
                self._with_names.add(value)
            if name in seen:
                raise yaml.MarkedYAMLError(problem=f"`{name}` is given twice; keep one", problem_mark=key.start_mark)
            seen.add(name)
        return {_spelled(key, has_names): value for key, value in super().construct_mapping(node, deep).items()}


def _refuse_oversized(text: str) -> None:
    """Count values as aliases would multiply them, before anything recurses into the document."""
    values = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, Loader=_TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            anchored[event.anchor] = MAX_VALUES  # Until it closes, an alias of it is an endless loop.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = values - before
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or values > MAX_VALUES:
            problem = f"over the limit of {MAX_DEPTH} levels of nesting or {MAX_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=typing.cast(Any, event.start_mark))


def _from_pairs(value: Any, has_names: bool, depth: int) -> Any:
    """Return parsed JSON, whose objects are tuples of pairs, as `_TextLoader` would give it."""
    if type(value) is not tuple and type(value) is not list:
        return value if value is None else json.dumps(value)
    if depth > MAX_DEPTH:
        raise ValueError("too deep")
    if type(value) is list:
        return [item if type(item) is str else _from_pairs(item, False, depth + 1) for item in value]
    mapping = {}
    for key, item in value:
        name = key if has_names else _key_in_lower_case(key)
        mapping[name] = (
            item if type(item) is str else _from_pairs(item, name in _HOLD_NAMES and not has_names, depth + 1)
        )
    if len(mapping) < len(value):
        raise ValueError("a key is given twice")
    return mapping


def _faultless_json(text: str, has_names: bool) -> Any:
    """Return the text's value if it is sound JSON, whose own parser is far faster than YAML's.

    None leaves it to YAML's, which can name a fault's line.
    """
    if text.lstrip().startswith("{") and sum(map(text.count, ",:[{")) < MAX_VALUES and not _SURROGATE.search(text):
        with contextlib.suppress(ValueError, RecursionError):
            pairs = json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=str)
            return _from_pairs(pairs, has_names, 1)
    return None


def parse_yaml(text: bytes | str, source: str, under: Sequence[str] = ()) -> Any:
    """Return the value of a YAML or JSON text. `under` are the keys that lead to it, or to each in this list."""
    try:
        text = tidy(text) if isinstance(text, str) else text_of(text)
        if _SURROGATE.search(text):
            text = _SURROGATE_PAIR.sub(lambda pair: json.loads(f'"{pair[0]}"'), text)
        settings = _faultless_json(text, holds_names(under))
        if settings is not None:
            return settings
        _refuse_oversized(text)
        return _TextLoader(text).read(holds_names(under))
    except yaml.MarkedYAMLError as error:
        problem = f"{error.problem} {error.context or ''}".strip()
        line = error.problem_mark.line if error.problem_mark else 0
        # Quoted with escapes, which is how a tab comes to light.
        near = "\n".join(one[:80] for one in str(text).splitlines()[max(line - 1, 0) : line + 1])
        hint = "; indent with spaces, not tabs" if "\t" in near else ""
        raise InputError(f"{source}, line {line + 1}: {problem}, near {near!r}{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{source}: not YAML or JSON text ({reason})") from None


def read_settings(path: Path) -> dict[str, Any]:
    """Return the keys in a YAML or JSON file."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(text) > MAX_FILE_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_FILE_BYTES // 10**6} MB")
    settings = parse_yaml(text, str(path))
    if not isinstance(settings, dict | None):
        raise InputError(f"{path}: expected `key: value` lines, in YAML or JSON")
    return settings or {}


def steps_of(dotted: Any, under: Sequence[str] = ()) -> list[str]:
    """Return the steps to a dotted key, after those `under` which it lies.

    All but users' own names are in lower case.
    """
    steps = list(under)
    for step in [str(dotted)] if holds_names(under) else str(dotted).strip().split("."):
        steps.append(_spelled(step, holds_names(steps)))
    return steps


def plain(value: Any, under: Sequence[Any] = ()) -> Any:
    """Return a value as YAML would give it: NumPy's numbers as plain ones, arrays as lists, and paths as text."""
    if isinstance(value, Mapping):
        spelled = {_spelled(key, holds_names(under)): item for key, item in value.items()}
        return {key: plain(item, [*under, key]) for key, item in spelled.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def validate(model: type[Model], settings: dict[str, Any], source: str, origins: Origins | None = None) -> Model:
    """Return the settings as a checked model, or raise InputError with a line for each of the first few faults."""
    try:
        return model.model_validate(settings)
    except ValidationError as error:
        alike = defaultdict(list)  # The same fault in several items of a list is told once.
        for detail in error.errors(include_url=False):
            alike[detail["type"], *(step for step in _steps_to(detail) if isinstance(step, str))].append(detail)
    lines = []
    for first, *others in list(alike.values())[:_MAX_PROBLEMS_SHOWN]:
        items = len({tuple(_steps_to(one)) for one in others} - {tuple(_steps_to(first))})
        again = f" (likewise in {items:,} more)" if items else ""
        lines.append(f"{_origin(first, origins or {}) or source}: {_explain(model, first)}{again}")
    rest = len(alike) - len(lines)
    if rest > 0:
        lines.append(f"{source}: and {rest:,} more")
    raise InputError("\n".join(lines))


def _steps_to(detail: ErrorDetails) -> list[str | int]:
    # Tags of a union's alternatives are written in angle brackets, and mean nothing to users.
    steps = [step for step in detail["loc"] if not (isinstance(step, str) and step.startswith("<"))]
    if steps and isinstance(steps[-1], int) and not isinstance(detail["input"], dict):
        steps.pop()  # The position in a range, which may have been typed as one number.
    return steps


def _origin(detail: ErrorDetails, origins: Origins) -> str | None:
    """Return the last override that gave the faulty key. An unknown key may have been given on the way to another."""
    steps = tuple(map(str, _steps_to(detail)))
    is_unknown = detail["type"] == "extra_forbidden"
    for given, words in reversed(list(origins.items())):
        if steps[: len(given)] == given or (is_unknown and given[: len(steps)] == steps):
            return words
    return None


def _explain(model: type[BaseModel], detail: ErrorDetails) -> str:
    """Return one of pydantic's errors in the user's terms."""
    steps = _steps_to(detail)
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if detail["type"] == "extra_forbidden":
        return f"unknown key `{key}`; {_key_meant(model, steps)}"
    if detail["type"] == "missing":
        return f"`{key}` is missing"
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if detail["type"] in ("float_parsing", "int_parsing", "finite_number"):
        kind = "whole" if detail["type"] == "int_parsing" else "finite"
        message = f"must be a {kind} number, with no unit"
        if "," in str(detail["input"]):
            message += " or comma (write a decimal point, and a range as [low, high])"
    elif detail["type"] in ("model_type", "dict_type"):
        message = "must hold `key: value` pairs"
        if detail["type"] == "model_type":
            message += f", with keys such as {', '.join(_names_in(_section_at(model, steps))[:3])}"
    if isinstance(detail["input"], str | int | float | None):
        message += f"; got {'nothing' if detail['input'] is None else str(detail['input'])[:60]}"
    if detail["type"] == "float_parsing" and re.search(r"\d ?[^\W\d]+$", str(detail["input"])):
        message += " (20 ms is 0.02, and 6 GHz is 6e9)"
    return f"`{key}` {message}" if key else message


def _key_meant(model: type[BaseModel], steps: Sequence[str | int]) -> str:
    """Return a hint for an unknown key, which may lack its unit, be misspelt, or belong in another section."""
    name = str(steps[-1])
    section = _section_at(model, steps[:-1])
    known = _names_in(section)

    def is_meant(key: str) -> bool:
        return name in (key, key.rpartition("_")[0])

    path = "".join(f"{step}." for step in steps[:-1])
    for meant in (
        list(dict.fromkeys([*difflib.get_close_matches(name, known, n=1, cutoff=0.8), *filter(is_meant, known)])),
        [path + ".".join(keys) for keys in _nearest(section, is_meant)],
        [".".join(keys) for keys in _nearest(model, name.__eq__)],
        difflib.get_close_matches(name, known, n=1),
    ):
        if meant:
            return f"did you mean {' or '.join(f'`{key}`' for key in meant)}?"
    return f"the keys here are {', '.join(known)}"


def _nearest(model: type[BaseModel], is_meant: Callable[[str], bool]) -> list[tuple[str, ...]]:
    """Return the steps to the keys that may be meant, at the first level that has any."""
    level: list[tuple[tuple[str, ...], type[BaseModel]]] = [((), model)]
    while level:
        if found := [(*path, key) for path, section in level for key in _names_in(section) if is_meant(key)]:
            return found
        fields = (((*path, key), field) for path, section in level for key, field in section.model_fields.items())
        level = [(path, section) for path, field in fields for section in _sections(field.annotation)[:1]]
    return []


def _names_in(section: type[BaseModel]) -> list[str]:
    return [field.alias or key for key, field in section.model_fields.items()]


def _section_at(model: type[BaseModel], steps: Sequence[str | int]) -> type[BaseModel]:
    """Return the model at those steps. Where a key takes one section or a list of another, the list comes last."""
    options = [model]
    for depth, step in enumerate(steps):
        is_item = isinstance(step, int) or holds_names(steps[:depth])
        options = options[-1:] if is_item else _sections(options[0].model_fields[str(step)].annotation)
    return options[0]


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for argument in typing.get_args(annotation) for section in _sections(argument)]
