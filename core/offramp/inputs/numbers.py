"""Numbers as spreadsheets write them."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Callable
from typing import TypeVar

from offramp.errors import InputError

Result = TypeVar("Result")
Parser = Callable[[str], float]

_ACCOUNTANTS_MINUS = re.compile(r"^\((.+)\)$|^(.+)-$")


class _MetComma(Exception):
    """Ends the quick reading of a file: a comma may mark decimals or thousands."""


def _parser(mark: str, grouping: str) -> Parser:
    """Return a parser for numbers with that decimal mark, and that mark or a space between thousands."""
    groups = "[" + re.escape(grouping + " '’") + "]"
    pattern = re.compile(rf"[-+]?([1-9]\d{{0,2}}({groups}\d{{3}})+|\d*)({re.escape(mark)}\d*)?([eE][-+]?\d+)?")

    def parse(text: str) -> float:
        text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
        text = _ACCOUNTANTS_MINUS.sub(r"-\1\2", text)
        if not pattern.fullmatch(text):
            raise ValueError(text)
        return float(re.sub(groups, "", text).replace(mark, "."))

    return parse


_PARSERS = {"point": _parser(".", ","), "comma": _parser(",", ".")}


def _plain(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        if "," in text:
            raise _MetComma from None
        return _PARSERS["point"](text)


def number_or_nan(text: str, number: Parser = float) -> float:
    try:
        return number(text)
    except ValueError:
        return math.nan


def is_number(text: str) -> bool:
    return any(not math.isnan(number_or_nan(text, parse)) for parse in _PARSERS.values())


def read_either_way(read: Callable[[Parser], Result], decimal: str | None, key: str) -> tuple[Result, str]:
    """Return what `read` gives, and the decimal mark that it was read with.

    That is a point, unless a comma turns up and only one of its meanings fits the whole file.
    """
    with contextlib.suppress(_MetComma):
        return read(_PARSERS[decimal] if decimal else _plain), decimal or "point"
    results = {}
    problems = {}
    for mark, parse in _PARSERS.items():
        try:
            results[mark] = read(parse)
        except InputError as error:
            problems[str(error)] = f"with a decimal {mark}, {error}"
    if len(results) == 1:
        mark, result = results.popitem()
        return result, mark
    if results:
        raise InputError(f"a comma in its numbers could mark decimals or thousands; set `{key}` to point or comma")
    raise InputError("; ".join(problems.values() if len(problems) > 1 else problems))
