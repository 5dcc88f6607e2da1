"""What `offramp reproduce` shows. Its figures are on a page of its own, which `pages.reproduction` writes."""

from collections import Counter
from typing import TYPE_CHECKING

from offramp_testbed.reporting.frames import frame_of
from offramp_testbed.reporting.narrative import Narrative, warnings_of
from offramp_testbed.reporting.tables import Summary, Table, make_table, text_column
from offramp_testbed.reporting.terminal import out, print_table
from offramp_testbed.reporting.words import counted
from offramp_testbed.run_kinds.base import RunKind

if TYPE_CHECKING:
    import pandas as pd


class ReproductionKind(RunKind):
    mode = "reproduction"
    noun = "reproduction"
    why_no_figures = "a reproduction's figures are figure-*.pdf in its folder, and frame(\"figure-9\") has one's data"

    def narrative(self, summary: Summary) -> Narrative:
        verdicts = Counter(claim["verdict"] for claim in summary["claims"]).most_common()
        found = "; ".join(f"{verdict}: {count}" for verdict, count in verdicts)
        claims = counted(len(summary["claims"]), "claim")
        return Narrative(f"The verdicts on the papers' {claims} are {found}.", warnings_of(summary))

    def tables(self, summary: Summary) -> list[Table]:
        claims = summary["claims"]
        columns = (
            text_column("claim", (f"{claim['where']}: {claim['claim']}" for claim in claims)),
            text_column("measured", (claim["measured"] for claim in claims)),
            text_column("verdict", (claim["verdict"] for claim in claims)),
        )
        return [make_table("The papers' claims", *columns)]

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        return frame_of(summary["claims"])

    def print(self, summary: Summary) -> None:
        print_table(self.tables(summary)[0])
        out.print(f"\nThe page is {summary['page']}.")
