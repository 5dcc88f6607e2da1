"""How a server tells a vehicle who it is and what it has, and which of its models a vehicle may use."""

import re
import socket
from collections.abc import Iterable

from offramp.errors import InputError
from offramp.model.kinds import PLACE_WORDS
from offramp.protocol.checks import BadMessage
from offramp.serving.geography import check_position
from offramp.serving.specs import ModelSpec, StageSpec, TensorSpec
from offramp.serving.tensors import DTYPES
from offramp.wire.v1.serving_pb2 import Offer, OfferedModel, OfferedStage, TensorHead
from offramp.wire.v1.serving_station_pb2 import ServerReport

MAX_MODELS = 64


def check_id(name: str) -> None:
    """Raise InputError unless a vehicle or a server may have this id."""
    if not re.fullmatch(r"[\w\[][\w.:\[\]-]{0,99}", name, re.ASCII):
        raise InputError(f"the id `{name[:100]}` must be up to 100 letters, digits and `_.:-`, and begin with no mark")
    if name.lower() in PLACE_WORDS:
        raise InputError(f"the id `{name}` is the name of a kind of place; choose another")


def checked_position(server: Offer | ServerReport) -> tuple[float, float] | None:
    """Return the longitude and latitude that a server gives, if any. Raise BadMessage if they or its id are bad."""
    lon = server.lon if server.HasField("lon") else None
    lat = server.lat if server.HasField("lat") else None
    try:
        check_id(server.id)
        check_position(lon, lat)
    except InputError as error:
        raise BadMessage(str(error)) from None
    return None if lon is None or lat is None else (lon, lat)


def host_id() -> str:
    """Return this host's name, as a part of an id."""
    return re.sub(r"^\W|[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)[:90]


def is_same_model(wanted: ModelSpec, offered: ModelSpec) -> bool:
    """Return whether a server's model may stand for the vehicle's. A backend's uncut one is taken at its name."""
    if wanted.fingerprint and offered.fingerprint:
        return wanted.fingerprint == offered.fingerprint
    return wanted.name == offered.name and len(wanted.stages) == len(offered.stages) == 1


def offered_model(spec: ModelSpec) -> OfferedModel:
    return OfferedModel(
        name=spec.name,
        fingerprint=spec.fingerprint,
        inputs=map(_tensor_head, spec.inputs),
        outputs=map(_tensor_head, spec.outputs),
        stages=[OfferedStage(id=stage.id, inputs=stage.inputs, outputs=stage.outputs) for stage in spec.stages],
        sample_bytes=spec.sample_bytes,
    )


def spec_of(model: OfferedModel) -> ModelSpec:
    """Return an offered model's spec. Raise BadMessage if its stages do not fit together."""
    stages = tuple(StageSpec(stage.id, tuple(stage.inputs), tuple(stage.outputs)) for stage in model.stages)
    inputs = _tensor_specs(model.inputs)
    known = {spec.name for spec in inputs}
    for stage in stages:
        if not known.issuperset(stage.inputs):
            raise BadMessage("a stage of its model takes a tensor that no earlier one gives")
        known.update(stage.outputs)
    if not stages or len({stage.id for stage in stages}) < len(stages):
        raise BadMessage("its model has no stage, or one twice")
    outputs = _tensor_specs(model.outputs)
    return ModelSpec(model.name, model.fingerprint, inputs, outputs, stages, dict(model.sample_bytes))


def _tensor_head(spec: TensorSpec) -> TensorHead:
    return TensorHead(name=spec.name, datatype=spec.datatype, shape=spec.shape, any_shape=spec.shape is None)


def _tensor_specs(heads: Iterable[TensorHead]) -> tuple[TensorSpec, ...]:
    specs = tuple(TensorSpec(one.name, one.datatype, None if one.any_shape else tuple(one.shape)) for one in heads)
    if any(spec.datatype not in DTYPES for spec in specs):
        raise BadMessage("its model has a tensor of an unknown datatype")
    return specs
