"""What a message must satisfy before a member acts on it. The BS's ledger checks task records against its tasks."""

import graphlib
import math
from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from offramp.model.episode import UNLIMITED
from offramp.model.failures import MOST_LOST_RESULTS
from offramp.model.kinds import Directory
from offramp.model.legs import MOST_LEGS
from offramp.model.view import LAST_CHOICES, NEAREST_RVS
from offramp.pipelines import DTYPES, MAX_RANK
from offramp.protocol.briefing import (
    MOST_SUBMITTED_BYTES,
    MOST_SUBMITTED_CYCLES,
    MOST_SUBMITTED_EDGES,
    MOST_SUBMITTED_SUBTASKS,
    ShardWorld,
)
from offramp.protocol.messages import Answer
from offramp.wire.v1.base_station_pb2 import Submission
from offramp.wire.v1.offloading_pb2 import (
    Accepted,
    Cancelled,
    Choice,
    Chunk,
    Download,
    Downloaded,
    DueDecision,
    Execute,
    Fetch,
    Handover,
    Hop,
    Motion,
    Outlook,
    Refused,
    Result,
    ServerLoad,
    Settings,
    Shares,
    SvStatus,
    Transfer,
    Uploaded,
)

# Beyond any scenario, and small enough that an actor's 32-bit arithmetic stays finite.
_LARGEST_MOTION = 1e12
_LARGEST = 1e18
MAX_TENSOR_BYTES = 250_000_000
_LONGEST_ID = 200
_ITEM_BYTES = {name: np.dtype(name).itemsize for name in DTYPES}
_NEIGHBOUR_BYTES = NEAREST_RVS * LAST_CHOICES


class BadMessage(ValueError):
    """A message that breaks the protocol. It changes nothing, and its sender gets INVALID_ARGUMENT."""


def check_known(name: str, known: Container[str], what: str) -> None:
    if name not in known:
        raise BadMessage(f"`{name[:200]}` is no {what} of this run")


def check_numbers(message: Any, *fields: str, least: float = 0.0, most: float = _LARGEST) -> None:
    for field in fields:
        if not least <= getattr(message, field) <= most:
            raise BadMessage(f"{field} must be between {least:g} and {most:g}, not {getattr(message, field)}")


def _check_motion(world: ShardWorld, motion: Motion, now_s: float) -> None:
    size = abs(motion.x_m) + abs(motion.y_m) + abs(motion.vx_mps) + abs(motion.vy_mps) + abs(motion.at_s)
    if not size <= _LARGEST_MOTION:
        raise BadMessage(f"a motion's numbers must be finite, and below {_LARGEST_MOTION:g}")
    if motion.at_s > now_s + world.patience_s:
        raise BadMessage(f"motion.at_s is {motion.at_s:g}, and the time is only {now_s:g}")


def check_rv_status(world: ShardWorld, status: Any, now_s: float) -> None:
    """Check an RV's status, or an offloading request, which carries the same."""
    check_known(status.sender, world.rv_rows, "request vehicle")
    _check_motion(world, status.motion, now_s)
    choices = status.last_choices
    if len(choices) != LAST_CHOICES or choices.strip(b"\xff\x00\x01"):
        raise BadMessage(f"last_choices must be {LAST_CHOICES} bytes of -1, 0 or 1")


def _check_shares(shares: Shares) -> None:
    if shares.ByteSize():
        check_numbers(shares, "held", "waiting", "incoming_spare", most=UNLIMITED)


def check_sv_status(world: ShardWorld, status: SvStatus, now_s: float) -> None:
    check_known(status.sender, world.sv_rows, "service vehicle")
    if status.holder:
        check_known(status.holder, world.rv_rows, "request vehicle")
    _check_motion(world, status.motion, now_s)
    check_numbers(status, "cpu_hz", least=1.0)
    check_numbers(status, "energy_budget_j", "free_s", "spent_j")
    _check_shares(status.shares)


def check_execute(world: ShardWorld, execute: Execute, now_s: float) -> None:
    check_known(execute.sender, world.rv_rows, "request vehicle")
    _check_motion(world, execute.motion, now_s)
    check_numbers(execute, "input_bytes", "returned_bytes", most=world.most_input_bytes)
    check_numbers(execute, "cycles", most=world.most_cycles)
    check_numbers(execute, "full_rate_bps", least=1 / _LARGEST, most=_LARGEST**2)
    check_numbers(execute, "expires_s")
    check_numbers(execute.passage, "delay_s")
    check_numbers(execute, "priority", "due_s", least=-_LARGEST)
    if execute.cpu_hz:
        check_numbers(execute, "cpu_hz", least=1 / _LARGEST)
    check_numbers(execute, "link_share", most=1.0)
    if execute.sent_by:
        check_known(execute.sent_by, world.sv_rows, "service vehicle")
    check_hops(world.directory.nodes, execute.hops)
    if execute.HasField("onward"):
        _check_onward(world, execute, now_s)
    if execute.relay_to:
        check_known(execute.relay_to, world.wired_rows, "RSU or cloud")
        if execute.is_relayed:
            raise BadMessage("an upload is relayed once")
    if execute.way:
        check_known(execute.way, world.rsu_rows, "RSU")
    if execute.attributes:
        _check_attributes(world, execute.attributes)


def _check_attributes(world: ShardWorld, attributes: Sequence[float]) -> None:
    if len(attributes) != len(world.attribute_names) or any(map(math.isinf, attributes)):
        raise BadMessage(f"attributes must be {len(world.attribute_names)} finite numbers, with NaN for none")


def _check_onward(world: ShardWorld, execute: Execute, now_s: float) -> None:
    onward = execute.onward
    is_same = (onward.episode, onward.sender, onward.number) == (execute.episode, execute.sender, execute.number)
    if not is_same or onward.HasField("onward") or onward.hops or execute.is_claim:
        raise BadMessage("an SV sends on only the same request, once, and takes no claim for it")
    check_known(onward.receiver, world.rsu_rows, "RSU")
    check_execute(world, onward, now_s)


def check_hops(member_ids: Container[str], hops: Sequence[Hop]) -> None:
    if len(hops) > MOST_LEGS:
        raise BadMessage(f"a route has {MOST_LEGS} radio legs at most")
    for hop in hops:
        check_known(hop.sender, member_ids, "member")
        check_known(hop.receiver, member_ids, "member")
        check_numbers(hop, "start_s", "end_s", least=-_LARGEST)
        check_numbers(hop, "waited_s")


def check_fetch(world: ShardWorld, fetch: Fetch, now_s: float) -> None:
    check_known(fetch.sender, world.rv_rows, "request vehicle")
    check_known(fetch.destination, world.wired_rows, "RSU or cloud")
    check_numbers(fetch, "size_bytes", most=world.most_input_bytes)
    check_numbers(fetch, "at_s", most=now_s + world.patience_s)


def check_download(world: ShardWorld, download: Download) -> None:
    check_known(download.sender, world.rv_rows, "request vehicle")
    check_numbers(download, "size_bytes", most=world.most_input_bytes)
    check_numbers(download, "far_inputs", least=1)
    check_numbers(download, "expires_s")
    check_numbers(download, "priority", "due_s", least=-_LARGEST)


def check_transfer(world: ShardWorld, transfer: Transfer) -> None:
    check_known(transfer.vehicle, world.rv_rows, "request vehicle")
    check_numbers(transfer, "arrives_s", "upload_s")
    check_hops(world.directory.nodes, transfer.hops)


def check_load(world: ShardWorld, load: ServerLoad) -> None:
    check_known(load.sender, world.wired_rows, "RSU or cloud")
    check_numbers(load, "free_s")
    _check_shares(load.shares)
    if world.constants.any_access or load.wires:
        _check_links(world, load)


def _check_links(world: ShardWorld, load: ServerLoad | Outlook) -> None:
    """Check what a wired server says of its radio links and its wires."""
    check_numbers(load, "uplink_free_s", "downlink_free_s", most=math.inf)  # A link may have faded away.
    check_numbers(load, "uploads", "downloads", most=UNLIMITED)
    _check_shares(load.uplink_shares)
    if len(load.wires) >= len(world.wired_rows):
        raise BadMessage("a server has one wire to each other at most")
    for wire in load.wires:
        check_known(wire.destination, world.wired_rows, "RSU or cloud")
        check_numbers(wire, "free_s")
        check_numbers(wire, "jobs", most=UNLIMITED)
        if world.wire_channels(load.sender, wire.destination) == UNLIMITED:
            raise BadMessage(f"no transfer waits for the wire from `{load.sender}` to `{wire.destination}`")


def check_handover(world: ShardWorld, handover: Handover, now_s: float) -> None:
    check_known(handover.result.sender, world.wired_rows, "RSU or cloud")
    check_known(handover.destination, world.rsu_rows, "RSU")
    check_numbers(handover, "size_bytes", most=world.most_input_bytes)
    check_numbers(handover, "priority", "due_s", least=-_LARGEST)
    check_numbers(handover.result, "back_s")
    check_known(handover.result.receiver, world.rv_rows, "request vehicle")
    check_numbers(handover.result.timing, "upload_s", "compute_start_s", "compute_end_s", most=now_s + world.patience_s)


def check_outlook(world: ShardWorld, outlook: Outlook) -> None:
    """Check all but its statuses' numbers. Its RSU has checked those, and an RV has no time to do so again."""
    check_known(outlook.sender, world.rsu_rows, "RSU")
    check_numbers(outlook, "free_s", "uploading_cycles", most=_LARGEST**2)
    _check_shares(outlook.shares)
    if len(outlook.service_vehicles) > len(world.sv_rows) or len(outlook.neighbour_choices) > _NEIGHBOUR_BYTES:
        raise BadMessage("an outlook has too many vehicles")
    for status in outlook.service_vehicles:
        check_known(status.sender, world.sv_rows, "service vehicle")
    for load in outlook.servers:
        check_load(world, load)
    if world.links_queue or outlook.wires:
        _check_links(world, outlook)
    if outlook.upload_number:
        check_numbers(outlook, "upload_end_s", most=math.inf)


def check_due_decision(world: ShardWorld, decision: DueDecision, now_s: float) -> None:
    """Check all but its outlook, and how it fits its task."""
    check_rv_status(world, decision.request, now_s)
    check_numbers(decision, "due_s", least=-_LARGEST, most=now_s + world.patience_s)
    check_numbers(decision, "expires_s", "free_s", "incoming_cycles", "round_trip_s")
    check_numbers(decision, "radio_wait_s", most=math.inf)
    check_numbers(decision, "jobs", "incoming", most=UNLIMITED // 2)
    _check_shares(decision.shares)
    for subtask in decision.subtasks:
        check_numbers(subtask, "lost_results", most=MOST_LOST_RESULTS)
        if subtask.holder:
            check_known(subtask.holder, world.wired_rows, "RSU or cloud")
    for status in decision.heard:
        check_sv_status(world, status, now_s)


def check_choice(world: ShardWorld, choice: Choice) -> None:
    check_known(choice.vehicle, world.rv_rows, "request vehicle")
    check_known(choice.server, world.directory.places, "server")
    check_settings(choice.settings)


def check_settings(settings: Settings) -> None:
    check_numbers(settings, "tx_power_w", "cpu_hz", "local_cpu_hz")
    check_numbers(settings, "link_share", "fraction", most=1.0)


def check_answer(world: ShardWorld, answer: Answer, now_s: float) -> None:
    """Check a server's answer. A time that is not finite would keep its RV waiting for ever."""
    if isinstance(answer, Accepted):
        check_numbers(answer, "next_word_s", least=-_LARGEST)
    elif isinstance(answer, Downloaded):
        check_numbers(answer, "download_s")
        check_hops(world.directory.nodes, [answer.hop] if answer.HasField("hop") else [])
    elif isinstance(answer, Refused):
        if answer.reason not in Refused.Reason.values():
            raise BadMessage(f"{answer.reason} is no reason to refuse")
        check_numbers(answer, "upload_s")
    else:
        check_numbers(answer.timing, "upload_s", "joined_s", "compute_start_s", "compute_end_s", "download_s", "wire_s")
    if isinstance(answer, Result):
        check_numbers(answer, "back_s")
        check_hops(world.directory.nodes, answer.timing.hops)
        if answer.HasField("outlook"):
            check_outlook(world, answer.outlook)
    elif isinstance(answer, Refused | Uploaded) and answer.HasField("status"):
        check_sv_status(world, answer.status, now_s)


def check_cancelled(world: ShardWorld, cancelled: Cancelled) -> None:
    check_known(cancelled.sender, world.directory.nodes, "server")
    for withdrawal in cancelled.withdrawals:
        check_numbers(withdrawal, "part_left", most=1.0)
        check_numbers(withdrawal.timing, "upload_s", "joined_s", "wire_s")
        check_numbers(withdrawal.hop, "end_s", least=withdrawal.hop.start_s)
        check_numbers(withdrawal.timing, "compute_start_s", "compute_end_s", most=math.inf)
        check_hops(world.directory.nodes, [withdrawal.hop] if withdrawal.HasField("hop") else [])


def check_tensor_form(name: str, dtype: str, shape: Sequence[int]) -> int:
    """Check a tensor's type and shape, and return its bytes."""
    if dtype not in _ITEM_BYTES:
        raise BadMessage(f"`{name[:200]}` must be an array of numbers; got {dtype[:40]}")
    if len(shape) > MAX_RANK or math.prod(filter(None, shape)) * _ITEM_BYTES[dtype] > MAX_TENSOR_BYTES:
        raise BadMessage(f"`{name[:200]}` is over the limit of {MAX_TENSOR_BYTES:,} bytes or {MAX_RANK} axes")
    return math.prod(shape) * _ITEM_BYTES[dtype]


def check_chunk(world: ShardWorld, chunk: Chunk) -> None:
    check_known(chunk.vehicle, world.rv_rows, "request vehicle")
    if len(chunk.onward) > 1 or any(hop not in world.wired_rows and hop != chunk.vehicle for hop in chunk.onward):
        raise BadMessage("a chunk is passed on once at most, to an RSU, the cloud or its RV")
    if chunk.tensor and chunk.offset + len(chunk.data) > check_tensor_form(chunk.tensor, chunk.dtype, chunk.shape):
        raise BadMessage("a chunk reaches beyond its tensor")


def check_submission(
    directory: Directory, class_names: Container[str], attribute_names: Container[str], submission: Submission
) -> None:
    subtasks = submission.subtasks
    before = {one.id: one.after for one in subtasks}
    if not 0 < len(subtasks) <= MOST_SUBMITTED_SUBTASKS or sum(map(len, before.values())) > MOST_SUBMITTED_EDGES:
        raise BadMessage(
            f"a submitted task has 1 to {MOST_SUBMITTED_SUBTASKS} subtasks, and {MOST_SUBMITTED_EDGES} edges at most"
        )
    if len(before) < len(subtasks) or not all(0 < len(name) <= _LONGEST_ID for name in (submission.task, *before)):
        raise BadMessage(f"each subtask needs an id of its own, of {_LONGEST_ID} characters at most")
    check_numbers(submission, "deadline_s", most=1e9)
    check_numbers(submission, "release_s", "priority", least=-1e9, most=1e9)
    if submission.task_class:
        check_known(submission.task_class, class_names, "class")
    for name, value in submission.attributes.items():
        if name not in attribute_names:
            raise BadMessage(
                f"`{name[:200]}` is no attribute of this run; name it in the scenario's `tasks.attributes`"
            )
        if not abs(value) <= 1e18:
            raise BadMessage(f"the attribute `{name}` must be between -1e18 and 1e18, not {value}")
    for one in subtasks:
        check_numbers(one, "input_bytes", "output_bytes", most=MOST_SUBMITTED_BYTES)
        check_numbers(one, "cycles", most=MOST_SUBMITTED_CYCLES)
        check_settings(one.settings)
        if (
            not all(size >= 0 for size in one.after.values())
            or one.input_bytes + sum(one.after.values()) > MOST_SUBMITTED_BYTES
        ):
            raise BadMessage(f"the inputs of `{one.id}` must come to between 0 and {MOST_SUBMITTED_BYTES:g} bytes")
        for name in one.after:
            check_known(name, before, "subtask")
        if one.place.lower() not in ("local", "mec"):
            check_known(one.place, directory.places, "place")
    try:
        graphlib.TopologicalSorter(before).prepare()
    except graphlib.CycleError as error:
        raise BadMessage(f"the task has a cycle: {' -> '.join(error.args[1])}") from None


def check_fleet(world: ShardWorld, report: Any, now_s: float) -> None:
    """Check the vehicles in an RSU's report or a snapshot."""
    for statuses, check in ((report.service_vehicles, check_sv_status), (report.request_vehicles, check_rv_status)):
        for status in statuses:
            check(world, status, now_s)
        if len({status.sender for status in statuses}) < len(statuses):
            raise BadMessage("a vehicle is listed twice")
