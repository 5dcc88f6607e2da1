"""A subtask's route, as a live RV reads it to write its messages."""

from offramp.model.episode import NOBODY
from offramp.model.legs import COMPUTING, FAR_INPUT, RESULT, UPLOAD, WIRE, Leg, seconds_of


class LiveRoute:
    """The model's legs, by what they carry.

    `far_wires` take the far inputs to one wired server, and a `fetch` may bring them on down to the RV. The upload
    has its `radio_uploads`, and then may have an `upload_wire`. `results` follow the `computing`. If it
    `is_split`, they are those of the part that goes away.
    """

    def __init__(self, legs: list[Leg], *, is_split: bool = False) -> None:
        self.is_split = is_split
        self.far_wires: list[Leg] = []
        self.fetch: Leg | None = None
        self.uploads: list[Leg] = []
        self.results: list[Leg] = []
        for leg in legs:
            if leg.cargo == UPLOAD:
                self.uploads.append(leg)
            elif leg.cargo == COMPUTING:
                self.computing = leg
            elif leg.cargo == RESULT:
                self.results.append(leg)
            elif leg.cargo == FAR_INPUT and leg.origin != NOBODY:
                self.far_wires.append(leg)
            else:
                self.fetch = leg

    @property
    def radio_uploads(self) -> list[Leg]:
        return [leg for leg in self.uploads if leg.medium != WIRE]

    @property
    def upload_wire(self) -> Leg | None:
        return self.uploads[-1] if self.uploads and self.uploads[-1].medium == WIRE else None

    @property
    def is_wired(self) -> bool:
        """Whether a wired server computes it, so that a wire begins the way back."""
        return bool(self.results) and self.results[0].medium == WIRE

    def wires_there_s(self, upload_s: float) -> float:
        """Return what wires add before the computing. Far inputs that go straight there travel during the upload."""
        head_start_s = 0.0 if self.fetch else upload_s
        relay_s = seconds_of(self.upload_wire) if self.upload_wire else 0.0
        return max([relay_s, *(seconds_of(wire) - head_start_s for wire in self.far_wires)])
