"""Redis and the road's services, as processes on this machine."""

import asyncio
import contextlib
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from redis.exceptions import RedisError

from offramp.errors import RunError
from offramp.net.bus import Bus
from offramp.policies import Policy
from offramp.policies.kept import keep_policy
from offramp.progress import notes
from offramp.rules import keep_rules
from offramp.runs.folder import RunFolder, write_scenario
from offramp.runs.journal import Journal
from offramp.runtime.process import in_background
from offramp.wire.v1.base_station_pb2 import JournalEntry
from offramp_bs.run import Plan
from offramp_testbed.launch.children import Child, free_port, stop
from offramp_testbed.launch.redis_server import redis_command
from offramp_testbed.launch.supervisor import POLL_S, Monitoring, Supervisor

_COMMANDS = {
    "rsu": ["rsu"],
    "rv": ["vehicle", "--role", "request"],
    "sv": ["vehicle", "--role", "service"],
    "cloud": ["cloud"],
}


class Cluster:
    """The processes of one run. `processes` is the most to start of each kind of shard."""

    def __init__(self, plan: Plan, policy: Policy, processes: dict[str, int], redis_url: str | None) -> None:
        self._plan = plan
        self._policy = policy
        self._given_redis = redis_url is not None
        self._redis_port = free_port()
        self.bs_address = f"127.0.0.1:{free_port()}"
        testbed = uuid.uuid4().hex[:12]
        redis_url = redis_url or f"redis://127.0.0.1:{self._redis_port}"
        self.bus = Bus(redis_url, testbed)
        self._variables = {"REDIS": redis_url, "TESTBED": testbed, "BS": self.bs_address}
        vehicles = len(plan.resolved.vehicle_ids)
        svs = plan.resolved.service_ids
        members = {
            "rsu": len(plan.resolved.rsu_ids),
            "rv": max(vehicles - len(svs or ()), 1),
            "sv": vehicles if svs is None else len(svs),
        }
        self._processes = {kind: min(count, members[kind]) for kind, count in processes.items()}
        if plan.resolved.scenario.cloud is not None:
            self._processes["cloud"] = 1

    @contextlib.asynccontextmanager
    async def running(
        self, folder: Path, monitoring: Monitoring, is_over: Callable[[], bool] = lambda: False
    ) -> AsyncIterator[None]:
        """Start Redis and the services, keep them running during the block, and stop them after it."""
        supervisor = Supervisor(folder, monitoring)
        with tempfile.TemporaryDirectory() as scratch:
            async with supervisor.cleaning_up():
                try:
                    async with in_background(self._supervise(supervisor, RunFolder(folder), is_over)):
                        await self._start_redis(supervisor)
                        self._start_services(supervisor, folder, Path(scratch) / "scenario.yaml")
                        yield
                finally:
                    await stop(child for name, child in supervisor.children.items() if name != "redis")
                    await self.bus.forget()

    async def _start_redis(self, supervisor: Supervisor) -> None:
        if self._given_redis:
            try:
                await self.bus.ping()
            except RedisError as error:
                raise RunError(f"the Redis of --redis does not answer: {error}") from None
            notes.print("Redis: the server of --redis")
            return None
        description, command = redis_command(self._redis_port)
        notes.print(f"Redis: {description}")
        supervisor.children["redis"] = Child("redis", command, supervisor.logs)
        while True:
            with contextlib.suppress(RedisError):
                return await self.bus.ping()
            await asyncio.sleep(POLL_S)

    def _start_services(self, supervisor: Supervisor, folder: Path, scenario_file: Path) -> None:
        plan = self._plan
        # Processes that are started again load these copies, whatever has been edited since.
        write_scenario(plan.resolved, scenario_file)
        kept = {"POLICY": str(keep_policy(self._policy, scenario_file.parent))}
        if plan.resolved.rules:
            kept["RULES"] = str(keep_rules(plan.resolved.rules, scenario_file.parent))
        bs = ["bs", str(scenario_file), f"--out={folder}", f"--listen={self.bs_address}"]
        bs += [f"--seed={plan.seed}", f"--time-scale={plan.time_scale}", "--one-host"]
        if plan.episodes:
            bs.append(f"--episodes={plan.episodes}")
        commands = {"bs": bs}
        for kind, count in self._processes.items():
            for shard in range(count):
                commands[f"{kind}-{shard}"] = [*_COMMANDS[kind], f"--shard={shard}/{count}"]
        supervisor.start_services(commands, self._variables | kept)
        counts = ", ".join(
            f"{count} {kind if kind == 'cloud' else kind.upper()}" for kind, count in self._processes.items()
        )
        notes.print(f"Processes: the BS at {self.bs_address}, {counts}")

    async def _supervise(self, supervisor: Supervisor, folder: RunFolder, is_over: Callable[[], bool]) -> None:
        entries = Journal(folder.journal_file, JournalEntry).new_entries
        await supervisor.wait_for_start(lambda: any(one.HasField("started") for one in entries()), self._who_is_late)
        await supervisor.keep_running(is_over)

    async def _who_is_late(self) -> str:
        try:
            event = await self.bus.latest_event()
        except RedisError:
            return "redis"
        return ", ".join(event.waiting_for) if event else "bs"
