from pathlib import Path
from typing import Annotated

from offramp.net.bus import Bus
from offramp.runtime.process import run_until_stopped
from offramp_bs.serving.service import ServingStation
from offramp_testbed.cli import options, services


def bs(
    listen: services.Listen = services.BS_ADDRESS,
    redis: Annotated[
        str | None, services.option("redis", "Broadcast the servers here. Without it, vehicles ask.", metavar="URL")
    ] = None,
    testbed: services.Testbed = options.DEFAULT_TESTBED,
    keep: Annotated[
        Path | None, services.option("keep", "Keep the rollouts here, so that they outlast a restart.", metavar="DIR")
    ] = None,
    *,
    service: services.Service,
) -> None:
    at = service.start("bs", listen)
    station = ServingStation(Bus(redis, testbed) if redis else None, keep)
    run_until_stopped(lambda: station.run(at))
