"""Plays one policy's episodes, for `simulate`."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from offramp.episodes import World
from offramp.policies import Policy
from offramp.policies.mix import names_by_vehicle
from offramp.policies.policy import Layer
from offramp.runs.rows import CsvRows, Piece, RowMaker
from offramp.summary import EpisodeFigures
from offramp.summary.arms import compared_arms, fleet_figures
from offramp_testbed.play.engines import play
from offramp_testbed.play.episode_job import EpisodeJob


class RowForms(NamedTuple):
    """The forms in which a run wants its tasks' rows. With `name_episode`, a task's key begins with its episode."""

    csv: bool
    json: bool
    columns: bool
    name_episode: bool


class EpisodeEnd(NamedTuple):
    """An episode's figures. `records` are those of the protocol engine, if a journal is to be written."""

    number: int
    figures: list[EpisodeFigures]
    records: Sequence[Any] | None


class SimulationJob(EpisodeJob):
    """Yields each episode's rows, piece by piece and in each form that is wanted, and then its `EpisodeEnd`."""

    def __init__(
        self,
        world: World,
        policy: Policy,
        layers: list[Layer],
        engine: str,
        batch_size: int | None,
        forms: RowForms,
    ) -> None:
        super().__init__(world, [policy], engine, batch_size)
        self.arms = compared_arms(layers, world.resolved)
        self._policy = policy
        self._batch_size = batch_size
        self._forms = forms
        self._policy_names = names_by_vehicle(layers, world.resolved.request_ids)

    def __call__(self, numbers: range) -> Iterator[CsvRows | bytes | Piece | EpisodeEnd]:
        forms = self._forms
        maker = RowMaker(self.world, self._policy_names)
        options = {"batch_size": self._batch_size, "logs_hops": forms.csv}
        for outcome in play(self.world, self._policy, numbers, self.engine, **options):
            if forms.csv or forms.json or forms.columns:
                for piece in maker.pieces(outcome):
                    yield from self._in_each_form(piece)
            records = outcome.records if forms.csv else None
            yield EpisodeEnd(outcome.number, fleet_figures(outcome, self.arms), records)

    def _in_each_form(self, piece: Piece) -> Iterator[CsvRows | bytes | Piece]:
        shown = piece if self.arms else piece.without("policy")
        if self._forms.csv:
            yield piece.as_csv()
        if self._forms.json:
            yield shown.as_json(name_episode=self._forms.name_episode)
        if self._forms.columns:
            yield shown
