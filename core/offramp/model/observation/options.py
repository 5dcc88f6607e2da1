"""Writes the three layouts that have a row for places of every kind. Each goes on from the one before."""

from offramp.model.episode import Episode
from offramp.model.jit import rule
from offramp.model.observation.action import POWER_SHARE, observe_action, suggest_actions
from offramp.model.observation.common import Floats, PlaceOfAction
from offramp.model.observation.risks import observe_risks
from offramp.model.observation.stakes import Stakes, stakes_of
from offramp.model.observation.study import observe_study
from offramp.model.observation.wide import OPTION_FEATURES, assign_actions, observe_wide
from offramp.model.view import View
from offramp.model.work import RvState, Work


@rule
def observe_options(
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
    rows: Floats,
    situation: Floats,
    place_of: PlaceOfAction,
) -> None:
    """Write the `wide`, `study` or `action` layout, whichever those rows are as wide as."""
    is_study = rows.shape[1] > OPTION_FEATURES
    is_action = rows.shape[1] > POWER_SHARE
    stakes = stakes_of(episode, work, view) if is_action else Stakes(0.0, 0.0, 0.0)
    best = assign_actions(episode, work, view, place_of)
    if is_action:
        best = suggest_actions(episode, work, view, stakes, rows, place_of, best)
    measures = observe_wide(episode, work, rv_state, view, rows, situation, place_of, best)
    if is_study:
        observe_study(episode, work, view, measures, rows, situation, place_of)
    if is_action:
        observe_risks(episode, work, view, stakes, measures, rows, situation, place_of)
        observe_action(episode, work, view, measures, rows, situation, place_of)
