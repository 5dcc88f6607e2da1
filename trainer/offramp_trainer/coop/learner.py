"""Policy gradient, on the user's scenario and on ever new ones from the families."""

import dataclasses
import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from offramp.episodes import World
from offramp.model import randomness
from offramp.model.episode import Task
from offramp.model.observation import WIDE, Scales, new_observations
from offramp.model.tables import Key, Table, first_rows, new_tables
from offramp.policies.fleet import SHARED
from offramp.scenario import ResolvedScenario, load_scenario
from offramp.scenario.families import basic, wider
from offramp.simulator import episodes_at_once
from offramp.simulator.batch import Batch
from offramp_trainer.coop.credit import Values, excess_costs
from offramp_trainer.coop.plays import Figures, new_record, play_and_record
from offramp_trainer.coop.scorer import Scorer, Weights
from offramp_trainer.networks import TorchPolicy
from offramp_trainer.settings import CoopSettings

_FAMILIES = (basic, wider, wider)
# What is played of one scenario at a time, and kept.
_SUBTASKS, _MOST_SUBTASKS, _MOST_EPISODES, _CHOICES = 1500, 10_000, 16, 10_000
_OVERLOADED_SLOTS = 2.0
_PROFILED_DRAWS = 200
# A scenario that lost to greedy by so much is played again, with this chance.
_LOSS, _CHANCE_AGAIN = 1.005, 0.8
# A scenario's gradient is that of the log of its cost, until it is noisier than this.
_NOISE = 0.5
_DECAY = 0.05
# Tasks that are meant to overlap could swamp an RV that takes them one by one.
_OTHER_EXECUTION = {"serial": "parallel", "parallel": "serial", "concurrent": "concurrent"}


class _Lesson(NamedTuple):
    """For each choice that was kept of one scenario's plays, the weights of its log chance and of its entropy."""

    credits: Values = np.zeros(0)
    entropy_weights: Values = np.zeros(0)
    relative_cost: float = 1.0


def _drawn_world(seed: int, number: int) -> World:
    """One of a family's scenarios, cut short if it is large."""
    random = np.random.default_rng([seed, randomness.TRAINING, number])
    while True:
        keys = _FAMILIES[number % len(_FAMILIES)](random)
        world = World(load_scenario(keys), seed, randomness.TRAINING)
        if world.most_subtasks <= _SUBTASKS:
            return world
        slots = max(keys["slots"] * _SUBTASKS // world.most_subtasks, 2)
        if world.most_subtasks * slots <= _MOST_SUBTASKS * keys["slots"]:
            return World(load_scenario(keys | {"slots": slots}), seed, randomness.TRAINING)


class PolicyGradient:
    def __init__(
        self, resolved: ResolvedScenario, seed: int, settings: CoopSettings, random: np.random.Generator
    ) -> None:
        self._seed, self._settings, self._random = seed, settings, random
        self.layout, self.scales, self.actor = WIDE, Scales(), Scorer()
        self.actors, self.policy = {SHARED: self.actor}, TorchPolicy(self.actor, self.layout, self.scales)
        self._optimizer = torch.optim.AdamW(self.actor.parameters(), settings.learning_rate, weight_decay=_DECAY)
        self.decisions = self._episodes = self._draws = 0
        self._losers = deque[int](maxlen=4 * settings.scenarios)
        self.validation_scenarios = [resolved]
        if settings.varied_share:
            other = resolved.scenario.model_copy(update={"execution": _OTHER_EXECUTION[resolved.scenario.execution]})
            self.validation_scenarios.append(dataclasses.replace(resolved, scenario=other))
        self._own_worlds = [World(one, seed, randomness.TRAINING) for one in self.validation_scenarios]
        self._record, self._seen = new_record(settings.scenarios * _CHOICES), new_observations(1)

    def sampled_scenarios(self) -> Iterator[ResolvedScenario]:
        """Enough of those that it trains on to show their range."""
        yield from self.validation_scenarios
        settings = self._settings
        for number in range(
            min(_PROFILED_DRAWS, int(settings.updates * settings.scenarios * settings.varied_share / 2))
        ):
            yield _drawn_world(self._seed, number).resolved

    def update(self, done: float) -> float:
        """Return the plays' mean cost over greedy's."""
        settings, weights, used = self._settings, self.actor.weights(), self._record.used
        used.choices = used.options = used.decisions = 0
        credits, entropy_weights, costs = zip(
            *(self._next_lesson(weights) for _ in range(settings.scenarios)), strict=True
        )
        self.decisions += int(used.decisions)
        loss = self._loss(np.concatenate(credits), settings.entropy * (1 - done) * np.concatenate(entropy_weights))
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        self._optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - done)
        self._optimizer.step()
        return float(np.mean(costs)) if loss.isfinite() else math.nan

    def _next_lesson(self, weights: Weights) -> _Lesson:
        if self._random.random() >= self._settings.varied_share:
            return self._learn(self._own_worlds[self._random.integers(len(self._own_worlds))], weights, math.inf)
        if self._losers and self._random.random() < 0.5:
            number = self._losers.popleft()
        else:
            number, self._draws = self._draws, self._draws + 1
        lesson = self._learn(_drawn_world(self._seed, number), weights, _OVERLOADED_SLOTS)
        if lesson.relative_cost > _LOSS and self._random.random() < _CHANCE_AGAIN:
            self._losers.append(number)
        return lesson

    def _play(self, world: World, weights: Weights) -> tuple[Table[Table[Task]], Table[Table[Figures]]]:
        count = episodes_at_once(world, min(round(_SUBTASKS / (1 + world.most_subtasks)), _MOST_EPISODES))
        batch, plays = Batch(world, range(self._episodes, self._episodes + count)), 1 + self._settings.plays
        self._episodes += count
        batch.assign(self.policy)
        tasks, key = batch.episodes.tasks, Key(self._random.integers(2**64, dtype=np.uint64))  # type: ignore[arg-type]
        figures = new_tables(Figures, count * plays, len(tasks[0]))
        kept = min(2 * _CHOICES / (1 + plays * int(tasks["subtask_count"].sum())), 1.0)
        play_and_record(batch.episodes, batch.states, weights, self._seen, self._record, key, kept, figures)
        return tasks, figures

    def _learn(self, world: World, weights: Weights, most_slots: float) -> _Lesson:
        """Nothing is learnt where greedy's mean delay is over so many slots."""
        used, scenario = self._record.used, world.resolved.scenario
        first_choice, first_option = used.choices, used.options
        tasks, figures = self._play(world, weights)
        choices, released = self._record.choices[first_choice : used.choices], np.count_nonzero(tasks["subtask_count"])
        plays = len(figures) // len(tasks)
        costs, delays_s, late = (
            figures[name].reshape(len(tasks), plays, -1) for name in ("cost", "delay_s", "is_late")
        )
        if not len(choices) or not costs[:, 0].any() or delays_s[:, 0].sum() > most_slots * scenario.slot_s * released:
            used.choices, used.options = first_choice, first_option
            return _Lesson()
        misses_more = late[:, 1:].mean() > late[:, 0].mean()
        costs = costs / costs[:, 0].sum() + misses_more * self._settings.miss_penalty * late / released
        excess = (costs - costs[:, 1:].mean(axis=1, keepdims=True)).reshape(len(figures), -1)
        times_s = tasks["release_s"].repeat(plays, axis=0), figures["delay_s"]
        # A lease or a relay is felt at the next RSUs too. Without them, the policy hoards SVs.
        beside = scenario.backhaul.reach > 0 or len(world.resolved.service_ids or ()) > 0 or bool(world.resolved.trace)
        credits = choices["weight"] * excess_costs(choices, excess, *times_s, figures["zone"], beside)
        damping = math.hypot(float(np.linalg.norm(credits)), _NOISE)
        entropy_weights = choices["weight"] / tasks["subtask_count"].sum()
        return _Lesson(credits / damping, entropy_weights / damping, costs[:, 1:].mean() / costs[:, 0].mean())

    def _loss(self, credits: Values, entropy_weights: Values) -> torch.Tensor:
        record, count = self._record, int(self._record.used.choices)
        choices = record.choices[:count]
        choice_of = torch.from_numpy(np.arange(count).repeat(choices["options"]))
        seen = torch.from_numpy(record.options[: record.used.options]), torch.from_numpy(record.situations[:count])
        scores = self.actor.score(*seen, choice_of)
        chosen = torch.from_numpy(first_rows(choices["options"]) + choices["chosen"])
        scores = scores - scores[chosen][choice_of]
        odds = scores.exp()
        totals, means = (torch.zeros(count).index_add(0, choice_of, one) for one in (odds, odds * scores))
        log_chances, entropies = -totals.log(), totals.log() - means / totals
        return log_chances @ torch.from_numpy(credits).float() - entropies @ torch.from_numpy(entropy_weights).float()

    def saved(self) -> dict[str, Any]:
        parts = {"actor": self.actor.state_dict(), "optimizer": self._optimizer.state_dict()}
        return parts | {"counts": [self._episodes, self._draws, self.decisions], "losers": list(self._losers)}

    def restore(self, saved: dict[str, Any]) -> None:
        self.actor.load_state_dict(saved["actor"])
        self._optimizer.load_state_dict(saved["optimizer"])
        self._episodes, self._draws, self.decisions = saved["counts"]
        self._losers.extend(saved["losers"])
