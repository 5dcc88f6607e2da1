"""The gRPC and HTTP fronts, and a backend's client, before an endpoint whose requests the test ends."""

import asyncio
import contextlib
import gzip
import json
import logging
import ssl

import aiohttp
import grpc
import numpy as np
import pytest
import trustme
from aiohttp import web
from grpc import StatusCode
from tritonclient.grpc import service_pb2, service_pb2_grpc

from offramp.errors import InputError, RunError
from offramp.net import transport
from offramp.net.tls import Tls
from offramp.runtime.stage_queue import Run
from offramp.runtime.stage_times import StageKey
from offramp.serving.specs import WHOLE, TensorSpec, uncut_spec
from offramp.serving.tensors import MAX_REQUEST_BYTES
from offramp_rsu.serving.backend import Backend
from offramp_vehicle.serving import front_intake
from offramp_vehicle.serving.grpc_front import grpc_front
from offramp_vehicle.serving.http_front import http_front
from offramp_vehicle.serving.requests import MAX_OPEN_BYTES, Answer, Unanswered, UnknownModel
from test_guards import tls_folder

pytestmark = pytest.mark.timeout(60)

SPEC = uncut_spec("m", "f", (TensorSpec("x", "INT32", (-1,)),), (TensorSpec("y", "INT32", (-1,)),), {})
TENSOR = {"name": "x", "datatype": "INT32", "shape": [1]}
DOCUMENT = {"inputs": [TENSOR | {"data": [7]}]}
ANSWER = Answer({"y": np.array([8], np.int32)}, ["local", "rsu-1"], 0.25, "fallback")
INFER = "/v2/models/m/infer"


class HeldEndpoint:
    """Puts each request in `taken`, with the future that ends it."""

    model_names = ("m",)

    def __init__(self):
        self.taken = asyncio.Queue()

    def is_ready(self, name):
        return name == "m"

    def spec(self, name):
        return SPEC

    async def infer(self, request):
        end = asyncio.get_running_loop().create_future()
        self.taken.put_nowait((request, end))
        return await end


@pytest.fixture
def endpoint():
    return HeldEndpoint()


@pytest.fixture
async def address(endpoint):
    async with grpc_front(endpoint, transport.Endpoint()) as bound:
        yield bound


@pytest.fixture
async def stub(address):
    async with grpc.aio.insecure_channel(address) as channel:
        yield service_pb2_grpc.GRPCInferenceServiceStub(channel)


@pytest.fixture
async def http_address(endpoint):
    async def page(_):
        return web.Response(text="page")

    async with http_front(endpoint, transport.Endpoint(), [web.get("/", page)]) as bound:
        yield bound


@pytest.fixture
async def http(http_address):
    async with aiohttp.ClientSession(f"http://{http_address}") as session:
        yield session


@pytest.fixture
async def backend(address):
    async with contextlib.aclosing(Backend(address)) as opened:
        yield opened


def message(**more):
    return service_pb2.ModelInferRequest(model_name="m", inputs=[TENSOR | {"contents": {"int_contents": [7]}}], **more)


def start(backend, model="m"):
    end = asyncio.get_running_loop().create_future()
    return end, backend.start(Run(StageKey(model, WHOLE, 1), {"x": np.array([7], np.int32)}), end.set_result)


async def test_parameters_go_in_and_come_out_over_grpc(endpoint, stub):
    parameters = {
        "deadline_s": {"string_param": "100"},
        "stream": {"string_param": "front"},
        "priority": {"uint64_param": 2},
        "lon": {"double_param": 11.5},
        "lat": {"int64_param": 48},
        "another_servers": {"bool_param": True},
    }
    call = stub.ModelInfer(message(parameters=parameters), timeout=50)
    request, end = await endpoint.taken.get()
    assert (request.stream, request.priority, request.lon, request.lat) == ("front", 2, 11.5, 48)
    assert 0 < request.deadline_s < 51
    end.set_result(ANSWER)
    given = (await call).parameters
    assert (given["places"].string_param, given["model"].string_param) == ("local,rsu-1", "fallback")
    assert given["delay_s"].double_param == 0.25


async def test_parameters_go_in_and_come_out_over_http(endpoint, http):
    parameters = {"timeout": 500_000, "stream": "front", "priority": "2", "lon": 11.5, "lat": 48}
    call = asyncio.ensure_future(http.post(INFER, json=DOCUMENT | {"id": "a", "parameters": parameters}))
    request, end = await endpoint.taken.get()
    assert (request.deadline_s, request.stream, request.priority, request.lon) == (0.5, "front", 2, 11.5)
    end.set_result(ANSWER)
    assert await (await call).json() == {
        "model_name": "m",
        "model_version": "1",
        "id": "a",
        "parameters": {"places": "local,rsu-1", "delay_s": 0.25, "model": "fallback"},
        "outputs": [{"name": "y", "datatype": "INT32", "shape": [1], "data": [8]}],
    }


@pytest.mark.parametrize(
    ("error", "code", "status"),
    [
        (Unanswered("deadline", "why"), StatusCode.DEADLINE_EXCEEDED, 504),
        (Unanswered("replaced", "why"), StatusCode.ABORTED, 409),
        (Unanswered("rejected", "why"), StatusCode.RESOURCE_EXHAUSTED, 429),
        (Unanswered("invalid", "why"), StatusCode.INVALID_ARGUMENT, 400),
        (Unanswered("unavailable", "why"), StatusCode.UNAVAILABLE, 503),
        (InputError("why" + "😀" * 100_000), StatusCode.INVALID_ARGUMENT, 400),
        (UnknownModel("why"), StatusCode.NOT_FOUND, 404),
    ],
    ids=range(7),
)
async def test_each_ending_has_its_status(endpoint, stub, http, error, code, status):
    call = stub.ModelInfer(message())
    posted = asyncio.ensure_future(http.post(INFER, json=DOCUMENT))
    for _ in range(2):
        request, end = await endpoint.taken.get()
        assert request.deadline_s is None
        end.set_exception(error)
    response = await posted
    assert (await call.code(), (await call.details())[:3]) == (code, "why")
    assert (response.status, (await response.json())["error"][:3]) == (status, "why")


async def test_a_caller_that_leaves_cancels_its_request(endpoint, stub, http, backend):
    stops = [
        stub.ModelInfer(message()).cancel,
        asyncio.ensure_future(http.post(INFER, json=DOCUMENT)).cancel,
        start(backend)[1],
    ]
    ends = [(await endpoint.taken.get())[1] for _ in stops]
    for stop in stops:
        stop()
    await asyncio.wait(ends)
    assert all(end.cancelled() for end in ends)


@pytest.mark.parametrize("front", [grpc_front, http_front])
async def test_a_taken_port_is_told(endpoint, front):
    async with front(endpoint, transport.Endpoint()) as taken:
        with pytest.raises(RunError, match=f"cannot listen on {taken}"):
            async with front(endpoint, transport.Endpoint(taken)):
                pass


async def test_another_sites_page_is_kept_out(http, http_address):
    for headers in ({"Origin": "https://example.org"}, {"Origin": "null"}, {"Host": "example.org"}):
        assert (await http.post(INFER, json=DOCUMENT, headers=headers)).status == 403
        assert (await http.get("/", headers=headers)).status == 403
    assert await (await http.get("/", headers={"Origin": f"http://{http_address}"})).text() == "page"


async def test_http_with_tls_admits_members_only(endpoint, tmp_path):
    authority = trustme.CA()
    at = transport.Endpoint(tls=Tls(tls_folder(tmp_path / "tls", authority, authority)))
    member, stranger, anonymous = (ssl.create_default_context(cafile=tmp_path / "tls/ca.pem") for _ in range(3))
    authority.issue_cert("member").configure_cert(member)
    trustme.CA().issue_cert("stranger").configure_cert(stranger)
    async with http_front(endpoint, at) as bound, aiohttp.ClientSession(f"https://{bound}") as session:
        for context in (stranger, anonymous):
            with pytest.raises(aiohttp.ClientError):
                await session.get("/v2/health/live", ssl=context)
        assert (await session.get("/v2/health/live", ssl=member)).status == 200


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (lambda: gzip.compress(bytes(MAX_REQUEST_BYTES + 1), 1), {"Content-Encoding": "gzip"}, 413),
        (lambda: gzip.compress(json.dumps(DOCUMENT).encode())[:-4], {"Content-Encoding": "gzip"}, 400),
        (lambda: b"{}", {"Content-Encoding": "deflate"}, 400),
        (lambda: b"{}", {"Content-Encoding": "br"}, 415),
        (lambda: b"{}", {"Inference-Header-Content-Length": "3"}, 400),
        (lambda: b"{}", {"Inference-Header-Content-Length": "-1"}, 400),
        (lambda: gzip.compress(b" " * 8_000_001, 1), {"Content-Encoding": "gzip"}, 400),
    ],
)
async def test_a_wrong_body_is_refused(http, body, headers, status):
    response = await http.post(INFER, data=body(), headers=headers)
    assert (response.status, list(await response.json())) == (status, ["error"])


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"Content-Length: 100\r\n\r\n{", b"504"),
        (b"Content-Length: 99999999999\r\n\r\n", b"413"),
        (b"Content-Length: many\r\n\r\n", b"400"),
        (b"Transfer-Encoding: chunked\r\n\r\nxyz\r\n", b"400"),
    ],
)
async def test_a_broken_upload_is_refused_with_no_traceback(http_address, monkeypatch, caplog, sent, status):
    monkeypatch.setattr(front_intake, "ARRIVAL_S", 0.05)
    reader, writer = await asyncio.open_connection(*transport.split_address(http_address, ""))
    with contextlib.closing(writer):
        writer.write(f"POST {INFER} HTTP/1.1\r\nHost: {http_address}\r\n".encode() + sent)
        assert (await reader.readline()).split()[1] == status
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_a_grpc_call_with_no_request_ends(address, monkeypatch):
    monkeypatch.setattr(front_intake, "ARRIVAL_S", 0.5)
    async with grpc.aio.insecure_channel(address) as channel:
        infer = channel.stream_unary("/inference.GRPCInferenceService/ModelInfer")
        assert await infer([]).code() == StatusCode.INVALID_ARGUMENT
        assert await infer([b"\xff"]).code() == StatusCode.INVALID_ARGUMENT
        silent = infer()
        assert await silent.code() == StatusCode.DEADLINE_EXCEEDED


def test_large_requests_cannot_take_the_room_of_small_ones():
    intake = front_intake.Intake()
    intake.hold(MAX_OPEN_BYTES)
    intake.check_room(602_000)
    with pytest.raises(Unanswered, match="too many"):
        intake.check_room(MAX_REQUEST_BYTES)
    intake.hold(1)
    with pytest.raises(Unanswered, match="too many"):
        intake.check_room(1)


async def test_a_backend_is_described_and_gets_no_parameters(endpoint, backend):
    spec = await backend.describe("m")
    assert (spec.inputs, spec.outputs, spec.stages, spec.fingerprint) == (SPEC.inputs, SPEC.outputs, SPEC.stages, "")
    assert await backend.describe("other") is None
    outputs, _ = start(backend)
    request, end = await endpoint.taken.get()
    assert (request.model, request.inputs["x"].tolist(), request.priority) == ("m", [7], 0)
    end.set_result(ANSWER)
    assert (await outputs)["y"].tolist() == [8]


async def test_a_backends_refusal_is_told_from_its_failure(endpoint, backend):
    await backend.describe("m")
    for ending, kind, cause in [
        (InputError("too wide"), InputError, "too wide"),
        (Unanswered("rejected", "full"), RunError, "RESOURCE_EXHAUSTED"),
        (Answer({}, [], 0.0, "full"), RunError, "lacks the output `y`"),
    ]:
        error, _ = start(backend)
        end = (await endpoint.taken.get())[1]
        (end.set_result if isinstance(ending, Answer) else end.set_exception)(ending)
        assert isinstance(await error, kind)
        assert cause in str(await error)


async def test_a_backend_may_answer_with_typed_contents_and_then_go_away():
    class Typed(service_pb2_grpc.GRPCInferenceServiceServicer):
        async def ModelInfer(self, request, context):
            return service_pb2.ModelInferResponse(outputs=[TENSOR | {"contents": {"int_contents": [9]}}])

    server = grpc.aio.server()
    service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(Typed(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    async with contextlib.aclosing(Backend(f"127.0.0.1:{port}")) as backend:
        outputs = await start(backend)[0]
        await server.stop(None)
        assert outputs["x"].tolist() == [9]
        assert await backend.describe("m") is None
        assert isinstance(await start(backend)[0], RunError)
