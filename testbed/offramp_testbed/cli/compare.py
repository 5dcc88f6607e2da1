import shlex
from collections.abc import Mapping
from typing import Any

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_REPLAYS
from offramp_testbed.cli import labelled, options
from offramp_testbed.cli.progress import episode_progress
from offramp_testbed.reporting import terminal
from offramp_testbed.run_kinds.comparison import ComparisonKind
from offramp_testbed.studies import comparison


def compare(
    scenario: options.Scenario = None,
    policies: labelled.Policies = None,
    share: options.Share = None,
    others: options.Others = None,
    episodes: options.Episodes = DEFAULT_COMPARED_EPISODES,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    rules: options.Rules = None,
    engine: options.Engine = None,
    out: options.StudyFolder = None,
    replays: options.Replays = DEFAULT_REPLAYS,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    sources = labelled.parse_policies(policies or comparison.SHIPPED)
    with episode_progress("comparing", episodes) as on_episode:
        result = comparison.compare(
            scenario,
            sources,
            episodes,
            seed,
            overrides=overrides or (),
            rules=rules,
            engine=engine,
            share=share,
            others=others,
            out=out,
            replays=replays,
            workers=workers,
            on_episode=on_episode,
        )
    terminal.note_inputs(result["inputs"])
    terminal.note_ignored(result)
    terminal.note_faster_engine(result, engine)
    options.print_result(result, ComparisonKind().print, as_json)
    if as_json:
        return
    name, first = next(iter(result["policies"].items()))
    worst = first["worst_task"]
    if worst and others is None:
        reference = result["reference"]
        source = sources[name][_checkpoint_of(worst, first)] if isinstance(sources, dict) else name
        words = ["offramp", "gantt"]
        if scenario:
            words.append(str(scenario))
        words += ["--policy", source, "--policy", reference]
        words += [f"--set={item}" for item in overrides or ()]
        settings = {"rules": rules, "seed": seed, "engine": engine}
        words += [f"--{option}={value}" for option, value in settings.items() if value]
        if replays != DEFAULT_REPLAYS:
            words.append(f"--replays={replays}")
        words += ["--episode", str(worst["episode"]), "--task", worst["task"]]
        terminal.out.print(f"The task on which {name} lost most to {reference}:\n  {shlex.join(words)}")
    terminal.print_folder(out)


def _checkpoint_of(worst_task: Mapping[str, Any], figures: Mapping[str, Any]) -> int:
    """Return the position of the method's checkpoint that played its worst task, or 0 for a single policy."""
    checkpoints = [seed["checkpoint"] for seed in figures.get("seeds", ())]
    return checkpoints.index(worst_task["checkpoint"]) if checkpoints else 0
