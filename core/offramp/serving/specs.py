"""What a served model takes, gives and is made of. A vehicle needs no more than this to place its stages."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.pipelines import Tensors
from offramp.serving.tensors import DATATYPES

FREE = -1
"""In a shape, a dimension of any size."""
WHOLE = "model"
"""The id of an uncut model's one stage."""


@dataclass(frozen=True)
class TensorSpec:
    """`datatype` is a key of `tensors.DTYPES`. With no `shape`, even the number of dimensions is free."""

    name: str
    datatype: str
    shape: tuple[int, ...] | None

    def __str__(self) -> str:
        return f"`{self.name}` {self.datatype} {'of any shape' if self.shape is None else list(self.shape)}"

    def fits(self, other: "TensorSpec") -> bool:
        """Return whether the two have one type, and shapes that differ only where either is free."""
        if self.datatype != other.datatype:
            return False
        if self.shape is None or other.shape is None:
            return True
        if len(self.shape) != len(other.shape):
            return False
        return all(own == size or FREE in (own, size) for own, size in zip(self.shape, other.shape, strict=True))

    def check(self, tensor: NDArray[Any]) -> None:
        """Raise InputError unless the tensor has this type and shape."""
        datatype = DATATYPES[tensor.dtype]
        if datatype != self.datatype:
            raise InputError(f"input `{self.name}` has the datatype {datatype}, and the model takes {self.datatype}")
        if self.shape is None or self.shape == tensor.shape:
            return
        if not self.fits(TensorSpec(self.name, datatype, tensor.shape)):
            raise InputError(
                f"input `{self.name}` has the shape {list(tensor.shape)}, and the model takes {list(self.shape)}"
            )


@dataclass(frozen=True)
class StageSpec:
    """A stage, with the names of the tensors that it takes and gives."""

    id: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A served model, without its weights.

    `stages` are in the order in which they run. `sample_bytes` has the size that each one's outputs had in a trial.
    Models with one `fingerprint` are the same. One that a backend is trusted with has none.
    """

    name: str
    fingerprint: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    stages: tuple[StageSpec, ...]
    sample_bytes: dict[str, int]

    def check_inputs(self, tensors: Tensors) -> None:
        """Raise InputError unless these are the model's inputs."""
        for spec in self.inputs:
            if spec.name not in tensors:
                raise InputError(f"model `{self.name}` needs the input `{spec.name}`")
            spec.check(tensors[spec.name])
        if len(tensors) > len(self.inputs):
            unknown = min(tensors.keys() - {spec.name for spec in self.inputs})
            raise InputError(f"model `{self.name}` has no input `{unknown[:200]}`")

    def check_stand_in(self, other: "ModelSpec") -> None:
        """Raise InputError unless the other model has the same inputs and outputs."""
        for kind, own, others in (("inputs", self.inputs, other.inputs), ("outputs", self.outputs, other.outputs)):
            by_name = {spec.name: spec for spec in others}
            all_fit = all(spec.name in by_name and spec.fits(by_name[spec.name]) for spec in own)
            if len(own) != len(others) or not all_fit:
                raise InputError(
                    f"the fallback of `{self.name}` must have its {kind}, {', '.join(map(str, own))}; "
                    f"it has {', '.join(map(str, others))}"
                )


def uncut_spec(
    name: str,
    fingerprint: str,
    inputs: tuple[TensorSpec, ...],
    outputs: tuple[TensorSpec, ...],
    sample_bytes: dict[str, int],
) -> ModelSpec:
    """Return the spec of a model that is one stage."""
    stage = StageSpec(WHOLE, tuple(spec.name for spec in inputs), tuple(spec.name for spec in outputs))
    return ModelSpec(name, fingerprint, inputs, outputs, (stage,), sample_bytes)
