"""An RSU's count of the work that is coming. Each request says how many more subtasks its RV has to decide.

An RV may drive away unheard, so what it said counts only for that period and the next.
"""

from dataclasses import dataclass

from offramp.model.jit import rule
from offramp.model.mobility import period_at

_PERIOD_S = 1.0


@dataclass(slots=True)
class Demand:
    """The subtasks, and the RVs that have any, as last told in `period` and in the one before."""

    period: int = 0
    subtasks: int = 0
    rvs: int = 0
    earlier_subtasks: int = 0
    earlier_rvs: int = 0


@dataclass(slots=True)
class Told:
    """What one RV last told an RSU."""

    rsu: int = 0
    period: int = 0
    subtasks: int = 0


@rule
def clear_demand(demand: Demand) -> None:
    demand.period = demand.subtasks = demand.rvs = demand.earlier_subtasks = demand.earlier_rvs = 0


@rule
def _bring_up_to(demand: Demand, now_s: float) -> None:
    """Move the counts on to the present period, and forget those before the last."""
    period = period_at(now_s, _PERIOD_S)
    if period > demand.period:
        is_next = period == demand.period + 1
        demand.earlier_subtasks = demand.subtasks * is_next
        demand.earlier_rvs = demand.rvs * is_next
        demand.period = period
        demand.subtasks = 0
        demand.rvs = 0


@rule
def _still_counted(demand: Demand, rsu: int, told: Told) -> int:
    """Return how many of the subtasks in this RSU's counts are those that one RV told it of."""
    return told.subtasks if told.rsu == rsu and told.period >= demand.period - 1 else 0


@rule
def hear_demand(demand: Demand, rsu: int, told: Told, subtasks: int, now_s: float) -> None:
    """Count an RV's word that it has so many subtasks still to decide, in place of what it last `told`."""
    _bring_up_to(demand, now_s)
    before = _still_counted(demand, rsu, told)
    if told.period == demand.period:
        demand.subtasks = demand.subtasks - before
        demand.rvs = demand.rvs - (before > 0)
    else:
        demand.earlier_subtasks -= before
        demand.earlier_rvs -= before > 0
    demand.subtasks = demand.subtasks + subtasks
    demand.rvs = demand.rvs + (subtasks > 0)
    told.rsu = rsu
    told.period = demand.period
    told.subtasks = subtasks


@rule
def demand_of_others(demand: Demand, rsu: int, told: Told, now_s: float) -> tuple[int, int]:
    """Return the subtasks to come, and the RVs that have any, without the one that asks."""
    _bring_up_to(demand, now_s)
    own = _still_counted(demand, rsu, told)
    return demand.subtasks + demand.earlier_subtasks - own, demand.rvs + demand.earlier_rvs - (own > 0)
