"""The page of the Python interface, from its signatures and docstrings.

Annotations are quoted from the source, since each version of Python prints them in its own way.
"""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

import offramp
import offramp.env
from offramp import client
from offramp.policies import decision
from reference.aliases import aliases_in
from reference.markdown import prose

_INTRODUCTION = """\
This page lists what `offramp` and `offramp.env` export. [From Python](../how-to/python.md) shows it in use.
Other pages explain [a decision's fields](policy-interface.md) and
[the environments' options](environment-interface.md).
[Scenario keys](keys.md) lists what a `scenario` takes, and [the glossary](glossary.md) explains RV, SV and RSU."""
# A program is handed these, and never makes one.
_HANDED_OVER = {
    "Parts of a decision": (decision.Task, decision.Subtask, decision.Input, decision.Vehicle),
    "A connection to a live run": (client.Vehicle, client.Done),
}
_LINE_LENGTH = 100


def blocks() -> Iterator[str]:
    aliases: set[str] = set()
    yield "# Python API"
    yield _INTRODUCTION
    for title, members in _sections().items():
        yield f"## {title}"
        for name, member in members.items():
            yield from _entry(name, member, aliases)
    yield "## Type aliases"
    yield "These names stand in the signatures above."
    yield _code("\n".join(sorted(aliases)))


def _sections() -> dict[str, dict[str, Any]]:
    """Return each section's functions and classes, by their full names."""
    sections = {}
    for module in (offramp, offramp.env):
        names = sorted(module.__all__, key=str.swapcase)  # Functions come before classes.
        sections[f"`{module.__name__}`"] = {f"{module.__name__}.{name}": getattr(module, name) for name in names}
    for title, classes in _HANDED_OVER.items():
        sections[title] = {f"{one.__module__}.{one.__name__}": one for one in classes}
    return sections


def _entry(name: str, member: Any, aliases: set[str], level: int = 3) -> Iterator[str]:
    """Yield the blocks of a function, or of a class and its public methods. Add the aliases that they use."""
    node = ast.parse(textwrap.dedent(inspect.getsource(member))).body[0]
    assert isinstance(node, ast.ClassDef | ast.FunctionDef)
    declaration = _class_with_fields(node) if isinstance(node, ast.ClassDef) else _signature(node, member)
    aliases.update(aliases_in(ast.parse(declaration), member.__module__))
    yield f"{'#' * level} `{name}`"
    yield _code(declaration)
    if docstring := ast.get_docstring(node):
        yield prose(docstring)
    if isinstance(node, ast.ClassDef):
        for method, function in vars(member).items():
            if inspect.isfunction(function) and not method.startswith("_"):
                yield from _entry(f"{name}.{method}", function, aliases, level + 1)


def _code(text: str) -> str:
    return f"```python\n{text}\n```"


def _class_with_fields(node: ast.ClassDef) -> str:
    bases = ", ".join(ast.unparse(base).partition("[")[0] for base in node.bases)
    heading = f"class {node.name}({bases}):" if bases else f"class {node.name}:"
    fields = [_field(one) for one in node.body if isinstance(one, ast.AnnAssign)]
    public = [field for field in fields if not field.startswith("_") and "ClassVar" not in field]
    return "\n    ".join([heading, *public]) if public else f"{heading} ..."


def _field(node: ast.AnnAssign) -> str:
    default = f" = {node.value.value!r}" if isinstance(node.value, ast.Constant) else ""
    return f"{ast.unparse(node.target)}: {_unquoted(node.annotation)}{default}"


def _signature(node: ast.FunctionDef, function: Any) -> str:
    annotations = {one.arg: one.annotation for one in ast.walk(node.args) if isinstance(one, ast.arg)}
    parts: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        annotation = annotations[parameter.name]
        if annotation is None:  # It is `self`.
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and not any(part.startswith("*") for part in parts):
            parts.append("*")
        with_stars = inspect.Parameter(parameter.name, parameter.kind)
        parts.append(f"{with_stars}: {_unquoted(annotation)}{_default(parameter)}")
    assert node.returns
    ending = f") -> {_unquoted(node.returns)}: ..."
    one_line = f"def {node.name}({', '.join(parts)}{ending}"
    if len(one_line) <= _LINE_LENGTH:
        return one_line
    return "\n".join([f"def {node.name}(", *(f"    {part}," for part in parts), ending])


def _unquoted(annotation: ast.expr) -> str:
    return str(annotation.value) if isinstance(annotation, ast.Constant) else ast.unparse(annotation)


def _default(parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty:
        return ""
    # A function would print with its address.
    return " = ..." if callable(parameter.default) else f" = {parameter.default!r}"
