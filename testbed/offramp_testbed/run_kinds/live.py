"""What `offramp up` and `offramp watch` show."""

from collections.abc import Iterator

from offramp.defaults import PROTOCOL
from offramp_testbed.reporting.failures import any_failed, failure_rate, failures_in_words
from offramp_testbed.reporting.narrative import Narrative, means_in_words, overload_notes, rollouts_in_words
from offramp_testbed.reporting.refusals import refusals_in_words
from offramp_testbed.reporting.tables import ByName, Summary
from offramp_testbed.reporting.terminal import print_arms, print_folder, print_means, print_overload, print_sentences
from offramp_testbed.reporting.words import counted, fleet_label
from offramp_testbed.run_kinds.road import RoadKind

_COUNTED = ("refusal", "fallback", "lost_result", "restart")


class LiveKind(RoadKind):
    mode = "live"
    noun = "live run"
    is_live = True

    def rows(self, summary: Summary) -> ByName:
        policy = fleet_label(summary)
        twin = summary["simulated"]
        rows = {f"{policy}, live": summary}
        if twin:
            rows[f"{policy}, simulated"] = twin
        if _has_protocol_twin(summary):
            rows[f"{policy}, ideal"] = summary["ideal"]
        return rows | {f"{name}, simulated": own for name, own in summary["baselines"].items() if name != policy}

    def narrative(self, summary: Summary) -> Narrative:
        finding = means_in_words(summary) if summary["ended"] else "No task finished."
        warnings = []
        if summary["lost"] or summary["unfinished"]:
            warnings.append(gap_in_words(summary))
        elif summary["ended"]:
            finding += f" {gap_in_words(summary)}"
        if summary["failure"]:
            warnings.append(f"The run has failed: {summary['failure']}.")
        warnings += _failed_tasks(summary)
        warnings += _lateness(summary)
        warnings += _rollouts_not_begun(summary)
        warnings += overload_notes({fleet_label(summary): summary})
        return Narrative(finding, warnings, [*rollouts_in_words(summary), *_remarks(summary)])

    def print(self, summary: Summary) -> None:
        if summary["ended"]:
            print_means(self.rows(summary))
            print_arms(summary)
            print_sentences(["", gap_in_words(summary)])
        elif summary["lost"]:
            print_sentences([gap_in_words(summary)])
        print_sentences(_rollouts_not_begun(summary))
        print_sentences(_remarks(summary))
        print_sentences(_failed_tasks(summary))
        print_overload({fleet_label(summary): summary})
        print_sentences(_lateness(summary))
        print_folder(summary["out"])
        if summary["ended"]:
            print_sentences(["`offramp report` on that folder draws its figures, as PNG and PDF."])


def gap_in_words(summary: Summary) -> str:
    """Return how far the live cost is from the twin's, or why the two cannot be compared."""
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
    if summary["gap"] is None:  # A ratio means nothing unless both costs are positive.
        gap = f"{summary['mean_cost'] - twin['mean_cost']:+.4f} a task"
    else:
        gap = f"{summary['gap']:+.1%}"
    failed = ""
    if any_failed((summary, twin)):
        failed = f" {failure_rate(summary):.1%} of the tasks failed live, and {failure_rate(twin):.1%} in the twin."
    return f"The live cost is {gap} from its simulated twin's.{failed}"


def _has_protocol_twin(summary: Summary) -> bool:
    """Return whether its twin played the services' messages, so that the `ideal` of the model stands apart from it."""
    return bool(summary["simulated"]) and summary["simulated"]["engine"] == PROTOCOL


def _shares_in_words(summary: Summary) -> str:
    """Return how much of the cost comes from the model, from the protocol, and from this machine."""
    ideal = summary["ideal"]["mean_cost"]
    twin = summary["simulated"]["mean_cost"]
    machine = "" if summary["cost_difference"] is None else f", and this machine {summary['mean_cost'] - twin:+.4f}"
    return f"The model alone costs {ideal:.4f}. Stale state, the network and faults add {twin - ideal:+.4f}{machine}."


def _remarks(summary: Summary) -> Iterator[str]:
    if summary["ended"]:
        if _has_protocol_twin(summary):
            yield _shares_in_words(summary)
        latency = summary["decision_latency_ms"]
        yield f"Decision latency: p50 {latency['p50']:.2f} ms, p99 {latency['p99']:.2f} ms."
    counts = ", ".join(counted(summary[f"{noun}s"], noun.replace("_", " ")) for noun in _COUNTED)
    rest = "".join(f", {summary[fate]:,} {fate}" for fate in ("failed", "lost", "unfinished") if summary[fate])
    yield f"{summary['finished']:,} of {counted(summary['released'], 'released task')} finished{rest}; {counts}."
    yield from failures_in_words(summary)
    yield from refusals_in_words(summary)
    outage_s = summary["snapshot_outage_s"]
    if outage_s:
        yield f"For {outage_s:.1f} s, some RSU had no snapshot from the BS, so its RVs knew of no other server."
    if summary["simulations"] == "skipped":
        yield "Some simulations were skipped, and are left out."
    if summary["payload_bytes"] or summary["outputs_checked"]:
        checked = counted(summary["outputs_checked"], "output")
        wrong = summary["outputs_wrong"]
        yield f"Tensors carried: {summary['payload_bytes'] / 1e6:,.1f} MB. {checked} checked, {wrong:,} wrong."


def _lateness(summary: Summary) -> Iterator[str]:
    clock = summary["clock"]
    if clock["kept_up"] is False:
        overrun = clock["work_overrun"]
        work = f" and real work {overrun:.0%}" if overrun else ""
        added = f"deciding added {clock['decision_overhead']:.0%}{work} to the delay"
        excess = clock["excess_delay"]
        if excess is not None:
            added = f"tasks took {1 + excess:.2f} times as long as in the twin, and {added}"
        has_failed = summary["restarts"] or summary["snapshot_outage_s"]
        remedy = f"Use --time-scale {clock['suggested_time_scale']:g}."
        yield (
            f"This machine did not keep up with the scenario's clock: {added}, so these figures describe the machine. "
            f"{'Some of its services failed during the run.' if has_failed else remedy}"
        )


def _rollouts_not_begun(summary: Summary) -> Iterator[str]:
    for one in summary["rollouts_not_begun"]:
        was_replaced = one["episode"] < summary["episodes"]
        why = "a later rollout replaced it" if was_replaced else "the run ended"
        yield f"The rollout of {one['policy']} never began: {why} before episode {one['episode']}."


def _failed_tasks(summary: Summary) -> Iterator[str]:
    failed = summary["tasks_failed"]
    if failed:
        yield f"{counted(failed, 'finished task')} gave no outputs. The first was {summary['first_task_failure']}"
