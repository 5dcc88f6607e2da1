"""An unchanged tritonclient, over gRPC and HTTP, against a real `offramp serve vehicle`, and through to a backend."""

import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

import grpc
import numpy as np
import onnx
import pytest
import tritonclient.grpc
import tritonclient.http
import trustme
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import offramp
from offramp.serving.tensors import DTYPES, MAX_REQUEST_BYTES
from offramp_vehicle.serving.requests import MAX_OPEN_REQUESTS
from serving_processes import eventually, serve
from test_guards import tls_folder

ONNX_NAMES = {"FP16": "float16", "FP32": "float", "FP64": "double", "BYTES": "string"}
ONNX_TYPES = {datatype: ONNX_NAMES.get(datatype, datatype.lower()) for datatype in DTYPES}
GRAPHS = {
    "types": "({}) => ({}) {{ {} }}".format(
        ", ".join(f"{kind}[N, M] in_{datatype}" for datatype, kind in ONNX_TYPES.items()),
        ", ".join(f"{kind}[N, M] out_{datatype}" for datatype, kind in ONNX_TYPES.items()),
        " ".join(f"out_{datatype} = Identity(in_{datatype})" for datatype in DTYPES),
    ),
    "sums": "(float[N, 2] x) => (float[N, 2] twice, float[N, 2] square) { twice = Add(x, x) square = Mul(x, x) }",
    "pick": "(int64 at) => (float y) <float[2] from = {5, 6}> { y = Gather(from, at) }",
    "count": """(int64 times) => (int64 y) <bool go = {1}> { y = Loop(times, go, times) <body =
        step (int64 i, bool on, int64 sum) => (bool more, int64 next) { more = Identity(on) next = Add(sum, i) }> }""",
}
X = np.array([[1, 2], [3, 4]], np.float32)
ENDLESS = {"times": np.array(2**62)}
HTTP_STATUSES = {
    "INVALID_ARGUMENT": "400",
    "NOT_FOUND": "404",
    "RESOURCE_EXHAUSTED": "413",
    "UNIMPLEMENTED": "501",
    "DEADLINE_EXCEEDED": "504",
}


class Client:
    """tritonclient in one of the encodings that it has: `grpc`, or HTTP's `binary` and `json`."""

    def __init__(self, vehicle, encoding):
        self.is_grpc = encoding == "grpc"
        self.is_json = encoding == "json"
        self.module = tritonclient.grpc if self.is_grpc else tritonclient.http
        self.triton = self.module.InferenceServerClient(vehicle.address if self.is_grpc else vehicle.http)

    def inputs(self, tensors):
        options = {"binary_data": False} if self.is_json else {}
        return [
            self.module.InferInput(name, tensor.shape, np_to_triton_dtype(tensor.dtype)).set_data_from_numpy(
                tensor, **options
            )
            for name, tensor in tensors.items()
        ]

    def infer(self, model, tensors, wanted=(), **options):
        encoding = {"binary_data": False} if self.is_json else {}
        outputs = [self.module.InferRequestedOutput(name, **encoding) for name in wanted]
        return self.triton.infer(model, self.inputs(tensors), outputs=outputs, **options)

    def document(self, method, *arguments):
        return getattr(self.triton, method)(*arguments, **({"as_json": True} if self.is_grpc else {}))

    def response(self, result):
        return result.get_response(as_json=True) if self.is_grpc else result.get_response()

    @contextlib.contextmanager
    def refused(self, status, cause=""):
        with pytest.raises(InferenceServerException, match=cause or None) as raised:
            yield
        assert raised.value.status() == (f"StatusCode.{status}" if self.is_grpc else HTTP_STATUSES[status])

    def close(self):
        self.triton.close()


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, graph in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {name} {graph}')
        onnx.save(model, folder / f"{name}.onnx")
    return [f"--model={name}={folder / name}.onnx" for name in GRAPHS]


@pytest.fixture(scope="module")
def vehicle(models):
    with serve("vehicle", *models, "--cores=1") as served:
        yield served


@pytest.fixture(params=["grpc", "binary", "json"])
def client(request, vehicle):
    with contextlib.closing(Client(vehicle, request.param)) as opened:
        yield opened


@pytest.fixture(scope="module")
def remote_client(vehicle):
    """A client of a vehicle that has no model, whose server's backend is the first vehicle."""
    with (
        serve("rsu", "--id=roadside", f"--backend={vehicle.address}", *(f"--model={name}" for name in GRAPHS)) as rsu,
        serve("vehicle", f"--rsu={rsu.address}", *(f"--remote-only={name}" for name in GRAPHS)) as far,
        contextlib.closing(Client(far, "grpc")) as opened,
    ):
        eventually(opened.triton.is_server_ready)
        yield opened


def extremes(datatype, shape):
    dtype = DTYPES[datatype]
    if dtype.kind in "iu":
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 1]
    elif dtype.kind == "f":
        values = [np.finfo(dtype).min, np.finfo(dtype).smallest_subnormal, 0.1, np.nan, np.inf, -np.inf]
    else:
        values = [True, False] if dtype.kind == "b" else [b"", "straße".encode(), b'a,"b"\n']
    return np.resize(np.array(values, dtype), shape)


def assert_every_type_returns(client, shape):
    sent = {datatype: extremes(datatype, shape) for datatype in DTYPES}
    inputs = {f"in_{datatype}": tensor for datatype, tensor in sent.items()}
    result = client.infer("types", inputs, [f"out_{datatype}" for datatype in sent])
    for datatype, tensor in sent.items():
        given = result.as_numpy(f"out_{datatype}")
        if datatype == "BYTES" and client.is_json:
            given = np.array([text.encode() for text in given.flat], object).reshape(given.shape)
        assert given.shape == shape
        if tensor.size:  # tritonclient makes an empty tensor of binary data as floats.
            np.testing.assert_array_equal(given, tensor, strict=True)


def test_it_describes_itself_and_its_models(client):
    assert client.triton.is_server_live()
    assert client.triton.is_server_ready()
    readiness = [client.triton.is_model_ready(*model) for model in (["sums"], ["sums", "1"], ["sums", "2"], ["no"])]
    assert readiness == [True, True, False, False]
    assert client.document("get_server_metadata")["version"] == offramp.__version__
    (described,) = client.document("get_model_metadata", "sums", "1")["inputs"]
    assert (described["name"], described["datatype"], list(map(int, described["shape"]))) == ("x", "FP32", [-1, 2])
    config = client.document("get_model_config", "types")
    outputs = config.get("config", config)["output"]
    assert [one["data_type"] for one in outputs] == [f"TYPE_{name}".replace("BYTES", "STRING") for name in DTYPES]
    assert list(map(int, outputs[0]["dims"])) == [-1, -1]


@pytest.mark.parametrize("shape", [(2, 3), (70, 100), (0, 3), (2, 0)])
def test_every_type_returns_unchanged(client, shape):
    assert_every_type_returns(client, shape)


def test_typed_contents_are_read(vehicle):
    request = service_pb2.ModelInferRequest(model_name="sums")
    request.inputs.add(name="x", datatype="FP32", shape=X.shape).contents.fp32_contents.extend(X.flat)
    with grpc.insecure_channel(vehicle.address) as channel:
        response = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    np.testing.assert_array_equal(tritonclient.grpc.InferResult(response).as_numpy("square"), X * X)


def test_a_scalar_goes_in_and_comes_out(client):
    y = client.infer("pick", {"at": np.array(1)}, ["y"]).as_numpy("y")
    assert (y.shape, y) == ((), 6)


def test_an_answer_has_its_id_its_parameters_and_the_wanted_outputs(client):
    everything = client.response(client.infer("sums", {"x": X}, request_id="frame 7", model_version="1", priority=1))
    assert (everything["id"], everything["model_name"], everything["model_version"]) == ("frame 7", "sums", "1")
    assert [output["name"] for output in everything["outputs"]] == ["twice", "square"]
    assert everything["parameters"]["places"] in ("local", {"string_param": "local"})
    one = client.infer("sums", {"x": X}, ["square"], parameters={"stream": "front", "lon": 11.5, "lat": 48})
    assert one.as_numpy("twice") is None
    np.testing.assert_array_equal(one.as_numpy("square"), X * X)


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_messages_may_be_compressed(client, algorithm):
    x = np.resize(X, (100_000, 2))
    sides = [""] if client.is_grpc else ["request_", "response_"]
    result = client.infer("sums", {"x": x}, ["twice"], **{f"{side}compression_algorithm": algorithm for side in sides})
    np.testing.assert_array_equal(result.as_numpy("twice"), x + x)


@pytest.mark.parametrize(
    ("model", "tensors", "options", "status", "cause"),
    [
        ("nothing", {"x": X}, {}, "NOT_FOUND", "nothing"),
        ("sums", {"x": X}, {"model_version": "2"}, "NOT_FOUND", "version `2`"),
        ("sums", {}, {}, "INVALID_ARGUMENT", "needs the input `x`"),
        ("sums", {"x": X, "z": X}, {}, "INVALID_ARGUMENT", "no input `z`"),
        ("sums", {"x": X.astype(np.int32)}, {}, "INVALID_ARGUMENT", "takes FP32"),
        ("sums", {"x": X.ravel()}, {}, "INVALID_ARGUMENT", "shape"),
        ("sums", {"x": X}, {"wanted": ["cube"]}, "INVALID_ARGUMENT", "no output `cube`"),
        ("sums", {"x": X}, {"parameters": {"deadline_s": "soon"}}, "INVALID_ARGUMENT", "`deadline_s`"),
        ("pick", {"at": np.array(2)}, {}, "INVALID_ARGUMENT", "out of data bounds"),
        ("count", ENDLESS, {"parameters": {"deadline_s": 0.05}}, "DEADLINE_EXCEEDED", "deadline"),
        ("count", ENDLESS, {"timeout": 50_000}, "DEADLINE_EXCEEDED", "deadline"),
    ],
)
def test_a_request_fails_alone_with_its_cause(client, model, tensors, options, status, cause):
    with client.refused(status, cause):
        client.infer(model, tensors, **options)
    np.testing.assert_array_equal(client.infer("sums", {"x": X}).as_numpy("twice"), X + X)


def test_extensions_are_refused(client):
    for method in ("get_model_repository_index", "get_inference_statistics", "get_system_shared_memory_status"):
        with client.refused("UNIMPLEMENTED"):
            getattr(client.triton, method)()
    with client.refused("UNIMPLEMENTED"):
        client.triton.unload_model("sums")
    with client.refused("INVALID_ARGUMENT", "classification"):
        classes = client.module.InferRequestedOutput("twice", class_count=1)
        client.triton.infer("sums", client.inputs({"x": X}), outputs=[classes])
    with client.refused("INVALID_ARGUMENT", "shared memory"):
        client.triton.infer("sums", [client.module.InferInput("x", X.shape, "FP32").set_shared_memory("region", 16)])


@pytest.mark.parametrize("encoding", ["grpc", "binary"])
def test_a_huge_request_is_refused(vehicle, encoding):
    with contextlib.closing(Client(vehicle, encoding)) as client:
        with client.refused("RESOURCE_EXHAUSTED", "64,?000,?000"):
            client.infer("sums", {"x": np.zeros((MAX_REQUEST_BYTES // 8 + 1, 2), np.float32)})
        np.testing.assert_array_equal(client.infer("sums", {"x": X}).as_numpy("twice"), X + X)


def test_a_flood_is_refused_at_once_and_cancelling_frees_the_core(vehicle):
    errors = queue.Queue()
    excess = 50
    with contextlib.closing(Client(vehicle, "grpc")) as client:
        calls = [
            client.triton.async_infer("count", client.inputs(ENDLESS), lambda result, error: errors.put(error))
            for _ in range(MAX_OPEN_REQUESTS + excess)
        ]
        assert {errors.get(timeout=30).status() for _ in range(excess)} == {"StatusCode.RESOURCE_EXHAUSTED"}
        assert client.triton.is_server_live()
        for call in calls:
            call.cancel()

        def answer():
            with contextlib.suppress(InferenceServerException):
                return client.infer("count", {"times": np.array(4)}, client_timeout=5)

        assert eventually(answer).as_numpy("y") == 10


def test_many_callers_each_get_their_own_answer(vehicle):
    with contextlib.closing(Client(vehicle, "grpc")) as client, ThreadPoolExecutor(16) as pool:
        results = pool.map(lambda at: client.infer("sums", {"x": X + at}).as_numpy("twice"), range(300))
        for at, twice in enumerate(results):
            np.testing.assert_array_equal(twice, 2 * (X + at))


def test_with_tls_both_ports_admit_members_only(models, tmp_path):
    authority = trustme.CA()
    folder = tls_folder(tmp_path / "tls", authority, authority)
    ca, key, certificate = (str(folder / name) for name in ("ca.pem", "key.pem", "cert.pem"))
    with serve("vehicle", *models, f"--tls={folder}") as vehicle:
        with tritonclient.http.InferenceServerClient(vehicle.http) as plain, pytest.raises((OSError, HTTPException)):
            plain.is_server_live()
        anonymous = tritonclient.grpc.InferenceServerClient(vehicle.address, ssl=True, root_certificates=ca)
        with anonymous, pytest.raises(InferenceServerException, match="UNAVAILABLE"):
            anonymous.is_server_live()
        credentials = {"root_certificates": ca, "private_key": key, "certificate_chain": certificate}
        with tritonclient.grpc.InferenceServerClient(vehicle.address, ssl=True, **credentials) as member:
            assert member.is_server_ready()


@pytest.mark.parametrize("shape", [(2, 3), (0, 3)])
def test_every_type_returns_from_a_backend(remote_client, shape):
    assert_every_type_returns(remote_client, shape)


def test_a_backend_answers_refuses_and_is_stopped_at_the_deadline(remote_client):
    with remote_client.refused("INVALID_ARGUMENT", "out of data bounds"):
        remote_client.infer("pick", {"at": np.array(2)})
    with remote_client.refused("DEADLINE_EXCEEDED"):
        remote_client.infer("count", ENDLESS, parameters={"deadline_s": 0.3})
    result = remote_client.infer("sums", {"x": X}, client_timeout=20)  # The backend has one core.
    assert result.get_response().parameters["places"].string_param == "roadside"
    np.testing.assert_array_equal(result.as_numpy("square"), X * X)
