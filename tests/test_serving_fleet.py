"""Who is listed, who is dialled and who gets which policy in a serving fleet, without I/O."""

import hashlib
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offramp.errors import InputError
from offramp.policies.mix import share_of
from offramp.protocol.checks import BadMessage
from offramp.serving.listings import MAX_LISTED_MODELS, MAX_SERVERS, check_report, list_models
from offramp.serving.specs import uncut_spec
from offramp.wire.v1.base_station_pb2 import Arm
from offramp.wire.v1.serving_station_pb2 import ListedModel, ServerListing, ServerReport, VehicleReport
from offramp_bs.serving.directory import SERVER_LIFE_S, Directory, Full
from offramp_bs.serving.kept import INDEX_FILE, load_rollouts, save_rollouts
from offramp_bs.serving.rollouts import MAX_IN_FORCE, arm_for, progress_of, with_rollout
from offramp_vehicle.serving.known_servers import DEAD_S, FEW, MOST_DIALLED, PASSED_OVER_S, UNLISTED_S, KnownServers

DEGREES_PER_KM = 1 / 111.2


def spec(name="m", fingerprint="f" * 64):
    return uncut_spec(name, fingerprint, (), (), {})


def server(number, km=None, models=None, **more):
    report = ServerReport(id=f"s{number}", address=f"127.0.0.1:{1000 + number}", **more)
    list_models(report, [spec()] if models is None else models)
    if km is not None:
        report.lon, report.lat = km * DEGREES_PER_KM, 0
    return report


class Car:
    """A vehicle whose links open as soon as they are dialled, unless their server is dead."""

    def __init__(self, servers, name="car", models=None):
        self.known, self.now_s, self.dead, self.dialled = KnownServers(name), 0.0, set(), set()
        self.models = models or {"m": spec()}
        self.hears(servers)

    def hears(self, servers):
        self.known.take(ServerListing(servers=servers), self.now_s)

    def dials(self, km=None, after_s=0.5):
        self.now_s += after_s
        position = None if km is None else (km * DEGREES_PER_KM, 0)
        open_addresses = {f"127.0.0.1:{1000 + number}" for number in self.dialled - self.dead}
        chosen = self.known.choose(self.models, position, open_addresses, self.now_s)
        self.dialled = {int(address.split(":")[1]) - 1000 for address in chosen}
        return self.dialled

    def settles(self, km=None):
        for _ in range(30):
            self.dials(km, DEAD_S / 2)
        return self.dialled


ROAD = [server(number, km=number) for number in range(20)]


def test_a_moving_vehicle_dials_the_nearest_few_and_a_wavering_position_changes_nothing():
    car = Car(ROAD)
    assert car.dials(5.9) == {4, 5, 6, 7}
    assert [car.dials(km) for km in (6.1, 5.9, 6.2)] == [{4, 5, 6, 7}] * 3
    assert car.dials(6.5) == {5, 6, 7, 8}
    assert car.dials(30) == {16, 17, 18, 19}


def test_vehicles_without_a_position_spread_out_and_keep_their_servers_when_others_join():
    cars = [Car(ROAD[:10], f"car-{number}") for number in range(30)]
    before = [car.dials() for car in cars]
    assert ({len(chosen) for chosen in before}, set().union(*before)) == ({FEW}, set(range(10)))
    for car in cars:
        car.hears(ROAD)
    assert [car.dials() for car in cars] == before


def test_only_servers_that_may_have_a_model_are_dialled():
    servers = [
        server(0, models=[spec(fingerprint="e" * 64)]),
        server(1, models=[spec("renamed")]),
        server(2, models=[spec(fingerprint="")]),
        server(3, models=[], may_have_others=True),
        server(4, models=[spec("other", "e" * 64)]),
    ]
    assert Car(servers).dials() == {1, 2, 3}
    assert Car(servers, models={"m": None}).dials() == {0, 2, 3}


def test_near_servers_crowd_out_neither_a_far_one_with_another_model_nor_one_that_surely_has_it():
    rare = spec("rare", "e" * 64)
    assert Car([*ROAD, server(50, 50, [rare])], models={"m": spec(), "rare": rare}).dials(0) == {0, 1, 2, 3, 50}
    backends = [server(number, number, [], may_have_others=True) for number in range(10)]
    assert 50 in Car([*backends, server(50, 50)]).dials(0)


def test_however_many_models_there_are_the_links_are_bounded_and_each_model_has_one():
    specs = [spec(f"m{number}", f"{number:x}" * 64) for number in range(10)]
    car = Car([server(at, at, [specs[at // 10]]) for at in range(100)], models={one.name: one for one in specs})
    assert (len(car.dials(0)), {at // 10 for at in car.dialled}) == (MOST_DIALLED, set(range(10)))


def test_dead_servers_are_passed_over_and_taken_back_as_soon_as_they_answer():
    car = Car(ROAD)
    car.dead = set(range(6))
    assert car.settles(0) == {0, 1, 2, 3, 6, 7, 8, 9}
    car.dead = set()
    assert car.dials(0) == {0, 1, 2, 3}


def test_after_its_own_link_was_cut_a_vehicle_is_still_dialling_its_nearest():
    car = Car(ROAD)
    car.dead = set(range(20))
    assert {0, 1, 2, 3} <= car.settles(0)
    assert len(car.dialled) <= 2 * FEW


def test_a_full_server_is_kept_and_another_is_dialled_beside_it_for_a_while():
    car = Car([server(0, 0, load={"is_full": True}), *ROAD[1:]])
    assert car.dials(0) == car.dials(0) == {0, 1, 2, 3, 4}
    car.hears(ROAD)
    assert car.dials(0) == {0, 1, 2, 3, 4}
    assert car.dials(0, PASSED_OVER_S) == {0, 1, 2, 3}


def test_an_empty_list_drops_no_working_server_and_silence_drops_none_at_all():
    car = Car(ROAD)
    car.dead = {0}
    assert car.settles(0) == {0, 1, 2, 3, 4}
    assert (car.dials(0, 1e6), len(car.known)) == ({0, 1, 2, 3, 4}, 20)
    car.hears([])
    assert len(car.known) == 20
    car.dials(0, UNLISTED_S)
    car.hears([])
    assert (car.dials(0), len(car.known)) == ({1, 2, 3, 4}, 4)


def test_servers_that_come_and_go_quickly_fill_no_memory():
    car = Car([])
    for turn in range(5):
        car.hears([server(turn * MAX_SERVERS + number) for number in range(MAX_SERVERS)])
    assert len(car.known) == 2 * MAX_SERVERS


BAD = [
    *({"address": address} for address in ("", "host", "h:0", "h:65536", "unix:1", "DNS:53", "a b:1", "h:1\n", "h:١")),
    {"id": ""},
    {"id": "x" * 201},
    {"lon": 1},
    {"lon": math.nan, "lat": 0},
    {"lon": 0, "lat": 91},
    {"models": [ListedModel()] * (MAX_LISTED_MODELS + 1)},
    {"models": [ListedModel(name="x" * 5000)]},
]


@pytest.mark.parametrize("wrong", BAD, ids=lambda wrong: ascii(wrong)[:30])
def test_a_bad_report_changes_nothing_at_the_bs_or_on_a_vehicle(wrong):
    bad, directory, car = ServerReport(**{"id": "s", "address": "h:1"} | wrong), Directory(), Car(ROAD[:1])
    with pytest.raises(BadMessage):
        directory.take_server(bad, 0)
    with pytest.raises(BadMessage):
        car.hears([ROAD[1], bad])
    assert (directory.servers(0), car.dials()) == ({}, {0})


@given(st.text(max_size=12) | st.from_regex(r"[a-z\[\]:.]{1,6}:\d{1,5}", fullmatch=True), st.floats(), st.floats())
def test_any_report_is_refused_or_can_be_chosen(address, lon, lat):
    known = KnownServers("car")
    report = ServerReport(id="s", address=address, lon=lon, lat=lat, may_have_others=True)
    try:
        known.take(ServerListing(servers=[report]), 0)
    except BadMessage:
        assert not len(known)
    else:
        assert known.choose({}, (0, 0), (), 0) == [address]


@given(st.lists(st.text(max_size=400), max_size=60))
def test_a_server_with_any_models_makes_a_sound_report_that_hides_none(names):
    report = server(0, models=map(spec, names))
    check_report(report)
    assert report.may_have_others == (len(report.models) < len(names))


def test_the_bs_lists_a_server_until_it_leaves_or_falls_silent_and_has_a_limit():
    directory = Directory()
    for number in range(MAX_SERVERS):
        directory.take_server(server(number), 0)
    with pytest.raises(Full):
        directory.take_server(server(MAX_SERVERS), 1)
    for number in (0, 1, 2):
        directory.take_server(server(number), 1)
    directory.take_server(server(1, is_leaving=True), 2)
    assert len(directory.servers(2)) == MAX_SERVERS - 1
    assert [one.id for one in directory.servers(SERVER_LIFE_S + 0.5).values()] == ["s0", "s2"]


def rolled(rollouts, policy, share, present, model=b""):
    fingerprint = hashlib.sha256(model).hexdigest() if model else policy
    return with_rollout(rollouts, Arm(policy=policy, fingerprint=fingerprint, share=share), model, present)


def having(rollouts, policy, vehicles):
    return [vehicle for vehicle in vehicles if (arm_for(rollouts, vehicle) or Arm()).policy == policy]


FLEETS = st.lists(st.text(min_size=1, max_size=5), unique=True, max_size=12)
MANY = [f"later-{number}" for number in range(400)]


@given(FLEETS, st.floats(0.01, 1))
def test_a_share_of_those_present_is_the_same_as_in_a_live_run(present, share):
    assert having(rolled([], "mec", share, present), "mec", present) == share_of(present, share)


@given(FLEETS, FLEETS, st.floats(0.01, 1))
def test_going_back_with_the_same_share_reaches_everyone_who_had_the_trial(present, present_later, share):
    trial = rolled([], "mec", share, present)
    assert set(having(trial, "mec", MANY)) <= set(having(rolled(trial, "local", share, present_later), "local", MANY))


def test_later_joiners_get_a_rollout_by_its_share_and_layers_are_bounded():
    rollouts = rolled(rolled([], "local", 1, ["a"]), "mec", 0.25, [])
    assert len(having(rollouts, "mec", MANY)) == pytest.approx(100, abs=25)
    assert len(having(rollouts, "mec", MANY) + having(rollouts, "local", MANY)) == len(MANY)
    for layer in range(MAX_IN_FORCE - 2):
        rollouts = rolled(rollouts, "mec", 0.2 - layer / 100, [])
    with pytest.raises(InputError, match="in force already"):
        rolled(rollouts, "mec", 0.01, [])
    assert len(rolled(rollouts, "greedy", 1, [])) == 1


def test_progress_tells_those_who_use_a_policy_from_the_silent_and_from_those_who_cannot():
    present = {
        "uses": VehicleReport(fingerprint="mec"),
        "silent": VehicleReport(fingerprint="local", failure="of an earlier rollout"),
        "cannot": VehicleReport(fingerprint="mec", failure="why"),
    }
    progress = progress_of(rolled([], "mec", 1, present)[0], present)
    assert (progress.present, progress.unconfirmed, progress.failures) == (3, ["cannot", "silent"], {"cannot": "why"})


def test_kept_rollouts_come_back_and_damage_is_named(tmp_path):
    (tmp_path / "mine.onnx").write_text("mine")
    first = rolled([], "a.onnx", 0.5, ["a", "b"], b"first")
    second = rolled(rolled(first, "b.onnx", 1, [], b"second"), "mec", 0.3, ["a", "b"])
    for rollouts in (first, second):
        save_rollouts(tmp_path, rollouts)
        assert load_rollouts(tmp_path) == rollouts
    [model] = tmp_path.glob("rollout-*.onnx")
    model.write_text("edited")
    with pytest.raises(InputError, match="has changed"):
        load_rollouts(tmp_path)
    (tmp_path / INDEX_FILE).write_text('{"format": 2, "rollouts": []}')
    with pytest.raises(InputError, match="of a later offramp"):
        load_rollouts(tmp_path)
    assert (tmp_path / "mine.onnx").read_text() == "mine"
