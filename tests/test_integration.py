"""Across real processes, gRPC and Redis. Work is slow and far apart, so that a busy machine changes no outcome."""

import pytest
import redis

import offramp
from offramp.wire.v1.base_station_pb2 import Snapshot
from support import listed, run_json, saved, subtask, subtask_rows, task


@pytest.fixture
def up(tmp_path, redis_url):
    def run_live(scenario, policy):
        folder = tmp_path / "run"
        summary = run_json("up", saved(scenario, tmp_path), "--policy", policy, "--redis", redis_url, "--out", folder)
        assert (summary["finished"], summary["fallbacks"]) == (summary["released"], 0)
        return summary, subtask_rows(folder)

    return run_live


ACROSS_A_BORDER = listed(rsus=[0, 400], rvs=[150], svs=[250], tasks=[task(release_s=1)])


def test_an_svs_status_reaches_an_rv_at_another_rsu_through_the_bs_and_redis(up, redis_url):
    with redis.Redis.from_url(redis_url) as client, client.pubsub() as listener:
        listener.psubscribe("offramp:*:snapshots")
        _, rows = up(ACROSS_A_BORDER, "nearest")
        heard = iter(lambda: listener.get_message(timeout=0.2), None)
        snapshots = [Snapshot.FromString(message["data"]) for message in heard if message["type"] == "pmessage"]
    assert list(rows.server) == ["sv-0"]
    assert {(sv.sender, sv.receiver) for snapshot in snapshots for sv in snapshot.service_vehicles} == {
        ("sv-0", "rsu-1")
    }


def test_on_a_long_road_it_crosses_into_the_next_region_and_no_further(up, redis_url):
    """Three processes have six RSUs each. The far SVs are the others' nearest."""
    svs = [2250, *range(4000, 7200, 50)]
    with redis.Redis.from_url(redis_url) as client, client.pubsub() as listener:
        listener.psubscribe("offramp:*:snapshots*")
        _, rows = up(listed(rsus=range(0, 7200, 400), rvs=[2150], svs=svs, tasks=[task(release_s=1)]), "nearest")
        heard = (one for one in iter(lambda: listener.get_message(timeout=0.2), None) if one["type"] == "pmessage")
        last = {one["channel"].decode().rpartition(":")[2]: Snapshot.FromString(one["data"]) for one in heard}
    assert list(rows.server) == ["sv-0"]
    assert {region: "sv-0" in str(snapshot) for region, snapshot in last.items()} == {"0": True, "1": True, "2": False}


def test_without_the_broadcast_that_status_never_arrives(up):
    silent = ACROSS_A_BORDER | {"faults": [{"stop": "bs", "at_s": 0}], "tasks": [task(release_s=2)]}
    assert list(up(silent, "nearest")[1].server) == ["rsu-0"]


def test_two_rvs_race_for_one_sv_and_the_loser_decides_again(up):
    # Both decide just after a broadcast, so neither can hear of the other's lease.
    tasks = [task(f"t{at}", f"rv-{at}", release_s=1.1) for at in range(2)]
    summary, rows = up(listed(rvs=[50, 60], svs=[70], tasks=tasks, broadcast_s=1, slot_s=10), "nearest")
    assert (summary["refusals"], sorted(rows.server)) == (1, ["rsu-0", "sv-0"])


def test_a_result_follows_its_vehicle_through_a_handover(up):
    steps = [subtask("a", cycles=6e9), subtask("b", after="a")]
    rv = {"x_m": 0, "vx_mps": 400}
    _, rows = up(listed(rsus=[0, 250, 400], rvs=[rv], tasks=[task("t", "rv-0", *steps)], handover_s=0.5), "mec")
    first = rows.loc["t", "a"]
    assert list(rows.server) == ["rsu-0", "rsu-2"]
    assert first.finish_s >= first.compute_start_s + 1.0 + 2 * 0.5 - 1e-9


def test_concurrent_uploads_share_the_uplink_and_queue_in_order(up):
    sizes = [45e6, 30e6, 15e6]
    tasks = [task(f"t{at}", f"rv-{at}", subtask("a", size, 4.8e9)) for at, size in enumerate(sizes)]
    scenario = listed(rvs=[50] * 3, tasks=tasks)
    rows = up(scenario, "mec")[1].sort_values("compute_start_s")
    alone_s = offramp.simulate(listed(tasks=[task("t", "rv-0", subtask("a", 15e6))]), "mec", tasks=True)
    alone_s = alone_s["tasks"]["t"]["subtasks"]["a"]["upload_s"]
    assert [name for name, _ in rows.index] == ["t2", "t1", "t0"]
    # Three share the air, then two, then one.
    assert list(rows.upload_s) == pytest.approx([3 * alone_s, 5 * alone_s, 6 * alone_s], rel=0.2)
    assert list(rows.compute_start_s.diff()[1:]) == pytest.approx([0.8, 0.8])
