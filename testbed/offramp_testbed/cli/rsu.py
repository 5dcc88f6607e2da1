from offramp.net.bus import Bus
from offramp.runtime.process import run_until_stopped
from offramp_rsu.service import RsuShard, WiredShard
from offramp_testbed.cli import options, services
from offramp_testbed.launch.run_rules import rules_of_run


def rsu(
    shard: services.Shard = "0/1",
    rules: services.Rules = None,
    keep: services.Keep = None,
    bs: services.Bs = services.BS_ADDRESS,
    redis: services.Redis = services.REDIS_URL,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    listen: services.Listen = services.ANY_PORT,
    advertise: services.Advertise = None,
    pipelines: services.Pipelines = None,
    *,
    service: services.Service,
) -> None:
    at = service.start(f"rsu {shard}", listen, advertise)
    where = services.shard_options(shard, bs, at, pipelines, rules_of_run(rules, keep, redis, testbed))
    run_until_stopped(RsuShard(where, Bus(redis, testbed)).run)


def cloud(
    shard: services.Shard = "0/1",
    rules: services.Rules = None,
    keep: services.Keep = None,
    bs: services.Bs = services.BS_ADDRESS,
    redis: services.Redis = services.REDIS_URL,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    listen: services.Listen = services.ANY_PORT,
    advertise: services.Advertise = None,
    pipelines: services.Pipelines = None,
    *,
    service: services.Service,
) -> None:
    at = service.start("cloud", listen, advertise)
    where = services.shard_options(shard, bs, at, pipelines, rules_of_run(rules, keep, redis, testbed))
    run_until_stopped(WiredShard(where).run)
