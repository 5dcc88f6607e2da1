"""The page of commands, from the declarations that `--help` shows."""

import re
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperArgument

from offramp_testbed.cli import COMMANDS, load_command
from reference.markdown import prose, table

_INTRODUCTION = """\
This page lists every command, with its arguments and options. `offramp COMMAND --help` prints the same, and
`offramp --version` the version. [Scenario keys](keys.md) lists what `--set` takes.
An option with a variable can also be given in the environment.

A command exits with 2 if a file or an option is wrong, and with 1 if the input was sound but the run failed."""
# What Typer adds to a help text, as in "[env var: OFFRAMP_SEED; default: 0; x>=0]".
_NOTES = re.compile(r"\s+\[([^\]]+)\]")


def blocks() -> Iterator[str]:
    yield "# Commands and options"
    yield _INTRODUCTION
    for words in COMMANDS:
        command = load_command(words)
        context = typer.Context(command)
        shown = [parameter for parameter in command.params if not parameter.hidden]
        arguments = [_argument(parameter) for parameter in shown if isinstance(parameter, TyperArgument)]
        usage = " ".join(["offramp", words, *arguments])
        yield f"## offramp {words}"
        yield prose(command.help)
        if shown:
            yield f"```text\n{usage} [OPTIONS]\n```"
            yield table(("argument or option", "default", "meaning"), (_row(one, context) for one in shown))


def _argument(parameter: TyperArgument) -> str:
    name = str(parameter.metavar or parameter.name).upper()
    return name if parameter.required else f"[{name}]"


def _row(parameter: Any, context: typer.Context) -> tuple[str, str, str]:
    spelling, text = parameter.get_help_record(context)
    spelling = _argument(parameter) if isinstance(parameter, TyperArgument) else spelling
    meaning = prose(_NOTES.sub("", text))
    default = ""
    for note in (note for notes in _NOTES.findall(text) for note in notes.split("; ")):
        label, _, value = note.partition(": ")
        if label in ("default", "required"):
            default = prose(value or label)
        elif label == "env var":
            meaning += f" Variable: `{value}`."
        else:
            meaning += f" Range: `{note}`."
    return f"`{spelling}`", default, meaning
