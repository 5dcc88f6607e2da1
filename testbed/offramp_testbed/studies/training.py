"""A training in its folder: begun or resumed, saved at each validation, and summed up."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offramp.defaults import MODEL
from offramp.episodes.variety import sameness
from offramp.errors import InputError
from offramp.files import claim_folder, write_csv, write_json
from offramp.garbage import collector_paused
from offramp.progress import notes, progress_bar
from offramp.rules import load_rules
from offramp.runs.folder import RunFolder
from offramp.runs.study import load_study
from offramp.scenario import load_scenario
from offramp.summary import flat
from offramp_testbed.play.engines import engine_facts
from offramp_testbed.reporting import terminal
from offramp_testbed.reporting.words import validation_cost
from offramp_testbed.studies.result import Result
from offramp_trainer.settings import require_train_extra, split_overrides, training_settings

if TYPE_CHECKING:
    from offramp_trainer.training import Training


CaughtSignals = Callable[[], AbstractContextManager[Sequence[int]]]
"""Its context gives a list that fills when the training is to stop."""


def train_in_folder(
    algorithm: str,
    scenario: Path | None,
    out: Path,
    caught_signals: CaughtSignals,
    *,
    seed: int | None,
    overrides: Sequence[str],
    rules: Path | None = None,
    preset: str | None,
    resume: bool,
) -> dict[str, Any]:
    """Train until the end or a signal, and return what `offramp train --json` prints."""
    algorithm = algorithm.lower()
    of_scenario, of_training = split_overrides(overrides)
    settings = training_settings(algorithm, preset or "default", of_training)
    own_rules = load_rules(rules)
    has_options = any(option is not None for option in (scenario, seed, overrides or None, preset))
    resolved = load_scenario() if resume and not has_options else load_study(scenario, of_scenario, own_rules)
    folder = RunFolder(out)
    if not resume and (out / "checkpoint.pt").exists():
        raise InputError(f"{out} already holds a training run; add --resume to go on with it, or choose another folder")
    require_train_extra()
    with collector_paused():
        from offramp_trainer.training import Training, origin_of  # noqa: PLC0415

    terminal.note_inputs(resolved.inputs())
    terminal.note_ignored(engine_facts(resolved, MODEL), "Training")
    if resume:
        origin = origin_of(algorithm, resolved, seed or 0, settings) if has_options else {"algorithm": algorithm}
        if folder.manifest_file.exists():
            folder.check_inputs()
        training = Training.resume(out, origin, own_rules)
    else:
        training = Training(algorithm, resolved, seed or 0, settings)
        claim_folder(out)
        folder.describe(resolved, mode="training", algorithm=algorithm, seed=seed or 0, settings=settings.model_dump())
        training.save(out)
    how = sameness(training.summary()["episodes_differ_in"])
    if how:
        notes.print(f"Note: {how}. Validation and any later evaluation meet the tasks that it is trained on.")
    _train(training, out, caught_signals)
    _write_validations(training, out)
    Result("training", training.summary()).write_figures(out)
    summary = training.summary() | {"out": str(out)}
    write_json(folder.summary_file, summary)
    return summary


def _write_validations(training: "Training", out: Path) -> None:
    write_csv(out / "training.csv", map(flat, training.validations))


def _train(training: "Training", out: Path, caught_signals: CaughtSignals) -> None:
    with progress_bar() as bar, caught_signals() as signals:
        row = bar.add_task("training", total=training.settings.updates, completed=training.updates)
        while not training.finished and not signals:
            validation = training.step()
            if validation:
                training.save(out)
                _write_validations(training, out)
                notes.print(f"update {training.updates}: validation cost {validation_cost(validation)}")
            bar.advance(row)
        if signals:
            training.save(out)
