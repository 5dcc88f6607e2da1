"""A run whose snapshots do not arrive fails, and says why."""

import json
import os
import shutil
from contextlib import ExitStack

import pytest
import redis

from offramp.net.bus import ACL_RULES
from offramp.wire.v1.base_station_pb2 import RsuReport
from offramp_bs.health import HealthMonitor
from offramp_rsu.service import are_overdue
from offramp_testbed.launch.children import free_port
from support import FEW_PROCESSES, ROOT, listed, run, saved, started, task
from virtual_clock import VirtualTestbed

SCENARIO = listed(svs=[60], tasks=[task(release_s=1)])

needs_real_redis = pytest.mark.skipif(not shutil.which("redis-server"), reason="the stand-in has no real ACLs")


def up_as_user(rules, redis_url, folder):
    with redis.Redis.from_url(redis_url) as client:
        client.execute_command("ACL", "SETUSER", "lab", "on", ">barley", "resetchannels", *rules.split())
    url = redis_url.replace("//", "//lab:barley@")
    return run("up", saved(SCENARIO, folder), "--policy=nearest", *FEW_PROCESSES, "--redis", url, "--json", cwd=folder)


@pytest.mark.slow
@needs_real_redis
@pytest.mark.parametrize(
    ("rules", "denied"),
    [
        ("~* +@all", "channel"),
        ("~* &* +@all -publish", "'publish'"),
        ("~* &* +@all -subscribe", "'subscribe'"),
        ("&* +@all", "key"),
    ],
)
def test_what_redis_denies_its_user_ends_the_run_and_is_named(tmp_path, redis_url, rules, denied):
    result = up_as_user(rules, redis_url, tmp_path)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    assert "barley" not in result.stderr
    assert denied in result.stderr.partition("Redis denies its user")[2].partition("; allow it")[0]


@needs_real_redis
def test_the_rules_that_the_error_and_the_manual_give_are_enough(tmp_path, redis_url):
    result = up_as_user(ACL_RULES, redis_url, tmp_path)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["places"]["sv"] == 1
    assert ACL_RULES in (ROOT / "docs/how-to/operations.md").read_text()


def test_an_rsu_on_another_testbed_fails_the_run_whose_results_are_kept(tmp_path, redis_url):
    bs = f"127.0.0.1:{free_port()}"
    shared = {"env": os.environ | {"OFFRAMP_BS": bs, "OFFRAMP_REDIS": redis_url, "OFFRAMP_POLICY": "nearest"}}
    station = ["bs", saved(SCENARIO, tmp_path), "--listen", bs, "--out", tmp_path / "run", "--episodes=1"]
    with ExitStack() as stack:
        rsu = stack.enter_context(started("rsu", "--testbed=other", **shared))
        for command in (["vehicle", "--role=service"], ["vehicle", "--role=request"], station):
            stack.enter_context(started(*command, **shared))
        watch = run("watch", "--outlast-bs", "--json", **shared)
        assert "WARNING no snapshot comes" in rsu.communicate()[1]
    assert watch.returncode == 1
    assert json.loads(watch.stdout)["finished"] == 1
    error = watch.stderr.splitlines()[-1]
    assert "no snapshot from the BS at all" in error
    assert "same --redis and --testbed" in error


def test_no_snapshot_is_due_while_the_scenario_silences_the_bs():
    faults = [{"stop": "bs", "at_s": 5, "for_s": 10}, {"stop": "rsu-0", "at_s": 0}]
    world = VirtualTestbed(SCENARIO | {"faults": faults}, "local").shard_world("rsu")
    overdue = [are_overdue(world, *times_s) for times_s in ((1, 1.3), (1, 2), (4.9, 14), (4.9, 15.3), (4.9, 16))]
    assert overdue == [False, True, False, False, True]


def test_snapshots_are_up_only_once_every_rsu_that_is_up_has_had_one():
    monitor = HealthMonitor(VirtualTestbed(listed([100, 300]), "local").shard_world("rsu"), [], 0.0)

    def after(now_s, **report):
        monitor.take_report(now_s, RsuReport(**report))
        return [(one.up, one.cause) for one in monitor.health(now_s, redis_is_up=True) if one.service == "snapshots"]

    assert after(0.1, sender="rsu-0", snapshot_age_s=0) == []
    assert after(0.2, sender="rsu-1", why_no_snapshots="deaf") == [(False, "deaf")]
    assert after(5, sender="rsu-0", snapshot_age_s=0) == [(True, "")]
