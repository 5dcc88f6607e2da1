"""Serves the page of a live run, and answers its polls."""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from aiohttp import web

from offramp.errors import RunError
from offramp.net.transport import ip_of, is_by_address
from offramp.progress import notes
from offramp_testbed.observe.observer import Observer
from offramp_testbed.pages import template
from offramp_testbed.pages.playback import playback_since
from offramp_testbed.pages.scenery import frames, scenery

_FRAME_S = 0.25
_FRAMES_KEPT_S = 2.0
_MOST_FRAMES = 100


def update(observer: Observer, episode: int, event_count: int, frame: int) -> dict[str, Any]:
    """Return what is new to a page that has so many events and frames of that episode."""
    report = observer.report
    if not report or not report.episode_log:
        return {"waiting_for": list(observer.event.waiting_for)}
    log = report.episode_log
    time_scale = report.manifest["time_scale"]
    now_s = (time.time() - report.origin_s) / time_scale
    answer: dict[str, Any] = {"episode": log.live.number, "now_s": now_s, "time_scale": time_scale}
    if log.live.number != episode:
        answer["scenery"] = scenery(log.live, _FRAME_S)
        event_count = 0
        frame = 0
    last_frame = max(math.ceil(now_s / _FRAME_S), 0)
    frames_kept = min(math.ceil(_FRAMES_KEPT_S / time_scale / _FRAME_S) + 1, _MOST_FRAMES)
    answer["frames"] = frames(log.live.episode, range(max(frame, last_frame - frames_kept), last_frame + 1), _FRAME_S)
    answer |= playback_since(log, event_count)
    answer["news_count"] = log.event_count
    answer["policy"] = ", ".join(sorted(set(log.policies.values())))
    services = observer.event.services
    answer["snapshot_ages_s"] = [
        (one.service, one.snapshot_age_s) for one in services if one.HasField("snapshot_age_s")
    ]
    answer["cut_off_by"] = observer.cut_off_by
    return answer


@web.middleware
async def _by_address_only(
    request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
) -> web.StreamResponse:
    """Refuse a request by host name. Any web site could point a name of its own here, and read the run."""
    if not is_by_address(request.host):
        raise web.HTTPForbidden(text="Open the dashboard by its IP address, or as localhost.")
    return await handler(request)


@contextlib.asynccontextmanager
async def serving(observer: Observer, address: tuple[str, int] | None) -> AsyncIterator[None]:
    """Serve the dashboard during the block, unless there is no address."""
    if address is None:
        yield
        return

    async def page(_: web.Request) -> web.Response:
        return web.Response(text=template.render(title="live", is_live=True), content_type="text/html")

    async def poll(request: web.Request) -> web.Response:
        observer.was_polled = True
        episode, event_count, frame = (int(request.match_info[key]) for key in ("episode", "events", "frame"))
        return web.json_response(update(observer, episode, event_count, frame), headers={"Cache-Control": "no-store"})

    app = web.Application(middlewares=[_by_address_only])
    host, port = address
    app.router.add_get("/", page)
    app.router.add_get(r"/update/{episode:-?\d{1,12}}/{events:\d{1,12}}/{frame:\d{1,12}}", poll)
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
