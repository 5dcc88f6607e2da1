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
from offramp.policies.fleet import write_models
from offramp.policies.onnx import METADATA_KEY, OUTPUT, OnnxPolicy, layout_metadata
from offramp.run_folder import library_versions
from offramp_trainer.coop.scorer import Scorer
from offramp_trainer.networks import CLOSED_SCORE, Actor
from offramp_trainer.settings import CoopSettings, saved_settings

TOLERANCE = 1e-4


def export(checkpoint: dict[str, Any], out: Path) -> dict[str, Any]:
    models, difference = checked_models(checkpoint)
    write_models(models, out)
    observations, size = len(checkpoint["observations"]["mask"]), sum(map(len, models.values()))
    return {
        "out": str(out),
        "max_abs_difference": difference,
        "observations": observations,
        "files": len(models),
        "bytes": size,
    }


def checked_models(checkpoint: dict[str, Any]) -> tuple[dict[str, bytes], float]:
    """The ONNX file of each actor, and the most that any differs from PyTorch."""
    settings = saved_settings(checkpoint["origin"])
    actor, layout = (Scorer(), PLACES) if isinstance(settings, CoopSettings) else (Actor(settings), DCOM)
    metadata = layout_metadata(layout, Scales(**checkpoint["scales"])) | checkpoint["origin"]
    metadata |= {"validation": checkpoint["best"], "versions": library_versions()}
    observations, models, differences = checkpoint["observations"], {}, []
    for name, weights in checkpoint["best_actors"].items():
        actor.load_state_dict(weights)
        model = _to_onnx(actor.eval(), layout)
        onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata)})
        models[name] = model.SerializeToString()
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file, torch.inference_mode():
            Path(file.name).write_bytes(models[name])
            scores = OnnxPolicy(Path(file.name), "the export").scores(
                {key: one.numpy() for key, one in observations.items()}
            )
            expected = actor(**observations).numpy()
        differences.append(float(np.abs(scores - expected).max()))
        # A Q-network's values can be far above 1, and their last digits with them.
        if not differences[-1] <= TOLERANCE * np.abs(expected[expected > CLOSED_SCORE]).max(initial=1.0):
            raise RunError(f"ONNX Runtime differs from PyTorch by {differences[-1]:.2g}; nothing was written")
    return models, max(differences)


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
