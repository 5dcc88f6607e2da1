"""A trace's times, in the spellings that loggers and spreadsheets give them."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from test_trace_formats import read, tracks_of

SPELLINGS = [
    "%Y/%m/%d %H:%M:%S",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%SZ",
    "%d.%m.%Y %H:%M:%S",
    "%d %b %Y %H:%M:%S",
    "%a %B %d %Y %I:%M:%S %p",
    "%Y-%m-%dT%H:%M:%S%z",
    "%Y.%m.%d_%H.%M.%S",
    "%Y-%m-%d_%H-%M-%S",
    "%Y_%m_%d_%H_%M_%S",
    "%Y-%m-%d-%H.%M.%S.%f",
    "%Y-%m-%dT%H-%M-%S-000Z",
    "%Y:%m:%d %H:%M:%S",
    "%Y-%m-%d_%H%M%S",
    "%Y%m%d %Hh%Mm%Ss",
    "%d.%m.%Y %H.%M.%S",
    "%d/%b/%Y:%H:%M:%S %z",
    "%Y年%m月%d日 %H時%M分%S秒",
]


def table(times, header="time"):
    return f"{header};id;x;y\n" + "".join(f"{time};a;{100 * at};0\n" for at, time in enumerate(times))


def spelled(first, spelling):
    return table([(first + timedelta(seconds=10 * at)).strftime(spelling) for at in range(3)])


@pytest.mark.parametrize("spelling", SPELLINGS)
@settings(max_examples=10)
@given(st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)))
def test_any_moment_in_any_plain_spelling_is_read_back(tmp_path_factory, spelling, moment):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    facts = read(tmp_path_factory.getbasetemp(), spelled(moment, spelling)).facts
    assert facts["start_s"] == moment.timestamp()
    assert facts["duration_s"] == 20


@pytest.mark.parametrize(
    "content",
    [
        table(["23:59:50", "00:00:00", "00:00:10"]),
        table(["11:59:50 PM", "12:00:00 AM", "12:00:10 AM"]),
        table(["23.59.50", "00.00.00", "00.00.10"]),
        table(["08:00:55:500", "08:01:05:500", "08:01:15:500"]),
        table(["2019-05-01 08:00:55:500", "2019-05-01 08:01:05:500", "2019-05-01 08:01:15:500"]),
        table(["2019-05-01 08:00:55,500", "2019-05-01 08:01:05,500", "2019-05-01 08:01:15,500"]),
        table(["2019-11-03T01:59:50-0400", "2019-11-03T01:00:00-0500", "2019-11-03T01:00:10-05"]),
        table(["1.5.2019;23.59.50", "2.5.2019;0.00.00", "2.5.2019;0.00.10"], "date;time"),
        table(["235950", "000000", "000010"]),
        table(["45356.33333333", "45356.33344907", "45356.33356481"]),
        table(["45356,33333333", "45356,33344907", "45356,33356481"]),
        table(["12/05/2019 23:59:50", "13/05/2019 00:00:00", "13/05/2019 00:00:10"]),
        table(["5/31/2019 23:59:50", "6/1/2019 00:00:00", "6/1/2019 00:00:10"]),
        table(["2019-05-01;23:59:50", "2019-05-02;00:00:00", "2019-05-02;00:00:10"], "date;time"),
        table(["2019-03-31 01:59:50+01:00", "2019-03-31 03:00:00+02:00", "2019-03-31 03:00:10+02:00"]),
        "time;id;x;y\n00:00:00;a;100;0\n00:00:10;a;200;0\n23:59:50;a;0;0",
        table(["08:00:00", "08:00:10", "08:00:20"]) + "08:00:10;a;100.9;0",
    ],
    ids=lambda content: content.splitlines()[1],
)
def test_twenty_seconds_are_twenty_seconds(tmp_path, content):
    assert tracks_of(read(tmp_path, content)) == {"a": [(0, 0, 0), (10, 100, 0), (20, 200, 0)]}


def test_a_long_day_is_not_taken_for_a_night(tmp_path):
    content = "time,id,x,y\n06:00:00,a,0,0\n06:00:10,a,99,0\n20:00:00,b,0,0"
    assert read(tmp_path, content).facts["duration_s"] == 14 * 3600


def test_day_and_month_that_could_be_swapped_are_not_guessed(tmp_path):
    content = spelled(datetime(2019, 5, 1, 23, 59, 50), "%d/%m/%Y %H:%M:%S")
    with pytest.raises(offramp.InputError, match=r"01/05/2019 can be read in two orders; set `mobility.day_first`"):
        read(tmp_path, content)
    assert read(tmp_path, content, day_first=True).facts["duration_s"] == 20


@pytest.mark.parametrize(
    "start", ["2019-05-21 08:00:10", "2019.05.21_08.00.10", "21/05/2019 08:00:10", "08:00:10", "1558418410"]
)
def test_the_start_is_given_and_shown_as_the_file_has_its_times(tmp_path, start):
    content = spelled(datetime(2019, 5, 21, 8), "%d/%m/%Y %H:%M:%S+02:00")
    assert tracks_of(read(tmp_path, content, start_s=start))["a"][0] == (-10, 0, 0)
    with pytest.raises(offramp.InputError, match=r"from 1558418400 to 1558418420 s \(21/05/2019 08:00:00\+02:00 to"):
        read(tmp_path, content, start_s=60)


@pytest.mark.parametrize("wrong", ["2019-05-32 08:00:10", "08:00:10", "today", "7", ""])
def test_a_time_of_another_kind_is_refused_by_its_line(tmp_path, wrong):
    with pytest.raises(offramp.InputError, match="line 3: `time` must be a date and time"):
        read(tmp_path, table(["2019-05-01 08:00:00", wrong]))
