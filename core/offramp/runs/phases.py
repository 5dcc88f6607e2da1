"""A subtask's times, as a run records them, and the phases of its life that they give."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from offramp.model.kinds import KINDS, LOCAL, SV

_SHORTEST_S = 1e-9


class Phase(NamedTuple):
    """`name` is upload, wire, queue, computing or download."""

    name: str
    from_s: float
    to_s: float


def with_all_times(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return a subtask's times, with those that a vehicle may leave out of its record. A handover then counts as
    computing.
    """
    if row.get("compute_end_s"):
        return dict(row)
    joined_s = row["decided_s"] + row["upload_s"]
    return {**row, "fetch_s": 0.0, "joined_s": joined_s, "compute_end_s": row["finish_s"], "download_s": 0.0}


def phases(row: Mapping[str, Any]) -> list[Phase]:
    """Those that take any time. In a live run, one whose end is not known yet never ends, and is the last."""
    decided_s = row["decided_s"]
    joined_s = row["joined_s"]
    finish_s = row["finish_s"]
    if row["kind"] not in (KINDS[LOCAL].name, KINDS[SV].name):
        ends_s = [("upload", decided_s + row["upload_s"]), ("wire", joined_s)]
    elif math.isinf(joined_s):
        ends_s = [("upload" if row["kind"] == KINDS[SV].name else "download", joined_s)]
    else:
        fetched_s = joined_s - row["upload_s"]
        ends_s = [("wire", fetched_s - row["fetch_s"]), ("download", fetched_s), ("upload", joined_s)]
    ends_s += [("queue", row["compute_start_s"]), ("computing", row["compute_end_s"])]
    ends_s += [("wire", finish_s if math.isinf(finish_s) else finish_s - row["download_s"]), ("download", finish_s)]
    found = []
    from_s = decided_s
    for name, to_s in ends_s:
        if to_s > from_s + _SHORTEST_S:
            found.append(Phase(name, from_s, to_s))
            from_s = to_s
    return found
