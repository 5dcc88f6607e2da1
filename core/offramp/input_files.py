"""The traces, maps, graphs and pipelines that a scenario names. A run keeps copies, which no later edit changes."""

import functools
import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from offramp.files import file_digest, replacing
from offramp.inputs.maps.source import MAP_FILES
from offramp.inputs.traces.source import highd_meta_file
from offramp.pipelines.pipeline import load_pipeline

COPIES = "inputs"
MAX_COPIED_BYTES = 250_000_000

Keys = dict[str, Any]


def with_paths(keys: Keys, change: Callable[[Path], object]) -> Keys:
    """Return a copy of a scenario's keys, in which each file's path is changed."""
    keys = dict(keys)
    if "mobility" in keys:
        keys["mobility"] = _with_trace(keys["mobility"], change)
    if "map" in keys:
        named = [key for key in MAP_FILES if keys["map"].get(key)]
        keys["map"] = keys["map"] | {key: str(change(Path(keys["map"][key]))) for key in named}
    if "network" in keys:
        keys["network"] = _with_links(keys["network"], ("radio", "wired"), change)
    if isinstance(keys["tasks"], dict):
        keys["tasks"] = _with_graphs(keys["tasks"], change)
    if isinstance(keys.get("rsus"), dict):
        keys["rsus"] = _with_links(keys["rsus"], ("uplink", "downlink"), change)
    elif isinstance(keys.get("rsus"), list):
        once = functools.cache(change)  # Many RSUs may name one file.
        keys["rsus"] = [_with_links(rsu, ("uplink", "downlink"), once) for rsu in keys["rsus"]]
    return keys


def _with_trace(section: Keys, change: Callable[[Path], object]) -> Keys:
    return section | {"trace": str(change(Path(section["trace"])))}


def _with_links(section: Keys, names: Sequence[str], change: Callable[[Path], object]) -> Keys:
    return section | {name: _with_trace(section[name], change) for name in names if "trace" in section.get(name, {})}


def _with_graphs(tasks: Keys, change: Callable[[Path], object]) -> Keys:
    if tasks.get("files"):
        tasks = tasks | {"files": [str(change(Path(name))) for name in tasks["files"]]}
    if tasks.get("pipeline"):
        tasks = tasks | {"pipeline": str(change(Path(tasks["pipeline"])))}
    if tasks.get("classes"):
        tasks = tasks | {"classes": {name: _with_graphs(own, change) for name, own in tasks["classes"].items()}}
    return tasks


def _read_with(path: Path) -> list[Path]:
    """Return the files that reading this path opens: a pipeline's, or the file and any highD meta file."""
    if path.is_dir():
        return load_pipeline(path).files
    meta = highd_meta_file(path)
    return [path, meta] if meta.is_file() else [path]


def input_files(keys: Keys) -> list[Path]:
    """Return every file that a scenario's keys lead to."""
    found: list[Path] = []
    with_paths(keys, lambda path: found.extend(_read_with(path)))
    return found


def _is_copied(path: Path) -> bool:
    files = _read_with(path) if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files) <= MAX_COPIED_BYTES


def digests_of_uncopied(keys: Keys) -> dict[str, str]:
    """Return the SHA-256 of each input that is too large to copy, by its path."""
    named: list[Path] = []
    with_paths(keys, named.append)
    return {str(one): file_digest(one) for path in named if not _is_copied(path) for one in _read_with(path)}


def stored_keys(keys: Keys, folder: Path | None = None) -> Keys:
    """Return the keys as a run folder has them: with the paths of its copies, which are named after their content.

    Given the folder, this also makes the copies.
    """
    count = 0

    def copy_of(path: Path) -> Path:
        nonlocal count
        count += 1  # Two files may be the same, and still count as two.
        if not _is_copied(path):
            return path
        digest = hashlib.sha256(" ".join(map(file_digest, _read_with(path))).encode()).hexdigest()
        place = Path(COPIES, f"{count}-{digest[:12]}")
        if folder:
            for file in _read_with(path):
                with replacing(folder / place / file.relative_to(path.parent)) as partial:
                    partial.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(file, partial)
        return place / path.name

    return with_paths(keys, copy_of)
