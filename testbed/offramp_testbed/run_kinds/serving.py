"""What the records of `offramp serve vehicle` show."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from offramp.serving.record_files import SERVING
from offramp.serving.recorded import Recording
from offramp.serving.records import RequestRecord, StageRecord
from offramp_testbed.analysis.serving.summary import route_of
from offramp_testbed.reporting.frames import frame_of_nested
from offramp_testbed.reporting.narrative import Narrative
from offramp_testbed.reporting.tables import ByName, Summary, Table, make_table, number_column, text_column
from offramp_testbed.reporting.terminal import out, print_sentences, print_table
from offramp_testbed.reporting.words import counted, listed
from offramp_testbed.run_kinds.base import Drawing, FrameMakers, RunKind

if TYPE_CHECKING:
    import pandas as pd

_OF_A_REQUEST = [field.name for field in dataclasses.fields(RequestRecord) if field.name != "stages"]
_OF_A_STAGE = [field.name for field in dataclasses.fields(StageRecord)]
_DELAYS_NOTE = "The percentiles are of the answered requests, from their arrival at the vehicle."


class ServingKind(RunKind):
    mode = SERVING
    noun = "serving vehicle"

    def narrative(self, summary: Summary) -> Narrative:
        warnings = list(_warnings(summary))
        if not summary["requests"]:
            return Narrative("No request is on record yet.", warnings)
        requests = f"{counted(summary['requests'], 'request')} in {_span(summary)}"
        finding = f"Of {requests}, {summary['in_time'] / summary['requests']:.1%} were answered in time."
        if summary["answered"]:
            p50_ms, p95_ms = (1000 * summary["delay_percentiles_s"][rank] for rank in ("p50", "p95"))
            finding += f" An answer took {p50_ms:,.1f} ms at the median, and {p95_ms:,.1f} ms at p95."
        return Narrative(finding, warnings, list(_remarks(summary)))

    def tables(self, summary: Summary) -> list[Table]:
        if not summary["requests"]:
            return []
        models = summary["models"]
        rows = {f"  {name}": own for name, own in models.items()} if len(models) > 1 else {}
        rows = {"all" if rows else next(iter(models)): summary} | rows
        names = text_column("model", rows)
        places = (
            number_column(place, (own["places"].get(place, 0) for own in rows.values()), ".1%")
            for place in summary["places"]
        )
        outcomes = (
            number_column(outcome, (own["outcomes"].get(outcome, 0) for own in rows.values()), ",")
            for outcome, count in summary["outcomes"].items()
            if count
        )
        tables = [
            _main_table("Requests, and their latency", "model", rows),
            make_table("The share of the answers' stages at each place", names, *places),
            make_table("How the requests ended", names, *outcomes),
        ]
        if len(summary["policies"]) > 1:
            tables.append(_main_table("The requests under each policy", "policy", summary["policies"]))
        return tables

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        from offramp_testbed.figures.serving import latency_figure  # noqa: PLC0415

        if not folder or not summary["requests"]:
            return {}
        caption = "Each request's latency against its deadline, and where it ran. One with no answer is where it ended."
        return {"latency": Drawing(caption, lambda: latency_figure(Recording(folder)))}

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        return frame_of_nested({key: value for key, value in summary.items() if key not in ("models", "policies")})

    def frames(self, summary: Summary, folder: Path | None) -> FrameMakers:
        frames = super().frames(summary, None)
        if folder:
            frames |= {"requests": lambda: _requests_frame(folder), "stages": lambda: _stages_frame(folder)}
        return frames

    def print(self, summary: Summary) -> None:
        for table in self.tables(summary):
            print_table(table)
            out.print()
        print_sentences(self.narrative(summary).sentences())


def _main_table(title: str, heading: str, rows: ByName) -> Table:
    def count(key: str) -> list[int]:
        return [own[key] for own in rows.values()]

    def delays_ms(rank: str) -> Iterator[float | None]:
        return (1000 * own["delay_percentiles_s"][rank] if own["answered"] else None for own in rows.values())

    return make_table(
        title,
        text_column(heading, rows),
        number_column("requests", count("requests"), ","),
        number_column("in time", (own["in_time"] / own["requests"] for own in rows.values()), ".1%"),
        number_column("rescued", count("rescued"), ","),
        number_column("fallbacks", count("fallbacks"), ","),
        *(number_column(f"{rank} ms", delays_ms(rank), ",.1f") for rank in ("p50", "p95", "p99")),
        note=_DELAYS_NOTE,
    )


def _span(summary: Summary) -> str:
    span_s = summary["last_unix_s"] - summary["first_unix_s"]
    return f"{span_s:.1f} s" if span_s < 600 else f"{span_s / 60:,.0f} minutes"


def _remarks(summary: Summary) -> Iterator[str]:
    if summary["answered"]:
        shares = [f"{share:.1%} at `{place}`" for place, share in summary["places"].items() if share]
        yield f"The answers' stages ran {listed(shares)}."
    if summary["rescued"]:
        yield f"The vehicle started {counted(summary['rescued'], 'request')} too, as a server's answer was late."
    if summary["fallbacks"]:
        yield f"A fallback model answered {counted(summary['fallbacks'], 'request')}."


def _warnings(summary: Summary) -> Iterator[str]:
    if summary["lost_records"]:
        yield f"The figures lack {counted(summary['lost_records'], 'request')} that the vehicle could not record."
    if summary["damaged_lines"]:
        yield f"The figures lack {counted(summary['damaged_lines'], 'damaged line')} of the files."


def _requests_frame(folder: Path) -> "pd.DataFrame":
    import pandas as pd  # noqa: PLC0415

    rows = (
        (*(getattr(record, name) for name in _OF_A_REQUEST), record.in_time, route_of(record))
        for record in Recording(folder)
    )
    return pd.DataFrame(rows, columns=[*_OF_A_REQUEST, "in_time", "route"])


def _stages_frame(folder: Path) -> "pd.DataFrame":
    import pandas as pd  # noqa: PLC0415

    rows = (
        (record.arrival_unix_s, record.model, record.outcome, *(getattr(stage, name) for name in _OF_A_STAGE))
        for record in Recording(folder)
        for stage in record.stages
    )
    return pd.DataFrame(rows, columns=["arrival_unix_s", "model", "outcome", *_OF_A_STAGE])
