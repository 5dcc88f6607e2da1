"""The Open Inference Protocol over gRPC."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf.message import Message

from offramp.errors import InputError
from offramp.net import transport
from offramp.serving.allocator import reuse_freed_memory
from offramp.serving.inference import SERVICE, grpc_messages
from offramp.serving.inference import messages_pb2 as pb
from offramp.serving.tensors import MAX_REQUEST_BYTES
from offramp_vehicle.serving import front_calls as calls
from offramp_vehicle.serving import front_intake, front_parameters
from offramp_vehicle.serving.requests import MAX_OPEN_REQUESTS, Answer, Endpoint, Request

_MAX_READING = 12
_MAX_READING_A_PEER = 4
_MAX_ARRIVING_A_PEER = 2 * MAX_OPEN_REQUESTS
_MAX_ARRIVING = 4 * MAX_OPEN_REQUESTS
_OPTIONS = (
    # A connection's further calls wait in its client. With a backlog of a thousand, gRPC cancels some with no cause.
    ("grpc.max_concurrent_streams", 4 * MAX_OPEN_REQUESTS),
    # Otherwise calls that have ended count too until they are freed, and a client within the limit gets UNAVAILABLE.
    ("grpc.http.overload_protection", 0),
)
_MAX_QUERY_BYTES = 10_000


@contextlib.asynccontextmanager
async def grpc_front(endpoint: Endpoint, at: transport.Endpoint) -> AsyncIterator[str]:
    """Serve during the block, and yield the HOST:PORT."""

    def register(server: grpc.aio.Server) -> list[str]:
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, _Front(endpoint).handlers())])
        return []  # Reflection cannot describe a service that has no descriptor.

    reuse_freed_memory()
    async with transport.listening(at, register, MAX_REQUEST_BYTES, _OPTIONS) as listener:
        await listener.set_serving(True)
        yield listener.address


class _Front:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._intake = front_intake.Intake()
        self._receiver = _Receiver()

    def handlers(self) -> dict[str, Any]:
        endpoint = self._endpoint
        return {
            "ServerLive": _query_handler(lambda *_: pb.Verdict(yes=True)),
            "ServerReady": _query_handler(lambda *_: pb.Verdict(yes=calls.is_server_ready(endpoint))),
            "ServerMetadata": _query_handler(lambda *_: pb.ServerMetadata(**calls.server_metadata())),
            "ModelReady": _query_handler(lambda *model: pb.Verdict(yes=calls.is_model_ready(endpoint, *model))),
            "ModelMetadata": _query_handler(lambda *model: pb.ModelMetadata(**calls.model_metadata(endpoint, *model))),
            "ModelConfig": _query_handler(
                lambda *model: pb.ModelConfigResponse(config=pb.ModelConfig(**calls.model_config(endpoint, *model)))
            ),
            # On the wire, a stream of one request is a unary call. So its handler chooses when to read it.
            "ModelInfer": grpc.stream_unary_rpc_method_handler(self._infer),
        }

    async def _infer(self, _: object, context: transport.Context) -> bytes:
        try:
            request, request_id, wanted = await self._take(context)
            answer = await calls.infer(self._endpoint, request, wanted)
        except calls.REFUSALS as refusal:
            return _refuse(context, refusal)
        return _response(request.model, request_id, answer)

    async def _take(self, context: transport.Context) -> tuple[Request, str, list[str]]:
        arrival_s = time.monotonic()
        call_deadline_s = context.time_remaining()
        message = await self._receiver.receive(context)
        head, raws = grpc_messages.split(message, grpc_messages.RAW_INPUTS)
        if not front_intake.is_slow_to_read(head, len(message)):
            return _read(head, raws, arrival_s, call_deadline_s)
        async with self._intake.turn(len(message)):
            return _read(head, raws, arrival_s, call_deadline_s)


class _Receiver:
    """Reads only a few calls' messages at once, since gRPC tells no size beforehand. No connection gets all turns."""

    def __init__(self) -> None:
        self._reading = asyncio.Semaphore(_MAX_READING)
        self._arriving = 0
        self._peers = defaultdict[str, _Peer](_Peer)

    async def receive(self, context: transport.Context) -> bytes:
        if self._arriving >= _MAX_ARRIVING:
            raise front_intake.too_busy()
        address = context.peer()
        peer = self._peers[address]
        if peer.arriving >= _MAX_ARRIVING_A_PEER:
            raise front_intake.too_busy()
        self._arriving += 1
        peer.arriving += 1
        try:
            async with peer.reading, self._reading, asyncio.timeout(front_intake.ARRIVAL_S):
                message = await context.read()
        except TimeoutError:
            raise front_intake.too_slow() from None
        finally:
            self._arriving -= 1
            peer.arriving -= 1
            if not peer.arriving:
                del self._peers[address]
        if not isinstance(message, bytes):
            raise InputError("the call has no request")
        return message


class _Peer:
    def __init__(self) -> None:
        self.reading = asyncio.Semaphore(_MAX_READING_A_PEER)
        self.arriving = 0


def _read(
    head: bytes, raws: list[memoryview], arrival_s: float, call_deadline_s: float | None
) -> tuple[Request, str, list[str]]:
    """Return a request, its id, and the outputs that it names."""
    message = grpc_messages.parsed(pb.InferRequest, head)
    calls.check_version(message.model_name, message.model_version)
    inputs = message.inputs[:]
    outputs = message.outputs[:]
    tensors: list[pb.Tensor | pb.RequestedOutput] = [*inputs, *outputs]
    for tensor in tensors:
        if tensor.parameters:
            front_parameters.refuse_extensions(tensor.name, tensor.parameters)
    given = message.parameters
    parameters = {name: _value(given[name]) for name in given if name in front_parameters.NAMES} if given else {}
    request = front_parameters.request_of(
        message.model_name, grpc_messages.read_tensors(inputs, raws), arrival_s, parameters, call_deadline_s
    )
    return request, message.id, [output.name for output in outputs]


def _value(parameter: pb.Parameter) -> Any:
    field = parameter.WhichOneof("value")
    return getattr(parameter, field) if field else None


def _response(model: str, request_id: str, answer: Answer) -> bytes:
    response = pb.InferResponse(model_name=model, model_version=calls.VERSION, id=request_id)
    parameters = response.parameters
    for name, value in calls.response_parameters(answer).items():
        if isinstance(value, str):
            parameters[name].string_param = value
        else:
            parameters[name].double_param = value
    return grpc_messages.serialised(response, answer.outputs)


def _query_handler(answer: Callable[[str, str], Message]) -> Any:
    """Return the handler of a call that is answered from a model's name and version, which may be empty."""

    async def handle(message: bytes, context: transport.Context) -> bytes:
        try:
            if len(message) > _MAX_QUERY_BYTES:
                raise InputError(f"the request has over {_MAX_QUERY_BYTES:,} bytes")
            query = grpc_messages.parsed(pb.ModelQuery, message)
            return answer(query.name, query.version).SerializeToString()
        except calls.REFUSALS as refusal:
            return _refuse(context, refusal)

    return grpc.unary_unary_rpc_method_handler(handle)


def _refuse(context: transport.Context, refusal: Exception) -> bytes:
    """Set a call's status. `abort` would keep the request's memory in a cycle of references."""
    status = calls.status_of(refusal)
    context.set_code(status.grpc)
    context.set_details(status.cause)
    return b""
