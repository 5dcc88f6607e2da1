"""What a member needs of its process to run a pipeline's stages."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

from offramp.pipelines import Tensors

if TYPE_CHECKING:
    from offramp.pipelines.pipeline import Pipeline

OnDone = Callable[[Tensors | Exception], None]


class StageRunner(Protocol):
    @property
    def pipelines(self) -> Mapping[str, "Pipeline"]:
        """By their fingerprints."""

    def run(self, member: str, fingerprint: str, stage: str, tensors: Tensors, on_done: OnDone) -> None:
        """`on_done` is called later, and then that member is asked when it is due."""
