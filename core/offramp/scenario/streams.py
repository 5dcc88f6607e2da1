"""Drawn tasks come in streams: one, or one for each class. Here each gets its keys and its task graphs."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from offramp.errors import InputError
from offramp.scenario.schema import NO_ARRIVALS, DrawnTasks, TaskKeys, given_keys
from offramp.scenario.workloads import Workload, WorkloadReader


class Stream(NamedTuple):
    """The tasks of one class: its name, its keys with those that it inherits, and its graphs from files."""

    name: str | None
    keys: TaskKeys
    workloads: Sequence[Workload]

    @property
    def section(self) -> str:
        return "tasks" if self.name is None else f"tasks.classes.{self.name}"


class _Clash(NamedTuple):
    """A pair of keys: `key` has no effect if `rules_out` is true of the value of `other`. `words` say when that is.

    Rivals are two ways to say one thing, so a class that sets either drops the other if it only inherits it.
    """

    key: str
    other: str
    rules_out: Callable[[Any], bool]
    words: str
    are_rivals: bool = False


def _has_no_rate(arrivals: str) -> bool:
    return arrivals in ("slotted", NO_ARRIVALS)


_SET_BY_PIPELINE = (
    *("files", "subtasks", "shape", "edge_probability"),
    *("input_bytes", "output_bytes", "cycles", "cycles_per_byte"),
)
_CLASHES = (
    *(_Clash(key, "pipeline", bool, "with `pipeline`", are_rivals=True) for key in _SET_BY_PIPELINE),
    *(_Clash(key, "files", bool, "with `files`", are_rivals=True) for key in ("subtasks", "shape", "edge_probability")),
    *(_Clash(key, "files", lambda files: not files, "without `files`") for key in TaskKeys.FILE_KEYS),
    *(
        _Clash(key, "sizes", lambda sizes: sizes != "as-written", "without `sizes: as-written`")
        for key in ("cycles_per_unit", "bytes_per_unit")
    ),
    _Clash("edge_probability", "shape", lambda shape: shape != "random", "with `shape: {}`", are_rivals=True),
    _Clash("cycles_per_byte", "cycles", bool, "with `cycles`", are_rivals=True),
    _Clash("rate_hz", "arrivals", _has_no_rate, "unless `arrivals` is poisson or periodic"),
    _Clash("probability", "arrivals", lambda kind: kind != "slotted", "with `arrivals: {}`"),
    _Clash("release_jitter_s", "arrivals", lambda kind: kind != "slotted", "with `arrivals: {}`"),
)
_DEFAULTS = dict(TaskKeys())


def streams_of(tasks: DrawnTasks) -> list[Stream]:
    """Return a stream for each class, or a single one without a name if there are no classes."""
    classes: dict[Any, TaskKeys] = tasks.classes or {None: TaskKeys()}
    for name in tasks.classes or ():
        if any(name[: match.start()] in classes for match in re.finditer(r"-t\d", name)):
            raise InputError(f"the class `{name}` reads like the id of another class's task; rename it")
    keys = {name: _inherit(tasks, own, name) for name, own in classes.items()}
    reader = WorkloadReader()
    return [Stream(name, _with_flows(merged), reader.read(merged)) for name, merged in keys.items()]


def _with_flows(keys: TaskKeys) -> TaskKeys:
    return keys.model_copy(update={"data": "flows"}) if keys.pipeline else keys


def _inherit(tasks: DrawnTasks, own: TaskKeys, name: str | None) -> TaskKeys:
    """Return a class's keys with those that it inherits. Its own displace the inherited ones that they clash with."""
    chosen = set(own.model_fields_set)
    keys = {key: getattr(own if key in chosen else tasks, key) for key in _DEFAULTS}
    if tasks.attributes and own.attributes:
        keys["attributes"] = tasks.attributes | own.attributes
    for clash in _CLASHES:
        if not clash.rules_out(keys[clash.other]):
            continue
        if clash.other in chosen and clash.key not in chosen:
            displaced = clash.key
        elif clash.are_rivals and clash.key in chosen and clash.other not in chosen:
            displaced = clash.other
        else:
            continue
        keys[displaced] = _DEFAULTS[displaced]
        if displaced == "files":  # The keys that say how to read them go with them.
            chosen.add("files")
    merged = TaskKeys.model_construct(**keys)
    _refuse_clashes(merged, chosen, name)
    return merged


def _refuse_clashes(merged: TaskKeys, chosen: set[str], name: str | None) -> None:
    """Raise InputError for a key that another rules out. `chosen` are the keys that the class itself has set."""
    given = given_keys(merged)
    if merged.release_jitter_s == 0:
        given.discard("release_jitter_s")
    for clash in _CLASHES:
        other_value = getattr(merged, clash.other)
        if clash.key in given and clash.rules_out(other_value):
            is_own = clash.key in chosen
            where = f"tasks.classes.{name}" if is_own else "tasks"
            whose = f" on class `{name}`" if name and not is_own else ""
            raise InputError(f"`{where}.{clash.key}` has no effect{whose} {clash.words.format(other_value)}; remove it")
