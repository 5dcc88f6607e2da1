"""The keys for a study of one's own, from the file to an episode's rows."""

import math

import pytest

from offramp.episodes import World
from offramp.episodes.batch import episode_at
from offramp.episodes.estimates import background_loads, covered_share
from offramp.episodes.variety import episodes_vary
from offramp.errors import InputError
from offramp.model.distributions import EXPONENTIAL, ONE_OF
from offramp.model.episode import UNLIMITED, released_tasks
from offramp.scenario import load_scenario

SUBTASK = {"id": "s", "input_bytes": 1e3, "cycles": 1e6}
LISTED = {
    "radio": {"fading": "none"},
    "rsus": [{"id": "a", "x_m": 0}, {"id": "b", "x_m": 500}],
    "request_vehicles": [{"id": "car", "x_m": 0}, {"id": "van", "x_m": 9}],
    "service_vehicles": [{"id": "bus", "x_m": 5}],
    "tasks": [
        {"id": "late", "vehicle": "van", "release_s": 1, "subtasks": [SUBTASK]},
        {"id": "early", "vehicle": "car", "subtasks": [SUBTASK]},
    ],
}


def world_of(*overrides, keys=None):
    return World(load_scenario(keys, overrides), 5)


def attribute(name, *overrides, keys=None, number=0):
    """Return an attribute of each member and task that has it, by id."""
    world = world_of(*overrides, keys=keys)
    episode = episode_at(world.draw([number]), 0)
    tasks = [world.task_id(task) for task in released_tasks(episode)]
    ids = [*world.resolved.vehicle_ids, *world.resolved.rsu_ids, "cloud", *tasks]
    values = episode.attributes[: len(ids), world.attribute_names.index(name)].tolist()
    return {one: value for one, value in zip(ids, values, strict=True) if not math.isnan(value)}


def releases(*overrides):
    world = world_of("slots=200", *overrides)
    tasks = released_tasks(episode_at(world.draw([0]), 0))
    return {world.task_id(task): (task.release_s, task.cycles) for task in tasks}


def test_links_coverage_and_capacity_are_drawn_for_each_rsu():
    rsus = (
        world_of(
            "rsus={count: 200, range_m: [100, 200], capacity: [2, 4]}",
            "rsus.uplink={channels: unlimited, rate_bps: {one_of: [1e6, 2e6]}}",
            "rsus.downlink.channels=[1, 2]",
        )
        .draw([0])
        .rsus
    )
    assert 100 <= rsus["range_m"].min() < 110 < 190 < rsus["range_m"].max() <= 200
    assert set(rsus["capacity"].flat) == {2, 3, 4}
    assert set(rsus["uplink_channels"].flat) == {UNLIMITED}
    assert set(rsus["uplink_rate_bps"].flat) == {1e6, 2e6}
    assert set(rsus["downlink_channels"].flat) == {1, 2}


def test_a_probability_thins_the_slots_and_changes_no_task_that_stays():
    every, most, few = (releases(f"tasks.probability={chance}") for chance in (1, 0.6, 0.3))
    assert few.items() < most.items() < every.items()
    assert len(few) / len(every) == pytest.approx(0.3, abs=0.02)
    assert not releases("tasks.probability=0")


def test_a_class_with_other_arrivals_does_not_inherit_the_probability():
    scenario = load_scenario({"tasks": {"probability": 0.5, "classes": {"a": {}, "b": {"arrivals": "poisson"}}}})
    assert [stream.keys.probability for stream in scenario.streams] == [0.5, 1]


def test_rician_fading_reaches_the_constants():
    constants = world_of("radio={fading: Rician, rician_k: 4}").plain_constants
    assert (constants.rayleigh, constants.rician_k) == (True, 4)


def test_listed_attributes_reach_their_own_rows():
    overrides = ["rsus.1.attributes.Price=2", "request_vehicles.1.attributes={Price: -3}", "cloud.attributes.Price=4"]
    overrides += ["service_vehicles.0.attributes.Price=5", "tasks.0.attributes={Price: 6, b: 7}"]
    assert attribute("Price", *overrides, keys=LISTED) == {"b": 2, "van": -3, "cloud": 4, "bus": 5, "late": 6}
    assert attribute("b", *overrides, keys=LISTED) == {"late": 7}


def test_drawn_attributes_follow_from_their_name_and_owner_alone():
    given = ["tasks.attributes.value=[1, 2]", "service_vehicles.attributes.value.exponential=3"]
    values = attribute("value", *given)
    assert len(set(values.values())) == 8 + 200
    assert all(1 <= value <= 2 for name, value in values.items() if name.startswith("t"))
    assert values == attribute("value", "tasks.attributes.another=[1, 2]", *given)
    assert attribute("value", "request_vehicles.count=3", *given).items() < values.items()
    assert not values.items() & attribute("value", *given, number=1).items()
    assert not values.items() & attribute("other", "tasks.attributes.other=[1, 2]").items()


def test_the_attributes_of_a_class_merge_over_those_of_all_tasks():
    keys = {"tasks": {"attributes": {"x": 1, "y": 2}, "classes": {"b": {"attributes": {"y": 3}}, "a": None}}}
    for saved in (keys, load_scenario(keys).keys()):
        assert {(name[0], value) for name, value in attribute("x", keys=saved).items()} == {("a", 1), ("b", 1)}
        assert {(name[0], value) for name, value in attribute("y", keys=saved).items()} == {("a", 2), ("b", 3)}
    assert not load_scenario(keys).idle_keys()


def test_background_is_drawn_for_the_servers_that_have_it():
    episodes = world_of(
        "rsus.background={rate_hz: [1, 2], cycles: {exponential: 1e8}}",
        "cloud.background={rate_hz: 7, cycles: {one_of: [1e6, 3e6]}}",
    ).draw([0, 1])
    rows = episodes.background[0]
    assert not rows["rate_hz"][:28].any()
    assert len({rate for rate in episodes.background["rate_hz"][:, 28:31].flat if 1 <= rate <= 2}) == 6
    assert (rows[28].form, rows[28].spread) == (EXPONENTIAL, 1e8)
    assert (rows[31].rate_hz, rows[31].form) == (7, ONE_OF)
    assert episodes.background_choices[int(rows[31].start) :].tolist() == [1e6, 3e6]
    assert len(set(episodes.background["key"].flat)) == 2 * 32


def test_listed_servers_have_their_own_background():
    overrides = ["rsus.1.background={rate_hz: 2, cycles: 5}", "service_vehicles.0.background={rate_hz: 3, cycles: 6}"]
    rows = world_of(*overrides, keys=LISTED).draw([0, 1]).background[1]
    assert rows["rate_hz"].tolist() == [0, 0, 3, 0, 2, 0]
    assert rows["start"].tolist() == [0, 0, 6, 0, 5, 0]


@pytest.mark.parametrize("off", ["rsus.background=none", "rsus.background=Off", "rsus.background.rate_hz=0"])
def test_background_that_is_off_has_no_rows(off):
    assert not len(world_of("rsus.background={rate_hz: 2, cycles: 5}", off).draw([0]).background[0])


@pytest.mark.parametrize(
    ("overrides", "varies"),
    [
        (["rsus.0.attributes.x=1"], []),
        (["rsus.0.background={rate_hz: 1, cycles: 1}"], ["background"]),
        (["rsus={cpu_hz: 1e9, attributes: {x: 1, y: 2}}"], []),
        (["rsus={cpu_hz: 1e9, attributes: {x: [1, 2]}}"], ["fleet"]),
        (["rsus={cpu_hz: 1e9, uplink: {channels: [1, 2]}}"], ["fleet"]),
        (["tasks={subtasks: 1, input_bytes: 1, cycles: 1, deadline_s: 1, release_jitter_s: 0}"], []),
        (
            ["tasks={subtasks: 1, input_bytes: 1, cycles: 1, deadline_s: 1, release_jitter_s: 0, probability: 0.5}"],
            ["tasks"],
        ),
    ],
)
def test_what_varies_between_episodes(overrides, varies):
    assert episodes_vary(load_scenario(LISTED, overrides)) == varies


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("actions=[speed]", "tx_power_w"),
        ("rsus.uplink.discipline=Custom", "`custom` is for computers only"),
        ("rsus.uplink.channels=inf", "`rsus.uplink.channels` must be a number, or unlimited; got inf"),
        ("failure_penalty=none", "`failure_penalty` must be a number, or local"),
        ("rsus.capacity=0", "`rsus.capacity` must be greater than or equal to 1"),
        ("radio.rician_k=3", "`rician_k`, which has no effect without `fading: rician`"),
        ("radio.fading=rician", "needs `rician_k`"),
        ("tasks={arrivals: poisson, probability: 0.5}", "`tasks.probability` has no effect with `arrivals: poisson`"),
        ("tasks.probability=30", "`tasks.probability` must be less than or equal to 1"),
        ("rsus.background.rate_hz=1", "`rsus.background.cycles` is missing"),
        ("rsus.background={rate_hz: 1e6, cycles: 1}", "lower `rsus.background.rate_hz`"),
        ("request_vehicles.background={rate_hz: 1, cycles: 1}", "unknown key `request_vehicles.background`"),
        ("tasks.attributes={data size: 1}", "has `data size`; a name begins"),
        ("tasks.attributes.lambda=1", "has `lambda`, which Python keeps"),
        ("tasks.attributes.kind=video", "`tasks.attributes.kind` must be a finite number"),
        ("tasks.attributes=[a, b]", "`tasks.attributes` must hold `key: value` pairs"),
    ],
)
def test_senseless_keys_are_refused_with_the_cause(override, cause):
    with pytest.raises(InputError) as refusal:
        load_scenario(None, [override])
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("key", "idle_with", "matters_with"),
    [
        ("radio.handover=false", "rsus.count=1", "rsus.count=2"),
        ("radio.handover=false", "radio.access=any", "radio.access=nearest"),
        ("radio.access=any", "rsus.count=1", "rsus.count=2"),
        ("radio.v2v_rate_bps=1e6", "service_vehicles=none", "service_vehicles.count=1"),
        ("on_lost=fail", "service_vehicles=none", "service_vehicles.count=1"),
        ("failure_penalty=1", "service_vehicles=none", "tasks.on_deadline=drop"),
        ("backhaul.channels=1", "backhaul.reach=0", "backhaul.reach=1"),
        ("rsus.bandwidth_hz=1e6", "rsus.uplink.rate_bps=1e6", "rsus.uplink.channels=2"),
        ("rsus.uplink.discipline=fifo", "rsus.uplink.channels=unlimited", "rsus.uplink.channels=2"),
        ("rsus.downlink.channels=2", "tasks.data=uploaded", "tasks.data=flows"),
        ("request_vehicles.capacity=2", "execution=serial", "execution=immediate"),
        ("tasks.priority=1", "rsus.background=none", "rsus.background={rate_hz: 1, cycles: 1}"),
    ],
)
def test_an_idle_key_is_pointed_out(key, idle_with, matters_with):
    (sentence,) = load_scenario(None, [key, idle_with]).idle_keys()
    assert key.startswith(sentence.split("`")[1])
    assert not load_scenario(None, [key, matters_with]).idle_keys()


@pytest.mark.parametrize("cause", ["rsus.range_m=100", "radio.handover=false"])
def test_what_follows_a_loss_matters_without_svs_if_an_rsu_can_lose_a_result(cause):
    assert not load_scenario(None, ["service_vehicles=none", "on_lost=fail", "failure_penalty=1", cause]).idle_keys()


def test_the_covered_share_is_that_of_the_road():
    scenario = load_scenario({"rsus": {"count": 2, "range_m": 100, "aside_m": 60}, "road": {"lanes_y_m": 0}})
    assert covered_share(scenario) == pytest.approx(2 * 160 / 1000, abs=0.02)
    assert covered_share(load_scenario()) is None


def test_the_background_load_is_a_share_of_all_the_cycles():
    load = {"rate_hz": [1, 3], "cycles": {"exponential": 3e9}}
    scenario = load_scenario({"rsus": {"cores": 2, "background": load}})
    assert background_loads(scenario) == {"rsus": pytest.approx(0.5, rel=0.02)}
