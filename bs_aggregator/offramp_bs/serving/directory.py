"""The servers and the vehicles that the BS has lately heard from. It does no I/O."""

from collections import OrderedDict
from typing import Generic, TypeVar

from offramp.serving.listings import CHECK_IN_S, MAX_SERVERS, PERIOD_S, check_report, check_vehicle_report
from offramp.wire.v1.serving_station_pb2 import ServerReport, VehicleReport

MAX_VEHICLES = 10_000
SERVER_LIFE_S = 3.5 * PERIOD_S
VEHICLE_LIFE_S = 2.5 * CHECK_IN_S

Report = TypeVar("Report")


class Full(Exception):
    """The BS has no room for another server."""


class _Recent(Generic[Report]):
    """The last report under each key, for as long as it is fresh."""

    def __init__(self, life_s: float, most: int) -> None:
        self._life_s = life_s
        self._most = most
        self._heard: OrderedDict[str, tuple[float, Report]] = OrderedDict()  # Oldest first.

    def put(self, key: str, report: Report, now_s: float) -> bool:
        """Keep the report, and return whether there was room for it."""
        self._expire(now_s)
        self.drop(key)
        if len(self._heard) >= self._most:
            return False
        self._heard[key] = now_s, report
        return True

    def drop(self, key: str) -> None:
        self._heard.pop(key, None)

    def reports(self, now_s: float) -> dict[str, Report]:
        self._expire(now_s)
        return {key: report for key, (_, report) in self._heard.items()}

    def _expire(self, now_s: float) -> None:
        while self._heard and now_s - next(iter(self._heard.values()))[0] > self._life_s:
            self._heard.popitem(last=False)


class Directory:
    """Keeps the last report of each, while it is fresh. A server is known by its address, and a vehicle by its id."""

    def __init__(self) -> None:
        self._servers = _Recent[ServerReport](SERVER_LIFE_S, MAX_SERVERS)
        self._vehicles = _Recent[VehicleReport](VEHICLE_LIFE_S, MAX_VEHICLES)

    def take_server(self, report: ServerReport, now_s: float) -> None:
        check_report(report)
        if report.is_leaving:
            self._servers.drop(report.address)
        elif not self._servers.put(report.address, report, now_s):
            raise Full(f"the BS lists {MAX_SERVERS} servers already, which is its limit")

    def take_vehicle(self, report: VehicleReport, now_s: float) -> None:
        """Note that the vehicle is present. One beyond the limit is served all the same, and only goes uncounted."""
        check_vehicle_report(report)
        known_fields = VehicleReport(fingerprint=report.fingerprint, failure=report.failure)
        self._vehicles.put(report.id, known_fields, now_s)

    def servers(self, now_s: float) -> dict[str, ServerReport]:
        return self._servers.reports(now_s)

    def vehicles(self, now_s: float) -> dict[str, VehicleReport]:
        return self._vehicles.reports(now_s)
