"""A user's own policy: a Python function of one decision."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from offramp.errors import InputError
from offramp.model.action import Action, Actions, default_actions
from offramp.model.deciding import PolicySpec
from offramp.model.kinds import KINDS, MEC
from offramp.model.view import LOCAL_PLACE, MEC_PLACE
from offramp.policies.decision import Decision, Place
from offramp.policies.notes import restore_notes, saved_notes
from offramp.policies.policy import Indices, OpenDecisions, Policy
from offramp.user_code import UserCode, explained, run_file

DEFAULT_FUNCTION = "choose"
_MEC = KINDS[MEC].name

Chooser = Callable[[Decision], object]


class FunctionPolicy(Policy):
    """Calls a function with each `Decision`. One that came from a file has that file's `user_code`."""

    keeps_notes = True

    def __init__(
        self, function: Chooser, name: str, user_code: UserCode | None = None, function_name: str = ""
    ) -> None:
        self._function = function
        self.name = name
        self.user_code = user_code
        self.function_name = function_name
        self.is_bare_function = user_code is None
        self.fingerprint = f"{user_code.digest()}:{function_name}" if user_code else f"{name}@{id(function)}"

    @classmethod
    def from_file(
        cls, path: Path, function_name: str, name: str, sources: Mapping[Path, bytes] | None = None
    ) -> "FunctionPolicy":
        """Run a file, and return the policy for one of its functions. `sources` stand in for the files on disk."""
        user_code, module = run_file(path, "policy", sources)
        function = getattr(module, function_name, None)
        if not callable(function) or isinstance(function, type):
            raise InputError(f"policy {path} has no function `{function_name}`; write it as FILE.py:FUNCTION")
        return cls(function, name, user_code, function_name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy a file's policy by running its sources again, and giving them the notes that it has kept so far."""
        if not self.user_code:
            return FunctionPolicy, (self._function, self.name)
        code = self.user_code
        return _with_notes, (code.file, self.function_name, self.name, code.sources, saved_notes(code))

    @property
    def files_read(self) -> dict[str, str]:
        return self.user_code.files_read if self.user_code else {}

    def spec(self, vehicle: str) -> PolicySpec:
        return PolicySpec()

    def choose(self, decisions: OpenDecisions, rows: Indices) -> Actions:
        described = [decisions.describe(row) for row in rows.tolist()]
        with self.running():
            return default_actions(np.array([self.choose_one(decision) for decision in described]))

    def first_row_chooser(self, decisions: OpenDecisions) -> Callable[[], Action]:
        return lambda: Action(self.choose_one(decisions.describe(0)))

    def fresh_copy(self) -> "FunctionPolicy":
        """Return a new run of the file's sources. A bare function cannot be run anew, so its policy returns itself."""
        code = self.user_code
        if not code:
            return self
        return FunctionPolicy.from_file(code.file, self.function_name, self.name, code.sources)

    def save(self, folder: Path) -> dict[str, object]:
        code = self.user_code
        assert code, "a live run's function comes from a file"
        return {"file": str(code.file), "function": self.function_name, "sources": code.sources_as_text}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Give the function its own modules, and keep its prints off standard output, which is for --json."""
        with contextlib.redirect_stdout(sys.stderr), self.user_code or contextlib.nullcontext():
            yield

    def choose_one(self, decision: Decision) -> int:
        """Call the function, and return the position of its place among the open ones. Call this inside `running`."""
        try:
            chosen = self._function(decision)
        except (Exception, SystemExit) as error:
            reason = explained(error, self._function)
            raise InputError(f"policy `{self.name}` failed on {_which(decision)}: {reason}") from error

        name = chosen.name if isinstance(chosen, Place) else chosen
        if isinstance(name, str):
            for position, place in enumerate(decision.places):
                if place.name == name:
                    return position
            is_covered = len(decision.places) > MEC_PLACE and decision.places[MEC_PLACE].name == _MEC
            if is_covered and name == decision.places[MEC_PLACE].server:
                return MEC_PLACE
            if name == _MEC:  # No RSU covers the RV, and the plain `mec` does the same.
                return LOCAL_PLACE
            mistake = f"`{name[:200]}`, which is not open"
        else:
            mistake = f"{chosen!r:.80}, which is no place"
        raise InputError(
            f"policy `{self.name}` picked {mistake}, on {_which(decision)}; return one of decision.places, "
            f"or its name: {', '.join(place.name for place in decision.places)}"
        )


def _with_notes(
    file: Path, function_name: str, name: str, sources: Mapping[Path, bytes], notes: bytes
) -> FunctionPolicy:
    """Unpickle a file's policy: run its sources, and give them the saved notes."""
    code = FunctionPolicy.from_file(file, function_name, name, sources).user_code
    assert code, "it came from a file"
    with contextlib.redirect_stdout(sys.stderr):
        module = restore_notes(code, notes)
    function = getattr(module, function_name)  # A callable object is itself among the notes.
    return FunctionPolicy(function, name, code, function_name)


def _which(decision: Decision) -> str:
    """Return the words that identify a decision in an error message."""
    return (
        f"subtask `{decision.subtask.id}` of task `{decision.task.id}` "
        f"(vehicle `{decision.vehicle.id}`, episode {decision._episode}, at {decision.time_s:.4f} s)"
    )
