"""A cell's results, for people to read."""

from collections.abc import Mapping
from typing import Any

from offramp_testbed.terminal import counted, new_table, out, print_folder

_MOST_DEVICES_SHOWN = 50


def print_result(result: Mapping[str, Any]) -> None:
    """Of `solve`, `train` or `compare`."""
    if not result["feasible"]:
        out.print(f"No schedule is feasible: {result['cause']}.")
    elif "schedulers" in result:
        _print_schedulers(result["schedulers"])
    else:
        _print_solution(result)


def _print_solution(solved: Mapping[str, Any]) -> None:
    table, devices = new_table("device", "offloaded bits", "air time ms", "power mW", "energy mJ"), solved["devices"]
    for one in devices[:_MOST_DEVICES_SHOWN]:
        figures = (f"{one[key] * 1000:.4g}" for key in ("air_time_s", "tx_power_w", "energy_j"))
        table.add_row(one["id"], f"{one['offloaded_bits']:,.0f}", *figures)
    out.print(table, soft_wrap=False)
    if len(devices) > _MOST_DEVICES_SHOWN:
        out.print(f"… {len(devices):,} in all; --json has them.")
    out.print(
        f"\nThe optimum takes {solved['optimal_energy_j'] * 1000:.6g} mJ, and {solved['server_cycles_used']:.4g} of "
        f"the server's cycles. Minimum offloading takes {solved['minimum_offloading_energy_j'] * 1000:.6g} mJ."
    )


def _print_schedulers(schedulers: Mapping[str, Any]) -> None:
    table = new_table("scheduler", "energy mJ", "over the optimum", "of the way from minimum")
    for name, one in schedulers.items():
        shares = ("" if one[key] is None else f"{one[key]:z,.1%}" for key in ("gap", "way_closed"))
        table.add_row(name, f"{one['energy_j'] * 1000:.4g}", *shares)
    out.print(table, soft_wrap=False)


def print_live_cell(summary: Mapping[str, Any]) -> None:
    if summary["finished"]:
        line = f"{summary['scheduler']}: {summary['slot_energy_j'] * 1000:.4g} mJ a slot"
        if summary["gap"] is not None:
            line += f"; the slots that it scheduled took {summary['gap']:z,.1%} more than their optimum"
        latency = summary["scheduling_latency_ms"]
        out.print(f"{line}.\nScheduling latency: p50 {latency['p50']:.2f} ms, p99 {latency['p99']:.2f} ms.")
    counts = (
        counted(summary["missed"], "missed deadline"),
        counted(summary["late"], "late request"),
        counted(summary["fallbacks"], "fallback"),
        counted(summary["infeasible_slots"], "infeasible slot"),
    )
    out.print(f"{summary['finished']:,} of {counted(summary['released'], 'task')} finished; {', '.join(counts)}.")
    for cause in summary["causes"][:1]:
        out.print(f"The first was {cause}.")
    print_folder(summary)
