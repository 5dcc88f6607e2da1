"""The ways to write a value: one for a list, a range, a distribution, or a word in the place of a number."""

import functools
import math
import statistics
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, GetJsonSchemaHandler, PlainSerializer, Tag
from pydantic.fields import FieldInfo

from offramp.decoding import folded
from offramp.settings import DISTRIBUTIONS, AnyCase, OrOneItem, Section, Several, Whole, as_list, none_if_off

MAX_AMOUNT = 10**18
MAX_CHOICES = 10_000

Value = TypeVar("Value")
Mean = TypeVar("Mean")

Drawable = tuple[float, float] | dict[Any, Any]
"""A checked value of a drawn key: a range, or a distribution's name with its numbers."""


def _as_pair(value: Any) -> Any:
    pair = value if isinstance(value, list | tuple) else (value, value)
    if len(pair) != 2:
        raise ValueError("must be one number or [low, high]")
    return pair


def _in_order(span: tuple[float, float]) -> tuple[float, float]:
    if span[0] > span[1]:
        raise ValueError(f"is a reversed range; write [{span[1]:g}, {span[0]:g}]")
    return span


def _shortest(span: tuple[float, float]) -> float | list[float]:
    return span[0] if span[0] == span[1] else list(span)


def _mean_and_deviation(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("must be [mean, standard deviation]")
    return value


def _mean_above_zero(distribution: Drawable) -> Drawable:
    if mean_of(distribution) <= 0:
        raise ValueError("needs a mean above 0")
    return distribution


def _form_of(value: Any) -> str:
    return f"<{' '.join(map(str, value))}>" if isinstance(value, dict) else "<range>"


def _is_word(value: Any, word: str) -> bool:
    return isinstance(value, str) and folded(value) == word


def _none_if_unlimited(value: Any) -> Any:
    return None if _is_word(value, "unlimited") else none_if_off(value)


def _number_or(word: str) -> Discriminator:
    """Return what tells a number from that word, and names both where it meets another word."""

    def form_of(value: Any) -> str | None:
        if _is_word(value, word):
            return "<word>"
        return None if isinstance(value, str) and value.strip().isalpha() else "<number>"

    return Discriminator(form_of, custom_error_type="word", custom_error_message=f"must be a number, or {word}")


class _OrTheWordNone:
    """Tells editors that `none` may stand for null."""

    @staticmethod
    def __get_pydantic_json_schema__(source: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [*handler(source)["anyOf"], {"const": "none"}]}


class _WithJsonBounds:
    """Tells editors the bounds. Pydantic gives those that follow a validator under names that JSON Schema lacks."""

    @staticmethod
    def __get_pydantic_json_schema__(source: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        names = {"ge": "minimum", "le": "maximum"}
        return {names.get(name, name): value for name, value in handler(source).items()}


Count = Annotated[Whole, _WithJsonBounds]
Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
Span = Annotated[
    tuple[Value, Value],
    BeforeValidator(_as_pair),
    AfterValidator(_in_order),
    PlainSerializer(_shortest, return_type=Any),
    OrOneItem,
]
_Moments = Annotated[tuple[Mean, Amount], BeforeValidator(_mean_and_deviation)]
_Choices = Annotated[Several[Value], Field(min_length=1, max_length=MAX_CHOICES)]
_Distributed = Annotated[
    Annotated[Span[Value], Tag("<range>")]
    | Annotated[dict[Literal["exponential"], Mean], AfterValidator(_mean_above_zero), Tag("<exponential>")]
    | Annotated[dict[Literal["lognormal"], _Moments[Mean]], AfterValidator(_mean_above_zero), Tag("<lognormal>")]
    | Annotated[dict[Literal["one_of"], _Choices[Value]], Tag("<one_of>")],
    Discriminator(
        _form_of,
        custom_error_type="distribution",
        custom_error_message=f"must be a number, [low, high], or exactly one of {', '.join(DISTRIBUTIONS)}",
    ),
]
Varied = _Distributed[Value, Value]
VariedCount = _Distributed[Value, Annotated[float, Field(ge=1, le=MAX_AMOUNT)]]
Limit = Annotated[Value | None, BeforeValidator(_none_if_unlimited), _OrTheWordNone]
OrNone = Annotated[Value | None, BeforeValidator(none_if_off), _OrTheWordNone]
OrUnlimited = Annotated[
    Annotated[Value, Tag("<number>")] | Annotated[Literal["unlimited"], AnyCase, Tag("<word>")],
    _number_or("unlimited"),
]
OrLocal = Annotated[
    Annotated[Value, Tag("<number>")] | Annotated[Literal["local"], AnyCase, Tag("<word>")],
    _number_or("local"),
]


def form_and_numbers(value: Drawable) -> tuple[str, tuple[float, ...]]:
    """Return `range` or the name of the value's distribution, and its numbers."""
    if isinstance(value, tuple):
        return "range", value
    ((form, numbers),) = value.items()
    return form, tuple(as_list(numbers))


def mean_of(value: Drawable) -> float:
    form, numbers = form_and_numbers(value)
    return numbers[0] if form == "lognormal" else statistics.fmean(numbers)


def as_drawable(value: float | Drawable) -> Drawable:
    """Return a drawn key's value as it is, and a listed number as the range that has only that."""
    return value if isinstance(value, tuple | dict) else (value, value)


def fixed_value(value: Drawable) -> float | None:
    """Return the one number that every draw gives, or None if its draws differ."""
    form, numbers = form_and_numbers(value)
    if form == "exponential":
        return None
    is_fixed = numbers[1] == 0 if form == "lognormal" else len(set(numbers)) == 1
    return numbers[0] if is_fixed else None


def log_moments(mean: float, deviation: float) -> tuple[float, float]:
    """Return the mean and deviation of a lognormal value's logarithm."""
    variance = 2 * (math.log(math.hypot(mean, deviation)) - math.log(mean))
    return math.log(mean) - variance / 2, math.sqrt(variance)


@functools.cache
def limits_of(section: type[Section], key: str) -> tuple[float, float, bool]:
    """Return the least and the most that a drawn key takes, and whether it is a count."""
    # Search its annotation, depth first, for the `Annotated[int or float, Field(...)]` of a single value.
    pending = [section.model_fields[key].annotation]
    while True:
        parts = get_args(pending.pop())
        if parts and parts[0] in (int, float):
            break
        pending += reversed(parts)
    field = next(part for part in parts if isinstance(part, FieldInfo))
    least, most = field.metadata
    return least.ge, most.le, parts[0] is int
