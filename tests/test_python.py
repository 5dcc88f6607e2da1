"""The Python interface: its results, their frames and tables, and the example notebook."""

import copy
import json
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib

import matplotlib
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
import yaml

import offramp
from drawn import words_in
from offramp_testbed.reporting.markup import as_html, as_latex
from offramp_testbed.reporting.tables import Table
from support import ROOT, run_json
from test_released import assert_same

SMALL = {"slots": 1, "request_vehicles": {"count": 3}}
RELEASED = ROOT / "tests/released/0.1.0"


def stay(decision):
    return "local"


def send(decision):
    return "mec"


@pytest.fixture(scope="module")
def compared():
    return offramp.compare(SMALL, {"ours & 100%": send, "near": "nearest"}, 12, by_episode=True)


def latex_cells(latex):
    """By each row's first cell, and then by heading."""
    headings, *rows = (line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if line.endswith(r" \\"))
    return {row[0]: dict(zip(headings, row, strict=True)) for row in rows}


def test_the_version_is_the_packages():
    assert offramp.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert {"sweep", "load", "__version__"} <= set(dir(offramp))


def test_a_result_is_still_a_dictionary(compared):
    assert json.loads(json.dumps(compared)) == compared == yaml.safe_load(yaml.safe_dump(compared))
    for twin in (pickle.loads(pickle.dumps(compared)), copy.deepcopy(compared)):
        assert twin == compared and twin.frame("episodes").equals(compared.frame("episodes"))


def test_pandas_and_matplotlib_are_not_imported_until_they_are_asked_for():
    code = f"import offramp, sys; offramp.sweep; offramp.load({str(RELEASED / 'sweep')!r}).latex(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "offramp_testbed.studies.sweep" in modules and not {"pandas", "matplotlib"} & set(modules)


def test_a_comparisons_frames_have_its_figures(compared):
    frame = compared.frame().set_index("policy")
    episodes = compared.frame("episodes")
    assert list(frame.index) == ["ours & 100%", "near", "greedy", "mec", "local"]
    for name, own in compared["policies"].items():
        row = frame.loc[name]
        played = episodes[episodes.policy == name]
        assert row.mean_cost == own["mean_cost"]
        assert [row.cost_low, row.cost_high] == own["cost_ci95"]
        assert row.verdict == own["verdict"]
        assert row.mec_share == own["places"]["mec"]
        assert list(played.episode) == list(range(12))
        assert np.average(played.mean_cost, weights=played.finished) == pytest.approx(own["mean_cost"])
    assert compared.frame("differences")[["low", "high"]].values.tolist() == [
        p["ci95"] for p in compared["differences"]
    ]


def test_a_comparisons_tables_have_its_figures_and_intervals(compared):
    own = compared["policies"]["ours & 100%"]
    cells = latex_cells(compared.latex())[r"ours \& 100\%"]
    low, high = own["cost_ci95"]
    span = "{:.3f} to {:.3f}".format(*own["relative_cost_ci95"])
    assert cells["cost"] == rf"{own['mean_cost']:.4f} $\pm$ {high - own['mean_cost']:.4f}"
    assert own["mean_cost"] - low < high - own["mean_cost"]
    assert cells[r"95\% interval"] == span
    assert cells["verdict"] == own["verdict"]
    assert latex_cells(compared.latex(1))["near"]["p99 s"] == "{:.4f}".format(
        compared["policies"]["near"]["delay_percentiles_s"]["p99"]
    )
    whole = compared.latex(columns=["verdict", "cost"], caption="With $n=3$.", label="tab:a")
    assert list(latex_cells(whole)["near"]) == ["policy", "verdict", "cost"]
    assert all(part in whole for part in (r"\begin{tabular}{llr}", r"\caption{With $n=3$. ", r"\label{tab:a}"))
    assert r"\caption{Cost. $\pm$ reaches the farther end" in compared.latex(caption="Cost")
    page = compared._repr_html_()
    assert ">ours &amp; 100%<" in page and f">{span}<" in page
    assert page.index("it gives 100% of subtasks") < page.index("<table")


def test_a_name_is_text_in_latex_and_html(tmp_path):
    names = (r"\input{a}_#$^~", "[x]--<b>\n\x1b", f"{tmp_path}/mine.py")
    table = Table("a\nb", ("name",), tuple((name,) for name in names), (False,))
    assert list(latex_cells(latex := as_latex(table))) == [
        r"\textbackslash{}input\{a\}\_\#\$\textasciicircum{}\textasciitilde{}",
        r"{[}x]-{}-{}\textless{}b\textgreater{} \textbackslash{}x1b",
        "mine.py",
    ]
    assert latex.startswith("% a b.\n")
    page = as_html(table, ["<script>"])
    assert "&lt;b&gt;" in page and not re.search(f"<b>|<script>|{tmp_path}", page)


def test_greek_letters_and_signs_are_formulas_in_latex():
    table = Table("a", ("name", "gap"), (("ε-greedy, λ≤2", "-0.25 ± 0.10"),), (False, True))
    assert r"$\varepsilon$-greedy, $\lambda$$\leq$2 & $-$0.25 $\pm$ 0.10 \\" in as_latex(table).splitlines()


def test_a_figure_shows_in_a_notebook_and_is_saved_by_name(compared, tmp_path):
    figure = compared.plot()
    figure.savefig(str(tmp_path / "a.svg"))
    assert f"Mean task cost (greedy: {compared['policies']['greedy']['mean_cost']:.3g})" in words_in(tmp_path / "a.svg")
    assert "ours & 100%" in [one.get_text() for axes in figure.axes for one in axes.get_yticklabels()]


def test_a_figure_leaves_the_users_own_settings_alone():
    result = offramp.simulate(SMALL, {r"$\nosuch$": "local"})
    with matplotlib.rc_context({"font.size": 20}):
        figure = result.plot("places")
        figure.draw_without_rendering()  # As a formula, that name would fail.
        assert matplotlib.rcParams["text.parse_math"] is True
        assert matplotlib.rcParams["font.size"] == 20
    sizes = {one.get_fontsize() for axes in figure.axes for one in (*axes.get_xticklabels(), *axes.get_yticklabels())}
    assert max(sizes) <= 8


@pytest.mark.parametrize("episodes", [1, 2])
def test_tasks_are_the_same_from_memory_and_from_the_folder_whatever_their_ids(tmp_path, episodes):
    ids = ["007", "NA", "=a/b"]
    subtasks = [{"id": name, "input_bytes": 1e4, "cycles": 1e7} for name in ids]
    scenario = json.loads((ROOT / "tests/cases/diamond-serial.json").read_text())
    scenario["tasks"] = [scenario["tasks"][0] | {"id": name, "subtasks": subtasks} for name in ids]
    result = offramp.simulate(scenario, {"ours": "greedy"}, episodes, tasks=True, out=tmp_path)
    loaded = offramp.load(tmp_path)
    assert loaded == {key: value for key, value in result.items() if key != "tasks"}
    for name in ("tasks", "subtasks"):
        pd.testing.assert_frame_equal(result.frame(name), loaded.frame(name), check_dtype=False, check_exact=True)
    assert list(loaded.frame("tasks").task) == ids * episodes
    assert set(loaded.frame("tasks").policy) == {"ours"}
    assert loaded.frame("tasks").cost.mean() == pytest.approx(result.frame().mean_cost.item())

    with (tmp_path / "tasks.csv").open("a") as file:  # As a run that is killed leaves it.
        file.write(f"{episodes},later,rv,0,1,1,1,1,False,False,,0,ours\r\n0,cut")
    assert len(loaded.frame("tasks")) == 3 * episodes


def test_a_dictionary_may_have_numpys_values_and_any_letter_case_as_a_file_may():
    typed = {"Slots": np.int64(1), "request_vehicles": {"COUNT": 3, "cpu_hz": np.array([1e9, 2e9])}}
    clean = {"slots": 1, "request_vehicles": {"count": 3, "cpu_hz": [1e9, 2e9]}}
    assert offramp.simulate(typed, "local") == offramp.simulate(clean, "local") != offramp.simulate(SMALL, "local")


def test_a_label_names_an_arm_and_changes_no_figure():
    plain, named = (offramp.simulate(SMALL, one, share=0.5, others="local") for one in ("mec", {"edge": "mec"}))
    assert named["policies"]["edge"] == plain["policies"]["mec"]
    assert list(named.frame("policies").policy) == ["edge", "local"]


def test_a_sweep_takes_functions_and_numpy_and_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    vary = {"rsus": {"count": np.array([1, 3])}, "execution": ("serial",), "slots": range(1, 3)}
    policies = [lambda decision: "local", lambda decision: "mec"]
    result = offramp.sweep(SMALL, vary, policies, np.int64(2), np.int64(5), seeds=2, overrides={"delay_weight": 0.9})
    assert not list(tmp_path.iterdir()) and json.loads(json.dumps(result)) == result
    costs = result.frame().set_index(["rsus.count", "execution", "slots", "policy", "seed"]).mean_cost
    keys = SMALL | {"rsus": {"count": 3}, "execution": "serial", "slots": 2, "delay_weight": 0.9}
    expected = [offramp.simulate(keys, "mec", 2, seed)["mean_cost"] for seed in (5, 6)]
    assert len(costs) == 16 and [costs[3, "serial", 2, "<lambda>'", seed] for seed in (5, 6)] == expected
    (line,) = (line for line in result.latex().splitlines() if re.match("3 & serial & 2 & .*' &", line))
    # Four episodes are too few for an interval.
    assert f" & {np.mean(expected):.4f} & " in line


def test_a_sweeps_table_has_the_paired_verdict_and_out_gives_what_load_does(tmp_path):
    result = offramp.sweep(SMALL, {"slots": [1]}, {"ours": stay, "greedy": "greedy"}, 10, seeds=1, out=tmp_path)
    paired = offramp.compare(SMALL, {"ours": stay}, 10)["differences"][0]
    reach = paired["ci95"][1] - paired["difference"]
    loaded = offramp.load(tmp_path)
    assert rf" & {paired['difference']:.4f} $\pm$ {reach:.4f} & worse" in loaded.latex()
    assert loaded == result and list(loaded.frame("sweep").policy) == ["ours", "greedy"]


def test_a_sweep_never_takes_an_old_result_for_a_functions_nor_replaces_one_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(offramp.Result, "write_figures", lambda *_: None)

    def swept(function, **options):
        return offramp.sweep(SMALL, {"slots": [1]}, {"ours": function}, 1, seeds=1, out=tmp_path, **options)

    first = swept(stay)
    with pytest.raises(offramp.InputError, match="force=True"):
        swept(send)
    assert offramp.load(tmp_path) == first
    assert [one["rows"][0]["local_share"] for one in (first, swept(send, force=True))] == [1, 0]


def test_a_sweeps_failure_is_raised_unless_it_is_allowed(capsys):
    policies = {"fails": lambda decision: 1 / 0, "ours": stay}
    with pytest.raises(offramp.RunError, match=r"fails, seed 0, slots=1: .*ZeroDivisionError"):
        offramp.sweep(SMALL, {"slots": [1]}, policies, 1, seeds=1)
    result = offramp.sweep(SMALL, {"slots": [1]}, policies, 1, seeds=1, allow_failures=True)
    assert list(result.frame().policy) == ["ours"] and "1 job failed" in result._repr_html_()
    assert "may be within noise. To get them, add `greedy`" in capsys.readouterr().err


def test_a_comparison_writes_what_the_command_does(tmp_path):
    printed = run_json("compare", "--set=slots=1", "--policy=nearest", "--episodes=2", "--out", tmp_path / "command")
    result = offramp.compare({"slots": 1}, "nearest", 2, out=tmp_path / "python")
    written = [{path.name: path.read_bytes() for path in folder.iterdir()} for folder in tmp_path.iterdir()]
    assert written[0] == written[1] and {"comparison.pdf", "comparison.png", "episodes.csv"} <= set(written[0])
    assert printed == result == offramp.load(tmp_path / "command")
    assert len(result.frame("episodes")) == 2 * len(result["policies"])


@pytest.mark.parametrize("folder", sorted(path.parent.name for path in RELEASED.glob("*/run.json")))
def test_every_released_folder_loads_with_frames_and_a_table(tmp_path, folder):
    copied = shutil.copytree(RELEASED / folder, tmp_path / folder)
    result = offramp.load(copied)
    stored = (RELEASED / folder / "summary.json").read_bytes()
    assert_same(result, json.loads(stored), tolerance=0, left_out=())
    assert (copied / "summary.json").read_bytes() == stored
    assert len(result.frame()) and latex_cells(result.latex()) and "<td" in result._repr_html_()
    for path in copied.glob("*.csv"):
        as_written = pd.read_csv(path).select_dtypes("number")
        numbers = as_written.dropna(axis="columns", how="all")
        pd.testing.assert_frame_equal(result.frame(path.stem)[numbers.columns], numbers, check_exact=True)
    if result.mode == "cell":  # test_figures.py reads the others' figures.
        with pytest.raises(offramp.InputError, match=r'frame\("tasks"\)'):
            result.plot()
    else:
        assert any(axes.has_data() for axes in result.plot().axes)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: offramp.sweep(SMALL), "give a key to vary"),
        (lambda _: offramp.sweep(SMALL, {"slots": 2}), "a list of values for `slots`"),
        (lambda _: offramp.sweep(SMALL, {"slots": [object()]}), "a number, text, list or dictionary"),
        (lambda _: offramp.sweep(SMALL, {"slot": [1]}, stay), "did you mean `slots`"),
        (lambda _: offramp.sweep(SMALL, {"slots": [1]}, {"greedy": stay}), "another name"),
        (lambda _: offramp.sweep(SMALL, {"slots": [1]}, seeds=[0, 1]), "`seeds` is how many"),
        (lambda _: offramp.sweep(SMALL, {"slots": [1]}, workers=0), "`workers` must be"),
        (lambda _: offramp.simulate(SMALL, {"a": stay, "b": send}), "`compare` takes several"),
        (lambda _: offramp.simulate(SMALL, "local", 1.5), "whole numbers"),
        (lambda _: offramp.simulate(SMALL, "local").frame("tasks"), "tasks=True"),
        (lambda _: offramp.compare(stay), "a scenario is a file, a dictionary or None"),
        (lambda _: offramp.load(ROOT / "docs"), "not a run folder"),
        (lambda result: result.frame("episode"), "did you mean `episodes`"),
        (lambda result: result.plot("pie"), "no figure `pie`"),
        (lambda result: result.latex(9), "no table `9`"),
        (lambda result: result.latex(columns=["costs"]), "did you mean `cost`"),
    ],
)
def test_a_wrong_call_says_why(compared, call, cause):
    with pytest.raises(offramp.InputError, match=cause):
        call(compared)


def test_a_folder_without_results_or_with_damaged_ones_says_so(tmp_path):
    shutil.copy(RELEASED / "comparison/run.json", tmp_path)
    with pytest.raises(offramp.InputError, match="has no results"):
        offramp.load(tmp_path)
    (tmp_path / "summary.json").write_text('{"policies": 1}')
    with pytest.raises(offramp.InputError, match="no longer as offramp wrote"):
        offramp.load(tmp_path)


@pytest.mark.slow
def test_the_example_notebook_does_its_study_in_a_real_kernel(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR"):  # Or the user's own kernel and settings would be used.
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    notebook = nbformat.read(ROOT / "examples/study.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    shown = [output.data for output in outputs if "data" in output]
    assert sum("image/png" in one for one in shown) == 2
    swept, pivoted, compared = (one["text/html"] for one in shown if "text/html" in one)
    assert swept.count("Polite (ours)") == 3 and "Polite (ours)" in pivoted
    ours = latex_cells((tmp_path / "politeness.tex").read_text())["Polite (ours)"]
    assert ours[r"95\% interval"] and ours[r"95\% interval"] in compared
    assert b"/MediaBox [ 0 0 252 " in (tmp_path / "politeness.pdf").read_bytes()  # A column's width, in points.
