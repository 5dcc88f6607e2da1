"""Lets options that go together be written once, as the fields of a dataclass."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any


def with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """Return the command as Typer needs it, with the fields of each dataclass parameter in that one's place."""
    own = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(one.annotation).parameters
        for name, one in own.items()
        if dataclasses.is_dataclass(one.annotation) and callable(one.annotation)
    }

    def spread(**given: Any) -> None:
        for name, fields in groups.items():
            given[name] = own[name].annotation(**{field: given.pop(field) for field in fields})
        command(**given)

    options = (option for name, one in own.items() for option in groups.get(name, {name: one}).values())
    vars(spread)["__signature__"] = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in options])
    return spread
