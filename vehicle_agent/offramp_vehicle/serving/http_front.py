"""The Open Inference Protocol over HTTP."""

import asyncio
import contextlib
import functools
import logging
import time
import zlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from offramp.errors import InputError
from offramp.net import transport
from offramp.serving.inference import json_messages
from offramp_vehicle.serving import front_calls as calls
from offramp_vehicle.serving import front_intake, front_parameters, http_body
from offramp_vehicle.serving.requests import Answer, Endpoint, Request

_JSON_LENGTH = "Inference-Header-Content-Length"
_QUICK_VALUES = 10_000
_EXTENSIONS = "repository|systemsharedmemory|cudasharedmemory|trace|logging"
_MODEL_EXTENSIONS = "stats|trace/setting|generate|generate_stream"

log = logging.getLogger(__name__)
# A client that sends no valid HTTP is told so. aiohttp would also log a traceback for each such request.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@contextlib.asynccontextmanager
async def http_front(
    endpoint: Endpoint, at: transport.Endpoint, more_routes: Sequence[web.RouteDef] = ()
) -> AsyncIterator[str]:
    """Serve during the block, and yield the HOST:PORT."""
    host, port = transport.split_address(at.listen, "--http")
    ip = transport.ip_of(host)
    app = web.Application(middlewares=[_guard(by_address_only=bool(ip and ip.is_loopback and not at.tls))])
    app.add_routes([*_Front(endpoint).routes(), *more_routes])
    runner = web.AppRunner(
        app, logger=log, access_log=None, shutdown_timeout=0.2, handler_cancellation=True, auto_decompress=False
    )
    await runner.setup()
    try:
        site = web.TCPSite(runner, str(ip or host), port, ssl_context=at.tls.server_context() if at.tls else None)
        try:
            await site.start()
        except OSError:
            raise transport.cannot_listen(at.listen) from None
        yield at.address(runner.addresses[0][1])
    finally:
        await runner.cleanup()


def _guard(by_address_only: bool) -> Middleware:
    """Return the middleware that keeps other sites' pages out, and gives each refusal the protocol's form."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        origin = request.headers.get(hdrs.ORIGIN)
        if origin not in (None, f"{request.scheme}://{request.host}"):
            return _error(403, "a web page of another site may not use this server")
        if (by_address_only or origin) and not _is_by_address(request.host):
            return _error(403, "call this server by its IP address, or as localhost")
        try:
            return await handler(request)
        except calls.REFUSALS as refusal:
            status = calls.status_of(refusal)
            return _error(status.http, status.cause)
        except web.HTTPError as error:
            return _error(error.status, error.text or error.reason)

    return guard


_is_by_address = functools.lru_cache(maxsize=8)(transport.is_by_address)


class _Front:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._intake = front_intake.Intake()

    def routes(self) -> list[web.RouteDef]:
        routes = [
            web.get("/v2", self._server_metadata),
            web.get("/v2/health/live", self._live),
            web.get("/v2/health/ready", self._server_ready),
            web.route("*", f"/v2/{{extension:{_EXTENSIONS}}}{{rest:(/.*)?}}", self._unimplemented),
        ]
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
            routes += [
                web.post(f"{model}/infer", self._infer),
                web.get(model, self._model_metadata),
                web.get(f"{model}/ready", self._model_ready),
                web.get(f"{model}/config", self._model_config),
                web.route("*", f"{model}/{{extension:{_MODEL_EXTENSIONS}}}", self._unimplemented),
            ]
        if "stats" not in self._endpoint.model_names:
            routes.append(web.get("/v2/models/stats", self._unimplemented))
        return routes

    async def _live(self, _: web.Request) -> web.Response:
        return web.json_response({"live": True})

    async def _server_ready(self, _: web.Request) -> web.Response:
        return _readiness({}, calls.is_server_ready(self._endpoint))

    async def _server_metadata(self, _: web.Request) -> web.Response:
        return web.json_response(calls.server_metadata())

    async def _model_ready(self, request: web.Request) -> web.Response:
        name, version = _model(request)
        return _readiness({"name": name}, calls.is_model_ready(self._endpoint, name, version))

    async def _model_metadata(self, request: web.Request) -> web.Response:
        return web.json_response(calls.model_metadata(self._endpoint, *_model(request)))

    async def _model_config(self, request: web.Request) -> web.Response:
        return web.json_response(calls.model_config(self._endpoint, *_model(request)))

    async def _unimplemented(self, _: web.Request) -> web.Response:
        return _error(501, "this server does not offer that extension of the protocol")

    async def _infer(self, http: web.Request) -> web.Response:
        request, message = await self._take(http)
        answer = await calls.infer(self._endpoint, request, [output.name for output in message.outputs or ()])
        binary = [name for name in answer.outputs if _is_binary(message, name)]
        if json_messages.listed_count(answer.outputs, binary) <= _QUICK_VALUES:
            body, headers = _response(request.model, message.id, answer, binary)
        else:
            async with self._intake.turn(sum(tensor.nbytes for tensor in answer.outputs.values())):
                body, headers = _response(request.model, message.id, answer, binary)
        # A list of encodings is a library's habit, not a wish, and to compress takes longer than to send nearby.
        encoding = http.headers.get(hdrs.ACCEPT_ENCODING, "")
        if encoding in http_body.WINDOW_BITS:
            body = await asyncio.to_thread(zlib.compress, body, zlib.Z_BEST_SPEED, http_body.WINDOW_BITS[encoding])
            headers[hdrs.CONTENT_ENCODING] = encoding
        return web.Response(body=body, headers=headers)

    async def _take(self, http: web.Request) -> tuple[Request, json_messages.InferRequest]:
        arrival_s = time.monotonic()
        name, version = _model(http)
        calls.check_version(name, version)
        body = await http_body.receive(http, self._intake)
        head = body[: _json_length(http, len(body))]
        binary = memoryview(body)[len(head) :]
        if not front_intake.is_slow_to_read(head, len(body)):
            return _read(name, head, binary, arrival_s)
        async with self._intake.turn(len(body)):
            return _read(name, head, binary, arrival_s)


def _model(request: web.Request) -> tuple[str, str]:
    return request.match_info["name"], request.match_info.get("version", "")


def _json_length(request: web.Request, body_bytes: int) -> int:
    length = request.headers.get(_JSON_LENGTH, str(body_bytes))
    if not (length.isdecimal() and len(length) < 20 and int(length) <= body_bytes):
        raise InputError(f"{_JSON_LENGTH} must be a count of bytes within the body's {body_bytes:,}")
    return int(length)


def _read(model: str, head: bytes, binary: memoryview, arrival_s: float) -> tuple[Request, json_messages.InferRequest]:
    message = json_messages.parsed(head)
    tensors: list[json_messages.Input | json_messages.RequestedOutput] = [*message.inputs, *(message.outputs or ())]
    for tensor in tensors:
        front_parameters.refuse_extensions(tensor.name, tensor.parameters or ())
    inputs = json_messages.read_tensors(message.inputs, binary)
    return front_parameters.request_of(model, inputs, arrival_s, message.parameters or {}), message


def _is_binary(message: json_messages.InferRequest, output_name: str) -> bool:
    """Return whether the client asked for that output as binary data, by itself or with all the others."""
    for output in message.outputs or ():
        if output.name == output_name and output.parameters and "binary_data" in output.parameters:
            return output.parameters["binary_data"] is True
    return (message.parameters or {}).get("binary_data_output") is True


def _response(model: str, request_id: str | None, answer: Answer, binary: list[str]) -> tuple[bytes, dict[str, str]]:
    """Return a response's body and headers."""
    response = {"model_name": model, "model_version": calls.VERSION, "parameters": calls.response_parameters(answer)}
    if request_id is not None:
        response["id"] = request_id
    head, raws = json_messages.serialised(response, answer.outputs, binary)
    if not raws:
        return head, {hdrs.CONTENT_TYPE: "application/json"}
    return b"".join([head, *raws]), {hdrs.CONTENT_TYPE: "application/octet-stream", _JSON_LENGTH: str(len(head))}


def _readiness(document: dict[str, Any], is_ready: bool) -> web.Response:
    return web.json_response(document | {"ready": is_ready}, status=200 if is_ready else 400)  # The protocol says 4xx.


def _error(status: int, cause: str) -> web.Response:
    return web.json_response({"error": cause}, status=status)
