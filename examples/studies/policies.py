"""The studies' plain policies that offramp lacks: offramp simulate … --policy examples/studies/policies.py:cloud"""

import itertools
import random

import offramp

_turns = itertools.count()


def _rsus(decision):
    return sorted((place for place in decision.places if place.kind == "mec"), key=lambda place: place.server)


def cloud(decision):
    return "cloud"


def random_rsu(decision):
    rsus = _rsus(decision)
    return rsus[int(decision.random * len(rsus))]


def rsus_in_turn(decision):
    """Deal the whole fleet's tasks out to the RSUs, round robin."""
    rsus = _rsus(decision)
    return rsus[next(_turns) % len(rsus)]


def third_at_the_edge(decision):
    """Send a third of the tasks to the RSUs in turn, and the rest to the cloud."""
    return rsus_in_turn(decision) if decision.random < 1 / 3 else "cloud"


def farthest_in_time(decision):
    """Take the farthest place that would meet the deadline if it were idle, and else stay local."""
    places = {place.name: place for place in decision.places}
    for name in ("cloud", "metro", "mec"):
        place = places[name]
        if place.inputs_s + place.run_s + place.return_s <= decision.task.deadline_s:
            return place
    return "local"


def equal_shares(decision):
    """Offload the whole task, to an eighth of the server."""
    return offramp.Action("mec", cpu_hz=_rsus(decision)[0].cpu_hz / 8)


def quickest_split(decision):
    """Reserve an eighth of the server, and offload so much that both parts are expected to end together."""
    whole = equal_shares(decision)
    local_s = decision.expect(offramp.Action("local")).expected_delay_s
    away_s = decision.expect(whole).expected_delay_s
    return offramp.Action("mec", cpu_hz=whole.cpu_hz, fraction=local_s / (local_s + away_s))


def random_split(decision):
    """Offload a random fraction, to a random part of a third of the server."""
    draw = random.Random(decision.random)
    most_hz = _rsus(decision)[0].cpu_hz / 3
    return offramp.Action("mec", fraction=draw.uniform(0.01, 1), cpu_hz=draw.uniform(0.01, 1) * most_hz)
