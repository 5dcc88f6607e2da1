"""A user's own policy: a Python function of one decision."""

import contextlib
import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from offramp.errors import InputError
from offramp.model.observation import FUNCTION_CODE
from offramp.policies.decision import Decision, Place

DEFAULT_FUNCTION = "choose"

Chooser = Callable[[Decision], object]


class FunctionPolicy:
    code = FUNCTION_CODE

    def __init__(self, function: Chooser, name: str, fingerprint: str = "") -> None:
        self._function, self.name, self.fingerprint = function, name, fingerprint or f"{name}@{id(function)}"

    @classmethod
    def from_file(cls, path: Path, function_name: str, name: str) -> "FunctionPolicy":
        """Runs the file, which may import its neighbours as it could under `python FILE`."""
        try:
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
        except OSError as error:
            raise InputError(f"policy {path}: {error.strerror}") from None
        spec = importlib.util.spec_from_file_location(f"offramp_policy_{digest[:12]}", path)
        assert spec, "the name ends in .py"
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)  # Last, so that a file called random.py hides nothing from offramp.
        try:
            with contextlib.redirect_stdout(sys.stderr):
                # Not the loader's cached bytecode, which misses an edit made within the same second.
                exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise InputError(f"policy {path} cannot be loaded: {_explain(error, str(path))}") from error
        function = getattr(module, function_name, None)
        if not callable(function) or isinstance(function, type):
            raise InputError(f"policy {path} has no function `{function_name}`; write it as FILE.py:FUNCTION")
        return cls(function, name, f"{digest}:{function_name}")

    def choose(self, decision: Decision, episode: int) -> int:
        """The position of the chosen place among the decision's."""
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output is for --json.
                chosen = self._function(decision)
        except (Exception, SystemExit) as error:
            reason = _explain(error, getattr(getattr(self._function, "__code__", None), "co_filename", ""))
            raise InputError(f"policy `{self.name}` failed on {_which(decision, episode)}: {reason}") from error
        names, name = [place.name for place in decision.places], chosen.name if isinstance(chosen, Place) else chosen
        if isinstance(name, str) and name in names:
            return names.index(name)
        what = f"`{name[:200]}`, which is not open" if isinstance(name, str) else f"{chosen!r:.80}, which is no place"
        raise InputError(
            f"policy `{self.name}` picked {what}, on {_which(decision, episode)}; return one of decision.places, "
            f"or its name: {', '.join(names)}"
        )


def _which(decision: Decision, episode: int) -> str:
    return (
        f"subtask `{decision.subtask.id}` of task `{decision.task.id}` "
        f"(vehicle `{decision.vehicle.id}`, episode {episode}, at {decision.time_s:.4f} s)"
    )


def _explain(error: BaseException, file: str) -> str:
    """The exception, and the last line of the user's file that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{type(error).__name__}: {error}" + (f" ({Path(file).name}, line {lines[-1]})" if lines else "")
