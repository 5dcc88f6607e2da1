"""What does a member's computing. The end of a run is an event, so whoever submits one never waits for it.

`server.timer_executor` takes the model's time and computes nothing. `net.stage_pool` runs a pipeline's stages in
ONNX Runtime, and takes the time that they take.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from offramp.model.resource import Load
from offramp.pipelines import Tensors

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline

Run_contra = TypeVar("Run_contra", contravariant=True)
End_co = TypeVar("End_co", covariant=True)


class Executor(Protocol[Run_contra, End_co]):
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
"""A stage's outputs, an InputError if it failed, or a RunError if it hung."""


class StageExecutor(Executor[StageRun, StageEnd], Protocol):
    """An executor of pipelines' stages. After each `on_end`, the run's member is asked when it is due."""

    @property
    def pipelines(self) -> Mapping[str, "Pipeline"]:
        """The pipelines that it can run, by their fingerprints."""
