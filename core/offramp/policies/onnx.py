"""An exported actor, run by ONNX Runtime."""

import contextlib
import dataclasses
import functools
import hashlib
import itertools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.errors import InputError
from offramp.files import replace_file
from offramp.model.action import Action
from offramp.model.observation import DCOM, LAYOUTS, Inputs, Layout, Scales
from offramp.onnx_models.sessions import open_session, reason_of
from offramp.policies.policy import Indices, NetworkPolicy, OpenDecisions
from offramp.policies.shares import SHARE_FIELDS, Shares, action_in_shares

POLICY_FORMAT = 2
METADATA_KEY = "offramp"
OUTPUT = "scores"
CELL_LAYOUT = "cell"
KEPT_MODELS = "kept-policy.onnx"
MAX_POLICY_BYTES = 500_000_000

_NEAR_TIE = 1e-4
_LARGEST = 1e30
# The key under which a tensor names its file. Without it, there is no need to load the onnx package.
_OUTSIDE_MARK = b"\n\x08location"


def layout_metadata(layout: Layout, scales: Scales) -> dict[str, object]:
    """Return the part of a file's metadata that running it depends on."""
    inputs = {name: list(shape) for name, shape in layout.shapes.items()}
    observation = {"layout": layout.name, "inputs": inputs, "scales": dataclasses.asdict(scales)}
    return {"format": POLICY_FORMAT, "observation": observation}


def stored_metadata(session: Any, name: str) -> Any:
    """Return the metadata of an exported actor, a road's or a cell's, in today's format. Return None if it has none.

    Format 1 differs only in the version of the scenario that it records, and that migrates when it is loaded.
    """
    text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
    if text is None:
        return None
    metadata = json.loads(text)
    found = metadata["format"]
    if found not in range(1, POLICY_FORMAT + 1):
        raise InputError(f"{name}: policy format {found}, and this offramp reads 1 to {POLICY_FORMAT}")
    return metadata


def read_model(path: Path) -> bytes:
    """Return an ONNX file's bytes, with any outside weights put inside.

    Given only bytes, ONNX Runtime would look for outside weights in the current folder.
    """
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

    from offramp.onnx_models.outside_weights import outside_tensors  # noqa: PLC0415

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
    """An ONNX model that scores each action. Its inputs' names tell its layout, and it need not take them all.

    Outputs with the names of shares set those: one value for each row, or one for each row and action.
    """

    def __init__(self, path: Path, name: str, model: bytes | None = None) -> None:
        self.name = name
        self.model = model or read_model(path)
        self.fingerprint = hashlib.sha256(self.model).hexdigest()
        try:
            self._session = open_session(self.model)
            # With the batch fixed at one, the graph's shape arithmetic folds away. That is a fifth of a call.
            batch_dimensions = [given.shape[0] for given in self._session.get_inputs() if given.shape]
            self._single_session = open_session(self.model, fixed=batch_dimensions)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"{path}: not an ONNX model that this ONNX Runtime can run ({reason_of(error)})") from None
        self._input_names = [given.name for given in self._session.get_inputs()]
        outputs = [given.name for given in self._session.get_outputs()]
        scores_name = OUTPUT if OUTPUT in outputs else outputs[0]
        self.share_names = [name for name in SHARE_FIELDS if name in outputs and name != scores_name]
        self._output_names = [scores_name, *self.share_names]
        super().__init__(self._find_layout(), self._read_metadata())
        self._try_out()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model's bytes, since a session cannot be pickled and the file may change."""
        return OnnxPolicy, (Path(self.name), self.name, self.model)

    def __deepcopy__(self, _: object) -> "OnnxPolicy":
        """Share it: its answers never change, and opening sessions is slow."""
        return self

    def save(self, folder: Path) -> dict[str, object]:
        replace_file(folder / KEPT_MODELS, self.model)
        return {"models": KEPT_MODELS}

    def _find_layout(self) -> Layout:
        """Return the first layout that has the model's inputs."""
        names = set(self._input_names) - {"mask"}
        fullest = max(LAYOUTS.values(), key=lambda layout: len(names & layout.shapes.keys()))
        if names & fullest.shapes.keys():
            return fullest
        # `mask` is in every layout, so where it is the only input its width tells.
        shapes = [tuple(given.shape[1:]) for given in self._session.get_inputs()]
        for layout in LAYOUTS.values():
            if layout.shapes["mask"] in shapes:
                return layout
        return DCOM

    def _read_metadata(self) -> Scales:
        """Keep the file's metadata, and return the scales in it. A file with none has the default scales."""
        with contextlib.suppress(KeyError, TypeError, json.JSONDecodeError, AttributeError, OverflowError):
            metadata = stored_metadata(self._session, self.name)
            if metadata is None:
                return Scales()
            self.metadata = metadata
            observation = metadata["observation"]
            if observation.get("layout") == CELL_LAYOUT:
                raise InputError(f"{self.name} is a single cell's actor; give it to `offramp cell up --scheduler`")
            scales = Scales(**{key: 1.0 * value for key, value in observation["scales"].items()})
            if all(0 < size < math.inf for size in dataclasses.astuple(scales)):
                return scales
        raise InputError(f"{self.name}: its `{METADATA_KEY}` metadata gives no valid scales; export it again")

    def _try_out(self) -> None:
        """Run the model on blank inputs, and raise InputError unless its outputs have the right shapes."""
        for rows in (1, 2):
            blank = self.layout.zeros(rows)
            blank["mask"][:] = 1.0
            try:
                scores, *shares = [np.asarray(output, np.float64) for output in self.bare_call(blank)()]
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
            for name, values in zip(self.share_names, shares, strict=True):
                if values.shape not in ((rows,), (rows, 1), scores.shape):
                    raise InputError(
                        f"{self.name}: its output `{name}` must have the shape [batch] or "
                        f"[batch, {self.layout.actions}], not {values.shape}"
                    )

    def bare_call(self, inputs: Inputs) -> Callable[[], Any]:
        session = self._single_session if len(inputs["mask"]) == 1 else self._session
        return functools.partial(session.run, self._output_names, {name: inputs[name] for name in self._input_names})

    def scores(self, inputs: Inputs) -> NDArray[np.float32]:
        """Return the model's output: a score for each row and action, open or not."""
        scores: NDArray[np.float32] = self.bare_call(inputs)()[0]
        return scores

    def first_row_chooser(self, decisions: OpenDecisions) -> Callable[[], Action]:
        """Return a function whose network reads row 0 where it lies, with no copy."""
        observations = decisions.observations
        inputs = {name: getattr(observations, name)[:1, : shape[0]] for name, shape in self.layout.shapes.items()}

        def choose_first_row() -> Action:
            action, shares = self.choose_one_with_shares(inputs)
            place = observations.place.item(0, action)
            return action_in_shares(place, shares) if shares else Action(place)

        return choose_first_row

    def choose_one(self, inputs: Inputs) -> int:
        """Return the best open action for a batch of one row."""
        return self.choose_one_with_shares(inputs)[0]

    def choose_one_with_shares(self, inputs: Inputs) -> tuple[int, dict[str, float]]:
        """Return that action and its shares. For one row, plain Python is quicker than NumPy."""
        outputs = self.bare_call(inputs)()
        scores = outputs[0].tolist()[0]
        is_open = inputs["mask"].tolist()[0]
        if any(map(math.isnan, itertools.compress(scores, is_open))):
            raise self._not_a_number()
        open_actions = itertools.compress(range(len(scores)), is_open)
        action = max(open_actions, key=scores.__getitem__)
        shares = {}
        for at, name in enumerate(self.share_names, 1):
            shares[name] = float(outputs[at].item(action if outputs[at].size > 1 else 0))
            if math.isnan(shares[name]):
                raise self._not_a_number(f"a `{name}`")
        return action, shares

    def act(self, inputs: Inputs) -> Indices:
        return self.act_with_shares(inputs)[0]

    def act_with_shares(self, inputs: Inputs) -> tuple[Indices, Shares]:
        if len(inputs["mask"]) == 1:
            action, own = self.choose_one_with_shares(inputs)
            return np.array([action]), {name: np.array([value]) for name, value in own.items()}
        scores, *outputs = self.bare_call(inputs)()
        actions = self._best_actions(scores, inputs)
        rows = np.arange(len(actions))
        shares = {}
        for name, values in zip(self.share_names, outputs, strict=True):
            shares[name] = values[rows, actions] if values.size > len(rows) else values.ravel()
            if np.isnan(shares[name]).any():
                raise self._not_a_number(f"a `{name}`")
        return actions, shares

    def _best_actions(self, scores: NDArray[np.float32], inputs: Inputs) -> Indices:
        scores = np.where(inputs["mask"], scores, -np.inf)
        actions: NDArray[np.int64] = scores.argmax(axis=1)

        # A row's last digits depend on its batch. So a near tie is settled alone, as a live vehicle would run it.
        scores.sort(axis=1)
        best = scores[:, -1]
        second = scores[:, -2]
        margin = _NEAR_TIE * np.abs(best).clip(1.0, _LARGEST)
        is_clear = np.isfinite(best) & (best >= second + margin)
        for row in (~is_clear).nonzero()[0]:
            actions[row] = self.choose_one({name: batch[row : row + 1] for name, batch in inputs.items()})
        return actions

    def _not_a_number(self, what: str = "a score") -> InputError:
        return InputError(f"policy `{self.name}` gave an open place {what} that is not a number")
