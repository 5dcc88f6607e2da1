"""Reads `--policy NAME=A,B,C`, which labels a policy, or gives a method a checkpoint for each training seed."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from offramp.errors import InputError
from offramp_testbed.cli.options import POLICY_HELP

_HELP = (
    f"{POLICY_HELP} Also hindsight. Repeatable. NAME=a.onnx,b.onnx or 'NAME=seed-*.onnx' is one method, with a "
    "checkpoint for each training seed."
)
_LABELLED = re.compile(r"(?P<label>[^=/]+)=(?P<sources>.*)", re.DOTALL)

Policies = Annotated[list[str] | None, typer.Option("--policy", metavar="NAME|FILE", help=_HELP)]


def parse_policies(texts: Sequence[str]) -> list[str] | dict[str, list[str]]:
    """Return the policies as they are, or by their labels if any has one. A label that is repeated gains seeds."""
    by_label = defaultdict[str, list[str]](list)
    has_labels = False
    for text in texts:
        match = None if _is_there(text) else _LABELLED.fullmatch(text)
        if match:
            by_label[match["label"]] += _sources(match["label"], match["sources"])
            has_labels = True
        elif text not in by_label[text]:
            by_label[text].append(text)
    return dict(by_label) if has_labels else list(texts)


def _is_there(text: str) -> bool:
    """Return whether it names a file or a folder, as `lr=0.1/actor.onnx` may."""
    return any(map(os.path.exists, (text, text.rpartition(":")[0])))


def _sources(label: str, text: str) -> list[str]:
    sources = []
    for part in [text] if _is_there(text) else map(str.strip, text.split(",")):
        if not part:
            raise InputError(f"--policy {label}={text} lacks a policy; write it as {label}=a.onnx,b.onnx")
        sources += _matches(str(Path(part).expanduser()) if part.startswith("~/") else part)
    return sources


def _matches(pattern: str) -> list[str]:
    """Return the files that a pattern stands for. No shell has expanded it, since it follows a label."""
    if _is_there(pattern) or not re.search(r"[*?[]", pattern):
        return [pattern]
    found = sorted(glob.glob(pattern))  # noqa: PTH207
    if not found:
        raise InputError(f"no file matches {pattern}")
    return found
