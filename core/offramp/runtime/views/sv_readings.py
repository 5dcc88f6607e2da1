"""SVs' statuses, as the rows that compiled code reads."""

import functools
from collections.abc import Container, Mapping, Sequence

import numpy as np

from offramp.model.episode import NOBODY
from offramp.model.tables import Table, new_table
from offramp.protocol.briefing import ShardWorld
from offramp.runtime.views.kernels import SvReading
from offramp.wire.v1.offloading_pb2 import SvStatus

_ROW = np.asarray(new_table(SvReading, 0)).dtype
_KEPT_FOR_EACH_SV = 4  # RSUs may be a snapshot apart, and an RV may have had its own word, or a refusal.


class SvReadings:
    """Turns SVs' statuses into a table, and caches each one's row.

    A status is in every outlook for a broadcast period, and to look it up by its bytes takes a quarter as long as to
    read it.
    """

    def __init__(self, world: ShardWorld) -> None:
        self._table = new_table(SvReading, len(world.sv_rows))
        self._bytes = np.asarray(self._table).view(np.uint8).data
        self._row = functools.lru_cache(_KEPT_FOR_EACH_SV * len(world.sv_rows))(functools.partial(_as_row, world))

    def of(
        self, listed: Sequence[SvStatus], heard: Mapping[str, SvStatus], refused: Container[str]
    ) -> Table[SvReading]:
        """Return a table that holds until the next call. What SVs have told an RV may be newer than what is listed."""
        if heard:
            listed = [
                own if (own := heard.get(sv.sender)) and own.motion.at_s >= sv.motion.at_s else sv for sv in listed
            ]
        rows = b"".join([self._row(sv.SerializeToString(), bool(refused) and sv.sender in refused) for sv in listed])
        self._bytes[: len(rows)] = rows
        return self._table[: len(listed)]


def _as_row(world: ShardWorld, status: bytes, refused: bool) -> bytes:
    sv = SvStatus.FromString(status)
    motion = sv.motion
    reading = SvReading(
        row=world.sv_rows[sv.sender],
        refused=refused,
        empty_s=sv.free_s,
        jobs=sv.jobs,
        holder=world.rv_rows.get(sv.holder, NOBODY),
        slot=sv.lease_slot,
        spent_j=sv.spent_j,
        at_s=motion.at_s,
        x_m=motion.x_m,
        y_m=motion.y_m,
        vx_mps=motion.vx_mps,
        vy_mps=motion.vy_mps,
        on_road=motion.on_road,
        held_shares=sv.shares.held,
        waiting_shares=sv.shares.waiting,
    )
    return np.array([reading], _ROW).tobytes()
