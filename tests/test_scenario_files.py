import json

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.scenario import load_scenario
from strategies import drawn_scenarios
from support import ROOT, listed, run, subtask, task

CLEAN = "execution: parallel\nslots: 20\nradio: {fading: none, v2v_bandwidth_hz: 10000000}\n"
CYCLE = listed(tasks=[task("t", "rv-0", subtask("a", after="b"), subtask("b", after="a"))])
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{at}: &a{at} [{f'*a{at - 1},' * 9}]\n" for at in range(1, 12))


def load(tmp_path, content, *overrides):
    path = tmp_path / "scenario.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_scenario(path, overrides).keys()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("10000000", "10e6"),
        CLEAN.replace("10000000", "10_000_000"),
        CLEAN.replace("10000000", "'1.0E+7'"),
        CLEAN.replace("20", "020"),
        CLEAN.replace("20", "2e1"),
        CLEAN.replace("20", "20.0"),
        CLEAN.upper(),
        CLEAN.replace(": ", ":\u00a0"),
        f"```yaml\n{CLEAN}```\n",
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "---\n# A title\n" + CLEAN + "tasks:\n",
        json.dumps(yaml.safe_load(CLEAN), indent="\t"),
    ],
)
def test_a_file_as_people_type_it_means_the_same(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


def test_an_empty_file_is_the_papers_setting(tmp_path):
    assert load(tmp_path, "") == load_scenario().keys()


def test_ids_are_kept_as_typed(tmp_path):
    keys = load(tmp_path, "request_vehicles: [{id: no, x_m: 0}, {id: 1.10, x_m: 0}, {id: 007, x_m: 0}]")
    assert [vehicle["id"] for vehicle in keys["request_vehicles"]] == ["no", "1.10", "007"]


def test_set_reaches_into_sections_and_lists_without_touching_an_alias(tmp_path):
    content = "request_vehicles: &same {count: 2}\nservice_vehicles: *same\nrsus: [{id: a, x_m: 0}]"
    keys = load(tmp_path, content, "request_vehicles.count=5", "rsus.0.cpu_hz=1e9", "tasks.subtasks=[2, 3]")
    assert keys["request_vehicles"]["count"] == 5
    assert keys["service_vehicles"]["count"] == 2
    assert keys["rsus"][0]["cpu_hz"] == 1e9
    assert keys["tasks"]["subtasks"] == [2, 3]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("rsus: {cuont: 3}", "unknown key `rsus.cuont`; did you mean `count`?"),
        (
            "rsus: [{id: a, x_m: 0, zzz: 1}]",
            "unknown key `rsus[0].zzz`; the keys here are discipline, cores, capacity, attributes, id, x_m",
        ),
        ("rsus: [{id: a}]", "`rsus[0]` needs either `x_m`, or `lon` and `lat`"),
        ("rsus: 3", "`rsus` must hold `key: value` pairs"),
        ("rsus: {cpu_hz: [8e9, 4e9]}", "`rsus.cpu_hz` is a reversed range; write [4e+09, 8e+09]"),
        ("rsus: {cpu_hz: [1e9, 2e9, 3e9]}", "one number or [low, high]"),
        ("rsus: {cpu_hz: 4 GHz}", "`rsus.cpu_hz` must be a finite number, with no unit; got 4 GHz"),
        ("delay_weight: .nan", "`delay_weight` must be a finite number"),
        ("slot_s: NaN", "`slot_s` must be a finite number"),
        ("delay_weight: 0,5", "write a decimal point"),
        ("delay_weight: 2", "`delay_weight` must be less than or equal to 1"),
        ("execution: sideways", "'serial', 'parallel', 'concurrent' or 'immediate'"),
        ("request_vehicles: {count: 1e9}", "`request_vehicles.count` must be less than or equal to 10000"),
        ("request_vehicles: {count: 10000}\nslots: 100000", "over the limit of 5,000,000"),
        ("slots: 2\nSlots: 3", "line 2: `slots` is given twice"),
        ("slots: [1", "line 2"),
        ("- 1", "expected `key: value` lines"),
        ("version: 3", "this offramp reads versions 1 to 2"),
        ("mobility: {trace: nowhere.xml}", "nowhere.xml: No such file"),
        ("slots: !!python/object/apply:os.getpid []", "could not determine a constructor"),
        ("[" * 100_000, "nesting"),
        ("a: &a [*a]", "over the limit"),
        (LAUGHS, "over the limit"),
        (b"\xff\x00\xfe", "not YAML or JSON text"),
        (json.dumps(CYCLE), "task `t` has a cycle: a -> b -> a"),
        (json.dumps(listed(tasks=[task("t", "rv-9")])), "`rv-9`, which is no request vehicle"),
        (json.dumps(listed(tasks=[task("t", "rv-0", subtask(after="z"))])), "`after` names `z`"),
        (json.dumps(listed(tasks=[task("t", "rv-0", subtask(place="moon"))])), "`place` is `moon`"),
        (json.dumps(listed(tasks=[task("t", "rv-0", subtask(cycles=-1))])), "`tasks[0].subtasks[0].cycles` must"),
        (json.dumps(listed(tasks=[task(), task()])), "2 tasks have the id `t`"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_wrong_scenario_names_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(offramp.InputError) as raised:
        load(tmp_path, content)
    assert "scenario.yaml" in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize("command", [["simulate"], ["up"], ["bs"], ["train", "dcom", "--out", "trained"]])
@pytest.mark.parametrize(
    ("arguments", "cause"), [(["missing.yaml"], "missing.yaml: No such file"), (["--set", "slots"], "KEY=VALUE")]
)
def test_every_command_exits_2_on_wrong_input_and_writes_nothing(tmp_path, command, arguments, cause):
    result = run(*command, *arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stdout == ""
    assert list(tmp_path.iterdir()) == []
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@given(drawn_scenarios())
def test_a_resolved_scenario_loads_to_itself(tmp_path_factory, scenario):
    keys = load_scenario(scenario).keys()
    assert load(tmp_path_factory.getbasetemp(), yaml.safe_dump(keys)) == keys


known_keys = st.sampled_from(
    [
        "rsus",
        "tasks",
        "radio",
        "mobility",
        "count",
        "cpu_hz",
        "id",
        "subtasks",
        "slots",
        "trace",
        "classes",
        "one_of",
        "cloud",
    ]
)
values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-3, 30) | st.text("a1.e,", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(known_keys | st.integers(0, 2), inner, max_size=3),
)


@given(st.dictionaries(known_keys, values, max_size=3))
def test_any_document_is_played_or_refused(tmp_path_factory, document):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(yaml.safe_dump(document))
    try:
        assert offramp.simulate(path, "greedy")["mean_cost"] >= 0
    except offramp.InputError as error:
        assert "any.yaml" in str(error)


def test_overrides_may_be_a_dictionary_of_python_values_or_one_text():
    typed = load_scenario(None, ["rsus.count=5", "tasks.subtasks=[2, 3]", "rsus.cpu_hz=[1e9, 2e9]"]).keys()
    given = {"rsus.count": np.int64(5), "tasks": {"subtasks": (2, 3)}, "RSUs": {"cpu_hz": np.array([1e9, 2e9])}}
    assert load_scenario(None, given).keys() == typed
    assert load_scenario(None, "slots=3").slots == 3
    with pytest.raises(offramp.InputError, match="did you mean `count`"):
        load_scenario(None, {"rsus": {"cuont": 1}})


@pytest.mark.parametrize(
    ("key", "name"),
    [("mobility.trace", "grid-city.fcd.xml.gz"), ("rsus", "city-sites.csv"), ("tasks.files", "perception.dot")],
)
def test_a_tilde_in_set_is_the_home_folder(monkeypatch, key, name):
    monkeypatch.setenv("HOME", str(ROOT / "examples"))
    typed, whole = (load_scenario(None, [f"{key}={folder}/{name}", "slots=1"]) for folder in ("~", ROOT / "examples"))
    assert typed.keys() == whole.keys()


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path):
    (tmp_path / "~old.csv").write_text("x,y\n5,0\n")
    assert load(tmp_path, "rsus: ~old.csv")["rsus"][0]["x_m"] == 5


@pytest.mark.parametrize(
    ("content", "overrides", "message"),
    [
        (
            "rsus: [{id: a, x: 0}, {id: b, x: 1}, {id: c, x: 2}]",
            [],
            r"\A.*did you mean `x_m`\? \(likewise in 2 more\)\Z",
        ),
        ("trace: cars.csv", [], "did you mean `mobility.trace`"),
        ("deadline_s: 1", [], "did you mean `tasks.deadline_s`"),
        ("{server_cycles: 4e9, devices: {count: 3}}", [], r"\A.*a cell's key, for `offramp cell`.*\Z"),
        ("mobility: cars.csv", [], "with keys such as trace"),
        ("handover_s: 20ms", [], "20 ms is 0.02"),
        ("".join(f"k{at}: 1\n" for at in range(8)), [], r"and 3 more\Z"),
        ("slots: 1", ["network.delay=1"], r"\Aoverride network.delay=1: .*`network.radio.delay_s`"),
        ("slots: 1", ["netwrk.radio.loss=1"], r"\Aoverride netwrk.radio.loss=1: .*`network`"),
        ("rsus: {count: x}", ["rsus.cores=2"], r"\A\S*scenario.yaml: `rsus.count`"),
    ],
)
def test_a_fault_is_told_once_with_its_origin_and_what_was_meant(tmp_path, content, overrides, message):
    with pytest.raises(offramp.InputError, match=message):
        load(tmp_path, content, *overrides)
