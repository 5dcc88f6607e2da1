"""A serving fleet as real processes: finding servers, faults of the BS and Redis, rollouts and TLS."""

import contextlib
import http.client
import json
import signal
import ssl
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import grpc
import numpy as np
import onnx
import pytest
import redis
import trustme
from onnx import TensorProto, helper, numpy_helper

from offramp.model.observation import DCOM
from offramp.model.observation.common import LOCAL_ACTION, MEC_ACTION
from offramp.net.finding import open_channel
from offramp.wire.v1.base_station_pb2 import PolicyPart
from offramp.wire.v1.serving_station_pb2 import ServerListing, ServerReport, VehicleReport
from offramp.wire.v1.serving_station_pb2_grpc import ServingStationStub
from offramp_testbed.launch.redis_server import redis_command
from recovery import wait_until
from serving_processes import free_address
from support import OFFRAMP, ROOT, run, run_json
from test_guards import tls_folder

PICTURE = bytes(96 * 96 * 3)
INPUT = {"name": "picture", "datatype": "UINT8", "shape": [1, 96, 96, 3]}
HEAD = json.dumps({"inputs": [INPUT | {"parameters": {"binary_data_size": len(PICTURE)}}]}).encode()


class Traffic:
    """Sends a vehicle one request after another, from its first answer on."""

    def __init__(self, address, tls):
        self.address, self.places, self.failures, self.is_over = address, [], [], threading.Event()
        self.context = tls and ssl.create_default_context(cafile=tls / "ca.pem")
        if tls:
            self.context.load_cert_chain(tls / "cert.pem", tls / "key.pem")
        self.thread = threading.Thread(target=self.send)
        self.thread.start()

    def connect(self):
        if self.context:
            return http.client.HTTPSConnection(self.address, timeout=20, context=self.context)
        return http.client.HTTPConnection(self.address, timeout=20)

    def send(self):
        while not self.is_over.wait(0.03):
            try:
                with contextlib.closing(self.connect()) as connection:
                    headers = {"Inference-Header-Content-Length": len(HEAD)}
                    connection.request("POST", "/v2/models/tiny/infer", HEAD + PICTURE, headers)
                    self.places.append(json.load(connection.getresponse())["parameters"]["places"])
            except (OSError, KeyError) as error:
                if self.places:
                    self.failures.append(error)

    def comes_to(self, place, times=5):
        start = len(self.places)
        wait_until(lambda: self.places[start:][-times:] == [place] * times, 40)

    def close(self):
        self.is_over.set()
        self.thread.join()


class Fleet:
    def __init__(self, stack, folder, model):
        self.stack, self.folder, self.model, self.bs = stack, folder, f"--model=tiny={model}", free_address()

    def start(self, name, command):
        log = self.stack.enter_context((self.folder / f"{name}.log").open("a"))
        process = self.stack.enter_context(subprocess.Popen(list(map(str, command)), stdout=log, stderr=log))
        self.stack.callback(process.kill)
        return process

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def station(self, *more):
        return self.start("bs", [*OFFRAMP, "serve", "bs", "--listen", self.bs, *more])

    def server(self, name, *more):
        options = [self.model, "--cores=1", "--id", name, "--listen", free_address(), "--bs", self.bs]
        return self.start(name, [*OFFRAMP, "serve", "rsu", *options, *more])

    def vehicle(self, name, *more, tls=None):
        address = free_address()
        options = [self.model, "--cores=1", "--id", name, "--grpc", free_address(), "--http", address, "--bs", self.bs]
        self.start(name, [*OFFRAMP, "serve", "vehicle", *options, *more, *(["--tls", tls] if tls else [])])
        return self.stack.enter_context(contextlib.closing(Traffic(address, tls)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.onnx"
    subprocess.run([sys.executable, ROOT / "examples/tiny_model.py", path, "--layers=1"], check=True)
    return path


@pytest.fixture
def fleet(tmp_path, model):
    with contextlib.ExitStack() as stack:
        yield Fleet(stack, tmp_path, model)
    assert not [path.name for path in tmp_path.glob("*.log") if "Traceback" in path.read_text()]


@pytest.mark.slow
def test_servers_join_and_leave_and_requests_flow_while_the_bs_and_redis_are_frozen_or_killed(fleet):
    url = f"redis://{free_address()}"
    command = redis_command(urlsplit(url).port)[1]
    store, bs, first = fleet.start("redis", command), fleet.station("--redis", url), fleet.server("first")
    traffic = fleet.vehicle("car", "--policy=mec", "--redis", url)
    traffic.comes_to("first")

    with redis.Redis.from_url(url) as client, client.pubsub(ignore_subscribe_messages=True) as subscription:
        subscription.subscribe("offramp:default:servers")
        listing = ServerListing.FromString(wait_until(subscription.get_message)["data"])
        assert [(one.id, one.models[0].name, one.load.cores) for one in listing.servers] == [("first", "tiny", 1)]
        foreign = ServerListing(station="another", servers=[{"id": "x", "address": fleet.bs, "may_have_others": True}])
        listing.servers[0].address = "nowhere"
        for message in (foreign.SerializeToString(), b"\xff", listing.SerializeToString()):
            client.publish("offramp:default:servers", message)
    wait_until(lambda: "`nowhere` is not a server's HOST:PORT" in fleet.log("car"))
    assert "of 2 known servers" not in fleet.log("car")

    store.send_signal(signal.SIGSTOP)
    fleet.server("second")
    wait_until(lambda: "of 2 known servers" in fleet.log("car"))  # From the BS itself.
    first.terminate()
    traffic.comes_to("second")
    assert first.wait() == 0

    store.kill()
    start = len(traffic.places)
    bs.send_signal(signal.SIGSTOP)
    wait_until(lambda: "without the BS" in fleet.log("car").rpartition("following the BS")[2])
    bs.kill()
    bs.wait()
    traffic.comes_to("second")
    fleet.start("redis", command)
    fleet.station("--redis", url)
    wait_until(lambda: fleet.log("bs").count("server 'second' has joined") >= 2)
    wait_until(lambda: "without the BS" not in fleet.log("car").rpartition("following the BS")[2])
    traffic.comes_to("second")
    assert traffic.places[start:].count("second") > 0.9 * len(traffic.places[start:])
    assert not traffic.failures


def network(path, scores):
    """A policy that always gives these scores."""
    mask = helper.make_tensor_value_info("mask", TensorProto.FLOAT, ["batch", DCOM.actions])
    output = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", DCOM.actions])
    weights = numpy_helper.from_array(np.array(scores, np.float32), "weights")
    graph = helper.make_graph([helper.make_node("Mul", ["mask", "weights"], ["scores"])], "g", [mask], [output])
    graph.initializer.append(weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def test_a_rollout_reaches_its_share_and_later_joiners_and_outlasts_the_bs(fleet, tmp_path):
    bs = fleet.station("--keep", tmp_path / "kept")
    fleet.server("edge")
    cars = {name: fleet.vehicle(name, "--policy=local") for name in ("a", "b")}
    wait_until(lambda: all("following the BS" in fleet.log(name) for name in cars))

    result = run_json("rollout", fleet.bs, "--policy=mec", "--share=0.5")
    [chosen] = result["vehicles"]
    assert (result["present"], result["unconfirmed"]) == (2, [])
    cars[chosen].comes_to("edge")
    assert [set(traffic.places) for name, traffic in cars.items() if name != chosen] == [{"local"}]

    to_the_edge = network(
        tmp_path / "edge.onnx", 2 * np.eye(DCOM.actions)[MEC_ACTION] + np.eye(DCOM.actions)[LOCAL_ACTION]
    )
    assert "decides for 2 of the 2 vehicles" in run("rollout", fleet.bs, "--policy", to_the_edge).stdout
    bs.kill()
    bs.wait()
    fleet.station("--keep", tmp_path / "kept")
    cars["late"] = fleet.vehicle("late", "--policy=local")
    for traffic in cars.values():
        traffic.comes_to("edge")
        assert not traffic.failures

    camera = [sys.executable, ROOT / "examples/camera.py", "--vehicle", traffic.address, "--frames=1", "--deadline-s=9"]
    assert "Of 1 frames: 1 ran on edge" in subprocess.check_output(camera, text=True)


def test_a_wrong_policy_or_report_is_refused_at_the_bs(fleet, tmp_path):
    fleet.station()
    (tmp_path / "text.onnx").write_text("no model")
    wrong = {
        tmp_path / "text.onnx": "not an ONNX model",
        network(tmp_path / "nan.onnx", [np.nan] * DCOM.actions): "not a number",
        ROOT / "examples/polite.py": "Python is never sent",
        "scripted": "serving has none",
    }
    for policy, cause in wrong.items():
        result = run("rollout", fleet.bs, "--policy", policy)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr

    with open_channel(fleet.bs) as channel:
        stub = ServingStationStub(channel)
        for call, message in (
            (stub.RollOut, iter([PolicyPart(policy="mine.py", model=b"print()")])),
            (stub.Report, ServerReport(id="s", address="nowhere")),
            (stub.CheckIn, VehicleReport()),
        ):
            with pytest.raises(grpc.RpcError) as refusal:
                call(message, timeout=20)
            assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT

        def orders():
            return stub.CheckIn(VehicleReport(id="car", wants_servers=True), timeout=20)

        def listed_after_a_report():
            stub.Report(ServerReport(id="s", address="0.0.0.0:8101"), timeout=20)
            return orders().listing.servers

        assert [one.address for one in wait_until(listed_after_a_report)] == ["127.0.0.1:8101"]
        assert not orders().HasField("arm")


def test_with_tls_only_members_join_and_a_wrong_redis_password_stops_no_vehicle(fleet, tmp_path, redis_url):
    authority = trustme.CA()
    member = tls_folder(tmp_path / "in", authority, authority)
    stranger = tls_folder(tmp_path / "out", trustme.CA(), authority)
    with redis.Redis.from_url(redis_url) as client:
        client.config_set("requirepass", "sesame")
    fleet.station("--tls", member, "--redis", redis_url.replace("//", "//:sesame@"))
    fleet.server("member", "--tls", member)
    fleet.server("stranger", "--tls", stranger)
    traffic = fleet.vehicle("car", "--policy=mec", "--redis", redis_url.replace("//", "//:barley@"), tls=member)
    traffic.comes_to("member")
    wait_until(lambda: "cannot report to the BS" in fleet.log("stranger"))
    assert ("stranger" in fleet.log("bs"), "sesame" in fleet.log("bs")) == (False, False)
    assert ("refuses the password" in fleet.log("car"), "barley" in fleet.log("car")) == (True, False)
    assert run("rollout", fleet.bs, "--policy=local", "--timeout=0.5", "--tls", stranger).returncode == 1
    assert run_json("rollout", fleet.bs, "--policy=local", "--tls", member)["vehicles"] == ["car"]
    assert "beyond loopback" in run("serve", "bs", "--listen=0.0.0.0:0").stderr
