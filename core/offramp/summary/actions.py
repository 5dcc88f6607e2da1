"""How a policy used the scenario's `actions`.

Each field is counted over the subtasks to which it applies, as a share of the most that it could have been there. One
that a policy leaves alone is at that most. Only a subtask's last attempt counts, as in its row.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offramp.model.action import ACTION_FIELDS, DEFAULT, keys_needed_for
from offramp.model.kinds import CLOUD, LOCAL, MEC, SV
from offramp.model.work import SKIPPED
from offramp.results import Outcome
from offramp.scenario import ResolvedScenario

Numbers = NDArray[np.float64]

BINS = 10
"""The shares below the most are counted in so many bins of equal width. One more has those at the most."""
_VALUES = BINS + 1
_SHARES = BINS + 2
_ROUNDING = 1e-9


def allowed_fields(resolved: ResolvedScenario) -> list[str]:
    """Return the fields of an action that a policy may set in the scenario."""
    return [field for field in ACTION_FIELDS if set(keys_needed_for(field)) <= set(resolved.scenario.actions)]


def action_sums(outcome: Outcome, chosen: NDArray[np.bool_]) -> Numbers | None:
    """Return a row for each allowed field: its counts by bin, and the sums of its values and of their shares.

    They are over the subtasks of the `chosen` tasks. A scenario without actions has none.
    """
    fields = allowed_fields(outcome.world.resolved)
    if not fields:
        return None
    episode = outcome.episode
    progress = outcome.progress
    counts = outcome.tasks["subtask_count"]
    is_counted = chosen.repeat(counts) & (progress["state"] != SKIPPED)
    rv = outcome.tasks["vehicle"].repeat(counts)[is_counted]
    kind = progress["kind"][is_counted]
    server = progress["server"][is_counted]

    rv_cpu_hz = episode.vehicles["cpu_hz"][rv]
    place_cpu_hz = np.where(kind == CLOUD, episode.constants.cloud_cpu_hz, rv_cpu_hz)
    place_cpu_hz[kind == MEC] = episode.rsus["cpu_hz"][server[kind == MEC]]
    place_cpu_hz[kind == SV] = episode.vehicles["cpu_hz"][server[kind == SV]]
    whole = np.ones(len(kind))
    most_and_where = {
        "tx_power_w": (episode.vehicles["tx_power_w"][rv], kind != LOCAL),
        "cpu_hz": (place_cpu_hz, np.ones(len(kind), bool)),
        "link_share": (whole, (kind == MEC) | (kind == CLOUD)),
        "fraction": (whole, kind != LOCAL),
        "local_cpu_hz": (rv_cpu_hz, progress["fraction"][is_counted] != DEFAULT),
    }
    rows = []
    for field in fields:
        most, applies = most_and_where[field]
        rows.append(_sums(progress[field][is_counted][applies], most[applies]))
    return np.array(rows)


def _sums(chosen: Numbers, most: Numbers) -> Numbers:
    values = np.where(chosen == DEFAULT, most, chosen)
    shares = values / most
    bins = np.minimum(BINS * shares + _ROUNDING, BINS).astype(np.int64)
    return np.array([*np.bincount(bins, minlength=BINS + 1), values.sum(), shares.sum()])


def action_figures(resolved: ResolvedScenario, sums: Numbers) -> dict[str, Any]:
    """Return a summary's `actions`, from the `action_sums` of its episodes. A mean over no subtask is None."""
    figures = {}
    for field, row in zip(allowed_fields(resolved), sums.tolist(), strict=True):
        histogram = list(map(int, row[:_VALUES]))
        subtasks = sum(histogram)
        totals = {"lowered_rate": subtasks - histogram[BINS], "mean": row[_VALUES], "mean_share": row[_SHARES]}
        means = {key: total / subtasks if subtasks else None for key, total in totals.items()}
        figures[field] = {"subtasks": subtasks, **means, "histogram": histogram}
    return figures
