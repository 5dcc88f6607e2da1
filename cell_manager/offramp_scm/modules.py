"""The Small Cell Manager's three modules, without any I/O."""

from collections.abc import Container, Sequence

import numpy as np
from pydantic import ValidationError

from offramp.cell.files import CellFile, ListedDevice
from offramp.cell.problem import DEVICE_FIELDS, Schedule
from offramp.cell.schedulers import Scheduler
from offramp.protocol.checks import BadMessage, check_known
from offramp.wire.v1.cell_pb2 import Grant, ResourceRequest

MOST_SLOTS_AHEAD = 10


def check_request(request: ResourceRequest, ids: Container[str]) -> None:
    check_known(request.sender, ids, "device")
    try:
        ListedDevice(id=request.sender, **{name: getattr(request, name) for name in DEVICE_FIELDS})
    except ValidationError as error:
        raise BadMessage("; ".join(f"{one['loc'][0]}: {one['msg']}" for one in error.errors())) from None


class Operation:
    """Gathers each slot's requests, one from each device."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._positions = {name: at for at, name in enumerate(ids)}
        self._gathered: dict[int, dict[str, ResourceRequest]] = {}
        self._closed = -1

    def gather(self, *requests: ResourceRequest, open_slot: int) -> int:
        """Add requests to a slot, and return which. Late ones wait for the next that has none from their devices."""
        for request in requests:
            check_request(request, self._positions)
        by_sender = {request.sender: request for request in requests}
        if not 0 < len(by_sender) == len(requests):
            raise BadMessage("a batch has one request from each of its devices, and at least one")
        slot = max(open_slot, self._closed + 1, *(request.slot for request in requests))
        while not by_sender.keys().isdisjoint(self._gathered.get(slot, ())):
            slot += 1
        if slot > open_slot + MOST_SLOTS_AHEAD:
            raise BadMessage(f"slot {slot} is more than {MOST_SLOTS_AHEAD} slots ahead")
        self._gathered.setdefault(slot, {}).update(by_sender)
        return slot

    def close(self, slot: int) -> list[ResourceRequest]:
        """Close a slot, and return its requests in listed order, so that it does not matter who asked first."""
        self._closed = max(self._closed, slot)
        return sorted(self._gathered.pop(slot).values(), key=lambda request: self._positions[request.sender])


def optimization(file: CellFile, scheduler: Scheduler, requests: Sequence[ResourceRequest]) -> Schedule | str:
    """Return the slot's schedule, or why it has none."""
    cell = file.with_devices([request.sender for request in requests], requests)
    return cell.why_infeasible() or scheduler(cell)


def offloading(
    requests: Sequence[ResourceRequest], schedule: Schedule | str, slot: int, start_s: float
) -> dict[str, Grant]:
    """Return each device's grant. They send one after another, from the slot's start."""
    grants = [Grant(receiver=one.sender, task=one.task, slot=slot, devices=len(requests)) for one in requests]
    if isinstance(schedule, str):
        for grant in grants:
            grant.cause = schedule
    else:
        starts_s = start_s + np.cumsum(schedule.air_time_s) - schedule.air_time_s
        columns = (schedule.offloaded_bits, starts_s, schedule.air_time_s, schedule.tx_power_w)
        for grant, row in zip(grants, np.transpose(columns).tolist(), strict=True):
            grant.offloaded_bits, grant.air_start_s, grant.air_time_s, grant.tx_power_w = row
    return {grant.receiver: grant for grant in grants}
