"""The least that a decision could be: a bare unary gRPC call, and a bare ONNX Runtime call.

Nothing is parsed, checked or built. As a program, this is the server, which has its reply ready-made.
"""

import asyncio
import gc
import sys
import time
from collections.abc import Callable

import grpc
import uvloop

from offramp_testbed.loadtest.trial import Trial

_SERVICE = "offramp.Baseline"
_METHOD = "Ask"
_PREPARING = "Prepare"
_REQUEST = bytes(100)


class Baseline:
    stages = ("waiting", "call", "inference")

    def __init__(self, channel: grpc.aio.Channel, infer: Callable[[], object]) -> None:
        self._call = channel.unary_unary(f"/{_SERVICE}/{_METHOD}", _registered_method=True)  # type: ignore[call-arg, var-annotated]
        self._infer = infer
        self._pending: dict[asyncio.Task[None], tuple[Trial, float]] = {}

    def start(self, trial: Trial, due_s: float) -> None:
        self._pending[asyncio.create_task(self._decide(trial, due_s))] = trial, due_s

    async def _decide(self, trial: Trial, due_s: float) -> None:
        sent_s = time.perf_counter()
        try:
            await self._call(_REQUEST)
        except grpc.RpcError:
            trial.fail(due_s)
        else:
            answered_s = time.perf_counter()
            self._infer()
            trial.finish(due_s, sent_s, answered_s, time.perf_counter())
        del self._pending[asyncio.current_task()]  # type: ignore[arg-type]

    def give_up(self) -> None:
        for task, (trial, due_s) in self._pending.items():
            task.cancel()
            trial.fail(due_s)
        self._pending.clear()


async def prepare(channel: grpc.aio.Channel, reply_bytes: int) -> None:
    """Hand the server its reply."""
    call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(f"/{_SERVICE}/{_PREPARING}")
    await call(bytes(reply_bytes), wait_for_ready=True)


async def _serve(address: str) -> None:
    reply = b""

    async def ask(request: bytes, context: object) -> bytes:
        return reply

    async def take_reply(request: bytes, context: object) -> bytes:
        nonlocal reply
        reply = request
        return reply

    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
    handler = grpc.unary_unary_rpc_method_handler
    server.add_registered_method_handlers(_SERVICE, {_METHOD: handler(ask), _PREPARING: handler(take_reply)})
    server.add_insecure_port(address)
    await server.start()
    gc.freeze()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(_serve(sys.argv[1]))
