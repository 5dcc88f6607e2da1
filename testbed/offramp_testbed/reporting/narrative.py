"""A result in sentences, and the sentences that several kinds of run share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offramp_testbed.reporting.failures import failure_rate
from offramp_testbed.reporting.tables import ByName, Summary
from offramp_testbed.reporting.words import counted, fleet_label, label

OVERLOADED = "work arrives faster than it is done, so the figures depend on `slots`"
WHY_TUNED = "The verdicts are against tuned, which is like greedy, but also uses the scenario's actions."


class Narrative(NamedTuple):
    """What a run found, what to beware of, and what else there is to say."""

    finding: str
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()

    def sentences(self) -> list[str]:
        """Return them all, in the order for a terminal, where the last lines are the most visible."""
        return [self.finding, *self.remarks, *self.warnings]


def without_effect(key: str) -> str:
    return f"`{key}` has no effect here: each of its values gave the same results."


def warnings_of(summary: Summary) -> list[str]:
    """Return what a reader of the main table must know, from whichever of these keys the kind of run has."""
    warnings = [*(one["message"] for one in summary.get("findings", ())), *summary.get("caveats", ())]
    warnings += map(without_effect, summary.get("keys_without_effect", ()))
    if summary.get("overloaded"):
        warnings.append(f"The scenario is overloaded: {OVERLOADED}.")
    left_out = ignored_keys(summary)
    if left_out:
        warnings.append(f"This ran on the model engine, which leaves out the scenario's {left_out}.")
    failures = summary.get("failures")
    if failures and isinstance(failures, list):  # A sweep's are its jobs', where others count their tasks'.
        warnings.append(f"{counted(len(failures), 'job')} failed, and the table lacks them. `failures` says why.")
    return warnings


def ignored_keys(facts: Summary) -> str:
    """Return the scenario's keys that the model engine left out, in words."""
    return " and ".join(f"`{key}`" for key in ("network", "faults") if facts.get(f"{key}_ignored"))


def means_in_words(summary: Summary) -> str:
    name = fleet_label(summary)
    whose = f"Under {label(name)}" if name == summary["policy"] else "Over the whole fleet"
    failed = (
        f" That includes those that fail, which are {failure_rate(summary):.1%} of all." if summary["failed"] else ""
    )
    return (
        f"{whose}, a task takes {1000 * summary['mean_delay_s']:,.1f} ms and {summary['mean_energy_j']:.3g} J on "
        f"average, for a cost of {summary['mean_cost']:.4f}, and {summary['deadline_miss_rate']:.1%} of the tasks "
        f"miss their deadline.{failed}"
    )


def overload_notes(rows: ByName) -> Iterator[str]:
    """Yield a note that names the overloaded policies, if there are any."""
    names = [label(name) for name, summary in rows.items() if summary.get("overloaded")]
    if names:
        yield f"under {', '.join(names)}, the scenario is overloaded: {OVERLOADED}."


def rollouts_in_words(summary: Summary) -> Iterator[str]:
    for one in summary.get("rollouts", ()):
        yield f"Rolled out from episode {one['episode']}: {one['policy']}, to {100 * one['share']:g}% of the RVs."
