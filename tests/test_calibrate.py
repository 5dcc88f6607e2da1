"""`offramp calibrate`: the scenario that it writes predicts systems whose true times are known."""

import dataclasses

import numpy as np
import pytest
import yaml

import offramp
from offramp.errors import InputError
from offramp.scenario import load_scenario
from offramp.serving.records import DEADLINE, FALLBACK, LOCAL, StageRecord
from offramp_testbed.analysis.serving.measures import arrivals_of
from offramp_testbed.cli.calibrate import calibrate
from recordings import offloaded, request, write


def calibrated(tmp_path, *drives, **about):
    folders = [write(tmp_path / f"drive{at}", records, **about) for at, records in enumerate(drives)]
    calibrate(folders, tmp_path / "fleet.yaml")
    return tmp_path / "fleet.yaml"


def keys_of(scenario):
    return yaml.safe_load(scenario.read_text())


def predicted(scenario, policy="mec", overrides=(), episodes=10):
    percentiles_s = offramp.simulate(scenario, policy=policy, overrides=overrides, episodes=episodes)
    return [percentiles_s["delay_percentiles_s"][rank] for rank in ("p50", "p95")]


def true(records):
    return pytest.approx(np.quantile([record.delay_s for record in records], (0.5, 0.95)), rel=0.04)


def test_it_predicts_what_was_measured_and_what_was_not(tmp_path, capsys):
    scenario = calibrated(tmp_path, offloaded())
    assert "Rescues, streams and fallback models are left out" in capsys.readouterr().out
    assert "# Rescues, streams and fallback models are left out" in scenario.read_text()
    assert len(scenario.read_text().splitlines()) < 60
    assert predicted(scenario) == true(offloaded())
    assert predicted(scenario, overrides=["rsus.uplink.rate_bps=4e6"]) == true(offloaded(rate_bps=4e6, seed=1))
    assert predicted(scenario, "local")[0] == pytest.approx(0.0605, rel=0.03)


def test_the_keys_are_the_vehicles_and_the_servers(tmp_path):
    keys = keys_of(calibrated(tmp_path, offloaded(), cores=3, delay_weight=0.8, compute_w=12.0, radio_w=2.0))
    assert (keys["execution"], keys["delay_weight"], keys["service_vehicles"]) == ("immediate", 0.8, {"count": 0})
    assert keys["capacitance"] * 10e9**3 == pytest.approx(12)
    assert keys["request_vehicles"].items() >= {"count": 1, "cores": 3, "tx_power_w": 2}.items()
    assert keys["rsus"].items() >= {"count": 1, "cores": 2, "discipline": "deadline"}.items()
    assert keys["rsus"]["cpu_hz"] == pytest.approx(30e9, rel=0.03)
    assert keys["rsus"]["uplink"]["rate_bps"] == pytest.approx(8e6, rel=0.01)
    assert np.median(keys["tasks"]["cycles"]["one_of"]) == pytest.approx(0.06 * 10e9, rel=0.01)
    assert np.median(keys["tasks"]["output_bytes"]["one_of"]) == pytest.approx(4000, rel=0.02)
    timing = {"arrivals": "periodic", "rate_hz": 10, "deadline_s": 0.3, "on_deadline": "drop"}
    assert keys["tasks"].items() >= timing.items()


def test_a_second_server_relieves_many_vehicles(tmp_path):
    scenario = calibrated(tmp_path, offloaded())
    one, two = (predicted(scenario, "greedy", ["request_vehicles.count=12", f"rsus.count={n}"]) for n in (1, 2))
    assert two[0] < 0.95 * one[0]


def test_a_long_round_trip_becomes_a_network(tmp_path):
    records = offloaded(round_trip_s=0.03)
    scenario = calibrated(tmp_path, records)
    assert keys_of(scenario)["network"] == {"radio": {"delay_s": 0.015}}
    assert predicted(scenario, episodes=4) == true(records)


def test_a_wait_for_the_link_is_not_taken_for_overhead(tmp_path):
    alone = offloaded(rate_bps=4e6)
    paired = offloaded(rate_bps=4e6)
    for first, second in zip(paired[::2], paired[1::2], strict=True):
        second.arrival_unix_s = first.arrival_unix_s
        second.delay_s += 8 * first.input_bytes / 4e6
        second.stages[0].took_s += 8 * first.input_bytes / 4e6
    scenario = calibrated(tmp_path, paired)
    assert keys_of(scenario)["tasks"]["arrivals"] == "poisson"
    assert predicted(scenario, overrides=["tasks.arrivals=periodic"]) == true(alone)


def test_an_unsteady_link_becomes_a_trace(tmp_path):
    fade = offloaded(200, rate_bps=4e6)
    clear = [dataclasses.replace(one, arrival_unix_s=one.arrival_unix_s + 20) for one in offloaded(200, rate_bps=40e6)]
    scenario = calibrated(tmp_path, fade + clear)
    [rates] = load_scenario(scenario).inputs()["rates"]
    assert rates["duration_s"] == pytest.approx(40, rel=0.02)
    assert [rates["rate_bps"][name] for name in ("mean", "p5", "p95")] == pytest.approx([22e6, 4e6, 40e6], rel=0.1)
    assert "not steady" in scenario.read_text()


def test_each_folder_is_a_vehicle_and_each_model_a_class(tmp_path):
    odd = "a: b #\n{c}"
    rare = offloaded(3, model="rare")
    other = offloaded(100, model=odd, server="south", deadline_s=None)
    scenario = calibrated(tmp_path, offloaded(100) + rare, offloaded(100, local_s=0.12) + other)
    keys = keys_of(scenario)
    assert (keys["request_vehicles"]["count"], keys["rsus"]["count"]) == (2, 2)
    assert len(keys["request_vehicles"]["cpu_hz"]["one_of"]) == 2
    classes = keys["tasks"]["classes"]
    assert {name: (own["rate_hz"], own["on_deadline"]) for name, own in classes.items()} == {
        "net": (10, "drop"),
        odd: (5, "finish"),
    }
    assert "rare is left out" in scenario.read_text()


def test_a_pipelines_stages_become_task_graphs(tmp_path):
    records = offloaded()
    for record in records:
        [rest] = record.stages
        record.stages.insert(0, StageRecord("decode", LOCAL, 0.004, 0.0, 0.004, 1, 9000, rest.sent_bytes))
        record.delay_s += 0.004
    stages = [{"id": "decode", "inputs": ["picture"], "outputs": ["pixels"]}]
    stages += [{"id": "whole", "inputs": ["pixels"], "outputs": ["scores"]}]
    scenario = calibrated(tmp_path, records, models={"net": {"stages": stages}})
    workload = load_scenario(scenario).workloads[50]
    assert workload.cycles == pytest.approx({"decode": 40e6, "whole": 600e6}, rel=0.02)
    assert workload.input_bytes == {"decode": 9000, "whole": 0}
    assert 10_000 <= workload.edge_bytes["whole"]["decode"] <= 40_000
    assert predicted(scenario, "local")[0] == pytest.approx(0.0645, rel=0.03)


def test_a_remote_only_model_is_never_run_locally(tmp_path):
    records = offloaded(local_s=None)
    assert predicted(calibrated(tmp_path, records, models={}), "greedy") == true(records)


def test_rescues_fallbacks_and_misses_count_only_as_arrivals(tmp_path):
    records = offloaded()
    for at, change in enumerate([{"rescued": True}, {"answered_by": FALLBACK}, {"outcome": DEADLINE}] * 50):
        records[4 * at] = request(0.4 * at, "north", 0.29, **change)
    scenario = calibrated(tmp_path, records)
    assert keys_of(scenario)["tasks"]["rate_hz"] == 10
    assert predicted(scenario) == true(offloaded())
    assert "50 of the 600 requests were rescued" in scenario.read_text()


def test_arrivals_are_told_apart_and_a_pause_does_not_count():
    random = np.random.default_rng(0)
    camera_s = np.arange(300) / 30 + random.uniform(0, 0.003, 300)
    assert arrivals_of([*camera_s, *(camera_s + 3600)]) == (pytest.approx(30, rel=0.01), True)
    assert arrivals_of(random.exponential(2, 2000).cumsum()) == (pytest.approx(0.5, rel=0.05), False)
    assert arrivals_of(np.repeat(np.arange(100.0), 5)) == (pytest.approx(5, rel=0.02), False)


@pytest.mark.parametrize(
    ("records", "words"),
    [
        ([], "too few records"),
        (offloaded(29), "29 of its 29 requests"),
        ([request(at / 10) for at in range(100)], "say nothing of a server"),
        (offloaded(100, deadline_s=1e12), "deadline_s"),
    ],
)
def test_records_that_will_not_do_are_refused(tmp_path, records, words):
    with pytest.raises(InputError, match=words):
        calibrated(tmp_path, records)
    assert not (tmp_path / "fleet.yaml").exists()


def test_it_replaces_no_file_unasked_and_takes_only_records(tmp_path):
    scenario = calibrated(tmp_path, offloaded(50))
    drive = tmp_path / "drive0"
    with pytest.raises(InputError, match="--force"):
        calibrate([drive], scenario)
    with pytest.raises(InputError, match="given twice"):
        calibrate([drive, drive], scenario, force=True)
    with pytest.raises(InputError, match="not a run folder"):
        calibrate([tmp_path], scenario, force=True)


@pytest.mark.parametrize("wrong", [{"uplink_bps": 2e6}, {"downlink_bps": 1e6}, {"uplink_bps": None}])
def test_a_rate_that_was_measured_too_low_is_put_right(tmp_path, wrong):
    records = offloaded()
    for record in records:
        record.stages[0] = dataclasses.replace(record.stages[0], **wrong)
    assert predicted(calibrated(tmp_path, records)) == true(records)
