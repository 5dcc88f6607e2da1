"""Finds the header of a table of positions, and what its columns and their units are."""

from collections.abc import Sequence
from dataclasses import dataclass

from offramp.errors import InputError
from offramp.inputs.tables import WHITESPACE, Line, name_and_unit, possible_headers
from offramp.inputs.traces.source import Columns, TraceSource

_ROLES = ("time", "id", "x", "y")
# Each role's names, without case, spaces or punctuation. A later group counts only if an earlier one is absent.
_NAMES = {
    "time": ("time t timestamp timesteptime timestep simtime simulationtime datetime", "frame frameid"),
    "id": ("vehicleid vehid trackid carid nodeid", "id", "vehicle veh car node name"),
    "x": ("x vehiclex posx xpos positionx xposition xcoord xcoordinate xcenter", "lon lng long longitude"),
    "y": ("y vehicley posy ypos positiony yposition ycoord ycoordinate ycenter", "lat latitude"),
}
_NGSIM = {"time": "frameid", "id": "vehicleid", "x": "localx", "y": "localy"}
# NGSIM's text files have no header. Its freeways have 18 columns and its streets 24, of which these come first.
_NGSIM_TEXT = ("Vehicle_ID", "Frame_ID", "Total_Frames", "Global_Time", "Local_X", "Local_Y", *"_" * 5, "v_Vel")
_NGSIM_WIDTHS = (18, 24)


@dataclass(frozen=True)
class Header:
    """Its line's number is 0 if the file has none. `roles` and `names` give positions of columns."""

    line: Line
    format: str
    roles: dict[str, int]
    names: dict[str, int]

    def unit(self, role: str) -> str | None:
        """`frame`, or else what the name says. A unit that is not known comes back as it is written."""
        name, unit = name_and_unit(self.line.cells[self.roles[role]])
        in_last_group = role != "id" and name in _NAMES[role][-1].split()
        return unit or (("frame" if role == "time" else "degrees") if in_last_group else None)


def find_header(source: TraceSource) -> Header:
    lines, closest = possible_headers(source.trace), (-1, "it has no header")
    for number, separator, cells in lines:
        is_bare = separator == WHITESPACE and len(cells) in _NGSIM_WIDTHS and number == lines[0].number
        if is_bare and cells[0].isdecimal() and cells[3].isdecimal() and len(cells[3]) >= 10:
            number, cells = 0, [*_NGSIM_TEXT, *"_" * (len(cells) - len(_NGSIM_TEXT))]
        names = [name_and_unit(cell)[0] for cell in cells]
        kind = "ngsim" if set(_NGSIM.values()) <= set(names) else "csv"
        kind = source.format or ("highd" if {"frame", "xvelocity"} <= set(names) else kind)
        found = {role: _columns_of(role, cells, kind, source.columns or Columns()) for role in _ROLES}
        if all(found.values()):
            for role, (first, *others) in found.items():
                if others:
                    which = " and ".join(f"`{cells[at].strip()}`" for at in (first, *others))
                    raise InputError(f"line {number}: {which} could each be the {role}; set `mobility.columns.{role}`")
            roles = {role: columns[0] for role, columns in found.items()}
            return Header(Line(number, separator, cells), kind, roles, {name: at for at, name in enumerate(names)})
        missing = [role for role, columns in found.items() if not columns]
        problem = f"line {number} has no column for {', '.join(missing)}, among {separator.join(cells)[:200]!r}"
        closest = max(closest, (len(_ROLES) - len(missing), problem), key=lambda option: option[0])
    raise InputError(f"{closest[1]}; name them with `mobility.columns: {{time: …, id: …, x: …, y: …}}`")


def _columns_of(role: str, cells: Sequence[str], kind: str, given: Columns) -> list[int]:
    if wanted := getattr(given, role):
        exact = [at for at, cell in enumerate(cells) if cell.strip().lower() == wanted.strip().lower()]
        return exact or [at for at, cell in enumerate(cells) if name_and_unit(cell)[0] == name_and_unit(wanted)[0]]
    names = [name_and_unit(cell)[0] for cell in cells]
    groups = [_NGSIM[role]] if kind == "ngsim" else _NAMES[role]
    return next(filter(None, ([at for at, name in enumerate(names) if name in group.split()] for group in groups)), [])
