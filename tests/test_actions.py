"""What an action's other fields do, in both simulated engines."""

import pytest

from offramp.episodes import World
from offramp.model.action import ACTION_KEYS, Action
from offramp.model.deciding import PolicySpec
from offramp.model.tables import table_of
from offramp.policies import Policy
from offramp.scenario import load_scenario
from offramp_testbed.play import engines
from support import listed, subtask, task

ONE = listed(svs=[60], tasks=[task("t", "rv-0", subtask("a", 1e5, 1e8), deadline_s=9)], actions=list(ACTION_KEYS))


class Fixed(Policy):
    """Always the kind of place, and the other fields, that it was given."""

    def __init__(self, kind, **fields):
        self._kind = kind
        self._fields = fields

    def spec(self, vehicle):
        return PolicySpec()

    def choose(self, decisions, rows):
        places = [[place.kind for place in decisions.describe(row).places].index(self._kind) for row in rows]
        return table_of(Action, [Action(place, **self._fields) for place in places])


def played(policy, engine="model", scenario=ONE):
    return next(engines.play(World(load_scenario(scenario), 0), policy, [0], engine)).progress[0]


@pytest.mark.parametrize("engine", ["model", "protocol"])
@pytest.mark.parametrize("kind", ["local", "mec", "sv"])
def test_a_subtask_runs_at_its_actions_speed(kind, engine):
    row = played(Fixed(kind, cpu_hz=5e8), engine)
    assert row.compute_end_s - row.compute_start_s == pytest.approx(0.2)
    if kind == "local":
        assert row.energy_j == pytest.approx(load_scenario(ONE).scenario.capacitance * 5e8**2 * 1e8)


@pytest.mark.parametrize("engine", ["model", "protocol"])
@pytest.mark.parametrize("kind", ["mec", "sv"])
def test_an_upload_at_an_actions_power_is_that_of_an_rv_that_has_no_more(kind, engine):
    weak = ONE | {"request_vehicles": [ONE["request_vehicles"][0] | {"tx_power_w": 0.01}]}
    expected = played(Fixed(kind), scenario=weak)
    row = played(Fixed(kind, tx_power_w=0.01), engine)
    assert row.upload_s == pytest.approx(expected.upload_s)
    assert row.upload_s > played(Fixed(kind)).upload_s
    assert row.energy_j == pytest.approx(expected.energy_j)


@pytest.mark.parametrize("engine", ["model", "protocol"])
def test_an_upload_takes_only_its_actions_share_of_the_link(engine):
    assert played(Fixed("mec", link_share=0.25), engine).upload_s == pytest.approx(4 * played(Fixed("mec")).upload_s)
