"""A DOT file is the graph that it draws."""

import pytest

import offramp
from offramp.inputs.graphs import read_graph

FUSION = {("camera", "fuse"), ("lidar", "fuse")}
INTO_FUSE = "camera -> fuse; lidar -> fuse"


def read(folder, text):
    (folder / "graph.dot").write_text(text)
    return read_graph(folder / "graph.dot")


@pytest.mark.parametrize(
    "body",
    [
        "fuse -> camera [dir=back]; fuse -> lidar [dir=back]; { rank=same; camera -> lidar [style=invis] }",
        "edge [dir=back]; fuse -> camera; lidar -> fuse [dir=forward]",
        "{ edge [style=invis]; fuse -> camera -> lidar } " + INTO_FUSE,
        'edge [style=invis]; camera -> lidar; edge [style=""]; camera -> fuse; lidar -> fuse [style=bold]',
        INTO_FUSE + '; camera -> lidar [style="dashed, invis"]',
        INTO_FUSE + "; camera -> lidar [color=transparent]",
        INTO_FUSE + "; camera -> lidar [style=invis, dir=both]",
        "fuse -> camera [dir=both, arrowhead=none]; lidar -> fuse [dir=both, arrowtail=odot]",
        INTO_FUSE + "; spacer [style=invis]; spacer -> camera [style=invis]",
        "start [style=invis]; start -> camera; " + INTO_FUSE,
        "{ node [style=invis]; a; b } camera -> a -> b -> fuse; lidar -> b",
        "join [shape=point]; { camera lidar } -> join [dir=none]; join -> fuse",
        "edge [dir=none]; " + INTO_FUSE,
        "camera -> fuse; lidar -> fuse [dir=none, bytes=9]",
        "compound=true; subgraph cluster_in { camera; lidar } camera -> fuse [ltail=cluster_in]",
        "graph [compound=true]; subgraph cluster_in { camera; lidar } fuse -> lidar [lhead=cluster_in, dir=back]",
    ],
)
def test_the_graph_is_the_one_that_is_drawn(tmp_path, body):
    graph = read(tmp_path, f"digraph {{ {body} }}")
    assert set(graph.work) == {"camera", "lidar", "fuse"}
    assert set(graph.edges) == FUSION
    assert graph.assumed


@pytest.mark.parametrize(
    "text",
    [
        "digraph { subgraph cluster_in { style=invis; camera; lidar } " + INTO_FUSE + " }",
        "digraph { rankdir=BT; edge [arrowhead=none, constraint=false]; fuse [shape=point]; " + INTO_FUSE + " }",
        "digraph { subgraph cluster_in { camera; fuse } lidar -> fuse [lhead=cluster_in]; camera -> fuse }",
        "graph { edge [dir=forward]; camera -- fuse; lidar -- fuse }",
    ],
)
def test_other_styling_changes_nothing(tmp_path, text):
    graph = read(tmp_path, text)
    assert set(graph.edges) == FUSION
    assert not graph.assumed


def test_an_edge_keeps_its_size_backwards_and_through_a_junction(tmp_path):
    graph = read(tmp_path, "digraph { j [style=invis]; a -> j [bytes=5]; j -> b; c -> b [dir=back, bytes=7] }")
    assert graph.edges == {("a", "b"): 5, ("b", "c"): 7}


@pytest.mark.parametrize("direction", ["both", "none"])
def test_an_edge_that_does_not_say_what_comes_first_is_refused(tmp_path, direction):
    with pytest.raises(offramp.InputError, match=f"edge `camera` -> `lidar` .*`dir={direction}`"):
        read(tmp_path, f"digraph {{ {INTO_FUSE}; camera -> lidar [dir={direction}] }}")
