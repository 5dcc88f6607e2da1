"""How much work the servers get besides the tasks, and the most that an episode can play."""

from offramp.inputs.opening import check_limit
from offramp.scenario.schema import SERVERS, Scenario
from offramp.scenario.values import as_drawable, mean_of

MAX_BACKGROUND_JOBS = 10_000_000


def has_background(scenario: Scenario) -> bool:
    """Return whether any server gets jobs that belong to no task."""
    loads = (member.background for kind in SERVERS for member in scenario.members(kind))
    return any(load and mean_of(as_drawable(load.rate_hz)) for load in loads)


def check_background(scenario: Scenario, duration_s: float) -> None:
    """Raise InputError if a computer gets too many background jobs."""
    for kind in SERVERS:
        for member in scenario.members(kind):
            if member.background:
                jobs = round(mean_of(as_drawable(member.background.rate_hz)) * duration_s)
                remedy = f"lower `{kind}.background.rate_hz`, or shorten the episode from {duration_s:,g} s"
                check_limit(jobs, MAX_BACKGROUND_JOBS, f"background jobs for a computer; {remedy}")
