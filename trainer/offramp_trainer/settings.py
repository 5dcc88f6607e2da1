"""What a training run can be told. docs/training.md gives the reason for each default."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from offramp.errors import InputError
from offramp.settings import AnyCase, Section, Whole, override, validate

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # The paper's values, but with one set of networks for all vehicles.
    "paper-shared": {
        "actor_learning_rate": 0.01,
        "critic_learning_rate": 0.01,
        "discount": 0.9,
        "target_rate": 0.001,
        "replay_size": 1000,
        "logit_penalty": 0.0,
    },
}

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=1)]


class ReplaySettings(Section):
    updates: Annotated[Whole, Field(ge=0, le=10**8)] = 600
    decisions_per_update: Annotated[Whole, Field(ge=1, le=10**4)] = 128
    episodes_at_once: Annotated[Whole, Field(ge=1, le=64)] = 64
    reward: Annotated[Literal["paper", "cost"], AnyCase] = "paper"
    discount: Annotated[float, Field(ge=0, lt=1)] = 0.5
    batch_size: Annotated[Whole, Field(ge=1, le=4096)] = 128
    replay_size: Annotated[Whole, Field(ge=2, le=2_000_000)] = 40_000
    actor_learning_rate: Rate = 3e-4
    critic_learning_rate: Rate = 1e-3
    target_rate: Rate = 0.01
    logit_penalty: Share = 0.01
    max_steps: Annotated[Whole, Field(ge=1, le=100)] = 5
    priority_exponent: Share = 0.7
    first_correction: Share = 0.5
    final_epsilon: Share = 0.05
    exploring_share: Rate = 0.3
    validate_every: Annotated[Whole, Field(ge=1)] = 100
    validation_episodes: Annotated[Whole, Field(ge=1, le=10_000)] = 16

    @model_validator(mode="after")
    def _batch_fits(self) -> "ReplaySettings":
        if self.batch_size >= self.replay_size:
            raise ValueError("`replay_size` must be larger than `batch_size`")
        return self


class CoopSettings(Section):
    updates: Annotated[Whole, Field(ge=0, le=10**8)] = 1200
    pairs: Annotated[Whole, Field(ge=1, le=10**5)] = 64
    noise: Rate = 0.15
    learning_rate: Rate = 0.04
    miss_penalty: Annotated[float, Field(ge=0, le=100)] = 0.5
    varied_share: Share = 0.5
    validate_every: Annotated[Whole, Field(ge=1)] = 100
    validation_episodes: Annotated[Whole, Field(ge=1, le=10_000)] = 64


TrainingSettings = ReplaySettings | CoopSettings

ALGORITHMS = ("dcom", "coop")


def training_settings(algorithm: str, preset: str, overrides: Iterable[str]) -> TrainingSettings:
    if algorithm not in ALGORITHMS:
        raise InputError(f"unknown algorithm `{algorithm}`; choose from {', '.join(ALGORITHMS)}")
    presets = ["default"] if algorithm == "coop" else list(PRESETS)
    if preset not in presets:
        raise InputError(f"`{algorithm}` has no preset `{preset}`; choose from {', '.join(presets)}")
    keys = dict(PRESETS[preset])
    override(keys, overrides, "--set training.")
    return saved_settings({"algorithm": algorithm, "settings": keys})


def saved_settings(origin: dict[str, Any]) -> TrainingSettings:
    if origin["algorithm"] == "coop":
        return validate(CoopSettings, origin["settings"], "training")
    return validate(ReplaySettings, origin["settings"], "training")
