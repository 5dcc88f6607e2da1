"""Failures that users are told about in one message, without a traceback."""

import shlex
import sys


class InputError(ValueError):
    """A file or an option is wrong. The command line exits 2."""


class RuleError(InputError):
    """One of the user's own rules has failed. Unlike a policy's failure, that spoils every result of a study."""


class RunError(RuntimeError):
    """The input was sound, but the run could not go on. The command line exits 1."""


def install_command(extra: str) -> str:
    """Return the command that installs an extra.

    It names this interpreter, since another's pip would look for offramp itself in a registry.
    """
    return shlex.join([sys.executable, "-m", "pip", "install", f"offramp[{extra}]"])
