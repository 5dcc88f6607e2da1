"""ns-2 movement files.

To ns-2, ns-3 and BonnMotion, `setdest x y v` means *start moving* towards x y at v. SUMO's traceExporter writes the
same line to say where the node *is* at that time.
"""

import math
import re
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offramp.errors import InputError
from offramp.inputs.opening import check_limit, lines_of
from offramp.inputs.traces.source import MAX_SAMPLES, Reading, TraceSource, Vehicles

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?"
_ORDER = re.compile(
    rf"""(?:\$ns_?\s+at\s+(?P<time>{_NUMBER})\s+["{{]\s*)?
    \\?\$node_\((?P<node>\w+)\)\s+
    (?:set\s+(?P<axis>[XYZ])_\s+(?P<value>{_NUMBER})
      |setdest\s+(?P<x>{_NUMBER})\s+(?P<y>{_NUMBER})\s+(?P<speed>{_NUMBER}))
    \s*["}}]?[\s;]*(?:\#.*)?""",
    re.VERBOSE,
)
# The route oracle of CMU's setdest, and traceExporter's activity lines.
_NO_MOVEMENT = re.compile(r"""(?:\$ns_?\s+at\s+\S+\s+["{]\s*)?(?:\$god_|set\s+god_|\$g\()""")
_SAME_M = 0.01
_SPEED_TOLERANCE = 0.25
_JUMP_S = 0.001

Track = list[tuple[float, complex]]


class _Order(NamedTuple):
    """A timed line: a `setdest`, or a jump along one `axis` to the real part of `target`. A point is x + yj."""

    time_s: float
    axis: str
    target: complex
    speed_mps: float


@dataclass
class _Node:
    """Where a node starts, by axis, and its orders."""

    start: dict[str, float] = field(default_factory=dict)
    orders: list[_Order] = field(default_factory=list)

    @property
    def origin(self) -> complex | None:
        return complex(self.start["X"], self.start["Y"]) if {"X", "Y"} <= self.start.keys() else None

    @property
    def moves(self) -> list[_Order]:
        """Its `setdest` lines."""
        return [order for order in self.orders if not order.axis]


def read_ns2(source: TraceSource) -> Reading:
    nodes, passed_over = _parse(source)
    moves = [move for node in nodes.values() for move in node.moves]
    if not moves:
        raise InputError("it has no `setdest` line, so nothing says how long it lasts")
    first_s = min(move.time_s for move in moves)
    last_s = max(move.time_s for move in moves)
    meaning = source.setdest or ("position" if _gives_positions(list(nodes.values())) else "destination")
    if meaning == "position":
        tracks = {name: [(move.time_s, move.target) for move in node.moves] for name, node in nodes.items()}
        how = "where a node is at that time, as SUMO's traceExporter writes it"
    else:
        tracks = {name: _follow(name, node) for name, node in nodes.items()}
        first_s = min(track[0][0] for track in tracks.values())
        end_s = max(last_s, *(track[-1][0] for track in tracks.values()))
        for track in tracks.values():
            arrival_s, destination = track[-1]
            if arrival_s < end_s:
                track.append((end_s, destination))
        how = f"where a node starts moving to, as in ns-2. All nodes stay until the last one arrives, at {end_s:.15g} s"
    ids = Vehicles()
    rows = [(ids[name], time_s, at.real, at.imag) for name, track in tracks.items() for time_s, at in track]
    facts = {"samples": len(moves), "start_s": first_s, "end_s": last_s, "setdest": meaning}
    reading = Reading("ns2", list(ids), np.array(rows), "m", max(move.speed_mps for move in moves), facts=facts)
    reading.has_waypoints = meaning == "destination"
    reading.assumed.append(f"`setdest` says {how}. `mobility.setdest` overrides that.")
    if passed_over > 0:
        reading.assumed.append(f"{passed_over:,} lines of routing or activity move no node.")
    if idle := len(nodes) - len(ids):
        reading.assumed.append(f"{idle:,} nodes have no `setdest`, and so no time on the road.")
    return reading


def _parse(source: TraceSource) -> tuple[dict[str, _Node], int]:
    """Return the nodes by name, and the number of lines that move none."""
    nodes = defaultdict[str, _Node](_Node)
    passed_over = 0
    for number, line in enumerate(map(str.strip, lines_of(source.trace)), 1):
        check_limit(number, MAX_SAMPLES, "positions")
        match = _ORDER.fullmatch(line)
        if not match or not _is_sound(match):
            if not line or line.startswith("#"):
                continue
            if not _NO_MOVEMENT.match(line):
                raise InputError(
                    f'line {number}: expected `$node_(N) set X_ V` or `$ns_ at T "$node_(N) setdest X Y SPEED"`, '
                    f"with decimal points; got {line[:80]!r}"
                )
            passed_over += 1
            continue
        time, name, axis, value, x, y, speed = match.groups()
        if not axis:
            nodes[name].orders.append(_Order(float(time), "", complex(float(x), float(y)), float(speed)))
        elif not time:
            nodes[name].start[axis] = float(value)
        elif axis != "Z":
            nodes[name].orders.append(_Order(float(time), axis, complex(float(value)), 0.0))
    for node in nodes.values():
        node.orders.sort(key=lambda order: order.time_s)
    return nodes, passed_over


def _is_sound(order: re.Match[str]) -> bool:
    """Return False for a `setdest` that has no time, or a negative speed."""
    speed = order["speed"]
    return speed is None or (order["time"] is not None and float(speed) >= 0)


def _gives_positions(nodes: list[_Node]) -> bool:
    """Return whether `setdest` gives positions.

    If so, each node's first line repeats where it starts, and a line's speed is that of the step *before* it.
    """
    if any(not node.orders or any(order.axis for order in node.orders) for node in nodes):
        return False
    if any(node.origin is not None and abs(node.orders[0].target - node.origin) > _SAME_M for node in nodes):
        return False
    errors = [
        abs(abs(later.target - earlier.target) / (later.time_s - earlier.time_s) / later.speed_mps - 1)
        for node in nodes
        for earlier, later in pairwise(node.orders)
        if later.speed_mps > 0 and later.time_s > earlier.time_s
    ]
    return not errors or statistics.median(errors) < _SPEED_TOLERANCE


def _follow(name: str, node: _Node) -> Track:
    """Return a node's waypoints. It stops on arrival, and a new order takes over from wherever it has got to."""
    times_s = [order.time_s for order in node.orders[:1]]
    # A `set` with no time places a node from time 0.
    first_s = min([*times_s, 0.0] if node.origin is not None else times_s, default=0.0)
    placed = {axis: to.real for time_s, axis, to, _ in node.orders if axis and time_s <= first_s}
    origin = _Node(node.start | placed).origin
    if origin is None:
        raise InputError(f"node {name} lacks `set X_` or `set Y_`; set `mobility.setdest` if it gives positions")
    track: Track = [(first_s, origin)]
    for (time_s, axis, to, speed_mps), (next_s, *_) in pairwise([*node.orders, (math.inf, "", 0j, 0.0)]):
        last_s, here = track[-1]
        if time_s > last_s:
            track.append((time_s, here))
        if axis:
            there = complex(to.real, here.imag) if axis == "X" else complex(here.real, to.real)
            if there != here:
                track.append((max(time_s, last_s) + _JUMP_S, there))
        elif speed_mps > 0 and to != here:
            from_s = track[-1][0]
            arrival_s = from_s + abs(to - here) / speed_mps
            until_s = min(arrival_s, next_s)
            if until_s > from_s:
                track.append((until_s, here + (to - here) * (until_s - from_s) / (arrival_s - from_s)))
    return track
