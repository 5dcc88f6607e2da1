"""`offramp.simulate`: from a scenario and a policy's name to a summary."""

import contextlib
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from offramp.defaults import DEFAULT_POLICY, DEFAULT_REPLAYS, MAX_SEED
from offramp.episodes import World
from offramp.errors import InputError
from offramp.files import claim_folder
from offramp.policies import (
    Hindsight,
    Policy,
    PolicySource,
    check_scripts,
    layers_of,
    load_offline_policy,
    load_others,
    mixed,
)
from offramp.policies.mix import facts_of, names_by_vehicle
from offramp.policies.policy import Layer
from offramp.results import Row
from offramp.runs.folder import RunFolder
from offramp.runs.recording import Recording
from offramp.runs.rows import CsvRows, Piece, RowMaker
from offramp.scenario import ScenarioSource, load_scenario
from offramp.settings import Overrides
from offramp.summary import EpisodeFigures, no_task_error, refuse_no_arrivals
from offramp.summary.arms import FleetTotals, compared_arms, fleet_figures
from offramp_testbed.play.engines import engine_facts, engine_for, play
from offramp_testbed.play.episode_job import Playing
from offramp_testbed.play.protocol_journal import append_episode
from offramp_testbed.play.scheduler import Team
from offramp_testbed.studies.result import Result


class _Ended(NamedTuple):
    number: int
    figures: list[EpisodeFigures]
    records: Sequence[Any] | None


class _Simulating(Playing):
    """For each episode it gives the rows that are wanted, in pieces, and then its `_Ended`."""

    wants_csv = wants_json = wants_pieces = name_episode = False

    def __init__(
        self, world: World, policy: Policy | Hindsight, layers: list[Layer], engine: str, batch_size: int | None
    ) -> None:
        super().__init__(world, [policy], engine, batch_size)
        self._policy = policy
        self._batch_size = batch_size
        self.arms = compared_arms(layers, world.resolved)
        self._names = names_by_vehicle(layers, world.resolved.request_ids)

    def __call__(self, numbers: range) -> Iterator[CsvRows | bytes | Piece | _Ended]:
        maker = RowMaker(self.world, self._names)
        for outcome in play(self.world, self._policy, numbers, self.engine, batch_size=self._batch_size):
            for piece in maker.pieces(outcome) if self.wants_csv or self.wants_json or self.wants_pieces else ():
                shown = piece if self.arms else piece.without("policy")
                if self.wants_csv:
                    yield piece.as_csv()
                if self.wants_json:
                    yield shown.as_json(name_episode=self.name_episode)
                if self.wants_pieces:
                    yield shown
            yield _Ended(outcome.number, fleet_figures(outcome, self.arms), outcome.records if self.wants_csv else None)


def check_episodes_and_seed(episodes: int, seed: int) -> tuple[int, int]:
    """As Python's own numbers, since JSON does not take NumPy's."""
    with contextlib.suppress(TypeError):
        if episodes >= 1 and 0 <= seed <= MAX_SEED:
            return operator.index(episodes), operator.index(seed)
    raise InputError(f"`episodes` must be at least 1, and `seed` between 0 and {MAX_SEED}, both as whole numbers")


def _label_and_source(policy: PolicySource | Mapping[str, PolicySource]) -> tuple[str | None, PolicySource]:
    if not isinstance(policy, Mapping):
        return None, policy
    if len(policy) != 1:
        raise InputError("`simulate` takes one policy, or {LABEL: policy}; `compare` takes several")
    ((label, source),) = policy.items()
    return str(label), source


def simulate(
    scenario: ScenarioSource = None,
    policy: PolicySource | Mapping[str, PolicySource] = DEFAULT_POLICY,
    episodes: int = 1,
    seed: int = 0,
    *,
    overrides: Overrides = (),
    engine: str | None = None,
    share: float | None = None,
    others: PolicySource | None = None,
    tasks: bool = False,
    out: str | os.PathLike[str] | None = None,
    batch_size: int | None = None,
    replays: int = DEFAULT_REPLAYS,
    workers: int | None = None,
    on_episode: Callable[[], object] = lambda: None,
    on_tasks: Callable[[bytes], object] | None = None,
) -> Result:
    """Play episodes 0 to `episodes` − 1, and return what `offramp simulate --json` prints.

    `scenario` is a file, a dictionary of the same keys, or None for the paper's setting. `policy` is what
    `--policy` takes, or a function of one decision, or `{LABEL: either}`. `engine` is `model` or `protocol`; by default
    the second where the scenario has `network` or `faults`. With `share` and `others`, that share of the RVs has
    `policy`, and the rest `others`. A long run uses up to `workers` cores, which changes no result. `on_tasks` is
    given the members of `tasks` as JSON, some at a time, so that they need not be kept. Wrong input raises
    `offramp.InputError`.
    """
    episodes, seed = check_episodes_and_seed(episodes, seed)
    label, source = _label_and_source(policy)
    team = Team(workers)
    resolved = load_scenario(scenario, overrides)
    refuse_no_arrivals(resolved)
    chooser = mixed(load_offline_policy(source, replays), share, load_others(share, others), label)
    layers = [Layer(label)] if label and others is None else layers_of(chooser)
    check_scripts(chooser, resolved)
    engine = engine_for(resolved, engine, chooser)
    facts = facts_of(layers) | {"seed": seed, "episodes": episodes, "engine": engine}
    folder = None if out is None else RunFolder(Path(out))
    if folder:
        claim_folder(folder.path)
        folder.describe(resolved, mode="simulated", **facts, policy_fingerprint=chooser.fingerprint)

    job = _Simulating(World(resolved, seed), chooser, layers, engine, batch_size)
    job.wants_csv = bool(folder)
    job.wants_json = bool(on_tasks)
    job.wants_pieces = tasks
    job.name_episode = episodes > 1
    totals = FleetTotals(job.arms, resolved)
    by_task_id = dict[str, Row]()
    played = 0
    faults_and_inputs = engine_facts(resolved, engine) | {"inputs": resolved.inputs()}

    def summary() -> dict[str, Any] | None:
        so_far = {"episodes": played, "episodes_asked": episodes} if played < episodes else {}
        return facts | so_far | totals.summary() | faults_and_inputs if totals.whole.finished else None

    recording = folder and Recording(folder, summary)
    with contextlib.closing(recording) if recording else contextlib.nullcontext(), team:
        for item in team.play(job, episodes):
            match item:
                case CsvRows() if folder:
                    folder.append_text(item)
                case bytes() if on_tasks:
                    on_tasks(item)
                case Piece():
                    by_task_id |= item.by_task_id(name_episode=job.name_episode)
                case _Ended(number, figures, records):
                    if folder and records is not None and (records or totals.whole.finished):
                        append_episode(folder, job.world, number, records)
                    with recording.counting() if recording else contextlib.nullcontext():
                        totals.merge(figures)
                        played += 1
                    on_episode()
            del item
    result = summary()
    if not result:
        raise no_task_error()
    return Result("simulated", result | ({"tasks": by_task_id} if tasks else {}), folder.path if folder else None)
