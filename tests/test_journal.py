"""A journal's lines are strict JSON, and give back what was appended."""

import json
import math
from pathlib import Path

import pytest
from google.protobuf import json_format

from offramp.errors import InputError
from offramp.runs.journal import Journal
from offramp.wire.v1.base_station_pb2 import JournalEntry
from offramp.wire.v1.cell_pb2 import CellJournalEntry

RELEASED = Path(__file__).parent / "released/0.1.0/live/journal.jsonl"


def task(delay_s):
    subtask = {"server": "é\n", "promises": [{"delay_s": delay_s, "energy_j": 0.1 + 0.2}]}
    return {"subtasks": [subtask, {}], "refusals": {"leased": 2}, "decision_latency_ms": [1e-300]}


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        *((JournalEntry, {"task": task(delay_s)}) for delay_s in (1.5, math.inf, -math.inf, math.nan)),
        *((JournalEntry, {"health": health}) for health in ({}, {"snapshot_age_s": 0.0})),
        (JournalEntry, {"ended": {}}),
        (JournalEntry, {"restarted": "bs"}),
        (CellJournalEntry, {"started": {"seed": 2**64 - 1}}),
        (CellJournalEntry, {"records": {"records": [{"grant": {}}, {"request": {"sender": "a"}}], "last": True}}),
    ],
)
def test_an_entry_comes_back_from_a_line_of_protobufs_own_json(tmp_path, kind, fields):
    journal = Journal(tmp_path / "journal", kind)
    expected = kind(**fields).SerializeToString()
    journal.append(**fields)
    plain = json.loads(journal.path.read_bytes(), parse_constant=pytest.fail)
    assert plain.keys() == fields.keys()
    assert json_format.ParseDict(plain, kind()).SerializeToString() == expected
    assert [entry.SerializeToString() for entry in journal.new_entries()] == [expected]


def test_a_released_journal_goes_on_in_plain_json_after_its_torn_line(tmp_path):
    path = tmp_path / "journal"
    path.write_bytes(RELEASED.read_bytes() + b'{"task": {"sen')
    journal = Journal(path, JournalEntry)
    record = next(entry.task for entry in list(journal.take_over("taken")) if entry.HasField("task"))
    assert [one.server for one in record.subtasks[0].promises] == ["", "rsu-1", "sv-1"]
    journal.append(task=record)
    assert [entry.task for entry in journal.new_entries()] == [record]
    assert json.loads(path.read_bytes().splitlines()[-1])["task"]["subtasks"][0]["promises"][1]["server"] == "rsu-1"


def test_a_journal_has_one_writer_and_is_abandoned_only_without_one(tmp_path):
    first, second = (Journal(tmp_path / "journal", JournalEntry) for _ in range(2))
    first.append(restarted="bs")
    with second.abandoned() as before:
        pass
    list(first.take_over("taken"))
    with second.abandoned() as after, pytest.raises(InputError, match="taken"):
        list(second.take_over("taken"))
    assert before is True
    assert after is False


@pytest.mark.parametrize("line", [b"{", b"\xff", b"7", b'{"what": 1}', b'{"task": 1}', b'{"task": {"episode": -1}}'])
def test_a_damaged_line_is_named(tmp_path, line):
    path = tmp_path / "journal"
    path.write_bytes(b'{"restarted": "bs"}\n' + line + b"\n")
    with pytest.raises(InputError, match="damaged at byte 20"):
        list(Journal(path, JournalEntry).new_entries())
