"""The sweeps behind the papers' figures, at three budgets."""

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any

from offramp.cell.files import load_cell
from offramp_testbed.play.sweeps.grid import Case, Learner, Sweep
from offramp_testbed.play.sweeps.jobs import CellJob
from offramp_trainer.cell.settings import cell_settings

ON_COST = "dcom, reward: cost"
PAPER_SETTINGS = "dcom, paper's settings"
UNTRAINED = {"dcom": "dcom, untrained", "spbddpg": "untrained", "reinforce": "untrained"}
"""Each learner's control: its own first network, with no update."""
RIVALS = ("ac", "dqn", "alloff", "local")
ADDED = ("greedy", "nearest", "coop")

KEYS = {
    "critic": "training.critic_learning_rate",
    "actor": "training.actor_learning_rate",
    "rvs": "request_vehicles.count",
    "weight": "delay_weight",
    "bandwidth": "rsus.bandwidth_hz",
    "capacity": "rsus.cpu_hz",
    "size": "tasks.input_bytes",
}
RATES = ["0.0001", "0.001", "0.01", "0.1"]
TABLE_WEIGHTS = ["0.1", "0.3", "0.5", "0.7", "0.9"]
SIZES = ["[10e3, 100e3]", "[100e3, 500e3]", "[500e3, 1000e3]", "[1000e3, 1500e3]"]
CELL_SWEEPS = {
    "devices": ("devices.count", ["10", "15", "20", "25", "30", "35"]),
    "deadline": ("deadline_s", ["0.05", "0.1", "0.15", "0.2", "0.25", "0.3"]),
    "server": ("server_cycles", ["4e9", "5e9", "6e9", "7e9", "8e9"]),
}


@dataclass(frozen=True)
class Budget:
    """How much a reproduction trains and plays. In the `retrained` sweeps, each point has its own training."""

    name: str
    seeds: int
    episodes: int
    updates: int
    decisions_per_update: int
    validate_every: int
    retrained: tuple[str, ...]
    overrides: tuple[str, ...] = ()
    cell_training: tuple[str, ...] = ()
    paper_preset: str = "paper-shared"
    weights: tuple[str, ...] = tuple(TABLE_WEIGHTS)


_QUICK = ("slots=2", "training.batch_size=32", "training.replay_size=1000", "training.validation_episodes=8")

# An episode of the paper is one task for each RV: 150 decisions. It runs about 1,000, with an update for each round
# of 20 decisions.
BUDGETS = {
    "quick": Budget(
        "quick",
        seeds=1,
        episodes=4,
        updates=20,
        decisions_per_update=32,
        validate_every=5,
        retrained=(),
        overrides=_QUICK,
        cell_training=("rounds=4", "steps=30", "replay_size=60"),
    ),
    "default": Budget(
        "default", seeds=3, episodes=40, updates=400, decisions_per_update=128, validate_every=20, retrained=("weight",)
    ),
    "full": Budget(
        "full",
        seeds=5,
        episodes=200,
        updates=7500,
        decisions_per_update=20,
        validate_every=150,
        retrained=tuple(KEYS),
        paper_preset="paper",
        weights=tuple(f"0.{tenth}" for tenth in range(1, 10)),
    ),
}


def studies(budget: Budget) -> dict[str, list[Case[Any]]]:
    """Return the cases of each study, on the road and in the cell."""
    cases: dict[str, list[Case[Any]]] = {name: sweep.cases() for name, sweep in sweeps(budget).items()}
    settings = cell_settings(budget.cell_training).model_dump()
    for study, (key, values) in CELL_SWEEPS.items():
        cases[study] = []
        for value, seed in itertools.product(values, range(budget.seeds)):
            job = CellJob(load_cell(None, [f"{key}={value}"]).keys(), seed, settings)
            cases[study].append(Case({key: value}, "the cell's learners", job))
    return cases


def sweeps(budget: Budget) -> dict[str, Sweep]:
    """Return the sweep of each study on the road."""
    # Many fleets for one slot each make a smoother learning curve than a few for longer.
    training = {"validation_slots": 1, "validation_episodes": 64, "validate_every": budget.validate_every}
    training |= {"updates": budget.updates, "decisions_per_update": budget.decisions_per_update}
    overrides = [*(f"training.{key}={value}" for key, value in training.items()), *budget.overrides]
    compared = [Learner(ON_COST, "dcom", overrides=["reward=cost"])]
    compared += [Learner(name, name) for name in ("dcom", "ac", "dqn", "alloff")]
    ablations = [Learner(name, name) for name in ("ac-jmpa", "ac-iacn", "dcom-no-v2v")]
    control = Learner(UNTRAINED["dcom"], "dcom", overrides=["updates=0"])
    everything = [*compared, *ablations, control, Learner(PAPER_SETTINGS, "dcom", budget.paper_preset)]
    base = Sweep({}, ("local", *ADDED), everything, range(budget.seeds), budget.episodes, overrides=overrides)

    def over_rates(study: str, other: str) -> Sweep:
        learner = Learner("dcom", "dcom", overrides=[f"{other}_learning_rate=0.01"])
        return dataclasses.replace(base, varied={KEYS[study]: RATES}, policies=(), learners=[learner])

    values = {
        "rvs": ["10", "15", "20", "25", "30"],
        "weight": list(budget.weights),
        "bandwidth": ["10e6", "20e6", "30e6", "40e6"],
        "capacity": ["1e9", "3e9", "5e9", "7e9", "9e9"],
        "size": SIZES,
    }
    by_study = {"ablations": base, "critic": over_rates("critic", "actor"), "actor": over_rates("actor", "critic")}
    for study, points in values.items():
        by_study[study] = dataclasses.replace(
            base, varied={KEYS[study]: points}, learners=[*compared, control], train_once=study not in budget.retrained
        )
    return by_study
