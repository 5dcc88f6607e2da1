"""Users' ids and paths, made fit to be shown or passed on."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import PurePath

# Control characters but the newline, those that reorder a line, and those that XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ABSOLUTE_FOLDER = re.compile(r"(?<![\w.~:/-])(/[^/\s]+)/(?:(?:(?! /)[^/\n,:\[\]])+/)*")


def escaped(characters: str) -> str:
    return characters.encode("unicode_escape").decode()


def printable(text: str) -> str:
    """Return the text with an escape for each character that could upset a terminal or a file."""
    return _UNPRINTABLE.sub(lambda match: escaped(match[0]), text)


def folder_hider(texts: Iterable[str]) -> Callable[[str], str]:
    """Return a function that cuts each absolute path in these texts down to what tells it from the others."""
    # An id may look like a path too, but will not begin with a folder of this machine's.
    found = {one[0] for text in texts for one in _ABSOLUTE_FOLDER.finditer(text) if os.path.isdir(one[1])}  # noqa: PTH112
    common = os.path.commonpath(found) if found else "/"
    parts = {folder: PurePath(folder).relative_to(common).parts for folder in found}
    kept = 1
    while len({own[-kept:] for own in parts.values()}) < len(set(parts.values())):
        kept += 1
    tails = {folder: "".join(f"{part}/" for part in own[-kept:]) for folder, own in parts.items()}
    return lambda text: _ABSOLUTE_FOLDER.sub(lambda match: tails.get(match[0], match[0]), text)
