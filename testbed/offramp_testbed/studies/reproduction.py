"""`offramp reproduce`: both papers' figures, and a verdict on each of their claims."""

from pathlib import Path
from typing import Any

from offramp.files import write_csv, write_json
from offramp.runs.folder import RunFolder
from offramp_testbed.analysis.papers.measured import Measured
from offramp_testbed.analysis.papers.summary import summarise_reproduction
from offramp_testbed.pages.reproduction import write_reproduction_page
from offramp_testbed.play.sweeps import papers
from offramp_testbed.play.sweeps.running import JobProgress, claimed, run_cases
from offramp_trainer.settings import require_train_extra

_OUTPUTS = ("index.html", "claims.csv", "table-5.csv", "learners.csv", "figure-*.pdf", "figure-*.csv")


def reproduce(
    budget_name: str, out: Path, *, force: bool, workers: int | None, ray: str | None, progress: JobProgress
) -> dict[str, Any]:
    """Run the papers' sweeps in the folder, write the page and the tables, and return the summary."""
    require_train_extra()
    budget = papers.BUDGETS[budget_name]
    studies = papers.studies(budget)
    cases = [case for study in studies.values() for case in study]
    with claimed(out, None, {"mode": "reproduction", "budget": budget.name}, cases, outputs=_OUTPUTS, force=force):
        store, failures = run_cases(cases, out, ray, workers, progress)
        measured = Measured(studies, store)
        summary = {"budget": budget.name, "page": str(out / "index.html")}
        results = summarise_reproduction(measured, range(budget.seeds)) | {"failures": failures}
        write_csv(out / "claims.csv", results["claims"])
        write_csv(out / "table-5.csv", results["table_5"])
        write_csv(out / "learners.csv", measured.rows["ablations"])
        write_reproduction_page(budget, measured, results, out)
        write_json(RunFolder(out).summary_file, summary | results)
    return summary | results
