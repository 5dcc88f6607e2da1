"""What does a member's computing. The end of a run is an event, so whoever submits one never waits for it.

`server.timer_executor` takes the model's time and computes nothing. `stage_queue` has stages really run, and takes the
time that they take. Serving uses it as it is, and a live run through `pipeline_executor`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from offramp.model.loads import expected_free_s
from offramp.model.resource import Load, joined_work_s, present_jobs
from offramp.pipelines import Tensors

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline

Run_contra = TypeVar("Run_contra", contravariant=True)
End_co = TypeVar("End_co", covariant=True)


class Executor(Protocol[Run_contra, End_co]):
    """Takes runs of one type, and reports each one's end to its callback."""

    def submit(self, run: Run_contra, on_end: Callable[[End_co], None]) -> None:
        """Start a run, or queue it. Unless it is cancelled, `on_end` is called later with what came of it."""

    def cancel(self, run: Run_contra) -> None:
        """Take back a run that waits or is under way. One that has ended is left as it is."""

    def load(self) -> Load:
        """Return its cores, and the runs that wait or are under way."""


@dataclass(eq=False)
class StageRun:
    """One stage on its inputs. `until_deadline_s` is the wall time that its task has left: it is not hung before."""

    member: str
    task: str
    fingerprint: str
    stage: str
    tensors: Tensors
    until_deadline_s: float


StageEnd = Tensors | Exception
"""A stage's outputs, an InputError if it failed on its inputs, or another error if it hung or its computer failed."""


class StageExecutor(Executor[StageRun, StageEnd], Protocol):
    """An executor of pipelines' stages. After each `on_end`, the run's member is asked when it is due."""

    @property
    def pipelines(self) -> Mapping[str, "Pipeline"]:
        """The pipelines that it can run, by their fingerprints."""

    def wait_s(self) -> float:
        """Return the wall time for which one more run would wait for a core, going by the stages' measured times."""


class Backlog(NamedTuple):
    """A computer's `jobs`, which are expected to have ended at `free_s`."""

    jobs: int
    free_s: float


def timers_backlog(timers: Load, now_s: float) -> Backlog:
    """Return what others may expect of a computer's jobs."""
    return Backlog(timers.jobs, expected_free_s(timers, now_s))


def real_backlog(executor: StageExecutor, timers: Load, now_s: float, time_scale: float) -> Backlog | None:
    """Return what a policy is to see of a computer whose real work waits longer than its `timers` say, or else None."""
    wait_s = executor.wait_s() / time_scale
    if not wait_s:
        return None
    if present_jobs(timers, now_s) >= timers.units and wait_s <= joined_work_s(timers, now_s) / timers.units:
        return None
    # A policy expects no wait at a computer with an idle core, and the scenario's may have more than the host.
    return Backlog(max(executor.load().jobs, timers.jobs, timers.units), now_s + wait_s)
