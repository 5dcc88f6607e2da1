"""Named tuples of many tables, which compiled code passes by their address.

Numba passes a tuple as all its parts, and an array as seven words. An episode and its state would be hundreds of
arguments to each rule, which made compiling several times as slow. `bundle_types` has Numba's side of this.
"""

from typing import Any, TypeVar, cast

Fields = TypeVar("Fields", bound=tuple[Any, ...])


class BundleClass(type):
    """Lets Numba tell a bundle's class from any other named tuple's."""


class Bundle(tuple[Any, ...], metaclass=BundleClass):
    __slots__ = ()


def bundle(fields: type[Fields]) -> type[Fields]:
    """Make a class of named tuple a bundle. In compiled code, one lasts until the line that made it runs again."""
    members = {"__slots__": (), "__module__": fields.__module__, "__doc__": fields.__doc__}
    return cast(type[Fields], BundleClass(fields.__name__, (fields, Bundle), members))


def recast(kind: type[Fields], tables: tuple[Any, ...]) -> Fields:
    """Return the same tables as a bundle of another class, which has the same fields."""
    return kind(*tables)
