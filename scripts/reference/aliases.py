"""The definitions of the type aliases that signatures use."""

import ast
import functools
import importlib
import inspect
from collections.abc import Iterator


def aliases_in(node: ast.AST, module: str) -> Iterator[str]:
    """Yield the assignment of each of offramp's aliases that the node names, also through another alias."""
    for one in ast.walk(node):
        if isinstance(one, ast.Name):
            yield from _definitions(one.id, module)


def _definitions(name: str, module: str) -> Iterator[str]:
    if not module.startswith("offramp"):
        return
    for statement in _statements(module):
        match statement:
            case ast.ImportFrom(module=str(home), names=names) if any(one.name == name for one in names):
                yield from _definitions(name, home)
            case ast.Assign(targets=[ast.Name(id=target)], value=ast.BinOp() | ast.Subscript()) if target == name:
                yield ast.unparse(statement)
                yield from aliases_in(statement.value, module)


@functools.cache
def _statements(module: str) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(importlib.import_module(module))).body
