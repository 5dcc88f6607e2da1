"""What an engine does for a policy in compiled code: it follows a plain policy's rule, or writes an observation."""

from dataclasses import dataclass

from offramp.model.action import CLOSED, Action, default_action
from offramp.model.allowed import has_actions
from offramp.model.episode import NOBODY, Episode
from offramp.model.heft.plan import Plan, shared_plan
from offramp.model.heft.policy import follow_plan
from offramp.model.in_time import choose_in_time
from offramp.model.jit import compile_for, rule, rule_on_demand
from offramp.model.observation import (
    ACTION_CODE,
    ACTIONS,
    DCOM_CODE,
    GRAPH_CODE,
    PLACES_CODE,
    STUDY_CODE,
    WIDE_CODE,
    Observations,
    Scales,
    new_observations,
)
from offramp.model.observation.dcom import observe_dcom
from offramp.model.observation.graph import observe_graph
from offramp.model.observation.options import observe_options
from offramp.model.observation.per_place import observe_places
from offramp.model.observation.wide import WIDE_ACTIONS
from offramp.model.plain_policies import HEFT, IN_TIME, SCRIPTED, TUNED, choose_plainly, follow_script
from offramp.model.tables import new_table
from offramp.model.tuning import choose_tuned
from offramp.model.view import View
from offramp.model.work import RvState, Work


@dataclass(slots=True)
class PolicySpec(Scales):
    """One RV's policy, as a row of data. With neither a rule nor a layout, it reads the decision itself.

    A `callback` is the `id` of a Python function that writes the action, which saves the simulator a stop and a start.
    """

    plain_rule: int = NOBODY
    layout: int = NOBODY
    listed_order: bool = False
    callback: int = 0


@rule
def choose_or_observe(
    spec: PolicySpec,
    episode: Episode,
    work: Work,
    rv_state: RvState,
    view: View,
    plan: Plan,
    out: Observations,
    row: int,
) -> Action:
    """Return a plain policy's action. For any other, write its observation into that row, if any, and return CLOSED."""
    if _only_scores(spec, episode):
        return default_action(choose_plainly(spec.plain_rule, episode, work, view))
    if spec.plain_rule != NOBODY:
        return _follow_rule(spec, episode, work, view, plan)
    if spec.layout != NOBODY:
        _observe(spec, episode, work, rv_state, view, out, row)
    return default_action(CLOSED)


@rule
def _only_scores(spec: PolicySpec, episode: Episode) -> bool:
    """Return whether it is a plain policy that only scores the open places, which is all that `choose_plainly` does."""
    tunes = spec.plain_rule == TUNED and has_actions(episode.constants)
    return not tunes and spec.plain_rule not in (NOBODY, HEFT, IN_TIME, SCRIPTED)


@rule_on_demand(default_action(CLOSED))
def _follow_rule(spec: PolicySpec, episode: Episode, work: Work, view: View, plan: Plan) -> Action:
    """Return the action of a plain policy that does more than score places."""
    if spec.plain_rule == HEFT:
        return default_action(follow_plan(episode, work, view, plan))
    if spec.plain_rule == IN_TIME:
        return default_action(choose_in_time(episode, work, view))
    if spec.plain_rule == SCRIPTED:
        return follow_script(episode, work, view)
    return choose_tuned(episode, work, view)


@rule_on_demand(None)
def _observe(
    spec: PolicySpec, episode: Episode, work: Work, rv_state: RvState, view: View, out: Observations, row: int
) -> None:
    """Write the observation of the policy's layout into that row."""
    places = out.place[row]
    if spec.layout == DCOM_CODE:
        observe_dcom(episode, work, view, spec, out.task[row], out.system[row], out.history[row], places)
    elif spec.layout == PLACES_CODE:
        observe_places(episode, work, rv_state, view, spec, out.places[row], out.context[row], places)
    else:
        options = out.options[row]
        situation = out.situation[row]
        if spec.layout == ACTION_CODE:
            options = out.action_options[row]
            situation = out.action_situation[row]
        elif spec.layout >= STUDY_CODE:
            options = out.study_options[row]
            situation = out.study_situation[row]
        observe_options(episode, work, rv_state, view, options, situation, places)
        if spec.layout == GRAPH_CODE:
            observe_graph(episode, work, view, spec, out.subtasks[row], out.edges[row], places)
    for action in range(WIDE_ACTIONS if spec.layout >= WIDE_CODE else ACTIONS):
        out.mask[row, action] = places[action] != CLOSED


def compile_layouts(episode: Episode, work: Work, rv_state: RvState, view: View) -> None:
    """Compile or load the observations, for tables like these."""
    compile_for(_observe, new_table(PolicySpec, 1)[0], episode, work, rv_state, view, new_observations(1), 0)


def compile_policies(episode: Episode, work: Work, rv_state: RvState, view: View) -> None:
    """Compile or load all that only some policies need. Else their first decision waits for it."""
    compile_layouts(episode, work, rv_state, view)
    compile_for(_follow_rule, new_table(PolicySpec, 1)[0], episode, work, view, shared_plan())
