"""The client-master study's heuristic masters. Devices ask to offload, and compute locally if refused."""

import random

import offramp

CHANNELS = 10
STORAGE_BYTES = 400 * 1024


def _admit(decisions, wishes, turn):
    """Grant wishes in the order of `turn`, while the server has channels and storage. Return each device's action.

    A wish is the action that a device asks for, and the one that it takes if it is refused.
    """
    actions = [otherwise for _, otherwise in wishes]
    asking = [at for at, (asked, _) in enumerate(wishes) if asked.place == "mec"]
    admitted_bytes = []
    for at in sorted(asking, key=lambda at: turn(decisions[at], wishes[at][0])):
        size_bytes = decisions[at].subtask.input_bytes
        if len(admitted_bytes) < CHANNELS and sum(admitted_bytes) + size_bytes < STORAGE_BYTES:
            admitted_bytes.append(size_bytes)
            actions[at] = wishes[at][0]
    return actions


def _upload_s(decision, action):
    return decision.expect(action).inputs_s


def _deadline_over_size(decision, _):
    return decision.task.deadline_s / decision.subtask.input_bytes


def _flat_out(_):
    return offramp.Action("mec"), offramp.Action("local")


def _at_random(decision):
    draw = random.Random(decision.random)
    local = offramp.Action("local", cpu_hz=draw.uniform(0.01, 1) * decision.vehicle.cpu_hz)
    offload = offramp.Action("mec", tx_power_w=draw.uniform(0.01, 1) * decision.vehicle.tx_power_w)
    return draw.choice([local, offload]), local


@offramp.joint
def shortest_upload_first(decisions):
    """All devices ask, and use their full power and speed."""
    return _admit(decisions, list(map(_flat_out, decisions)), _upload_s)


@offramp.joint
def most_urgent_first(decisions):
    """The same, but the least deadline for each byte goes first."""
    return _admit(decisions, list(map(_flat_out, decisions)), _deadline_over_size)


@offramp.joint
def random_clients(decisions):
    """Each device draws whether it asks, its power and its speed. The shortest upload goes first."""
    return _admit(decisions, list(map(_at_random, decisions)), _upload_s)
