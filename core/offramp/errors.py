"""Failures that users are told about in one message, without a traceback."""


class InputError(ValueError):
    """A file or an option is wrong. The command line exits 2."""


class RunError(RuntimeError):
    """The input was sound, but the run could not go on. The command line exits 1."""
