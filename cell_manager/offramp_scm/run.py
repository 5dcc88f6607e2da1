"""A cell's run as its station keeps it. It opens no socket.

Whatever changes the run is journalled before anyone is told of it. The table of tasks and the summary follow from the
journal, so a station that is started again picks up where the last one was.
"""

import contextlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from offramp.cell.files import CellFile
from offramp.errors import InputError
from offramp.files import append_csv, replacing, write_json
from offramp.runs.folder import RunFolder
from offramp.runs.journal import Journal
from offramp.runtime.registry import ShardRegistry
from offramp.wire.v1.base_station_pb2 import JoinRequest
from offramp.wire.v1.cell_pb2 import CellJournalEntry, CellOrders, DeviceRecords
from offramp_scm.accounts import Accounts

MAX_LIVE_DEVICES = 5000
JOURNAL = "cell-journal.jsonl"
KINDS = ("manager", "devices")
MANAGER = JoinRequest(kind="manager")


@dataclass(frozen=True)
class CellPlan:
    """What a live cell is to play. `slots` is None for a run that goes on until it is stopped."""

    file: CellFile
    seed: int
    slots: int | None
    time_scale: float

    def __post_init__(self) -> None:
        if len(self.file.slot(self.seed).ids) > MAX_LIVE_DEVICES:
            raise InputError(f"this cell is over the live limit of {MAX_LIVE_DEVICES:,} devices")

    @staticmethod
    def begun_in(path: Path) -> "CellPlan | None":
        """Return the plan of the run in that folder, or None if none has begun there."""
        entry = next(_journal_in(path).new_entries(), None)
        if not entry:
            return None
        orders = entry.started
        try:
            file = CellFile.model_validate(json.loads(orders.cell))
        except ValueError:
            raise InputError(f"{path / JOURNAL} is damaged: it does not begin with its cell") from None
        return CellPlan(file, orders.seed, orders.slots or None, orders.time_scale)

    def orders(self, origin_s: float) -> CellOrders:
        cell = json.dumps(self.file.keys())
        return CellOrders(
            cell=cell, seed=self.seed, slots=self.slots or 0, origin_s=origin_s, time_scale=self.time_scale
        )


def _journal_in(path: Path) -> Journal[CellJournalEntry]:
    return Journal(path / JOURNAL, CellJournalEntry)


def is_complete(path: Path) -> bool:
    summary = RunFolder(path).summary()
    return bool(summary and summary.get("complete"))


def crashed_runs(plan: CellPlan, parent: Path) -> dict[int, Path]:
    """Return the runs of that plan whose station ended without a word, by their other processes' incarnations."""
    runs: dict[int, Path] = {}
    for path in sorted(parent.iterdir()):
        with contextlib.suppress(InputError, OSError):  # An old folder must not stand in the way of a new run.
            summary = RunFolder(path).summary()
            if (summary is None or summary.get("from_journal")) and CellPlan.begun_in(path) == plan:
                joined = (entry.joined for entry in _journal_in(path).new_entries())
                runs |= {shard.incarnation: path for shard in joined if shard.incarnation}
    return runs


def complete_from_journal(path: Path) -> None:
    """Write the table and the summary of a run whose station could not. Any other folder is left as it is."""
    summary_file = RunFolder(path).summary_file
    if summary_file.exists():
        return
    plan = CellPlan.begun_in(path)
    if not plan:
        return
    journal = _journal_in(path)
    with journal.abandoned() as is_abandoned:
        if is_abandoned and not summary_file.exists():
            run = CellRun(plan, path)
            run.replay(journal.new_entries())
            write_json(summary_file, run.summary(is_over=run.has_all_records) | {"from_journal": True})


class CellRun:
    """A run's state. Each change is appended to the journal, and then taken in as it would be when replayed."""

    def __init__(self, plan: CellPlan, path: Path) -> None:
        self.plan = plan
        self.folder = RunFolder(path)
        self._journal = _journal_in(path)
        self.accounts = Accounts(plan.file, plan.file.slot(plan.seed).ids, plan.time_scale)
        self.registry = ShardRegistry(KINDS)
        self._orders = CellOrders()
        self._scheduler = ""
        self._restarts = 0
        self._founders: set[int] = set()  # The incarnations of the processes that were there from the start.
        self._finished_shards: set[int] = set()

    def begin(self, shards: ShardRegistry, origin_s: float) -> None:
        self._take_over()
        self._enter(started=self.plan.orders(origin_s))
        for shard in shards:
            self._enter(joined=shard)
        write_json(self.folder.cell_file, self.plan.file.keys())
        self.folder.describe(None, mode="cell", **self._facts())

    def pick_up(self) -> None:
        """Go on with the run in its folder."""
        self._take_over()
        self.folder.summary_file.unlink(missing_ok=True)
        self._enter(started=self._orders)

    def _take_over(self) -> None:
        self.replay(self._journal.take_over(f"another station is playing {self.folder.path}"))

    def replay(self, entries: Iterable[CellJournalEntry]) -> None:
        """Take in a journal's entries.

        The table is written anew, since it may lack the last rows, or end within one.
        """
        with replacing(self.folder.tasks_file) as partial:
            partial.write_bytes(b"")
            for entry in entries:
                append_csv(partial, self._take(entry))

    def _enter(self, **fields: Any) -> None:
        append_csv(self.folder.tasks_file, self._take(self._journal.append(**fields)))

    def _take(self, entry: CellJournalEntry) -> list[dict[str, Any]]:
        """Take in one entry, and return the rows that it adds to the table."""
        match entry.WhichOneof("entry"):
            case "started":
                self._restarts += bool(self._orders.cell)
                self._orders = entry.started
            case "joined":
                if not self.registry.holder(entry.joined):
                    self._founders.add(entry.joined.incarnation)
                    if entry.joined.kind == MANAGER.kind:
                        self._scheduler = entry.joined.policy
                self._restarts += self.registry.admit(entry.joined)
            case "records":
                if entry.records.last:
                    self._finished_shards.add(entry.records.shard)
                return self.accounts.enter(entry.records.records)
        return []

    def admit(self, request: JoinRequest) -> None:
        if request != self.registry.holder(request):
            self.registry.check(request)  # Whom the registry refuses must not reach the journal.
            self._enter(joined=request)

    def record(self, batch: DeviceRecords) -> None:
        """Journal a batch of records. If any of them is malformed, none counts."""
        if batch.origin_s not in (0, self._orders.origin_s):
            return
        self.accounts.check(batch.records, self.plan.slots)
        if batch.records or batch.last:
            self._enter(records=batch)

    def orders(self, request: JoinRequest | None = None) -> CellOrders:
        """Return the orders for a process. They say `midway` unless it was there from the start."""
        orders = CellOrders(midway=request is not None and request.incarnation not in self._founders)
        orders.MergeFrom(self._orders)
        return orders

    @property
    def has_all_records(self) -> bool:
        shards = {shard.shard for shard in self.registry if shard.kind == "devices"}
        return not self.registry.missing() and shards <= self._finished_shards

    def _facts(self) -> dict[str, Any]:
        plan = self.plan
        return {"scheduler": self._scheduler, "seed": plan.seed, "slots": plan.slots, "time_scale": plan.time_scale}

    def summary(self, *, is_over: bool) -> dict[str, Any]:
        figures = self.accounts.summary(self.plan.slots, is_over=is_over)
        return self._facts() | figures | {"restarts": self._restarts, "complete": is_over, "out": str(self.folder.path)}
