"""An RV's one radio in `immediate` execution, where uploads queue for it. The queue is the model's."""

from offramp.model.episode import NOBODY
from offramp.model.legs import seconds_of
from offramp.model.radio_queue import hand_on_radio, leave_radio_queue, queue_for_radio
from offramp.model.work import RvState, Work
from offramp.wire.v1.offloading_pb2 import Outlook
from offramp_vehicle.dispatcher import Request


class Radio:
    """Gives the radio to one upload at a time.

    `waiting` has the requests whose uploads wait for it, by their stored legs.
    """

    def __init__(self, work: Work, rv_state: RvState) -> None:
        self._work = work
        self._rv_state = rv_state
        self.waiting: dict[int, Request] = {}
        self._holder_number = 0
        self._holder_end_s = 0.0

    @property
    def is_idle(self) -> bool:
        return not self.waiting and self._rv_state.radio_holder == NOBODY

    def join(self, request: Request) -> None:
        """Have an upload wait for the radio."""
        stored = self._stored_upload(request.row)
        self._work.routes.jobs[stored].seconds = seconds_of(request.route.uploads[0])
        queue_for_radio(self._work, self._rv_state, stored)
        self.waiting[stored] = request

    def leave(self, request: Request) -> None:
        stored = self._stored_upload(request.row)
        if self.waiting.pop(stored, None):
            leave_radio_queue(self._work, self._rv_state, stored)

    def pass_on(self, now_s: float) -> Request | None:
        """Give the radio, if it is free, to the first waiting upload. Return that one's request."""
        request = self.waiting.pop(int(hand_on_radio(self._work, self._rv_state)), None)
        if request:
            self._holder_number = request.number
            self._holder_end_s = now_s + seconds_of(request.route.uploads[0])
        return request

    def wait_s(self, now_s: float, outlook: Outlook) -> float:
        """Return the seconds left of the uploads that hold or await it.

        Only the outlook's RSU says how far its link has served one. Any other is taken to have had a channel to itself.
        """
        if self._rv_state.radio_holder == NOBODY:
            return 0.0
        end_s = outlook.upload_end_s if outlook.upload_number == self._holder_number else self._holder_end_s
        return float(self._rv_state.radio_queue_s) + max(end_s - now_s, 0.0)

    def _stored_upload(self, row: int) -> int:
        routes = self._work.routes
        stored = self._work.progress[row].next_leg
        while routes.legs[stored].source != self._rv_state.vehicle:
            stored = routes.jobs[stored].following
        return int(stored)
