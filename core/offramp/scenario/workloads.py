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
    """A task graph from a file, with its subtasks' sizes.

    A size that is None is drawn for each task, by `keys`. `sizes` says which rule gave the others. `edge_bytes` has
    what each subtask takes from each predecessor, where None is its whole output.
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
    """Return the keys with the files that their patterns match and a pipeline's whole path, in all classes too."""
    if isinstance(keys, DrawnTasks) and keys.classes:
        keys = keys.model_copy(update={"classes": {name: with_files_listed(own) for name, own in keys.classes.items()}})
    if keys.pipeline:
        keys = keys.model_copy(update={"pipeline": keys.pipeline.resolve()})
    paths = list(dict.fromkeys(path for pattern in keys.files or () for path in _matches(pattern)))
    return keys.model_copy(update={"files": paths}) if paths else keys


class WorkloadReader:
    """Reads a file once, however many classes use it. The limits are on all their uses together."""

    def __init__(self) -> None:
        self._read_graph = functools.cache(read_graph)
        self._files = 0
        self._edges = 0
        self._load_pipeline = functools.cache(load_pipeline)

    def read(self, keys: TaskKeys) -> list[Workload]:
        """Return the workloads that these keys name: a pipeline's, one for each file, or none."""
        if keys.pipeline:
            with errors_in("`tasks.pipeline`"):
                return [_of_pipeline(self._load_pipeline(keys.pipeline), keys)]
        paths = keys.files
        if not paths:  # A progress bar starts a thread, which takes longer than loading the rest of a scenario.
            return []
        workloads = []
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
    subtasks = {subtask["id"]: subtask for subtask in pipeline.listed_subtasks()}
    graph = TaskGraph("pipeline", "cycles")
    for name, subtask in subtasks.items():
        graph.add_node(name, subtask["cycles"], subtask["input_bytes"])
        for source, size_bytes in subtask["after"].items():
            graph.add_edge(source, name, size_bytes)

    def column(key: str) -> dict[str, Any]:
        return {name: subtask[key] for name, subtask in subtasks.items()}

    return Workload(
        path=pipeline.folder,
        keys=keys,
        graph=graph,
        cycles=column("cycles"),
        input_bytes=column("input_bytes"),
        output_bytes=column("output_bytes"),
        edge_bytes=column("after"),
        sizes="as-written",
        assumed=[],
        pipeline=pipeline,
    )


def _matches(pattern: Path) -> list[Path]:
    """Return the files that a pattern or a folder stands for.

    The part of the pattern that exists is taken as it is, so a folder may have brackets in its name.
    """
    base = next(part for part in (pattern, *pattern.parents) if part.exists())
    rest = "*" if base == pattern and base.is_dir() else str(pattern.relative_to(base))
    found = [base] if rest == "." else [base / name for name in glob.glob(rest, root_dir=base, recursive=True)]  # noqa: PTH207
    files = sorted(path.resolve() for path in found if path.is_file())
    if not files:
        raise InputError(f"`tasks.files`: no file matches {pattern}")
    return files


class _Scaler:
    """Finds the factors that turn a graph's sizes into cycles and bytes, and notes what it `assumed`."""

    def __init__(self, path: Path, as_written: bool, assumed: list[str]) -> None:
        self._path = path
        self._as_written = as_written
        self._rules: set[str] = set()
        self.assumed = assumed

    @property
    def rule(self) -> str:
        """How the sizes so far came about: `scaled`, `as-written`, `mixed` or `drawn`."""
        if len(self._rules) > 1:
            return "mixed"
        return next(iter(self._rules), "drawn")

    def factor(self, noun: str, origin: str, sizes: Sizes, per_unit: float, mean: float, is_literal: bool) -> float:
        """Return 1 for literal sizes, `per_unit` for those as written, and else the factor for that mean."""
        factor = 1.0 if is_literal else per_unit
        known = [size for size in sizes.values() if size is not None]
        if known:
            if is_literal or self._as_written:
                self._rules.add("as-written")
                goal = "as written"
            else:
                factor = mean / statistics.fmean(known) if any(known) else 1.0
                self._rules.add("scaled")
                goal = f"for the scenario's mean of {mean:.4g}"
            times = f" × {factor:.4g}" if factor != 1 else ""
            self.assumed.append(f"The {noun} are {origin}{times}, {goal}.")
        if drawn := len(sizes) - len(known):
            self.assumed.append(
                f"The {noun} of {drawn:,} of its {len(sizes):,} subtasks are drawn from the scenario's ranges."
            )
        for name, size in sizes.items():
            if (size or 0) * factor > MAX_AMOUNT:
                raise InputError(f"{self._path}: the {noun} of node `{name}` are over the limit of {MAX_AMOUNT:g}")
        return factor


def _sized(path: Path, graph: TaskGraph, tasks: TaskKeys) -> Workload:
    """Return a file's graph with the sizes that the scenario's keys give it."""
    assumed = []
    if graph.negative:
        assumed.append(
            f"Negative sizes count as unknown: {len(graph.negative):,}, such as that of {graph.negative[0]}."
        )
    assumed += graph.assumed
    scaler = _Scaler(path, tasks.sizes == "as-written", assumed)
    mean_bytes = mean_of(tasks.input_bytes)
    mean_cycles = mean_of(tasks.cycles) if tasks.cycles else mean_bytes * mean_of(tasks.cycles_per_byte)
    has_flows = tasks.data == "flows"

    work = graph.work
    if graph.work_unit == "bytes" and not tasks.cycles_per_unit:
        work = dict.fromkeys(work)  # Bytes to process say nothing of the cycles, unless the scenario does.
    cycles_per_unit = tasks.cycles_per_unit or graph.cycles_per_unit
    origin = f"its work in {graph.work_unit}"
    cycles = _times(work, scaler.factor("cycles", origin, work, cycles_per_unit, mean_cycles, graph.has_own_cycles))

    inputs = graph.bytes_in(fed_by_edges=has_flows)
    bytes_per_unit = tasks.bytes_per_unit or 1.0
    factor = scaler.factor("input bytes", "its data sizes", inputs, bytes_per_unit, mean_bytes, graph.has_own_bytes)
    inputs = _times(inputs, factor)
    outputs: Sizes = dict.fromkeys(work)
    edges: dict[str, Sizes] = {name: {} for name in work}

    if has_flows:
        for (source, target), size in graph.edges.items():
            edges[target][source] = None if size is None else size * factor
        fed = [name for name in work if edges[name]]
        inputs |= dict.fromkeys(fed, 0.0)
        if not tasks.output_bytes:
            outputs = _times(graph.bytes_out(), factor)
        if ignored := sum(name in graph.input_bytes for name in fed):
            assumed.append(f"The {ignored:,} subtasks that have an input and predecessors take in only their edges.")
    elif any(graph.edges.values()):
        assumed.append(UPLOADED)
    if graph.exit_output_bytes and tasks.sizes == "as-written" and not tasks.output_bytes:
        outputs |= _times(graph.exit_output_bytes, factor)
        assumed.append("An exit's output is its `expect_size`.")
    return Workload(path, tasks, graph, cycles, inputs, outputs, edges, scaler.rule, assumed)


def _times(sizes: Sizes, factor: float) -> Sizes:
    return {name: None if size is None else size * factor for name, size in sizes.items()}
