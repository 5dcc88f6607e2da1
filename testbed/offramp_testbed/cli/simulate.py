import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from offramp.defaults import DEFAULT_POLICY, DEFAULT_REPLAYS
from offramp.errors import RunError
from offramp_testbed.cli import options
from offramp_testbed.cli.progress import episode_progress
from offramp_testbed.reporting import terminal
from offramp_testbed.run_kinds.simulation import SimulationKind, print_tasks
from offramp_testbed.studies import simulation

_COPIED_BYTES = 1 << 18


class _KeptTasks:
    """Keeps the tasks in a temporary file, since there may be millions, and a run that fails prints nothing."""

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
            print_tasks(json.loads(b"{%b}" % members))
        SimulationKind().print(summary)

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
    rules: options.Rules = None,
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
    separator = b", " if as_json else b"\n"
    with contextlib.closing(_KeptTasks(separator)) if tasks else contextlib.nullcontext() as kept:
        with episode_progress("simulating", episodes) as on_episode:
            summary = simulation.simulate(
                scenario,
                policy,
                episodes,
                seed,
                overrides=overrides or (),
                rules=rules,
                engine=engine,
                share=share,
                others=others,
                out=out,
                batch_size=batch_size,
                replays=replays,
                workers=workers,
                on_episode=on_episode,
                on_tasks=kept.add if kept else None,
            )
        terminal.note_inputs(summary["inputs"])
        terminal.note_ignored(summary)
        terminal.note_faster_engine(summary, engine)
        if not kept:
            options.print_result(summary, SimulationKind().print, as_json)
        elif as_json:
            kept.print_json(summary)
        else:
            kept.print_for_people(summary)
    if not as_json:
        terminal.print_folder(out)
