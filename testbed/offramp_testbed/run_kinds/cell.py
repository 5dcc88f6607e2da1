"""What `offramp cell solve`, `train`, `compare` and `up` show."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from offramp_testbed.reporting.frames import frame_of, read_frame
from offramp_testbed.reporting.narrative import Narrative
from offramp_testbed.reporting.tables import ByName, Summary, Table, make_table, number_column, text_column
from offramp_testbed.reporting.terminal import new_table, out, print_folder, print_sentences, print_table
from offramp_testbed.reporting.words import counted
from offramp_testbed.run_kinds.base import Drawing, RunKind

if TYPE_CHECKING:
    import pandas as pd


_COUNTED = {
    "missed": "missed deadline",
    "late": "late request",
    "fallbacks": "fallback",
    "restarts": "restart",
    "infeasible_slots": "infeasible slot",
}

_MOST_DEVICES_SHOWN = 50


class LiveCellKind(RunKind):
    mode = "cell"
    noun = "live cell"
    is_live = True
    why_no_figures = (
        'a live cell has no figure of its own; frame("tasks") has each task\'s energy and delay to draw from'
    )

    def narrative(self, summary: Summary) -> Narrative:
        finding = "No task finished."
        remarks: list[str] = []
        if summary["finished"]:
            finding = f"{summary['scheduler']}: {summary['slot_energy_j'] * 1000:.4g} mJ a slot."
            latency = summary["scheduling_latency_ms"]
            remarks += _gap(summary)
            remarks.append(f"Scheduling latency: p50 {latency['p50']:.2f} ms, p99 {latency['p99']:.2f} ms.")
        counts = [counted(summary[key], noun) for key, noun in _COUNTED.items() if summary[key] is not None]
        lost = f", {summary['lost']:,} lost" if summary["lost"] else ""
        tasks = f"{summary['finished']:,} of {counted(summary['released'], 'task')} finished{lost}"
        remarks.append(f"{tasks}; {', '.join(counts)}.")
        if summary["causes"]:
            remarks.append(f"The first was {summary['causes'][0]}.")
        return Narrative(finding, list(_warnings(summary)), remarks)

    def tables(self, summary: Summary) -> list[Table]:
        if not summary["finished"]:
            return []
        columns = (
            text_column("scheduler", [summary["scheduler"]]),
            number_column("mJ a slot", [summary["slot_energy_j"] * 1000], ".4g"),
            number_column("over the optimum", [summary["gap"]], "z,.1%"),
            number_column("missed", [summary["deadline_miss_rate"]], ".1%"),
            number_column("tasks", [summary["finished"]], ","),
        )
        return [make_table("A live cell", *columns)]

    def print(self, summary: Summary) -> None:
        print_sentences(self.narrative(summary).sentences())
        print_folder(summary.get("out"))


class CellTrainingKind(RunKind):
    mode = "cell training"
    noun = "cell training"

    def narrative(self, summary: Summary) -> Narrative:
        gap = "" if summary["gap"] is None else f", {summary['gap']:z,.1%} over the optimum"
        return Narrative(f"The trained scheduler takes {summary['energy_j'] * 1000:.4g} mJ{gap}.")

    def tables(self, summary: Summary) -> list[Table]:
        return [_scheduler_table(summary["schedulers"])]

    def summary_frame(self, summary: Summary) -> "pd.DataFrame":
        return frame_of({"scheduler": name} | own for name, own in summary["schedulers"].items())

    def figures(self, summary: Summary, folder: Path | None = None) -> dict[str, Drawing]:
        from offramp_testbed.figures.learning_curve import cell_training_figure  # noqa: PLC0415

        if not folder or not (folder / "training.csv").exists():
            return {}

        def draw() -> Any:
            rounds: Any = read_frame(folder / "training.csv").to_dict("records")
            schedulers = summary["schedulers"]
            return cell_training_figure(rounds, schedulers["minimum"]["energy_j"], schedulers["optimal"]["energy_j"])

        caption = "The schedule's energy and the learner's reward in each round of a cell's training."
        return {"training": Drawing(caption, draw)}

    def print(self, summary: Summary) -> None:
        print_cell_result(summary)


def print_cell_result(result: Summary) -> None:
    """Print the result of `cell solve`, `cell train` or `cell compare`."""
    if not result["feasible"]:
        out.print(f"No schedule is feasible: {result['cause']}.")
    elif "schedulers" in result:
        print_table(_scheduler_table(result["schedulers"]))
    else:
        _print_solution(result)


def _print_solution(solved: Summary) -> None:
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


def _scheduler_table(schedulers: ByName) -> Table:
    return make_table(
        "A cell's schedulers",
        text_column("scheduler", schedulers),
        number_column("energy mJ", (one["energy_j"] * 1000 for one in schedulers.values()), ".4g"),
        number_column("over the optimum", (one["gap"] for one in schedulers.values()), "z,.1%"),
        number_column("of the way from minimum", (one["way_closed"] for one in schedulers.values()), "z,.1%"),
    )


def _warnings(summary: Summary) -> Iterator[str]:
    if summary["slots"] and summary["complete"] is False:
        yield f"The run ended before its {counted(summary['slots'], 'slot')} had been played."
    clock = summary["clock"]
    if clock and not clock["kept_up"]:
        yield (
            f"This machine did not keep up with the cell's clock: it held up {counted(clock['tasks_behind'], 'task')}, "
            f"so these figures describe the machine. Use --time-scale {clock['suggested_time_scale']:g}."
        )


def _gap(summary: Summary) -> Iterator[str]:
    compared = summary["compared"]
    if compared and compared["slots"]:
        more = "" if summary["gap"] is None else f": a gap of {summary['gap']:z,.1%}"
        yield (
            f"The tasks of {counted(compared['slots'], 'feasible slot')} took {compared['energy_j'] * 1000:.4g} mJ, "
            f"and their optimum is {compared['optimal_j'] * 1000:.4g} mJ{more}."
        )
    elif summary["gap"] is not None:
        yield f"The slots that it scheduled took {summary['gap']:z,.1%} more than their optimum."
    if summary["why_no_gap"]:
        yield f"There is no fair gap: {summary['why_no_gap']}."
