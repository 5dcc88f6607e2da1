"""Answers a user's questions about an open decision by the model's own rules: `expect` and `best_action`."""

import functools
from typing import Any

from offramp.model.action import Action, Actions, write_action
from offramp.model.allowed import resolved_action
from offramp.model.episode import NOBODY, Episode
from offramp.model.expecting import expect, write_expected
from offramp.model.jit import kernel_of_fixed_types
from offramp.model.plain_policies import scripted_action
from offramp.model.tables import Table, new_table, record_at
from offramp.model.tuning import tune
from offramp.model.view import Place, View
from offramp.model.work import Work


@kernel_of_fixed_types
def _expect(episode: Episode, work: Work, view: View, action: Action, out: Table[Place]) -> None:
    write_expected(episode.constants, expect(episode, work, view, resolved_action(episode, view, action)), out[0])


@kernel_of_fixed_types
def _tune(episode: Episode, work: Work, view: View, place: int, out: Actions) -> None:
    write_action(out, 0, resolved_action(episode, view, tune(episode, work, view, place).action))


class Expecter:
    """Stands for whichever decision is open in one view. A deep or pickled copy is None, so a decision can be saved."""

    def __init__(self, episode: Episode, work: Work, view: View) -> None:
        self._episode = episode
        self._work = work
        self._view = view

    @functools.cached_property
    def _place(self) -> Table[Place]:
        return new_table(Place, 1)

    @functools.cached_property
    def _action(self) -> Actions:
        return new_table(Action, 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def tables(self) -> tuple[Episode, Work, View]:
        return self._episode, self._work, self._view

    def has_open(self, subtask_key: int, time_s: float) -> bool:
        """Return whether the open decision is the one on that subtask at that time."""
        point = self._view.point.item()  # type: ignore[attr-defined]
        rv, _, subtask, now_s = point[:4]
        return bool(rv != NOBODY and now_s == time_s and self._episode.subtasks.item(subtask)[0] == subtask_key)

    def expect(self, action: Action) -> Place:
        """Return a place that has only the expected figures of that action."""
        _expect(self._episode, self._work, self._view, action, self._place)
        return record_at(Place, self._place, 0)

    def best_action(self, place: int) -> Action:
        _tune(self._episode, self._work, self._view, place, self._action)
        return record_at(Action, self._action, 0)

    def resolved(self, action: Action) -> Action:
        return resolved_action(self._episode, self._view, action)

    def scripted(self) -> Action:
        return scripted_action(self._episode, self._view)
