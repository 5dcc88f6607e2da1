"""A live run's summary, for people to read."""

from collections.abc import Iterator, Mapping
from typing import Any

from offramp.defaults import PROTOCOL
from offramp_testbed.reporting.narrative import Account, means_in_words, overload, rollouts
from offramp_testbed.reporting.refusals import mishaps_in_words
from offramp_testbed.reporting.tables import counted, fleet_label, live_rows
from offramp_testbed.reporting.terminal import print_arms, print_figures, print_folder, print_overload, print_sentences

_COUNTED = ("refusal", "fallback", "lost_result", "restart")


def gap_in_words(summary: Mapping[str, Any]) -> str:
    twin = summary["simulated"]
    if summary["lost"]:
        return (
            f"This run has no fair gap to its twin: it lost {counted(summary['lost'], 'task')}. Each has missed its "
            "deadline, and is in no mean of cost, delay or energy."
        )
    if summary["unfinished"]:
        return (
            f"This run has no fair gap to its twin: it was stopped with {counted(summary['unfinished'], 'task')} "
            "unfinished, so the means favour the quick ones."
        )
    if not twin:
        return "This run's twin was not simulated to the end, so it has no gap."
    if not twin["mean_cost"]:
        return "The twin costs nothing, so there is no gap."
    return f"The live cost is {summary['mean_cost'] / twin['mean_cost'] - 1:+.1%} from its simulated twin's."


def _shares_in_words(summary: Mapping[str, Any]) -> str:
    ideal = summary["ideal"]["mean_cost"]
    twin = summary["simulated"]["mean_cost"]
    machine = "" if summary["gap"] is None else f", and this machine {summary['mean_cost'] - twin:+.4f}"
    return f"The model alone costs {ideal:.4f}. Stale state, the network and faults add {twin - ideal:+.4f}{machine}."


def _remarks(summary: Mapping[str, Any]) -> Iterator[str]:
    if summary["finished"]:
        if (summary["simulated"] or {}).get("engine") == PROTOCOL:
            yield _shares_in_words(summary)
        latency = summary["decision_latency_ms"]
        yield f"Decision latency: p50 {latency['p50']:.2f} ms, p99 {latency['p99']:.2f} ms."
    counts = ", ".join(counted(summary[f"{noun}s"], noun.replace("_", " ")) for noun in _COUNTED)
    rest = "".join(f", {summary[fate]:,} {fate}" for fate in ("lost", "unfinished") if summary[fate])
    yield f"{summary['finished']:,} of {counted(summary['released'], 'released task')} finished{rest}; {counts}."
    yield from mishaps_in_words(summary)
    outage_s = summary.get("snapshot_outage_s")
    if outage_s:
        yield f"For {outage_s:.1f} s, some RSU had no snapshot from the BS, so its RVs knew of no other server."
    if summary.get("simulations") == "skipped":
        yield "Some simulations were skipped, and are left out."
    if summary.get("payload_bytes") or summary.get("outputs_checked"):
        checked = counted(summary["outputs_checked"], "output")
        wrong = summary["outputs_wrong"]
        yield f"Tensors carried: {summary['payload_bytes'] / 1e6:,.1f} MB. {checked} checked, {wrong:,} wrong."


def _lateness(summary: Mapping[str, Any]) -> Iterator[str]:
    clock = summary["clock"]
    if clock["kept_up"] is False:
        overrun = clock.get("work_overrun")
        work = f" and real work {overrun:.0%}" if overrun else ""
        added = f"deciding added {clock['decision_overhead']:.0%}{work} to the delay"
        excess = clock.get("excess_delay")
        if excess is not None:
            added = f"tasks took {1 + excess:.2f} times as long as in the twin, and {added}"
        has_failed = summary["restarts"] or summary.get("snapshot_outage_s")
        remedy = f"Use --time-scale {clock['suggested_time_scale']:g}."
        yield (
            f"This machine did not keep up with the scenario's clock: {added}, so these figures describe the machine. "
            f"{'Some of its services failed during the run.' if has_failed else remedy}"
        )


def _rollouts_not_begun(summary: Mapping[str, Any]) -> Iterator[str]:
    for one in summary.get("rollouts_not_begun", ()):
        was_replaced = one["episode"] < summary["episodes"]
        why = "a later rollout replaced it" if was_replaced else "the run ended"
        yield f"The rollout of {one['policy']} never began: {why} before episode {one['episode']}."


def _failed_tasks(summary: Mapping[str, Any]) -> Iterator[str]:
    failed = summary.get("tasks_failed")
    if failed:
        yield f"{counted(failed, 'finished task')} gave no outputs. The first was {summary['first_task_failure']}"


def live_account(summary: Mapping[str, Any]) -> Account:
    finding = means_in_words(summary) if summary["finished"] else "No task finished."
    warnings = [
        *_failed_tasks(summary),
        *_lateness(summary),
        *_rollouts_not_begun(summary),
        *overload({fleet_label(summary): summary}),
    ]
    failure = summary.get("failure")
    if failure:
        warnings.insert(0, f"The run has failed: {failure}.")
    elif wrong := summary.get("outputs_wrong"):  # A summary of release 0.2.0 has no `failure`.
        warnings.append(f"The check of the real work found {counted(wrong, 'wrong output')}.")
    if summary["lost"] or summary["unfinished"]:
        warnings.insert(0, gap_in_words(summary))
    elif summary["finished"]:
        finding += f" {gap_in_words(summary)}"
    return Account(finding, warnings, [*rollouts(summary), *_remarks(summary)])


def print_live_summary(summary: Mapping[str, Any]) -> None:
    if summary["finished"]:
        print_figures(live_rows(summary))
        print_arms(summary)
        print_sentences(["", gap_in_words(summary)])
    elif summary["lost"]:
        print_sentences([gap_in_words(summary)])
    print_sentences(_rollouts_not_begun(summary))
    print_sentences(_remarks(summary))
    print_sentences(_failed_tasks(summary))
    print_overload({fleet_label(summary): summary})
    print_sentences(_lateness(summary))
    print_folder(summary)
    if summary["finished"] and "out" in summary:
        print_sentences(["`offramp report` on that folder draws its figures, as PNG and PDF."])
