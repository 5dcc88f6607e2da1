"""The Helm chart on a real cluster, in a namespace of its own: `make test-cluster`."""

import base64
import functools
import json
import os
import secrets
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from helm import CHART, environment, helm, output
from recovery import SCENARIO, wait_until
from support import ROOT, run_json, saved, subtask_rows

KUBECONFIG = os.environ.get("OFFRAMP_TEST_KUBECONFIG")
VALUES = yaml.safe_load((CHART / "values.yaml").read_text())
IMAGE = os.environ.get("OFFRAMP_TEST_IMAGE", VALUES["image"])
REDIS_IMAGE = os.environ.get("OFFRAMP_TEST_REDIS_IMAGE", VALUES["redisImage"])
FEW_PODS = "--set=shards.rsu=1,shards.rv=1,shards.sv=1,shards.cloud=0"

pytestmark = [
    pytest.mark.skipif(not KUBECONFIG, reason="OFFRAMP_TEST_KUBECONFIG names no cluster"),
    pytest.mark.timeout(900),
]

SUBMIT = """
import offramp
with offramp.connect("lab-bs:50051", "rv-0", tls="/tls") as vehicle:
    print(vehicle.run(task={"subtasks": [{"id": "a", "input_bytes": 1e5, "cycles": 1e8}]}).task)
"""
KNOCK = """
import grpc, json, pathlib, redis, sys
from grpc_health.v1 import health_pb2, health_pb2_grpc

password, *addresses = sys.argv[1:]
authority, key, certificate = (pathlib.Path(f"/tls/{name}.pem").read_bytes() for name in ("ca", "key", "cert"))

def answers(call):
    try:
        return bool(call())
    except (grpc.RpcError, redis.RedisError):
        return False

def service(address, *files):
    credentials, name = grpc.ssl_channel_credentials(*files), [("grpc.default_authority", "offramp")]
    channel = grpc.secure_channel(address, credentials, name) if files else grpc.insecure_channel(address)
    return answers(lambda: health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=10))

def bus(**options):
    client = redis.Redis("lab-redis", retry=None, ssl_ca_certs="/tls/ca.pem", **options)
    return answers(client.ping)

own = {"ssl": True, "ssl_certfile": "/tls/cert.pem", "ssl_keyfile": "/tls/key.pem"}
found = [[service(one, authority, key, certificate), service(one, authority), service(one)] for one in addresses]
print(json.dumps([*found, [bus(password=password, **own), bus(**own), bus(password=password, ssl=True)]]))
"""


eventually = functools.partial(wait_until, timeout_s=240, every_s=1)


class Namespace:
    def __init__(self, name):
        self.name, self._kubeconfig = name, Path(KUBECONFIG).resolve(strict=True)

    def attempt(self, *arguments, given=None):
        command = ["kubectl", f"--kubeconfig={self._kubeconfig}", f"--namespace={self.name}", *map(str, arguments)]
        variables = environment(self._kubeconfig)
        return subprocess.run(command, env=variables, input=given, capture_output=True, text=True, check=False)

    def kubectl(self, *arguments, given=None):
        return output(self.attempt(*arguments, given=given))

    def get(self, name):
        return json.loads(self.kubectl("get", name, "--output=json"))

    def helm(self, *arguments):
        return helm(*arguments, f"--namespace={self.name}", kubeconfig=self._kubeconfig)

    def play(self, *options, release="lab", wait=True):
        """Install or upgrade, and give the run's name."""
        images = f"--set=image={IMAGE},redisImage={REDIS_IMAGE}"
        output(self.helm("upgrade", "--install", release, CHART, images, *options, f"--wait={str(wait).lower()}"))
        return self.get(f"configmap/{release}-run")["data"]["name"]

    def start_pod(self, manifest):
        text = (ROOT / "deploy" / manifest).read_text().replace(VALUES["image"], IMAGE)
        self.kubectl("apply", "--filename=-", given=text)
        name = list(yaml.safe_load_all(text))[-1]["metadata"]["name"]
        self.kubectl("wait", "--for=condition=Ready", "--timeout=240s", f"pod/{name}")

    def journal(self, run, kind):
        lines = self.attempt("exec", "lab-bs-0", "--", "cat", f"/runs/{run}/journal.jsonl").stdout.split("\n")[:-1]
        return [entry[kind] for entry in map(json.loads, lines) if kind in entry]

    def fetch(self, run, folder, release="lab"):
        self.kubectl("cp", f"{release}-bs-0:/runs/{run}", folder)
        return json.loads((folder / "summary.json").read_text())

    def results(self, run, folder, release="lab"):
        self.kubectl("exec", f"{release}-bs-0", "--", "/chart/wait")
        return self.fetch(run, folder, release)

    def restarts(self):
        return sum(
            one["restartCount"] for pod in self.get("pods")["items"] for one in pod["status"]["containerStatuses"]
        )


@pytest.fixture
def cluster():
    assert shutil.which("kubectl"), "kubectl is not on the PATH"
    space = Namespace(f"offramp-test-{secrets.token_hex(4)}")
    space.kubectl("create", "namespace", space.name)
    try:
        space.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/enforce=restricted")
        yield space
    finally:
        print(space.attempt("get", "pods").stdout)
        print(space.attempt("logs", "--selector=app.kubernetes.io/name", "--all-containers", "--prefix").stdout)
        space.kubectl("delete", "namespace", space.name)


def test_every_task_is_on_record_once_though_an_rsus_pod_and_the_bss_are_deleted(cluster, tmp_path):
    slots = 450
    options = [f"--set-file=scenario={saved(SCENARIO, tmp_path)}", f"--set=overrides.slots={slots},policy=nearest"]
    options += [FEW_PODS, "--set=shards.rsu=2"]
    run = cluster.play(*options)

    def servers(tasks, since_s=0):
        return {one["server"] for task in tasks for one in task["subtasks"] if one["decided_s"] >= since_s}

    eventually(lambda: {"rsu-1", "sv-0"} <= servers(cluster.journal(run, "task")))
    cluster.kubectl("delete", "pod", "lab-rsu-1")
    cluster.kubectl("delete", "pod", "lab-bs-0", "--grace-period=1")
    eventually(lambda: "bs" in cluster.journal(run, "restarted"))
    summary = cluster.results(run, folder := tmp_path / "run")

    records = cluster.journal(run, "task")
    assert sorted(one["task"] for one in records) == sorted(f"t{at}-rv-{rv}" for at in range(slots) for rv in (0, 1))
    assert [summary[key] for key in ("released", "finished", "lost", "unfinished")] == [2 * slots, 2 * slots, 0, 0]
    assert (len(subtask_rows(folder)), summary["restarts"], summary["fallbacks"] > 0) == (2 * slots, 2, True)
    assert {"rsu-1", "sv-0"} <= servers(records, (slots - 25) * SCENARIO["slot_s"])
    assert run_json("inspect", folder)

    # After the run nothing starts over, and a change to the pods alone keeps the run and its results.
    assert cluster.restarts() == 0
    assert cluster.play(*options, "--set=logFormat=json") == run
    assert cluster.results(run, tmp_path / "again") == summary


def test_a_pod_with_the_certificate_rolls_out_and_submits_and_an_upgrade_begins_another_run(cluster, tmp_path):
    files = [ROOT / "examples" / name for name in ("highway.yaml", "highway-2km.fcd.xml.gz", "polite.py")]
    cluster.kubectl("create", "configmap", "mine", *(f"--from-file={path}" for path in files))
    options = [FEW_PODS, "--set=files.configMap=mine,policy=polite.py:choose,overrides.slots=2"]
    first = cluster.play(*options, f"--set-file=scenario={saved(SCENARIO, tmp_path)}", "--set=episodes=0,shards.rv=2")
    cluster.start_pod("client.yaml")

    cluster.kubectl("cp", ROOT / "core/offramp/policies/coop.onnx", "client:actor.onnx")
    rollout = ["offramp", "rollout", "lab-bs:50051", "--policy=actor.onnx", "--share=0.5", "--json"]
    rolled_out = json.loads(cluster.kubectl("exec", "client", "--", *rollout))
    task = cluster.kubectl("exec", "client", "--", "python", "-c", SUBMIT).strip()
    eventually(lambda: len(cluster.journal(first, "ended")) > rolled_out["episode"])
    assert task in [one["task"] for one in cluster.journal(first, "task")]

    kept = [cluster.get(f"secret/lab-{name}")["data"] for name in ("tls", "redis")]
    addresses = ["lab-bs:50051", *{one["address"] for one in cluster.journal(first, "joined")}]
    password = base64.b64decode(kept[1]["password"]).decode()
    answers = json.loads(cluster.kubectl("exec", "client", "--", "python", "-c", KNOCK, password, *addresses))
    assert answers == [[True, False, False]] * 6

    second = cluster.play(*options, "--set=scenario=highway.yaml,shards.rsu=2")
    summary = cluster.results(second, tmp_path / "second")
    assert (summary["policy"], summary["finished"] > 0) == ("polite.py:choose", True)
    assert summary["finished"] == summary["released"]
    assert [cluster.get(f"secret/lab-{name}")["data"] for name in ("tls", "redis")] == kept
    assert set(cluster.fetch(first, tmp_path / "first")["policies"]) == {"polite.py:choose", "actor.onnx"}
    assert cluster.restarts() == 0


def test_files_come_from_a_claim_a_redis_may_be_anothers_and_results_outlast_the_release(cluster, tmp_path):
    cluster.play(FEW_PODS, "--set=overrides.slot=1", release="other", wait=False)
    eventually(lambda: "the BS has failed" in cluster.attempt("exec", "other-bs-0", "--", "/chart/wait").stderr)
    eventually(lambda: "`slot`" in cluster.attempt("logs", "other-bs-0", "--container=bs").stdout)
    cluster.kubectl("delete", "statefulsets", "--all")  # Its Redis is all that the rest needs.

    cluster.start_pod("files.yaml")
    cluster.kubectl("cp", ROOT / "examples/highway-2km.fcd.xml.gz", "large-files:/files/")
    options = [FEW_PODS, "--set=files.claim=large-files,redis.secret=other-redis,tls.secret=other-tls"]
    options += [f"--set-file=scenario={ROOT / 'examples/highway.yaml'}", "--set=overrides.slots=2"]
    first = cluster.play(*options, "--set=run=mine")
    summary = cluster.results(first, tmp_path / "first")
    assert summary["finished"] == summary["released"] > 0
    refusal = cluster.helm("upgrade", "lab", CHART, "--reuse-values", "--set=seed=1")
    assert "give `run` a new name" in refusal.stderr

    output(cluster.helm("uninstall", "lab", "--wait"))
    assert cluster.play(*options) != first
    assert cluster.fetch(first, tmp_path / "kept") == summary
