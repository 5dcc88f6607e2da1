"""What an engine does for a policy in compiled code: it follows a plain policy's rule, or writes an observation."""

from dataclasses import dataclass

from offramp.model.episode import NOBODY, Episode
from offramp.model.jit import call_back, rule
from offramp.model.observation import CLOSED, Observations, Scales, observe
from offramp.model.plain_policies import choose_plainly
from offramp.model.view import View
from offramp.model.work import RvState, Work


@dataclass(slots=True)
class PolicySpec(Scales):
    """One RV's policy, as a row of data. With neither a rule nor a layout, it reads the decision itself.

    A `callback` is the `id` of a Python function that gives the place, which saves the engine a stop and a start.
    """

    plain_rule: int = NOBODY
    layout: int = NOBODY
    listed_order: bool = False
    callback: int = 0


@rule
def offer(
    spec: PolicySpec, episode: Episode, work: Work, rv_state: RvState, view: View, out: Observations, row: int
) -> int:
    """Return the place that is chosen, or CLOSED if the policy itself must be asked."""
    if spec.plain_rule != NOBODY:
        return choose_plainly(spec.plain_rule, episode, work, view)
    if spec.callback:
        return call_back(spec.callback)
    if spec.layout != NOBODY:
        observe(spec.layout, episode, work, rv_state, view, spec, out, row)
    return CLOSED
