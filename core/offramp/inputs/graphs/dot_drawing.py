"""The graph that a DOT file draws. Graphviz's users also write nodes and edges that only arrange the picture."""

import itertools
import re
from collections import Counter, defaultdict
from typing import NamedTuple

from offramp.errors import InputError
from offramp.inputs.graphs.dot_syntax import Attributes, DotGraph
from offramp.inputs.graphs.graph import MAX_EDGES, names_a_size
from offramp.inputs.opening import check_limit

_INVISIBLE = re.compile(r"\binvis(ible)?\b", re.IGNORECASE)
_NO_COLOUR = re.compile(r"transparent|invis|none|#[\da-f]{6}00", re.IGNORECASE)
# The other shapes at an edge's end, such as `dot`, `diamond` and `tee`, are ornaments.
_POINTED = re.compile(r"normal|vee|open|empty|^$", re.IGNORECASE)


class Edge(NamedTuple):
    source: str
    target: str
    attributes: Attributes


class Drawing(NamedTuple):
    nodes: dict[str, Attributes]
    edges: list[Edge]
    assumed: list[str]


def as_drawn(dot: DotGraph) -> Drawing:
    """Return the visible nodes, and an edge for each arrow, from its tail to the end that it points at."""
    changes = Counter[str]()
    written = [Edge(tail, head, attributes) for (tail, head, _), attributes in dot.edges.items()]
    visible = [edge for edge in written if _is_visible(edge.attributes)]
    changes["Invisible edges are left out"] = len(written) - len(visible)
    arrows = [_arrow(edge.attributes, dot.is_directed) for edge in visible]
    if not dot.is_directed and (not arrows or "none" in arrows):
        raise InputError("it must be a `digraph`, whose arrows say what comes first")

    junctions = _junctions(dot.nodes, visible, arrows)
    changes["Invisible nodes and junctions are left out, and the edges through them joined"] = len(junctions)
    has_arrows = any(arrow != "none" for arrow in arrows)
    edges: list[Edge] = []
    for edge, arrow in zip(visible, arrows, strict=True):
        if arrow == "both":
            raise InputError(f"{_named(edge)} points both ways (`dir=both`), so it does not say what comes first")
        if arrow == "none" and not junctions.intersection(edge[:2]):
            if has_arrows and not names_a_size(edge.attributes):
                remedy = "remove `dir=none` if it is a dependency, or else add `style=invis`"
                raise InputError(f"{_named(edge)} has no arrow, so it does not say what comes first; {remedy}")
            changes["Edges with no arrow (`dir=none`) run as they are written"] += 1
        tails = _cluster_or_node(dot, edge.attributes.get("ltail"), edge.source, edge.target)
        heads = _cluster_or_node(dot, edge.attributes.get("lhead"), edge.target, edge.source)
        changes["Edges that end at a cluster lead to or from all its nodes"] += len(tails) * len(heads) > 1
        if arrow == "back":
            changes["Edges that are drawn backwards (`dir=back`) run as their arrows point"] += 1
            tails, heads = heads, tails
        check_limit(len(edges) + len(tails) * len(heads), MAX_EDGES, "edges")
        edges += [Edge(source, target, edge.attributes) for source, target in itertools.product(tails, heads)]

    nodes = {name: attributes for name, attributes in dot.nodes.items() if name not in junctions}
    assumed = [f"{change}: {count:,}." for change, count in changes.items() if count]
    return Drawing(nodes, _joined(edges, junctions), assumed)


def _named(edge: Edge) -> str:
    return f"edge `{edge.source}` -> `{edge.target}`"


def _is_visible(edge: Attributes) -> bool:
    return not _INVISIBLE.search(edge.get("style", "")) and not _NO_COLOUR.fullmatch(edge.get("color", ""))


def _arrow(edge: Attributes, is_directed: bool) -> str:
    """Return where an edge points: `forward`, `back`, `both` or `none`."""
    direction = edge.get("dir", "").strip().lower()
    if direction not in ("forward", "back", "both", "none"):
        return "forward" if is_directed else "none"
    if direction != "both":
        return direction
    points_forward = bool(_POINTED.search(edge.get("arrowhead", "")))
    points_back = bool(_POINTED.search(edge.get("arrowtail", "")))
    if points_forward == points_back:
        return "both" if points_forward else "none"
    return "forward" if points_forward else "back"


def _junctions(nodes: dict[str, Attributes], edges: list[Edge], arrows: list[str]) -> set[str]:
    """Return the invisible nodes, and the dots at which a line with no arrow forks."""
    on_lines = {name for edge, arrow in zip(edges, arrows, strict=True) if arrow == "none" for name in edge[:2]}
    invisible = {name for name, node in nodes.items() if _INVISIBLE.search(node.get("style", ""))}
    dots = {name for name, node in nodes.items() if node.get("shape", "").lower() == "point"}
    return invisible | (dots & on_lines if len(dots) < len(nodes) else set())


def _cluster_or_node(dot: DotGraph, cluster: str | None, node: str, other_end: str) -> list[str]:
    """Return the nodes at one end of an edge, which Graphviz cuts off at a cluster that holds only that end."""
    members = dot.subgraphs.get(cluster or "", {})
    is_compound = dot.settings.get("compound", "").lower() in ("true", "yes", "1")
    return list(members) if is_compound and node in members and other_end not in members else [node]


def _joined(edges: list[Edge], junctions: set[str]) -> list[Edge]:
    """Return the edges between the other nodes, with one for each way that leads through junctions."""
    onward = defaultdict[str, list[Edge]](list)
    for edge in edges:
        if edge.source in junctions:
            onward[edge.source].append(edge)
    joined = []
    followed = 0
    for edge in (edge for edge in edges if edge.source not in junctions):
        waiting = [edge]
        seen = set()
        while waiting:
            way = waiting.pop()
            if way.target not in junctions:
                joined.append(way)
            elif way.target not in seen:
                seen.add(way.target)
                further = onward[way.target]
                followed += len(further)
                check_limit(followed, MAX_EDGES, "edges")
                waiting += [Edge(way.source, one.target, way.attributes | one.attributes) for one in further]
    return joined
