"""From the keys for arrivals, shapes, data, classes and distributions to an episode's tables."""

import json
import math

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.episodes.variety import episodes_vary
from offramp.model.episode import NOBODY, WHOLE_OUTPUT
from offramp.model.kinds import CLOUD, MEC
from offramp.runs.folder import RunFolder
from offramp.scenario import load_scenario
from offramp_testbed.play.sweeps.varied import parse_varied
from support import ROOT, listed, run, run_json, subtask, task

ONE_RV = {"request_vehicles": {"count": 1}, "service_vehicles": {"count": 0}}
PIPELINE = "digraph { a [cycles=1e6, input_bytes=900]; a -> b [bytes=50]; a -> c [bytes=70]; b -> d; c -> d [bytes=0] }"


class Drawn:
    """One episode's rows, without those that are only room."""

    def __init__(self, scenario, *overrides, number=0):
        self.world = World(load_scenario(scenario, overrides), 0)
        self.all = episodes = self.world.draw([number])
        self.tasks = episodes.tasks[0][: episodes.vehicles[0]["task_count"].sum()]
        self.subtasks = episodes.subtasks[0][: self.tasks["subtask_count"].sum()]

    def rows(self, task):
        return self.subtasks[task.first_subtask :][: task.subtask_count]

    def edges(self, task):
        successors = self.all.edges[0]["successor"]
        return [
            (at, to) for at, one in enumerate(self.rows(task)) for to in successors[one.first_edge :][: one.edge_count]
        ]

    def flows(self, task):
        flows = self.all.flows[0]
        rows = enumerate(self.rows(task))
        return {(flow.source, at): flow.bytes for at, one in rows for flow in flows[one.first_flow :][: one.flow_count]}

    def by_id(self):
        sizes = ["key", "input_bytes", "cycles", "output_bytes"]
        return {
            self.world.task_id(one): (one.release_s, one.deadline_s, self.rows(one)[sizes].tolist(), self.edges(one))
            for one in self.tasks
        }


def many(**keys):
    """20,000 tasks of one RV."""
    return Drawn(ONE_RV | {"slots": 20_000, "tasks": {"subtasks": 1} | keys})


def test_poisson_gaps_are_exponential_and_independent_of_sizes():
    drawn = many(arrivals="poisson", rate_hz=1, cycles={"exponential": 5e6})
    gaps_s = np.diff(drawn.tasks["release_s"], prepend=0)
    cycles = drawn.subtasks["cycles"]
    assert [gaps_s.mean(), gaps_s.std(), np.median(gaps_s)] == pytest.approx([1, 1, math.log(2)], rel=0.02)
    assert [cycles.mean(), cycles.std()] == pytest.approx([5e6, 5e6], rel=0.02)
    assert max(abs(np.corrcoef(gaps_s[1:], other)[0, 1]) for other in (gaps_s[:-1], cycles[1:], cycles[:-1])) < 0.02
    assert drawn.tasks["release_s"].max() < 40_000
    assert drawn.world.most_subtasks < 1.1 * len(gaps_s)


def test_periodic_tasks_have_a_phase_for_each_rv():
    tasks = Drawn({"slots": 3, "tasks": {"arrivals": "periodic", "rate_hz": 5}}).tasks
    releases_s = tasks["release_s"].reshape(20, 30)
    assert np.diff(releases_s) == pytest.approx(np.full((20, 29), 0.2))
    assert len(set(releases_s[:, 0])) == 20
    assert 0 <= releases_s.min() < releases_s.max() < 6


@pytest.mark.parametrize("arrivals", ["poisson", "periodic"])
def test_a_traced_vehicle_releases_only_while_it_is_on_the_road(tmp_path, arrivals):
    times_s = {"early": (0, 10), "late": (5000, 5010)}
    rows = [f"{at},{name},{at - first},0" for name, (first, last) in times_s.items() for at in range(first, last + 1)]
    (tmp_path / "trace.csv").write_text("\n".join(["time,id,x,y", *rows]))
    mobility = {"trace": tmp_path / "trace.csv", "service_ids": []}
    drawn = Drawn({"mobility": mobility, "tasks": {"arrivals": arrivals, "rate_hz": 200, "subtasks": 1}})
    for vehicle, (first_s, last_s) in enumerate(times_s.values()):
        releases_s = drawn.tasks["release_s"][drawn.tasks["vehicle"] == vehicle]
        assert len(releases_s) == pytest.approx(2000, rel=0.07)
        assert first_s <= releases_s.min() < releases_s.max() <= last_s
    assert drawn.world.most_subtasks < 8000


def test_distributions_have_their_own_mean_and_deviation_and_keep_to_the_limits():
    drawn = many(
        input_bytes={"lognormal": [1000, 500]},
        priority={"one_of": [-1, 4, 4]},
        deadline_s={"exponential": 1e9},
        subtasks={"exponential": 1.5},
    )
    sizes = drawn.subtasks["input_bytes"]
    counts = drawn.tasks["subtask_count"]
    assert [sizes.mean(), sizes.std(), np.median(sizes)] == pytest.approx([1000, 500, 1000 / 1.25**0.5], rel=0.02)
    assert set(drawn.tasks["priority"]) == {-1, 4}
    assert drawn.tasks["priority"].mean() == pytest.approx(7 / 3, rel=0.02)
    assert drawn.tasks["deadline_s"].max() == 1e9
    assert counts.min() == 1
    assert np.mean(counts == 1) == pytest.approx(1 - math.exp(-1), rel=0.02)
    assert drawn.world.most_subtasks < 1.1 * counts.sum()


def test_members_are_drawn_from_distributions_too():
    rvs = {"count": 2000, "cores": [1, 3], "speed_mps": {"one_of": [0, 9]}, "cpu_hz": {"exponential": 2000}}
    scenario = {"slots": 1, "request_vehicles": rvs, "rsus": {"bandwidth_hz": {"lognormal": [3e7, 1e7]}}}
    vehicles = Drawn(scenario).all.vehicles[0][:2000]
    assert set(vehicles["cores"]) == {1, 2, 3}
    assert set(vehicles["vx_mps"]) == {0, 9}
    assert vehicles["cpu_hz"].min() == 1000


def test_pieces_cut_one_draw_into_equal_parts():
    whole, cut = (Drawn({"tasks": {"shape": "pieces", "subtasks": n, "output_bytes": [1, 9]}}) for n in (1, 4))
    for size in ("input_bytes", "cycles", "output_bytes"):
        assert cut.subtasks[size] == pytest.approx(np.repeat(whole.subtasks[size] / 4, 4))
    assert not cut.subtasks["edge_count"].any()


values = st.sampled_from([0, 3, [1, 4], {"exponential": 2}, {"lognormal": [3, 4]}, {"one_of": [1, 6]}])
streams = st.fixed_dictionaries(
    {},
    optional={
        "arrivals": st.sampled_from(["slotted", "poisson", "periodic"]),
        "shape": st.sampled_from(["random", "chain", "pieces"]),
        "data": st.sampled_from(["uploaded", "flows"]),
        "subtasks": values.filter(bool),
        "input_bytes": values,
        "output_bytes": values,
        "priority": values,
    },
)


@given(streams, st.dictionaries(st.sampled_from(["a", "A", "after", "b.c"]), streams, max_size=3))
def test_any_streams_give_sound_tables_and_load_to_themselves(tmp_path_factory, base, classes):
    drawn = Drawn(
        {"slots": 3, "request_vehicles": {"count": 2}, "tasks": base | {"cycles_per_byte": 2, "classes": classes}}
    )
    assert drawn.world.class_names == list(classes)
    assert len(drawn.by_id()) == len(drawn.tasks)
    assert (order := drawn.tasks[["vehicle", "release_s"]].tolist()) == sorted(order)
    for one in drawn.tasks:
        keys = base | (list(classes.values())[one.task_class] if classes else {})
        rows = drawn.rows(one)
        edges = drawn.edges(one)
        flows = drawn.flows(one)
        taken_in = rows["input_bytes"].copy()
        for source, target in edges if keys.get("data") == "flows" else ():
            taken_in[target] += rows[source].output_bytes
            assert rows[target].input_bytes == 0
            assert not rows[source].output_bytes or flows[source, target] == WHOLE_OUTPUT
        assert flows.keys() <= (set(edges) if keys.get("data") == "flows" else set())
        assert rows["cycles"] == pytest.approx(2 * taken_in)
        assert one.cycles == pytest.approx(2 * taken_in.sum())
        if keys.get("shape") == "chain":
            assert edges == [(at, at + 1) for at in range(len(rows) - 1)]
    path = tmp_path_factory.getbasetemp() / "streams.yaml"
    path.write_text(yaml.safe_dump(drawn.world.resolved.keys(), sort_keys=False))
    assert Drawn(path).by_id() == drawn.by_id()


def test_a_class_is_drawn_by_its_name_alone():
    video = {"Video": {"arrivals": "poisson"}}
    other = {"alarm": {"arrivals": "poisson"}}
    alone, first, last = (Drawn({"tasks": {"classes": one}}).by_id() for one in (video, video | other, other | video))
    assert list(first.items()) == list(last.items())
    assert alone == {name: one for name, one in first.items() if name.startswith("Video-t")}
    assert first["Video-t0-rv-0"] != first["alarm-t0-rv-0"]


@pytest.mark.parametrize(
    ("base", "own"),
    [
        ({"cycles": 5}, {"cycles_per_byte": [100, 500]}),
        ({"cycles_per_byte": 5}, {"cycles": 7}),
        ({"arrivals": "poisson", "rate_hz": 9}, {"arrivals": "slotted"}),
        ({"release_jitter_s": 1}, {"arrivals": "periodic"}),
        ({"edge_probability": 1}, {"shape": "chain"}),
        ({"shape": "chain"}, {"edge_probability": 1}),
        ({"subtasks": 2, "shape": "chain"}, {"files": ROOT / "examples/perception.dot"}),
        ({"files": ROOT / "examples/perception.dot", "sizes": "as-written", "bytes_per_unit": 2}, {"subtasks": 2}),
        ({"files": ROOT / "examples/perception.dot", "sizes": "as-written"}, {"files": None}),
    ],
)
def test_a_class_displaces_what_it_inherits_and_rules_out(base, own):
    inheriting = Drawn({"slots": 1, "tasks": base | {"classes": {"x": own}}})
    assert inheriting.by_id() == Drawn({"slots": 1, "tasks": {"classes": {"x": own}}}).by_id()
    assert Drawn(inheriting.world.resolved.keys()).by_id() == inheriting.by_id()


def test_a_class_has_files_whose_edges_flow_and_a_run_keeps_copies(tmp_path):
    (tmp_path / "pipeline.dot").write_text(PIPELINE)
    text = "tasks: {data: flows, cycles_per_byte: 2, classes: {plain: , Camera: {files: pipe*.dot}}}"
    (tmp_path / "scenario.yaml").write_text(text)
    drawn = Drawn(tmp_path / "scenario.yaml")
    camera, plain = (drawn.tasks[drawn.tasks["task_class"] == at][-1] for at in (1, 0))
    a, b, c, d = drawn.rows(camera)
    assert drawn.flows(camera) == {(0, 1): 50, (0, 2): 70, (1, 3): WHOLE_OUTPUT}
    assert drawn.rows(camera)["input_bytes"].tolist() == [900, 0, 0, 0]
    assert a.output_bytes == 70
    assert c.output_bytes == 0
    assert a.cycles == 1e6
    assert b.cycles == 100
    assert d.cycles == 2 * b.output_bytes
    assert list(drawn.flows(plain)) == sorted(drawn.edges(plain), key=lambda edge: edge[::-1])
    assert [drawn.world.subtask_id(one, 1) for one in (camera, plain)] == ["b", "s1"]
    (tmp_path / "run").mkdir()
    RunFolder(tmp_path / "run").describe(drawn.world.resolved)
    (tmp_path / "pipeline.dot").unlink()
    assert Drawn(tmp_path / "run/scenario.yaml").by_id() == drawn.by_id()


@pytest.mark.parametrize(
    "content",
    [
        '<adag><job id="a"><uses file="x" link="output"/><uses file="y" link="output"/></job><job id="b">'
        '<uses file="x" link="input" size="30"/><uses file="z" link="input" size="5"/></job>'
        '<child ref="b"><parent ref="a"/></child></adag>',
        '{"workflow": {"specification": {"files": [{"id": "x", "sizeInBytes": 30}, {"id": "z", "sizeInBytes": 5}], '
        '"tasks": [{"id": "a", "outputFiles": ["x", "y"]}, {"id": "b", "parents": ["a"], "inputFiles": ["x", "z"]}]}}}',
    ],
    ids=["dax", "wfformat"],
)
def test_a_workflows_edge_carries_the_files_that_its_ends_share(tmp_path, content):
    (tmp_path / "graph").write_text(content)
    drawn = Drawn({"tasks": {"files": tmp_path / "graph", "sizes": "as-written", "data": "flows"}})
    assert drawn.flows(drawn.tasks[0]) == {(0, 1): 30}


def test_listed_edges_and_places_keep_the_case_of_their_names(tmp_path):
    parts = [subtask("A", place="Cloud") | {"output_bytes": 7}, subtask("a", place="mec"), subtask("b", after="A")]
    parts.append(subtask("c", place="rsu-0") | {"after": {"A": 3, "a": 0}})
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps(listed(tasks=[task("t", "rv-0", *parts) | {"class": "Mine"}]) | {"cloud": None}))
    drawn = Drawn(path)
    assert drawn.flows(drawn.tasks[0]) == {(0, 2): 7, (0, 3): 3}
    assert drawn.world.class_names == ["Mine"]
    places = drawn.subtasks[["scripted_kind", "scripted_server"]][[0, 1, 3]].tolist()
    assert places == [(CLOUD, len(drawn.all.rsus[0])), (MEC, NOBODY), (MEC, 0)]
    for overrides in ("TASKS.0.subtasks.2.After={A: 1, a: 2}", {"tasks.0.subtasks.2": {"after": {"A": 1, "a": 2}}}):
        assert load_scenario(path, overrides).keys()["tasks"][0]["subtasks"][2]["after"] == {"A": 1, "a": 2}


def test_set_and_vary_reach_classes_distributions_and_the_cloud():
    scenario = {"tasks": {"input_bytes": 5, "classes": {"Video": {"cycles": {"lognormal": [1, 1]}}}}}
    overrides = ["tasks.classes.video.cycles.exponential=3", "tasks.input_bytes.One_Of=[1, 2]", "cloud.cores=4"]
    keys = load_scenario(scenario, overrides).keys()
    assert keys["tasks"]["classes"] == {"Video": {"cycles": {"exponential": 3}}}
    assert keys["tasks"]["input_bytes"] == {"one_of": [1, 2]}
    assert keys["cloud"]["cores"] == 4
    assert "cloud" not in load_scenario(keys, "cloud=none").keys()  # noqa: SIM118
    assert parse_varied(["Tasks.classes.New.cycles=1,{Lognormal: [2, 1]}", "tasks.classes={A: {}},{B: {}}"]) == {
        "tasks.classes.New.cycles": ["1", "{lognormal: [2, 1]}"],
        "tasks.classes": ["{A: {}}", "{B: {}}"],
    }


def test_a_file_that_spells_out_the_defaults_takes_keys_that_rule_them_out():
    overrides = ["tasks.arrivals=poisson", "tasks.cycles=1e6", "tasks.shape=chain", "radio.model=3gpp-urban"]
    keys = load_scenario(load_scenario().keys(), overrides).keys()
    assert keys == load_scenario(None, overrides).keys() == load_scenario(keys).keys()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tasks: {rate_hz: 3}", "`tasks.rate_hz` has no effect unless `arrivals` is poisson or periodic"),
        ("tasks: {rate_hz: 3, classes: {A: }}", "`tasks.rate_hz` has no effect on class `A` unless"),
        (
            "tasks: {arrivals: poisson, classes: {A: {release_jitter_s: 1}}}",
            "`tasks.classes.A.release_jitter_s` has no",
        ),
        ("tasks: {cycles: 1, cycles_per_byte: 1}", "`tasks.cycles_per_byte` has no effect with `cycles`"),
        ("tasks: {shape: chain, edge_probability: 1}", "has no effect with `shape: chain`"),
        (f"tasks: {{shape: chain, files: {ROOT}/examples/perception.dot}}", "`tasks.shape` has no effect with `files`"),
        ("radio: {model: 3gpp-urban, v2i_loss_at_1km_db: 9}", "has no effect with `model: 3gpp-urban`"),
        ("tasks: {classes: {A: {rate: 1}}}", "unknown key `tasks.classes.A.rate`; did you mean `rate_hz`?"),
        ("tasks: {classes: {A: {classes: {}}}}", "unknown key `tasks.classes.A.classes`"),
        ("tasks: {classes: {a: , a-t1-x: }}", "reads like the id of another class's task"),
        ("tasks: {classes: [a, b]}", "`tasks.classes` must hold `key: value` pairs"),
        (json.dumps({"tasks": {"classes": dict.fromkeys(range(101))}}), "at most 100"),
        ("tasks: {cycles: {normal: [1, 2]}}", "`tasks.cycles` must be a number, [low, high], or exactly one of"),
        ("tasks: {cycles: {lognormal: 5}}", "`tasks.cycles.lognormal` must be [mean, standard deviation]"),
        ("tasks: {cycles: {lognormal: [0, 1]}}", "`tasks.cycles` needs a mean above 0"),
        ("tasks: {cycles: {one_of: []}}", "at least 1"),
        (f"tasks: {{cycles: {{one_of: {[1] * 10_001}}}}}", "at most 10000"),
        ("rsus: {cores: {one_of: [1, 0]}}", "`rsus.cores.one_of` must be greater than or equal to 1"),
        ("cloud: {cores: 1e9}", "`cloud.cores` must be less than or equal to 100000"),
        ("tasks: {arrivals: poisson, rate_hz: 1e6}\nslot_s: 1e6\nslots: 100000", "lower `slots`, `tasks.rate_hz`"),
        ("tasks: {arrivals: periodic, rate_hz: 1e6}\nslot_s: 1e6\nslots: 100000", "lower `slots`, `tasks.rate_hz`"),
        ("tasks: {subtasks: {exponential: 1e9}}\nslots: 1000", "over the limit of 5,000,000"),
        ("cloud:\nrsus: [{id: Cloud, x_m: 0}]", "cannot have the id `cloud`"),
        (json.dumps(listed(tasks=[task("t", "rv-0", subtask(place="cloud"))])), "add `cloud: {}`"),
        (json.dumps(listed(tasks=[task("t", "rv-0", subtask() | {"after": {"z": -1}})])), "after.z` must be greater"),
        (json.dumps(listed(tasks=[task() | {"clas": "a"}])), "did you mean `class`?"),
    ],
    ids=lambda value: value[:40],
)
def test_senseless_keys_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "scenario.yaml").write_text(text)
    with pytest.raises(offramp.InputError) as raised:
        load_scenario(tmp_path / "scenario.yaml")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("key", "idle_with", "matters_with"),
    [
        ("backhaul.reach=1", "rsus.count=1", "rsus.count=2"),
        ("backhaul.rate_bps=1e6", "backhaul.reach=0", "backhaul.reach=1"),
        ("rsus.downlink_hz=1e6", "tasks.output_bytes=0", "tasks.data=flows"),
        ("service_vehicles.tx_power_w=1", "tasks.output_bytes=0", "tasks.output_bytes=[0, 1]"),
        ("service_vehicles.cores=2", "service_vehicles.count=0", "service_vehicles.count=1"),
        ("request_vehicles.cores=2", "execution=serial", "execution=parallel"),
        ("cloud.discipline=priority", "tasks.classes={a: {}, b: {}}", "tasks.classes={a: {}, b: {priority: 1}}"),
        ("radio.coherence_s=5", "radio.shadowing_db=0", "radio.model=3gpp-highway"),
        ("tasks.deadline_s=1", "tasks.classes={a: {deadline_s: 2}}", "tasks.classes={a: {deadline_s: 2}, b: {}}"),
    ],
)
def test_an_idle_key_is_pointed_out(key, idle_with, matters_with):
    (sentence,) = load_scenario(None, [key, idle_with]).idle_keys()
    assert sentence.startswith(f"`{key.partition('=')[0]}` has no effect, since")
    assert not load_scenario(None, [key, matters_with]).idle_keys()
    assert not load_scenario(None, [idle_with]).idle_keys()


@pytest.mark.parametrize("command", [["simulate", "--policy=greedy"], ["inspect"]])
def test_commands_note_an_idle_key(tmp_path, command):
    (tmp_path / "scenario.yaml").write_text("slots: 1\nrsus: {count: 1}\nbackhaul: {reach: 2}")
    result = run(*command, tmp_path / "scenario.yaml")
    assert result.returncode == 0
    assert result.stderr == "`backhaul.reach` has no effect, since there is one RSU.\n"


def test_a_sweep_names_the_key_that_changed_nothing(tmp_path):
    keys = ["--set=tasks.rate_hz=1", "--set=slots=2", "--vary=tasks.arrivals=poisson,periodic"]
    keys += ["--vary=edge_overhead_s=0", "--vary=radio.coherence_s=1,2"]
    options = ["--policy=local", "--seeds=1", "--episodes=1", "--workers=1", "--out", tmp_path]
    assert run_json("sweep", *keys, *options)["keys_without_effect"] == ["radio.coherence_s"]


@pytest.mark.parametrize(
    "override",
    [
        "slots=2",
        "tasks.arrivals=periodic",
        "tasks.priority={one_of: [1, 2]}",
        "tasks.priority={one_of: [1, 1]}",
        "tasks.output_bytes={exponential: 1}",
        "tasks.classes={a: {}, b: {subtasks: 5}}",
        "tasks.classes={a: {}, b: {subtasks: 5, shape: chain}}",
    ],
)
def test_tasks_are_said_to_vary_exactly_when_they_do(override):
    fixed = {"subtasks": 2, "input_bytes": 1, "cycles": 1, "deadline_s": 1, "release_jitter_s": 0}
    first, second = (Drawn({"tasks": fixed}, override, number=number) for number in (0, 1))
    sizes = ["output_bytes", "edge_count"]
    differ = (first.tasks.tolist(), first.subtasks[sizes].tolist()) != (
        second.tasks.tolist(),
        second.subtasks[sizes].tolist(),
    )
    assert ("tasks" in episodes_vary(first.world.resolved)) == differ
