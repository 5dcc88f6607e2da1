"""A user's own policy: a Python function of one decision."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from offramp.errors import InputError
from offramp.model.action import Action, Actions
from offramp.model.deciding import PolicySpec
from offramp.model.tables import table_of
from offramp.policies.decision import ChoiceError, Decision
from offramp.policies.joint import as_choices, is_marked_joint
from offramp.policies.notes import restore_notes, saved_notes
from offramp.policies.policy import Indices, OpenDecisions, Policy
from offramp.user_code import UserCode, explained, run_file

DEFAULT_FUNCTION = "choose"

Chooser = Callable[[Decision], object] | Callable[[list[Decision]], object]


class FunctionPolicy(Policy):
    """Calls a function with each `Decision`, or a joint one with a list. One from a file has its `user_code`."""

    keeps_notes = True

    def __init__(
        self, function: Chooser, name: str, user_code: UserCode | None = None, function_name: str = ""
    ) -> None:
        self._function: Callable[[Any], object] = function
        self.name = name
        self.is_joint = is_marked_joint(function)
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
            actions = self.choose_jointly(described) if self.is_joint else list(map(self.choose_one, described))
        return table_of(Action, actions)

    def first_row_chooser(self, decisions: OpenDecisions) -> Callable[[], Action]:
        if self.is_joint:
            return super().first_row_chooser(decisions)
        return lambda: self.choose_one(decisions.describe(0))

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

    def choose_one(self, decision: Decision) -> Action:
        """Call the function, and return its action. Call this inside `running`."""
        try:
            chosen = self._function(decision)
        except (Exception, SystemExit) as error:
            raise self._failure(error, _which(decision)) from error
        return self._action_of(decision, chosen)

    def choose_jointly(self, decisions: list[Decision]) -> list[Action]:
        """Call a joint function, and return an action for each decision. Call this inside `running`."""
        time_s = decisions[0].time_s
        try:
            returned = self._function(list(decisions))
        except (Exception, SystemExit) as error:
            raise self._failure(error, f"the decisions at {time_s:.4f} s of episode {decisions[0]._episode}") from error
        choices = as_choices(returned, len(decisions), self.name, time_s)
        return list(map(self._action_of, decisions, choices))

    def _failure(self, error: BaseException, where: str) -> InputError:
        return InputError(f"policy `{self.name}` failed on {where}: {explained(error, self._function)}")

    def _action_of(self, decision: Decision, chosen: object) -> Action:
        try:
            return decision._as_model_action(chosen)
        except ChoiceError as error:
            remedy = f"; {error.remedy}" if error.remedy else ""
            raise InputError(f"policy `{self.name}` picked {error.mistake}, on {_which(decision)}{remedy}") from None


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
