"""The checks on a scenario's `actions`, and on whether a joint policy can decide in it."""

from collections.abc import Sequence

from offramp.errors import InputError
from offramp.model.action import ACTION_FIELDS, keys_needed_for
from offramp.scenario.schema import NO_ARRIVALS, Scenario
from offramp.scenario.streams import Stream


def check_actions(scenario: Scenario) -> None:
    """Raise InputError if the power is an action on a link with a stated rate, or a script sets what it may not."""
    if "tx_power_w" in scenario.actions:
        stated = ["rsus.uplink.rate_bps" for rsu in scenario.members("rsus") if rsu.uplink.rate_bps]
        stated += ["rsus.uplink.trace" for rsu in scenario.members("rsus") if rsu.uplink.trace]
        if scenario.radio.v2v_rate_bps:
            stated.append("radio.v2v_rate_bps")
        if stated:
            raise InputError(
                f"`actions` has `tx_power_w`, but `{stated[0]}` states a rate that no power changes; remove one of them"
            )
    forbidden = [field for field in ACTION_FIELDS if not set(keys_needed_for(field)) <= set(scenario.actions)]
    listed_tasks = scenario.tasks if isinstance(scenario.tasks, list) else []
    for task in listed_tasks:
        for subtask in task.subtasks:
            for field in forbidden:
                if getattr(subtask, field) is not None:
                    raise InputError(
                        f"task `{task.id}`, subtask `{subtask.id}`: `{field}` needs "
                        f"`actions: [{', '.join(keys_needed_for(field))}]` in the scenario"
                    )


def check_decisions_coincide(scenario: Scenario, streams: Sequence[Stream], policy_name: str) -> None:
    """Raise InputError if no two RVs would ever decide at one instant, so that a joint policy could not help."""
    releasing = [stream.keys for stream in streams if stream.keys.arrivals != NO_ARRIVALS]
    has_common_releases = any(keys.arrivals == "slotted" and not keys.release_jitter_s for keys in releasing)
    if not (scenario.decide_every_s or has_common_releases or isinstance(scenario.tasks, list)):
        raise InputError(
            f"policy `{policy_name}` is joint, and in this scenario no two RVs decide at the same instant; "
            "set `decide_every_s`, or `tasks.release_jitter_s: 0` with slotted arrivals"
        )
