"""In a live run with a pipeline, policies see the real executors' queues. It is all on the virtual clock."""

import json
import math
from types import SimpleNamespace

import pytest

from models import small_pipeline
from offramp.runtime.pipeline_executor import PipelineExecutor
from offramp.wire.v1.base_station_pb2 import RsuReport, TaskRecord
from support import listed
from virtual_clock import VirtualTestbed
from working import Working

SLOW_S = 0.3
QUICK_S = 0.001


class Queueing(Working):
    """Each process has the real executor, with one core. A stage takes SLOW_S on the `slow` kinds of member."""

    def __init__(self, folder, scenario, policy, slow):
        self._slow, self._timers, self.executors = slow, [], []
        super().__init__(folder, scenario, policy)

    def new_executor(self, kind):
        def start(run, on_end):
            end_s = self.now_s + (SLOW_S if kind in self._slow else QUICK_S)
            return self.call_at(end_s, lambda: on_end(self.loaded.run(run.key.stage, run.tensors))).cancel

        clock = SimpleNamespace(now_s=lambda: self.now_s, call_at=self.call_at)
        self.executors.append(PipelineExecutor(self.pipelines, clock, SimpleNamespace(start=start), 1, self._arm))
        return self.executors[-1]

    def call_at(self, at_s, callback):
        timer = SimpleNamespace(at_s=at_s, callback=callback, cancel=lambda: setattr(timer, "at_s", math.inf))
        self._timers.append(timer)
        self._arm("stages")
        return timer

    @property
    def due_s(self):
        return min((timer.at_s for timer in self._timers), default=math.inf)

    def wake(self, _):
        timer = min(self._timers, key=lambda timer: timer.at_s)
        timer.cancel()
        timer.callback()
        return []

    def delays_s(self):
        return [task["delay_s"] for task in self.result()["tasks"].values()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One stage, which the timers take for 5 ms on an RSU."""
    manifest = small_pipeline(tmp_path_factory.mktemp("work") / "small", stages=1) / "pipeline.json"
    keys = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(keys | {"stages": [stage | {"cycles": 3e7} for stage in keys["stages"]]}))
    return manifest.parent


def camera(folder, **keys):
    """Ten frames a second for three seconds, and a service vehicle near by."""
    tasks = {"pipeline": str(folder), "arrivals": "periodic", "rate_hz": 10, "deadline_s": 0.5}
    scenario = listed([100, 300], [90], [{"x_m": 95, "energy_budget_j": 99}], slots=3, slot_s=1, **keys)
    return scenario | {"tasks": tasks, "execution": "concurrent"}


def watching(name, seen):
    """Return a policy that always takes that place, and notes the wait that it is told of there."""

    def choose(decision):
        place = next(one for one in decision.places if one.name == name)
        seen.append(place.backlog_s)
        return name

    return choose


@pytest.mark.parametrize(("place", "kind"), [("local", "rv"), ("mec", "rsu"), ("sv-0", "sv"), ("cloud", "cloud")])
def test_a_policy_sees_the_real_wait_and_late_tasks_still_finish(folder, place, kind):
    seen = []
    testbed = Queueing(folder, camera(folder, cloud={}), watching(place, seen), slow={kind}).play()
    assert testbed.outputs() == {"OUTPUT_RIGHT": 30}
    assert max(testbed.delays_s()) > 5
    assert max(seen) == pytest.approx(max(testbed.delays_s()), rel=0.25)
    assert not any(executor.load().jobs or executor._limits_s for executor in testbed.executors)


def test_the_bs_is_told_of_the_real_backlog(folder):
    testbed = Queueing(folder, camera(folder), "mec", slow={"rsu"}).play()
    told_s = max(report.backlog_s for report in testbed.messages(RsuReport))
    assert told_s == pytest.approx(max(testbed.delays_s()), rel=0.25)


@pytest.mark.parametrize(("slow", "blind"), [("rv", "local"), ("rsu", "mec")])
def test_a_policy_can_avoid_a_computer_that_is_really_behind(folder, slow, blind):
    def quickest(decision):
        is_near = next(one for one in decision.places if one.name == blind).backlog_s < SLOW_S
        return blind if is_near else min(decision.places, key=lambda one: one.expected_delay_s).name

    assert max(Queueing(folder, camera(folder), quickest, slow={slow}).play().delays_s()) < 1.5


def test_executors_that_keep_up_change_nothing(folder):
    scenario = camera(folder)
    testbed = Queueing(folder, scenario, "greedy", slow=()).play()
    twin = VirtualTestbed(scenario, "greedy").play().result()["tasks"]
    assert testbed.delays_s() == pytest.approx([task["delay_s"] for task in twin.values()])
    assert len(testbed.messages(TaskRecord)) == 30
