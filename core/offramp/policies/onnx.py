"""An exported actor, run by ONNX Runtime."""

import dataclasses
import hashlib
import itertools
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.observation import ACTIONS, INPUT_SHAPES, Scales, actor_inputs, new_observations

POLICY_FORMAT = 1
METADATA_KEY = "offramp"
OUTPUT = "scores"
MAX_POLICY_BYTES = 500_000_000

_NEAR_TIE = 1e-3

Inputs = dict[str, NDArray[np.float32]]


def layout_metadata(scales: Scales) -> dict[str, object]:
    """The part of a file's metadata that running it depends on."""
    inputs = {name: list(shape) for name, shape in INPUT_SHAPES.items()}
    observation = {"layout": "dcom", "inputs": inputs, "scales": dataclasses.asdict(scales)}
    return {"format": POLICY_FORMAT, "observation": observation}


class OnnxPolicy:
    def __init__(self, path: Path, name: str) -> None:
        self.name = name
        try:
            if path.stat().st_size > MAX_POLICY_BYTES:
                raise InputError(f"{path}: over the limit of {MAX_POLICY_BYTES // 10**6} MB for a policy")
            model = path.read_bytes()
        except OSError as error:
            raise InputError(f"policy {path}: {error.strerror}") from None
        self.fingerprint = hashlib.sha256(model).hexdigest()
        try:
            self._session = _session(model)
            # With the batch fixed at one, the graph's shape arithmetic folds away. That is a fifth of a call.
            self.single_session = _session(
                model, fixed=[given.shape[0] for given in self._session.get_inputs() if given.shape]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"{path}: not an ONNX model ({_reason(error)}); write one with `offramp export`") from None
        self.scales = self._read_scales()
        self._try_out()

    def _read_scales(self) -> Scales:
        try:
            self.metadata = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            if (found := self.metadata["format"]) != POLICY_FORMAT:
                raise InputError(f"{self.name}: policy format {found}, and this offramp reads format {POLICY_FORMAT}")
            observation = self.metadata["observation"]
            scales = Scales(**{key: float(value) for key, value in observation["scales"].items()})
            if observation["layout"] == "dcom" and all(0 < size < math.inf for size in dataclasses.astuple(scales)):
                return scales
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError):
            pass
        raise InputError(
            f"{self.name}: not an offramp policy, since its `{METADATA_KEY}` metadata is missing or gives no "
            "observation layout and scales; write one with `offramp export`"
        )

    def _try_out(self) -> None:
        for rows in (1, 2):
            blank = new_observations(rows)
            blank.mask[:] = 1.0
            try:
                scores = np.asarray(self.scores(actor_inputs(blank, slice(rows))), np.float64)
            except Exception as error:
                expected = ", ".join(f"{name} {['batch', *shape]}" for name, shape in INPUT_SHAPES.items())
                raise InputError(
                    f"{self.name}: it must take {expected} and give `{OUTPUT}` ({_reason(error)})"
                ) from None
            if scores.shape != (rows, ACTIONS):
                raise InputError(f"{self.name}: `{OUTPUT}` must have the shape [batch, {ACTIONS}], not {scores.shape}")
            self._check_finite(scores.sum())

    def scores(self, inputs: Inputs) -> NDArray[np.float32]:
        session = self.single_session if len(inputs["mask"]) == 1 else self._session
        scores: NDArray[np.float32] = session.run([OUTPUT], inputs)[0]
        return scores

    def choose_one(self, inputs: Inputs) -> int:
        """For a batch of one, where plain Python is quicker than NumPy."""
        scores, is_open = self.scores(inputs).tolist()[0], inputs["mask"].tolist()[0]
        self._check_finite(sum(scores))
        return max(itertools.compress(range(ACTIONS), is_open), key=scores.__getitem__)

    def choose(self, inputs: Inputs) -> NDArray[np.int64]:
        scores = self.scores(inputs)
        self._check_finite(scores.sum(dtype=np.float64))
        scores = np.where(inputs["mask"], scores, -np.inf)
        actions: NDArray[np.int64] = scores.argmax(axis=1)
        # A row's last digits depend on the batch it is in. Alone, as a live vehicle runs it, is what counts.
        second, best = np.sort(scores, axis=1)[:, -2:].T
        for row in np.flatnonzero(best - second < _NEAR_TIE * np.abs(best)):
            actions[row] = self.choose_one({name: batch[row : row + 1] for name, batch in inputs.items()})
        return actions

    def _check_finite(self, total: float) -> None:
        if not math.isfinite(total):
            raise InputError(f"{self.name}: it gave a score that is not a finite number")


def _session(model: bytes, fixed: Iterable[object] = ()) -> Any:
    """`fixed` names the free dimensions to set to 1."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # More threads would spin between decisions, and burn the CPU that the services need.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    for dimension in {dimension for dimension in fixed if isinstance(dimension, str)}:
        options.add_free_dimension_override_by_name(dimension, 1)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _reason(error: Exception) -> str:
    return " ".join(str(error).split(" : ")[-1].split())[:200]
