import contextlib
import json
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.defaults import DEFAULT_COMPARED_EPISODES, DEFAULT_POLICY, DEFAULT_REPLAYS
from offramp.errors import RunError
from offramp_testbed.cli import options
from offramp_testbed.reporting import terminal
from offramp_testbed.studies import comparison, simulation

_COPIED_BYTES = 1 << 18


def _played(doing: str, episodes: int, play: Callable[..., dict[str, Any]], **more: Any) -> dict[str, Any]:
    with terminal.progress_bar() as bar:
        row = bar.add_task(doing, total=episodes)
        result = play(on_episode=lambda: bar.advance(row), **more)
    terminal.note_inputs(result["inputs"])
    terminal.note_ignored(result)
    return result


class _KeptTasks:
    """They wait in a temporary file, since there may be millions, and a run that fails prints nothing."""

    def __init__(self, separator: bytes) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._separator = separator

    def add(self, members: bytes) -> None:
        try:
            self._file.writelines((self._separator, members) if self._file.tell() else (members,))
            self._file.flush()
        except OSError as error:
            raise RunError(f"cannot keep the tasks in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR") from None

    def print_json(self, summary: dict[str, Any]) -> None:
        self._file.seek(0)
        print(json.dumps(summary).removesuffix("}"), end=', "tasks": {', flush=True)
        shutil.copyfileobj(self._file, sys.stdout.buffer, _COPIED_BYTES)
        print("}}")

    def print_for_people(self, summary: dict[str, Any]) -> None:
        self._file.seek(0)
        for members in self._file:
            terminal.print_tasks(json.loads(b"{%b}" % members))
        terminal.print_simulation(summary)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()


def simulate(
    scenario: options.Scenario = None,
    policy: options.Policy = DEFAULT_POLICY,
    share: options.Share = None,
    others: options.Others = None,
    episodes: options.Episodes = 1,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    engine: options.Engine = None,
    tasks: Annotated[bool, typer.Option("--tasks", help="Also give every task and subtask.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a run folder.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, max=4096, metavar="N", help="Episodes played together. It changes no result.")
    ] = None,
    replays: options.Replays = DEFAULT_REPLAYS,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    play = partial(simulation.simulate, scenario, policy, episodes, seed, share=share, others=others, workers=workers)
    play = partial(play, overrides=overrides or (), engine=engine, out=out, batch_size=batch_size, replays=replays)
    if tasks:
        with contextlib.closing(_KeptTasks(b", " if as_json else b"\n")) as kept:
            summary = _played("simulating", episodes, play, on_tasks=kept.add)
            kept.print_json(summary) if as_json else kept.print_for_people(summary)
    else:
        options.answer(_played("simulating", episodes, play), terminal.print_simulation, as_json)
    if out and not as_json:
        terminal.print_folder({"out": out})


def compare(
    scenario: options.Scenario = None,
    policies: options.Policies = None,
    share: options.Share = None,
    others: options.Others = None,
    episodes: options.Episodes = DEFAULT_COMPARED_EPISODES,
    seed: options.Seed = 0,
    overrides: options.Overrides = None,
    engine: options.Engine = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a run folder, with tables and figures.")
    ] = None,
    replays: options.Replays = DEFAULT_REPLAYS,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    play = partial(
        comparison.compare,
        scenario,
        policies or comparison.SHIPPED,
        episodes,
        seed,
        share=share,
        others=others,
        workers=workers,
    )
    result = _played("comparing", episodes, play, overrides=overrides or (), engine=engine, out=out, replays=replays)
    if as_json:
        print(json.dumps(result))
        return
    terminal.print_comparison(result)
    name, first = next(iter(result["policies"].items()))
    worst = first["worst_task"]
    if worst and others is None:
        words = ["offramp", "gantt", *([str(scenario)] if scenario else []), "--policy", name, "--policy", "greedy"]
        words += [f"--set={item}" for item in overrides or ()] + ([f"--seed={seed}"] if seed else [])
        words += [f"--engine={engine}"] if engine else []
        words += ["--episode", str(worst["episode"]), "--task", worst["task"]]
        terminal.out.print(f"The task on which {name} lost most to greedy:\n  {shlex.join(words)}")
    if out:
        terminal.print_folder({"out": out})
