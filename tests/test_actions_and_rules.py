"""What an action's other fields and a rule at a named point do, in both simulated engines."""

import ctypes
import math

import numpy as np
import pytest

from offramp import simulator
from offramp.episodes import World
from offramp.model import user_rules
from offramp.model.action import Action
from offramp.model.deciding import PolicySpec
from offramp.model.observation import PLACES, Scales
from offramp.model.reward import task_cost_reward
from offramp.model.tables import table_of
from offramp.policies import Policy, load_policy
from offramp.policies.policy import NetworkPolicy
from offramp.scenario import load_scenario
from offramp.simulator.batch import Batch
from offramp.simulator.environment import Environment
from offramp_testbed.play import engines
from support import listed, subtask, task

ONE = listed(svs=[60], tasks=[task("t", "rv-0", subtask("a", 1e5, 1e8), deadline_s=9)])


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


def with_rule(scenario, point, facts, function):
    """Return a world whose compiled code calls that function, with the facts and the built-in answer."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * (len(facts._fields) + 1))
    world = World(load_scenario(scenario), 0)
    world.kept_alive = prototype(lambda *values: function(facts(*values[:-1]), values[-1]))
    world.constants[point] = ctypes.cast(world.kept_alive, ctypes.c_void_p).value
    return world


def outcome_of(world, policy):
    return next(simulator.play(world, load_policy(policy), [0]))


def test_a_rule_for_a_links_rate_sets_both_the_estimate_and_the_upload():
    world = with_rule(ONE, "link_rate_rule", user_rules.RadioLink, lambda link, _: 2e6 if link.is_v2v else 1e6)
    seen = []

    def choose(decision):
        seen.extend(place.inputs_s for place in decision.places)
        return "mec"

    assert outcome_of(world, choose).progress["upload_s"] == pytest.approx([0.8])
    assert seen == pytest.approx([0, 0.8, 0.4])


def test_rules_for_computing_set_its_time_and_energy():
    slower = with_rule(ONE, "run_rule", user_rules.Computation, lambda job, default: default + job.is_local)
    dearer = with_rule(ONE, "compute_energy_rule", user_rules.Computation, lambda job, _: job.cycles / 1e7)
    plain = outcome_of(World(load_scenario(ONE), 0), "local")
    assert outcome_of(slower, "local").delay_s == pytest.approx(plain.delay_s + 1)
    assert outcome_of(dearer, "local").energy_j == pytest.approx([10])


def test_a_rule_for_the_queues_key_orders_it():
    cycles = [6e9, 3e9, 1e9, 2e9]
    tasks = [task(f"t{at}", f"rv-{at}", subtask(cycles=one), release_s=at / 10) for at, one in enumerate(cycles)]
    scenario = listed(rvs=[50] * 4, tasks=tasks)
    world = with_rule(scenario, "queue_key_rule", user_rules.QueuedComputation, lambda job, _: job.cycles)
    assert outcome_of(world, "mec").progress["compute_start_s"].argsort().tolist() == [0, 2, 3, 1]


def test_rewards_add_up_to_a_cost_that_is_not_linear():
    scenario = {"slots": 2, "request_vehicles": {"count": 3}}
    world = with_rule(scenario, "task_cost_rule", user_rules.EndedTask, lambda task, _: math.sqrt(task.delay_s))
    batch = Batch(world, [0])
    environment = Environment(batch, NetworkPolicy(PLACES, Scales()), PLACES)
    earned = 0.0
    while len(batch.playing):
        earned += task_cost_reward(world.constants, environment.step(np.zeros(1, np.int64))).sum()
    outcome = batch.outcome(0)
    assert outcome.cost == pytest.approx(np.sqrt(outcome.delay_s))
    assert earned == pytest.approx(-outcome.cost.sum())
