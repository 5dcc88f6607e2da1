"""Tells whether a model's time follows from its inputs' shapes alone, whatever their values are."""

import onnx

# The work of these follows from their inputs' shapes.
_PLAIN = {
    *("Abs", "Add", "And", "ArgMax", "ArgMin", "BatchNormalization", "Cast", "Ceil", "Clip", "Concat", "Constant"),
    *("Conv", "Div", "Equal", "Erf", "Exp", "Flatten", "Floor", "Gather", "Gelu", "Gemm", "GlobalAveragePool"),
    *("Greater", "Identity", "LayerNormalization", "LeakyRelu", "Less", "Log", "LogSoftmax", "MatMul", "Max"),
    *("MaxPool", "Min", "Mul", "Neg", "Not", "Or", "Pow", "Relu", "Shape", "Sigmoid", "Size", "Softmax", "Sqrt"),
    *("Sub", "Sum", "Tanh", "Transpose", "Where"),
}
# So does that of these, if their other inputs than the first are constants.
_SHAPING = {
    *("Expand", "Pad", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum", "Reshape", "Resize", "Slice", "Split"),
    *("Squeeze", "Tile", "Unsqueeze"),
}


def is_steady(model: onnx.ModelProto) -> bool:
    """Return whether the model's time surely follows from its inputs' shapes: whether all its operators are listed."""
    graph = model.graph
    constants = {"", *(tensor.name for tensor in graph.initializer)} - {given.name for given in graph.input}
    for node in graph.node:
        is_known = node.op_type in _PLAIN or (node.op_type in _SHAPING and constants.issuperset(node.input[1:]))
        if node.domain or not is_known:
            return False
        if node.op_type == "Constant":
            constants.update(node.output)
    return True
