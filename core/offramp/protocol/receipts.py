"""A user's task is answered only once it is on record. The BS and the RV both count that wait, by the rule here."""

from offramp.wire.v1.base_station_pb2 import TaskRecord


def add_receipt_wait(record: TaskRecord, answer_s: float) -> None:
    """Make the task end at `answer_s`, when its RV has the receipt for this record. One that failed has ended."""
    if record.failed_by:
        return
    if last := max(record.subtasks, key=lambda one: one.finish_s, default=None):
        record.receipt_wait_s = max(answer_s - last.finish_s, 0.0)
        last.finish_s += record.receipt_wait_s
