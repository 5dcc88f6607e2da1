"""The sweeps behind the paper's figures, at three budgets."""

import dataclasses
from dataclasses import dataclass

from offramp_testbed.experiments.sweep import Learner, Sweep

ON_COST = "dcom, reward: cost"
PAPER_SETTINGS = "dcom, paper's settings"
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


@dataclass(frozen=True)
class Budget:
    """`retrained` names the sweeps in which each point has its own training."""

    name: str
    seeds: int
    episodes: int
    updates: int
    decisions_per_update: int
    validate_every: int
    retrained: tuple[str, ...]
    overrides: tuple[str, ...] = ()
    paper_preset: str = "paper-shared"
    weights: tuple[str, ...] = tuple(TABLE_WEIGHTS)


_QUICK = ("slots=2", "training.batch_size=32", "training.replay_size=1000", "training.validation_episodes=8")

# An episode of the paper is one task for each RV: 150 decisions. It runs about 1,000, with an update for each round
# of 20 decisions.
BUDGETS = {
    "quick": Budget("quick", 1, 4, 20, 32, 5, (), _QUICK),
    "default": Budget("default", 3, 40, 400, 128, 20, ("weight",)),
    "full": Budget(
        "full", 5, 200, 7500, 20, 150, tuple(KEYS), (), "paper", tuple(f"0.{tenth}" for tenth in range(1, 10))
    ),
}


def sweeps(budget: Budget) -> dict[str, Sweep]:
    # Many fleets for one slot each make a smoother learning curve than a few for longer.
    training = {"validation_slots": 1, "validation_episodes": 64, "validate_every": budget.validate_every}
    training |= {"updates": budget.updates, "decisions_per_update": budget.decisions_per_update}
    overrides = [*(f"training.{key}={value}" for key, value in training.items()), *budget.overrides]
    names = ("dcom", "ac", "dqn", "alloff", "ac-jmpa", "ac-iacn", "dcom-no-v2v")
    learners = [Learner(ON_COST, "dcom", overrides=["reward=cost"]), *(Learner(name, name) for name in names)]
    everything = [*learners, Learner(PAPER_SETTINGS, "dcom", budget.paper_preset)]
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
    return {"ablations": base, "critic": over_rates("critic", "actor"), "actor": over_rates("actor", "critic")} | {
        study: dataclasses.replace(
            base, varied={KEYS[study]: points}, learners=learners[:5], train_once=study not in budget.retrained
        )
        for study, points in values.items()
    }
