"""An episode's events as the JSON that the page's script plays."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import ACTION_FIELDS
from offramp.model.cost import weighted_cost
from offramp.model.episode import NOBODY
from offramp.model.failures import FAILURES
from offramp.model.kinds import KINDS
from offramp.model.mobility import period_at
from offramp.results import SUBTASK_STATES
from offramp.runs.phases import REST_TIMES, Phase, hop_phase, phases, rest_phases
from offramp.wire.v1.base_station_pb2 import Health, LostTasks, Placement, SubtaskRecord, TaskRecord
from offramp_testbed.analysis.live.episode_log import EpisodeLog
from offramp_testbed.play.live_episode import LiveEpisode, figures_of
from offramp_testbed.reporting.actions import choice_in_words

_DIGITS = 6


def playback_since(log: EpisodeLog, count: int) -> dict[str, Any]:
    """Return the events after the first `count`, in a list for each kind, and the tasks that are still under way."""
    live = log.live
    outcome = live.outcome()
    figures = outcome.figures()
    twin_figures = log.twin_figures()
    lists = defaultdict[str, list[Any]](list)
    for event in log.events_since(count):
        match event:
            case str():
                lists["tasks"].append(_task(log, event))
            case Placement():
                lists["placements"].append([event.task, event.position, _subtask(live, event.subtask)])
            case TaskRecord():
                lists["finished"].append(_finished(live, event, figures, twin_figures))
            case LostTasks():
                lists["lost"] += event.tasks
                lists["lost_tasks"] += [_task_labels(log, live.task_rows[task]) for task in event.tasks]
            case Health():
                lists["health"].append({"service": event.service, "up": event.up, "at_s": event.at_s})
    unfinished, overdue = live.unfinished(outcome, live.last_finish_s)
    overdue_tasks = [_task_labels(log, row) for row in np.flatnonzero(overdue).tolist()]
    return {**lists, "unfinished": int(unfinished.sum()), "overdue_tasks": overdue_tasks}


def _finished(
    live: LiveEpisode, record: TaskRecord, figures: NDArray[np.float64], twin_figures: NDArray[np.float64] | None
) -> dict[str, Any]:
    row = live.task_rows[record.task]
    has_network = bool(live.world.resolved.scenario.network)
    finished: dict[str, Any] = {
        "task": record.task,
        "subtasks": [
            None if one.state == SubtaskRecord.STATE_SKIPPED else _subtask(live, one) for one in record.subtasks
        ],
        "figures": _numbers(figures[row].tolist()),
        "twin": None if twin_figures is None else _numbers(twin_figures[row].tolist()),
        "latencies_ms": _numbers(record.decision_latency_ms),
        "round_trips_ms": _numbers(1000 * one.round_trip_s for one in record.subtasks) if has_network else [],
    }
    if record.failed_by:
        finished["failure"] = FAILURES[record.failed_by]
        finished["failed_s"] = round(max(one.finish_s for one in record.subtasks), _DIGITS)
    if record.refusals:
        finished["refusals"] = dict(record.refusals)
    if record.fallbacks:
        finished["fallbacks"] = record.fallbacks
    return finished


def _task_labels(log: EpisodeLog, row: int) -> dict[str, Any]:
    """Return what the page groups a task by: its slot, class, RV and policy."""
    world = log.live.world
    task = log.live.tasks[row]
    release_s = max(task.release_s, 0.0)  # A user's task may have waited for its episode to begin.
    return {
        "slot": period_at(release_s, world.resolved.scenario.slot_s),
        "class": "" if task.task_class == NOBODY else world.class_names[task.task_class],
        "vehicle": task.vehicle,
        "policy": log.policies[world.resolved.vehicle_ids[task.vehicle]],
    }


def _task(log: EpisodeLog, name: str) -> dict[str, Any]:
    live = log.live
    row = live.task_rows[name]
    task = live.tasks[row]
    subtasks = live.episode.subtasks[task.first_subtask : task.first_subtask + task.subtask_count]
    spans = zip(subtasks["first_edge"].tolist(), subtasks["edge_count"].tolist(), strict=True)
    return {
        "id": name,
        **_task_labels(log, row),
        "priority": task.priority,
        "release_s": task.release_s,
        "deadline_s": task.deadline_s,
        "names": [live.world.subtask_id(task, position) for position in range(task.subtask_count)],
        "successors": [live.episode.edges["successor"][first : first + count].tolist() for first, count in spans],
        "order": subtasks["topological"].tolist(),
    }


def _subtask(live: LiveEpisode, record: SubtaskRecord) -> dict[str, Any]:
    kind = KINDS[live.world.directory.places[record.server][0]].name
    rv_ids = live.world.resolved.request_ids
    hops = [hop_phase(hop.receiver in rv_ids, hop.start_s, hop.end_s) for hop in record.hops]
    row = figures_of(record) | {"kind": kind, "hops": hops, "link_wait_s": record.link_wait_s}
    row["state"] = SUBTASK_STATES[record.state]
    if record.HasField("settings"):
        row |= {name: getattr(record.settings, name) for name in ACTION_FIELDS}
        row |= {name: getattr(record, name) for name in REST_TIMES}
    constants = live.episode.constants
    estimates = [
        [one.server, *_numbers([weighted_cost(constants, one.delay_s, one.energy_j), one.delay_s, one.energy_j])]
        for one in record.promises
    ]
    subtask = {
        "server": record.server,
        "decided_s": round(record.decided_s, _DIGITS),
        "phases": _ends(phases(row)),
        "promises": estimates,
        "round_trip_s": _numbers([record.round_trip_s])[0],
    }
    if record.HasField("settings"):
        subtask |= {"choice": choice_in_words(row), "rest": _ends(rest_phases(row))}
    if record.state == SubtaskRecord.STATE_WITHDRAWN:
        subtask["withdrawn"] = True
    if live.episode.constants.any_access:  # Otherwise the page knows which RSU the RV's radio uses.
        subtask["way"] = next((hop.receiver for hop in record.hops if hop.sender in rv_ids), record.way)
        subtask["way_back"] = next((hop.sender for hop in reversed(record.hops) if hop.receiver in rv_ids), "")
    return subtask


def _ends(in_order: Iterable[Phase]) -> list[list[Any]]:
    """Return each phase's name and end. It starts where the one before it ended."""
    return [[name, *_numbers([to_s])] for name, _, to_s in in_order]


def _numbers(values: Iterable[float]) -> list[float | None]:
    """Return the values rounded, with None for infinity, which JSON lacks."""
    return [round(float(value), _DIGITS) if math.isfinite(value) else None for value in values]
