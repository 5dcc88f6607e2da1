"""What policies and pipelines both need of ONNX: sessions of ONNX Runtime, and weights that lie in other files.

`onnx` and `onnxruntime` are slow to import. Only `outside_weights` imports either at its top.
"""
