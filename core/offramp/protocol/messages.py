"""The closed set of messages that members take and send. protos/ describes each."""

from typing import Any, TypeVar

from offramp.model import mobility
from offramp.wire.v1 import base_station_pb2 as station
from offramp.wire.v1 import offloading_pb2 as road

Answer = road.Accepted | road.Refused | road.Uploaded | road.Downloaded | road.Result
"""What a server may say to an Execute, a Fetch or a Download."""

Request = road.Execute | road.Fetch | road.Download
Question = road.OffloadingRequest | Request

ToServer = Question | road.Free | road.Cancel | road.Chunk | road.SvStatus | road.DueDecision
ToVehicle = Answer | road.Outlook | road.Holding | road.Cancelled | road.Choice
Addressed = ToServer | ToVehicle | road.Handover | road.Transfer | station.RsuReport
Message = Addressed | station.Snapshot | station.TaskRecord

# The wire keeps the names that it was released with.
Heartbeat = station.Pulse
Estimate = station.Promise

Reply = TypeVar("Reply", bound=road.Outlook | Answer)


def answer(request: Question, kind: type[Reply], **fields: Any) -> Reply:
    """Return a message of the given kind that goes back to the request's sender."""
    route = {"sender": request.receiver, "receiver": request.sender}
    return kind(episode=request.episode, number=request.number, **route, **fields)  # type: ignore[arg-type]


def refusal(request: Request, reason: road.Refused.Reason.ValueType, **fields: Any) -> road.Refused:
    return answer(request, road.Refused, reason=reason, task=request.task, **fields)


def reason_of(refused: road.Refused) -> str:
    """Return a refusal's reason, as records, metrics and logs spell it."""
    return road.Refused.Reason.Name(refused.reason).removeprefix("REASON_").lower()


def motion_message(motion: mobility.Motion, at_s: float) -> road.Motion:
    x_m, y_m, vx_mps, vy_mps, on_road = motion
    return road.Motion(at_s=at_s, x_m=x_m, y_m=y_m, vx_mps=vx_mps, vy_mps=vy_mps, on_road=bool(on_road))


def motion_of(message: road.Motion) -> mobility.Motion:
    return mobility.Motion(message.x_m, message.y_m, message.vx_mps, message.vy_mps, message.on_road)
