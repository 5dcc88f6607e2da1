"""What a decision earns, for a learner."""

from typing import Any

import numpy as np

from offramp.model.compute import compute_energy_j, cost
from offramp.model.world import Constants


def local_delay_and_energy(constants: Constants, cycles: Any, cpu_hz: Any) -> tuple[Any, Any]:
    """On an idle CPU of the RV's own, which is what rewards compare with."""
    return cycles / cpu_hz, compute_energy_j(constants, cpu_hz, cycles)


def paper_reward(constants: Constants, local_s: Any, local_j: Any, delay_s: Any, energy_j: Any) -> Any:
    """Eq. 31: the weighted shares of the local delay and energy that were saved."""
    return cost(constants, _share_saved(local_s, delay_s), _share_saved(local_j, energy_j))


def _share_saved(local: Any, real: Any) -> Any:
    return np.divide(local - real, local, out=np.zeros_like(local), where=local > 0)
