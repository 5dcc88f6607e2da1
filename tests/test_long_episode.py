"""`report` and `gantt` hold only the rows that they show, however long the episode is."""

import tracemalloc

import pytest

import offramp
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp_testbed.analysis import schedules
from offramp_testbed.cli.gantt import played_sources
from offramp_testbed.pages import replay
from support import episode_rows

# Some RSUs are overloaded, so their early tasks finish after the later ones of others.
LONG = {"slots": 100, "slot_s": 1, "tasks": {"deadline_s": 9}, "rsus": {"cpu_hz": [1e8, 1e10]}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("long")
    offramp.simulate(LONG, "mec", out=path)
    return RunFolder(path)


def peak_bytes(work):
    work()  # Imports and compiled code do not count.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_replay_has_the_tasks_that_finished_first(folder, monkeypatch):
    monkeypatch.setattr(replay, "MOST_SUBTASKS", 500)
    finish_s = {}
    for row in folder.rows(folder.subtasks_file):
        finish_s.setdefault(row["task"], []).append(row["finish_s"])
    expected = []
    subtasks = 0
    for task in sorted(finish_s, key=lambda task: max(finish_s[task])):
        if subtasks < 500:
            expected.append(task)
            subtasks += len(finish_s[task])
    found = replay.replay(folder)
    assert [one["task"] for one in found["episodes"][0]["finished"]] == expected
    assert found["is_cut"]


def test_a_chart_has_the_same_rows_from_a_folder_and_from_a_scenario(folder):
    played = played_sources(load_scenario(LONG), ["mec"], 0, 0, 1, None)
    tasks, subtasks = episode_rows(folder, 0)
    ids = [task["task"] for task in tasks if task["task"].startswith("t99-")]
    for sources in ([schedules.source_of_run(folder, 0)], played):
        [schedule] = schedules.part_of(sources, schedules.in_slot(99, 1.0), 0, 1.0)[0].values()
        assert [task["task"] for task in schedule.tasks] == ids
        for row in schedule.subtasks:
            [upload] = row.pop("hops")
            assert upload.to_s - upload.from_s == row["upload_s"]
        assert schedule.subtasks == [row for row in subtasks if row["task"] in ids]


def test_too_long_a_time_is_refused(folder):
    with pytest.raises(offramp.InputError, match="a chart holds 5,000 subtasks, and 0 s to 90 s has more"):
        schedules.part_of([schedules.source_of_run(folder, 0)], schedules.released(0, 90), 0, 1.0)


def test_neither_holds_the_whole_episodes_rows(folder, monkeypatch):
    monkeypatch.setattr(replay, "MOST_SUBTASKS", 100)
    monkeypatch.setattr(replay, "_MOST_POSITIONS", 1000)
    monkeypatch.setattr("offramp.settings.MAX_FILE_BYTES", 100_000)  # Reading a scenario reserves that much.
    all_rows_bytes = peak_bytes(lambda: episode_rows(folder, 0))
    assert peak_bytes(lambda: replay.replay(folder)) < all_rows_bytes / 2
    source = schedules.source_of_run(folder, 0)
    assert peak_bytes(lambda: schedules.part_of([source], None, 0, 1.0)) < all_rows_bytes / 2
