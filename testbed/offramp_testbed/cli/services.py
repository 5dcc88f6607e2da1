"""What the services share, as the launcher and Compose start them. Each option here is also an OFFRAMP_* variable."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from offramp.defaults import MAX_SEED
from offramp.errors import InputError
from offramp.net.joining import ShardOptions
from offramp.net.tls import Tls as TlsFiles
from offramp.net.transport import Endpoint, check_loopback, split_address
from offramp.rules import Rules as OwnRules
from offramp.runtime import telemetry
from offramp_testbed.cli import options

BS_ADDRESS = "127.0.0.1:50050"
REDIS_URL = "redis://127.0.0.1:6379"
ANY_PORT = "127.0.0.1:0"
IF_PRIVATE = "give --insecure if the network is private"


def option(name: str, description: str, **more: Any) -> Any:
    """Return a Typer option that can also be set by its OFFRAMP_* variable."""
    variable = f"OFFRAMP_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=description, **more)


Listen = Annotated[str, option("listen", "Where to listen. Port 0 is any free one.", metavar="HOST:PORT")]
Advertise = Annotated[str | None, option("advertise", "Where others reach this process.", metavar="HOST:PORT")]
Insecure = Annotated[bool, option("insecure", "Allow listening beyond loopback, unencrypted.")]
Tls = Annotated[Path | None, option("tls", "Mutual TLS, with ca.pem, cert.pem and key.pem from here.", metavar="DIR")]
Redis = Annotated[str, option("redis", "The Redis server.", metavar="URL")]
Testbed = Annotated[str, option("testbed", "Keeps testbeds that share a Redis apart.", metavar="NAME")]
Bs = Annotated[str, option("bs", "The base station.", metavar="HOST:PORT")]
Shard = Annotated[str, option("shard", "Be the i-th of n processes of this kind, counted from 0.", metavar="i/n")]
Policy = Annotated[str, option("policy", options.POLICY_HELP, metavar="NAME|FILE")]
Share = Annotated[float | None, option("share", options.SHARE_HELP, metavar="X")]
Others = Annotated[str | None, option("others", options.OTHERS_HELP, metavar="NAME|FILE")]
Rules = Annotated[Path | None, option("rules", options.RULES_HELP, metavar="FILE.py")]
Keep = Annotated[
    Path | None,
    option("keep", "Keep a copy of the policy and rules here, for a restart in the same run.", metavar="DIR"),
]
Pipelines = Annotated[
    list[Path] | None,
    option("pipeline", "This host's copy of a pipeline, if not where the BS has it. Repeatable.", metavar="DIR"),
]
Seed = Annotated[int, option("seed", options.SEED_HELP, min=0, max=MAX_SEED, metavar="N")]
TimeScale = Annotated[
    float, option("time-scale", options.TIME_SCALE_HELP, callback=options.check_time_scale, metavar="X")
]
Runs = Annotated[Path, option("runs", "Without --out, a new folder is made here.", metavar="DIR")]
Out = Annotated[Path | None, option("out", "The run folder. An unfinished run in it is picked up.", metavar="DIR")]


def plain_http_address(address: str, name: str, remedy: str | None) -> tuple[str, int]:
    """Return the host and the port. If there is a `remedy` to offer, refuse an address beyond loopback."""
    if remedy:
        check_loopback(address, name, remedy)
    return split_address(address, name)


@dataclass(frozen=True)
class Service:
    """The options that every service ends with."""

    insecure: Insecure = False
    tls: Tls = None
    log_format: Annotated[Literal["text", "json"], option("log-format", options.LOG_FORMAT_HELP)] = "text"
    metrics: Annotated[str | None, option("metrics", "Serve Prometheus metrics here.", metavar="HOST:PORT")] = None
    status_port: Annotated[
        int | None,
        option(
            "status-port", "Say `serving` or `waiting` on this port of 127.0.0.1.", min=1, max=65535, metavar="PORT"
        ),
    ] = None

    def start(self, name: str, listen: str, advertise: str | None = None) -> Endpoint:
        """Start its log and its metrics, and say where it is to listen."""
        telemetry.log_as(name, as_json=self.log_format == "json")
        if self.metrics:
            remedy = None if self.insecure else IF_PRIVATE
            telemetry.serve_metrics(*plain_http_address(self.metrics, "--metrics", remedy))
        return Endpoint(listen, advertise, self.insecure, TlsFiles(self.tls) if self.tls else None, self.status_port)


def shard_options(
    shard: str, bs: str, at: Endpoint, pipelines: list[Path] | None = None, rules: OwnRules | None = None
) -> ShardOptions:
    match = re.fullmatch(r"(\d{1,5})/(\d{1,5})", shard)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard {shard}: write it as i/n with i counted from 0, such as 0/3")
    split_address(bs, "--bs")
    return ShardOptions(int(match[1]), int(match[2]), bs, at, pipelines or (), rules)
