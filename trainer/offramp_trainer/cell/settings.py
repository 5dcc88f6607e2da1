"""What a cell's training can be told. The rounds, steps and replay are the paper's."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field

from offramp.overrides import override
from offramp.settings import Section, Whole, validate
from offramp_trainer.settings import Count, Rate, Share

CELL_ALGORITHMS = ("spbddpg", "reinforce")
MAX_LEARNT_DEVICES = 3000


class CellSettings(Section):
    rounds: Count = 30
    steps: Annotated[Whole, Field(ge=2, le=100_000)] = 1000
    discount: Annotated[float, Field(ge=0, lt=1)] = 0.5
    noise: Rate = 0.4
    final_noise: Rate = 0.15
    replay_size: Annotated[Whole, Field(ge=2, le=100_000)] = 5000
    batch_size: Annotated[Whole, Field(ge=1, le=4096)] = 64
    actor_learning_rate: Rate = 1e-4
    critic_learning_rate: Rate = 1e-3
    target_rate: Rate = 0.01
    saturation_penalty: Share = 1e-3
    reinforce_learning_rate: Rate = 3e-3
    reinforce_steps: Annotated[Whole, Field(ge=2, le=100_000)] = 50


def cell_settings(overrides: Iterable[str]) -> CellSettings:
    """Return the default settings with these `KEY=VALUE` overrides."""
    keys: dict[str, object] = {}
    override(keys, overrides, "--set training.")
    return validate(CellSettings, keys, "training")
