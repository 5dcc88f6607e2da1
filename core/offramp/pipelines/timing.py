"""How long a model's nodes and stages take on this host, and what lies between them."""

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from offramp.onnx_models.sessions import session_options
from offramp.pipelines import DTYPES, MAX_RANK, Tensors
from offramp.pipelines.graph import NodeRow
from offramp.pipelines.pipeline import MAX_SAMPLE_BYTES
from offramp.pipelines.running import stage_session
from offramp.pipelines.shapes import Seen, crossing_types

_FEWEST_ROUNDS = 3
_MOST_ROUNDS = 25
_ENOUGH_S = 0.6
_PROFILED_RUNS = 3
_LEAST_NODE_S = 1e-6


class Survey(NamedTuple):
    """Each node's time, and what would cross each cut.

    `crossing_bytes` are infinite where something other than a plain tensor would cross. A cut `is_rough` where it would
    change the results more than others. `types` describe the tensors that may cross.
    """

    node_s: NDArray[np.float64]
    crossing_bytes: NDArray[np.float64]
    is_rough: NDArray[np.bool_]
    types: dict[str, onnx.ValueInfoProto]


def is_plain(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and value.dtype.name in DTYPES
    return is_array and value.ndim <= MAX_RANK and value.nbytes <= MAX_SAMPLE_BYTES


def survey(row: NodeRow, sample: Tensors) -> Survey:
    """Run the model node by node, as it is written. A stage is quicker, since ONNX Runtime fuses its nodes."""
    model = row.stretch(0, len(row.nodes), {})
    options = session_options()
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in row.made_at)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "nodes"))
        session = stage_session(model.SerializeToString(), options)
        inputs = {one.name: sample[one.name] for one in model.graph.input}
        plain = {f"tensor({name})" for name in (*DTYPES, "float", "double")}
        names = [one.name for one in session.get_outputs() if one.type in plain]
        tensors = zip(names, session.run(names, inputs), strict=True)
        found = {name: Seen.of(value) for name, value in tensors if is_plain(value)}
        del tensors
        inferred = {one.name: one.shape for one in session.get_outputs()}
        for _ in range(_PROFILED_RUNS - 1):
            session.run(row.outputs, inputs)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    del session
    crossing_bytes, is_rough = _crossings(row, sample, found)
    return Survey(_node_times_s(row, events), crossing_bytes, is_rough, crossing_types(row, model, found, inferred))


def _node_times_s(row: NodeRow, events: list[dict[str, Any]]) -> NDArray[np.float64]:
    """Return each node's shortest time in ONNX Runtime's profile."""
    times_s = defaultdict(list)
    for event in events:
        times_s[event["name"].removesuffix("_kernel_time")].append(event["dur"] / 1e6)
    return np.array([min(times_s[node.name], default=0.0) + _LEAST_NODE_S for node in row.nodes])


def _crossings(row: NodeRow, sample: Tensors, found: dict[str, Seen]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the bytes that would cross each cut, and whether it is rough."""
    crossing_bytes = np.zeros(len(row.nodes) + 1)
    is_rough = np.zeros(len(row.nodes) + 1, bool)
    rough = _inside_quantized_operators(row) | {name for name, seen in found.items() if seen.has_overflowed}
    for name, last in row.last_read.items():
        cuts = slice(row.made_at.get(name, -1) + 1, last + 1)
        if name in sample:
            crossing_bytes[cuts] += sample[name].nbytes
        elif name in found:
            crossing_bytes[cuts] += found[name].size_bytes
        else:
            crossing_bytes[cuts] = np.inf
        is_rough[cuts] |= name in rough
    return crossing_bytes, is_rough


def _inside_quantized_operators(row: NodeRow) -> set[str]:
    """Return the tensors that ONNX Runtime never makes, as it fuses a node with the quantizers around it."""
    dequantized = {node.output[0] for node in row.nodes if node.op_type == "DequantizeLinear"}
    return dequantized | {node.input[0] for node in row.nodes if node.op_type == "QuantizeLinear"}


def interleaved_s(calls: Sequence[Callable[[], object]]) -> NDArray[np.float64]:
    """Return each call's median time. They alternate, as the host's speed drifts. Waiting for a core does not count."""
    rounds: list[list[float]] = []
    while len(rounds) < _FEWEST_ROUNDS or (len(rounds) < _MOST_ROUNDS and np.sum(rounds) < _ENOUGH_S):
        rounds.append([])
        for call in calls:
            start_s = time.thread_time()
            call()
            rounds[-1].append(time.thread_time() - start_s)
    medians_s: NDArray[np.float64] = np.median(rounds, axis=0).clip(_LEAST_NODE_S)
    return medians_s
