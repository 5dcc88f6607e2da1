"""The kinds of place, as rows of data, and the names of the places of each."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from offramp.model.episode import NOBODY
from offramp.model.jit import rule


class Kind(NamedTuple):
    """`choice_code` stands for it in eq. 29. A place `is_named` after its server, as is any RSU but the nearest."""

    name: str
    label: str
    in_words: str
    colour: str
    choice_code: int
    is_named: bool


KINDS = (
    Kind("local", "local", "the RV itself", "#009e73", choice_code=0, is_named=False),
    Kind("mec", "MEC", "the RSU", "#0072b2", choice_code=-1, is_named=False),
    Kind("sv", "SV", "SVs", "#e69f00", choice_code=1, is_named=True),
    Kind("cloud", "cloud", "the cloud", "#cc79a7", choice_code=-1, is_named=False),
)
LOCAL, MEC, SV, CLOUD = range(len(KINDS))
KINDS_BY_NAME = {kind.name: kind for kind in KINDS}
PLACE_WORDS = {kind.name: code for code, kind in enumerate(KINDS) if not kind.is_named}
"""The names of places that are no server's id, with their kinds."""
CLOUD_ID = KINDS[CLOUD].name


@rule
def is_wired(kind: int) -> bool:
    return kind in (MEC, CLOUD)


class Directory:
    """Translates between a place's names, and the kind and row that the model has. The local server has no id."""

    def __init__(self, rsu_ids: Sequence[str], vehicle_ids: Sequence[str], has_cloud: bool) -> None:
        self.vehicle_ids = vehicle_ids
        self.wired_ids = [*rsu_ids, *[CLOUD_ID] * has_cloud]
        self._cloud = len(rsu_ids)

    @functools.cached_property
    def node_ids(self) -> list[str]:
        """The id of each node: the vehicles, and then the wired servers."""
        return [*self.vehicle_ids, *self.wired_ids]

    @functools.cached_property
    def nodes(self) -> dict[str, int]:
        """The node of each id."""
        return {name: node for node, name in enumerate(self.node_ids)}

    def server_id(self, kind: int, server: int) -> str:
        return "" if kind == LOCAL else (self.vehicle_ids if kind == SV else self.wired_ids)[server]

    def place_name(self, kind: int, server: int, nearest_rsu: int) -> str:
        is_named = KINDS[kind].is_named or (kind == MEC and server != nearest_rsu)
        return self.server_id(kind, server) if is_named else KINDS[kind].name

    def scripted_place(self, name: str) -> tuple[int, int]:
        """Return the kind and row of a server's id, or of a place's word in any case. `mec` has no row."""
        return self.places.get(name) or self.places.get(name.lower()) or (PLACE_WORDS[name.lower()], NOBODY)

    @functools.cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """The kind and row of each server's id."""
        wired = {name: (CLOUD if row == self._cloud else MEC, row) for row, name in enumerate(self.wired_ids)}
        return {"": (LOCAL, NOBODY)} | wired | {name: (SV, row) for row, name in enumerate(self.vehicle_ids)}
