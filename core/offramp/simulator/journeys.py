"""A subtask's way from its decision to its result, over radio and wires and through a computer."""

import math

from offramp.model.channel import end_transfer, start_transfer, transfer_end_s
from offramp.model.data import is_wired, near_and_far_bytes, returned_bytes, wire_s
from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import rule
from offramp.model.jobs import arrival_tie, with_job, without_job
from offramp.model.kinds import LOCAL, SV
from offramp.model.mobility import distance_m
from offramp.model.ordering import nearest_rsu
from offramp.model.radio import alone_s, downlink_rate_bps, result_from_sv, v2v_rate_bps
from offramp.model.resource import end_computing, join_computer, stop_awaiting
from offramp.model.tasks import compute_locally, end_upload, expect_result
from offramp.model.work import node_of
from offramp.simulator.agenda import (
    COMPUTED,
    TRANSFERRED,
    downlink_entry,
    schedule,
    uplink_entry,
    wake,
    wires_entry,
)
from offramp.simulator.state import State
from offramp.simulator.surroundings import where


@rule
def _schedule_channel(state: State, entry: int) -> None:
    channel = state.channels[entry]
    rv = state.work.progress[channel.first].rv if channel.transfers else 0
    schedule(state, entry, TRANSFERRED, rv, transfer_end_s(channel, state.work.progress))


@rule
def _schedule_wires(episode: Episode, state: State) -> None:
    first = state.work.progress[state.cursor.on_wires]
    is_idle = state.cursor.on_wires == NOBODY
    schedule(state, wires_entry(episode), TRANSFERRED, 0 if is_idle else first.rv, math.inf if is_idle else first.turn)


@rule
def send_by_wire(episode: Episode, state: State, row: int, arrival_s: float) -> None:
    progress = state.work.progress
    state.cursor.on_wires = with_job(progress, state.cursor.on_wires, row, arrival_s, arrival_tie(progress[row]))
    if state.cursor.on_wires == row:
        _schedule_wires(episode, state)


@rule
def start_upload(episode: Episode, state: State, row: int, size_bytes: float, rate_bps: float) -> None:
    progress = state.work.progress[row]
    entry = progress.rv if progress.kind == SV else uplink_entry(episode, progress.via)
    start_transfer(state.channels[entry], state.work.progress, row, state.cursor.now_s, alone_s(size_bytes, rate_bps))
    _schedule_channel(state, entry)


@rule
def end_transfer_on(episode: Episode, state: State, entry: int) -> None:
    if entry == wires_entry(episode):
        row = state.cursor.on_wires
        state.cursor.on_wires = without_job(state.work.progress, row, row)
        _schedule_wires(episode, state)
        joins = is_wired(state.work.progress[row].kind) and state.work.progress[row].compute_end_s == math.inf
        if not joins:
            _start_download(episode, state, row)
    else:
        row = end_transfer(state.channels[entry], state.work.progress)
        if entry >= len(episode.vehicles) or not episode.constants.parallel:  # Else the RV's look takes that entry.
            _schedule_channel(state, entry)
        if entry >= downlink_entry(episode, 0):
            _end_download(episode, state, row)
            return
        joins = _end_upload(episode, state, row)
    if joins:
        _join_server(episode, state, row)


@rule
def _end_upload(episode: Episode, state: State, row: int) -> bool:
    """Whether all its inputs are at its server now."""
    progress, now_s = state.work.progress[row], state.cursor.now_s
    end_upload(episode, state.work, state.rv_states[progress.rv], row, now_s - progress.sent_s)
    if episode.constants.parallel:
        wake(state, progress.rv, now_s)
    else:
        state.rv_states[progress.rv].wake_s = math.inf
    if progress.kind == SV:
        return True
    arrival_s = progress.joined_s
    if progress.server != progress.via:
        near_bytes = near_and_far_bytes(episode, state.work, row)[0]
        relay_s = wire_s(episode, progress.via, progress.server, near_bytes)
        arrival_s = max(arrival_s, now_s + relay_s)
    if arrival_s > now_s:
        send_by_wire(episode, state, row, arrival_s)
    return arrival_s <= now_s


@rule
def _join_server(episode: Episode, state: State, row: int) -> None:
    progress = state.work.progress[row]
    node = node_of(episode, progress.kind, progress.server)
    computer = state.work.computers[node]
    if progress.kind != SV:
        stop_awaiting(computer, progress.cycles)
    end_s = computer.end_s
    join_computer(computer, state.work.progress, row, state.cursor.now_s)
    if computer.end_s != end_s:
        schedule(state, node, COMPUTED, 0, computer.end_s)


@rule
def end_computing_at(episode: Episode, state: State, node: int) -> None:
    constants, now_s = episode.constants, state.cursor.now_s
    row = end_computing(state.work.computers[node], state.work.progress)
    schedule(state, node, COMPUTED, 0, state.work.computers[node].end_s)
    progress, subtask = state.work.progress[row], episode.subtasks[row]
    here = where(episode, progress.rv, now_s)
    if progress.kind == SV:
        rv, sv, there = episode.vehicles[progress.rv].key, episode.vehicles[node], where(episode, node, now_s)
        progress.lost, progress.download_s = result_from_sv(constants, rv, here, sv, there, subtask, now_s)
        back_s = now_s + progress.download_s
    else:
        progress.back_via, out_bytes = nearest_rsu(episode.rsus, state.rsus_by_x, here), returned_bytes(subtask)
        back_s = now_s + wire_s(episode, progress.server, progress.back_via, out_bytes)
        if out_bytes > 0.0:
            send_by_wire(episode, state, row, back_s)
            return
    expect_result(state.work, state.rv_states[progress.rv], row, back_s)
    _wake_by(state, progress.rv, back_s)


@rule
def _start_download(episode: Episode, state: State, row: int) -> None:
    """Of its result once it has been computed, and before that of its far inputs."""
    progress, subtask, now_s = state.work.progress[row], episode.subtasks[row], state.cursor.now_s
    rsu, size_bytes = progress.back_via, subtask.output_bytes
    if not is_wired(progress.kind):
        rsu, size_bytes = progress.via, near_and_far_bytes(episode, state.work, row)[1]
    rv = episode.vehicles[progress.rv].key
    here = where(episode, progress.rv, now_s)
    entry = downlink_entry(episode, rsu)
    rate_bps = downlink_rate_bps(episode.constants, episode.rsus[rsu], rv, here, subtask.key, now_s)
    start_transfer(state.channels[entry], state.work.progress, row, now_s, alone_s(size_bytes, rate_bps))
    _schedule_channel(state, entry)


@rule
def _end_download(episode: Episode, state: State, row: int) -> None:
    progress, now_s = state.work.progress[row], state.cursor.now_s
    if is_wired(progress.kind):
        progress.download_s = now_s - progress.sent_s
        expect_result(state.work, state.rv_states[progress.rv], row, now_s)
        _wake_by(state, progress.rv, now_s)
        return
    progress.fetch_s = now_s - progress.sent_s
    if progress.kind == LOCAL:
        compute_locally(episode, state.work, state.rv_states[progress.rv], row, now_s)
        _wake_by(state, progress.rv, state.work.computers[progress.rv].end_s)
        return
    rv = episode.vehicles[progress.rv]
    sv = episode.vehicles[progress.server]
    there = where(episode, progress.server, now_s)
    away_m, key = distance_m(where(episode, progress.rv, now_s), there.x_m, there.y_m), episode.subtasks[row].key
    rate_bps = v2v_rate_bps(episode.constants, rv.tx_power_w, rv.key, sv.key, away_m, key, now_s)
    near_bytes, far_bytes = near_and_far_bytes(episode, state.work, row)
    start_upload(episode, state, row, near_bytes + far_bytes, rate_bps)


@rule
def _wake_by(state: State, rv: int, time_s: float) -> None:
    """An RV whose radio is held has nothing to decide, and catches up afterwards."""
    if not state.rv_states[rv].uploading and time_s < state.rv_states[rv].wake_s:
        wake(state, rv, time_s)
