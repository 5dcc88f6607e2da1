"""Write a small convolutional network as an ONNX file, to try serving with. It needs no PyTorch and no download.

Its weights are random, so its scores mean nothing. It only takes as long as a small real model does.

    python tiny_model.py tiny.onnx
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE = 96
CHANNELS = 64
CLASSES = 10


def tiny_model(layers: int) -> onnx.ModelProto:
    """Return a model that takes a uint8 `picture` of [1, SIDE, SIDE, 3], and gives `scores` of [1, CLASSES]."""
    random = np.random.default_rng(0)  # The same file everywhere, since a server is used only for the same model.
    weights = [numpy_helper.from_array(np.array(255, np.float32), "white")]

    def new_weights(name: str, *shape: int) -> str:
        values = random.normal(0, np.sqrt(2 / np.prod(shape[1:])), shape)
        weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    nodes = [
        helper.make_node("Cast", ["picture"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Div", ["floats", "white"], ["scaled"]),
        helper.make_node("Transpose", ["scaled"], ["features0"], perm=[0, 3, 1, 2]),
    ]
    for layer in range(layers):
        kernel = new_weights(f"kernel{layer}", CHANNELS, CHANNELS if layer else 3, 3, 3)
        nodes.append(helper.make_node("Conv", [f"features{layer}", kernel], [f"sums{layer}"], pads=[1, 1, 1, 1]))
        nodes.append(helper.make_node("Relu", [f"sums{layer}"], [f"features{layer + 1}"]))
    nodes += [
        helper.make_node("GlobalAveragePool", [f"features{layers}"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("Gemm", ["flat", new_weights("classifier", CLASSES, CHANNELS)], ["scores"], transB=1),
    ]
    picture = helper.make_tensor_value_info("picture", TensorProto.UINT8, [1, SIDE, SIDE, 3])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, CLASSES])
    graph = helper.make_graph(nodes, "tiny", [picture], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, nargs="?", default=Path("tiny.onnx"), help="the file to write")
    parser.add_argument("--layers", type=int, choices=range(1, 101), metavar="N", default=10, help="more take longer")
    arguments = parser.parse_args()
    try:
        with arguments.out.open("xb") as file:
            file.write(tiny_model(arguments.layers).SerializeToString())
    except OSError as error:
        parser.error(f"cannot write {arguments.out}: {error.strerror}")
    print(f"Wrote {arguments.out}. Its weights are random, so its scores mean nothing.")
