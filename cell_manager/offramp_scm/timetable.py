"""When things happen in a live cell, in scenario seconds."""

import json
import math

from offramp.cell.files import CellFile
from offramp.model.polling import ANSWER_TIMEOUT_S
from offramp.runtime.clock import ScenarioClock, SharedClock
from offramp.wire.v1.cell_pb2 import CellOrders


class Timetable:
    """A run's slots on the clock. Devices ask one slot ahead, and the manager stops gathering half a slot ahead."""

    def __init__(self, orders: CellOrders, shared: SharedClock) -> None:
        self.orders = orders
        self.file = CellFile.model_validate(json.loads(orders.cell))
        self.clock = ScenarioClock(shared, orders.origin_s, orders.time_scale)
        self.ids = self.file.slot(orders.seed).ids

    def start_s(self, slot: int) -> float:
        return slot * self.file.deadline_s

    def ask_s(self, slot: int) -> float:
        return self.start_s(slot - 1)

    def close_s(self, slot: int) -> float:
        return (slot - 0.5) * self.file.deadline_s

    def open_slot(self) -> int:
        """Return the first slot that is still being gathered."""
        return max(math.floor(self.clock.now_s() / self.file.deadline_s + 0.5) + 1, 0)

    def next_slot_to_ask_for(self) -> int:
        return max(math.ceil(self.clock.now_s() / self.file.deadline_s) + 1, 0)

    def timeout_s(self, slot: int) -> float:
        """Return the wall time after which a call about that slot has failed.

        It may have been put off to a later one.
        """
        return self.clock.wait_s(self.start_s(max(slot, self.open_slot()) + 1)) + ANSWER_TIMEOUT_S
