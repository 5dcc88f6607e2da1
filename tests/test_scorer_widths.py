"""Compiled code checks no index, so coop's scorer checks the shapes that it is given."""

import numpy as np
import pytest

from offramp.episodes import World
from offramp.model.observation import ACTION, Scales
from offramp.model.tables import new_tables
from offramp.scenario import load_scenario
from offramp.simulator.batch import Batch
from offramp_trainer.coop.plays import Figures, new_record, play_and_record
from offramp_trainer.coop.scorer import ActionScorer, Weights, layer
from offramp_trainer.networks import TorchPolicy


def play(weights=None, record=None, plays=2):
    batch = Batch(World(load_scenario({"slots": 1, "actions": ["fraction"]}), 0), [0])
    batch.assign(TorchPolicy(ActionScorer(), ACTION, Scales()))
    figures = new_tables(Figures, plays, len(batch.episodes.tasks[0]))
    given = weights or ActionScorer().weights(), record or new_record(10, ACTION)
    play_and_record(batch.episodes, batch.states, *given, np.uint64(0), 1.0, 1.0, figures)


@pytest.mark.parametrize("inputs", [3, 36, 37, 39])
def test_a_layer_takes_any_number_of_inputs(inputs):
    random = np.random.default_rng(0)
    values, weights, bias, out = (random.random(shape) for shape in (inputs, (inputs, 5), 5, 5))
    layer(values, weights, bias, 5, out)
    assert out == pytest.approx(values @ weights + bias)


@pytest.mark.parametrize("name", Weights._fields)
def test_weights_of_another_width_are_refused(name):
    weights = ActionScorer().weights()
    with pytest.raises(ValueError, match=r"wide|width"):
        play(weights._replace(**{name: getattr(weights, name)[:-2].copy()}))


def test_arrays_that_are_too_small_are_refused():
    record = new_record(10, ACTION)
    with pytest.raises(ValueError, match="the observations are not as wide"):
        play(record=record._replace(seen_situation=record.seen_situation[:-1].copy()))
    with pytest.raises(ValueError, match="the record is not as wide"):
        play(record=record._replace(options=record.options[:, :-1].copy()))
    with pytest.raises(ValueError, match="the figures need a row for each play"):
        play(plays=0)
