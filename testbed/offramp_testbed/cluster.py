"""Redis and the services as processes on this machine. It restarts what dies, and leaves nothing running."""

import asyncio
import contextlib
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from redis.exceptions import RedisError

from offramp.errors import RunError
from offramp.run_folder import LOGS, RunFolder, scenario_text
from offramp.wire.bus import Bus
from offramp.wire.journal import JournalReader
from offramp.wire.process import in_background
from offramp_bs.run import Plan
from offramp_testbed import terminal
from offramp_testbed.children import Child, free_port, stop
from offramp_testbed.redis_server import redis_command

START_TIMEOUT_S = 120.0
PYTHON = [sys.executable, "-P", "-m"]

_POLL_S = 0.1
_COMMANDS = {"rsu": ["rsu"], "rv": ["vehicle", "--role", "request"], "sv": ["vehicle", "--role", "service"]}


class Cluster:
    """`processes` is how many to start of each kind of shard, at most."""

    def __init__(self, plan: Plan, policy_name: str, processes: dict[str, int], redis_url: str | None) -> None:
        self._plan, self._given_redis = plan, redis_url is not None
        self._redis_port, self.bs_address, testbed = free_port(), f"127.0.0.1:{free_port()}", uuid.uuid4().hex[:12]
        redis_url = redis_url or f"redis://127.0.0.1:{self._redis_port}"
        self.bus = Bus(redis_url, testbed)
        # Variables, because a Redis URL may hold a password, and anyone can read a command line.
        variables = {"REDIS": redis_url, "TESTBED": testbed, "BS": self.bs_address, "POLICY": policy_name}
        self._variables = {f"OFFRAMP_{name}": value for name, value in variables.items()}
        self._children: dict[str, Child] = {}
        vehicles, svs = len(plan.setting.vehicle_ids), plan.setting.service_ids
        members = {
            "rsu": len(plan.setting.rsu_ids),
            "rv": max(vehicles - len(svs or ()), 1),
            "sv": vehicles if svs is None else len(svs),
        }
        self._processes = {kind: min(count, members[kind]) for kind, count in processes.items()}

    @contextlib.asynccontextmanager
    async def running(self, folder: Path, is_over: Callable[[], bool] = lambda: False) -> AsyncIterator[None]:
        logs = folder / LOGS
        logs.mkdir()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                async with in_background(self._supervise(RunFolder(folder), is_over)):
                    await self._start_redis(logs)
                    self._start_services(folder, Path(scratch) / "scenario.yaml")
                    yield
        finally:
            await stop(child for name, child in self._children.items() if name != "redis")
            await self.bus.forget()
            await stop(self._children.values())
            if not RunFolder(folder).manifest_file.exists():
                shutil.rmtree(logs)

    async def _start_redis(self, logs: Path) -> None:
        if self._given_redis:
            try:
                await self.bus.ping()
            except RedisError as error:
                raise RunError(f"the Redis of --redis does not answer: {error}") from None
            terminal.notes.print("Redis: the server of --redis")
            return None
        description, command = redis_command(self._redis_port)
        terminal.notes.print(f"Redis: {description}")
        self._children["redis"] = Child("redis", command, logs)
        while True:
            with contextlib.suppress(RedisError):
                return await self.bus.ping()
            await asyncio.sleep(_POLL_S)

    def _start_services(self, folder: Path, scenario_file: Path) -> None:
        plan = self._plan
        scenario_file.write_bytes(scenario_text(plan.setting))
        commands = {"bs": ["bs", str(scenario_file), f"--out={folder}", f"--listen={self.bs_address}"]}
        commands["bs"] += [f"--seed={plan.seed}", f"--time-scale={plan.time_scale}"]
        commands["bs"] += [f"--episodes={plan.episodes}"] if plan.episodes else []
        for kind, count in self._processes.items():
            commands |= {f"{kind}-{shard}": [*_COMMANDS[kind], f"--shard={shard}/{count}"] for shard in range(count)}
        for name, command in commands.items():
            self._children[name] = Child(name, [*PYTHON, "offramp_testbed", *command], folder / LOGS, self._variables)
        counts = ", ".join(f"{count} {kind.upper()}" for kind, count in self._processes.items())
        terminal.notes.print(f"Processes: the BS at {self.bs_address}, {counts}")

    async def _supervise(self, folder: RunFolder, is_over: Callable[[], bool]) -> None:
        await self._see_through_start(folder)
        while True:
            for child in self._children.values():
                if child.process.poll() is not None and not is_over():
                    # Exit code 2 is wrong input, which a restart would meet again.
                    if child.process.returncode == 2 or child.keeps_dying:
                        raise child.failure("cannot go on")
                    terminal.notes.print(f"{child.name} ended ({child.ending}); starting it again")
                    child.start()
            await asyncio.sleep(_POLL_S)

    async def _see_through_start(self, folder: RunFolder) -> None:
        """Until the journal says that the first episode has begun, a service's end is final."""
        deadline_s, journal = time.monotonic() + START_TIMEOUT_S, JournalReader(folder.journal_file)
        while True:
            ended = [child for child in self._children.values() if child.process.poll() is not None]
            if any(entry.HasField("started") for entry in journal.new_entries()):
                return
            if ended:
                raise ended[0].failure("failed to start")
            if time.monotonic() > deadline_s:
                raise RunError(f"{await self._who_is_late()} did not start within {START_TIMEOUT_S:.0f} s")
            await asyncio.sleep(_POLL_S)

    async def _who_is_late(self) -> str:
        try:
            event = await self.bus.latest_event()
        except RedisError:
            return "redis"
        return ", ".join(event.waiting_for) if event else "bs"
