"""A row for each ended task, each of its subtasks and their radio legs, as in the CSV files and under `--tasks`."""

import bisect
import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.inputs.trace import Trace
from offramp.model.action import ACTION_FIELDS, DEFAULT
from offramp.model.episode import Subtask, Task, Vehicle
from offramp.model.failures import FAILURES
from offramp.model.kinds import KINDS
from offramp.model.legs import Hop
from offramp.model.tables import Table, records_of
from offramp.model.work import DONE, SKIPPED, Progress
from offramp.results import SUBTASK_FIGURES, SUBTASK_STATES, Outcome, Row
from offramp.runs.columns import Column, Columns, Labels, as_csv, as_dictionaries, as_list, as_nested_json
from offramp.runs.phases import REST_TIMES
from offramp.task_rows import SUBMITTED

if TYPE_CHECKING:
    from offramp.episodes import World

_SUBTASKS_A_PIECE = 1600  # Its text takes about 2 MB while it is made.
_TASK_FIGURES = ("delay_s", "energy_j", "cost", "missed", "over_energy_limit")
_KIND_NAMES = [*(kind.name for kind in KINDS), ""]
_NO_KIND = len(KINDS)


class CsvRows(NamedTuple):
    """The header and some lines of tasks.csv, subtasks.csv and hops.csv."""

    tasks: tuple[bytes, bytes]
    subtasks: tuple[bytes, bytes]
    hops: tuple[bytes, bytes]


class Piece(NamedTuple):
    """Some whole tasks of one episode. `ends` has the row at which each one's subtasks end."""

    number: int
    tasks: Columns
    subtasks: Columns
    hops: Columns
    ends: list[int]

    def as_csv(self) -> CsvRows:
        return CsvRows(as_csv(self.tasks), as_csv(self.subtasks), as_csv(self.hops))

    def by_task_id(self, *, name_episode: bool) -> dict[str, Row]:
        """Return the tasks by id, each with its subtasks by id."""
        names = as_list(self.subtasks["subtask"])
        subtasks = as_dictionaries(_figures(self.subtasks))
        tasks = zip(self._keys(name_episode), as_dictionaries(_figures(self.tasks)), self._spans(), strict=True)
        return {key: task | {"subtasks": dict(zip(names[own], subtasks[own], strict=True))} for key, task, own in tasks}

    def as_json(self, *, name_episode: bool) -> bytes:
        """Return the members of `by_task_id` as JSON, on one line."""
        keys = Labels(self._keys(name_episode), np.arange(len(self.ends)))
        tasks = _figures(self.tasks)
        subtasks = _figures(self.subtasks)
        return as_nested_json(keys, tasks, "subtasks", self.subtasks["subtask"], subtasks, self.ends)

    def without(self, column: str) -> "Piece":
        return self._replace(tasks={name: own for name, own in self.tasks.items() if name != column})

    def _keys(self, name_episode: bool) -> list[str]:
        ids = as_list(self.tasks["task"])
        return [f"{self.number}/{name}" for name in ids] if name_episode else ids

    def _spans(self) -> Iterator[slice]:
        return itertools.starmap(slice, itertools.pairwise([0, *self.ends]))


def _figures(columns: Columns) -> Columns:
    return {name: own for name, own in columns.items() if name not in ("episode", "task", "subtask")}


class RowMaker:
    """Makes the rows of a world's episodes. With `policies`, the name of each RV's policy, tasks get that column."""

    def __init__(self, world: "World", policies: Mapping[str, str] | None = None) -> None:
        self._world = world
        self._policies = policies
        self._are_listed = isinstance(world.resolved.scenario.tasks, list)
        self._subtask_id_lists: dict[object, list[str]] = {}

    def pieces(self, outcome: Outcome) -> Iterator[Piece]:
        """Yield the ended tasks, some at a time, since an episode may have millions of rows."""
        figures = {name: getattr(outcome, name) for name in _TASK_FIGURES}
        ended = np.flatnonzero(outcome.ended)
        piece_of = outcome.tasks["subtask_count"][ended].cumsum() // _SUBTASKS_A_PIECE
        if not len(ended):
            return
        hops = outcome.hops()
        for rows in np.split(ended, np.flatnonzero(np.diff(piece_of)) + 1):
            own_figures = {name: own[rows] for name, own in figures.items()}
            yield self._piece(outcome, outcome.tasks[rows], own_figures, outcome.failure[rows], hops)

    def _piece(
        self, outcome: Outcome, tasks: Table[Task], figures: Columns, failure: NDArray[np.int8], hops: Table[Hop]
    ) -> Piece:
        world = self._world
        records = records_of(Task, tasks)
        counts = tasks["subtask_count"]
        ids = list(map(world.task_id, records))
        ends = counts.cumsum()
        owners = np.arange(len(tasks)).repeat(counts)
        positions = np.arange(ends[-1]) - (ends - counts)[owners]
        rows = tasks["first_subtask"][owners] + positions
        subtasks = _taken(outcome.episode.subtasks, rows)
        progress = _taken(outcome.progress, rows)
        if failure.any():
            progress = _without_unreached(progress)
        used, vehicle_codes = np.unique(tasks["vehicle"], return_inverse=True)
        vehicles = [world.resolved.vehicle_ids[row] for row in used.tolist()]
        of_tasks: dict[str, Column] = {
            "episode": np.full(len(tasks), outcome.number),
            "task": Labels(ids, np.arange(len(tasks))),
            "vehicle": Labels(vehicles, vehicle_codes),
            **{name: tasks[name] for name in ("release_s", "deadline_s")},
            **figures,
            "class": Labels([*world.class_names, ""], tasks["task_class"]),  # NOBODY counts from the end.
            "priority": tasks["priority"],
        }
        if self._policies is not None:
            of_tasks["policy"] = Labels([self._policies[name] for name in vehicles], vehicle_codes)
        of_tasks["failure"] = Labels(FAILURES, failure)
        if world.resolved.sampling and world.resolved.trace:
            of_tasks |= _track_columns(world.resolved.trace, outcome.episode.vehicles[used], vehicle_codes)
        task_ids = Labels(ids, owners)
        subtask_ids = self._subtask_ids(records, owners, positions)
        of_subtasks: dict[str, Column] = {
            "episode": np.full(len(rows), outcome.number),
            "task": task_ids,
            "subtask": subtask_ids,
            **{name: subtasks[name] for name in ("input_bytes", "cycles")},
            **self._places(progress),
            **{name: progress[name] for name in SUBTASK_FIGURES},
            "output_bytes": subtasks["output_bytes"],
            "kind": Labels(_KIND_NAMES, progress["kind"]),
            "link_wait_s": progress["link_wait_s"],
            "state": Labels(SUBTASK_STATES, progress["state"] - DONE),
        }
        if world.resolved.scenario.actions:
            of_subtasks |= _action_columns(subtasks, progress)
        of_hops = self._hops(outcome.number, hops, rows, task_ids, subtask_ids)
        return Piece(outcome.number, of_tasks, of_subtasks, of_hops, ends.tolist())

    def _hops(self, number: int, hops: Table[Hop], rows: NDArray[np.int64], tasks: Labels, subtasks: Labels) -> Columns:
        """Return the columns of the hops of the subtasks in those rows, which have those ids."""
        first = bisect.bisect_left(hops["subtask"], rows[0])
        end = bisect.bisect_right(hops["subtask"], rows[-1])
        hops = hops[first:end]
        owners = rows.searchsorted(hops["subtask"])
        is_own = rows[owners] == hops["subtask"]  # An unfinished task may lie in between.
        owners = owners[is_own]
        return {
            "episode": np.full(len(owners), number),
            "task": Labels(tasks.values, tasks.codes[owners]),
            "subtask": Labels(subtasks.values, subtasks.codes[owners]),
            "sender": self._node_ids(hops["source"][is_own]),
            "receiver": self._node_ids(hops["target"][is_own]),
            "start_s": hops["start_s"][is_own],
            "end_s": hops["end_s"][is_own],
        }

    def _node_ids(self, nodes: NDArray[np.int32]) -> Labels:
        used, codes = np.unique(nodes, return_inverse=True)
        return Labels([self._world.directory.node_ids[node] for node in used.tolist()], codes)

    def _subtask_ids(self, tasks: list[Task], owners: NDArray[np.int64], positions: NDArray[np.int64]) -> Labels:
        """Return the column of subtask ids. Drawn tasks of one class, graph and size share theirs, which are cached."""
        ids = list[str]()
        firsts = list[int]()
        known = dict[object, int]()
        for task in tasks:
            has_own = self._are_listed or task.graph == SUBMITTED
            shape = task.graph, task.task_class, task.subtask_count, task.label * has_own
            if shape not in known:
                known[shape] = len(ids)
                own = self._subtask_id_lists.get(shape)
                if not own:
                    own = [self._world.subtask_id(task, position) for position in range(task.subtask_count)]
                    if not has_own:
                        self._subtask_id_lists[shape] = own
                ids += own
            firsts.append(known[shape])
        return Labels(ids, np.array(firsts)[owners] + positions)

    def _places(self, progress: Table[Progress]) -> Columns:
        """Return the columns `place` and `server`, which follow from the kind, the server and the nearest RSU."""
        directory = self._world.directory
        servers = progress["server"].astype(np.int64)
        is_nearest = servers == progress["via"]
        combined = (2 * servers + is_nearest) * len(_KIND_NAMES) + progress["kind"]
        used, codes = np.unique(combined, return_inverse=True)
        examples = np.zeros(len(used), np.int64)  # A row for each distinct place.
        examples[codes] = np.arange(len(codes))
        fields = (progress[name][examples].tolist() for name in ("kind", "server", "via"))
        names = []
        server_ids = []
        for kind, server, via in zip(*fields, strict=True):
            is_skipped = kind == _NO_KIND
            names.append("" if is_skipped else directory.place_name(kind, server, via))
            server_ids.append("" if is_skipped else directory.server_id(kind, server))
        return {"place": Labels(names, codes), "server": Labels(server_ids, codes)}


def _track_columns(trace: Trace, vehicles: Table[Vehicle], codes: NDArray[np.intp]) -> Columns:
    """Return which of the trace's vehicles each task's RV drove as, and the file's time at the episode's start."""
    tracks = np.searchsorted(trace.first_samples, vehicles["first_sample"])
    return {
        "trace_vehicle": Labels([trace.ids[track] for track in tracks.tolist()], codes),
        "trace_start_s": trace.origin_s + vehicles["trace_start_s"][codes],
    }


def _action_columns(subtasks: Table[Subtask], progress: Table[Progress]) -> Columns:
    """Return what each action set, or NaN. A split's sizes are those of the part that went away."""
    is_decided = progress["state"] != SKIPPED
    chosen = {
        name: np.where(is_decided & (progress[name] != DEFAULT), progress[name], np.nan) for name in ACTION_FIELDS
    }
    is_split = ~np.isnan(chosen["fraction"])
    away = np.where(is_split, chosen["fraction"], 1.0)
    sizes = {name: away * subtasks[name] for name in ("input_bytes", "cycles", "output_bytes")}
    rest = {name: np.where(is_split & np.isfinite(progress[name]), progress[name], np.nan) for name in REST_TIMES}
    return sizes | chosen | rest


def _without_unreached(progress: Table[Progress]) -> Table[Progress]:
    """Return a copy with NaN for the times that a failed task's subtasks never reached, and no kind for the skipped."""
    progress = copy.copy(progress)
    is_skipped = progress["state"] == SKIPPED
    progress["kind"][is_skipped] = _NO_KIND
    for name in ("decided_s", "joined_s", "compute_start_s", "compute_end_s"):
        progress[name][is_skipped | np.isinf(progress[name])] = np.nan
    for name in ("link_wait_s", "upload_s", "fetch_s", "download_s"):
        progress[name][is_skipped] = 0.0
    return progress


def _taken(table: Table[Any], rows: NDArray[np.int64]) -> Table[Any]:
    """Return those rows, as a view if they lie side by side, since NumPy copies records slowly."""
    return table[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else table[rows]
