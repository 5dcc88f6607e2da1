"""`offramp.simulate`: from a scenario and a policy's name to a summary."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from offramp.defaults import DEFAULT_POLICY, DEFAULT_REPLAYS
from offramp.episodes import World
from offramp.errors import InputError
from offramp.policies import (
    PolicySource,
    check_scripts,
    load_offline_policy,
    load_others,
    mixed,
)
from offramp.policies.mix import facts_of
from offramp.policies.policy import Layer
from offramp.results import Row
from offramp.rules import RulesSource, facts_of_rules
from offramp.runs.recording import Recording
from offramp.runs.rows import CsvRows, Piece
from offramp.runs.study import load_study
from offramp.scenario import ScenarioSource
from offramp.settings import Overrides
from offramp.summary import no_task_error, refuse_no_arrivals
from offramp.summary.arms import FleetTotals
from offramp_testbed.play.engines import engine_facts, engine_for
from offramp_testbed.play.first_use import first_use
from offramp_testbed.play.protocol_journal import append_episode
from offramp_testbed.play.scheduler import EpisodeScheduler
from offramp_testbed.play.simulation import EpisodeEnd, RowForms, SimulationJob
from offramp_testbed.studies.arguments import check_episodes_and_seed, claim_run_folder
from offramp_testbed.studies.result import Result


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
    rules: RulesSource = None,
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

    `scenario` is a file, `"suite:NAME"`, a dictionary of a file's keys, or None for the paper's setting. Paths in a
    dictionary count from the current folder. `overrides` is `--set` as a dictionary, such as `{"rsus.count": 5}`.

    `policy` is what `--policy` takes, or a function of one decision, or `{LABEL: either}`. With `share` and `others`,
    that share of the RVs has `policy`, and the rest `others`. `rules` is a file, a module or a dictionary such as
    `{"task_cost": f}`. `engine` is `model` or `protocol`; by default the second where the scenario has `network` or
    `faults`.

    `out` is a new or empty folder for the results. `tasks` keeps every task and subtask in the result. `on_tasks` is
    given them as JSON, some at a time, so that they need not be kept. A long run uses up to `workers` cores, which
    changes no result. Wrong input raises `offramp.InputError`.
    """
    episodes, seed = check_episodes_and_seed(episodes, seed)
    label, source = _label_and_source(policy)
    scheduler = EpisodeScheduler(workers)
    resolved = load_study(scenario, overrides, rules)
    refuse_no_arrivals(resolved)
    loaded = mixed(load_offline_policy(source, replays), share, load_others(share, others), label)
    layers = [Layer(label)] if label and others is None else loaded.layers
    check_scripts(loaded, resolved)
    engine = engine_for(resolved, engine, loaded)
    facts = facts_of(layers) | {"seed": seed, "episodes": episodes, "engine": engine} | facts_of_rules(resolved.rules)
    folder = claim_run_folder(out)
    if folder:
        folder.describe(resolved, mode="simulated", **facts, policy_fingerprint=loaded.fingerprint)

    forms = RowForms(csv=bool(folder), json=bool(on_tasks), columns=tasks, name_episode=episodes > 1)
    job = SimulationJob(World(resolved, seed), loaded, layers, engine, batch_size, forms)
    totals = FleetTotals(job.arms, resolved)
    closing_facts = engine_facts(resolved, engine) | {"inputs": resolved.inputs()}
    by_task_id: dict[str, Row] = {}
    played = 0

    def summary_so_far() -> dict[str, Any] | None:
        if not totals.whole.ended:
            return None
        if_stopped = {"episodes": played, "episodes_asked": episodes} if played < episodes else {}
        return facts | if_stopped | totals.summary() | closing_facts

    recording = Recording(folder, summary_so_far) if folder else None
    closing = contextlib.closing(recording) if recording else contextlib.nullcontext()
    with first_use(resolved, [loaded], episodes, engine, workers), closing, scheduler:
        for item in scheduler.play(job, episodes):
            match item:
                case CsvRows() if folder:
                    folder.append_text(item)
                case bytes() if on_tasks:
                    on_tasks(item)
                case Piece():
                    by_task_id |= item.by_task_id(name_episode=forms.name_episode)
                case EpisodeEnd(number, figures, records):
                    if folder and records is not None and (records or totals.whole.ended):
                        append_episode(folder, job.world, number, records)
                    with recording.counting() if recording else contextlib.nullcontext():
                        totals.merge(figures)
                        played += 1
                    on_episode()
            del item  # Its memory is free before the next is made.
    summary = summary_so_far()
    if not summary:
        raise no_task_error()
    if tasks:
        summary["tasks"] = by_task_id
    return Result("simulated", summary, folder.path if folder else None)
