"""Episodes, drawn from a scenario.

A `World` is a scenario with a seed. It draws `Episodes`: tables of RSUs, vehicles and tasks, which every engine plays.
"""

from offramp.episodes.batch import Episodes
from offramp.episodes.world import World

__all__ = ["Episodes", "World"]
