"""Serves the page of a live run, and answers its polls."""

import contextlib
import math
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from aiohttp import web

from offramp.errors import RunError
from offramp.net.transport import ip_of
from offramp.progress import notes
from offramp_testbed.observe.observer import Observer
from offramp_testbed.pages import template
from offramp_testbed.pages.scenery import frames, scenery

_FRAME_S = 0.25
_FRAMES_KEPT_S = 2.0
_MOST_FRAMES = 100


def update(observer: Observer, episode: int, news_count: int, frame: int) -> dict[str, Any]:
    """For a page that has that much of that episode."""
    report = observer.report
    event = observer.event
    if not (report and (playback := report.playback)):
        return {"waiting_for": list(event.waiting_for)}
    live = playback.live
    time_scale = report.manifest["time_scale"]
    now_s = (time.time() - report.origin_s) / time_scale
    told: dict[str, Any] = {"episode": live.number, "now_s": now_s, "time_scale": time_scale}
    if live.number != episode:
        told["scenery"] = scenery(live, _FRAME_S)
        news_count = 0
        frame = 0
    last = max(math.ceil(now_s / _FRAME_S), 0)
    kept = min(math.ceil(_FRAMES_KEPT_S / time_scale / _FRAME_S) + 1, _MOST_FRAMES)
    told["frames"] = frames(live.episode, range(max(frame, last - kept), last + 1), _FRAME_S)
    told |= playback.news_since(news_count) | {"news_count": playback.news_count}
    told["policy"] = ", ".join(sorted(set(playback.policies.values())))
    ages_s = [(one.service, one.snapshot_age_s) for one in event.services if one.HasField("snapshot_age_s")]
    return told | {"snapshot_ages_s": ages_s, "cut_off_by": observer.cut_off_by}


@web.middleware
async def _by_address_only(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """Otherwise any web site could point a name of its own at this machine, and read the run."""
    if not ip_of(re.sub(r":\d+$", "", request.host)):
        raise web.HTTPForbidden(text="Open the dashboard by its IP address, or as localhost.")
    return await handler(request)


@contextlib.asynccontextmanager
async def serving(observer: Observer, address: tuple[str, int] | None) -> AsyncIterator[None]:
    if address is None:
        yield
        return

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=template.render(title="live", is_live=True), content_type="text/html")

    async def poll(request: web.Request) -> web.Response:
        observer.was_polled = True
        episode, news_count, frame = (int(request.match_info[key]) for key in ("episode", "news", "frame"))
        return web.json_response(update(observer, episode, news_count, frame), headers={"Cache-Control": "no-store"})

    app = web.Application(middlewares=[_by_address_only])
    host, port = address
    app.router.add_get("/", page)
    app.router.add_get(r"/update/{episode:-?\d{1,12}}/{news:\d{1,12}}/{frame:\d{1,12}}", poll)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host.strip("[]"), port).start()
        except OSError as error:
            raise RunError(f"cannot serve the dashboard on {host}:{port}: {error.strerror}") from None
        ip = ip_of(host)
        shown = "127.0.0.1" if ip and ip.is_unspecified else host
        notes.print(f"Dashboard: http://{shown}:{runner.addresses[0][1]}")
        yield
    finally:
        await runner.cleanup()
