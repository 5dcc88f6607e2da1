from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer

from offramp.errors import RunError
from offramp.progress import PlainConsole
from offramp.text import printable
from offramp_testbed.cli import options, services
from offramp_testbed.launch.rollout import roll_out

_MOST_IDS_SHOWN = 10
_LONG_WAIT_S = 300
_UNITS_S = {"hours": 3600, "minutes": 60, "seconds": 1}


def rollout(
    run: Annotated[str, typer.Argument(help="A live run's folder, or any BS's HOST:PORT.", show_default=False)],
    policy: Annotated[str, typer.Option(metavar="NAME|FILE", help="A built-in policy, or FILE.onnx.")],
    share: Annotated[
        float, typer.Option(metavar="X", help="The share of the RVs that get it. The rest keep what they have.")
    ] = 1.0,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long to wait for the run's BS.")] = 30.0,
    tls: services.Tls = None,
    insecure: Annotated[bool, services.option("insecure", "Allow a BS beyond loopback, unencrypted.")] = False,
    as_json: options.Json = False,
) -> None:
    result = roll_out(run, policy, share, timeout, tls, insecure=insecure)
    options.print_result(result, _print if "episode" in result else _print_serving, as_json)
    if failures := result.get("failures"):
        vehicle = min(failures)
        raise RunError(f"{len(failures):,} of the vehicles cannot use it; {vehicle} says: {failures[vehicle]}")


def _ids(vehicles: Sequence[str]) -> str:
    ids = printable(", ".join(vehicles[:_MOST_IDS_SHOWN]))
    return f"{ids}, …" if len(vehicles) > _MOST_IDS_SHOWN else ids


def _print_serving(result: Mapping[str, Any]) -> None:
    console = PlainConsole()
    using = sorted(set(result["vehicles"]) - set(result["unconfirmed"]))
    line = f"{result['policy']} now decides for {len(using):,} of the {result['present']:,} vehicles that are present"
    console.print(f"{line}: {_ids(using)}." if using else f"{line}.")
    if silent := sorted(set(result["unconfirmed"]) - set(result["failures"])):
        console.print(f"{len(silent):,} more will get it when they next reach the BS: {_ids(silent)}.")
    who = "Vehicles" if result["share"] == 1 else "Some of the vehicles"
    console.print(f"{who} that join later get it too.")


def _print(result: Mapping[str, Any]) -> None:
    vehicles = result["vehicles"]
    ids = _ids(vehicles)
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
