"""Real work: an ONNX model cut into stages, which become the subtasks of a task.

`splitting` makes a pipeline's folder. It reads the model (`reading`), lays its nodes in a row (`graph`), times them on
a sample (`samples`, `timing`), chooses the `cuts`, and compares the stages' outputs with the whole's (`checking`).
`picture_inputs` and `shrinking` are its options `--image` and `--wire`.
`pipeline` reads such a folder without ONNX, which is all that a simulation needs. `running` runs its stages, and
`pictures` decodes for them.
"""

from typing import Any

from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]

# What may cross a cut.
MAX_RANK = 16
DTYPES = (
    *("bool", "float16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
