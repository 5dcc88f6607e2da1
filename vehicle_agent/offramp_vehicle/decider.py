"""From an RSU's outlook to a place, by the same compiled rules as in the simulator."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from offramp.model.compute import Lease
from offramp.model.jit import kernel
from offramp.model.mobility import Motion, coast, motion_at
from offramp.model.observation import CLOSED, Observations, Scales, actor_inputs, new_observations, observe
from offramp.model.ordering import Entry
from offramp.model.places import (
    LAST_CHOICES,
    NEAREST_RVS,
    NEAREST_SVS,
    Place,
    Sighting,
    View,
    Viewpoint,
    clear_view,
    sight_rsu,
    sight_sv,
)
from offramp.model.tables import Key, Table, new_table, table_of
from offramp.model.tasks import Progress, Work, Worker, decision_is_due, open_decision
from offramp.model.world import NOBODY, Episode
from offramp.policies import Policy
from offramp.policies.plain import SCRIPTED, PlainPolicy, choose_plainly, closed_place_error
from offramp.wire.scene import Scene
from offramp.wire.v1.offloading_pb2 import Outlook, SvStatus

_BY_ACTOR = -1


@dataclass(slots=True)
class _SvReport(Lease):
    row: int = NOBODY
    key: Key = Key(0)  # noqa: RUF009 - a plain number
    refused: bool = False
    cpu_hz: float = 0.0
    energy_budget_j: float = 0.0
    free_s: float = 0.0
    at_s: float = 0.0
    x_m: float = 0.0
    y_m: float = 0.0
    vx_mps: float = 0.0
    vy_mps: float = 0.0
    on_road: bool = False


@kernel
def _is_due(episode: Episode, work: Work, worker: Worker, now_s: float) -> bool:
    return decision_is_due(episode, work, worker, now_s)


@kernel
def _open(
    episode: Episode,
    work: Work,
    worker: Worker,
    view: View,
    now_s: float,
    mec: tuple[int, float, int, float],
    svs: Table[_SvReport],
    policy: int,
    scales: Scales,
    out: Observations,
) -> int:
    """Open the decision. Return a plain policy's choice, or else write the observation."""
    here = motion_at(episode.constants, episode.vehicles[worker.vehicle], episode.samples, now_s)
    clear_view(view, now_s, here, worker.free_s)
    rsu, free_s, uploads, uploading_cycles = mec
    if rsu != NOBODY:
        sight_rsu(view, here, rsu, episode.rsus[rsu], free_s, uploads, uploading_cycles)
    for at in range(len(svs)):
        sv = svs[at]
        there = coast(Motion(sv.x_m, sv.y_m, sv.vx_mps, sv.vy_mps, sv.on_road), now_s - sv.at_s)
        seen = sight_sv(episode.constants, view, worker.vehicle, here, sv.row, sv, there, sv.free_s, sv)
        seen.usable = seen.usable and not sv.refused
    open_decision(episode, work, worker, view)
    if rsu == NOBODY:
        return CLOSED
    if policy != _BY_ACTOR:
        return choose_plainly(policy, episode, work, worker, view)
    observe(episode, work, worker, view, scales, out, 0)
    return CLOSED


class Decider:
    """Serves all the RVs of a process, one decision at a time."""

    def __init__(self, scene: Scene, policy: Policy) -> None:
        self.scene, self._policy = scene, policy
        self._code = policy.code if isinstance(policy, PlainPolicy) else _BY_ACTOR
        scene.tables.constants.listed_order |= self._code == SCRIPTED
        subtasks, servers = len(scene.tables.subtasks), 1 + len(scene.sv_rows)
        self.work = Work(new_table(Progress, subtasks), new_table(Entry, subtasks))
        history = np.zeros((1 + NEAREST_RVS, LAST_CHOICES), np.int8)
        sightings, places = new_table(Sighting, servers), new_table(Place, 1 + servers)
        self._view = View(new_table(Viewpoint, 1)[0], sightings, places, history, new_table(Entry, NEAREST_SVS))
        self._history_bytes = history.data.cast("B")
        self._reports = new_table(_SvReport, servers)
        self._scales = (
            new_table(Scales, 1)[0] if isinstance(policy, PlainPolicy) else table_of(Scales, [policy.scales])[0]
        )
        self._observation = new_observations(1)
        self._inputs = actor_inputs(self._observation, slice(1))

    def is_due(self, worker: Worker, now_s: float) -> bool:
        return _is_due(self.scene.tables, self.work, worker, now_s)

    def open_alone(self, worker: Worker, now_s: float) -> None:
        """Open the decision with no server in view, so that `worker.subtask` is the one that is due."""
        self._open(worker, now_s, (NOBODY, 0.0, 0, 0.0), 0)

    def decide(
        self,
        worker: Worker,
        now_s: float,
        outlook: Outlook,
        last_choices: bytes,
        heard: Mapping[str, SvStatus],
        refused: Container[str],
    ) -> Place:
        """`heard` is what SVs have told this RV themselves, which may be newer than the outlook."""
        scene = self.scene
        for at, status in enumerate(outlook.service_vehicles):
            own = heard.get(status.sender)
            newest = own if own and own.motion.at_s >= status.motion.at_s else status
            self._reports[at] = self._report(newest, status.sender in refused)
        self._history_bytes[:] = (last_choices + outlook.neighbour_choices).ljust(len(self._history_bytes), b"\0")
        mec = (scene.rsu_rows[outlook.sender], outlook.free_s, outlook.uploads, outlook.uploading_cycles)
        choice = self._open(worker, now_s, mec, len(outlook.service_vehicles))
        if not isinstance(self._policy, PlainPolicy):
            choice = self._observation.place[0, self._policy.choose(self._inputs)[0]]
        elif choice == CLOSED:
            task = scene.task_ids[scene.vehicles[worker.vehicle].first_task + worker.tasks_done]
            raise closed_place_error(self._policy, task, scene.subtask_ids[worker.subtask], now_s)
        return Place(*self._view.places[choice].item())  # type: ignore[attr-defined]

    def _report(self, status: SvStatus, refused: bool) -> tuple[object, ...]:
        scene, motion = self.scene, status.motion
        row = scene.sv_rows[status.sender]
        return (
            *(scene.rv_rows.get(status.holder, NOBODY), status.lease_slot, status.spent_j),
            *(row, scene.vehicles[row].key, refused, status.cpu_hz, status.energy_budget_j, status.free_s),
            *(motion.at_s, motion.x_m, motion.y_m, motion.vx_mps, motion.vy_mps, motion.on_road),
        )

    def _open(self, worker: Worker, now_s: float, mec: tuple[int, float, int, float], sv_count: int) -> int:
        situation = (self.scene.tables, self.work, worker, self._view, now_s, mec, self._reports[:sv_count])
        return _open(*situation, self._code, self._scales, self._observation)
