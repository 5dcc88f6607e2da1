"""The load-balancing study's greedy scheduler, which assigns all vehicles at once.

offramp simulate examples/studies/load-balancing.yaml --policy examples/studies/load_balancing_policy.py --episodes 1000
"""

from collections import Counter

import offramp


def _in_turn(decisions, first):
    """Return each vehicle's place, when they take the quickest in turn, beginning with that vehicle."""
    assigned = Counter()

    def delay_s(place):
        return place.inputs_s + place.run_s * max(1, (assigned[place.server] + 1) / place.cores)

    places = {}
    for at in [*range(first, len(decisions)), *range(first)]:
        places[at] = place = min(decisions[at].places, key=delay_s)
        assigned[place.server] += place.kind != "local"
    return [places[at] for at in range(len(decisions))]


def _total_delay_s(places):
    """The study's objective: an RSU's tasks arrive together, and run in rounds of one for each core."""
    assigned = Counter(place.server for place in places if place.kind != "local")
    total_s = 0
    for place in places:
        tasks = assigned.get(place.server, 1)
        full_rounds = tasks // place.cores
        mean_round = (full_rounds + 1) * (1 - full_rounds * place.cores / (2 * tasks))
        total_s += place.inputs_s + place.run_s * mean_round
    return total_s


@offramp.joint
def choose(decisions):
    """Let each vehicle begin once, and keep the best assignment."""
    return min((_in_turn(decisions, first) for first in range(len(decisions))), key=_total_delay_s)
