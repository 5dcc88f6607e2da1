"""Failures that users are told about in one message, without a traceback."""

import shlex
import sys


class InputError(ValueError):
    """A file or an option is wrong. The command line exits 2."""


class RuleError(InputError):
    """One of the user's own rules has failed. Unlike a policy's failure, that spoils every result of a study."""


class RunError(RuntimeError):
    """The input was sound, but the run could not go on. The command line exits 1."""


_WHY_A_TASK_FAILS = {
    "deadline": "it was unfinished at its deadline, and has `on_deadline: drop`",
    "rejected": "a computer that it was sent to had no room for it",
    "result_lost": "its vehicle was out of reach when a result was to come back",
    "out_of_range": "no RSU covered its vehicle when it needed data that a server held",
}


class TaskFailed(RunError):
    """A task that a program submitted has failed by the scenario's rules. `reason` is its `failure`."""

    METADATA_KEY = "offramp-failure"

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"the task failed as `{self.reason}`: {_WHY_A_TASK_FAILS.get(self.reason, 'see its record')}"


def install_command(extra: str) -> str:
    """Return the command that installs an extra.

    It names this interpreter, since another's pip would look for offramp itself in a registry.
    """
    return shlex.join([sys.executable, "-m", "pip", "install", f"offramp[{extra}]"])
