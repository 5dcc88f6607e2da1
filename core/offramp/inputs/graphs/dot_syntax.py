"""The nodes and edges that a text in Graphviz's DOT language names, with their attributes.

No library fits: for 20,000 edges Lark takes seconds and pydot minutes, and pygraphviz needs GLib and X11, which servers
lack. Each method reads one rule of the grammar. Beyond it, a number may have an exponent, as in `cycles=30e6`.
"""

import itertools
import re
from collections import defaultdict
from typing import NamedTuple, NoReturn

from offramp.errors import InputError
from offramp.inputs.graphs.graph import MAX_EDGES, MAX_SUBTASKS
from offramp.inputs.opening import check_limit

MAX_DOT_DEPTH = 32
MAX_DOT_ATTRIBUTES = 100

_BLANK = r"(?:\s+|(?://|#)[^\n]*|/\*.*?\*/)*+"
_NAME = r"-?(?:\d++(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?(?![\w.])|(?:\w|[^\x00-\x7f\s])++"
_QUOTED = r'"(?:[^"\\]|\\.)*+"|<(?:[^<>]|<[^<>]*>)*+>'
# What is no token takes the rest of the text with it, and comes out empty.
_TOKEN = re.compile(rf"(?:([][{{}};,=:+]|-[->]|{_NAME}|{_QUOTED})|.+){_BLANK}", re.DOTALL)
_END = ""
_ARROWS = ("->", "--")
_NO_IDS = frozenset((*"[]{};,=:+", *_ARROWS, _END))

Attributes = dict[str, str]
_Defaults = dict[str, Attributes]


class DotGraph(NamedTuple):
    """A parsed text.

    An edge's key ends in a number that tells it from its repeats. `settings` are the whole graph's.
    """

    is_directed: bool
    nodes: dict[str, Attributes]
    edges: dict[tuple[str, str, int], Attributes]
    subgraphs: dict[str, dict[str, None]]
    settings: Attributes


def parse_dot(text: str) -> DotGraph:
    return _Parser("\n".join(text.splitlines())).graph()


class _Parser:
    """Reads by recursive descent. A node or edge takes the defaults that hold where it is first named.

    A subgraph's defaults end with it.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._start = len(re.findall(rf"\A{_BLANK}", text, re.DOTALL)[0])
        self._tokens = [*_TOKEN.findall(text, self._start), _END]
        self._at = 0
        self._nodes: dict[str, Attributes] = {}
        self._edges: dict[tuple[str, str, int], Attributes] = {}
        self._is_strict = False
        self._arrows = 0
        self._subgraphs = defaultdict[str, dict[str, None]](dict)
        self._settings: Attributes = {}

    def graph(self) -> DotGraph:
        self._is_strict = self._takes("strict")
        is_directed = self._takes("digraph")
        if not (is_directed or self._takes("graph")):
            self._refuse()
        if self._tokens[self._at] != "{":
            self._id()
        self._block({"graph": {}, "node": {}, "edge": {}}, 1)
        if self._tokens[self._at].lower() in ("strict", "digraph", "graph"):
            raise InputError("it holds more than one graph; give each its own file")
        if self._at < len(self._tokens) - 1:
            self._refuse()
        return DotGraph(is_directed, self._nodes, self._edges, self._subgraphs, self._settings)

    def _refuse(self) -> NoReturn:
        at = min(self._at, len(self._tokens) - 2)  # A text that is cut short is wrong at its last token.
        tokens = itertools.islice(_TOKEN.finditer(self._text, self._start), max(at, 0), None)
        lines = self._text[: next((token.start() for token in tokens), 0)].split("\n")
        raise InputError(f"not DOT, at line {len(lines)}, column {len(lines[-1]) + 1}")

    def _takes(self, token: str) -> bool:
        """Step over the token if it comes next, and return whether it did."""
        is_next = self._tokens[self._at].lower() == token
        self._at += is_next
        return is_next

    def _id(self) -> str:
        token = self._tokens[self._at]
        if token in _NO_IDS:
            self._refuse()
        self._at += 1
        if token[0] not in '"<':
            return token
        parts = [token[1:-1]]
        while token[0] == '"' and self._takes("+"):
            if not self._tokens[self._at].startswith('"'):
                self._refuse()
            parts.append(self._tokens[self._at][1:-1])
            self._at += 1
        return "".join(parts).replace("\\\n", "").replace('\\"', '"')

    def _block(self, defaults: _Defaults, depth: int) -> dict[str, None]:
        """Read the statements between two braces, and return the nodes that they name."""
        check_limit(depth, MAX_DOT_DEPTH, "levels of braces")
        if not self._takes("{"):
            self._refuse()
        defaults = dict(defaults)
        named: dict[str, None] = {}
        while not self._takes("}"):
            word = self._tokens[self._at].lower()
            if word in defaults:
                self._at += 1
                if self._tokens[self._at] != "[":
                    self._refuse()
                defaults[word] = self._attributes(dict(defaults[word]))
                if (word, depth) == ("graph", 1):
                    self._settings |= defaults[word]
            elif word in ("{", "subgraph") or not self._takes_setting(depth):
                self._chain(defaults, depth, named, of_nodes=word not in ("{", "subgraph"))
            self._takes(";")
        return named

    def _takes_setting(self, depth: int) -> bool:
        start = self._at
        key = self._id().lower()
        if self._takes("="):
            value = self._id()
            if depth == 1:
                self._settings[key] = value
            return True
        self._at = start
        return False

    def _attributes(self, attributes: Attributes) -> Attributes:
        while self._takes("["):
            while not self._takes("]"):
                key = self._id().lower()
                if not self._takes("="):
                    self._refuse()
                attributes[key] = self._id()
                self._at += self._tokens[self._at] in (";", ",")
        check_limit(len(attributes), MAX_DOT_ATTRIBUTES, "attributes at once")
        return attributes

    def _chain(self, defaults: _Defaults, depth: int, named: dict[str, None], *, of_nodes: bool) -> None:
        ends = [self._end(defaults, depth)]
        while self._tokens[self._at] in _ARROWS:
            self._at += 1
            ends.append(self._end(defaults, depth))
        attributes = self._attributes({})
        named |= dict.fromkeys(itertools.chain(*ends))
        if of_nodes and len(ends) == 1:
            for name in ends[0]:
                self._nodes[name] |= attributes
        for tails, heads in itertools.pairwise(ends):
            check_limit(self._arrows + len(tails) * len(heads), MAX_EDGES, "edges")
            for tail, head in itertools.product(tails, heads):
                self._arrows += 1
                edge = tail, head, 0 if self._is_strict else self._arrows
                self._edges[edge] = self._edges.get(edge, defaults["edge"]) | attributes

    def _end(self, defaults: _Defaults, depth: int) -> list[str]:
        """Read one end of an edge, which is a subgraph or nodes with their ports. Return its nodes."""
        if self._tokens[self._at] == "{" or self._takes("subgraph"):
            members = {} if self._tokens[self._at] == "{" else self._subgraphs[self._id()]
            members |= self._block(defaults, depth + 1)
            return list(members)
        names: list[str] = []
        while not names or self._takes(","):
            name = self._id()
            names.append(name)
            if name not in self._nodes:
                self._nodes[name] = dict(defaults["node"])
                check_limit(len(self._nodes), MAX_SUBTASKS, "subtasks")
            if self._takes(":"):
                self._id()
                if self._takes(":"):
                    self._id()
        return names
