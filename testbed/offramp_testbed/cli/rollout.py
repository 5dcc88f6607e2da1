from collections.abc import Mapping
from typing import Annotated, Any

import typer

from offramp.progress import PlainConsole
from offramp_testbed.cli import options, services
from offramp_testbed.launch.rollout import roll_out

_MOST_IDS_SHOWN = 10
_LONG_WAIT_S = 300
_UNITS_S = {"hours": 3600, "minutes": 60, "seconds": 1}


def rollout(
    run: Annotated[str, typer.Argument(help="A live run's folder, or its BS's HOST:PORT.", show_default=False)],
    policy: Annotated[str, typer.Option(metavar="NAME|FILE", help="A built-in policy, or FILE.onnx.")],
    share: Annotated[
        float, typer.Option(metavar="X", help="The share of the RVs that get it. The rest keep what they have.")
    ] = 1.0,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for the run's BS.")] = 30.0,
    tls: services.Tls = None,
    insecure: Annotated[bool, services.option("insecure", "Allow a BS beyond loopback, unencrypted.")] = False,
    as_json: options.Json = False,
) -> None:
    options.print_result(roll_out(run, policy, share, timeout, tls, insecure=insecure), _print, as_json)


def _print(result: Mapping[str, Any]) -> None:
    vehicles = result["vehicles"]
    ids = ", ".join(vehicles[:_MOST_IDS_SHOWN])
    if len(vehicles) > _MOST_IDS_SHOWN:
        ids += ", …"
    console = PlainConsole()
    console.print(
        f"From episode {result['episode']} on, {result['policy']} will decide for {len(vehicles):,} of the RVs: {ids}."
    )
    console.print(f"That episode begins {_when(result['begins_in_s'])}. Until then, nothing changes.")
    if result["begins_in_s"] > _LONG_WAIT_S:
        console.print("For rollouts that begin sooner, give a run fewer `slots`, and more --episodes or --forever.")


def _when(wait_s: float) -> str:
    for unit, unit_s in _UNITS_S.items():
        if wait_s >= 2 * unit_s:
            return f"in about {wait_s / unit_s:,.0f} {unit}, when the present one has ended"
    return "as soon as the tasks under way have ended"
