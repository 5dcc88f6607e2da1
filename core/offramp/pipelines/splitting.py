"""Cuts an ONNX model into a pipeline's folder."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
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
from offramp.pipelines.checking import Difference, difference_of, largest_difference, tolerance_of
from offramp.pipelines.cuts import choose_cuts
from offramp.pipelines.graph import NodeRow, inputs_of, outputs_of
from offramp.pipelines.picture_inputs import PictureOptions, made_up_picture, picture_for, picture_in
from offramp.pipelines.pictures import decoded
from offramp.pipelines.pipeline import (
    MANIFEST_FILE,
    MAX_SAMPLE_BYTES,
    MAX_STAGES,
    PIPELINE_FORMAT,
    SAMPLE_FILE,
    Picture,
    TensorSpec,
    Wire,
    load_pipeline,
)
from offramp.pipelines.reading import read_onnx, with_functions_inlined
from offramp.pipelines.running import stage_session
from offramp.pipelines.samples import fitted, made_samples, read_sample, specs_of
from offramp.pipelines.shrinking import loss_in, shrink, worth_shrinking
from offramp.pipelines.timing import Survey, interleaved_s, is_plain, survey

_DEFAULT_STAGES = 4
_MOST_ATTEMPTS = 4
_MOST_CHOICES_CHECKED = 4
_UNEVEN = 1.5

_Shrinking = Callable[[onnx.ModelProto], None]


class _Options(NamedTuple):
    stages: int
    at: Sequence[str]
    sample_file: Path | None
    image: PictureOptions | None
    wire: Wire | None
    host_hz: float
    name: str


class _Whole(NamedTuple):
    """The model as it was given: its session, a sample, its outputs on that, and how far rounding may move them.

    The sample has files' bytes for the inputs that are `pictures`.
    """

    session: Any
    sample: Tensors
    expected: Tensors
    tolerance: float
    pictures: dict[str, Picture]

    def decoded(self, inputs: Tensors) -> Tensors:
        return _decoded(inputs, self.pictures)

    def run(self, session: Any, outputs: list[str] | None, inputs: Tensors) -> Any:
        return session.run(outputs, self.decoded(inputs))

    def difference_from(self, found: Tensors) -> Difference:
        return difference_of(self.expected, found, self.tolerance)


class _Stage(NamedTuple):
    model: bytes
    inputs: list[str]
    outputs: list[str]
    run_again: Callable[[], Any]


class _Chain(NamedTuple):
    """A choice of cuts, with its stages and their times. `tensors` are the sample's, and all that the stages made."""

    cuts: list[int]
    stages: list[_Stage]
    tensors: Tensors
    run_s: NDArray[np.float64]
    whole_s: float


def split_model(
    model_file: Path,
    stages: int | None,
    out: Path,
    *,
    at: Sequence[str] = (),
    image: PictureOptions | None = None,
    wire: Wire | None = None,
    sample_file: Path | None = None,
    host_hz: float = DEFAULT_HOST_HZ,
    name: str | None = None,
) -> dict[str, Any]:
    """Write the folder, and return what `offramp split --json` prints. If it fails, nothing is left behind."""
    at = list(dict.fromkeys(at))
    if at and stages not in (None, len(at) + 1):
        raise InputError(f"--at gives {len(at) + 1} stages, so leave out --stages")
    if stages is None:
        stages = len(at) + 1 if at else _DEFAULT_STAGES
    if wire and stages == 1:
        raise InputError("--wire shrinks what crosses a cut, and one stage has none")
    if not 1 <= stages <= MAX_STAGES or not 1e3 <= host_hz <= 1e13:
        raise InputError(f"--stages must be between 1 and {MAX_STAGES}, and --host-hz between 1e3 and 1e13")
    options = _Options(stages, at, sample_file, image, wire, host_hz, name or out.resolve().name[:200])
    was_there = out.exists()
    claim_folder(out)
    try:
        with errors_in(model_file):
            return _split(model_file, out, options)
    except BaseException:
        for path in out.iterdir():
            path.unlink()
        if not was_there:
            out.rmdir()
        raise


def _split(path: Path, out: Path, options: _Options) -> dict[str, Any]:
    model = read_onnx(path)
    pictures = {options.image.input: picture_for(model, options.image)} if options.image else {}
    specs, samples, made_up = _samples_for(model, options.sample_file, pictures)
    whole = _run_whole(model, samples, pictures)
    if model.functions:
        model = _inlined_if_the_same(model, whole)
    row = NodeRow(model)
    costs: list[str] = []
    try:
        found = survey(row, whole.decoded(whole.sample))
        if options.at:
            chain = _named_chain(row, options.at, found, whole)
        else:
            chain = _checked_chain(row, options.stages, found, whole)
        if options.wire:
            chain, costs = _shrunk_chain(row, chain, options.wire, found, whole)
    except InputError:
        raise
    except Exception as error:
        raise RunError(f"{path} runs whole, but not in stages ({reason_of(error)})") from None
    _write(out, options, specs, whole, chain)

    assumed = [_describe(name, picture) for name, picture in pictures.items()]
    if made_up:
        assumed.append(_made_up({name: whole.sample[name] for name in made_up}, specs))
    ratio = chain.run_s.max() / chain.run_s.mean()
    if ratio > _UNEVEN and not options.at:
        assumed.append(f"The longest stage takes {ratio:.1f} times the mean. Fewer stages may be more even.")
    return load_pipeline(out).facts() | {"whole_run_s": chain.whole_s, "assumed": assumed + costs}


def _samples_for(
    model: onnx.ModelProto, sample_file: Path | None, pictures: dict[str, Picture]
) -> tuple[dict[str, TensorSpec], Iterable[Tensors], list[str]]:
    """Return what the pipeline takes, the samples to try, and the inputs that are made up in them."""
    inputs = inputs_of(model)
    photograph = picture_in(sample_file) if sample_file else None
    if photograph is not None and not pictures:
        raise InputError(f"{sample_file} is a picture; say with --image which input takes it")
    given = read_sample(sample_file, [one.name for one in inputs]) if sample_file and photograph is None else {}
    specs = specs_of(inputs, given)
    others = {name: spec for name, spec in specs.items() if name not in pictures}
    specs |= {name: TensorSpec(dtype="uint8", shape=(None,), picture=one) for name, one in pictures.items()}
    if given:
        return specs, [fitted(given, specs)], []
    files = {name: made_up_picture() if photograph is None else photograph for name in pictures}
    return specs, (files | sample for sample in made_samples(others)), list(specs if photograph is None else others)


def _write(out: Path, options: _Options, specs: dict[str, TensorSpec], whole: _Whole, chain: _Chain) -> None:
    listed = []
    for at, stage in enumerate(chain.stages):
        run_s = float(chain.run_s[at])
        output_bytes = sum(chain.tensors[one].nbytes for one in stage.outputs)
        sizes = {"cycles": round(run_s * options.host_hz), "output_bytes": output_bytes}
        listed.append({"id": f"s{at}", "inputs": stage.inputs, "outputs": stage.outputs, "run_s": run_s, **sizes})
        (out / f"s{at}.onnx").write_bytes(stage.model)
    arrays: dict[str, Any] = {f"input_{at}": whole.sample[one] for at, one in enumerate(specs)}
    arrays |= {f"output_{at}": array for at, array in enumerate(whole.expected.values())}
    np.savez(out / SAMPLE_FILE, **arrays)
    manifest = {
        "format": PIPELINE_FORMAT,
        "name": options.name,
        "host_hz": options.host_hz,
        "max_abs_difference": largest_difference(whole.expected, chain.tensors),
        "wire": options.wire,
        "inputs": {one: spec.as_json() for one, spec in specs.items()},
        "outputs": list(whole.expected),
        "tensor_bytes": {one: array.nbytes for one, array in chain.tensors.items()},
        "stages": listed,
    }
    write_json(out / MANIFEST_FILE, manifest)


def _describe(name: str, picture: Picture) -> str:
    fit = "cropped to its middle" if picture.crop else "stretched to fit"
    colours = "RGB" if len(picture.mean) > 1 else "grey"
    scaled = f"(pixel / 255 - {list(picture.mean)}) / {list(picture.std)}"
    values = "pixels as they are" if picture.dtype == "uint8" else scaled
    return f"{name} is {fit}, as {colours} in {picture.layout}, with {values}."


def _made_up(sample: Tensors, specs: dict[str, TensorSpec]) -> str:
    sizes = {
        name: f"of {one.nbytes / 1e3:,.1f} kB" if specs[name].picture else list(one.shape)
        for name, one in sample.items()
    }
    shapes = ", ".join(f"{name} {size}" for name, size in sizes.items())
    has_free_sizes = any(None in spec.shape for name, spec in specs.items() if name in sample)
    remedy = " Times and bytes hold for these sizes; give your own with --input." if has_free_sizes else ""
    return f"The sample is made up: {shapes}.{remedy}"


def _decoded(inputs: Tensors, pictures: dict[str, Picture]) -> Tensors:
    with errors_in("the sample"):
        return inputs | {name: decoded(inputs[name].tobytes(), one) for name, one in pictures.items() if name in inputs}


def _run_whole(model: onnx.ModelProto, samples: Iterable[Tensors], pictures: dict[str, Picture]) -> _Whole:
    """Run the model on the first sample that fits it. Raise InputError if stages could not be checked against it."""
    try:
        session = stage_session(model.SerializeToString())
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"not an ONNX model that this ONNX Runtime can run ({reason_of(error)})") from None
    outputs = outputs_of(model)
    sample, expected = _first_that_runs(session, outputs, samples, pictures)
    check_limit(sum(one.nbytes for one in (sample | expected).values()), MAX_SAMPLE_BYTES, "bytes in a sample")
    whole = _Whole(session, sample, expected, tolerance_of(model), pictures)
    _, again = _first_that_runs(session, outputs, [sample], pictures)
    if name := whole.difference_from(again).wrong_output:
        raise InputError(
            f"its output `{name}` differs from run to run, so it cannot be checked; export it without random draws"
        )
    return whole


def _inlined_if_the_same(model: onnx.ModelProto, whole: _Whole) -> onnx.ModelProto:
    """Return the model with its functions inlined, unless that changes it. Then each call stays one node."""
    with contextlib.suppress(Exception):  # Those of onnx and ONNX Runtime share no narrower base.
        inlined = with_functions_inlined(model)
        session = stage_session(inlined.SerializeToString())
        _, found = _first_that_runs(session, outputs_of(model), [whole.sample], whole.pictures)
        if not whole.difference_from(found).wrong_output:
            return inlined
    return model


def _first_that_runs(
    session: Any, names: list[str], samples: Iterable[Tensors], pictures: dict[str, Picture]
) -> tuple[Tensors, Tensors]:
    """Return the first of the samples that the model runs on, and its outputs."""
    reasons = []
    for sample in samples:
        inputs = _decoded(sample, pictures)
        try:
            outputs = dict(zip(names, session.run(names, inputs), strict=True))
        except Exception as error:
            reasons.append(reason_of(error))
            continue
        for name, value in outputs.items():
            if not is_plain(value):
                raise InputError(f"its output `{name}` is not a tensor of plain numbers, or is too large")
        return sample, outputs
    remedy = "give a --size that fits" if pictures else "give one that fits with --input"
    raise InputError(f"it does not run on the sample; {remedy} ({''.join(reasons[:1])})")


def _named_chain(row: NodeRow, tensors: Sequence[str], found: Survey, whole: _Whole) -> _Chain:
    """Return the stages that end where those tensors are made."""
    cuts = {row.cut_after(tensor): tensor for tensor in tensors}
    for cut, tensor in cuts.items():
        if np.isinf(found.crossing_bytes[cut]):
            raise InputError(f"it cannot be cut at `{tensor}`, where more than tensors of numbers would cross")
    chain = _timed_chain(row, [0, *sorted(cuts), len(row.nodes)], found, whole)
    size, wrong_output = whole.difference_from(chain.tensors)
    if wrong_output:
        raise InputError(
            f"in stages, its output `{wrong_output}` differs from the whole model's by {size:.3g}; try another --at"
        )
    return chain


def _shrunk_chain(row: NodeRow, exact: _Chain, wire: Wire, found: Survey, whole: _Whole) -> tuple[_Chain, list[str]]:
    """Return the same stages with less between them, and sentences on what that saves and costs."""
    kept = {*whole.sample, *whole.expected, *row.computed_outputs}
    names = worth_shrinking({name: one for name, one in exact.tensors.items() if name not in kept})
    if not names:
        raise InputError("no large tensor of float32 crosses a cut, so leave out --wire")
    chain = _timed_chain(row, exact.cuts, found, whole, functools.partial(shrink, names=names, wire=wire))
    before, after = (
        sum(one.tensors[name].nbytes for stage in one.stages[:-1] for name in stage.outputs) for one in (exact, chain)
    )
    saving = (
        f"With --wire {wire}, {after / 1e3:,.1f} kB cross the cuts in place of {before / 1e3:,.1f}. It costs precision:"
    )
    return chain, [saving, *(loss_in(name, whole.expected, chain.tensors) for name in whole.expected)]


def _checked_chain(row: NodeRow, stages: int, found: Survey, whole: _Whole) -> _Chain:
    """Return stages that give the whole model's outputs. Where the best cuts do not, others are tried."""
    avoided = found.is_rough.astype(np.int64)
    for _ in range(_MOST_CHOICES_CHECKED):
        chain = _balanced(row, found, avoided, stages, whole)
        size, wrong_output = whole.difference_from(chain.tensors)
        if not wrong_output:
            return chain
        avoided[_most_harmful(row, chain.cuts[1:-1], found, whole)] += 1
    raise InputError(
        f"in stages, its output `{wrong_output}` differs from the whole model's by {size:.3g}; "
        "try another number of --stages"
    )


def _most_harmful(row: NodeRow, cuts: list[int], found: Survey, whole: _Whole) -> list[int]:
    """Return those of the cuts that, each by itself, change the outputs by as much as their mean or more."""
    harms = []
    for cut in cuts:
        _, tensors = _run_stages(row, [0, cut, len(row.nodes)], found, whole)
        size = whole.difference_from(tensors).size
        harms.append(math.inf if math.isnan(size) else size)
    return [cut for cut, harm in zip(cuts, harms, strict=True) if harm >= np.mean(harms)]


def _balanced(row: NodeRow, found: Survey, avoided: NDArray[np.int64], stages: int, whole: _Whole) -> _Chain:
    """Choose cuts and time them. Each attempt's timings correct those of the nodes, until a choice comes up again."""
    node_s = found.node_s.copy()
    tried = []
    while (cuts := choose_cuts(node_s, found.crossing_bytes, stages, avoided)) not in tried:
        chain = _timed_chain(row, cuts, found, whole)
        tried.append(cuts)
        if len(tried) == _MOST_ATTEMPTS:
            return chain
        node_s *= np.repeat(chain.run_s / np.add.reduceat(node_s, cuts[:-1]), np.diff(cuts))
    return chain if chain.cuts == cuts else _timed_chain(row, cuts, found, whole)


def _timed_chain(
    row: NodeRow, cuts: list[int], found: Survey, whole: _Whole, shrinking: _Shrinking | None = None
) -> _Chain:
    stages, tensors = _run_stages(row, cuts, found, whole, shrinking)
    calls = [stage.run_again for stage in stages]
    times_s = interleaved_s([*calls, functools.partial(whole.run, whole.session, None, whole.sample)])
    return _Chain(cuts, stages, tensors, times_s[:-1], float(times_s[-1]))


def _run_stages(
    row: NodeRow, cuts: list[int], found: Survey, whole: _Whole, shrinking: _Shrinking | None = None
) -> tuple[list[_Stage], Tensors]:
    """Make the stages and run them once. Return them, and all their tensors."""
    stages = []
    tensors = dict(whole.sample)
    for first, end in itertools.pairwise(cuts):
        model = row.stretch(first, end, found.types)
        if shrinking:
            shrinking(model)
        taken = [one.name for one in model.graph.input]
        given = [one.name for one in model.graph.output]
        content = model.SerializeToString()
        run = functools.partial(whole.run, stage_session(content), given, {name: tensors[name] for name in taken})
        stages.append(_Stage(content, taken, given, run))
        tensors.update(zip(given, run(), strict=True))
    return stages, tensors
