"""A subtask's times, as a run records them, and the phases of its life that they give."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from offramp.model.kinds import KINDS, LOCAL, SV

REST_TIMES = ("rest_start_s", "rest_end_s")
"""When the RV computed the rest of a split."""

_SHORTEST_S = 1e-9


class Phase(NamedTuple):
    """`name` is link (a wait for one), upload, wire, queue, computing or download."""

    name: str
    from_s: float
    to_s: float


def with_all_times(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a subtask's times, with those that a vehicle may leave out. A handover then counts as computing."""
    if row.get("compute_end_s"):
        return dict(row)
    joined_s = row["decided_s"] + row["upload_s"]
    return {**row, "fetch_s": 0.0, "joined_s": joined_s, "compute_end_s": row["finish_s"], "download_s": 0.0}


def hop_phase(is_to_rv: bool, start_s: float, end_s: float) -> Phase:
    """Return the phase of a radio leg."""
    return Phase("download" if is_to_rv else "upload", start_s, end_s)


def phases(row: Mapping[str, Any]) -> list[Phase]:
    """Return a subtask's phases that take any time: its `hops`, its time at its computer, and `wire` in between.

    In a live run, a phase whose end is not known yet never ends, and is the last. If its task failed, they end there.
    Those of a split are the phases of the part that went away.
    """
    if row.get("state") == "skipped":
        return []
    if row.get("state") == "withdrawn":
        row = _cut_short(row)
    if row.get("fraction") and _waits_for_rest(row):
        row = {**row, "finish_s": _back_s(row)}
    queue = Phase("queue", row["joined_s"], row["compute_start_s"])
    computing = Phase("computing", row["compute_start_s"], row["compute_end_s"])
    timed = [*(row.get("hops") or _hops_from_durations(row)), queue, computing]
    ends_s = []
    for name, from_s, to_s in sorted(timed, key=lambda phase: phase.from_s):
        ends_s += [("wire", from_s), (name, to_s)]
    ends_s.append(("wire", row["finish_s"]))

    found = []
    from_s = row["decided_s"]
    for name, to_s in ends_s:
        if to_s > from_s + _SHORTEST_S:
            found.append(Phase(name, from_s, to_s))
            from_s = to_s
    return _with_link_waits(found, row["link_wait_s"]) if row.get("link_wait_s") else found


def rest_phases(row: Mapping[str, Any]) -> list[Phase]:
    """Return the phases of a split's rest on the RV. Any other subtask has none."""
    if not row.get("fraction"):
        return []
    start_s, end_s = (_rest_time_s(row, name) for name in REST_TIMES)
    both = Phase("queue", row["decided_s"], start_s), Phase("computing", start_s, end_s)
    return [phase for phase in both if phase.to_s > phase.from_s + _SHORTEST_S]


def _rest_time_s(row: Mapping[str, Any], name: str) -> float:
    """Return one of the REST_TIMES, or the subtask's end if it never came."""
    return float(row["finish_s"] if row[name] is None else min(row[name], row["finish_s"]))


def _waits_for_rest(row: Mapping[str, Any]) -> bool:
    """Return whether a split's rest ended last, or, in a live run, is all that is still under way."""
    is_back = math.isinf(row["finish_s"]) and row["download_s"] > 0
    return bool(is_back or _rest_time_s(row, "rest_end_s") >= row["finish_s"])


def _back_s(row: Mapping[str, Any]) -> float:
    """Return when the part that went away was back, as far as a row tells. Its `finish_s` is that of the rest."""
    hop_ends_s = (hop.to_s for hop in row.get("hops") or ())
    return float(min(max([row["compute_end_s"] + row["download_s"], *hop_ends_s]), row["finish_s"]))


def _cut_short(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a withdrawn subtask's times, with its task's failure for those that it never reached."""
    failed_s = row["finish_s"]
    names = ("joined_s", "compute_start_s", "compute_end_s")
    return {**row, **{name: failed_s if row[name] is None else min(row[name], failed_s) for name in names}}


def _with_link_waits(found: list[Phase], wait_s: float) -> list[Phase]:
    """Turn so many seconds of `wire` into `link`, where a radio leg or a failure comes next.

    No wire comes before an upload, so that wait is known. The rest belongs to the one leg that takes a downlink.
    """
    following = [phase.name for phase in found[1:]] + ["failure"]
    parts = [[phase] for phase in found]
    for awaited in ("upload", "download", "failure"):
        for at, (name, from_s, to_s) in enumerate(found):
            if name == "wire" and following[at] == awaited:
                began_s = max(to_s - wait_s, from_s)
                wait_s -= to_s - began_s
                parts[at] = [Phase("wire", from_s, began_s), Phase("link", began_s, to_s)]
    return [phase for some in parts for phase in some if phase.to_s > phase.from_s + _SHORTEST_S]


def _hops_from_durations(row: Mapping[str, Any]) -> list[Phase]:
    """Return the likely radio legs of a subtask that has none on record, such as one that is still under way."""
    decided_s = row["decided_s"]
    joined_s = row["joined_s"]
    finish_s = row["finish_s"]
    if row["kind"] not in (KINDS[LOCAL].name, KINDS[SV].name):
        hops = [Phase("upload", decided_s, decided_s + row["upload_s"])]
    elif math.isinf(joined_s):
        hops = [Phase("upload" if row["kind"] == KINDS[SV].name else "download", decided_s, joined_s)]
    else:
        fetched_s = joined_s - row["upload_s"]
        hops = [Phase("download", fetched_s - row["fetch_s"], fetched_s), Phase("upload", fetched_s, joined_s)]
    return [*hops, Phase("download", finish_s - row["download_s"], finish_s)]
