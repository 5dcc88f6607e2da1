"""The queue, the computer and the channel that every engine drives."""

import importlib
import math
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offramp.model import resource as computers
from offramp.model.channel import Channel, abort_transfer, end_transfer, start_transfer, transfer_end_s
from offramp.model.episode import NOBODY
from offramp.model.jit import kernel
from offramp.model.jobs import Job, with_job, without_job
from offramp.model.kinds import LOCAL
from offramp.model.resource import Computer, end_computing, join_computer
from offramp.model.tables import new_table, table_of
from offramp.wire.v1.offloading_pb2 import Uploaded
from offramp_vehicle.kernels import look_at_tasks, start
from offramp_vehicle.states import DECIDING, OFFLOADING
from offramp_vehicle.warm_up import warm_up
from support import ROOT, listed, subtask, task
from virtual_clock import VirtualTestbed

arrivals = st.lists(st.tuples(st.floats(0, 2), st.floats(0, 3)), max_size=30)


def last_come_first_served(computer, job):
    return -float(computer.joined)


@given(st.lists(st.tuples(st.integers(0, 5), st.none() | st.integers(0, 99))))
def test_a_queue_gives_its_jobs_by_turn_and_then_by_tie_whatever_was_taken_out(steps):
    jobs, queue, held = [Job() for _ in steps], NOBODY, []
    for job, (turn, leaver) in enumerate(steps):
        queue, held = with_job(jobs, queue, job, turn, job), sorted([*held, (turn, job)])
        if leaver is not None:
            queue = without_job(jobs, queue, held.pop(leaver % len(held))[1])
    for _, job in held:
        assert queue == job
        queue = without_job(jobs, queue, job)
    assert queue == NOBODY


@pytest.mark.parametrize("turn", [computers._turn, last_come_first_served])
@given(arrivals)
def test_a_computer_does_one_thing_at_a_time_and_never_idles_with_work(turn, gaps_and_cycles):
    computer, jobs, now_s, joined_s, spans = Computer(1.0), [], 0.0, [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(computers, "_turn", turn)
        for gap_s, cycles in [*gaps_and_cycles, (1000.0, 0.0)]:
            now_s += gap_s
            while (end_s := computer.end_s) <= now_s:
                spans.append((end_computing(computer, jobs), end_s))
            assert computer.running != NOBODY or computer.empty_s == pytest.approx(computer.at_s)
            jobs.append(Job(cycles=cycles))
            joined_s.append(now_s)
            join_computer(computer, jobs, len(jobs) - 1, now_s)
    order, free_s = [job for job, _ in spans], 0.0
    assert sorted(order) == list(range(len(gaps_and_cycles)))
    assert turn is last_come_first_served or order == sorted(order)
    for at, (job, end_s) in enumerate(spans):
        assert jobs[job].compute_start_s == max(free_s, min(joined_s[one] for one in order[at:])) >= joined_s[job]
        assert (free_s := end_s) == jobs[job].compute_start_s + jobs[job].cycles


@given(arrivals)
def test_each_transfer_gets_an_equal_share_of_the_air(gaps_and_sizes):
    channel, jobs, left_s, now_s = Channel(), [], {}, 0.0

    def share_until(time_s):
        for job in left_s:
            left_s[job] -= (time_s - now_s) / len(left_s)
        return time_s

    for gap_s, alone_s in [*gaps_and_sizes, (1000.0, 0.0)]:
        start_s = now_s + gap_s
        while (end_s := transfer_end_s(channel, jobs)) <= start_s:
            now_s = share_until(end_s)
            assert left_s.pop(end_transfer(channel, jobs)) == pytest.approx(0, abs=1e-9)
        now_s, left_s[len(jobs)] = share_until(start_s), alone_s
        jobs.append(Job(number=len(jobs)))
        start_transfer(channel, jobs, len(jobs) - 1, now_s, alone_s)
    assert channel.transfers == len(left_s) == 1
    abort_transfer(channel, jobs, len(jobs) - 1, now_s)
    assert transfer_end_s(channel, jobs) == math.inf


def test_an_rv_whose_subtask_is_overtaken_is_told_so_and_keeps_waiting(monkeypatch):
    """Each takes a second, which is longer than an RV's patience."""
    warm_up()  # The servers are plain Python, and the RV's compiled code must not meet the patch.
    monkeypatch.setattr(computers, "_turn", last_come_first_served)
    tasks = [task(f"t{at}", f"rv-{at}", subtask(cycles=6e9), release_s=at / 10) for at in range(4)]
    testbed = VirtualTestbed(listed(rvs=[50] * 4, tasks=tasks), "mec").play()
    result = testbed.result()
    starts_s = [row["subtasks"]["a"]["compute_start_s"] for row in result["tasks"].values()]
    assert [start_s - starts_s[0] for start_s in starts_s] == pytest.approx([0, 3, 2, 1])
    assert (result["fallbacks"], [one.receiver for one in testbed.messages(Uploaded)].count("rv-1")) == (0, 2)


def test_the_manual_prints_the_rvs_transitions():
    page = (ROOT / "docs/architecture.md").read_text()
    rows = [
        f"| `{state.name}` | {event.value} | `{following.name}` |"
        for table in (DECIDING, OFFLOADING)
        for state, events in table.items()
        for event, following in events.items()
    ]
    assert [line for line in page.splitlines() if line.startswith("| `") and line.split("`")[1].isupper()] == rows


def test_the_manuals_new_discipline_compiles_and_reorders_a_queue(tmp_path, monkeypatch):
    source = Path(computers.__file__).read_text()
    for lines in re.findall(r"```diff\n(.*?)```", (ROOT / "docs/changing-the-model.md").read_text(), re.DOTALL):
        old, new = ("".join(line[1:] for line in lines.splitlines(True) if line[0] == sign) for sign in "-+")
        source = source.replace(old, new)
    (tmp_path / "changed").mkdir()
    (tmp_path / "changed/__init__.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    changed = importlib.import_module("changed")
    computer, jobs = (
        table_of(Computer, [Computer(1.0, discipline=changed.DISCIPLINES.index("lcfs"))])[0],
        new_table(Job, 4),
    )
    join = kernel(changed.join_computer)
    for job in range(4):
        join(computer, jobs, job, 0.0)
    assert [end_computing(computer, jobs) for _ in range(4)] == [0, 3, 2, 1]


def test_a_local_subtask_never_starts_before_a_decision_that_took_time():
    scenario = listed(execution="parallel", tasks=[task("t", "rv-0", subtask("a", cycles=1.25e9), subtask("b"))])
    decider = VirtualTestbed(scenario, "local").deciders[0]
    model = decider.world.tables, decider.work, decider.rv_states[0]
    look_at_tasks(*model, 0.0)
    for row, now_s in enumerate((0.0, 1.002)):
        start(*model, row, LOCAL, NOBODY, 0, now_s)
    assert decider.work.progress["compute_start_s"].tolist() == [0, 1.002]
