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
from offramp.model.observation import LAYOUTS, Layout, Scales
from offramp.onnx_models.sessions import open_session
from offramp.policies.fleet import write_models
from offramp.policies.onnx import CELL_LAYOUT, METADATA_KEY, POLICY_FORMAT, layout_metadata
from offramp.runs.folder import library_versions
from offramp_trainer.cell.learners import CellActor
from offramp_trainer.coop.scorer import SCORERS
from offramp_trainer.networks import CLOSED_SCORE, Actor, output_names, outputs_of
from offramp_trainer.ppo.networks import new_actor
from offramp_trainer.settings import CoopSettings, PpoSettings, saved_settings

TOLERANCE = 1e-4


def export(checkpoint: dict[str, Any], out: Path) -> dict[str, Any]:
    """Write the best actor to a file, or those of a fleet to a folder.

    Return the facts that `offramp export` prints.
    """
    progress = _progress(checkpoint)
    if not progress["trained"] and not progress["finished"]:
        raise InputError(
            f"this training was stopped at update {progress['updates']:,}, before its first validation, so it has "
            "no trained actor; go on with `offramp train --resume`"
        )
    models, difference = checked_models(checkpoint)
    write_models(models, out)
    first_input = next(iter(checkpoint["observations"].values()))
    return {
        "out": str(out),
        "max_abs_difference": difference,
        "observations": len(first_input),
        "files": len(models),
        "bytes": sum(map(len, models.values())),
        **progress,
    }


def _progress(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return how far the training came. A cell's updates are its rounds. `finished` is None if they are unknown."""
    origin = checkpoint["origin"]
    updates = checkpoint["updates"]
    planned = origin["settings"]["rounds" if "cell" in origin else "updates"]
    finished = None if updates is None else updates == planned
    return {"trained": bool(checkpoint["best"]), "finished": finished, "updates": updates, "planned_updates": planned}


def checked_models(checkpoint: dict[str, Any]) -> tuple[dict[str, bytes], float]:
    """Return the ONNX file of each actor, and the most that any of their outputs differs from PyTorch's."""
    actor = _new_actor(checkpoint)
    metadata = json.dumps(_metadata(checkpoint))
    observations = checkpoint["observations"]
    inputs = {name: rows.numpy() for name, rows in observations.items()}
    models = {}
    differences = []
    for name, weights in checkpoint["best_actors"].items():
        actor.load_state_dict(weights)
        model = _to_onnx(actor.eval(), observations)
        onnx.helper.set_model_props(model, {METADATA_KEY: metadata})
        models[name] = model.SerializeToString()

        exported = open_session(models[name]).run(None, inputs)
        for values, expected in zip(exported, outputs_of(actor, observations).values(), strict=True):
            difference = float(np.abs(values - expected).max())
            # A Q-network's values can be far above 1, and their last digits with them.
            largest = np.abs(expected[expected > CLOSED_SCORE]).max(initial=1.0)
            if not difference <= TOLERANCE * largest:
                raise RunError(f"ONNX Runtime differs from PyTorch by {difference:.2g}; nothing was written")
            differences.append(difference)
    return models, max(differences)


def _layout_of(checkpoint: dict[str, Any]) -> Layout:
    inputs = checkpoint["observations"].keys()
    return next(layout for layout in LAYOUTS.values() if layout.shapes.keys() == inputs)


def _new_actor(checkpoint: dict[str, Any]) -> torch.nn.Module:
    """Return an untrained network of the checkpoint's kind."""
    if "own_actor" in checkpoint:
        actor: torch.nn.Module = checkpoint["own_actor"]
        return actor
    if "cell" in checkpoint["origin"]:
        return CellActor(len(checkpoint["devices"]))
    settings = saved_settings(checkpoint["origin"])
    if isinstance(settings, PpoSettings):
        return new_actor(_layout_of(checkpoint))
    if isinstance(settings, CoopSettings):
        return SCORERS[settings.observation]()
    return Actor(settings)


def _metadata(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return what the file says of itself: first what running it depends on, and then how it was trained."""
    origin: dict[str, Any] = checkpoint["origin"]
    is_cell = "cell" in origin
    metadata: dict[str, Any]
    if is_cell:
        observation = {"layout": CELL_LAYOUT, "devices": checkpoint["devices"]}
        metadata = {"format": POLICY_FORMAT, "observation": observation} | origin
    else:
        metadata = layout_metadata(_layout_of(checkpoint), Scales(**checkpoint["scales"])) | origin
        # The file is passed on, so it names no folder of the user's.
        metadata["scenario"] = with_paths(origin["scenario"], lambda path: path.name if path.is_absolute() else path)
    metadata["training"] = _progress(checkpoint)
    metadata["validation"] = checkpoint["best"]
    metadata["versions"] = library_versions()
    if not is_cell and checkpoint["trained_on"]:
        metadata["trained_on"] = checkpoint["trained_on"]
    return metadata


def _to_onnx(actor: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> onnx.ModelProto:
    batch = torch.export.Dim("batch")
    with _quiet():
        program = torch.onnx.export(
            actor.to(memory_format=torch.contiguous_format),
            tuple(torch.ones(2, *rows.shape[1:]) for rows in inputs.values()),
            input_names=list(inputs),
            output_names=output_names(actor),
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
    """Silence the exporter, which remarks on its own internals. The comparison afterwards is what counts."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
