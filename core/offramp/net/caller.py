"""What a user's program says with each job: when it submitted it, and after which other."""

import contextlib
import math
import secrets
import threading
import time
from collections import OrderedDict

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.wire.v1.vehicle_pb2 import Job
from offramp.wire.v1.vehicle_pb2_grpc import RequestVehicleStub

_CLOCK_CALL_S = 1.0
_CLOCK_CHECK_S = 10.0  # Hosts' clocks drift apart by up to a millisecond in that time.


class RunClock:
    """The run's clock, as a user's program keeps it.

    `offset_s` turns the program's monotonic time into the run's. It is infinite until a vehicle has answered.
    """

    def __init__(self) -> None:
        self.offset_s = math.inf
        self._checked_unix_s = -math.inf

    def check_by(self, stub: RequestVehicleStub) -> None:
        """Move the offset only as far as one call proves it wrong, so that a slow call does no harm."""
        self._checked_unix_s = time.time()
        sent_s = time.monotonic()
        with contextlib.suppress(grpc.RpcError):  # The task's own call tells of it.
            unix_s = stub.GetTime(Empty(), timeout=_CLOCK_CALL_S).unix_s
            least_s = unix_s - time.monotonic()
            most_s = unix_s - sent_s
            self.offset_s = min(max(self.offset_s, least_s), most_s)

    @property
    def is_stale(self) -> bool:
        """Whether it is time for another check. That goes by the date, which goes on while this machine sleeps."""
        return abs(time.time() - self._checked_unix_s) > _CLOCK_CHECK_S


class JobSequence:
    """Numbers a connection's jobs, so that the vehicle can take them in order. Any thread may use it."""

    def __init__(self) -> None:
        self._caller = secrets.randbits(64)
        self._lock = threading.Lock()
        self._number = 0
        self._unanswered = OrderedDict[int, float]()  # When each was submitted.

    def begin(self, job: Job, submitted_unix_s: float) -> None:
        """Give the job the next number, that of the last unanswered one before it, and its time if that is known."""
        with self._lock:
            after, earlier_unix_s = next(reversed(self._unanswered.items()), (0, -math.inf))
            self._number += 1
            job.turn.caller = self._caller
            job.turn.number = self._number
            job.turn.after = after
            if math.isfinite(submitted_unix_s):
                # The twin orders tasks by this time, which a correction of the clock must not turn back.
                job.submitted_unix_s = max(submitted_unix_s, earlier_unix_s)
            self._unanswered[self._number] = job.submitted_unix_s

    def end(self, number: int) -> None:
        """Note that a job has been answered, or has failed."""
        with self._lock:
            del self._unanswered[number]
