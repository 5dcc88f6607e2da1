import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.model.demand import Demand, Told, demand_of_others, hear_demand
from offramp.model.observation import Scales
from offramp.model.tables import new_table, new_tables
from offramp.policies.policy import PlainPolicy
from offramp.scenario import load_scenario
from offramp.scenario.families import FAMILIES
from offramp.simulator import play
from offramp.simulator.batch import Batch
from offramp_trainer.checkpoint import load_checkpoint
from offramp_trainer.coop.credit import excess_costs
from offramp_trainer.coop.plays import Choice, Figures, new_record, play_and_record
from offramp_trainer.coop.scorer import SCORERS
from offramp_trainer.coop.worlds import widened_worlds
from offramp_trainer.export import export
from offramp_trainer.networks import TorchPolicy
from offramp_trainer.settings import CoopSettings
from offramp_trainer.training import Training
from support import ROOT
from virtual_clock import VirtualTestbed

POWER_SPEED_AND_FRACTION = ["tx_power_w", "cpu_hz", "fraction"]


def both(scenario, episodes):
    return (offramp.simulate(scenario, name, episodes, engine="model") for name in ("coop", "greedy"))


@pytest.mark.parametrize(("execution", "most"), [("serial", 0.89), ("parallel", 0.87)])
def test_the_shipped_file_beats_greedy_and_misses_no_more_deadlines(execution, most):
    coop, greedy = both({"execution": execution}, 200)
    assert coop["mean_cost"] <= most * greedy["mean_cost"]
    assert coop["deadline_miss_rate"] <= greedy["deadline_miss_rate"]


@pytest.mark.parametrize(
    "scenario",
    [
        *({"request_vehicles": {"count": count}} for count in (10, 100)),
        *({"delay_weight": weight} for weight in (0.1, 0.9)),
        *({"rsus": {"bandwidth_hz": hz}} for hz in (10e6, 40e6)),
        {"tasks": {"release_jitter_s": 2}},
        {"tasks": {"cycles_per_byte": [10, 50]}},
        ROOT / "examples/highway.yaml",
        ROOT / "examples/pipeline.yaml",
        "suite:lte",
        "suite:5g",
    ],
    ids=lambda scenario: str(scenario)[-24:],
)
def test_it_keeps_a_lead_elsewhere(scenario):
    coop, greedy = both(scenario, 24)
    assert coop["mean_cost"] < greedy["mean_cost"]


@pytest.mark.parametrize("stake", [{}, {"miss_penalty": 0.5, "tasks": {"deadline_s": 0.5}}])
def test_it_sees_nothing_that_a_live_vehicle_does_not(stake):
    """Without SVs nothing is stale, so the services must make the very same choices."""
    scenario = {"slots": 2, "execution": "parallel", "service_vehicles": {"count": 0}} | stake
    live = VirtualTestbed(scenario, "coop").play().result()
    assert live["mean_cost"] == pytest.approx(offramp.simulate(scenario, "coop")["mean_cost"], abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_never_much_worse_than_greedy_in_a_family(family):
    random = np.random.default_rng(5)
    ratios = []
    while len(ratios) < 25:
        keys = FAMILIES[family](random)
        size = World(load_scenario(keys), 0).most_subtasks
        if size < 5000:
            coop, greedy = both(keys, min(20_000 // size, 200))
            ratios += [coop["mean_cost"] / greedy["mean_cost"]] * (not greedy["overloaded"])
    assert max(ratios) < 1.05
    assert np.mean(ratios) < 0.99


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9), st.floats(0, 1.5)), min_size=1))
def test_an_rsu_counts_what_each_other_rv_last_told_it_lately(requests):
    demand = Demand()
    told = [Told() for _ in range(4)]
    last = {}
    now_s = 0.0
    for rv, subtasks, gap_s in requests:
        now_s += round(gap_s * 8) / 8
        hear_demand(demand, 0, told[rv], subtasks, now_s)
        last[rv] = subtasks, now_s
        counts = [count for other, (count, at_s) in last.items() if other != rv and int(at_s) >= int(now_s) - 1]
        assert demand_of_others(demand, 0, told[rv], now_s) == (sum(counts), np.count_nonzero(counts))


def test_a_function_sees_the_same_count_in_both_engines():
    def counts(engine):
        seen = []
        scenario = {"slots": 2, "service_vehicles": {"count": 0}}
        offramp.simulate(
            scenario, lambda one: seen.append((one.other_rvs, one.others_subtasks)) or "mec", engine=engine
        )
        return seen

    assert counts("model") == counts("protocol")
    assert max(counts("model")) > (3, 10)


def test_a_choice_is_credited_with_the_tasks_near_it_in_place_and_time():
    choices = new_table(Choice, 2)
    choices["task"] = [0, 1]
    choices["at_s"] = [0.5, 1.5]
    tasks = np.array([[[1, 10, 100, 1000]], [[0, 1, 1, 9]], [[1, 1, 1, 1]]], float)
    zones = np.array([[0, 0, 1, 0]])
    assert excess_costs(choices, *tasks, zones, False).tolist() == [11, 10]
    assert excess_costs(choices, *tasks, zones, True).tolist() == [111, 110]


@pytest.mark.parametrize(("layout", "actions"), [("wide", []), ("action", []), ("action", POWER_SPEED_AND_FRACTION)])
def test_the_compiled_network_chooses_as_the_one_that_is_exported(layout, actions):
    torch.manual_seed(0)
    without_ties = load_scenario(ROOT / "examples/pipeline.yaml", {"rsus.cpu_hz": [3e9, 5e9], "actions": actions})
    scorer = SCORERS[layout]()
    world = World(without_ties, 0)
    torch.nn.init.normal_(scorer.output, std=10)
    torch.nn.init.normal_(scorer.direct)
    if actions:
        torch.nn.init.normal_(scorer.shift)
    weights = scorer.weights()  # Magnified, so that nothing is left to chance.
    weights = weights._replace(output=1e6 * weights.output, direct=1e6 * weights.direct)
    batch = Batch(world, [0])
    policy = TorchPolicy(scorer, scorer.layout, Scales())
    batch.assign(policy)
    figures = new_tables(Figures, 2, len(batch.episodes.tasks[0]))
    record = new_record(1, scorer.layout)
    play_and_record(batch.episodes, batch.states, weights, record, np.uint64(0), 0.0, 0.0, figures)
    outcome = next(play(world, policy, [0]))
    first = slice(50 if actions else len(outcome.cost))  # Shares differ in their last digits, and that adds up.
    assert figures["cost"][1, first] == pytest.approx(outcome.cost[first], rel=1e-3 if actions else 1e-6)


def test_with_actions_it_beats_both_greedy_and_tuned():
    scenario = {"actions": POWER_SPEED_AND_FRACTION}
    coop, greedy = both(scenario, 24)
    assert coop["mean_cost"] < 0.9 * min(greedy["mean_cost"], offramp.simulate(scenario, "tuned", 24)["mean_cost"])


def test_attributes_change_none_of_its_choices():
    with_attributes = {"slots": 2, "tasks": {"attributes": {"value": 5}}, "rsus": {"attributes": {"price": -2}}}
    assert len({offramp.simulate(one, "coop", 2)["mean_cost"] for one in (with_attributes, {"slots": 2})}) == 1


@pytest.mark.slow
def test_training_starts_as_priced_improves_resumes_exactly_and_exports(tmp_path):
    scenario = {"slots": 2, "execution": "parallel"}
    settings = CoopSettings(updates=112, scenarios=3, varied_share=0.25, validate_every=100, validation_episodes=16)
    whole = Training("coop", load_scenario(scenario), 0, settings)
    file = tmp_path / "coop.onnx"
    untrained = whole._play(World(load_scenario(scenario), 0), whole._learner.policy)["mean_cost"]
    assert untrained == pytest.approx(offramp.simulate(scenario, "priced", 16)["mean_cost"], rel=0.01)
    while not whole.finished:
        if whole.step() and not whole.finished:
            whole.save(tmp_path)
    resumed = Training.resume(tmp_path)
    while not resumed.finished:
        resumed.step()
    assert resumed.summary() == whole.summary()

    resumed.save(tmp_path)
    export(load_checkpoint(tmp_path), file)
    assert offramp.simulate(scenario, file, 16)["mean_cost"] < 0.985 * untrained


def test_slow_uplinks_are_trained_on_where_the_scenario_leaves_them_open():
    def upload_costs(keys):
        worlds = widened_worlds([load_scenario({"slots": 1} | keys)], 0)
        slow = [world for world in worlds if world.resolved.scenario.rsus.uplink.rate_bps]
        return [next(play(world, PlainPolicy("mec"), [0])).cost.mean() for world in slow if not world.has_network]

    assert not upload_costs({"actions": ["tx_power_w"]})
    assert not upload_costs({"rsus": {"uplink": {"channels": 4}}})
    shared, unlimited = np.reshape(upload_costs({}), (-1, 2)).T
    assert (np.diff(shared) < 0).all() and (unlimited < shared).all()


def short_training(**keys):
    settings = CoopSettings(updates=3, scenarios=2, varied_share=0, validation_episodes=1, **keys)
    return Training("coop", load_scenario({"slots": 1}), 0, settings)


def test_a_gpus_training_goes_on_where_there_is_none_once_it_is_told_to(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(offramp.InputError, match="finds no such GPU"):
        short_training(device="cuda")
    training = short_training()
    on_cpu = copy.deepcopy(training.origin)
    training.step()
    training.origin["settings"]["device"] = "cuda"
    training.save(tmp_path)
    with pytest.raises(offramp.InputError, match="set it to `cpu`"):
        Training.resume(tmp_path)
    resumed = Training.resume(tmp_path, on_cpu)
    for one in (training, resumed):
        while not one.finished:
            one.step()
    assert resumed.summary() == training.summary()
