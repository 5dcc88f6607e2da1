"""`offramp.sweep`: policies at every combination of some keys' values, over several seeds."""

import dataclasses
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS, DEFAULT_SWEEP_SEEDS, MAX_SEED, MODEL
from offramp.errors import InputError
from offramp.files import write_csv, write_json
from offramp.policies import PolicySource
from offramp.progress import notes
from offramp.rules import RulesSource, facts_of_rules, load_rules
from offramp.runs.folder import RunFolder
from offramp.scenario import ScenarioSource
from offramp.settings import Overrides
from offramp_testbed.analysis.sweep import summarise_sweep
from offramp_testbed.play.engines import engine_facts, engine_for
from offramp_testbed.play.policies import GREEDY, TUNED, check_is_built_in, label_sources
from offramp_testbed.play.pool import check_workers
from offramp_testbed.play.sweeps.grid import Learner, Sweep
from offramp_testbed.play.sweeps.running import JobProgress, claimed, no_progress, raise_failures, run_cases
from offramp_testbed.play.sweeps.varied import as_assignments, parse_varied
from offramp_testbed.reporting import terminal
from offramp_testbed.run_kinds.sweep import lacks_reference, no_reference
from offramp_testbed.studies.arguments import Policies, check_episodes_and_seed, checked_sources
from offramp_testbed.studies.result import Result
from offramp_trainer.settings import require_train_extra, split_overrides

SHIPPED = ("coop", "dcom", "greedy")
_OUTPUTS = ("sweep.csv", "sweep.png", "sweep.pdf", "sweep-delays.png", "sweep-delays.pdf")

MAX_SEEDS = 1000


def sweep(
    scenario: ScenarioSource = None,
    vary: Mapping[str, Any] | Iterable[str] = (),
    policies: Policies | None = None,
    episodes: int = DEFAULT_COMPARED_EPISODES,
    seed: int = 0,
    *,
    seeds: int = DEFAULT_SWEEP_SEEDS,
    overrides: Overrides = (),
    rules: RulesSource = None,
    engine: str | None = None,
    train: str | Iterable[str] = (),
    train_once: bool = False,
    preset: str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    allow_failures: bool = False,
    replays: int = DEFAULT_REPLAYS,
    workers: int | None = None,
    ray: str | None = None,
    watch: JobProgress = no_progress,
) -> Result:
    """Return what `offramp sweep --json` prints. The arguments are that command's, and those of `offramp.compare`.

    `vary` has the values of each key, such as `{"rsus.count": [1, 2, 4]}`. Each point is played with `seeds` seeds,
    counting from `seed`. With `out`, finished jobs are kept there, and the same call resumes. A job that fails raises
    `offramp.RunError` once the rest have run, or with `allow_failures` is listed under `failures`. What `train`
    trains is kept only with `out`.
    """
    episodes, seed = check_episodes_and_seed(episodes, seed)
    check_workers(workers)
    varied = parse_varied(vary)
    if not varied:
        raise InputError("give a key to vary, such as --vary rsus.count=1,2,4, or in Python {'rsus.count': [1, 2, 4]}")
    repetitions = _repetitions(seed, seeds)
    assignments = as_assignments(overrides)
    preset = preset or "default"
    algorithms = dict.fromkeys(map(str.lower, [train] if isinstance(train, str) else train))
    learners = [Learner(name, name, preset) for name in algorithms]
    default_policies = () if learners else SHIPPED
    named = label_sources(checked_sources(policies or default_policies, episodes))
    own_rules = load_rules(rules)
    grid = Sweep(
        varied, named, learners, repetitions, episodes, scenario, assignments, train_once, replays, engine, own_rules
    )
    cases = grid.cases()
    reference = TUNED if any(case.job.scenario.get("actions") for case in cases) else GREEDY
    if reference == TUNED and _needs_tuned(named):
        named |= {TUNED: [TUNED]}
        cases = dataclasses.replace(grid, policies=named).cases()
    if learners:
        require_train_extra()
    resolved = grid.base()
    terminal.note_ignored(engine_facts(resolved, engine_for(resolved, engine)))
    if learners:
        terminal.note_ignored(engine_facts(resolved, MODEL), "Training")
    if lacks_reference(named, reference):
        notes.print(no_reference(reference))
    facts: dict[str, Any] = {
        "mode": "sweep",
        "varied": varied,
        "policies": list(named),
        "trained": list(algorithms),
        "seeds": list(repetitions),
        "episodes": episodes,
        "replays": replays,
        "preset": preset,
        "train_once": train_once,
        "training": sorted(split_overrides(assignments)[1]),
    }
    if engine:
        facts["engine"] = engine

    if out is None:
        with tempfile.TemporaryDirectory(prefix="offramp-sweep-") as scratch:
            store, failures = run_cases(cases, Path(scratch), ray, workers, watch)
            summary = summarise_sweep(varied, cases, store, failures, reference) | facts_of_rules(own_rules)
            result = Result("sweep", summary)
        for row in result["rows"]:
            row["actor"] = None  # It went with the folder.
    else:
        folder = Path(out)
        with claimed(folder, resolved, facts, cases, outputs=_OUTPUTS, force=force):
            store, failures = run_cases(cases, folder, ray, workers, watch)
            summary = summarise_sweep(varied, cases, store, failures, reference) | facts_of_rules(own_rules)
            result = Result("sweep", summary | {"out": str(out)}, folder)
            write_json(RunFolder(folder).summary_file, result)
            write_csv(folder / "sweep.csv", result["rows"])
            result.write_figures(folder)
    if not allow_failures:
        raise_failures(failures, are_kept=out is not None)
    return result


def _needs_tuned(named: Mapping[str, Sequence[PolicySource]]) -> bool:
    """Return whether `greedy` is there for verdicts, which `tuned` must give instead, and `tuned` is not."""
    for name, sources in named.items():
        if name.lower() == TUNED:
            check_is_built_in(name, sources)
    return lacks_reference(named, TUNED) and not lacks_reference(named, GREEDY)


def _repetitions(seed: int, seeds: int) -> range:
    if not hasattr(seeds, "__index__") or not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"`seeds` is how many, from 1 to {MAX_SEEDS:,}, counting from `seed`; got {seeds!r:.80}")
    if seed + seeds - 1 > MAX_SEED:
        raise InputError(f"seeds go up to {MAX_SEED}; lower --seed")
    return range(seed, seed + seeds)
