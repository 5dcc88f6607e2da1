"""What a serving vehicle shows while it runs: its metrics and its page."""

import os
import shutil
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from playwright.async_api import async_playwright, expect
from prometheus_client import CollectorRegistry

from offramp.serving.records import DEADLINE, FALLBACK
from offramp_vehicle.serving.metrics import VehicleMetrics
from offramp_vehicle.serving.page import MAX_FRAMES, LivePage
from recordings import START_UNIX_S, request

MARKUP = "<img src=x onerror=\"document.title='run'\">"


def mixed():
    now_s = time.time() - START_UNIX_S
    return [
        request(now_s - 4, MARKUP, 0.04),
        request(now_s - 3, delay_s=0.25, rescued=True),
        request(now_s - 2, delay_s=0.28, answered_by=FALLBACK),
        request(now_s - 1, "north", 0.3, outcome=DEADLINE),
    ]


def test_metrics_follow_the_records_and_the_links():
    link = SimpleNamespace(id="north", is_open=True, uplink_bps=8e6, downlink_bps=None, round_trip_s=0.02)
    link.backlog_s, link.probe_bytes = 0.1, 5000
    vehicle = SimpleNamespace(open_requests=2, links={"127.0.0.1:8101": link})
    registry = CollectorRegistry()
    metrics = VehicleMetrics(vehicle, registry)
    for record in mixed():
        metrics.add(record)

    def value(name, **labels):
        return registry.get_sample_value(f"offramp_serving_{name}", labels)

    assert [value("requests_total", model="net", outcome=one) for one in ("answered", "deadline")] == [3, 1]
    assert [value(f"{name}_total", model="net") for name in ("in_time", "rescues", "fallbacks")] == [3, 1, 1]
    assert [value("stages_total", model="net", place=place) for place in ("local", "north")] == [2, None]
    assert value("delay_seconds_bucket", model="net", le="0.05") == 1
    assert value("open_requests") == 2
    of_link = {"address": "127.0.0.1:8101", "server": "north"}
    assert value("link_uplink_bits_per_second", **of_link) == 8e6
    assert value("link_downlink_bits_per_second", **of_link) is None
    assert value("link_probe_bytes_total", **of_link) == 5000
    vehicle.links.clear()
    assert value("link_open", **of_link) is None


def server_of(live, port=None):
    app = web.Application()
    app.add_routes(live.routes)
    return TestServer(app, port=port)


async def test_the_page_keeps_only_the_newest_frames_and_sends_each_once():
    live = LivePage()
    for at in range(MAX_FRAMES + 10):
        live.add(request(at, lon=8.125, stream="secret"))
    async with TestClient(server_of(live)) as client:

        async def arrivals_s(after):
            news = await (await client.get("/frames", params={"after": after})).json()
            return [frame[0] - START_UNIX_S for frame in news["frames"]]

        assert await arrivals_s(0) == list(range(10, MAX_FRAMES + 10))
        assert await arrivals_s(MAX_FRAMES + 8) == [MAX_FRAMES + 8, MAX_FRAMES + 9]
        assert await arrivals_s(10**30) == []
        assert (await client.get("/frames?after=soon")).status == 400
        text = await (await client.get("/frames")).text()
        assert "secret" not in text
        assert "8.125" not in text


async def test_the_page_shows_frames_as_they_come_and_outlasts_a_restart():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    live = LivePage()
    expect.set_options(timeout=30_000)
    async with async_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = await playwright.chromium.launch(executable_path=chromium, args=offline)
        page = await browser.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        figures = page.locator("dd")
        async with server_of(live) as server:
            port = server.port
            await page.goto(str(server.make_url("/")))
            await expect(page.locator("#state")).to_have_text("Waiting for requests")
            for record in mixed():
                live.add(record)
            await expect(figures).to_have_text(["4", "75.0%", "1", "250 ms", "280 ms", "1", "1"])
            await expect(page.locator("#keys")).to_contain_text(f"{MARKUP}: 1")
            await expect(page.locator("#keys")).to_contain_text("no answer, deadline: 1")
        await expect(page.locator("#state")).to_contain_text("does not answer")
        restarted = LivePage()
        restarted.add(request(time.time() - START_UNIX_S, model="other"))
        async with server_of(restarted, port):
            await expect(figures.first).to_have_text("5")
            await page.select_option("#model", "other")
            await expect(figures.first).to_have_text("1")
        assert await page.locator("img").count() == 0
        await browser.close()
    assert not errors
