"""Rows, summaries and figures show what a policy chose besides the place, and verdicts are then against `tuned`."""

import json

import numpy as np
import pandas as pd
import pytest

import offramp
from drawn import assert_fits_a_column, figures_of, rows_of
from offramp.model.action import ACTION_FIELDS
from offramp.runs.folder import RunFolder
from offramp.runs.phases import phases, rest_phases
from offramp.scenario import load_scenario
from offramp_testbed.analysis import schedules
from offramp_testbed.analysis.inspection import Inspection
from offramp_testbed.analysis.suite import summarise_suite
from offramp_testbed.figures.gantt import gantt_figure
from offramp_testbed.reporting.scenario_words import scenario_in_words
from offramp_testbed.run_kinds.registry import RUN_KINDS
from offramp_testbed.run_kinds.simulation import print_tasks
from support import as_text, case, episode_rows, listed, subtask, task

ACTIONS = ["tx_power_w", "cpu_hz", "link_share", "fraction"]
SMALL = {"slots": 1, "request_vehicles": {"count": 3}, "tasks": {"subtasks": 2}}
WITH_ACTIONS = SMALL | {"actions": ["tx_power_w", "cpu_hz", "fraction"]}
SIZES = {"input_bytes": 1e5, "cycles": 4e8, "output_bytes": 1e4}
# The rest of `slow` takes 0.5 s, far longer than what went away. That of `quick` is over before its upload is.
SLOW = {"tx_power_w": 0.05, "cpu_hz": 2e9, "link_share": 0.5, "fraction": 0.75, "local_cpu_hz": 2e8}
QUICK = {"fraction": 0.9999}


def one_by_one(**deadline):
    chain = [
        subtask("slow") | SIZES | SLOW | {"place": "mec"},
        subtask("quick") | SIZES | QUICK | {"place": "mec", "after": {"slow": 0}},
        subtask("whole") | SIZES | {"place": "local", "after": {"quick": 0}, "cpu_hz": 5e8, "tx_power_w": 0.1},
    ]
    rv = {"id": "rv-0", "x_m": 0, "y_m": 0, "vx_mps": 0, "vy_mps": 0, "cpu_hz": 1e9, "tx_power_w": 0.2}
    rsu = {"id": "rsu-0", "x_m": 50, "y_m": 10, "cpu_hz": 8e9}
    tasks = [task("t", "rv-0", *chain) | deadline]
    return listed(tasks=tasks, actions=ACTIONS, request_vehicles=[rv], rsus=[rsu], service_vehicles=[])


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    return offramp.simulate(one_by_one(), "scripted", tasks=True, out=tmp_path_factory.mktemp("actions") / "run")


@pytest.fixture(scope="module")
def compared():
    return offramp.compare(WITH_ACTIONS, ["greedy"], 10)


def test_a_row_has_what_was_set_and_a_split_the_part_that_went_away(scripted):
    slow, quick, whole = scripted["tasks"]["t"]["subtasks"].values()
    assert {field: slow[field] for field in ACTION_FIELDS} == SLOW
    assert {key: slow[key] for key in SIZES} == {key: 0.75 * size for key, size in SIZES.items()}
    assert slow["compute_end_s"] - slow["compute_start_s"] == pytest.approx(slow["cycles"] / slow["cpu_hz"])
    assert slow["finish_s"] == slow["rest_end_s"] == pytest.approx(slow["rest_start_s"] + 0.5)
    assert quick["rest_end_s"] < quick["compute_end_s"] < quick["finish_s"]
    assert [whole[field] for field in ACTION_FIELDS] == [None, 5e8, None, None, None]
    assert (whole["cycles"], whole["rest_start_s"], whole["rest_end_s"]) == (4e8, None, None)
    assert "slow:mec (75% away, 50 mW, 50% of link, 2 GHz, rest at 200 MHz)" in as_text(
        lambda: print_tasks(scripted["tasks"])
    )


def test_the_files_and_the_frames_have_the_same_rows(scripted):
    rows = list(scripted["tasks"]["t"]["subtasks"].values())
    _, stored = episode_rows(RunFolder(scripted.folder), 0)
    assert [{key: row[key] for key in rows[0]} for row in stored] == rows
    columns = [*ACTION_FIELDS, "rest_end_s"]
    pd.testing.assert_frame_equal(
        offramp.load(scripted.folder).frame("subtasks")[columns], scripted.frame("subtasks")[columns]
    )


def test_without_actions_nothing_speaks_of_them():
    result = offramp.simulate(SMALL, "greedy", tasks=True)
    assert result["actions"] == {}
    assert "fraction" not in result.frame("subtasks")
    assert "actions" not in figures_of("simulated", result)
    assert "Actions" not in scenario_in_words(load_scenario(SMALL))


def test_a_summary_counts_each_field_where_it_applies(scripted):
    uses = scripted["actions"]
    assert {field: use["subtasks"] for field, use in uses.items()} == dict(
        zip(ACTION_FIELDS, (2, 3, 2, 2, 2), strict=True)
    )
    assert uses["tx_power_w"] == {
        "subtasks": 2,
        "lowered_rate": 0.5,
        "mean": pytest.approx(0.125),
        "mean_share": pytest.approx(0.625),
        "histogram": [0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 1],
    }
    assert uses["cpu_hz"]["mean_share"] == pytest.approx((0.25 + 1 + 0.5) / 3)
    assert uses["fraction"]["histogram"] == [0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0]
    assert scripted.frame()["actions.local_cpu_hz.mean"][0] == 6e8
    assert "58% (67%)" in as_text(lambda: RUN_KINDS["simulated"].print(scripted))


def test_a_splits_time_is_that_of_the_part_that_went_away_and_then_of_its_rest(scripted):
    slow, quick, _ = scripted["tasks"]["t"]["subtasks"].values()
    parts_s = scripted["delay_parts_s"]
    for part in ("upload", "download"):
        assert parts_s[part] == pytest.approx(slow[f"{part}_s"] + quick[f"{part}_s"])
    slow_s = 0.5 - slow["upload_s"] - slow["download_s"]
    assert parts_s["computing"] == pytest.approx(slow_s + quick["compute_end_s"] - quick["compute_start_s"] + 0.8)
    assert (parts_s["wires"], parts_s["waiting"], parts_s["queue"]) == (0, 0, 0)


@pytest.mark.parametrize("name", ["actions-covered", "actions-immediate", "split-and-slow"])
def test_the_parts_of_the_time_add_up_and_each_split_has_its_phases(name):
    result = offramp.simulate(case(name)[0], "scripted", tasks=True)
    parts_s = result["delay_parts_s"].values()
    assert sum(parts_s) == pytest.approx(result["mean_delay_s"])
    assert min(parts_s) >= 0
    splits = [row for one in result["tasks"].values() for row in one["subtasks"].values() if row["fraction"]]
    assert splits
    for row in splits:
        ends_s = [phase.to_s for phase in (*phases(row), *rest_phases(row))]
        assert max(ends_s, default=row["decided_s"]) == pytest.approx(row["finish_s"])


def test_a_split_that_is_dropped_ends_there():
    result = offramp.simulate(one_by_one(deadline_s=0.3, on_deadline="drop"), "scripted", tasks=True)
    slow, quick, _ = result["tasks"]["t"]["subtasks"].values()
    assert [(phase.name, phase.to_s) for phase in rest_phases(slow)] == [("computing", slow["finish_s"])]
    assert phases(slow)[-1].name == "download"
    assert result["delay_parts_s"]["computing"] == pytest.approx(0.3 - slow["upload_s"] - slow["download_s"])
    assert (quick["state"], quick["fraction"]) == ("skipped", None)
    assert result["actions"]["cpu_hz"]["subtasks"] == 1


def test_a_gantt_chart_has_a_row_for_each_part_with_what_was_set(scripted):
    source = schedules.source_of_run(RunFolder(scripted.folder), 0)
    (axes,) = gantt_figure(*schedules.part_of([source], schedules.one_task("t"), 0, 2.0)).axes
    headings = ["slow: 75% on rsu-0", "slow: rest", "quick: 99.9% on rsu-0", "quick: rest", "whole: local"]
    assert rows_of(axes) == headings
    assert rows_of(axes.child_axes[0]) == ["50 mW, 50% of link, 2 GHz", "200 MHz", "", "", "500 MHz"]
    drawn = {boxes.get_gid(): [path.get_extents().width for path in boxes.get_paths()] for boxes in axes.collections}
    assert drawn["computing-local"] == pytest.approx([0.5, 4e-5, 0.8])
    assert "wire-mec" not in drawn


def test_the_figure_has_a_histogram_for_each_policy_that_used_an_action(compared):
    figure = compared.plot("actions")
    uses = compared["policies"]["tuned"]["actions"]
    assert len(figure.axes) == len(uses) == 4
    for axes, use in zip(figure.axes, uses.values(), strict=True):
        assert rows_of(axes) == ["tuned"]
        heights = [bar.get_height() / axes.patches[np.argmax(use["histogram"])].get_height() for bar in axes.patches]
        assert heights == pytest.approx([count / max(use["histogram"]) for count in use["histogram"]])
    assert "greedy" in figure.get_supxlabel()
    assert_fits_a_column(figure)


def test_inspect_names_the_actions(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(WITH_ACTIONS))
    found = Inspection(tmp_path / "s.json", (), None)
    assert found.facts["actions"] == WITH_ACTIONS["actions"]
    words = scenario_in_words(found.resolved)["Actions"]
    assert [field for field in ACTION_FIELDS if f"`{field}`" not in words] == ["link_share"]


def test_where_there_are_actions_a_comparison_goes_by_tuned(compared):
    policies = compared["policies"]
    assert (compared["reference"], set(policies)) == ("tuned", {"greedy", "tuned", "mec", "local"})
    assert policies["greedy"]["relative_cost"] == policies["greedy"]["mean_cost"] / policies["tuned"]["mean_cost"]
    assert (policies["greedy"]["verdict"], policies["tuned"]["verdict"]) == ("worse", "identical")
    assert "cost over tuned's" in compared.latex()
    assert "tuned" not in offramp.compare(SMALL, ["greedy"], 1)["policies"]


def test_a_comparison_says_so_if_tuned_is_the_weaker_baseline(compared):
    crowded = {"slots": 1, "delay_weight": 0.2, "actions": ["tx_power_w", "cpu_hz"]}
    result = offramp.compare(crowded, ["greedy"], 40)
    assert result["policies"]["greedy"]["verdict"] == "better"
    assert [one["policies"] for one in result["findings"] if one["kind"] == "greedy_beats_tuned"] == [[]]
    assert "greedy_beats_tuned" not in [one["kind"] for one in compared["findings"]]


def test_the_label_tuned_is_taken_only_where_there_are_actions():
    assert offramp.compare(SMALL, {"tuned": "mec"}, 1)["reference"] == "greedy"
    with pytest.raises(offramp.InputError, match="`tuned` is a baseline"):
        offramp.compare(WITH_ACTIONS, {"tuned": "mec"}, 1)
    with pytest.raises(offramp.InputError, match="`tuned` is a built-in policy"):
        offramp.sweep(WITH_ACTIONS, {"slots": [1]}, {"tuned": "mec"}, 1)


def test_a_sweep_adds_tuned_if_any_point_has_actions(compared):
    swept = offramp.sweep(SMALL, {"actions": [[], WITH_ACTIONS["actions"]]}, ["greedy"], 10, seeds=1, workers=1)
    assert swept["reference"] == "tuned"
    assert [row["overall_verdict"] for row in swept["rows"]] == ["identical", None, "worse", None]
    assert swept["rows"][2]["cost_difference"] == pytest.approx(compared["policies"]["greedy"]["cost_difference"])
    assert [row["actions.cpu_hz.lowered_rate"] for row in swept["rows"][:3]] == [None, None, 0]
    assert "minus tuned's" in swept.latex()
    assert "tuned's" in swept.plot().axes[1].get_ylabel()


def test_a_suite_goes_by_tuned_which_is_greedy_without_actions(compared):
    plain = offramp.compare(SMALL, ["greedy"], 10)
    suite = summarise_suite({"plain": plain, "actions": compared})
    assert suite["reference"] == "tuned"
    assert suite["policies"]["tuned"]["scenarios"] == {"plain": 1, "actions": 1}
    assert [one["reference"] for one in suite["policies"]["mec"]["details"].values()] == ["greedy", "tuned"]
    assert suite["policies"]["greedy"]["scenarios"]["actions"] > 1
