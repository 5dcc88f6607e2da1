"""What an RV tells the BS of a decision, under a joint policy, and what it makes of the answer."""

from offramp.model.action import ACTION_FIELDS, Action
from offramp.model.inputs import stays_away
from offramp.model.resource import Resource
from offramp.model.tables import record_at, records_of
from offramp.model.work import DONE, UNDECIDED, Progress
from offramp.protocol.shares import tell_shares
from offramp.runtime.executor import real_backlog, timers_backlog
from offramp.wire.v1.offloading_pb2 import Choice, DueDecision, OffloadingRequest
from offramp_vehicle.decider import Decider, Opened


def due_decision(decider: Decider, opened: Opened, request: OffloadingRequest) -> DueDecision:
    """Return the message for an open decision, with its task's progress and the RV's own computer."""
    world = decider.world
    point = opened.view.point
    task = world.tables.tasks[point.task]
    request.task = world.task_ids[point.task]
    decision = DueDecision(episode=request.episode, sender=request.sender, receiver=request.receiver, request=request)
    decision.round_trip_s = point.round_trip_s
    decision.radio_wait_s = point.radio_wait_s
    decision.position = opened.subtask - task.first_subtask
    for progress in records_of(Progress, decider.work.progress[task.first_subtask :][: task.subtask_count]):
        is_far = progress.state == DONE and stays_away(progress.kind, progress.fraction)
        holder = world.directory.server_id(progress.kind, progress.server) if is_far else ""
        decision.subtasks.add(is_decided=progress.state != UNDECIDED, holder=holder, lost_results=progress.lost_results)
    if submission := world.submissions.get(point.task):
        decision.submission = submission.SerializeToString()

    own = record_at(Resource, decider.work.resources, point.rv)
    backlog = decider.real and real_backlog(decider.real, own, point.now_s, world.time_scale)
    decision.jobs, decision.free_s = backlog or timers_backlog(own, point.now_s)
    decision.incoming = own.incoming
    decision.incoming_cycles = own.incoming_cycles
    if not backlog:
        tell_shares(own, decision.shares)
    return decision


def action_of(decider: Decider, opened: Opened, choice: Choice) -> Action | None:
    """Return the action that the BS has chosen, or None if its place is not open."""
    servers = [decider.world.directory.server_id(place.kind, place.server) for place in opened.places]
    if choice.server not in servers:
        return None
    return Action(servers.index(choice.server), *(getattr(choice.settings, name) for name in ACTION_FIELDS))
