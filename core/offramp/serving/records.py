"""What a vehicle notes of each request. No tensor is among it."""

from dataclasses import dataclass, field

LOCAL = "local"
"""The place that is the vehicle itself. Any other is a server's id."""
FULL = "full"
FALLBACK = "fallback"

ANSWERED = "answered"
DEADLINE = "deadline"
REPLACED = "replaced"
CANCELLED = "cancelled"
REJECTED = "rejected"
INVALID = "invalid"
UNAVAILABLE = "unavailable"
OUTCOMES = (ANSWERED, DEADLINE, REPLACED, CANCELLED, REJECTED, INVALID, UNAVAILABLE)
"""How a request ends. It is `rejected` if the vehicle's queue is full, and `invalid` if the model fails on it."""


@dataclass(slots=True)
class StageRecord:
    """One stage that ran to its end. `took_s` is from its decision to its end, as the vehicle learnt of that.

    It `waited_s` in the queue of its `place`, which has so many `cores`, and ran for `run_s`. `expected_s` is what the
    policy was told of `took_s`, if it was asked. `local_run_s` is what it then took on the vehicle, if that was known.
    `input_bytes` are those of the model's inputs that it takes. The last fields are the link's, as they were measured
    when a stage on a server ended.
    """

    stage: str
    place: str
    took_s: float
    waited_s: float
    run_s: float
    cores: int
    input_bytes: int
    output_bytes: int
    expected_s: float | None = None
    local_run_s: float | None = None
    sent_bytes: int = 0
    received_bytes: int = 0
    uplink_bps: float | None = None
    downlink_bps: float | None = None
    round_trip_s: float | None = None


@dataclass(slots=True)
class RequestRecord:
    """One request. `deadline_s` and `delay_s` count from `arrival_unix_s`, and `priority` is 0 if it gave none.

    `stages` are those that gave the answer, or else those that the policy's placement got through. `tried` is the place
    that the policy chose first. It was `rescued` if the vehicle started it too, whichever answer won.
    """

    arrival_unix_s: float
    model: str
    outcome: str
    delay_s: float
    deadline_s: float | None
    input_bytes: int
    output_bytes: int
    answered_by: str | None
    rescued: bool
    policy: str
    tried: str | None
    stream: str | None
    priority: int
    lon: float | None
    lat: float | None
    stages: list[StageRecord] = field(default_factory=list)

    @property
    def in_time(self) -> bool:
        return self.outcome == ANSWERED and (self.deadline_s is None or self.delay_s <= self.deadline_s)
