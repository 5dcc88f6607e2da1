"""A user's rule as the model calls it, and the flat argument that it gets. `lowering` makes that in a kernel."""

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any, get_type_hints

import numpy as np

_by_address = weakref.WeakValueDictionary[int, "Hook"]()


class Hook(ctypes.Structure):
    """What an address in `Constants` points to. Whoever hands the address out keeps the hook alive.

    `ask` takes an `argument`, which is a class of tuple, and returns a float or raises. Each row of attributes in that
    tuple is one of the class `attributes`. A kernel first tries the `machine_code`, if there is any. That takes the
    address of the same fields as doubles, with a row's address in its place, and returns NaN to leave it to `ask`.
    """

    _fields_ = (
        ("machine_code", ctypes.c_void_p),
        ("ask", ctypes.py_object),
        ("argument", ctypes.py_object),
        ("attributes", ctypes.py_object),
        ("attribute_count", ctypes.c_size_t),
    )

    def __init__(self, ask: Callable[[Any], float], argument: Any, attributes: Any, machine_code: int = 0) -> None:
        super().__init__(machine_code, ask, argument, attributes, len(attributes._fields))
        _by_address[self.address] = self

    @property
    def address(self) -> int:
        return ctypes.addressof(self)


@functools.cache
def flat_fields(record: Any) -> dict[str, Any]:
    """Return the type of each field of a record, with one that it holds laid flat. A row's is `np.ndarray`."""
    fields: dict[str, Any] = {}
    for name, kind in get_type_hints(record).items():
        if hasattr(kind, "_fields"):
            fields |= flat_fields(kind)
        else:
            fields[name] = kind if kind in (float, int, bool) else np.ndarray
    return fields


def ask_hook(address: int, facts: tuple[Any, ...], default: Any) -> float:
    """Return the answer of the hook at that address, from ordinary Python."""
    hook = _by_address[address]
    kinds = flat_fields(type(facts)).values()
    while isinstance(facts[0], tuple):
        facts = (*facts[0], *facts[1:])
    values = [
        hook.attributes._make(fact.tolist()) if kind is np.ndarray else kind(fact)
        for kind, fact in zip(kinds, facts, strict=True)
    ]
    default = bool(default) if isinstance(default, bool | np.bool_) else float(default)
    answer: float = hook.ask(hook.argument(*values, default))
    return answer
