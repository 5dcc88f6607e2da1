"""A cell's station, manager and devices, as processes on this machine."""

import asyncio
import contextlib
import tempfile
from pathlib import Path

import grpc
from google.protobuf.empty_pb2 import Empty

from offramp.files import replace_file, write_json
from offramp.net.transport import Channels
from offramp.policies.onnx import read_model
from offramp.progress import notes
from offramp.runs.folder import RunFolder
from offramp.runtime.process import in_background
from offramp.wire.v1.cell_pb2_grpc import CellStationStub
from offramp_scm.run import CellPlan, is_complete
from offramp_testbed.launch.children import Child, free_port
from offramp_testbed.launch.supervisor import Monitoring, Supervisor

_PROBE_S = 1.0
_MOST_UNANSWERED_PROBES = 20


async def run_cell(plan: CellPlan, scheduler: str, shards: int, out: Path, monitoring: Monitoring) -> bool:
    """Start the cell's processes, and keep them running until its run is over."""
    supervisor = Supervisor(out, monitoring)
    folder = RunFolder(out)
    address = f"127.0.0.1:{free_port()}"

    async def who_is_late() -> str:
        return "one of the cell's processes"

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "cell.json"
        write_json(file, plan.file.keys())
        station = ["cell", "station", str(file), f"--out={out}", f"--listen={address}", f"--seed={plan.seed}"]
        station.append(f"--time-scale={plan.time_scale}")
        if plan.slots:
            station.append(f"--slots={plan.slots}")
        commands = {"station": station, "manager": ["cell", "manager", *_manager_options(scheduler, Path(scratch))]}
        commands |= {f"devices-{at}": ["cell", "devices", f"--shard={at}/{shards}"] for at in range(shards)}
        async with supervisor.cleaning_up():
            supervisor.start_services(commands, {"BS": address})
            notes.print(f"Processes: the base station at {address}, the manager, and {shards} of devices")
            await supervisor.wait_for_start(folder.manifest_file.exists, who_is_late)
            with notes.status(f"playing {plan.slots:,} slots" if plan.slots else "playing until stopped"):
                async with in_background(kill_when_silent(supervisor.children["station"], address)):
                    # A station that failed, as at a write, would meet the same again.
                    await supervisor.keep_running(lambda: is_complete(out), vital="station")
    return True


async def kill_when_silent(station: Child, address: str, probe_s: float = _PROBE_S) -> None:
    """Kill the station if it stops answering, since only it can end the run.

    One that has never answered may still be reading its journal, and is left alone.
    """
    answered = station.process
    unanswered = 0
    async with contextlib.aclosing(Channels()) as channels:
        while True:
            process = station.process
            try:
                await channels.stub(CellStationStub, address).GetTime(Empty(), timeout=probe_s)
                answered = process
                unanswered = 0
            except grpc.aio.AioRpcError:
                if process is answered:
                    unanswered += 1
                if process is answered and unanswered == _MOST_UNANSWERED_PROBES:
                    notes.print("station does not answer")
                    process.kill()
            await asyncio.sleep(probe_s)


def _manager_options(scheduler: str, scratch: Path) -> list[str]:
    """Return the manager's options. It gets a copy of an actor, so that training again cannot reach the run."""
    if not scheduler.lower().endswith(".onnx"):
        return [f"--scheduler={scheduler}"]
    copy = scratch / "actor.onnx"
    replace_file(copy, read_model(Path(scheduler)))
    return [f"--scheduler={copy}", f"--scheduler-name={scheduler}"]
