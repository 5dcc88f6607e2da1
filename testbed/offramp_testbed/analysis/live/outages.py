"""The times in which the BS's snapshots did not reach the RSUs. RVs then know of no server but their nearest RSU."""

from offramp.wire.v1.base_station_pb2 import Health

LONGEST_OUTAGE_S = 60.0
"""The wall time that Redis has to come back in."""

_LONGEST_AT_THE_END_S = 5.0


class SnapshotOutages:
    """Adds up the outages, by the BS's clock. `cause` is the present one's, and `failure` why the run failed."""

    def __init__(self) -> None:
        self.cause = ""
        self.failure: str | None = None
        self.total_s = 0.0
        self._length_s = 0.0
        self._noted_s = 0.0
        self._have_arrived = False

    def take(self, health: Health, unix_s: float) -> None:
        self.note_time(unix_s)
        if health.up:
            self._have_arrived = True
            self._length_s = 0.0
        self.cause = "" if health.up else health.cause

    def note_time(self, unix_s: float) -> None:
        if self.cause:
            passed_s = max(unix_s - self._noted_s, 0.0)
            self._length_s += passed_s
            self.total_s += passed_s
        self._noted_s = max(self._noted_s, unix_s)
        if self._length_s > LONGEST_OUTAGE_S:
            self._fail()

    def note_end(self, unix_s: float) -> None:
        """Note the run's end. It has failed if snapshots never came, or never came back."""
        self.note_time(unix_s)
        if self.cause and (not self._have_arrived or self._length_s > _LONGEST_AT_THE_END_S):
            self._fail()

    def _fail(self) -> None:
        how_long = f"for {self._length_s:.0f} s" if self._have_arrived else "at all"
        self.failure = self.failure or f"RSUs got no snapshot from the BS {how_long}: {self.cause}"
