"""Hands uncut models to another server of the Open Inference Protocol, such as Triton, MLServer or OpenVINO's."""

import asyncio
import logging
from collections.abc import Callable, Iterable

import grpc

from offramp.errors import InputError, RunError
from offramp.net.transport import DIALLING_OPTIONS, split_address
from offramp.pipelines import Tensors
from offramp.runtime.process import spawn
from offramp.runtime.stage_queue import OnEnd, Run, StageEnd
from offramp.serving.inference import SERVICE, grpc_messages
from offramp.serving.inference import messages_pb2 as pb
from offramp.serving.specs import FREE, ModelSpec, TensorSpec, uncut_spec
from offramp.serving.tensors import DTYPES, MAX_TRANSFER_BYTES
from offramp.text import printable

DESCRIBE_TIMEOUT_S = 1.0
LONGEST_RUN_S = 60.0
"""A frozen backend cannot be told from a slow one, since such servers allow no frequent pings."""

log = logging.getLogger(__name__)


class Backend:
    """The `Workers` that are a server at HOST:PORT. Make it within the event loop."""

    def __init__(self, address: str) -> None:
        split_address(address, "--backend")
        self._address = address
        options = [*DIALLING_OPTIONS, ("grpc.max_receive_message_length", MAX_TRANSFER_BYTES)]
        self._channel = grpc.aio.insecure_channel(address, options)
        self._infer: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(
            f"/{SERVICE}/ModelInfer"
        )
        self._runs: set[asyncio.Task[None]] = set()
        self._specs: dict[str, ModelSpec] = {}
        self._problems: dict[str, str] = {}

    async def describe(self, name: str) -> ModelSpec | None:
        """Return what the backend says of a model, or None if it cannot run it now. Each new reason is logged."""
        try:
            spec = await self._ask_for_spec(name)
        except grpc.aio.AioRpcError as error:
            problem = f"it answers {error.code().name}"
        except (InputError, RunError) as error:
            problem = str(error)
        else:
            self._problems.pop(name, None)
            self._specs[name] = spec
            return spec
        if self._problems.get(name) != problem:
            self._problems[name] = problem
            log.warning("the backend at %s cannot run `%s`: %s", self._address, name, printable(problem))
        return None

    def start(self, run: Run, on_end: OnEnd) -> Callable[[], None]:
        task = spawn(self._run(run.key.model, run.tensors, on_end))
        self._runs.add(task)
        task.add_done_callback(self._runs.discard)

        def stop() -> None:
            task.cancel()

        return stop

    async def aclose(self) -> None:
        for task in self._runs:
            task.cancel()
        await self._channel.close()

    async def _ask_for_spec(self, name: str) -> ModelSpec:
        if not grpc_messages.parsed(pb.Verdict, await self._ask("ModelReady", name)).yes:
            raise RunError("it has no such model ready")
        metadata = grpc_messages.parsed(pb.ModelMetadata, await self._ask("ModelMetadata", name))
        return uncut_spec(name, "", _tensor_specs(metadata.inputs), _tensor_specs(metadata.outputs), {})

    async def _ask(self, method: str, name: str) -> bytes:
        call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(f"/{SERVICE}/{method}")
        return await call(pb.ModelQuery(name=name).SerializeToString(), timeout=DESCRIBE_TIMEOUT_S)

    async def _run(self, model: str, inputs: Tensors, on_end: OnEnd) -> None:
        on_end(await self._end_of(model, inputs))

    async def _end_of(self, model: str, inputs: Tensors) -> StageEnd:
        request = grpc_messages.serialised(pb.InferRequest(model_name=model), inputs)
        try:
            return self._outputs(model, await self._infer(request, timeout=LONGEST_RUN_S))
        except grpc.aio.AioRpcError as error:
            details = (error.details() or "")[:500]
            if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                return InputError(f"the backend refuses the inputs: {details}")
            return RunError(f"the backend at {self._address} failed with {error.code().name}: {details}")
        except InputError as error:
            return RunError(f"the backend at {self._address} gave a wrong answer: {error}")

    def _outputs(self, model: str, response: bytes) -> Tensors:
        """Return a response's tensors. If the model has been described, they are those that it was said to give."""
        head, raws = grpc_messages.split(response, grpc_messages.RAW_OUTPUTS)
        outputs = grpc_messages.read_tensors(grpc_messages.parsed(pb.InferResponse, head).outputs, raws)
        if model not in self._specs or not self._specs[model].outputs:
            return outputs
        try:
            return {spec.name: outputs[spec.name] for spec in self._specs[model].outputs}
        except KeyError as error:
            raise InputError(f"it lacks the output `{error.args[0]}`") from None


def _tensor_specs(tensors: Iterable[pb.TensorMetadata]) -> tuple[TensorSpec, ...]:
    specs = tuple(TensorSpec(one.name, one.datatype, tuple(max(size, FREE) for size in one.shape)) for one in tensors)
    for spec in specs:
        if spec.datatype not in DTYPES:
            raise RunError(f"its tensor `{spec.name}` has the datatype `{spec.datatype}`, which is not supported")
    return specs
