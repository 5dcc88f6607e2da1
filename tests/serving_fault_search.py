"""Searches for faults in serving's logic, by seed.

    python tests/serving_fault_search.py 0 10000     # from the first seed up to the second
    python tests/serving_fault_search.py 1234        # that one alone, with its traceback

A seed gives a model, a policy, servers and a few seconds of requests. Meanwhile links fade and are cut, servers freeze,
die and come back, and callers cancel. Afterwards all must come to rest, and offloading must work again.
"""

import functools
import sys
from random import Random

from offramp.serving.records import CANCELLED
from offramp_vehicle.serving.requests import Unanswered
from virtual_serving import POISON, VirtualServing, model, right_answer

TROUBLE_S = 3.0
REST_S = 30.0
POLICIES = ["random", "random", "random", "greedy", "mec", "in-time", "heft", "priced", "coop"]


def draw_model(random):
    """Each stage takes the one before it, and maybe any earlier tensor."""
    stages = random.choice([1, 1, 2, 4])
    sources = [sorted({at - 1, random.randrange(-1, at)}) for at in range(stages)]
    return model(*sources, cut_bytes=random.choice([8, 8000, 40_000]))


def draw_serving(random):
    serving = VirtualServing(
        random.choice(POLICIES),
        stage_s=random.choice([None, 0.01, 0.05, lambda: random.uniform(0.01, 0.1)]),
        spec=draw_model(random),
        cores=random.choice([1, 2]),
        fallback_s=random.choice([None, None, 0.01]),
        rescues=random.random() < 0.7,
        latest_only=random.random() < 0.1,
    )
    for name in "abc"[: random.randint(1, 3)]:
        rate_bps, round_trip_s = random.choice([2e6, 50e6]), random.choice([0.001, 0.05])
        serving.add_server(name, random.choice([0.002, 0.04]), rate_bps, round_trip_s, random.choice([1, 2]))
    return serving.run(random.choice([0, 1]))


def plan_trouble(serving, random):
    def slow(wire, rate_bps, for_s):
        wire.rate_bps = rate_bps
        serving.clock.call_at(serving.clock.now_s() + for_s, lambda: setattr(wire, "rate_bps", 10e6))

    for _ in range(random.choice([0, 2, 8])):
        name = random.choice(list(serving.hosts))
        host, for_s = serving.hosts[name], random.uniform(0, 2)
        at_s = serving.clock.now_s() + random.uniform(0, TROUBLE_S)
        wire = random.choice([serving.uplinks, serving.downlinks])[name]
        trouble = random.choice(["fade", "cut", "freeze", "kill"])
        if trouble == "kill":
            serving.clock.call_at(at_s, host.kill)
            serving.clock.call_at(at_s + for_s, host.restart)
        elif trouble == "freeze":
            serving.clock.call_at(at_s, functools.partial(host.freeze, for_s))
        else:
            serving.clock.call_at(at_s, functools.partial(slow, wire, 0 if trouble == "cut" else 100e3, for_s))


def send_requests(serving, random):
    end_s = serving.clock.now_s() + TROUBLE_S
    gap_s = random.choice([0.03, 0.2])
    while serving.clock.now_s() < end_s:
        sent = serving.send(
            deadline_s=random.choice([None, 0.0, 0.05, 0.3, 0.3, 2.0]),
            size_bytes=random.choice([8, 16_000, 60_000]),
            mark=POISON if random.random() < 0.03 else None,
            stream=random.choice([None, None, "front", "rear"]),
            priority=random.choice([0, 0, 1, 2]),
        )
        if sent.race and random.random() < 0.1:
            cancel = functools.partial(sent.race.give_up, Unanswered(CANCELLED, "gone"))
            serving.clock.call_at(sent.sent_s + random.uniform(0, 0.2), cancel)
        serving.run(random.expovariate(1 / gap_s))


def check_requests(serving):
    for sent in serving.sent:
        assert sent.ends, "a request hangs"
        assert len(sent.ends) == 1, "a request ends twice"
        assert sent.deadline_s is None or sent.took_s <= sent.deadline_s + 1e-9, "a request outlasts its deadline"
        if sent.answer:
            spec = serving.fallback_spec if sent.result == "fallback" else serving.spec
            assert sent.answer.outputs["y"].tolist() == right_answer(spec, sent.mark), "an answer is wrong"
            assert len(sent.answer.places) == len(spec.stages), "a stage has no place"
        assert sent.result != "invalid" or sent.mark == POISON, "a sound request fails as invalid"
        assert sent.result != "deadline" or sent.deadline_s is not None, "a request with no deadline misses it"
        assert sent.result != "unavailable" or not serving.vehicle.specs, "a server's fault costs a request"


def check_rest(serving):
    assert not serving.vehicle.open_requests, "the vehicle counts a request for ever"
    assert not serving.computer.queue.jobs + serving.fallback.queue.jobs, "the vehicle works for ever"
    for link in serving.vehicle.links.values():
        assert link.is_open, "a link stays closed for ever"
        assert not link.calls and not link.incoming()[0], "a call stays for ever"
        assert not any(one.head.WhichOneof("purpose") for one in link.link._transfers.values()), "a transfer stays"
    for host in serving.hosts.values():
        assert not host.server.jobs and not host.computer.queue.jobs, "a server works for ever"
        assert not host.server.held_bytes, "a server keeps tensors for ever"


def try_seed(seed):
    random = Random(seed)
    serving = draw_serving(random)
    plan_trouble(serving, random)
    send_requests(serving, random)
    give_up_s = serving.clock.now_s() + REST_S
    serving.run(4)
    while serving.clock.now_s() < give_up_s and serving.vehicle.open_requests:
        serving.run(1)
    serving.run(1)
    check_requests(serving)
    check_rest(serving)


def failures(seeds):
    for seed in seeds:
        try:
            try_seed(seed)
        except Exception as error:
            yield f"{type(error).__name__}: {error}; `python tests/serving_fault_search.py {seed}` replays it"


if __name__ == "__main__":
    first, *end = map(int, sys.argv[1:])
    if not end:
        try_seed(first)
    found = sum(print(failure, flush=True) or 1 for failure in failures(range(first, *end) if end else ()))
    sys.exit(f"{found} seeds failed" if found else 0)
