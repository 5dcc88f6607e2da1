"""A joint policy: one function that chooses for all the RVs that decide at an instant."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from offramp.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "offramp_is_joint"


def joint(function: Function) -> Function:
    """Mark a function as a central scheduler. It takes a list of `Decision`s, and returns as many choices."""
    setattr(function, _MARK, True)
    return function


def is_marked_joint(function: object) -> bool:
    """Return whether a function is marked, or an object's `__call__` is."""
    return any(getattr(one, _MARK, False) is True for one in (function, type(function).__call__))


def as_choices(returned: object, count: int, policy_name: str, time_s: float) -> Sequence[object]:
    """Return what a joint function gave back, or raise InputError unless that is a list of so many choices."""
    if isinstance(returned, list | tuple) and len(returned) == count:
        return returned
    found = f"a list of {len(returned)}" if isinstance(returned, list | tuple) else f"{returned!r:.80}"
    raise InputError(
        f"joint policy `{policy_name}` returned {found} for {count} decisions at {time_s:.4f} s; "
        "return a list with a choice for each, in their order"
    )
