"""The dashboard and the run report, in real Chromium."""

import contextlib
import http.client
import itertools
import json
import os
import re
import shutil
import signal

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import offramp
from maps import blocks, grid_net, written
from offramp.runs.folder import RunFolder
from offramp_testbed.cli import inspect
from offramp_testbed.pages import replay
from offramp_testbed.run_kinds.registry import RUN_KINDS
from recovery import SCENARIO, journal, process_of, wait_until
from support import FEW_PROCESSES, ROOT, case, listed, run, saved, started, subtask, task
from virtual_clock import journalled

MARKUP = "</script><img src=x onerror=\"document.title='run'\">"
FOREIGN_IMAGES = "img:not([src^='data:image/png'])"
RED = [209, 36, 47]
BLUE = [0, 114, 178]
BUILDING = [236, 230, 219]
MAP_ROAD = [201, 208, 217]
PIXELS = """colour => {
  const { width, height } = road, { data } = road.getContext("2d").getImageData(0, 0, width, height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) count += colour.every((value, part) => data[at + part] === value);
  return count;
}"""
RECORD_TEXTS = """
  const { prototype } = CanvasRenderingContext2D, { fillText, clearRect } = prototype;
  window.texts = new Map();
  prototype.clearRect = function (...where) { texts.clear(); clearRect.call(this, ...where); };
  prototype.fillText = function (text, x, y) {
    const { actualBoundingBoxLeft: left, actualBoundingBoxRight: right } = this.measureText(text);
    texts.set([x - left, y - 5, x + right, y + 5], text);
    fillText.call(this, text, x, y);
  };
"""

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    """It must raise no error, and ask for nothing but the run's own address."""
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page = browser.new_page()
        errors = []
        asked = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: asked.append(request.url))
        yield page
        browser.close()
    assert not errors
    assert all(url.startswith(("http://127.0.0.1:", "file:", "data:")) for url in asked)


@contextlib.contextmanager
def watched(page, *arguments):
    with started("up", *arguments) as launcher:
        page.goto(next(match[0] for line in launcher.stderr if (match := re.search(r"http://\S+", line))))
        yield launcher


def seek(page, time_s):
    page.evaluate("time => (document.getElementById('time').value = time)", time_s)
    expect(page.locator("#clock")).to_contain_text(f"{time_s:.1f} s")


def opened(page, folder):
    """Its report, with any replay paused."""
    inspect.report(folder)
    page.add_init_script(RECORD_TEXTS)
    page.goto((folder / "report.html").as_uri())
    if page.locator("#pause").count():
        page.click("#pause")


def test_a_comparisons_page_leads_with_its_finding_and_warning_and_holds_its_numbers(page, tmp_path):
    scenario = {"slots": 1, "request_vehicles": {"count": 3}, "rsus": {"count": 2, "cpu_hz": 5e9}}
    result = offramp.compare(scenario, {MARKUP: "nearest"}, 2, out=tmp_path)
    opened(page, tmp_path)
    order = page.locator("#finding, .warning, #scenario, .result, article figure").evaluate_all(
        "nodes => nodes.map(node => node.id || node.className || 'figure')"
    )
    assert [name for name, _ in itertools.groupby(order)] == ["finding", "warning", "figure", "scenario", "result"]
    expect(page.locator(".warning", has_text="told from noise")).to_have_count(1)
    expect(page.locator("#scenario")).to_contain_text("2 roadside units (RSUs). Each has one core of 5 GHz")
    rows = (
        page.locator(".result")
        .first.locator("tbody tr")
        .evaluate_all("rows => rows.map(row => [...row.cells].slice(0, 2).map(cell => cell.firstChild.textContent))")
    )
    assert dict(rows) == {name: f"{own['mean_cost']:.4f}" for name, own in result["policies"].items()}
    assert all(page.locator("article img").evaluate_all("images => images.map(image => image.naturalWidth)"))
    assert page.locator(FOREIGN_IMAGES).count() == 0


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_a_replay_shows_coverage_a_wait_for_a_link_and_why_a_task_failed(page, tmp_path, engine):
    rsu = {"x_m": 0, "range_m": 100, "uplink": {"rate_bps": 8e6, "discipline": "fifo"}}
    steps = subtask("a", 1e6, place="mec"), subtask("b", after=["a"], place="mec")
    tasks = [task("first", "rv-1", subtask("a", 1e6, place="mec"), deadline_s=5)]
    tasks.append(task("second", "rv-0", *steps, release_s=0.5, deadline_s=0.8, on_deadline="drop"))
    tasks.append(task("third", "rv-2", subtask(place="local"), release_s=2))
    offramp.simulate(listed([rsu], (10, 60, 400), tasks=tasks), "scripted", engine=engine, out=tmp_path)
    opened(page, tmp_path)
    expect(page.locator("#tally")).to_contain_text("1 taskfailed: dropped at the deadline.")
    expect(page.locator("#charts figure", has_text="failed tasks")).to_contain_text("33.3")
    expect(page.locator(".key li", has_text="what an RSU covers")).to_be_visible()
    page.select_option("#vehicle", "0")
    seek(page, 0.7)
    expect(page.locator("#promises")).to_contain_text("waiting for a link…")
    assert page.evaluate(PIXELS, RED) == 0
    seek(page, 1.4)
    expect(page.locator("#task-title")).to_contain_text("failed after 800 ms (dropped at the deadline)")
    expect(page.locator("#promises")).to_contain_text("withdrawn")
    assert page.evaluate(PIXELS, RED) > 0


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_a_replay_shows_what_was_chosen_and_a_split_until_its_rest_has_ended(page, tmp_path, engine):
    split = subtask("a", 1e4, place="mec") | {"cycles": 1e9, "fraction": 0.5, "local_cpu_hz": 2.5e8}
    scenario = listed(tasks=[task("t", "rv-0", split, deadline_s=5)], actions=["cpu_hz", "fraction"])
    offramp.simulate(scenario, "scripted", engine=engine, out=tmp_path)
    opened(page, tmp_path)
    page.select_option("#vehicle", "0")
    seek(page, 1.5)
    expect(page.locator("#promises .choice")).to_have_text("50% away, rest at 250 MHz")
    expect(page.locator("#promises")).to_contain_text("computing…")
    expect(page.locator("#promises .timeline.mec .computing")).to_have_count(1)
    expect(page.locator("#promises .timeline.local .computing")).to_have_count(0)
    expect(page.locator("#task-title")).to_contain_text("is working on")
    expect(page.locator("#scenario")).to_contain_text("a policy may set")


@pytest.mark.parametrize(
    ("ratio", "ci95", "verdict", "finding"),
    [
        (0.9, [0.85, 0.95], "better", "mine has the lowest cost, 10.0% less than greedy (95% interval: 5.0% to 15.0%"),
        (0.9, None, "cheaper, but late more often", "10.0% less than greedy, but is late more often. It misses 25.0%"),
        (0.99, [0.9, 1.1], "within noise", "No policy is clearly cheaper than greedy: mine costs 1.0% less"),
        (1.2, None, "worse", "No policy costs less than greedy. The nearest, mine, costs 20.0% more."),
    ],
)
def test_a_comparisons_finding_claims_no_more_than_its_verdict(ratio, ci95, verdict, finding):
    mine = {"mean_cost": ratio, "relative_cost": ratio, "relative_cost_ci95": ci95, "verdict": verdict}
    common = {"relative_cost": 1, "relative_cost_ci95": None, "cost_difference_ci95": None, "failed": 0}
    rows = {"greedy": {"mean_cost": 1, "deadline_miss_rate": 0}, "hindsight": {"mean_cost": 0.5}}
    rows |= {"mine": mine | {"cost_difference": ratio - 1, "deadline_miss_rate": 0.25}, "local": {"mean_cost": 3}}
    rows = {name: common | own for name, own in rows.items()}
    result = {"reference": "greedy", "episodes": 20, "policies": rows, "differences": [], "findings": []}
    assert finding in RUN_KINDS["comparison"].narrative(result).finding


def test_a_sweeps_finding_counts_the_points_that_each_policy_wins():
    costs = {("1", "a"): 0.4, ("1", "b"): 0.5, ("2", "a"): 0.3, ("2", "b"): 0.2, ("3", "a"): 0.2, ("3", "b"): 0.1}
    common = {"seed": 0, "overloaded": False, "overall_verdict": None}
    rows = [{"n": n, "policy": policy, "mean_cost": cost} | common for (n, policy), cost in costs.items()]
    told = RUN_KINDS["sweep"].narrative({"rows": rows, "varied": ["n"], "reference": "greedy"})
    assert "under b at 2 of 3 points; a at 1. That lowest cost goes from 0.1000 at n = 3 to 0.4000 at" in told.finding
    assert "may be within noise" in told.remarks[0]
    for row, verdict in zip(rows[1::2], ("worse", "better", "better"), strict=True):
        row["overall_verdict"] = verdict
    assert (
        "b is better at 2 points and worse at 1 point."
        in RUN_KINDS["sweep"].narrative({"rows": rows, "varied": ["n"], "reference": "greedy"}).remarks[0]
    )


def test_a_city_map_names_svs_by_their_own_ids_and_no_labels_collide(page, tmp_path):
    offramp.simulate(ROOT / "examples/city.yaml", "greedy", overrides=["slots=2"], out=tmp_path)
    opened(page, tmp_path)
    servers = set(pd.read_csv(tmp_path / "subtasks.csv", dtype=str).query("kind == 'sv'").server)
    rvs = set(pd.read_csv(tmp_path / "tasks.csv", dtype=str).vehicle)
    for time_s in (0.2, 2.3):
        seek(page, time_s)
        labels = page.evaluate("[...texts]")
        named = {text.removeprefix("SV ") for _, text in labels if text.startswith("SV ")}
        assert len(named & servers) > 5
        assert named & rvs == set()
        for (one, _), (other, _) in itertools.combinations(labels, 2):
            assert any(one[axis + 2] <= other[axis] or other[axis + 2] <= one[axis] for axis in (0, 1))


def test_a_replay_draws_a_maps_roads_and_buildings_under_labels_that_do_not_collide(page, tmp_path):
    files = {"roads": written(tmp_path, "n.xml", grid_net()), "buildings": written(tmp_path, "b.xml", blocks())}
    keys = {"slots": 1, "map": files, "rsus.at": "junctions"}
    offramp.simulate(ROOT / "examples/city.yaml", "greedy", overrides=keys, out=tmp_path / "run")
    opened(page, tmp_path / "run")
    seek(page, 0.2)
    expect(page.locator("#building-key")).to_be_visible()
    expect(page.locator("#map-note")).to_be_hidden()
    assert page.evaluate(PIXELS, BUILDING) > 50_000
    assert page.evaluate(PIXELS, MAP_ROAD) > 5_000
    labels = page.evaluate("[...texts]")
    assert "rsu-0" in {text for _, text in labels}
    for (one, _), (other, _) in itertools.combinations(labels, 2):
        assert any(one[axis + 2] <= other[axis] or other[axis + 2] <= one[axis] for axis in (0, 1))


def test_a_long_roads_close_up_names_its_rsus_and_refusals_are_counted_and_explained(page, tmp_path):
    scenario = {"slots": 1, "road": {"length_m": 4000}, "rsus": {"count": 16}, "request_vehicles": {"count": 40}}
    summary = offramp.simulate(scenario, "nearest", engine="protocol", out=tmp_path)
    opened(page, tmp_path)
    seek(page, 0.1)
    for panel in ("#tally", "#remarks"):
        words = rf"{summary['refusals_by_reason']['leased']} refusals ?came from an SV that another RV had just leased"
        expect(page.locator(panel)).to_contain_text(re.compile(words))
    named_rsus = "() => [...texts.values()].filter(text => text.startsWith('rsu-')).length"
    assert page.evaluate(named_rsus) == 0
    page.check("#close-up")
    assert 2 <= page.wait_for_function(named_rsus).json_value() <= 5


def test_a_report_shows_the_arms_side_by_side(page, tmp_path):
    arms = offramp.simulate(policy="local", share=0.25, others="mec", overrides=["slots=2"], out=tmp_path)["policies"]
    assert run("report", tmp_path).returncode == 0
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#arm-chart path.live")).to_have_count(2)
    for name, arm in arms.items():
        cells = page.locator("#arms tr", has_text=name).locator("td").all_inner_texts()
        assert list(map(float, cells[1:4])) == pytest.approx(
            [len(arm["vehicles"]), arm["finished"], arm["mean_cost"]], 0.01
        )
    widest = ["a_rather_long_name.onnx", "100", "12345", "0.0778", "0.0753", "1860", "12.5%"]
    fits = """cells => { const table = document.getElementById("arms"), panel = table.parentNode;
        cells.forEach((text, at) => (table.rows[1].cells[at].textContent = text));
        return panel.scrollWidth <= panel.clientWidth; }"""
    assert page.evaluate(fits, widest)


def test_the_dashboard_shows_tasks_a_killed_rsu_and_its_recovery_and_the_report_replays_them(page, tmp_path):
    folder = tmp_path / "run"
    rsu = page.locator("#services tr", has_text="rsu-1")
    with watched(page, saved(SCENARIO, tmp_path), "--policy=nearest", "--out", folder) as launcher:
        expect(rsu).to_contain_text(re.compile(r"up.*\d\.\d s"))
        expect(page.locator("#charts path.twin")).to_have_count(4)
        box = page.locator("#road").bounding_box()
        page.locator("#road").click(position={"x": 26 + 0.98 * (box["width"] - 52), "y": 215})
        expect(page.locator("#task-title")).to_contain_text("-rv-1")
        expect(page.locator(".promise")).to_have_text([re.compile(r"local 0\.\d+"), re.compile(r"rsu-1 0\.\d+")])
        page.select_option("#vehicle", label="sv-0")
        expect(page.locator("#task-title")).to_contain_text("is leased by rv-0")

        wait_until(lambda: page.evaluate(PIXELS, RED) == 0)
        process_of(launcher, "rsu --shard=1/2").kill()
        expect(rsu).to_contain_text("up again")
        victim = process_of(launcher, "redis[-_]server")
        victim.suspend()
        expect(page.locator("#status")).to_have_text("redis down")
        victim.resume()
        expect(page.locator("#status")).to_have_text("live")

        rebound = http.client.HTTPConnection(page.url.split("/")[2])
        rebound.request("GET", "/", headers={"Host": "elsewhere.example"})
        assert rebound.getresponse().status == 403
        launcher.send_signal(signal.SIGINT)
        launcher.communicate()
        expect(page.locator("#status")).to_contain_text("the run is over")

    page.goto((folder / "report.html").as_uri())
    page.click("#pause")
    summary = RunFolder(folder).summary()
    expect(page.locator("#finding")).to_contain_text(f"{summary['mean_cost']:.4f}")
    shown = map(float, page.locator("#charts figcaption").first.locator("b").all_inner_texts())
    assert list(shown) == pytest.approx([summary["mean_cost"], summary["simulated"]["mean_cost"]], rel=0.01)
    finished = replay.replay(RunFolder(folder))["episodes"][0]["finished"]
    assert any(len(one["subtasks"][0]["promises"]) == 3 for one in finished)
    health = [json.loads(line).get("health") for line in (folder / "journal.jsonl").read_text().splitlines()]
    down_s = next(one["at_s"] for one in health if one and (one["service"], one["up"]) == ("rsu-1", False))
    seek(page, down_s + 0.01)
    expect(rsu).to_contain_text("down")
    assert page.evaluate(PIXELS, RED) > 500


@pytest.mark.slow
def test_subtasks_on_their_way_are_sent_only_once_a_page_polls(tmp_path):
    scenario = saved(SCENARIO | {"tasks": SCENARIO["tasks"] | {"subtasks": 10}, "slot_s": 0.5}, tmp_path)
    with started("up", scenario, "--policy=nearest", *FEW_PROCESSES, "--out", tmp_path / "run") as launcher:
        address = next(match[1] for line in launcher.stderr if (match := re.search(r"http://(\S+)", line)))

        def all_news():
            with contextlib.closing(http.client.HTTPConnection(address)) as connection:
                connection.request("GET", "/update/-1/0/0")
                return json.load(connection.getresponse())

        wait_until(lambda: len(journal(tmp_path / "run", "task")) >= 8)
        unwatched = all_news()
        assert unwatched["finished"]
        assert "placements" not in unwatched
        wait_until(lambda: "placements" in all_news())
        launcher.terminate()
        launcher.communicate()


def test_a_killed_runs_page_counts_lost_tasks_as_missed_and_shows_no_gap(page, tmp_path):
    scenario = listed(tasks=[task(f"t{at}", release_s=2 * at, deadline_s=1) for at in range(4)])
    folder = journalled(tmp_path, scenario, 1, {"lost": {"tasks": ["t1", "t2", "t3"]}})
    inspect.report(tmp_path)
    page.goto(folder.page_file.as_uri())
    expect(page.locator("#chart-key")).to_contain_text("3 lost: no fair gap")
    expect(page.locator("#charts figcaption", has_text="missed").locator("b")).to_have_text(["75"])
    expect(page.locator(".warning").first).to_contain_text("no fair gap")
    expect(page.locator("#tally")).to_contain_text("3 lost tasks")
    assert "NaN" not in page.locator("#charts").inner_html()


@pytest.mark.slow
def test_the_dashboard_draws_a_city_as_a_map_with_its_vehicles_moving(page, tmp_path):
    with watched(page, ROOT / "examples/city.yaml", "--policy=greedy", *FEW_PROCESSES, "--out", tmp_path) as launcher:
        expect(page.locator("#road")).to_have_class("map")
        expect(page.locator("#graph .done").first).to_be_visible()
        page.wait_for_function("before => road.toDataURL() !== before", arg=page.evaluate("road.toDataURL()"))
        wait_until(lambda: page.evaluate(PIXELS, BLUE) > 500)
        launcher.terminate()
        launcher.communicate()


def test_names_from_users_files_stay_text_in_a_report_and_in_csv(page, tmp_path):
    chain = task(f"={MARKUP}", f"rv{MARKUP}", subtask(f"@{MARKUP}"), subtask("b", after=[f"@{MARKUP}"]))
    scenario = listed([{"id": MARKUP, "x_m": 0}], [{"id": f"rv{MARKUP}", "x_m": 9}], tasks=[chain])
    summary = offramp.simulate(scenario, "mec", out=tmp_path)
    assert run("report", tmp_path).returncode == 0
    page.goto((tmp_path / "report.html").as_uri())
    page.click("#pause")
    seek(page, summary["mean_delay_s"])
    expect(page.locator("#task-title")).to_contain_text(f"={MARKUP}")
    expect(page.locator("#promises td").first).to_have_text(f"@{MARKUP}")
    assert page.locator(FOREIGN_IMAGES).count() == 0
    assert page.title() != "run"
    expect(page.locator(".flow [data-kind]:visible")).to_have_count(0)
    assert pd.read_csv(tmp_path / "tasks.csv").task[0] == f"'={MARKUP}"


def test_a_replay_shows_the_cloud_cores_wires_downloads_classes_and_percentiles(page, tmp_path):
    path, expected = case("every-place")
    scenario = json.loads(path.read_text())
    subtasks = expected["tasks"]["t"]["subtasks"]
    scenario["tasks"][0] |= {"class": MARKUP, "priority": 2}
    delay_s = offramp.simulate(scenario, "scripted", out=tmp_path)["mean_delay_s"]
    opened(page, tmp_path)
    seek(page, subtasks["b"]["compute_start_s"] + 0.001)
    expect(page.locator("#promises tr").nth(2)).to_contain_text("bcloudcomputing…")
    assert {"cloud", "1 of 64 cores busy"} <= set(page.evaluate("[...texts.values()]"))
    seek(page, delay_s)
    expect(page.locator("#task-title")).to_contain_text(f"of class {MARKUP}, priority 2")
    expect(page.locator(".timeline.sv .phase")).to_have_class(
        [f"phase {name}" for name in ("wire", "download", "upload", "computing", "download")]
    )
    computing = page.locator(".timeline.local .computing").evaluate("node => [node.style.left, node.style.width]")
    assert [float(share[:-1]) / 100 * delay_s for share in computing] == pytest.approx(
        [subtasks["e"]["compute_start_s"] - 0.01, 0.06], abs=1e-4
    )
    expect(page.locator("#charts figcaption", has_text="p95").locator("b")).to_have_text([f"{delay_s:.3f}"] * 3)
    expect(page.locator("#classes td")).to_have_text([MARKUP, "1", "0.216", "369", "369", "369", "0%"])
    assert page.locator(FOREIGN_IMAGES).count() == 0
    expect(page.locator(".result td.name").last).to_have_text(MARKUP)


def test_a_long_run_is_replayed_in_part(tmp_path):
    offramp.simulate({"slots": 1, "request_vehicles": {"count": 2}}, "greedy", replay.MOST_EPISODES + 1, out=tmp_path)
    found = replay.replay(RunFolder(tmp_path))
    assert len(found["episodes"]) == replay.MOST_EPISODES
    assert found["is_cut"] is True


def test_a_report_keeps_its_figures_without_its_trace_and_names_what_is_no_run(tmp_path):
    trace = shutil.copy(ROOT / "examples/highway-2km.fcd.xml.gz", tmp_path)
    summary = offramp.simulate({"mobility": {"trace": trace}, "slots": 1}, "greedy", out=tmp_path / "run")
    shutil.rmtree(tmp_path / "run/inputs")
    assert "no replay" in run("report", tmp_path / "run").stderr
    assert f"{summary['mean_cost']:.4f}" in (tmp_path / "run/report.html").read_text()
    result = run("report", tmp_path)
    assert result.returncode == 2
    assert "is not a run folder" in result.stderr
