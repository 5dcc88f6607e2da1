"""Metrics, JSON logs and reflection, on one running testbed."""

import json
import logging
import signal
import urllib.request

import grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from prometheus_client.parser import text_string_to_metric_families

from offramp.runtime import telemetry
from recovery import SCENARIO, first_offload_s, journal
from support import listed, run, saved, started, subtask, task
from virtual_clock import VirtualTestbed


def scrape(address):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{address}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def test_a_run_can_be_followed_by_metrics_logs_and_reflection(tmp_path):
    folder, options = tmp_path / "run", ["--policy=nearest", "--metrics", "--log-format=json", "--dashboard=off"]
    with started("up", saved(SCENARIO, tmp_path), *options, "--out", folder) as launcher:
        for server in ("rsu-1", "sv-0"):
            first_offload_s(folder, server, 0)
        targets = json.loads((folder / "logs/targets.json").read_text())
        metrics = {target["labels"]["service"]: scrape(target["targets"][0]) for target in targets}
        rsu = next(one["address"] for one in journal(folder, "joined") if one["kind"] == "rsu")
        with grpc.insecure_channel(rsu, [("grpc.enable_http_proxy", 0)]) as channel:
            reflected = ProtoReflectionDescriptorDatabase(channel)
            assert {"offramp.wire.v1.Rsu", "grpc.health.v1.Health"} <= set(reflected.get_services())
            assert reflected.FindFileContainingSymbol("offramp.wire.v1.Execute").name.endswith("offloading.proto")
        launcher.send_signal(signal.SIGINT)
        assert "Dashboard" not in launcher.communicate()[1]

    assert metrics["rv-1"]["offramp_decision_latency_seconds_count",] > 0
    assert metrics["rsu-1"]["offramp_messages_total", "received", "Execute"] > 0
    assert metrics["rsu-1"]["offramp_snapshot_age_seconds", "rsu-1"] >= 0
    assert metrics["bs"]["offramp_messages_total", "sent", "Snapshot"] > 0
    assert metrics["sv-0"]["offramp_messages_total", "sent", "Result"] > 0
    offloaded = next(one["task"] for one in journal(folder, "task") if one["subtasks"][0]["server"] == "sv-0")
    told = {
        service: {line["message"] for line in map(json.loads, lines) if line.get("task") == offloaded}
        for service in metrics
        if (lines := (folder / f"logs/{service}.log").read_text().splitlines())
    }
    assert told["rv-0"] >= {"sent OffloadingRequest", "sent Execute", "received Result", "sent TaskRecord"}
    assert told["sv-0"] == {"received Execute", "sent Result"}
    assert (told["rsu-0"], told["bs"], told["rsu-1"]) == (
        {"received OffloadingRequest"},
        {"received TaskRecord"},
        set(),
    )


def test_the_log_lines_of_a_task_tell_who_refused_it_and_why(caplog):
    tasks = [task(f"t{at}", f"rv-{at}", subtask(cycles=2e8)) for at in range(2)]
    scenario = listed([{"x_m": 100, "cpu_hz": 1e6}], [50, 55], [{"x_m": 60, "energy_budget_j": 99}], tasks)
    with caplog.at_level(logging.INFO, "offramp"):
        for message in VirtualTestbed(scenario, "nearest").play().sent:
            telemetry._log_task("sent", message)
    lines = [json.loads(telemetry._JsonLines("any").format(record)) for record in caplog.records]
    told = {line["message"]: line for line in lines if line["task"] == "t1"}
    assert (told["sent Refused"]["sender"], told["sent Refused"]["reason"]) == ("sv-0", "leased")
    assert (told["sent TaskRecord"]["refusals"], told["sent TaskRecord"]["fallbacks"]) == ({"leased": 1}, 0)


def test_plain_http_beyond_loopback_is_refused():
    for command in (["rsu", "--metrics=0.0.0.0:0"], ["watch", "--dashboard=0.0.0.0:0"], ["up", "--dashboard=[::]:0"]):
        result = run(*command)
        assert (result.returncode, "beyond loopback" in result.stderr) == (2, True)
