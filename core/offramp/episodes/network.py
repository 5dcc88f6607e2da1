"""What a shard needs to know of an episode's network, to work out each message's delay."""

import dataclasses
from typing import Any

from offramp.episodes.distributions import distributions_of
from offramp.inputs.links import LinkTrace
from offramp.model import randomness
from offramp.model.distributions import Distribution
from offramp.model.tables import record_at
from offramp.scenario import ResolvedScenario
from offramp.scenario.schema import Link


def network_fields(resolved: ResolvedScenario, episode_keys: Any) -> dict[str, Any] | None:
    """Return the fields of a briefing's `network`, or None if the scenario has none."""
    scenario = resolved.scenario
    if scenario.network is None:
        return None
    fields: dict[str, Any] = {}
    for name, link in scenario.links.items():
        fields[name] = _link_fields(link, resolved.link_traces.get(name))
    fields["key"] = randomness.fold(episode_keys, randomness.NETWORK).item()
    fields["ask_first"] = scenario.network.ask_first
    return fields


def _link_fields(link: Link, trace: LinkTrace | None) -> dict[str, Any]:
    if trace:
        times_s = trace.times_s.tolist()
        round_trips_s = trace.round_trips_s.tolist()
        return {"trace_times_s": times_s, "trace_round_trips_s": round_trips_s, "trace_length_s": trace.length_s}
    distributions, choices = distributions_of([(Link, "delay_s", link.delay_s)])
    distribution = dataclasses.asdict(record_at(Distribution, distributions, 0))
    return {"delay_s": distribution, "choices_s": choices.tolist(), "loss": link.loss, "retry_s": link.retry_s}
