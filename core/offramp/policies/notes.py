"""Carries what a policy's file keeps between decisions, its *notes*, over to a copy of that policy.

The notes are in the variables of its modules, and in the attributes, defaults and closures of their classes and
functions. The copy has run the same sources, so it has code of its own, and its own of whatever cannot be pickled,
such as an open file or a session of ONNX Runtime.
"""

import contextlib
import enum
import importlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from offramp.user_code import UserCode


def saved_notes(code: UserCode) -> bytes:
    """Pickle the policy's notes, all together so that those that share an object still do."""
    notes: dict[str, dict[str, dict[str, Any]]] = {}
    with code:
        for module_name, module in _modules_of(code).items():
            notes[module_name] = {name: _notes_in(holder) for name, holder in _holders_in(module)}
        return pickle.dumps(notes)


def restore_notes(code: UserCode, notes: bytes) -> ModuleType:
    """Give `saved_notes` to code that was loaded from the same sources. Return the module of the policy's file."""
    with code:
        for module_name, by_holder in pickle.loads(notes).items():
            for name, holder in _holders_in(importlib.import_module(module_name)):
                for attribute, value in by_holder.get(name, {}).items():
                    setattr(holder, attribute, value)
        return next(module for module in _modules_of(code).values() if module.__file__ == str(code.file))


def _modules_of(code: UserCode) -> dict[str, ModuleType]:
    """Return the policy's modules by name. Python lists them only while the code is entered."""
    files = set(map(str, code.sources))
    loaded = list(sys.modules.items())
    return {name: module for name, module in loaded if getattr(module, "__dict__", {}).get("__file__") in files}


def _holders_in(module: ModuleType) -> Iterator[tuple[str, object]]:
    """Yield the objects whose attributes may be notes, each under a name that another run of the source gives too."""
    yield "", module
    for name, value in list(vars(module).items()):
        if inspect.isfunction(value) and value.__module__ == module.__name__:
            yield name, value
            for at, cell in enumerate(value.__closure__ or ()):
                yield f"{name}.{at}", cell
        elif inspect.isclass(value) and value.__module__ == module.__name__ and not issubclass(value, enum.Enum):
            yield name, value


def _notes_in(holder: object) -> dict[str, Any]:
    """Return those of its attributes that can be pickled."""
    notes = {name: value for name, value in getattr(holder, "__dict__", {}).items() if not name.startswith("__")}
    for name in ("__defaults__", "__kwdefaults__", "cell_contents"):
        with contextlib.suppress(AttributeError, ValueError):  # The second is for a closure's unassigned variable.
            notes[name] = getattr(holder, name)
    return {name: value for name, value in notes.items() if _can_be_pickled(value)}


def _can_be_pickled(value: object) -> bool:
    try:
        pickle.dumps(value)
    except Exception:  # An object may raise anything to say that it cannot be.
        return False
    return True
