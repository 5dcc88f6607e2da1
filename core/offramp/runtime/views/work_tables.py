"""The tables of what changes, for a process that opens RVs' decisions."""

from offramp.model.episode import Episode
from offramp.model.legs import MOST_LEGS, Leg
from offramp.model.nodes import resource_count
from offramp.model.ordering import Entry
from offramp.model.resource import Resource
from offramp.model.route_store import FreeRows, LegJob, RouteStore
from offramp.model.tables import new_sparse_table, new_table
from offramp.model.work import Failing, Progress, TaskState, Work


def new_work(episode: Episode) -> Work:
    resources = resource_count(episode.constants, len(episode.vehicles), len(episode.rsus))
    subtasks = len(episode.subtasks)
    legs = (MOST_LEGS + 1) * subtasks + len(episode.flows)  # After a fault, all may be in flight, each with a rest.
    return Work(
        progress=new_table(Progress, subtasks),
        order=new_table(Entry, subtasks),
        tasks=new_table(TaskState, len(episode.tasks)),
        failing=new_table(Failing, len(episode.tasks)),
        resources=new_table(Resource, resources),
        routes=RouteStore(new_sparse_table(Leg, legs), new_sparse_table(LegJob, legs), new_table(FreeRows, 1)[0]),
    )
