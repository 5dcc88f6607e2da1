"""The tutorial's policy: offramp compare --policy examples/polite.py:choose"""


def choose(decision):
    """Greedy, but it also counts the time for which a subtask would hold up the RSU's other users."""

    def cost(place):
        holds_up_s = decision.subtask.cycles / place.cpu_hz if place.kind == "mec" else 0
        return place.expected_cost + 2 * decision.delay_weight * holds_up_s

    return min(decision.places, key=cost)
