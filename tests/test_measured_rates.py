"""RSUs' links that follow measured rates, in every engine."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp import InputError
from offramp.episodes import World
from offramp.model.link_delays import trace_offset_s
from offramp.scenario import load_scenario
from support import FEW_PROCESSES, listed, run, run_json, subtask, task

pytestmark = pytest.mark.filterwarnings("ignore:overflow")

RATES_MBPS = [20, 5, 0, 0, 0, 40, 60, 10]


def trace_file(folder, rates_mbps=RATES_MBPS, step_s=0.5):
    path = folder / "rates.csv"
    path.write_text("time_s,rate_mbps\n" + "".join(f"{at * step_s},{rate}\n" for at, rate in enumerate(rates_mbps)))
    return str(path)


def offset_s(scenario, length_s):
    return float(trace_offset_s(World(load_scenario(scenario), 0).draw([0]).vehicles["key"][0], length_s)[0])


def walked_s(rates_mbps, start_s, bits):
    """How long so many bits take, by walking through rates that hold for a second each."""
    now_s = start_s
    while True:
        rate_bps = 1e6 * rates_mbps[int(now_s) % len(rates_mbps)]
        left_s = int(now_s) + 1 - now_s
        if rate_bps * left_s >= bits:
            return now_s + bits / rate_bps - start_s
        bits -= rate_bps * left_s
        now_s = int(now_s) + 1


@pytest.mark.parametrize("engine", ["model", "protocol"])
@given(
    st.lists(st.sampled_from([0, 0, 1, 7]), min_size=1, max_size=6).filter(any), st.floats(1e3, 2e6), st.floats(0, 9)
)
def test_transfers_move_as_the_trace_allows(tmp_path_factory, engine, rates_mbps, size_bytes, release_s):
    link = {"trace": trace_file(tmp_path_factory.getbasetemp(), rates_mbps, 1)}
    work = task("t", "rv-0", subtask("a", size_bytes, 1e8, output_bytes=1e5), release_s=release_s)
    scenario = listed([{"x_m": 100, "cpu_hz": 1e9, "uplink": link, "downlink": link}], tasks=[work])
    start_s = release_s + offset_s(scenario, len(rates_mbps))
    upload_s = walked_s(rates_mbps, start_s, 8 * size_bytes)
    download_s = walked_s(rates_mbps, start_s + upload_s + 0.1, 8e5)
    summary = offramp.simulate(scenario, "mec", engine=engine)
    assert summary["mean_delay_s"] == pytest.approx(upload_s + 0.1 + download_s, abs=1e-6)
    assert summary["mean_energy_j"] == pytest.approx(0.3 * upload_s, abs=1e-6)


def stepped_ends_s(rates_mbps, offsets_s, releases_s, sizes_bytes, discipline):
    """When each upload ends on one channel, by moving all of them from one change of any kind to the next."""
    bits = {at: 8 * size for at, size in enumerate(sizes_bytes)}
    ends_s = {}
    now_s = 0.0
    while bits:
        present = sorted((at for at in bits if releases_s[at] <= now_s), key=releases_s.__getitem__)
        served = present if discipline == "shared" else present[:1]
        seconds = {at: int(now_s + offsets_s[at] + 1e-9) for at in served}
        rates_bps = {at: 1e6 * rates_mbps[seconds[at] % len(rates_mbps)] / len(served) for at in served}
        changes_s = [release_s for release_s in releases_s if release_s > now_s]
        changes_s += [seconds[at] + 1 - offsets_s[at] for at in served]
        changes_s += [now_s + bits[at] / rates_bps[at] for at in served if rates_bps[at]]
        step_s = min(changes_s) - now_s
        now_s = min(changes_s)
        for at in served:
            bits[at] -= rates_bps[at] * step_s
            if bits[at] < 1e-3:
                del bits[at]
                ends_s[at] = now_s
    return [ends_s[at] for at in sorted(ends_s)]


@pytest.mark.parametrize("engine", ["model", "protocol"])
@pytest.mark.parametrize("discipline", ["shared", "fifo"])
@given(
    st.lists(st.sampled_from([0, 0, 1, 7]), min_size=2, max_size=6).filter(any),
    st.dictionaries(st.integers(0, 3000), st.floats(1e4, 1e6), min_size=2, max_size=4),
)
def test_transfers_that_meet_on_a_channel_each_follow_their_own_trace(
    tmp_path_factory, engine, discipline, rates_mbps, uploads
):
    link = {"trace": trace_file(tmp_path_factory.getbasetemp(), rates_mbps, 1), "discipline": discipline}
    releases_s = [release_ms / 1000 for release_ms in uploads]
    sizes_bytes = list(uploads.values())
    tasks = [
        task(f"t{at}", f"rv-{at}", subtask("a", size_bytes, 0), release_s=releases_s[at])
        for at, size_bytes in enumerate(sizes_bytes)
    ]
    scenario = listed([{"x_m": 100, "uplink": link}], [50] * len(tasks), tasks=tasks)
    keys = World(load_scenario(scenario), 0).draw([0]).vehicles["key"][0]
    ends_s = stepped_ends_s(rates_mbps, trace_offset_s(keys, len(rates_mbps)), releases_s, sizes_bytes, discipline)
    summary = offramp.simulate(scenario, "mec", engine=engine)
    assert summary["mean_delay_s"] == pytest.approx(np.mean(ends_s) - np.mean(releases_s), abs=1e-6)


@pytest.mark.parametrize(("time_in_trace_s", "expected_bps"), [(4.0, 8e6), (4.25, 6e6), (7.0, 12e3 / 3.0015)])
def test_the_expected_rate_is_that_of_the_past_alone(tmp_path, time_in_trace_s, expected_bps):
    for future_mbps in (1, 900):
        rsu = {"x_m": 100, "uplink": {"trace": trace_file(tmp_path, [8] * 4 + [0] * 3 + [future_mbps], 1)}}
        release_s = (time_in_trace_s - offset_s(listed([rsu]), 8)) % 8
        seen = []
        scenario = listed([rsu], tasks=[task(release_s=release_s)])
        offramp.simulate(scenario, lambda decision, seen=seen: seen.append(decision.places[1].rate_bps) or "local")
        assert seen == [pytest.approx(expected_bps, rel=1e-4)]


@pytest.mark.parametrize("discipline", ["shared", "fifo"])
def test_a_steady_trace_is_a_stated_rate(tmp_path, discipline):
    def cost(link):
        links = {"uplink": link | {"discipline": discipline}, "downlink": link}
        return offramp.simulate({"slots": 2, "rsus": links, "tasks": {"data": "flows"}}, "greedy", 2)["mean_cost"]

    assert cost({"trace": trace_file(tmp_path, [80])}) == pytest.approx(cost({"rate_bps": 80e6}), rel=1e-9)


@pytest.mark.parametrize("execution", ["serial", "parallel", "immediate"])
@pytest.mark.parametrize("discipline", ["shared", "fifo", "reserved"])
def test_the_services_make_the_same_choices_as_the_model(tmp_path, execution, discipline):
    link = {"trace": trace_file(tmp_path), "discipline": discipline}
    scenario = {
        "slots": 2,
        "execution": execution,
        "request_vehicles": {"count": 6},
        "service_vehicles": {"count": 0},
        "rsus": {"count": 1, "uplink": link, "downlink": link},
        "tasks": {"input_bytes": [2e4, 1e5], "cycles_per_byte": 2000, "output_bytes": 1e4},
    }
    model, protocol = (offramp.simulate(scenario, "greedy", 3, engine=engine) for engine in ("model", "protocol"))
    assert 0.1 < model["places"]["mec"] < 0.9
    assert protocol["mean_cost"] == pytest.approx(model["mean_cost"], rel=1e-6)


@pytest.mark.parametrize("execution", ["serial", "parallel", "immediate"])
def test_tasks_that_are_dropped_in_an_outage_cost_the_same_in_both_engines(tmp_path, execution):
    link = {"trace": trace_file(tmp_path)}
    scenario = {
        "slots": 3,
        "execution": execution,
        "request_vehicles": {"count": 4},
        "service_vehicles": {"count": 0},
        "rsus": {"count": 1, "uplink": link, "downlink": link},
        "tasks": {"input_bytes": [2e4, 1e5], "output_bytes": 1e4, "on_deadline": "drop"},
    }
    model, protocol = (offramp.simulate(scenario, "mec", 3, engine=engine) for engine in ("model", "protocol"))
    assert 0 < model["failed"] == protocol["failed"]
    assert protocol["mean_energy_j"] == pytest.approx(model["mean_energy_j"], rel=1e-6)


def test_an_rv_gives_up_a_stopped_rsu_soon_however_slow_it_expected_the_upload_to_be(tmp_path):
    rsu = {"x_m": 100, "uplink": {"trace": trace_file(tmp_path, [0] * 99 + [900], 1)}}
    scenario = listed([rsu], tasks=[task(release_s=1)], faults=[{"stop": "rsu-0", "at_s": 1.1}])
    summary = offramp.simulate(scenario, "mec", engine="protocol")
    assert (summary["fallbacks"], summary["mean_delay_s"] < 3) == (1, True)
    assert summary["mean_energy_j"] < 0.3 * 3 + offramp.simulate(scenario, "local", engine="protocol")["mean_energy_j"]


def test_the_model_follows_a_trace_over_a_network_too(tmp_path):
    work = task("t", "rv-0", subtask("a", 9e6, 1e8))
    rsu = {"x_m": 100, "uplink": {"trace": trace_file(tmp_path)}}
    scenario = listed([rsu], tasks=[work], network={"radio": {"delay_s": 0.01}})
    model, protocol = (offramp.simulate(scenario, "mec", 4, engine=engine) for engine in ("model", "protocol"))
    assert model["mean_delay_s"] > 4
    assert protocol["mean_delay_s"] == pytest.approx(model["mean_delay_s"], rel=0.01)


def test_each_vehicle_and_episode_has_its_own_offset(tmp_path):
    rsu = {"x_m": 100, "uplink": {"trace": trace_file(tmp_path, range(1, 9))}}
    scenario = listed([rsu], [50, 50], tasks=[task("a", "rv-0"), task("b", "rv-1")])
    seen = []
    offramp.simulate(scenario, lambda decision: seen.append(decision.places[1].rate_bps) or "local", 3)
    assert len(np.unique(seen)) == 6


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["rsus.uplink.rate_bps=1e6"], "both `rate_bps` and `trace`"),
        (["actions=tx_power_w"], "`rsus.uplink.trace` states a rate"),
        (["rsus.downlink.rate_unit_bps=1e6"], "no effect without `trace`"),
        (["rsus.downlink.trace=none.csv"], "`rsus.downlink.trace`: none.csv"),
    ],
)
def test_senseless_keys_are_refused(tmp_path, overrides, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario({"rsus": {"uplink": {"trace": trace_file(tmp_path)}}}, overrides)


def test_a_live_run_follows_the_trace_beside_its_scenario_and_keeps_a_copy(tmp_path):
    trace_file(tmp_path)
    rsu = {"x_m": 100, "uplink": {"trace": "rates.csv"}}
    scenario = listed([rsu, rsu | {"x_m": 900}], tasks=[task("t", "rv-0", subtask("a", 8.5e6, 1e8))], slots=1)
    (tmp_path / "mine.json").write_text(json.dumps(scenario))
    live = run_json("up", tmp_path / "mine.json", "--policy=mec", "--out", tmp_path / "run", *FEW_PROCESSES)
    (tmp_path / "rates.csv").unlink()
    again = run_json("simulate", tmp_path / "run/scenario.yaml", "--policy=mec")
    assert again["mean_delay_s"] > 4  # More than a whole lap's bits, with its outage.
    assert live["mean_energy_j"] == pytest.approx(again["mean_energy_j"], rel=0.5)
    assert len(list(tmp_path.glob("run/inputs/*/rates.csv"))) == 1
    assert "measured rates" in run("inspect", tmp_path / "run/scenario.yaml").stdout
