"""A shared channel (eq. 2): each of n transfers moves at 1/n of its own full rate.

An RSU's uplink is one, and its downlink another. So is an RV's link to an SV, which never has a second transfer. All
transfers gain air time equally fast, so a job's turn is the air time at which it ends, and they end in that order.
"""

import math
from dataclasses import dataclass

from offramp.model.episode import NOBODY
from offramp.model.jit import rule
from offramp.model.jobs import Job, arrival_tie, with_job, without_job
from offramp.model.tables import Rows


@dataclass(slots=True)
class Channel:
    """`air_s` is the air time that each transfer has gained by `at_s`."""

    transfers: int = 0
    air_s: float = 0.0
    at_s: float = 0.0
    first: int = NOBODY


@rule
def clear_channel(channel: Channel) -> None:
    channel.transfers, channel.air_s, channel.at_s, channel.first = 0, 0.0, 0.0, NOBODY


@rule
def expected_slowdown(transfers: int) -> int:
    """How many times as long as alone an RV expects a transfer to take that joins so many others."""
    return transfers + 1


@rule
def start_transfer(channel: Channel, jobs: Rows[Job], job: int, now_s: float, alone_s: float) -> None:
    _share_air(channel, now_s)
    jobs[job].sent_s = channel.at_s
    channel.first = with_job(jobs, channel.first, job, channel.air_s + alone_s, arrival_tie(jobs[job]))
    channel.transfers += 1


@rule
def transfer_end_s(channel: Channel, jobs: Rows[Job]) -> float:
    """When the next transfer ends, unless another starts first."""
    if channel.first == NOBODY:
        return math.inf
    return channel.at_s + max(jobs[channel.first].turn - channel.air_s, 0.0) * channel.transfers


@rule
def end_transfer(channel: Channel, jobs: Rows[Job]) -> int:
    """Return the job that has arrived."""
    job = channel.first
    channel.at_s, channel.air_s = transfer_end_s(channel, jobs), jobs[job].turn
    _leave(channel, jobs, job)
    return job


def abort_transfer(channel: Channel, jobs: Rows[Job], job: int, now_s: float) -> None:
    _share_air(channel, now_s)
    _leave(channel, jobs, job)


@rule
def _share_air(channel: Channel, now_s: float) -> None:
    now_s = max(now_s, channel.at_s)  # Live, a transfer may be heard of late.
    if channel.transfers > 0:
        channel.air_s += (now_s - channel.at_s) / channel.transfers
    channel.at_s = now_s


@rule
def _leave(channel: Channel, jobs: Rows[Job], job: int) -> None:
    channel.first = without_job(jobs, channel.first, job)
    channel.transfers -= 1
    if channel.transfers == 0:  # Starting afresh keeps rounding errors from adding up.
        channel.air_s = 0.0
