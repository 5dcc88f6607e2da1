from typing import Annotated, Literal

from offramp.defaults import DEFAULT_POLICY
from offramp.runtime.process import run_until_stopped
from offramp_testbed.cli import options, services
from offramp_testbed.launch.run_policy import policy_of_run
from offramp_testbed.launch.run_rules import rules_of_run
from offramp_vehicle.rv_shard import RvShard
from offramp_vehicle.sv_shard import SvShard


def vehicle(
    role: Annotated[
        Literal["request", "service"],
        services.option("role", "Request vehicles have tasks, and service vehicles lend their CPUs."),
    ],
    shard: services.Shard = "0/1",
    policy: services.Policy = DEFAULT_POLICY,
    share: services.Share = None,
    others: services.Others = None,
    rules: services.Rules = None,
    keep: services.Keep = None,
    redis: services.Redis = services.REDIS_URL,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    bs: services.Bs = services.BS_ADDRESS,
    listen: services.Listen = services.ANY_PORT,
    advertise: services.Advertise = None,
    pipelines: services.Pipelines = None,
    *,
    service: services.Service,
) -> None:
    at = service.start(f"{role[0]}v {shard}", listen, advertise)
    where = services.shard_options(shard, bs, at, pipelines, rules_of_run(rules, keep, redis, testbed))
    if role == "service":
        run_until_stopped(SvShard(where).run)
    else:
        run_until_stopped(RvShard(where, policy_of_run(policy, share, others, keep, redis, testbed)).run)
