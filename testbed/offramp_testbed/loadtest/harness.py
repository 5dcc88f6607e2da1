"""Sets up what a load test needs, and measures offramp and the baseline the same way."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from offramp.errors import RunError
from offramp.model.observation import actor_inputs
from offramp.net.joining import ShardOptions
from offramp.policies import Policy
from offramp.progress import notes
from offramp.runtime.process import in_background
from offramp_testbed.launch.children import Child, free_port, stop
from offramp_testbed.launch.cluster import Cluster
from offramp_testbed.launch.supervisor import PYTHON, START_TIMEOUT_S, Monitoring
from offramp_testbed.loadtest import baseline, ramp
from offramp_testbed.loadtest.trial import Target, Trial
from offramp_testbed.loadtest.vehicles import Vehicles
from offramp_testbed.reporting.words import counted

_WARM_UP = {"rate": 200, "seconds": 1.5}
_GUEST_TIMEOUT_S = 10.0


@dataclass(frozen=True)
class Load:
    """The load to apply. With `limit_ms`, `rate` is where a ramp starts and `seconds` is the length of each step."""

    rate: float
    seconds: float
    limit_ms: float | None
    ramps: int = 1


async def run_load_test(load: Load, policy: Policy, where: ShardOptions, cluster: Cluster | None) -> dict[str, Any]:
    """Measure the cluster's services, or without a cluster the running testbed at `where`, and return the summary."""
    vehicles = Vehicles(where, policy, guest=cluster is None)

    async def drive() -> None:
        await vehicles.run()
        raise RunError("the testbed's run ended before the load test did")

    async with contextlib.AsyncExitStack() as stack:
        scratch, logs = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        # A process that forks while gRPC's threads are at work may never get as far as its program.
        address = f"127.0.0.1:{free_port()}"
        server = Child("baseline", [*PYTHON, baseline.__name__, address], logs)
        stack.push_async_callback(stop, [server])
        if cluster:
            await stack.enter_async_context(cluster.running(scratch, Monitoring()))
        await stack.enter_async_context(in_background(drive()))
        await asyncio.sleep(0)  # Lets the vehicles warm up, which the time limit below is not for.
        try:
            async with asyncio.timeout(START_TIMEOUT_S if cluster else _GUEST_TIMEOUT_S):
                await vehicles.briefed.wait()
        except TimeoutError:
            raise RunError(f"no testbed is playing at {where.bs}; check the address, and --tls") from None
        await Trial(**_WARM_UP).run(vehicles)
        reply_bytes = vehicles.last_outlook.ByteSize()
        bare = await stack.enter_async_context(_baseline(policy, vehicles, reply_bytes, address))
        await Trial(**_WARM_UP).run(bare)
        facts = {"policy": policy.name, "seconds": load.seconds, "reply_bytes": reply_bytes}
        return facts | await _measure(load, {"offramp": vehicles, "baseline": bare})


def _no_inference() -> None:
    """Do nothing, as the baseline of a policy that is no network."""


@contextlib.asynccontextmanager
async def _baseline(policy: Policy, vehicles: Vehicles, reply_bytes: int, address: str) -> AsyncIterator[Target]:
    actor = policy.network
    infer: Callable[[], object] = _no_inference
    if actor:
        infer = actor.bare_call(actor_inputs(vehicles.decider.observations, np.arange(1), actor.layout))
    options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0), ("grpc.max_reconnect_backoff_ms", 200)]
    async with grpc.aio.insecure_channel(address, options) as channel:
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                await baseline.prepare(channel, reply_bytes)
        except TimeoutError:
            raise RunError("the baseline's server did not start") from None
        yield baseline.Baseline(channel, infer)


async def _measure(load: Load, targets: dict[str, Target]) -> dict[str, Any]:
    one_at_a_time = asyncio.Lock()  # The targets take their steps in turn, so a change in the host's load meets both.

    async def step(name: str, rate: float) -> ramp.Step:
        async with one_at_a_time:
            result = await Trial(rate, load.seconds).run(targets[name])
        latency_ms = result["latency_ms"]
        notes.print(
            f"{name} at {rate:,g}/s: p50 {latency_ms['p50']:.2f} ms, p99 {latency_ms['p99']:.2f} ms, "
            f"{counted(result['errors'], 'error')}"
        )
        return result

    if load.limit_ms is None:
        return await step("offramp", load.rate) | {"baseline": await step("baseline", load.rate)}
    ramps: dict[str, list[list[ramp.Step]]] = {name: [] for name in targets}
    for _ in range(load.ramps):
        climbs = (ramp.climb(functools.partial(step, name), load.rate, load.limit_ms) for name in targets)
        for name, steps in zip(targets, await asyncio.gather(*climbs), strict=True):
            ramps[name].append(steps)
    own, bare = (ramp.median_of(ramps[name], load.limit_ms) for name in ("offramp", "baseline"))
    return own | {"limit_ms": load.limit_ms, "baseline": bare}
