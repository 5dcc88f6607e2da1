"""Tasks that fail, coverage and waits for links, as summaries, rows, tables and figures tell them."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from drawn import assert_fits_a_column, figures_of, lines_of, words_in
from offramp.runs.folder import RunFolder
from offramp.runs.phases import phases
from offramp_testbed.analysis import schedules
from offramp_testbed.cli.inspect import inspect
from offramp_testbed.run_kinds.registry import RUN_KINDS
from support import as_text, case, episode_rows, listed, saved, subtask, task
from test_gantt import boxes_by_heading, chart  # noqa: F401

ONE_MB_A_SECOND = {"rate_bps": 8e6, "discipline": "fifo"}
TROUBLED = {
    "slots": 2,
    "execution": "immediate",
    "request_vehicles": {"count": 6},
    "service_vehicles": {"count": 2},
    "cloud": {},
    "rsus": {"count": 2, "range_m": 150, "capacity": 1, "uplink": {"discipline": "fifo"}},
    "radio": {"handover": False},
    "tasks": {
        "on_deadline": "drop",
        "output_bytes": 1e4,
        "classes": {"urgent": {"deadline_s": 0.4}, "patient": {"deadline_s": 3}},
    },
}


def dropped_in_its_upload():
    steps = subtask("a", 1e6, place="mec"), subtask("b", after=["a"], place="mec")
    return listed(
        [{"x_m": 0, "uplink": ONE_MB_A_SECOND}], tasks=[task("t", "rv-0", *steps, deadline_s=0.5, on_deadline="drop")]
    )


def test_a_failed_tasks_rows_have_no_time_that_was_never_reached(tmp_path):
    texts = []
    result = offramp.simulate(dropped_in_its_upload(), "scripted", tasks=True, out=tmp_path, on_tasks=texts.append)
    assert [result[key] for key in ("ended", "finished", "failed", "completion_rate")] == [1, 0, 1, 0]
    assert (result["failures"], result["decisions"], result["places"]["mec"]) == ({"deadline": 1}, 1, 1)
    assert json.loads(b"{%b}" % texts[0], parse_constant=pytest.fail) == result["tasks"]
    keys = "state", "place", "kind", "decided_s", "upload_s", "joined_s", "compute_end_s", "finish_s"
    expected = [["withdrawn", "mec", "mec", 0, 0.5, None, None, 0.5], ["skipped", "", "", None, 0, None, None, 0.5]]
    tasks, subtasks = episode_rows(RunFolder(tmp_path), 0)
    for rows in (result["tasks"]["t"]["subtasks"].values(), subtasks):
        assert [[row[key] for key in keys] for row in rows] == expected
    assert tasks[0]["failure"] == result.frame("tasks").failure[0] == "deadline"


def leaving_rv(**more):
    """It is out of range when its second of computing in the cloud ends."""
    step = subtask(input_bytes=1e3, cycles=1e9, place="cloud")
    rv = {"x_m": 90, "vx_mps": 30}
    tasks = [task("t", "rv-0", step, deadline_s=5)]
    return listed([{"x_m": 0, "range_m": 100}], [rv], tasks=tasks, cloud={"cpu_hz": 1e9}, **more)


def test_a_lost_result_counts_once_for_the_place_that_lost_it():
    retried = offramp.simulate(leaving_rv(), "scripted")
    assert retried["places"] == {"local": 0.5, "mec": 0, "sv": 0, "cloud": 0.5}
    assert (retried["decisions"], retried["lost_results"], retried["fallbacks"]) == (2, 1, 1)
    failed = offramp.simulate(leaving_rv(on_lost="fail"), "scripted")
    assert (failed["decisions"], failed["places"]["cloud"], failed["fallbacks"]) == (1, 1, 0)
    parts_s = failed["delay_parts_s"]
    assert (parts_s["computing"], parts_s["waiting"]) == pytest.approx((1, 0))
    assert parts_s["padding"] == pytest.approx(4 - parts_s["upload"] - parts_s["wires"])


@pytest.mark.parametrize(("execution", "vehicles"), [("serial", ("rv-0", "rv-1")), ("immediate", ("rv-0", "rv-0"))])
def test_the_waits_for_a_link_for_the_radio_and_for_the_grid_have_their_parts(execution, vehicles):
    tasks = [task(f"t{at}", rv, subtask(input_bytes=1e6, place="mec"), release_s=0.2) for at, rv in enumerate(vehicles)]
    rsus = [{"x_m": 0, "uplink": ONE_MB_A_SECOND}]
    result = offramp.simulate(listed(rsus, (1, 2), tasks=tasks, execution=execution, decide_every_s=0.5), "scripted")
    parts_s = result["delay_parts_s"]
    assert [parts_s[key] for key in ("waiting", "link_wait", "upload", "wires")] == pytest.approx([0.3, 0.5, 1, 0])


@settings(max_examples=25)
@given(st.integers(0, 1000), st.sampled_from(["serial", "parallel", "immediate"]), st.sampled_from(["retry", "fail"]))
def test_the_summary_is_that_of_the_rows(seed, execution, on_lost):
    scenario = TROUBLED | {"execution": execution, "on_lost": on_lost}
    result = offramp.simulate(scenario, "random", seed=seed, share=0.5, others="mec", tasks=True)
    tasks = list(result["tasks"].values())
    groups = [(result, tasks)]
    groups += [(own, [one for one in tasks if one["class"] == name]) for name, own in result["classes"].items()]
    groups += [(own, [one for one in tasks if one["policy"] == name]) for name, own in result["policies"].items()]
    for own, rows in groups:
        assert own["failures"] == Counter(row["failure"] for row in rows if row["failure"])
        assert own["finished"] + own["failed"] == own["ended"] == len(rows)
        if rows:
            assert own["mean_cost"] == pytest.approx(np.mean([row["cost"] for row in rows]))
            assert own["delay_percentiles_s"]["p50"] == pytest.approx(np.median([row["delay_s"] for row in rows]))
            assert min(own["delay_parts_s"].values()) >= 0
            assert sum(own["delay_parts_s"].values()) == pytest.approx(own["mean_delay_s"])


@pytest.mark.parametrize("name", ["link-priority", "decides-at-once", "dropped", "wire-queues"])
def test_a_subtasks_phases_have_its_wait_for_links(name, tmp_path):
    offramp.simulate(case(name)[0], "scripted", out=tmp_path)
    source = schedules.source_of_run(RunFolder(tmp_path), 0)
    [schedule] = schedules.part_of([source], schedules.released(0, np.inf), 0, 2)[0].values()
    for row in schedule.subtasks:
        spent_s = Counter()
        for phase, from_s, to_s in phases(row):
            spent_s[phase] += to_s - from_s
        assert (spent_s["link"], spent_s["upload"]) == pytest.approx((row["link_wait_s"], row["upload_s"]), abs=1e-8)
        assert spent_s.total() == pytest.approx(0 if row["state"] == "skipped" else row["finish_s"] - row["decided_s"])


def test_tasks_that_are_turned_away_at_once_are_no_backlog():
    scenario = {
        "slots": 200,
        "execution": "concurrent",
        "request_vehicles": {"count": 1, "cpu_hz": 1e9},
        "tasks": {"arrivals": "poisson", "rate_hz": 2, "subtasks": 1, "cycles": 1e9, "deadline_s": 1000},
    }
    assert offramp.simulate(scenario, "local")["overloaded"]
    limited = offramp.simulate(scenario, "local", overrides={"request_vehicles.capacity": 2})
    assert (limited["overloaded"], limited["failed"] > 300) == (False, True)


def test_tables_and_figures_show_failures_only_where_there_are_some():
    kind = RUN_KINDS["comparison"]
    calm = offramp.compare({"slots": 1}, ["mec"], 2)
    assert not re.search("fail|complet", as_text(lambda: kind.print(calm)))
    assert "failures" not in figures_of("comparison", calm)

    result = offramp.compare(TROUBLED, ["random"], 10)
    main, *others = kind.tables(result)
    [failures] = (table for table in others if "failed" in table.headings)
    own = result["policies"]["random"]
    shown = dict(zip(failures.headings, next(row for row in failures.rows if row[0] == "random"), strict=True))
    assert (shown["failed"], shown["rejected"]) == (str(own["failed"]), str(own["failures"]["rejected"]))
    completed = next(row for row in main.rows if row[0] == "random")[main.headings.index("completed")]
    assert completed.startswith(f"{own['completion_rate']:.1%} ±")
    frame = result.frame().set_index("policy")
    assert frame.loc["random", "failures.deadline"] == own["failures"]["deadline"]
    figures = {name: draw() for name, draw in figures_of("comparison", result).items()}
    for figure in figures.values():
        assert_fits_a_column(figure)
    widths = [bar.get_width() for bar in figures["failures"].axes[0].patches]
    assert sum(widths) == pytest.approx(sum(1 - one["completion_rate"] for one in result["policies"].values()))
    assert figures["comparison"].axes[-1].get_title("left").startswith("Failed tasks")


def test_a_gantt_chart_shows_where_a_task_failed_and_when_its_rv_was_out_of_coverage(chart, tmp_path):  # noqa: F811
    axes = chart(saved(dropped_in_its_upload(), tmp_path), policies=["scripted"])
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a: rsu-0", "b: skipped"]
    assert [box[:3] for box in boxes_by_heading(axes)["a: rsu-0"]] == [(0, 0.5, "upload-mec")]
    assert lines_of(axes)["failed: dropped"][0] == [0.5, 0.5]

    axes = chart(saved(leaving_rv(on_lost="fail"), tmp_path), policies=["scripted"])
    boxes = {box[2]: box[:2] for box in boxes_by_heading(axes)["a: cloud"]}
    assert boxes["uncovered"][0] == pytest.approx((99.5 - 90) / 30, abs=0.005)
    assert lines_of(axes)["failed: result lost"][0][0] == pytest.approx(boxes["computing-cloud"][1])


def test_inspect_draws_the_ranges(tmp_path):
    inspect(saved({"rsus": {"count": 2, "range_m": [100, 200]}}, tmp_path), plot=tmp_path / "road.svg")
    assert "an RSU's mean range" in words_in(tmp_path / "road.svg")


@pytest.mark.parametrize(
    "name",
    [
        "coverage",
        "data-left-behind",
        "decides-at-once",
        "decides-on-a-grid",
        "dropped",
        "link-priority",
        "no-handover",
        "rejected",
        "wire-queues",
    ],
)
def test_the_services_records_give_the_models_summary(name):
    model, protocol = (offramp.simulate(case(name)[0], "scripted", engine=one) for one in ("model", "protocol"))
    for key in ("failures", "decisions", "places", "lost_results", "fallbacks", "delay_parts_s"):
        assert protocol[key] == pytest.approx(model[key], abs=1e-8), key
