"""Brings a run folder of format 1 up to today's, in memory, as its files are read. Nothing is written.

Releases 0.1.0 and 0.2.0 both wrote format 1, and today's code may have added to such a folder. So each function fills
in only what is missing. What a release did not measure becomes None, or an empty table of percentiles or parts.
"""

from typing import TYPE_CHECKING, Any

from offramp.defaults import MODEL
from offramp.model.failures import FAILURES
from offramp.runs.phases import with_all_times

if TYPE_CHECKING:
    from offramp.wire.v1.base_station_pb2 import JournalEntry

Keys = dict[str, Any]

_UNMEASURED_IN_SWEEP_ROWS = (
    *("episodes_differ_in", "held_out", "overloaded", "delay_p50_s", "delay_p95_s", "delay_p99_s", "fallbacks"),
    *("cost_difference", "difference_low", "difference_high", "verdict"),
    *("overall_cost_difference", "overall_difference_low", "overall_difference_high", "overall_verdict"),
    *(
        f"overall_{mean}{end}"
        for mean in ("cost", "delay_s", "energy_j", "deadline_miss_rate", "completion_rate")
        for end in ("", "_low", "_high")
    ),
)


def upgrade_manifest(manifest: Keys) -> None:
    """Fill in a run.json. Its `format` stays, and tells that the other files need the same."""
    if manifest.get("mode") in ("simulated", "comparison"):
        _fill(manifest, engine=MODEL)


def upgrade_summary(summary: Keys, manifest: Keys) -> None:
    """Fill in a summary.json. Those of the other kinds of run have not changed."""
    match manifest.get("mode"):
        case "simulated":
            _upgrade_figures(summary)
            _fill(summary, engine=MODEL, network_ignored=False)
        case "comparison":
            _fill(summary, engine=MODEL, network_ignored=False, episodes_differ_in=None)
            for figures in summary["policies"].values():
                _upgrade_figures(figures)
                _fill(figures, engine=MODEL, extra_miss_rate_ci95=None)
                _fill(figures, completion_rate_ci95=None, extra_failure_rate_ci95=None)
                _fill_difference(figures, summary["policies"][summary["reference"]])
        case "suite":
            for own in summary["policies"].values():
                for scenario, details in own["details"].items():
                    _fill(details, completion_rate=1.0, reference=summary["reference"])
                    _fill_difference(details, summary["policies"][summary["reference"]]["details"][scenario])
        case "live":
            _upgrade_live(summary)
        case "sweep":
            _fill(summary, varied=manifest["varied"], reference="greedy", caveats=[], keys_without_effect=[])
            for row in summary["rows"]:
                _fill(row, cloud_share=0.0, engine=MODEL, **dict.fromkeys(_UNMEASURED_IN_SWEEP_ROWS))
                _fill(row, **{f"failures.{reason}": 0 for reason in FAILURES[1:]})
                _fill_completion(row)
                for key in [key for key in row if key.startswith("classes.") and key.endswith(".finished")]:
                    of_class = key.removesuffix("finished")
                    _fill(row, **{f"{of_class}failed": 0, f"{of_class}completion_rate": 1.0 if row[key] else None})
        case "training":
            _fill(summary, episodes_differ_in=None)
            for validation in filter(None, (*summary["validations"], summary["best"])):
                _fill(validation["places"], cloud=0.0)
        case "cell":
            _fill(summary, compared=None, why_no_gap=None, restarts=None, complete=None, clock=None)


def upgrade_row(row: Keys) -> Keys:
    """Return a row of tasks.csv, twin.csv or subtasks.csv with the columns that the releases did not write."""
    if "subtask" not in row:
        return {"class": "", "priority": 0.0, "failure": ""} | row
    kind = row["place"] if row["place"] in ("local", "mec") else "sv"  # It had no cloud, and no other RSUs.
    return {"kind": kind, "output_bytes": 0.0, "link_wait_s": 0.0, "state": "done"} | with_all_times(row)


def upgrade_journal_entry(entry: "JournalEntry") -> None:
    """Move a task's estimates into its subtasks. Release 0.1.0 kept them apart, as bytes."""
    for subtask, estimates in zip(entry.task.subtasks, entry.promises, strict=False):
        subtask.MergeFromString(estimates)


def _fill(keys: Keys, **defaults: Any) -> None:
    for key, value in defaults.items():
        keys.setdefault(key, value)


def _upgrade_figures(figures: Keys) -> None:
    """Fill in one policy's figures."""
    _fill(figures, delay_percentiles_s={}, delay_quantiles_s={}, deadline_range_s=[None, None], delay_parts_s={})
    _fill(figures, classes={}, place_kinds=list(figures["places"]), overloaded=None)
    _fill(figures["places"], cloud=0.0)
    _fill(figures, fallbacks=0, actions={})
    for own in (figures, *figures["classes"].values()):
        _fill(own, failures={})
        _fill_completion(own)
        if own["delay_parts_s"]:
            _fill(own["delay_parts_s"], **dict.fromkeys(("link_wait", "padding"), 0.0 if own["ended"] else None))
    for arm in figures.get("policies", {}).values():
        _upgrade_figures(arm)


def _fill_completion(figures: Keys) -> None:
    """Say that no task failed, as none could."""
    _fill(figures, ended=figures["finished"], failed=0, completion_rate=1.0 if figures["finished"] else None)


def _fill_difference(figures: Keys, reference: Keys) -> None:
    _fill(figures, cost_difference=figures["mean_cost"] - reference["mean_cost"], cost_difference_ci95=None)


def _upgrade_live(summary: Keys) -> None:
    twin = summary["simulated"]
    for figures in filter(None, (summary, twin, summary.get("ideal"), *summary["baselines"].values())):
        _upgrade_figures(figures)
    for arm in summary.get("policies", {}).values():
        for figures in filter(None, (arm["simulated"], arm["ideal"])):
            _upgrade_figures(figures)
    gap = None
    if twin:
        _fill(twin, engine=MODEL)
        if twin["mean_cost"] and not summary["lost"] and not summary["unfinished"]:
            gap = summary["mean_cost"] / twin["mean_cost"] - 1
    _fill(summary, gap=gap, ideal=None, network_gap=None, simulations="done", snapshot_outage_s=None)
    for own in (summary, *summary.get("policies", {}).values()):
        is_fair = own["gap"] is not None
        _fill(own, cost_difference=own["mean_cost"] - own["simulated"]["mean_cost"] if is_fair else None)
    _fill(summary, rollouts=[], rollouts_not_begun=[], tasks_failed=0, first_task_failure=None)
    _fill(summary, payload_bytes=0, outputs_checked=0, outputs_wrong=0)
    _fill(summary["clock"], work_overrun=0.0, excess_delay=None)
    wrong = summary["outputs_wrong"]
    _fill(summary, failure=f"{wrong:,} of its checked outputs did not match the pipeline's sample" if wrong else None)
