"""A cell's results, for people to read."""

from collections.abc import Iterator, Mapping
from typing import Any

from offramp_testbed.reporting.narrative import Account
from offramp_testbed.reporting.tables import counted, scheduler_table
from offramp_testbed.reporting.terminal import new_table, out, print_folder, print_sentences, print_table

_MOST_DEVICES_SHOWN = 50


def print_result(result: Mapping[str, Any]) -> None:
    """Of `solve`, `train` or `compare`."""
    if not result["feasible"]:
        out.print(_infeasible(result))
    elif "schedulers" in result:
        print_table(scheduler_table(result["schedulers"]))
    else:
        _print_solution(result)


def _print_solution(solved: Mapping[str, Any]) -> None:
    table = new_table("device", "offloaded bits", "air time ms", "power mW", "energy mJ")
    devices = solved["devices"]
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


def _infeasible(result: Mapping[str, Any]) -> str:
    return f"No schedule is feasible: {result['cause']}."


def training_account(result: Mapping[str, Any]) -> Account:
    if not result["feasible"]:
        return Account(_infeasible(result))
    gap = "" if result["gap"] is None else f", {result['gap']:z,.1%} over the optimum"
    return Account(f"The trained scheduler takes {result['energy_j'] * 1000:.4g} mJ{gap}.")


def print_live_cell(summary: Mapping[str, Any]) -> None:
    told = live_cell_account(summary)
    print_sentences([told.finding, *told.remarks, *told.warnings])
    print_folder(summary)


def live_cell_account(summary: Mapping[str, Any]) -> Account:
    """Older summaries have no `compared`, `restarts`, `complete` or `clock`."""
    finding = "No task finished."
    warnings = []
    remarks = []
    if summary["finished"]:
        finding = f"{summary['scheduler']}: {summary['slot_energy_j'] * 1000:.4g} mJ a slot."
        latency = summary["scheduling_latency_ms"]
        remarks += [*_gap(summary), f"Scheduling latency: p50 {latency['p50']:.2f} ms, p99 {latency['p99']:.2f} ms."]
    counts = [
        counted(summary["missed"], "missed deadline"),
        counted(summary["late"], "late request"),
        counted(summary["fallbacks"], "fallback"),
        *([counted(summary["restarts"], "restart")] if "restarts" in summary else []),
        counted(summary["infeasible_slots"], "infeasible slot"),
    ]
    lost = f", {summary['lost']:,} lost" if summary["lost"] else ""
    tasks = f"{summary['finished']:,} of {counted(summary['released'], 'task')} finished{lost}"
    remarks += [f"{tasks}; {', '.join(counts)}.", *(f"The first was {cause}." for cause in summary["causes"][:1])]
    if summary["slots"] and not summary.get("complete", True):
        warnings.append(f"The run ended before its {counted(summary['slots'], 'slot')} had been played.")
    clock = summary.get("clock")
    if clock and not clock["kept_up"]:
        warnings.append(
            f"This machine did not keep up with the cell's clock: it held up {counted(clock['tasks_behind'], 'task')}, "
            f"so these figures describe the machine. Use --time-scale {clock['suggested_time_scale']:g}."
        )
    return Account(finding, warnings, remarks)


def _gap(summary: Mapping[str, Any]) -> Iterator[str]:
    if "compared" not in summary:
        if summary["gap"] is not None:
            yield f"The slots that it scheduled took {summary['gap']:z,.1%} more than their optimum."
        return
    compared = summary["compared"]
    if compared["slots"]:
        more = "" if summary["gap"] is None else f": a gap of {summary['gap']:z,.1%}"
        yield (
            f"The tasks of {counted(compared['slots'], 'feasible slot')} took {compared['energy_j'] * 1000:.4g} mJ, "
            f"and their optimum is {compared['optimal_j'] * 1000:.4g} mJ{more}."
        )
    if summary["why_no_gap"]:
        yield f"There is no fair gap: {summary['why_no_gap']}."
