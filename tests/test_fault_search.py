"""The search by seed finds nothing in the services as they are, and finds each of the bugs that are planted."""

import pytest

from fault_search import failures
from offramp.runtime.server.orders import OrderBook
from offramp_rsu.outputs import Outputs
from offramp_vehicle.offloads import Offloads
from offramp_vehicle.radio import Radio
from offramp_vehicle.service_vehicle import Leasing

SEEDS = range(300)
OVERTAKEN_BY_ITS_CANCEL = 21371


@pytest.mark.slow
def test_no_seed_breaks_an_invariant():
    assert not list(failures([*SEEDS, OVERTAKEN_BY_ITS_CANCEL]))


@pytest.mark.parametrize(
    ("owner", "name", "bug", "symptom"),
    [
        (
            OrderBook,
            "is_fresh",
            lambda book, request: book._server.now_s < request.expires_s,
            "computes one subtask twice",
        ),
        (Leasing, "reason_to_refuse", lambda *_: None, "is leased twice"),
        (Outputs, "ask_owners", lambda _: None, "for ever"),
        (Offloads, "next_deadline", lambda _: (float("inf"), -1), "an RV waits for ever"),
        (OrderBook, "drop", lambda *_: None, "works on for a task that has failed"),
        (Radio, "leave", lambda *_: None, "KeyError"),
    ],
    ids=[
        "repeats are taken",
        "a lease is not checked",
        "a lost Free is not missed",
        "an answer is never overdue",
        "a Cancel is not obeyed",
        "a failed upload waits on",
    ],
)
def test_a_planted_bug_is_found_with_its_seed(monkeypatch, owner, name, bug, symptom):
    monkeypatch.setattr(owner, name, bug)
    assert "replays it" in next(failure for failure in failures(SEEDS) if symptom in failure)
