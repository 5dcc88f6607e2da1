"""`offramp.sweep`: policies at every combination of some keys' values, over several seeds."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS, DEFAULT_SWEEP_SEEDS, MAX_SEED, MODEL
from offramp.errors import InputError
from offramp.files import write_csv, write_json
from offramp.policies import PolicySource, load_policy
from offramp.scenario import ScenarioSource
from offramp.settings import Overrides
from offramp_testbed.play.engines import engine_facts, engine_for
from offramp_testbed.play.scheduler import check_workers
from offramp_testbed.play.sweeps.grid import Learner, Sweep, caveats, keys_without_effect, tidy_rows
from offramp_testbed.play.sweeps.running import Watch, claimed, raise_failures, run_cases, unwatched
from offramp_testbed.play.sweeps.varied import as_assignments, parse_varied
from offramp_testbed.reporting import terminal
from offramp_testbed.reporting.narrative import NO_REFERENCE, lacks_reference
from offramp_testbed.studies.comparison import BASELINES, Policies, checked_sources
from offramp_testbed.studies.result import Result
from offramp_testbed.studies.simulation import check_episodes_and_seed
from offramp_trainer.settings import require_train_extra, split_overrides

SHIPPED = ("coop", "dcom", "greedy")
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
    watch: Watch = unwatched,
) -> Result:
    """Return what `offramp sweep --json` prints. The arguments are that command's, and those of `offramp.compare`.

    `vary` has the values of each key, such as `{"rsus.count": [1, 2, 4]}`. Each point is played with `seeds` seeds,
    counting from `seed`. With `out`, finished jobs are kept there, and the same call resumes. A job that fails raises
    `offramp.RunError` once the rest have run, or with `allow_failures` is listed under `failures`.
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
    named = _labelled(checked_sources(policies or (() if learners else SHIPPED), episodes))
    grid = Sweep(varied, named, learners, repetitions, episodes, scenario, assignments, train_once, replays, engine)
    cases = grid.cases()
    if learners:
        require_train_extra()
    resolved = grid.base()
    terminal.note_ignored(engine_facts(resolved, engine_for(resolved, engine)))
    if learners:
        terminal.note_ignored(engine_facts(resolved, MODEL), "Training")
    if lacks_reference(named):
        terminal.notes.print(NO_REFERENCE)
    facts: dict[str, Any] = {"mode": "sweep", "varied": varied, "policies": list(named), "trained": list(algorithms)}
    facts |= {"seeds": list(repetitions), "episodes": episodes, "replays": replays, "preset": preset}
    facts |= {"train_once": train_once, "training": sorted(split_overrides(assignments)[1])}
    facts |= {"engine": engine} if engine else {}

    with contextlib.ExitStack() as stack:
        if out is None:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="offramp-sweep-")))
        else:
            folder = Path(out)
            stack.enter_context(claimed(folder, resolved, facts, cases, force))
        store, failures = run_cases(cases, folder, ray, workers, watch)
        rows = [row | ({"actor": None} if out is None else {}) for row in tidy_rows(cases, store)]
        summary = {"varied": varied, "rows": rows, "caveats": caveats(rows)}
        summary |= {"keys_without_effect": keys_without_effect(cases, store), "failures": failures}
        result = Result("sweep", summary) if out is None else Result("sweep", summary | {"out": str(out)}, folder)
        if result.folder:
            write_json(folder / "summary.json", result)
            write_csv(folder / "sweep.csv", rows)
            result.write_figures(folder)
    if not allow_failures:
        raise_failures(failures, are_kept=out is not None)
    return result


def _repetitions(seed: int, seeds: int) -> range:
    if not hasattr(seeds, "__index__") or not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"`seeds` is how many, from 1 to {MAX_SEEDS:,}, counting from `seed`; got {seeds!r:.80}")
    if seed + seeds - 1 > MAX_SEED:
        raise InputError(f"seeds go up to {MAX_SEED}; lower --seed")
    return range(seed, seed + seeds)


def _labelled(sources: Iterable[PolicySource] | Mapping[str, PolicySource]) -> dict[str, PolicySource]:
    """A function never takes the name of another policy."""
    if isinstance(sources, Mapping):
        labelled = {str(name): source for name, source in sources.items()}
        for name, source in labelled.items():
            if name.lower() in BASELINES and str(source).lower() != name.lower():
                raise InputError(f"`{name}` is a built-in policy; give yours another name")
        return labelled
    labelled = {}
    taken = {*BASELINES, *(str(source).lower() for source in sources if not callable(source))}
    for source in dict.fromkeys(sources):
        name = load_policy(source).name if callable(source) else str(source)
        while callable(source) and (name.lower() in taken or name in labelled):
            name += "'"
        labelled[name] = source
    return labelled
