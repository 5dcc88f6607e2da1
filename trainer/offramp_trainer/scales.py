"""The scales that a trained actor measures its inputs against."""

import dataclasses

from offramp.episodes import World
from offramp.model.observation import Scales


def scales_of(world: World) -> Scales:
    """Return the largest values in the first training episodes, each rounded to one digit."""
    episodes = world.draw(range(4))
    vehicles = episodes.vehicles
    subtasks = episodes.subtasks
    sizes = subtasks["input_bytes"], subtasks["output_bytes"], episodes.flows["bytes"]
    largest = Scales(
        input_bytes=max(one.max(initial=0) for one in sizes),
        cycles=subtasks["cycles"].max(initial=0),
        distance_m=2 * episodes.constants.v2v_range_m,
        speed_mps=world.fleet.top_x_speed_mps(vehicles),
        cpu_hz=vehicles["cpu_hz"].max(),
        tx_power_w=vehicles["tx_power_w"].max(),
    )
    return Scales(*(float(f"{value:.1g}") or 1.0 for value in dataclasses.astuple(largest)))
