"""What policies and pipelines both need of ONNX: sessions of ONNX Runtime, and weights that lie in other files.

`onnx` and `onnxruntime` are slow to import. Only `outside_weights` and `model_file` import either at their top.
"""
