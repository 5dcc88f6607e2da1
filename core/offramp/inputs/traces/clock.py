"""A file's times, however it spells them, as seconds. pandas and dateutil read the dates."""

import re
import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo

import numpy as np

from offramp.errors import InputError
from offramp.inputs.geography import Floats
from offramp.inputs.numbers import Parser, is_number, number_or_nan

DAY_S = 86_400
DATES = "a date and time"
TIMES_OF_DAY = "hours:minutes:seconds"
NUMBERS = "a finite number"

_CLOCK_UNITS_S = (1, 60, 3600, DAY_S)
_CLOCK = re.compile(r"(\d+(?::\d+){2,3}(?:[.,]\d*)?) ?(?:([ap])\.?m\.?)?", re.IGNORECASE)
_DIGITS = re.compile(r"((?:19|20)\d{6})[ T_-]?(\d{6})[.,]?(\d{0,9})")
_YEAR_LAST = re.compile(
    r"(?<![\d:./-])(?P<first>\d\d?)(?P<mark>[./-]) ?(?P<second>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)(?!\d)"
)
_DAY = r"(?:\d{1,4}[-./_:] ?(?:\d\d?|[a-z]{3,9})[-./_:] ?\d{1,4}\.?|\d{8}|\d\d? [a-z]{3,9} \d{4})"
# A dash before two or four digits begins a zone, and no fraction.
_TIME = r"(?!\d+:\d+-)(\d\d?)[-._:h](\d\d)[-._:m](\d\d)s?(?:(?:[._:,]|-(?=\d{3}(?:\d{3})?(?!\d)))(\d{1,9}))?"
_PACKED_TIME = r"(\d\d)(\d\d)(\d\d)(?:[._,]?(\d{3,9}))?"
_ZONE = r"( ?(?:[ap]\.?m\.?)? ?(?:Z|UTC|GMT)? ?(?:[-+]\d\d(?::?\d\d)?)?)"
_STAMPS = [re.compile(rf"({_DAY})(?:,? +|[T_@:-]| - ){time}{_ZONE}", re.IGNORECASE) for time in (_TIME, _PACKED_TIME)]
_ODD_CLOCK = re.compile(r"([01]?\d|2[0-3])([-._:]|h)([0-5]\d)(?:\2|m)([0-5]\d)s?(?:[.,](\d{1,9})|[-_:](\d{3}))?")
_CJK_MARKS = str.maketrans({"年": "-", "月": "-", "日": " ", "時": ":", "时": ":", "分": ":", "秒": ""})
_HAS_DAY = re.compile(rf"\d{{4}}[./-]\w+[./-]\d|\d{{8}}T|{_YEAR_LAST.pattern}|[a-z]{{3}}\W+\d", re.IGNORECASE)
# Spreadsheets count days from 1899-12-30. These are 1970-01-01, and the years 1982 to 2064.
_SHEET_EPOCH_DAYS = 25_569
_SHEET_DAYS = (30_000, 60_000)
# No vehicle is logged more than a hundred times a second.
_SHORTEST_STEP_S = 0.0099


@dataclass
class Clock:
    """How a file writes its times. `written` has those that are not plain seconds."""

    written: dict[float, str] = field(default_factory=dict)
    day_first: bool = False
    zone: tzinfo = UTC

    def show(self, time_s: float) -> str:
        return self.written.get(time_s) or f"{time_s:.15g} s"

    def seconds(self, time: float | str, first_s: float = 0.0) -> float:
        """Return the seconds of a time that a user gives. A time of day is the first such from `first_s` on."""
        if not isinstance(time, str):
            return time
        time = usually_spelled(time)
        if _CLOCK.fullmatch(time):
            midnight = datetime.fromtimestamp(first_s, self.zone).replace(hour=0, minute=0, second=0, microsecond=0)
            time_s = clock_seconds(time) + (midnight.timestamp() if time.count(":") == 2 else 0)
            return time_s + DAY_S * (time_s < first_s - DAY_S / 2)
        from dateutil import parser  # noqa: PLC0415

        try:
            moment = parser.parse(_spelled_out(time), dayfirst=self.day_first and bool(_YEAR_LAST.search(time)))
            if is_date(time):
                return moment.replace(tzinfo=moment.tzinfo or self.zone).timestamp()
        except (ValueError, OverflowError):
            pass
        raise InputError(f"`start_s` must be seconds, hours:minutes:seconds, or a date and time; got {time[:40]!r}")


def clock_seconds(text: str) -> float:
    """Return the seconds of [days:]hours:minutes:seconds, or NaN for any other text."""
    match = _CLOCK.fullmatch(text)
    if not match:
        return np.nan
    parts = [float(part) for part in match[1].replace(",", ".").split(":")]
    if match[2]:
        parts[-3] = parts[-3] % 12 + 12 * (match[2].lower() == "p")
    return sum(part * unit_s for part, unit_s in zip(reversed(parts), _CLOCK_UNITS_S, strict=False))


def is_date(text: str) -> bool:
    return bool(_DIGITS.fullmatch(text) or _HAS_DAY.search(text))


def usually_spelled(text: str) -> str:
    """Return a time, or a date and time, with the usual marks between its numbers. Any other text stays as it is.

    Loggers that also name files by the time avoid colons and spaces, as in 2023.03.14_09.12.00.
    """
    if not text.isascii():
        text = text.translate(_CJK_MARKS)
    if match := _ODD_CLOCK.fullmatch(text):
        hours, _, minutes, seconds, decimals, milliseconds = match.groups()
        return _usual_time(hours, minutes, seconds, decimals or milliseconds)
    for stamp in _STAMPS:
        match = stamp.fullmatch(text)
        if match and not _DIGITS.fullmatch(text):
            day, hours, minutes, seconds, fraction, zone = match.groups()
            day = f"{day[:4]}-{day[4:6]}-{day[6:]}" if day.isdecimal() else re.sub("[_:]", "-", day.rstrip("."))
            return f"{day} {_usual_time(hours, minutes, seconds, fraction)}{zone}"
    return text


def _usual_time(hours: str, minutes: str, seconds: str, fraction: str | None) -> str:
    return f"{hours}:{minutes}:{seconds}" + (f".{fraction}" if fraction else "")


def _spelled_out(text: str) -> str:
    """Return a stamp such as 20230314091200 in a form that dateutil and pandas read. Other text stays as it is."""
    return f"{match[1]}T{match[2]}.{match[3] or 0}" if (match := _DIGITS.fullmatch(text)) else text


def with_colons(texts: list[str]) -> list[str]:
    """Return six-digit times as HH:MM:SS if they pass a full minute, and never count from 60 to 99 on the way."""
    if all(re.fullmatch(r"([01]\d|2[0-3])[0-5]\d[0-5]\d(\.\d+)?", text) for text in texts):
        minutes = {text[:4] for text in texts}
        seconds = {text[4:6] for text in texts}
        if len(minutes) > 1 and len(seconds) > 2:
            return [f"{text[:2]}:{text[2:4]}:{text[4:]}" for text in texts]
    return texts


def with_date(date: str, time: str) -> str:
    """Return a row's date and time as one text, or the time alone if it needs no date."""
    spelled = usually_spelled(time)
    return f"{date.strip()} {spelled}" if ":" in spelled and not is_date(spelled) else time


def read_times(
    texts: list[str], parse: Parser, assumed: list[str], section: str, *, has_unit: bool, day_first: bool | None
) -> tuple[str, Floats, Clock]:
    """Return the kind of the first time, all their values, and their clock. One of another kind is not a number."""
    if not is_number(texts[0]):
        texts = list(map(usually_spelled, texts))
    if is_date(texts[0]) and not (has_unit and is_number(texts[0])):
        return DATES, *_read_dates(texts, day_first, assumed, section)
    if ":" in texts[0]:
        return TIMES_OF_DAY, np.array(list(map(clock_seconds, texts))), Clock()
    return NUMBERS, np.array([number_or_nan(text, parse) for text in texts]), Clock()


def _read_dates(texts: list[str], day_first: bool | None, assumed: list[str], section: str) -> tuple[Floats, Clock]:
    """Return seconds since 1970, in UTC unless a zone is written, and their clock. What is no date is not a number."""
    import pandas as pd  # noqa: PLC0415

    dates = pd.Series([_spelled_out(text) if is_date(text) else None for text in texts], dtype=object)
    is_day_first = _is_day_first(texts, day_first, assumed, f"`{section}.day_first`")
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(dates, format="mixed", dayfirst=is_day_first, utc=True, errors="coerce")
        zone = None if pd.isna(moments[0]) else pd.to_datetime(dates[0], dayfirst=is_day_first).tzinfo
    times_s = ((moments - pd.Timestamp(0, tz=UTC)) / pd.Timedelta(seconds=1)).to_numpy(np.float64)
    return np.asarray(times_s, np.float64), Clock(day_first=is_day_first, zone=zone or UTC)


def _is_day_first(texts: list[str], given: bool | None, assumed: list[str], key: str) -> bool:
    """Return whether dates such as 01/05/2019 have the day first. Raise InputError if a guess would be unsafe."""
    dates = {match[0]: match for text in texts if (match := _YEAR_LAST.search(text))}
    if not dates:
        return False
    # A number above 12 is no month. This has a date for each answer that the file proves.
    proofs = {
        part == "first": date for date, match in dates.items() for part in ("first", "second") if int(match[part]) > 12
    }
    answers = {*proofs, given} - {None}
    if len(answers) > 1:
        raise InputError(f"day and month cannot be in one order, or that of {key}: {[*proofs.values()]}")
    has_whole_years = all(len(match["year"]) == 4 for match in dates.values())
    if given is not None or (answers and has_whole_years):
        return bool(answers.pop())
    example = next(iter(dates.values()))
    has_dots = example["mark"] == "."  # Where dates are written so, the day comes first.
    if len(dates) > 1 and not (has_dots and len(example["year"]) == 4):
        raise InputError(f"the date {example[0]} can be read in two orders; set {key} to true or false")
    day_first = bool(answers.pop()) if answers else has_dots
    assumed.append(f"{example[0]} has the {'day' if day_first else 'month'} first. {key} overrides that.")
    return day_first


def _steps(vehicles: Floats, times: Floats, *, in_time: bool) -> Floats:
    """Return the steps between each vehicle's times, in order of time or else in the file's order."""
    order = np.lexsort((times, vehicles)) if in_time else np.argsort(vehicles, kind="stable")
    return np.asarray(np.diff(times[order])[np.diff(vehicles[order]) == 0])


def over_midnight(vehicles: Floats, times_s: Floats) -> Floats:
    """Return times of day, with those after midnight on the next day."""
    distinct_s = np.unique(times_s)
    steps_s = _steps(vehicles, times_s, in_time=False)
    if len(distinct_s) < 2 or distinct_s[-1] >= DAY_S:
        return times_s
    pauses_s = np.diff(distinct_s)
    turns_back = steps_s < -DAY_S / 2
    in_order = turns_back.any() and (steps_s[~turns_back] >= 0).all()
    if pauses_s.max() > DAY_S / 2 and (in_order or np.ptp(distinct_s) > DAY_S - 3600):
        return np.where(times_s <= distinct_s[pauses_s.argmax()], times_s + DAY_S, times_s)
    if in_order:
        raise InputError("its times pass midnight and fill over half a day, so add a `date` column to tell the days")
    return times_s


def from_day_numbers(vehicles: Floats, times: Floats) -> Floats | None:
    """Return the times as seconds if they are a spreadsheet's day numbers, to the millisecond that it keeps."""
    if _SHEET_DAYS[0] < times.min() <= times.max() < _SHEET_DAYS[1]:
        steps = _steps(vehicles, times, in_time=True)
        if steps.any() and np.median(steps[steps > 0]) < _SHORTEST_STEP_S:
            return np.round((times - _SHEET_EPOCH_DAYS) * DAY_S, 3)
    return None
