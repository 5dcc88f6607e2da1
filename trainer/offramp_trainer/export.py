"""Writes a checkpoint's best actor as ONNX, once ONNX Runtime has agreed with PyTorch."""

import contextlib
import json
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from offramp.errors import RunError
from offramp.model.observation import DCOM, PLACES, Layout, Scales
from offramp.policies.onnx import METADATA_KEY, OUTPUT, OnnxPolicy, layout_metadata
from offramp.run_folder import library_versions, replace_file
from offramp_trainer.coop.scorer import Scorer
from offramp_trainer.networks import Actor, as_state

TOLERANCE = 1e-4


def export(checkpoint: dict[str, Any], out: Path) -> dict[str, Any]:
    actor, layout = (Scorer(), PLACES) if checkpoint["origin"]["algorithm"] == "coop" else (Actor(), DCOM)
    actor.load_state_dict(checkpoint["best_actor"])
    actor.eval()
    metadata = layout_metadata(layout, Scales(**checkpoint["scales"])) | checkpoint["origin"]
    metadata |= {"validation": checkpoint["best"], "versions": library_versions()}
    model = _to_onnx(actor, layout)
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata)})
    content = model.SerializeToString()

    observations = {name: rows.numpy() for name, rows in checkpoint["observations"].items()}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file, torch.inference_mode():
        Path(file.name).write_bytes(content)
        exported = OnnxPolicy(Path(file.name), str(out)).scores(observations)
        difference = float(np.abs(exported - actor(**as_state(observations)).numpy()).max())
    if not difference <= TOLERANCE:
        raise RunError(f"ONNX Runtime differs from PyTorch by {difference:.2g}, over {TOLERANCE}; nothing was written")
    replace_file(out, content)
    return {"out": str(out), "max_abs_difference": difference, "observations": len(exported), "bytes": len(content)}


def _to_onnx(actor: torch.nn.Module, layout: Layout) -> onnx.ModelProto:
    batch = torch.export.Dim("batch")
    with _quiet():
        program = torch.onnx.export(
            actor.to(memory_format=torch.contiguous_format),
            tuple(torch.ones(2, *shape) for shape in layout.shapes.values()),
            input_names=list(layout.shapes),
            output_names=[OUTPUT],
            dynamic_shapes=[{0: batch}] * len(layout.shapes),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    # The exporter notes source paths and stack traces, which have no place in a file that is shared.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
    return model


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on its own internals; the comparison afterwards is what counts."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
