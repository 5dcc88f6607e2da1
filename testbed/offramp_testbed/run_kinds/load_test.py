"""What `offramp loadtest` shows. The summary of a ramp has `steps`, and that of a single rate has none."""

from collections.abc import Iterator
from pathlib import Path

from offramp_testbed.reporting.narrative import Narrative
from offramp_testbed.reporting.tables import Summary, Table
from offramp_testbed.reporting.terminal import out, print_folder, print_sentences, print_table
from offramp_testbed.reporting.words import counted
from offramp_testbed.run_kinds.base import Drawing, RunKind


class LoadTestKind(RunKind):
    mode = "loadtest"
    noun = "load test"

    def narrative(self, summary: Summary) -> Narrative:
        finding, *remarks = _of_ramp(summary) if "steps" in summary else _of_one_rate(summary)
        warnings = []
        if summary["generator"]["kept_up"]:
            remarks.append("The generator kept up.")
        else:
            lag_ms = summary["generator"]["lag_p99_ms"]
            warnings.append(f"The generator did not keep up: at p99, a request left {lag_ms:.0f} ms after it was due.")
        if summary["skipped"]:
            remarks.append(f"{counted(summary['skipped'], 'decision')} fell between two episodes, and went unmade.")
        return Narrative(finding, warnings, remarks)

    def tables(self, summary: Summary) -> list[Table]:
        rows: list[tuple[str, ...]] = []
        for name, trial in ((summary["policy"], summary), ("baseline", summary["baseline"])):
            rows.append((name, *_cells(trial["latency_ms"]), f"{trial['achieved_rate']:,.0f}", f"{trial['errors']:,}"))
            for stage, latency_ms in trial["stages_ms"].items():
                rows.append((f"  {stage}", *_cells(latency_ms), "", ""))
        headings = "latency", "p50 ms", "p99 ms", "p99.9 ms", "per second", "errors"
        return [Table("Latency of a decision", headings, tuple(rows), (False, *[True] * 5))]

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        from offramp_testbed.figures.ramp import ramp_figure  # noqa: PLC0415

        if "steps" not in summary:
            return {}
        curves = {"offramp": summary["steps"], "baseline": summary["baseline"]["steps"]}
        caption = "The latency of a decision at each rate, beside that of a bare gRPC call."
        return {"ramp": Drawing(caption, lambda: ramp_figure(curves, summary["limit_ms"]))}

    def print(self, summary: Summary) -> None:
        print_table(self.tables(summary)[0])
        out.print()
        print_sentences(self.narrative(summary).sentences())
        print_folder(summary.get("out"))


def _cells(percentiles_ms: Summary) -> list[str]:
    return [f"{value:.2f}" for value in percentiles_ms.values()]


def _of_one_rate(summary: Summary) -> Iterator[str]:
    p99s = f"{summary['latency_ms']['p99']:.2f} ms, and the baseline's {summary['baseline']['latency_ms']['p99']:.2f}"
    yield f"At {summary['achieved_rate']:,.0f} decisions a second, p99 is {p99s} ms."


def _of_ramp(summary: Summary) -> Iterator[str]:
    baseline = summary["baseline"]
    rates = f"{summary['max_rate']:,} decisions a second, and the baseline {baseline['max_rate']:,}"
    yield f"With p99 at most {summary['limit_ms']:g} ms, it holds {rates}."
    if len(summary["max_rates"]) > 1:
        own = "; ".join(f"{rate:,}" for rate in summary["max_rates"])
        bare = "; ".join(f"{rate:,}" for rate in baseline["max_rates"])
        yield f"Those are the medians of {own}, and of {bare}."
    p50s = f"{summary['first_p50_ms']:.2f} ms, and the baseline's {baseline['first_p50_ms']:.2f} ms"
    yield f"At {summary['steps'][0]['rate']:,} a second, p50 is {p50s}."
