"""What makes large inputs quick gives what the plain way does."""

import gc
import graphlib
import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import offramp
from offramp.episodes import World
from offramp.inputs.graphs.dot_syntax import parse_dot
from offramp.inputs.graphs.graph import predecessors_first
from offramp.model.ordering import Entry, sort_entries
from offramp.policies import load_policy
from offramp.scenario import load_scenario
from offramp.settings import parse_yaml
from offramp.simulator import play
from support import listed, task

KEYS = st.sampled_from(["id", "ID", " id", "after", "After", "classes", "a", "A", "<<", ""])
DOCUMENTS = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.sampled_from(["", "null", "é", "😀", "\ud800", "a: b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


def parsed(text):
    try:
        return parse_yaml(text, "file")
    except offramp.InputError as error:
        return str(error).partition(", near")[0]


@given(st.dictionaries(KEYS, DOCUMENTS, max_size=3))
def test_json_means_what_it_does_as_yaml(document):
    assert parsed(json.dumps(document)) == parsed("--- " + json.dumps(document))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": [{"id": 1,\n"id": 2}]}', "line 2: `id` is given twice"),
        ('{"a": 1,\n\n"b": [1, 2}', "line 3"),
        ('{"a": ' + "[" * 16 + "]" * 16 + "}", "16 levels"),
        ('{"a": ' + "[" * 5000 + "]" * 5000 + "}", "nesting"),
    ],
    ids=range(4),
)
def test_a_fault_in_json_is_named_with_its_line(text, cause):
    assert cause in parsed(text)


def test_a_refused_scenario_leaves_the_garbage_collector_on():
    with pytest.raises(offramp.InputError):
        load_scenario({"slots": -1})
    assert gc.isenabled()


@given(st.permutations(range(8)), st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=20))
def test_subtasks_are_ordered_as_graphlib_orders_them(listed, pairs):
    before = {str(node): [str(one) for one, other in pairs if one < other == node] for node in listed}
    assert predecessors_first(before, "it") == list(graphlib.TopologicalSorter(before).static_order())


def test_dot_as_graphviz_reads_it():
    dot = parse_dot(
        '/* a */ DiGraph "g" {\n# b\n size="1,1"; node [w=1]; a:p:n, "b" + "c" -> subgraph s { NODE [w=2] d } // e\n'
        '-> -1.5 [x=graph; Y="q\\"r"][z=<<b>t</b>>] é; subgraph s {} -> é }'
    )
    assert dot.nodes == {name: {"w": "2" if name == "d" else "1"} for name in ("a", "bc", "d", "-1.5", "é")}
    own = {"x": "graph", "y": 'q"r', "z": "<b>t</b>"}
    assert dot.edges == {("a", "d", 1): own, ("bc", "d", 2): own, ("d", "-1.5", 3): own, ("d", "é", 4): {}}


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("digraph {\n a -> b [x]\n}", "line 2, column 11"),
        ('digraph {\n a [x="open]\n}', "line 2, column 7"),
        ("digraph {\n a -> b", "line 2, column 7"),
        ("digraph { a } $", "line 1, column 15"),
        ("digraph { a " + "/* " * 50_000, "line 1, column 13"),
        ("", "line 1, column 1"),
    ],
    ids=range(6),
)
def test_a_fault_in_dot_is_named_with_its_place(text, place):
    with pytest.raises(offramp.InputError, match=f"not DOT, at {place}$"):
        parse_dot(text)


@given(st.lists(st.sampled_from([-math.inf, math.inf]) | st.integers(0, 20), max_size=200))
def test_entries_are_sorted_by_value_and_then_by_index(values):
    entries = [Entry(value, at) for at, value in enumerate(reversed(values))]
    expected = sorted((one.value, one.index) for one in entries)
    sort_entries(entries)
    assert [(one.value, one.index) for one in entries] == expected


def test_of_many_svs_that_come_and_go_an_rv_sees_those_in_range_as_listed(tmp_path):
    chance = np.random.default_rng(0)
    svs = {
        f"s{at:03}": (chance.integers(0, 30), chance.integers(1, 12), chance.uniform(-400, 400)) for at in range(300)
    }
    rows = [f"{at},rv,0,0" for at in range(42)]
    rows += [f"{at},{name},{x},0" for name, (first, stay, x) in svs.items() for at in range(first, first + stay + 1)]
    (tmp_path / "trace.csv").write_text("\n".join(["time,id,x,y", *rows]))
    scenario = {
        "mobility": {"trace": tmp_path / "trace.csv", "service_ids": list(svs), "units": "m", "check_speeds": False},
        "tasks": {"subtasks": 2},
    }
    seen = []
    offramp.simulate(scenario, lambda decision: seen.append(decision) or "local")
    in_order = sorted(svs.items(), key=lambda item: item[1][0])
    for one in seen:
        near = [name for name, (first, stay, x) in in_order if first <= one.time_s <= first + stay and abs(x) <= 200]
        assert [place.name for place in one.places[2:]] == near
    assert len({place.name for one in seen for place in one.places}) > 100


def test_dcom_decides_the_same_in_a_large_batch():
    world = World(load_scenario({"slots": 3}), 0)
    policy = load_policy("dcom")
    together = [outcome.cost.tolist() for outcome in play(world, policy, range(40), batch_size=40)]
    in_halves = [outcome.cost.tolist() for outcome in play(world, policy, range(40), batch_size=20)]
    assert together == in_halves


def test_a_run_of_many_listed_tasks_runs_again_from_its_folder(tmp_path):
    scenario = listed(tasks=[task(f"t{at} é🚗", release_s=at * 1e-5) for at in range(600)])
    first = offramp.simulate(scenario, "local", out=tmp_path, tasks=True)
    assert len(json.loads((tmp_path / "scenario.yaml").read_text())["tasks"]) == 600
    assert offramp.simulate(tmp_path / "scenario.yaml", "local", tasks=True) == first
