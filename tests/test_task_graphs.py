import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.inputs.graphs import read_graph
from offramp.scenario import load_scenario
from support import ROOT, run, run_json
from virtual_clock import VirtualTestbed

# One graph in every format: a and b feed c, and d stands alone.
WORK = {"a": 1, "b": 2, "c": 5, "d": 0}
EDGES = {("a", "c"): 10, ("b", "c"): 30}


def as_networkx(work="weight", data="weight"):
    graph = nx.DiGraph()
    graph.add_nodes_from((name, {work: size}) for name, size in WORK.items())
    graph.add_edges_from((*pair, {data: size}) for pair, size in EDGES.items())
    return graph


def wfformat(version):
    parents = {name: [source for source, target in EDGES if target == name] for name in WORK}
    sizes = {source: size for (source, _), size in EDGES.items()}
    if version == "1.5":
        tasks = [{"name": "same", "id": name, "parents": parents[name], "inputFiles": parents[name]} for name in WORK]
        structure = {"tasks": tasks, "files": [{"id": name, "sizeInBytes": size} for name, size in sizes.items()]}
        runs = [{"id": name, "runtimeInSeconds": work} for name, work in WORK.items()]
        return {"workflow": {"specification": structure, "execution": {"tasks": runs}}}
    files = {name: [{"link": "input", "name": one, "size": sizes[one]} for one in parents[name]] for name in WORK}
    return {
        "workflow": {"jobs": [{"name": n, "parents": parents[n], "runtime": WORK[n], "files": files[n]} for n in WORK]}
    }


FILES = {
    "daggen": '// daggen\ndigraph G {\n a [size="1"]\n a -> c [size ="10"]\n b [size="2"]\n b -> c [size ="30"]\n'
    ' c [size="5", alpha="9"]\n d [size="0"]\n}',
    "dot by hand": 'strict digraph "g" { rankdir=LR; node [weight=1]; a; subgraph s { node [weight=2]; "b" } '
    "c [weight=0.5e1]; edge [weight=10] {a b} -> c:n; b:e -> c [weight=30] d [weight=0, label=<<b>d</b>>] }",
    "links": json.dumps(nx.node_link_data(as_networkx(), edges="links")),
    "edges": json.dumps(nx.node_link_data(as_networkx(), edges="edges")).encode("utf-8-sig"),
    "graphml": "\n".join(nx.generate_graphml(as_networkx())),
    "dagbench": json.dumps(
        {
            "task_graph": {
                "tasks": [{"name": name, "cost": work} for name, work in WORK.items()],
                "dependencies": [{"source": a, "target": b, "size": size} for (a, b), size in EDGES.items()],
            }
        }
    ),
    "wfformat 1.5": json.dumps(wfformat("1.5")),
    "wfformat 1.0": json.dumps(wfformat("1.0")),
    "dax": '<adag xmlns="http://pegasus.isi.edu/schema/DAX">'
    '<job id="a" runtime="1"><uses link="output" size="7"/></job>'
    '<job id="b"><profile namespace="pegasus" key="runtime">2</profile></job><job id="c" runtime="5">'
    '<uses link="input" size="10"/><uses link="input" size="30"/></job><job id="d" runtime="0"/>'
    '<child ref="c"><parent ref="a"/><parent ref="b"/></child></adag>',
}


def saved(folder, content, name="graph"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def sizes(path, **keys):
    """Cycles and bytes by subtask, in two tasks."""
    world = World(load_scenario({"slots": 2, "request_vehicles": {"count": 1}, "tasks": {"files": [path], **keys}}), 0)
    subtasks = world.draw([0]).subtasks[0]
    return subtasks["cycles"].reshape(2, -1), subtasks["input_bytes"].reshape(2, -1)


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_graph(tmp_path, name):
    graph = read_graph(saved(tmp_path, FILES[name]))
    assert graph.work == WORK
    assert set(graph.edges) == set(EDGES)
    assert graph.bytes_in() == {"a": None, "b": None, "c": 40, "d": None}
    facts = {"subtasks": 4, "edges": 2, "entries": 3, "exits": 2, "depth": 2, "raw_work_sum": 8}
    assert facts.items() <= graph.facts().items()


def test_sizes_are_scaled_to_the_scenarios_means_and_what_is_lacking_is_drawn(tmp_path):
    cycles, inputs = sizes(saved(tmp_path, FILES["links"]), input_bytes=[1e3, 3e3], cycles_per_byte=10)
    assert cycles.tolist() == [[1e4, 2e4, 5e4, 0]] * 2
    assert list(inputs[:, 2]) == [2e3, 2e3]
    assert inputs[0, 0] != inputs[1, 0]
    assert inputs.min() >= 1e3
    assert inputs.max() <= 3e3


def test_sizes_are_literal_if_the_scenario_or_the_attributes_names_say_so(tmp_path):
    cycles, inputs = sizes(saved(tmp_path, FILES["links"]), sizes="as-written", cycles_per_unit=1e6)
    assert list(cycles[0]) == [1e6, 2e6, 5e6, 0]
    assert inputs[0, 2] == 40
    named = saved(tmp_path, json.dumps(nx.node_link_data(as_networkx("cycles", "bytes"), edges="edges")))
    cycles, inputs = sizes(named)
    assert list(cycles[0]) == [1, 2, 5, 0]
    assert inputs[0, 2] == 40
    assert offramp.simulate({"tasks": {"files": [named]}}, "greedy")["inputs"]["graphs"][0]["sizes"] == "as-written"


def test_metarls_size_is_bytes(tmp_path):
    path = saved(
        tmp_path, 'digraph { 1 [size="100", expect_size="5"]; 2 [size="300", expect_size="5"]; 1 -> 2 [size=5] }'
    )
    cycles, inputs = sizes(path, sizes="as-written", cycles_per_byte=7)
    assert list(inputs[0]) == [100, 300]
    assert list(cycles[0]) == [700, 2100]


@pytest.mark.parametrize(
    ("keys", "outputs"),
    [
        ({"sizes": "as-written"}, [0, 7]),
        ({"sizes": "as-written", "bytes_per_unit": 2}, [0, 14]),
        ({"sizes": "as-written", "output_bytes": 3}, [3, 3]),
        ({"sizes": "as-written", "output_bytes": 0}, [0, 0]),
        ({}, [0, 0]),
    ],
)
def test_metarls_exit_sends_back_its_expect_size(tmp_path, keys, outputs):
    path = saved(tmp_path, "digraph { 1 [size=100, expect_size=5]; 2 [size=300, expect_size=7]; 1 -> 2 [size=5] }")
    scenario = load_scenario({"slots": 1, "request_vehicles": {"count": 1}, "tasks": {"files": [path], **keys}})
    assert list(World(scenario, 0).draw([0]).subtasks[0]["output_bytes"]) == outputs


def test_each_task_is_one_of_the_files_and_a_resolved_scenario_plays_the_same(tmp_path):
    (folder := tmp_path / "study [1]/graphs").mkdir(parents=True)
    saved(folder, FILES["daggen"], "a.dot")
    saved(folder, "digraph { x -> y }", "b.dot")
    scenario = saved(folder.parent, "tasks: {files: [graphs/*.dot]}", "s.yaml")
    result = offramp.simulate(scenario, "coop", tasks=True, out=tmp_path / "run")
    kinds = [" ".join(sorted(task["subtasks"])) for task in result["tasks"].values()]
    assert set(kinds) == {"a b c d", "x y"}
    assert 70 < kinds.count("x y") < 130
    again = offramp.simulate(tmp_path / "run/scenario.yaml", "coop", tasks=True)
    for graph in (*result["inputs"]["graphs"], *again["inputs"]["graphs"]):
        del graph["file"]  # The run folder has its own copies.
    assert again == result


@settings(max_examples=25)
@given(st.integers(1, 12), st.floats(0, 1), st.integers(0, 99), st.sampled_from(["serial", "parallel"]))
def test_any_graph_runs_in_order_and_the_same_in_the_services(tmp_path_factory, nodes, density, seed, execution):
    order = np.random.default_rng(seed).permutation(nodes).tolist()
    graph = nx.DiGraph()
    graph.add_nodes_from((node, {"weight": node % 3}) for node in range(nodes))
    graph.add_edges_from((order[a], order[b]) for a, b in nx.gnp_random_graph(nodes, density, seed).edges)
    path = saved(tmp_path_factory.getbasetemp(), json.dumps(nx.node_link_data(graph, edges="edges")))
    scenario = {"slots": 1, "execution": execution, "tasks": {"files": [path]}, "service_vehicles": {"count": 0}}
    result = offramp.simulate(scenario | {"request_vehicles": {"count": 3}}, "greedy", tasks=True)
    for parts in (task["subtasks"] for task in result["tasks"].values()):
        assert all(parts[str(a)]["finish_s"] <= parts[str(b)]["decided_s"] for a, b in graph.edges)
    live = VirtualTestbed(scenario | {"request_vehicles": {"count": 3}}, "greedy").play().result()
    assert live["mean_cost"] == pytest.approx(result["mean_cost"], abs=1e-9)


def test_a_graph_of_a_thousand_subtasks_runs(tmp_path):
    edges = "\n".join(f"{node // 3} -> {node}; {node - 1} -> {node}" for node in range(2, 1000))
    scenario = {
        "slots": 1,
        "request_vehicles": {"count": 2},
        "tasks": {"files": [saved(tmp_path, f"digraph {{{edges}}}")]},
    }
    for result in (offramp.simulate(scenario, name) for name in ("dcom", "coop")):
        assert result["decisions"] - result["lost_results"] == 2000


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("digraph { a -> b -> c -> a }", "cycle: .*a.*"),
        ("digraph { a [cycles=-1] }", "node `a` has a negative size"),
        ('digraph { a -> b [size="nan"] }', "edge `a` -> `b` has the size nan"),
        ("digraph { a -> }", "not DOT"),
        ("graph { a -- b }", "must be a `digraph`"),
        ("digraph { a } digraph { b }", "more than one graph"),
        ("digraph { {%s} -> {%s} }" % ((" ".join(map(str, range(600))),) * 2), "over the limit"),
        ("digraph {}", "no nodes"),
        ("digraph { edge [" + " ".join(f"a{at}=1" for at in range(101)) + "] }", "100 attributes"),
        ("digraph" + "{" * 50 + "}" * 50, "levels of braces"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": "z", "target": "a"}]}', "names `z`, which is no node"),
        ('{"nodes": [{"id": "a"}, {"id": "a"}], "links": []}', "two nodes have the id `a`"),
        ('{"nodes": [{"id": "a"}], "links": [{"to": "a"}]}', "lacks 'source'"),
        ('{"nodes": 3, "links": []}', "not laid out"),
        (json.dumps({"nodes": [{"id": at} for at in range(2001)], "links": []}), "limit of 2,000 subtasks"),
        ("[" * 100_000, "levels of nesting"),
        (FILES["graphml"].replace('target="c"', 'target="z"'), "names `z`, which is no node"),
        ('<!DOCTYPE adag [<!ENTITY e "boom">]><adag>&e;</adag>', "entities are not allowed"),
        ("<adag>" + "<a>" * 100, "levels of nesting"),
        ("time,id,x,y", "no task graph"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_wrong_graph_names_the_cause(tmp_path, content, cause):
    with pytest.raises(offramp.InputError, match=rf"graph: .*{cause}"):
        load_scenario({"tasks": {"files": [saved(tmp_path, content)]}})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"files": "none/*.dot"}, "no file matches"),
        ({"sizes": "as-written"}, "no effect without"),
        ({"files": ROOT / "examples/perception.dot", "subtasks": 3}, "no effect with "),
        ({"files": ROOT / "examples/perception.dot", "cycles_per_unit": 3}, "as-written"),
    ],
)
def test_keys_that_would_be_ignored_are_refused(keys, cause):
    with pytest.raises(offramp.InputError, match=cause):
        load_scenario({"tasks": keys})


def test_a_layout_weight_and_a_negative_size_are_no_sizes(tmp_path):
    assert read_graph(saved(tmp_path, "digraph { a -> b [weight=0] }")).bytes_in() == {"a": None, "b": None}
    path = saved(tmp_path, 'digraph { a [size=-1]; b [size=2]; a -> b [size="-1"] }')
    (workload,) = load_scenario({"tasks": {"files": path}}).workloads
    assert workload.cycles["a"] is None
    assert workload.input_bytes == {"a": None, "b": None}
    assert "Negative sizes count as unknown: 2" in workload.assumed[0]


def test_the_perception_example_runs_live_in_the_city(tmp_path):
    live = run_json("up", ROOT / "examples/perception.yaml", "--set=slots=1", "--policy=coop", "--out", tmp_path)
    assert live["decisions"] == 9 * live["released"] + live["lost_results"]
    assert live["inputs"]["trace"]["format"] == "fcd"
    assert live["inputs"]["graphs"][0]["sizes"] == "as-written"
    assert run_json("inspect", tmp_path)["summary"] == live


def test_inspect_says_what_a_file_holds_and_draws_it(tmp_path):
    trace = run_json("inspect", ROOT / "examples/grid-city.fcd.xml.gz", "--vehicle=11", "--plot", tmp_path / "city.svg")
    assert [trace[key] for key in ("vehicles", "samples", "start_s", "end_s", "duration_s")] == [62, 4983, 120, 180, 60]
    assert trace["track"][0] == [120, 391.8, 198.4]
    assert "rsu-2" in (tmp_path / "city.svg").read_text()
    graph = run("inspect", ROOT / "examples/perception.dot", "--plot", tmp_path / "graph.svg")
    assert "Subtasks: 9" in graph.stdout
    assert "find_lanes" in (tmp_path / "graph.svg").read_text()
    assert run_json("inspect", ROOT / "core/offramp/policies/coop.onnx")["layout"] == "action"
    assert run("inspect", tmp_path / "missing.csv").returncode == 2


def test_a_blank_line_before_an_xml_declaration_is_passed_over(tmp_path):
    path = tmp_path / "flow.dax"
    path.write_text('\n<?xml version="1.0"?>\n<adag><job id="a" runtime="1.5"/></adag>')
    assert read_graph(path).work == {"a": 1.5}
