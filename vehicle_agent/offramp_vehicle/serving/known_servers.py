"""The servers that a vehicle has heard of, and its choice of the few to dial. It does no I/O."""

import hashlib
import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from offramp.serving.geography import distance_m
from offramp.serving.listings import MAX_SERVERS, check_listing, short_fingerprint
from offramp.serving.specs import ModelSpec
from offramp.wire.v1.serving_station_pb2 import ServerListing, ServerReport

FEW = 4
"""How many working servers are dialled for each model."""
MOST_DIALLED = 16
DEAD_S = 2.0
"""A server whose link has been closed for this long is passed over."""
PASSED_OVER_S = 30.0
UNLISTED_S = 10.0
"""Long enough for every server to report to a BS that has started again."""

# A server that is dialled counts as this much nearer, so that a wavering position changes nothing.
_KEPT_FACTOR = 0.8
_KEPT_M = 20.0


@dataclass(eq=False)
class _Known:
    """A server's last report, and how its link has fared."""

    report: ServerReport
    lot: bytes  # Orders servers that are otherwise alike, differently on each vehicle.
    is_dialled: bool = False
    is_open: bool = False
    unlisted_since_s: float | None = None
    closed_since_s: float | None = None
    passed_over_until_s: float = -math.inf

    def has(self, name: str, spec: ModelSpec | None) -> bool:
        """Return whether it lists the model. Where either side has no fingerprint, the name must do."""
        fingerprint = short_fingerprint(spec) if spec else ""
        return any(
            model.fingerprint == fingerprint if fingerprint and model.fingerprint else model.name == name
            for model in self.report.models
        )

    def note_link(self, now_s: float, *, is_open: bool) -> None:
        if is_open and not self.is_open and not self.report.load.is_full:
            self.passed_over_until_s = -math.inf
        self.is_open = is_open
        if is_open or not self.is_dialled:
            self.closed_since_s = None
        elif self.closed_since_s is None:
            self.closed_since_s = now_s
        elif now_s - self.closed_since_s >= DEAD_S:
            self.passed_over_until_s = now_s + PASSED_OVER_S

    def rank(self, position: tuple[float, float] | None) -> tuple[float, bool, bytes]:
        apart_m = math.inf
        if position and self.report.HasField("lon"):
            apart_m = distance_m(*position, self.report.lon, self.report.lat)
        if self.is_dialled:
            apart_m = _KEPT_FACTOR * apart_m - _KEPT_M
        return apart_m, not self.is_dialled, self.lot


class KnownServers:
    """The servers that the BS has listed.

    Only a listing makes it forget a server, and none makes it forget one whose link is open.
    """

    def __init__(self, vehicle_id: str) -> None:
        self._vehicle_id = vehicle_id
        self._servers: dict[str, _Known] = {}

    def __len__(self) -> int:
        return len(self._servers)

    def take(self, listing: ServerListing, now_s: float) -> None:
        """Note what the BS lists. A bad listing raises BadMessage, and changes nothing."""
        check_listing(listing)
        listed = {report.address: report for report in listing.servers}
        for address, report in listed.items():
            if address not in self._servers:
                lot = hashlib.sha256(f"{self._vehicle_id} {address}".encode()).digest()
                self._servers[address] = _Known(ServerReport(), lot)
            server = self._servers[address]
            server.report = ServerReport()
            server.report.CopyFrom(report)  # A part of a message would keep the whole in memory.
            server.unlisted_since_s = None
            if report.load.is_full:
                server.passed_over_until_s = now_s + PASSED_OVER_S
        self._forget_unlisted(listed, now_s)

    def _forget_unlisted(self, listed: Collection[str], now_s: float) -> None:
        for address, server in list(self._servers.items()):
            if address in listed or server.is_open:
                continue
            if server.unlisted_since_s is None:
                server.unlisted_since_s = now_s
            if now_s - server.unlisted_since_s >= UNLISTED_S or len(self._servers) > 2 * MAX_SERVERS:
                del self._servers[address]

    def choose(
        self,
        models: Mapping[str, ModelSpec | None],
        position: tuple[float, float] | None,
        open_addresses: Collection[str],
        now_s: float,
    ) -> list[str]:
        """Return the addresses to dial from now on, best first. A model that the vehicle does not hold has no spec."""
        for address, server in self._servers.items():
            server.note_link(now_s, is_open=address in open_addresses)
        ranked = sorted(self._servers.values(), key=lambda server: server.rank(position))
        groups = [_having(ranked, name, spec) for name, spec in models.items()]
        # These are a group of their own, so that they cannot crowd out servers that surely have a model.
        groups.append(server for server in ranked if server.report.may_have_others)
        working, passed_over = zip(*(_first_few(group, now_s) for group in groups), strict=True)
        chosen = list(dict.fromkeys([*_in_turns(working), *_in_turns(passed_over)]))[:MOST_DIALLED]
        for server in ranked:
            server.is_dialled = server in chosen
        return [server.report.address for server in chosen]


def _having(servers: Iterable[_Known], name: str, spec: ModelSpec | None) -> Iterable[_Known]:
    return (server for server in servers if server.has(name, spec))


def _first_few(ranked: Iterable[_Known], now_s: float) -> tuple[list[_Known], list[_Known]]:
    """Return the first few servers that may work, and the first few that were passed over on the way to them.

    The latter stay dialled, so that they are used again as soon as they recover.
    """
    working: list[_Known] = []
    passed_over: list[_Known] = []
    for server in ranked:
        (passed_over if now_s < server.passed_over_until_s else working).append(server)
        if len(working) == FEW:
            break
    return working, passed_over[:FEW]


def _in_turns(groups: Sequence[list[_Known]]) -> list[_Known]:
    """Return every group's first, then every group's second, and so on."""
    return [server for turn in itertools.zip_longest(*groups) for server in turn if server]
