"""`offramp up`: starts Redis and the services on this machine, observes them, and leaves nothing running."""

import asyncio
import contextlib
import shutil
import sys
import tempfile
import time
import uuid
from pathlib import Path

from redis.exceptions import RedisError

from offramp.episodes import World
from offramp.errors import RunError
from offramp.policies import Policy, check_script
from offramp.run_folder import LOGS, scenario_text
from offramp.wire.bus import Bus
from offramp.wire.process import in_background
from offramp.wire.v1.base_station_pb2 import RunEvent
from offramp_bs.run import Plan, check_live_size
from offramp_testbed import terminal
from offramp_testbed.children import Child, free_port, stop
from offramp_testbed.observer import Observer
from offramp_testbed.precompile import precompile
from offramp_testbed.redis_server import redis_command

START_TIMEOUT_S = 120.0

_POLL_S = 0.1
_COMMANDS = {"rsu": ["rsu"], "rv": ["vehicle", "--role", "request"], "sv": ["vehicle", "--role", "service"]}


class Launcher:
    def __init__(self, plan: Plan, policy: Policy, processes: dict[str, int], redis_url: str | None) -> None:
        self._plan, self._policy, self._given_redis_url = plan, policy, redis_url
        self._testbed = uuid.uuid4().hex[:12]
        self._redis_port = free_port()
        self._redis_url = redis_url or f"redis://127.0.0.1:{self._redis_port}"
        self._bus = Bus(self._redis_url, self._testbed)
        self._children: dict[str, Child] = {}
        self.observer = Observer(policy)

        setting = plan.setting
        world = World(setting, plan.seed, scripted=check_script(policy.name, setting))
        check_live_size(world)
        # Compile once, here, and not in every process at once. A script that cannot be followed shows now too.
        with terminal.notes.status("preparing; the first run compiles the model"):
            precompile(world, policy)
        vehicles, svs = len(setting.vehicle_ids), setting.service_ids
        members = {
            "rsu": len(setting.rsu_ids),
            "rv": vehicles - len(svs or ()),
            "sv": vehicles if svs is None else len(svs),
        }
        self._processes = {kind: min(count, max(members[kind], kind == "rv")) for kind, count in processes.items()}

    async def run(self, folder: Path) -> bool:
        """Return once the last episode is reported."""
        logs = folder / LOGS
        logs.mkdir()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                async with in_background(self._supervise()):
                    await self._start_redis(logs)
                    self._start_services(folder, Path(scratch) / "scenario.yaml")
                    await self.observer.watch(self._bus, folder)
        finally:
            # The BS goes first and notes when the run ended. Redis goes last.
            await stop(child for name, child in self._children.items() if name == "bs")
            await stop(child for name, child in self._children.items() if name != "redis")
            await self._bus.forget()
            await stop(self._children.values())
            if not (folder / "run.json").exists():
                shutil.rmtree(logs)
        return True

    async def _start_redis(self, logs: Path) -> None:
        if self._given_redis_url:
            try:
                await self._bus.ping()
            except RedisError as error:
                raise RunError(f"the Redis of --redis does not answer: {error}") from None
            terminal.notes.print("Redis: the server of --redis")
            return None
        description, command = redis_command(self._redis_port)
        terminal.notes.print(f"Redis: {description}")
        self._children["redis"] = Child("redis", command, logs)
        while True:
            with contextlib.suppress(RedisError):
                return await self._bus.ping()
            await asyncio.sleep(_POLL_S)

    def _start_services(self, folder: Path, scenario_file: Path) -> None:
        plan, bs_address = self._plan, f"127.0.0.1:{free_port()}"
        scenario_file.write_bytes(scenario_text(plan.setting))
        commands = {"bs": ["bs", str(scenario_file), f"--out={folder}", f"--listen={bs_address}"]}
        commands["bs"] += [f"--seed={plan.seed}", f"--time-scale={plan.time_scale}"]
        commands["bs"] += [f"--episodes={plan.episodes}"] if plan.episodes else []
        for kind, count in self._processes.items():
            commands |= {f"{kind}-{shard}": [*_COMMANDS[kind], f"--shard={shard}/{count}"] for shard in range(count)}
        # Variables, because a Redis URL may hold a password, and anyone can read a command line.
        variables = {"REDIS": self._redis_url, "TESTBED": self._testbed, "BS": bs_address, "POLICY": self._policy.name}
        variables = {f"OFFRAMP_{name}": value for name, value in variables.items()}
        for name, command in commands.items():
            program = [sys.executable, "-P", "-m", "offramp_testbed", *command]
            self._children[name] = Child(name, program, folder / LOGS, variables)
        counts = ", ".join(f"{count} {kind.upper()}" for kind, count in self._processes.items())
        terminal.notes.print(f"Processes: the BS, {counts}")

    async def _supervise(self) -> None:
        deadline_s = time.monotonic() + START_TIMEOUT_S
        while True:
            starting = self.observer.event.phase in (RunEvent.PHASE_UNSPECIFIED, RunEvent.PHASE_WAITING)
            for child in self._children.values():
                if child.process.poll():
                    raise child.failure("failed to start" if starting else "died")
            if starting and time.monotonic() > deadline_s:
                waiting_for = ", ".join(self.observer.event.waiting_for) if "bs" in self._children else "redis"
                raise RunError(f"{waiting_for} did not start within {START_TIMEOUT_S:.0f} s")
            await asyncio.sleep(_POLL_S)
