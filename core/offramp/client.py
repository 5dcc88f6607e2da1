"""`offramp.connect`: a user's program hands tasks to a vehicle of a live run."""

import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self

import grpc
from numpy.typing import ArrayLike, NDArray

from offramp.errors import InputError, RunError, TaskFailed
from offramp.model.action import ACTION_FIELDS
from offramp.net.caller import JobSequence, RunClock
from offramp.net.finding import StrPath, open_channel, station_channel
from offramp.protocol.checks import BadMessage
from offramp.protocol.tensors import MAX_JOB_BYTES, pack, unpack
from offramp.scenario.listed_graphs import check_graph
from offramp.scenario.schema import ListedTask, TaskKeys
from offramp.settings import validate
from offramp.wire.v1 import base_station_pb2, vehicle_pb2
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub
from offramp.wire.v1.vehicle_pb2_grpc import RequestVehicleStub

_RETRY_S = 0.1
_LONGEST_SEARCH_AGAIN_S = 5.0
_CLOCK_SAMPLES = 3
_LONGEST_CALL_S = 1e9  # gRPC takes a much later deadline for one that has passed.
_WRONG_INPUT = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)


@dataclass(frozen=True)
class Done:
    """A finished task. `outputs` are by the model's output names, and `places` has one for each stage.

    Times are the scenario's. `delay_s` counts from the call that submitted the task until the vehicle had it on record,
    and could answer.
    """

    task: str
    episode: int
    outputs: dict[str, NDArray[Any]]
    places: list[str]
    delay_s: float
    energy_j: float
    missed: bool


class Vehicle:
    """A connection to one RV, which several threads may use. After an error, it finds a restarted RV by itself."""

    def __init__(self, run: StrPath, name: str, timeout_s: float, **security: Any) -> None:
        self.name = name
        self._run = run
        self._timeout_s = timeout_s
        self._security = security
        self._is_closed = False
        self._channels: list[grpc.Channel] = []
        self._clock = RunClock()
        self._sequence = JobSequence()
        self._stub: RequestVehicleStub | None = self._find(timeout_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. Tasks that are under way run on, and their futures get an error."""
        self._stub = None
        self._is_closed = True
        while self._channels:
            self._channels.pop().close()

    def _find(self, timeout_s: float) -> RequestVehicleStub:
        """Ask the BS where the RV is, connect to it, and set the clock."""
        until_s = time.monotonic() + timeout_s
        member = base_station_pb2.Member(id=self.name)
        while True:
            with station_channel(self._run, max(until_s - time.monotonic(), _RETRY_S), **self._security) as station:
                try:
                    call_s = min(max(timeout_s, 1.0), _LONGEST_CALL_S)
                    address = BaseStationStub(station).Locate(member, timeout=call_s).address
                    break
                except grpc.RpcError as error:
                    if error.code() in _WRONG_INPUT or time.monotonic() > until_s:
                        raise self._explained(error) from None
            time.sleep(_RETRY_S)
        self._channels.append(open_channel(address, **self._security))
        stub = RequestVehicleStub(self._channels[-1])
        for _ in range(_CLOCK_SAMPLES):
            self._clock.check_by(stub)
        return stub

    def run(self, inputs: Mapping[str, ArrayLike] | None = None, **options: Any) -> Done:
        """Do what `submit` does, and wait for the result."""
        stub, job, timeout_s = self._prepare(inputs, options)
        try:
            return _done(stub.Run(job, timeout=timeout_s))
        except grpc.RpcError as error:
            raise self._explained(error) from None
        finally:
            self._sequence.end(job.turn.number)

    def submit(self, inputs: Mapping[str, ArrayLike] | None = None, **options: Any) -> Future[Done]:
        """Give a pipeline's `inputs` by name, or a `task` of sizes alone, written as a listed task is.

        The options are `task`, `pipeline`, `deadline_s`, `on_deadline`, `priority`, `attributes` and `timeout_s`.
        Wrong input is an `offramp.InputError`, and any other failure an `offramp.RunError`. That is an
        `offramp.TaskFailed`, with a `reason`, if the task was dropped, rejected or lost by the scenario's rules.
        """
        stub, job, timeout_s = self._prepare(inputs, options)
        number = job.turn.number
        future = Future[Done]()
        future.set_running_or_notify_cancel()

        def settle(call: Any) -> None:
            self._sequence.end(number)
            try:
                future.set_result(_done(call.result()))
            except (grpc.RpcError, grpc.FutureCancelledError):
                future.set_exception(self._explained(call))

        stub.Run.future(job, timeout=timeout_s).add_done_callback(settle)
        return future

    def _prepare(
        self, inputs: Mapping[str, ArrayLike] | None, options: Mapping[str, Any]
    ) -> tuple[RequestVehicleStub, vehicle_pb2.Job, float | None]:
        """Return what the call needs. The job has its number in the sequence, which the caller must end."""
        submitted_s = time.monotonic()
        job, timeout_s = self._job(inputs, **options)
        stub = self._open_stub()
        if self._clock.is_stale:
            self._clock.check_by(stub)
        self._sequence.begin(job, submitted_s + self._clock.offset_s)
        return stub, job, timeout_s

    def _open_stub(self) -> RequestVehicleStub:
        if self._is_closed:
            raise RunError("this connection has been closed")
        stub = self._stub or self._find(min(self._timeout_s, _LONGEST_SEARCH_AGAIN_S))
        self._stub = stub
        return stub

    def _job(
        self,
        inputs: Mapping[str, ArrayLike] | None,
        *,
        task: Mapping[str, Any] | None = None,
        pipeline: str = "",
        deadline_s: float | None = None,
        on_deadline: str | None = None,
        priority: float | None = None,
        attributes: Mapping[str, float] | None = None,
        timeout_s: float | None = None,
    ) -> tuple[vehicle_pb2.Job, float | None]:
        given = [one for one in (inputs, task) if one is not None]
        if len(given) != 1 or not isinstance(given[0], Mapping):
            raise InputError("give either a dictionary of the model's inputs, or task={…}")
        job = vehicle_pb2.Job(vehicle=self.name) if task is None else self._job_of_sizes(task)
        if on_deadline is not None:
            job.drops = validate(TaskKeys, {"on_deadline": on_deadline}, "task").on_deadline == "drop"
        try:
            job.MergeFrom(vehicle_pb2.Job(pipeline=pipeline, deadline_s=deadline_s, attributes=attributes))
            if priority is not None:
                job.priority = priority
            size_bytes = sum(getattr(value, "nbytes", 0) for value in (inputs or {}).values())
            if size_bytes > MAX_JOB_BYTES:
                raise InputError(f"the inputs have {size_bytes:,} bytes, over the limit of {MAX_JOB_BYTES:,}")
            pack(inputs or {}, job.inputs)
            timeout_s = None if timeout_s is None else min(timeout_s, _LONGEST_CALL_S)
        except (BadMessage, TypeError, ValueError) as error:
            raise InputError(f"the task cannot be sent: {error}") from None
        return job, timeout_s

    def _job_of_sizes(self, keys: Mapping[str, Any]) -> vehicle_pb2.Job:
        task = validate(ListedTask, {"id": "task", "vehicle": self.name, **keys}, "task")
        if task.vehicle != self.name or task.release_s:
            raise InputError(f"a submitted task is released now, on `{self.name}`; leave out `vehicle` and `release_s`")
        check_graph(task)
        job = vehicle_pb2.Job(
            vehicle=self.name, deadline_s=task.deadline_s, priority=task.priority, task_class=task.class_name or ""
        )
        job.drops = task.on_deadline == "drop"
        job.attributes.update(task.attributes or {})
        for subtask, after in zip(task.subtasks, task.edge_bytes().values(), strict=True):
            fields = subtask.model_dump()
            settings = {name: value for name in ACTION_FIELDS if (value := fields.pop(name))}
            job.subtasks.add(**fields | {"after": after, "settings": settings or None})
        return job

    def _explained(self, error: Any) -> Exception:
        """Return the exception for a failed call. If the RV may have moved, the next task looks for it again."""
        code = error.code()
        details = error.details()
        if code == grpc.StatusCode.NOT_FOUND:  # On a trace, each episode may deal the vehicles out anew.
            self._stub = None
        if code in _WRONG_INPUT:
            return InputError(details)
        if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
            return RunError(f"the task was refused: {details}")
        if code == grpc.StatusCode.ABORTED:
            reason = dict(error.trailing_metadata() or ()).get(TaskFailed.METADATA_KEY)
            return TaskFailed(reason) if reason else RunError(details)
        if code == grpc.StatusCode.DEADLINE_EXCEEDED:
            return RunError("the task has not finished within `timeout_s`; if the vehicle has taken it, it runs on")
        self._stub = None
        return RunError(f"`{self.name}` does not answer, so its run has ended or its process has died ({details})")


def _done(done: vehicle_pb2.Done) -> Done:
    outputs = {name: array.copy() for name, array in unpack(done.outputs).items()}  # Or they would be read-only.
    return Done(done.task, done.episode, outputs, list(done.places), done.delay_s, done.energy_j, done.missed)


def connect(
    run: StrPath,
    vehicle: str = "rv-0",
    *,
    timeout_s: float = 120.0,
    tls: StrPath | None = None,
    insecure: bool = False,
) -> Vehicle:
    """Return a connection to a vehicle of a live run. `run` is the run's folder, or its BS's HOST:PORT.

    It waits up to `timeout_s` for the run to begin. Beyond loopback it needs `tls`, a folder as for --tls, or
    else `insecure`.
    """
    if not timeout_s > 0:
        raise InputError("`timeout_s` must be above 0")
    return Vehicle(run, vehicle, timeout_s, tls=tls, insecure=insecure)
