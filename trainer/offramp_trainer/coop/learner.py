"""Policy gradient, on the user's scenario and on ever new ones from the families."""

import copy
import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_optimizer import SOAP

from offramp.episodes import World
from offramp.errors import InputError
from offramp.model import randomness
from offramp.model.observation import Scales
from offramp.model.tables import Key, Table, first_rows, new_tables
from offramp.policies.fleet import SHARED
from offramp.policies.policy import PlainPolicy
from offramp.scenario import ResolvedScenario
from offramp.simulator import episodes_at_once
from offramp.simulator.batch import Batch
from offramp_trainer.coop.credit import Values, excess_costs
from offramp_trainer.coop.plays import Figures, new_record, play_and_record
from offramp_trainer.coop.scorer import SCORERS, Weights
from offramp_trainer.coop.worlds import SUBTASKS, drawn_world, in_other_execution, widened_worlds
from offramp_trainer.learner import relative_cost
from offramp_trainer.networks import TorchPolicy
from offramp_trainer.settings import CoopSettings

# How many episodes of one scenario are played at a time, and how many of the choices are kept.
_MOST_EPISODES = 16
_CHOICES = 10_000
_OVERLOADED_SLOTS = 2.0
_PROFILED_DRAWS = 200
# A scenario that lost to greedy or another rival by so much is played again, with this probability.
_LOSING_COST = 1.005
_REPLAY_PROBABILITY = 0.8
# While any such scenario waits, this share of the families' plays goes to one.
_LOSERS_SHARE = 0.5
# A scenario's gradient is that of the log of its cost, until it is noisier than this.
_NOISE = 0.5
_WEIGHT_DECAY = 0.05
# The noise on the shifts falls from 1 to this.
_LAST_SHIFT_NOISE = 0.4


class _LossWeights(NamedTuple):
    """What one scenario's plays add to the loss: a weight for each kept choice's logprob, and one for its entropy.

    A logprob's weight is the choice's negative advantage. `relative_cost` is the plays' mean cost over that of
    the best of greedy and the other rivals.
    """

    of_logprobs: Values = np.zeros(0)
    of_entropies: Values = np.zeros(0)
    relative_cost: float = 1.0


def _least_cost(batch: Batch, rivals: Sequence[str], greedy_cost: float) -> float:
    """Return the least total cost of a batch's episodes, which have been played, under greedy or any of those."""
    least = greedy_cost
    for name in rivals:
        if name != "tuned" or batch.world.resolved.scenario.actions:
            batch.playing = np.arange(len(batch.numbers))
            least = min(least, sum(outcome.cost.sum() for outcome in batch.play(PlainPolicy(name))))
    return least


def _optimizer_for(actor: torch.nn.Module, settings: CoopSettings) -> torch.optim.Optimizer:
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(actor.parameters(), settings.learning_rate, weight_decay=_WEIGHT_DECAY)
    # Many inputs nearly repeat each other. SOAP steps along the directions in which they differ.
    return SOAP(
        actor.parameters(),
        settings.learning_rate,
        betas=(0.9, 0.99),
        weight_decay=_WEIGHT_DECAY,
        precondition_frequency=5,
        precondition_1d=True,
        eps=1e-7,
    )


def _device_of(settings: CoopSettings) -> torch.device:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise InputError("`training.device` is `cuda`, but PyTorch finds no such GPU here; set it to `cpu`")
    return torch.device(settings.device)


class PolicyGradient:
    """coop's `Learner`. An update plays a few scenarios, and takes one step of the optimizer."""

    def __init__(self, resolved: ResolvedScenario, seed: int, settings: CoopSettings, rng: np.random.Generator) -> None:
        self._seed = seed
        self._settings = settings
        self._rng = rng
        self.actor = SCORERS[settings.observation]()
        self.layout = self.actor.layout
        self.scales = Scales()
        self.actors = {SHARED: self.actor}
        self.policy = TorchPolicy(self.actor, self.layout, self.scales)
        self._optimizer = _optimizer_for(self.actor, settings)
        # The plays, the optimizer and the checkpoint need the actor on the CPU, so a copy works out the gradient.
        self._device = _device_of(settings)
        self._actor_on_device = copy.deepcopy(self.actor).to(self._device)

        self.decisions = 0
        self._episodes_played = 0
        self._scenarios_drawn = 0
        self._losers: deque[int] = deque(maxlen=4 * settings.scenarios)

        self.validation_scenarios = [resolved]
        if settings.varied_share:
            self.validation_scenarios.append(in_other_execution(resolved))
        self._own_worlds = [World(scenario, seed, randomness.TRAINING) for scenario in self.validation_scenarios]
        self._widened_worlds = []
        if settings.varied_share and settings.widened_share:
            self._widened_worlds = widened_worlds(self.validation_scenarios, seed)
        self._record = new_record(settings.scenarios * _CHOICES, self.layout)
        self._shift_noise = 1.0

    def sampled_scenarios(self) -> Iterator[ResolvedScenario]:
        yield from self.validation_scenarios
        settings = self._settings
        fewest_drawn = int(settings.updates * settings.scenarios * settings.varied_share / 2)
        for number in range(min(_PROFILED_DRAWS, fewest_drawn)):
            yield drawn_world(settings.families, self._seed, number).resolved

    def update(self, progress: float) -> float:
        """Return the plays' mean cost over their rivals', which says more than the loss."""
        settings = self._settings
        weights = self.actor.weights()
        self._shift_noise = 1.0 - (1.0 - _LAST_SHIFT_NOISE) * progress
        used = self._record.used
        used.choices = used.options = used.decisions = 0
        played = [self._play_next_scenario(weights) for _ in range(settings.scenarios)]
        self.decisions += int(used.decisions)

        of_logprobs = np.concatenate([scenario.of_logprobs for scenario in played])
        of_entropies = np.concatenate([scenario.of_entropies for scenario in played])
        loss = self._set_gradient(of_logprobs, settings.entropy * (1 - progress) * of_entropies)
        self._optimizer.param_groups[0]["lr"] = settings.learning_rate * (1 - progress)
        self._optimizer.step()
        if not math.isfinite(loss):
            return math.nan
        return float(np.mean([scenario.relative_cost for scenario in played]))

    def _play_next_scenario(self, weights: Weights) -> _LossWeights:
        """Play the user's scenario, or one in which it lost, or a new one from the families."""
        if self._rng.random() >= self._settings.varied_share:
            is_widened = self._widened_worlds and self._rng.random() < self._settings.widened_share
            worlds = self._widened_worlds if is_widened else self._own_worlds
            return self._play_and_weigh(worlds[self._rng.integers(len(worlds))], weights, math.inf, rivals=())
        if self._losers and self._rng.random() < _LOSERS_SHARE:
            number = self._losers.popleft()
        else:
            number = self._scenarios_drawn
            self._scenarios_drawn += 1
        world = drawn_world(self._settings.families, self._seed, number)
        played = self._play_and_weigh(world, weights, _OVERLOADED_SLOTS, self._settings.rivals)
        if played.relative_cost > _LOSING_COST and self._rng.random() < _REPLAY_PROBABILITY:
            self._losers.append(number)
        return played

    def _play(self, world: World, weights: Weights) -> tuple[Batch, Table[Table[Figures]]]:
        """Play new episodes, and add their choices to the record. Return their batch, and each play's figures."""
        count = episodes_at_once(world, min(round(SUBTASKS / (1 + world.most_subtasks)), _MOST_EPISODES))
        batch = Batch(world, range(self._episodes_played, self._episodes_played + count))
        self._episodes_played += count
        batch.assign(self.policy)

        plays = 1 + self._settings.plays  # Greedy's comes first.
        tasks = batch.episodes.tasks
        key = Key(self._rng.integers(2**64, dtype=np.uint64))  # type: ignore[arg-type]
        figures = new_tables(Figures, count * plays, len(tasks[0]))
        kept_share = min(2 * _CHOICES / (1 + plays * int(tasks["subtask_count"].sum())), 1.0)
        play_and_record(
            batch.episodes, batch.states, weights, self._record, key, kept_share, self._shift_noise, figures
        )
        return batch, figures

    def _play_and_weigh(
        self, world: World, weights: Weights, overloaded_slots: float, rivals: Sequence[str]
    ) -> _LossWeights:
        """Play a scenario, and return its choices' weights.

        Its choices are dropped from the record if greedy's mean delay is over `overloaded_slots`.
        """
        resolved = world.resolved
        used = self._record.used
        first_choice = used.choices
        first_option = used.options
        batch, figures = self._play(world, weights)
        tasks = batch.episodes.tasks
        choices = self._record.choices[first_choice : used.choices]
        released = np.count_nonzero(tasks["subtask_count"])

        # The axes are episode, play and task. Play 0 is greedy's.
        plays = len(figures) // len(tasks)
        shape = (len(tasks), plays, -1)
        costs = figures["cost"].reshape(shape)
        delays_s = figures["delay_s"].reshape(shape)
        is_late = figures["is_late"].reshape(shape)

        is_overloaded = delays_s[:, 0].sum() > overloaded_slots * resolved.scenario.slot_s * released
        if not len(choices) or not costs[:, 0].any() or is_overloaded:
            used.choices = first_choice
            used.options = first_option
            return _LossWeights()

        greedy_cost = costs[:, 0].sum()
        best_rival_ratio = _least_cost(batch, rivals, greedy_cost) / greedy_cost

        # Costs count as shares of greedy's. Missed deadlines count only while the plays miss more than greedy does.
        misses_more = is_late[:, 1:].mean() > is_late[:, 0].mean()
        penalties = misses_more * self._settings.miss_penalty * is_late / released
        costs = costs / np.abs(costs[:, 0]).sum() + penalties
        baselines = costs[:, 1:].mean(axis=1, keepdims=True)
        excess = (costs - baselines).reshape(len(figures), -1)
        releases_s = tasks["release_s"].repeat(plays, axis=0)
        # A lease or a relay is felt at the next RSUs too. Without them, the policy hoards SVs.
        with_next_zones = bool(resolved.scenario.backhaul.reach or resolved.service_ids or resolved.trace)
        nearby_excess = excess_costs(choices, excess, releases_s, figures["delay_s"], figures["zone"], with_next_zones)

        of_logprobs = choices["weight"] * nearby_excess
        of_entropies = choices["weight"] / tasks["subtask_count"].sum()
        damping = math.hypot(float(np.linalg.norm(of_logprobs)), _NOISE)
        relative = relative_cost(costs[:, 1:].mean(), best_rival_ratio * costs[:, 0].mean())
        return _LossWeights(of_logprobs / damping, of_entropies / damping, relative)

    def _set_gradient(self, of_logprobs: Values, of_entropies: Values) -> float:
        """Give the actor's parameters the gradient of the loss, and return the loss."""
        self._actor_on_device.load_state_dict(self.actor.state_dict())
        with self._device:
            loss = self._loss(of_logprobs, of_entropies)
        gradients = torch.autograd.grad(loss, list(self._actor_on_device.parameters()))
        for parameter, gradient in zip(self.actor.parameters(), gradients, strict=True):
            parameter.grad = gradient.cpu().contiguous()
        return loss.item()

    def _loss(self, of_logprobs: Values, of_entropies: Values) -> torch.Tensor:
        """Return the weighted logprobs of the recorded choices, less their weighted entropies."""
        record = self._record
        count = int(record.used.choices)
        choices = record.choices[:count]
        options = torch.as_tensor(record.options[: record.used.options])
        situations = torch.as_tensor(record.situations[:count])

        # All choices' options stand in one list, so each softmax is a sum by index.
        choice_of = torch.as_tensor(np.arange(count).repeat(choices["options"]))
        chosen = torch.as_tensor(first_rows(choices["options"]) + choices["chosen"])
        logits, shifts = self._actor_on_device.score(options, situations, choice_of)
        logits = logits - logits[chosen][choice_of]  # The chosen option's is now 0.
        odds = logits.exp()
        weighted_logits = odds * logits
        total_odds = torch.zeros(count).index_add(0, choice_of, odds)
        total_weighted_logits = torch.zeros(count).index_add(0, choice_of, weighted_logits)
        # This has the gradient of a normal draw's logprob, but for a factor of its deviation.
        noises = np.column_stack([choices["power_noise"], choices["speed_noise"], choices["split_noise"]])
        shift_logprobs = (shifts[chosen] * torch.as_tensor(noises).float()).sum(dim=1)
        logprobs = shift_logprobs - total_odds.log()
        entropies = total_odds.log() - total_weighted_logits / total_odds
        return logprobs @ torch.as_tensor(of_logprobs).float() - entropies @ torch.as_tensor(of_entropies).float()

    def state_dict(self) -> dict[str, Any]:
        return {
            "actor": self.actor.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "counts": [self._episodes_played, self._scenarios_drawn, self.decisions],
            "losers": list(self._losers),
        }

    def load_state_dict(self, saved: dict[str, Any]) -> None:
        self.actor.load_state_dict(saved["actor"])
        self._optimizer.load_state_dict(saved["optimizer"])
        self._episodes_played, self._scenarios_drawn, self.decisions = saved["counts"]
        self._losers.extend(saved["losers"])
