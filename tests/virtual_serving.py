"""Serving's real logic on a virtual clock, with links that can fade or be cut, and servers that can freeze or die.

A model's stages only take time, and add their inputs' first element to their position. So an answer tells which request
it belongs to, and that each stage ran.
"""

import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from offramp.errors import InputError
from offramp.policies import load_policy
from offramp.runtime.stage_queue import Run, StageQueue
from offramp.runtime.stage_times import StageKey, size_class
from offramp.serving.specs import FREE, ModelSpec, StageSpec, TensorSpec
from offramp.wire.v1.serving_pb2 import LinkFrame
from offramp_rsu.serving.server import Server
from offramp_rsu.serving.session import Session
from offramp_vehicle.serving.placer import Placer
from offramp_vehicle.serving.placing_tables import Costs
from offramp_vehicle.serving.requests import Answer, Request, Unanswered
from offramp_vehicle.serving.vehicle import Habits, Models, Vehicle

POISON = -1.0
"""A stage fails on an input that begins with this."""
PACKET_BYTES = 1500
REDIAL_S = 0.2


class Timer:
    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


class VirtualClock:
    def __init__(self):
        self.time_s = 0.0
        self._timers = []
        self._numbers = itertools.count()

    def now_s(self):
        return self.time_s

    def call_at(self, at_s, callback):
        timer = Timer(callback)
        heapq.heappush(self._timers, (max(at_s, self.time_s), next(self._numbers), timer))
        return timer

    def run_until(self, until_s):
        while self._timers and self._timers[0][0] <= until_s:
            self.time_s, _, timer = heapq.heappop(self._timers)
            if timer.callback:
                timer.callback()
        self.time_s = until_s


def model(*stage_inputs, name="m", fingerprint="f", cut_bytes=8000):
    """Each stage lists the positions of those whose outputs it takes, with -1 for the input. The last gives `y`."""
    stage_inputs = stage_inputs or ([-1],)
    tensors = [*(f"t{at}" for at in range(len(stage_inputs) - 1)), "y", "x"]
    stages = tuple(
        StageSpec(f"s{at}", tuple(tensors[source] for source in sources), (tensors[at],))
        for at, sources in enumerate(stage_inputs)
    )
    inputs, outputs = ((TensorSpec(tensor, "FP64", (FREE,)),) for tensor in "xy")
    return ModelSpec(name, fingerprint, inputs, outputs, stages, dict.fromkeys(tensors[:-2], cut_bytes) | {"y": 8})


def outputs_of(spec, stage, tensors):
    total = spec.stages.index(stage) + sum(tensors[name][0] for name in stage.inputs)
    return {name: np.full(spec.sample_bytes[name] // 8, total) for name in stage.outputs}


def right_answer(spec, mark):
    tensors = {"x": np.array([mark], float)}
    for stage in spec.stages:
        tensors |= outputs_of(spec, stage, tensors)
    return tensors["y"].tolist()


class Computer:
    """Workers on which a stage takes `stage_s`, which may be changed. `runs` has each one's start, mark and end."""

    def __init__(self, clock, spec, stage_s, cores):
        self._clock, self._spec, self.stage_s = clock, spec, stage_s
        self.thaws_s = 0.0
        self.runs = []
        self.busy = 0
        self.queue = StageQueue(clock, self, cores)
        for stage in spec.stages if spec else ():
            for elements in (1, 4000):
                key = StageKey(spec.name, stage.id, size_class({"x": np.zeros(elements)}))
                self.queue.times.of(key).add(0.0, stage_s() if callable(stage_s) else stage_s)

    def start(self, run: Run, on_end):
        stage = next(one for one in self._spec.stages if one.id == run.key.stage)
        tensors = run.tensors
        note = [self._clock.now_s(), tensors["x"][0] if "x" in tensors else None, math.inf]
        self.runs.append(note)
        self.busy += 1
        assert self.busy <= self.queue.cores, "a core is given twice"

        def stop():
            timer.cancel()
            note[-1] = self._clock.now_s()
            self.busy -= 1

        def end():
            nonlocal timer
            if self._clock.now_s() < self.thaws_s:
                timer = self._clock.call_at(self.thaws_s, end)
                return
            stop()
            on_end(InputError("poison") if note[1] == POISON else outputs_of(self._spec, stage, tensors))

        timer = self._clock.call_at(note[0] + (self.stage_s() if callable(self.stage_s) else self.stage_s), end)
        return stop


class Wire:
    """One direction of a link, which all its connections share. `rate_bps` is a number or a function of time."""

    def __init__(self, clock, rate_bps, delay_s):
        self._clock, self.rate_bps, self.delay_s = clock, rate_bps, delay_s
        self._packets = deque()
        self.carried_bytes = 0
        self.most_queued_bytes = 0

    def send(self, data, deliver):
        was_idle = not self._packets
        packets, rest = divmod(len(data) + 100, PACKET_BYTES)
        self._packets += [[PACKET_BYTES, None] for _ in range(packets)] + [[rest, deliver]]
        self.most_queued_bytes = max(self.most_queued_bytes, PACKET_BYTES * len(self._packets))
        self.carried_bytes += len(data)
        if was_idle:
            self._carry()

    def _carry(self):
        now_s = self._clock.now_s()
        rate_bps = self.rate_bps(now_s) if callable(self.rate_bps) else self.rate_bps
        packet = self._packets[0]
        if 8 * packet[0] < 0.01 * rate_bps:
            self._clock.call_at(now_s + 8 * packet[0] / rate_bps, self._end_packet)
        else:
            packet[0] -= 0.01 * rate_bps / 8
            self._clock.call_at(now_s + 0.01, self._carry)

    def _end_packet(self):
        if deliver := self._packets.popleft()[1]:
            self._clock.call_at(self._clock.now_s() + self.delay_s, deliver)
        if self._packets:
            self._carry()


class Host:
    """A server's process."""

    def __init__(self, clock, name, spec, stage_s, cores, position):
        self._clock, self.name, self._spec, self._position = clock, name, spec, position
        self._stage_s, self._cores = stage_s, cores
        self.connections = []
        self.restart()

    def restart(self):
        self.kill()
        self.computer = Computer(self._clock, self._spec, self._stage_s, self._cores)
        self.server = Server(self.name, self._clock, self.computer.queue, None, *self._position)
        self.server.set_model(self._spec.name, self._spec)

    def kill(self):
        self.server = None
        for connection in list(self.connections):
            connection.close()

    def freeze(self, for_s):
        self.computer.thaws_s = self._clock.now_s() + for_s


class Connection:
    """A session between a vehicle's link and a host. It dials again when it has closed."""

    def __init__(self, clock, link, host, up, down):
        self._clock, self._link, self._host, self._up, self._down = clock, link, host, up, down
        self._session = None
        self._dial()

    def _dial(self):
        if not self._host.server:
            self._clock.call_at(self._clock.now_s() + REDIAL_S, self._dial)
            return
        self._unread = deque()
        self._session = session = Session(self._host.server, lambda: self._soon(self._write), lambda: None)
        self._host.connections.append(self)
        self._link.connect(lambda: self._soon(self._write), lambda: self._soon(self.close))
        self._ends = (self._link, self._up, self._to_server), (session, self._down, self._link.receive)

    def _soon(self, step, at_s=0.0):
        session = self._session
        self._clock.call_at(at_s, lambda: session and session is self._session and step())

    def _write(self):
        for end, wire, receive in self._ends:
            if end is self._session and self._clock.now_s() < self._host.computer.thaws_s:
                self._soon(self._write, self._host.computer.thaws_s)
                continue
            while (frame := end.next_frame()) is not None:
                data = frame.SerializeToString()
                wire.send(data, self._delivery(receive, data))

    def _delivery(self, receive, data):
        session = self._session
        return lambda: session is self._session and receive(LinkFrame.FromString(data))

    def _to_server(self, frame):
        self._unread.append(frame)
        self._soon(self._read, self._host.computer.thaws_s)

    def _read(self):
        self._session.receive(self._unread.popleft())

    def close(self):
        self._host.connections.remove(self)
        session, self._session = self._session, None
        session.close()
        self._link.disconnect()
        self._clock.call_at(self._clock.now_s() + REDIAL_S, self._dial)


@dataclass
class Sent:
    """A request, and each end that it was given."""

    mark: float
    sent_s: float
    deadline_s: float | None
    race: object = None
    ends: list = field(default_factory=list)
    ended_s: float = math.inf

    @property
    def answer(self):
        return self.ends[0] if self.ends and isinstance(self.ends[0], Answer) else None

    @property
    def result(self):
        """Its places, `fallback`, its outcome, or `open`."""
        if self.answer:
            return ",".join(self.answer.places) if self.answer.answered_by == "full" else "fallback"
        return self.ends[0].outcome if self.ends else "open"

    @property
    def took_s(self):
        return self.ended_s - self.sent_s


class VirtualServing:
    """A vehicle on which each stage takes `stage_s`, or which does not hold the model if that is None."""

    def __init__(self, policy="greedy", stage_s=0.1, spec=None, cores=1, fallback_s=None, clock=None, **habits):
        self.clock = clock or VirtualClock()
        self.spec = spec or model()
        self.computer = Computer(self.clock, self.spec if stage_s else None, stage_s, cores)
        self.fallback_spec = model(fingerprint="light") if fallback_s else None
        self.fallback = Computer(self.clock, self.fallback_spec, fallback_s, 1)
        name = self.spec.name
        fallbacks = {name: self.fallback_spec} if fallback_s else {}
        models = Models({name: self.spec}, fallbacks) if stage_s else Models({}, fallbacks, [name])
        placer = Placer("car", load_policy(policy), habits.pop("costs", Costs()))
        if habits.pop("is_compiled", True):
            placer.use_compiled_rules()
        queues = self.computer.queue, self.fallback.queue
        self.vehicle = Vehicle("car", self.clock, models, Habits(**habits), *queues, placer)
        self.records = []
        self.vehicle.listeners.append(self.records.append)
        self.hosts, self.uplinks, self.downlinks = {}, {}, {}
        self.sent = []

    def add_server(self, name="rsu", stage_s=0.02, rate_bps=10e6, round_trip_s=0.02, cores=1, **more):
        host = more.get("host") or Host(
            self.clock, name, more.get("spec", self.spec), stage_s, cores, more.get("position", (None, None))
        )
        self.hosts[name] = host
        self.uplinks[name] = Wire(self.clock, rate_bps, round_trip_s / 2)
        self.downlinks[name] = Wire(self.clock, more.get("downlink_bps", 50e6), round_trip_s / 2)
        Connection(self.clock, self.vehicle.add_link(name), host, self.uplinks[name], self.downlinks[name])
        return host

    def run(self, for_s):
        self.clock.run_until(self.clock.now_s() + for_s)
        return self

    def send(self, deadline_s=None, size_bytes=16_000, mark=None, **more):
        sent = Sent(10.0 * len(self.sent) if mark is None else mark, self.clock.now_s(), deadline_s)
        self.sent.append(sent)

        def end(result):
            sent.ends.append(result)
            sent.ended_s = self.clock.now_s()

        inputs = {"x": np.full(size_bytes // 8, sent.mark)}
        try:
            sent.race = self.vehicle.submit(Request(self.spec.name, inputs, sent.sent_s, deadline_s, **more), end)
        except Unanswered as refusal:
            end(refusal)
        return sent

    def film(self, seconds, rate_hz=10, deadline_s=0.3, **more):
        """Send frames at a steady rate, and return them."""
        frames = []
        for _ in range(round(seconds * rate_hz)):
            frames.append(self.send(deadline_s, **more))
            self.run(1 / rate_hz)
        return frames
