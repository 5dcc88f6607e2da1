"""Trains offloading policies with PyTorch, and exports them to ONNX."""
