"""Graphviz DOT, as daggen, the metarl-offloading data set and people write it. Graphviz's own parser reads it."""

import itertools
import re
from typing import Any

from pygraphviz import AGraph, DotError

from offramp.errors import InputError
from offramp.inputs.graphs.graph import MAX_EDGES, MAX_SUBTASKS, TaskGraph

MAX_DOT_DEPTH = 32

_NOT_CODE = r'"(?:[^"\\]|\\.)*"|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*'
_BARE_EXPONENT = re.compile(rf"{_NOT_CODE}|(?<==)\s*([\d.]+[eE][-+]?\d+)", re.DOTALL)
_GROUP_AT_ARROW = re.compile(r"->\s*(?:subgraph\s*\w*\s*)?\{([^{}]*)\}|\{([^{}]*)\}(?=\s*->)")


def read_dot(text: str) -> TaskGraph:
    text = "\n".join(text.splitlines())
    _refuse_what_graphviz_would_not(
        re.sub(_NOT_CODE, lambda found: "id" * found[0].startswith('"'), text, flags=re.DOTALL)
    )
    try:
        # DOT has no exponents, and everyone writes `cycles=30e6`.
        dot = AGraph(string=_BARE_EXPONENT.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text))
    except DotError:
        raise InputError("not DOT; Graphviz names the line above") from None
    if not dot.is_directed():
        raise InputError("it must be a `digraph`, whose arrows say what comes first")
    if len(dot) > MAX_SUBTASKS:
        raise InputError(f"over the limit of {MAX_SUBTASKS:,} subtasks")
    graph, nodes = TaskGraph("dot"), [(str(node), _attributes(node)) for node in dot.nodes()]
    graph.add_all(
        nodes, [(edge[0], edge[1], _attributes(edge)) for edge in itertools.islice(dot.edges_iter(), MAX_EDGES + 1)]
    )
    if any("expect_size" in attributes for _, attributes in nodes):
        graph.format, graph.work_unit = "dot (metarl-offloading)", "bytes"
        graph.input_bytes = {name: work for name, work in graph.work.items() if work is not None}
    elif graph.work_unit == "`size`":
        graph.format, graph.work_unit = "dot (daggen)", "flop"
    return graph


def _refuse_what_graphviz_would_not(code: str) -> None:
    """It gives up on deep nesting and on a second graph without an error, and expands `{…} -> {…}` to any size."""
    depths = list(itertools.accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", code)))
    if max(depths, default=0) > MAX_DOT_DEPTH:
        raise InputError(f"over the limit of {MAX_DOT_DEPTH} levels of braces")
    if depths.count(0) > 1:
        raise InputError("it holds more than one graph; give each its own file")
    if (
        sum(len(re.findall(r"\w+", "".join(group))) ** 2 for group in _GROUP_AT_ARROW.findall(code))
        > 2 * MAX_SUBTASKS**2
    ):
        raise InputError(f"over the limit of {MAX_SUBTASKS:,} subtasks or {MAX_EDGES:,} edges")


def _attributes(item: Any) -> dict[str, str]:
    """With the defaults that applied to it."""
    return {key.lower(): value for key, value in item.attr.to_dict().items() if value}
