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
    if (network := resolved.scenario.network) is None:
        return None
    links = {name: _link_fields(link, resolved.link_traces.get(name)) for name, link in resolved.scenario.links.items()}
    return links | {"key": randomness.fold(episode_keys, randomness.NETWORK).item(), "ask_first": network.ask_first}


def _link_fields(link: Link, trace: LinkTrace | None) -> dict[str, Any]:
    if trace:
        times_s, round_trips_s = trace.times_s.tolist(), trace.round_trips_s.tolist()
        return {"trace_times_s": times_s, "trace_round_trips_s": round_trips_s, "trace_length_s": trace.length_s}
    laws, choices = distributions_of([(Link, "delay_s", link.delay_s)])
    law = dataclasses.asdict(record_at(Distribution, laws, 0))
    return {"delay_s": law, "choices_s": choices.tolist(), "loss": link.loss, "retry_s": link.retry_s}
