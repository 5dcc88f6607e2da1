"""Graphviz DOT, as daggen, the metarl-offloading data set and people write it."""

from offramp.inputs.graphs.dot_drawing import as_drawn
from offramp.inputs.graphs.dot_syntax import Attributes, parse_dot
from offramp.inputs.graphs.graph import MAX_EDGES, TaskGraph
from offramp.inputs.opening import check_limit

MAX_DOT_CHARACTERS = 16_000_000


def _given(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if value}


def read_dot(text: str) -> TaskGraph:
    check_limit(len(text), MAX_DOT_CHARACTERS, "characters")
    check_limit(text.count("->"), MAX_EDGES, "edges")
    drawing = as_drawn(parse_dot(text))
    nodes = [(name, _given(attributes)) for name, attributes in drawing.nodes.items()]
    edges = [(source, target, _given(attributes)) for source, target, attributes in drawing.edges]
    graph = TaskGraph.from_attributes("dot", nodes, edges)
    graph.assumed += drawing.assumed
    if any("expect_size" in attributes for _, attributes in nodes):
        graph.format = "dot (metarl-offloading)"
        graph.work_unit = "bytes"
        graph.input_bytes = {name: work for name, work in graph.work.items() if work is not None}
        sources = {source for source, _ in graph.edges}
        for name, (_, attributes) in zip(graph.work, nodes, strict=True):
            if name not in sources:
                size = graph.size_of(attributes.get("expect_size"), f"the output of node `{name}`")
                graph.exit_output_bytes[name] = size
    elif graph.work_unit == "`size`":
        graph.format = "dot (daggen)"
        graph.work_unit = "flop"
    return graph
