"""Makes a live run's rows and summary from its journal, when whoever should have written them was killed."""

import tempfile
from collections import Counter
from pathlib import Path

from offramp.errors import InputError, RunError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.policies import BEST_RESPONSE, Policy, load_others, load_policy, mixed, shipped_policies
from offramp.policies.mix import layers_in
from offramp.progress import notes
from offramp.rules import Rules
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.wire.v1.base_station_pb2 import JournalEntry
from offramp_scm.run import complete_from_journal as complete_cell_from_journal
from offramp_testbed.analysis.live.report import PENDING, Report
from offramp_testbed.observe.replay_progress import finish_with_progress


def complete_from_journal(folder: RunFolder, rules: Rules | None = None) -> None:
    """Write a killed run's results, unless they are whole, or a BS or an observer is still at work there.

    That takes the run's own `rules`, if it had any.
    """
    if rules:
        folder.check_rules(rules)
    complete_cell_from_journal(folder.path)
    if not folder.journal_file.exists() or folder.manifest().get("mode") != "live":
        return
    journal = Journal(folder.journal_file, JournalEntry)
    try:
        with journal.abandoned() as is_abandoned:
            if is_abandoned and _is_behind(folder, journal):
                _write_again(folder, rules)
                notes.print(f"The run in {folder.path} was cut short, so its results were made from its journal.")
    except (InputError, RunError, OSError) as error:
        notes.print(f"The run's results cannot be made from its journal: {error}")
    except (KeyError, TypeError, ValueError):
        raise folder.damaged() from None


def _is_behind(folder: RunFolder, journal: Journal[JournalEntry]) -> bool:
    """Return whether the summary lacks anything that the journal has."""
    summary = folder.summary() or {"episodes": 0, "ended": 0, "simulations": None}
    if summary["simulations"] == PENDING:
        return True
    entries = Counter(entry.WhichOneof("entry") for entry in journal.new_entries())
    return bool(entries["started"] > summary["episodes"] or entries["task"] > summary["ended"])


def _write_again(folder: RunFolder, rules: Rules | None) -> None:
    """Write the results beside the old files, and replace those only when the new ones are whole."""
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.path) as scratch:
        new = RunFolder(Path(scratch))
        policy = _built_in_policy(folder)
        Report(folder, policy, new, rules).conclude(None, finish_replays=finish_with_progress)
        for path in (new.tasks_file, new.subtasks_file, new.hops_file, new.twin_file, new.summary_file):
            if path.exists():
                path.replace(folder.path / path.name)


def _built_in_policy(folder: RunFolder) -> Policy | None:
    """Return the run's first policy if it is built in. A folder may be anyone's, so no file that it names is loaded."""
    manifest = folder.manifest()
    if all(layer.name in (*PLAIN_POLICIES, BEST_RESPONSE, *shipped_policies()) for layer in layers_in(manifest)):
        share = manifest.get("share")
        policy = mixed(load_policy(manifest["policy"]), share, load_others(share, manifest.get("others")))
        return policy if policy.fingerprint == manifest["policy_fingerprint"] else None
    return None
