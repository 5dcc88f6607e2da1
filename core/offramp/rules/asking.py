"""Calls a user's rule as Python, checks its answer, and says what is wrong with it."""

import contextlib
import difflib
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from offramp.errors import RuleError
from offramp.rules.points import HIGHEST, Point, is_key_of_undue_job
from offramp.user_code import explained

Rule = Callable[[Any], Any]


def checked(point: Point, function: Rule, call: Rule) -> Callable[[Any], float]:
    """Return what a hook asks: it has `call` run the function, and returns a sound answer or raises RuleError."""
    lowest = point.lowest

    def ask(argument: Any) -> float:
        output = sys.stdout
        sys.stdout = sys.stderr  # Standard output is for --json. `redirect_stdout` would cost more than all the rest.
        try:
            answer = call(argument)
        except (Exception, SystemExit) as error:
            raise _failure(point, function, argument, error) from error
        finally:
            sys.stdout = output
        if type(answer) is float and lowest <= answer <= HIGHEST:
            return answer
        if type(answer) is bool and lowest <= answer:
            return float(answer)
        return _as_float(point, function, argument, answer)

    return ask


def _as_float(point: Point, function: Rule, argument: Any, answer: Any) -> float:
    number = math.nan
    if hasattr(answer, "__float__") and not isinstance(answer, str):
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            number = float(answer)
    if point.lowest <= number <= HIGHEST or (point.name == "queue_key" and is_key_of_undue_job(argument, number)):
        return number
    code = getattr(function, "__code__", None)
    where = f" ({Path(code.co_filename).name}, line {code.co_firstlineno})" if code else ""
    raise RuleError(
        f"rule `{point.name}`{where} returned {answer!r:.80}, but must return {point.wanted}. {_given(point, argument)}"
    )


def _failure(point: Point, function: Rule, argument: Any, error: BaseException) -> RuleError:
    reason = f"rule `{point.name}` failed: {explained(error, function)}"
    if isinstance(error, AttributeError) and any(error.obj is part for part in (argument, *_rows(argument))):
        return RuleError(f"{reason}; {no_such_field(str(error.name), type(error.obj))}")
    return RuleError(f"{reason}. {_given(point, argument)}")


def no_such_field(name: str, holder: Any) -> str:
    """Return the words for a name that a rule's argument, or a row of attributes in it, does not have."""
    close = difflib.get_close_matches(name, holder._fields, n=1)
    hint = f" (did you mean `{close[0]}`?)" if close else ""
    if holder.__name__ != "Attributes":
        return f"a {holder.__name__.lower()} has no `{name}`{hint}, only {', '.join(holder._fields)}"
    others = f", only {', '.join(holder._fields)}" if holder._fields else ", nor any other"
    return f"the scenario gives no attribute `{name}`{hint}{others}"


def _rows(argument: Any) -> list[Any]:
    return [value for value in argument if isinstance(value, tuple)]


def _given(point: Point, argument: Any) -> str:
    """Return the argument in words."""
    words = f"Its {point.noun} had {', '.join(_named_values(argument))}"
    if any(math.isnan(value) for row in _rows(argument) for value in row):
        words += ". An attribute is nan where the scenario gives it only to others"
    return words


def _named_values(holder: Any, prefix: str = "") -> Iterator[str]:
    for name, value in zip(holder._fields, holder, strict=True):
        if isinstance(value, tuple):
            yield from _named_values(value, f"{name}.")
        else:
            yield f"{prefix}{name}={value:.6g}" if isinstance(value, float) else f"{prefix}{name}={value}"
