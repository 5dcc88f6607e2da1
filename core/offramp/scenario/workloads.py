"""Task graphs from files, with their sizes in cycles and bytes."""

import functools
import glob
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from offramp.errors import InputError
from offramp.inputs.graphs import read_graph
from offramp.inputs.graphs.graph import TaskGraph
from offramp.inputs.opening import check_limit, errors_in
from offramp.pipelines.pipeline import Pipeline, load_pipeline
from offramp.progress import progress_bar
from offramp.scenario.schema import DrawnTasks, TaskKeys
from offramp.scenario.values import MAX_AMOUNT, mean_of

MAX_GRAPH_FILES = 10_000
MAX_TOTAL_EDGES = 2_000_000

UPLOADED = "Each subtask's input is uploaded from its RV. With `tasks.data: flows`, data travels along the edges."

_SLOW_FILE_COUNT = 50

Sizes = dict[str, float | None]
Keys = TypeVar("Keys", bound=TaskKeys)


@dataclass(frozen=True)
class Workload:
    """A size that is None is drawn for each task, by `keys`. `sizes` says which rule gave the others.

    `edge_bytes` has what each subtask takes from each predecessor, where None is its whole output.
    """

    path: Path
    keys: TaskKeys
    graph: TaskGraph
    cycles: Sizes
    input_bytes: Sizes
    output_bytes: Sizes
    edge_bytes: dict[str, Sizes]
    sizes: str
    assumed: list[str]
    pipeline: Pipeline | None = None

    def facts(self) -> dict[str, Any]:
        return {"file": str(self.path), **self.graph.facts(), "sizes": self.sizes, "assumed": self.assumed}


def with_files_listed(keys: Keys) -> Keys:
    """With the files that its patterns match and its pipeline's whole path, and likewise its classes."""
    if isinstance(keys, DrawnTasks) and keys.classes:
        keys = keys.model_copy(update={"classes": {name: with_files_listed(own) for name, own in keys.classes.items()}})
    if keys.pipeline:
        keys = keys.model_copy(update={"pipeline": keys.pipeline.resolve()})
    paths = list(dict.fromkeys(path for pattern in keys.files or () for path in _matches(pattern)))
    return keys.model_copy(update={"files": paths}) if paths else keys


class WorkloadReader:
    """Reads a file once, however many classes use it. The limits are on all their uses together."""

    def __init__(self) -> None:
        self._read_graph, self._files, self._edges = functools.cache(read_graph), 0, 0
        self._load_pipeline = functools.cache(load_pipeline)

    def read(self, keys: TaskKeys) -> list[Workload]:
        if keys.pipeline:
            with errors_in("`tasks.pipeline`"):
                return [_of_pipeline(self._load_pipeline(keys.pipeline), keys)]
        paths, workloads = keys.files or [], []
        self._files += len(paths)
        check_limit(self._files, MAX_GRAPH_FILES, "files in `tasks.files`")
        with progress_bar(shown=len(paths) > _SLOW_FILE_COUNT) as bar:
            for path in bar.track(paths, description="reading task graphs"):
                graph = self._read_graph(path, keys.format)
                self._edges += len(graph.edges)
                check_limit(self._edges, MAX_TOTAL_EDGES, "edges in all `tasks.files`")
                workloads.append(_sized(path, graph, keys))
        return workloads


def _of_pipeline(pipeline: Pipeline, keys: TaskKeys) -> Workload:
    subtasks, graph = {one["id"]: one for one in pipeline.listed_subtasks()}, TaskGraph("pipeline", "cycles")
    for name, subtask in subtasks.items():
        graph.add_node(name, subtask["cycles"], subtask["input_bytes"])
        for source, size_bytes in subtask["after"].items():
            graph.add_edge(source, name, size_bytes)
    cycles, inputs, outputs, edges = (
        {name: one[key] for name, one in subtasks.items()} for key in ("cycles", "input_bytes", "output_bytes", "after")
    )
    return Workload(pipeline.folder, keys, graph, cycles, inputs, outputs, edges, "as-written", [], pipeline)


def _matches(pattern: Path) -> list[Path]:
    """The part of the pattern that exists is taken as it is, so a folder may have brackets in its name."""
    base = next(part for part in (pattern, *pattern.parents) if part.exists())
    rest = "*" if base == pattern and base.is_dir() else str(pattern.relative_to(base))
    found = [base] if rest == "." else [base / name for name in glob.glob(rest, root_dir=base, recursive=True)]  # noqa: PTH207
    if not (files := sorted(path.resolve() for path in found if path.is_file())):
        raise InputError(f"`tasks.files`: no file matches {pattern}")
    return files


def _sized(path: Path, graph: TaskGraph, tasks: TaskKeys) -> Workload:
    as_written, mean_bytes, flows = tasks.sizes == "as-written", mean_of(tasks.input_bytes), tasks.data == "flows"
    rules, unknown = set[str](), graph.negative
    assumed = [f"Negative sizes count as unknown: {len(unknown):,}, such as that of {unknown[0]}."] if unknown else []
    assumed += graph.assumed

    def factor_for(noun: str, origin: str, sizes: Sizes, per_unit: float, mean: float, is_literal: bool) -> float:
        factor = 1.0 if is_literal else per_unit
        if known := [size for size in sizes.values() if size is not None]:
            if is_scaled := not (is_literal or as_written):
                factor = mean / statistics.fmean(known) if any(known) else 1.0
            rules.add("scaled" if is_scaled else "as-written")
            goal = f"for the scenario's mean of {mean:.4g}" if is_scaled else "as written"
            assumed.append(f"The {noun} are {origin}{f' × {factor:.4g}' if factor != 1 else ''}, {goal}.")
        if drawn := (count := len(sizes)) - len(known):
            assumed.append(f"The {noun} of {drawn:,} of its {count:,} subtasks are drawn from the scenario's ranges.")
        for name in (name for name, size in sizes.items() if (size or 0) * factor > MAX_AMOUNT):
            raise InputError(f"{path}: the {noun} of node `{name}` are over the limit of {MAX_AMOUNT:g}")
        return factor

    # Bytes to process say nothing of the cycles, unless the scenario does.
    work = dict.fromkeys(graph.work) if graph.work_unit == "bytes" and not tasks.cycles_per_unit else graph.work
    per_unit = tasks.cycles_per_unit or graph.cycles_per_unit
    mean_cycles = mean_of(tasks.cycles) if tasks.cycles else mean_bytes * mean_of(tasks.cycles_per_byte)
    factor = factor_for("cycles", f"its work in {graph.work_unit}", work, per_unit, mean_cycles, graph.has_own_cycles)
    cycles = _times(work, factor)
    inputs, per_unit = graph.bytes_in(fed_by_edges=flows), tasks.bytes_per_unit or 1.0
    factor = factor_for("input bytes", "its data sizes", inputs, per_unit, mean_bytes, graph.has_own_bytes)
    rule = rules.pop() if len(rules) == 1 else "mixed" if rules else "drawn"
    inputs, outputs, edges = _times(inputs, factor), dict.fromkeys(work), {name: Sizes() for name in work}
    if flows:
        for (source, target), size in graph.edges.items():
            edges[target][source] = None if size is None else size * factor
        fed = [name for name in work if edges[name]]
        inputs |= dict.fromkeys(fed, 0.0)
        outputs = outputs if tasks.output_bytes else _times(graph.bytes_out(), factor)
        if ignored := sum(name in graph.input_bytes for name in fed):
            assumed.append(f"The {ignored:,} subtasks that have an input and predecessors take in only their edges.")
    elif any(graph.edges.values()):
        assumed.append(UPLOADED)
    return Workload(path, tasks, graph, cycles, inputs, outputs, edges, rule, assumed)


def _times(sizes: Sizes, factor: float) -> Sizes:
    return {name: None if size is None else size * factor for name, size in sizes.items()}
