"""Makes a live run's rows and summary from its journal, when whoever should have written them was killed."""

import tempfile
from collections import Counter
from pathlib import Path

from offramp.errors import InputError, RunError
from offramp.model.plain_policies import PLAIN_POLICIES
from offramp.policies import Policy, load_others, load_policy, mixed, shipped_policies
from offramp.policies.mix import layers_in
from offramp.progress import notes
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.wire.v1.base_station_pb2 import JournalEntry
from offramp_scm.run import complete_from_journal as complete_cell_from_journal
from offramp_testbed.analysis.live.report import PENDING, Report


def complete_from_journal(folder: RunFolder) -> None:
    """A folder that is whole, or that a BS or an observer is still at work in, is left as it is."""
    complete_cell_from_journal(folder.path)
    if not folder.journal_file.exists() or folder.manifest().get("mode") != "live":
        return
    try:
        with (journal := Journal(folder.journal_file, JournalEntry)).abandoned() as is_abandoned:
            if is_abandoned and _is_behind(folder, journal):
                _write_again(folder)
                notes.print(f"The run in {folder.path} was cut short, so its results were made from its journal.")
    except (InputError, RunError, OSError) as error:
        notes.print(f"The run's results cannot be made from its journal: {error}")
    except (KeyError, TypeError, ValueError):
        raise InputError(f"the files in {folder.path} are no longer as offramp wrote them") from None


def _is_behind(folder: RunFolder, journal: Journal[JournalEntry]) -> bool:
    summary = folder.summary() or {"episodes": 0, "finished": 0}
    if summary.get("simulations") == PENDING:
        return True
    entries = Counter(entry.WhichOneof("entry") for entry in journal.new_entries())
    return bool(entries["started"] > summary["episodes"] or entries["task"] > summary["finished"])


def _write_again(folder: RunFolder) -> None:
    """Beside the old files, which are replaced only when the new ones are whole."""
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.path) as scratch:
        new = RunFolder(Path(scratch))
        policy = _built_in_policy(folder)
        Report(folder, policy, new).conclude(None)
        for path in (new.tasks_file, new.subtasks_file, new.twin_file, new.summary_file):
            if path.exists():
                path.replace(folder.path / path.name)


def _built_in_policy(folder: RunFolder) -> Policy | None:
    """A folder may come from anyone, so no file that it names is ever loaded. Rollouts are ONNX files inside it."""
    manifest = folder.manifest()
    if all(layer.name in (*PLAIN_POLICIES, *shipped_policies()) for layer in layers_in(manifest)):
        share = manifest.get("share")
        policy = mixed(load_policy(manifest["policy"]), share, load_others(share, manifest.get("others")))
        return policy if policy.fingerprint == manifest["policy_fingerprint"] else None
    return None
