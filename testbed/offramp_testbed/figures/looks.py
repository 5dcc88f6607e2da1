"""Each policy's colour, marker and dashes, which follow from its name."""

import colorsys
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from matplotlib.colors import to_hex

_GOLDEN = 0.618034  # Of a turn. Steps of this size never come back to a hue or an angle.
_DASHES = ("-", "--", "-.", ":")
_RUNS = (", live", ", simulated", ", ideal")
_BESIDE_LIVE: dict[str, dict[str, Any]] = {
    ", simulated": {"fillstyle": "none", "linestyle": (0, (1, 1))},
    ", ideal": {"fillstyle": "left", "linestyle": (0, (5, 3))},
}


class _Look(NamedTuple):
    color: str
    marker: str | tuple[int, int, float]  # A tuple is a star: its points, a 1, and its angle.
    linestyle: str


_BUILT_IN = {
    "greedy": _Look("#000000", "X", "-"),
    "tuned": _Look("#4d4d4d", "P", "--"),
    "coop": _Look("#0072b2", "o", "-"),
    "dcom": _Look("#d55e00", "s", "--"),
    "priced": _Look("#009e73", "D", "-."),
    "heft": _Look("#cc79a7", "^", ":"),
    "mec": _Look("#d4aa00", "v", "-."),
    "local": _Look("#8c8c8c", "<", ":"),
    "nearest": _Look("#56b4e9", ">", "--"),
    "random": _Look("#8c510a", (6, 1, 0), ":"),
    "hindsight": _Look("#1b2a6b", "*", ":"),
    "best-response": _Look("#7fbf7b", (8, 1, 0), "--"),
}
_OTHERS = (
    _Look("#b2003c", "d", "-"),
    _Look("#7b3294", "p", "--"),
    _Look("#5f7f00", "h", "-."),
    _Look("#00b3b3", (4, 1, 0), "-"),
    _Look("#f020c0", (3, 1, 0), "--"),
    _Look("#6f6fff", (4, 1, 45), "-."),
    _Look("#005a45", (3, 1, 60), ":"),
)


def line_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return each policy's style, as Matplotlib's `plot` takes it. No two policies share a colour or a marker.

    A built-in policy always has its own. Any other has the one that its name picks, or the next if that is taken.
    Beside a live run, the same policy's simulations have other dashes, and markers that are not filled.
    """
    policies = {name: _policy_of(name) for name in names}
    looks = dict(_BUILT_IN)
    for policy in sorted(set(policies.values()) - set(looks)):
        looks[policy] = next(look for look in _candidates(policy) if look not in looks.values())
    styles = {}
    for name, policy in policies.items():
        styles[name] = looks[policy]._asdict()
        if f"{policy}, live" in policies:
            styles[name] |= _BESIDE_LIVE.get(name.removeprefix(policy), {})
    return styles


def _policy_of(name: str) -> str:
    for run in _RUNS:
        name = name.removesuffix(run)
    return name


def _candidates(name: str) -> Iterator[_Look]:
    first = zlib.crc32(ascii(name).encode()) % len(_OTHERS)
    yield from _OTHERS[first:] + _OTHERS[:first]
    for at in itertools.count(1):
        turn = at * _GOLDEN % 1
        colour = to_hex(colorsys.hsv_to_rgb(turn, 0.7, 0.75))
        yield _Look(colour, (3 + at % 5, 1, 360 * turn), _DASHES[at % len(_DASHES)])
