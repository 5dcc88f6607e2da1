"""Cuts an ONNX model into a pipeline's folder."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from offramp.defaults import DEFAULT_HOST_HZ
from offramp.errors import InputError, RunError
from offramp.files import claim_folder, write_json
from offramp.inputs.opening import check_limit, errors_in
from offramp.onnx_models.sessions import reason_of
from offramp.pipelines import Tensors
from offramp.pipelines.checking import Difference, difference_of, tolerance_of
from offramp.pipelines.cuts import choose_cuts
from offramp.pipelines.graph import NodeRow, inputs_of, outputs_of
from offramp.pipelines.pipeline import (
    MANIFEST_FILE,
    MAX_SAMPLE_BYTES,
    MAX_STAGES,
    PIPELINE_FORMAT,
    SAMPLE_FILE,
    load_pipeline,
)
from offramp.pipelines.reading import read_onnx, with_functions_inlined
from offramp.pipelines.running import stage_session
from offramp.pipelines.samples import fitted, made_samples, read_sample, specs_of
from offramp.pipelines.timing import Survey, interleaved_s, is_plain, survey

_MOST_ATTEMPTS = 4
_MOST_CHOICES_CHECKED = 4
_AVOIDED = 1e6  # A cut that is to be avoided counts as if so many times its bytes crossed it.
_UNEVEN = 1.5
_NOISE_S = 1e-3  # A busy host can make up smaller differences between stages.


class _Whole(NamedTuple):
    """The model as it was given: its session, a sample, its outputs on that, and how far rounding may move them."""

    session: Any
    sample: Tensors
    expected: Tensors
    tolerance: float

    def difference_from(self, found: Tensors) -> Difference:
        return difference_of(self.expected, found, self.tolerance)


class _Chain(NamedTuple):
    """A choice of cuts, with its stages and their times. `tensors` are the sample's, and all that the stages made."""

    cuts: list[int]
    models: list[bytes]
    tensors: Tensors
    run_s: NDArray[np.float64]
    whole_s: float


def split_model(
    model_file: Path,
    stages: int,
    out: Path,
    *,
    sample_file: Path | None = None,
    host_hz: float = DEFAULT_HOST_HZ,
    name: str | None = None,
) -> dict[str, Any]:
    """Write the folder, and return what `offramp split --json` prints. If it fails, nothing is left behind."""
    if not 1 <= stages <= MAX_STAGES or not 1e3 <= host_hz <= 1e13:
        raise InputError(f"--stages must be between 1 and {MAX_STAGES}, and --host-hz between 1e3 and 1e13")
    was_there = out.exists()
    claim_folder(out)
    try:
        with errors_in(model_file):
            return _split(model_file, stages, out, sample_file, host_hz, name or out.resolve().name[:200])
    except BaseException:
        for path in out.iterdir():
            path.unlink()
        if not was_there:
            out.rmdir()
        raise


def _split(path: Path, stages: int, out: Path, sample_file: Path | None, host_hz: float, name: str) -> dict[str, Any]:
    model = read_onnx(path)
    inputs = inputs_of(model)
    given = read_sample(sample_file, [one.name for one in inputs]) if sample_file else {}
    specs = specs_of(inputs, given)
    whole = _run_whole(model, [fitted(given, specs)] if given else made_samples(specs))
    sample = whole.sample
    if model.functions:
        model = _inlined_if_the_same(model, whole)
    row = NodeRow(model)
    try:
        chain = _checked_chain(row, stages, whole)
    except InputError:
        raise
    except Exception as error:
        raise RunError(f"{path} runs whole, but not in stages ({reason_of(error)})") from None

    listed = []
    for at, (first, end) in enumerate(itertools.pairwise(chain.cuts)):
        (taken, made) = row.ends_of(first, end)
        run_s = float(chain.run_s[at])
        sizes = {"cycles": round(run_s * host_hz), "output_bytes": sum(chain.tensors[one].nbytes for one in made)}
        listed.append({"id": f"s{at}", "inputs": taken, "outputs": made, "run_s": run_s, **sizes})
        (out / f"s{at}.onnx").write_bytes(chain.models[at])
    arrays: dict[str, Any] = {f"input_{at}": sample[one] for at, one in enumerate(specs)}
    arrays |= {f"output_{at}": whole.expected[one] for at, one in enumerate(row.outputs)}
    np.savez(out / SAMPLE_FILE, **arrays)
    manifest = {
        "format": PIPELINE_FORMAT,
        "name": name,
        "host_hz": host_hz,
        "max_abs_difference": whole.difference_from(chain.tensors).size,
        "inputs": {one: spec.model_dump(mode="json") for one, spec in specs.items()},
        "outputs": row.outputs,
        "tensor_bytes": {one: array.nbytes for one, array in chain.tensors.items()},
        "stages": listed,
    }
    write_json(out / MANIFEST_FILE, manifest)
    assumed = [] if given else [_made_up(sample, any(None in spec.shape for spec in specs.values()))]
    ratio = chain.run_s.max() / chain.run_s.mean()
    if ratio > _UNEVEN:
        assumed.append(f"The longest stage takes {ratio:.1f} times the mean. Fewer stages may be more even.")
    return load_pipeline(out).facts() | {"whole_run_s": chain.whole_s, "assumed": assumed}


def _made_up(sample: Tensors, has_free_sizes: bool) -> str:
    shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in sample.items())
    remedy = " Times and bytes hold for these sizes; give your own with --input." if has_free_sizes else ""
    return f"The sample is made up: {shapes}.{remedy}"


def _run_whole(model: onnx.ModelProto, samples: Iterable[Tensors]) -> _Whole:
    """Run the model on the first sample that fits it. Raise InputError if stages could not be checked against it."""
    try:
        session = stage_session(model.SerializeToString())
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"not an ONNX model that this ONNX Runtime can run ({reason_of(error)})") from None
    outputs = outputs_of(model)
    sample, expected = _first_that_runs(session, outputs, samples)
    check_limit(sum(one.nbytes for one in (sample | expected).values()), MAX_SAMPLE_BYTES, "bytes in a sample")
    whole = _Whole(session, sample, expected, tolerance_of(model))
    _, again = _first_that_runs(session, outputs, [sample])
    if name := whole.difference_from(again).wrong_output:
        raise InputError(
            f"its output `{name}` differs from run to run, so it cannot be checked; export it without random draws"
        )
    return whole


def _inlined_if_the_same(model: onnx.ModelProto, whole: _Whole) -> onnx.ModelProto:
    """Return the model with its functions inlined, unless that changes it. Then each call stays one node."""
    with contextlib.suppress(Exception):  # Those of onnx and ONNX Runtime share no narrower base.
        inlined = with_functions_inlined(model)
        _, found = _first_that_runs(stage_session(inlined.SerializeToString()), outputs_of(model), [whole.sample])
        if not whole.difference_from(found).wrong_output:
            return inlined
    return model


def _first_that_runs(session: Any, names: list[str], samples: Iterable[Tensors]) -> tuple[Tensors, Tensors]:
    """Return the first of the samples that the model runs on, and its outputs."""
    reasons = []
    for sample in samples:
        try:
            outputs = dict(zip(names, session.run(names, sample), strict=True))
        except Exception as error:
            reasons.append(reason_of(error))
            continue
        for name, value in outputs.items():
            if not is_plain(value):
                raise InputError(f"its output `{name}` is not a tensor of plain numbers, or is too large")
        return sample, outputs
    raise InputError(f"it does not run on the sample; give one that fits with --input ({''.join(reasons[:1])})")


def _checked_chain(row: NodeRow, stages: int, whole: _Whole) -> _Chain:
    """Return stages that give the whole model's outputs. Where the best cuts do not, others are tried."""
    found = survey(row, whole.sample)
    if smooth := _without_rough_cuts(row, found, stages, whole):
        return smooth
    avoided = found.is_rough.astype(np.int64)
    for _ in range(_MOST_CHOICES_CHECKED):
        cut_bytes = (found.crossing_bytes + 1) * _AVOIDED**avoided
        chain = _balanced(row, found._replace(crossing_bytes=cut_bytes), stages, whole)
        size, wrong_output = whole.difference_from(chain.tensors)
        if not wrong_output:
            return chain
        avoided[_most_harmful(row, chain.cuts[1:-1], found, whole)] += 1
    raise InputError(
        f"in stages, its output `{wrong_output}` differs from the whole model's by {size:.3g}; "
        "try another number of --stages"
    )


def _without_rough_cuts(row: NodeRow, found: Survey, stages: int, whole: _Whole) -> _Chain | None:
    """Return even and right stages that shun a model's rough cuts, if it has both. No timing can outweigh that."""
    cut_bytes = np.where(found.is_rough, np.inf, found.crossing_bytes)
    if not found.is_rough.any() or np.isfinite(cut_bytes[1:-1]).sum() < stages - 1:
        return None
    chain = _balanced(row, found._replace(crossing_bytes=cut_bytes), stages, whole)
    is_even = chain.run_s.max() <= _UNEVEN * chain.run_s.mean() + _NOISE_S
    return chain if is_even and not whole.difference_from(chain.tensors).wrong_output else None


def _most_harmful(row: NodeRow, cuts: list[int], found: Survey, whole: _Whole) -> list[int]:
    """Return those of the cuts that, each by itself, change the outputs by as much as their mean or more."""
    harms = []
    for cut in cuts:
        _, tensors, _ = _run_stages(row, [0, cut, len(row.nodes)], found, whole.sample)
        size = whole.difference_from(tensors).size
        harms.append(math.inf if math.isnan(size) else size)
    return [cut for cut, harm in zip(cuts, harms, strict=True) if harm >= np.mean(harms)]


def _balanced(row: NodeRow, found: Survey, stages: int, whole: _Whole) -> _Chain:
    """Choose cuts and time them. Each attempt's timings correct those of the nodes, until a choice comes up again."""
    node_s = found.node_s.copy()
    tried = []
    while (cuts := choose_cuts(node_s, found.crossing_bytes, stages)) not in tried:
        chain = _timed_chain(row, cuts, found, whole)
        tried.append(cuts)
        if len(tried) == _MOST_ATTEMPTS:
            return chain
        node_s *= np.repeat(chain.run_s / np.add.reduceat(node_s, cuts[:-1]), np.diff(cuts))
    return chain if chain.cuts == cuts else _timed_chain(row, cuts, found, whole)


def _timed_chain(row: NodeRow, cuts: list[int], found: Survey, whole: _Whole) -> _Chain:
    models, tensors, calls = _run_stages(row, cuts, found, whole.sample)
    times_s = interleaved_s([*calls, functools.partial(whole.session.run, None, whole.sample)])
    return _Chain(cuts, models, tensors, times_s[:-1], float(times_s[-1]))


def _run_stages(
    row: NodeRow, cuts: list[int], found: Survey, sample: Tensors
) -> tuple[list[bytes], Tensors, list[Callable[[], Any]]]:
    """Make the stages and run them once. Return their models, all their tensors, and calls that run each again."""
    models = []
    tensors = dict(sample)
    calls: list[Callable[[], Any]] = []
    for first, end in itertools.pairwise(cuts):
        taken, given = row.ends_of(first, end)
        models.append(row.stretch(first, end, found.types).SerializeToString())
        calls.append(functools.partial(stage_session(models[-1]).run, given, {name: tensors[name] for name in taken}))
        tensors.update(zip(given, calls[-1](), strict=True))
    return models, tensors, calls
