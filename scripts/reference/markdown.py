"""Markdown that a git host and Sphinx show alike."""

import re
from collections.abc import Iterable, Sequence

_CODE_SPAN = re.compile(r"(`[^`]*`)")


def prose(text: str) -> str:
    """Return text in which only the code spans are markup."""
    parts = _CODE_SPAN.split(text)
    parts[::2] = [re.sub(r"[\\*<\[]", r"\\\g<0>", part) for part in parts[::2]]
    return "".join(parts)


def code_list(words: Iterable[str], last_joint: str = "or") -> str:
    """Return the words as code, as in "`a`, `b` or `c`"."""
    *others, last = (f"`{word}`" for word in words)
    return f"{', '.join(others)} {last_joint} {last}" if others else last


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join([_row(headings), "|---" * len(headings) + "|", *map(_row, rows)])


def _row(cells: Sequence[str]) -> str:
    escaped = (cell.replace("|", r"\|") for cell in cells)
    return f"| {' | '.join(escaped)} |"
