"""Rows say the same as dictionaries, as CSV and as JSON, and one episode's are found without reading the rest."""

import csv
import io
import json
import random
import resource

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.runs import bisection
from offramp.runs.columns import Labels, as_csv, as_dictionaries, as_nested_json
from offramp.runs.folder import RunFolder
from support import episode_rows, listed, run, run_json, saved, subtask, task

IDS = ["=1+1", "'quoted", 'a,"b"', "100%b", "two\n7,lines", "车辆"]
AWKWARD = listed(tasks=[task(name, "rv-0", *map(subtask, IDS[:at]), subtask(name)) for at, name in enumerate(IDS)])
TEXT = st.text(st.sampled_from('ab%,"\r\n {}\\é车'), max_size=4)


@given(st.lists(st.tuples(TEXT, st.floats(allow_nan=False), st.integers(-5, 5), st.booleans()), min_size=1, max_size=5))
def test_any_columns_read_back_as_they_were(rows):
    texts, *numbers = zip(*rows, strict=True)
    columns = {"text": Labels(texts, np.arange(len(rows)))} | dict(zip("xyz", map(np.array, numbers), strict=True))
    _, *read = csv.reader(io.StringIO(b"".join(as_csv(columns)).decode(), newline=""))
    assert [(text.removeprefix("'"), float(x), int(y), z == "True") for text, x, y, z in read] == rows

    keys = Labels(list("abcde"), np.arange(len(rows)))
    ends = list(range(1, len(rows) + 1))
    nested = json.loads(b"{%b}" % as_nested_json(keys, columns, "own", keys, columns, ends))
    assert nested == {
        key: row | {"own": {key: row}} for key, row in zip("abcde", as_dictionaries(columns), strict=False)
    }


def test_the_command_the_function_and_the_folder_have_the_same_tasks(tmp_path):
    expected = offramp.simulate(AWKWARD, "random", 2, tasks=True, out=tmp_path / "run")
    printed = run("simulate", saved(AWKWARD, tmp_path), "--policy=random", "--episodes=2", "--tasks", "--json").stdout
    assert json.dumps(json.loads(printed)) == json.dumps(expected)
    tasks, subtasks = episode_rows(RunFolder(tmp_path / "run"), 1)
    assert [row["task"] for row in tasks] == IDS
    assert len(subtasks) == 21
    for row in subtasks:
        own = expected["tasks"][f"{row.pop('episode')}/{row.pop('task')}"]["subtasks"][row.pop("subtask")]
        assert row == own
    assert pd.read_csv(tmp_path / "run/tasks.csv").task.tolist()[:2] == ["'=1+1", "''quoted"]


def test_a_long_episode_is_written_in_pieces_that_make_a_whole(tmp_path):
    summary = run_json("simulate", "--policy=mec", "--set=slots=40", "--tasks", "--out", tmp_path)
    _, rows = episode_rows(RunFolder(tmp_path), 0)
    printed = [(name, *part) for name, one in summary["tasks"].items() for part in one["subtasks"].items()]
    assert len(rows) == summary["decisions"] > 5000
    assert rows == [{"episode": 0, "task": name, "subtask": part} | row for name, part, row in printed]


@pytest.mark.parametrize("scenario", [AWKWARD, {"slots": 1, "request_vehicles": {"count": 2}}])
def test_an_episode_is_found_by_bisection_unless_the_rows_were_sorted_anew(tmp_path, monkeypatch, scenario):
    monkeypatch.setattr(bisection, "_NEAR_BYTES", 300)
    offramp.simulate(scenario, "mec", 40, out=tmp_path)
    folder = RunFolder(tmp_path)
    every_row = list(folder.rows(folder.subtasks_file))
    whole = {number: [row for row in every_row if row["episode"] == number] for number in range(40)}
    assert [episode_rows(folder, number)[1] for number in range(41)] == [*whole.values(), []]
    with folder.subtasks_file.open("rb") as file:
        assert sum(map(len, bisection.lines_around(file, 20))) < folder.subtasks_file.stat().st_size / 15

    with folder.subtasks_file.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    random.Random(0).shuffle(rows)
    with folder.subtasks_file.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    assert sorted(map(str, episode_rows(folder, 20)[1])) == sorted(map(str, whole[20]))


def assert_has_whole_episodes(path, episodes):
    summary = RunFolder(path).summary()
    assert summary == offramp.simulate(None, "mec", episodes) | {"episodes_asked": 20}
    counts = [len(pd.read_csv(path / name)) for name in ("tasks.csv", "subtasks.csv")]
    assert counts == [summary["finished"], summary["decisions"]]


def test_an_interrupted_run_has_every_episode_that_it_finished(tmp_path):
    left = iter(range(4))

    def interrupt_the_fifth():
        if next(left, None) is None:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        offramp.simulate(None, "mec", 20, out=tmp_path, on_episode=interrupt_the_fifth)
    assert_has_whole_episodes(tmp_path, 5)


def test_a_run_that_cannot_write_more_keeps_its_whole_episodes(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_100_000, limits[1]))
    try:
        with pytest.raises(offramp.RunError, match=r"subtasks\.csv: File too large"):
            offramp.simulate(None, "mec", 20, out=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_has_whole_episodes(tmp_path, 3)
