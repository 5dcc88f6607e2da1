"""Stores what a release makes, for test_released.py: `python tests/freeze.py tests/released/VERSION`.

Each release has a module that lists its trainings, folders, commands and calls. The folder must already hold the
scenarios, pipelines and policies that those name. Run it with the released commit installed.
"""

import gzip
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import released_0_1
import released_0_2
from support import run, run_json, started

RELEASES = {"0.1.0": released_0_1, "0.2.0": released_0_2}
FOLDER = "/study"
"""Stands for the folder's own path in the stored files."""


def _train_in_part(name, arguments):
    """The checkpoint that Ctrl-C leaves, its export, and what it comes to when it is resumed."""
    with started("train", *arguments.split(), f"--out={name}") as process:
        next(line for line in process.stderr if line.startswith("update 2"))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert run("export", name, f"--out={name}.onnx").returncode == 0
    shutil.copytree(name, "resumed")
    resumed = run_json("train", arguments.split()[0], "--resume", "--out=resumed")
    shutil.rmtree("resumed")
    return resumed


def main():
    os.chdir(sys.argv[1])
    release = RELEASES[Path.cwd().name]
    results = {"resumed": {name: _train_in_part(name, arguments) for name, arguments in release.TRAININGS.items()}}
    for name, command in release.FOLDERS.items():
        run_json(*command.split(), f"--out={name}")
    results["commands"] = {command: run_json(*command.split()) for command in release.COMMANDS}
    results["calls"] = {name: call() for name, call in release.CALLS.items()}
    Path("results.json.gz").write_bytes(gzip.compress(json.dumps(results).replace(str(Path.cwd()), FOLDER).encode()))
    for path in [*Path().glob("*/*"), *Path().glob("*/jobs/*")]:
        if path.suffix in (".png", ".pdf", ".html") or path.name in ("logs", "__pycache__"):  # Nothing reads them.
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        elif path.suffix in (".json", ".yaml"):
            path.write_text(path.read_text().replace(str(Path.cwd()), FOLDER))


if __name__ == "__main__":
    main()
