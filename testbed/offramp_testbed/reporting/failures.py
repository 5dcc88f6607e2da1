"""Why tasks failed, in words."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from offramp_testbed.reporting.words import counted, listed


class Cause(NamedTuple):
    """A task's `failure`: as a heading, and in words that follow "failed:"."""

    label: str
    in_words: str


CAUSES = {
    "deadline": Cause("dropped", "dropped at the deadline"),
    "rejected": Cause("rejected", "rejected by a full computer"),
    "result_lost": Cause("result lost", "result lost on its way back"),
    "out_of_range": Cause("out of range", "out of range of the RSUs that held its data"),
}


def any_failed(summaries: Iterable[Mapping[str, Any]]) -> bool:
    """Return whether a task failed in any of them. If none did, tables and figures leave failures out."""
    return any(own["failed"] for own in summaries)


def any_late(summaries: Iterable[Mapping[str, Any]]) -> bool:
    """Return whether a task missed its deadline without failing. If none did, the failures tell of all misses."""
    return any(round(own["deadline_miss_rate"] * own["ended"]) > own["failed"] for own in summaries)


def failure_rate(summary: Mapping[str, Any]) -> float:
    """Return the share of the tasks that failed."""
    return float(1 - summary["completion_rate"])


def failures_in_words(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence on the tasks that failed and why, if any did."""
    if summary["failed"]:
        causes = listed([f"{count:,} {CAUSES[reason].label}" for reason, count in summary["failures"].items()])
        yield (
            f"{summary['failed']:,} of {counted(summary['ended'], 'task')} failed ({failure_rate(summary):.1%}): "
            f"{causes}. They count in every mean, each with at least its deadline as its delay."
        )
