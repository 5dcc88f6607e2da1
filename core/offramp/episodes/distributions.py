"""From the drawn values that a scenario spells out to their laws."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from offramp.model.distributions import LOGNORMAL, ONE_OF, RANGE, Distribution
from offramp.model.tables import Table, table_of
from offramp.scenario.values import Drawable, form_and_numbers, limits_of, log_moments
from offramp.settings import DISTRIBUTIONS, Section

_FORMS = ("range", *DISTRIBUTIONS)


def distributions_of(
    values: Iterable[tuple[type[Section], str, Drawable]],
) -> tuple[Table[Distribution], NDArray[np.float64]]:
    """For each section's key and its value, a law; and all their choices."""
    laws, choices = [], list[float]()
    for section, key, value in values:
        name, numbers = form_and_numbers(value)
        form, (least, most, is_count) = _FORMS.index(name), limits_of(section, key)
        if form == RANGE:
            start, spread = numbers[0], numbers[1] - numbers[0] + is_count
        elif form == ONE_OF:
            start, spread = len(choices), len(numbers)
            choices += numbers
        else:
            start, spread = log_moments(*numbers) if form == LOGNORMAL else (0.0, numbers[0])
        laws.append(Distribution(form, start, spread, least, most, is_count))
    return table_of(Distribution, laws), np.array(choices, np.float64)
