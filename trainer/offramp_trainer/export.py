"""Writes a checkpoint's best actor as ONNX, once ONNX Runtime has agreed with PyTorch."""

import contextlib
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from offramp.errors import InputError, RunError
from offramp.input_files import with_paths
from offramp.model.observation import LAYOUTS, Scales
from offramp.onnx_models.sessions import open_session
from offramp.policies.fleet import write_models
from offramp.policies.onnx import CELL_LAYOUT, METADATA_KEY, OUTPUT, POLICY_FORMAT, layout_metadata
from offramp.runs.folder import library_versions
from offramp_trainer.cell.learners import CellActor
from offramp_trainer.checkpoint import is_evolved
from offramp_trainer.coop.scorer import EvolvedScorer, Scorer
from offramp_trainer.networks import CLOSED_SCORE, Actor
from offramp_trainer.ppo.networks import new_actor
from offramp_trainer.settings import CoopSettings, PpoSettings, saved_settings

TOLERANCE = 1e-4


def export(checkpoint: dict[str, Any], out: Path) -> dict[str, Any]:
    progress = _progress(checkpoint)
    if not progress["trained"] and not progress["finished"]:
        raise InputError(
            f"this training was stopped at update {progress['updates']:,}, before its first validation, so it has "
            "no trained actor; go on with `offramp train --resume`"
        )
    models, difference = checked_models(checkpoint)
    write_models(models, out)
    observations, size = len(next(iter(checkpoint["observations"].values()))), sum(map(len, models.values()))
    return {
        "out": str(out),
        "max_abs_difference": difference,
        "observations": observations,
        "files": len(models),
        "bytes": size,
        **progress,
    }


def _progress(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """A cell's updates are its rounds. `finished` is None where the checkpoint does not say."""
    settings, updates = checkpoint["origin"]["settings"], checkpoint.get("updates")
    planned = settings.get("updates", settings.get("rounds"))
    finished = None if updates is None else updates == planned
    return {"trained": bool(checkpoint["best"]), "finished": finished, "updates": updates, "planned_updates": planned}


def checked_models(checkpoint: dict[str, Any]) -> tuple[dict[str, bytes], float]:
    """The ONNX file of each actor, and the most that any differs from PyTorch."""
    actor, metadata = _untrained(checkpoint)
    metadata |= checkpoint["origin"]
    if scenario := checkpoint["origin"].get("scenario"):  # The file is passed on, so it names no folder of the user's.
        metadata["scenario"] = with_paths(scenario, lambda path: path.name if path.is_absolute() else path)
    metadata |= {"training": _progress(checkpoint), "validation": checkpoint["best"], "versions": library_versions()}
    if ranges := checkpoint.get("trained_on"):
        metadata["trained_on"] = ranges
    observations, models, differences = checkpoint["observations"], {}, []
    for name, weights in checkpoint["best_actors"].items():
        actor.load_state_dict(weights)
        model = _to_onnx(actor.eval(), observations)
        onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(metadata)})
        models[name] = model.SerializeToString()
        scores = open_session(models[name]).run(None, {key: one.numpy() for key, one in observations.items()})[0]
        with torch.inference_mode():
            expected = actor(**observations).numpy()
        differences.append(float(np.abs(scores - expected).max()))
        # A Q-network's values can be far above 1, and their last digits with them.
        if not differences[-1] <= TOLERANCE * np.abs(expected[expected > CLOSED_SCORE]).max(initial=1.0):
            raise RunError(f"ONNX Runtime differs from PyTorch by {differences[-1]:.2g}; nothing was written")
    return models, max(differences)


def _untrained(checkpoint: dict[str, Any]) -> tuple[torch.nn.Module, dict[str, object]]:
    """A network of the checkpoint's kind, and the metadata that running it depends on."""
    if devices := checkpoint.get("devices"):
        return CellActor(len(devices)), {
            "format": POLICY_FORMAT,
            "observation": {"layout": CELL_LAYOUT, "devices": devices},
        }
    layout = next(one for one in LAYOUTS.values() if one.shapes.keys() == checkpoint["observations"].keys())
    actor: torch.nn.Module
    if is_evolved(checkpoint):
        actor = EvolvedScorer()
    elif isinstance(settings := saved_settings(checkpoint["origin"]), PpoSettings):
        actor = new_actor(layout)
    else:
        actor = Scorer() if isinstance(settings, CoopSettings) else Actor(settings)
    return actor, layout_metadata(layout, Scales(**checkpoint["scales"]))


def _to_onnx(actor: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> onnx.ModelProto:
    batch = torch.export.Dim("batch")
    with _quiet():
        program = torch.onnx.export(
            actor.to(memory_format=torch.contiguous_format),
            tuple(torch.ones(2, *rows.shape[1:]) for rows in inputs.values()),
            input_names=list(inputs),
            output_names=[OUTPUT],
            dynamic_shapes=[{0: batch}] * len(inputs),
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
