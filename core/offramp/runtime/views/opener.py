"""The tables in which a process opens its RVs' decisions."""

from collections.abc import Container, Mapping

import numpy as np

from offramp.model.action import Action
from offramp.model.deciding import PolicySpec
from offramp.model.episode import NOBODY
from offramp.model.heft.plan import shared_plan
from offramp.model.observation import new_observations
from offramp.model.tables import Table, new_table, table_of
from offramp.model.view import View, new_views, view_at
from offramp.model.work import RvState
from offramp.policies.describer import Describer
from offramp.protocol.briefing import ShardWorld
from offramp.runtime.views.kernels import RsuReading, SvReading, open_local_view, open_view, rewind
from offramp.runtime.views.loads import Loads
from offramp.runtime.views.sv_readings import SvReadings
from offramp.runtime.views.work_tables import new_work
from offramp.wire.v1.offloading_pb2 import Outlook, SvStatus


class ViewOpener:
    """Reads outlooks into the model's tables, and opens decisions there.

    Each of the world's members has a view, which holds until its next decision, and a row of `specs`. All of them share
    the loads in `work`, which hold only until the next outlook is read.
    """

    def __init__(self, world: ShardWorld, observations: int) -> None:
        self._world = world
        tables = world.tables
        self.work = new_work(tables)
        self.rv_states = new_table(RvState, len(world.vehicles))
        self.rv_states["vehicle"] = np.arange(len(world.vehicles))
        rewind(tables, self.work, self.rv_states)

        views = new_views(len(world.members) + 1, len(world.rsus), len(world.sv_rows), len(tables.flows))
        self.views = {name: view_at(views, row) for row, name in enumerate(world.members)}
        self._spare_view = view_at(views, len(world.members))
        self._history_bytes = views.history.data.cast("B")
        self._sv_readings = SvReadings(world)
        self.loads = Loads(world, self.work)
        self.observations = new_observations(observations)
        self.specs = table_of(PolicySpec, [PolicySpec()] * len(world.vehicles))
        self.plain_action = new_table(Action, 1)
        self.describer = Describer(
            world.episode,
            tables,
            self.work,
            world.directory,
            world.task_names,
            world.class_names,
            world.attribute_names,
        )

    def read_rsu(self, outlook: Outlook, round_trip_s: float = 0.0, radio_wait_s: float = 0.0) -> RsuReading:
        shares = outlook.shares
        return RsuReading(
            row=self._world.rsu_rows[outlook.sender],
            empty_s=outlook.free_s,
            jobs=outlook.jobs,
            incoming=outlook.incoming,
            incoming_cycles=outlook.uploading_cycles,
            uploads=outlook.uploads,
            downloads=outlook.downloads,
            round_trip_s=float(round_trip_s),
            other_rvs=outlook.other_rvs,
            others_subtasks=outlook.others_subtasks,
            radio_wait_s=float(radio_wait_s),
            held_shares=shares.held,
            waiting_shares=shares.waiting,
            incoming_spare=shares.incoming_spare,
        )

    def read_vehicles(
        self, outlook: Outlook, last_choices: bytes, heard: Mapping[str, SvStatus], refused: Container[str]
    ) -> Table[SvReading]:
        """Take in the RVs' last choices, and return the SVs. Both hold until the next call."""
        self._history_bytes[:] = (last_choices + outlook.neighbour_choices).ljust(len(self._history_bytes), b"\0")
        return self._sv_readings.of(outlook.service_vehicles[:], heard, refused)

    def open(
        self,
        rv_state: RvState,
        view: View,
        subtask: int,
        now_s: float,
        rsu: RsuReading,
        svs: Table[SvReading],
        row: int,
    ) -> tuple[int, int, int]:
        """Do `open_view`. An observation goes into that row, and a plain policy's action into `plain_action`."""
        world = self._world
        return open_view(
            world.tables,
            self.work,
            rv_state,
            view,
            subtask,
            float(now_s),
            rsu,
            world.rsus_by_x,
            world.longest_range_m,
            svs,
            self.specs,
            shared_plan(),
            self.observations,
            row,
            self.plain_action,
        )

    def due_subtask(self, rv_state: RvState, now_s: float) -> int:
        """Return the subtask that is due, with no server in view."""
        no_svs = self._sv_readings.of([], {}, ())
        subtask, _, _ = self.open(rv_state, self._spare_view, NOBODY, now_s, RsuReading(), no_svs, 0)
        return subtask

    def local_view(self, subtask: int, rsu: int, now_s: float) -> View:
        """Return a view for running that subtask on its RV. It holds until the next call."""
        open_local_view(self._world.tables, self.work, self._spare_view, subtask, rsu, float(now_s))
        return self._spare_view
