"""The Helm chart as it renders, and its probe. test_cluster.py runs it."""

import base64
import importlib.metadata
import json
import os
import signal
import subprocess

import psutil
import pytest
import yaml

from helm import CHART, helm, output
from offramp.files import write_json
from offramp.net.tls import Tls
from offramp.scenario import load_scenario
from offramp_testbed.cli import load_command
from offramp_testbed.launch.children import free_port
from recovery import wait_until
from support import ROOT, started

NO_TLS = "--set=tls.enabled=false"  # Also quicker, since no keys are made.


def render(*options):
    documents = filter(None, yaml.safe_load_all(output(helm("template", "lab", CHART, *options))))
    return {f"{one['kind']}/{one['metadata']['name']}": one for one in documents}


def pods(objects):
    return {
        one["metadata"]["name"]: one["spec"]["template"]
        for one in objects.values()
        if "template" in one.get("spec", ())
    }


def containers(objects):
    return {one["name"]: one for pod in pods(objects).values() for one in pod["spec"]["containers"]}


def variables(container):
    return {one["name"]: one.get("value", one.get("valueFrom")) for one in container["env"]}


def secret(objects, name):
    return {key: base64.b64decode(value).decode() for key, value in objects[f"Secret/{name}"]["data"].items()}


def parsed(container, monkeypatch):
    """The options as that service's own command line reads them, once Kubernetes has made $ of $$."""
    _, name, *arguments = (word.replace("$$", "$") for word in container["command"] + container.get("args", []))
    command = load_command(name)
    with monkeypatch.context() as patch:
        for key, value in variables(container).items():
            patch.setenv(key, value.replace("$$", "$") if isinstance(value, str) else "from the cluster")
        return command.make_context(name, arguments).params


@pytest.fixture(scope="module")
def default():
    return render()


def test_the_chart_passes_lint_and_is_of_this_version():
    output(helm("lint", "--strict", CHART))
    version = importlib.metadata.version("offramp")
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    for path in (CHART / "values.yaml", *ROOT.glob("deploy/*.yaml")):
        assert f"image: offramp:{version}" in path.read_text()


def test_by_default_nothing_is_exposed_or_privileged_and_the_results_are_kept(default):
    assert {name.split("/")[0] for name in default} == {
        *("ConfigMap", "Secret", "Service", "PersistentVolumeClaim", "StatefulSet", "Deployment")
    }
    assert not [one for one in default.values() if one["kind"] == "Service" and "type" in one["spec"]]
    assert not any(word in json.dumps(default) for word in ("hostPort", "hostNetwork", "hostPath", "OFFRAMP_INSECURE"))
    for pod in pods(default).values():
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert not pod["spec"]["automountServiceAccountToken"]
    for name, container in containers(default).items():
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert set(container["resources"]["requests"]) == {"cpu", "memory"}
        assert ("readinessProbe" in container, "livenessProbe" in container) == (True, name != "watch")
    assert default["PersistentVolumeClaim/lab-runs"]["metadata"]["annotations"] == {"helm.sh/resource-policy": "keep"}
    assert {"name": "runs", "persistentVolumeClaim": {"claimName": "lab-runs"}} in pods(default)["lab-bs"]["spec"][
        "volumes"
    ]


def test_each_release_gets_its_own_certificate_and_password_which_stand_only_in_secrets(default, tmp_path):
    for name, text in secret(default, "lab-tls").items():
        (tmp_path / name).write_text(text)
    assert Tls(tmp_path).server_credentials()
    redis, other = secret(default, "lab-redis"), render()
    assert redis["url"].startswith(f"rediss://:{redis['password']}@lab-redis:")
    assert redis["redis.conf"].split() == ["requirepass", redis["password"]]
    assert redis["password"] not in json.dumps(default)
    assert redis["password"] != secret(other, "lab-redis")["password"]
    assert secret(default, "lab-tls")["ca.pem"] != secret(other, "lab-tls")["ca.pem"]


def test_the_services_read_the_values_as_they_were_given(monkeypatch):
    objects = render(
        "--set=scenario=suite:cloud,seed=9007199254740991,episodes=2000000,timeScale=0.5,run=7,metrics=true",
        "--set=overrides.slots=3,overrides.cloud.cpu_hz=2e9,shards.rsu=5,shards.cloud=0",
        '--set-json=overrides.network={},overrides.rsus={"cpu_hz": [2e9, 4e9]},share=0',
        '--set-string=policy=it\'s $(HOME) "a".py:f,others=greedy,rules=$(HOME).py',
    )
    options = {name: parsed(one, monkeypatch) for name, one in containers(objects).items() if name != "redis"}
    assert {str(one["rules"]) for one in options.values()} == {"$(HOME).py"}
    bs = options["bs"]
    assert (bs["seed"], bs["episodes"], bs["time_scale"], str(bs["out"])) == (2**53 - 1, 2_000_000, 0.5, "/runs/7")
    same = ["slots=3", "cloud.cpu_hz=2e9", "network={}", "rsus.cpu_hz=[2e9,4e9]"]
    assert load_scenario(bs["scenario"], bs["overrides"]).keys() == load_scenario("suite:cloud", same).keys()
    for name in ("rv", "watch"):
        assert [options[name][key] for key in ("policy", "share", "others")] == ['it\'s $(HOME) "a".py:f', 0, "greedy"]
    assert bs["policy"] == options["rv"]["policy"]  # It runs a joint one.
    for name in ("rsu", "rv", "sv", "cloud"):
        assert (options[name]["bs"], str(options[name]["tls"])) == (bs["advertise"], "/tls")
        count = {"rsu": 5, "cloud": 0}.get(name, 2)
        assert objects[f"StatefulSet/lab-{name}"]["spec"]["replicas"] == count
        assert variables(containers(objects)[name])["SHARDS"] == str(count)
    assert len({options[name]["testbed"] for name in ("bs", "watch", "rsu")}) == 1
    selector = objects[f"Service/{bs['advertise'].split(':')[0]}"]["spec"]["selector"]
    assert selector.items() <= pods(objects)["lab-bs"]["metadata"]["labels"].items()


def test_numbers_in_a_values_file_arrive_as_they_were_written(tmp_path, monkeypatch):
    """Helm holds them as floats, as it does those of `--reuse-values`."""
    values = {"run": 20270102, "seed": 20270103, "episodes": 20270104, "user": 1000680000, "timeScale": 1000}
    values |= {"share": 0.00001, "others": "greedy", "overrides": {"slots": 20270105, "rsus": {"cpu_hz": [2**32, 2.5]}}}
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    objects = render(NO_TLS, "--values", tmp_path / "values.yaml")
    bs = parsed(containers(objects)["bs"], monkeypatch)
    assert (str(bs["out"]), bs["seed"], bs["episodes"], bs["time_scale"]) == (
        "/runs/20270102",
        20270103,
        20270104,
        1000,
    )
    assert list(bs["overrides"]) == ["rsus.cpu_hz=[4294967296,2.5]", "slots=20270105"]
    assert parsed(containers(objects)["rv"], monkeypatch)["share"] == 0.00001
    assert pods(objects)["lab-bs"]["spec"]["securityContext"]["runAsUser"] == 1000680000
    assert not bs["one_host"]


@pytest.mark.parametrize("key", ["run", "seed"])
def test_a_number_whose_last_digit_helm_would_lose_is_refused(tmp_path, key):
    (tmp_path / "values.yaml").write_text(f"{key}: {2**53 + 1}")
    result = helm("template", "lab", CHART, NO_TLS, "--values", tmp_path / "values.yaml")
    assert (result.returncode, key in result.stderr) == (1, True)


@pytest.mark.parametrize("text", ["slots: 3", '{"slots":3}', "\ufeff# {{ .Values }} é\r\nslots: 3\r\n"])
def test_a_scenarios_text_arrives_byte_for_byte(tmp_path, monkeypatch, text):
    (path := tmp_path / "mine.yaml").write_bytes(text.encode())
    objects = render(NO_TLS, f"--set-file=scenario={path}", "--set=episodes=0")
    [stored] = (one["binaryData"] for one in objects.values() if "binaryData" in one)
    assert base64.b64decode(stored["scenario.yaml"]) == text.encode()
    options = parsed(containers(objects)["bs"], monkeypatch)
    assert (options["scenario"], options["episodes"], options["insecure"]) == (None, None, True)


def test_the_users_own_redis_certificate_and_volumes_take_the_place_of_the_charts():
    objects = render("--set=redis.secret=r,tls.secret=t,results.claim=out,files.claim=in,user=null")
    assert {name.split("/")[0] for name in objects} == {"ConfigMap", "Service", "StatefulSet"}
    assert variables(containers(objects)["rsu"])["OFFRAMP_REDIS"] == {"secretKeyRef": {"name": "r", "key": "url"}}
    spec = pods(objects)["lab-bs"]["spec"]
    volumes = {one["name"]: one for one in spec["volumes"]}
    assert (volumes["tls"]["secret"]["secretName"], "runAsUser" in spec["securityContext"]) == ("t", False)
    assert volumes["files"]["persistentVolumeClaim"] == {"claimName": "in", "readOnly": True}
    assert volumes["runs"]["persistentVolumeClaim"] == {"claimName": "out"}
    objects = render(NO_TLS, "--set=redis.url=redis://:barley@hub:6379")
    assert secret(objects, "lab-redis") == {"url": "redis://:barley@hub:6379"}
    assert ("redis" in containers(objects), "barley" in json.dumps(objects)) == (False, False)


def test_only_a_change_to_the_run_gives_it_another_bs():
    def address(change):
        return variables(containers(render(NO_TLS, f"--set=run=mine,{change}"))["rsu"])["OFFRAMP_BS"]

    assert address("logFormat=json") == address("resources.rv.requests.cpu=1")
    assert len({address(one) for one in ("logFormat=json", "policy=greedy", "shards.sv=1", "overrides.slots=1")}) == 4


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ("shards.rsu=0", "rsu"),
        ("shards.rsus=2", "rsus"),
        ("episode=2", "episode"),
        ("seed=many", "seed"),
        ("timeScale=0.001", "timeScale must be between"),
        ("share=1.5,others=greedy", "share"),
        ("share=0.5", "share and others together"),
        ("run=../mine", "run"),
        ("storage.size=5GB", "size"),
        ("files.configMap=a,files.claim=b", "not both"),
        ("redis.url=hub:6379", "redis.url must be a URL"),
    ],
)
def test_a_wrong_value_is_named(values, words):
    result = helm("template", "lab", CHART, NO_TLS, f"--set={values}")
    assert (result.returncode, words in result.stderr) == (1, True)


def test_the_probe_tells_a_service_that_waits_from_one_that_serves_or_hangs(tmp_path, redis_url):
    port, bs = free_port(), f"127.0.0.1:{free_port()}"

    def passes(kind, timeout_s=60):
        command = [CHART / "scripts/probe", kind, str(port), f"test-{os.getpid()}"]
        return subprocess.run(command, capture_output=True, timeout=timeout_s, check=False).returncode == 0

    def is_healthy_under_compose():
        service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["cloud"]
        own_port = service["environment"]["OFFRAMP_STATUS_PORT"]
        _, *command = (word.replace("$$", "$").replace(own_port, str(port)) for word in service["healthcheck"]["test"])
        return subprocess.run(command, capture_output=True, timeout=60, check=False).returncode == 0

    assert not any(map(passes, ("listening", "alive", "serving")))
    assert not is_healthy_under_compose()
    with started("cloud", "--bs", bs, "--status-port", port) as cloud:
        wait_until(lambda: passes("listening"))
        assert (passes("alive"), passes("serving"), is_healthy_under_compose()) == (True, False, False)
        cloud.send_signal(signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            passes("alive", timeout_s=0.3)
        cloud.send_signal(signal.SIGCONT)
        with started("bs", "--listen", bs, "--redis", redis_url, "--out", tmp_path):
            wait_until(lambda: passes("serving"))
            wait_until(is_healthy_under_compose)


@pytest.mark.parametrize(
    ("status", "failure", "stays"), [(0, None, True), (1, "an output was wrong", True), (1, None, False)]
)
def test_an_observer_stays_after_a_run_that_failed_and_wait_says_so(tmp_path, status, failure, stays):
    for name in ("play", "wait"):
        (tmp_path / name).write_text((CHART / "scripts" / name).read_text().replace("/tmp/", f"{tmp_path}/"))
    (tmp_path / "offramp").write_text(f"#!/bin/sh\nexit {status}\n")
    (tmp_path / "offramp").chmod(0o755)
    write_json(tmp_path / "summary.json", {"failure": failure})
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "RUN_FOLDER": str(tmp_path)}
    with subprocess.Popen(["bash", tmp_path / "play", "watch"], env=variables) as play:
        try:
            if stays:
                assert subprocess.run(["bash", tmp_path / "wait"], timeout=60, check=False).returncode == status
                wait_until(lambda: any(one.name() == "sleep" for one in psutil.Process(play.pid).children()))
            else:
                assert play.wait(60) == status
        finally:
            play.terminate()
