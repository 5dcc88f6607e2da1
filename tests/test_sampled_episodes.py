"""Episodes that each drive another part of a trace, or other vehicles of it."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from maps import written
from offramp import InputError
from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.inputs import last_read
from offramp.model import randomness
from offramp.model.episode import released_tasks
from offramp.model.mobility import motion_at
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario, traffic
from support import FEW_PROCESSES, episode_rows, fcd, run, run_json, saved

SPEED_MPS = 10


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    """From 100 s on, a vehicle enters every 2 s and drives for 60 s. Its y is its number, and its x tells the time."""
    tracks = {
        f"car{number}": [(100 + 2 * number + age_s, SPEED_MPS * age_s, number) for age_s in range(0, 61, 2)]
        for number in range(120)
    }
    trace = written(tmp_path_factory.mktemp("trace"), "road.fcd.xml", fcd(tracks))
    return {"slots": 5, "mobility": {"trace": trace, "start_s": [170, 320]}}


def on_road(world, number, time_s=0.0):
    """Each vehicle's id, with the number of the car that it drives as, and the time on the file's clock."""
    episode = episode_at(world.draw([number]), 0)
    found = {}
    for name, vehicle in zip(world.resolved.vehicle_ids, episode.vehicles, strict=True):
        motion = motion_at(episode.constants, vehicle, episode.samples, time_s)
        if motion.on_road:
            found[name] = round(motion.y_m), 100 + 2 * motion.y_m + motion.x_m / SPEED_MPS
    return found


def starts_s(world, episodes=60):
    return np.array([next(iter(on_road(world, number).values()))[1] for number in range(episodes)])


def test_each_episode_starts_somewhere_else_in_the_range_with_all_the_vehicles_of_that_time(scenario):
    world = World(load_scenario(scenario), 0)
    drawn_s = starts_s(world)
    assert 170 <= drawn_s.min() < 185 and 305 < drawn_s.max() <= 320
    for number, start_s in enumerate(drawn_s[:8]):
        for time_s in (0.0, 9.5):
            cars, times_s = zip(*on_road(world, number, time_s).values(), strict=True)
            assert times_s == pytest.approx([start_s + time_s] * len(cars))
            assert sorted(cars) == [car for car in range(120) if 0 <= start_s + time_s - 100 - 2 * car <= 60]


def test_a_count_is_the_density_and_a_larger_one_only_adds_vehicles(scenario):
    few, many = (
        World(load_scenario(scenario, [f"request_vehicles.count={count}", "service_vehicles.count=3"]), 0)
        for count in (5, 15)
    )
    for number in range(5):
        assert len(on_road(few, number)) == len(on_road(few, number, 10.0)) == 8
        assert len({car for car, _ in on_road(many, number).values()}) == 18
        assert on_road(few, number).items() <= on_road(many, number).items()
    assert offramp.simulate(scenario, "greedy", 3, overrides="request_vehicles.count=7")["finished"] == 3 * 7 * 5


def test_a_count_alone_draws_other_vehicles_of_the_same_time(scenario):
    world = World(load_scenario(scenario, ["mobility.start_s=200", "request_vehicles.count=4"]), 0)
    assert starts_s(world, 5) == pytest.approx([200] * 5)
    assert len({on_road(world, number)["rv-0"][0] for number in range(20)}) > 8


def test_service_ids_stay_service_vehicles(scenario):
    serving = [f"car{number}" for number in range(0, 120, 4)]
    world = World(load_scenario(scenario, {"mobility.service_ids": serving, "request_vehicles.count": 6}), 0)
    for number in range(5):
        roles = {(name[:2], car % 4 == 0) for name, (car, _) in on_road(world, number).items()}
        assert roles == {("rv", False), ("sv", True)}


@pytest.mark.parametrize(
    ("start_s", "first_s", "border_s", "end_s"), [([170, 320], 170, 290, 330), (None, 100, 323.5, 398)]
)
def test_training_never_drives_the_part_that_evaluation_does(scenario, start_s, first_s, border_s, end_s):
    resolved = load_scenario(scenario, {"mobility.start_s": start_s, "mobility.evaluation_share": 0.25})
    evaluated_s = starts_s(World(resolved, 0))
    assert border_s <= evaluated_s.min() < border_s + 5 and evaluated_s.max() + 10 <= end_s
    for stream in (randomness.TRAINING, randomness.VALIDATION):
        trained_s = starts_s(World(resolved, 0, stream))
        assert first_s <= trained_s.min() and border_s - 25 < trained_s.max() + 10 <= border_s


def test_a_range_is_cut_to_fit_the_trace_and_may_be_times_of_day(scenario):
    assert load_scenario(scenario, "mobility.start_s=[0, 999]").inputs()["sampling"]["evaluation_start_s"] == [100, 388]
    as_times = load_scenario(scenario, {"mobility.start_s": ["00:02:50", "00:05:20"]})
    assert as_times.inputs()["sampling"] == load_scenario(scenario).inputs()["sampling"]


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(1, 30)), min_size=1, max_size=12),
    st.sampled_from([None, 1, 3]),
    st.sampled_from([None, 0, 2]),
)
def test_no_two_vehicles_share_a_track_and_none_has_a_task_off_the_road(tmp_path_factory, stays, rvs, svs):
    tracks = {
        f"car{at}": [(enters_s + age_s, 10 * age_s, at) for age_s in range(lasts_s + 1)]
        for at, (enters_s, lasts_s) in enumerate(stays)
    }
    trace = written(tmp_path_factory.getbasetemp(), "any.fcd.xml", fcd(tracks))
    counts = {"request_vehicles.count": rvs, "service_vehicles.count": svs}
    try:
        resolved = load_scenario(
            {"slots": 3, "mobility": {"trace": trace, "start_s": [0, 70]}},
            {key: count for key, count in counts.items() if count is not None},
        )
    except InputError as error:
        assert "has only" in str(error)
        return
    episodes = World(resolved, 0).draw(range(10))
    for at in range(10):
        episode = episode_at(episodes, at)
        driving = episode.vehicles[np.isfinite(episode.vehicles["trace_start_s"])]
        assert len(set(driving["first_sample"])) == len(driving)
        assert rvs in (None, (~driving["serves"]).sum())
        assert svs in (None, driving["serves"].sum())
        for task in released_tasks(episode):
            assert motion_at(episode.constants, episode.vehicles[task.vehicle], episode.samples, task.release_s).on_road


@pytest.mark.parametrize("policy", ["mec", "local"])
def test_the_services_drive_the_same_tracks_as_the_model(scenario, policy):
    keys = ["slots=2", "tasks.output_bytes=1e4", "tasks.subtasks=2"]
    model, protocol = (
        offramp.simulate(scenario, policy, 2, engine=engine, overrides=keys) for engine in ("model", "protocol")
    )
    assert protocol["mean_cost"] == pytest.approx(model["mean_cost"], rel=1e-6)


def test_an_episode_is_the_same_alone_and_in_a_batch(scenario):
    world = World(load_scenario(scenario, "request_vehicles.count=4"), 3)
    assert world.draw([7]).vehicles[0].tolist() == world.draw(range(9)).vehicles[7].tolist()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["mobility.start_s=[300, 200]"], r"reversed range; write \[200"),
        (["mobility.start_s=[1, 2, 3]"], r"one time, or \[earliest, latest\]"),
        (["mobility.start_s=[900, 999]"], "ends before 900 s"),
        (["request_vehicles.count=50"], "asks for 50, and the episode that starts at .* has only 34 vehicles"),
        (["mobility.start_s=[100, 200]", "request_vehicles.count=9"], "starts at 100 s has only 5"),
        (["mobility.evaluation_share=0.01"], "one part has 1.6 s, and an episode lasts 10 s"),
        (["mobility.evaluation_share=1"], "evaluation_share"),
    ],
)
def test_senseless_keys_are_refused(scenario, overrides, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(scenario, overrides)


def test_a_run_says_which_vehicle_and_time_each_task_was_of_and_can_be_played_again(scenario, tmp_path):
    file = saved(scenario | {"request_vehicles": {"count": 3}}, tmp_path)
    first = run_json("simulate", file, "--policy=greedy", "--episodes=3", "--out", tmp_path / "run")
    world = World(load_scenario(file), 0)
    for row in pd.read_csv(tmp_path / "run/tasks.csv").itertuples():
        car, start_s = on_road(world, row.episode)[row.vehicle]
        assert (row.trace_vehicle, row.trace_start_s) == (f"car{car}", pytest.approx(start_s))
    again = run_json("simulate", tmp_path / "run/scenario.yaml", "--policy=greedy", "--episodes=3")
    assert again["mean_cost"] == first["mean_cost"]
    assert "It starts at 170 to 320 s" in " ".join(run("inspect", file).stdout.split())


@pytest.mark.parametrize("prefix", ["car", "00"])
def test_a_saved_run_is_read_back_with_the_ids_of_the_traces_vehicles(tmp_path, prefix):
    tracks = {f"{prefix}{number}": [(time_s, SPEED_MPS * time_s, number) for time_s in range(9)] for number in range(2)}
    mobility = {"trace": written(tmp_path, "road.fcd.xml", fcd(tracks)), "service_ids": []}
    keys = {"slots": 1, "mobility": mobility, "request_vehicles": {"count": 2}}
    offramp.simulate(keys, "greedy", out=tmp_path / "run")
    tasks, _ = episode_rows(RunFolder(tmp_path / "run"), 0)
    assert {task["trace_vehicle"] for task in tasks} == set(tracks)
    assert set(offramp.load(tmp_path / "run").frame("tasks")["trace_vehicle"]) == set(tracks)


def test_a_live_run_drives_the_sampled_tracks(scenario, tmp_path):
    file = saved(scenario | {"slots": 1, "request_vehicles": {"count": 2}, "tasks": {"subtasks": 2}}, tmp_path)
    live = run_json("up", file, "--policy=mec", "--out", tmp_path / "run", *FEW_PROCESSES)
    assert live["finished"] == 2
    assert live["mean_energy_j"] == pytest.approx(offramp.simulate(file, "mec")["mean_energy_j"], rel=0.2)
    assert pd.read_csv(tmp_path / "run/tasks.csv")["trace_start_s"].between(170, 320).all()


def test_a_slow_trace_is_read_once_until_it_or_its_keys_change(tmp_path, monkeypatch):
    monkeypatch.setattr(last_read, "_SLOW_S", 0)
    monkeypatch.setattr(traffic, "_LAST_TRACE", last_read.LastRead())
    keys = {"mobility": {"trace": written(tmp_path, "t.xml", fcd({"a": [(0, 0, 0), (1, 9, 0), (2, 18, 0)]}))}}
    first = load_scenario(keys).trace
    assert load_scenario(keys, "rsus.count=2").trace is first
    written(tmp_path, "t.xml", fcd({"other": [(0, 0, 0), (1, 9, 0), (2, 18, 0)]}))
    assert load_scenario(keys).trace.ids == ["other"]
    assert load_scenario(keys, "mobility.start_s=1").trace.origin_s == 1
