"""The Open Inference Protocol's messages and parameters, without I/O."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from tritonclient.grpc import model_config_pb2, service_pb2

from offramp.errors import InputError
from offramp.serving.inference import grpc_messages, json_messages
from offramp.serving.inference import messages_pb2 as pb
from offramp.serving.tensors import DATATYPES, DTYPES, MAX_STRINGS, raw_of
from offramp_vehicle.serving.front_parameters import LONGEST_DEADLINE_S, NAMES, request_of

SHAPES = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
NUMBERS = arrays.arrays(st.sampled_from([dtype for dtype in DTYPES.values() if not dtype.hasobject]), SHAPES)
TENSORS = NUMBERS | arrays.arrays(object, SHAPES, elements=st.binary(max_size=200))
JSON_LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
JSON = st.recursive(JSON_LEAVES, lambda inner: st.lists(inner, max_size=3), max_leaves=6)


def read_grpc(message):
    head, raws = grpc_messages.split(message, grpc_messages.RAW_INPUTS)
    return grpc_messages.read_tensors(grpc_messages.parsed(pb.InferRequest, head).inputs, raws)


def read_typed(datatype, shape, **contents):
    tensor = {"name": "x", "datatype": datatype, "shape": shape, "contents": contents}
    return read_grpc(service_pb2.ModelInferRequest(inputs=[tensor]).SerializeToString())["x"]


def read_json(text, binary=b""):
    return json_messages.read_tensors(json_messages.parsed(text).inputs, memoryview(binary))


def read_data(datatype, shape, data):
    tensor = {"name": "x", "datatype": datatype, "shape": shape, "data": data}
    return read_json(json.dumps({"inputs": [tensor]}).encode())["x"]


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (pb.InferRequest, service_pb2.ModelInferRequest),
        (pb.InferResponse, service_pb2.ModelInferResponse),
        (pb.ServerMetadata, service_pb2.ServerMetadataResponse),
        (pb.ModelMetadata, service_pb2.ModelMetadataResponse),
        (pb.ModelQuery, service_pb2.ModelMetadataRequest),
        (pb.ModelConfig, model_config_pb2.ModelConfig),
    ],
)
def test_each_field_is_as_tritonclient_has_it(ours, theirs):
    def compare(our_message, their_message):
        for field in our_message.fields:
            other = their_message.fields_by_name[field.name]
            assert (field.number, field.type, field.is_repeated) == (other.number, other.type, other.is_repeated)
            if field.message_type:
                compare(field.message_type, other.message_type)
            for value in field.enum_type.values if field.enum_type else ():
                assert value.number == other.enum_type.values_by_name[value.name].number

    compare(ours.DESCRIPTOR, theirs.DESCRIPTOR)


@given(st.dictionaries(st.text(max_size=3), TENSORS, max_size=3))
def test_tensors_pass_through_protobufs_own_parser_unchanged(tensors):
    theirs = service_pb2.ModelInferRequest.FromString(grpc_messages.serialised(pb.InferRequest(id="a"), tensors))
    assert theirs.raw_input_contents == [bytes(raw_of(tensor)) for tensor in tensors.values()]
    read = read_grpc(theirs.SerializeToString())
    assert list(read) == list(tensors)
    for name, tensor in read.items():
        assert_same(tensor, tensors[name])
        assert tensor.flags.aligned


@given(TENSORS, st.integers(0, 200), st.binary(max_size=6), st.integers(0, 6))
def test_a_damaged_message_is_read_or_refused(tensor, at, damage, lost):
    message = grpc_messages.serialised(pb.InferRequest(model_name="m"), {"x": tensor})
    at %= len(message)
    with contextlib.suppress(InputError):
        assert all(one.dtype in DATATYPES for one in read_grpc(message[:at] + damage + message[at + lost :]).values())


@given(NUMBERS, st.booleans())
def test_json_holds_every_number_exactly(tensor, is_nested):
    text, _ = json_messages.serialised({}, {"x": tensor}, ())
    (output,) = json.loads(text)["outputs"]
    data = tensor.tolist() if is_nested else output["data"]
    assert_same(read_data(output["datatype"], output["shape"], data), tensor)


@given(st.sampled_from(list(DTYPES)), st.lists(st.integers(-1, 2), max_size=2) | JSON, JSON)
def test_any_json_is_read_or_refused(datatype, shape, data):
    with contextlib.suppress(InputError):
        tensor = read_data(datatype, shape, data)
        assert (DATATYPES[tensor.dtype], list(tensor.shape)) == (datatype, shape)


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "cause"),
    [
        ("UINT8", [1], [256], "cannot hold"),
        ("UINT64", [1], [-1], "cannot hold"),
        ("INT64", [1], [2**63], "cannot hold"),
        ("FP16", [1], [1e5], "cannot hold"),
        ("FP32", [1], [1e39], "cannot hold"),
        ("FP64", [1], [10**400], "cannot hold"),
        ("INT32", [1], [1.5], "a whole number"),
        ("INT32", [1], [True], "a whole number"),
        ("FP32", [1], ["1"], "a number"),
        ("FP32", [1], [None], "a number"),
        ("BOOL", [1], [1], "true or false"),
        ("BYTES", [1], [1], "a string"),
        ("BYTES", [1], ["\ud800"], "not JSON"),
        ("BF16", [1], [1], "datatype `BF16`"),
        ("FP32", [3], [1, 2], "has 2 values"),
        ("FP32", [2, 2], [[1], [2, 3, 4]], "neither flat nor nested"),
        ("FP32", [-1], [1], "negative"),
        ("FP32", [0, 2**70], [], "too large"),
        ("FP32", [1.0], [1], "inputs.0.shape.0"),
        ("FP32", [1], None, "either `data`"),
    ],
)
def test_wrong_json_data_is_refused_with_its_cause(datatype, shape, data, cause):
    with pytest.raises(InputError, match=cause):
        read_data(datatype, shape, data)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "not JSON"),
        (b"[]", "JSON object"),
        (b"{}", "`inputs`"),
        (b"[" * 5000, "recursion"),
        (b"[" + b"[]," * 200_000, "arrays, objects and keys"),
        (b"[" + b"0," * 600_000, "binary data"),
        (b"1" * 1_000_000, "not JSON"),
    ],
    ids=range(7),
)
def test_json_that_is_deep_or_vast_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_json(text)


@pytest.mark.parametrize(
    ("size", "cause"), [(5, "not within"), (-4, "not within"), ("4", "not within"), (0, "no tensor")]
)
def test_binary_data_must_be_the_rest_of_the_body(size, cause):
    tensor = {"name": "x", "datatype": "UINT8", "shape": [0], "parameters": {"binary_data_size": size}}
    with pytest.raises(InputError, match=cause):
        read_json(json.dumps({"inputs": [tensor]}).encode(), bytes(4))


def test_outputs_that_json_cannot_hold_must_be_asked_for_as_binary():
    for tensor in (np.array([b"\xff"], object), np.zeros(json_messages.MAX_VALUES + 1, np.uint8)):
        with pytest.raises(InputError, match="as binary data"):
            json_messages.serialised({}, {"y": tensor}, ())
        assert json_messages.serialised({}, {"y": tensor}, ["y"])[1] == [raw_of(tensor)]


@pytest.mark.parametrize(
    ("datatype", "contents", "cause"),
    [
        ("INT8", {"int_contents": [128]}, "cannot hold"),
        ("UINT16", {"uint_contents": [65536]}, "cannot hold"),
        ("FP32", {"fp64_contents": [1]}, "has 0 values"),
        ("FP16", {"fp32_contents": [1]}, "raw contents"),
    ],
)
def test_wrong_typed_contents_are_refused_with_their_cause(datatype, contents, cause):
    with pytest.raises(InputError, match=cause):
        read_typed(datatype, [1], **contents)


BYTE = {"name": "x", "datatype": "UINT8", "shape": [1]}


@pytest.mark.parametrize(
    ("inputs", "raws", "cause"),
    [
        ([BYTE, BYTE], [b"a", b"b"], "given twice"),
        ([BYTE], [b"a", b"b"], "raw contents for 2"),
        ([BYTE | {"contents": {"uint_contents": [1]}}], [b"a"], "both raw and typed"),
        ([{}] * 5000, [], "or more tensors"),
        ([{"name": name, "datatype": "BYTES", "shape": [MAX_STRINGS]} for name in "ab"], [], "strings together"),
    ],
)
def test_a_messages_tensors_are_checked_together(inputs, raws, cause):
    with pytest.raises(InputError, match=cause):
        read_grpc(pb.InferRequest(inputs=inputs, raw_input_contents=raws).SerializeToString())


@pytest.mark.parametrize(
    ("parameters", "call_deadline_s", "deadline_s"),
    [
        ({}, None, None),
        ({"timeout": 0}, None, None),
        ({"deadline_s": "0.5"}, None, 0.5),
        ({"deadline_s": 2, "timeout": 300_000}, 1.0, 0.3),
        ({"deadline_s": 0.2, "timeout": 300_000}, 1.0, 0.2),
        ({"deadline_s": 2}, 1.0, 1.0),
        ({"timeout": 2**63 - 1}, None, LONGEST_DEADLINE_S),
    ],
)
def test_the_earliest_deadline_counts(parameters, call_deadline_s, deadline_s):
    assert request_of("m", {}, 0.0, parameters, call_deadline_s).deadline_s == deadline_s


@pytest.mark.parametrize(
    "parameters",
    [
        *({"deadline_s": value} for value in (0, -1, "soon", "nan", float("inf"), True, None, 10**400)),
        *({"priority": value} for value in (-1, 1.5, 2**64)),
        *({"stream": value} for value in ("s" * 201, 0.5, ["a"])),
        {"timeout": -1},
        {"lon": 181, "lat": 0},
        {"lat": 50},
    ],
)
def test_a_wrong_parameter_is_named(parameters):
    with pytest.raises(InputError, match=f"`{next(iter(parameters))}`"):
        request_of("m", {}, 0.0, parameters)


@given(st.dictionaries(st.sampled_from(sorted(NAMES)), JSON, max_size=2))
def test_any_parameters_are_read_or_refused(parameters):
    with contextlib.suppress(InputError):
        request = request_of("m", {}, 0.0, parameters)
        assert request.deadline_s is None or request.deadline_s <= LONGEST_DEADLINE_S
        assert (request.lon is None) == (request.lat is None)
