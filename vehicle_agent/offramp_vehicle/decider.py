"""From an RSU's outlook to a place, by the same compiled rules as in the simulator."""

import itertools
from collections.abc import Container, Mapping

import numpy as np

from offramp.model.observation import CLOSED, Scales, actor_inputs, new_observations
from offramp.model.ordering import Entry
from offramp.model.places import LAST_CHOICES, NEAREST_RVS, NEAREST_SVS, Place, Sighting, View, Viewpoint
from offramp.model.tables import new_table, table_of
from offramp.model.tasks import Progress, Work, Worker
from offramp.model.world import NOBODY
from offramp.policies import Policy
from offramp.policies.plain import BY_ACTOR, SCRIPTED, PlainPolicy, closed_place_error
from offramp.wire.member import motion_message
from offramp.wire.scene import Scene
from offramp.wire.v1.offloading_pb2 import OffloadingRequest, Outlook, SvStatus
from offramp_vehicle.kernels import SvReport, open_view


class Decider:
    """Serves all the RVs of a process, one decision at a time: `request`, then `observe`, then `choose`."""

    def __init__(self, scene: Scene, policy: Policy, first_number: int = 1) -> None:
        self.scene, self._policy = scene, policy
        self.numbers = itertools.count(first_number)
        self._code = policy.code if isinstance(policy, PlainPolicy) else BY_ACTOR
        scene.tables.constants.listed_order |= self._code == SCRIPTED
        subtasks, servers = len(scene.tables.subtasks), 1 + len(scene.sv_rows)
        self.work = Work(new_table(Progress, subtasks), new_table(Entry, subtasks))
        history = np.zeros((1 + NEAREST_RVS, LAST_CHOICES), np.int8)
        sightings, places = new_table(Sighting, servers), new_table(Place, 1 + servers)
        self._view = View(new_table(Viewpoint, 1)[0], sightings, places, history, new_table(Entry, NEAREST_SVS))
        self._history_bytes = history.data.cast("B")
        self._reports = new_table(SvReport, servers)
        scales = new_table(Scales, 1) if isinstance(policy, PlainPolicy) else table_of(Scales, [policy.scales])
        self._scales, self._observation = scales[0], new_observations(1)
        self.inputs = actor_inputs(self._observation, slice(1))
        self._choice = CLOSED

    def new_worker(self, name: str) -> Worker:
        worker = new_table(Worker, 1)[0]
        worker.vehicle = self.scene.rv_rows[name]
        return worker

    def request(self, name: str, now_s: float, last_choices: bytes) -> OffloadingRequest:
        scene = self.scene
        here = scene.where(scene.rv_rows[name], now_s)
        return OffloadingRequest(
            episode=scene.episode,
            sender=name,
            receiver=scene.rsu_ids[scene.nearest_rsu(here)],
            number=next(self.numbers),
            motion=motion_message(here, now_s),
            last_choices=last_choices,
        )

    def due_subtask(self, worker: Worker, now_s: float) -> int:
        """Open the decision with no server in view."""
        return self._open(worker, now_s, (NOBODY, 0.0, 0, 0.0), 0)

    def observe(
        self,
        worker: Worker,
        now_s: float,
        outlook: Outlook,
        last_choices: bytes,
        heard: Mapping[str, SvStatus],
        refused: Container[str],
    ) -> int:
        """Open the decision and return its subtask. What SVs have told this RV may be newer than the outlook."""
        scene, reports = self.scene, []
        for relayed in outlook.service_vehicles:
            name = relayed.sender
            sv = own if (own := heard.get(name)) and own.motion.at_s >= relayed.motion.at_s else relayed
            row, motion = scene.sv_rows[name], sv.motion
            lease = (scene.rv_rows.get(sv.holder, NOBODY), sv.lease_slot, sv.spent_j)
            state = (row, scene.vehicles[row].key, name in refused, sv.cpu_hz, sv.energy_budget_j, sv.free_s)
            whereabouts = (motion.at_s, motion.x_m, motion.y_m, motion.vx_mps, motion.vy_mps, motion.on_road)
            reports.append(lease + state + whereabouts)
        self._reports[: len(reports)] = reports
        self._history_bytes[:] = (last_choices + outlook.neighbour_choices).ljust(len(self._history_bytes), b"\0")
        mec = (scene.rsu_rows[outlook.sender], outlook.free_s, outlook.uploads, outlook.uploading_cycles)
        subtask = self._open(worker, now_s, mec, len(reports))
        if self._choice == CLOSED and isinstance(self._policy, PlainPolicy):
            task = scene.task_ids[scene.vehicles[worker.vehicle].first_task + worker.tasks_done]
            raise closed_place_error(self._policy, task, scene.subtask_ids[subtask], now_s)
        return subtask

    def choose(self) -> Place:
        if not isinstance(self._policy, PlainPolicy):
            self._choice = self._observation.place.item(self._policy.choose_one(self.inputs))
        return Place(*self._view.places.item(self._choice))

    def _open(self, worker: Worker, now_s: float, mec: tuple[int, float, int, float], sv_count: int) -> int:
        situation = (self.scene.tables, self.work, worker, self._view, now_s, mec, self._reports[:sv_count])
        subtask, self._choice = open_view(*situation, self._code, self._scales, self._observation)
        return subtask
