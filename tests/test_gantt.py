"""What a Gantt chart draws is what the run's data says."""

import itertools
import math
from collections import Counter, defaultdict

import pytest

import offramp
from drawn import assert_fits_a_column, lines_of
from offramp.runs.folder import RunFolder
from offramp.runs.phases import phases
from offramp_testbed.cli import gantt
from offramp_testbed.figures.gantt import gantt_figure
from support import ROOT, case, episode_rows

CLOUD = {
    "slots": 1,
    "execution": "concurrent",
    "cloud": {"cpu_hz": 1e9},
    "service_vehicles": {"count": 0},
    "tasks": {
        "arrivals": "poisson",
        "subtasks": 1,
        "input_bytes": 1e3,
        "classes": {"heavy": {"rate_hz": 6, "cycles": 1e9}, "light": {"cycles": 1e6}},
    },
}


@pytest.fixture
def chart(monkeypatch, tmp_path):
    """The one panel of the chart that the command would have saved."""

    def draw(source, **options):
        figures = []
        monkeypatch.setattr(gantt, "draw_gantt", lambda *given: figures.append(gantt_figure(*given[:2])))
        gantt.gantt(source, out=tmp_path / "a.png", **options)
        return figures[0].axes[0]

    return draw


def boxes_by_heading(axes):
    """Each is (from, to, phase and kind, the middle of its lane)."""
    bands = [(patch.get_y(), patch.get_y() + patch.get_height()) for patch in axes.patches]
    found = defaultdict(list)
    for boxes in axes.collections:
        for box in (path.get_extents() for path in boxes.get_paths()):
            y = round(box.intervaly.mean(), 6)
            [heading] = (
                label for label, (low, high) in zip(axes.get_yticklabels(), bands, strict=True) if low < y < high
            )
            found[heading.get_text()].append((box.x0, box.x1, boxes.get_gid(), y))
    return {heading: sorted(own) for heading, own in found.items()}


def test_a_tasks_chart_has_each_phase_when_the_reference_has_it(chart):
    path, expected = case("every-place")
    drawn = boxes_by_heading(chart(path, policies=["scripted"]))
    assert {heading: " ".join(box[2].split("-")[0] for box in boxes) for heading, boxes in drawn.items()} == {
        "a: rsu-1": "upload wire computing wire",
        "b: cloud": "upload wire computing wire",
        "c: sv-0": "wire download upload computing download",
        "d: rsu-1": "upload wire computing wire",
        "e: local": "wire download computing",
        "f: cloud": "upload wire computing wire download",
    }
    for heading, boxes in drawn.items():
        row = expected["tasks"]["t"]["subtasks"][heading[0]]
        spans = {box[2].split("-")[0]: box[:2] for box in boxes}
        from_s, to_s = spans.get("upload", (0, 0))
        assert [boxes[0][0], to_s - from_s, *spans["computing"], boxes[-1][1]] == pytest.approx(
            [row[key] for key in ("decided_s", "upload_s", "compute_start_s", "compute_end_s", "finish_s")]
        )
        assert all(one[1] == other[0] for one, other in itertools.pairwise(boxes))


@pytest.mark.parametrize(
    ("name", "heading", "lanes"),
    [("two-cores-priority", "rsu-0, 2 of 2 cores, by priority", 2), ("two-cores-shared", "rsu-0, sharing 2 cores", 5)],
)
def test_a_server_has_a_lane_for_each_busy_core(chart, name, heading, lanes):
    path, expected = case(name)
    axes = chart(path, policies=["scripted"])
    boxes = boxes_by_heading(axes)[heading]
    rows = [task["subtasks"]["a"] for task in expected["tasks"].values()]
    assert [box[:2] for box in boxes] == [
        pytest.approx(span) for span in sorted((row["compute_start_s"], row["compute_end_s"]) for row in rows)
    ]
    assert len({box[3] for box in boxes}) == lanes
    marks = {line.get_label(): len(line.get_xdata()) for line in axes.lines}
    assert marks["released"] == 5
    assert marks.get("ended late", 0) == 5 * expected["deadline_miss_rate"]


def test_a_busy_cloud_fits_a_page_and_a_busy_slot_is_cut(chart, tmp_path):
    offramp.simulate(CLOUD, lambda _: "cloud", out=tmp_path / "run")
    tasks, _ = episode_rows(RunFolder(tmp_path / "run"), 0)
    whole = chart(tmp_path / "run", slot=0)
    drawn = boxes_by_heading(whole)
    lanes = defaultdict(list)
    for box in drawn["cloud, 64 of 64 cores"]:
        lanes[box[3]].append(box)
    assert sum(map(len, lanes.values())) == len(tasks)
    assert len(lanes) == 64
    assert max(lanes) - min(lanes) < 20
    assert all(one[1] <= other[0] + 1e-9 for lane in lanes.values() for one, other in itertools.pairwise(lane))
    computed = Counter(heading for heading, boxes in drawn.items() for box in boxes if box[2] == "computing-cloud")
    assert Counter(f"{task['vehicle']} {task['class']}" for task in tasks) < computed
    releases_s = sorted(task["release_s"] for task in tasks)
    for options, expected in (
        ({}, releases_s[:40]),
        ({"from_s": releases_s[50], "until_s": releases_s[60]}, releases_s[50:60]),
    ):
        assert sorted(chart(tmp_path / "run", **options).lines[0].get_xdata()) == expected


def test_a_released_folder_is_drawn_from_the_times_that_it_has():
    _, subtasks = episode_rows(RunFolder(ROOT / "tests/released/0.1.0/live"), 0)
    assert {row["kind"] for row in subtasks} <= {"local", "mec", "sv"}
    for row in subtasks:
        assert (row["kind"] == "sv") == row["server"].startswith("sv")
        assert phases(row)[-1][::2] == ("computing", row["finish_s"])
        assert sum(to_s - from_s for name, from_s, to_s in phases(row) if name == "upload") == pytest.approx(
            row["upload_s"]
        )


@pytest.mark.parametrize(("kind", "name"), [("mec", "upload"), ("sv", "upload"), ("local", "download")])
def test_a_live_subtask_stays_in_its_first_phase_until_more_is_known(kind, name):
    unknown = dict.fromkeys(("upload_s", "joined_s", "compute_start_s", "compute_end_s", "finish_s"), math.inf)
    assert phases({"kind": kind, "decided_s": 1, "fetch_s": 0, "download_s": 0} | unknown) == [(name, 1, math.inf)]


def test_a_chart_marks_each_deadline_or_says_that_it_is_far_off(chart, tmp_path):
    for deadline_s, words, is_in_view in ((0.15, "deadline, 0.15 s", True), (9, "deadline, 9 s →", False)):
        one = {"slots": 1, "request_vehicles": {"count": 1, "cpu_hz": 1e9}}
        one["tasks"] = {"subtasks": 1, "cycles": 1e8, "deadline_s": deadline_s}
        folder = tmp_path / str(deadline_s)
        offramp.simulate(one, "local", out=folder)
        [task] = episode_rows(RunFolder(folder), 0)[0]
        axes = chart(folder)
        [line] = axes.lines
        assert line.get_label() == words
        assert line.get_xdata()[0] == pytest.approx(task["release_s"] + deadline_s)
        assert (line.get_xdata()[0] < axes.get_xlim()[1]) == is_in_view
    assert_fits_a_column(axes.figure)
    offramp.simulate({"slots": 1, "request_vehicles": {"count": 3}}, "local", out=tmp_path / "three")
    dues_s = [task["release_s"] + task["deadline_s"] for task in episode_rows(RunFolder(tmp_path / "three"), 0)[0]]
    assert sorted(lines_of(chart(tmp_path / "three"))["deadline"][0]) == pytest.approx(sorted(dues_s))
