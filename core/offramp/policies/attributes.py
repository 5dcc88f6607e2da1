"""The user's own numbers, as a policy reads them: `task.attributes.NAME`."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

Attributes = Any
"""A named tuple with a field for each name in the scenario. One that its owner was not given is NaN."""


def attributes_of(names: tuple[str, ...], values: Sequence[float]) -> Attributes:
    return _class_of(names)(*values)


@functools.cache
def _class_of(names: tuple[str, ...]) -> Any:
    def reduce(self: Any) -> tuple[Any, ...]:  # Pickle could not find the class by its name.
        return attributes_of, (names, tuple(self))

    def refuse(self: Any, name: str) -> Any:
        known = f"only {', '.join(names)}" if names else "none"
        raise AttributeError(f"no attribute is called `{name}`; the scenario's `attributes` have {known}")

    fields = collections.namedtuple("Attributes", names)  # type: ignore[misc]
    return type("Attributes", (fields,), {"__slots__": (), "__reduce__": reduce, "__getattr__": refuse})


NO_ATTRIBUTES = attributes_of((), ())
