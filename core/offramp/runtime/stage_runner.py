"""What a member needs of its process to run a pipeline's stages."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from offramp.pipelines import Tensors

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline

OnDone = Callable[[Tensors | Exception], None]
Cancel = Callable[[], None]


class StageRun(NamedTuple):
    """`until_deadline_s` is the wall time that its task has left. A stage is not taken for hung before that."""

    member: str
    task: str
    fingerprint: str
    stage: str
    tensors: Tensors
    until_deadline_s: float


class StageRunner(Protocol):
    @property
    def pipelines(self) -> Mapping[str, "Pipeline"]:
        """By their fingerprints."""

    def run(self, run: StageRun, on_done: OnDone) -> Cancel:
        """Start it, and return what stops it.

        Unless it is stopped, `on_done` is called later, and then its member is asked when it is due. A stage that
        fails gives an InputError, and one that hangs a RunError.
        """
