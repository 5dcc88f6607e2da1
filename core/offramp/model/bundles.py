"""Named tuples of many tables, which compiled code passes by their address.

Numba passes a tuple as all its parts, and an array as seven words. An episode and its state would be hundreds of
arguments to each rule, which made compiling several times as slow. From Python, each call would take them all apart
again. `bundle_types` has Numba's side of this.
"""

import functools
from collections.abc import Sequence
from typing import Any, Generic, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Fields = TypeVar("Fields", bound=tuple[Any, ...])


class BundleClass(type):
    """Lets Numba tell a bundle's class from any other named tuple's."""


class Bundle(tuple[Any, ...], metaclass=BundleClass):
    """Its fields are arrays, tables' rows, shelves and other bundles."""

    @functools.cached_property
    def address(self) -> int:
        """Where its fields lie, as compiled code reads them."""
        self._words = np.array([word for field in self for word in _words_of(field)], np.int64)
        return _address_of(self._words)

    def __getstate__(self) -> None:
        """Leave out the address. A copy has other tables."""


class Shelf(Generic[Fields]):
    """Bundles of one class, whose tables may differ in size. One call of a kernel can work on them all."""

    def __init__(self, bundles: Sequence[Fields]) -> None:
        self._bundles = list(bundles)
        self._addresses = np.array([cast(Bundle, one).address for one in bundles], np.int64)
        self.address = _address_of(self._addresses)

    def __getitem__(self, at: int) -> Fields:
        return self._bundles[at]

    def __setitem__(self, at: int, fields: Fields) -> None:
        self._bundles[at] = fields
        self._addresses[at] = cast(Bundle, fields).address

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelf, (self._bundles,)


def _address_of(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


def _words_of(field: Any) -> tuple[int, ...]:
    if isinstance(field, np.ndarray):
        # Numba's form of an array. It begins with two owners, which code that never allocates does without.
        return 0, 0, field.size, field.itemsize, _address_of(field), *field.shape, *field.strides
    if isinstance(field, np.void):
        return (_address_of(np.frombuffer(field.data, np.uint8)),)
    return (field.address,)


def bundle(fields: type[Fields]) -> type[Fields]:
    """Make a class of named tuple a bundle. In compiled code, one lasts until the line that made it runs again."""
    members = {"__module__": fields.__module__, "__doc__": fields.__doc__}
    return cast(type[Fields], BundleClass(fields.__name__, (fields, Bundle), members))


def recast(kind: type[Fields], tables: tuple[Any, ...]) -> Fields:
    """Return the same tables as a bundle of another class, which has the same fields."""
    return kind(*tables)
