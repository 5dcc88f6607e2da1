"""Hands a policy to the BS of a live run, or of a serving fleet."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc

from offramp.errors import InputError, RunError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.net.finding import NotARoad, open_channel, station_channel
from offramp.net.transport import PART_BYTES
from offramp.policies import shipped_policies
from offramp.policies.mix import check_share
from offramp.policies.onnx import read_model
from offramp.progress import notes
from offramp.protocol.rollouts import check_rollout_size
from offramp.text import printable
from offramp.wire.v1.base_station_pb2 import PolicyPart
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub
from offramp.wire.v1.serving_station_pb2_grpc import ServingStationStub

_ANSWER_S = 600.0


def roll_out(
    run: str, policy: str, share: float, timeout_s: float, tls: Path | None, *, insecure: bool
) -> dict[str, Any]:
    """Send the policy to the run, given by its folder or its BS's address. Return what `rollout --json` prints."""
    check_share(share)
    name, model = _name_and_model(policy)
    try:
        channel = station_channel(run, timeout_s, tls, insecure=insecure)
    except NotARoad as other:
        with open_channel(other.address, tls, insecure=insecure) as channel:
            return _to_serving_fleet(channel, share, name, model)
    with channel:
        done = _send(BaseStationStub(channel), share, name, model)
    result = {"policy": done.arm.policy, "episode": done.arm.episode, "fingerprint": done.arm.fingerprint}
    return result | {"vehicles": list(done.vehicles), "begins_in_s": done.begins_in_s}


def _to_serving_fleet(channel: grpc.Channel, share: float, name: str, model: bytes) -> dict[str, Any]:
    done = _send(ServingStationStub(channel), share, name, model)
    return {
        "policy": done.arm.policy,
        "fingerprint": done.arm.fingerprint,
        "share": done.arm.share,
        "present": done.present,
        "vehicles": list(done.vehicles),
        "unconfirmed": list(done.unconfirmed),
        "failures": dict(done.failures),
    }


def _send(bs: Any, share: float, name: str, model: bytes) -> Any:
    if model:
        notes.print(f"The BS is trying {name} before it hands it out. That takes some seconds.")
    try:
        return bs.RollOut(_parts(share, name, model), timeout=_ANSWER_S)
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
            raise InputError(error.details()) from None
        if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
            raise RunError(error.details()) from None
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            raise RunError("what listens there is not the BS of a road, nor that of a serving fleet") from None
        raise RunError(f"the BS did not answer ({error.details()}); a second try does no harm") from None


def _name_and_model(policy: str) -> tuple[str, bytes]:
    built_in = [*shipped_policies(), *PLAIN_POLICIES]
    if policy.lower() in built_in:
        return policy.lower(), b""
    if not policy.lower().endswith(".onnx") or Path(policy).is_dir():
        raise InputError(
            f"`{policy}` cannot be rolled out; give one FILE.onnx, or one of {', '.join(built_in)}. "
            "Python is never sent to a run"
        )
    model = read_model(Path(policy))
    if not model:
        raise InputError(f"{policy} is empty")
    check_rollout_size(policy, len(model))
    return printable(policy), model


def _parts(share: float, name: str, model: bytes) -> Iterator[PolicyPart]:
    yield PolicyPart(policy=name, share=share)
    for at in range(0, len(model), PART_BYTES):
        yield PolicyPart(model=model[at : at + PART_BYTES])
