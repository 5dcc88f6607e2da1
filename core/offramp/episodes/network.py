"""What a shard or the simulator needs to know of an episode's network, to work out each message's delay."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offramp.episodes.distributions import distributions_of
from offramp.inputs.links import LinkTrace
from offramp.model import randomness
from offramp.model.distributions import Distribution
from offramp.model.link_delays import Seconds, typical_drawn_s, typical_measured_s
from offramp.model.polling import typical_slack_s
from offramp.model.tables import Table, record_at, records_of, table_of
from offramp.scenario import ResolvedScenario
from offramp.scenario.identities import identities
from offramp.scenario.schema import Link


@dataclasses.dataclass(slots=True)
class LinkDelays(Distribution):
    """A kind of link, as the simulator has it. Its delays are of this distribution, unless it has samples.

    Its trace is in a network's `numbers` from `first_time` on: the samples' times, its length, and their round trips.
    """

    loss: float
    retry_s: float
    is_constant: bool
    first_time: int = 0
    sample_count: int = 0
    length_s: float = 0.0


class NetworkModel(NamedTuple):
    """What all episodes' networks share. `links` has the radio and then the wired link."""

    links: Table[LinkDelays]
    numbers: Seconds
    ask_first: bool
    usual_round_trip_s: float
    wired_slack_s: float
    vehicle_identities: NDArray[np.uint64]


class NetworkDraws(NamedTuple):
    """The networks of some episodes, each of which follows from its key."""

    model: NetworkModel
    keys: NDArray[np.uint64]


def network_keys(episode_keys: Any) -> Any:
    return randomness.fold(episode_keys, randomness.NETWORK)


def network_model(resolved: ResolvedScenario) -> NetworkModel | None:
    """Return the scenario's network as the simulator's tables, or None if it has none."""
    scenario = resolved.scenario
    if scenario.network is None:
        return None
    distributions, numbers = distributions_of([(Link, "delay_s", link.delay_s) for link in scenario.links.values()])
    rows = []
    for (name, link), distribution in zip(scenario.links.items(), records_of(Distribution, distributions), strict=True):
        is_constant = distribution.is_fixed and not link.loss
        row = LinkDelays(*dataclasses.astuple(distribution), link.loss, link.retry_s, is_constant)  # type: ignore[call-arg]
        if trace := resolved.link_traces.get(name):
            row.first_time = len(numbers)
            row.sample_count = len(trace.times_s)
            row.length_s = trace.length_s
            numbers = np.concatenate([numbers, trace.times_s, [trace.length_s], trace.round_trips_s])
        rows.append(row)
    wired = rows[-1]
    if trace := resolved.link_traces.get("wired"):
        wired_s = typical_measured_s(trace.round_trips_s)
    else:
        wired_s = typical_drawn_s(wired, numbers, wired.loss, wired.retry_s)
    return NetworkModel(
        links=table_of(LinkDelays, rows),
        numbers=numbers,
        ask_first=scenario.network.ask_first,
        usual_round_trip_s=resolved.usual_round_trip_s,
        wired_slack_s=typical_slack_s(wired_s),
        vehicle_identities=identities(resolved.vehicle_ids),
    )


def network_fields(resolved: ResolvedScenario, episode_keys: Any) -> dict[str, Any] | None:
    """Return the fields of a briefing's `network`, or None if the scenario has none."""
    scenario = resolved.scenario
    if scenario.network is None:
        return None
    fields: dict[str, Any] = {}
    for name, link in scenario.links.items():
        fields[name] = _link_fields(link, resolved.link_traces.get(name))
    fields["key"] = network_keys(episode_keys).item()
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
