"""A request as the vehicle takes it from a client, and the two ways in which it ends."""

from dataclasses import dataclass
from typing import Protocol

from offramp.pipelines import Tensors
from offramp.serving.specs import ModelSpec

MAX_OPEN_REQUESTS = 128
MAX_OPEN_BYTES = 256_000_000
"""Of the open requests' inputs together."""


@dataclass(slots=True)
class Request:
    """A model's inputs, with the client's parameters.

    `deadline_s` counts from `arrival_s`, which is by `time.monotonic`. A `priority` of 1 goes first, and 0 last.
    """

    model: str
    inputs: Tensors
    arrival_s: float
    deadline_s: float | None = None
    stream: str | None = None
    priority: int = 0
    lon: float | None = None
    lat: float | None = None


@dataclass(slots=True)
class Answer:
    """All the model's outputs, with a place for each stage. `answered_by` is `full` or `fallback`."""

    outputs: Tensors
    places: list[str]
    delay_s: float
    answered_by: str


class Unanswered(Exception):
    """A request has ended without an answer. `outcome` is one of `records.OUTCOMES`."""

    def __init__(self, outcome: str, cause: str) -> None:
        super().__init__(cause)
        self.outcome = outcome


class UnknownModel(Exception):
    """The vehicle serves no model of that name."""


class Endpoint(Protocol):
    """The vehicle, as the gRPC and HTTP fronts use it."""

    @property
    def model_names(self) -> list[str]: ...

    def is_ready(self, name: str) -> bool:
        """Return whether it serves that model, and has a place for it now."""

    def spec(self, name: str) -> ModelSpec:
        """Return a model's spec. Raise UnknownModel, or Unanswered if no server has yet said what it is."""

    async def infer(self, request: Request) -> Answer:
        """Return the answer. Raise UnknownModel, InputError or Unanswered. To cancel this cancels the work."""
