"""Episodes, drawn from a scenario.

A `World` is a scenario with a seed. It draws `Episodes`: tables of RSUs, vehicles and tasks, which every engine plays.
`fleet` draws the members. Tasks come from `listed_tasks`, or from `arrivals` and then `drawn_tasks`.

No generator has a state. Each value follows from the key of the thing that it belongs to, and that key from the seed,
the episode's number and the thing's id. So adding a vehicle changes nothing about the others.
"""

from offramp.episodes.batch import Episodes
from offramp.episodes.world import World

__all__ = ["Episodes", "World"]
