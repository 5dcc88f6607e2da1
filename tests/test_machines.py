"""The queue and the resource that every engine drives."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offramp.model import computing
from offramp.model.action import Action
from offramp.model.episode import NOBODY, UNLIMITED
from offramp.model.jit import kernel
from offramp.model.loads import work_left_s
from offramp.model.queues import pop, push, remove
from offramp.model.resource import DISCIPLINES, SHARED, Job, Resource, end_job, join, withdraw
from offramp.model.tables import table_of
from offramp.model.view import LOCAL_PLACE
from offramp.wire.v1.offloading_pb2 import Uploaded
from offramp_vehicle.kernels import look_at_tasks, start
from offramp_vehicle.states import DECIDING, IGNORED, OFFLOADING
from offramp_vehicle.warm_up import warm_up
from support import listed, subtask, task
from virtual_clock import VirtualTestbed


def last_come_first_served(resource, priority, due_s):
    return -float(resource.joined)


@given(st.lists(st.tuples(st.integers(0, 5), st.none() | st.integers(0, 99))))
def test_a_queue_gives_its_items_by_key_and_then_by_tie_whatever_was_taken_out(steps):
    items = [Job() for _ in steps]
    queue = NOBODY
    held = []
    for row, (key, leaver) in enumerate(steps):
        queue = push(items, queue, row, key, row)
        held = sorted([*held, (key, row)])
        if leaver is not None:
            queue = remove(items, queue, held.pop(leaver % len(held))[1])
    for _, row in held:
        assert queue == row
        queue = pop(items, queue)
    assert queue == NOBODY


class Stepped:
    """A resource that is worked out step by step, from each job's seconds left."""

    def __init__(self, units, is_shared):
        self.units = units
        self.is_shared = is_shared
        self.now_s = 0.0
        self.left_s = {}
        self.keys = {}
        self.running = []

    def serve_until(self, time_s):
        pace = min(1, self.units / len(self.running)) if self.running else 0
        for row in self.running:
            self.left_s[row] -= pace * (time_s - self.now_s)
        self.now_s = time_s

    def join(self, row, seconds, key):
        self.left_s[row] = seconds
        self.keys[row] = key
        self._fill()

    def leave(self, row):
        """Return what it had left."""
        self.running = [one for one in self.running if one != row]
        left_s = self.left_s.pop(row)
        self._fill()
        return left_s

    def _fill(self):
        for row in sorted(self.left_s.keys() - self.running, key=lambda row: (self.keys[row], row)):
            if self.is_shared or len(self.running) < self.units:
                self.running.append(row)


@given(
    st.sampled_from([1, 2, 3, UNLIMITED]),
    st.sampled_from(range(len(DISCIPLINES))),
    st.lists(st.tuples(st.floats(0, 2), st.floats(0, 3), st.integers(0, 2), st.none() | st.integers(0, 99))),
)
def test_each_job_ends_when_it_has_had_its_seconds_whatever_joins_or_is_withdrawn(units, discipline, steps):
    resource = Resource(units=units, discipline=discipline)
    stepped = Stepped(units, discipline == SHARED)
    jobs = []

    def play_until(time_s):
        while resource.end_s <= time_s:
            stepped.serve_until(resource.end_s)
            row = end_job(resource, jobs)
            assert row in stepped.running
            assert stepped.leave(row) == pytest.approx(0, abs=1e-9)
        stepped.serve_until(time_s)
        assert all(left_s > -1e-9 for left_s in stepped.left_s.values())

    for row, (gap_s, seconds, key, leaver) in enumerate(steps):
        play_until(stepped.now_s + gap_s)
        jobs.append(Job(seconds=seconds, precedence=row))
        join(resource, jobs, row, stepped.now_s, key)
        stepped.join(row, seconds, key)
        if leaver is not None:
            leaving = list(stepped.left_s)[leaver % len(stepped.left_s)]
            withdraw(resource, jobs, leaving, stepped.now_s)
            stepped.leave(leaving)
        assert resource.jobs == len(stepped.left_s)
        assert resource.work_s == pytest.approx(sum(jobs[one].seconds for one in stepped.left_s), abs=1e-9)
        assert work_left_s(resource, stepped.now_s) == pytest.approx(sum(stepped.left_s.values()), abs=1e-9)
    play_until(1e6)
    assert not stepped.left_s
    assert resource.end_s == math.inf


def test_compiled_code_takes_a_job_back():
    resource = table_of(Resource, [Resource()])[0]
    jobs = table_of(Job, [Job(seconds=2.0)] * 3)
    for row in range(3):
        join(resource, jobs, row, 0.0, 0.0)
    kernel(lambda resource, jobs: withdraw(resource, jobs, 0, 1.0))(resource, jobs)
    assert [end_job(resource, jobs) for _ in range(2)] == [1, 2]
    assert jobs["end_s"][1:].tolist() == [3, 5]


def test_an_rv_whose_subtask_is_overtaken_is_told_so_and_keeps_waiting(monkeypatch):
    """Each takes a second, which is longer than an RV's patience."""
    warm_up()  # The servers are plain Python, and the RV's compiled code must not meet the patch.
    monkeypatch.setattr(computing, "queue_key", last_come_first_served)
    tasks = [task(f"t{at}", f"rv-{at}", subtask(cycles=6e9), release_s=at / 10) for at in range(4)]
    testbed = VirtualTestbed(listed(rvs=[50] * 4, tasks=tasks), "mec").play()
    result = testbed.result()
    starts_s = [row["subtasks"]["a"]["compute_start_s"] for row in result["tasks"].values()]
    assert [start_s - starts_s[0] for start_s in starts_s] == pytest.approx([0, 3, 2, 1])
    assert result["fallbacks"] == 0
    assert [one.receiver for one in testbed.messages(Uploaded)].count("rv-1") == 2


def test_each_state_says_what_it_ignores_and_takes_none_of_that():
    for state, events in (DECIDING | OFFLOADING).items():
        assert IGNORED[state].isdisjoint(events)


def test_a_local_subtask_never_starts_before_a_decision_that_took_time():
    scenario = listed(execution="parallel", tasks=[task("t", "rv-0", subtask("a", cycles=1.25e9), subtask("b"))])
    decider = VirtualTestbed(scenario, "local").deciders[0]
    model = decider.world.tables, decider.work, decider.rv_states[0]
    look_at_tasks(*model, 0.0)
    for row, now_s in enumerate((0.0, 1.002)):
        start(*model, decider.opener.local_view(row, 0, now_s), Action(LOCAL_PLACE), now_s)
    assert decider.work.progress["compute_start_s"].tolist() == [0, 1.002]
