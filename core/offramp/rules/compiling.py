"""Compiles a rule that is marked `@offramp.compiled` into a hook's machine code."""

import hashlib
import inspect
import math
import re
from collections.abc import Hashable
from pathlib import Path
from types import CellType, FunctionType
from typing import Any

import numba.extending
import numpy as np
from numba.core import cgutils, types

from offramp.errors import RuleError
from offramp.garbage import collector_paused
from offramp.model.hooks import flat_fields
from offramp.rules.asking import Rule, no_such_field
from offramp.rules.points import HIGHEST, Point, is_key_of_undue_job
from offramp.user_code import names_used

_OPTIONS: Any = {"boundscheck": True, "forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_SLOTS = types.CPointer(types.float64)
_NUMBERS = {float: types.float64, int: types.int64, bool: types.boolean}

_compiled: dict[Hashable, Any] = {}
"""Keeps the machine code alive, and spares the compiler where a program calls `simulate` in a loop."""


def compile_rule(point: Point, function: Rule, attributes: Any) -> int:
    """Return the address of the rule as a C function. Raise RuleError if Numba cannot compile it."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return 0
    key = point.name, attributes, _content_of(function, function)
    if key not in _compiled:
        _compiled[key] = _compile(point, function, attributes)
    return int(_compiled[key].address)


def _content_of(value: Any, user: Any, within: tuple[int, ...] = ()) -> Any:
    """Return all that Numba would fix of a value, as it compiles the function that is its `user`."""
    if id(value) in within:
        return within.index(id(value))
    within = (*within, id(value))
    if _is_helper(value, user):
        variables = [value.__globals__.get(name) for name in names_used(value.__code__)]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return value.__code__, _content_of((*variables, *cells, value.__defaults__), value, within)
    if inspect.ismodule(value):
        return _content_of(tuple(vars(value).get(name) for name in names_used(user.__code__)), user, within)
    if isinstance(value, tuple):
        return type(value), *(_content_of(item, user, within) for item in value)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, float):
        return type(value), value.hex()
    return (type(value), value) if isinstance(value, Hashable) else None  # Numba takes no list or dictionary.


@collector_paused()
def _compile(point: Point, function: Rule, attributes: Any) -> Any:
    row_type = types.BaseTuple.from_types([types.float64] * len(attributes._fields), attributes)
    kinds = [*flat_fields(point.record).values(), bool if point.name == "admits" else float]
    field_types = [row_type if kind is np.ndarray else _NUMBERS[kind] for kind in kinds]
    argument_type = types.BaseTuple.from_types(field_types, point.argument)
    rule = _with_helpers(function, {})
    try:
        rule.compile((argument_type,))
    except Exception as error:  # Numba raises errors of many kinds for what it does not know.
        raise _refusal(point, function, _reason(error, point, attributes), str(error)) from error
    returned = rule.nopython_signatures[0].return_type
    if not isinstance(getattr(returned, "type", returned), types.Integer | types.Float | types.Boolean):
        raise _refusal(point, function, f"it returns {returned}, but must return {point.wanted}")

    read = _reader(argument_type)
    lowest = point.lowest
    is_exception = numba.njit(is_key_of_undue_job if point.name == "queue_key" else lambda argument, answer: False)

    def machine_code(slots: Any) -> float:
        argument = read(slots)
        try:
            answer: float = 1.0 * rule(argument)
        except Exception:
            return math.nan
        return answer if lowest <= answer <= HIGHEST or is_exception(argument, answer) else math.nan

    return numba.cfunc(types.float64(_SLOTS))(machine_code)


def _is_helper(value: Any, user: Any) -> bool:
    """Return whether it is a function that is compiled along with its user: one of the same file, or a marked one."""
    return inspect.isfunction(value) and (value.__globals__ is user.__globals__ or hasattr(value, "offramp_compiled"))


def _with_helpers(function: Any, done: dict[Any, Any]) -> Any:
    """Return a copy of the function for Numba, which calls such copies of its helpers.

    Numba fixes the values of global variables as it compiles. Being new, the copies have the present ones.
    """
    if function in done:
        return done[function]

    def for_numba(value: Any) -> Any:
        return _with_helpers(value, done) if _is_helper(value, function) else value

    variables = dict(function.__globals__)
    cells = tuple(CellType() for _ in function.__closure__ or ())
    copy = FunctionType(function.__code__, variables, function.__name__, function.__defaults__, cells)
    done[function] = numba.njit(**_OPTIONS)(copy)
    for name in set(names_used(function.__code__)) & variables.keys():
        variables[name] = for_numba(variables[name])
    for cell, own in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = for_numba(own.cell_contents)
    return done[function]


def _reader(argument_type: Any) -> Any:
    """Return the compiled function that makes a rule's argument from its doubles."""

    def tuple_at(context: Any, builder: Any, kind: Any, slots: Any) -> Any:
        values = []
        for at, field_type in enumerate(kind):
            double = builder.load(cgutils.gep(builder, slots, at))
            if isinstance(field_type, types.BaseTuple):
                row = builder.inttoptr(context.cast(builder, double, types.float64, types.int64), slots.type)
                values.append(tuple_at(context, builder, field_type, row))
            else:
                values.append(context.cast(builder, double, types.float64, field_type))
        return context.make_tuple(builder, kind, values)

    def generate(context: Any, builder: Any, _signature: object, arguments: Any) -> Any:
        return tuple_at(context, builder, argument_type, arguments[0])

    def read(_typing: object, slots: Any) -> Any:
        return argument_type(slots), generate

    return numba.extending.intrinsic(read)


def _reason(error: Exception, point: Point, attributes: Any) -> str:
    """Return the line of Numba's long message that has the cause."""
    text = re.sub(r"\x1b\[\d*m", "", str(error))
    for holder in (point.argument, attributes):
        if unknown := re.search(rf"Unknown attribute '(\w+)' of type {holder.__name__}\(", text):
            return no_such_field(unknown[1], holder)
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.startswith("Failed in ")]
    cause = lines[0] if lines else type(error).__name__
    return f"{cause:.300}. Without `@offramp.compiled` it may be any Python"


def _refusal(point: Point, function: Rule, reason: str, details: str = "") -> RuleError:
    code = function.__code__
    file = Path(code.co_filename).name
    named = re.search(rf'File ".*{re.escape(file)}", line (\d+)', details)
    line = named[1] if named else code.co_firstlineno
    return RuleError(f"rule `{point.name}` ({file}, line {line}) cannot be compiled: {reason}")
