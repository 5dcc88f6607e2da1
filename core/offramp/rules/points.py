"""The rules that a user may replace: what each gets, and what it may return."""

import collections
import dis
import functools
import itertools
import math
import sys
from collections.abc import Container
from typing import Any, NamedTuple

from offramp.model.hooks import flat_fields
from offramp.model.user_rules import Computation, EndedTask, OfferedComputation, QueuedComputation, RadioLink

HIGHEST = sys.float_info.max


class Point(NamedTuple):
    """A rule has its address in that field of `Constants`. Users call its `record` by that `noun`."""

    name: str
    constant: str
    record: Any
    noun: str
    lowest: float
    wanted: str

    @property
    def argument(self) -> Any:
        """The class of the rule's one argument."""
        return tuple_class(self.noun.title(), (*flat_fields(self.record), "default"))


POINTS = {
    point.name: point
    for point in (
        Point("task_cost", "task_cost_rule", EndedTask, "task", -HIGHEST, "a finite number"),
        Point("link_rate_bps", "link_rate_rule", RadioLink, "link", math.ulp(0.0), "a finite number above 0"),
        Point("run_s", "run_rule", Computation, "job", 0.0, "a finite number, at least 0"),
        Point("compute_energy_j", "compute_energy_rule", Computation, "job", 0.0, "a finite number, at least 0"),
        Point("queue_key", "queue_key_rule", QueuedComputation, "job", -HIGHEST, "a finite number"),
        Point("admits", "admits_rule", OfferedComputation, "job", -HIGHEST, "True or False"),
    )
}

LINKS_OWN_FIELDS = {*RadioLink._fields, "default"} - {"size_bytes", "random"}
"""While an RV ranks a task's subtasks, these are the same for them all."""


def reads_only(function: Any, fields: Container[str]) -> bool:
    """Return whether a function surely does nothing with its argument but read some of those fields by name."""
    code = function.__code__
    if not code.co_argcount or code.co_varnames[0] in code.co_cellvars:
        return False
    argument = code.co_varnames[0]
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        if "FAST" in step.opname:
            *earlier, last = step.argval if isinstance(step.argval, tuple) else [step.argval]
            reads_field = following.opname == "LOAD_ATTR" and following.argval in fields
            if argument in earlier or (argument == last and not reads_field):
                return False
    return True


@functools.cache
def tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields)


def is_key_of_undue_job(job: Any, key: float) -> bool:
    """Return whether a queue's key is infinite for a job that is never due, so that it may follow from `due_s`."""
    return math.isinf(key) and math.isinf(job.due_s)
