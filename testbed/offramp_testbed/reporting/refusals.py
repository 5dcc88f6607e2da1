"""What a refusal, a fallback and a lost task are, in words that follow their count."""

from collections.abc import Iterator, Mapping
from typing import Any

from offramp_testbed.reporting.words import counted

REFUSALS = {
    "leased": "came from an SV that another RV had just leased. That is normal: the RV chooses again.",
    "out_of_energy": "came from an SV that had too little energy left. That is normal: the RV chooses again.",
    "out_of_range": "came from an SV that had driven out of range. That is normal: the RV chooses again.",
    "overloaded": "came from a server whose queue was full.",
    "output_lost": "came from a server that had lost a result in a restart, so the RV computed it again.",
    "stage_failed": "came from a server on which a stage failed or hung, so the RV ran it itself. Its log says why.",
}
FALLBACK = "had an RV compute a subtask itself, because its server was silent, out of range or could not take it."
LOST = "went down with an RV's process. Each counts as a missed deadline."


def refusals_in_words(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence for each reason for refusals, and one for the fallbacks."""
    for reason, times in summary["refusals_by_reason"].items():
        yield f"{counted(times, 'refusal')} {REFUSALS.get(reason, reason)}"
    if summary["fallbacks"]:
        yield f"{counted(summary['fallbacks'], 'fallback')} {FALLBACK}"
