"""What the BS passes on to those who watch: who has been heard from, and the subtasks on their way. It does no I/O."""

import math
from collections.abc import Iterable

from offramp.protocol.briefing import WIRED_SHARDS, ShardWorld, member_rows
from offramp.protocol.messages import Heartbeat
from offramp.runtime.registry import shard_name
from offramp.wire.v1.base_station_pb2 import Health, JoinRequest, Placement, RsuReport

SNAPSHOTS = "snapshots"
"""They count as a service, which is up while they reach every RSU that is."""

_SILENCE_S = 0.7
_SILENT_REPORTS = 3
_LONGEST_CAUSE = 500
_MOST_PLACEMENT_BYTES = 250_000  # In one event, of which Redis keeps hundreds.


class HealthMonitor:
    """Watches one episode's services. Each counts as heard when the watch begins."""

    def __init__(self, world: ShardWorld, shards: Iterable[JoinRequest], now_s: float) -> None:
        self._world = world
        self._placements: list[Placement] = []
        self._placement_bytes = 0
        self._shard_names = {(one.kind, one.shard): shard_name(one) for one in shards if one.kind not in WIRED_SHARDS}
        silence_s = _SILENCE_S / world.time_scale
        report_s = max(silence_s, _SILENT_REPORTS * world.constants.broadcast_s)
        self._limits_s = {"bs": report_s} | dict.fromkeys(world.wired_rows, report_s)
        self._limits_s |= dict.fromkeys(sorted(self._shard_names.values()), silence_s)
        self._heard_s = dict.fromkeys(self._limits_s, max(now_s, 0.0))
        self._snapshots_s: dict[str, float] = {}
        self._why_no_snapshots: dict[str, str] = {}  # As each RSU has last reported it.
        self._gone: set[str] = set()
        self._was_up: dict[str, bool] = {}

    def take_report(self, now_s: float, report: RsuReport) -> None:
        if report.episode == self._world.episode and report.sender in self._heard_s:
            self._hear(report.sender, now_s)
            self._why_no_snapshots[report.sender] = report.why_no_snapshots[:_LONGEST_CAUSE]
            if report.HasField("snapshot_age_s") and 0 <= report.snapshot_age_s < math.inf:
                self._snapshots_s[report.sender] = now_s - report.snapshot_age_s

    def take_heartbeat(self, now_s: float, heartbeat: Heartbeat) -> None:
        name = self._shard_names.get((heartbeat.kind, heartbeat.shard))
        if heartbeat.episode != self._world.episode or not name:
            return
        self._hear(name, now_s)
        for placement in heartbeat.placements:
            self._placement_bytes += placement.ByteSize() + 2
            if self._placement_bytes > _MOST_PLACEMENT_BYTES:
                break
            self._placements.append(placement)

    def note_snapshot(self, now_s: float, *, published: bool) -> None:
        self._hear("bs", now_s)
        if published:
            self._snapshots_s["bs"] = now_s

    def note_broken_stream(self, shard: JoinRequest) -> None:
        """Mark a shard's services as down at once. A killed process may be back before its silence would tell."""
        if shard.kind in WIRED_SHARDS:
            rows = member_rows(self._world.tables, shard.kind, shard.shard, shard.shards)
            self._gone.update(self._world.directory.wired_ids[row] for row in rows)
        else:
            self._gone.add(shard_name(shard))

    def _hear(self, name: str, now_s: float) -> None:
        self._gone.discard(name)
        self._heard_s[name] = max(self._heard_s[name], now_s)

    def take_placements(self) -> list[Placement]:
        """Return the placements that have come since the last call."""
        placements = self._placements
        self._placements = []
        self._placement_bytes = 0
        return placements

    def health(self, now_s: float, *, redis_is_up: bool) -> list[Health]:
        """Return whether each service is up. One that is down counts as down since it was last heard."""
        services = [Health(service="redis", up=redis_is_up, at_s=now_s)]
        for name, heard_s in self._heard_s.items():
            is_up = name not in self._gone and now_s - heard_s <= self._limits_s[name]
            services.append(Health(service=name, up=is_up, at_s=heard_s))
            if name in self._snapshots_s:
                services[-1].snapshot_age_s = now_s - self._snapshots_s[name]
        rsus = [one.service for one in services if one.up and one.service in self._world.rsu_rows]
        return services + self._health_of_snapshots(now_s, rsus)

    def _health_of_snapshots(self, now_s: float, rsus: list[str]) -> list[Health]:
        """Return nothing while it is too early to tell."""
        for name in rsus:
            if cause := self._why_no_snapshots.get(name):
                return [Health(service=SNAPSHOTS, up=False, at_s=now_s, cause=cause)]
        if rsus and all(name in self._snapshots_s for name in rsus):
            return [Health(service=SNAPSHOTS, up=True, at_s=now_s)]
        return []

    def changes(self, services: Iterable[Health]) -> list[Health]:
        """Return the services that have gone up or down since the last call. The first call returns all."""
        changed = [one for one in services if one.up != self._was_up.get(one.service)]
        self._was_up |= {one.service: one.up for one in changed}
        return changed
