"""What the figures draw is what the data says."""

import base64
import io
import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy import stats

import offramp
from drawn import assert_fits_a_column, figures_of, lines_of, marked, rows_of
from offramp.runs.folder import RunFolder
from offramp_testbed.cli.inspect import inspect
from offramp_testbed.figures.curves import Panel, draw_curves
from offramp_testbed.figures.saving import Figure
from offramp_testbed.pages.run_page import write_run_page
from offramp_testbed.play.sweeps.grid import Sweep
from offramp_testbed.run_kinds.registry import RUN_KINDS
from support import ROOT
from test_sweeps import swept

RELEASED = ROOT / "tests/released/0.1.0"
CLASSES = {
    "heavy": {"rate_hz": 2, "cycles": 4e8, "deadline_s": [0.2, 0.4]},
    "light": {"cycles": 1e6, "deadline_s": 0.05},
}
WIDE = {
    "slots": 1,
    "execution": "concurrent",
    "cloud": {},
    "request_vehicles": {"count": 8},
    "tasks": {"arrivals": "poisson", "subtasks": 1, "input_bytes": 1e4, "output_bytes": 1e4, "classes": CLASSES},
}


@pytest.fixture(scope="module")
def compared():
    """With its policies by cost, as the figures have them."""
    result = offramp.compare(WIDE, {"same": "greedy", "random": "random"}, 10)
    return result, dict(sorted(result["policies"].items(), key=lambda item: item[1]["mean_cost"]))


def released(name):
    folder = RunFolder(RELEASED / name)
    return folder.summary(), figures_of(folder.manifest()["mode"], folder.summary(), folder.path)


def bars_of(axes):
    return {bars.get_label(): list(bars.datavalues) for bars in axes.containers}


def plain(label):
    return label.removesuffix(" (overloaded)")


def test_a_comparison_draws_paired_differences_with_their_intervals_and_verdicts(compared):
    result, policies = compared
    others = {name: own for name, own in policies.items() if name != "greedy"}
    greedy = policies["greedy"]
    figure = result.plot(policies=list(others))
    costs, missed = figure.axes
    assert list(map(plain, rows_of(costs))) == list(map(plain, rows_of(missed))) == list(others)
    for row, own in enumerate(others.values()):
        point, bar = (marked(costs, gid)[row] for gid in ("difference", "interval"))
        assert point.get_xydata().tolist() == [[pytest.approx(own["mean_cost"] / greedy["mean_cost"] - 1), row]]
        assert np.add(bar.get_xdata(), 1) == pytest.approx(own["relative_cost_ci95"])
        assert (point.get_markerfacecolor() == "white") == (own["verdict"] in ("within noise", "identical"))
        assert rows_of(costs.child_axes[0])[row].endswith(own["verdict"])
        point = marked(missed, "difference")[row]
        low, high = marked(missed, "interval")[row].get_xdata()
        assert low <= point.get_xdata()[0] == own["deadline_miss_rate"] - greedy["deadline_miss_rate"] <= high
    # Only pairing gives a copy of greedy an interval of no width, though its own cost has a wide one.
    assert list(marked(costs, "interval")[list(others).index("same")].get_xdata()) == [0, 0]
    assert {"identical", "worse"} <= {own["verdict"] for own in others.values()}
    assert_fits_a_column(figure)


def test_the_curves_of_delay_are_the_tasks_and_cross_the_deadline_at_the_miss_rate(tmp_path):
    summary = offramp.simulate(WIDE, "random", 30, out=tmp_path)
    figure = figures_of("simulated", summary)["delays"]()
    tasks = pd.read_csv(tmp_path / "tasks.csv")
    for axes, (name, rows) in zip(figure.axes, tasks.groupby("class"), strict=True):
        delays_s, shares = axes.lines[0].get_data()
        assert axes.get_title("left").startswith(f"Class {name}: deadline")
        assert shares == pytest.approx([(rows.delay_s > one).mean() for one in delays_s], abs=2 / len(rows))
        drawn_s = sorted(line.get_xdata()[0] for line in marked(axes, "deadline"))
        assert drawn_s == pytest.approx(sorted({rows.deadline_s.min(), rows.deadline_s.max()}))
    assert np.interp(0.05, delays_s, shares) == pytest.approx(rows.missed.mean(), abs=0.05)
    assert_fits_a_column(figure)


@pytest.mark.parametrize("name", ["time", "places"])
def test_each_policys_bar_has_its_parts_end_to_end_for_each_class(compared, name):
    result, policies = compared
    figure = figures_of("comparison", result)[name]()
    for axes, title in zip(figure.axes, [None, "heavy", "light"], strict=True):
        group = [own["classes"][title] if title else own for own in policies.values()]
        assert axes.get_title("left") == (f"Class {title}" if title else "All tasks")
        assert list(map(plain, rows_of(axes))) == list(policies)
        key = "delay_parts_s" if name == "time" else "places"
        assert {label.lower(): widths for label, widths in bars_of(axes).items()} == {
            part: pytest.approx([own[key][part] for own in group])
            for part in group[0][key]
            if part not in ("waiting", "link_wait", "network", "padding")  # No policy has any.
        }
        ends = [bar.get_x() + bar.get_width() for bar in axes.containers[-1]]
        assert ends == pytest.approx([own["mean_delay_s"] if name == "time" else 1 for own in group])
    assert_fits_a_column(figure)


def test_the_wires_and_the_network_are_bars_of_their_own():
    summary = offramp.simulate(WIDE | {"network": {"radio": {"delay_s": 0.01}}}, "random")
    figure = summary.plot("time")
    bars = bars_of(figure.axes[0])
    parts_s = summary["delay_parts_s"]
    assert [*bars["wires"], *bars["network"]] == pytest.approx([parts_s["wires"], parts_s["network"]])
    assert_fits_a_column(figure)


def test_a_legend_names_only_the_parts_that_can_be_seen():
    summary = offramp.simulate({"slots": 1}, "local")
    parts_s = dict.fromkeys(summary["delay_parts_s"], 0.0) | {"upload": 0.4, "wires": 1e-4, "computing": 0.6}
    summary |= {"mean_delay_s": 1.0001, "delay_parts_s": parts_s}
    [legend] = figures_of("simulated", summary)["time"]().legends
    assert [text.get_text() for text in legend.texts] == ["upload", "computing"]


def test_a_live_run_stands_beside_its_twin_and_baselines(compared):
    live, twin, local = (compared[1][name] | {"overloaded": False} for name in ("random", "greedy", "local"))
    summary = live | {
        "policy": "greedy",
        "simulated": twin,
        "baselines": {"greedy": twin, "local": local},
    }
    axes = figures_of("live", summary)["time"]().axes[0]
    assert rows_of(axes) == ["greedy, live", "greedy, simulated", "local, simulated"]
    assert bars_of(axes)["queue"] == pytest.approx([own["delay_parts_s"]["queue"] for own in (live, twin, local)])
    assert figures_of("live", {"policy": "greedy", "ended": 0, "simulated": None, "baselines": {}}) == {}


def test_a_sweep_draws_the_means_of_its_rows_and_their_verdicts(tmp_path):
    varied = {"request_vehicles.count": ["2", "6"]}
    _, rows, _ = swept(Sweep(varied, ["local", "greedy"], [], (0, 1), 5, {"slots": 1}).cases(), tmp_path)
    main, delays = (
        draw()
        for draw in figures_of("sweep", {"rows": rows, "varied": varied, "caveats": [], "reference": "greedy"}).values()
    )
    costs, verdicts, missed = main.axes
    cells = pd.DataFrame(rows).groupby(["policy", *varied])
    columns = ("mean_cost", "deadline_miss_rate", "mean_delay_s", "delay_p99_s", "mean_energy_j")
    for axes, column in zip((costs, missed, *delays.axes), columns, strict=True):
        for name in ("local", "greedy"):
            assert lines_of(axes)[name] == ([2, 6], pytest.approx(cells[column].mean()[name].tolist()))
    greedy = cells.mean_cost.mean()["greedy"]
    local = cells.first().loc["local"]
    points = [line.get_xydata()[0] for line in marked(verdicts, "worse local")]
    assert np.array(points) == pytest.approx(np.column_stack([[2, 6], cells.mean_cost.mean()["local"] / greedy - 1]))
    bars = np.array([line.get_ydata() for line in marked(verdicts, "interval local")])
    assert bars == pytest.approx(
        local[["overall_difference_low", "overall_difference_high"]].div(greedy, axis=0).to_numpy()
    )
    assert_fits_a_column(main)


def test_a_curves_band_is_students_interval_over_the_seeds():
    values = {1: [1.0, 2.0, 4.0], 2: [3.0, 3.5, 3.6]}
    rows = [{"policy": "a", "x": x, "mean_cost": y} for x, some in values.items() for y in some]
    [axes] = draw_curves([Panel(rows, "x", "mean_cost")]).axes
    corners = axes.collections[0].get_paths()[0].vertices
    for x, some in values.items():
        ys = corners[corners[:, 0] == x, 1]
        assert (ys.min(), ys.max()) == pytest.approx(tuple(stats.ttest_1samp(some, 0).confidence_interval()))


def test_the_suite_draws_each_scenarios_ratio_and_missed_deadlines():
    def policy(ratios, missed):
        details = {
            name: {"deadline_miss_rate": rate, "relative_cost": ratio, "relative_cost_ci95": [ratio - 0.1, ratio + 0.1]}
            for name, ratio, rate in zip(("town", "road"), ratios, missed, strict=True)
        }
        return {"details": details, "scenarios": dict(zip(details, ratios, strict=True)), "geometric_mean": 0.9}

    policies = {"mine": policy([0.6, 1.35], [0.1, 0.3]), "greedy": policy([1, 1], [0.2, 0.4])}
    result = {"policies": policies, "reference": "greedy", "suite_version": 1, "is_standard": True}
    figure = figures_of("suite", result)["suite"]()
    costs, missed = figure.axes
    assert rows_of(costs) == ["town", "road"]
    assert lines_of(costs)["mine: 0.900"] == ([0.6, 1.35], pytest.approx([0, 1]))
    assert np.array([line.get_xdata() for line in costs.lines[1:3]]) == pytest.approx(
        np.array([[0.5, 0.7], [1.25, 1.45]])
    )
    assert [list(line.get_xdata()) for line in missed.lines] == [[0.1, 0.3], [0.2, 0.2], [0.4, 0.4]]
    assert_fits_a_column(figure)


def test_a_training_draws_its_validations_and_the_one_that_is_exported():
    summary, figures = released("coop")
    figure = figures["training"]()
    cost, reward, places = figure.axes
    table = pd.json_normalize(summary["validations"])
    for line, column in (
        (cost.lines[0], "relative_cost"),
        (reward.lines[0], "mean_reward"),
        (places.lines[1], "places.mec"),
    ):
        assert line.get_xydata().tolist() == table[["updates", column]].to_numpy().tolist()
    assert cost.lines[-1].get_xydata().tolist() == [[summary["best"]["updates"], summary["best"]["relative_cost"]]]
    assert_fits_a_column(figure)


def test_a_cells_training_draws_its_rounds_between_the_two_schedules():
    table = pd.read_csv(RELEASED / "cell-training/training.csv")
    result = offramp.load(RELEASED / "cell-training")
    figure = result.plot()
    reward, energy = figure.axes
    assert reward.lines[0].get_xydata().tolist() == table[["round", "mean_reward"]].to_numpy().tolist()
    minimum_mj, optimal_mj = ([1000 * result["schedulers"][name]["energy_j"]] * 2 for name in ("minimum", "optimal"))
    expected = {"the actor": list(1000 * table.energy_j), "minimum offloading": minimum_mj, "the optimum": optimal_mj}
    assert {name: ys for name, (_, ys) in lines_of(energy).items()} == expected
    assert_fits_a_column(figure)


def test_a_ramp_draws_the_last_try_at_each_rate_in_order():
    def steps(*tries):
        return [{"rate": rate, "latency_ms": {"p50": p99 / 2, "p99": p99}} for rate, p99 in tries]

    summary = {"steps": steps((100, 2), (200, 30), (200, 20), (150, 4)), "baseline": {"steps": steps((100, 1))}}
    figure = figures_of("loadtest", summary | {"limit_ms": 10})["ramp"]()
    lines = lines_of(figure.axes[0])
    assert lines["offramp p99"] == ([100, 150, 200], [2, 4, 20])
    assert lines["baseline p50"] == ([100], [0.5])
    assert lines["limit on p99, 10 ms"][1] == [10, 10]
    assert_fits_a_column(figure)


def test_released_summaries_draw_what_they_can():
    names = {name: list(released(name)[1]) for name in ("comparison", "simulated", "live", "sweep", "cell-live")}
    assert list(names.values()) == [["comparison", "places"], ["places"], ["places"], ["sweep", "sweep-delays"], []]
    summary, _ = released("comparison")
    whole = offramp.load(RELEASED / "comparison").plot(policies=list(summary["policies"]))
    drawn = sorted(line.get_xdata()[0] + 1 for line in marked(whole.axes[0], "difference"))
    assert drawn == pytest.approx(
        sorted(own["relative_cost"] for name, own in summary["policies"].items() if name != "greedy")
    )
    summary, figures = released("live")
    assert bars_of(figures["places"]().axes[0])["MEC"][0] == pytest.approx(summary["places"]["mec"])
    summary, figures = released("sweep")
    assert lines_of(figures["sweep"]().axes[1])["greedy"] == ([1, 3], [0.005, 0])


def test_figures_are_saved_by_name_or_into_a_file_object_and_show_in_a_notebook(tmp_path):
    summary, figures = released("simulated")
    tmp_path /= "new"
    offramp.Result("simulated", summary).write_figures(str(tmp_path))
    assert {path.name for path in tmp_path.iterdir()} == {"places.png", "places.pdf"}
    assert "each kind of place" in RUN_KINDS["simulated"].figures(summary)["places"].caption
    assert b"/MediaBox [ 0 0 252 " in (tmp_path / "places.pdf").read_bytes()
    figure = figures["places"]()
    picture = io.BytesIO()
    figure.savefig(picture)
    assert picture.getvalue() == (tmp_path / "places.png").read_bytes()
    figure.savefig(str(tmp_path / "a.svg"))
    assert "Share of subtasks" in (tmp_path / "a.svg").read_text()
    shown, facts = figure._repr_png_()
    assert imread(io.BytesIO(shown)).shape[1] == 2 * facts["width"]


def test_a_report_saves_a_runs_figures_and_keeps_one_that_is_newer_than_the_run(tmp_path):
    folder = RunFolder(shutil.copytree(RELEASED / "simulated", tmp_path / "run"))
    png = folder.path / "places.png"
    png.write_text("from before the run's end")
    os.utime(png, (0, 0))
    pdf = folder.path / "places.pdf"
    pdf.write_text("mine")
    write_run_page(folder)
    assert pdf.read_text() == "mine"
    assert base64.b64encode(png.read_bytes()).decode() in folder.page_file.read_text()


@pytest.fixture
def plotted(monkeypatch, tmp_path, capsys):
    """The first panel that `offramp inspect --plot` draws of such a file, and the facts that it prints."""

    def draw(name, text):
        figures = []
        monkeypatch.setattr(Figure, "savefig", lambda figure, _: figures.append(figure))
        path = tmp_path / name
        path.write_text(text)
        inspect(path, plot=tmp_path / "a.png", as_json=True)
        return figures[0].axes[0], json.loads(capsys.readouterr().out)

    return draw


def test_a_links_picture_has_each_round_trip_until_the_next(plotted):
    axes, facts = plotted("link.csv", "time_s,rtt_ms\n0,20\n0.5,40\n1,30\n")
    times_s, round_trips_ms = lines_of(axes)["round trip"]
    lines = lines_of(axes)
    assert times_s[:5] == [0, 0.5, 0.5, 1, 1]
    assert round_trips_ms == pytest.approx([20, 20, 40, 40, 30, 30])
    assert lines["p50, 30 ms"][1] == [facts["round_trip_ms"]["p50"]] * 2


def test_a_traces_picture_has_each_track(plotted):
    axes, _ = plotted("trace.csv", "time,id,x,y\n0,a,0,0\n0,b,50,4\n1,a,10,0\n1,b,40,4\n")
    tracks, starts = axes.collections[:2]
    assert [track.tolist() for track in tracks.get_segments()] == [[[0, 0], [10, 0]], [[50, 4], [40, 4]]]
    assert starts.get_offsets().tolist() == [[0, 0], [50, 4]]


def test_a_graphs_picture_has_its_edges_and_the_order_of_its_ranks(plotted):
    nodes = "".join(
        f"{name} [cycles={cycles}, input_bytes=1000]; "
        for name, cycles in zip("abc", (10**7, 10**7, 10**9), strict=True)
    )
    axes, _ = plotted("graph.dot", f"digraph {{ {nodes} a -> b; a -> c }}")
    names = {tuple(text.xy): text.get_text() for text in axes.texts[1::2]}
    assert {"".join(names[tuple(end)] for end in edge) for edge in axes.collections[0].get_segments()} == {"ab", "ac"}
    assert [text.get_text() for text in axes.texts] == ["1", "a", "2", "c", "3", "b"]


def test_a_sweep_names_each_policy_in_its_legend_and_each_further_key_above_its_panel():
    keys = {"slots": "1", "request_vehicles.count": "10", "service_vehicles.count": "2"}
    figures = {"seed": 0, "mean_cost": 1, "deadline_miss_rate": 0, "overloaded": False, "overall_verdict": None}
    rows = [keys | {"policy": name, "failed": 0} | figures for name in ("_a.py", "_b.py")]
    varied = {key: [value] for key, value in keys.items()}
    figure = figures_of("sweep", {"rows": rows, "varied": varied, "caveats": [], "reference": "greedy"})["sweep"]()
    assert [text.get_text() for text in figure.legends[0].texts] == ["_a.py", "_b.py"]
    assert figure.axes[0].get_title() == "Request vehicles: 10\nService vehicles: 2"
    assert_fits_a_column(figure)
