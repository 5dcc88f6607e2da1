"""From a user's job to a task of an RV's, without any I/O."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from offramp.pipelines import Tensors
from offramp.protocol.checks import MAX_TENSOR_BYTES, BadMessage
from offramp.wire.v1.base_station_pb2 import SubmittedSubtask
from offramp.wire.v1.vehicle_pb2 import Job

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline


def pipeline_for(job: Job, pipelines: Mapping[str, Pipeline]) -> tuple[str, Pipeline]:
    """Return a job's class, by name, and its pipeline. `pipelines` are by those names."""
    found = [(name, one) for name, one in pipelines.items() if job.pipeline in ("", name, one.name)]
    known = ", ".join(name or one.name for name, one in pipelines.items())
    if not pipelines:
        raise BadMessage("this run has no pipeline; start it with --set tasks.pipeline=DIR, or submit sizes alone")
    if not found:
        raise BadMessage(f"this run has no pipeline `{job.pipeline[:200]}`; it has {known}")
    if len({one.fingerprint for _, one in found}) > 1:
        raise BadMessage(f"this run has several pipelines; name one of {known}")
    return found[0]


def check_inputs(pipeline: Pipeline, tensors: Tensors) -> None:
    if tensors.keys() != pipeline.inputs.keys():
        given = ", ".join(f"`{name[:200]}`" for name in sorted(tensors)[:20]) or "none"
        raise BadMessage(f"the model's inputs are {', '.join(f'`{name}`' for name in pipeline.inputs)}; got {given}")
    for name, spec in pipeline.inputs.items():
        if not spec.fits(tensor := tensors[name]):
            form = ", as a row of uint8" if spec.picture else ""
            raise BadMessage(f"`{name}` must be {spec}{form}; got {tensor.dtype.name} {list(tensor.shape)}")


def stages_of(pipeline: Pipeline, tensors: Tensors) -> list[SubmittedSubtask]:
    """Return the stages as subtasks. The inputs have their real bytes, and the rest is the sample's, in proportion."""
    # An input that is empty in the sample, as a first step's cache is, says nothing of how the work grows with it.
    # Nor does a picture's file, which is scaled to one size.
    measured = [name for name in tensors if pipeline.tensor_bytes[name] and name not in pipeline.pictures]
    sample_bytes = sum(pipeline.tensor_bytes[name] for name in measured)
    factor = sum(tensors[name].nbytes for name in measured) / sample_bytes if measured else 1.0
    if factor * max(pipeline.tensor_bytes[name] for name in pipeline.producer) > MAX_TENSOR_BYTES:
        raise BadMessage(
            f"with these inputs, a tensor between stages would pass the limit of {MAX_TENSOR_BYTES:,} bytes"
        )
    return [
        SubmittedSubtask(
            id=stage.id,
            input_bytes=sum(tensors[name].nbytes for name in stage.inputs if name in tensors),
            cycles=factor * stage.cycles,
            output_bytes=factor * stage.output_bytes,
            # An edge of no bytes is never fetched, and a stage needs even an empty tensor.
            after={name: max(factor * size_bytes, 1) for name, size_bytes in listed["after"].items()},
        )
        for stage, listed in zip(pipeline.stages, pipeline.listed_subtasks(), strict=True)
    ]
