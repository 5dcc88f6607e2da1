"""Bad messages, strangers and neighbours, against running services."""

import contextlib
import json
import math
import os
import signal
from contextlib import ExitStack

import grpc
import pytest
import redis
import trustme
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from offramp.net.finding import open_channel
from offramp.wire.v1.base_station_pb2 import JoinRequest, RsuReport, Snapshot, TaskRecord
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub
from offramp.wire.v1.offloading_pb2 import Frame, Handover, SvStatus
from offramp.wire.v1.offloading_pb2_grpc import RsuStub, ServiceVehicleStub
from offramp_testbed.launch.children import free_port
from probe import is_serving
from recovery import SCENARIO, first_offload_s, journal, process_of, scenario_time_s, wait_until
from support import listed, run, saved, started, task

INVALID, TOO_LARGE = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.RESOURCE_EXHAUSTED
EXECUTE = {"sender": "rv-0", "input_bytes": 1, "cycles": 1, "full_rate_bps": 1e6, "expires_s": 1e6}
STATUS = {"sender": "sv-0", "receiver": "rsu-0", "cpu_hz": 1e9}


def status_of(call):
    try:
        call()
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def test_bad_messages_get_a_status_and_harm_no_one(tmp_path, redis_url):
    folder = tmp_path / "run"
    options = ["--policy=nearest", "--redis", redis_url, "--out", folder, "--json"]
    with started("up", saved(SCENARIO, tmp_path), *options) as launcher, ExitStack() as stack:
        first_offload_s(folder, "sv-0", 0)
        addresses = {(shard["kind"], shard["shard"]): shard["address"] for shard in journal(folder, "joined")}
        bs_address = next(word for word in process_of(launcher, "testbed bs").cmdline() if "--listen" in word)
        channels = (addresses["rsu", 0], addresses["sv", 0], bs_address.removeprefix("--listen="))
        rsu, sv, bs = (
            kind(stack.enter_context(grpc.insecure_channel(address)))
            for kind, address in zip((RsuStub, ServiceVehicleStub, BaseStationStub), channels, strict=True)
        )

        def attached(server, **body):
            frame = Frame(envelopes=[{"hello": {"vehicles": ["rv-0"]}}, body])
            return status_of(lambda: list(server.Attach(iter([frame]), timeout=20)))

        for server, name in ((rsu, "rsu-0"), (sv, "sv-0")):
            sound = EXECUTE | {"receiver": name}
            assert attached(server, execute=sound) == grpc.StatusCode.OK
            for flaw in (
                {"cycles": math.nan},
                {"input_bytes": -1},
                {"input_bytes": 1e15},
                {"sender": "x"},
                {"receiver": "x"},
            ):
                assert attached(server, execute=sound | flaw) == INVALID, flaw
            assert attached(server, execute=sound | {"task": "x" * 5_000_000}) == TOO_LARGE
            assert attached(server, result={}) == attached(server) == INVALID
        assert attached(rsu, status=STATUS | {"motion": {"x_m": math.inf}}) == INVALID
        assert attached(rsu, request={"sender": "rv-0", "receiver": "rsu-0", "last_choices": b"?"}) == INVALID
        assert status_of(lambda: rsu.HandOver(Handover(receiver="rsu-0", destination="x"))) == INVALID
        bad_status = SvStatus(**STATUS, free_s=math.nan)
        assert (
            status_of(lambda: bs.Report(RsuReport(sender="rsu-0", receiver="bs", service_vehicles=[bad_status])))
            == INVALID
        )
        assert status_of(lambda: bs.Record(TaskRecord(task="x"))) == INVALID
        assert (
            status_of(
                lambda: bs.Record(TaskRecord(task="t1999-rv-0", sender="rv-0", subtasks=[{"finish_s": math.nan}]))
            )
            == INVALID
        )
        stranger = JoinRequest(kind="rsu", shards=7, address="127.0.0.1:1")
        assert status_of(lambda: list(bs.Join(stranger, timeout=20))) == grpc.StatusCode.FAILED_PRECONDITION

        origin_s = journal(folder, "started")[0]["origin_s"]
        with redis.Redis.from_url(redis_url) as client:
            [channel] = client.pubsub_channels("*:snapshots")
            for statuses in ([bad_status], [STATUS, STATUS], [STATUS | {"sender": "x"}]):
                client.publish(channel, Snapshot(origin_s=origin_s, service_vehicles=statuses).SerializeToString())
            for garbage in (b"\xff" * 99, b"", b"hello"):
                client.publish(channel, garbage)

        first_offload_s(folder, "sv-0", scenario_time_s(folder))
        launcher.send_signal(signal.SIGINT)
        summary = json.loads(launcher.communicate()[0])
    assert (summary["restarts"], summary["places"]["sv"]) == (0, pytest.approx(0.5, abs=0.05))
    assert "bad messages on the snapshot channel" in (folder / "logs/rsu-0.log").read_text()


def by_hand(stack, scenario, folder, variables, *bs_options):
    """A testbed of one process of each kind, for one episode. Returns the BS's."""
    bs = f"127.0.0.1:{free_port()}"
    shared = {"env": os.environ | {"OFFRAMP_BS": bs, "OFFRAMP_POLICY": "nearest"} | variables}
    folder.mkdir()
    for command in (["vehicle", "--role=service"], ["rsu"], ["vehicle", "--role=request"]):
        stack.enter_context(started(*command, **shared))
    command = ["bs", saved(scenario, folder), "--listen", bs, "--out", folder / "run", "--episodes=1", *bs_options]
    stack.enter_context(started(*command, **shared))
    return bs


def servers_used(folder):
    wait_until(lambda: journal(folder / "run", "ended"))
    return {subtask["server"] for record in journal(folder / "run", "task") for subtask in record["subtasks"]}


def test_two_testbeds_on_one_redis_do_not_mix_even_under_one_name(tmp_path, redis_url):
    """Their SVs have the same id. Had either RV seen the other's, it would be refused, or go without."""
    tasks = [task(f"t{at}", release_s=0.5 + 0.23 * at) for at in range(15)]
    with ExitStack() as stack:
        for name, sv_x_m in (("near", 60), ("far", 5000)):
            by_hand(stack, listed(svs=[sv_x_m], tasks=tasks, slot_s=0.1), tmp_path / name, {"OFFRAMP_REDIS": redis_url})
        assert (servers_used(tmp_path / "near"), servers_used(tmp_path / "far")) == ({"sv-0"}, {"rsu-0"})
    assert not any(record["refusals"] for record in journal(tmp_path / "far/run", "task"))


def tls_folder(path, authority, trusted, name="127.0.0.1"):
    path.mkdir()
    certificate = authority.issue_cert(name)
    trusted.cert_pem.write_to_path(path / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(path / "cert.pem")
    certificate.private_key_pem.write_to_path(path / "key.pem")
    return path


def test_mutual_tls_and_a_redis_password_admit_members_only(tmp_path, redis_url):
    authority = trustme.CA()
    member, stranger = (
        tls_folder(tmp_path / name, ca, authority) for name, ca in (("in", authority), ("out", trustme.CA()))
    )
    with redis.Redis.from_url(redis_url) as client:
        client.config_set("requirepass", "sesame")
    variables = {"OFFRAMP_TLS": str(member), "OFFRAMP_REDIS": redis_url.replace("//", "//:sesame@")}
    scenario = listed(svs=[60], tasks=[task("early", release_s=0.5), task("late", release_s=1000)])
    with ExitStack() as stack:
        bs = by_hand(stack, scenario, tmp_path / "a", variables)
        first_offload_s(tmp_path / "a/run", "sv-0", 0)
        assert (is_serving(bs, member), is_serving(bs, stranger), is_serving(bs)) == (True, False, False)
        with grpc.secure_channel(bs, grpc.ssl_channel_credentials(authority.cert_pem.bytes())) as anonymous:
            assert status_of(lambda: BaseStationStub(anonymous).Record(TaskRecord())) == grpc.StatusCode.UNAVAILABLE

    wrong = run("rsu", "--redis", redis_url.replace("//", "//:barley@"), "--bs", bs)
    assert (wrong.returncode, "refuses the password" in wrong.stderr, "barley" in wrong.stderr) == (2, True, False)


def test_one_name_can_stand_for_every_servers_host(tmp_path):
    authority, address = trustme.CA(), f"127.0.0.1:{free_port()}"
    folder = tls_folder(tmp_path / "tls", authority, authority, "testbed")

    def answers():
        with contextlib.suppress(grpc.RpcError), open_channel(address, folder) as channel:
            return HealthStub(channel).Check(HealthCheckRequest(), timeout=10) is not None
        return False

    with started("cloud", "--listen", address, "--bs", f"127.0.0.1:{free_port()}", "--tls", folder) as cloud:
        wait_until(lambda: "joining" in cloud.stderr.readline())
        assert not answers()
        for name in ("testbed", "another"):
            (folder / "server-name").write_text(f"{name}\n")
            assert answers() == (name == "testbed")
    (folder / "server-name").write_text("two names")
    assert "must hold one host name" in run("cloud", "--tls", folder).stderr


def test_a_tls_folder_that_cannot_work_is_refused_at_once(tmp_path):
    authority = trustme.CA()
    folder = tls_folder(tmp_path / "tls", authority, authority)
    authority.private_key_pem.write_to_path(folder / "key.pem")
    assert "do not match" in run("rsu", "--tls", folder).stderr
    (folder / "ca.pem").unlink()
    assert "ca.pem: No such file" in run("rsu", "--tls", folder).stderr
