"""Where a subtask's inputs are, and how long a wire takes to move them.

An output stays on the wired server that computed it. Any other is on the RV, and so is a subtask's own input.
"""

from offramp.model.episode import NOBODY, WHOLE_OUTPUT, Episode, Flow, Subtask
from offramp.model.jit import rule
from offramp.model.kinds import CLOUD, MEC
from offramp.model.radio import alone_s
from offramp.model.work import Work


@rule
def is_wired(kind: int) -> bool:
    return kind in (MEC, CLOUD)


@rule
def steps_apart(episode: Episode, one: int, other: int) -> int:
    """Return the steps from neighbour to neighbour between two RSUs."""
    return int(episode.steps[one, other]) if len(episode.steps) else abs(one - other)


@rule
def next_in_reach(episode: Episode, rsu: int, after: int) -> int:
    """Return the first RSU after that row which is within reach of `rsu`, or else the number of RSUs."""
    reach = episode.constants.reach
    span = len(episode.rsus) if len(episode.steps) and reach else reach
    for other in range(max(after + 1, rsu - span), min(rsu + span + 1, len(episode.rsus))):
        if steps_apart(episode, rsu, other) <= reach:
            return other
    return len(episode.rsus)


@rule
def wire_s(episode: Episode, one: int, other: int, size_bytes: float) -> float:
    """Return the time that the bytes take between two wired servers. With no bytes, this is eq. 9."""
    if one == other:
        return 0.0
    constants = episode.constants
    if max(one, other) == len(episode.rsus):
        return constants.cloud_latency_s + alone_s(size_bytes, constants.cloud_bps)
    return constants.handover_s * steps_apart(episode, one, other) + alone_s(size_bytes, constants.backhaul_bps)


@rule
def returned_bytes(subtask: Subtask) -> float:
    """What a wired server sends back with the result: only an exit's output."""
    return 0.0 if subtask.edge_count else subtask.output_bytes


@rule
def flow_bytes(flow: Flow, source: Subtask) -> float:
    return source.output_bytes if flow.bytes == WHOLE_OUTPUT else flow.bytes


@rule
def flow_into(episode: Episode, work: Work, row: int, number: int) -> tuple[int, float, int]:
    """Of a subtask's flow: its source's row, its bytes, and the wired server that holds them, or else NOBODY."""
    flow = episode.flows[episode.subtasks[row].first_flow + number]
    source = episode.tasks[work.progress[row].task].first_subtask + flow.source
    size_bytes = flow_bytes(flow, episode.subtasks[source])
    is_far = size_bytes > 0.0 and is_wired(work.progress[source].kind)
    return source, size_bytes, work.progress[source].server if is_far else NOBODY


@rule
def near_and_far_bytes(episode: Episode, work: Work, row: int) -> tuple[float, float]:
    """Of a subtask that is ready: on the RV, and on wired servers."""
    near_bytes, far_bytes = episode.subtasks[row].input_bytes, 0.0
    for number in range(episode.subtasks[row].flow_count):
        _, size_bytes, holder = flow_into(episode, work, row, number)
        if holder == NOBODY:
            near_bytes += size_bytes
        else:
            far_bytes += size_bytes
    return near_bytes, far_bytes
