"""The page on a serving vehicle's HTTP port: each recent request's latency against its deadline, and where it ran."""

import itertools
import time
from collections import deque
from importlib import resources

import orjson
from aiohttp import web

from offramp.serving.records import FALLBACK, RequestRecord

MAX_FRAMES = 4000
_POLICY = "default-src 'none'; connect-src 'self'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class LivePage:
    """`routes` serve the page at `/`, and at `/frames?after=N` the kept requests that ended after the Nth."""

    def __init__(self) -> None:
        self.routes = [web.get("/", self._page), web.get("/frames", self._frames)]
        self._html = resources.files(__package__).joinpath("page.html").read_bytes()
        self._started_unix_s = time.time()
        self._recent = deque[tuple[object, ...]](maxlen=MAX_FRAMES)
        self._ended = 0

    def add(self, record: RequestRecord) -> None:
        # The vehicle's position and its streams' names are not for whoever can open the page.
        places = [stage.place for stage in record.stages]
        times = record.arrival_unix_s, record.delay_s, record.deadline_s
        marks = record.in_time, record.rescued, record.answered_by == FALLBACK
        self._recent.append((*times, record.model, record.outcome, places, *marks))
        self._ended += 1

    async def _page(self, _: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": _POLICY}
        return web.Response(body=self._html, content_type="text/html", charset="utf-8", headers=headers)

    async def _frames(self, request: web.Request) -> web.Response:
        try:
            after = int(request.query.get("after", "0"))
        except ValueError:
            raise web.HTTPBadRequest(text="`after` must be a whole number") from None
        count = min(max(self._ended - after, 0), len(self._recent))
        frames = list(itertools.islice(reversed(self._recent), count))[::-1]
        news = {"started_unix_s": self._started_unix_s, "now_unix_s": time.time(), "ended": self._ended}
        body = orjson.dumps(news | {"kept": MAX_FRAMES, "frames": frames}, option=orjson.OPT_SERIALIZE_NUMPY)
        return web.Response(body=body, content_type="application/json", headers={"Cache-Control": "no-store"})
