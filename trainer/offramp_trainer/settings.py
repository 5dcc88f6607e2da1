"""What a training run can be told. docs/reference/learners.md explains each setting."""

import importlib.util
from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from offramp.errors import InputError, install_command
from offramp.overrides import override
from offramp.scenario import Scenario
from offramp.scenario.families import FAMILIES
from offramp.settings import AnyCase, Section, Several, Whole, validate

_FAMILY_NAMES = tuple(FAMILIES)

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=1)]
Updates = Annotated[Whole, Field(ge=0, le=10**8)]
Family = Annotated[Literal[_FAMILY_NAMES], AnyCase]  # type: ignore[valid-type]
Count = Annotated[Whole, Field(ge=1, le=10_000)]


class ReplaySettings(Section):
    """The settings of the learners that have a replay. The defaults are DCOM's."""

    method: Annotated[Literal["actor-critic", "q-learning"], AnyCase] = "actor-critic"
    network: Annotated[Literal["iacn", "dense"], AnyCase] = "iacn"
    places: Annotated[Literal["all", "no-local", "no-sv"], AnyCase] = "all"
    per_vehicle: bool = False
    updates: Updates = 600
    decisions_per_update: Count = 128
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
    validation_episodes: Count = 16
    validation_slots: Count | None = None

    @model_validator(mode="after")
    def _batch_fits(self) -> "ReplaySettings":
        if self.batch_size >= self.replay_size:
            raise ValueError("`replay_size` must be larger than `batch_size`")
        return self


class CoopSettings(Section):
    updates: Updates = 4500
    scenarios: Annotated[Whole, Field(ge=1, le=64)] = 8
    plays: Annotated[Whole, Field(ge=2, le=64)] = 4
    optimizer: Annotated[Literal["soap", "adamw"], AnyCase] = "soap"
    learning_rate: Rate = 0.008
    entropy: Share = 0.04
    miss_penalty: Annotated[float, Field(ge=0, le=100)] = 0.25
    observation: Annotated[Literal["wide", "action"], AnyCase] = "action"
    varied_share: Share = 0.7
    families: Annotated[Several[Family], Field(min_length=1)] = Field(default=["basic", "wider", "study", "study"])
    widened_share: Share = 0.4
    rivals: Several[Annotated[Literal["in-time", "tuned"], AnyCase]] = Field(default=["in-time", "tuned"])
    validate_every: Annotated[Whole, Field(ge=1)] = 1500
    validation_episodes: Count = 128
    device: Annotated[Literal["cpu", "cuda"], AnyCase] = "cpu"


class PpoSettings(Section):
    critic: Annotated[Literal["local", "central"], AnyCase] = "local"
    observation: Annotated[Literal["places", "wide", "study"], AnyCase] = "places"
    updates: Updates = 150
    decisions_per_update: Annotated[Whole, Field(ge=2, le=1_000_000)] = 32_768
    epochs: Annotated[Whole, Field(ge=1, le=100)] = 2
    batch_size: Annotated[Whole, Field(ge=2, le=65_536)] = 1024
    learning_rate: Rate = 0.01
    discount: Share = 1.0
    gae_lambda: Share = 0.95
    clip: Rate = 0.2
    entropy_bonus: Share = 0.02
    neighbours_share: Share = 1.0
    validate_every: Annotated[Whole, Field(ge=1)] = 10
    validation_episodes: Count = 32


TrainingSettings = ReplaySettings | CoopSettings | PpoSettings

_DENSE = {"network": "dense"}
_UNIFORM_ONE_STEP = {"max_steps": 1, "priority_exponent": 0.0}

ALGORITHMS: dict[str, dict[str, Any]] = {
    "dcom": {},
    "ac": _DENSE | _UNIFORM_ONE_STEP,
    "ac-jmpa": _DENSE,
    "ac-iacn": _UNIFORM_ONE_STEP,
    "dqn": {"method": "q-learning", "critic_learning_rate": 3e-4, **_DENSE, **_UNIFORM_ONE_STEP},
    "alloff": {"places": "no-local"},
    "dcom-no-v2v": {"places": "no-sv"},
    "coop": {},
    "ppo": {},
    "mappo": {"critic": "central"},
}
_OWN_SETTINGS: dict[str, type[TrainingSettings]] = {"coop": CoopSettings, "ppo": PpoSettings, "mappo": PpoSettings}
REPLAY_LEARNERS = [name for name in ALGORITHMS if name not in _OWN_SETTINGS]

_PAPER = {
    "actor_learning_rate": 0.01,
    "critic_learning_rate": 0.01,
    "discount": 0.9,
    "target_rate": 0.001,
    "replay_size": 1000,
    "logit_penalty": 0.0,
}
PRESETS: dict[str, dict[str, Any]] = {"default": {}, "paper": _PAPER | {"per_vehicle": True}, "paper-shared": _PAPER}

_PREFIX = "training."
_TRAINING_KEYS = {key for one in get_args(TrainingSettings) for key in one.model_fields} - Scenario.model_fields.keys()


def split_overrides(overrides: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the overrides of the scenario, and those of the training without their prefix."""
    scenario = []
    training = []
    for item in map(str.strip, overrides):
        key = item.partition("=")[0].strip().lower()
        if item.lower().startswith(_PREFIX):
            training.append(item[len(_PREFIX) :])
        elif key in _TRAINING_KEYS:
            raise InputError(f"`{key}` is a setting of the training; write it as `{_PREFIX}{key}`")
        else:
            scenario.append(item)
    return scenario, training


def training_settings(algorithm: str, preset: str, overrides: Iterable[str]) -> TrainingSettings:
    """Return the algorithm's settings, with the preset and then the overrides applied."""
    if algorithm not in ALGORITHMS:
        raise InputError(f"unknown algorithm `{algorithm}`; choose from {', '.join(ALGORITHMS)}")
    presets = list(PRESETS) if algorithm in REPLAY_LEARNERS else ["default"]
    if preset not in presets:
        raise InputError(f"`{algorithm}` has no preset `{preset}`; choose from {', '.join(presets)}")
    keys = ALGORITHMS[algorithm] | PRESETS[preset]
    override(keys, overrides, "--set training.")
    return saved_settings({"algorithm": algorithm, "settings": keys})


def saved_settings(origin: dict[str, Any]) -> TrainingSettings:
    """Return the checked settings in a training's origin."""
    return validate(_OWN_SETTINGS.get(origin["algorithm"], ReplaySettings), origin["settings"], "training")


def require_train_extra() -> None:
    """Raise InputError, with the command that installs them, unless the libraries for training are there."""
    needed = ("torch", "onnx", "onnxscript", "pytorch_optimizer", "gymnasium", "pettingzoo")
    if not all(map(importlib.util.find_spec, needed)):
        raise InputError(f"training and export need PyTorch and Gymnasium; run `{install_command('train')}`")
