"""One service each, as the launcher and Compose start them. Every option is also an OFFRAMP_* variable."""

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from offramp.defaults import DEFAULT_POLICY, MAX_SEED
from offramp.errors import InputError
from offramp_testbed.cli import options

if TYPE_CHECKING:
    from offramp.wire.shard import ShardOptions
    from offramp.wire.transport import Endpoint

BS_ADDRESS = "127.0.0.1:50050"
REDIS_URL = "redis://127.0.0.1:6379"


def _option(name: str, description: str, **more: Any) -> Any:
    variable = f"OFFRAMP_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=description, **more)


Listen = Annotated[str, _option("listen", "Port 0 is any free one.", metavar="HOST:PORT")]
Advertise = Annotated[str | None, _option("advertise", "Where others reach this process.", metavar="HOST:PORT")]
Insecure = Annotated[bool, _option("insecure", "Allow listening beyond loopback, unencrypted.")]
Tls = Annotated[Path | None, _option("tls", "Mutual TLS, with ca.pem, cert.pem and key.pem from here.", metavar="DIR")]
Redis = Annotated[str, _option("redis", "The Redis server.", metavar="URL")]
Testbed = Annotated[str, _option("testbed", "Keeps testbeds that share a Redis apart.", metavar="NAME")]
Bs = Annotated[str, _option("bs", "The base station.", metavar="HOST:PORT")]
Shard = Annotated[str, _option("shard", "Host every n-th member, starting with the i-th.", metavar="i/n")]
Policy = Annotated[str, _option("policy", options.POLICY_HELP, metavar="NAME|FILE")]


def log_as(name: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {name} %(levelname)s %(message)s")
    for package in ("offramp", "offramp_bs", "offramp_rsu", "offramp_vehicle", "offramp_testbed"):
        logging.getLogger(package).setLevel(logging.INFO)


def endpoint(listen: str, advertise: str | None, insecure: bool, tls: Path | None) -> "Endpoint":
    from offramp.wire import tls as security
    from offramp.wire.transport import Endpoint

    return Endpoint(listen, advertise, insecure, security.Tls(tls) if tls else None)


def shard_options(shard: str, bs: str, at: "Endpoint") -> "ShardOptions":
    from offramp.wire.shard import ShardOptions
    from offramp.wire.transport import split_address

    match = re.fullmatch(r"(\d{1,5})/(\d{1,5})", shard)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard {shard}: write it as i/n with i counted from 0, such as 0/3")
    split_address(bs, "--bs")
    return ShardOptions(int(match[1]), int(match[2]), bs, at)


def bs(
    scenario: Annotated[Path | None, typer.Argument(envvar="OFFRAMP_SCENARIO", help=options.SCENARIO_HELP)] = None,
    overrides: Annotated[list[str] | None, _option("set", options.SET_HELP, metavar="KEY=VALUE")] = None,
    seed: Annotated[int, _option("seed", "The seed.", min=0, max=MAX_SEED, metavar="N")] = 0,
    episodes: Annotated[int | None, _option("episodes", "Without it, until stopped.", min=1, metavar="N")] = None,
    time_scale: Annotated[float, _option("time-scale", options.TIME_SCALE_HELP, callback=options.check_time_scale)] = 1,
    out: Annotated[
        Path | None, _option("out", "The run folder. An unfinished run in it is picked up.", metavar="DIR")
    ] = None,
    runs: Annotated[Path, _option("runs", "Without --out, a new folder is made here.", metavar="DIR")] = Path("runs"),
    redis: Redis = REDIS_URL,
    testbed: Testbed = options.DEFAULT_TESTBED,
    listen: Listen = BS_ADDRESS,
    insecure: Insecure = False,
    tls: Tls = None,
) -> None:
    """Run the base station, which holds the scenario and the clock."""
    from offramp.files import new_folder_in
    from offramp.scenario import load_scenario
    from offramp.wire.bus import Bus
    from offramp.wire.process import run_until_stopped

    log_as("bs")
    setting, bus = load_scenario(scenario, overrides or ()), Bus(redis, testbed)
    at = endpoint(listen, None, insecure, tls)

    from offramp_bs.run import Plan, Run
    from offramp_bs.service import BaseStation, crashed_run

    async def serve() -> None:
        plan = Plan(setting, seed, episodes, time_scale)
        folder = out or await crashed_run(bus, plan, runs.absolute()) or new_folder_in(runs)
        await BaseStation(Run(plan, folder.absolute()), at, bus).run()

    run_until_stopped(serve)


def rsu(
    shard: Shard = "0/1",
    bs: Bs = BS_ADDRESS,
    redis: Redis = REDIS_URL,
    testbed: Testbed = options.DEFAULT_TESTBED,
    listen: Listen = "127.0.0.1:0",
    advertise: Advertise = None,
    insecure: Insecure = False,
    tls: Tls = None,
) -> None:
    """Run a shard of the roadside units."""
    from offramp.wire.bus import Bus
    from offramp.wire.process import run_until_stopped
    from offramp_rsu.service import RsuShard

    log_as(f"rsu {shard}")
    run_until_stopped(
        RsuShard(shard_options(shard, bs, endpoint(listen, advertise, insecure, tls)), Bus(redis, testbed)).run
    )


def vehicle(
    role: Annotated[Literal["request", "service"], _option("role", "Vehicles with tasks, or that lend their CPU.")],
    shard: Shard = "0/1",
    policy: Policy = DEFAULT_POLICY,
    bs: Bs = BS_ADDRESS,
    listen: Listen = "127.0.0.1:0",
    advertise: Advertise = None,
    insecure: Insecure = False,
    tls: Tls = None,
) -> None:
    """Run a shard of the request vehicles or of the service vehicles."""
    from offramp.wire.process import run_until_stopped

    log_as(f"{role[0]}v {shard}")
    where = shard_options(shard, bs, endpoint(listen, advertise, insecure, tls))
    if role == "service":
        from offramp_vehicle.sv_shard import SvShard

        run_until_stopped(SvShard(where).run)
    else:
        from offramp.policies import load_policy

        chooser = load_policy(policy)
        from offramp_vehicle.rv_shard import RvShard

        run_until_stopped(RvShard(where, chooser).run)
