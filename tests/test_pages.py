"""The dashboard and the run report, in real Chromium."""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import offramp
from offramp.runs.folder import RunFolder
from offramp_testbed.cli import inspect
from offramp_testbed.pages import replay
from recovery import SCENARIO, journal, process_of, wait_until
from support import FEW_PROCESSES, ROOT, case, listed, run, saved, started, subtask, task
from virtual_clock import journalled

MARKUP = "</script><img src=x onerror=\"document.title='run'\">"
RED, BLUE = [209, 36, 47], [0, 114, 178]
PIXELS = """colour => {
  const { width, height } = road, { data } = road.getContext("2d").getImageData(0, 0, width, height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) count += colour.every((value, part) => data[at + part] === value);
  return count;
}"""
RECORD_TEXTS = """
  const { prototype } = CanvasRenderingContext2D, { fillText } = prototype;
  window.texts = new Set();
  prototype.fillText = function (text, ...where) { texts.add(text); fillText.call(this, text, ...where); };
"""

expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    """It must raise no error, and ask for nothing but the run's own address."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page, errors, asked = browser.new_page(), [], []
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


def test_the_dashboard_shows_tasks_a_killed_rsu_and_its_recovery_and_the_report_replays_them(page, tmp_path):
    folder, rsu = tmp_path / "run", page.locator("#services tr", has_text="rsu-1")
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
        (victim := process_of(launcher, "redis[-_]server")).suspend()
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
    expect(page.locator("#figures")).to_contain_text(f"{summary['mean_cost']:.4f}")
    shown = map(float, page.locator("#charts figcaption").first.locator("b").all_inner_texts())
    assert list(shown) == pytest.approx([summary["mean_cost"], summary["simulated"]["mean_cost"]], rel=0.01)
    finished = replay.replay(RunFolder(folder))["episodes"][0]["finished"]
    assert any(len(one["subtasks"][0]["promises"]) == 3 for one in finished)
    health = [json.loads(line).get("health") for line in (folder / "journal.jsonl").read_text().splitlines()]
    down_s = next(one["at_s"] for one in health if one and (one["service"], one["up"]) == ("rsu-1", False))
    seek(page, down_s + 0.01)
    expect(rsu).to_contain_text("down")
    assert page.evaluate(PIXELS, RED) > 500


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
        assert (bool(unwatched["finished"]), "placements" in unwatched) == (True, False)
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
    expect(page.locator("#figures")).to_contain_text("no fair gap")
    assert "NaN" not in page.locator("#charts").inner_html()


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
    assert (page.locator("img").count(), page.title() != "run") == (0, True)
    expect(page.locator(".flow [data-kind]:visible")).to_have_count(0)
    assert pd.read_csv(tmp_path / "tasks.csv").task[0] == f"'={MARKUP}"


def test_a_replay_shows_the_cloud_cores_wires_downloads_classes_and_percentiles(page, tmp_path):
    path, expected = case("every-place")
    scenario, subtasks = json.loads(path.read_text()), expected["tasks"]["t"]["subtasks"]
    scenario["tasks"][0] |= {"class": MARKUP, "priority": 2}
    delay_s = offramp.simulate(scenario, "scripted", out=tmp_path)["mean_delay_s"]
    inspect.report(tmp_path)
    page.add_init_script(RECORD_TEXTS)
    page.goto((tmp_path / "report.html").as_uri())
    page.click("#pause")
    seek(page, subtasks["b"]["compute_start_s"] + 0.001)
    expect(page.locator("#promises tr").nth(2)).to_contain_text("bcloudcomputing…")
    assert {"cloud", "1 of 64 cores"} <= set(page.evaluate("[...texts]"))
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
    assert page.locator("img").count() == 0


def test_a_long_run_is_replayed_in_part(tmp_path):
    offramp.simulate({"slots": 1, "request_vehicles": {"count": 2}}, "greedy", replay.MOST_EPISODES + 1, out=tmp_path)
    found = replay.replay(RunFolder(tmp_path))
    assert (len(found["episodes"]), found["is_cut"]) == (replay.MOST_EPISODES, True)


def test_a_report_keeps_its_figures_without_its_trace_and_names_what_is_no_run(tmp_path):
    trace = shutil.copy(ROOT / "examples/highway-2km.fcd.xml.gz", tmp_path)
    summary = offramp.simulate({"mobility": {"trace": trace}, "slots": 1}, "greedy", out=tmp_path / "run")
    shutil.rmtree(tmp_path / "run/inputs")
    assert "no replay" in run("report", tmp_path / "run").stderr
    assert f"{summary['mean_cost']:.4f}" in (tmp_path / "run/report.html").read_text()
    result = run("report", tmp_path)
    assert (result.returncode, "is not a run folder" in result.stderr) == (2, True)
