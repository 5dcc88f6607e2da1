"""What fits a figure or a table for a paper: panels, one look for a policy, plain words, and the user's choices."""

import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from drawn import assert_fits_a_column, lines_of, marked, rows_of
from offramp_testbed.figures.looks import line_styles
from offramp_testbed.figures.off_scale import far_off
from offramp_testbed.reporting.key_words import key_words

SMALL = {"slots": 2, "request_vehicles": {"count": 6}}
COUNTS = [4, 8]
SPEEDS_HZ = [4e9, 8e9]
POLICIES = ["priced", "greedy", "local"]


@pytest.fixture(scope="module")
def swept():
    vary = {"request_vehicles.count": COUNTS, "rsus.cpu_hz": SPEEDS_HZ}
    return offramp.sweep(SMALL, vary, POLICIES, episodes=10, seeds=1, workers=1)


@pytest.fixture(scope="module")
def compared():
    return offramp.compare(SMALL, ["priced", "heft"], episodes=10)


def means_of(swept, column):
    return swept.frame().set_index(["rsus.cpu_hz", "policy"]).sort_index(kind="stable")[column]


def look_of(line):
    return line.get_color(), line.get_marker()


def latex_rows(text):
    return [line.removesuffix(r" \\").split(" & ") for line in text.splitlines() if " & " in line]


def test_each_value_of_the_second_key_has_a_panel_with_its_own_rows(swept):
    panels = swept.plot(metric="delay").axes
    delays_s = means_of(swept, "mean_delay_s")
    assert [axes.get_title() for axes in panels] == ["RSU CPU speed: 4 GHz", "RSU CPU speed: 8 GHz"]
    assert [axes.get_xlabel() for axes in panels] == ["Request vehicles"] * 2
    assert panels[0].get_ylabel() == "Mean task delay (s)"
    assert panels[0].get_ylim() == panels[1].get_ylim()
    for axes, speed_hz in zip(panels, SPEEDS_HZ, strict=True):
        assert lines_of(axes) == {name: (COUNTS, pytest.approx(list(delays_s[speed_hz, name]))) for name in POLICIES}


def test_a_policy_looks_the_same_in_every_figure_and_under_any_label(swept, compared):
    [in_a_sweep] = swept.plot(metric="cost", policies=["priced"], labels={"priced": "Ours"}).axes[0].lines
    [in_a_comparison] = marked(compared.plot(policies=["priced"]).axes[0], "difference")
    [in_the_delays] = [line for line in compared.plot("delays").legends[0].get_lines() if line.get_label() == "priced"]
    assert in_a_sweep.get_label() == "Ours"
    assert look_of(in_a_sweep) == look_of(in_a_comparison) == look_of(in_the_delays)


@given(st.sets(st.text("abc.", min_size=1, max_size=6) | st.sampled_from(["coop", "dcom", "mec"]), max_size=25))
def test_no_two_policies_share_a_colour_or_a_marker_and_a_built_in_one_keeps_its_own(names):
    styles = line_styles([*names, "greedy", "coop"])
    for part in ("color", "marker"):
        assert len({style[part] for style in styles.values()}) == len(styles)
    assert styles["coop"] == line_styles(["coop"])["coop"]


def test_a_live_runs_simulations_have_its_colour_and_differ_in_fill():
    styles = line_styles(["mine.py, live", "mine.py, simulated", "mine.py, ideal"]).values()
    assert {style["color"] for style in styles} == {line_styles(["mine.py"])["mine.py"]["color"]}
    assert len({style.get("fillstyle") for style in styles}) == 3


@pytest.mark.parametrize(
    ("key", "values", "heading", "shown"),
    [
        ("request_vehicles.count", ["5", "10"], "Request vehicles", ["5", "10"]),
        ("rsus.cpu_hz", ["5e8", "2e9"], "RSU CPU speed (GHz)", ["0.5", "2"]),
        ("network.radio.delay_s", ["0", "0.02"], "One-way radio delay (ms)", ["0", "20"]),
        ("tasks.deadline_s", ["[0.1, 0.2]", "1"], "Task deadline (s)", ["[0.1, 0.2]", "1"]),
        ("execution", ["serial", "concurrent"], "Execution", ["serial", "concurrent"]),
    ],
)
def test_a_key_is_said_in_words_and_its_values_in_one_unit(key, values, heading, shown):
    words = key_words(key, values)
    assert (words.heading, list(words.values.values())) == (heading, shown)


def test_a_far_off_baseline_is_named_beside_the_panel_unless_it_was_asked_for(swept):
    local_j = means_of(swept, "mean_energy_j")[SPEEDS_HZ[0], "local"].max()
    axes = swept.plot(metric="energy").axes[0]
    assert axes.get_ylim()[1] < local_j / 3
    assert [text.get_text() for text in axes.texts] == [f"↑ local off scale, to {local_j:.3g}"]

    axes = swept.plot(metric="energy", policies=POLICIES).axes[0]
    assert axes.get_ylim()[1] > local_j
    assert not axes.texts


def test_a_comparison_still_gives_the_figure_of_a_baseline_that_is_off_its_scale(compared):
    figure = compared.plot()
    axes = figure.axes[0]
    more = compared["policies"]["local"]["relative_cost"] - 1
    assert axes.get_xlim()[1] < more
    assert rows_of(axes.child_axes[0])[rows_of(axes).index("local")] == f"{more:+.0%} worse"
    assert_fits_a_column(figure)


def test_a_deadline_that_no_task_comes_near_is_named_and_not_drawn():
    axes = offramp.simulate(SMALL | {"tasks": {"deadline_s": 1e6}}, "greedy").plot().axes[0]
    assert axes.get_title("left") == "No deadline under 1,000,000 s"
    assert axes.get_xlim()[1] < 10


def test_only_a_naive_baseline_ever_leaves_the_scale():
    assert far_off({"greedy": [1], "coop": [0.9], "mine": [50], "local": [100]}, []) == []
    assert far_off({"greedy": [1], "coop": [0.9], "mec": [1.1], "local": [100]}, []) == ["local"]
    assert far_off({"greedy": [1], "local": [100]}, []) == []


def test_another_baseline_takes_greedys_place(compared, swept):
    costs = {name: own["mean_cost"] for name, own in compared["policies"].items()}
    axes = compared.plot(metric="cost", policies=["greedy", "mec"], baseline="priced").axes[0]
    assert axes.get_xlabel() == "Difference from priced"
    for name, mark, bar in zip(rows_of(axes), marked(axes, "difference"), marked(axes, "interval"), strict=True):
        low, high = bar.get_xdata()
        assert low < mark.get_xdata()[0] == pytest.approx(costs[name] / costs["priced"] - 1)
        assert mark.get_xdata()[0] < high

    delays_s = means_of(swept, "mean_delay_s")[SPEEDS_HZ[0]]
    below = swept.plot(metric="delay", baseline="local").axes[1]
    drawn = [line.get_ydata()[0] for line in marked(below, "difference greedy")]
    assert drawn == pytest.approx(delays_s["greedy"].to_numpy() / delays_s["local"].to_numpy() - 1)


def test_a_sweeps_table_has_a_column_for_each_policy_and_the_best_in_bold(swept):
    text = swept.latex(policy_columns=True, metric="energy", labels={"priced": "Ours & co"})
    headings, *rows = latex_rows(text)
    assert headings == ["Request vehicles", "RSU CPU speed (GHz)", r"Ours \& co", "greedy", "local"]
    table = pd.pivot_table(swept.frame(), "mean_energy_j", ["request_vehicles.count", "rsus.cpu_hz"], "policy")
    for row, ((count, speed_hz), energies_j) in zip(rows, table[POLICIES].iterrows(), strict=True):
        assert row[:2] == [f"{count:g}", f"{speed_hz / 1e9:g}"]
        assert [re.search(r"[\d.]+", cell)[0] for cell in row[2:]] == [f"{one:.4f}" for one in energies_j]
        assert set(re.findall(r"\\textbf\{(.*?)\}", "".join(row))) == {f"{energies_j.min():.4f}"}


def test_more_completed_tasks_are_better_and_a_tie_of_all_has_no_best():
    tight = SMALL | {"tasks": {"deadline_s": 0.4, "on_deadline": "drop"}}
    result = offramp.compare(tight, [], episodes=2)
    best = max(own["completion_rate"] for own in result["policies"].values())
    text = result.latex(policy_columns=True, metric="completed")
    assert set(re.findall(r"\\textbf\{(.*?)\\%\}", text)) == {f"{100 * best:.1f}"}
    assert "textbf" not in offramp.compare(SMALL, [], episodes=2).latex(policy_columns=True, metric="completed")


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"metric": "dealy"}, "did you mean `delay`"),
        ({"policies": ["coop"]}, "no policy `coop`"),
        ({"policies": ["greedy"]}, "one besides the baseline"),
        ({"labels": {"priced": "A", "heft": "A"}}, "two policies the name `A`"),
        ({"labels": ["Ours"]}, "is a dictionary"),
        ({"name": "time", "metric": "cost"}, "`time` takes no `metric`"),
    ],
)
def test_a_choice_that_cannot_be_drawn_names_its_cause(compared, choices, cause):
    with pytest.raises(offramp.InputError, match=cause):
        compared.plot(**choices)
