"""Makes a `Decision` of an open view, in the simulator and in a live RV alike.

Live, other RVs' news may have overwritten the computers' loads by then, so all that changes is read from the view.
This is most of what a user's function costs, so each object is filled as a draft and then sealed, with no constructor.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from offramp.model import episode as tables
from offramp.model import view as places
from offramp.model.allowed import allowed_keys, can_split
from offramp.model.episode import NOBODY, Episode
from offramp.model.inputs import flow_bytes, stays_away
from offramp.model.kinds import KINDS, LOCAL, SV, Directory
from offramp.model.nodes import attributes_row, node_of_place
from offramp.model.resource import DISCIPLINES
from offramp.model.tables import as_record, records_of
from offramp.model.work import UNDECIDED, Work
from offramp.policies.attributes import NO_ATTRIBUTES, Attributes, attributes_of
from offramp.policies.decision import Decision, Input, Place, Subtask, Task, Vehicle, draft_of
from offramp.policies.expecting import Expecter
from offramp.policies.fields import bytes_of, fields_of

TaskNames = Callable[[int], tuple[str, Sequence[str]]]
"""From a task's row to its id and its subtasks' ids."""

_POINT = fields_of(
    places.Viewpoint,
    "rv task subtask now_s x_m y_m speed_mps radio_wait_s other_rvs others_subtasks random far_count place_count",
)
_PEER = fields_of(places.Peer, "server held distance_m contact_s uploads downloads budget_left_j")
_PLACE = fields_of(
    places.Place,
    "kind server peer rate_bps cpu_hz cores load is_full link_wait_s backlog_s run_s inputs_s return_s "
    "expected_delay_s expected_energy_j expected_cost",
)
_TASK = fields_of(tables.Task, "release_s deadline_s first_subtask subtask_count priority task_class drops")
_SUBTASK = fields_of(
    tables.Subtask, "key input_bytes cycles first_edge edge_count scripted_kind output_bytes flow_count"
)

_DecisionDraft = draft_of(Decision)
_InputDraft = draft_of(Input)
_PlaceDraft = draft_of(Place)
_SubtaskDraft = draft_of(Subtask)
_TaskDraft = draft_of(Task)
_VehicleDraft = draft_of(Vehicle)


class _DescribedTask(NamedTuple):
    """A task, the row of its first subtask, and each subtask's `_SUBTASK` fields.

    `flows` has the bytes that a subtask gets from each of its sources, by the positions of the two.
    """

    task: Task
    first: int
    subtask_fields: list[tuple[Any, ...]]
    flows: dict[int, dict[int, float]]


def _attributes_in(episode: Episode, names: tuple[str, ...], row: int) -> Attributes:
    return attributes_of(names, episode.attributes[row].tolist()) if names else NO_ATTRIBUTES


def _names_of(
    episode: Episode,
    directory: Directory,
    disciplines: list[str],
    attributes_at: Callable[[int], Attributes],
    kind: int,
    row: int,
    nearest_rsu: int,
) -> tuple[str, str, str, str, Attributes]:
    """Return a place's name, kind, owner, discipline and attributes. The local place's row is its RV's."""
    owner = directory.vehicle_ids[row] if kind == LOCAL else directory.server_id(kind, row)
    node = node_of_place(episode, row, kind, row)
    return directory.place_name(kind, row, nearest_rsu), KINDS[kind].name, owner, disciplines[node], attributes_at(node)


def _input(source: str | None, size_bytes: float, holder: str) -> Input:
    draft = _InputDraft()
    draft.source = source
    draft.size_bytes = size_bytes
    draft.holder = holder
    draft.__class__ = Input
    sealed: Input = draft
    return sealed


class Describer:
    """Describes one episode's decisions. It keeps each task from its first decision to its last."""

    def __init__(
        self,
        number: int,
        episode: Episode,
        work: Work,
        directory: Directory,
        task_names: TaskNames,
        class_names: Sequence[str],
        attribute_names: Sequence[str],
    ) -> None:
        self._number = number
        self._episode = episode
        self._work = work
        self._directory = directory
        self._task_names = task_names
        self._class_names = class_names
        self._described_tasks = dict[int, _DescribedTask]()
        self._states = work.progress["state"].data
        self._kinds = work.progress["kind"].data
        self._servers = work.progress["server"].data
        self._fractions = work.progress["fraction"].data
        self._vehicles = records_of(tables.Vehicle, episode.vehicles)
        self._successors = episode.edges["successor"].data
        self._tasks = bytes_of(episode.tasks)
        self._subtasks = bytes_of(episode.subtasks)
        self._first_task_attributes = attributes_row(episode, 0)
        self._view: places.View | None = None
        disciplines = [DISCIPLINES[code] for code in work.resources["discipline"].tolist()]
        self._attributes_at = functools.partial(_attributes_in, episode, tuple(attribute_names))
        self._names_of = functools.cache(
            functools.partial(_names_of, episode, directory, disciplines, self._attributes_at)
        )
        self._constants = constants = as_record(tables.Constants, episode.constants)
        self._actions = allowed_keys(constants)
        self._execution = "concurrent" if constants.concurrent else "parallel" if constants.parallel else "serial"
        if constants.immediate:
            self._execution = "immediate"

    def forget(self, task: int) -> None:
        """Forget a task whose row goes to another. It may have ended in a fallback, with no last decision."""
        self._described_tasks.pop(task, None)

    def describe(self, view: places.View) -> Decision:
        """Return the decision that is open in the view."""
        if view is not self._view:
            self._view = view
            self._view_bytes = list(map(bytes_of, (view.point, view.peers, view.places)))
            self._expecter = Expecter(self._episode, self._work, view)
        point, peers, open_places = self._view_bytes
        rv, task_row, row, time_s, x_m, y_m, speed_mps, radio_wait_s, other_rvs, others, random, far_count, count = (
            _POINT.unpack(point)
        )
        described_task = self._described_tasks.pop(task_row, None) or self._read_task(task_row)
        task, first, subtask_fields, flows = described_task
        position = row - first
        subtask = task.subtasks[position]
        remaining = []
        for at, one in enumerate(task.subtasks, first):
            if self._states[at] == UNDECIDED and at != row:
                remaining.append(one)
        if remaining:
            self._described_tasks[task_row] = described_task
        rv_id = self._directory.vehicle_ids[rv]
        inputs = [_input(None, subtask.input_bytes, rv_id)] if subtask.input_bytes else []
        stored = {rv_id: subtask.input_bytes}
        for source, size_bytes in flows[position].items() if position in flows else ():
            kind = self._kinds[first + source]
            is_far = stays_away(kind, self._fractions[first + source])
            holder = self._directory.server_id(kind, self._servers[first + source]) if is_far else rv_id
            inputs.append(_input(task.subtasks[source].id, size_bytes, holder))
            stored[holder] = stored.get(holder, 0.0) + size_bytes
        key, _, _, _, _, scripted_kind, _, _ = subtask_fields[position]
        described_places = self._places(open_places[: count * _PLACE.size], peers, rv, stored)
        vehicle = _VehicleDraft()
        vehicle.attributes = described_places[0].attributes
        vehicle.id = rv_id
        vehicle.x_m = x_m
        vehicle.y_m = y_m
        vehicle.speed_mps = speed_mps
        vehicle.cpu_hz = self._vehicles[rv].cpu_hz
        vehicle.tx_power_w = self._vehicles[rv].tx_power_w
        vehicle.__class__ = Vehicle

        decision = _DecisionDraft()
        decision.places = described_places
        decision.subtask = subtask
        decision.task = task
        decision.remaining = tuple(remaining)
        decision.vehicle = vehicle
        decision.time_s = time_s
        decision.delay_weight = self._constants.delay_weight
        decision.miss_penalty = self._constants.miss_penalty
        decision.execution = self._execution
        decision.inputs = tuple(inputs)
        decision.other_rvs = other_rvs
        decision.others_subtasks = others
        decision.radio_wait_s = radio_wait_s
        decision.actions = self._actions
        decision.can_split = can_split(self._constants, far_count)
        decision._expecter = self._expecter
        decision._scripted_kind = scripted_kind
        decision._episode = self._number
        decision.random = random
        decision._subtask_key = key
        decision.__class__ = Decision
        sealed: Decision = decision
        return sealed

    def _places(self, rows: memoryview, peers: memoryview, rv: int, stored: dict[str, float]) -> tuple[Place, ...]:
        """Return a `Place` for each row. `stored` has the bytes of the subtask's inputs, by who holds them."""
        nearest_rsu = _PEER.unpack_from(peers)
        nearest = nearest_rsu[0]
        described = []
        for fields in _PLACE.iter_unpack(rows):
            place = _PlaceDraft()
            (
                kind,
                server,
                peer,
                place.rate_bps,
                place.cpu_hz,
                place.cores,
                place.load,
                place.is_full,
                place.link_wait_s,
                place.backlog_s,
                place.run_s,
                place.inputs_s,
                place.return_s,
                place.expected_delay_s,
                place.expected_energy_j,
                place.expected_cost,
            ) = fields
            place.name, place.kind, owner, place.discipline, place.attributes = self._names_of(
                kind, rv if kind == LOCAL else server, nearest
            )
            place.server = owner
            place.stored_bytes = stored.get(owner, 0.0)
            if kind == SV:
                seen = _PEER.unpack_from(peers, peer * _PEER.size)
                _, place.held, place.distance_m, place.contact_s, place.uploads, place.downloads, budget_left_j = seen
                place.budget_left_j = budget_left_j
                place.coverage_s = math.inf
            elif kind == LOCAL:
                place.held = False
                place.server = place.rate_bps = place.contact_s = place.budget_left_j = None
                place.distance_m = 0.0
                place.uploads = place.downloads = 0
                place.coverage_s = math.inf
            else:
                place.held = False
                place.contact_s = place.budget_left_j = None
                way = _PEER.unpack_from(peers, peer * _PEER.size) if peer else nearest_rsu
                _, _, place.distance_m, place.coverage_s, place.uploads, place.downloads, _ = way
            place.__class__ = Place
            described.append(place)
        return tuple(described)

    def _read_task(self, row: int) -> _DescribedTask:
        release_s, deadline_s, first, count, priority, task_class, drops = _TASK.unpack_from(
            self._tasks, row * _TASK.size
        )
        task_id, ids = self._task_names(row)
        parts = list(_SUBTASK.iter_unpack(self._subtasks[first * _SUBTASK.size : (first + count) * _SUBTASK.size]))
        predecessors: list[list[str]] = [[] for _ in parts]
        subtasks = []
        has_flows = False
        for name, (_, input_bytes, cycles, first_edge, edges, _, output_bytes, flow_count) in zip(
            ids, parts, strict=True
        ):
            successors = []
            for successor in self._successors[first_edge : first_edge + edges]:
                predecessors[successor].append(name)
                successors.append(ids[successor])
            subtask = _SubtaskDraft()
            subtask.id = name
            subtask.input_bytes = input_bytes
            subtask.cycles = cycles
            subtask.output_bytes = output_bytes
            subtask.successors = tuple(successors)
            subtask.successor_bytes = (0.0,) * edges
            subtasks.append(subtask)
            has_flows = has_flows or flow_count
        for subtask, names in zip(subtasks, predecessors, strict=True):
            subtask.predecessors = tuple(names)
            subtask.predecessor_bytes = (0.0,) * len(names)
        flows = self._read_flows(first, subtasks) if has_flows else {}
        for subtask in subtasks:
            subtask.__class__ = Subtask
        class_name = None if task_class == NOBODY else self._class_names[task_class]
        task = _TaskDraft()
        task.id = task_id
        task.release_s = release_s
        task.deadline_s = deadline_s
        task.subtasks = tuple(subtasks)
        task.priority = priority
        task.class_name = class_name
        task.on_deadline = "drop" if drops else "finish"
        task.attributes = self._attributes_at(self._first_task_attributes + row)
        task.__class__ = Task
        return _DescribedTask(task, first, parts, flows)

    def _read_flows(self, first: int, subtasks: list[Any]) -> dict[int, dict[int, float]]:
        """Return each subtask's bytes by their source, and give the drafted subtasks' edges those bytes."""
        parts = records_of(tables.Subtask, self._episode.subtasks[first : first + len(subtasks)])
        flows = {}
        sizes = {}
        for at, part in enumerate(parts):
            own = records_of(tables.Flow, self._episode.flows[part.first_flow : part.first_flow + part.flow_count])
            flows[at] = {flow.source: size for flow in own if (size := flow_bytes(flow, parts[flow.source]))}
            for source, size_bytes in flows[at].items():
                sizes[subtasks[source].id, subtasks[at].id] = size_bytes
        for one in subtasks:
            one.predecessor_bytes = tuple([sizes.get((name, one.id), 0.0) for name in one.predecessors])
            one.successor_bytes = tuple([sizes.get((one.id, name), 0.0) for name in one.successors])
        return flows
