"""An exported actor, run by ONNX Runtime."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.model.observation import DCOM, LAYOUTS, Inputs, Layout, Scales
from offramp.policies.policy import Indices, NetworkPolicy

POLICY_FORMAT = 2
READ_FORMATS = range(1, POLICY_FORMAT + 1)
METADATA_KEY = "offramp"
OUTPUT = "scores"
CELL_LAYOUT = "cell"
MAX_POLICY_BYTES = 500_000_000

_NEAR_TIE = 1e-4
_LARGEST = 1e30
_LARGE_BATCH = 32
_ROWS_BEFORE_REWRITING = 10_000  # It takes most of a second, to import onnx, which a short run would not win back.
_MOST_REWRITTEN_BYTES = 10_000_000
# The key under which a tensor names its file. Without it, there is no need to load the onnx package.
_OUTSIDE_MARK = b"\n\x08location"


def layout_metadata(layout: Layout, scales: Scales) -> dict[str, object]:
    """The part of a file's metadata that running it depends on."""
    inputs = {name: list(shape) for name, shape in layout.shapes.items()}
    observation = {"layout": layout.name, "inputs": inputs, "scales": dataclasses.asdict(scales)}
    return {"format": POLICY_FORMAT, "observation": observation}


def read_model(path: Path) -> bytes:
    """With its weights inside. Given bytes, ONNX Runtime would look for outside weights in the current folder."""
    try:
        _check_size(path, path.stat().st_size)
        model = path.read_bytes()
        return _with_outside_weights(path, model) if _OUTSIDE_MARK in model else model
    except OSError as error:
        raise InputError(f"policy {error.filename or path}: {error.strerror}") from None


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_POLICY_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_POLICY_BYTES // 10**6} MB for a policy")


def _with_outside_weights(path: Path, model: bytes) -> bytes:
    import onnx  # noqa: PLC0415

    from offramp.policies.outside_weights import outside_tensors  # noqa: PLC0415

    try:
        parsed = onnx.ModelProto.FromString(model)
        outside = outside_tensors(parsed, path)
        _check_size(path, len(model) + sum(tensor.size_bytes for tensor in outside))
        for tensor in outside:
            tensor.take_in()
    except (InputError, OSError):
        raise
    except Exception as error:  # Those of onnx and protobuf share no narrower base.
        raise InputError(f"{path}: it or its outside weights cannot be read ({reason_of(error)})") from None
    return parsed.SerializeToString() if outside else model


class OnnxPolicy(NetworkPolicy):
    """The names of its inputs tell the layout, and it need not take them all."""

    def __init__(self, path: Path, name: str, model: bytes | None = None) -> None:
        self.name = name
        self.model = model = model or read_model(path)
        self.fingerprint = hashlib.sha256(model).hexdigest()
        try:
            self._session = open_session(model)
            # With the batch fixed at one, the graph's shape arithmetic folds away. That is a fifth of a call.
            self._single_session = open_session(
                model, fixed=[given.shape[0] for given in self._session.get_inputs() if given.shape]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"{path}: not an ONNX model that this ONNX Runtime can run ({reason_of(error)})") from None
        self._large_session, self._rows_in_large_batches = self._session, 0
        self._taken = [given.name for given in self._session.get_inputs()]
        outputs = [given.name for given in self._session.get_outputs()]
        self._output = [OUTPUT] if OUTPUT in outputs else outputs[:1]
        super().__init__(self._find_layout(), self._read_scales())
        self._try_out()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model's bytes, since a session cannot be pickled and the file may change."""
        return OnnxPolicy, (Path(self.name), self.name, self.model)

    def __deepcopy__(self, _: object) -> "OnnxPolicy":
        """Share it: its answers never change, and opening sessions is slow."""
        return self

    def _find_layout(self) -> Layout:
        """`mask` is in every layout, so where it is the only input its width tells."""
        for layout in LAYOUTS.values():
            if layout.shapes.keys() & set(self._taken) - {"mask"}:
                return layout
        shapes = [tuple(given.shape[1:]) for given in self._session.get_inputs()]
        return next((layout for layout in LAYOUTS.values() if layout.shapes["mask"] in shapes), DCOM)

    def _read_scales(self) -> Scales:
        if (text := self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)) is None:
            return Scales()
        with contextlib.suppress(KeyError, TypeError, json.JSONDecodeError, AttributeError, OverflowError):
            self.metadata = json.loads(text)
            if (found := self.metadata["format"]) not in READ_FORMATS:
                raise InputError(f"{self.name}: policy format {found}, and this offramp reads 1 to {POLICY_FORMAT}")
            if self.metadata["observation"].get("layout") == CELL_LAYOUT:
                raise InputError(f"{self.name} is a single cell's actor; give it to `offramp cell up --scheduler`")
            scales = Scales(**{key: 1.0 * value for key, value in self.metadata["observation"]["scales"].items()})
            if all(0 < size < math.inf for size in dataclasses.astuple(scales)):
                return scales
        raise InputError(f"{self.name}: its `{METADATA_KEY}` metadata gives no valid scales; export it again")

    def _try_out(self) -> None:
        for rows in (1, 2):
            blank = self.layout.zeros(rows)
            blank["mask"][:] = 1.0
            try:
                scores = np.asarray(self.scores(blank), np.float64)
            except Exception as error:
                expected = "; or else ".join(
                    ", ".join(f"{name} {['batch', *shape]}" for name, shape in layout.shapes.items())
                    for layout in LAYOUTS.values()
                )
                cause = f"it takes {error}" if isinstance(error, KeyError) else reason_of(error)
                raise InputError(
                    f"{self.name}: a policy's inputs are float32, with a free batch size, from {expected} ({cause})"
                ) from None
            if scores.shape != (rows, self.layout.actions):
                raise InputError(
                    f"{self.name}: its output must have the shape [batch, {self.layout.actions}], not {scores.shape}, "
                    f"since its inputs are those of the `{self.layout.name}` layout"
                )
            if np.isnan(scores).any():
                raise self._not_a_number()

    def bare_call(self, inputs: Inputs) -> Callable[[], Any]:
        """ONNX Runtime's own call on these inputs, with nothing around it."""
        rows = len(inputs["mask"])
        session = self._single_session if rows == 1 else self._session if rows < _LARGE_BATCH else self._large_session
        return functools.partial(session.run, self._output, {name: inputs[name] for name in self._taken})

    def scores(self, inputs: Inputs) -> NDArray[np.float32]:
        scores: NDArray[np.float32] = self.bare_call(inputs)()[0]
        return scores

    def choose_one(self, inputs: Inputs) -> int:
        """For a batch of one, where plain Python is quicker than NumPy."""
        scores, is_open = self.scores(inputs).tolist()[0], inputs["mask"].tolist()[0]
        if any(map(math.isnan, itertools.compress(scores, is_open))):
            raise self._not_a_number()
        return max(itertools.compress(range(len(scores)), is_open), key=scores.__getitem__)

    def act(self, inputs: Inputs) -> Indices:
        if len(inputs["mask"]) == 1:
            return np.array([self.choose_one(inputs)])
        if len(inputs["mask"]) >= _LARGE_BATCH and self._rows_in_large_batches < _ROWS_BEFORE_REWRITING:
            self._rows_in_large_batches += len(inputs["mask"])
            if self._rows_in_large_batches >= _ROWS_BEFORE_REWRITING:
                self._rewrite_for_large_batches(inputs)
        scores = np.where(inputs["mask"], self.scores(inputs), -np.inf)
        actions: NDArray[np.int64] = scores.argmax(axis=1)
        # A row's last digits depend on the batch it is in. Alone, as a live vehicle runs it, is what counts.
        scores.sort(axis=1)
        second, best = scores[:, -2], scores[:, -1]
        is_clear = np.isfinite(best) & (best >= second + _NEAR_TIE * np.abs(best).clip(1.0, _LARGEST))
        for row in (~is_clear).nonzero()[0]:
            actions[row] = self.choose_one({name: batch[row : row + 1] for name, batch in inputs.items()})
        return actions

    def _rewrite_for_large_batches(self, inputs: Inputs) -> None:
        """The file's own graph goes on serving unless the new one agrees with it, to far less than a near tie."""
        if b"MaxPool" not in self.model or len(self.model) > _MOST_REWRITTEN_BYTES:
            return
        from offramp.policies.convolutions import with_fast_convolutions  # noqa: PLC0415

        with contextlib.suppress(Exception):  # Those of onnx and ONNX Runtime share no narrower base.
            if model := with_fast_convolutions(self.model):
                session = open_session(model)
                scores = session.run(self._output, {name: inputs[name] for name in self._taken})[0]
                if np.allclose(scores, self.scores(inputs), rtol=_NEAR_TIE / 10, atol=_NEAR_TIE / 10):
                    self._large_session = session

    def _not_a_number(self) -> InputError:
        return InputError(f"policy `{self.name}` gave an open place a score that is not a number")


def session_options() -> Any:
    import onnxruntime  # noqa: PLC0415

    onnxruntime.disable_telemetry_events()  # In case the calling program imported it before offramp.
    options = onnxruntime.SessionOptions()
    # More threads would spin between decisions, and burn the CPU that the services need.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    return options


def open_session(model: bytes, fixed: Iterable[object] = ()) -> Any:
    """`fixed` names the free dimensions to set to 1."""
    import onnxruntime  # noqa: PLC0415

    options = session_options()
    for dimension in {dimension for dimension in fixed if isinstance(dimension, str)}:
        options.add_free_dimension_override_by_name(dimension, 1)
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def reason_of(error: Exception) -> str:
    """Without the status code, and the C++ file and function that ONNX Runtime begins with."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    return re.sub(r"\S+\.(?:cc|cpp|h):\d+ [^(]*\((?:[^()]|\([^()]*\))*\)(?: const)? ", "", text)[:1000]
