"""How a program outside a live run finds its BS: by its address, or by the one that it leaves in the run folder."""

import contextlib
import json
import os
import re
import time
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.errors import InputError, RunError
from offramp.files import write_json
from offramp.net.tls import Tls
from offramp.net.transport import CHANNEL_OPTIONS, RETRY_S, check_loopback, ip_of, split_address
from offramp.runs.folder import LOGS, RunFolder
from offramp.runs.journal import Journal
from offramp.wire.v1.base_station_pb2 import JournalEntry
from offramp.wire.v1.base_station_pb2_grpc import BaseStationStub

StrPath = str | os.PathLike[str]

_ADDRESS = re.compile(r"([\w.-]+|\[[\w:.%]+\]):\d+")
_CALL_S = 2.0
_FILLING_S = 2.0  # A BS copies the scenario's files before it writes run.json.


class NotARoad(RunError):
    """Something answers at `address`, but it is not the BS of a live run on a road."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.address = address

    def __str__(self) -> str:
        return f"what listens at {self.address} is not the BS of a road"


class _NotYet(Exception):
    """Says what is still being waited for."""


def leave_address(folder: RunFolder, address: str, station: str) -> None:
    """Write the BS's address into its run folder. `station` is what it calls itself in `GetTime`."""
    host, port = split_address(address, "the BS's address")
    ip = ip_of(host)
    if ip and ip.is_unspecified:
        host = "127.0.0.1"
    write_json(folder.station_file, {"address": f"{host}:{port}", "station": station})


def leave_word_of_end(folder: RunFolder) -> None:
    write_json(folder.station_file, {"ended": True})


def open_channel(address: str, tls: StrPath | None = None, *, insecure: bool = False) -> grpc.Channel:
    """Return a blocking channel. `tls` is a folder with ca.pem, cert.pem and key.pem."""
    if not _ADDRESS.fullmatch(address):
        raise InputError(f"{address!r} is not an address; write it as HOST:PORT")
    split_address(address, "the address")
    if tls:
        return Tls(Path(tls)).channel(grpc.secure_channel, address, CHANNEL_OPTIONS)
    if not insecure:
        check_loopback(address, "the address", "give `tls`, or `insecure` if the network is private")
    return grpc.insecure_channel(address, CHANNEL_OPTIONS)


def station_channel(
    run: StrPath, timeout_s: float, tls: StrPath | None = None, *, insecure: bool = False
) -> grpc.Channel:
    """Wait for a run's BS to answer, and return the channel. `run` is its run folder, or its HOST:PORT."""
    if not timeout_s >= 0:
        raise InputError(f"the timeout must be 0 or more seconds, not {timeout_s}")
    is_address = isinstance(run, str) and _ADDRESS.fullmatch(run) and not Path(run).is_dir()
    folder = RunFolder(Path(run))
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            address, station = (str(run), None) if is_address else _left_in(folder)
            with contextlib.ExitStack() as on_failure:
                channel = on_failure.enter_context(open_channel(address, tls, insecure=insecure))
                call_s = min(max(deadline_s - time.monotonic(), RETRY_S), _CALL_S)
                answer = _station_at(channel, address, call_s)
                if station in (None, answer):
                    on_failure.pop_all()
                    return channel
            if _left_in(folder) == (address, station):
                raise RunError(f"the BS of {run} is gone, and that of another run now listens at {address}")
        except _NotYet as cause:
            if time.monotonic() >= deadline_s:
                raise RunError(f"no live run at {run} after {timeout_s:g} s: {cause}") from None
            time.sleep(RETRY_S / 2)


def _station_at(channel: grpc.Channel, address: str, timeout_s: float) -> str:
    """Return what the BS at that address calls itself."""
    try:
        return BaseStationStub(channel).GetTime(Empty(), timeout=timeout_s).station
    except grpc.RpcError as error:
        if error.code() == grpc.StatusCode.UNIMPLEMENTED:
            raise NotARoad(address) from None
        raise _NotYet(f"no BS answers at {address}; if one is there, check that both or neither use TLS") from None


def _left_in(folder: RunFolder) -> tuple[str, str]:
    """Return the address that the BS has left in its folder, and what it calls itself."""
    path = folder.path
    try:
        if not path.exists():
            raise _NotYet("there is no such folder")
        if not folder.manifest_file.exists():
            is_new = time.time() - path.stat().st_mtime < _FILLING_S
            if not any(path.iterdir()) or (path / LOGS).is_dir() or is_new:
                raise _NotYet("no run has begun in the folder")
        if folder.manifest().get("mode") != "live" or folder.cell_file.exists():
            raise InputError(f"{path} is not a live run of a road; give a folder of `up` or `bs`")
        left = json.loads(folder.station_file.read_bytes()) if folder.station_file.exists() else {}
        if left.get("ended") or _was_given_up(folder):
            raise RunError(f"the run in {path} has ended")
        if not left:
            raise _NotYet("its BS has not started")
        return str(left["address"]), str(left["station"])
    except InputError:  # It is a ValueError too.
        raise
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}; give a live run's folder, or HOST:PORT") from None
    except (ValueError, KeyError, AttributeError, RecursionError):
        raise InputError(f"{folder.station_file} is no longer as offramp wrote it") from None


def _was_given_up(folder: RunFolder) -> bool:
    """Return whether the run was stopped or killed, has been reported, and has nobody at work on it."""
    if not (folder.summary_file.exists() and folder.journal_file.exists()):
        return False
    with Journal(folder.journal_file, JournalEntry).abandoned() as is_abandoned:
        return is_abandoned
