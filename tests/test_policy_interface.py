"""What engines and commands may ask of any policy, whatever its class."""

import numpy as np
import pytest

from offramp.episodes import World
from offramp.policies import load_offline_policy, load_policy, mixed
from offramp.scenario import load_scenario
from offramp.simulator.batch import Batch

COUNTING = """
calls = []

def choose(decision):
    calls.append(decision.subtask.id)
    return decision.places[len(calls) % 2]
"""


def last_place(decision):
    return decision.places[-1]


def paused_batch(policy):
    batch = Batch(World(load_scenario({"slots": 1}), 0), [0])
    policy = policy.for_fleet(batch.world.resolved.request_ids)
    batch.start(policy)
    return policy, batch


@pytest.mark.parametrize("sources", [["dcom"], ["coop"], [last_place], ["coop", last_place]])
def test_the_quick_way_for_one_row_chooses_as_a_batch_does(sources):
    own, *others = map(load_policy, sources)
    policy, batch = paused_batch(mixed(own, 0.5, others[0]) if others else own)
    choose_first = policy.first_row_chooser(batch)
    for _ in range(40):
        expected = policy.choose(batch, np.arange(1))
        with policy.running():
            assert choose_first() == expected.item(0)
        batch.commit(expected)


def test_a_fresh_copy_has_none_of_the_notes(tmp_path):
    (tmp_path / "counting.py").write_text(COUNTING)
    policy, batch = paused_batch(load_policy(tmp_path / "counting.py"))
    first = policy.choose(batch, np.arange(1))
    assert policy.fresh_copy().choose(batch, np.arange(1)) == first
    assert policy.choose(batch, np.arange(1)) != first


def test_a_mix_shows_its_layers_and_the_network_of_its_own_share():
    coop = load_policy("coop")
    greedy = load_policy("greedy")
    mix = mixed(coop, 0.25, greedy)
    assert mix.layers == [("greedy", 1.0), ("coop", 0.25)]
    assert mix.policies == {"greedy": greedy, "coop": coop}
    assert mix.network is coop
    assert mixed(greedy, 0.25, coop).network is None


def test_only_a_search_takes_more_starts_and_it_takes_each_once():
    greedy = load_policy("greedy")
    search = load_offline_policy("hindsight", replays=7).with_starts([greedy, load_policy("heft")])
    assert [start.name for start in search.starts] == ["coop", "greedy", "tuned", "nearest", "mec", "local", "heft"]
    assert search.replays == 7
    assert greedy.with_starts([search]) is greedy
