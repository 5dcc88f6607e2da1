"""The measured rates that a scenario's RSUs name, each read once, and laid end to end for the model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from offramp.inputs.geography import Floats
from offramp.inputs.opening import check_limit, errors_in
from offramp.inputs.rates import RateTrace, read_rate_trace
from offramp.inputs.rates.source import MAX_STEPS, RateFormat
from offramp.model.throughput import Span
from offramp.scenario.schema import DIRECTIONS, Scenario


def radio_links(keys: dict[str, Any]) -> list[Any]:
    """Return the sections of the RSUs' links among a scenario's keys, which need not have been checked."""
    rsus = keys.get("rsus")
    sections = rsus if isinstance(rsus, list) else [rsus]
    return [rsu.get(direction) for rsu in sections if isinstance(rsu, dict) for direction in DIRECTIONS]


class MeasuredRates:
    """`spans` has, for each direction, the rows of each of the scenario's sections of RSUs in `table()`."""

    def __init__(self, scenario: Scenario) -> None:
        self.spans: dict[str, list[Span]] = {direction: [] for direction in DIRECTIONS}
        self.traces: list[RateTrace] = []
        self._rows = 0
        for direction, spans in self.spans.items():
            spans += self._read(scenario, direction)

    def _read(self, scenario: Scenario, direction: str) -> Iterator[Span]:
        known: dict[str, Span] = {}
        for rsu in scenario.members("rsus"):
            link = getattr(rsu, direction)
            if not link.trace:
                yield Span(0, 0)
                continue
            source = link.model_dump_json(include={"trace", *RateFormat.model_fields})
            if source not in known:
                with errors_in(f"`rsus.{direction}.trace`"):
                    trace = read_rate_trace(link.trace, link, direction)
                    check_limit(self._rows + len(trace.bits) - 1, MAX_STEPS, "changes of rate in all the RSUs' traces")
                trace.facts.update(link=direction, file=link.trace.name)
                known[source] = Span(self._rows, len(trace.bits))
                self.traces.append(trace)
                self._rows += len(trace.bits)
            yield known[source]

    def table(self) -> Floats:
        """Return an episode's `throughput`."""
        return np.vstack([np.zeros((0, 2)), *(np.column_stack([one.times_s, one.bits]) for one in self.traces)])
